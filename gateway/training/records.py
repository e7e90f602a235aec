"""A table's lines and cells, from a CSV file as people save it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from gateway.core.errors import InputError
from gateway.core.quantities import plain
from gateway.training.headings import DENSITY, TEMPERATURE, density_or_volume, places

MOST_ROWS = 5000
_LARGEST_FILE = 2_000_000
_MOST_TITLE_ROWS = 50

Record = tuple[int, list[str]]
"""A line's number and its cells."""
Problem = tuple[int, str]
"""A line's number, and the cause and remedy."""


def read_records(path: Path) -> list[Record]:
    """The header, with its units, and then the rows."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(
                f"{path} is larger than {_LARGEST_FILE:,} bytes. Keep at most {MOST_ROWS:,} rows"
            )
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8"') from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path") from error

    if not (found := _from_header_on(path, text)):
        raise InputError(
            f"{path}:1: no header names a temperature column and a density column. Put a line "
            f'such as "{TEMPERATURE.example},{DENSITY.example}" above the numbers, with one '
            "density in each row"
        )
    (header_line, headings), *below = found
    # A table of several pages repeats its headings and its units.
    below = [
        (n, cells) for n, cells in below if cells != headings and not cells[0].startswith("# ")
    ]
    if below and _is_units(units := below[0][1], headings):
        headings = [
            f"{name} ({unit})" if unit else name
            for name, unit in zip_longest(headings, units, fillvalue="")
        ]
        below = [(n, cells) for n, cells in below if cells != units]
    if len(below) > MOST_ROWS:
        raise InputError(
            f"{path}: {len(below):,} rows are more than the limit of {MOST_ROWS:,}. Keep a "
            "selection that is spread over the whole range"
        )
    return [(header_line, headings), *below]


def _from_header_on(path: Path, text: str) -> list[Record]:
    """The header is the last row that names temperature and density, as a title may do so too."""
    found: list[Record] = []
    for delimiter in ";\t|,":
        records = list(_records(path, text, delimiter))
        for start, (line, cells) in enumerate(records[:_MOST_TITLE_ROWS]):
            if found and start and _is_numbers(records[start - 1][1]):
                break
            temperatures = places(cells, TEMPERATURE)
            densities = places(cells, density_or_volume(cells))
            is_header = temperatures and densities and temperatures != densities
            if is_header and (not found or line > found[0][0]):
                found = records[start:]
    return found


def _records(path: Path, text: str, delimiter: str) -> Iterator[Record]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            cells = [plain(cell) for cell in cells]
            if "".join(cells).strip("-"):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: {error}. Look for a quote that is not closed") from error


def _is_numbers(cells: list[str]) -> bool:
    return sum(bool(re.fullmatch(r"[-+\d.,]+", cell)) for cell in cells) >= 2


def _is_units(cells: list[str], headings: list[str]) -> bool:
    has_numbers = any(re.match(r"[-+]?[.,]?\d", cell) for cell in cells)
    place = places(headings, density_or_volume(headings))[0]
    under_density = cells[place] if place < len(cells) else ""
    return not has_numbers and ("/" in under_density or "3" in under_density)
