"""A counter as a meter's primary input. Its value is the derived rate."""

from collections.abc import Mapping
from typing import NamedTuple

from gateway.core.field import Device
from gateway.core.inputs import Input
from gateway.core.odometer import SLOWEST_UPDATE, Odometer
from gateway.core.specs import InputSpec, MeterSpec
from gateway.core.values import GOOD, Instant, Value

# The rates of two counters are means over different times, which may be this many steps long.
_STEPS_TO_AGREE = 4


class _Link(NamedTuple):
    """Where a counter stood when the one in use last moved."""

    series: int
    position: float
    at: float


class CounterInput(Input):
    """Joins the steps of whichever counter is in use into one `position`."""

    __slots__ = ("_links", "breaks", "lead", "odometers", "position")

    def __init__(self, spec: InputSpec, devices: Mapping[str, Device], now: Instant) -> None:
        self.odometers: dict[str, Odometer] = {}
        self.lead: Odometer | None = None
        self.position = 0.0
        self.breaks = 0
        """Has changed when `position` may lack some volume."""
        self._links: dict[Odometer, _Link] = {}
        super().__init__(spec, devices, now)

    def follow(self, meter: MeterSpec) -> None:
        """Call this after `configure`. A counter that is unchanged goes on where it stands."""
        kept = {p: o for p, o in self.odometers.items() if o.spec == meter.counters.get(p)}
        self.odometers = {p: kept.get(p) or Odometer(p, c) for p, c in meter.counters.items()}
        self._links = {o: link for o, link in self._links.items() if o in kept.values()}
        self.lead = self.lead if self.lead in kept.values() else None
        for point, odometer in self.odometers.items():
            odometer.configure(meter.max_flow, self.spec.stale_after_of(point))

    def start_anew(self, now: Instant) -> None:
        """After maintenance, in which the counters may have been set, or fed a test signal."""
        for odometer in self.odometers.values():
            odometer.start_anew()
        self.configure(self.spec, self._devices, now, changed_points=self.odometers)

    def accept(self, point: str, sample: Value) -> None:
        odometer = self.odometers[point]
        if rate := odometer.read(sample):
            super().accept(point, rate)
        if sample.reason is not GOOD and self.point not in ("", point):
            # It may catch up on what its backup counts meanwhile, and must not lead before that.
            odometer.forget_rate(sample.at.monotonic)

    @property
    def resolution(self) -> float:
        odometer = self.odometers.get(self.point)
        return odometer.resolution if odometer else 0.0

    def advance(self, *, in_maintenance: bool) -> None:
        """Bring `position` up to the latest reading."""
        lead = self.lead = self.odometers.get(self.point) or self.lead
        if not (lead and self.point):
            return
        now, link, has_moved = lead.accepted_at, self._links.get(lead), True
        if not link or link.series != lead.series:
            self.breaks += 1
        elif (gain := lead.position - link.position) * lead.direction > 0:
            self.position += gain
        else:
            # It stands still, or has just taken over and has not reached its link yet.
            has_moved = False
        if has_moved or in_maintenance:
            self._links = {lead: _Link(lead.series, lead.position, now)}
        if len(self.odometers) > 1:
            self._link_others(lead, lead.moved_at if has_moved else now)

    def _link_others(self, lead: Odometer, moment: float) -> None:
        """Links change only when `position` does, so a backup adds what a stuck lead missed."""
        now = lead.accepted_at
        for other in self.odometers.values():
            if other is lead or now - other.accepted_at > other.stale_after:
                continue
            link = self._links.get(other)
            if not link or link.series != other.series or now - link.at > SLOWEST_UPDATE:
                self._links[other] = _Link(other.series, other.position_at(moment, lead.rate), now)

    @property
    def _agree_after(self) -> float:
        slowest = max(odometer.spacing for odometer in self.odometers.values())
        return self.spec.agree_after + _STEPS_TO_AGREE * slowest
