"""A closed span as a row of `periods`. It has a checksum, since SQLite notices no flipped bit."""

import struct
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any
from zlib import crc32

from gateway.core.totals.amounts import NOTHING, Totals
from gateway.core.totals.spans import Span, SpanKind
from gateway.store import format_1

TOTALS = "mass", "volume", "reverse_mass", "uncertain_mass", "unmeasured_time"
"""The first fields of Totals, which the tables `periods` and `adjustments` have a column for."""
COLUMNS = (
    *("start", "end", *TOTALS, "temperature", "density", "number", "uncertainty"),
    *("label", "operator", "doubt", "checksum"),
)
stored_totals = attrgetter(*TOTALS)

DAMAGED = "This row is damaged in the database, so its figures may be wrong. Check the disk."
_ABSURD = 1e99
_OTHER_TOTALS = NOTHING[len(TOTALS) :]
# Every number of a row. One that is missing counts as 0.
_pack = struct.Struct("<11d").pack

Row = tuple[Any, ...]


def row_of(span: Span) -> Row:
    # SQLite stores -0.0 as 0, and adding 0.0 does the same.
    numbers = [n + 0.0 for n in (span.start, span.end, *stored_totals(span.amounts))]
    texts = span.label, span.operator, span.doubt
    others = span.temperature, span.density, span.number, span.uncertainty
    checksum = _checksum(_pack(*numbers, *(n or 0.0 for n in others)), *texts)
    return *numbers, *others, *texts, checksum


def spans_of(kind: SpanKind, rows: Iterable[Row]) -> Iterator[Span]:
    """A long report spends much of its time here, so the tuples are made directly."""
    new = tuple.__new__
    for row in rows:
        (
            start, end, mass, volume, reverse, uncertain, unmeasured,
            temperature, density, number, uncertainty, label, operator, doubt, checksum,
        ) = row  # fmt: skip
        try:
            numbers = _pack(
                start, end, mass, volume, reverse, uncertain, unmeasured,
                temperature or 0.0, density or 0.0, number or 0.0, uncertainty or 0.0,
            )  # fmt: skip
            if doubt is checksum is None:
                yield _of_schema_1(kind, row)
            elif checksum == _checksum(numbers, label, operator, doubt):
                totals = mass, volume, reverse, uncertain, unmeasured
                amounts = new(Totals, totals + _OTHER_TOTALS)
                yield new(Span, (
                    kind, start, end, amounts, temperature, density, doubt, number,
                    True, NOTHING, 0.0, label, operator, uncertainty,
                ))  # fmt: skip
            else:
                yield _damaged(kind, row)
        except (TypeError, AttributeError, struct.error):
            yield _damaged(kind, row)


def _of_schema_1(kind: SpanKind, row: Row) -> Span:
    """It has no checksum, so only a number that cannot be right shows damage."""
    if not all(number is None or abs(number) < _ABSURD for number in row[:9]):
        return _damaged(kind, row)
    start, end, *totals, temperature, density = row[:9]
    amounts = Totals(*totals)
    doubt = format_1.period_doubt(amounts, end - start)
    return Span(kind, start, end, amounts, temperature, density, doubt)


def _damaged(kind: SpanKind, row: Row) -> Span:
    """Damage can turn any column into any type, and a number into infinity."""
    numbers: list[Any] = [
        n if isinstance(n, int | float) and abs(n) < _ABSURD else None for n in row
    ]
    start, end, *totals = (n or 0.0 for n in numbers[:7])
    temperature, density, number = numbers[7:10]
    span = Span(kind, start, end, Totals(*totals), temperature, density, DAMAGED, number)
    return span._replace(label=str(row[11] or ""), operator=str(row[12] or ""))


def _checksum(numbers: bytes, label: str, operator: str, doubt: str) -> int:
    return crc32(numbers + (label + operator + doubt).encode())
