"""A state folder as a kill of release 0.2.0 leaves it. The figures follow from `kept_site`."""

import math
import shutil

import pytest

from gateway.common.history import FOR_EVER, NOT_RECORDED
from gateway.config.kept import _load_kept
from gateway.core.reasons import Reason
from gateway.core.totals.spans import SpanKind
from gateway.store.offline import viewing
from tests.store.folders import contents, shown, sql
from tests.store.kept_site import FOLDER, KILLED_AT, SITE_FILE, START, KeptSite
from tests.support.metering import audit_log, saved_gaps, saved_spans
from tests.support.yard import stored

COUNTER = "液氨 3"
PERIODS = SpanKind.HOUR, SpanKind.SHIFT, SpanKind.DAY, SpanKind.MONTH
AUDIT = [
    (0, "started", "", ""),
    (600, "batch reset", "OUT", "ana"),
    (1900, "gap", "IN", ""),
    (1910, "gap recovered", "IN", ""),
    (2095, "day adjusted", "OUT", "ben"),
    (2100, "gap", "OUT", ""),
    (2500, "maintenance", COUNTER, "ana"),
    (3000, "batch reset", "OUT", "ana"),
    (3000, "day adjusted", "OUT", "ben"),
]


@pytest.fixture
def killed(state):
    return shutil.copytree(FOLDER, state)


def near(*figures):
    """A journal rounds the last save up."""
    return tuple(pytest.approx(x, abs=0.001) if isinstance(x, int | float) else x for x in figures)


def assert_records_are_whole(state):
    calendar = KeptSite(state).site.calendar
    for kind in PERIODS:
        by_hand = 30 if kind in (SpanKind.DAY, SpanKind.MONTH) else 0
        for meter, expected in {
            "IN": near(0, 1800, 1700, 1.7, 100, 20, 1000, 17, 100, 0, "Uncertain"),
            "OUT": near(0, 1800, 900, 1.8, 0, None, 500, 18, 0, by_hand, "Good"),
            COUNTER: near(0, 1800, 2880, 3.6, 0, None, 800, None, 0, 0, "Good"),
        }.items():
            span, _open = saved_spans(state, kind, meter, calendar)
            assert (
                *(span.start - START, span.end - START, *span.amounts[:2]),
                *(span.amounts.unmeasured_time, span.temperature, span.density, span.uncertainty),
                *(span.adjustment.mass, span.by_hand, span.status),
            ) == expected, (meter, kind)
    assert [
        (t.number, t.end - START, t.amounts.mass, t.label, t.operator, t.status)
        for t in saved_spans(state, SpanKind.BATCH, "OUT", calendar)[:2]
    ] == [
        near(1, 600, 300, "京A 12345", "ana", "Good"),
        near(2, 3000, 1150, "B-AB 123", "ana", "Uncertain"),
    ]
    for meter, cause, expected in (
        ("IN", "No reading of FT.flow", near(1700, 200, 200)),
        ("OUT", "No reading of FT.mass", near(2000, 100, None)),
    ):
        gap = saved_gaps(state, meter)[0]
        assert (gap.start - START, gap.seconds, gap.recovered_mass) == expected
        assert gap.cause.startswith(cause)
    (gap,) = saved_gaps(state, COUNTER)
    assert (gap.start - START, gap.end) == (2500, None)
    assert gap.cause.startswith("The meter was in maintenance.")
    with viewing(state) as (reader, _):
        by_hand = [(c.mass, c.who, c.reason) for c in reader.corrections("OUT", 0, math.inf)]
    assert by_hand == [(50, "ben", "Weighbridge slip 41"), (-20, "ben", "Flushed to the flare")]
    day = stored(state, "NH3", SpanKind.DAY, calendar)[0]
    assert [*map(tuple, day.parts)] == [near("IN", 1700, 100, 17), near("OUT", -900, -30, 18)]
    assert (day.uncertainty, day.verdict) == near(math.hypot(17, 18), "not explained")
    entries = audit_log(state)[: len(AUDIT)]
    assert [(entry[0] - START, entry.event, entry.subject, entry.who) for entry in entries] == AUDIT


def test_a_report_finds_everything_and_changes_nothing(killed):
    assert sql(killed / "totals.db", "PRAGMA user_version") == [(2,)]
    before = contents(killed)
    with viewing(killed) as (_, found):
        assert (len(found.unwritten), found.restored) == (4, set())
        assert {meter: found.account(meter).totals[:6] for meter in found.stored} == {
            "IN": near(3300, 3.3, 0, 200, 200, 0),
            "OUT": near(1600, 3.2, 0, 0, 100, 0),
            COUNTER: near(4000, 5, 0, 0, 800, 1272),
        }
    assert_records_are_whole(killed)
    assert before.items() <= contents(killed).items()


@pytest.mark.parametrize("lost", [None, "totals.db", "totals-1.journal", "totals-2.journal"])
async def test_the_gateway_counts_on_and_the_counter_recovers_the_kill(killed, lost):
    if lost:
        (killed / lost).unlink()
    site = KeptSite(killed, KILLED_AT + 100)
    async with site.bookkeeper(killed) as books, site.history:
        site.poll()
        await site.run_to(KILLED_AT + 200, books)
        for meter, mass in {"IN": 3500, "OUT": 1650, COUNTER: 4000}.items():
            assert shown(site, "MassTotal", meter)[0] == mass
        assert site.tag("MassTotal", "IN").reason is Reason.GOOD
        assert site.plant.meters[COUNTER].in_maintenance
        assert await books.reset_batch("OUT", "ana") == 3
    assert_records_are_whole(killed)


@pytest.mark.parametrize(
    ("meter", "tag", "number", "seconds", "others"),
    [
        ("IN", "MassFlow", 3600, [*range(0, 1701, 5), *range(1900, 3301, 5)], {1716: 101}),
        ("IN", "Temperature", 20, range(0, 3301, 5), {}),
        ("OUT", "VolumeFlow", 3.6, [*range(0, 2001, 5), *range(2100, 3301, 5)], {2016: 101}),
        (COUNTER, "MassFlow", 5760, range(10, 2501, 5), {5: 219, 2500: 109}),
    ],
)
async def test_the_history_has_every_reading(killed, meter, tag, number, seconds, others):
    site = KeptSite(killed, KILLED_AT + 100)
    found = await site.history.excerpt(meter, tag, 0, FOR_EVER, enough=math.inf)
    rows = [(time / 1000 - START, n, reason) for time, n, reason in zip(*found.values, strict=True)]
    assert [row for row in rows if not row[2]] == [near(s, number, 0) for s in seconds]
    not_good = {second: reason for second, _, reason in rows if reason and second}
    assert not_good == others | {KILLED_AT: NOT_RECORDED}


def test_the_last_site_file_can_stand_in(killed):
    site = _load_kept(SITE_FILE, killed)
    assert [meter.name for meter in site.meters] == ["IN", "OUT", COUNTER]
