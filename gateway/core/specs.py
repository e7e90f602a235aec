"""A meter's settings, checked and in base units."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from gateway.core.accuracy import Accuracy
from gateway.core.fluid import Fluid
from gateway.core.quantities import find_unit
from gateway.core.steps import FlowLimit, KFactor, SquareRoot, Step
from gateway.core.units import Dimension, Unit

DEFAULT_MASS_FLOW_UNIT = find_unit("kg/h", Dimension.MASS_FLOW)
DEFAULT_TOTAL_UNIT = find_unit("kg", Dimension.MASS)
# For the tags' ranges, where neither a model nor a fixed value says more.
USUAL_TEMPERATURES, USUAL_DENSITIES = (-50.0, 200.0), (400.0, 2000.0)
USUAL_HIGHEST_PRESSURE = 100.0
# In m³/h: small enough to stand for no flow, which cannot be divided by.
_TRICKLE = 1e-12


class Primary(Enum):
    """What the flowmeter measures. The mass flow grows with the density to `density_power`."""

    VOLUME_FLOW = "volume_flow", 1.0
    COUNTER = "volume_counter", 1.0
    DP = "dp", 0.5
    MASS_FLOW = "mass_flow", 0.0

    def __init__(self, setting: str, density_power: float) -> None:
        self.setting = setting
        self.density_power = density_power
        self.gives_mass = density_power < 1
        """Its steps end in kg/h, and not in m³/h."""


class Role(Enum):
    """What an input is to its meter. The value is the name of its setting."""

    FLOW = "flow"
    """The primary input, whose setting `Primary` names."""
    TEMPERATURE = "temperature"
    PRESSURE = "pressure"
    CONCENTRATION = "concentration"
    DENSITY = "density"
    COUNTER = "volume_counter"
    """Beside a volume flow. A counter alone is the FLOW."""


@dataclass(frozen=True, slots=True)
class InputSpec:
    """Points in order of preference, then a hold, then a substitute.

    With no points, the substitute is a fixed value.
    """

    points: tuple[str, ...] = ()
    stale_after: float = math.inf
    """The longest of its points'."""
    hold_for: float = 0.0
    substitute: float | None = None
    stale_sooner: Mapping[str, float] = field(default_factory=dict)
    """For the points on faster buses."""
    agree_within: float = math.inf
    agree_as_flows: SquareRoot | None = None
    """For a dp whose `agree_within` is a mass flow."""
    least_flow: float = 0.0
    """Below this cutoff, such flows are all alike."""
    agree_after: float = 0.0
    """For so many seconds its points may differ by more."""
    usable: tuple[float, float] = (-math.inf, math.inf)
    """Beyond this the meter would be Bad, so a backup takes over."""
    gas_below: float = -math.inf
    """A backup takes over from such a reading too, but it may be true, so it is compared."""

    @property
    def fixed(self) -> float | None:
        return None if self.points else self.substitute

    def agree(self, one: float, other: float) -> bool:
        if root := self.agree_as_flows:
            flows, least = (root.number(dp, None) for dp in (one, other)), self.least_flow
            one, other = (flow - max(-least, min(flow, least)) for flow in flows)
        return abs(one - other) <= self.agree_within

    def stale_after_of(self, point: str) -> float:
        return self.stale_sooner.get(point, self.stale_after)


@dataclass(frozen=True, slots=True)
class CounterSpec:
    """How the device's own volume total counts."""

    rollover: float | None
    """The volume at which it wraps; None if it never does."""
    source: str = ""
    """Differs whenever the same volume could give another reading."""
    step: float = 0.0
    """The volume of one count of an integer register."""
    precision: float = 0.0
    """A float's smallest step, as a share of its value."""
    k_factor: KFactor | None = None
    """For a point in pulses."""

    def step_at(self, reading: float) -> float:
        return self.step or abs(reading) * self.precision

    def volume(self, number: float) -> float:
        """Of the point's number, in m³."""
        return number / self.k_factor.pulses_per_m3 if self.k_factor else number


