"""Writes `totals.db`, and makes it anew when it is lost."""

import logging
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain

from gateway.core.totals.gaps import Gap
from gateway.core.totals.membership import Membership
from gateway.core.totals.records import AuditEntry, Rename, Setting
from gateway.core.totals.spans import Adjustment, Correction, Span
from gateway.store import schema, span_rows
from gateway.store.encoding import Numbered, StoredAccount, pack_membership
from gateway.store.folder import Identity, StateFolder, drafting_database, identity_of
from gateway.store.opening import index_of, wal_of
from gateway.store.reader import Reader

log = logging.getLogger(__name__)

# A thread must win the interpreter lock back after each statement, which takes 5 ms when the
# event loop is busy. So rows go many to a statement.
_ROWS_AT_ONCE = 250

_TOTALS = ", ".join(span_rows.TOTALS)
_INSERT_SPAN = "INSERT OR IGNORE INTO periods (meter, kind, {})".format(
    ", ".join(f'"{column}"' for column in span_rows.COLUMNS)
)

Row = tuple[object, ...]
Fill = Callable[[sqlite3.Connection], None]


class Database:
    """Used by one thread at a time. It connects when first needed, since that takes disk space."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._paths = folder.database, wal_of(folder.database)
        self._index = index_of(folder.database)
        self._connection: sqlite3.Connection | None = None
        self._remember_files()

    def was_lost(self) -> bool:
        """SQLite would carry on writing to files that someone has deleted, cut or overwritten."""
        if not self._connection:
            return not self._folder.database.exists()
        index, known = identity_of(self._index), self._known_index
        if not (index and known and index[:2] == known[:2]):
            return True
        if index[2] < known[2]:
            # It is mapped into memory, so the next use would end the process with SIGBUS.
            os.truncate(self._index, known[2])
            return True
        return [*map(identity_of, self._paths)] != self._known

    def write(
        self,
        records: Sequence[Numbered],
        accounts: Mapping[str, StoredAccount | None],
        serial: int,
        *,
        complete: bool,
    ) -> None:
        try:
            with self._connection or self._connect() as connection:
                connection.execute("BEGIN IMMEDIATE")
                # A commit that seemed to fail may have reached the disk.
                written = Reader(connection).progress()[0]
                connection.execute("DELETE FROM backup WHERE 1")
                schema.set_progress(connection, serial, complete)
                _write(connection, (r for r in records if r.serial > written), accounts)
        finally:
            self._remember_files()

    def copy_open_file(self, target: sqlite3.Connection) -> None:
        """A file that was deleted can still be read through the connection that has it open."""
        if not self._connection:
            raise FileNotFoundError("it was not open")
        self._connection.backup(target)

    def replace(self, fill: Fill, least_serial: int) -> tuple[int, str]:
        """Return the new file's last serial, and the folder in which the old files are kept."""
        with drafting_database(self._folder.database) as (draft, _):
            fill(draft)
            schema.migrate(draft)
            serial = Reader(draft).progress()[0]
            if serial < least_serial:
                raise sqlite3.DatabaseError("it lacks records")
            Reader(draft).check()
            schema.set_progress(draft, serial, complete=False)
            draft.execute("PRAGMA journal_mode = WAL")
            # This comes first, or closing would let SQLite change the old files.
            kept_in = self._folder.set_database_aside()
            self.close()
        return serial, kept_in

    def close(self) -> None:
        if self._connection:
            with suppress(sqlite3.Error):
                self._connection.close()
        self._connection = None

    def _remember_files(self) -> None:
        self._known: list[Identity] = [*map(identity_of, self._paths)]
        self._known_index = identity_of(self._index)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self._folder.database.absolute().as_uri()}?mode=rw",
            uri=True,
            timeout=1,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=16,
        )
        try:
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                # A page that was spilled before the commit might have to be written twice.
                "PRAGMA journal_size_limit = 8000000; PRAGMA cache_spill = 0;"
                f"{schema.USE_OF_MEMORY}"
            )
            if 0 < (version := schema.version_of(connection)) < len(schema.MIGRATIONS):
                message = "Converting %s from schema %d. Older releases cannot open it afterwards"
                log.info(message, self._folder.database, version)
            schema.migrate(connection)
        except (sqlite3.Error, OSError):
            connection.close()
            raise
        self._connection = connection
        return connection


def _write(
    connection: sqlite3.Connection,
    records: Iterable[Numbered],
    accounts: Mapping[str, StoredAccount | None],
) -> None:
    tables: dict[str, list[Row]] = defaultdict(list)
    for numbered in records:
        statement, row = _row(*numbered)
        tables[statement].append(row)
        if isinstance(numbered.record, Rename):
            _insert(connection, tables)
            _rename(connection, numbered.record.old, numbered.meter, numbered.serial)
    for meter, account in accounts.items():
        if account:
            tables["REPLACE INTO accounts"].append((meter, account.pack()))
        else:
            connection.execute("DELETE FROM accounts WHERE meter = ?", (meter,))
    _insert(connection, tables)


def _row(serial: int, meter: str, record: object) -> tuple[str, Row]:
    match record:
        case Span(kind):
            return _INSERT_SPAN, (meter, kind.value, *span_rows.row_of(record))
        case Correction():
            columns = _quoted(Correction._fields)
            return f"REPLACE INTO corrections (serial, meter, {columns})", (serial, meter, *record)
        case Adjustment(kind, start, end, amounts):
            statement = f'REPLACE INTO adjustments (meter, kind, serial, start, "end", {_TOTALS})'
            return statement, (
                meter,
                kind.value,
                serial,
                start,
                end,
                *span_rows.stored_totals(amounts),
            )
        case Gap():
            return f"REPLACE INTO gaps (meter, {_quoted(Gap._fields)})", (meter, *record)
        case AuditEntry():
            columns = _quoted(AuditEntry._fields)
            return f"INSERT OR IGNORE INTO audit (id, {columns})", (serial, *record)
        case Setting():
            return "REPLACE INTO settings", record
        case Membership(balance):
            return "REPLACE INTO balances", (balance, pack_membership(record))
        case Rename(old):
            return "REPLACE INTO renames", (serial, old, meter)
    raise TypeError(record)


def _quoted(columns: Iterable[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)


def _insert(connection: sqlite3.Connection, tables: dict[str, list[Row]]) -> None:
    for statement, rows in tables.items():
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            connection.execute(f"{statement} VALUES {places}", [*chain(*some)])
    tables.clear()


def _rename(connection: sqlite3.Connection, old: str, new: str, serial: int) -> None:
    for table in ("periods", "adjustments", "corrections", "gaps"):
        connection.execute(f"UPDATE OR IGNORE {table} SET meter = ? WHERE meter = ?", (new, old))
    # Where both names have closed the same period, the old one's figure becomes an adjustment.
    connection.execute(
        f'INSERT INTO adjustments (meter, kind, serial, start, "end", {_TOTALS})'
        f' SELECT ?, kind, ?, start, "end", {_TOTALS} FROM periods WHERE meter = ?',
        (new, serial, old),
    )
    for table in ("periods", "accounts"):
        connection.execute(f"DELETE FROM {table} WHERE meter = ?", (old,))
