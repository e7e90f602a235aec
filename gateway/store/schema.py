"""The tables, as the steps that lead to them. A released step never changes."""

import sqlite3

# "RHOG": tells this database from any other that SQLite could open.
APPLICATION_ID = 0x52484F47
# For every connection. With SQLite's own 2 MB, the daemon's memory grows along with the file.
SMALL_CACHE = "PRAGMA cache_size = -256"

MIGRATIONS = [
    f"""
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
    """,
]


def version_of(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return version


def migrate(connection: sqlite3.Connection) -> None:
    """Each step happens wholly or not at all."""
    done = version_of(connection)
    for version, step in enumerate(MIGRATIONS[done:], done + 1):
        connection.executescript(f"BEGIN; {step}; PRAGMA user_version = {version}; COMMIT")
