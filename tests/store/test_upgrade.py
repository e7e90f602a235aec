"""State folders that release 0.1.0 wrote."""

import math
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from gateway.core.field import Bus, Poll, Sample
from gateway.core.reasons import Reason
from gateway.core.totals.spans import SpanKind
from gateway.core.values import Value
from gateway.store import offline, schema
from gateway.store.opening import reading
from tests.store.folders import as_after_a_kill, contents, no_room, shown, sql
from tests.store.interrupted_start import after_the_upgrade
from tests.store.kept_state import CALENDAR
from tests.store.kills import SITE
from tests.support.metering import HOUR, Skid, audit_log, saved_gaps, saved_spans, utc
from tests.support.sites import edited, read_site

KEPT = Path(__file__).with_name("kept_states")


@pytest.fixture
def stopped(state):
    return shutil.copytree(KEPT / "format-1", state)


def assert_looks_whole(state):
    with offline.viewing(state) as (reader, found):
        account = found.account("FQ")
        assert (account.totals.mass, found.restored) == (pytest.approx(90_000), set())
        hours = reader.spans("FQ", account, SpanKind.HOUR, CALENDAR, 0, math.inf)[:25]
        assert [(round(hour.amounts.mass), hour.status) for hour in hours] == [(3600, "Good")] * 25
        assert [entry.who for entry in reader.audit(0, math.inf) if entry.who] == ["anna", "ben"]


async def assert_starts_whole(state, restored=False):
    skid = after_the_upgrade()
    async with skid.bookkeeper(state) as books:
        totals = skid.meter.totals.account.totals
        assert totals[:6] == pytest.approx((90_000, 90, 0, 0, HOUR, 0))
        assert shown(skid, "BatchMassTotal")[0] == 3600
        assert shown(skid, "PreviousDay.Mass")[0] == 86_400
        assert skid.plant.meters["液氨 2"].in_maintenance
        for second in range(1, 301):
            skid.run(1, counter=93.6 + second / 1000)
        await books.save()
        assert shown(skid) == (93_900, Reason.TOTAL_RESTORED if restored else Reason.GOOD)
        assert shown(skid, "UncertainMassTotal")[0] == 3601
        assert shown(skid, "Batch.Density")[0] == 1000
        assert len(await books.recent_spans("FQ", 99)) == 26 + 2 + 1
    assert [entry.who for entry in audit_log(state) if entry.who] == ["anna", "ben"]


async def test_a_stopped_folder_opens_whole_and_the_counter_recovers_the_upgrade(stopped, caplog):
    caplog.set_level("INFO", "gateway")
    before = contents(stopped)
    assert_looks_whole(stopped)
    assert contents(stopped) == before
    await assert_starts_whole(stopped)
    assert caplog.text.count("totals.db from schema 1") == 1
    assert "file repaired" not in [entry.event for entry in audit_log(stopped)]
    for meter in "FQ", "液氨 2":
        assert saved_gaps(stopped, meter)[-1].cause.endswith("The gateway was stopped.")


async def test_a_folder_left_by_a_kill_of_the_real_daemon_opens_whole(state, tmp_path):
    """Nearly all of it is in the WAL. The figures are those that 0.1.0 reported."""
    shutil.copytree(KEPT / "format-1-killed", state)
    periods = 'periods: {timezone: UTC, day_starts: "23:39", shifts: ["23:39", "23:40"]}'
    # A counter at another address would be another counter. Nothing connects to it here.
    text = edited(SITE + periods, ("192.0.2.10:502", "127.0.0.1:34293"))
    site, before = read_site(tmp_path, text), contents(state)

    def history():
        shifts = saved_spans(state, SpanKind.SHIFT, "FQ-101", site.calendar)[:2]
        return (
            [(round(shift.amounts.mass, 3), shift.status) for shift in shifts],
            round(saved_gaps(state, "FQ-101")[0].recovered_mass, 3),
            next(entry.event for entry in audit_log(state) if entry.who.startswith("ana ")),
        )

    expected = [(277.949, "Uncertain"), (379.512, "Good")], 16.830, "batch reset"
    assert (history(), contents(state)) == (expected, before)

    skid = Skid(utc("2027-01-01 23:41:03Z"), site.calendar)
    skid.plant.configure([Bus("skid", "", 1, ("FT-101", "TT-101"))], site.meters, skid.now)
    async with skid.bookkeeper(state) as books:
        assert shown(skid, "MassTotal", "FQ-101")[0] == 681.420444
        assert shown(skid, "BatchMassTotal", "FQ-101")[0] == 624.320791
        assert skid.tag("Batch.Density", "FQ-101").number == pytest.approx(632, abs=1)
        for second in range(1, 31):
            skid.wait(1)
            readings = {"TT-101.temp": 5, "FT-101.flow": 36, "FT-101.total": 1001.7 + second / 100}
            samples = [Sample(point, Value(n, skid.now)) for point, n in readings.items()]
            skid.plant.accept(Poll("FT-101", skid.now, samples, 0.01))
            skid.plant.finish_scans(skid.now)
        await books.save()
    assert history() == expected
    # The counter stood at 1001.1015 m³ at the kill.
    recovered = saved_gaps(state, "FQ-101")[1].recovered_mass
    assert recovered == pytest.approx((1001.71 - 1001.1015) * 631.5, rel=0.01)


