"""The kinds of value that settings take, each read from text."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import time
from functools import cache, lru_cache
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from gateway.config.problems import suggest
from gateway.core.errors import InputError
from gateway.core.quantities import (
    parse_difference,
    parse_integer,
    parse_number,
    parse_quantity,
    plain,
    split_quantity,
    split_range,
)
from gateway.core.text import blanked
from gateway.core.units import Dimension, Quantity
from gateway.modbus.specs import ALL_BITS, ANY_NON_ZERO, StatusFlag

T = TypeVar("T")
Parser = Callable[[Any], Any]
"""Takes what stands in the file, and raises InputError if that is wrong."""

MAX_NAME_LENGTH = 64
MAX_TEXT_LENGTH = 500
MOST_POINTS = 8
ANY_FLOW = {
    Dimension.VOLUME_FLOW: ("0 m3/h", "1e7 m3/h"),
    Dimension.MASS_FLOW: ("0 t/h", "1e7 t/h"),
}


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise InputError("takes a single value, not a list or a group. Check the indentation")
    if not value.strip():
        raise InputError("has no value. Give one, or remove the line")
    if "\0" in value:
        raise InputError("has a NUL character. Use single quotes, so that \\ is not an escape")
    if len(value) > MAX_TEXT_LENGTH:
        raise InputError(f"is longer than {MAX_TEXT_LENGTH} characters. Shorten it")
    return value.strip()


def as_sentence(value: Any) -> str:
    """Free text, on one line and without control characters that could affect a terminal or log."""
    words = "" if value == "" else as_text(value)
    return " ".join(blanked(words).split())


def as_name(text: str) -> str:
    """Normalise the name, because a Mac and Windows may encode the same letters differently."""
    name = unicodedata.normalize("NFC", text)
    if not (name.isprintable() and 1 <= len(name) <= MAX_NAME_LENGTH):
        raise InputError(f"a name takes 1 to {MAX_NAME_LENGTH} visible characters. Type it again")
    return name


def parsed(parse: Callable[[str], Any]) -> Parser:
    # A large site repeats a few texts, such as "m3/h", thousands of times.
    remembering = lru_cache(64)(parse)
    return lambda value: remembering(as_text(value))


def one_or_more(parse: Parser) -> Parser:
    def parse_each(value: Any) -> tuple[Any, ...]:
        found, mistakes = [], []
        for item in value if isinstance(value, list) else [value]:
            try:
                found.append(parse(item))
            except InputError as mistake:
                mistakes.append(mistake)
        if mistakes:
            raise ExceptionGroup("wrong items", mistakes)
        return tuple(found)

    return parse_each


def integer(low: int, high: int) -> Parser:
    return parsed(lambda text: parse_integer(text, low, high))


def keyword(choices: Mapping[str, T]) -> Parser:
    by_folded = {name.casefold(): choice for name, choice in choices.items()}

    def parse(text: str) -> T:
        folded = " ".join(plain(text).casefold().replace("’", "'").split())
        if folded not in by_folded:
            raise InputError(f'"{text}" is not known. Use one of: {", ".join(choices)}')
        return by_folded[folded]

    return parsed(parse)


@cache
def quantity_between(dimension: Dimension, low: str, high: str) -> Callable[[str], float]:
    limits = parse_quantity(low, dimension), parse_quantity(high, dimension)

    def parse(text: str) -> float:
        number = parse_quantity(text, dimension)
        if dimension is Dimension.PRESSURE and number <= 0:
            raise InputError(f'"{text}" is below a vacuum. Check its sign and its unit')
        if not limits[0] <= number <= limits[1]:
            raise InputError(f'"{text}" is out of range. Give a value from {low} to {high}')
        return number

    return parse


def quantity(dimension: Dimension, low: str, high: str) -> Parser:
    return parsed(quantity_between(dimension, low, high))


def parse_entered(text: str, ranges: Mapping[Dimension, tuple[str, str]]) -> Quantity:
    """A quantity of any of these dimensions, which keeps its unit."""
    unit = split_quantity(text, *ranges)[1]
    return Quantity(quantity_between(unit.dimension, *ranges[unit.dimension])(text), unit)


def entered(ranges: Mapping[Dimension, tuple[str, str]]) -> Parser:
    return parsed(lambda text: parse_entered(text, ranges))


def difference(dimension: Dimension) -> Parser:
    def parse(text: str) -> float:
        if (number := parse_difference(text, dimension)) > 0:
            return number
        raise InputError(f'"{text}" is not above zero. Give the largest difference that is normal')

    return parsed(parse)


def limit_of_error(dimension: Dimension, most: str) -> Parser:
    def parse(text: str) -> float:
        number = parse_difference(re.sub(r"^(±|\+/?-)", "", plain(text)), dimension)
        if not 0 <= number <= parse_difference(most, dimension):
            raise InputError(f'"{text}" is out of range. Give a limit of error up to {most}')
        return number

    return parsed(parse)


def parse_points(value: Any) -> tuple[str, ...]:
    """One text, or a list in order of preference."""
    items = value if isinstance(value, list) else [value]
    if not 1 <= len(items) <= MOST_POINTS:
        raise InputError(f"takes 1 to {MOST_POINTS} points, as in [TT-A.temp, TT-B.temp]")
    return tuple(map(as_text, items))


def parse_scale(text: str) -> float:
    if scale := parse_number(text):
        return scale
    raise InputError("a scale of 0 would give the same value for ever. Remove it for a scale of 1")


def parse_frozen_after(text: str) -> float:
    if plain(text).casefold() == "never":
        return math.inf
    if not re.search(r"\d", plain(text)):
        raise InputError(f'"{text}" is not a time. Write it like "10 min", or write "never"')
    seconds = parse_quantity(text, Dimension.DURATION)
    if not 1 <= seconds <= 7 * 86400:
        raise InputError(f'"{text}" is out of range. Give a value from 1 s to 7 d, or "never"')
    return seconds


def parse_loop_ends(text: str) -> tuple[float, float]:
    at_4, at_20 = map(parse_number, split_range(text))
    if at_4 >= at_20:
        raise InputError(f'"{text}" does not rise. Write the raw value at 4 mA, then at 20 mA')
    return at_4, at_20


def parse_disk_space(text: str) -> int:
    match = re.fullmatch(r"(.*?)\s*([kmgt])(i?)b?", plain(text).lower())
    if not (match and match[1]):
        raise InputError(f'"{text}" is not a size. Write it like "2 GB" or "500 MB"')
    size: float = parse_number(match[1]) * (1024 if match[3] else 1000) ** (
        "kmgt".index(match[2]) + 1
    )
    if not 10**7 <= size <= 10**13:
        raise InputError(f'"{text}" is out of range. Give a size from 10 MB to 10 TB')
    return round(size)


def parse_bits(text: str) -> range:
    """Such as "8 to 15". Manuals also write 15-8 and 15..8."""
    match = re.fullmatch(r"(\d+)(?:\s*(?:to|-|\.{2,3}|:)\s*(\d+))?", plain(text).lower())
    if not match:
        raise InputError(f'"{text}" is not a range of bits. Write it like "8 to 15"')
    ends = [parse_integer(end, 0, 63) for end in match.groups() if end]
    return range(min(ends), max(ends) + 1)


def parse_time_of_day(text: str) -> time:
    match = re.fullmatch(r"([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)(:00)?", plain(text))
    if not match:
        raise InputError(f'"{text}" is not a time of day. Write it like 08:00 or 22:30')
    return time(int(match[1]) % 24, int(match[2]))


def parse_timezone(text: str) -> ZoneInfo:
    # Listing all the zones takes 50 ms, so first try a name such as Asia/Shanghai as it is.
    if re.fullmatch(r"([A-Z]\w+/)+[A-Z]\w+", text, re.ASCII):
        with suppress(ZoneInfoNotFoundError, OSError, ValueError):
            return ZoneInfo(text)
    zones = {name.casefold(): name for name in available_timezones()}
    if text.casefold() not in zones:
        examples = suggest(text, zones.values()) if "/" in text else "Write it like Asia/Shanghai"
        raise InputError(f'"{text}" is not a time zone. {examples}')
    return ZoneInfo(zones[text.casefold()])


def parse_meter_factor(value: Any) -> tuple[tuple[Quantity | None, float], ...]:
    """A number, or a curve such as {10 m3/h: 1.002, 40 m3/h: 0.998}."""
    if isinstance(value, list) or value == {}:
        raise InputError("takes a number, or a curve such as {10 m3/h: 1.002, 40 m3/h: 0.998}")
    pairs = value.items() if isinstance(value, dict) else [(None, value)]
    curve = [
        (None if flow is None else parse_entered(flow, ANY_FLOW), parse_number(as_text(factor)))
        for flow, factor in pairs
    ]
    if not all(0.5 <= factor <= 2 for _, factor in curve):
        raise InputError("a factor is true volume ÷ indicated volume. Give one from 0.5 to 2")
    return tuple(curve)


def parse_status_flags(value: Any) -> tuple[StatusFlag, ...]:
    """Such as {bit 0: sensor failure, bit 4: empty pipe}, or only "any non-zero"."""
    meanings = value if isinstance(value, dict) else {as_text(value): ""}
    flags = []
    for bits, meaning in meanings.items():
        if bit := re.fullmatch(r"bit\s*(\d+)", plain(bits).lower()):
            mask, plainly = 1 << parse_integer(bit[1], 0, 31), bits
        elif re.fullmatch(r"any\s+non[- ]?zero", plain(bits).lower()):
            mask, plainly = ALL_BITS, ANY_NON_ZERO
        else:
            raise InputError(f'"{bits}" is not known. Write "bit 0" to "bit 15", or "any non-zero"')
        flags.append(StatusFlag(mask, as_sentence(meaning) or plainly))
    return tuple(flags)
