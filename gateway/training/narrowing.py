"""Ends a table's Good range where no fit follows its rows any more."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gateway.training.curves import Curve, misses, near_critical
from gateway.training.pso import Array
from gateway.training.screening import FEWEST_ROWS
from gateway.training.study import DENSITY, INPUT_NAMES, TEMPERATURE, Rows, at_conditions, inputs_of
from gateway.training.train import Outcome

# A fit follows a row if it is within this share of it, or within this many standard deviations.
_CLOSE, _DEVIATIONS = 0.001, 5
_MEDIAN_TO_DEVIATION = 1.48
# The share of the rows that must remain.
_LEAST_KEPT = 0.6
_MOST_CUTS = 3
# Unless a model is _FAR_OFF, a cut must bring its error down to this share.
_FAR_OFF, _WORTH_A_CUT = 0.003, 1 / 3


def without_steep_end(rows: Rows, hottest: float) -> Rows:
    """Towards a critical point, a model can meet each row and still be far off between them."""
    if _is_enough(clear := rows[rows[:, TEMPERATURE] <= hottest], rows):
        rows = clear
    while near_critical(rows, rows).any():
        colder = rows[rows[:, TEMPERATURE] <= np.median(rows[:, TEMPERATURE])]
        shorter = rows[rows[:, TEMPERATURE] < rows[:, TEMPERATURE].max()]
        off = _off_the_curve(rows)
        if off.max() <= _tolerance(_off_the_curve(colder)) or not _is_enough(shorter, rows):
            break
        rows = shorter
    return rows


def train_where_it_fits(rows: Rows, train: Callable[[Rows], Outcome]) -> Outcome:
    """If the model misses rows near an end of the range, train again without that end."""
    least = _LEAST_KEPT * len(rows)
    whole = narrower = train(rows)
    for _ in range(_MOST_CUTS):
        off = abs(narrower.all_errors.each) / 1e6
        kept = _cut_off(rows, off > _tolerance(_off_the_curve(rows)))
        if kept.all() or kept.sum() < least or not _is_enough(rows[kept], rows):
            break
        rows = rows[kept]
        narrower = train(rows)
    before, after = whole.largest_on_rows, narrower.largest_on_rows
    return narrower if after < before * (1 if before > _FAR_OFF else _WORTH_A_CUT) else whole


def cut_ends(rows: Rows, kept: Rows) -> frozenset[tuple[str, int]]:
    return frozenset(
        (name, end)
        for index, name in enumerate(INPUT_NAMES)
        for end, extreme in enumerate((np.min, np.max))
        if extreme(kept[:, index]) != extreme(rows[:, index])
    )


def _cut_off(rows: Rows, missed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which rows remain, if each missed row is cut off on the side that loses the fewest."""
    kept = np.ones(len(rows), bool)
    for row in np.flatnonzero(missed):
        sides = [
            side(rows[:, i], rows[row, i])
            for i in inputs_of(rows)
            for side in (np.less, np.greater)
        ]
        kept = max((kept & side for side in sides), key=np.count_nonzero)
    return kept


def _off_the_curve(rows: Rows) -> Array:
    return abs(misses(Curve.smooth(rows).terms(rows), rows[:, DENSITY])[0]) / rows[:, DENSITY]


def _tolerance(scatter: Array) -> float:
    return max(_CLOSE, _DEVIATIONS * _MEDIAN_TO_DEVIATION * float(np.median(scatter)))


def _is_enough(fewer: Rows, rows: Rows) -> bool:
    """Whether they still show a quadratic in every input."""
    inputs = inputs_of(rows)
    levels = min(len(set(fewer[:, i])) for i in inputs)
    return levels >= 3 and len(at_conditions(fewer)[0]) >= FEWEST_ROWS[len(inputs) - 1]
