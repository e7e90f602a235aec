"""The files in the state folder: their lock, their first check, and the backup."""

import errno
import os
import shlex
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from filelock import FileLock, Timeout

from gateway.core.errors import RunError
from gateway.core.totals.account import Account
from gateway.core.values import Instant
from gateway.store import schema
from gateway.store.reader import index_of, journal_of, reading

# Of a larger file only the totals are checked at once. Its history is checked with each backup.
_CHECKED_WHOLE_UP_TO = 50_000_000
_ROOM_FOR_SAVING = 10_000_000
_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR
_DRAFT = "totals-draft-"


class Saved(NamedTuple):
    accounts: dict[str, Account]
    settings: dict[str, str]
    backup_time: float | None
    """When the file was copied, if it is a backup that has just been restored."""


def is_damage(error: Exception) -> bool:
    """As against a full disk, a failing one, or a missing right."""
    # A spoiled name of a table or column gives the plain SQLITE_ERROR, and spoiled text no code.
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    return isinstance(error, sqlite3.Error) and code in _DAMAGE


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "totals.db"
        self.backup = path / "totals-backup.db"
        self._lock = FileLock(path / "lock", thread_local=False)

    def lock(self) -> None:
        with self.explaining():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=0)
            except Timeout:
                raise RunError(
                    f"Another rhogate is running with the state folder {self.path}. Stop it, "
                    "or give this one a state_dir of its own."
                ) from None

    def unlock(self) -> None:
        self._lock.release()

    def load(self, now: Instant) -> Saved:
        """Create, check or migrate the database. A file that is refused is left as it was."""
        with self.explaining():
            self._remove(_DRAFT)
            if not self.database.exists():
                if self.backup.exists() or journal_of(self.database).exists():
                    raise sqlite3.DatabaseError("it is missing")
                with self._drafting(self.database) as (_, draft):
                    schema.migrate(draft)
                    draft.execute("PRAGMA journal_mode = WAL")
            self._refuse_stray_journal()
            with reading(self.database) as reader:
                small = self.database.stat().st_size <= _CHECKED_WHOLE_UP_TO
                reader.check(*(() if small else ("totals", "standings", "settings")))
                outdated = reader.version < len(schema.MIGRATIONS)
            if outdated:
                with closing(sqlite3.connect(self.database, isolation_level=None)) as connection:
                    schema.migrate(connection)
            with reading(self.database) as reader:
                saved = Saved(reader.accounts(now), reader.settings(), reader.backup_time())
            backup = self._read_backup()
            if backup and saved.backup_time is None and _has_fallen(saved, backup):
                raise sqlite3.DatabaseError(
                    f"its totals are lower than those in {self.backup.name} (to use it all the "
                    "same, move that file away)"
                )
            return saved

    def back_up(self, now: Instant) -> None:
        """The last backup stays until a new one has passed every check."""
        if shutil.disk_usage(self.path).free < self.database.stat().st_size + _ROOM_FOR_SAVING:
            raise OSError(errno.ENOSPC, "the disk has no room for a copy")
        with self._drafting(self.backup) as (path, draft):
            with reading(self.database) as reader:
                reader.copy_to(draft)
            draft.execute("PRAGMA journal_mode = DELETE")
            draft.execute("INSERT INTO backup VALUES (?)", (now.utc,))
            with reading(path) as reader:
                reader.check()
                reader.accounts(now)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if is_damage(error):
                raise RunError(self.how_to_recover(error)) from None
            raise RunError(
                f"The totals in {self.path} cannot be opened: {error}. Check that the disk has "
                "room, and that this user may use the folder and the files in it."
            ) from None

    def how_to_recover(self, damage: object) -> str:
        def move_aside(*files: Path) -> str:
            names = " ".join(file.name for file in files if file.exists())
            return f'  mv {names} "$(mktemp -d damaged-XXXX)"' if names else ""

        files = self.database, journal_of(self.database), index_of(self.database)
        lines = [f"{self.database} cannot be used: {damage}. It has not been changed."]
        enter = f"  cd {shlex.quote(str(self.path))}"
        if backup := self._read_backup():
            taken = utc_text(backup.backup_time or self.backup.stat().st_mtime)
            lines += [
                f"To go on from the backup of {taken}, stop the gateway and run these commands. "
                "The totals then fall back to that time.",
                *(enter, move_aside(*files), f"  cp -p {self.backup.name} {self.database.name}"),
            ]
        else:
            lines += [
                "There is no usable backup here. If you keep one elsewhere, copy it in as "
                f"{self.database.name} after these commands; if not, every total starts from zero.",
                *(enter, move_aside(*files, self.backup)),
            ]
        return "\n".join(filter(None, [*lines, "Then start the gateway again."]))

    def _read_backup(self) -> Saved | None:
        try:
            with reading(self.backup) as reader:
                return Saved(reader.accounts(Instant.now()), {}, reader.backup_time())
        except (sqlite3.Error, OSError, RunError):
            return None

    def _refuse_stray_journal(self) -> None:
        """SQLite would delete the journal of an emptied file, and apply it to a restored one."""
        with self.database.open("rb") as file:
            # Database File Format, 1.3.3: byte 18 is 2 in a file that has a write-ahead log.
            has_own = file.read(19)[18:] == b"\x02"
        if not has_own and journal_of(self.database).exists():
            raise sqlite3.DatabaseError(f"{journal_of(self.database).name} does not belong to it")

    @contextmanager
    def _drafting(self, target: Path) -> Iterator[tuple[Path, sqlite3.Connection]]:
        """The target appears whole or not at all."""
        path = self.path / f"{_DRAFT}{uuid4().hex}"
        try:
            path.touch(mode=0o640)
            with closing(sqlite3.connect(path, isolation_level=None)) as draft:
                draft.execute(schema.SMALL_CACHE)
                yield path, draft
            path.replace(target)
        finally:
            self._remove(path.name)
        folder = os.open(self.path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def _remove(self, prefix: str) -> None:
        # Not glob(), which would cache a compiled pattern for each draft's name.
        for file in self.path.iterdir():
            if file.name.startswith(prefix):
                file.unlink(missing_ok=True)


def _has_fallen(saved: Saved, backup: Saved) -> bool:
    """As when the journal was lost, or an old copy was put in the file's place."""
    masses = {name: account.totals.mass for name, account in saved.accounts.items()}
    return any(masses.get(name, 0) < old.totals.mass for name, old in backup.accounts.items())


def utc_text(utc: float) -> str:
    return f"{datetime.fromtimestamp(utc, UTC):%Y-%m-%d %H:%M:%S} UTC"
