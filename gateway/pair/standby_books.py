"""The books of a member that does not count: it waits, or writes down what the other commits."""

import asyncio
import logging
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import TypeVar

from gateway.core.errors import RunError
from gateway.core.pair import PairRole
from gateway.core.plant import Plant
from gateway.core.totals.account import Account
from gateway.pair.board import Head
from gateway.pair.unconfirmed import ReportFile
from gateway.store.bookkeeper import HUNG_AFTER, Bookkeeper
from gateway.store.finding import Found, find
from gateway.store.journal import NewerFormat
from gateway.store.ledgers import Ledgers, Settings
from gateway.store.offline import accounts_of
from gateway.store.opening import reading
from gateway.store.pair_mark import PairMark
from gateway.store.sharing import PairStore

log = logging.getLogger(__name__)

T = TypeVar("T")


class Duty(Enum):
    NONE = auto()
    """The folder has been read, and nothing has been written since."""
    COUNTING = auto()
    FOLLOWING = auto()
    ENDED = auto()
    """The folder must be read again before either."""


class StandbyBooks(Bookkeeper):
    """`PairBooks` adds the counting."""

    _store: PairStore

    def __init__(
        self, state_dir: Path, plant: Plant, settings: Callable[[], Settings], member: str
    ) -> None:
        super().__init__(state_dir, plant, settings)
        self._ledgers = Ledgers(plant, Found(), {})
        self.duty = Duty.ENDED
        self.report_file = ReportFile(state_dir, member)
        self.has_totals = False
        self._turn = asyncio.Lock()
        """Held for each save with its commit, and for each change of duty or of writer."""

    @property
    def store(self) -> PairStore:
        return self._store

    @property
    def disk_problem(self) -> str:
        return self._problem

    @property
    def is_disk_hung(self) -> bool:
        return self._writer.busy_for > self._allowing(HUNG_AFTER)

    def needs_copy(self, head: Head) -> bool:
        store = self._store
        is_foreign = store.mark.lineage != head.lineage and self.has_totals
        is_behind = store.confirmed_serial < head.bookmarks[0].after_serial
        return is_foreign or is_behind or store.has_lost_records

    async def get_ready_to_follow(self) -> None:
        async with self._turn:
            if self.duty is not Duty.FOLLOWING:
                await self._read_folder()
                await self._on_disk(partial(self.report_file.finish, self._accounts))

    async def replace_folder(self, head: Head, database: Path | None) -> None:
        """Set the totals aside, and begin again from the active member's database, or from none."""

        def replace() -> None:
            if database:
                with reading(database) as reader:
                    reader.check()
            self._store.close()
            if kept_in := self._folder.set_totals_aside():
                log.warning("The old totals are now in %s, which you may delete", kept_in)
            if database:
                database.rename(self._folder.database)

        async with self._turn:
            self.duty = Duty.ENDED
            await self._copier.do(lambda: None)  # A backup of the old files must not come after.
            await self._on_disk(replace)
            await self._read_folder(are_journals_expected=False)
            self._store.set_mark(PairMark(head.generation, head.lineage))

    async def follow(self, head: Head, records: bytes, totals: bytes) -> None:
        mark = PairMark(head.generation, head.lineage, head.term, active_save=head.save)
        utc, after_serial = self._clock().utc, head.bookmarks[0].after_serial
        async with self._turn:
            self.duty, self.has_totals = Duty.FOLLOWING, True
            self._forget_found()
            try:
                await self._on_disk(
                    partial(self._store.follow, records, totals, mark, utc, after_serial)
                )
            except NewerFormat as error:
                self.duty = Duty.ENDED
                raise RunError(
                    f"The active member runs a newer rhogate ({error}). Upgrade this member."
                ) from None

    async def new_backup(self) -> Path:
        await self.back_up()
        return self._folder.backup

    async def back_up_if_due(self) -> None:
        is_whole = self.duty is Duty.FOLLOWING and not self._store.has_lost_records
        if is_whole or self._plant.role is PairRole.ACTIVE:
            await super().back_up_if_due()

    async def _start(self) -> None:
        self._plant.set_role(PairRole.STANDBY, self._clock())
        self._take_found(*await self._writer.do(self._load))
        await self._on_disk(self.report_file.load)

    async def _read_folder(self, *, are_journals_expected: bool = True) -> None:
        def read() -> tuple[Found, dict[str, Account]]:
            if was_following:
                self._store.write_exactly()
            self._store.close()
            found = find(self._folder, thorough=False, unchecked=True)
            if not are_journals_expected:
                found.lost_journals = []
            return found, accounts_of(self._folder, found, self._plant.calendar)

        if self.duty is not Duty.NONE:
            was_following = self.duty is Duty.FOLLOWING
            self._take_found(*await self._on_disk(read))

    def _take_found(self, found: Found, accounts: dict[str, Account]) -> None:
        self._use(PairStore(self._folder, found))
        self._found, self._accounts = found, accounts
        self.duty, self.has_totals = Duty.NONE, bool(accounts)

    def _forget_found(self) -> None:
        self._found, self._accounts = Found(), {}

    async def _on_disk(self, work: Callable[[], T]) -> T:
        with self._folder.explaining():
            return await self._writer.do(work)
