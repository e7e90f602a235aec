"""A density for any conditions: from the SVR, the quadratic or neither, and why."""

import hashlib
import math
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import product

import numpy as np

from gateway.core.fluid import Density
from gateway.core.reasons import Reason
from gateway.core.values import GOOD, DensityMethod
from gateway.density.definition import Definition, Ranges
from gateway.density.formulas import (
    edges_formula,
    quadratic_formula,
    svr_formula,
    vapour_pressure_formula,
)
from gateway.density.water import water_factor

# A vapour pressure is known only to 0.1 %, so a pressure that much below it is not yet boiling.
_SATURATED = 0.999
_SVR, _QUADRATIC = DensityMethod.SVR, DensityMethod.QUADRATIC
_UNUSED = 0.0, 0.0


def _bad(detail: str) -> Density:
    return Density(None, DensityMethod.NONE, Reason.BEYOND_DENSITY_RANGE, detail)


def _percent(shares: tuple[float, float]) -> str:
    return f"{shares[0] * 100:g} to {shares[1] * 100:g} %"


_NO_SUCH_PRESSURE = _bad(
    "The absolute pressure is not above zero. Check the transmitter, and whether its unit is "
    "gauge or absolute."
)
_BELOW_VAPOUR_PRESSURE = (
    Reason.BELOW_VAPOUR_PRESSURE,
    "The pressure is below the vapour pressure, so the line may hold gas and the mass flow may be "
    "far too high. Raise the pressure, or check its transmitter and whether its unit is gauge.",
)


@lru_cache(maxsize=4096)
def _remembered(work_out: Callable[[float, None, None], Density], temperature: float) -> Density:
    """Many transmitters send whole tenths or hundredths of a degree, so temperatures recur."""
    return work_out(temperature, None, None)


