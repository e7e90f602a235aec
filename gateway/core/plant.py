"""The latest state of everything: polls go in, and outputs read it."""

import math
from collections.abc import Callable, Collection, Iterable
from operator import attrgetter
from typing import NamedTuple, TypeVar

from gateway.core.balance import Balance, BalanceSpec
from gateway.core.field import Bus, Device, Poll, Sample
from gateway.core.inputs import Input, deadline_of
from gateway.core.meter import Meter
from gateway.core.pair import PairRole, Partner
from gateway.core.reasons import Reason
from gateway.core.specs import MeterSpec, device_of
from gateway.core.totals.calendar import Calendar
from gateway.core.values import GOOD, Instant, Value
from gateway.core.watched import Watched

T = TypeVar("T")

_LOGS_CAUGHT_UP_EVERY = 30.0
# If `expire` is this many seconds overdue, its timer has slept through a suspend or a stall.
_OVERDUE = 0.1
_times_stale: Callable[[Input], int] = attrgetter("times_stale")


class Change(NamedTuple):
    """The names of what a reload added, changed or removed. Everything else is as it was."""

    meters: set[str]
    devices: set[str]
    balances: frozenset[str] = frozenset()


class Plant(Watched):
    """Its own watchers hear the heartbeat."""

    def __init__(self, calendar: Calendar, now: Instant) -> None:
        super().__init__()
        self.calendar = calendar
        self.buses: dict[str, Bus] = {}
        self.devices: dict[str, Device] = {}
        self.samples: dict[str, Sample] = {}
        self.meters: dict[str, Meter] = {}
        self.balances: dict[str, Balance] = {}
        self.last_change = Change(set(), set())
        self.config_problem = ""
        """Why the file on disk is not the one that runs."""
        self.simulated = False
        self.role = PairRole.SINGLE
        self.role_changed: Callable[[PairRole], None] = lambda _: None
        """Is told the role before."""
        self.partner: Partner | None = None
        self.pair_problem = ""
        self.times_stale = 0
        """Has changed when `expire` returns, if a number has gone stale."""
        self.heartbeat = 0
        self.heartbeat_at = now
        self.queue_begun: Callable[[], None] = self.catch_up
        """Must see to it that `catch_up` is called soon."""
        self._queued: list[Poll] = []
        self._scans: dict[str, tuple[str, ...]] = {}
        """Each bus's devices, in their order."""
        self._turns: dict[str, tuple[str, int]] = {}
        """Each device's bus, and its place in that order."""
        self._inputs_of: dict[str, tuple[Input, ...]] = {}
        """By point."""
        self._meters_of: dict[str, tuple[tuple[Meter, Device | None], ...]] = {}
        """By device, each with the meter's last device in the same scan, if that is another."""
        self._half_fed: dict[Meter, None] = {}
        """The meters that wait for the rest of a scan."""
        self._inputs: list[Input] | None = None
        """All of them. None until they are needed after a change."""
        self._nothing_due_before = self._logs_due_at = -math.inf
        self._judged_at = now
        """When the inputs were last aged. An older poll is aged to then, and may be stale."""
        self._confirmed_until = math.inf
        self._role_changes = 0
        self._withheld: Value | None = None

    @property
    def why_not_active(self) -> str:
        """Empty on a single gateway too."""
        return self._withheld.detail if self._withheld else ""

    def set_role(self, role: PairRole, now: Instant, confirmed_until: float = math.inf) -> None:
        """An active member turns unconfirmed at that monotonic time, even if nobody tells it."""
        before, self.role, self._confirmed_until = self.role, role, confirmed_until
        if role is before:
            return
        assert self.partner
        self._withheld = {
            PairRole.STANDBY: Value(None, now, Reason.ON_STANDBY, self.partner.is_active),
            PairRole.UNCONFIRMED: Value(
                None, now, Reason.TOTAL_UNCONFIRMED, self.partner.may_be_active
            ),
        }.get(role)
        for meter in self.meters.values():
            self._apply_role(meter, now)
        for balance in self.balances.values():
            if role is PairRole.STANDBY:
                balance.forget()
            balance.changed()
        self._role_changes += 1
        self.times_stale += 1
        self.role_changed(before)
        self.changed()

    def configure(
        self,
        buses: Iterable[Bus],
        specs: Iterable[MeterSpec],
        now: Instant,
        changed_points: Collection[str] = (),
        balances: Iterable[BalanceSpec] = (),
    ) -> None:
        """Set or change the layout. A meter or device that keeps its name keeps its object.

        A meter whose spec is the same object as before costs next to nothing.
        """
        changed_devices = self._set_buses(buses, now)
        self._inputs, self._judged_at = None, now
        for point in changed_points:
            # What it read under other settings may have meant something else.
            self.samples.pop(point, None)
        affected = {
            meter
            for device in {*changed_devices, *map(device_of, changed_points)}
            for meter, _ in self._meters_of.get(device, ())
        }
        previous, self.meters, changed_meters = self.meters, {}, set()
        for spec in specs:
            meter = previous.pop(spec.name, None) or previous.pop(spec.formerly or spec.name, None)
            if not meter or meter.spec is not spec or meter in affected:
                changed_meters |= {spec.name, (meter or spec).name}
                meter = self._set_meter(meter, spec, now, changed_points)
            self.meters[spec.name] = meter
        for meter in previous.values():
            self._disconnect(meter)
        changed_meters |= previous.keys()
        changed_balances = self._set_balances(balances, changed_meters)
        self.last_change = Change(changed_meters, changed_devices, changed_balances)

    def queue(self, poll: Poll) -> None:
        """Keep a poll for `catch_up`. Many in one go take a tenth less CPU than each on its own."""
        is_first = not self._queued
        self._queued.append(poll)
        if is_first:
            self.queue_begun()

    def catch_up(self) -> None:
        polls, self._queued = self._queued, []
        for poll in polls:
            self.accept(poll)

    def accept(self, poll: Poll) -> None:
        """Feed the samples in. A meter is computed once, at the last of its devices in a scan."""
        # A poll may have waited through a stall, or for a last request that timed out.
        now = poll.at if poll.at.monotonic > self._judged_at.monotonic else self._judged_at
        if now.monotonic > self._nothing_due_before + _OVERDUE:
            self._expire_meters(now)
        device = self.devices[poll.device]
        routine = device.online and not poll.error
        device.record(poll)
        for sample in poll.samples:
            point, value = sample.point, sample.value
            self.samples[point] = sample
            for input_ in self._inputs_of.get(point, ()):
                input_.accept(point, value)
                if input_.deadline <= now.monotonic:
                    input_.expire(now)
                if input_.deadline < self._nothing_due_before:
                    self._nothing_due_before = input_.deadline
                if input_.value.reason is not GOOD:
                    routine = False
        for meter, last in self._meters_of.get(poll.device, ()):
            if poll.error:
                meter.poll_failed(poll.device, poll.error)
            # A change of quality is never kept waiting.
            if last and routine and last.online and meter.mass_flow.reason is GOOD:
                self._half_fed[meter] = None
            else:
                self._half_fed.pop(meter, None)
                meter.update(poll.at)

    def expire(self, now: Instant) -> float:
        """Mark stale values, even if a poller hangs. Return when the next one could be due."""
        if now.monotonic >= self._confirmed_until:
            self.set_role(PairRole.UNCONFIRMED, now)
        if self.role is PairRole.STANDBY:
            return math.inf
        if now.monotonic >= self._nothing_due_before:
            self.catch_up()
            self._expire_meters(now)
        return min(self._nothing_due_before, self._confirmed_until)

    def finish_scans(self, now: Instant) -> None:
        """Compute the meters that still wait for one of their devices."""
        while self._half_fed:
            self._half_fed.popitem()[0].update(now)

    def is_polling(self, now: Instant) -> bool:
        """Whether every poller makes progress. Asking a dead device is progress too."""
        return all(now.monotonic <= bus.due_by for bus in self.buses.values())

    def beat(self, now: Instant) -> None:
        self.heartbeat = (self.heartbeat + 1) % 2**32
        self.heartbeat_at = now
        self.changed()

    def _expire_meters(self, now: Instant) -> None:
        """Mostly every input has been read again, and no meter needs to be visited."""
        meters, self._judged_at = self.meters.values(), now
        if self._inputs is None:
            self._inputs = [input_ for meter in meters for input_ in meter.inputs.values()]
        self._nothing_due_before = min(map(deadline_of, self._inputs), default=math.inf)
        if self._nothing_due_before <= now.monotonic or now.monotonic >= self._logs_due_at:
            self._nothing_due_before = min(
                [meter.expire(now) for meter in meters], default=math.inf
            )
            self._logs_due_at = now.monotonic + _LOGS_CAUGHT_UP_EVERY
        # Those that wait for the rest of a scan still publish older values, which may be stale.
        self.finish_scans(now)
        self.times_stale = self._role_changes + sum(map(_times_stale, self._inputs))

    def _set_buses(self, buses: Iterable[Bus], now: Instant) -> set[str]:
        """Return the devices that came, went or have another turn in their scan."""
        self.buses = {bus.name: bus for bus in buses}
        before, self._scans = self._scans, {name: bus.devices for name, bus in self.buses.items()}
        moved = [bus for bus in before | self._scans if before.get(bus) != self._scans.get(bus)]
        changed = {device for bus in moved for device in before.get(bus, ())}
        known = {device: self.devices.pop(device) for device in changed}
        for device in changed:
            del self._turns[device]
        for bus in moved:
            for turn, device in enumerate(self._scans.get(bus, ())):
                self.devices[device] = known.get(device) or Device(device, now)
                self._turns[device] = bus, turn
                changed.add(device)
        return changed

    def _set_balances(self, specs: Iterable[BalanceSpec], meters: set[str]) -> frozenset[str]:
        """Return those that came, went or changed, or hold one of these meters."""
        previous, self.balances, changed = self.balances, {}, set()
        for spec in specs:
            balance = previous.pop(spec.name, None)
            if not balance or balance.spec is not spec or not meters.isdisjoint(spec.signs):
                changed.add(spec.name)
                balance = balance or Balance(spec, self.meters)
                balance.configure(spec, self.meters)
            self.balances[spec.name] = balance
        return frozenset(changed | previous.keys())

    def _set_meter(
        self, meter: Meter | None, spec: MeterSpec, now: Instant, changed_points: Collection[str]
    ) -> Meter:
        if meter:
            self._disconnect(meter)
            meter.configure(spec, self.devices, now, changed_points)
        meter = meter or Meter(spec, self.devices, now)
        if self._withheld:
            self._apply_role(meter, now)
        devices = set()
        for input_ in meter.inputs.values():
            self._nothing_due_before = min(self._nothing_due_before, input_.deadline)
            for point in input_.spec.points:
                self._inputs_of[point] = (*self._inputs_of.get(point, ()), input_)
                devices.add(device_of(point))
        in_turn = sorted(devices, key=self._turns.__getitem__)
        for place, device in enumerate(in_turn, 1):
            bus = self._turns[device][0]
            later = [self.devices[d] for d in in_turn[place:] if self._turns[d][0] == bus]
            pair = meter, later[-1] if later else None
            self._meters_of[device] = (*self._meters_of.get(device, ()), pair)
        return meter

    def _apply_role(self, meter: Meter, now: Instant) -> None:
        meter.totals.withhold(self._withheld, now)
        if self._withheld and self.role is PairRole.STANDBY:
            meter.stand_by(self._withheld)
        meter.changed()

    def _disconnect(self, meter: Meter) -> None:
        self._half_fed.pop(meter, None)
        for input_ in meter.inputs.values():
            for point in input_.spec.points:
                _keep(self._inputs_of, point, lambda other: other not in meter.inputs.values())
                _keep(self._meters_of, device_of(point), lambda pair: pair[0] is not meter)


def _keep(lists: dict[str, tuple[T, ...]], key: str, wanted: Callable[[T], bool]) -> None:
    if kept := tuple(filter(wanted, lists.pop(key, ()))):
        lists[key] = kept
