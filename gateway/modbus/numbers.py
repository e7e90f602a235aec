"""From a point's registers to its sample, for each form that a number can take."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from gateway.core.field import Sample
from gateway.core.reasons import Reason
from gateway.core.signal import failed_sensor
from gateway.core.steps import Working
from gateway.core.values import Instant, Value
from gateway.modbus.codec import code_reader, number_reader
from gateway.modbus.order_hint import ABSURDLY_SMALL, byte_order_hint
from gateway.modbus.specs import PointSpec


@dataclass(slots=True)
class _WorkedSample(Sample):
    reader: "NumberReader | None" = None

    def workings(self) -> Iterator[Working]:
        assert self.reader
        return self.reader.workings(self.data)


class NumberReader:
    """`data` is always the registers of the point's parts, one part after the other."""

    __slots__ = ("_negative_from", "_parts", "_point")

    def __init__(self, point: PointSpec) -> None:
        self._point = point
        ends = pairwise(accumulate((2 * part.type.registers for part in point.parts), initial=0))
        self._parts = tuple(
            (part, slice(*place), code_reader(part), number_reader(part), part.type.is_float)
            for part, place in zip(point.parts, ends, strict=True)
        )
        first = point.parts[0]
        self._negative_from = 2 ** (first.width - 1) if first.top_bit_is_sign else None

    def sample(self, data: bytes, at: Instant) -> Sample:
        point = self._point
        raw: float = 0
        is_negative = False
        for part, place, code_of, number_of, is_float in self._parts:
            code = code_of(data[place])
            number = number_of(code)
            if code in part.fault_codes:
                shown = f"{code:g}" if is_float else f"0x{code:X}"
                return Sample(point.name, failed_sensor(point.name, shown, at), data)
            if number is None:
                return Sample(point.name, self._not_bcd(code, at), data)
            is_tiny = is_float and 0 < abs(number) < ABSURDLY_SMALL
            if is_tiny and (hint := byte_order_hint(point.name, part, data[place], at)):
                return Sample(point.name, hint, data)
            raw += (-abs(number) if is_negative else number) * part.weight
            # A sign bit in the first part is the whole number's, or −0.85 could not be sent.
            if self._negative_from and not place.start and code >= self._negative_from:
                is_negative = True
        value = point.signal.value(point.name, raw, at)
        if point.rolls_over_at and abs(raw) > point.rolls_over_at:
            value = value.worsened(
                Reason.PAST_ROLLOVER,
                f"{point.name} reads more than its rolls_over_at. Correct that setting, "
                "or the point's type and byte_order.",
            )
        return _WorkedSample(point.name, value, data, raw, self)

    def workings(self, data: bytes) -> Iterator[Working]:
        for part, place, code_of, number_of, _ in self._parts:
            code, register = code_of(data[place]), part.address.reference
            if part.bits:
                bits = f"{part.bits[0]} to {part.bits[-1]}"
                yield Working(f"Bits {bits} of {register}", f"{code:0{part.width}b}")
            if part.top_bit_is_sign:
                is_minus = code >= 2 ** (part.width - 1)
                yield Working(f"Sign bit of {register}", "1, minus" if is_minus else "0, plus")
            if len(self._parts) > 1:
                times = f", counted × {part.weight:.12g}" if part.weight != 1 else ""
                yield Working(f"Part at {register}{times}", number_of(code))

    def _not_bcd(self, code: float, at: Instant) -> Value:
        detail = (
            f"{self._point.name} reads 0x{code:X}, which is not BCD: a digit is above 9. "
            "Check the point's register and type. If they are right, check the device."
        )
        return Value(None, at, Reason.NOT_BCD, detail)