class Model:
    """Implements `Fluid`: quadratic(x) + SVR(x clamped to the trained range).

    Beyond its range, the SVR's term keeps its value at the edge, so the density does not jump.
    """

    def __init__(
        self, definition: Definition, name: str = "", water_content: float = 0, problem: str = ""
    ) -> None:
        trained, fallback = definition.trained, definition.fallback
        self.definition = definition
        self.name = name
        self.problem = problem
        self.takes_pressure = trained.pressure is not None
        self.takes_concentration = trained.concentration is not None
        self.temperature_range = fallback.temperature
        self.concentration_range = fallback.concentration or (0.0, 1.0)
        self._water_content = water_content
        self._quadratic = quadratic_formula(definition.quadratic)
        self._svr = svr_formula(definition.svr) if definition.svr else None
        curve = definition.vapour_pressure
        self._vapour = vapour_pressure_formula(curve) if curve else None
        self._trained = (
            *trained.temperature,
            *(trained.pressure or _UNUSED),
            *(trained.concentration or _UNUSED),
        )
        self._within_edges = edges_formula(trained.edges) if trained.edges else None
        self._fades_over = fallback.svr_fades_over
        self.highest_pressure = fallback.pressure[1] if fallback.pressure else math.inf

        self._method = _SVR if self._svr else _QUADRATIC
        self._inside = (Reason.MODEL_FILE_UNUSABLE, problem) if problem else (GOOD, "")
        outside = (
            f"The conditions are outside the density model's range ({self._describe(trained)}), "
            "so its quadratic is in use. Check the process, or train a model for a wider range."
        )
        self._outside = self._inside if problem else (Reason.OUTSIDE_SVR_RANGE, outside)
        advice = "Check the process and the transmitter, or use a model with a wider range."
        self._beyond_temperature = _bad(
            "The temperature is outside {:g} to {:g} °C, so no density is known. ".format(
                *fallback.temperature
            )
            + f"{advice} {problem}".strip()
        )
        self._beyond_pressure = _bad(
            f"The pressure is above {self.highest_pressure:.4g} bara, so no density is "
            f"known. {advice}"
        )
        self._beyond_concentration = _bad(
            f"The concentration is outside {_percent(self.concentration_range)}, so no density is "
            f"known. {advice}"
        )
        errors = definition.uncertainty
        self._inside_uncertainty = math.hypot(errors.source, errors.fit)
        self._outside_uncertainty = math.hypot(errors.source, max(errors.fit, errors.fallback))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[object, ...]:
        """A reload's child process sends it to the daemon."""
        return Model, (self.definition, self.name, self._water_content, self.problem)

    @property
    def _identity(self) -> tuple[object, ...]:
        return self.fingerprint, self.name, self.problem, self.definition.uncertainty

    def density(
        self, temperature: float, pressure: float | None, concentration: float | None = None
    ) -> Density:
        if pressure is None and concentration is None:
            return _remembered(self._work_out, temperature)
        return self._work_out(temperature, pressure, concentration)

    def _work_out(
        self, temperature: float, pressure: float | None, concentration: float | None
    ) -> Density:
        coldest, hottest = self.temperature_range
        if not coldest <= temperature <= hottest:
            return self._beyond_temperature
        saturation = self._vapour(temperature) if self._vapour else 0.0
        t_low, t_high, p_low, p_high, c_low, c_high = self._trained
        boiling = False
        if pressure is None:
            pressure = saturation if saturation > p_low else p_low
        elif not pressure > 0:
            return _NO_SUCH_PRESSURE
        elif pressure > self.highest_pressure:
            return self._beyond_pressure
        elif pressure < saturation:
            boiling = pressure < saturation * _SATURATED
            pressure = saturation
        if not self.takes_pressure:
            pressure = 0.0
        weakest, strongest = self.concentration_range
        if not self.takes_concentration:
            concentration = 0.0
        elif concentration is None or not weakest <= concentration <= strongest:
            return self._beyond_concentration

        # Three calls each of min and max would take a fifth of this method's time.
        t = t_low if temperature < t_low else t_high if temperature > t_high else temperature
        p = p_low if pressure < p_low else p_high if pressure > p_high else pressure
        c = c_low if concentration < c_low else c_high if concentration > c_high else concentration
        inside = t == temperature and p == pressure and c == concentration
        if self._within_edges and inside:
            inside = self._within_edges(t, p, c)
        kg_m3 = self._quadratic(temperature, pressure, concentration)
        if self._svr:
            correction = self._svr(t, p, c)
            if self._fades_over and not inside:
                correction *= max(0.0, 1 - abs(temperature - t) / self._fades_over)
            kg_m3 += correction
        if self._water_content:
            kg_m3 *= water_factor(self._water_content, temperature, pressure, saturation)

        reason, detail = (
            _BELOW_VAPOUR_PRESSURE if boiling else self._inside if inside else self._outside
        )
        if inside:
            return Density(kg_m3, self._method, reason, detail, self._inside_uncertainty)
        return Density(kg_m3, _QUADRATIC, reason, detail, self._outside_uncertainty)

    def vapour_pressure(self, temperature: float) -> float | None:
        coldest, hottest = self.temperature_range
        known = coldest <= temperature <= hottest
        return self._vapour(temperature) if self._vapour and known else None

    @cached_property
    def summary(self) -> str:
        trained, fallback = self.definition.trained, self.definition.fallback
        if self.problem:
            text = f"quadratic for {self._describe(fallback)}, Uncertain"
        else:
            text = f"{'PSO-SVR' if self._svr else 'quadratic'} for {self._describe(trained)}"
            if self._describe(fallback) != self._describe(trained):
                text += f"; beyond that, an Uncertain fallback for {self._describe(fallback)}"
        if self.takes_pressure and not self._vapour:
            text += f"; {self._trained[2]:.4g} bara is assumed if no pressure is given"
        if self._water_content:
            text += f"; {self._water_content * 100:g} % water"
        return f"{self.name}: {text}"

    @cached_property
    def fingerprint(self) -> str:
        # What no density depends on is left out, so a file of format 1 keeps its fingerprint.
        unused = set() if self.takes_concentration else {"concentration"}
        numbers = self.definition.model_dump_json(
            exclude={"uncertainty": True, "trained": unused, "fallback": unused}
        )
        content = f"{numbers} {self._water_content:.9f} {self._inside[0]}"
        return hashlib.sha256(content.encode()).hexdigest()[:16]

    @cached_property
    def density_range(self) -> tuple[float, float]:
        pressures = (None, 1e-9, self.highest_pressure) if self.takes_pressure else (None,)
        temperatures = np.linspace(*self.temperature_range, 50).tolist()
        steps = 9 if self.takes_concentration else 1
        concentrations = np.linspace(*self.concentration_range, steps).tolist()
        points = product(temperatures, pressures, concentrations)
        found = [self.density(*point).kg_m3 or 0 for point in points]
        # Widen by 0.5 % for values between the samples, and round to tens for a DCS's scale.
        return 10.0 * math.floor(min(found) * 0.0995), 10.0 * math.ceil(max(found) * 0.1005)

    def _describe(self, ranges: Ranges) -> str:
        low, high = ranges.temperature
        text = f"{low:g} to {high:g} °C"
        if ranges.pressure:
            low, high = ranges.pressure
            saturated = self._vapour and low <= self._vapour(ranges.temperature[0])
            text += f" and {'saturation' if saturated else f'{low:.4g}'} to {high:.4g} bara"
        if ranges.concentration:
            text += f" and {_percent(ranges.concentration)} by mass"
        if ranges is self.definition.trained and self._within_edges:
            text += ", less the corners that its table left empty"
        return text
