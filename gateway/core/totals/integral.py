"""What passed between two flow readings: by the trapezoid rule, or as a counter shows."""

from dataclasses import dataclass
from typing import Final

from gateway.core.totals.amounts import Totals, mean_temperature
from gateway.core.values import Instant


@dataclass(slots=True)
class FlowReading:
    """A usable volume flow, with the conditions at that moment."""

    at: Final[Instant]
    flow: Final[float]
    """In m³/h, after corrections."""
    indicated: Final[float]
    """Before corrections: what the device's own counter adds up."""
    density: Final[float]
    """0 if there is none."""
    temperature: Final[float | None]
    uncertain: Final[bool]
    position: Final[float] = 0.0
    """The sum of a counter's steps, where that is the primary input."""


def mean_forward(first: float, last: float) -> float:
    """The mean of what lies above zero, on a straight line between two rates."""
    if first >= 0.0 and last >= 0.0:
        return (first + last) * 0.5
    if first <= 0 and last <= 0:
        return 0.0
    return max(first, last) ** 2 / (2 * abs(last - first))


def volumes(first: float, last: float, seconds: float) -> tuple[float, float]:
    """Forward and reverse, in m³."""
    hours = seconds / 3600.0
    return mean_forward(first, last) * hours, mean_forward(-first, -last) * hours


def integrate(first: FlowReading, last: FlowReading, seconds: float, uncertain: bool) -> Totals:
    hours = seconds / 3600.0
    first_mass, last_mass = first.flow * first.density, last.flow * last.density
    mass = mean_forward(first_mass, last_mass) * hours
    is_forward = first_mass >= 0.0 and last_mass >= 0.0
    reverse_mass = 0.0 if is_forward else mean_forward(-first_mass, -last_mass) * hours
    volume = mean_forward(first.flow, last.flow) * hours
    return _increment(mass, volume, reverse_mass, first, last, uncertain)


def weigh_step(volume: float, first: FlowReading, last: FlowReading, uncertain: bool) -> Totals:
    mass = volume * (first.density + last.density) / 2
    if volume < 0:
        return _increment(0.0, 0.0, -mass, first, last, uncertain)
    return _increment(mass, volume, 0.0, first, last, uncertain)


def unweighed(
    forward: float,
    reverse: float,
    seconds: float,
    likely_density: float,
    *,
    is_gas: bool,
    doubted: bool,
) -> Totals:
    """Volumes that passed with no density. Those of a liquid wait for one."""
    liquid = 0.0 if is_gas else 1.0
    return Totals(
        volume=liquid * forward,
        unweighed_volume=liquid * forward,
        waiting_volume=liquid * forward,
        waiting_reverse_volume=liquid * reverse,
        gas_volume=(1 - liquid) * forward,
        unmeasured_time=seconds,
        missed_time=seconds if forward or reverse or doubted else 0.0,
        suspect_mass=(forward + reverse) * likely_density,
    )


def _increment(
    mass: float,
    volume: float,
    reverse_mass: float,
    first: FlowReading,
    last: FlowReading,
    uncertain: bool,
) -> Totals:
    temperature = mean_temperature(first.temperature, last.temperature)
    if temperature is None:
        increment = Totals(mass, volume, reverse_mass, volume_without_temperature=volume)
    else:
        increment = Totals(mass, volume, reverse_mass, volume_degrees=volume * temperature)
    if uncertain:
        return increment._replace(uncertain_mass=mass, suspect_mass=reverse_mass)
    return increment
