"""One meter's running totals, and the periods and the batch that are open on them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from struct import Struct

from gateway.core.reasons import Reason
from gateway.core.text import blanked
from gateway.core.totals.amounts import NOTHING, Liquid, Totals
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.spans import (
    DUST,
    PERIOD_KINDS,
    TOLERANCE,
    Adjustment,
    Correction,
    OpenSpan,
    Span,
    SpanKind,
    WaitingVolume,
)
from gateway.core.values import Instant, Value

# A host without a clock battery starts in the past, and is soon put right. So a clock that lies
# before the open period is believed only when it has stayed there for this many seconds.
CLOCK_BELIEVED_AFTER = 3600.0
_LONGEST_WAIT = 86_400.0
_MOST_CLOSED_TIMES = 8
_MOST_WAITING_PERIODS = 200
_BATCHES_REMEMBERED = 50
# Packed, they take an eighth of the memory.
_RECENT_BATCH = Struct("dd")
_MOST_CAUSES = 3
_MOMENT = 0.001
_HALF_A_MONTH = 14 * 86_400.0

Times = tuple[tuple[float, float], ...]


class OpenSpans:
    """Every change of the totals goes through here, so that the spans always add up."""

    __slots__ = (
        "_batch_ended_at", "_blamed", "_calendar", "_end", "_recent_batches", "_record",
        "_seconds_behind", "_start", "batch", "periods", "totals",
    )  # fmt: skip
    periods: tuple[OpenSpan, ...]
    _blamed: Reason | None
    """Every open span knows of this one already."""

    def __init__(
        self,
        calendar: Calendar,
        totals: Totals,
        periods: tuple[OpenSpan, ...],
        batch: OpenSpan,
        record: Callable[[Span | Adjustment | Correction], None],
    ) -> None:
        self.totals = totals
        self.batch = batch
        self._batch_ended_at = -math.inf
        self._calendar = calendar
        self._record = record
        self._seconds_behind: dict[SpanKind, float] = defaultdict(float)
        self._recent_batches = b""
        """The start and the Good mass of each, for a doubt that arises after it has closed."""
        self._set(periods)

    def add(self, increment: Totals, since: Instant, to: Instant, *, seen: bool = True) -> None:
        """Book what passed in this time. `seen` is whether the flow was read."""
        before, self.totals = self.totals, self.totals.plus(increment)
        seconds = to.monotonic - since.monotonic
        clock_step = abs(to.utc - since.utc - seconds)
        if clock_step < 1.0 and self._start <= to.utc < self._end:
            return
        # Both the periods that the clock left, and those that it landed in.
        self._doubt_stepped(clock_step)
        self._advance(before, increment, seconds, to.utc, seen)
        self._doubt_stepped(clock_step)

    def add_past(
        self, increment: Totals, start: float, seconds: float, batch: float, utc: float
    ) -> None:
        """Periods share it by time. All of it goes to the batch that began at `batch`."""
        end = start + max(seconds, _MOMENT)

        def closed_part(span: OpenSpan) -> Iterable[Adjustment]:
            if span.kind is SpanKind.BATCH:
                if span.start != batch and span.last_closed:
                    yield Adjustment(span.kind, batch, batch, increment)
            elif times := _closed_times_within(span, start, end, utc):
                share = (times[1] - start) / (end - start)
                yield Adjustment(span.kind, *times, increment.times(share))

        self._add_late(increment, closed_part)

    def doubt_past(self, increment: Totals, seconds: float, utc: float) -> None:
        """Make the mass of the last `seconds` Uncertain, though it was booked as Good."""
        start = utc - seconds

        def closed_part(span: OpenSpan) -> Iterable[Adjustment]:
            if span.start <= start or not span.last_closed:
                return
            passed = self.totals.minus(span.opening)
            share = min((span.start - start) / seconds, 1.0)
            if increment.uncertain_mass:
                good = passed.mass - passed.uncertain_mass
                share = max(1 - good / increment.uncertain_mass, 0.0)
            if span.kind is SpanKind.BATCH:
                yield from self._doubt_batches(increment.uncertain_mass * share, start)
            elif times := _closed_times_within(span, start, utc, utc):
                yield Adjustment(span.kind, *times, increment.times(share))

        self._add_late(increment, closed_part)

    def weigh_waiting(self, liquid: Liquid | None) -> float:
        """Book the waiting volume where it flowed, and return its mass. None gives it up."""

        def weighed(forward: float, reverse: float) -> Totals:
            settled = Totals(waiting_volume=-forward, waiting_reverse_volume=-reverse)
            if liquid is None:
                return settled
            return settled.plus(liquid.weigh(forward, reverse))._replace(unweighed_volume=-forward)

        def closed_part(span: OpenSpan) -> Iterable[Adjustment]:
            for start, end, forward, reverse in span.waiting:
                yield Adjustment(span.kind, start, end, weighed(forward, reverse))

        increment = weighed(self.totals.waiting_volume, self.totals.waiting_reverse_volume)
        if increment != NOTHING:
            self._add_late(increment, closed_part)
            self._change_each(lambda span: span._replace(waiting=()))
        return increment.mass

    def add_outside(self, increment: Totals) -> None:
        """Change the running totals, and no span."""
        self.totals = self.totals.plus(increment)
        self._change_each(lambda span: span._replace(opening=span.opening.plus(increment)))

    def doubt_all(self, because: str) -> None:
        self._change_each(lambda span: span._replace(doubt=span.doubt or because))

    def blame(self, value: Value) -> None:
        """This value makes mass Uncertain."""
        if value.reason is self._blamed or not value.detail:
            return
        code = value.reason.code

        def blamed(span: OpenSpan) -> OpenSpan:
            if len(span.causes) >= _MOST_CAUSES or code in dict(span.causes):
                return span
            return span._replace(causes=(*span.causes, (code, blanked(value.detail))))

        self._change_each(blamed)
        self._blamed = value.reason

    def correct(self, correction: Correction) -> None:
        self._record(correction)
        self._change_each(lambda span: span.with_correction(correction))

    def next_batch(self, utc: float, doubt: str, label: str, operator: str) -> Span:
        """Return the batch that ends. A doubt falls on it and on the next one."""
        batch = self.batch._replace(doubt=self.batch.doubt or doubt)
        # A batch is named by its start, so no two may start at once.
        is_same_reading, self._batch_ended_at = utc == self._batch_ended_at, utc
        if is_same_reading or abs(utc - batch.start) < 1:
            utc = max(utc, batch.start + _MOMENT)
        closed = batch.so_far(self.totals, utc, closed=True)
        closed = closed._replace(label=label, operator=blanked(operator))
        self._record(closed)
        good = closed.amounts.mass - closed.amounts.uncertain_mass
        earlier = self._recent_batches[-_BATCHES_REMEMBERED * _RECENT_BATCH.size :]
        self._recent_batches = earlier + _RECENT_BATCH.pack(closed.start, good)
        self._blamed = None
        self.batch = batch._replace(
            start=utc,
            end=utc,
            opening=self.totals,
            number=(batch.number or 0) + 1,
            doubt=doubt,
            causes=(),
            last_closed=closed,
            waiting=_waiting(batch, closed),
        )
        return closed

    def fit_calendar(self, utc: float) -> None:
        """Cut short what was opened under another calendar, and open the kinds that are missing."""
        found = {period.kind: period for period in self.periods}
        kinds, fitted, second = self._calendar.kinds, [], float(math.floor(utc))
        for kind in PERIOD_KINDS:
            period = found.get(kind)
            if period is None:
                if kind in kinds:
                    end = self._calendar.period_at(kind, utc)[1]
                    fitted.append(OpenSpan(kind, second, end, self.totals))
                continue
            cut = period._replace(end=min(max(second, period.start + 1), period.end))
            if kind not in kinds:
                self._close(cut, self.totals)
            elif self._open_at(period, period.start).end == period.end:
                fitted.append(period)
            elif kind is SpanKind.MONTH and (end := self._nearest_month_end(period.end)) > utc:
                # The books want one row for a month, so only its end moves.
                fitted.append(period._replace(end=end))
            else:
                fitted.append(self._open_at(self._close(cut, self.totals), cut.end))
        self._set(tuple(fitted))

    @property
    def latest_start(self) -> float:
        return self._start

    @property
    def first_end(self) -> float:
        return self._end

    def _nearest_month_end(self, utc: float) -> float:
        return self._calendar.period_at(SpanKind.MONTH, utc - _HALF_A_MONTH)[1]

    def _add_late(
        self, increment: Totals, closed_part: Callable[[OpenSpan], Iterable[Adjustment]]
    ) -> None:
        """What belongs to closed spans is kept out of the open one, by raising its opening."""

        def adjusted(span: OpenSpan) -> OpenSpan:
            for adjustment in closed_part(span):
                amounts = adjustment.amounts
                span = span._replace(opening=span.opening.plus(amounts))
                if amounts.mass or amounts.uncertain_mass or amounts.reverse_mass:
                    self._record(adjustment)
                    span = span._replace(
                        last_closed=span.last_closed and span.last_closed.adjusted([adjustment]),
                        skipped=span.skipped and span.skipped.adjusted([adjustment]),
                    )
            return span

        self._change_each(adjusted)
        self.totals = self.totals.plus(increment)

    def _doubt_batches(self, mass: float, since: float) -> Iterable[Adjustment]:
        batches = [*_RECENT_BATCH.iter_unpack(self._recent_batches)]
        for start, good in reversed(batches):
            takes_the_rest = start <= since or start == batches[0][0]
            part = mass if takes_the_rest else min(mass, good)
            if part > 0:
                yield Adjustment(SpanKind.BATCH, start, start, Totals(uncertain_mass=part))
            mass -= part

    def _doubt_stepped(self, seconds: float) -> None:
        self.periods = tuple(
            period._replace(doubt=period.doubt or _CLOCK_STEPPED)
            if seconds > TOLERANCE * (period.end - period.start) > 0 and seconds >= 1
            else period
            for period in self.periods
        )

    def _advance(
        self, before: Totals, increment: Totals, seconds: float, utc: float, seen: bool
    ) -> None:
        since = utc - seconds

        def reading_at(moment: float) -> Totals:
            share = min((moment - since) / seconds, 1.0) if moment > since else 0.0
            return before.plus(increment.times(share))

        advanced = []
        for period in self.periods:
            if utc < period.start:
                period = self._wait_for_clock(period, seconds, utc)
            while utc >= period.end:
                closed = self._close(period, reading_at(period.end))
                # Periods that a stop or a step of the clock passed over are never opened.
                period = self._open_at(closed, max(period.end, since) if seen else utc)
                if not seen:
                    period = period._replace(opening=reading_at(min(period.start, utc)))
            advanced.append(period)
        if tuple(advanced) != self.periods:
            self._set(tuple(advanced))

    def _wait_for_clock(self, period: OpenSpan, seconds: float, utc: float) -> OpenSpan:
        """The clock is behind the period's start, so the period takes flow that is not its own."""
        self._seconds_behind[period.kind] += seconds
        if self._seconds_behind[period.kind] > 1 and not period.doubt:
            period = period._replace(doubt=_CLOCK_STEPPED)
        if self._seconds_behind[period.kind] < CLOCK_BELIEVED_AFTER:
            return period
        self._seconds_behind[period.kind] = 0.0
        moved = self._open_at(period, utc)
        if period.last_closed is None or period.last_closed.end != period.start:
            return moved  # It was opened by a leap forward, which has been taken back.
        if period.start - moved.start <= _LONGEST_WAIT:
            return period
        return self._open_at(self._close(period, self.totals), utc)

    def _close(self, period: OpenSpan, reading: Totals) -> OpenSpan:
        closed = period.so_far(reading, period.end, closed=True)
        self._record(closed)
        self._seconds_behind[period.kind] = 0.0
        waiting = _waiting(period, closed)
        if len(waiting) > _MOST_WAITING_PERIODS:
            waiting = (_joined_waiting(*waiting[:2]), *waiting[2:])
        return period._replace(
            opening=reading,
            doubt="",
            by_hand=0.0,
            causes=(),
            last_closed=closed,
            closed_times=joined_times((*period.closed_times, (period.start, period.end))),
            waiting=waiting,
        )

    def _open_at(self, period: OpenSpan, utc: float) -> OpenSpan:
        """Move to the first period from `utc` on that has never been closed."""
        kind, closed = period.kind, period.closed_times
        utc = next((high for low, high in closed if low <= utc < high), utc)
        start, end = self._calendar.period_at(kind, utc)
        start = max([start, *(high for _, high in closed if high <= utc)])
        end = min([end, *(low for low, _ in closed if low > utc)])
        skipped = None
        if period.last_closed and period.last_closed.end != start:
            earlier = self._calendar.period_at(kind, start - 1)[0]
            skipped = Span.missed(kind, max([earlier, *(h for _, h in closed if h < start)]), start)
        return period._replace(start=start, end=end, skipped=skipped)

    def _change_each(self, change: Callable[[OpenSpan], OpenSpan]) -> None:
        self.periods, self.batch = tuple(map(change, self.periods)), change(self.batch)

    def _set(self, periods: tuple[OpenSpan, ...]) -> None:
        self.periods, self._blamed = periods, None
        self._start = max((period.start for period in periods), default=-math.inf)
        self._end = min((period.end for period in periods), default=math.inf)


