"""The running totals, and what is added to them."""

from itertools import compress
from operator import sub
from typing import NamedTuple

# In kg. An operator may type a mass as it is displayed, which is rounded by up to this much.
DISPLAYED_TO = 0.05


class Totals(NamedTuple):
    """In kg, m³ and seconds. The same type holds a reading, an increment and a difference."""

    mass: float = 0.0
    volume: float = 0.0
    reverse_mass: float = 0.0
    uncertain_mass: float = 0.0
    unmeasured_time: float = 0.0
    maintenance_mass: float = 0.0
    volume_degrees: float = 0.0
    """Temperature, integrated over the volume that has a mass."""
    missed_time: float = 0.0
    """The part of `unmeasured_time` in which the flow was not known to be zero."""
    doubted_time: float = 0.0
    """The time in which the flow failed a check."""
    suspect_mass: float = 0.0
    """An estimate of the mass that was missed, or is in doubt without being in `mass`."""
    unweighed_volume: float = 0.0
    """The part of `volume` that has no mass."""
    waiting_volume: float = 0.0
    """The part of `unweighed_volume` that gets its mass when a density returns."""
    waiting_reverse_volume: float = 0.0
    gas_volume: float = 0.0
    """What was indicated while the line held gas. It is not in `volume`."""
    volume_without_temperature: float = 0.0
    """The part of `volume` that has a mass, and is not in `volume_degrees`."""
    estimated_volume: float = 0.0
    """The part of `volume` that was worked out from a measured mass with no Good density."""
    rated_mass: float = 0.0
    """The mass, forward and reverse, that flowed with a known uncertainty."""
    uncertainty: float = 0.0
    """Of `rated_mass`, at 95 %. One meter's errors are taken to add up."""

    def plus(self, other: "Totals") -> "Totals":
        # Most fields gain nothing, and are skipped.
        sums = [*self]
        for place in compress(_PLACES, other):
            sums[place] += other[place]
        return tuple.__new__(Totals, sums)

    def minus(self, other: "Totals") -> "Totals":
        return tuple.__new__(Totals, map(sub, self, other))

    def times(self, factor: float) -> "Totals":
        return Totals._make(amount * factor for amount in self)


NOTHING = Totals()
_PLACES = tuple(range(len(NOTHING)))


class Liquid(NamedTuple):
    """In kg/m³ and °C."""

    density: float
    temperature: float | None

    def mean_with(self, other: "Liquid | None") -> "Liquid":
        other = other or self
        density = (self.density + other.density) / 2
        return Liquid(density, mean_temperature(self.temperature, other.temperature))

    def weigh(self, forward: float, reverse: float = 0.0) -> Totals:
        """The mass of volumes whose own density was not measured. It is Uncertain."""
        mass = forward * self.density
        return Totals(
            mass=mass,
            uncertain_mass=mass,
            reverse_mass=reverse * self.density,
            volume_degrees=forward * (self.temperature or 0.0),
            volume_without_temperature=forward if self.temperature is None else 0.0,
        )


def mean_temperature(one: float | None, other: float | None) -> float | None:
    """With a measured or fixed density, there may be none."""
    if one is None or other is None:
        return other if one is None else one
    return (one + other) / 2
