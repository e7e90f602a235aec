"""Believable moving values for a simulated site."""

import asyncio
import math
import time
import zlib
from collections.abc import Callable, Sequence
from functools import partial

from gateway.core.signal import Signal
from gateway.core.specs import MeterSpec, Primary, Role
from gateway.sim import operation
from gateway.sim.operation import readers
from gateway.sim.site import SimulatedSite

STEP = 0.1
_POINTS_IN_STEP = 1000
# In m³.
_COUNTED_BEFORE = 1000.0

Curve = Callable[[float], float]
"""From seconds since the start to a value in base units."""


def steady(value: float) -> Curve:
    return lambda _seconds: value


def wandering(name: str, mean: float, swing: float) -> Curve:
    """A slow swell with a ripple on it, out of step with those of other names."""
    phase = zlib.crc32(name.encode()) % 628 / 100
    return lambda t: mean + swing * (0.85 * math.sin(t / 19 + phase) + 0.15 * math.sin(t / 1.7))


class Process:
    """Moves each point along its curve in `curves`, which callers may replace.

    A counter follows its meter's flow, a pressure the temperature, a density the model, and a
    backup the first point of its list, whatever their curves are.
    """

    def __init__(self, simulated: SimulatedSite) -> None:
        self.simulated = simulated
        meters = simulated.site.meters
        signals = simulated.signals
        curves = {name: steady(sum(s.valid or (0, 0)) / 2) for name, s in signals.items()}
        for point, users in readers(meters, Role.FLOW).items():
            reading = operation.usual_flow_reading(users)
            curves[point] = wandering(users[0].points(Role.FLOW)[0], reading, 0.08 * reading)
            if users[0].primary is Primary.COUNTER:
                curves[point] = _counter(point, users[0], curves[point])
        for point, users in readers(meters, Role.TEMPERATURE).items():
            temperature = operation.usual_temperature(point, users, signals)
            curves[point] = wandering(point, temperature, operation.TEMPERATURE_SWING)
        for point, users in readers(meters, Role.PRESSURE).items():
            curves[point] = self._pressure(point, users)
        for point, users in readers(meters, Role.CONCENTRATION).items():
            low, high = operation.concentration_span(point, users, signals)
            curves[point] = wandering(point, (low + high) / 2, (high - low) / 100)
        for point, users in readers(meters, Role.COUNTER).items():
            curves[point] = _counter(point, users[0], self._indicated_flow(users[0]))
        for point, users in readers(meters, Role.DENSITY).items():
            curves[point] = self._density(point, users[0], signals[point])
        curves |= self._backups(meters)
        self.curves: dict[str, Curve] = curves

    def advance(self, seconds: float) -> None:
        for point, curve in self.curves.items():
            self.simulated.set(point, curve(seconds))

    async def run(self) -> None:
        """A large site moves in longer steps, and its devices answer in between."""
        started = time.monotonic()
        while True:
            points = list(self.curves)
            for first in range(0, len(points) or 1, _POINTS_IN_STEP):
                seconds = time.monotonic() - started
                for point in points[first : first + _POINTS_IN_STEP]:
                    self.simulated.set(point, self._at(point, seconds))
                await asyncio.sleep(STEP)

    def _backups(self, meters: Sequence[MeterSpec]) -> dict[str, Curve]:
        """Points that stand in one list are on one line, even if another meter reads only one."""
        leaders: dict[str, str] = {}

        def leader(point: str) -> str:
            return leader(leaders[point]) if point in leaders else point

        for meter in meters:
            for first, *backups in (s.points for s in meter.inputs.values() if s.points[1:]):
                for point in backups:
                    if point not in meter.counters and leader(point) != leader(first):
                        leaders[leader(point)] = leader(first)
        return {point: partial(self._at, leader(point)) for point in leaders}

    def _at(self, point: str, seconds: float) -> float:
        return self.curves[point](seconds)

    def _input(self, meter: MeterSpec, role: Role, seconds: float) -> float | None:
        points = meter.points(role)
        return self._at(points[0], seconds) if points else meter.fixed(role)

    def _pressure(self, point: str, meters: Sequence[MeterSpec]) -> Curve:
        ripple = wandering(point, 0.0, operation.PRESSURE_SWING)

        def pressure(seconds: float) -> float:
            temperatures = (self._input(meter, Role.TEMPERATURE, seconds) for meter in meters)
            return max(map(operation.liquid_pressure, meters, temperatures)) + ripple(seconds)

        return pressure

    def _density(self, point: str, meter: MeterSpec, signal: Signal) -> Curve:
        fluid, usual = meter.fluid, operation.usual_density(meter, signal)
        error = wandering(point, 1.001, 0.0005)

        def density(seconds: float) -> float:
            temperature, kg_m3 = self._input(meter, Role.TEMPERATURE, seconds), None
            if fluid and temperature is not None:
                pressure = self._input(meter, Role.PRESSURE, seconds)
                concentration = self._input(meter, Role.CONCENTRATION, seconds)
                kg_m3 = fluid.density(temperature, pressure, concentration).kg_m3
            return (kg_m3 or usual) * error(seconds)

        return density

    def _indicated_flow(self, meter: MeterSpec) -> Curve:
        """What a coarse register shows, or its counter would disagree with it."""
        point = meter.points(Role.FLOW)[0]
        return lambda seconds: meter.indicated_flow(
            self.simulated.as_shown(point, self._at(point, seconds))
        )


def _counter(point: str, meter: MeterSpec, flow: Curve) -> Curve:
    volume, counted_to = _COUNTED_BEFORE, 0.0

    def count(seconds: float) -> float:
        nonlocal volume, counted_to
        volume += max(flow(seconds), 0) * (seconds - counted_to) / 3600
        counted_to = seconds
        return volume / meter.counters[point].volume(1)

    return count
