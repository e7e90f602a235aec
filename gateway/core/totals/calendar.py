"""The plant's hours, shifts, contract days and months."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache

from gateway.core.totals.spans import PERIOD_KINDS, Span, SpanKind

# Every offset from UTC is a whole number of these.
_QUARTER_HOUR = 900
# A longer stop is more likely a wrong clock, and gets a single row.
_LONGEST_LISTED_STOP = {SpanKind.HOUR: 31 * 86400, SpanKind.SHIFT: 31 * 86400}
_LONGEST_STOP_IN_DAYS = 366 * 86400


def month_after(day: date, months: int = 1) -> date:
    """The first day of that month."""
    year, month = divmod(12 * day.year + day.month - 1 + months, 12)
    return date(year, month + 1, 1)


@dataclass(frozen=True, slots=True)
class Calendar:
    timezone: tzinfo = UTC
    day_starts: time = time(0)
    shifts: tuple[time, ...] = ()

    @property
    def kinds(self) -> tuple[SpanKind, ...]:
        return tuple(kind for kind in PERIOD_KINDS if self.shifts or kind is not SpanKind.SHIFT)

    def local(self, utc: float) -> datetime:
        return datetime.fromtimestamp(utc, self.timezone)

    def start_of(self, day: date) -> float:
        return datetime.combine(day, self.day_starts, self.timezone).timestamp()

    # All meters ask for the same moments.
    @lru_cache(maxsize=1024)  # noqa: B019
    def day_of(self, utc: float) -> date:
        """The contract day that holds this moment."""
        today = self.local(utc).date()
        return today - timedelta(utc < self.start_of(today))

    @lru_cache(maxsize=64)  # noqa: B019
    def period_at(self, kind: SpanKind, utc: float) -> tuple[float, float]:
        """The start and end, in Unix seconds, of the period that holds this moment."""
        if kind is SpanKind.HOUR:
            quarter = utc // _QUARTER_HOUR * _QUARTER_HOUR
            return self._full_hour(quarter, -1), self._full_hour(quarter + _QUARTER_HOUR, +1)
        if kind is SpanKind.MONTH:
            day = self.day_of(utc)
            return self.start_of(day.replace(day=1)), self.start_of(month_after(day))
        # PEP 495: a time that comes twice means the first, and a skipped one moves with the clock.
        today = self.local(utc).date()
        starts = [
            datetime.combine(today + timedelta(days), start, self.timezone).timestamp()
            for days in range(-2, 3)
            for start in (self.shifts if kind is SpanKind.SHIFT else (self.day_starts,))
        ]
        return max(s for s in starts if s <= utc), min(s for s in starts if s > utc)

    def with_missed(self, periods: Iterable[Span]) -> Iterator[Span]:
        """Fill the holes between periods of one kind, which are given oldest first."""
        reached = None
        for period in periods:
            kind = period.kind
            while reached is not None and reached < period.start:
                start, reached = reached, period.start
                longest = _LONGEST_LISTED_STOP.get(kind, _LONGEST_STOP_IN_DAYS)
                if kind in self.kinds and reached - start <= longest:
                    reached = min(reached, self.period_at(kind, start)[1])
                yield Span.missed(kind, start, reached)
            yield period
            reached = period.end

    def _full_hour(self, quarter: float, direction: int) -> float:
        while self.local(quarter).minute >= 15:
            quarter += direction * _QUARTER_HOUR
        return quarter
