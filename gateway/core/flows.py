"""From the end of a meter's steps to its mass flow and its volume flow.

Each is as old as the flow reading, and as bad as the worst of what it depends on.
"""

from gateway.core.conditions import Conditions
from gateway.core.reasons import Reason
from gateway.core.specs import MeterSpec
from gateway.core.values import GOOD, Value


def mass_of_volume(flow: Value, density: Value) -> Value:
    if flow.number is None:
        return flow
    if density.number is None:
        return density
    is_worse = density.reason is not GOOD and density.reason.quality > flow.reason.quality
    worse = density if is_worse else flow
    return Value(flow.number * density.number, flow.at, worse.reason, worse.detail)


def mass_and_volume(spec: MeterSpec, flow: Value, conditions: Conditions) -> tuple[Value, Value]:
    """Where the steps end in kg/h."""
    density, needs_density = conditions.density, spec.primary.density_power
    if flow.number is None:
        return flow, flow
    if density.number is None:
        return density if needs_density or conditions.gas else flow, density
    worse = density if density.reason.quality > flow.reason.quality else flow
    mass = spec.mass_flow(flow.number, density.number)
    volume = Value(mass / density.number, flow.at, worse.reason, worse.detail)
    return Value(mass, flow.at, worse.reason, worse.detail) if needs_density else flow, volume


def judged_by_density(spec: MeterSpec, flow: Value, density: Value) -> Value:
    """What the density says of a flow in kg/h: too great a volume, or no pure liquid."""
    if density.reason is Reason.DENSITY_DEVIATES:
        # Bubbles lower the density, and they also spoil a Coriolis meter's mass flow.
        flow = flow.worsened(density.reason, density.detail)
    if not spec.volume_limit or flow.number is None or density.number is None:
        return flow
    volume = spec.volume_limit.apply(Value(flow.number / density.number, flow.at), density)
    return flow.worsened(volume.reason, volume.detail)
