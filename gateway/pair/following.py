"""Keeps the standby's folder up to etcd."""

import asyncio
import logging
from pathlib import Path

from gateway.common import files
from gateway.common.errnos import explained
from gateway.common.worker import Worker
from gateway.core.errors import RunError
from gateway.pair import copying
from gateway.pair.board import Board, Head
from gateway.pair.etcd import Etcd
from gateway.pair.standby_books import Duty, StandbyBooks
from gateway.pair.streams import Reader

log = logging.getLogger(__name__)


class Follower:
    def __init__(self, etcd: Etcd, books: StandbyBooks, worker: Worker, state_dir: Path) -> None:
        self.followed: bytes | None = None
        """The head that the folder holds."""
        self._etcd, self._books, self._worker = etcd, books, worker
        self._reader = Reader(etcd)
        self._copy_path = state_dir / f"{files.DRAFT_PREFIX}copy.db"
        self._copying: tuple[str, asyncio.Task[None]] | None = None
        """The lineage whose database is on its way, and the task that fetches it."""

    @property
    def is_copying(self) -> bool:
        return self._copying is not None

    async def follow(self, board: Board) -> bool:
        """Say whether the folder now holds all that this head stands for."""
        books, head = self._books, board.head
        assert head
        await books.get_ready_to_follow()
        if books.needs_copy(head) and not await self._has_copied(head):
            self.followed = None
            return False
        if board.packed_head != self.followed:
            await self._write_down(board)
        return True

    async def take_what_etcd_has(self, board: Board) -> None:
        """Even with no copy of the older records."""
        assert board.head
        self.stop()
        await self._books.get_ready_to_follow()
        if self._books.store.mark.lineage != board.head.lineage:
            await self._books.replace_folder(board.head, None)
        await self._write_down(board)

    def lose_place(self) -> None:
        self.followed, self._reader = None, Reader(self._etcd)

    def stop(self) -> None:
        self._stop_copying()
        self.lose_place()

    async def _write_down(self, board: Board) -> None:
        books, head, self.followed = self._books, board.head, None
        assert head
        if books.duty is not Duty.FOLLOWING:
            self.lose_place()
        serial = max(books.store.confirmed_serial, head.bookmarks[0].after_serial)
        await books.follow(head, *await self._reader.read(board, serial))
        self.followed = board.packed_head

    async def _has_copied(self, head: Head) -> bool:
        if self._copying and self._copying[0] != head.lineage:
            self._stop_copying()
        if not self._copying:
            log.info("Fetching the older records from member %s", head.member)
            fetch = copying.receive(self._etcd, self._worker, self._copy_path)
            self._copying = head.lineage, asyncio.create_task(fetch)
        task = self._copying[1]
        if not task.done():
            return False
        self._copying = None
        try:
            task.result()
        except OSError as error:
            cause = explained(error, "Check that the disk has room for the whole database")
            raise RunError(f"The older records cannot be saved: {cause}") from None
        await self._books.replace_folder(head, self._copy_path)
        return not self._books.needs_copy(head)

    def _stop_copying(self) -> None:
        if self._copying:
            self._copying[1].cancel()
        self._copying = None
