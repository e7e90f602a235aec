"""The files in the state folder, and its lock."""

import logging
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from gateway.common import files
from gateway.common.errnos import explained
from gateway.common.sqlite_errors import is_damage
from gateway.core.errors import RunError
from gateway.store import schema
from gateway.store.opening import index_of, wal_of

log = logging.getLogger(__name__)

# Of a larger database only the totals are checked at the start. Each backup checks its other pages.
CHECKED_WHOLE_UP_TO = 50_000_000
# The second is what 0.1.0 left behind when it was killed during a backup.
_DRAFTS = files.DRAFT_PREFIX, "totals-draft-"

Identity = tuple[int, int, int, int] | None


class FolderInUse(RunError):
    """A gateway runs on the state folder."""


def identity_of(path: Path) -> Identity:
    """Changes when the file is written, cut, replaced or deleted."""
    try:
        file = path.stat()
    except FileNotFoundError:
        return None
    return file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "totals.db"
        self.backup = path / "totals-backup.db"
        self.journals = path / "totals-1.journal", path / "totals-2.journal"
        self._lock = FileLock(path / "lock", thread_local=False)
        self._locked_file: os.stat_result | None = None

    @property
    def files_of_totals(self) -> list[Path]:
        """Those that exist."""
        return [
            path for path in (*self._database_files, self.backup, *self.journals) if path.exists()
        ]

    def lock(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise FolderInUse(
                f"Another rhogate is running with the state folder {self.path}. Stop it, "
                "or give this one a state_dir of its own."
            ) from None
        self._locked_file = Path(self._lock.lock_file).stat()
        # A lock file that root has made would shut the gateway out.
        if os.geteuid() == 0:
            owner = self.path.stat()
            os.chown(self._lock.lock_file, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def keep_locked(self) -> None:
        """Make the folder and its lock again, if they were deleted."""
        with suppress(FileNotFoundError):
            now = Path(self._lock.lock_file).stat()
            if self._locked_file and os.path.samestat(self._locked_file, now):
                return
        log.error(
            "The state folder %s, or its lock, was deleted. The totals are written anew from "
            "memory. If the folder opcua is gone too, restore the trusted certificates and the "
            "users from your backup",
            self.path,
        )
        self.unlock()
        self.lock()

    def unlock(self) -> None:
        self._locked_file = None
        self._lock.release()

    def remove_drafts(self) -> None:
        for file in self.path.iterdir():
            if file.name.startswith(_DRAFTS):
                file.unlink(missing_ok=True)

    def set_database_aside(self) -> str:
        """Return the name of the folder that it went to; empty if there was nothing to keep."""
        index_of(self.database).unlink(missing_ok=True)
        present = [path for path in self._database_files if path.exists()]
        if not present:
            return ""
        aside = Path(tempfile.mkdtemp(prefix="damaged-", dir=self.path))
        # The database first: without its WAL it would pass for a whole but older one.
        for path in present:
            path.rename(aside / path.name)
        return aside.name

    def set_totals_aside(self) -> str:
        """Return the name of the folder that they went to; empty if there were none."""
        present = self.files_of_totals
        if not present:
            return ""
        aside = Path(tempfile.mkdtemp(prefix="replaced-", dir=self.path))
        # The journals first: with no database beside them, they would pass for a whole folder.
        for path in sorted(present, key=lambda path: path not in self.journals):
            path.rename(aside / path.name)
        return aside.name

    @contextmanager
    def explaining(self, *, but: tuple[int, ...] = ()) -> Iterator[None]:
        """`but` are the error numbers that cannot come from this folder."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if isinstance(error, OSError) and error.errno in but:
                raise
            if is_damage(error):
                raise RunError(
                    f"{self.database} is damaged: {error}. The gateway repairs it when it next "
                    f"makes a backup, within three days. A file of up to "
                    f"{CHECKED_WHOLE_UP_TO / 1e6:.0f} MB is repaired at once by a restart."
                ) from None
            remedy = (
                "Check that the disk has room, and that this user may use the folder and the "
                "files in it"
            )
            raise RunError(
                f"The totals in {self.path} cannot be opened: {explained(error, remedy)}"
            ) from None

    @property
    def _database_files(self) -> tuple[Path, ...]:
        return self.database, wal_of(self.database), index_of(self.database)


@contextmanager
def drafting_database(target: Path) -> Iterator[tuple[sqlite3.Connection, Callable[[], None]]]:
    """Give an empty database, and a function that flushes what has been written to its file."""
    with (
        files.drafting(target, files.FOR_GROUP) as draft,
        closing(sqlite3.connect(draft.name, isolation_level=None)) as connection,
    ):
        connection.executescript(schema.USE_OF_MEMORY)
        yield connection, partial(os.fdatasync, draft.fileno())


def utc_text(utc: float) -> str:
    return f"{datetime.fromtimestamp(utc, UTC):%Y-%m-%d %H:%M:%S} UTC"
