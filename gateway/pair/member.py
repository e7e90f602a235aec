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
from pathlib import Path
from uuid import uuid4

from gateway import __version__
from gateway.common.worker import Worker
from gateway.core import clock
from gateway.core.adapters import Output
from gateway.core.errors import RunError
from gateway.core.pair import PairRole
from gateway.core.plant import Plant
from gateway.core.totals.records import AuditEntry
from gateway.core.totals.stops import Pause
from gateway.core.values import Instant
from gateway.pair import status
from gateway.pair.access import SharedAccess, SharedFolders
from gateway.pair.board import HEAD, Board, Bookmark, Head, read_board
from gateway.pair.books import VALID_FOR, Duty, PairBooks, Start
from gateway.pair.chores import Chores, Meaning
from gateway.pair.decision import Decision, Move, decide
from gateway.pair.etcd import Etcd, EtcdError, Keys
from gateway.pair.following import Follower
from gateway.pair.outlook import TOLD_WITHIN, Outlook
from gateway.pair.settings import PairSettings
from gateway.pair.sight import Sight
from gateway.pair.streams import Compactor, Writer
from gateway.pair.waiting import within
from gateway.store.pair_mark import PairMark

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
        self._run = self._outlook.run
        self._deciding, self._wake = asyncio.Lock(), asyncio.Event()
        self._led_with: Writer | None = None
        """The last hold on the head, if this member has counted ever since."""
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
        books, sight = self._books, self._sight
        async with self._deciding:
            board = sight.board if sight.is_current else None
            head = board.head if board else None
            if books.writer or books.store.mark.promoted:
                raise RunError(f"Nothing was changed. Member {self._name} is active already.")
            if head and head.run != self._run and not sight.is_head_silent(clock.monotonic()):
                raise RunError(
                    f"Nothing was changed. Member {head.member} is active. To let this one take "
                    "over, run `rhogate pair switch` there. To replace its totals, stop it first."
                )
            has_latest = bool(head and self._outlook.decision.move is Move.FOLLOW)
            if board and head and (has_latest or head.mass > books.store.mass):
                self._stand_by()
                await self._follower.take_what_etcd_has(board)
                await self._access.take_at_once()
            # Only one that has counted all along has all that the other may have counted.
            may_have_fallen = bool(books.store.mark.lineage) and not (has_latest or self._led_with)
            mark = self._new_generation()._replace(term=0, promoted=True)
            detail = f"Member {self._name} was promoted by {who}."
            pause = Pause(f"Member {self._other} was lost.")
            await books.count_without_etcd(mark, Start("promoted", detail, pause, may_have_fallen))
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
                if has_waited and self._outlook.decision.move is not Move.FOLLOW:
                    await self._count_if_last_active()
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
        books, head, now = self._books, board.head, clock.monotonic()
        if head and not self._checked_since_trouble:
            if await self._etcd.raft_index() < head.raft_index:
                self._restored_lineage = head.lineage
            self._checked_since_trouble = True
        if head and self._has_twin(head):
            books.store.set_mark(books.store.mark._replace(was_active=False))
            self._led_with = None
        decision = self._outlook.decision = decide(
            self._outlook.presence().model_copy(update={"serial": serial}),
            self._sight.other,
            head,
            other_lives=self._sight.other_lives(now),
            restored=bool(head and head.lineage == self._restored_lineage),
            was_left=self._sight.was_head_left,
        )
        if decision.move is not Move.FOLLOW:
            self._follower.stop()
        if decision.move is Move.FILL:
            await self._fill(board, decision.why)
        elif decision.move is Move.WAIT:
            books.writer = None
            await self._count_if_last_active()
        elif decision.move is Move.FOLLOW:
            await self._follow(board)
        elif not books.writer:
            await self._resume(board)

    def _has_twin(self, head: Head) -> bool:
        """A copy of this member's disk runs elsewhere. An older head is one of its own runs."""
        if not self._led_with or head.run == self._run:
            return False
        own = self._led_with.head
        return (head.lineage, head.term) == (own.lineage, own.term) and head.commit > own.commit

    # Leading

    async def _count_if_last_active(self) -> None:
        books = self._books
        if books.duty in (Duty.NONE, Duty.ENDED) and books.store.mark.was_active:
            await books.count_without_etcd(books.store.mark, None)

    async def _fill(self, board: Board, why: str) -> None:
        mark, old = self._books.store.mark, board.head
        if mark.term or not mark.was_active or (old and old.generation >= mark.generation):
            mark = self._new_generation()._replace(promoted=mark.promoted)
        mark = mark._replace(term=1)

        def head(serial: int) -> Head:
            return Head(
                generation=mark.generation,
                lineage=mark.lineage,
                term=mark.term,
                member=self._name,
                run=self._run,
                valid_for=VALID_FOR,
                serial=serial,
                bookmarks=(Bookmark(0, serial),),
            )

        await self._lead(board, mark, head, Start("etcd filled", f"By member {self._name}. {why}"))

    async def _resume(self, board: Board) -> None:
        assert board.head
        head = board.head.model_copy(update={"run": self._run})
        await self._lead(
            board, self._books.store.mark._replace(term=head.term), lambda _: head, None
        )

    async def _take_over(self, board: Board) -> None:
        old = board.head
        assert old
        head = old.model_copy(
            update={
                "term": old.term + 1,
                "member": self._name,
                "run": self._run,
                "released": False,
                "save": 0,
            }
        )
        cause = f"Member {old.member} {'handed over' if old.released else 'fell silent'}."
        pause = Pause(cause, self._sight.clock_ahead(Instant.now()), is_handover=old.released)
        detail = f"{cause} Member {self._name} is active, with rhogate {__version__}."
        mark = PairMark(head.generation, head.lineage, head.term, was_active=True)
        await self._access.take_at_once()
        await self._lead(board, mark, lambda _: head, Start("took over", detail, pause))

    async def _lead(
        self, board: Board, mark: PairMark, head: Callable[[int], Head], start: Start | None
    ) -> None:
        def new_writer(serial: int) -> Writer:
            return Writer(self._etcd, self._compactor, head(serial), board.packed_head)

        await self._books.lead(mark, new_writer, start)
        self._led_with, self._outlook.decision = self._books.writer, Decision(Move.RESUME)
        self._follower.stop()
        await self._books.save()

    def _new_generation(self) -> PairMark:
        board = self._sight.board
        known = [self._books.store.mark.generation]
        if board:
            known += [member.mark.generation for member in board.members.values()]
            known += [board.head.generation] if board.head else []
        return PairMark(max(known) + 1, uuid4().hex[:12], was_active=True)

    # Following

    def _stand_by(self) -> None:
        self._books.stand_by()
        self._led_with = None

    async def _follow(self, board: Board) -> None:
        head = board.head
        assert head
        self._stand_by()
        if not await self._follower.follow(board):
            return
        is_mine = head.run == self._run
        # One's own head that is not released is a takeover whose answer was lost.
        if is_mine != head.released or self._sight.is_head_silent(clock.monotonic()):
            await self._take_over(board)
