"""One meter's or balance's month, day by day, as the monthly report gives it."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from gateway.core.totals.balance_spans import BalanceSpan
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.gaps import Gap
from gateway.core.totals.spans import WHERE_TO_LOOK, Correction, Span, SpanKind

TOTAL = "Total"
_MOST_CAUSES = 3


class Line(NamedTuple):
    """In kg and m³. A balance has no volume, and its masses have reverse flow taken off."""

    day: str
    closed: bool
    status: str
    measured: float
    adjustment: float
    reverse: float | None
    volume: float | None
    uncertainty: float | None
    verdict: str
    remark: str

    @property
    def corrected(self) -> float:
        return self.measured + self.adjustment


class Statement(NamedTuple):
    name: str
    formula: str
    """Only a balance has one."""
    days: list[Line]
    total: Line


def day_line(
    day: Span | BalanceSpan,
    gaps: Iterable[Gap],
    corrections: Sequence[tuple[str, Correction]],
    calendar: Calendar,
) -> Line:
    """`gaps` and `corrections` may be those of the whole month. A correction has its meter."""
    date = _date_of(day.middle, calendar)
    if not (day.remark or corrections or day.adjusted_by):
        return _line(date, day, "")
    remarks = [for_others(day.remark)]
    own: list[Gap] = []
    if day.doubt:
        own = [gap for gap in gaps if gap.start < day.end and (gap.end or day.end) > day.start]
        remarks += [*dict.fromkeys(gap.cause for gap in own)][:_MOST_CAUSES]
    if isinstance(day, Span):
        remarks.append(_recovered(day, [gap for gap in own if gap.recovered_mass]))
    for meter, (mass, at, who, reason, moment) in corrections:
        if day.start <= moment < day.end:
            what = f"{meter} was adjusted" if meter else "Adjusted"
            when = f"{calendar.local(at):%Y-%m-%d %H:%M}"
            remarks.append(
                f"{what} by {round(mass, 6):+.15g} kg on {when} by {who}: {reason.rstrip('.')}."
            )
    return _line(date, day, " ".join(filter(None, remarks)))


def _recovered(day: Span, gaps: Sequence[Gap]) -> str:
    """So that nobody adds the same mass again, by hand."""
    if not gaps:
        late = day.adjustment.mass
        return f"{late:.1f} kg were recovered after it had closed." if late else ""
    mass = sum(gap.recovered_mass or 0.0 for gap in gaps)
    if all(day.start <= gap.start and (gap.end or day.end) <= day.end for gap in gaps):
        return f"{mass:.1f} kg were recovered, and are in the corrected mass."
    return f"A gap reaches into another day. {mass:.1f} kg were recovered for these days together."


def statement(
    name: str,
    formula: str,
    days: list[Line],
    months: Sequence[Span | BalanceSpan],
    calendar: Calendar,
    left_at: float | None = None,
) -> Statement:
    """The total adds the columns up. `months` has several parts only if `periods` was changed.

    `left_at` is for a meter that has left the file.
    """
    doubt = next((month.doubt for month in months if month.doubt), "")
    remarks = [for_others(doubt)]
    closed = all(span.closed for span in (*days, *months))
    if left_at is not None and not closed:
        closed, days = True, [day._replace(closed=True) for day in days]
        until = f"{calendar.local(left_at):%Y-%m-%d %H:%M}"
        remarks.insert(0, f"Counted until {until}, when it left the site file.")
    if months and months[0].start > calendar.period_at(SpanKind.MONTH, months[0].middle)[0]:
        remarks.insert(0, f"Counted from {calendar.local(months[0].start):%Y-%m-%d %H:%M}.")
    if count := sum(day.status != "Good" for day in days):
        remarks.append("1 day is Uncertain." if count == 1 else f"{count} days are Uncertain.")
    whole = _line(TOTAL, months[0], "") if len(months) == 1 else None
    total = Line(
        TOTAL,
        closed=closed,
        status="Uncertain" if doubt else "Good",
        measured=sum(day.measured for day in days),
        adjustment=sum(day.adjustment for day in days),
        reverse=None if formula else sum(day.reverse or 0.0 for day in days),
        volume=None if formula else sum(day.volume or 0.0 for day in days),
        uncertainty=whole.uncertainty if whole else None,
        verdict=whole.verdict if whole else "",
        remark=" ".join(filter(None, remarks)),
    )
    return Statement(name, formula, days, total)


# All meters ask for the same moments.
@lru_cache(maxsize=64)
def _date_of(utc: float, calendar: Calendar) -> str:
    return str(calendar.day_of(utc))


def _line(day: str, span: Span | BalanceSpan, remark: str) -> Line:
    if isinstance(span, BalanceSpan):
        mass, reverse, volume, verdict = span.mass, None, None, span.verdict
    else:
        amounts, later, verdict = span.amounts, span.adjustment, ""
        mass, volume = amounts.mass, amounts.volume + later.volume
        reverse = amounts.reverse_mass + later.reverse_mass
    figures = mass, span.adjusted_by, reverse, volume, span.uncertainty
    return Line(day, span.closed, span.status, *figures, verdict, remark)


def for_others(remark: str) -> str:
    """Whoever gets the report cannot look anything up on the gateway."""
    for advice in WHERE_TO_LOOK if remark else ():
        remark = remark.replace(f" {advice}", "")
    return remark
