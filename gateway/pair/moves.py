"""Carries out what a member has decided: to lead, to follow or to wait."""

from collections.abc import Callable
from uuid import uuid4

from gateway import __version__
from gateway.core import clock
from gateway.core.errors import RunError
from gateway.core.totals.stops import Pause
from gateway.core.values import Instant
from gateway.pair.access import SharedAccess
from gateway.pair.board import Board, Bookmark, Head
from gateway.pair.books import VALID_FOR, PairBooks, Start
from gateway.pair.decision import Decision, Move
from gateway.pair.following import Follower
from gateway.pair.outlook import Outlook
from gateway.pair.sight import Sight
from gateway.pair.standby_books import Duty
from gateway.pair.streams import Writer
from gateway.store.pair_mark import PairMark


class Moves:
    """Make one at a time. `new_writer` takes the head to write, and the one that etcd has."""

    def __init__(
        self,
        name: str,
        other: str,
        books: PairBooks,
        sight: Sight,
        follower: Follower,
        access: SharedAccess,
        outlook: Outlook,
        new_writer: Callable[[Head, bytes | None], Writer],
    ) -> None:
        self._name, self._other, self._run = name, other, outlook.run
        self._books, self._sight, self._follower = books, sight, follower
        self._access, self._outlook, self._new_writer = access, outlook, new_writer
        self._led_with: Writer | None = None
        """The last hold on the head, if this member has counted ever since."""

    async def make(self, decision: Decision, board: Board) -> None:
        books = self._books
        if decision.move is not Move.FOLLOW:
            self._follower.stop()
        if decision.move is Move.FILL:
            await self._fill(board, decision.why)
        elif decision.move is Move.WAIT:
            books.writer = None
            await self.count_if_last_active()
        elif decision.move is Move.STAND_BY:
            self._stand_by()
        elif decision.move is Move.FOLLOW:
            await self._follow(board)
        elif not books.writer:
            await self._resume(board)

    async def promote(self, who: str) -> bool:
        """Return whether clients may have read higher totals. May raise RunError."""
        books, sight = self._books, self._sight
        board = sight.board if sight.is_current else None
        head = board.head if board else None
        if books.writer or books.store.mark.promoted:
            raise RunError(f"Nothing was changed. Member {self._name} is active already.")
        if head and head.run != self._run and not sight.is_head_silent(clock.monotonic()):
            raise RunError(
                f"Nothing was changed. Member {head.member} is active. To let this one take "
                "over, run `rhogate pair switch` there. To replace its totals, stop it first."
            )
        move = self._outlook.decision.move
        has_latest = bool(head and move is Move.FOLLOW)
        if board and head and (move.prefers_etcd or head.mass > books.store.mass):
            self._stand_by()
            await self._follower.take_what_etcd_has(board)
            await self._access.take_at_once()
        # Only one that has counted all along has all that the other may have counted.
        may_have_fallen = bool(books.store.mark.lineage) and not (has_latest or self._led_with)
        mark = self._new_generation()._replace(term=0, promoted=True)
        detail = f"Member {self._name} was promoted by {who}."
        pause = Pause(f"Member {self._other} was lost.")
        await books.count_without_etcd(mark, Start("promoted", detail, pause, may_have_fallen))
        return may_have_fallen

    def give_way_to_a_twin(self, head: Head) -> None:
        if self._has_twin(head):
            self._books.store.set_mark(self._books.store.mark._replace(was_active=False))
            self._led_with = None

    async def count_if_last_active(self) -> None:
        books = self._books
        if books.duty in (Duty.NONE, Duty.ENDED) and books.store.mark.was_active:
            await books.count_without_etcd(books.store.mark, None)

    def _has_twin(self, head: Head) -> bool:
        """A copy of this member's disk runs elsewhere. An older head is one of its own runs."""
        if not self._led_with or head.run == self._run:
            return False
        own = self._led_with.head
        return (head.lineage, head.term) == (own.lineage, own.term) and head.commit > own.commit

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
            return self._new_writer(head(serial), board.packed_head)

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

    def _stand_by(self) -> None:
        self._books.stand_by()
        self._led_with = None
