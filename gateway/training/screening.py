"""Whether a table can be trained on: one real liquid, enough rows, and no typos."""

from collections.abc import Iterator

import numpy as np

from gateway.density.definition import USUAL_UNCERTAINTY
from gateway.density.quadratic import ABSOLUTE_ZERO, LIQUID_DENSITIES
from gateway.training.csvfile import Table, refusal
from gateway.training.curves import Curve, misses, pressure_varies_freely
from gateway.training.disagreement import find_disagreements, find_scatter
from gateway.training.records import Problem
from gateway.training.study import (
    CONCENTRATION,
    DENSITY,
    INPUT_NAMES,
    PRESSURE,
    TEMPERATURE,
    Rows,
    at_conditions,
    inputs_of,
)
from gateway.training.typos import find_typos

# For one, two and three inputs: a quadratic's terms, and some rows more to show its error.
FEWEST_ROWS = 4, 9, 15
_POSSIBLE = (ABSOLUTE_ZERO, 1000), (0, 10_000), (-1e-9, 1 + 1e-9), LIQUID_DENSITIES
# The share of a range that may lie between two neighbouring rows, with one input and with more.
_WIDEST_GAP = {TEMPERATURE: (0.6, 0.7), PRESSURE: (0.92, 0.92), CONCENTRATION: (0.85, 0.85)}
_STEADY_BAR = 0.5
# This share of a concentration's range must be independent of the other inputs.
_FREE_CONCENTRATION = 0.2
# `Curve.expansion` is 1 or more for a gas. A liquid can reach that too, but then it is denser
# than _DENSE_GAS (in kg/m³), and its curve does not sag.
_GAS_EXPANSION, _DENSE_GAS, _GAS_SAG = 0.9, 300, 0.003
# Water below 4 °C shrinks as it warms, but far less than this.
_LEAST_EXPANSION = -0.1


def screen(table: Table, uncertainty: float = USUAL_UNCERTAINTY) -> Rows:
    """Return the rows, with the pressure set to 0 if it cannot be learnt from them.

    Otherwise name every problem that does not follow from another one.
    """
    impossible = list(_impossible(table))
    problems = table.problems + impossible
    refused = {line for line, _ in impossible}
    if len(refused) == len(table.lines) > 1:
        # A wrong unit spoils every row, so name only the first.
        raise refusal(table.path, table.problems + impossible[:1])
    table = table.only([row for row, line in enumerate(table.lines) if line not in refused])
    rows = table.rows
    if not pressure_varies_freely(rows[:, TEMPERATURE], rows[:, PRESSURE], _STEADY_BAR):
        rows[:, PRESSURE] = 0
    if len(set(rows[:, CONCENTRATION])) == 1:
        rows[:, CONCENTRATION] = 0

    if too_few := _too_few(table):
        raise refusal(table.path, problems or too_few)
    problems += (
        [*_gaps(table)]
        or _tied_concentration(table)
        or _disagreements_and_typos(table, uncertainty)
        or _not_a_liquid(table)
        or find_scatter(table, uncertainty)
    )
    if problems:
        raise refusal(table.path, problems)
    return rows


def _impossible(table: Table) -> Iterator[Problem]:
    for index, column in table.columns.items():
        low, high = _POSSIBLE[index]
        for line, value in zip(table.lines, table.rows[:, index], strict=True):
            check = f'the number and its decimal mark, and the unit in "{column.heading}"'
            if index == DENSITY and 0 < value <= low:
                cause = f"{value:.6g} kg/m3 is a gas, and rhogate meters liquids only"
                yield line, f"{cause}. Delete the rows of gas. If this is a liquid, check {check}"
            elif index == DENSITY and not low < value < high:
                yield line, f"no liquid has a density of {value:.6g} kg/m3. Check {check}"
            elif not low < value < high:
                shown = f"{column.unit.from_base(value):g} {column.unit.name}"
                yield line, f"no liquid has a {column.quantity.label} of {shown}. Check {check}"


