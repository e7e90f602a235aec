"""How one meter's mass flow comes about, step by step, for a person to check by hand."""

import math
from collections.abc import Iterator
from datetime import timedelta

from gateway.core.meter import FLASHING_MARGIN, Meter
from gateway.core.plant import Plant
from gateway.core.signal import Signal, loop_current
from gateway.core.specs import InputSpec
from gateway.core.values import DensityMethod, Instant
from gateway.web.documents import Document, measured
from gateway.web.sources import Sources

_METHODS = {
    DensityMethod.NONE: "none",
    DensityMethod.SVR: "SVR",
    DensityMethod.QUADRATIC: "quadratic",
}
_CURVE_POINTS = 120


def chain(meter: Meter, plant: Plant, sources: Sources, now: Instant) -> list[Document]:
    """One stage for each tag on the way to MassFlow."""
    spec = meter.spec

    def read(tag: str, input_: InputSpec, result: Document, *more: Document) -> Document:
        source = f"{input_.point}: {sources.wiring(input_.point)}"
        return _stage(tag, source, [*_reading(input_, plant, sources, now), *more], result)

    stages = [
        read("VolumeFlow", spec.flow, measured(meter.volume_flow, "m3/h"), *_corrections(meter)),
        read("Temperature", spec.temperature, measured(meter.temperature, "degC")),
    ]
    if meter.pressure:
        pressure = measured(meter.pressure, "bara")
        if isinstance(spec.pressure, InputSpec):
            stages.append(read("Pressure", spec.pressure, pressure))
        else:
            stages.append(_stage("Pressure", "A fixed value from the settings", [], pressure))
    factors = [
        _step("Volume flow", meter.volume_flow.number, "m3/h"),
        _step("× Density", meter.density.number, "kg/m3"),
    ]
    return [
        *stages,
        _stage("Density", spec.fluid.summary, [*_density(meter)], measured(meter.density, "kg/m3")),
        _stage(
            "MassFlow",
            "Takes the worse quality of its two factors",
            factors,
            measured(meter.mass_flow, spec.mass_flow_unit),
        ),
    ]


def curve(meter: Meter) -> Document:
    """The model's density over its whole range of temperature, at the present pressure."""
    fluid = meter.spec.fluid
    pressure = meter.pressure.number if meter.pressure else None
    low, high = fluid.temperature_range
    temperatures = [low + (high - low) * i / _CURVE_POINTS for i in range(_CURVE_POINTS)] + [high]
    densities = [fluid.density(temperature, pressure) for temperature in temperatures]
    return {
        "pressure": pressure,
        "temperature": temperatures,
        "density": [density.kg_m3 for density in densities],
        "good": [not density.reason.quality for density in densities],
    }


def _stage(tag: str, source: str, steps: list[Document], result: Document) -> Document:
    return {"tag": tag, "source": source, "steps": steps, "result": result}


def _step(label: str, value: float | str | None, unit: str = "") -> Document:
    if isinstance(value, float) and not math.isfinite(value):
        value = str(value)
    return {"label": label, "value": value, "unit": unit}


def _reading(input_: InputSpec, plant: Plant, sources: Sources, now: Instant) -> Iterator[Document]:
    sample, signal = plant.samples.get(input_.point), sources.signal(input_.point)
    age = now.monotonic - sample.value.at.monotonic if sample else math.inf
    # Words from before a device fell silent are not shown as if they were still arriving.
    fresh = sample if age < input_.stale_after else None
    data, raw = (fresh.data, fresh.raw) if fresh else (b"", None)
    yield _step("Last reply", _ago(age))
    yield _step("Raw words", data.hex(" ", 2).upper() or None)
    yield _step("Decoded", raw)
    if signal:
        yield from _scaling(signal, raw)


def _ago(seconds: float) -> str:
    if seconds == math.inf:
        return "never"
    return f"{seconds:.1f} s ago" if seconds < 60 else f"{timedelta(seconds=round(seconds))} ago"


def _scaling(signal: Signal, raw: float | None) -> Iterator[Document]:
    terms = [f"× {signal.scale:g}"] if signal.scale != 1 else []
    if signal.offset:
        terms.append(f"{'−' if signal.offset < 0 else '+'} {abs(signal.offset):g}")
    usable = raw is not None and raw not in signal.fault_values
    scaled = raw * signal.scale + signal.offset if raw is not None and usable else None
    yield _step(" ".join(terms) or "Reading", scaled, signal.unit.name)
    if signal.raw_4_20ma:
        current = None if raw is None else loop_current(raw, *signal.raw_4_20ma)
        yield _step("Loop current", current, "mA")


def _corrections(meter: Meter) -> Iterator[Document]:
    corrections = meter.spec.corrections
    reading, temperature = (input_.value.number for input_ in meter.inputs[:2])
    indicated = None if reading is None else corrections.indicated_flow(reading)
    if corrections.k_factor:
        yield _step(f"K-factor {corrections.k_factor:g}/m³", indicated, "m3/h")
    if cutoff := corrections.low_flow_cutoff:
        side = None if indicated is None else "cut to 0" if abs(indicated) < cutoff else "above"
        yield _step(f"Cut-off {cutoff:g} m³/h", side)
    if corrections.meter_factor:
        factor = None if indicated is None else corrections.factor_at(indicated)
        yield _step("× Meter factor", factor)
    if body := corrections.body_expansion:
        yield _step("× Body expansion", None if temperature is None else body.factor(temperature))


def _density(meter: Meter) -> Iterator[Document]:
    temperature = meter.temperature.number
    yield _step("Method", _METHODS[meter.density_method])
    yield _step("Temperature", temperature, "degC")
    if not meter.pressure:
        yield _step("Pressure", "not given")
        return
    yield _step("Pressure", meter.pressure.number, "bara")
    if temperature is not None and (vapour := meter.spec.fluid.vapour_pressure(temperature)):
        yield _step("Vapour pressure", vapour, "bara")
    if meter.flashing_risk and meter.flashing_risk.number:
        yield _step("Flashing risk", f"below {FLASHING_MARGIN:g} × vapour")
