"""The tables, as the steps that lead to them. A released step never changes."""

import sqlite3
import zlib
from collections.abc import Callable
from contextlib import closing
from functools import cache

from gateway.store import format_1

# "RHOG": tells this database from any other that SQLite could open.
APPLICATION_ID = 0x52484F47
# For every connection. With its usual cache of 2 MB, SQLite's memory grows along with the file.
# It would also put a long statement's undo log into /tmp, which may be on another, full disk.
USE_OF_MEMORY = "PRAGMA cache_size = -256; PRAGMA temp_store = MEMORY;"

# Gaps are found by their start. The few that reach further than a day have an index of their own.
LONGEST_SHORT_GAP = 86_400
IS_LONG_GAP = f'coalesce("end" - start > {LONGEST_SHORT_GAP}, 1)'

_SCHEMA_1 = f"""
    PRAGMA application_id = {APPLICATION_ID};
    CREATE TABLE totals (meter TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE standings (meter TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
    CREATE TABLE backup (taken_at REAL NOT NULL);
    CREATE TABLE periods (
        meter TEXT, kind TEXT, start REAL, "end" REAL, mass REAL, volume REAL, reverse_mass REAL,
        uncertain_mass REAL, unmeasured_time REAL, temperature REAL, density REAL,
        PRIMARY KEY (meter, kind, start)
    ) WITHOUT ROWID;
    CREATE TABLE gaps (
        meter TEXT, unmeasured_before REAL, start REAL, cause TEXT, "end" REAL, seconds REAL,
        recovered_mass REAL,
        PRIMARY KEY (meter, unmeasured_before)
    ) WITHOUT ROWID;
    CREATE TABLE audit (
        id INTEGER PRIMARY KEY, at REAL NOT NULL, event TEXT NOT NULL, subject TEXT NOT NULL,
        detail TEXT NOT NULL, who TEXT NOT NULL, old TEXT, new TEXT
    );
    CREATE INDEX audit_by_time ON audit (at);
    CREATE TRIGGER audit_is_never_changed BEFORE UPDATE ON audit
        BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
    CREATE TRIGGER audit_is_never_deleted BEFORE DELETE ON audit
        BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
"""

# `periods` holds batches too. A row whose `doubt` is NULL was written under schema 1.
_SCHEMA_2 = f"""
    DROP TABLE totals;
    DROP TABLE standings;
    CREATE TABLE accounts (meter TEXT PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE progress (serial INTEGER NOT NULL, complete INTEGER NOT NULL, checksum INTEGER);
    INSERT INTO progress SELECT coalesce(max(id), 0), 0, NULL FROM audit;
    ALTER TABLE periods ADD doubt TEXT;
    ALTER TABLE periods ADD number INTEGER;
    ALTER TABLE periods ADD label TEXT;
    ALTER TABLE periods ADD operator TEXT;
    ALTER TABLE periods ADD uncertainty REAL;
    ALTER TABLE periods ADD checksum INTEGER;
    CREATE TABLE corrections (
        serial INTEGER PRIMARY KEY, meter TEXT NOT NULL, mass REAL NOT NULL, at REAL NOT NULL,
        who TEXT NOT NULL, reason TEXT NOT NULL, moment REAL NOT NULL
    );
    CREATE INDEX corrections_by_meter ON corrections (meter, moment);
    CREATE TABLE balances (name TEXT PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE adjustments (
        meter TEXT, kind TEXT, "end" REAL, serial INTEGER, start REAL, mass REAL, volume REAL,
        reverse_mass REAL, uncertain_mass REAL, unmeasured_time REAL,
        PRIMARY KEY (meter, kind, "end", serial)
    ) WITHOUT ROWID;
    CREATE TABLE renames (serial INTEGER PRIMARY KEY, old TEXT NOT NULL, new TEXT NOT NULL);
    ALTER TABLE gaps RENAME TO old_gaps;
    CREATE TABLE gaps (
        meter TEXT, start REAL, unmeasured_before REAL, cause TEXT, volume_before REAL, "end" REAL,
        seconds REAL, volume REAL, recovered_mass REAL,
        PRIMARY KEY (meter, start, unmeasured_before)
    ) WITHOUT ROWID;
    INSERT INTO gaps (meter, unmeasured_before, start, cause, "end", seconds, recovered_mass)
        SELECT * FROM old_gaps;
    DROP TABLE old_gaps;
    CREATE INDEX long_gaps ON gaps (meter, start, "end") WHERE {IS_LONG_GAP};
"""


def _to_1(connection: sqlite3.Connection) -> None:
    _run(connection, _SCHEMA_1)


def _to_2(connection: sqlite3.Connection) -> None:
    accounts = [(meter, stored.pack()) for meter, stored in format_1.accounts(connection).items()]
    _run(connection, _SCHEMA_2)
    connection.executemany("INSERT INTO accounts VALUES (?, ?)", accounts)
    (serial,) = connection.execute("SELECT serial FROM progress").fetchone()
    set_progress(connection, serial, complete=False)


MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [_to_1, _to_2]


def version_of(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return version


def migrate(connection: sqlite3.Connection) -> None:
    """Each step happens wholly or not at all."""
    done = version_of(connection)
    for version, step in enumerate(MIGRATIONS[done:], done + 1):
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            step(connection)
            connection.execute(f"PRAGMA user_version = {version}")


@cache
def columns() -> dict[str, list[str]]:
    """By table, as the latest schema has them."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        migrate(connection)
        tables = connection.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall()
        return {
            table: [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
            for (table,) in tables
        }


def set_progress(connection: sqlite3.Connection, serial: int, complete: bool) -> None:
    row = serial, complete, progress_checksum(serial, complete)
    connection.execute("UPDATE progress SET serial = ?, complete = ?, checksum = ?", row)


def progress_checksum(serial: int, complete: int) -> int:
    """A flipped bit must not make the database seem newer than the journals."""
    return zlib.crc32(f"{serial} {complete:d}".encode())


def _run(connection: sqlite3.Connection, script: str) -> None:
    """Unlike executescript, this does not commit first."""
    statement = ""
    for line in script.splitlines():
        statement += line
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""
