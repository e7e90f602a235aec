"""Retention, damage, and disks that are slow or full."""

import asyncio
import random
import shutil
import sqlite3
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from gateway.common.history import HOUR
from gateway.history.archive import Archive
from gateway.history.segment import files_in
from gateway.history.settings import HistorySettings
from tests.support.history import START, gaps_in, numbers_in, recording
from tests.support.metering import MIDNIGHT
from tests.support.waiting import until

# A file for each two minutes.
AN_HOUR = HistorySettings(keep=3600)


def ramp(seconds):
    return 10 + seconds % 1024 / 64


def files(tmp_path):
    return files_in(tmp_path / "history")


async def ten_minutes(tmp_path):
    async with recording(tmp_path, AN_HOUR) as skid:
        await skid.record(599, ramp)


def change(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


async def test_old_files_go_when_enough_newer_time_is_recorded(tmp_path):
    async with recording(tmp_path, AN_HOUR) as skid:
        await skid.record(4800, ramp, every=3)
        assert 3600 <= 4800 - (await skid.values())[0][0] <= 3600 + 120


async def test_the_size_is_kept_and_a_reload_lowers_it(tmp_path):
    async with recording(tmp_path) as skid:
        for at_most in (2_000_000, 500_000):
            skid.history_settings = HistorySettings(at_most=at_most)
            await skid.record(1200, ramp, every=3)
            assert at_most * 0.7 < sum(path.stat().st_size for path in files(tmp_path)) <= at_most
        assert numbers_in(await skid.values())[-1] == (2400, ramp(2400))


async def test_no_more_is_deleted_than_the_totals_lack(tmp_path, monkeypatch):
    await ten_minutes(tmp_path)
    before = files(tmp_path)
    free = 200_000_000 - before[0].stat().st_size - 1
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**12, free=free))
    assert Archive(tmp_path).make_room()
    assert files(tmp_path) == before[2:]


async def test_a_damaged_chunk_is_a_gap_with_one_log_line(tmp_path, caplog):
    await ten_minutes(tmp_path)
    change(
        files(tmp_path)[1], "UPDATE chunks SET data = CAST(data || 'x' AS BLOB) WHERE key >> 20 = 1"
    )
    async with recording(tmp_path, AN_HOUR, start=MIDNIGHT + 599) as skid:
        for _ in range(2):
            assert gaps_in(await skid.values()) == [(120, 180)]
    assert caplog.text.count("holds a damaged piece") == 1


@pytest.mark.parametrize("place", [1, -1])
async def test_a_damaged_file_is_set_aside_and_recording_goes_on(tmp_path, caplog, place):
    await ten_minutes(tmp_path)
    damaged = files(tmp_path)[place]
    async with recording(tmp_path, AN_HOUR, start=MIDNIGHT + 599) as skid:
        damaged.write_bytes(b"rubbish" * 1000)
        await skid.record(100, ramp)
        assert gaps_in(await skid.values()) == [(120, 240) if place == 1 else (480, 599)]
        assert numbers_in(await skid.values())[-100:] == [(t, ramp(t)) for t in range(600, 700)]
    assert damaged.with_suffix(".damaged").exists()
    assert "It is set aside" in caplog.text


async def test_no_flipped_byte_gives_a_wrong_number_or_stops_the_recording(tmp_path):
    async with recording(tmp_path) as skid:
        await skid.record(300, ramp, every=3)
    (path,) = files(tmp_path)
    sound, chance = path.read_bytes(), random.Random(1)
    in_use = [place for place, byte in enumerate(sound) if byte]
    for _ in range(100):
        content = bytearray(sound)
        for place in chance.sample(in_use, 3):
            content[place] ^= 1 << chance.randrange(8)
        shutil.rmtree(path.parent)
        path.parent.mkdir()
        path.write_bytes(content)
        async with recording(tmp_path, start=MIDNIGHT + 357) as skid:
            await skid.history.trend("FQ", ["MassFlow"], START, START + 99 * HOUR, HOUR)
            await skid.record(66, ramp, every=3)
            values = numbers_in(await skid.values())
            # After a gap comes the value that held at its end.
            assert all(n == ramp(t) or (t % 60, n) == (0, ramp(t - 3)) for t, n in values)
            assert (values[-1][0], skid.history.problem) == (423, "")


async def test_a_newer_format_is_left_as_it_is(tmp_path, caplog):
    await ten_minutes(tmp_path)
    newest = files(tmp_path)[-1]
    change(newest, "PRAGMA user_version = 2")
    content = newest.read_bytes()
    async with recording(tmp_path, start=MIDNIGHT + 599) as skid:
        await skid.record(100, ramp)
        assert gaps_in(await skid.values()) == [(480, 599)]
    assert newest.read_bytes() == content
    assert "newer rhogate" in caplog.text


async def test_the_folder_may_be_deleted_while_it_runs(tmp_path):
    async with recording(tmp_path) as skid:
        await skid.record(100, ramp)
        shutil.rmtree(tmp_path / "history")
        await skid.record(100, ramp)
        assert numbers_in(await skid.values())[1:] == [(t, ramp(t)) for t in range(60, 201)]


async def test_a_hung_disk_drops_history_and_holds_nothing_up(tmp_path, monkeypatch, caplog):
    answers, append = threading.Event(), Archive.append
    monkeypatch.setattr(Archive, "append", lambda *given: answers.wait(60) and append(*given))
    async with recording(tmp_path) as skid:
        skid.run(60, flow=10)
        writing = asyncio.create_task(skid.history.write())
        await asyncio.sleep(0)
        skid.run(540, flow=10)
        assert "too slow" in skid.history.problem
        assert gaps_in(await skid.values()) == [(180, 600)]
        answers.set()
        await writing
        assert skid.history.problem == ""
        assert gaps_in(await skid.values()) == [(180, 600)]


async def test_a_hung_disk_does_not_hold_up_the_stop(tmp_path, monkeypatch, caplog):
    answers = threading.Event()
    monkeypatch.setattr(Archive, "append", lambda *_: answers.wait(60))
    monkeypatch.setattr("gateway.history.historian.STOP_WITHIN", 0.05)
    async with recording(tmp_path) as skid:
        skid.run(5)
    answers.set()
    assert "may be lost" in caplog.text


async def test_writing_rests_only_when_it_is_not_behind_and_a_stop_hurries_it(
    tmp_path, monkeypatch, caplog
):
    # So slow that one rest would outlast the test.
    monkeypatch.setattr("gateway.history.historian._BYTES_PACKED_IN_A_SECOND", 1)
    async with recording(tmp_path) as skid:
        skid.run(120, flow=10)
        writing = asyncio.create_task(skid.history.write())
        await until(lambda: len(skid.history._unwritten) == 1)
        before_the_stop = numbers_in(await skid.values())
        assert not writing.done()
    async with recording(tmp_path, start=MIDNIGHT + 200) as skid:
        assert numbers_in(await skid.values())[: len(before_the_stop)] == before_the_stop
    assert before_the_stop[-1] == (120, 10)
    assert "may be lost" not in caplog.text
