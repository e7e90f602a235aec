"""Saves a batch of changes in one transaction."""

import errno
import os
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from gateway.core.totals.account import Account, Standing
from gateway.core.totals.records import AuditEntry, Gap, PeriodTotal, Record
from gateway.store import records, schema

# A thread must win the interpreter lock back after each statement, which takes 5 ms when the
# event loop is busy. So rows go many to a statement.
_ROWS_AT_ONCE = 250


@dataclass
class Batch:
    accounts: dict[str, Account] = field(default_factory=dict)
    standings: dict[str, Standing] = field(default_factory=dict)
    records: list[tuple[str, Record]] = field(default_factory=list)
    settings: dict[str, str | None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.accounts or self.records or self.settings)


class Writer:
    """Used by one thread at a time. It connects when first needed, since that takes disk space."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.stat()
        self._connection: sqlite3.Connection | None = None

    def write(self, batch: Batch) -> None:
        # SQLite would carry on writing to a file that has been deleted.
        if not os.path.samestat(self._file, self._path.stat()):
            raise OSError(errno.ESTALE, "the file has been replaced")
        periods = [(m, r.kind.value, *r[1:-1]) for m, r in batch.records if type(r) is PeriodTotal]
        rows: dict[str, Sequence[tuple[object, ...]]] = {
            "REPLACE INTO totals": [(m, records.pack_totals(a)) for m, a in batch.accounts.items()],
            "REPLACE INTO standings": [
                (meter, records.pack_standing(new)) for meter, new in batch.standings.items()
            ],
            "REPLACE INTO settings": list(batch.settings.items()),
            # A commit that was reported as failed may have reached the disk all the same.
            "INSERT OR IGNORE INTO periods": periods,
            "REPLACE INTO gaps": [(m, *r) for m, r in batch.records if type(r) is Gap],
            "INSERT INTO audit": [(None, *r) for _, r in batch.records if type(r) is AuditEntry],
        }
        with self._connection or self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            connection.execute("DELETE FROM backup WHERE 1")
            for statement, table in rows.items():
                for first in range(0, len(table), _ROWS_AT_ONCE):
                    some = table[first : first + _ROWS_AT_ONCE]
                    places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
                    connection.execute(f"{statement} VALUES {places}", [*chain(*some)])

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path,
            timeout=1,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=16,
        )
        try:
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                # A page that was spilled before the commit might have to be written twice.
                f"PRAGMA journal_size_limit = 8000000; PRAGMA cache_spill = 0; {schema.SMALL_CACHE}"
            )
        except sqlite3.Error:
            connection.close()
            raise
        self._connection = connection
        return connection
