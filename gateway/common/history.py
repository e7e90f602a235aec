"""What other adapters know of the history. Times are whole milliseconds since 1970, UTC."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gateway.common.spreadsheet import Row
from gateway.core.owners import Owner, OwnerKind
from gateway.core.reasons import Quality, Reason
from gateway.core.tags import Kind, Tag

Integers = NDArray[np.int64]
Numbers = NDArray[np.float64]

MINUTE, HOUR = 60_000, 3_600_000
FOR_EVER = 2**50
NOT_RECORDED = 2**16 - 1
"""In place of a reason's code: from this time on, nothing was recorded."""
REASON_TAG = "Reason"
"""It is not stored, since it is the reason of MassFlow."""

QUALITIES = np.full(NOT_RECORDED + 1, Quality.BAD, np.uint8)
"""By the reason's code."""
QUALITIES[[reason.code for reason in Reason]] = [reason.quality for reason in Reason]

SUMMARY_FIELDS = LOW, HIGH, INTEGRAL, USABLE, UNCERTAIN, RECORDED = range(6)
"""The last axis of a summary: the least and the greatest number, the integral over the seconds,
and the seconds with a number, with an Uncertain number, and with any record at all."""

SLOT_LENGTHS = 5 * MINUTE, HOUR
"""Summaries are stored for these steps of time."""
_LONGEST_TREND_OF_READINGS = 6 * HOUR
_STEP_LENGTHS = (
    *(100, 200, 500),
    *(1000 * seconds for seconds in (1, 2, 5, 10, 15, 30)),
    *(MINUTE * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(HOUR * hours for hours in (1, 2, 3, 6, 12, 24, 48, 96, 168)),
)


def trend_step(span: int, wanted: float) -> int:
    """The next round step at which a trend of this length is quick to read."""
    if span > _LONGEST_TREND_OF_READINGS:
        wanted = max(wanted, SLOT_LENGTHS[0])
    return next((step for step in _STEP_LENGTHS if step >= wanted), _STEP_LENGTHS[-1])


def means(summaries: Numbers) -> Numbers:
    """Over the time that has a number."""
    return summaries[:, INTEGRAL] / np.where(summaries[:, USABLE] > 0, summaries[:, USABLE], np.nan)


def in_ms(utc: float) -> int:
    return int(utc * 1000 // 1)


def is_kept_at_each_reading(tag: Tag[Any]) -> bool:
    """Of a meter's tags. Those of its periods and batches, with a dot, are in the reports."""
    return tag.kind is Kind.ANALOG and "." not in tag.name


def is_kept_each_minute(tag: Tag[Any]) -> bool:
    return tag.kind is Kind.TOTAL and "." not in tag.name


def has_history(owner: Owner, tag: Tag[Any]) -> bool:
    is_kept = is_kept_at_each_reading(tag) or is_kept_each_minute(tag) or tag.name == REASON_TAG
    return is_kept and owner.kind is OwnerKind.METER


class Series(NamedTuple):
    """One tag's values, oldest first. Each holds until the next."""

    times: Integers
    numbers: Numbers
    """In base units. NaN when Bad or not recorded."""
    reasons: Integers

    @staticmethod
    def joined(parts: Sequence["Series"]) -> "Series":
        return Series(*map(np.concatenate, zip(NO_VALUES, *parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.times)

    def at(self, places: Any) -> "Series":
        """`places` is a slice, a mask or a list of indices."""
        return Series(self.times[places], self.numbers[places], self.reasons[places])

    def between(self, start: int, end: int) -> "Series":
        return self.at(slice(*np.searchsorted(self.times, (start, end))))


NO_VALUES = Series(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))


class Overlaps(NamedTuple):
    """The times that were recorded twice, because the clock had stepped back."""

    starts: Integers
    ends: Integers
    """Both rise."""

    @staticmethod
    def among(starts: Integers, ends: Integers) -> "Overlaps":
        """Of stretches of recording, in any order."""
        starts, ends = np.sort(starts)[1:], np.sort(ends)[:-1]
        return Overlaps(starts[starts < ends], ends[starts < ends])

    @staticmethod
    def joined(parts: Sequence["Overlaps"]) -> "Overlaps":
        """Time that is in several parts counts as often."""
        none = NO_VALUES.times, NO_VALUES.times
        return Overlaps(*(np.sort(np.concatenate(t)) for t in zip(none, *parts, strict=True)))

    def hold(self, times: Integers) -> NDArray[np.bool_]:
        begun, ended = (np.searchsorted(limits, times, "right") for limits in self)
        return begun > ended

    def seconds_between(self, edges: Integers) -> Numbers:
        def passed_since(limits: Integers) -> Integers:
            count = np.searchsorted(limits, edges)
            passed: Integers = count * edges - np.append(0, limits.cumsum())[count]
            return passed

        return np.diff(passed_since(self.starts) - passed_since(self.ends)) / 1000


class Excerpt(NamedTuple):
    """All values of a tag from `start` up to, but without, `end`."""

    start: int
    end: int
    values: Series
    before: Series
    """The last value before `start`, if one was asked for and found. `after` is the first
    from `end` on."""
    after: Series
    now: int
    """The values end with NOT_RECORDED at this time, which is no gap but the present."""
    overlaps: Overlaps


class Trend(NamedTuple):
    edges: Integers
    """Of equal steps in time."""
    summaries: dict[str, Numbers]
    """By tag, one for each step. Time that was recorded twice counts as Uncertain."""
    now: int


class History(Protocol):
    """Reading raises RunError when the disk fails or does not answer."""

    @property
    def is_on(self) -> bool: ...

    @property
    def problem(self) -> str:
        """Why nothing is being recorded. Empty if all is well."""

    async def excerpt(
        self, meter: str, tag: str, start: int, end: int, *, enough: int, backwards: bool = False,
        bounds: bool = False,
    ) -> Excerpt:  # fmt: skip
        """It is cut short once it has `enough` values: at its end, or at its start if `backwards`.

        It is also cut short after a limited amount of work.
        """

    async def trend(
        self, meter: str, tags: Sequence[str], start: int, end: int, step: int
    ) -> Trend:
        """`step` is one that `trend_step` gives."""

    def minutes(self, meter: str, start: int, end: int) -> AsyncGenerator[list[Row], None]:
        """The rows under MINUTE_COLUMNS, a few at a time."""


MINUTE_COLUMNS = (
    *("meter", "minute", "UTC offset (h)", "status", "mass flow (kg/h)", "lowest (kg/h)"),
    *("highest (kg/h)", "volume flow (m3/h)", "temperature (degC)", "pressure (bara)"),
    *("density (kg/m3)", "MassTotal (kg)", "readings", "uncertain (s)", "bad (s)"),
    *("not recorded (s)", "reason", "uncertain columns"),
)
