"""The loss of any one file lowers no total and changes no history."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
import pytest_asyncio

from gateway.core.reasons import Reason
from gateway.core.totals.spans import SpanKind
from gateway.store import backups, finding, offline
from gateway.store.opening import reading
from tests.store.folders import (
    DAMAGE,
    FILES,
    JOURNALS,
    as_after_a_kill,
    contents,
    overwrite,
    shown,
    sql,
)
from tests.support.metering import (
    HOUR,
    MIDNIGHT,
    Skid,
    audit_log,
    be_patient_with_the_disk,
    saved_gaps,
    saved_spans,
)

PAGE = 4096
MASS = 259
LATER = MIDNIGHT + 200

every_file = pytest.mark.parametrize("file", FILES)
every_damage = pytest.mark.parametrize("damage", DAMAGE)


def before_midnight():
    return Skid(MIDNIGHT - 100)


async def work(skid, books):
    """The backup holds one batch. A day closes after it, and then a second batch."""
    skid.run(50)
    await books.reset_batch("FQ", "anna")
    await books.back_up()
    skid.run(100)
    await books.reset_batch("FQ", "ben")
    for _ in range(11):
        skid.run(10)
        await books.save()
    assert shown(skid) == (MASS, Reason.GOOD)


def assert_history_is_whole(state):
    day = saved_spans(state, SpanKind.DAY)[0]
    assert (day.amounts.mass, day.status, day.closed) == (pytest.approx(99), "Good", True)
    batches = [b.amounts.mass for b in saved_spans(state, SpanKind.BATCH) if b.closed]
    assert batches == pytest.approx([49, 100])
    assert [entry.who for entry in audit_log(state) if entry.who] == ["anna", "ben"]


async def assert_starts_whole(state, mass=MASS):
    skid = Skid(LATER)
    async with skid.bookkeeper(state) as books:
        skid.run(1)
        assert await books.save()
        assert skid.tag("MassTotal").number >= mass - 1e-9
        assert shown(skid) == (mass, Reason.GOOD)
        assert shown(skid, "PreviousDay.Mass") == (99, Reason.GOOD)
    assert_history_is_whole(state)


def repairs(state):
    return [entry.detail for entry in audit_log(state) if entry.event == "file repaired"]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def worked(tmp_path_factory):
    """Holds one state folder as after a stop, and one as after a kill. Tests get copies."""
    folder, skid = tmp_path_factory.mktemp("worked"), before_midnight()
    with pytest.MonkeyPatch.context() as patch:
        be_patient_with_the_disk(patch)
        async with skid.bookkeeper(folder / "state") as books:
            await work(skid, books)
            as_after_a_kill(folder / "state")
    return folder


@pytest.fixture
def killed(worked, state):
    return shutil.copytree(worked / "killed", state.with_name("killed"))


@pytest.fixture
def stopped(worked, state):
    return shutil.copytree(worked / "state", state)


@every_damage
@every_file
async def test_a_file_damaged_after_a_kill_loses_nothing(killed, file, damage):
    DAMAGE[damage](killed / file)
    before = contents(killed)
    with offline.viewing(killed) as (_, found):
        assert (found.account("FQ").totals.mass, found.restored) == (pytest.approx(MASS), set())
    assert_history_is_whole(killed)
    assert contents(killed) == before, "looking must change no file"
    await assert_starts_whole(killed)


@every_damage
@every_file
async def test_a_file_damaged_while_running_is_mended(state, file, damage):
    skid = before_midnight()
    async with skid.bookkeeper(state) as books:
        await work(skid, books)
        DAMAGE[damage](state / file)
        skid.run(10)
        assert await books.save()
        assert shown(skid) == (MASS + 10, Reason.GOOD)
        killed = as_after_a_kill(state)
    if file not in ("totals-backup.db", "totals.db-shm"):
        assert len(repairs(killed)) == 1
        # So it can bear the loss of another file.
        (killed / next(journal for journal in JOURNALS if journal != file)).unlink()
    await assert_starts_whole(killed, MASS + 10)
    await assert_starts_whole(state, MASS + 10)


@every_damage
async def test_a_backup_damaged_while_running_is_renewed_at_once(state, damage):
    skid, backup = before_midnight(), state / "totals-backup.db"
    async with skid.bookkeeper(state) as books:
        await work(skid, books)
        await books.back_up()
        DAMAGE[damage](backup)
        await books.back_up_if_due()
        with reading(backup) as reader:
            reader.check()
            assert reader.accounts()["FQ"].mass == pytest.approx(MASS)


def spoil_table(database, table):
    ((page,),) = sql(database, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    overwrite(database, (page - 1) * PAGE, b"\xff" * 64)


def flip_a_bit_of_the_account(database):
    ((record,),) = sql(database, "SELECT record FROM accounts")
    overwrite(database, database.read_bytes().index(record) + 40, bytes([record[40] ^ 1]))


DATABASE_DAMAGE = {
    "cut by a page": lambda file: os.truncate(file, file.stat().st_size - PAGE),
    "cut by a byte": lambda file: os.truncate(file, file.stat().st_size - 1),
    "another database": lambda file: (file.unlink(), sql(file, "CREATE TABLE other (x)")),
    "a spoiled page": lambda file: spoil_table(file, "audit"),
    "a flipped bit": flip_a_bit_of_the_account,
    "a spoiled keyword": lambda file: overwrite(file, file.read_bytes().index(b"TABLE"), b"\xd4"),
    "a header that forbids writing": lambda file: overwrite(file, 18, b"\x42"),
    "a spoiled version": lambda file: overwrite(file, 61, b"\x01"),
    "a changed period": lambda file: sql(file, "UPDATE periods SET mass = mass + 1"),
    "a changed serial": lambda file: sql(file, "UPDATE progress SET serial = serial + 64"),
    "a lost table": lambda file: sql(file, "DROP TABLE accounts"),
}


@pytest.mark.parametrize("damage", DATABASE_DAMAGE)
async def test_a_damaged_database_is_made_anew_and_the_old_one_kept(stopped, damage):
    DATABASE_DAMAGE[damage](stopped / "totals.db")
    damaged = contents(stopped)["totals.db"]
    await assert_starts_whole(stopped)
    (kept,) = stopped.glob("damaged-*/totals.db")
    assert kept.read_bytes() == damaged
    (repair,) = repairs(stopped)
    assert kept.parent.name in repair
    assert "lost." not in repair


async def test_an_account_missing_from_the_database_comes_from_the_journals(stopped):
    sql(stopped / "totals.db", "DELETE FROM accounts")
    await assert_starts_whole(stopped)


async def test_damage_to_a_large_database_is_found_by_the_backup_and_mended(stopped, monkeypatch):
    monkeypatch.setattr(finding, "CHECKED_WHOLE_UP_TO", 0)
    monkeypatch.setattr(backups, "CHECKED_WHOLE_UP_TO", 0)
    spoil_table(stopped / "totals.db", "periods")
    backup = contents(stopped)["totals-backup.db"]
    async with Skid(LATER).bookkeeper(stopped) as books:
        await books.back_up()
        assert contents(stopped)["totals-backup.db"] == backup
        assert await books.save()
        assert_history_is_whole(stopped)


async def test_a_folder_deleted_while_running_is_written_anew(state, caplog):
    skid = before_midnight()
    async with skid.bookkeeper(state) as books:
        await work(skid, books)
        shutil.rmtree(state)
        assert await books.save()
        assert shown(skid) == (MASS, Reason.GOOD)
        killed = as_after_a_kill(state)
        assert (state / "lock").exists()
    assert "written anew from memory" in caplog.text
    await assert_starts_whole(killed)


@pytest.mark.parametrize("wal", ["left", "removed"])
async def test_the_backup_in_place_of_the_database_lowers_nothing(killed, wal):
    shutil.copy(killed / "totals-backup.db", killed / "totals.db")
    if wal == "removed":
        (killed / "totals.db-wal").unlink()
    await assert_starts_whole(killed)


async def test_the_backup_copied_over_a_running_database_lowers_nothing(state):
    skid = before_midnight()
    async with skid.bookkeeper(state) as books:
        await work(skid, books)
        shutil.copy(state / "totals-backup.db", state / "totals.db")
        assert await books.save()
    await assert_starts_whole(state)


@pytest.mark.parametrize("name", ["totals.db", "totals-backup.db"])
async def test_with_only_a_backup_the_totals_are_uncertain_until_set(killed, tmp_path, name):
    alone = tmp_path / "alone"
    alone.mkdir()
    shutil.copy(killed / "totals-backup.db", alone / name)
    for start in (LATER, LATER + 10):
        skid = Skid(start)
        async with skid.bookkeeper(alone) as books:
            skid.run(1)
            await books.save()
            assert shown(skid) == (49, Reason.TOTAL_RESTORED)
            assert shown(skid, "PreviousDay.Mass") == (49, Reason.PERIOD_IN_DOUBT)
            assert skid.tag("Day.Mass").reason is Reason.PERIOD_IN_DOUBT
    skid = Skid(LATER + 20)
    async with skid.bookkeeper(alone) as books:
        skid.run(1)
        await books.set_mass("FQ", MASS, "From the historian.", "anna")
        assert shown(skid) == (MASS, Reason.GOOD)
    assert "restored from an older copy" in saved_spans(alone, SpanKind.DAY)[0].doubt
    assert saved_gaps(alone)[0].cause.startswith("The totals were restored from a backup.")
    events = [entry.event for entry in audit_log(alone)]
    assert (events.count("backup restored"), events.count("total set")) == (1, 1)


async def test_no_ticket_number_comes_twice_after_restores_from_one_copy(killed, tmp_path):
    async def tickets(state, start):
        skid, numbers = Skid(start), []
        async with skid.bookkeeper(state) as books:
            for _ in range(3):
                skid.run(1)
                numbers.append(await books.reset_batch("FQ", "anna"))
        return numbers

    copies = tmp_path / "first", tmp_path / "second"
    for copy in copies:
        copy.mkdir()
        shutil.copy(killed / "totals-backup.db", copy)
    given = await tickets(killed, LATER)
    given += await tickets(copies[0], LATER + 10)
    given += await tickets(copies[0], LATER + 20)
    assert given[3:] == [*range(given[3], given[3] + 6)]
    given += await tickets(copies[1], LATER + 30)
    assert given == sorted(set(given))
    told = next(entry for entry in audit_log(copies[0]) if entry.event == "backup restored")
    assert f"go on from {given[3]}" in told.detail


async def test_without_its_journals_a_killed_database_is_not_taken_for_the_latest(killed, stopped):
    for state in (killed, stopped):
        for journal in JOURNALS:
            (state / journal).unlink()
    await assert_starts_whole(stopped)
    skid = Skid(LATER)
    async with skid.bookkeeper(killed):
        assert shown(skid) == (149, Reason.TOTAL_RESTORED)


@pytest.mark.parametrize("backup", ["kept", "deleted"])
async def test_a_copy_older_than_the_journals_records_lowers_no_total(killed, stopped, backup):
    async with Skid(LATER).bookkeeper(stopped) as books:
        await books.back_up()
        await books.save(whole=True)
    shutil.copy(killed / "totals-backup.db", stopped / "totals.db")
    if backup == "deleted":
        (stopped / "totals-backup.db").unlink()
    skid = Skid(LATER + HOUR)
    async with skid.bookkeeper(stopped):
        assert shown(skid)[0] == MASS
    (repair,) = repairs(stopped)
    assert ("are lost" in repair) == (backup == "deleted")
    if backup == "kept":
        assert_history_is_whole(stopped)


async def test_an_editor_that_holds_the_database_delays_saving_and_spoils_nothing(state):
    skid = before_midnight()
    async with skid.bookkeeper(state) as books:
        await work(skid, books)
        with closing(sqlite3.connect(state / "totals.db", isolation_level=None)) as editor:
            editor.execute("BEGIN IMMEDIATE")
            assert not await books.save(whole=True)
        assert await books.save()
    assert repairs(state) == []


async def test_a_view_takes_no_running_gateway_for_a_restored_one(state, monkeypatch):
    skid, loop, read = before_midnight(), asyncio.get_running_loop(), finding.read_journal

    def look():
        with offline.viewing(state) as (reader, found):
            return found.restored, [entry.who for entry in reader.audit(0, LATER) if entry.who]

    async with skid.bookkeeper(state) as books:

        def read_and_fall_behind(path):
            copy = read(path)
            asyncio.run_coroutine_threadsafe(books.reset_batch("FQ", "anna"), loop).result()
            return copy

        monkeypatch.setattr(finding, "read_journal", read_and_fall_behind)
        assert await asyncio.to_thread(look) == (set(), ["anna", "anna"])
