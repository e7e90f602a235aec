"""From a study to a finished model: the fit, its fallback's reach, and its measured errors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gateway.core.errors import InputError
from gateway.density.definition import Definition, Fallback, Quadratic, Uncertainty
from gateway.density.model import Model
from gateway.density.modelfile import ModelFile
from gateway.density.quadratic import SiteQuadratic
from gateway.training.between import errors_between
from gateway.training.curves import Curve, misses
from gateway.training.errors import Errors
from gateway.training.fallback import fallback_error, widen_fallback
from gateway.training.fit import Fit, fit
from gateway.training.pso import Swarm
from gateway.training.study import DENSITY, Study, inputs_of


class Recipe(NamedTuple):
    swarm: Swarm
    seed: int
    quadratic: SiteQuadratic | None = None
    """The user's own, in place of a fitted one."""
    reach_was_asked: bool = False
    """The fallback then widens in temperature first, at the cost of the other inputs."""


class Outcome(NamedTuple):
    study: Study
    file: ModelFile
    fit: Fit
    errors: Errors
    """On the held-out rows. With too few rows to hold any out, on each of the fitted ones."""
    quadratic_errors: Errors
    all_errors: Errors
    """On every row."""
    between: dict[str, float]
    """In ppm, for each input that a table gives at only a few values."""

    @property
    def largest_on_rows(self) -> float:
        """As a share."""
        return _share(max(self.errors.largest, self.all_errors.largest))


def build_model(
    study: Study, recipe: Recipe, on_iteration: Callable[[float], None] = lambda _: None
) -> Outcome:
    if recipe.quadratic and study.trained.concentration:
        raise InputError("--quadratic has no term for the table's concentration. Leave it out")
    quadratic = Quadratic.of_site(recipe.quadratic) if recipe.quadratic else None
    found = fit(study, recipe.swarm, recipe.seed, quadratic, on_iteration)
    definition = Definition(
        fluid=study.liquid.name,
        trained=study.trained,
        fallback=Fallback(
            temperature=study.trained.temperature,
            pressure=study.trained.pressure and (0, study.trained.pressure[1]),
            concentration=study.trained.concentration,
            # A user who gives a quadratic expects exactly its values beyond the trained range.
            svr_fades_over=1 if recipe.quadratic else None,
        ),
        quadratic=found.quadratic,
        vapour_pressure=study.liquid.vapour_pressure,
        svr=found.svr,
    )
    definition = widen_fallback(definition, study, recipe.reach_was_asked)
    if study.folds or quadratic:
        judged = study.held_out if study.folds else study.fitted
        errors, quadratic_errors = (
            Errors.of(d, judged) for d in (definition, definition.without_svr())
        )
    else:
        errors = quadratic_errors = _errors_if_left_out(study)
    all_errors = Errors.of(definition, study.every_row)
    between = errors_between(Model(definition), study.every_row)
    largest = max(errors.largest, all_errors.largest) + max(between.values(), default=0)
    uncertainty = Uncertainty(
        source=study.liquid.uncertainty,
        fit=_share(largest),
        quadratic=_share(Errors.of(definition.without_svr(), study.every_row).largest),
        fallback=_share(fallback_error(definition, study)),
    )
    record = {
        "source": study.source,
        "seed": recipe.seed,
        "inertia": recipe.swarm.schedule,
        "particles": recipe.swarm.particles,
        "iterations": recipe.swarm.iterations,
        "settings": found.settings and found.settings._asdict(),
        "fitted_rows": len(study.fitted),
        "held_out_rows": len(study.held_out),
        "held_out_error_ppm": {
            name: {"largest": round(e.largest, 2), "rms": round(e.rms, 2)}
            for name, e in (("model", errors), ("quadratic", quadratic_errors))
        },
    }
    file = ModelFile.of(definition.model_copy(update={"uncertainty": uncertainty}), record)
    return Outcome(study, file, found, errors, quadratic_errors, all_errors, between)


def _errors_if_left_out(study: Study) -> Errors:
    """Judge each row by a fit to the others. A row at an edge stays in: that would extrapolate."""
    rows = study.fitted
    with_it, without_it = misses(Curve(rows, 2).terms(rows), rows[:, DENSITY])
    inputs = rows[:, inputs_of(rows)]
    at_edge = ((inputs == inputs.min(axis=0)) | (inputs == inputs.max(axis=0))).any(axis=1)
    return Errors(-np.where(at_edge, with_it, without_it) / rows[:, DENSITY] * 1e6)


def _share(ppm: float) -> float:
    return round(ppm / 1e6, 8)
