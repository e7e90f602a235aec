"""CSV that opens cleanly in a spreadsheet. Encode it as UTF-8.

Give numbers as numbers, so that negative ones stay so. All rows have the same length.
"""

import csv
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from types import SimpleNamespace

Row = tuple[object, ...]

# Without it, Excel reads the file in the host's own code page.
_BYTE_ORDER_MARK = "\ufeff"
_ROWS_AT_ONCE = 250


def write_csv(rows: Iterable[Row]) -> str:
    return "".join(csv_pieces(rows))


def csv_pieces(rows: Iterable[Row]) -> Iterator[str]:
    yield _BYTE_ORDER_MARK
    rows = iter(rows)
    while some := [*islice(rows, _ROWS_AT_ONCE)]:
        yield csv_lines(some)


def csv_lines(rows: Sequence[Row]) -> str:
    """Column by column, since most hold only numbers or only one value."""
    columns = map(_fields, zip(*rows, strict=True))
    return "\r\n".join([*map(",".join, zip(*columns, strict=True)), ""])


def as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _fields(column: Sequence[object]) -> Iterable[str]:
    if column[0] == column[-1] and column.count(column[0]) == len(column):
        return [_any_field(column[0])] * len(column)
    types = set(map(type, column))
    return map(_any_field if len(types) > 1 else repr if float in types else _field, column)


def _any_field(cell: object) -> str:
    """Measured numbers never come again, so they are kept out of the cache."""
    return repr(cell) if type(cell) is float else _field(cell)


# All meters have the same times. A year has 8,760 hours.
@lru_cache(maxsize=16384, typed=True)
def _field(cell: object) -> str:
    if isinstance(cell, str):
        cell = as_text(cell)
    # A writer returns what its file's `write` returns. It would quote an empty cell that is alone.
    line: str = csv.writer(SimpleNamespace(write=str)).writerow((cell, None))
    return line.removesuffix(",\r\n")
