"""The bookkeeper of a pair's member. While it counts, it commits each save to etcd."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gateway import __version__
from gateway.core import clock
from gateway.core.errors import RunError
from gateway.core.meter import Meter
from gateway.core.pair import PairRole
from gateway.core.plant import Plant
from gateway.core.totals.account import Account
from gateway.core.totals.ledger import Ledger
from gateway.core.totals.records import AuditEntry
from gateway.core.totals.stops import Pause
from gateway.pair.etcd import EtcdError, Keys
from gateway.pair.standby_books import Duty, StandbyBooks
from gateway.pair.streams import Writer
from gateway.pair.waiting import within
from gateway.store.bookkeeper import Save
from gateway.store.ledgers import KILLED, Settings
from gateway.store.pair_mark import PairMark

VALID_FOR = 3.0
"""Seconds after a commit was sent for which the totals are served. The standby waits longer."""
_HANDED_OVER = "The other member of the pair was to take over."


class Start(NamedTuple):
    """How counting begins. The event and its detail go into the audit log."""

    event: str = "started"
    detail: str = f"rhogate {__version__}"
    pause: Pause = KILLED
    may_have_fallen: bool = False
    """Clients may have read higher totals from the other member."""


class PairBooks(StandbyBooks):
    """`Member` tells it what to do, one thing at a time."""

    def __init__(
        self, state_dir: Path, plant: Plant, settings: Callable[[], Settings], member: str
    ) -> None:
        super().__init__(state_dir, plant, settings, member)
        self.writer: Writer | None = None
        """None while this member cannot be sure that the head in etcd is its own."""
        self.on_trouble: Callable[[EtcdError], None] = lambda _: None
        self._confirmed: dict[str, Account] = {}
        self._unconfirmed: dict[str, Account] = {}
        self._confirmed_serial = 0
        self._deleted_with_next: Keys | None = None
        self._last_on_record: Keys | None = None
        self._next_start = Start()

    async def lead(
        self, mark: PairMark, new_writer: Callable[[int], Writer], start: Start | None
    ) -> None:
        """Take hold of the head, and count. `new_writer` is given the last confirmed serial."""
        async with self._turn:
            self.writer, was_promoted = None, self._store.mark.promoted
            if mark.lineage != self._store.mark.lineage:
                self._store.set_mark(mark._replace(term=0))
            writer = new_writer(self._store.confirmed_serial)
            await writer.take_hold()
            # One that has been counting shows its totals again after its next commit.
            if self.duty is not Duty.COUNTING or was_promoted:
                await self._count(start, PairRole.ACTIVE, writer.valid_until)
            elif start:
                self._audit(AuditEntry(self._clock().utc, start.event, detail=start.detail))
            self._store.set_mark(mark._replace(promoted=False))
            self.writer = writer

    async def count_without_etcd(self, mark: PairMark, start: Start | None) -> None:
        async with self._turn:
            self.writer = None
            if start and start.may_have_fallen and self.duty is Duty.COUNTING:
                with self._folder.explaining():
                    await self._save_changes(Save())
                self.stand_by()
            await self._count(start, PairRole.ACTIVE if mark.promoted else PairRole.UNCONFIRMED)
            self._store.set_mark(mark)

    async def put_on_record(self, entries: list[AuditEntry], source: Keys) -> None:
        """`source` is deleted in the commit that holds them. While others wait, it does nothing."""
        async with self._turn:
            is_free = self.duty is Duty.COUNTING and not self._deleted_with_next
            # It may have been read just before the commit that deleted it.
            if is_free and source != self._last_on_record:
                self._deleted_with_next = self._last_on_record = source
                for entry in entries:
                    self._audit(entry)

    def stand_by(self) -> None:
        """At once, whatever the disk does."""
        if self.duty is not Duty.COUNTING:
            return
        if self._problem:
            meters = self._plant.meters.items()
            accounts = {name: meter.ledger.account for name, meter in meters if meter.ledger}
            self.report_file.finish_in_memory(self._confirmed, accounts)
        self.duty, self.writer = Duty.ENDED, None
        self._deleted_with_next = self._last_on_record = None
        self._plant.set_role(PairRole.STANDBY, self._clock())

    async def hand_over(self, entry: AuditEntry) -> None:
        """Stop counting, and tell the other member to go on. May raise RunError."""
        async with self._turn:
            if not (writer := self.writer) or self._problem:
                why = self._problem or self._refusal or "etcd has not confirmed the last save."
                raise RunError(f"Nothing was changed. {why}")
            self._plant.catch_up()
            self._plant.finish_scans(self._clock())
            self._ledgers.hand_over(_HANDED_OVER)
            self._audit(entry)
            self.stand_by()
            try:
                with self._folder.explaining():
                    await self._release(writer)
            except RunError as error:
                pause = Pause(_HANDED_OVER, is_handover=True)
                self._next_start = Start("switch failed", str(error), pause)
                raise RunError(
                    f"The switch may have failed: {error} See `rhogate pair status`."
                ) from None

    def reconfigure(self) -> None:
        if self.duty is Duty.COUNTING:
            super().reconfigure()

    async def save(self, *, at_once: bool = True, whole: bool = False, last: bool = False) -> bool:
        # A wait for etcd must not be blamed on the disk.
        async with self._turn:
            pass
        return await super().save(at_once=at_once, whole=whole, last=last)

    async def _release(self, writer: Writer) -> None:
        await self._save_changes(Save())
        writer.is_new = True
        await self._commit(writer, Save(), release=True)
        mark = self._store.mark._replace(was_active=False, active_save=writer.head.save)
        self._store.set_mark(mark)
        await self._writer.do(self._store.write_exactly)

    async def _count(self, start: Start | None, role: PairRole, until: float = math.inf) -> None:
        event, detail, pause, may_have_fallen = start or self._next_start
        self._next_start = Start()
        if self.duty is Duty.COUNTING:
            self._audit(AuditEntry(self._clock().utc, event, detail=detail))
            if self._plant.role is PairRole.ACTIVE:
                self._plant.set_role(role, self._clock(), until)
            return
        await self._read_folder()
        found, accounts = self._found, self._accounts
        if may_have_fallen:
            found.restored = set(accounts)
            accounts = {name: account.fallen_back() for name, account in accounts.items()}
        self._forget_found()
        self._confirmed, self._unconfirmed, self._confirmed_serial = accounts, {}, 0
        self.duty, self.has_totals = Duty.COUNTING, True
        self._plant.set_role(role, self._clock(), until)
        self._count_from(found, accounts, event, detail, pause)

    async def _save_for_the_last_time(self) -> bool:
        if self.duty is Duty.COUNTING:
            return await super()._save_for_the_last_time()
        async with self._turn:
            if self.duty is Duty.FOLLOWING:
                with suppress(RunError):
                    await self._on_disk(self._store.write_exactly)
        return True

    async def _save_and_show(self, save: Save) -> None:
        async with self._turn:
            if self.duty is Duty.COUNTING:
                self._unconfirmed |= await self._save_changes(save)
                await self._confirm_and_show(save)
            elif self.duty is Duty.FOLLOWING and save.whole and not self._store.has_lost_records:
                await self._writer.do(partial(self._store.confirm, self._clock().utc, whole=True))

    async def _confirm_and_show(self, save: Save) -> None:
        writer, valid_until = self.writer, math.inf
        if self._store.mark.needs_etcd:
            try:
                if writer:
                    await self._commit(writer, save)
            except EtcdError as error:
                self.writer = writer = None
                self.on_trouble(error)
            if not writer:
                await self._writer.do(partial(self.report_file.begin, self._confirmed))
                return
            valid_until = writer.valid_until
        if self.duty is not Duty.COUNTING:
            return
        safe, self._unconfirmed = self._unconfirmed, {}
        self._confirmed_serial = self._store.position.serial
        self._confirmed |= safe
        await self._ledgers.show(safe, self._clock)
        if self.duty is Duty.COUNTING and clock.monotonic() < valid_until:
            self._plant.set_role(PairRole.ACTIVE, self._clock(), valid_until)
        if self.report_file.report and not self.report_file.finished:
            await self._writer.do(self.report_file.drop)

    async def _commit(self, writer: Writer, save: Save, *, release: bool = False) -> None:
        store, deleted = self._store, self._deleted_with_next
        frames = partial(store.outgoing, writer.head.serial, anew=writer.is_new)
        valid_for = self._allowing(VALID_FOR)
        await writer.commit(
            await self._writer.do(frames), valid_for, release=release, deleted=deleted
        )
        self._deleted_with_next = None if deleted else self._deleted_with_next
        if store.unwritten or store.database_fault or save.whole:
            utc = self._clock().utc
            await self._writer.do(partial(store.confirm, utc, whole=save.whole, last=save.last))

    def _audit(self, entry: AuditEntry) -> None:
        if self.duty is Duty.COUNTING:
            super()._audit(entry)

    @property
    def _refusal(self) -> str:
        return self._plant.why_not_active

    def _ready_for(self, name: str) -> tuple[Meter, Ledger]:
        self._plant.expire(self._clock())
        if self._refusal:
            raise RunError(f"Nothing was changed. {self._refusal}")
        return super()._ready_for(name)

    async def _confirm(self, entry: AuditEntry) -> None:
        ledgers = self._ledgers
        await super()._confirm(entry)
        serial = self._store.position.serial
        # An election in etcd holds a commit up for a second or two.
        is_confirmed = await within(lambda: self._confirmed_serial >= serial, VALID_FOR)
        is_counting = self.duty is Duty.COUNTING and ledgers is self._ledgers
        if not (is_confirmed and is_counting):
            raise RunError(
                "It is done here, but etcd has not confirmed it, so a takeover would undo it. "
                "See `rhogate pair status`, and then the audit log of the active member."
            )
