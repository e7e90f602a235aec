"""What the two journals hold, and when."""

import math
import random

import pytest

from gateway.core.totals.account import NO_TEMPERATURE, Account, LastReading
from gateway.core.totals.amounts import Totals
from gateway.core.totals.records import AuditEntry
from gateway.store import journal, store
from gateway.store.backups import Backups
from gateway.store.finding import find, records_after
from gateway.store.folder import StateFolder
from gateway.store.journal import Journal, Latest, Position, read_journal
from gateway.store.store import BOTH_JOURNALS_UP_TO, Changes, Store
from tests.store.folders import JOURNALS, as_after_a_kill, no_room, shown
from tests.support.metering import MIDNIGHT, Skid, audit_log


def masses_in_journals(state, meter="FQ"):
    return sorted(read_journal(state / name).accounts()[meter].mass for name in JOURNALS)


def events_in_journal(state):
    pages = read_journal(state / JOURNALS[0]).pages
    return [r.record.event for r in records_after(0, pages) if type(r.record) is AuditEntry]


def site_of(meters):
    return Skid(names=["FQ", *(f"FQ{number}" for number in range(1, meters))])


@pytest.mark.parametrize(
    ("meters", "lag"), [(BOTH_JOURNALS_UP_TO, 0), (BOTH_JOURNALS_UP_TO + 1, 1)]
)
async def test_a_total_is_shown_only_once_it_is_in_both_journals(state, meters, lag):
    skid = site_of(meters)
    async with skid.bookkeeper(state) as books:
        skid.run(2)
        await books.save()
        for mass in range(2, 7):
            skid.run(1)
            assert await books.save(at_once=False)
            assert masses_in_journals(state) == pytest.approx([mass - lag, mass], abs=1e-4)
            assert shown(skid)[0] == mass - lag
            assert skid.tag("MassTotal").number <= masses_in_journals(state)[0]
        # The last count must not wait for a change that never comes.
        await books.save(at_once=False)
        assert shown(skid)[0] == 6
        assert skid.tag("MassTotal").number <= masses_in_journals(state)[0]


async def test_a_failed_turn_shows_nothing_and_the_next_save_makes_up_for_it(state):
    skid = site_of(BOTH_JOURNALS_UP_TO + 1)
    async with skid.bookkeeper(state) as books:
        skid.run(2)
        await books.save()
        skid.run(1)
        await books.save(at_once=False)
        skid.run(1)
        with no_room():
            assert not await books.save(at_once=False)
        assert shown(skid)[0] == 1
        assert await books.save(at_once=False)
        assert shown(skid)[0] == 3
        assert masses_in_journals(state) == pytest.approx([3, 3])


async def test_a_journal_starts_over_with_a_snapshot_and_keeps_its_records(state, monkeypatch):
    monkeypatch.setattr(journal, "_CHANGES_BEFORE_SNAPSHOT", 10)
    skid, sizes = Skid(), []
    async with skid.bookkeeper(state) as books:
        for second in range(55):
            skid.run(1)
            await books.save()
            sizes.append((state / JOURNALS[0]).stat().st_size)
            assert masses_in_journals(state) == pytest.approx([second] * 2, abs=1e-4)
        assert events_in_journal(state) == ["started", "density model"]
    assert max(sizes[-11:]) < 1.2 * max(sizes[11:22])


async def test_records_are_forgotten_only_once_the_backup_holds_them(state, monkeypatch):
    monkeypatch.setattr(journal, "_CHANGES_BEFORE_SNAPSHOT", 0)
    skid = Skid()
    async with skid.bookkeeper(state) as books:
        await books.back_up()
        await books.reset_batch("FQ", "anna")
        await books.set_maintenance("FQ", True, "ben")
        assert events_in_journal(state) == ["batch reset", "maintenance"]
        killed = as_after_a_kill(state)
    (killed / "totals.db").unlink()
    events = [entry.event for entry in audit_log(killed)]
    assert events == ["started", "density model", "batch reset", "maintenance"]


