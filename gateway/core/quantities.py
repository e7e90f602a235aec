"""Reads numbers, units and ranges as people type them."""

import math
import re
import unicodedata
from typing import NamedTuple

from gateway.core.errors import InputError
from gateway.core.units import UNITS, Dimension, Unit

_SPELLINGS = (
    (r"[\s^()]", ""),
    (r"(°|deg(rees?)?)", "deg"),
    (r"^([cf])$", r"deg\1"),
    (r"^1/", "/"),
    (r"\b(hr|hours?)$", "h"),
    (r"\b(sec|seconds?)$", "s"),
    (r"\b(mins|minutes?)$", "min"),
    (r"\bdays?$", "d"),
    (r"^tonnes?\b", "t"),
    (r"abs(olute)?$", "a"),
    (r"gauge$", "g"),
    (r"^kgf/", "kg/"),
    (r"^(psi|m?bar)d$", r"\1"),
    (r"^(mm|in)(w\.?[cg]\.?|aq)$", r"\1h2o"),
    (r"^(pulse|counts?)\b", "pulses"),
    (r"^(wt\.?%|%wt|%w/w)$", "%"),
)
_AMBIGUOUS = {
    r"(.*/)?(gal|gpm|gph)\b.*": "may be US or imperial. Write USgal or UKgal, as in USgal/min",
    r"tons?\b.*": "may be a metric, short or long ton. Write t for 1000 kg, or lb",
    r"m?bar|kpa|mpa|psi|kg/cm2": "may be gauge or absolute. Write one of "
    + ", ".join(unit.name for unit in UNITS if unit.dimension is Dimension.PRESSURE),
    r"[sn](m3|l)\b.*|scf.*": "is a volume at standard conditions, which must not be multiplied by "
    "the line's density. Set the meter to give the actual volume, as in m3/h",
}

_DIFFERENCE = Dimension.DIFFERENTIAL_PRESSURE
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def plain(text: str) -> str:
    """Fold what word processors and input methods produce: m³, ℃, −, full-width digits."""
    folded = unicodedata.normalize("NFKC", text.replace("º", "°"))
    return folded.replace("−", "-").replace("–", "-").strip()


def _key(text: str) -> str:
    key = plain(text).casefold()
    for pattern, replacement in _SPELLINGS:
        key = re.sub(pattern, replacement, key)
    return key


_BY_KEY = {_key(unit.name): unit for unit in UNITS}


def find_unit(text: str, *dimensions: Dimension) -> Unit:
    """Return the unit that `text` names, which must measure one of `dimensions`."""
    unit = _BY_KEY.get(text) or _BY_KEY.get(_key(text))
    if unit and unit.dimension in dimensions:
        return unit
    if unit and unit.dimension is Dimension.PRESSURE and _DIFFERENCE in dimensions:
        raise InputError(
            f'"{text}" is a line pressure, but a difference is neither gauge nor absolute. '
            f"Write {unit.name[:-1]}"
        )
    if unit and unit.dimension is Dimension.MASS and Dimension.PULSES in dimensions:
        raise InputError(
            "a device's own total of mass cannot be read. Read the meter's mass flow, from which "
            "the gateway counts the mass"
        )
    for pattern, explanation in _AMBIGUOUS.items():
        # A plain bar is a known unit, and ambiguous only for a line pressure.
        if re.fullmatch(pattern, _key(text)) and (not unit or Dimension.PRESSURE in dimensions):
            raise InputError(f'"{text}" {explanation}')
    wanted = " or ".join(dimension.label for dimension in dimensions)
    kind = f"a unit of {wanted}" if len(dimensions) <= 2 else "a unit that is known here"
    shown = 9 if len(dimensions) == 1 else 2
    names = [[unit.name for unit in UNITS if unit.dimension is d][:shown] for d in dimensions]
    choices = ", ".join(name for group in names for name in group)
    raise InputError(f'"{text}" is not {kind}. Use one such as {choices}')


def parse_number(text: str) -> float:
    folded = plain(text)
    if not re.fullmatch(_NUMBER, folded):
        _refuse_separators(folded)
        raise InputError(f'"{text}" is not a number. Write it like 12.5 or 16e-6')
    number = float(folded)
    if not math.isfinite(number):
        raise InputError(f'"{text}" is too large to be a number. Check its exponent')
    return number


def parse_integer(text: str, low: int, high: int) -> int:
    """Decimal, whatever its leading zeros, or hexadecimal after 0x."""
    folded = plain(text).lower()
    if re.fullmatch(r"[+-]?\d{1,20}|0x[0-9a-f]{1,16}", folded):
        number = int(folded, 16 if "x" in folded else 10)
        if low <= number <= high:
            return number
    raise InputError(f'"{text}" is not allowed. Write a whole number from {low} to {high}')


def parse_quantity(text: str, dimension: Dimension) -> float:
    """Convert text such as `16 barg` to the dimension's base unit."""
    number, unit = split_quantity(text, dimension)
    return unit.to_base(number)


def parse_difference(text: str, dimension: Dimension) -> float:
    """How far two values are apart, such as `1 K`, `2 degF` or `0.2 bar`, in the base unit."""
    in_units_of = _DIFFERENCE if dimension is Dimension.PRESSURE else dimension
    number, unit = split_quantity(text, in_units_of)
    return number * unit.factor


def split_quantity(text: str, *dimensions: Dimension) -> tuple[float, Unit]:
    folded = plain(text)
    _refuse_separators(folded)
    match = re.fullmatch(rf"({_NUMBER})\s*(.*)", folded)
    example = "%" if dimensions[0] is Dimension.FRACTION else dimensions[0].base_unit
    if not match:
        raise InputError(f'"{text}" is not a number with a unit. Write it like "10 {example}"')
    if not match[2]:
        advice = f'Add one, as in "{folded} {example}"'
        if example == "%" and 0 < (share := parse_number(folded)) < 1:
            advice += f', or write "{100 * share:g} %" if it is a share of 1'
        elif dimensions[0] is Dimension.K_FACTOR:
            advice += f' or "{folded} pulses/L", as on the calibration sheet'
        raise InputError(f'"{text}" has no unit. {advice}')
    return parse_number(match[1]), find_unit(match[2], *dimensions)


def split_range(text: str) -> tuple[str, str]:
    ends = re.split(r"\s+to\s+", plain(text), flags=re.IGNORECASE)
    if len(ends) != 2:
        raise InputError(f'"{text}" is not a range. Write both ends with "to" between them')
    return ends[0], ends[1]


class Range(NamedTuple):
    """Both ends are in the base unit; `unit` is the one that was typed."""

    low: float
    high: float
    unit: Unit


def parse_range(text: str, *dimensions: Dimension) -> Range:
    """Convert text such as `-50 to 50 degC`. The first end may carry its own unit."""
    first, second = split_range(text)
    number, unit = split_quantity(second, *dimensions)
    if re.fullmatch(_NUMBER, first):
        low = unit.to_base(parse_number(first))
    else:
        low = parse_quantity(first, unit.dimension)
    high = unit.to_base(number)
    if low >= high:
        raise InputError(f'"{text}" does not rise. Write the lower end first')
    return Range(low, high, unit)


def _refuse_separators(text: str) -> None:
    # 1,250 is a thousand times more in London than in Berlin.
    if re.search(r"\d[,' ]\d", text) and not re.search(r"\d 1/", text):
        raise InputError(
            f'"{text}" has a comma or a space inside the number. Use a point for decimals '
            "and no separator for thousands, as in 1250.5"
        )
