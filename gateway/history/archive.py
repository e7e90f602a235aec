"""Writes the history's files, and deletes the oldest.

1. Age is counted in recorded time, so a wrong clock deletes nothing.
2. The disk keeps a reserve for the totals. To keep it, history deletes itself, oldest first.
3. A file that cannot be read is renamed to `.damaged`, and is the first to go when room is needed.
"""

import errno
import logging
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from gateway.common.sqlite_errors import is_damage
from gateway.core import clock
from gateway.core.log_limit import StateLog
from gateway.history import segment
from gateway.history.recorder import Batch
from gateway.history.segment import NewerFormat, files_in, number_of, opened
from gateway.history.settings import FILES, FOLDER, HistorySettings

log = logging.getLogger(__name__)

_RESERVE_SHARE, _LEAST_RESERVE, _MOST_RESERVE = 0.05, 2 * 10**6, 200 * 10**6
# A backup of the totals is made beside the old one, and a repair beside the damaged files.
_COPIES_OF_TOTALS = 2
_SET_ASIDE = ".damaged"


class Archive:
    """Used by one thread. Its methods may raise OSError and sqlite3.Error."""

    def __init__(self, state_dir: Path, rest: Callable[[int], None] = lambda _: None) -> None:
        """See `Segment.append` for `rest`."""
        self._rest = rest
        self.folder = state_dir / FOLDER
        self._state_dir = state_dir
        self._recorded: dict[Path, int | None] = {}
        """How much time each file holds. None if it cannot be used, though it is not damaged."""
        self._failed_in: Path | None = None
        """The file in which a write failed. The next batch starts a new one."""
        self._room_log = StateLog(log)

    def append(self, batch: Batch, settings: HistorySettings) -> None:
        # Packing at least halves the readings. A new file and SQLite's journal take the rest.
        needed = sum(len(part.rows) // 2 + 1000 for part in batch.parts.values()) + 300_000
        if not self.make_room(needed):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._look_at_new_files()
        path = self._open_file(settings)
        if not (path and self._append_unless_damaged(path, batch)):
            path = self._new_file(batch)
            self._append_unless_damaged(path, batch)
        self._delete_old(settings)

    def make_room(self, needed: int = 0) -> bool:
        """Delete files until the reserve is free, and `needed` more. Say if that was enough."""
        totals = sum(map(_size, self._state_dir.glob("totals*.db")))
        # The folder may be on a disk of its own.
        disk = shutil.disk_usage(self.folder if self.folder.exists() else self._state_dir)
        reserve = min(max(disk.total * _RESERVE_SHARE, _LEAST_RESERVE), _MOST_RESERVE)
        lacking = needed + reserve + _COPIES_OF_TOTALS * totals - disk.free
        for path in self._in_order_of_deletion() if lacking > 0 else ():
            # Some file systems show the room as free only later.
            lacking -= _size(path)
            self._delete(path)
            text = (
                f"The disk of {self.folder} is nearly full, so the oldest history is deleted to "
                "keep room for the totals. Free some space, or lower history.at_most"
            )
            now = clock.monotonic()
            self._room_log.note("The history", now // 3600, logging.WARNING, text, now)
            if lacking <= 0:
                break
        return lacking <= 0

    def rename(self, old: str, new: str) -> None:
        """As with the totals, two meters that ran at the same time stay apart."""
        self._look_at_new_files()
        holding = []
        for path in [path for path, recorded in self._recorded.items() if recorded is not None]:
            with self._setting_aside(path), opened(path) as file:
                if file.ran_together(old, new):
                    return
                holding += [path] if old in file.names() else []
        for path in holding:
            with self._setting_aside(path), opened(path) as file:
                file.rename(old, new)
        if holding:
            log.info('%s takes over the history of "%s"', new, old)

    def _look_at_new_files(self) -> None:
        present = [path for path in files_in(self.folder) if path.suffix != _SET_ASIDE]
        self._recorded = {path: self._recorded[path] for path in present if path in self._recorded}
        for path in sorted(set(present) - self._recorded.keys()):
            try:
                with self._setting_aside(path), opened(path) as file:
                    self._recorded[path] = file.recorded()
            except (NewerFormat, sqlite3.Error) as error:
                log.warning(
                    "%s is left as it is: %s. It is deleted when room is needed", path, error
                )
                self._recorded[path] = None

    def _open_file(self, settings: HistorySettings) -> Path | None:
        """The newest, unless it has had its share."""
        path = max(self._recorded, default=None)
        recorded = self._recorded[path] if path else None
        if not path or path == self._failed_in or recorded is None:
            return None
        has_room = (
            recorded < settings.keep * 1000 / FILES and _size(path) < settings.at_most / FILES
        )
        return path if has_room else None

    def _new_file(self, batch: Batch) -> Path:
        self.folder.mkdir(mode=0o750, exist_ok=True)
        number = max(map(number_of, files_in(self.folder)), default=0) + 1
        day = datetime.fromtimestamp(batch.start / 1000, UTC)
        path = self.folder / f"{number:08}-{day:%Y-%m-%d}.db"
        try:
            segment.create(path)
        except sqlite3.Error:
            self._delete(path)
            raise
        self._recorded[path] = 0
        return path

    def _append_unless_damaged(self, path: Path, batch: Batch) -> bool:
        self._failed_in = path
        with self._setting_aside(path), opened(path) as file:
            file.append(batch, self._rest)
            self._failed_in = None
            self._recorded[path] = (self._recorded[path] or 0) + batch.end - batch.start
        return path in self._recorded

    def _delete_old(self, settings: HistorySettings) -> None:
        newer = 0
        for path in reversed(files_in(self.folder)):
            if newer >= settings.keep * 1000:
                self._delete(path)
            newer += self._recorded.get(path) or 0
        sizes = {path: _size(path) for path in self._in_order_of_deletion()}
        while len(sizes) > 1 and sum(sizes.values()) > settings.at_most:
            self._delete(path := next(iter(sizes)))
            del sizes[path]

    def _in_order_of_deletion(self) -> list[Path]:
        return sorted(files_in(self.folder), key=lambda path: path.suffix != _SET_ASIDE)

    def _delete(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        _journal_of(path).unlink(missing_ok=True)
        self._recorded.pop(path, None)

    @contextmanager
    def _setting_aside(self, path: Path) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if not is_damage(error):
                raise
            aside = path.rename(path.with_suffix(_SET_ASIDE))
            _journal_of(path).unlink(missing_ok=True)
            self._recorded.pop(path, None)
            message = "%s is damaged: %s. It is set aside as %s, and its time shows as not recorded"
            log.warning(message, path, error, aside.name)


def _journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0
