"""Builds a meter's primary input, and the steps that follow it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gateway.config import schema
from gateway.config.inputs import InputBuilder, MeterSection, input_spec, stale_by_bus
from gateway.config.section import Section
from gateway.config.wired import WiredPoint
from gateway.core.specs import CounterSpec, InputSpec, Primary, Role, without_port_name
from gateway.core.steps import (
    BodyExpansion,
    Cutoff,
    FlowLimit,
    ForwardOnly,
    KFactor,
    MeterFactor,
    SquareRoot,
    Step,
)
from gateway.core.totals.comparison import DAMPING
from gateway.core.units import BASE_UNITS, Dimension, Quantity, Unit

# An integer register may well stand still at a steady flow. A float does not.
_FLOAT_FROZEN_AFTER = 600.0
# Shares of the design flow. The square root makes them of a zero drift of 0.49 % and 0.04 %.
_DP_CUTOFF, _LEAST_DP_CUTOFF = 0.07, 0.02
# In seconds: a restart of the host, with time to spare.
_SHORT_OUTAGE = 600
# A share of max_flow.
_FLOWS_AGREE_WITHIN = 0.02

_TAKES = {
    Primary.VOLUME_FLOW: (Dimension.VOLUME_FLOW, Dimension.FREQUENCY),
    Primary.COUNTER: (Dimension.VOLUME, Dimension.PULSES),
    Primary.DP: (Dimension.DIFFERENTIAL_PRESSURE,),
    Primary.MASS_FLOW: (Dimension.MASS_FLOW,),
}
_NOT_FOR = {
    Primary.COUNTER: {
        "low_flow_cutoff": "every step of a counter is counted",
        "frozen_after": "a counter stands still whenever nothing flows",
    },
    Primary.MASS_FLOW: {"body_expansion": "a Coriolis meter corrects for that itself"},
}


class _Design(NamedTuple):
    root: SquareRoot
    density: float


@dataclass
class Chain:
    """The fields of `MeterSpec` that follow from the primary input."""

    primary: Primary
    inputs: dict[Role, InputSpec]
    steps: tuple[Step, ...]
    max_flow: float
    reads: tuple[str, ...]
    frozen_after: float
    counters: dict[str, CounterSpec] = field(default_factory=dict)
    design_density: float = 1.0
    max_mass_flow: float | None = None
    volume_limit: FlowLimit | None = None


def primary_of(section: MeterSection) -> Primary | None:
    given = [primary for primary in Primary if section.has(primary.setting)]
    if given == [Primary.VOLUME_FLOW, Primary.COUNTER]:
        return Primary.VOLUME_FLOW
    if len(given) == 1:
        return given[0]
    if not given:
        section.report(
            None,
            'has no primary input. Add one, as in "volume_flow: FT-101.flow". '
            "The others are volume_counter, dp and mass_flow",
        )
    elif typed := [p.setting for p in given if getattr(section.values, p.setting)][1:]:
        names = " and ".join(primary.setting for primary in given)
        section.report(
            typed[-1],
            f"a meter has one primary input, but this one has {names}. Keep one, or make a meter "
            "for each. Only volume_flow may have a volume_counter beside it",
        )
    return None


class ChainBuilder:
    """For one meter. `densities` is the range of its density."""

    def __init__(
        self,
        section: MeterSection,
        primary: Primary,
        inputs: InputBuilder,
        agree: Section[schema.AgreeWithin],
        densities: tuple[float, float],
    ) -> None:
        self._section, self._values, self._agree = section, section.values, agree
        self._primary, self._densities = primary, densities
        self._points = inputs.points(section, primary.setting, *_TAKES[primary])
        self._counters = self._points if primary is Primary.COUNTER else ()
        if primary is Primary.VOLUME_FLOW:
            self._counters = inputs.points(section, "volume_counter", *_TAKES[Primary.COUNTER])
        self._name = " or ".join(point.spec.name for point in self._points)
        self._design = self._read_design()

    def build(self) -> Chain | None:
        section, primary, design = self._section, self._primary, self._design
        for setting, why in _NOT_FOR.get(primary, {}).items():
            if section.has(setting):
                section.report(setting, f"{why}. Remove it")
        for point in self._points if primary is Primary.COUNTER else ():
            if point.spec.signal.offset:
                section.report(
                    "volume_counter",
                    f"{point.spec.name} has an offset, so a reset of it would look like flow. "
                    "Remove the offset. Only the counter's steps are used",
                )
        k_factor, (limit, volume_limit) = self._k_factor(), self._limits()
        corrections = [*self._cutoff(limit), *self._meter_factor(), *self._body_expansion()]
        if not (self._points and limit):
            return None
        conversions: list[Step] = [design.root] if design else []
        if k_factor and _dimension(self._points) is Dimension.FREQUENCY:
            conversions.append(k_factor)
        flow = input_spec(section, self._points, math.inf, DAMPING)
        if len(self._points) > 1:
            flow = self._with_backups(flow, limit, k_factor, corrections)
        counters = {point.spec.name: _counter(point, k_factor) for point in self._counters}
        flow_points = self._points if primary is not Primary.COUNTER else ()
        chain = Chain(
            primary,
            {Role.FLOW: flow},
            (*conversions, limit, *corrections),
            limit.max_flow,
            reads=(
                *(text for point in flow_points for text in (point.spec.name, _address(point))),
                *(counter.source for counter in counters.values()),
            ),
            frozen_after=self._frozen_after(),
            counters=counters,
        )
        if primary is Primary.COUNTER:
            self._check_rollovers(counters, flow, limit.max_flow)
        elif self._counters:
            # A counter may well be on a slower bus than the meter's stale_after allows.
            chain.inputs[Role.COUNTER] = stale_by_bus(self._counters)
        if primary.gives_mass:
            chain.max_mass_flow, chain.volume_limit = limit.max_flow, volume_limit
            chain.design_density = design.density if design else 1.0
            lightest = design.density if design else self._densities[0]
            chain.max_flow = volume_limit.max_flow if volume_limit else limit.max_flow / lightest
        return chain

    def _read_design(self) -> _Design | None:
        meter, example = self._section, "{dp: 250 mbar, flow: 30 t/h, density: 610 kg/m3}"
        if self._primary is not Primary.DP:
            if meter.has("design"):
                meter.report("design", "only a meter with a dp has design data. Remove it")
            return None
        meter.require("design", example, ", from the data sheet of the orifice plate")
        if not meter.has("design"):
            return None
        section = meter.group("design", schema.Design)
        section.require("dp", "250 mbar")
        section.require("flow", "30 t/h")
        section.require("density", "610 kg/m3")
        dp, flow, density = section.values.dp, section.values.flow, section.values.density
        if not (dp and flow and density):
            return None
        if flow.unit.dimension is Dimension.VOLUME_FLOW:
            flow = Quantity(flow.base * density, _per_density(flow.unit, density))
        return _Design(SquareRoot(dp, flow), density)

    def _in_steps(self, setting: str, flow: Quantity | None) -> Quantity | None:
        """A flow that was entered, in the base unit of the steps."""
        wanted = Dimension.MASS_FLOW if self._primary.gives_mass else Dimension.VOLUME_FLOW
        if not flow or flow.unit.dimension is wanted:
            return flow
        if self._primary is Primary.DP:
            if not (design := self._design):
                return None
            if flow.unit.dimension is Dimension.DIFFERENTIAL_PRESSURE:
                return Quantity(design.root.number(flow.base, None), design.root.flow.unit)
            return Quantity(flow.base * design.density, _per_density(flow.unit, design.density))
        self._section.report(
            setting,
            f"{flow} is a {flow.unit.dimension.label}. With {self._primary.setting}, "
            f"give a {wanted.label}, in a unit such as {wanted.base_unit}",
        )
        return None

    def _limits(self) -> tuple[FlowLimit | None, FlowLimit | None]:
        """The one among the steps, and the one on a Coriolis meter's volume flow."""
        given, primary = self._values.max_flow, self._primary
        if primary is not Primary.DP:
            self._section.require("max_flow", "30 t/h" if primary.gives_mass else "50 m3/h")
        elif self._design and not self._section.has("max_flow"):
            given = self._design.root.flow
        if given and primary is Primary.MASS_FLOW and given.unit.dimension is Dimension.VOLUME_FLOW:
            # The mass needs a limit of its own for when there is no density.
            heaviest, unit = self._densities[1], BASE_UNITS[Dimension.MASS_FLOW]
            return FlowLimit(self._name, given.base * heaviest, unit), FlowLimit(self._name, *given)
        most = self._in_steps("max_flow", given)
        return FlowLimit(self._name, *most) if most else None, None

    def _k_factor(self) -> KFactor | None:
        section, given = self._section, self._values.k_factor
        dimensions = {_dimension(points) for points in (self._points, self._counters) if points}
        all_known = self._points and (self._counters or not section.has("volume_counter"))
        if dimensions & {Dimension.FREQUENCY, Dimension.PULSES}:
            section.require("k_factor", "1250 pulses/m3", ", from the meter's calibration sheet")
        elif given and all_known:
            found = _dimension(self._points).label
            section.report(
                "k_factor", f"{self._name} is a {found}, not a frequency or pulses. Remove it"
            )
        return KFactor(*given) if given else None

    def _cutoff(self, limit: FlowLimit | None) -> list[Step]:
        least = self._in_steps("low_flow_cutoff", self._values.low_flow_cutoff)
        if self._design:
            least = self._dp_cutoff(self._design.root.flow, least)
        if least and limit and least.base >= limit.max_flow:
            setting = "low_flow_cutoff" if self._section.has("low_flow_cutoff") else "max_flow"
            self._section.report(
                setting,
                f"a cutoff of {least} would cut off every flow. Set low_flow_cutoff below max_flow",
            )
        steps: list[Step] = [Cutoff(*least)] if least and least.base else []
        return [*steps, ForwardOnly(self._name)] if self._design else steps

    def _dp_cutoff(self, design: Quantity, given: Quantity | None) -> Quantity:
        if given and given.base < _LEAST_DP_CUTOFF * design.base:
            self._section.warn(
                "low_flow_cutoff",
                "a small zero drift of the dp will count as flow in a stopped line. "
                "Remove it to get a safe default",
            )
        return given or Quantity(_DP_CUTOFF * design.base, design.unit)

    def _meter_factor(self) -> list[Step]:
        curve, unit = [], BASE_UNITS[Dimension.VOLUME_FLOW]
        for given, factor in self._values.meter_factor:
            if given and not (given := self._in_steps("meter_factor", given)):
                return []
            base, unit = given or (0.0, unit)
            curve.append((base, factor))
        if len(dict(curve)) < len(curve):
            self._section.report("meter_factor", "the curve repeats a flow. Give each flow once")
        return [MeterFactor(tuple(sorted(curve)), unit)] if curve else []

    def _body_expansion(self) -> list[Step]:
        meter = self._section
        if not meter.has("body_expansion") or self._primary is Primary.MASS_FLOW:
            return []
        meter.require("temperature", "TT-101.temp")
        body = meter.group("body_expansion", schema.BodyExpansion)
        body.require("coefficient", "16e-6 /K")
        body.require("calibrated_at", "20 degC")
        coefficient, calibrated_at = body.values.coefficient, body.values.calibrated_at
        if coefficient is None or calibrated_at is None:
            return []
        return [BodyExpansion(coefficient, calibrated_at, 2 if self._primary is Primary.DP else 3)]

    def _with_backups(
        self, flow: InputSpec, limit: FlowLimit, k_factor: KFactor | None, steps: Sequence[Step]
    ) -> InputSpec:
        most = self._reading_at(2 * limit.max_flow, k_factor)
        flow = replace(flow, usable=(-most, most))
        given: Quantity | None = getattr(self._agree.values, self._primary.setting)
        within = _FLOWS_AGREE_WITHIN * limit.max_flow
        if given:
            is_share = given.unit.dimension is Dimension.FRACTION
            within = given.base * (limit.max_flow if is_share else 1)
        if not self._design:
            return replace(flow, agree_within=self._reading_at(within, k_factor))
        if given and given.unit.dimension is Dimension.DIFFERENTIAL_PRESSURE:
            return replace(flow, agree_within=within)
        # A small difference of two dps is a large one of two low flows.
        least = next((step.least_flow for step in steps if isinstance(step, Cutoff)), 0.0)
        root = self._design.root
        return replace(flow, agree_within=within, agree_as_flows=root, least_flow=least)

    def _reading_at(self, flow: float, k_factor: KFactor | None) -> float:
        if design := self._design:
            return design.root.dp.base * (flow / design.root.flow.base) ** 2
        if k_factor and _dimension(self._points) is Dimension.FREQUENCY:
            return flow / k_factor.number(1, None)
        return flow

    def _frozen_after(self) -> float:
        seconds = self._values.frozen_after
        bus = max((point.bus for point in self._points), key=lambda bus: bus.poll_every)
        if self._primary is Primary.COUNTER:
            return math.inf
        if seconds is None:
            # With slow polls, two equal readings would be enough otherwise.
            default = max(_FLOAT_FROZEN_AFTER, 3 * bus.poll_every)
            return default if all(point.precision for point in self._points) else math.inf
        if seconds <= bus.poll_every:
            self._section.report(
                "frozen_after",
                f'bus "{bus.name}" is polled every {bus.poll_every:g} s, so two equal '
                "readings would count as frozen. Make it longer, or remove it",
            )
        return seconds

    def _check_rollovers(
        self, counters: dict[str, CounterSpec], flow: InputSpec, max_flow: float
    ) -> None:
        for name, counter in counters.items():
            seconds = (counter.rollover or math.inf) * 3600 / max_flow
            # Half way round, a step forward looks like a step back.
            if seconds <= 2 * flow.stale_after_of(name):
                self._section.report(
                    "volume_counter",
                    f"{name} rolls over every {seconds:.3g} s at max_flow, too often to be "
                    "followed. Read a wider register, or shorten poll_every and stale_after",
                )
            elif seconds < _SHORT_OUTAGE:
                self._section.warn(
                    "volume_counter",
                    f"{name} rolls over every {seconds:.0f} s at max_flow, so a longer outage may "
                    "lose volume. Read a wider register if the device has one",
                )


def _dimension(points: Sequence[WiredPoint]) -> Dimension:
    return points[0].spec.signal.unit.dimension


def _per_density(volume_flow: Unit, density: float) -> Unit:
    """Shows a mass flow at this density as the volume flow that was entered."""
    return volume_flow._replace(dimension=Dimension.MASS_FLOW, factor=volume_flow.factor * density)


def _counter(point: WiredPoint, k_factor: KFactor | None) -> CounterSpec:
    signal, counts = point.spec.signal, point.rolls_over_at
    step = abs(signal.scale) * signal.unit.factor
    scaling = f"times {signal.scale!r} plus {signal.offset!r} {signal.unit.name}"
    source = without_port_name(f"{point.spec.name} at {_address(point)}, {scaling}")
    if k_factor and signal.unit.dimension is Dimension.PULSES:
        step /= k_factor.pulses_per_m3
        source += f", {k_factor.pulses_per_m3:.12g} in a m3"
    else:
        k_factor = None
    rollover = counts and step * counts
    return CounterSpec(
        rollover, source, 0.0 if point.precision else step, point.precision, k_factor
    )


def _address(point: WiredPoint) -> str:
    return f"{point.bus.connection}, {point.place}"
