"""A site's table of densities as a study: which rows are fitted, scored and held out."""

import math

import numpy as np

from gateway.density.definition import Numbers, Trained
from gateway.training.curves import Curve, near_critical
from gateway.training.study import (
    CONCENTRATION,
    DENSITY,
    INPUT_NAMES,
    PRESSURE,
    TEMPERATURE,
    Liquid,
    Rows,
    Study,
    at_conditions,
    inputs_of,
    scaling,
)

# For one, two and three inputs. With fewer rows, the model is the quadratic alone.
_FEWEST_FOR_AN_SVR = 10, 20, 40
_HELD_OUT_EVERY = 5
_FOLDS = 4
# The time of one fit grows with the square of its rows. Further rows score the search instead.
_MOST_FITTED = 250
# How far outside the rows' outline still counts as trained, on a scale of −1…1.
_OUTLINE_MARGIN = 0.05


def table_study(source: str, table: Rows, liquid: Liquid, seed: int) -> Study:
    rows = _merge_repeats(table)
    inputs = inputs_of(rows)
    # The ends or corners are always fitted: an SVR cannot extrapolate, and is never asked to.
    corners, edges = _outline(rows, inputs) if len(inputs) > 1 else ([0, len(rows) - 1], ())
    ends, inner = rows[corners], np.delete(rows, corners, axis=0)
    if len(rows) < _FEWEST_FOR_AN_SVR[len(inputs) - 1] or len(inner) < 2 * _FOLDS:
        fitted, held_out = rows, rows[:0]
        folds: list[tuple[Rows, Rows]] = []
    else:
        fitted, folds, held_out = _split(ends, inner, np.random.default_rng(seed))

    spans = {INPUT_NAMES[i]: (rows[:, i].min(), rows[:, i].max()) for i in inputs}
    gaps = np.diff(np.sort(fitted[:, :DENSITY], axis=0), axis=0).max(axis=0) / scaling(rows)[1]
    hottest = float(rows[:, TEMPERATURE].max())
    if near_critical(rows, rows[rows[:, TEMPERATURE] == hottest]).any():
        liquid = liquid._replace(reach=(liquid.reach[0], hottest))
    return Study(
        source=source,
        liquid=liquid,
        trained=Trained(**spans, edges=edges),
        fitted=fitted,
        folds=folds,
        held_out=held_out,
        every_row=table.round(9),
        # A kernel narrower than the gaps between rows could be wrong there, where no row tests it.
        bounds=[
            (0.1, 1e4),
            (5e-5, 0.5),
            (max(0.15, gaps[TEMPERATURE]), 3),
            (max(0.7, gaps[PRESSURE]), 6),
            (max(0.15, 1.5 * gaps[CONCENTRATION]), 6),
        ],
        reference=Curve(fitted, 3).density,
    )


def _split(
    ends: Rows, inner: Rows, random: np.random.Generator
) -> tuple[Rows, list[tuple[Rows, Rows]], Rows]:
    # Hold out one row from each group of neighbours, so that the whole range is tested. The rows
    # next to the ends are never held out, because they set the slope there.
    runs = np.array_split(np.arange(1, len(inner) - 1), math.ceil(len(inner) / _HELD_OUT_EVERY))
    held_out = [random.choice(run) for run in runs]
    seen = np.delete(inner, held_out, axis=0)
    if len(inputs_of(ends)) > 1 or len(seen) > _MOST_FITTED:
        seen = random.permutation(seen)
    fitted = np.vstack([ends, seen[:_MOST_FITTED]])
    if len(seen) > 1.25 * _MOST_FITTED:
        folds = [(fitted, seen[_MOST_FITTED:])]
    else:
        fold = np.arange(len(seen)) % _FOLDS
        folds = [(np.vstack([ends, seen[fold != k]]), seen[fold == k]) for k in range(_FOLDS)]
    return fitted, folds, inner[held_out]


def _merge_repeats(table: Rows) -> Rows:
    """Sort, and average repeats: a test row that is also fitted would hide the true error."""
    table = np.unique(table.round(9), axis=0)
    conditions, group = at_conditions(table)
    return np.column_stack([conditions, np.bincount(group, table[:, DENSITY]) / np.bincount(group)])


def _outline(rows: Rows, inputs: list[int]) -> tuple[list[int], tuple[Numbers, ...]]:
    """The rows at the corners of the convex hull, and its slanted sides."""
    from scipy.spatial import ConvexHull

    centre, scale = scaling(rows)
    hull = ConvexHull(((rows[:, :DENSITY] - centre) / scale)[:, inputs])
    edges = []
    for *normal, offset in np.unique(hull.equations.round(9), axis=0):
        if sum(map(abs, normal)) + offset > _OUTLINE_MARGIN:
            factors = np.zeros(3 if CONCENTRATION in inputs else 2)
            factors[inputs] = normal / scale[inputs]
            edges.append((*factors, _OUTLINE_MARGIN - offset + factors[inputs] @ centre[inputs]))
    return sorted(hull.vertices), tuple(edges)
