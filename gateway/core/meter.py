"""One metering point: samples in, a mass flow out."""

import logging
from collections.abc import Collection

from gateway.core.backups import BackupWatch, watches
from gateway.core.conditions import Conditions
from gateway.core.counter_input import CounterInput
from gateway.core.field import Device
from gateway.core.flows import judged_by_density, mass_and_volume, mass_of_volume
from gateway.core.inputs import Input, deadline_of
from gateway.core.log_limit import StateLog
from gateway.core.reasons import Health, Reason
from gateway.core.specs import InputSpec, MeterSpec, Primary, Role, device_of
from gateway.core.totals.ledger import Ledger
from gateway.core.totals.saved import SavedTotals
from gateway.core.uncertainty import Uncertainty
from gateway.core.values import GOOD, DensityMethod, Instant, Value
from gateway.core.watched import Watched

log = logging.getLogger(__name__)

_TOTALS_NEED_CARE = Reason.TOTAL_NOT_SAVED, Reason.TOTAL_RESTORED, Reason.TOTAL_UNCONFIRMED
_NOT_LOGGED = Reason.WAITING, Reason.RATE_UNKNOWN, Reason.GATEWAY_STOPPING, Reason.ON_STANDBY
_NO_TEMPERATURE = "The meter has no temperature in its settings."


