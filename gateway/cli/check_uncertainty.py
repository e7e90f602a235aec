"""What `rhogate check` says of a meter's uncertainty."""

from collections.abc import Iterator

from gateway.core import uncertainty
from gateway.core.fluid import Fluid
from gateway.core.specs import MeterSpec, Role
from gateway.core.values import GOOD, DensityMethod

_FLOWS = 1.0, 0.2
_USUAL_TEMPERATURE, _ABOVE_VAPOUR_PRESSURE = 20.0, 5.0


def rows(meter: MeterSpec) -> Iterator[tuple[str, str]]:
    if not (accuracy := meter.accuracy):
        return
    values, method = _example(meter)
    of_density = uncertainty.density_terms(meter, method, values, accuracy.inputs)
    root = meter.square_root
    temperature = values.get(Role.TEMPERATURE) if "temperature" in of_density else None
    where = "" if temperature is None else f" and {temperature:g} degC"
    for share in _FLOWS if accuracy.flow.amount or accuracy.dp else _FLOWS[:1]:
        flow = share * (meter.max_mass_flow or meter.max_flow)
        dp = root.dp.base * (flow / root.flow.base) ** 2 if root else 0.0
        terms = uncertainty.flow_terms(accuracy, flow, dp) | of_density
        whole = (
            f"±{100 * uncertainty.combined(terms):.2g} % at {100 * share:g} % of max_flow{where}"
        )
        yield (
            "uncertainty" if share == _FLOWS[0] else "",
            f"{whole}; improve {uncertainty.largest(terms)} first",
        )
        parts = (
            f"{name} ±{100 * term:.2g} % (share {100 * uncertainty.share_of(name, terms):.0f} %)"
            for name, term in terms.items()
        )
        yield "", "  " + ", ".join(parts)


def _example(meter: MeterSpec) -> tuple[dict[Role, float], DensityMethod]:
    """Its fixed inputs, and usual values for those that are measured."""
    (low, high), fluid = meter.temperature_range, meter.fluid
    is_usual = low + 10 < _USUAL_TEMPERATURE < high - 10
    temperature = meter.fixed(Role.TEMPERATURE)
    if temperature is None:
        temperature = _USUAL_TEMPERATURE if is_usual else round((low + high) / 2)
    concentration = sum(meter.concentration_range) / 2
    usual = {
        Role.TEMPERATURE: temperature,
        Role.PRESSURE: _usual_pressure(fluid, temperature, concentration) if fluid else 0.0,
        Role.CONCENTRATION: concentration,
        Role.DENSITY: sum(meter.density_range) / 2,
    }
    fixed = {role: meter.fixed(role) for role in usual if role in meter.inputs}
    values = {role: usual[role] if number is None else number for role, number in fixed.items()}
    if Role.DENSITY in values or not fluid:
        return values, DensityMethod.MEASURED
    given = values.get(Role.PRESSURE), values.get(Role.CONCENTRATION)
    return values, fluid.density(temperature, *given).method


def _usual_pressure(fluid: Fluid, temperature: float, concentration: float) -> float:
    """A table's model may be Good only at much higher or lower pressures."""
    usual = (fluid.vapour_pressure(temperature) or 0) + _ABOVE_VAPOUR_PRESSURE
    others = (fluid.highest_pressure * n / 10 for n in range(1, 11))
    good = (
        p for p in (usual, *others) if fluid.density(temperature, p, concentration).reason is GOOD
    )
    return next(good, usual)
