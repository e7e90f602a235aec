"""A meter's `accuracy`."""

import re
from collections.abc import Mapping

from gateway.config import schema
from gateway.config.inputs import MeterSection
from gateway.core.accuracy import Accuracy, Limit
from gateway.core.errors import InputError
from gateway.core.quantities import plain, split_quantity
from gateway.core.specs import MeterSpec, Primary, Role
from gateway.core.steps import BodyExpansion
from gateway.core.units import Dimension

_EXAMPLES = {
    "temperature": "0.3 K",
    "pressure": "0.2 bar",
    "concentration": "0.1 %",
    "density": "0.5 kg/m3",
}
_NO_PRESSURE = (
    "The meter has no pressure, so say how far the line's pressure may be above the one that the "
    'model assumes, as in "pressure: 5 bar"'
)
_OF_READING = "reading", "rate", "measured value", "o.r.", "rdg"
_LARGEST_SHARE = 0.25


def accuracy_of(meter: MeterSection, spec: MeterSpec) -> Accuracy | None:
    if not meter.has("accuracy"):
        return None
    typed = meter.values.accuracy
    if isinstance(typed, str) and typed:
        meter.report("accuracy", f'say whose it is, as in "accuracy: {{flow: {typed}}}"')
        return None
    section = meter.group("accuracy", schema.Accuracy)
    section.require("flow", "0.5 %")
    values, design = section.values, spec.square_root
    dimension = Dimension.MASS_FLOW if spec.primary.gives_mass else Dimension.VOLUME_FLOW
    full = {"max_flow": spec.max_mass_flow or spec.max_flow, "": None}
    flow = section.attempt("flow", lambda: _limit(values.flow or "0 %", dimension, full))
    dp = None
    if design and (text := values.dp):
        spans = {"design dp": design.dp.base}
        dp = section.attempt("dp", lambda: _limit(text, Dimension.DIFFERENTIAL_PRESSURE, spans))
    inputs = {name: limit for name in _EXAMPLES if (limit := getattr(values, name)) is not None}

    needed, usable = _needed(spec), _usable(spec)
    for name, example in (_EXAMPLES | {"dp": "0.1 % of design dp"}).items():
        if name in needed and not section.has(name):
            advice = f'Add it, as in "{name}: {example}"'
            if name == "pressure" and Role.PRESSURE not in spec.inputs:
                advice = _NO_PRESSURE
            section.report(None, f"{name} is missing, and the uncertainty depends on it. {advice}")
        elif name not in usable and section.has(name):
            section.warn(name, "this meter's mass flow does not depend on it. Remove it")
    return Accuracy(flow, dp, inputs) if flow else None


def _limit(text: str, dimension: Dimension, spans: Mapping[str, float | None]) -> Limit:
    """`spans` is what a share may be of, beside the reading. "" if it may be left unsaid."""
    share = amount = 0.0
    terms = [term for term in re.split(r"\+/?-|±|(?<!\de)\+", plain(text)) if term.strip()]
    if not terms:
        raise InputError(f'"{text}" gives no limit. Write it like "0.5 % of reading"')
    for term in terms:
        # Data sheets also write "0.5 % o.r." and "0.5 % FS".
        quantity, of, *_ = *re.split(r"(?i)\s*\bof\s+|(?<=%)(?!\s*of\s)", term, maxsplit=1), ""
        quantity, of = quantity.strip(), of.strip()
        number, unit = split_quantity(quantity, Dimension.FRACTION, dimension)
        number, of = number * unit.factor, of.lower().removeprefix("the ")
        is_share = unit.dimension is Dimension.FRACTION
        if number < 0 or (is_share and number > _LARGEST_SHARE):
            raise InputError(
                f'"{quantity}" is out of range. Give from 0 to {100 * _LARGEST_SHARE:g} %'
            )
        if not is_share and not of:
            amount += number
        elif is_share and (of in _OF_READING or (not of and of in spans)):
            share += number
        elif is_share and (span := spans.get(of) or spans.get(of.replace(" ", "_"))):
            amount += number * span
        else:
            whole = next(iter(spans))
            raise InputError(
                f'"{term.strip()}" does not say what it is a share of. Write "0.1 % of reading", '
                f'"0.1 % of {whole}", or an amount in a unit such as {dimension.base_unit}. '
                'Join two with "+"'
            )
    return Limit(share, amount)


def _needed(spec: MeterSpec) -> set[str]:
    """Under normal conditions."""
    return _usable(spec) & {"density", "dp"} if Role.DENSITY in spec.inputs else _usable(spec)


def _usable(spec: MeterSpec) -> set[str]:
    if spec.primary is Primary.MASS_FLOW:
        return set()
    fluid = spec.fluid if spec.fixed(Role.DENSITY) is None else None
    has = {
        "dp": spec.primary is Primary.DP,
        "temperature": fluid or any(isinstance(step, BodyExpansion) for step in spec.steps),
        "pressure": fluid and fluid.takes_pressure,
        "concentration": fluid and fluid.takes_concentration,
        "density": Role.DENSITY in spec.inputs,
    }
    return {name for name, does in has.items() if does}
