"""Rows that describe different liquids. An average of them would be right for none."""

from collections.abc import Iterable

import numpy as np

from gateway.training.csvfile import Table
from gateway.training.curves import Curve, misses, near_critical
from gateway.training.records import Problem
from gateway.training.study import DENSITY, TEMPERATURE, at_conditions, inputs_of

_MOST_KINDS = 12
# A column tells liquids apart if it explains this share of the scatter.
_EXPLAINED = 0.6
# This share of a column's spread must be independent of the inputs. That rules out a viscosity.
_FREE = 0.3
# With fewer rows, a bend cannot be told from scatter.
_FEWEST_FOR_SCATTER = 10
# The 95 % limit of the scatter, divided by the median distance of a row from its neighbours' curve.
_MEDIAN_TO_LIMIT = 2


def find_disagreements(table: Table, allowed: float) -> list[Problem]:
    """`allowed` is the share by which two densities of one liquid may differ."""
    return (
        _between_kinds(table, allowed)
        or _between_repeats(table, allowed)
        or _along_a_column(table, allowed)
    )


def find_scatter(table: Table, allowed: float) -> list[Problem]:
    """Rows of several liquids, with no column that tells them apart."""
    conditions, group = at_conditions(table.rows)
    if inputs_of(table.rows) != [TEMPERATURE] or len(conditions) < _FEWEST_FOR_SCATTER:
        return []
    t = conditions[:, TEMPERATURE]
    densities = np.bincount(group, table.rows[:, DENSITY]) / np.bincount(group)
    neighbours = {row: [row - 2, row - 1, row + 1, row + 2] for row in range(2, len(t) - 2)}
    off = [
        abs(np.polyfit(t[near] - t[row], densities[near], 2)[-1] / densities[row] - 1)
        for row, near in neighbours.items()
    ]
    # So few rows give only a rough measure of the scatter.
    if (scatter := _MEDIAN_TO_LIMIT * np.median(off)) <= 3 * allowed:
        return []
    worst = np.flatnonzero(group == 2 + np.argmax(off))[0]
    return [
        (
            table.lines[worst],
            f"the rows scatter by about {scatter:.2%}, and this one most. Keep the rows of one "
            'liquid, or add a column like "Concentration (wt%)". If the measurements scatter this '
            "much, state it with --uncertainty",
        )
    ]


def _between_repeats(table: Table, allowed: float) -> list[Problem]:
    densities, (_, group) = table.rows[:, DENSITY], at_conditions(table.rows)
    problems = []
    for repeated in np.flatnonzero(np.bincount(group) > 1):
        rows = np.flatnonzero(group == repeated)
        first, second = sorted(rows[[densities[rows].argmin(), densities[rows].argmax()]])
        apart = abs(densities[second] / densities[first] - 1)
        if apart <= allowed:
            continue
        differing = [name for name, cells in table.remarks.items() if cells[first] != cells[second]]
        if differing:
            # The column with the fewest values is the likeliest cause: a date differs in each row.
            name = min(differing, key=lambda name: len(set(table.remarks[name])))
            remedy = _differ_under(table, name, first, second)
        else:
            remedy = (
                "No other column differs. Correct or delete one of them. If the measurements "
                "scatter this much, state it with --uncertainty"
            )
        problems.append(
            (
                table.lines[second],
                f"{densities[second]:.6g} kg/m3 is {apart:.2%} from line {table.lines[first]}, "
                f"at the same conditions. {remedy}",
            )
        )
    return problems


def _between_kinds(table: Table, allowed: float) -> list[Problem]:
    """Find a column, such as a batch's name, that sorts the rows onto separate curves."""
    rows = table.rows
    terms = Curve(rows, 3).terms(rows)
    scatter = np.linalg.norm(misses(terms, rows[:, DENSITY])[0])
    for name, cells in table.remarks.items():
        kinds, first_rows, kind = np.unique(cells, return_index=True, return_inverse=True)
        if not 2 <= len(kinds) <= min(_MOST_KINDS, len(rows) / 3, len(rows) - terms.shape[1] - 2):
            continue
        # A column that follows the temperature would explain the cubic's own error.
        spans = [np.ptp(rows[kind == k, TEMPERATURE]) for k in range(len(kinds))]
        if sum(spans) < np.ptp(rows[:, TEMPERATURE]):
            continue
        with_kinds = np.column_stack([np.eye(len(kinds))[kind], terms[:, 1:]])
        left = np.linalg.norm(misses(with_kinds, rows[:, DENSITY])[0])
        levels = np.linalg.lstsq(with_kinds, rows[:, DENSITY])[0][: len(kinds)]
        apart = np.ptp(levels) / rows[:, DENSITY].mean()
        if left < (1 - _EXPLAINED) * scatter and apart > allowed:
            furthest = first_rows[[levels.argmin(), levels.argmax()]]
            return [_on_two_curves(table, name, furthest, apart)]
    return []


def _along_a_column(table: Table, allowed: float) -> list[Problem]:
    """Find a column of numbers that the density follows, such as an unnamed concentration."""
    # Near a critical point every property bends, so any of them would explain the density's bend.
    table = table.only(np.flatnonzero(~near_critical(table.rows, table.rows)).tolist())
    if len(rows := table.rows) < _FEWEST_FOR_SCATTER:
        return []
    terms = Curve.smooth(rows).terms(rows)
    if len(rows) < 2 * terms.shape[1]:
        return []
    off = misses(terms, rows[:, DENSITY])[0]
    for name, cells in table.remarks.items():
        try:
            numbers = np.array([cell.rstrip("% ").replace(",", ".") for cell in cells], float)
        except ValueError:
            continue
        if not np.isfinite(numbers).all() or not np.ptp(numbers):
            continue
        free = misses(terms, numbers)[0]
        if free.std() < _FREE * numbers.std():
            continue
        effect = free * (free @ off) / (free @ free)
        apart = np.ptp(effect) / rows[:, DENSITY].mean()
        if (off - effect).std() < (1 - _EXPLAINED) * off.std() and apart > allowed:
            return [_on_two_curves(table, name, [effect.argmin(), effect.argmax()], apart)]
    return []


def _on_two_curves(table: Table, name: str, rows: Iterable[np.intp], apart: float) -> Problem:
    first, second = sorted(map(int, rows))
    return (
        table.lines[second],
        f"this row and line {table.lines[first]} lie on curves that are {apart:.2%} apart. "
        + _differ_under(table, name, first, second),
    )


def _differ_under(table: Table, name: str, first: int, second: int) -> str:
    cells = table.remarks[name]
    return (
        f'They differ under "{name}" ("{cells[first]}" and "{cells[second]}"). Keep the rows of '
        'one liquid. If that column is a concentration, head it like "Concentration (wt%)"'
    )
