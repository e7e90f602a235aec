"""What a line's inputs say: its density, and whether it holds liquid."""

from operator import attrgetter

from gateway.core.fluid import Fluid
from gateway.core.reasons import Quality, Reason
from gateway.core.specs import MeterSpec, Role
from gateway.core.values import GOOD, DensityMethod, Value

# Makers of turbine and vortex meters ask for this much more than the vapour pressure.
FLASHING_MARGIN = 1.25
# No error of a transmitter explains a pressure that is below both limits: a share of the vapour
# pressure, and so many bar less than it.
GAS_BELOW_SHARE, GAS_BELOW_BAR = 0.7, 0.3
# In kg/m³. Liquid hydrogen has 71, and mercury 13,500.
LIGHTEST_LIQUID, HEAVIEST_LIQUID = 50.0, 20_000.0
# In °C. Molten salt has up to 565. An open Pt100 often reads 850.
HOTTEST_LIQUID = 650.0

_GAS = (
    "The pressure is far below the vapour pressure, so the line holds gas. If it holds liquid, "
    "check the pressure transmitter, and whether its unit is gauge or absolute."
)
_TOO_LIGHT = (
    "The measured density is too low for the liquid, so the line is empty or holds gas. If it "
    "holds liquid, check the density point and its unit."
)
_NO_SUCH_DENSITY = (
    "The measured density is one that no liquid has. Check the sensor, and the point's type, unit "
    "and byte_order."
)
_NO_SUCH_TEMPERATURE = (
    "The temperature is one that no liquid line has. Check the sensor, and the point's type, "
    "scale and byte_order."
)
_DEVIATES = (
    "The measured density is far from the model's. Look for gas or another liquid in the line, "
    "and check the density and temperature sensors."
)
_NO_MODEL = "The meter has no density_model, which would give the vapour pressure."


class Conditions:
    temperature: Value
    """For the corrections. It is Bad where no liquid is known at these conditions."""
    density: Value
    method: DensityMethod
    flashing_risk: Value | None
    gas: str
    """Cause and remedy if the line holds gas; else empty."""
    modelled: Value | None
    """The model's density, where one is measured or fixed too."""
    deviation: Value | None
    """Measured ÷ modelled − 1."""

    __slots__ = (
        "_concentration", "_given", "_pressure", "_spec", "_temperature", "_vapour_pressure",
        "density", "deviation", "flashing_risk", "gas", "method", "modelled", "temperature",
    )  # fmt: skip

    def __init__(self) -> None:
        self._spec: MeterSpec | None = None
        self._temperature: Value | None = None
        self._pressure: Value | None = None
        self._concentration: Value | None = None
        self._given: Value | None = None
        self._vapour_pressure: float | None = None
        """At the last measured temperature that had one, or else at the substitute."""

    def update(
        self,
        spec: MeterSpec,
        temperature: Value,
        pressure: Value | None,
        concentration: Value | None,
        given: Value | None,
    ) -> None:
        """`given` is a measured or fixed density."""
        if (
            temperature is self._temperature
            and pressure is self._pressure
            and concentration is self._concentration
            and given is self._given
            and spec is self._spec
        ):
            return
        self._spec, self._temperature, self._pressure = spec, temperature, pressure
        self._concentration, self._given = concentration, given
        self.temperature, self.gas = temperature, ""
        self.flashing_risk = self.modelled = self.deviation = None
        if spec.fluid:
            self._take_model(spec, spec.fluid, temperature, pressure)
        else:
            if (temperature.number or 0.0) > HOTTEST_LIQUID:
                self.temperature = temperature.worsened(
                    Reason.OUTSIDE_VALID_RANGE, _NO_SUCH_TEMPERATURE
                )
            if pressure:
                self.flashing_risk = Value(None, pressure.at, Reason.NOT_CONFIGURED, _NO_MODEL)
        if given:
            self._take_given(spec, given)

    @property
    def gas_below(self) -> float:
        """The pressure below which the line holds gas."""
        vapour_pressure = self._vapour_pressure or 0.0
        return min(GAS_BELOW_SHARE * vapour_pressure, vapour_pressure - GAS_BELOW_BAR)

    def _take_model(
        self, spec: MeterSpec, fluid: Fluid, temperature: Value, pressure: Value | None
    ) -> None:
        # A quadratic that stands in for a damaged model file takes no concentration.
        concentration = self._concentration if fluid.takes_concentration else None
        is_read = pressure or concentration
        if is_read and temperature.reason is GOOD and spec.fixed(Role.TEMPERATURE) is not None:
            # What changes with another input must not keep the old time of a fixed value.
            at = max((v.at for v in (pressure, concentration) if v), key=attrgetter("monotonic"))
            temperature = Value(temperature.number, at)
        self.density, self.method = _density(fluid, temperature, pressure, concentration)
        if self.density.number is None and self.density.reason is Reason.BEYOND_DENSITY_RANGE:
            self.temperature = self.density
        if not pressure:
            return
        vapour_pressure = None
        if temperature.number is not None:
            vapour_pressure = fluid.vapour_pressure(temperature.number)
        self.flashing_risk = _flashing_risk(temperature, pressure, vapour_pressure)
        measured = temperature.reason is not Reason.INPUT_SUBSTITUTED
        if vapour_pressure and (measured or not self._vapour_pressure):
            self._vapour_pressure = vapour_pressure
        # An assumed pressure shows nothing. Gas is still seen while the temperature is missing.
        if 0 < (pressure.number or 0.0) < self.gas_below and not (
            spec.fixed(Role.PRESSURE) or pressure.reason is Reason.INPUT_SUBSTITUTED
        ):
            self._see_gas(self.density, _GAS)

    def _take_given(self, spec: MeterSpec, given: Value) -> None:
        modelled = self.modelled = self.density if spec.fluid else None
        if given.number is not None and not 0 < given.number <= HEAVIEST_LIQUID:
            given = given.worsened(Reason.OUTSIDE_VALID_RANGE, _NO_SUCH_DENSITY)
        deviation = self.deviation = modelled and _deviation(given, modelled)
        if not spec.inputs[Role.DENSITY].points:
            if not self.gas:
                self.density, self.method = given, DensityMethod.FIXED
        elif given.number is None:
            self._fall_back(given, modelled)
        elif given.number < lightest_liquid(spec.fluid):
            self._see_gas(given, _TOO_LIGHT)
        else:
            # It shows a liquid, whatever the pressure says.
            self.density, self.method, self.gas = given, DensityMethod.MEASURED, ""
            if deviation and abs(deviation.number or 0.0) > spec.model_agrees_within:
                # This outweighs any other doubt, since it also bears on a measured mass flow.
                detail = f"{_DEVIATES} {given.detail}".rstrip()
                self.density = Value(given.number, given.at, Reason.DENSITY_DEVIATES, detail)

    def _fall_back(self, failure: Value, modelled: Value | None) -> None:
        if modelled and modelled.number is not None and failure.reason is not Reason.WAITING:
            detail = f"The density model stands in for the measured density. {failure.detail}"
            self.density = Value(modelled.number, modelled.at, Reason.DENSITY_FROM_MODEL, detail)
        elif not self.gas:
            self.density, self.method = failure, DensityMethod.NONE

    def _see_gas(self, density: Value, detail: str) -> None:
        self.gas, self.method = detail, DensityMethod.NONE
        self.density = density.worsened(Reason.GAS_IN_LINE, detail)


