"""One member of a redundant pair. tests/pair/campaign.py holds these rules against faults.

1. Every write to the head in etcd is a compare-and-swap. So only one member can commit.
2. A total or a record is shown only after its commit.
3. Totals are served for `valid_for` seconds after a commit was sent, and are Bad after that.
   The standby takes over only when it has seen no commit for longer, or when it is told to.
4. The standby takes over only from the very head that it has written to its own folder.
5. A member that was replaced takes etcd's totals. What it had counted beyond goes on record.
6. An etcd that has lost something is filled from the folder that is furthest. Unless an operator
   says which, both members must be there to tell.
7. A member that was stopped while active may have run as a single gateway since. So the other does
   not start without it, unless an operator says so.

                       silence, or released                      no commit in time
        STANDBY  ------------------------------->  ACTIVE  ------------------------->  UNCONFIRMED
           ^     <-------------------------------          <-------------------------      |
           |           switch, or replaced                        a commit                 |
           +-------------------------------------- replaced -------------------------------+
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from gateway.common.worker import Worker
from gateway.core import clock
from gateway.core.adapters import Output
from gateway.core.errors import RunError
from gateway.core.pair import PairRole
from gateway.core.plant import Plant
from gateway.core.totals.records import AuditEntry
from gateway.pair import status
from gateway.pair.access import SharedAccess, SharedFolders
from gateway.pair.board import HEAD, Board, read_board
from gateway.pair.books import VALID_FOR, PairBooks, Start
from gateway.pair.chores import Chores, Meaning
from gateway.pair.decision import decide
from gateway.pair.etcd import Etcd, EtcdError, Keys
from gateway.pair.following import Follower
from gateway.pair.moves import Moves
from gateway.pair.outlook import TOLD_WITHIN, Outlook
from gateway.pair.settings import PairSettings
from gateway.pair.sight import Sight
from gateway.pair.standby_books import Duty
from gateway.pair.streams import Compactor, Writer
from gateway.pair.waiting import within

_LOOKED_AT_EVERY, _WHILE_ACTIVE_EVERY = 0.2, 1.0
_SWITCH_WITHIN, _HAND_OVER_AT_STOP_WITHIN, _FAREWELL_WITHIN = 6.0, 2.0, 0.5


class Member(Output):
    """Start it last, so that at a stop it hands over first."""

    def __init__(
        self,
        settings: PairSettings,
        name: str,
        plant: Plant,
        books: PairBooks,
        etcd: Etcd,
        state_dir: Path,
        shared_folders: Sequence[Path],
        meaning: Callable[[], Meaning],
        application_uri: Callable[[], str],
    ) -> None:
        self._settings, self._name, self._other = settings, name, settings.other_than(name)
        self._plant, self._books, self._etcd = plant, books, etcd
        self._sight, self._compactor = Sight(self._other), Compactor(etcd)
        self._worker = worker = Worker("pair")
        self._follower = Follower(etcd, books, worker, state_dir)
        self._outlook = Outlook(
            settings, name, plant, books, self._sight, self._follower, application_uri
        )
        self._access = SharedAccess(etcd, worker, SharedFolders(shared_folders))
        self._chores = Chores(
            etcd, self._compactor, worker, self._sight, books, self._access, self._outlook, meaning
        )
        self._moves = Moves(
            name,
            self._other,
            books,
            self._sight,
            self._follower,
            self._access,
            self._outlook,
            partial(Writer, etcd, self._compactor),
        )
        self._deciding, self._wake = asyncio.Lock(), asyncio.Event()
        self._checked_since_trouble = False
        self._restored_lineage = ""
        self._started = clock.monotonic()
        books.on_trouble = self._commit_failed

    @property
    def status(self) -> str:
        return f"member {self._name} of the pair {self._settings.name}: {self._plant.role}"

    async def __aexit__(self, *_: object) -> None:
        if self._books.writer:
            entry = AuditEntry(time.time(), "stopped", detail=f"Member {self._name} hands over.")
            with suppress(RunError, TimeoutError):
                async with asyncio.timeout(_HAND_OVER_AT_STOP_WITHIN):
                    await self._hand_over(entry)
        with suppress(EtcdError, TimeoutError):
            async with asyncio.timeout(_FAREWELL_WITHIN):
                await self._chores.say_farewell()
        self._follower.stop()
        self._worker.close()

    async def run(self) -> None:
        chores, outlook = self._chores, self._outlook
        async with asyncio.TaskGroup() as group:
            for job in (self._watch, outlook.keep_publishing, *chores.jobs):
                group.create_task(job())
            if (mark := self._books.store.mark).promoted:
                await self._books.count_without_etcd(mark, Start())
            while True:
                self._wake.clear()
                async with self._deciding:
                    await self._look()
                outlook.has_followed = bool(self._follower.followed) and not outlook.trouble
                with suppress(TimeoutError):
                    async with asyncio.timeout(
                        _WHILE_ACTIVE_EVERY if self._books.writer else _LOOKED_AT_EVERY
                    ):
                        await self._wake.wait()

    def reconfigure(self) -> None:
        self._chores.reconfigure()

    # The operator's commands

    async def describe(self) -> str:
        return self._outlook.table()

    async def require_active(self) -> str:
        if why := self._plant.why_not_active:
            raise RunError(f"Nothing was changed. {why}")
        return ""

    async def switch(self, who: str) -> str:
        await self.require_active()
        await within(lambda: self._outlook.is_other_ready, TOLD_WITHIN)
        old, new = self._name, self._other
        async with self._deciding:
            await self.require_active()
            self._wake.set()
            await self._hand_over(AuditEntry(time.time(), "switched", "", "", who, old, new))
        sight, active = self._sight, PairRole.ACTIVE
        if await within(lambda: bool(sight.other and sight.other.role == active), _SWITCH_WITHIN):
            return f"Member {new} is active. Member {old} is the standby, and may be stopped."
        raise RunError(f"Member {new} has not taken over. See `rhogate pair status`, and its log.")

    async def promote(self, who: str) -> str:
        books = self._books
        async with self._deciding:
            may_have_fallen = await self._moves.promote(who)
        if not await books.save():
            raise RunError(f"It is done, but a restart would undo it. {books.disk_problem}")
        self._wake.set()
        return status.promoted(self._name, self._other, may_have_fallen=may_have_fallen)

    async def _hand_over(self, entry: AuditEntry) -> None:
        try:
            await self._read_board()
            if not self._outlook.is_other_ready:
                raise RunError(self._outlook.other_trouble)
            await self._access.give_at_once()
        except RunError as error:
            raise RunError(f"Nothing was changed. {error}") from None
        await self._books.hand_over(entry)

    # Looking at etcd

    async def _watch(self) -> None:
        """It only hurries the next look, so a watch that hangs loses nothing."""
        while True:
            if self._books.duty is not Duty.COUNTING:
                await self._etcd.watch(Keys.only(HEAD), self._head_changed)
            await asyncio.sleep(_LOOKED_AT_EVERY)

    def _head_changed(self) -> bool:
        self._wake.set()
        return self._books.duty is not Duty.COUNTING

    def _commit_failed(self, error: EtcdError) -> None:
        self._note_trouble(error)
        self._wake.set()

    def _note_trouble(self, error: EtcdError) -> None:
        self._outlook.trouble, self._checked_since_trouble = status.etcd_failed(error), False

    async def _look(self) -> None:
        try:
            if not await self._look_at_etcd():
                has_waited = clock.monotonic() - self._started > VALID_FOR
                if has_waited and not self._outlook.decision.move.prefers_etcd:
                    await self._moves.count_if_last_active()
        except RunError as error:
            self._outlook.trouble = str(error)
            self._follower.lose_place()

    async def _look_at_etcd(self) -> bool:
        # A commit may end while the board is on its way, and must not pass for a loss in etcd.
        serial = self._books.store.confirmed_serial
        try:
            await self._act(await self._read_board(), serial)
        except EtcdError as error:
            self._sight.lose()
            self._note_trouble(error)
            return False
        self._outlook.trouble = ""
        return True

    async def _read_board(self) -> Board:
        asked_at = clock.monotonic()
        board = await read_board(self._etcd)
        self._sight.take(board, asked_at, clock.monotonic())
        return board

    async def _act(self, board: Board, serial: int) -> None:
        head, now = board.head, clock.monotonic()
        if head and not self._checked_since_trouble:
            if await self._etcd.raft_index() < head.raft_index:
                self._restored_lineage = head.lineage
            self._checked_since_trouble = True
        if head:
            self._moves.give_way_to_a_twin(head)
        decision = self._outlook.decision = decide(
            self._outlook.presence().model_copy(update={"serial": serial}),
            self._sight.other,
            head,
            other_lives=self._sight.other_lives(now),
            restored=bool(head and head.lineage == self._restored_lineage),
            was_left=self._sight.was_head_left,
        )
        await self._moves.make(decision, board)
