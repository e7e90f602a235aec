"""Months, also those from before the upgrade from 0.1.0."""

import shutil
from datetime import time

import pytest

from gateway.core.reasons import Reason
from gateway.core.totals.amounts import Totals
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.months import months_of
from gateway.core.totals.spans import Span, SpanKind
from tests.store.folders import contents, shown, sql
from tests.store.interrupted_start import after_the_upgrade
from tests.store.kept_state import CALENDAR
from tests.store.test_upgrade import KEPT
from tests.support.metering import DAY, HOUR, saved_spans, utc
from tests.support.yard import BERLIN, Yard, stored


@pytest.mark.parametrize(
    ("moment", "start", "hours"),
    [
        ("2028-03-01 05:59+01:00", "2028-02-01 06:00+01:00", 29 * 24),
        ("2028-03-01 06:00+01:00", "2028-03-01 06:00+01:00", 31 * 24 - 1),
        ("2027-10-31 12:00+01:00", "2027-10-01 06:00+02:00", 31 * 24 + 1),
        ("2028-01-01 00:30+01:00", "2027-12-01 06:00+01:00", 31 * 24),
    ],
)
def test_a_month_starts_with_the_contract_day_of_the_first(moment, start, hours):
    assert BERLIN.period_at(SpanKind.MONTH, utc(moment)) == (utc(start), utc(start) + hours * HOUR)


async def test_a_month_stays_one_row_when_the_contract_hour_moves(state):
    yard = Yard(utc("2027-01-29 06:00+01:00"))
    async with yard.bookkeeper(state):
        yard.flow(30, A=1)
    later = Calendar(BERLIN.timezone, time(0))
    yard = Yard(yard.now.utc, later)
    async with yard.bookkeeper(state):
        yard.flow(40, A=1)
    months = stored(state, "A", SpanKind.MONTH, later)
    assert [round(month.amounts.mass) for month in months] == [66_000, 4000]
    assert months[0].end == utc("2027-02-01 00:00+01:00")


async def test_the_days_and_months_of_a_long_stop_are_listed_one_by_one(state):
    for start in ("2027-01-31 06:00+01:00", "2027-04-01 06:00+02:00"):
        yard = Yard(utc(start))
        async with yard.bookkeeper(state):
            yard.flow(1, A=1)
    assert len(stored(state, "A", SpanKind.DAY)) == 1 + 28 + 31 + 1
    months = stored(state, "A", SpanKind.MONTH)
    assert [month.status for month in months] == ["Uncertain"] * 3 + ["Good"]


@pytest.fixture
def old_folder(state):
    """As 0.1.0 left it, with forty more days before its first. Each has 1,000 kg in 1 m³."""
    shutil.copytree(KEPT / "format-1", state)
    ((first,),) = sql(state / "totals.db", "SELECT min(start) FROM periods WHERE kind = 'Day'")
    for ago in range(1, 41):
        start, uncertain = first - ago * DAY, 100 * (ago == 40)
        row = f"'FQ', 'Day', {start}, {start + DAY}, 1000, 1, 0, {uncertain}, 0, {ago}, 1000"
        sql(state / "totals.db", f"INSERT INTO periods VALUES ({row})")
    return state


def months_in(state):
    months = saved_spans(state, SpanKind.MONTH, calendar=CALENDAR)
    return [(round(month.amounts.mass), month.status, month.closed) for month in months]


async def test_past_months_are_added_up_from_the_days_of_a_released_folder(old_folder):
    before = contents(old_folder)
    past = [(5000, "Uncertain", True), (31_000, "Good", True)]
    assert months_in(old_folder) == [*past, (94_000, "Good", False)]
    assert contents(old_folder) == before

    skid = after_the_upgrade()
    async with skid.bookkeeper(old_folder) as books:
        assert shown(skid, "Month.Mass")[0] == 94_000
        assert shown(skid, "PreviousMonth.Mass") == (31_000, Reason.GOOD)
        assert shown(skid, "PreviousMonth.Temperature")[0] == 20
        await books.correct_day("FQ", CALENDAR.day_of(skid.now.utc - 10 * DAY), -250, "why", "ben")
        assert shown(skid, "PreviousMonth.Adjustment")[0] == -250
        recent = await books.recent_spans("FQ", 12)
    assert [s.corrected for s in recent if s.kind is SpanKind.MONTH] == [30_750, 5000]
    assert months_in(old_folder)[:2] == past


def test_an_open_month_of_days_is_judged_by_the_time_that_has_passed():
    start = utc("2027-01-01 06:00+01:00")
    amounts = Totals(mass=100, unmeasured_time=1, missed_time=1)
    day = Span(SpanKind.DAY, start, start + DAY, amounts, closed=False)
    statuses = [next(months_of([day], BERLIN, start + age)).status for age in (20, 2000)]
    assert statuses == ["Uncertain", "Good"]


async def test_the_month_of_the_upgrade_closes_whole(old_folder):
    skid = after_the_upgrade()
    skid.step_clock(30 * DAY)
    async with skid.bookkeeper(old_folder):
        assert shown(skid, "PreviousMonth.Mass")[0] == 94_000
    assert [mass for mass, *_ in months_in(old_folder)] == [5000, 31_000, 94_000, 0]