@dataclass(frozen=True, slots=True)
class MeterSpec:
    name: str
    inputs: Mapping[Role, InputSpec]
    max_flow: float
    """In m³/h, whatever the primary input is."""
    fluid: Fluid | None
    """The density model. Without one there is a Role.DENSITY, and perhaps no temperature."""
    steps: tuple[Step, ...]
    """From the primary input to m³/h, or to kg/h. For a dp that is at the design density."""
    primary: Primary = Primary.VOLUME_FLOW
    counters: Mapping[str, CounterSpec] = field(default_factory=dict)
    """By point, in order of preference."""
    design_density: float = 1.0
    max_mass_flow: float | None = None
    """Where the primary input gives a mass."""
    volume_limit: FlowLimit | None = None
    """For a mass flow whose max_flow was given as a volume flow."""
    model_agrees_within: float = math.inf
    """The share by which a measured density may differ from the model's."""
    highest_pressure: float = USUAL_HIGHEST_PRESSURE
    """For the tag's range."""
    accuracy: Accuracy | None = None
    frozen_after: float = math.inf
    formerly: str | None = None
    reads: tuple[str, ...] = ()
    """The names and places of its flow and counter points. They show a renamed meter."""
    description: str = ""
    mass_flow_unit: Unit = DEFAULT_MASS_FLOW_UNIT
    total_unit: Unit = DEFAULT_TOTAL_UNIT

    def setting(self, role: Role) -> str:
        return self.primary.setting if role is Role.FLOW else role.value

    def points(self, role: Role) -> tuple[str, ...]:
        return self.inputs[role].points if role in self.inputs else ()

    def fixed(self, role: Role) -> float | None:
        return self.inputs[role].fixed if role in self.inputs else None

    @property
    def temperature_range(self) -> tuple[float, float]:
        return self.fluid.temperature_range if self.fluid else USUAL_TEMPERATURES

    @property
    def concentration_range(self) -> tuple[float, float]:
        return self.fluid.concentration_range if self.fluid else (0.0, 1.0)

    @property
    def density_range(self) -> tuple[float, float]:
        return density_range(self.fluid, self.fixed(Role.DENSITY))

    @property
    def usual_density(self) -> float:
        return self.design_density if self.primary is Primary.DP else sum(self.density_range) / 2

    @property
    def square_root(self) -> SquareRoot | None:
        """The step that holds a dp meter's design data."""
        return next((step for step in self.steps if isinstance(step, SquareRoot)), None)

    def indicated_flow(self, reading: float) -> float:
        for step in self.steps:
            if step.converts_reading:
                reading = step.number(reading, None)
        return reading

    def corrected_flow(self, indicated: float, temperature: float | None) -> float:
        for step in self.steps:
            if not step.converts_reading:
                indicated = step.number(indicated, temperature)
        return indicated

    def correction(self, indicated: float, temperature: float | None) -> float:
        """The factor on what the device's counter gains at this flow."""
        flow = indicated = indicated or _TRICKLE
        for step in self.steps:
            if step.corrects_volume:
                flow = step.number(flow, temperature)
        return flow / indicated

    def mass_flow(self, flow: float, density: float) -> float:
        """From the end of its steps, where the primary input gives a mass."""
        return flow * math.pow(density / self.design_density, self.primary.density_power)


def density_range(fluid: Fluid | None, fixed: float | None) -> tuple[float, float]:
    if fixed:
        return 0.9 * fixed, 1.1 * fixed
    return fluid.density_range if fluid else USUAL_DENSITIES


def without_port_name(source: str) -> str:
    """A serial port may have another name on the other member of a pair, or after a reboot."""
    return re.sub(r"( at (?:RTU|ASCII)) .+? (?=\d+ [78][NEO][12], unit )", r"\1 ", source, count=1)


def device_of(point: str) -> str:
    return point.rpartition(".")[0]
