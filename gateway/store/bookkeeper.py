"""Keeps the plant's totals on disk, and tells the meters when it cannot."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from gateway import __version__
from gateway.common.errnos import explained
from gateway.common.worker import Worker
from gateway.core.adapters import Output
from gateway.core.clock import until_next_second
from gateway.core.errors import InputError, RunError
from gateway.core.log_limit import StateLog
from gateway.core.meter import Meter
from gateway.core.plant import Plant
from gateway.core.totals.account import Account
from gateway.core.totals.corrections import correction_of
from gateway.core.totals.ledger import Ledger
from gateway.core.totals.records import AuditEntry
from gateway.core.totals.spans import Correction, Span
from gateway.core.totals.stops import Pause
from gateway.core.values import Instant
from gateway.store.backups import Backups
from gateway.store.finding import Found, find
from gateway.store.folder import StateFolder, utc_text
from gateway.store.ledgers import KILLED, Ledgers, Settings, go_on_from_copy
from gateway.store.lookups import Lookups
from gateway.store.offline import accounts_of
from gateway.store.store import Store

log = logging.getLogger(__name__)

HUNG_AFTER = 3.0
STOP_WITHIN = 3.0
# HUNG_AFTER grows in step with a larger site, where closing every meter's hour is seconds of work.
_LARGE_SITE = 2500
_SAVED_AGAIN = "The totals are being saved again"
_NOTICED_CLOCK_STEP = 2.0
# Weeks of unsaved periods, offered to a full disk every second, would starve the pollers.
_RECORDS_TRIED_PER_SECOND = 10_000
_BACKUP_LOOKED_AT_EVERY = 5.0


class Save(NamedTuple):
    """See `Store.save`."""

    at_once: bool = True
    whole: bool = False
    last: bool = False


class Bookkeeper(Output):
    """Holds the lock on the state folder. `settings` gives the file's settings as typed."""

    def __init__(
        self,
        state_dir: Path,
        plant: Plant,
        settings: Callable[[], Settings],
        clock: Callable[[], Instant] = Instant.now,
    ) -> None:
        self._folder = StateFolder(state_dir)
        self._plant = plant
        self._settings = settings
        self._clock = clock
        self._last_look = clock()
        self.lookups = Lookups(self._folder, plant, lambda: self._ledgers)
        self._writer, self._copier = map(Worker, ("totals", "backup"))
        self._writing: asyncio.Task[None] | None = None
        self._correcting = asyncio.Lock()
        self._problem = ""
        self._saving_log, self._clock_log = StateLog(log, ""), StateLog(log)

    async def __aenter__(self) -> Self:
        with self._folder.explaining():
            self._folder.lock()
        try:
            await self._start()
        except BaseException:
            self._let_go()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        saved = False
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(STOP_WITHIN):
                    saved = await self._save_for_the_last_time()
                    await self._writer.do(self._store.close)
                    if saved:
                        await self._copier.do(
                            partial(self._backups.renew_if_quick, self._clock().utc)
                        )
            if not saved:
                problem = self._problem or "The disk did not answer in time."
                log.error("The last counts may be lost, and then show as a gap. %s", problem)
        finally:
            self._let_go()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_backing_up())
            while True:
                await asyncio.sleep(until_next_second())
                if not await self.save(at_once=False):
                    await asyncio.sleep(len(self._store.unwritten) / _RECORDS_TRIED_PER_SECOND)

    def reconfigure(self) -> None:
        self._ledgers.follow_plant(self._settings(), self._clock())
        if self._problem:
            self._tell_meters()

    async def reset_batch(self, meter: str, who: str, label: str = "") -> int:
        now = self._clock()
        batch = self._ready_for(meter)[1].reset_batch(now, label, who)
        old, detail = f"{batch.amounts.mass:.3f} kg", f"Batch {batch.number} is closed."
        detail += f" Its label: {label}" if label else ""
        await self._confirm(AuditEntry(now.utc, "batch reset", meter, detail, who, old, "0 kg"))
        assert batch.number
        return batch.number

    async def set_maintenance(self, meter: str, on: bool, who: str) -> None:
        found, now = self._ready_for(meter)[0], self._clock()
        old, new = ("on" if state else "off" for state in (found.in_maintenance, on))
        found.set_maintenance(on, now)
        await self._confirm(AuditEntry(now.utc, "maintenance", meter, "", who, old, new))

    async def set_mass(self, meter: str, mass: float, reason: str, who: str) -> AuditEntry:
        self._require(meter)
        entry = self._ready_for(meter)[1].set_mass(mass, reason, who, self._clock().utc)
        await self._confirm(entry)
        return entry

    async def correct_day(
        self, meter: str, day: date, mass: float, reason: str, who: str
    ) -> AuditEntry:
        calendar = self._plant.calendar
        # One at a time, since each is checked against the figure that the last one left.
        async with self._correcting:
            self._require(meter)
            rows = await self.lookups.day(meter, day)
            asked = Correction(mass, self._clock().utc, who, reason)
            correction, entry = correction_of(meter, day, rows, asked, calendar)
            self._ready_for(meter)[1].correct(correction)
            await self._confirm(entry)
        return entry

    async def recent_spans(self, meter: str, limit: int) -> list[Span]:
        """Closed periods and batches, newest first, up to `limit` of each kind."""
        return await self.lookups.recent_spans(meter, limit)

    async def save(self, *, at_once: bool = True, whole: bool = False, last: bool = False) -> bool:
        """Say whether all that has been counted so far is now on disk. See `Store.save`."""
        while self._writing:
            if not await self._finishes(self._writing):
                return False
        self._writing = asyncio.create_task(self._write(Save(at_once, whole, last)))
        await self._finishes(self._writing)
        return not self._problem

    async def back_up(self) -> None:
        if await self.save(whole=True):
            await self._copier.do(partial(self._backups.renew, self._clock().utc))

    async def back_up_if_due(self) -> None:
        if await self._copier.do(partial(self._backups.is_due, self._clock().utc)):
            await self.back_up()

    async def _start(self) -> None:
        found, accounts = await self._writer.do(self._load)
        self._use(Store(self._folder, found))
        self._count_from(found, accounts, "started", f"rhogate {__version__}")
        if not await self.save():
            self._ledgers.show_as_found(accounts, self._clock())

    def _use(self, store: Store) -> None:
        self._store, self._backups = store, Backups(self._folder, store)

    def _count_from(
        self,
        found: Found,
        accounts: dict[str, Account],
        event: str,
        detail: str,
        pause: Pause = KILLED,
    ) -> None:
        now = self._clock()
        restored = go_on_from_copy(found, accounts, now.utc)
        self._ledgers = Ledgers(self._plant, found, accounts, pause)
        self._ledgers.audit(AuditEntry(now.utc, event, detail=detail))
        for entry in restored:
            self._ledgers.audit(entry)
        self._ledgers.follow_plant(self._settings(), now)

    async def _save_for_the_last_time(self) -> bool:
        self._ledgers.stop()
        self._ledgers.audit(AuditEntry(self._clock().utc, "stopped"))
        return await self.save(whole=True, last=True)

    def _require(self, meter: str) -> None:
        if meter not in self._plant.meters:
            raise InputError(f'The running gateway has no meter "{meter}". Reload it first.')

    def _load(self) -> tuple[Found, dict[str, Account]]:
        with self._folder.explaining():
            self._folder.remove_drafts()
            found = find(self._folder, thorough=True)
            return found, accounts_of(self._folder, found, self._plant.calendar)

    def _let_go(self) -> None:
        for worker in (self._writer, self._copier, self.lookups):
            worker.close()
        self._folder.unlock()

    async def _keep_backing_up(self) -> None:
        while True:
            await self.back_up_if_due()
            await asyncio.sleep(_BACKUP_LOOKED_AT_EVERY)

    async def _write(self, save: Save) -> None:
        """A task of its own, so that a write is seen through even if its caller is cancelled."""
        began = time.monotonic()
        try:
            self._audit_clock_step(self._clock())
            await self._save_and_show(save)
        except RunError as error:
            self._set_problem(f"The totals cannot be saved. {error}")
        except (sqlite3.Error, OSError) as error:
            remedy = (
                "Free some space, check the disk, and close any editor that has "
                f"{self._folder.database.name} open"
            )
            self._set_problem(
                f"The totals in {self._folder.path} cannot be saved: {explained(error, remedy)} "
                "Counting goes on in memory."
            )
        else:
            # After a write that hung, the saved totals are old. The next write makes them Good.
            if time.monotonic() - began < self._allowing(HUNG_AFTER):
                self._set_problem("")
        finally:
            self._writing = None

    async def _save_and_show(self, save: Save) -> None:
        await self._ledgers.show(await self._save_changes(save), self._clock)

    async def _save_changes(self, save: Save) -> dict[str, Account]:
        changes = await self._ledgers.take_changes(self._clock)
        return await self._writer.do(partial(self._store.save, changes, **save._asdict()))

    async def _finishes(self, writing: asyncio.Task[None]) -> bool:
        seconds = self._allowing(HUNG_AFTER)
        await asyncio.wait([writing], timeout=seconds)
        if writing.done():
            writing.result()
        else:
            self._set_problem(
                f"The disk of {self._folder.path} has not answered for {seconds:.2g} s. "
                "Check it. Counting goes on in memory."
            )
        return writing.done()

    def _allowing(self, seconds: float) -> float:
        return seconds * max(len(self._plant.meters) / _LARGE_SITE, 1)

    def _set_problem(self, problem: str) -> None:
        level, text = (logging.ERROR, problem) if problem else (logging.INFO, _SAVED_AGAIN)
        self._saving_log.note("Saving", problem, level, text, self._clock().monotonic)
        if problem == self._problem:
            return
        if not (problem and self._problem):
            event = "saving failed" if problem else "saving resumed"
            self._audit(AuditEntry(self._clock().utc, event, detail=problem))
        self._problem = problem
        self._tell_meters()

    def _tell_meters(self) -> None:
        now = self._clock()
        for meter in self._plant.meters.values():
            meter.totals.set_unsaved(self._problem, now)
            meter.changed()

    def _audit_clock_step(self, now: Instant) -> None:
        last, self._last_look = self._last_look, now
        step = (now.utc - last.utc) - (now.monotonic - last.monotonic)
        if abs(step) > _NOTICED_CLOCK_STEP:
            text = f"The host's clock was stepped by {step:+.0f} s"
            self._clock_log.note("The clock", now.monotonic, logging.WARNING, text, now.monotonic)
            old, new = utc_text(now.utc - step), utc_text(now.utc)
            self._audit(AuditEntry(now.utc, "clock stepped", old=old, new=new))

    def _audit(self, entry: AuditEntry) -> None:
        self._ledgers.audit(entry)

    def _ready_for(self, name: str) -> tuple[Meter, Ledger]:
        meter = self._plant.meters.get(name)
        if meter is None or meter.ledger is None:
            raise RunError(f'There is no meter "{name}" any more. Check the site file.')
        if self._problem:
            raise RunError(f"Nothing was changed. {self._problem}")
        return meter, meter.ledger

    async def _confirm(self, entry: AuditEntry) -> None:
        log.info("%s: %s by %s, from %s to %s", entry.subject, entry.event, *entry[-3:])
        self._ledgers.audit(entry)
        if not await self.save():
            raise RunError(f"It is done, but a restart would undo it. {self._problem}")
