"""Makes `totals-backup.db`, and says when that is due."""

import errno
import logging
import shutil
import sqlite3

from gateway.common.sqlite_errors import is_damage
from gateway.core.errors import RunError
from gateway.store import schema
from gateway.store.folder import (
    CHECKED_WHOLE_UP_TO,
    Identity,
    StateFolder,
    drafting_database,
    identity_of,
)
from gateway.store.opening import reading
from gateway.store.reader import Reader
from gateway.store.store import Store

log = logging.getLogger(__name__)

# A backup copies the whole file, so a larger one is copied less often, to spare the disk.
_SHORTEST_WAIT, _LONGEST_WAIT = 60.0, 3 * 86_400.0
_BYTES_PER_SECOND = 2000
# The records that the backup lacks fill the memory. This many bytes of them call for a new one.
_SHARE_IN_RECORDS, _FEWEST_IN_RECORDS, _MOST_IN_RECORDS = 1 / 64, 250_000, 8_000_000
_QUICK_UP_TO = 1_200_000
_ROOM_FOR_SAVING = 10_000_000


class Backups:
    def __init__(self, folder: StateFolder, store: Store) -> None:
        self._folder = folder
        self._store = store
        self._problem = ""
        self._checked: Identity = None
        """The backup that `Store.backup_serial` was taken from."""
        self._copied_at_save = -1
        self._taken_at = self._failed_at = 0.0

    def is_due(self, utc: float) -> bool:
        """The time counts from the backup's own date, so a restart makes no extra copy."""
        size = self._size()
        interval = min(max(size / _BYTES_PER_SECOND, _SHORTEST_WAIT), _LONGEST_WAIT)
        if self._problem and 0 <= utc - self._failed_at < min(interval, 3600):
            return False
        try:
            self._check_if_changed()
        except (sqlite3.Error, OSError, RunError):
            self._store.backup_serial = 0
            return True
        store = self._store
        enough = min(max(size * _SHARE_IN_RECORDS, _FEWEST_IN_RECORDS), _MOST_IN_RECORDS)
        if store.bytes_of_records > enough or store.backup_serial < store.position.holds_after:
            return True
        is_young = 0 <= utc - self._taken_at < interval
        return not is_young and store.position.save != self._copied_at_save

    def renew_if_quick(self, utc: float) -> None:
        if self._size() <= _QUICK_UP_TO:
            self.renew(utc)

    def renew(self, utc: float) -> None:
        """The last backup stays until a new one has passed every check."""
        folder, store, problem = self._folder, self._store, ""
        save = store.position.save
        try:
            store.backup_serial, self._copied_at_save = self._copy(utc), save
            self._checked, store.bytes_of_records = identity_of(folder.backup), 0
            self._taken_at = utc
        except (sqlite3.Error, OSError, RunError) as error:
            if is_damage(error):
                store.database_fault = str(error)
            self._failed_at = utc
            problem = f"The backup cannot be renewed: {error}. Check the disk of {folder.path}."
        if problem and problem != self._problem:
            log.error("%s", problem)
        elif self._problem and not problem:
            log.info("The backup is renewed again")
        self._problem = problem

    def _check_if_changed(self) -> None:
        """As at the start, or when someone else has written to it."""
        path = self._folder.backup
        identity = identity_of(path)
        if not identity or identity != self._checked:
            with reading(path) as reader:
                serial = _checked_serial(reader, path.stat().st_size)
                self._taken_at = reader.backup_time() or 0.0
                # Schema 1 numbered only the audit log, so its serial says nothing of the periods.
                if reader.version < len(schema.MIGRATIONS) or serial > self._store.position.serial:
                    raise sqlite3.DatabaseError("it is not a copy of this database")
            self._store.backup_serial, self._checked = serial, identity

    def _copy(self, utc: float) -> int:
        """Return the serial of its last record."""
        folder, size = self._folder, self._size()
        least = self._store.position.holds_after
        if shutil.disk_usage(folder.path).free < size + _ROOM_FOR_SAVING:
            raise OSError(errno.ENOSPC, "the disk has no room for a copy")
        with drafting_database(folder.backup) as (draft, flush):
            with reading(folder.database) as reader:
                # One flush of gigabytes could keep the journals' flushes waiting on a slow disk.
                reader.copy_to(draft, flush)
            draft.execute("PRAGMA journal_mode = DELETE")
            draft.execute("INSERT INTO backup VALUES (?)", (utc,))
            copy = Reader(draft)
            if size > CHECKED_WHOLE_UP_TO:
                copy.check()
            serial = _checked_serial(copy, size)
            if serial < least:
                raise sqlite3.DatabaseError("it has lost its latest records")
        return serial

    def _size(self) -> int:
        try:
            return self._folder.database.stat().st_size
        except OSError:
            return 0


def _checked_serial(reader: Reader, size: int) -> int:
    if size <= CHECKED_WHOLE_UP_TO:
        reader.check()
        reader.check_rows()
    reader.accounts()
    reader.memberships()
    return reader.progress()[0]
