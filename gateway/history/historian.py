"""Records the plant's history, and answers questions about it. Polling never waits for its disk."""

import asyncio
import logging
import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self, TypeVar

from gateway.common.budget import CLIENTS_PART
from gateway.common.errnos import explained
from gateway.common.history import Excerpt, Trend
from gateway.common.spreadsheet import Row
from gateway.common.worker import Worker
from gateway.core.adapters import Output
from gateway.core.errors import RunError
from gateway.core.log_limit import StateLog
from gateway.core.plant import Plant
from gateway.core.values import Instant
from gateway.history.archive import Archive
from gateway.history.files import Files
from gateway.history.minutes import minute_rows
from gateway.history.reader import MeterHistory
from gateway.history.recorder import Batch, Recorder
from gateway.history.settings import HistorySettings

log = logging.getLogger(__name__)

T = TypeVar("T")

STOP_WITHIN = 2.0
READ_WITHIN = 20.0
_MOST_UNWRITTEN = 3
_MINUTES_AT_ONCE = 240
_LONGEST_REST = 2.0
_BYTES_PACKED_IN_A_SECOND = 3_000_000
_DELETING_NOTHING = HistorySettings(keep=math.inf, at_most=2**60)
"""For the last batch before `history: off`."""


class Historian(Output):
    """Start it after the store, which holds the lock on the state folder."""

    def __init__(
        self,
        state_dir: Path,
        plant: Plant,
        settings: Callable[[], HistorySettings | None],
        clock: Callable[[], Instant] = Instant.now,
        utc: Callable[[], float] = time.time,
    ) -> None:
        """`utc` is the same clock, for the path of each reading."""
        self.problem = ""
        self._plant, self._settings, self._clock = plant, settings, clock
        self._archive, self._files = Archive(state_dir, self._rest_from_packing), Files(state_dir)
        self._recorder = Recorder(plant, utc, self._queue)
        self._writer, self._reader = Worker("history"), Worker("history reads")
        self._unwritten: deque[Batch] = deque()
        self._renames: dict[str, str] = {}
        """Those that are not done yet, by the old name."""
        self._wake = asyncio.Event()
        self._writing = asyncio.Lock()
        self._log = StateLog(log, "")
        self._rested_at = 0.0
        self._stopping = threading.Event()
        self._faults: set[type] = set()

    @property
    def is_on(self) -> bool:
        return self._settings() is not None

    async def __aenter__(self) -> Self:
        self.reconfigure()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping.set()
        self._recorder.follow(self._recorder.names, self._clock(), on=False)
        try:
            async with asyncio.timeout(STOP_WITHIN):
                await self.write()
        except TimeoutError:
            log.warning("The last minute of the history may be lost: the disk did not answer")
        self._writer.close()
        self._reader.close()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_writing())
            while True:
                # On the full second, so that a batch is a minute of the clock.
                await asyncio.sleep(1.001 - self._clock().utc % 1)
                self.tick()

    def reconfigure(self) -> None:
        meters, recorded = self._plant.meters, self._recorder.names
        names = (meters.keys() ^ recorded) | self._plant.last_change.meters
        self._recorder.follow(names if self.is_on else recorded, self._clock(), on=self.is_on)
        for name in names & meters.keys():
            if former := meters[name].spec.formerly:
                self._renames[former] = name
        if not self.is_on:
            self.problem = ""
        self._wake.set()

    def tick(self) -> None:
        self._recorder.tick(self._clock())
        self._wake.set()

    async def write(self) -> None:
        """Write what is waiting, and see that the totals have their room."""
        async with self._writing:
            while self._unwritten:
                settings = self._settings() or _DELETING_NOTHING
                append = partial(self._archive.append, self._unwritten[0], settings)
                try:
                    self._set_problem(await self._attempt(append))
                finally:
                    # The thread sees it through, even if this is cancelled.
                    self._unwritten.popleft()
            for old, new in list(self._renames.items()):
                if not await self._attempt(partial(self._archive.rename, old, new)):
                    self._renames.pop(old, None)
            await self._attempt(self._archive.make_room)

    async def excerpt(
        self, meter: str, tag: str, start: int, end: int, *, enough: int, backwards: bool = False,
        bounds: bool = False,
    ) -> Excerpt:  # fmt: skip
        view = self._view(meter)
        return await self._read(
            lambda: view().excerpt(
                tag, start, end, enough=enough, backwards=backwards, bounds=bounds
            )
        )

    async def trend(
        self, meter: str, tags: Sequence[str], start: int, end: int, step: int
    ) -> Trend:
        view = self._view(meter)
        return await self._read(lambda: view().trend(tags, start, end, step))

    async def minutes(self, meter: str, start: int, end: int) -> AsyncGenerator[list[Row], None]:
        view = self._view(meter)
        rows = await self._read(lambda: minute_rows(view(), start, end, self._plant.calendar))
        while some := await self._read(lambda: list(islice(rows, _MINUTES_AT_ONCE))):
            yield some

    def _view(self, meter: str) -> Callable[[], MeterHistory]:
        """Takes what is in memory now. The reading thread adds the files."""
        unwritten = [
            batch._replace(parts={meter: batch.parts[meter]} if meter in batch.parts else {})
            for batch in (*self._unwritten, self._recorder.so_far(meter))
        ]

        def view() -> MeterHistory:
            self._files.look()
            return MeterHistory(self._files, meter, unwritten)

        return view

    async def _read(self, question: Callable[[], T]) -> T:
        def answer() -> T:
            # The thread shares the interpreter with the polling, so it rests as clients do.
            time.sleep(max(self._rested_at - time.monotonic(), 0))
            # By the clock, so that it rests longer on a computer that is short of CPU.
            began = time.monotonic()
            try:
                return question()
            finally:
                rest = min((time.monotonic() - began) * (1 / CLIENTS_PART - 1), _LONGEST_REST)
                self._rested_at = time.monotonic() + rest

        with suppress(TimeoutError):
            async with asyncio.timeout(READ_WITHIN):
                return await self._reader.do(answer)
        raise RunError(
            f"The history gave no answer within {READ_WITHIN:g} s. Check the disk of "
            f"{self._archive.folder}, or have clients ask for less."
        )

    def _rest_from_packing(self, size: int) -> None:
        """The thread shares the interpreter with the polling. It hurries only if it is behind."""
        if len(self._unwritten) == 1:
            self._stopping.wait(size / _BYTES_PACKED_IN_A_SECOND)

    def _queue(self, batch: Batch) -> None:
        if len(self._unwritten) < _MOST_UNWRITTEN:
            self._unwritten.append(batch)
        else:
            self._set_problem("The disk is too slow. Check it.")

    async def _keep_writing(self) -> None:
        while await self._wake.wait():
            self._wake.clear()
            await self.write()

    async def _attempt(self, work: Callable[[], object]) -> str:
        """Cause and remedy if it fails. A fault in the history must not stop the counting."""
        try:
            await self._writer.do(work)
        except (OSError, sqlite3.Error) as error:
            return explained(error, "Check the disk, and that this user may write there")
        except Exception as error:
            if type(error) not in self._faults:
                self._faults.add(type(error))
                log.exception("The history has failed. The tags are not affected. Report this:")
            return "A fault in rhogate. Report it, with the log."
        return ""

    def _set_problem(self, cause: str) -> None:
        self.problem = (
            cause and f"The history in {self._archive.folder} is not being written: {cause}"
        )
        level = logging.WARNING if cause else logging.INFO
        text = self.problem or "The history is being written again"
        self._log.note("The history", cause, level, text, self._clock().monotonic)