def _too_few(table: Table) -> list[Problem]:
    rows, last = table.rows, max(table.lines, default=1)
    different = len(at_conditions(rows)[0])
    inputs = {TEMPERATURE, *inputs_of(rows)} if different else {TEMPERATURE}
    if different > 1 and not np.ptp(rows[:, TEMPERATURE]):
        return [(last, "all rows are at one temperature. Add rows at two more temperatures")]
    if different < (fewest := FEWEST_ROWS[len(inputs) - 1]):
        return [
            (
                last,
                f"too few rows: the table ends after {different} of liquid at different "
                f"conditions, and at least {fewest} are needed. Add more",
            )
        ]
    return []


def _gaps(table: Table) -> Iterator[Problem]:
    rows, inputs = table.rows, inputs_of(table.rows)
    for index in inputs:
        order = rows[:, index].argsort()
        values, unit = rows[order, index], table.columns[index].unit
        below = int(np.diff(values).argmax())
        low, high = values[below : below + 2]
        if high - low > _WIDEST_GAP[index][len(inputs) > 1] * np.ptp(values):
            lonely = order[below if below < len(rows) / 2 else below + 1]
            yield (
                table.lines[lonely],
                f"no row has a {INPUT_NAMES[index]} between {unit.from_base(low):g} and "
                f"{unit.from_base(high):g} {unit.name}, which is most of the range. "
                "Correct this row if it is a typo, or add rows in between",
            )


def _tied_concentration(table: Table) -> list[Problem]:
    """In a table of solubility, for example, each temperature has only one concentration."""
    if CONCENTRATION not in inputs_of(table.rows):
        return []
    concentrations = table.rows[:, CONCENTRATION]
    others = table.rows * (1, 1, 0, 0)
    free, _ = misses(Curve(others, 2).terms(others), concentrations)
    if np.ptp(free) > _FREE_CONCENTRATION * np.ptp(concentrations):
        return []
    return [
        (
            table.lines[0],
            "the concentration only follows the temperature or the pressure, so their effects "
            "cannot be told apart. Give each concentration at three or more temperatures",
        )
    ]


def _disagreements_and_typos(table: Table, uncertainty: float) -> list[Problem]:
    problems = find_disagreements(table, uncertainty)
    named = {line for line, _ in problems}
    return problems + [
        (
            table.lines[row],
            f"{table.rows[row, DENSITY]:.6g} kg/m3 at {table.rows[row, TEMPERATURE]:g} degC looks "
            f"like a typo: the other rows give {expected:.6g} kg/m3 there. Correct the row, or "
            "delete it",
        )
        for row, expected in find_typos(table.rows).items()
        if table.lines[row] not in named
    ]


def _not_a_liquid(table: Table) -> list[Problem]:
    """A dense gas in a table with no phase column. Even its densest row expands like a gas."""
    rows = table.rows
    densest = int(rows[:, DENSITY].argmax())
    curve = Curve(rows, 2)
    gas_like = rows[densest, DENSITY] < _DENSE_GAS or _sag(rows) > _GAS_SAG
    if gas_like and curve.expansion(rows)[densest] > _GAS_EXPANSION:
        cause = "are those of a gas or a supercritical fluid"
    elif np.median(curve.expansion(rows)) < _LEAST_EXPANSION:
        cause = "rise with the temperature, as a saturated vapour's do"
    else:
        return []
    remedy = "rhogate meters liquids only. Use the densities of the liquid"
    return [(table.lines[densest], f"these densities {cause}. {remedy}")]


def _sag(rows: Rows) -> float:
    """How far the colder half hangs below a straight line, as a share. A liquid's curve arches."""
    colder = rows[rows[:, TEMPERATURE] <= np.median(rows[:, TEMPERATURE])]
    points = np.tile(colder.mean(axis=0), (3, 1))
    points[:, TEMPERATURE] = np.linspace(
        colder[:, TEMPERATURE].min(), colder[:, TEMPERATURE].max(), 3
    )
    first, middle, last = Curve(colder, 2).at(points)
    return float((first + last) / 2 / middle - 1)