@pytest.mark.parametrize("mishap", ["database lost", "backup in its place"])
async def test_an_old_backup_opens_as_restored(stopped, mishap):
    (stopped / "totals.db").unlink()
    if mishap == "backup in its place":
        shutil.copy(stopped / "totals-backup.db", stopped / "totals.db")
    await assert_starts_whole(stopped, restored=True)


async def test_the_old_backup_is_renewed_at_once_however_young(stopped):
    skid = after_the_upgrade()
    skid.step_clock(-HOUR)
    async with skid.bookkeeper(stopped) as books:
        await books.back_up_if_due()
        with reading(stopped / "totals-backup.db") as reader:
            assert reader.version == len(schema.MIGRATIONS)


async def test_a_full_disk_at_the_first_start_puts_off_the_migration(stopped):
    skid, before = after_the_upgrade(), contents(stopped)
    with no_room():
        async with skid.bookkeeper(stopped) as books:
            assert shown(skid) == (90_000, Reason.TOTAL_NOT_SAVED)
            assert await books.recent_spans("FQ", 99)
        assert contents(stopped) == before
        skid = after_the_upgrade()
        books = await skid.bookkeeper(stopped).__aenter__()
        skid.run(11)
    assert await books.save()
    assert shown(skid) == (90_010, Reason.GOOD)
    await books.__aexit__()
    assert sql(stopped / "totals.db", "PRAGMA user_version") == [(len(schema.MIGRATIONS),)]


async def test_a_migration_that_fails_leaves_the_database_as_it_was(stopped, monkeypatch):
    def fail(*_, **__):
        raise OSError("the disk has failed")

    with monkeypatch.context() as patch:
        patch.setattr(schema, "set_progress", fail)
        async with after_the_upgrade().bookkeeper(stopped) as books:
            assert not await books.save()
    assert sql(stopped / "totals.db", "PRAGMA user_version") == [(1,)]
    await assert_starts_whole(stopped)


async def test_sigkill_at_any_step_of_the_migration_loses_nothing(stopped, tmp_path):
    # As after a kill of 0.1.0, the latest commit is in the WAL alone.
    with closing(sqlite3.connect(stopped / "totals.db", isolation_level=None)) as old:
        old.execute("INSERT INTO audit VALUES (NULL, 1, 'last words', '', '', '', '', '')")
        source = as_after_a_kill(stopped)
    command = sys.executable, "-m", "tests.store.interrupted_start", source, tmp_path / "starts"
    subprocess.run(command, check=True, cwd=KEPT.parents[2], timeout=150)
    versions, different = set(), {}
    # The steps of one transaction all leave the same files.
    for state in (tmp_path / "starts").iterdir():
        files = (file for file in state.iterdir() if not file.name.endswith("-shm"))
        different[frozenset((file.name, file.read_bytes()) for file in files)] = state
    for state in different.values():
        with reading(state / "totals.db") as reader:
            versions.add(reader.version)
        assert_looks_whole(state)
        await assert_starts_whole(state)
        assert "last words" in [entry.event for entry in audit_log(state)]
    assert versions == {1, 2}
