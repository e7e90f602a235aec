"""How far a model may be off between the few values at which a table gives an input."""

from itertools import pairwise

import numpy as np

from gateway.core.reasons import Reason
from gateway.density.model import Model
from gateway.training.curves import levels_of
from gateway.training.study import DENSITY, INPUT_NAMES, Rows, inputs_of

# With more levels than this, the held-out rows lie close enough together to test the model.
_MOST_LEVELS = 8
_MOST_NEIGHBOURS, _MOST_PLACES = 4, 60
# On six solutions that CoolProp knows, the true error was often about twice the distance found.
_MARGIN = 2


def errors_between(model: Model, rows: Rows) -> dict[str, float]:
    """In ppm, by input. Held-out rows of three strengths say nothing of a fourth.

    Midway between two levels, the model is compared with a polynomial through the nearest levels.
    At least one level is left out, so three levels give a straight line.
    """
    inputs = inputs_of(rows)
    if len(inputs) == 1:
        return {}
    few = {i: levels for i in inputs if len(levels := levels_of(rows, i)) <= _MOST_LEVELS}
    return {INPUT_NAMES[i]: _largest(model, rows, i, levels) for i, levels in few.items()}


def _largest(model: Model, rows: Rows, index: int, levels: list[float]) -> float:
    places = rows[:, :DENSITY].copy()
    places[:, index] = 0
    places = np.unique(places, axis=0)
    largest = 0.0
    for place in places[:: len(places) // _MOST_PLACES + 1].tolist():

        def good(value: float, place: list[float] = place) -> float | None:
            t, p, c = (value if i == index else other for i, other in enumerate(place))
            found = model.density(t, p or None, c)
            return found.kg_m3 if found.reason is Reason.GOOD else None

        known = {level: kg_m3 for level in levels if (kg_m3 := good(level))}
        count = int(np.clip(len(known) - 1, 2, _MOST_NEIGHBOURS))
        for low, high in pairwise(known):
            middle = (low + high) / 2
            others = sorted(known.keys() - {low, high}, key=lambda level: abs(level - middle))
            nearest = [low, high, *others][:count]
            densities = [known[level] for level in nearest]
            curve = np.polyfit(np.subtract(nearest, middle), densities, count - 1)[-1]
            largest = max(largest, abs((good(middle) or curve) / curve - 1))
    return 1e6 * _MARGIN * float(largest)
