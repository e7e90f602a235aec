"""The numbers in a table's cells, with a decimal point or a decimal comma."""

import re

import numpy as np

from gateway.core.errors import InputError
from gateway.core.quantities import parse_number
from gateway.training.pso import Array
from gateway.training.records import Problem, Record


def read_numbers(
    records: list[Record], heading: str, place: int, decimal_mark: str
) -> tuple[Array, list[Problem]]:
    """As they are written, with NaN for a cell that holds none."""
    numbers, problems = np.full(len(records), np.nan), []
    for row, (line, cells) in enumerate(records):
        try:
            numbers[row] = _number(cells[place], decimal_mark)
        except InputError as error:
            problems.append((line, f'under "{heading}", {error}'))
    return numbers, problems


def find_decimal_mark(cells: list[str]) -> str:
    """In 1,250 or 1.250 the mark may be for thousands, so only the more frequent one is allowed."""
    marks = "".join(map(_ungrouped, cells))
    return "," if marks.count(",") > marks.count(".") else "."


def _number(text: str, decimal_mark: str) -> float:
    if not text:
        raise InputError("the cell is empty. Fill it in, or delete the row")
    text = _ungrouped(text)
    if number := re.fullmatch(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?", text):
        if number[1] != decimal_mark:
            raise InputError(
                f'"{text}" is unclear, because the other numbers mark decimals with '
                f'"{decimal_mark}". Use that mark, and none for thousands'
            )
        text = text.replace(",", ".")
    return parse_number(text)


def _ungrouped(text: str) -> str:
    """Drop a thousands separator where there is no doubt: 1 031, 1,031.9 or 1.031,9."""
    return re.sub(r"^(\d{1,3})(?:[ ']|,(?=\d+\.)|\.(?=\d+,))(\d{3}\b)", r"\1\2", text)
