"""Builds a meter's inputs: one point, a list with backups, or a fixed value."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gateway.config import schema
from gateway.config.buses import BusBuilder
from gateway.config.fields import quantity_between
from gateway.config.section import Section
from gateway.config.wired import WiredPoint
from gateway.core.quantities import plain
from gateway.core.specs import USUAL_HIGHEST_PRESSURE, InputSpec, Primary, Role
from gateway.core.units import ATMOSPHERE_BAR, Dimension, Unit

MeterSection = Section[schema.Meter]
IfFails = schema.IfTemperatureFails | schema.IfPressureFails | schema.IfConcentrationFails

_SETTINGS = {p.setting for p in Primary} | {r.value for r in Role if r is not Role.FLOW}
_SETTING_FOR = {
    Dimension.VOLUME_FLOW: "volume_flow",
    Dimension.FREQUENCY: "volume_flow",
    Dimension.VOLUME: "volume_counter",
    Dimension.PULSES: "volume_counter",
    Dimension.DIFFERENTIAL_PRESSURE: "dp",
    Dimension.MASS_FLOW: "mass_flow",
}


class Measurand(NamedTuple):
    """What an input beside the flow takes. Each is a setting of `Meter` and of `AgreeWithin`."""

    dimension: Dimension
    low: str
    high: str
    """The limits of a fixed value."""
    agree_within: float
    """The default, in the base unit."""
    if_fails: type[IfFails] | None = None


# The defaults for agreeing are about twice what two sound transmitters differ by.
MEASURANDS = {
    Role.TEMPERATURE: Measurand(
        Dimension.TEMPERATURE, "-270 degC", "650 degC", 2.0, schema.IfTemperatureFails
    ),
    Role.PRESSURE: Measurand(
        Dimension.PRESSURE, "0.001 bara", "1000 bara", 1.0, schema.IfPressureFails
    ),
    Role.CONCENTRATION: Measurand(
        Dimension.FRACTION, "0 %", "100 %", 0.005, schema.IfConcentrationFails
    ),
    Role.DENSITY: Measurand(Dimension.DENSITY, "50 kg/m3", "20000 kg/m3", 5.0),
}


def points_used(section: MeterSection) -> set[str]:
    named = (name for setting in _SETTINGS for name in getattr(section.values, setting))
    return {unicodedata.normalize("NFC", name) for name in named}


class InputBuilder:
    def __init__(self, field: BusBuilder) -> None:
        self._field = field

    def points(
        self, section: MeterSection, setting: str, *wanted: Dimension
    ) -> Sequence[WiredPoint]:
        """Empty if there are none, or there is a mistake."""
        names = [unicodedata.normalize("NFC", text) for text in getattr(section.values, setting)]
        found = [self._point(section, setting, name, wanted) for name in names]
        points = [point for point in found if point]
        if len(points) < len(found):
            return ()
        if len(points) > 1:
            _check_list(section, setting, points)
        return points

    def measurand(
        self, section: MeterSection, role: Role, agree: Section[schema.AgreeWithin]
    ) -> InputSpec | None:
        setting, kind = role.value, MEASURANDS[role]
        texts, if_fails = getattr(section.values, setting), f"if_{setting}_fails"
        is_fixed = len(texts) == 1 and self._is_value(texts[0])
        if section.has(if_fails) and (is_fixed or not section.has(setting)):
            section.report(if_fails, f"no {setting} is measured here. Remove it")
        if is_fixed:
            parse = quantity_between(kind.dimension, kind.low, kind.high)
            fixed = section.attempt(setting, lambda: parse(texts[0]))
            return None if fixed is None else InputSpec(substitute=fixed)
        fails = None
        if kind.if_fails and section.has(if_fails):
            fails = section.group(if_fails, kind.if_fails)
        if not (points := self.points(section, setting, kind.dimension)):
            return None
        spec = input_spec(section, points, getattr(agree.values, setting) or kind.agree_within)
        if fails:
            return replace(spec, hold_for=fails.values.hold_for, substitute=fails.values.then_use)
        return spec

    def highest_pressure(self, pressure: InputSpec | None) -> float:
        """The usual end of the tag's range, unless the settings show that the line goes beyond."""
        if not pressure:
            return USUAL_HIGHEST_PRESSURE
        points = filter(None, (self._field.points[name] for name in pressure.points))
        ends = [point.spec.signal.shown_range[1] for point in points]
        # A span to 100 barg stays within the usual range.
        highest = max((end - 2 * ATMOSPHERE_BAR for end in ends if end < math.inf), default=0.0)
        highest = max(highest, pressure.substitute or 0.0)
        return max(USUAL_HIGHEST_PRESSURE, 10.0 * math.ceil(highest / 10))

    def _is_value(self, text: str) -> bool:
        # A tag may start with digits too, as in 21PT101.pressure.
        is_number = re.fullmatch(r"[+-]?[\d.,]+[^.]*", plain(text))
        return bool(is_number) and text not in self._field.points

    def _point(
        self, section: MeterSection, setting: str, name: str, wanted: Sequence[Dimension]
    ) -> WiredPoint | None:
        if name not in self._field.points:
            if name.rpartition(".")[0] not in self._field.broken_devices:
                section.report(
                    setting, f'there is no point "{name}". {self._remedy(section, setting, name)}'
                )
            return None
        point = self._field.points[name]
        if point and (unit := point.spec.signal.unit).dimension not in wanted:
            section.report(setting, _wrong_dimension(name, unit, wanted[0]))
            return None
        return point

    def _remedy(self, section: MeterSection, setting: str, name: str) -> str:
        if self._is_value(name):
            if setting in ("temperature", "pressure", "concentration"):
                return f"A list takes only points. Give a last resort under if_{setting}_fails"
            return "Write DEVICE.point"
        parts = re.split(r"\s*[,，;]\s*|\s+", name)
        if len(parts) > 1 and all(part in self._field.points for part in parts):
            return f"Write a list like this: [{', '.join(parts)}]"
        return section.document.guess(name, self._field.points, "Write DEVICE.point")