def test_many_records_call_for_a_backup_and_never_swell_the_journals(used_state, monkeypatch):
    monkeypatch.setattr(store, "_MOST_BYTES_OF_RECORDS", 20_000)
    monkeypatch.setattr("gateway.store.backups._MOST_IN_RECORDS", 10_000)
    monkeypatch.setattr(journal, "_CHANGES_BEFORE_SNAPSHOT", 0)
    folder, chance = StateFolder(used_state), random.Random(1)
    saving = Store(folder, find(folder, thorough=True))
    backups, due = Backups(folder, saving), []
    for _ in range(60):
        save_noise(saving, chance.randbytes(1000))
        due.append(backups.is_due(MIDNIGHT + 110))
    saving.close()
    assert (due[0], due[12]) == (False, True)
    assert folder.journals[0].stat().st_size < 25_000
    assert [entry.event for entry in audit_log(used_state)].count("noise") == 60


def test_the_records_of_a_flapping_site_do_not_pile_up_in_memory(used_state):
    folder, chance = StateFolder(used_state), random.Random(1)
    saving = Store(folder, find(folder, thorough=True))
    backups, held = Backups(folder, saving), []
    for _ in range(40):
        save_noise(saving, chance.randbytes(30_000))
        held.append(saving.bytes_of_records)
        if backups.is_due(MIDNIGHT + 110):
            backups.renew(MIDNIGHT + 110)
    saving.close()
    assert 250_000 < max(held) < 300_000


def test_rounding_never_lowers_a_number_and_does_not_add_up(tmp_path):
    chance, latest, file = random.Random(1), Latest(), Journal(tmp_path / "journal")
    account = Account.new(MIDNIGHT)
    # From this, a difference of 1 is itself rounded down.
    totals = Totals(volume_degrees=-1.0)
    steps = [Totals(), Totals(mass=1e-60, volume_degrees=1.0)]
    steps += [
        Totals(*(chance.choice((-1, 0, 1, 1)) * 10 ** chance.uniform(-12, 5) for _ in totals))
        for _ in range(200)
    ]
    error, estimates = (
        Totals(),
        {"volume_degrees": 0.008, "rated_mass": 0.063, "uncertainty": 0.063},
    )
    for save, step in enumerate(steps):
        totals = totals.plus(step)._replace(**{"volume_degrees": 1e-20} if save == 1 else {})
        latest.update({"FQ": account._replace(totals=totals)})
        file.write(latest, [], Position(save, 0, 0))
        before, error = (
            error,
            read_journal(file.path).accounts()["FQ"].account().totals.minus(totals),
        )
        for field, number, change, old, new in zip(
            Totals._fields, totals, step, before, error, strict=True
        ):
            share = estimates.get(field, 31e-6)
            assert 0 <= new <= share * min(abs(change) + old, 1024) + 2 * math.ulp(number)


def test_the_last_liquid_is_kept_within_its_dead_band_and_no_temperature_exactly(tmp_path):
    latest, file, account = Latest(), Journal(tmp_path / "journal"), Account.new(MIDNIGHT)
    drifting = [LastReading(1, 600 + n / 10, 20 - n / 10) for n in range(30)]
    for save, last in enumerate([*drifting, LastReading(1, 603, NO_TEMPERATURE)]):
        latest.update({"FQ": account._replace(last=last)})
        file.write(latest, [], Position(save, 0, 0))
        kept = read_journal(file.path).accounts()["FQ"].account().last
        assert kept == pytest.approx(last, abs=0.5)
    assert kept.temperature == NO_TEMPERATURE


async def test_a_clean_stop_leaves_no_rounding(state):
    skid = Skid()
    async with skid.bookkeeper(state) as books:
        skid.run(2)
        await books.set_maintenance("FQ", True, "ben")
        skid.run(2, flow=1.234567)
    assert read_journal(state / JOURNALS[0]).accounts()["FQ"].account() == skid.meter.totals.account


async def test_a_journal_cut_anywhere_gives_an_earlier_save_or_nothing(state, tmp_path):
    skid, cut, masses = Skid(), tmp_path / "cut", []
    async with skid.bookkeeper(state) as books:
        for _ in range(3):
            skid.run(1)
            await books.reset_batch("FQ", "anna")
        whole = (state / JOURNALS[0]).read_bytes()
    for length in [*range(0, len(whole), 7), len(whole)]:
        cut.write_bytes(whole[:length])
        if copy := read_journal(cut):
            assert copy.pages[-1].last_serial == copy.position.serial
            masses.append(round(copy.accounts()["FQ"].mass, 3))
    assert masses == sorted(masses)
    assert set(masses) == {0, 1, 2}


def save_noise(saving, noise):
    entry = AuditEntry(0, "noise", detail=noise.hex())
    saving.save(Changes(0, records=[("", entry)]), at_once=True)
