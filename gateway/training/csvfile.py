"""A table of densities as numbers, with all that is wrong in its headings and cells."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gateway.core.errors import InputError
from gateway.training import headings as named
from gateway.training.cells import find_decimal_mark, read_numbers
from gateway.training.curves import pressure_varies_freely
from gateway.training.headings import Column
from gateway.training.phases import liquid_records, no_liquid
from gateway.training.pso import Array
from gateway.training.records import Problem, Record, read_records
from gateway.training.study import CONCENTRATION, DENSITY, PRESSURE, TEMPERATURE, Rows

_MOST_SHOWN = 20


class Table(NamedTuple):
    path: Path
    rows: Rows
    """The rows of liquid that could be read."""
    lines: list[int]
    columns: dict[int, Column]
    """By their place in `rows`."""
    remarks: dict[str, list[str]]
    """The cells of every column but temperature and density, by heading."""
    not_liquid: int
    lists_pressure: bool
    problems: list[Problem]

    def only(self, kept: list[int]) -> "Table":
        return self._replace(
            rows=self.rows[kept],
            lines=[self.lines[row] for row in kept],
            remarks={name: [cells[row] for row in kept] for name, cells in self.remarks.items()},
        )


def refusal(path: Path, problems: list[Problem]) -> InputError:
    lines = [f"{path}:{line}: {text}" for line, text in sorted(problems)]
    if len(lines) > _MOST_SHOWN + 1:
        lines[_MOST_SHOWN:] = [f"{path}: and {len(lines) - _MOST_SHOWN} more problems"]
    return InputError("\n".join(lines))


def read_table(path: Path, molar_mass: float | None = None) -> Table:
    """Raise only if no row can be judged; else list the problems. `molar_mass` is in kg/mol."""
    (header_line, headings), *records = read_records(path)
    records, problems = _fitted_to_header(records, len(headings))
    records, not_liquid, unknown_phases = liquid_records(headings, records)
    problems += unknown_phases
    quantities = (
        named.TEMPERATURE,
        named.PRESSURE,
        named.CONCENTRATION,
        named.density_or_volume(headings),
    )
    found = [named.places(headings, quantity) for quantity in quantities]
    for place in found[CONCENTRATION]:
        _move_percent_to_heading(headings, records, place)
    mark = find_decimal_mark(
        [cells[place] for _, cells in records for each in found for place in each]
    )

    rows = np.zeros((len(records), len(quantities)))
    columns: dict[int, Column] = {}
    in_header: list[str] = []
    for index, (quantity, places) in enumerate(zip(quantities, found, strict=True)):
        read = {place: read_numbers(records, headings[place], place, mark) for place in places}
        used = [
            place
            for place, (numbers, _) in read.items()
            if _is_needed(index, [c[place] for _, c in records], numbers, rows[:, TEMPERATURE])
        ]
        if len(used) > 1:
            both = '" and "'.join(headings[place] for place in used[:2])
            in_header.append(f'"{both}" are both a {quantity.label}. Delete or rename one of them')
        for place in used[:1]:
            rows[:, index], in_cells = read[place]
            problems += in_cells
            try:
                columns[index] = named.column_at(place, headings, quantity, molar_mass)
                rows[:, index] = [columns[index].to_base(n) for n in rows[:, index].tolist()]
            except InputError as error:
                in_header.append(str(error))
    if in_header:
        raise refusal(path, [*((header_line, text) for text in in_header), *problems])
    if not_liquid and not records:
        raise refusal(path, [*problems, no_liquid(headings, not_liquid[0])])

    remarks = {
        heading: [cells[place] for _, cells in records]
        for place, heading in enumerate(headings)
        if place not in (*found[TEMPERATURE], *found[DENSITY])
    }
    lines = [line for line, _ in records]
    table = Table(
        path, rows, lines, columns, remarks, len(not_liquid), bool(found[PRESSURE]), problems
    )
    return table.only(np.flatnonzero(~np.isnan(rows).any(axis=1)).tolist())


def _fitted_to_header(records: list[Record], width: int) -> tuple[list[Record], list[Problem]]:
    """Give each record one cell for each heading. One with more filled cells is a problem."""
    too_long = (
        "this row has more cells than the header. If commas separate the cells, "
        "use a point for decimals"
    )
    return (
        [(line, (c + [""] * width)[:width]) for line, c in records if not any(c[width:])],
        [(line, too_long) for line, cells in records if any(cells[width:])],
    )


def _move_percent_to_heading(headings: list[str], records: list[Record], place: int) -> None:
    """A spreadsheet saves its percent format in each cell."""
    if any(cells[place].endswith("%") for _, cells in records):
        headings[place] += "" if "%" in headings[place] else " (%)"
        for _, cells in records:
            cells[place] = cells[place].rstrip("% ")


def _is_needed(index: int, cells: list[str], numbers: Array, temperatures: Array) -> bool:
    """A column that the model cannot use needs neither a unit nor numbers."""
    if index == CONCENTRATION:
        return len(set(cells)) > 1
    if index != PRESSURE:
        return True
    words = {cell for cell, number in zip(cells, numbers, strict=True) if np.isnan(number)}
    known = ~np.isnan(numbers + temperatures)
    return len(words - {""}) > 1 or pressure_varies_freely(temperatures[known], numbers[known], 0)
