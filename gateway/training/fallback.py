"""How far beyond its trained range a model still gives a density."""

from itertools import product
from typing import NamedTuple

import numpy as np

from gateway.core.reasons import Reason
from gateway.density.definition import Definition
from gateway.density.model import Model
from gateway.density.quadratic import LIQUID_DENSITIES
from gateway.training.errors import Errors
from gateway.training.study import Study

# The fallback's largest error: a turbine meter's 0.5 %, less a margin for untested points.
_FALLBACK_PPM = 4900
# A factor on the highest trained pressure.
_MORE_PRESSURE = 1.5
# A share of the trained range, beyond each of its ends.
_MORE_CONCENTRATION = 0.2
_STEPS = 10


class Goal(NamedTuple):
    input: str
    end: int
    """0 for the low end of its range, and 1 for the high end."""
    furthest: float


def widen_fallback(definition: Definition, study: Study, temperature_first: bool) -> Definition:
    (coldest, hottest), trained = study.liquid.reach, study.trained
    goals = [Goal("temperature", 0, coldest), Goal("temperature", 1, hottest)]
    if trained.pressure:
        goals.append(Goal("pressure", 1, trained.pressure[1] * _MORE_PRESSURE))
    if trained.concentration:
        low, high = trained.concentration
        more = _MORE_CONCENTRATION * (high - low)
        goals += [
            Goal("concentration", 0, max(0, low - more)),
            Goal("concentration", 1, min(1, high + more)),
        ]
    goals = [goal for goal in goals if (goal.input, goal.end) not in study.cut_ends]
    if temperature_first:
        first = [goal for goal in goals if goal.input == "temperature"]
        definition, goals = _step_outwards(definition, study, first), goals[len(first) :]
    return _step_outwards(definition, study, goals)


def _step_outwards(definition: Definition, study: Study, goals: list[Goal]) -> Definition:
    """On each side in turn, until the error there grows too large."""
    for step in range(1, _STEPS + 1):
        for goal in goals.copy():
            name, end, furthest = goal
            start, span = getattr(study.trained, name)[end], getattr(definition.fallback, name)
            limit = round(start + (furthest - start) * step / _STEPS, 6)
            wider = (min(span[0], limit), span[1]) if end == 0 else (span[0], max(span[1], limit))
            fallback = definition.fallback.model_copy(update={name: wider})
            candidate = definition.model_copy(update={"fallback": fallback})
            if fallback_error(candidate, study) <= _FALLBACK_PPM:
                definition = candidate
            else:
                goals.remove(goal)
    return definition


def fallback_error(definition: Definition, study: Study) -> float:
    """The largest error, in ppm, on a grid that reaches the fallback's limits."""
    fallback, trained, model = definition.fallback, study.trained, Model(definition)
    concentrations = (
        np.linspace(*fallback.concentration, 5).tolist() if fallback.concentration else [0]
    )
    rows = []
    for t in np.linspace(*fallback.temperature, 12).tolist():
        pressures = [0.0]
        if trained.pressure and fallback.pressure:
            lowest = max(trained.pressure[0], model.vapour_pressure(t) or 0)
            pressures = np.linspace(lowest, fallback.pressure[1], 5).tolist()
            pressures = [p if p <= fallback.pressure[1] else 0 for p in pressures]
        rows += [
            (t, p, c, study.reference(t, p, c))
            for p, c in product(pressures, concentrations)
            if model.density(t, p or None, c).reason is not Reason.GOOD
        ]
    lightest, heaviest = LIQUID_DENSITIES
    if not all(lightest < density < heaviest for *_, density in rows):
        return 1e6
    return Errors.of(definition, np.array(rows)).largest if rows else 0
