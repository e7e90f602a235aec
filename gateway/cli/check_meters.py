"""What `rhogate check` says of the meters: each one's chain, its assumptions and its risks."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from gateway.cli import check_uncertainty
from gateway.config.site import Site
from gateway.config.wired import described
from gateway.core import saturation
from gateway.core.fluid import Fluid
from gateway.core.signal import Signal
from gateway.core.specs import InputSpec, MeterSpec, Primary, Role
from gateway.core.totals.comparison import TOLERANCE

Rows = Iterator[tuple[str, str]]

_LABELS = {
    Primary.VOLUME_FLOW: "volume flow",
    Primary.COUNTER: "counter",
    Primary.DP: "dp",
    Primary.MASS_FLOW: "mass flow in",
}
_MOST_EXAMPLES = 5


def chain(meter: MeterSpec, site: Site) -> Rows:
    yield from _flow(meter, site)
    if Role.TEMPERATURE in meter.inputs:
        yield from _input("temperature", meter.inputs[Role.TEMPERATURE], site, "degC")
    else:
        yield "temperature", "not given: the tag is BadNotConnected"
    yield from _pressure(meter, site)
    if concentration := meter.inputs.get(Role.CONCENTRATION):
        yield from _input("concentration", concentration, site, "%")
    if counter := meter.inputs.get(Role.COUNTER):
        yield from _points("counter", counter, site)
        yield from _counting(meter)
        yield "", f"the flow is Uncertain when the two differ by over {100 * TOLERANCE:g} %"
    yield from _density(meter, site)
    units = f"{meter.mass_flow_unit.name}, totals in {meter.total_unit.name}"
    yield "mass flow", f"ns=2;s={meter.name}.MassFlow in {units}"
    yield from check_uncertainty.rows(meter)
    if meter.formerly:
        yield "formerly", f"takes over the totals of {meter.formerly}"


def summary(site: Site) -> Rows:
    """For a site that is too big to read meter by meter."""
    meters = site.meters
    yield "inputs", _counted(Counter(meter.primary.setting for meter in meters))
    yield "density", _counted(Counter(map(_density_source, meters)))
    yield from (("model", f"{text} ({n})") for text, n in _models(site).most_common())
    features = Counter(feature for meter in meters for feature in _features(meter))
    if features:
        yield "also", _counted(features)
    # One of each kind is enough, and a large site has few kinds.
    saturated = {
        (m.fluid, m.primary, Role.DENSITY in m.inputs, m.fixed(Role.TEMPERATURE)): m
        for m in meters
        if saturation.assumes_saturation(m)
    }
    for meter in islice(saturated.values(), _MOST_EXAMPLES):
        yield (
            "no pressure",
            f"{meter.name} is taken as saturated; {_cost_of_saturation(meter)}".rstrip("; "),
        )


def warnings(site: Site) -> Iterator[str]:
    yield from filter(None, (meter.fluid and meter.fluid.problem for meter in site.meters))
    yield from _shared_flow_warnings(site)


def _flow(meter: MeterSpec, site: Site) -> Rows:
    flow, primary = meter.inputs[Role.FLOW], meter.primary
    dimension = site.points[flow.points[0]].spec.signal.unit.dimension
    is_counter = primary is Primary.COUNTER
    yield from _input(_LABELS[primary], flow, site, "m3/h" if is_counter else dimension.base_unit)
    if is_counter:
        yield from _counting(meter)
        yield "", "the totals are its steps, and the rate is their mean over about 10 s"
    yield from (("", step.describe()) for step in meter.steps)
    if primary is Primary.DP:
        yield "", f"× √(density ÷ {meter.design_density:.10g} kg/m3)"
    if meter.volume_limit:
        yield "", meter.volume_limit.describe()
    if meter.frozen_after < math.inf:
        unless = ", unless the counter confirms it" if meter.counters else ""
        yield "", f"Uncertain if not zero and unchanged for {meter.frozen_after:g} s{unless}"


def _counting(meter: MeterSpec) -> Rows:
    texts = []
    for counter in meter.counters.values():
        if counter.k_factor:
            texts.append(counter.k_factor.describe())
        if rollover := counter.rollover:
            texts.append(f"rolls over at {rollover:.10g} m3")
    yield from (("", text) for text in dict.fromkeys(texts))


def _pressure(meter: MeterSpec, site: Site) -> Rows:
    pressure, fluid = meter.inputs.get(Role.PRESSURE), meter.fluid
    if pressure:
        yield from _input("pressure", pressure, site, "bara")
        if fluid and not fluid.takes_pressure:
            yield "", "this density model does not correct for pressure"
    elif saturation.assumes_saturation(meter):
        yield "pressure", "not given: the liquid is taken as saturated, at its vapour pressure"
        if cost := _cost_of_saturation(meter):
            yield "", cost
            yield "", "to correct this, add a pressure: a point, or a fixed one such as 16 barg"
        else:
            yield "", "this density model does not correct for pressure"
    elif fluid:
        yield "pressure", "not given: the density is for the pressure of the model's data"


def _cost_of_saturation(meter: MeterSpec) -> str:
    fixed, (low, high) = meter.fixed(Role.TEMPERATURE), meter.temperature_range
    samples = [5.0 * round((low + share * (high - low)) / 5) for share in (0.2, 0.6)]
    found = {
        t: saturation.percent_per_step(meter, t) for t in (samples if fixed is None else [fixed])
    }
    figures = ", ".join(f"{percent:g} % at {t:g} degC" for t, percent in found.items() if percent)
    what = saturation.what_reads_low(meter)
    return figures and f"for each {saturation.STEP_BAR} bar above that, {what} is low by {figures}"


def _density(meter: MeterSpec, site: Site) -> Rows:
    given, fluid = meter.inputs.get(Role.DENSITY), meter.fluid
    if given:
        last_resort = "the model is used, as Uncertain" if fluid else "Bad"
        yield from _input("density", given, site, "kg/m3", last_resort)
    if given and given.points and fluid:
        limit = 100 * meter.model_agrees_within
        yield "", f"it and the mass flow are Uncertain if it is over {limit:g} % from the model"
    if fluid:
        yield "model" if given else "density", fluid.summary
        yield "", _densities(meter, fluid)


def _densities(meter: MeterSpec, fluid: Fluid) -> str:
    """Figures to hold against a table, which shows up a wrong model or coefficient."""
    pressure, fixed = meter.fixed(Role.PRESSURE), meter.fixed(Role.TEMPERATURE)
    temperatures = fluid.temperature_range if fixed is None else (fixed,)
    concentration, example = meter.fixed(Role.CONCENTRATION), ""
    if fluid.takes_concentration and concentration is None:
        concentration = sum(fluid.concentration_range) / 2
        example = f", for {100 * concentration:g} %"
    ends = {t: fluid.density(t, pressure, concentration).kg_m3 for t in temperatures}
    return " to ".join(f"{kg_m3:.1f} kg/m3 at {t:g} degC" for t, kg_m3 in ends.items()) + example


def _input(label: str, spec: InputSpec, site: Site, unit: str, last_resort: str = "Bad") -> Rows:
    factor = 100 if unit == "%" else 1
    substitute = None if spec.substitute is None else f"{factor * spec.substitute:g} {unit}"
    if not spec.points:
        yield label, f"assumed fixed at {substitute}"
        return
    yield from _points(label, spec, site)
    steps = []
    if len(spec.points) > 1:
        unit_apart = "kg/h" if spec.agree_as_flows else {"degC": "K", "bara": "bar"}.get(unit, unit)
        yield "", f"Uncertain when they are over {factor * spec.agree_within:g} {unit_apart} apart"
        steps.append("the next Good point")
    if spec.hold_for:
        steps.append(f"held for {spec.hold_for:g} s")
    steps.append(f"{substitute} is used" if substitute else last_resort)
    times = " or ".join(dict.fromkeys(f"{spec.stale_after_of(point):g}" for point in spec.points))
    yield "", f"after {times} s without a reading: {', then '.join(steps)}"


def _points(label: str, spec: InputSpec, site: Site) -> Rows:
    for name in spec.points:
        point = site.points[name]
        yield label if name == spec.points[0] else "  backup", f"{name}: {described(point)}"
        yield "", _scaling(point.spec.signal)


def _scaling(signal: Signal) -> str:
    scale = f" × {signal.scale:g}" if signal.scale != 1 else ""
    offset = f" {'−' if signal.offset < 0 else '+'} {abs(signal.offset):g}" if signal.offset else ""
    parts = [f"raw{scale}{offset} in {signal.unit.name}"]
    if signal.raw_4_20ma:
        parts.append("4–20 mA is raw {:g} to {:g}".format(*signal.raw_4_20ma))
    if signal.valid:
        parts.append("valid from {:g} to {:g}".format(*map(signal.unit.from_base, signal.valid)))
    if signal.fault_values:
        parts.append("failed at raw " + ", ".join(f"{v:g}" for v in sorted(signal.fault_values)))
    return "; ".join(parts)


def _shared_flow_warnings(site: Site) -> Iterator[str]:
    """By where a point is read from, since one register may have two names."""
    readers: dict[object, list[tuple[str, str]]] = {}
    for meter in site.meters:
        for role in (Role.FLOW, Role.COUNTER):
            for name in meter.points(role):
                readers.setdefault(site.points[name].location, []).append((meter.name, name))
    for pairs in readers.values():
        if len(pairs) > 1:
            meters = " and ".join(meter for meter, _ in pairs)
            yield (
                f"meters {meters} read the same point, {pairs[0][1]}, so its flow is counted more "
                "than once. Give each meter its own point, unless you mean this."
            )


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.most_common())


def _density_source(meter: MeterSpec) -> str:
    if Role.DENSITY not in meter.inputs:
        return "from a model"
    return "measured" if meter.points(Role.DENSITY) else "fixed"


def _models(site: Site) -> Counter[str]:
    return Counter(meter.fluid.summary for meter in site.meters if meter.fluid)


def _features(meter: MeterSpec) -> Iterator[str]:
    if any(len(spec.points) > 1 for spec in meter.inputs.values()):
        yield "with backups"
    if meter.accuracy:
        yield "with an accuracy"
    if Role.COUNTER in meter.inputs:
        yield "with a counter beside the flow"
    for role in (Role.TEMPERATURE, Role.PRESSURE, Role.CONCENTRATION):
        if meter.fixed(role) is not None:
            yield f"with a fixed {role.value}"
    if meter.fluid and Role.PRESSURE not in meter.inputs:
        yield "with no pressure given"