def lightest_liquid(fluid: Fluid | None) -> float:
    return fluid.density_range[0] / 2 if fluid else LIGHTEST_LIQUID


def _deviation(given: Value, modelled: Value) -> Value:
    if given.number is None:
        return given
    if modelled.number is None:
        return modelled
    at = given.at if given.at.monotonic > modelled.at.monotonic else modelled.at
    worse = modelled if modelled.reason.quality > given.reason.quality else given
    return Value(given.number / modelled.number - 1, at, worse.reason, worse.detail)


def _density(
    fluid: Fluid, temperature: Value, pressure: Value | None, concentration: Value | None
) -> tuple[Value, DensityMethod]:
    if temperature.number is None:
        return temperature, DensityMethod.NONE
    if pressure and not fluid.takes_pressure and pressure.reason is not Reason.WAITING:
        pressure = _as_if_unneeded(pressure)
    if pressure and pressure.reason.quality is Quality.BAD:
        return pressure, DensityMethod.NONE
    if concentration and concentration.number is None:
        return concentration, DensityMethod.NONE
    found = fluid.density(
        temperature.number,
        pressure.number if pressure else None,
        concentration.number if concentration else None,
    )
    density = Value(found.kg_m3, temperature.at, temperature.reason, temperature.detail)
    if pressure:
        density = density.worsened(pressure.reason, pressure.detail)
    if concentration:
        density = density.worsened(concentration.reason, concentration.detail)
    if found.reason is not GOOD:
        density = density.worsened(found.reason, found.detail)
    return density, found.method


def _as_if_unneeded(pressure: Value) -> Value:
    """The model needs no pressure, but without one nothing shows that the line holds liquid."""
    if pressure.number is not None and pressure.number > 0:
        return pressure
    cause = pressure.detail or "It is not above zero. Check the transmitter."
    return Value(None, pressure.at, Reason.PRESSURE_FAILED, f"The pressure has failed. {cause}")


def _flashing_risk(temperature: Value, pressure: Value, vapour_pressure: float | None) -> Value:
    if temperature.number is None:
        return temperature
    if pressure.number is None:
        return pressure
    if vapour_pressure is None:
        detail = "The density model has no vapour pressure at this temperature."
        return Value(None, temperature.at, Reason.BEYOND_DENSITY_RANGE, detail)
    risk = float(pressure.number < FLASHING_MARGIN * vapour_pressure)
    value = Value(risk, temperature.at, temperature.reason, temperature.detail)
    return value.worsened(pressure.reason, pressure.detail)