_CLOCK_STEPPED = "The host's clock was stepped, so this period's flow is not that of its times."


def _closed_times_within(
    period: OpenSpan, start: float, end: float, utc: float
) -> tuple[float, float] | None:
    """The part of this time that lies before the open period."""
    # A period that waits for the clock holds everything since it opened, whatever the time was.
    if not period.closed_times or utc < period.start:
        return None
    start, end = max(start, period.closed_times[0][0]), min(end, period.start)
    return (start, end) if start < end else None


def _waiting(span: OpenSpan, closed: Span) -> tuple[WaitingVolume, ...]:
    volumes = closed.amounts.waiting_volume, closed.amounts.waiting_reverse_volume
    if max(volumes) < DUST / 1000:
        return span.waiting
    return (*span.waiting, WaitingVolume(closed.start, closed.end, *volumes))


def _joined_waiting(first: WaitingVolume, second: WaitingVolume) -> WaitingVolume:
    return WaitingVolume(
        min(first.start, second.start),
        max(first.end, second.end),
        first.forward + second.forward,
        first.reverse + second.reverse,
    )


def joined_times(times: Times) -> Times:
    """Join the times that touch. If too many are left, the oldest hole counts as closed."""
    joined: list[tuple[float, float]] = []
    for low, high in sorted(times):
        joined.append((joined.pop()[0] if joined and joined[-1][1] >= low else low, high))
    while len(joined) > _MOST_CLOSED_TIMES:
        joined[:2] = [(joined[0][0], joined[1][1])]
    return tuple(joined)
