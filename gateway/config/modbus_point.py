"""A Modbus point as the meters, the reload and the reports see it."""

from collections.abc import Hashable
from typing import NamedTuple

from gateway.modbus.specs import BusSpec, DeviceSpec, NumberType, PointSpec

_FLOAT_PRECISION = {NumberType.FLOAT32: 2.0**-23, NumberType.FLOAT64: 2.0**-52}
# A float32 that stays below this is exact to a thousandth.
_SMALL_REMAINDER = 10_000


class ModbusPoint(NamedTuple):
    """A `WiredPoint` on Modbus."""

    spec: PointSpec
    device: DeviceSpec
    bus: BusSpec

    @property
    def place(self) -> str:
        parts = (
            f"{part.address}, {part.form}" + (f" × {part.weight:.12g}" if part.weight != 1 else "")
            for part in self.spec.parts
        )
        return f"unit {self.device.unit_id}, {', plus '.join(parts)}"

    @property
    def location(self) -> Hashable:
        return self.device.name, self.spec.address, self.spec.parts[0].bits

    @property
    def origin(self) -> object:
        status = tuple(each for each in self.device.status if each.is_for(self.spec.name))
        return self.bus.connection, self.device.unit_id, status, self.spec

    @property
    def precision(self) -> float:
        parts = self.spec.parts
        floats = [_FLOAT_PRECISION[part.type] for part in parts if part.type.is_float]
        # A count and a small remainder do not grow coarser as the total grows. Only their sum does.
        sizes = [part.coarseness for part in parts]
        if floats and min(sizes) < max(sizes) <= (_SMALL_REMAINDER, True):
            return _FLOAT_PRECISION[NumberType.FLOAT64]
        return max(floats, default=0.0)

    @property
    def rolls_over_at(self) -> float | None:
        if self.spec.rolls_over_at:
            return self.spec.rolls_over_at
        coarsest = max(self.spec.parts, key=lambda part: part.coarseness)
        if coarsest.type.is_float or coarsest.top_bit_is_sign:
            return None
        return coarsest.numbers * abs(coarsest.weight)
