"""Months from before they were counted, as under 0.1.0. They are added up from their days."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import groupby

from gateway.core.totals.account import Account
from gateway.core.totals.amounts import NOTHING, Totals
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.spans import OpenSpan, Span, SpanKind, judge


def months_of(days: Iterable[Span], calendar: Calendar, counted_to: float) -> Iterator[Span]:
    """`days` are given oldest first."""
    for end, group in _by_month(days, calendar):
        passed = _added(map(_in_full, group))
        month = OpenSpan(SpanKind.MONTH, group[0].start, end, NOTHING, doubt=_doubt(group))
        closed = all(day.closed for day in group)
        until = group[-1].end if closed else min(group[-1].end, counted_to)
        yield month.so_far(passed, until, closed=closed)._replace(
            adjustment=_added(day.adjustment for day in group),
            by_hand=sum(day.by_hand for day in group),
        )


def with_month(account: Account, days: Sequence[Span], calendar: Calendar) -> Account:
    """Open the month of the open day. `days` hold at least that month and the one before it."""
    today = account.open_span(SpanKind.DAY)
    assert today
    days = [day for day in days if day.start <= today.start]
    end, group = [*_by_month(days, calendar)][-1]
    start, closed = group[0].start, group[:-1]
    earlier = [*months_of(days[: -len(group)], calendar, account.counted_to)]
    month = OpenSpan(
        SpanKind.MONTH,
        start,
        end,
        today.opening.minus(_added(_in_full(day).plus(day.adjustment) for day in closed)),
        doubt=today.doubt or _doubt(closed),
        last_closed=earlier[-1] if earlier else None,
        closed_times=tuple((a, min(b, start)) for a, b in today.closed_times if a < start),
        by_hand=sum(day.by_hand for day in closed),
    )
    return account.changed(periods=(*account.state.periods, month))


def _by_month(days: Iterable[Span], calendar: Calendar) -> Iterator[tuple[float, list[Span]]]:
    """Each month's end, and its days."""
    for end, group in groupby(days, lambda day: calendar.period_at(SpanKind.MONTH, day.middle)[1]):
        yield end, [*group]


def _added(amounts: Iterable[Totals]) -> Totals:
    return reduce(Totals.plus, amounts, NOTHING)


def _in_full(day: Span) -> Totals:
    """A stored day has its means, and not the totals that they came from."""
    amounts = day.amounts
    if not day.closed:
        return amounts
    weighed = amounts.mass / day.density if day.density else 0.0
    return amounts._replace(
        volume_degrees=weighed * (day.temperature or 0.0),
        unweighed_volume=max(amounts.volume - weighed, 0.0),
        missed_time=amounts.unmeasured_time,
    )


def _doubt(days: Iterable[Span]) -> str:
    """A doubt that a day's own figures do not show, such as a damaged row."""
    doubtful = (day for day in days if day.doubt and day.closed)
    return next((d.doubt for d in doubtful if not judge(_in_full(d), d.end - d.start)), "")
