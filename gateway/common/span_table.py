"""Periods and batches as rows, for reports and downloads."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain
from math import floor

from gateway.common.spreadsheet import Row, write_csv
from gateway.core.totals.balance_spans import BalanceSpan
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.spans import Span

# A new column goes at the end, because spreadsheets refer to these by their place.
SPAN_COLUMNS = (
    *("meter", "period", "start", "end", "UTC offset (h)", "state", "mass (kg)", "volume (m3)"),
    *("reverse (kg)", "uncertain (kg)", "unmeasured (s)", "temperature (degC)", "density (kg/m3)"),
    *("adjustment (kg)", "corrected (kg)", "adjustment (m3)", "status", "remark"),
    *("label", "operator", "uncertainty (kg)", "verdict"),
)


# The start, the end, and the offset from UTC.
_Times = tuple[str, str, float]


def spans_csv(meter: str, spans: Iterable[Span | BalanceSpan], calendar: Calendar) -> str:
    return write_csv(chain([SPAN_COLUMNS], span_rows(meter, spans, calendar)))


def span_rows(name: str, spans: Iterable[Span | BalanceSpan], calendar: Calendar) -> Iterator[Row]:
    times_of = _times_in(calendar)
    for span in spans:
        if isinstance(span, BalanceSpan):
            yield _balance_row(name, span, times_of(span.start, span.end))
        else:
            yield _meter_row(name, span, times_of(span.start, span.end))


def _meter_row(meter: str, span: Span, times: _Times) -> Row:
    kind, _, _, amounts, temperature, density, _, number, closed, later, _, label, who, error = span
    mass, volume, reverse, uncertain, unmeasured = amounts[:5]
    adjustment, rounded_mass = span.adjusted_by, _rounded(mass, 1e6)
    start, end, offset = times
    # Rounding takes much of a long report's time, and many of these are zero.
    return (
        meter,
        f"{kind.value} {number}" if number else kind._value_,
        start,
        end,
        offset,
        "closed" if closed else "open",
        rounded_mass,
        _rounded(volume, 1e6),
        reverse and _rounded(reverse, 1e6),
        uncertain and _rounded(uncertain, 1e6),
        unmeasured and _rounded(unmeasured, 1e3),
        temperature and _rounded(temperature, 1e3),
        density and _rounded(density, 1e3),
        adjustment and _rounded(adjustment, 1e6),
        _rounded(span.corrected, 1e6) if adjustment else rounded_mass,
        later.volume and _rounded(later.volume, 1e6),
        span.status,
        span.remark,
        label,
        who,
        error and _rounded(error, 1e3),
        "",
    )


def _balance_row(name: str, span: BalanceSpan, times: _Times) -> Row:
    cells = {
        "mass (kg)": _rounded(span.mass, 1e6),
        "adjustment (kg)": _rounded(span.adjusted_by, 1e6),
        "corrected (kg)": _rounded(span.corrected, 1e6),
        "status": span.status,
        "remark": span.remark,
        "uncertainty (kg)": span.uncertainty and _rounded(span.uncertainty, 1e3),
        "verdict": span.verdict,
    }
    state = "closed" if span.closed else "open"
    first = name, span.kind.value, *times, state
    return *first, *map(cells.get, SPAN_COLUMNS[len(first) :])


def _rounded(number: float, parts: float) -> float:
    """To so many parts of one. This takes half the time of `round`, and never gives -0.0."""
    try:
        return floor(number * parts + 0.5) / parts
    except (OverflowError, ValueError):
        return number  # A damaged row may hold any number, even infinity.


@lru_cache(maxsize=1)
def _times_in(calendar: Calendar) -> Callable[[float, float], _Times]:
    # All meters have the same periods. A year has 8,760 hours.
    @lru_cache(maxsize=16384)
    def times_of(start: float, end: float) -> _Times:
        return local_time(start, calendar), local_time(end, calendar), utc_offset(start, calendar)

    return times_of


def local_time(utc: float, calendar: Calendar) -> str:
    """Spreadsheets take this for a date only without an offset, which so gets its own column."""
    return calendar.local(utc).isoformat(" ")[:19]


def utc_offset(utc: float, calendar: Calendar) -> float:
    offset = calendar.local(utc).utcoffset()
    return offset.total_seconds() / 3600 if offset else 0.0
