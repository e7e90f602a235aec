"""One file of the history: SQLite, with the batches of a stretch of time.

A key is a batch's or a slot's number, and then a meter's. So a file grows only at its end.
Each stored piece ends with a checksum that also covers its meter and its time.
"""

import json
import re
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gateway.common.history import MINUTE, SLOT_LENGTHS, SUMMARY_FIELDS
from gateway.history import chunks, summaries
from gateway.history.recorder import Batch, Layout, Part

FORMAT = 1
LONGEST_BATCH = 2 * MINUTE

_NAME = re.compile(r"(\d{8})-[\d-]+\.(db|damaged)")
_METER_BITS = 20
_CHECK_SIZE = 4
_BYTES_AT_ONCE = 200_000
_SCHEMA = f"""
PRAGMA page_size = 16384;
BEGIN;
CREATE TABLE meters (id INTEGER PRIMARY KEY, name TEXT, layout TEXT, checksum INTEGER);
CREATE INDEX meters_by_name ON meters (name);
CREATE TABLE batches (id INTEGER PRIMARY KEY, start INTEGER, length INTEGER, mark INTEGER);
CREATE INDEX batches_by_start ON batches (start);
CREATE TABLE chunks (key INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE slots (id INTEGER PRIMARY KEY, length INTEGER, start INTEGER, UNIQUE (length, start));
CREATE TABLE summaries (key INTEGER PRIMARY KEY, data BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class NewerFormat(Exception):
    pass


class Chunk(NamedTuple):
    order: tuple[int, int]
    """The numbers of its file and its batch, which rise whatever the clock does."""
    mark: int
    start: int
    end: int
    layout: Layout
    data: bytes


Summaries = tuple[Layout, list[int], NDArray[np.floating]]
"""Of one meter: the starts of some slots, and the summaries by slot and tag."""


def files_in(folder: Path) -> list[Path]:
    """Oldest first, with those that were set aside."""
    try:
        return sorted(path for path in folder.iterdir() if _NAME.fullmatch(path.name))
    except FileNotFoundError:
        return []


def number_of(path: Path) -> int:
    return int(path.name[:8])


def create(path: Path) -> None:
    path.touch(0o640, exist_ok=False)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(_SCHEMA)


@contextmanager
def opened(path: Path) -> Iterator["Segment"]:
    """May raise sqlite3.Error and NewerFormat. Close it soon, so that deleting frees its room."""
    # A reader may write too, to undo a write that a kill cut short.
    uri = f"{path.absolute().as_uri()}?mode=rw"
    with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
        try:
            if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise NewerFormat("it was written by a newer rhogate")
            connection.execute("PRAGMA cache_size = -512")
            yield Segment(path, connection)
        except UnicodeDecodeError:
            raise sqlite3.DatabaseError("the name of a table or column is spoiled") from None


class Segment:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.damaged_pieces = 0
        """Those that reading has left out."""
        self._number = number_of(path)
        self._connection = connection
        self._execute = connection.execute

    def extent(self) -> tuple[int, int]:
        """No batch starts earlier or ends later."""
        first, last = self._execute(
            "SELECT (SELECT min(start) FROM batches), (SELECT max(start) FROM batches)"
        ).fetchone()
        is_known = isinstance(first, int) and isinstance(last, int)
        return (first, last + LONGEST_BATCH) if is_known else (0, 0)

    def recorded(self) -> int:
        """How long its batches are in all."""
        query = "SELECT total(length) FROM batches WHERE length BETWEEN 0 AND ?"
        return int(self._execute(query, [LONGEST_BATCH]).fetchone()[0])

    def names(self) -> set[str]:
        return {str(name) for (name,) in self._execute("SELECT name FROM meters")}

    def next_batch(self, meter: str, time: int, *, backwards: bool) -> int | None:
        """The start of the nearest batch that holds the meter: from `time` on, or before it."""
        compared, order = ("<", "DESC") if backwards else (">=", "ASC")
        found = [
            start
            for meter_id in self._layouts(meter)
            for (start,) in self._execute(
                f"SELECT start FROM batches CROSS JOIN chunks ON key = id << {_METER_BITS} | ? "
                f"WHERE start {compared} ? AND typeof(start) = 'integer' "
                f"ORDER BY start {order} LIMIT 1",
                (meter_id, time),
            )
        ]
        return (max if backwards else min)(found, default=None)

    def chunks(self, meter: str, start: int, end: int) -> list[Chunk]:
        """Those that start in this time."""
        found = []
        for meter_id, layout in self._layouts(meter).items():
            for batch, at, length, mark, sealed in self._execute(
                "SELECT id, start, length, mark, data FROM batches CROSS JOIN chunks "
                f"ON key = id << {_METER_BITS} | ? WHERE start >= ? AND start < ?",
                (meter_id, start, end),
            ).fetchall():
                if data := self._unsealed(sealed, meter_id, at, length):
                    found.append(Chunk((self._number, batch), mark, at, at + length, layout, data))
        return found

    def summaries(self, meter: str, length: int, start: int, end: int) -> Iterator[Summaries]:
        """Of the slots that start in this time."""
        for meter_id, layout in self._layouts(meter).items():
            rows = self._execute(
                "SELECT start, data FROM slots CROSS JOIN summaries "
                f"ON key = id << {_METER_BITS} | ? WHERE length = ? AND start >= ? AND start < ?",
                (meter_id, length, start, end),
            ).fetchall()
            sound = {at: d for at, s in rows if (d := self._unsealed(s, meter_id, at, length))}
            yield layout, list(sound), _as_summaries(list(sound.values()), layout)

    def append(self, batch: Batch, rest: Callable[[int], None]) -> None:
        """All of it, or nothing. `rest` is told how many bytes were just packed, and may wait."""
        length = batch.end - batch.start
        with self._connection:
            self._execute("BEGIN IMMEDIATE")
            ids = self._meter_ids(batch.parts)
            slots = [_Slot(self, each, batch.start // each * each) for each in SLOT_LENGTHS]
            query = "INSERT INTO batches (start, length, mark) VALUES (?, ?, ?)"
            first_key = self._execute(query, (batch.start, length, batch.mark)).lastrowid
            assert first_key
            rows = []
            for names in _of_one_shape(batch.parts):
                parts, some_ids = [batch.parts[n] for n in names], [ids[n] for n in names]
                readings, totals = chunks.blocks_of(parts)
                packed = chunks.pack(readings, totals, parts[0].layout, batch.start)
                rows += _sealed_rows(first_key, some_ids, packed, batch.start, length)
                summed = summaries.of_block(readings, batch.start, batch.end)
                for slot in slots:
                    slot.add(some_ids, summed, parts[0].layout)
                rest(len(parts) * len(parts[0].rows))
            self._connection.executemany("INSERT INTO chunks VALUES (?, ?)", sorted(rows))
            for slot in slots:
                self._connection.executemany(
                    "INSERT INTO summaries VALUES (?, ?) "
                    "ON CONFLICT (key) DO UPDATE SET data = excluded.data",
                    sorted(slot.rows),
                )

    def ran_together(self, one: str, other: str) -> bool:
        return any(
            self._execute(
                f"SELECT 1 FROM batches CROSS JOIN chunks a ON a.key = id << {_METER_BITS} | ? "
                f"CROSS JOIN chunks b ON b.key = id << {_METER_BITS} | ? LIMIT 1",
                (first, second),
            ).fetchone()
            for first in self._layouts(one)
            for second in self._layouts(other)
        )

    def rename(self, old: str, new: str) -> None:
        for meter_id, layout in self._layouts(old).items():
            checksum = _meter_checksum(meter_id, new, json.dumps(layout))
            query = "UPDATE meters SET name = ?, checksum = ? WHERE id = ?"
            self._execute(query, (new, checksum, meter_id))

    def slot(self, length: int, start: int) -> tuple[int, dict[int, bytes]]:
        """Its number, and the summaries that it has so far by meter."""
        self._execute("INSERT OR IGNORE INTO slots (length, start) VALUES (?, ?)", (length, start))
        query = "SELECT id FROM slots WHERE length = ? AND start = ?"
        (number,) = self._execute(query, (length, start)).fetchone()
        first, last = number << _METER_BITS, number + 1 << _METER_BITS
        rows = self._execute(
            "SELECT key - ?1, data FROM summaries WHERE key >= ?1 AND key < ?2", (first, last)
        )
        return number, {m: d for m, s in rows if (d := self._unsealed(s, m, start, length))}

    def _layouts(self, meter: str) -> dict[int, Layout]:
        """By id. A meter has another id for each set of tags that it has had."""
        query = "SELECT id, name, layout, checksum FROM meters WHERE name = ?"
        return {row[0]: _layout(row[2]) for row in self._sound_meters(query, meter)}

    def _meter_ids(self, parts: dict[str, Part]) -> dict[str, int]:
        rows = self._sound_meters("SELECT id, name, layout, checksum FROM meters")
        known = {(name, text): meter_id for meter_id, name, text, _ in rows}
        texts = {layout: json.dumps(layout) for layout in {part.layout for part in parts.values()}}
        (last,) = self._execute("SELECT coalesce(max(id), 0) FROM meters").fetchone()
        ids = {}
        for name, part in parts.items():
            key = name, texts[part.layout]
            if key not in known:
                known[key] = last = last + 1
                row = last, *key, _meter_checksum(last, *key)
                self._execute("INSERT INTO meters VALUES (?, ?, ?, ?)", row)
            ids[name] = known[key]
        return ids

    def _sound_meters(self, query: str, *values: str) -> list[tuple[int, str, str, int]]:
        rows = self._execute(query, values).fetchall()
        sound = [row for row in rows if _meter_checksum(*row[:3]) == row[3]]
        self.damaged_pieces += len(rows) - len(sound)
        return sound

    def _unsealed(self, sealed: object, meter_id: int, start: object, length: object) -> bytes:
        """Empty if it is damaged. Damage can turn any column into any type."""
        if isinstance(sealed, bytes) and isinstance(start, int) and isinstance(length, int):
            data = sealed[:-_CHECK_SIZE]
            if _check(data, meter_id, start, length) == sealed[-_CHECK_SIZE:]:
                return data
        self.damaged_pieces += 1
        return b""


class _Slot:
    """The summaries of one step of time, as a batch adds to them."""

    def __init__(self, segment: Segment, length: int, start: int) -> None:
        self.rows: list[tuple[int, bytes]] = []
        self._length, self._start = length, start
        self._number, self._so_far = segment.slot(length, start)

    def add(self, ids: list[int], summed: NDArray[np.floating], layout: Layout) -> None:
        nothing = summaries.empty(len(layout.readings)).astype("<f4").tobytes()
        before = _as_summaries([self._so_far.get(meter, nothing) for meter in ids], layout)
        data = [row.tobytes() for row in summaries.merged(before, summed).astype("<f4")]
        self.rows += _sealed_rows(self._number, ids, data, self._start, self._length)


def _of_one_shape(parts: dict[str, Part]) -> Iterator[list[str]]:
    """In groups that are small, so that packing them takes little memory."""
    groups = defaultdict(list)
    for name, part in parts.items():
        groups[part.layout, len(part.rows)].append(name)
    for (_, size), names in groups.items():
        count = max(_BYTES_AT_ONCE // size, 1)
        yield from (names[first : first + count] for first in range(0, len(names), count))


def _sealed_rows(
    number: int, ids: list[int], pieces: list[bytes], start: int, length: int
) -> list[tuple[int, bytes]]:
    return [
        (number << _METER_BITS | meter_id, data + _check(data, meter_id, start, length))
        for meter_id, data in zip(ids, pieces, strict=True)
    ]


def _check(data: bytes, meter_id: int, start: int, length: int) -> bytes:
    seed = zlib.crc32(b"%d %d %d" % (meter_id, start, length))
    return zlib.crc32(data, seed).to_bytes(_CHECK_SIZE, "little")


def _meter_checksum(meter_id: int, name: str, layout: str) -> int:
    return zlib.crc32(f"{meter_id} {name} {layout}".encode())


def _layout(text: str) -> Layout:
    return Layout(*map(tuple, json.loads(text)))


def _as_summaries(pieces: Sequence[bytes], layout: Layout) -> NDArray[np.float32]:
    shape = len(pieces), len(layout.readings), len(SUMMARY_FIELDS)
    return np.frombuffer(b"".join(pieces), "<f4").reshape(shape)
