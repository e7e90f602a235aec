"""Fit a quadratic, then an SVR to what it misses, with the SVR's settings found by PSO."""

import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from gateway.density.definition import Quadratic, Svr
from gateway.training.pso import Array, Swarm
from gateway.training.study import CONCENTRATION, DENSITY, Rows, Study, inputs_of, scaling

# libsvm keeps its kernel in float32, and with a large C may never meet its tolerance.
# Four times as many steps gave no better fit.
_STEPS_PER_ROW, _LEAST_STEPS = 150, 40_000
# The final fit is made only once, so it may take more steps than a fit in the search.
_FINAL_STEP_FACTOR = 10
# The SVR must beat the quadratic clearly: with so many tries, a small gain can be luck.
_CLEAR_GAIN, _NEGLIGIBLE_PPM = 0.85, 0.1


class Settings(NamedTuple):
    c: float
    epsilon: float
    sigma_temperature: float
    sigma_pressure: float = 1.0
    sigma_concentration: float = 1.0


class Fit(NamedTuple):
    quadratic: Quadratic
    svr: Svr | None
    """None when no SVR does clearly better than the quadratic alone."""
    settings: Settings | None
    """None when there were too few rows for a search."""
    convergence: list[float]
    """The best validation error after each iteration, in ppm."""


class ResidualSvr:
    """scikit-learn's SVR of what a quadratic misses."""

    def __init__(
        self, rows: Rows, quadratic: Quadratic, settings: Settings, step_factor: int = 1
    ) -> None:
        from sklearn.svm import SVR

        residuals = rows[:, DENSITY] - _quadratic_at(quadratic, rows)
        self._rows, self._quadratic = rows, quadratic
        self._size = float(abs(residuals).max()) or 1.0
        self._centre, half_width = scaling(rows)
        self._sigma = half_width * settings[2:]
        # The inputs are divided by σ, so γ = 1/2 gives exp(−|x − s|² / 2σ²).
        self._svr = SVR(
            gamma=0.5,
            C=settings.c,
            epsilon=settings.epsilon,
            tol=min(settings.epsilon / 2, 1e-3),
            max_iter=step_factor * max(_LEAST_STEPS, _STEPS_PER_ROW * len(rows)),
        ).fit(self._inputs(rows), residuals / self._size)

    def predict(self, rows: Rows) -> Array:
        correction: Array = self._svr.predict(self._inputs(rows))
        return _quadratic_at(self._quadratic, rows) + self._size * correction

    def export(self) -> Svr | None:
        weights = self._svr.dual_coef_[0] * self._size
        inputs = len(self._quadratic.at)
        vectors = np.column_stack([self._rows[self._svr.support_, :inputs], weights]).tolist()
        offset = self._svr.intercept_[0] * self._size
        sigma = tuple(self._sigma[:inputs])
        return Svr(sigma=sigma, offset=offset, support_vectors=vectors) if vectors else None

    def _inputs(self, rows: Rows) -> Array:
        return (rows[:, :DENSITY] - self._centre) / self._sigma


def fit(
    study: Study,
    swarm: Swarm,
    seed: int,
    quadratic: Quadratic | None = None,
    on_iteration: Callable[[float], None] = lambda _: None,
) -> Fit:
    base = quadratic or _least_squares(study.fitted)
    if not study.folds:
        return Fit(base, None, None, [])
    from sklearn.exceptions import ConvergenceWarning

    searched = [0, 1, *(2 + place for place in inputs_of(study.fitted))]
    scored = np.vstack([validation for _, validation in study.folds])

    def error_ppm(predicted: Array) -> float:
        # The fourth power stresses the worst rows, but depends less on one noisy row than max().
        return float(np.mean((predicted / scored[:, DENSITY] - 1) ** 4) ** 0.25 * 1e6)

    def settings_at(position: Array) -> Settings:
        names = (Settings._fields[place] for place in searched)
        return Settings(**dict(zip(names, (10**position).tolist(), strict=True)))

    def cost(position: Array) -> float:
        settings = settings_at(position)
        predictions = [ResidualSvr(a, base, settings).predict(b) for a, b in study.folds]
        return error_ppm(np.concatenate(predictions))

    def costs(positions: Array) -> Array:
        return np.array(list(threads.map(cost, positions)))

    bounds = np.log10(study.bounds)[searched]
    convergence = []
    # libsvm releases the interpreter lock, so threads use every core.
    with warnings.catch_warnings(), ThreadPoolExecutor(os.cpu_count()) as threads:
        warnings.simplefilter("ignore", ConvergenceWarning)
        for best in swarm.minimise(costs, bounds, np.random.default_rng(seed)):
            convergence.append(best.cost)
            on_iteration(best.cost)
        settings = settings_at(best.position)
        helps = best.cost + _NEGLIGIBLE_PPM < _CLEAR_GAIN * error_ppm(_quadratic_at(base, scored))
        final = ResidualSvr(study.fitted, base, settings, _FINAL_STEP_FACTOR)
    return Fit(base, final.export() if helps else None, settings, convergence)


def _least_squares(rows: Rows) -> Quadratic:
    inputs = 3 if CONCENTRATION in inputs_of(rows) else 2
    at = tuple(scaling(rows)[0][:inputs])
    coefficients = np.linalg.lstsq(_terms(rows, at) / rows[:, DENSITY:], np.ones(len(rows)))[0]
    return Quadratic(at=at, coefficients=tuple(coefficients))


def _quadratic_at(quadratic: Quadratic, rows: Rows) -> Array:
    return _terms(rows, quadratic.at) @ quadratic.coefficients


def _terms(rows: Rows, at: tuple[float, ...]) -> Array:
    """In the order of a quadratic's coefficients."""
    factors = [np.ones(len(rows)), *(rows[:, : len(at)] - at).T]
    return np.column_stack([a * b for i, a in enumerate(factors) for b in factors[: i + 1]])
