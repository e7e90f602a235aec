"""The last hour of every meter, in memory."""

import math
from array import array
from collections import deque

from gateway.core.meter import Meter
from gateway.core.values import Instant
from gateway.web.documents import QUALITY_NAMES, Document

SAMPLE_EVERY = 5.0
SAMPLES_KEPT = 720
_NUMBERS_IN_SAMPLE = 4
_EMPTY = array("f", [math.nan]) * (_NUMBERS_IN_SAMPLE * SAMPLES_KEPT)


class Trends:
    """A meter's series has its full 11 kB from the start, and ends at the last shared time."""

    def __init__(self) -> None:
        self._times: deque[float] = deque([math.nan] * SAMPLES_KEPT, maxlen=SAMPLES_KEPT)
        self._series: dict[str, array[float]] = {}

    def record(self, meters: dict[str, Meter], now: Instant) -> None:
        self._times.append(now.monotonic)
        self._series = {name: self._series.get(name) or _EMPTY[:] for name in meters}
        for name, series in self._series.items():
            del series[:_NUMBERS_IN_SAMPLE]
            series.extend(_snapshot(meters[name]))

    def of(self, meter: Meter, now: Instant) -> Document:
        """Ends with the present values. Times count back from now, so a clock step is harmless."""
        series = self._series.get(meter.name, _EMPTY)
        columns = [series[first::_NUMBERS_IN_SAMPLE] for first in range(_NUMBERS_IN_SAMPLE)]
        rows = [row for row in zip(self._times, *columns, strict=True) if not math.isnan(row[-1])]
        rows.append((now.monotonic, *_snapshot(meter)))
        times, mass_flows, temperatures, densities, qualities = zip(*rows, strict=True)
        unit = meter.spec.mass_flow_unit
        return {
            "time": [round(now.utc - now.monotonic + time, 3) for time in times],
            "mass_flow": [_short(unit.from_base(number)) for number in mass_flows],
            "mass_flow_unit": unit.name,
            "temperature": [_short(number) for number in temperatures],
            "density": [_short(number) for number in densities],
            "quality": [QUALITY_NAMES[quality] for quality in qualities],
        }


def _snapshot(meter: Meter) -> tuple[float, float, float, float]:
    mass_flow = meter.mass_flow.number
    temperature = meter.temperature.number
    density = meter.density.number
    return (
        math.nan if mass_flow is None else mass_flow,
        math.nan if temperature is None else temperature,
        math.nan if density is None else density,
        meter.mass_flow.reason.quality,
    )


def _short(number: float) -> float | None:
    """Without the digits that 32 bits do not hold."""
    return float(f"{number:.7g}") if math.isfinite(number) else None