def input_spec(
    section: MeterSection, points: Sequence[WiredPoint], agree_within: float, after: float = 0.0
) -> InputSpec:
    given = section.values.stale_after
    for bus in (point.bus for point in points):
        if (given or bus.stale_after) <= bus.poll_every:
            section.report(
                "stale_after",
                f'bus "{bus.name}" is polled every {bus.poll_every:g} s, so values would '
                "go Bad between polls. Make it longer, or remove it",
            )
    spec = stale_by_bus(points, given)
    return replace(spec, agree_within=agree_within, agree_after=after) if points[1:] else spec


def stale_by_bus(points: Sequence[WiredPoint], given: float | None = None) -> InputSpec:
    stale_after = {point.spec.name: given or point.bus.stale_after for point in points}
    longest = max(stale_after.values())
    sooner = {name: seconds for name, seconds in stale_after.items() if seconds < longest}
    return InputSpec(tuple(stale_after), longest, stale_sooner=sooner)


def _check_list(section: MeterSection, setting: str, points: Sequence[WiredPoint]) -> None:
    first = points[0].spec
    seen: dict[object, int] = {}
    for place, point in enumerate(points):
        name, dimension = point.spec.name, point.spec.signal.unit.dimension
        if seen.setdefault(point.location, place) != place:
            section.report(setting, f"{name} is read twice, which is no backup. Remove one")
        elif dimension is not first.signal.unit.dimension:
            section.report(
                setting,
                f"{first.name} is a {first.signal.unit.dimension.label}, but {name} is a "
                f"{dimension.label}. Use the points' scale to give both the same kind of unit",
            )


def _wrong_dimension(point: str, unit: Unit, wanted: Dimension) -> str:
    found = unit.dimension
    if (found, wanted) == (Dimension.DIFFERENTIAL_PRESSURE, Dimension.PRESSURE):
        return (
            f"{point} is in {unit.name}, which may be gauge or absolute. "
            "Give the point a unit that says which, such as barg or bara"
        )
    if (found, wanted) == (Dimension.PRESSURE, Dimension.DIFFERENTIAL_PRESSURE):
        return (
            f"{point} is in {unit.name}, but a difference is neither gauge nor absolute. "
            f"If it is a dp, give the point the unit {unit.name[:-1]}"
        )
    if (found, wanted) == (Dimension.MASS_FLOW, Dimension.VOLUME_FLOW):
        return (
            f"{point} is already a mass flow, which must not be multiplied by the density. "
            f'Write "mass_flow: {point}", or name a point that gives a volume flow'
        )
    remedy = f"Name a point that gives a {wanted.label}"
    if found in _SETTING_FOR and wanted in _SETTING_FOR:
        remedy += f', or write "{_SETTING_FOR[found]}: {point}"'
    return f"{point} is a {found.label}, in {unit.name}. {remedy}"
