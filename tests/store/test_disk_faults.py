"""A disk that is full, that hangs, or that loses the file."""

import resource
import shutil
import threading
from contextlib import contextmanager

import pytest

from gateway.core.errors import RunError
from gateway.core.reasons import Health, Reason
from gateway.core.totals.records import PeriodKind
from gateway.store import bookkeeper
from gateway.store.writer import Writer
from tests.support.metering import HOUR, MIDNIGHT, Skid, audit_log
from tests.support.waiting import until


@contextmanager
def no_room():
    """The kernel refuses to let any file of this process grow."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def state_of(skid):
    total = skid.meter.totalizer.total("mass")
    return pytest.approx(total.number), total.reason, skid.meter.health


@pytest.fixture
def disk_answers(monkeypatch):
    """Clear it to make the next write hang."""
    answers, write = threading.Event(), Writer.write
    answers.set()
    monkeypatch.setattr(Writer, "write", lambda *args: answers.wait(60) and write(*args))
    yield answers
    answers.set()


async def test_a_full_disk_keeps_the_rates_and_saves_everything_once_it_can(state, caplog):
    skid, healths = Skid(), []
    async with skid.bookkeeper(state) as books:
        skid.run(11)
        await books.save()
        skid.meter.watch(lambda: healths.append(skid.meter.health))
        with no_room():
            for _ in range(3):
                skid.run(HOUR, every=4)
                assert not await books.save()
                assert healths[-1] is Health.MAINTENANCE_REQUIRED
            assert state_of(skid) == (10, Reason.TOTAL_NOT_SAVED, Health.MAINTENANCE_REQUIRED)
            assert skid.meter.mass_flow.reason is Reason.GOOD
            with pytest.raises(RunError, match=r"Nothing was changed.*Free some space"):
                await books.set_maintenance("FQ", True, "anna")
        assert await books.save()
        assert state_of(skid) == (10 + 3 * HOUR, Reason.GOOD, healths[-1])
        assert healths[-1] is Health.NORMAL
        hours = await books.recent_periods("FQ", 9)
    assert [hour.mass for hour in hours] == pytest.approx([3600, 3600, 3599])
    assert [e.event for e in audit_log(state)][2:] == ["saving failed", "saving resumed", "stopped"]
    assert caplog.text.count("cannot be saved") == 1


@pytest.mark.parametrize("after_a_crash", [False, True])
async def test_the_gateway_starts_on_a_full_disk(state, after_a_crash):
    skid = Skid()
    async with skid.bookkeeper(state) as books:
        skid.run(101)
        await books.save()
        if after_a_crash:
            state = shutil.copytree(state, state.with_name("crashed"))
    skid = Skid(MIDNIGHT + 2 * HOUR)
    books = skid.bookkeeper(state)
    with no_room():
        async with Skid(MIDNIGHT + HOUR).bookkeeper(state):
            pass
        await books.__aenter__()
        assert await books.recent_periods("FQ", 1) == []
        skid.run(6)
    assert state_of(skid) == (100, Reason.TOTAL_NOT_SAVED, Health.MAINTENANCE_REQUIRED)
    assert skid.meter.totalizer.period(PeriodKind.HOUR, "mass").number is None
    await books.__aexit__()
    assert state_of(skid) == (105, Reason.GOOD, Health.NORMAL)


async def test_an_action_that_meets_the_full_disk_first_says_so(state):
    async with Skid().bookkeeper(state) as books:
        with no_room(), pytest.raises(RunError, match="a restart would undo it"):
            await books.reset_batch("FQ", "anna")
    assert "batch reset" in [entry.event for entry in audit_log(state)]


async def test_a_hung_disk_counts_as_failing(state, disk_answers, monkeypatch):
    skid = Skid()
    async with skid.bookkeeper(state) as books:
        skid.run(11)
        disk_answers.clear()
        with monkeypatch.context() as patch:
            patch.setattr(bookkeeper, "HUNG_AFTER", 0.05)
            assert not await books.save()
            skid.run(5)
            assert not await books.save()
            assert state_of(skid) == (0, Reason.TOTAL_NOT_SAVED, Health.MAINTENANCE_REQUIRED)
            disk_answers.set()
            await until(lambda: skid.meter.totalizer.saved.mass)
        assert state_of(skid)[:2] == (10, Reason.TOTAL_NOT_SAVED)
        assert await books.save()
        assert state_of(skid) == (15, Reason.GOOD, Health.NORMAL)


async def test_a_hung_disk_does_not_hold_up_the_stop(state, disk_answers, monkeypatch, caplog):
    monkeypatch.setattr(bookkeeper, "STOP_WITHIN", 0.05)
    async with Skid().bookkeeper(state):
        disk_answers.clear()
    assert "The last counts may be lost" in caplog.text


async def test_a_file_deleted_under_the_gateway_is_not_taken_for_saved(used_state):
    skid = Skid(MIDNIGHT + 200)
    async with skid.bookkeeper(used_state) as books:
        (used_state / "totals.db").unlink()
        skid.run(11)
        assert not await books.save()
        assert state_of(skid)[:2] == (100, Reason.TOTAL_NOT_SAVED)
    with pytest.raises(RunError, match="it is missing"):
        await Skid().bookkeeper(used_state).__aenter__()
