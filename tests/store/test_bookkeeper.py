"""Saving, restoring and auditing, with real SQLite files and a virtual clock."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from gateway.core.errors import RunError
from gateway.core.quantities import find_unit
from gateway.core.reasons import Reason
from gateway.core.specs import CounterSpec
from gateway.core.totals.spans import SpanKind
from gateway.core.units import Dimension
from gateway.store.offline import viewing
from gateway.store.opening import reading
from tests.store.folders import as_after_a_kill, contents, shown
from tests.support.metering import (
    DAY,
    HOUR,
    MIDNIGHT,
    EasyFluid,
    Skid,
    audit_log,
    saved_gaps,
    saved_spans,
)
from tests.support.waiting import until

HOURS, DAYS = SpanKind.HOUR, SpanKind.DAY


async def test_a_total_is_shown_only_once_it_is_on_disk(state):
    skid, heard = Skid(), []
    assert skid.tag("MassTotal").number is None
    async with skid.bookkeeper(state) as books:
        skid.meter.totals.watch(lambda: heard.append(shown(skid)))
        assert shown(skid) == (0, Reason.TOTAL_PAUSED)
        skid.run(11)
        await books.save()
        skid.run(2)
        crashed = as_after_a_kill(state)
        skid.run(1, flow=Reason.SENSOR_FAILURE)
        assert heard == [(0, Reason.GOOD), (10, Reason.GOOD), (10, Reason.TOTAL_PAUSED)]
    assert state.stat().st_mode & 0o077 == 0

    skid = Skid(MIDNIGHT + 71)
    async with skid.bookkeeper(crashed):
        assert (shown(skid)[0], shown(skid, "UnmeasuredTime")[0]) == (10, 60)
    assert saved_gaps(crashed)[0].cause.startswith("The gateway was killed")


async def test_saving_goes_on_by_itself_and_a_backup_is_made(state):
    skid = Skid()
    async with skid.bookkeeper(state) as books:
        running = asyncio.create_task(books.run())
        skid.run(11)
        await until(lambda: shown(skid)[0] == 10 and (state / "totals-backup.db").exists())
        running.cancel()


async def test_the_backup_is_renewed_by_its_own_age_and_only_after_a_change(used_state):
    def backup():
        with reading(used_state / "totals-backup.db") as reader:
            return reader.backup_time() - MIDNIGHT, pytest.approx(reader.accounts()["FQ"].mass)

    skid = Skid(MIDNIGHT + 140)
    async with skid.bookkeeper(used_state) as books:
        skid.run(11)
        await books.back_up_if_due()
        assert backup() == (101, 100)
        skid.run(10)
        skid.run(1, flow=0)
        await books.back_up_if_due()
        assert backup() == (162, 120.5)
        skid.run(100, flow=0)
        await books.back_up_if_due()
        assert backup() == (162, 120.5)


async def test_an_idle_meters_gap_starts_at_the_crash_if_anything_else_was_saved(state):
    skid = Skid()
    async with skid.bookkeeper(state) as books:
        skid.run(600, flow=0)
        await books.save()
        skid.run(20, flow=0)
        skid.settings = {"a": "2"}
        books.reconfigure()
        await books.save()
        crashed = as_after_a_kill(state)
    skid = Skid(MIDNIGHT + 680)
    async with skid.bookkeeper(crashed):
        assert shown(skid, "UnmeasuredTime")[0] == 60


async def test_nothing_is_written_while_nothing_flows(state):
    skid = Skid(counter=CounterSpec(None))
    async with skid.bookkeeper(state) as books:
        skid.run(30, flow=0, counter=7)
        await books.save()
        before = contents(state)
        for temperature in range(30):
            skid.run(1, flow=0, temperature=temperature, counter=7)
            assert await books.save()
        assert contents(state) == before


async def test_a_stop_is_a_gap_and_the_previous_periods_are_right_after_it(used_state):
    skid = Skid(MIDNIGHT + DAY + 3 * HOUR)
    async with skid.bookkeeper(used_state) as books:
        skid.run(11)
        await books.save()
        assert shown(skid) == (110, Reason.GOOD)
        assert skid.tag("Day.Mass").number == pytest.approx(10)
        assert skid.tag("PreviousDay.Mass").number == pytest.approx(100)
        missed = skid.tag("PreviousHour.Mass")
        assert (missed.number, missed.reason) == (0, Reason.PERIOD_IN_DOUBT)
        assert skid.tag("PreviousHour.Density").number is None
        recent = await books.recent_spans("FQ", 2)
    assert [(p.kind, (p.end - MIDNIGHT) / HOUR, round(p.amounts.mass)) for p in recent] == [
        (HOURS, 27, 0),
        (HOURS, 26, 0),
        (DAYS, 24, 100),
    ]
    gap = saved_gaps(used_state)[0]
    assert (gap.seconds, gap.cause) == (DAY + 3 * HOUR - 100, "The gateway was stopped.")


async def test_there_is_no_previous_period_at_first(state):
    skid = Skid()
    async with skid.bookkeeper(state):
        assert skid.tag("PreviousDay.Mass").number is None


async def test_the_counter_recovers_what_a_crash_left_unsaved(state):
    counter = CounterSpec(None)
    skid = Skid(counter=counter)
    async with skid.bookkeeper(state) as books:
        for second in range(1, 321):
            skid.run(1, counter=5 + second / 1000)
            if second == 310:
                await books.save()
        crashed = as_after_a_kill(state)
    skid = Skid(MIDNIGHT + 400, counter=counter)
    async with skid.bookkeeper(crashed):
        for second in range(401, 431):
            skid.run(1, counter=5 + second / 1000)
    assert (shown(skid)[0], shown(skid, "UncertainMassTotal")[0]) == (429, 91)
    assert saved_gaps(crashed)[0].recovered_mass == pytest.approx(91)


async def test_totals_follow_the_name_through_order_unit_and_absence(used_state):
    skid = Skid(MIDNIGHT + 200, names=["other"])
    async with skid.bookkeeper(used_state) as books:
        skid.run(6)
        skid.configure(["other", "FQ"], total_unit=find_unit("t", Dimension.MASS))
        books.reconfigure()
        assert shown(skid)[0] == 100
        skid.run(11)

        skid.configure(["other"])
        books.reconfigure()
        await books.save()
        crashed = as_after_a_kill(used_state)
        skid.wait(DAY)
        skid.configure(["FQ", "other"])
        books.reconfigure()
        skid.run(6)
        assert skid.tag("Day.Mass").number is None
        await books.save()
        assert shown(skid) == (115, Reason.GOOD)
        assert skid.tag("Day.Mass").number == pytest.approx(5)
    assert saved_gaps(used_state)[1].cause == "The meter was not in the site file."

    skid = Skid(MIDNIGHT + 300)
    async with skid.bookkeeper(crashed):
        assert shown(skid)[0] == 110


async def test_operators_actions_are_on_disk_when_they_return(state):
    skid = Skid()
    async with skid.bookkeeper(state) as books:
        skid.run(11)
        await books.reset_batch("FQ", "anna")
        assert (shown(skid)[0], shown(skid, "BatchMassTotal")[0]) == (10, 0)
        skid.run(3)
        await asyncio.gather(books.save(), books.set_maintenance("FQ", True, "ben"))
        crashed = as_after_a_kill(state)
        with pytest.raises(RunError, match='no meter "gone"'):
            await books.reset_batch("gone", "anna")

    skid = Skid(MIDNIGHT + 20)
    async with skid.bookkeeper(crashed):
        skid.run(6)
        assert skid.meter.in_maintenance
        assert skid.meter.mass_flow.reason is Reason.IN_MAINTENANCE
    assert [shown(skid, n)[0] for n in ("MassTotal", "BatchMassTotal", "MaintenanceMassTotal")] == [
        13,
        3,
        5,
    ]
    assert [(e.event, e.subject, *e[-3:]) for e in audit_log(crashed) if e.who] == [
        ("batch reset", "FQ", "anna", "10.000 kg", "0 kg"),
        ("maintenance", "FQ", "ben", "off", "on"),
    ]


async def test_a_reason_that_is_no_valid_text_is_saved_all_the_same(state):
    async with Skid().bookkeeper(state) as books:
        await books.set_mass("FQ", 5, b"caf\xe9".decode(errors="surrogateescape"), "anna")
    assert [entry.detail for entry in audit_log(state) if entry.who] == ["caf?"]


async def test_the_audit_log_has_every_change_once(used_state):
    skid = Skid(MIDNIGHT + 200)
    async with skid.bookkeeper(used_state, {"a": "2", "b": "x"}) as books:
        skid.run(1)
        await books.save()
        skid.configure(fluid=EasyFluid("retrained"))
        skid.settings = {"a": "2"}
        books.reconfigure()
        skid.step_clock(-60)
        await books.save()
    skid = Skid(MIDNIGHT + 300, fluid=EasyFluid("retrained"))
    async with skid.bookkeeper(used_state, {"a": "2"}):
        pass
    assert [(e.event, e.subject, e.old, e.new) for e in audit_log(used_state)] == [
        ("started", "", None, None),
        ("density model", "FQ", None, "easy"),
        ("stopped", "", None, None),
        ("started", "", None, None),
        ("setting changed", "a", "1", "2"),
        ("setting changed", "b", None, "x"),
        ("gap", "FQ", None, None),
        ("setting changed", "b", "x", None),
        ("density model", "FQ", "easy", "retrained"),
        ("clock stepped", "", "2026-01-05 00:03:21 UTC", "2026-01-05 00:02:21 UTC"),
        ("stopped", "", None, None),
        ("started", "", None, None),
        ("stopped", "", None, None),
    ]


@pytest.mark.parametrize("statement", ["DELETE FROM audit", "UPDATE audit SET who = 'x'"])
def test_the_audit_log_is_append_only(used_state, statement):
    connection = sqlite3.connect(used_state / "totals.db")
    with closing(connection), pytest.raises(sqlite3.IntegrityError, match="append-only"):
        connection.execute(statement)


async def test_a_site_larger_than_one_statement_is_saved_whole(state):
    names = [f"FQ{number}" for number in range(600)]
    skid = Skid(MIDNIGHT - 2, names=names)
    async with skid.bookkeeper(state):
        skid.run(4)
    skid = Skid(MIDNIGHT + 9, names=names)
    async with skid.bookkeeper(state):
        masses = {round(skid.tag("MassTotal", name).number, 6) for name in names}
    assert masses == {3}
    assert len([e for e in audit_log(state) if e.event == "density model"]) == 600


@pytest.mark.parametrize("turns", range(6))
async def test_a_rename_in_the_middle_of_a_large_sites_save_loses_nothing(
    state, monkeypatch, turns
):
    monkeypatch.setattr("gateway.store.ledgers.METERS_AT_ONCE", 1)
    skid = Skid(MIDNIGHT - 5, names=["A", "FQ", "C"])
    async with skid.bookkeeper(state) as books:
        skid.run(11)
        saving = asyncio.create_task(books.save())
        for _ in range(turns):
            await asyncio.sleep(0)
        specs = [meter.spec for meter in skid.plant.meters.values()]
        specs[1] = replace(specs[1], name="NEW", formerly="FQ")
        skid.plant.configure(skid.plant.buses.values(), specs, skid.now)
        books.reconfigure()
        assert await saving
    with viewing(state) as (_, found):
        assert sorted(found.stored) == ["A", "C", "NEW"]
    assert [
        hour.amounts.mass for hour in saved_spans(state, SpanKind.HOUR, "NEW")
    ] == pytest.approx([4, 6])
