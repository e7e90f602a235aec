"""With years of records behind it, a question costs no more, and long answers come in pages."""

import math
import sqlite3
import tracemalloc
from collections import deque
from contextlib import closing

import pytest

from gateway.common.span_table import spans_csv
from gateway.core.totals.spans import SpanKind
from gateway.store import reader as reader_module
from gateway.store.offline import viewing
from gateway.store.opening import reading
from gateway.store.queries import Queries
from tests.benchmarks.old_folders import FIRST_METER, LAST_MONTH, old_site
from tests.store.folders import sql
from tests.support.metering import DAY, HOUR, be_patient_with_the_disk, saved_gaps, utc

BALANCE = f"B-{FIRST_METER}"
CHRISTMAS = utc("2025-12-25 00:00Z")


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        be_patient_with_the_disk(monkeypatch)
        return [old_site(tmp_path_factory.mktemp("years"), 2, months) for months in (3, 13)]


def queries_of(site, reader, found):
    return Queries.of_site(reader, found, site.calendar, found.stored, site.balances)


def test_a_days_questions_take_sqlite_no_more_steps_in_an_older_folder(sites):
    def steps(site):
        taken = []
        with viewing(site.state_dir) as (reader, found):
            queries, account = queries_of(site, reader, found), found.account(FIRST_METER)
            newest = reader.recent_spans(FIRST_METER, account, SpanKind.BATCH, site.calendar, 1)
            reader._connection.set_progress_handler(lambda: taken.append(1), 1)
            day = CHRISTMAS, CHRISTMAS + DAY
            for name in (FIRST_METER, BALANCE):
                assert any([*queries.spans(name, kind, *day)] for kind in SpanKind)
                assert queries.statement(name, LAST_MONTH)
            assert len(reader.gaps(FIRST_METER, account, *day)) == len([*reader.audit(*day)]) == 1
            assert reader.ticket(FIRST_METER, account, site.calendar, newest[0].number)
        return len(taken)

    young, old = map(steps, sites)
    assert old < 1.05 * young


@pytest.mark.parametrize("kind", SpanKind)
def test_pages_of_any_size_give_the_same_spans(sites, kind):
    site = sites[0]
    with viewing(site.state_dir) as (reader, found):
        asked = FIRST_METER, found.account(FIRST_METER), kind, site.calendar
        for times in ((0, math.inf), (CHRISTMAS + HOUR, CHRISTMAS + 20 * DAY)):
            whole = reader.spans(*asked, *times)
            assert whole
            for rows_in_page in (1, 7):
                assert [*reader.each_span(*asked, *times, rows_in_page)] == whole


@pytest.mark.parametrize("name", [FIRST_METER, BALANCE])
def test_a_longer_report_takes_no_more_memory(sites, name):
    def peak(days):
        with viewing(sites[1].state_dir) as (reader, found):
            queries = queries_of(sites[1], reader, found)
            tracemalloc.start()
            deque(queries.spans(name, SpanKind.HOUR, CHRISTMAS - days * DAY, CHRISTMAS), 0)
            most = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return most

    short = peak(100)
    assert peak(300) < 1.2 * short


def test_a_gap_is_listed_on_each_day_that_it_touches(tmp_path, monkeypatch):
    be_patient_with_the_disk(monkeypatch)
    state = old_site(tmp_path, 1, 3).state_dir
    for days_before, end in ((50, "NULL"), (40, CHRISTMAS), (30, CHRISTMAS - 1), (1, CHRISTMAS)):
        values = f"'{FIRST_METER}', {CHRISTMAS - days_before * DAY}, 0, '{days_before}', {end}"
        columns = 'meter, start, unmeasured_before, cause, "end"'
        sql(state / "totals.db", f"INSERT INTO gaps ({columns}) VALUES ({values})")
    in_one_page = saved_gaps(state, FIRST_METER)
    monkeypatch.setattr(reader_module, "ROWS_IN_PAGE", 1)
    assert saved_gaps(state, FIRST_METER) == in_one_page
    with viewing(state) as (reader, found):
        gaps = reader.gaps(FIRST_METER, found.account(FIRST_METER), CHRISTMAS, CHRISTMAS + 1)
    assert [gap.cause for gap in gaps] == ["50", "40", "1"]


def test_a_copy_in_steps_is_of_one_moment_and_ends_while_the_gateway_writes(tmp_path, monkeypatch):
    be_patient_with_the_disk(monkeypatch)
    monkeypatch.setattr(reader_module, "_PAGES_COPIED_AT_ONCE", 5)
    database, steps = old_site(tmp_path, 1, 1).state_dir / "totals.db", []
    with (
        closing(sqlite3.connect(database, isolation_level=None)) as writer,
        closing(sqlite3.connect(":memory:")) as copy,
    ):

        def write():
            steps.append(writer.execute("INSERT INTO backup VALUES (1)"))
            assert len(steps) < 100

        write()
        with reading(database) as reader:
            reader.copy_to(copy, write)
        assert len(steps) > 3
        assert copy.execute("SELECT count(*) FROM backup").fetchall() == [(1,)]


@pytest.mark.parametrize(
    "damage",
    [
        "mass = NULL",
        "mass = 9e999",
        "mass = 9e999, doubt = NULL, checksum = NULL",
        "volume = x'00', density = 'a', label = NULL",
        *(f"{column} = 7" for column in ("temperature", "density", "number", "uncertainty")),
    ],
)
def test_a_row_with_damage_in_any_column_is_marked(tmp_path, monkeypatch, damage):
    be_patient_with_the_disk(monkeypatch)
    site = old_site(tmp_path, 1, 1)
    sql(site.state_dir / "totals.db", f"UPDATE periods SET {damage} WHERE kind = 'Day'")
    with viewing(site.state_dir) as (reader, found):
        days = queries_of(site, reader, found).spans(FIRST_METER, SpanKind.DAY, 0, math.inf)
        first_day = spans_csv(FIRST_METER, days, site.calendar).splitlines()[1]
    assert ',Uncertain,"This row is damaged' in first_day
