"""A closed span as a row of `periods`. It has a checksum, since SQLite notices no flipped bit."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from struct import Struct, error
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

_DAMAGED = "This row is damaged in the database, so its figures may be wrong. Check the disk."
_OTHER_TOTALS = NOTHING[len(TOTALS) :]
# The start, the end and the totals.
_SEALED = Struct("<7d")

Row = tuple[Any, ...]


def row_of(span: Span) -> Row:
    # SQLite stores -0.0 as 0, and adding 0.0 does the same.
    numbers = [n + 0.0 for n in (span.start, span.end, *stored_totals(span.amounts))]
    texts = span.label, span.operator, span.doubt
    checksum = _checksum(numbers, "".join(texts))
    return *numbers, span.temperature, span.density, span.number, span.uncertainty, *texts, checksum


def spans_of(kind: SpanKind, rows: Iterable[Row]) -> list[Span]:
    """A long report spends much of its time here, so the tuples are made directly."""
    spans, new = [], tuple.__new__
    for stored in rows:
        row = stored if is_whole(stored) else _marked_as_damaged(stored)
        start, end, _, _, _, _, _, degrees, density, number, uncertainty, label, who, doubt, _ = row
        amounts = new(Totals, row[2:7] + _OTHER_TOTALS)
        if doubt is None:
            doubt, label, who = format_1.period_doubt(amounts, end - start), "", ""
        fields = (
            kind, start, end, amounts, degrees, density, doubt, number,
            True, NOTHING, 0.0, label, who, uncertainty,
        )  # fmt: skip
        spans.append(new(Span, fields))
    return spans


def is_whole(row: Row) -> bool:
    """A row of schema 1 has no checksum, and no `doubt`."""
    label, operator, doubt, checksum = row[-4:]
    try:
        return doubt is checksum is None or checksum == _checksum(row[:7], label + operator + doubt)
    except (TypeError, AttributeError, error):
        return False


def _marked_as_damaged(row: Row) -> Row:
    """Damage can turn any column into any type."""
    sealed = (n if isinstance(n, float) else 0.0 for n in row[:7])
    others = (n if isinstance(n, int | float) else None for n in row[7:11])
    return *sealed, *others, *(str(text or "") for text in row[11:13]), _DAMAGED, None


def _checksum(numbers: Sequence[float], text: str) -> int:
    return crc32(_SEALED.pack(*numbers) + text.encode())
