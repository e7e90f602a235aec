"""Builds the meters, and checks them against the points that they name."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from gateway.common.site_files import SiteFiles
from gateway.config import schema
from gateway.config.accuracy import accuracy_of
from gateway.config.buses import BusBuilder
from gateway.config.inputs import MEASURANDS, InputBuilder, MeterSection
from gateway.config.names import RESERVED_NAMES, clash, report_clash
from gateway.config.primaries import ChainBuilder, primary_of
from gateway.config.section import Section
from gateway.core.conditions import HEAVIEST_LIQUID, HOTTEST_LIQUID, lightest_liquid
from gateway.core.fluid import Fluid
from gateway.core.specs import InputSpec, MeterSpec, Primary, Role, density_range
from gateway.density.quadratic import SiteQuadratic


class MeterBuilder:
    def __init__(
        self, field: BusBuilder, names: Collection[str], folder: Path, files: SiteFiles
    ) -> None:
        # Imported here, so that a command that builds no meter does not wait for numpy.
        from gateway.density.load import load_fluid

        self._inputs = InputBuilder(field)
        self._names = {*names, *RESERVED_NAMES}
        self._load_fluid = cache(partial(load_fluid, folder=folder, files=files))
        self._renamed_to: dict[str, str] = {}

    def build(self, name: str, section: MeterSection) -> MeterSpec | None:
        values = section.values
        if other := clash(name, self._names):
            report_clash(section, other)
        self._check_former_name(name, section)
        primary = primary_of(section)
        agree = section.group("agree_within", schema.AgreeWithin)
        _check_agreement(section, agree, primary)
        measured = {role: self._inputs.measurand(section, role, agree) for role in MEASURANDS}
        inputs = {role: spec for role, spec in measured.items() if spec}
        fluid = self._fluid(section)
        if fluid:
            _check_assumed_conditions(section, fluid, inputs)
            _check_concentration(section, fluid, inputs.get(Role.CONCENTRATION))
        publish = section.group("publish", schema.Publish).values
        density = inputs.get(Role.DENSITY)
        densities = density_range(fluid, density.fixed if density else None)
        chain = primary and ChainBuilder(section, primary, self._inputs, agree, densities).build()
        if not chain or not (fluid or density):
            return None
        chain.inputs |= {role: _with_limits(role, spec, fluid) for role, spec in inputs.items()}
        spec = MeterSpec(
            name=name,
            fluid=fluid,
            model_agrees_within=agree.values.density_model,
            highest_pressure=self._inputs.highest_pressure(inputs.get(Role.PRESSURE)),
            formerly=values.formerly,
            description=values.description,
            mass_flow_unit=publish.mass_flow,
            total_unit=publish.total,
            **vars(chain),
        )
        accuracy = accuracy_of(section, spec)
        return replace(spec, accuracy=accuracy) if accuracy else spec

    def _check_former_name(self, name: str, section: MeterSection) -> None:
        if not (old := section.values.formerly):
            return
        if old in self._names:
            section.report("formerly", f'"{old}" is a name in this file. Give the old name only')
        elif (first := self._renamed_to.setdefault(old, name)) != name:
            section.report("formerly", f'{first} takes over "{old}" too. Remove one of the two')

    def _fluid(self, section: MeterSection) -> Fluid | None:
        values = section.values
        quadratic = None
        if not _has_model(section):
            if section.has("density"):
                for setting in filter(section.has, ("water_content", "concentration")):
                    section.report(setting, "only a density_model takes this. Remove it")
            else:
                hint = '. Or give a measured or fixed density, as in "density: 1090 kg/m3"'
                section.require("density_model", "ammonia", hint)
            return None
        section.require("temperature", "TT-101.temp", ". The density model needs it")
        if section.has("quadratic") and not (quadratic := _quadratic(section)):
            return None
        if not values.density_model and (section.has("density_model") or not quadratic):
            return None
        load = partial(self._load_fluid, values.density_model, quadratic=quadratic)
        fluid = section.attempt("density_model", load)
        if fluid and values.water_content:
            return section.attempt(
                "water_content", partial(load, water_content=values.water_content)
            )
        return fluid


def _with_limits(role: Role, spec: InputSpec, fluid: Fluid | None) -> InputSpec:
    """A failed transmitter often sends a number, such as 850 °C for an open sensor.

    That matters where a backup, or the last usable value, can be taken instead.
    """
    if len(spec.points) < 2 and not spec.hold_for:
        return spec
    if role is Role.DENSITY:
        return replace(
            spec, usable=(math.ulp(0), HEAVIEST_LIQUID), gas_below=lightest_liquid(fluid)
        )
    limits = {Role.TEMPERATURE: (-math.inf, HOTTEST_LIQUID)}
    if fluid:
        limits |= {
            Role.TEMPERATURE: fluid.temperature_range,
            Role.PRESSURE: (math.ulp(0), fluid.highest_pressure),
            Role.CONCENTRATION: fluid.concentration_range,
        }
    return replace(spec, usable=limits.get(role, spec.usable))


def _has_model(section: MeterSection) -> bool:
    return section.has("density_model") or section.has("quadratic")


def _check_agreement(
    meter: MeterSection, agree: Section[schema.AgreeWithin], primary: Primary | None
) -> None:
    """A limit that compares nothing would give a false sense of safety."""
    for setting in agree.values.given:
        if setting == "density_model":
            if not (meter.has("density") and _has_model(meter)):
                agree.report(setting, "this needs both a density and a density model. Remove it")
        elif setting == "volume_counter" and primary is Primary.VOLUME_FLOW:
            agree.report(setting, "the counter in use is compared with volume_flow. Remove it")
        elif len(points := getattr(meter.values, setting)) < 2 and (points or meter.sound):
            agree.report(
                setting,
                f"{setting} has no backup to agree with. Give a list, as in "
                f'"{setting}: [A.point, B.point]", or remove this',
            )


def _check_assumed_conditions(
    section: MeterSection, fluid: Fluid, inputs: Mapping[Role, InputSpec]
) -> None:
    low, high = fluid.temperature_range
    temperature, pressure = inputs.get(Role.TEMPERATURE), inputs.get(Role.PRESSURE)
    if temperature and temperature.substitute is not None:
        setting = "if_temperature_fails" if temperature.points else "temperature"
        if not low <= temperature.substitute <= high:
            remedy = f"Give a temperature from {low:g} to {high:g} degC"
            section.report(setting, f"this gives no density. {remedy}")
    if pressure and (pressure.substitute or 0) > fluid.highest_pressure:
        setting = "if_pressure_fails" if pressure.points else "pressure"
        most = f"{fluid.highest_pressure:.4g} bara"
        section.report(setting, f"this gives no density. Check the unit, and give at most {most}")
    degrees, bar = (spec.fixed if spec else None for spec in (temperature, pressure))
    if degrees is not None and bar and bar < (boils := fluid.vapour_pressure(degrees) or 0):
        section.warn(
            "pressure",
            f"at {degrees:g} degC this liquid boils below {boils:.3g} bara, so the meter would "
            "never be Good. Check the temperature's sign, and whether the pressure is gauge",
        )


def _check_concentration(section: MeterSection, fluid: Fluid, given: InputSpec | None) -> None:
    if not fluid.takes_concentration:
        # While a quadratic stands in for an unusable file, the gateway must still start.
        if section.has("concentration") and not fluid.problem:
            section.report(
                "concentration",
                "this density model takes no concentration. Remove it, or use the model of a "
                "solution, such as aqueous-ammonia. For a little water in ammonia, use "
                "water_content",
            )
        return
    low, high = fluid.concentration_range
    if not section.has("concentration"):
        section.report(
            "density_model",
            "this model needs the concentration by mass. Add a fixed one, as in "
            f'"concentration: {50 * (low + high):.3g} %", or name a point that measures it',
        )
    elif given and given.substitute is not None and not low <= given.substitute <= high:
        section.report(
            "if_concentration_fails" if given.points else "concentration",
            f"this gives no density. Give a concentration from {100 * low:g} to {100 * high:g} %",
        )


def _quadratic(meter: MeterSection) -> SiteQuadratic | None:
    section = meter.group("quadratic", schema.Quadratic)
    section.require("at", "5 degC")
    section.require("density", "631.684 kg/m3")
    section.require("mu1", "-0.2209")
    section.require("mu2", "-3.9741")
    section.require("valid", "-40 to 50 degC")
    q = section.values
    if q.at is None or q.density is None or q.mu1 is None or q.mu2 is None or q.valid is None:
        return None
    valid = q.valid.low, q.valid.high
    return meter.attempt("quadratic", partial(SiteQuadratic, q.at, q.density, q.mu1, q.mu2, valid))
