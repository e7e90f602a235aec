"""Polynomials through a table's rows. They judge the rows and the model, and give no density."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from gateway.density.quadratic import ABSOLUTE_ZERO
from gateway.training.pso import Array
from gateway.training.study import DENSITY, TEMPERATURE, Rows, scaling

# Common liquids reach this expansion at about 0.85 of their critical temperature.
_STEEP_EXPANSION = 1.2
# Values this close, on a scale of −1…1, are one level: 19.9 and 20.1 °C are both "20 °C".
_SAME_LEVEL = 0.05


class Curve:
    """The least-squares polynomial, with no higher power of an input than its levels can show."""

    def __init__(self, rows: Rows, degree: int) -> None:
        self._centre, self._scale = scaling(rows)
        levels = (len(set(column)) for column in np.round(self._scaled(rows) / _SAME_LEVEL).T)
        powers = product(*(range(min(count, degree + 1)) for count in levels))
        self._powers = np.array([each for each in powers if sum(each) <= degree])
        self._coefficients = np.linalg.lstsq(self.terms(rows), rows[:, DENSITY])[0]

    @classmethod
    def smooth(cls, rows: Rows) -> "Curve":
        """The highest degree that has three rows for each term, so that it cannot follow a typo.

        A cubic needs only two, since few liquids follow a quadratic closely.
        """
        for degree in range(9, 1, -1):
            curve = cls(rows, degree)
            if len(rows) >= curve.size * (2 if degree == 3 else 3):
                break
        return curve

    @property
    def size(self) -> int:
        return len(self._powers)

    def terms(self, rows: Rows) -> Array:
        terms: Array = (self._scaled(rows)[:, None, :] ** self._powers).prod(axis=2)
        return terms

    def at(self, rows: Rows) -> Array:
        return self.terms(rows) @ self._coefficients

    def density(self, temperature: float, pressure: float, concentration: float) -> float:
        return float(self.at(np.array([(temperature, pressure, concentration)]))[0])

    def expansion(self, rows: Rows) -> Array:
        """−T/ρ × ∂ρ/∂T, which is 1 for an ideal gas and far less for most liquids."""
        step = np.eye(rows.shape[1])[TEMPERATURE] / 2
        slope = self.at(rows + step) - self.at(rows - step)
        return (ABSOLUTE_ZERO - rows[:, TEMPERATURE]) * slope / self.at(rows)

    def _scaled(self, rows: Rows) -> Array:
        return (rows[:, :DENSITY] - self._centre) / self._scale


def levels_of(rows: Rows, index: int) -> list[float]:
    """The values of an input around which its rows gather."""
    values = np.unique(rows[:, index])
    apart = np.diff(values) > _SAME_LEVEL * np.ptp(values) / 2
    groups = np.split(values, np.flatnonzero(apart) + 1)
    is_scattered = any(np.ptp(group) > _SAME_LEVEL * np.ptp(values) for group in groups)
    return values.tolist() if is_scattered else [float(np.median(group)) for group in groups]


def near_critical(rows: Rows, judged: Rows) -> NDArray[np.bool_]:
    """Judged from the rows alone, by how fast the liquid expands."""
    return np.greater(Curve(rows, 2).expansion(judged), _STEEP_EXPANSION)


def pressure_varies_freely(temperatures: Array, pressures: Array, least: float) -> bool:
    """False for a saturation table or a single pressure, which cannot show pressure's effect."""
    if len(pressures) < 2:
        return False
    x = (temperatures - temperatures.mean()) / (np.ptp(temperatures) or 1)
    terms = np.vander(x, np.clip(len(set(x)) - 2, 1, 5))

    def fitted(values: Array) -> Array:
        return np.asarray(terms @ np.linalg.lstsq(terms, values)[0])

    # Few rows allow few terms, and then only the logarithm of a vapour pressure is followed well.
    curves = [fitted(pressures)]
    if pressures.min() > 0:
        curves.append(np.exp(fitted(np.log(pressures))))
    free = min(np.ptp(pressures - curve) for curve in curves)
    return bool(np.ptp(pressures) and free > max(least, 0.2 * np.ptp(pressures)))


def misses(terms: Array, densities: Array) -> tuple[Array, Array]:
    """Each row's distance from the fit to all rows, and from the fit to all the others."""
    directions, strengths, _ = np.linalg.svd(terms, full_matrices=False)
    directions = directions[:, strengths > 1e-9 * strengths[0]]
    residuals = densities - directions @ (directions.T @ densities)
    return residuals, residuals / np.maximum(1 - (directions**2).sum(axis=1), 1e-6)