class Meter(Watched):
    """Outputs read the public values. A value that has not changed stays the same object."""

    volume_flow: Value
    temperature: Value
    pressure: Value | None
    concentration: Value | None
    density: Value
    density_method: DensityMethod
    mass_flow: Value
    flashing_risk: Value | None
    """1 or 0; None without a pressure."""
    density_deviation: Value | None
    """None unless it has both a density and a model."""

    __slots__ = (
        "_backups", "_concentration", "_counter", "_density", "_detail", "_flow", "_log",
        "_only_counter", "_override", "_pressure", "_reason", "_temperature", "concentration",
        "conditions", "density", "density_deviation", "density_method", "flashing_risk",
        "in_maintenance", "inputs", "ledger", "mass_flow", "pressure", "spec", "temperature",
        "totals", "uncertainty", "volume_flow",
    )  # fmt: skip

    def __init__(self, spec: MeterSpec, devices: dict[str, Device], now: Instant) -> None:
        super().__init__()
        self.in_maintenance = False
        self.totals = SavedTotals(now)
        self.ledger: Ledger | None = None
        """Nothing is counted until the meter has been given its totals."""
        self.inputs: dict[Role, Input] = {}
        self.uncertainty: Uncertainty | None = None
        """None without an `accuracy`."""
        self._override: Value | None = None
        self._reason: Reason | None = None
        self._detail = ""
        self._log = StateLog(log)
        self._backups: dict[Role, BackupWatch] = {}
        self.spec, self.conditions, self.density_deviation = spec, Conditions(), None
        self.volume_flow = self.temperature = self.density = Value(None, now, Reason.WAITING)
        self.mass_flow, self.pressure, self.flashing_risk = self.density, None, None
        self.concentration = None
        self.configure(spec, devices, now)

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def health(self) -> Health:
        health = self.mass_flow.reason.health
        if health is Health.NORMAL and (
            self.totals.status.reason in _TOTALS_NEED_CARE or self.warning
        ):
            return Health.MAINTENANCE_REQUIRED
        return health

    @property
    def mass_flow_uncertainty(self) -> Value | None:
        """As a share of the mass flow, with its time and quality."""
        flow = self.mass_flow
        if not self.uncertainty:
            return None
        if flow.number is None:
            return flow
        return Value(self.uncertainty.share, flow.at, flow.reason, flow.detail)

    @property
    def warning(self) -> str:
        """Cause and remedy of a fault that the mass flow can do without."""
        troubles = (
            input_.trouble
            for role, input_ in self.inputs.items()
            if role is not Role.COUNTER or role in self._backups
        )
        is_starting = self.density.reason is Reason.WAITING
        return next(filter(None, troubles), "" if is_starting else self.density.detail)

    def configure(
        self,
        spec: MeterSpec,
        devices: dict[str, Device],
        now: Instant,
        changed_points: Collection[str] = (),
    ) -> None:
        """Take new settings. An input that reads the same point keeps its last sample."""
        before, self.spec = self.spec, spec
        self._backups = watches(spec, self._backups, before)
        if spec.primary is not before.primary:
            self.inputs.pop(Role.FLOW, None)
        elif spec.primary is Primary.COUNTER:
            # A counter's input keeps rates, which are no use under other settings.
            changed = (
                p for p, counter in spec.counters.items() if counter != before.counters.get(p)
            )
            changed_points = {*changed_points, *changed}
        self.inputs = {
            role: self.inputs.get(role) or _new_input(spec, role, devices, now)
            for role in spec.inputs
        }
        for role, input_ in self.inputs.items():
            input_.configure(spec.inputs[role], devices, now, changed_points)
        flow = self._flow = self.inputs[Role.FLOW]
        self._only_counter = flow if isinstance(flow, CounterInput) else None
        if self._only_counter:
            self._only_counter.follow(spec)
        self._temperature = self.inputs.get(Role.TEMPERATURE) or _absent(devices, now)
        self._pressure = self.inputs.get(Role.PRESSURE)
        self._concentration = self.inputs.get(Role.CONCENTRATION)
        self._density = self.inputs.get(Role.DENSITY)
        self._counter = self.inputs.get(Role.COUNTER)
        self.uncertainty = (self.uncertainty or Uncertainty()) if spec.accuracy else None
        if self.uncertainty and spec.accuracy:
            self.uncertainty.configure(spec, spec.accuracy, self.inputs)
        if self.ledger:
            self.ledger.configure(spec)
            flow.note_frozen(self.ledger.frozen)
        self.update(now)

    def count_in(self, ledger: Ledger, now: Instant) -> None:
        self.ledger = ledger
        ledger.configure(self.spec)
        self._flow.note_frozen(ledger.frozen)
        self.set_maintenance(ledger.in_maintenance, now)

    def set_maintenance(self, on: bool, now: Instant) -> None:
        if self._only_counter and self.in_maintenance and not on:
            self._only_counter.start_anew(now)
        self.in_maintenance = on
        if self.ledger:
            self.ledger.set_maintenance(on, now)
        detail = f"{self.name} is in maintenance. Call SetMaintenance(false) when the work is done."
        self._override = Value(None, now, Reason.IN_MAINTENANCE, detail) if on else None
        self.update(now)

    def poll_failed(self, device: str, cause: str) -> None:
        if self.ledger and device in map(device_of, self._flow.spec.points):
            self.ledger.poll_failure = cause

    def stop(self, now: Instant) -> None:
        detail = "The gateway is stopping. Its log says why."
        self._override = Value(None, now, Reason.GATEWAY_STOPPING, detail)
        self.update(now)

    def stand_by(self, bad: Value) -> None:
        """Until it is given a ledger again."""
        self.ledger, self._override = None, bad
        self.update(bad.at)

    def expire(self, now: Instant) -> float:
        """Age the inputs, and return when that is next needed."""
        if self._log.held_back:
            self._log.catch_up(self.name, now.monotonic)
        due_at = min(map(deadline_of, self.inputs.values()))
        if due_at > now.monotonic:
            return due_at
        for input_ in self.inputs.values():
            input_.expire(now)
        self.update(now)
        return min(map(deadline_of, self.inputs.values()))

    def update(self, now: Instant) -> None:
        """Recompute from the inputs, and tell the watchers."""
        spec, conditions, temperature = self.spec, self.conditions, self._temperature.value
        pressure = self._pressure.value if self._pressure else None
        concentration = self._concentration.value if self._concentration else None
        given = self._density.value if self._density else None
        conditions.update(spec, temperature, pressure, concentration, given)
        if self._backups and self._pressure and Role.PRESSURE in self._backups:
            # A transmitter that is shut off and vented reads like a line full of gas.
            self._pressure.set_gas_below(conditions.gas_below, now)
            pressure = self._pressure.value
            conditions.update(spec, temperature, pressure, concentration, given)
        if not spec.fluid:
            temperature = conditions.temperature
        flow = reading = self._flow.value
        for step in spec.steps:
            flow = step.apply(flow, conditions.temperature)
        if self.uncertainty and flow.number is not None:
            self.uncertainty.update(flow.number, self._flow, conditions, now)
            if self.ledger:
                self.ledger.uncertainty = self.uncertainty.lasting
        if self._backups:
            on_model = conditions.density.reason is Reason.DENSITY_FROM_MODEL
            for role, watch in self._backups.items():
                watch.review(spec, self.inputs[role], on_model, self.ledger, now)
        if spec.primary.gives_mass:
            flow = self._count(
                reading, judged_by_density(spec, flow, conditions.density), temperature
            )
            mass_flow, volume_flow = mass_and_volume(spec, flow, conditions)
        else:
            volume_flow = self._count(reading, flow, temperature)
            mass_flow = mass_of_volume(volume_flow, conditions.density)

        override = self._override
        mass_flow = override or mass_flow
        self.mass_flow = _following(self.mass_flow, mass_flow, now)
        self.volume_flow = _following(self.volume_flow, override or volume_flow, now)
        self.temperature = _following(self.temperature, override or temperature, now)
        self.density = _following(self.density, override or conditions.density, now)
        self.density_method = DensityMethod.NONE if override else conditions.method
        if pressure and conditions.flashing_risk:
            self.pressure = _following(self.pressure, override or pressure, now)
            self.flashing_risk = _following(
                self.flashing_risk, override or conditions.flashing_risk, now
            )
        else:
            self.pressure = self.flashing_risk = None
        if concentration:
            concentration = _following(self.concentration, override or concentration, now)
        self.concentration = concentration
        if deviation := conditions.deviation:
            deviation = _following(self.density_deviation, override or deviation, now)
        self.density_deviation = deviation
        if mass_flow.reason is not self._reason or mass_flow.detail != self._detail:
            self._change_state(now)
        self.changed()

    def _count(self, reading: Value, flow: Value, temperature: Value) -> Value:
        """Return the flow, with any doubt that the counting has cast on it."""
        ledger, conditions = self.ledger, self.conditions
        if not ledger:
            return flow
        if conditions.gas:
            ledger.see_gas(conditions.gas)
        density = conditions.density
        if self.spec.primary.gives_mass:
            ledger.count_mass(reading, flow, density, temperature, is_gas=bool(conditions.gas))
        elif self._only_counter:
            ledger.count_steps(self._only_counter, flow, density, temperature)
        else:
            ledger.count(reading, flow, density, temperature)
            if self._counter and flow.number is not None:
                ledger.read_counter(self._counter)
        if not (doubt := ledger.doubt):
            return flow
        self._flow.note_frozen(ledger.frozen)
        return flow.worsened(doubt.reason, doubt.detail)

    def _change_state(self, now: Instant) -> None:
        flow = self.mass_flow
        self._reason, self._detail = flow.reason, flow.detail
        self.totals.pause(f"No mass is counted. {flow.detail}" if flow.number is None else "", now)
        if flow.reason not in _NOT_LOGGED:
            level = logging.INFO if flow.reason is GOOD else logging.WARNING
            text = f"{self.name}: mass flow is {flow.reason.status}. {flow.detail}".rstrip(". ")
            self._log.note(self.name, flow.reason, level, text, now.monotonic)


def _new_input(spec: MeterSpec, role: Role, devices: dict[str, Device], now: Instant) -> Input:
    is_counter = role is Role.FLOW and spec.primary is Primary.COUNTER
    return (CounterInput if is_counter else Input)(spec.inputs[role], devices, now)


def _absent(devices: dict[str, Device], now: Instant) -> Input:
    absent = Input(InputSpec(), devices, now)
    absent.value = Value(None, now, Reason.NOT_CONFIGURED, _NO_TEMPERATURE)
    return absent


def _following(published: Value | None, value: Value, now: Instant) -> Value:
    """A timestamp never goes back, or a historian would take an older status for the latest."""
    if not published or value.at.monotonic >= published.at.monotonic:
        return value
    changed_since = value.reason is not published.reason and now.monotonic > published.at.monotonic
    return Value(value.number, now if changed_since else published.at, value.reason, value.detail)
