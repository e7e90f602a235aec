"""Opens the database for reading and changes no file, whether or not the daemon has it open."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gateway.core.errors import RunError
from gateway.store import schema
from gateway.store.reader import Reader

# Database File Format, 4.1: the magic number, for either byte order, and the version.
_WAL_STARTS = bytes.fromhex("377f0682002de218"), bytes.fromhex("377f0683002de218")
_WAL_HEADER_SIZE = 32
# No release will get this far, so a higher number is a spoiled one.
_HIGHEST_VERSION = 100


def wal_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")


def index_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-shm")


@contextmanager
def reading(path: Path) -> Iterator[Reader]:
    """Raise sqlite3.DatabaseError for a damaged file, and RunError for a newer one."""
    # Even a reader would make or rewrite the WAL and its index. That needs room and the right
    # to write, and could leave them under this user's name.
    before, at_rest = path.stat(), not _may_hold_pages(wal_of(path))
    with ExitStack() as stack:
        source, option = path, "immutable=1" if at_rest else "readonly_shm=1"
        if not (at_rest or index_of(path).exists()):
            source, option = Path(stack.enter_context(TemporaryDirectory()), path.name), ""
            shutil.copyfile(path, source)
            shutil.copyfile(wal_of(path), wal_of(source))
        address = f"{source.absolute().as_uri()}?mode=ro&{option}"
        connection = sqlite3.connect(address, uri=True, isolation_level=None)
        stack.callback(connection.close)
        try:
            _recognise(connection, path, before.st_size)
            connection.executescript(schema.USE_OF_MEMORY)
            yield Reader(connection)
        except UnicodeDecodeError:
            # SQLite's own message quotes the spoiled bytes.
            raise sqlite3.DatabaseError("its list of tables is spoiled") from None
    if at_rest and path.stat().st_mtime_ns != before.st_mtime_ns:
        raise RunError(f"The gateway started while {path} was being read. Try again.")


def _may_hold_pages(wal: Path) -> bool:
    """On an empty or spoiled WAL, a reader that may not write would hang for ten seconds."""
    try:
        with wal.open("rb") as file:
            start = file.read(_WAL_HEADER_SIZE + 1)
    except FileNotFoundError:
        return False
    page_size = int.from_bytes(start[8:12])
    is_valid = start[:8] in _WAL_STARTS and page_size in [2**power for power in range(9, 17)]
    return is_valid and len(start) > _WAL_HEADER_SIZE


def _recognise(connection: sqlite3.Connection, path: Path, size: int) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
        raise sqlite3.DatabaseError("it is empty, or it is not rhogate's")
    if size % connection.execute("PRAGMA page_size").fetchone()[0]:
        raise sqlite3.DatabaseError("its end is cut off")
    if not 1 <= (version := schema.version_of(connection)) <= _HIGHEST_VERSION:
        raise sqlite3.DatabaseError("its header is spoiled")
    if version > len(schema.MIGRATIONS):
        raise RunError(
            f"{path} was written by a newer rhogate (format {version}; this one reads up to "
            f"{len(schema.MIGRATIONS)}), and is left untouched. Install the newer version."
        )
