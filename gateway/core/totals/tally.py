"""The totals' side of a counter that is a meter's only flow input.

The ledger books each step as it comes. The mark is saved with the totals, and says which reading
they hold. So after an outage, a jump or a kill, exactly what is missing can be booked.
"""

import math
from collections.abc import Callable, Sequence

from gateway.core.counter_input import CounterInput
from gateway.core.odometer import LASTING, SLOWEST_UPDATE, Odometer
from gateway.core.specs import MeterSpec
from gateway.core.totals.counter import (
    BACKUP_AFTER,
    POINT_CHANGED,
    SURELY_WRAPPED,
    CounterState,
    Mark,
    Outage,
    OutageBook,
)

JUMPED = "The device's counter jumped, or was reset."
# The flow before and after a gap is steady if it differs by less than this factor.
_STEADY = 1.25


class Tally(OutageBook):
    def __init__(
        self, spec: MeterSpec, state: CounterState, mark: Mark, refuse: Callable[[str], None]
    ) -> None:
        super().__init__(state, mark, refuse)
        self._source = state.source
        """Of the counter that the mark is on."""
        self._passed = mark.passed_since
        self._update_interval = mark.update_interval
        self._booked, self._breaks = 0.0, 0
        self._input: CounterInput | None = None
        self._stood = self.standstill = 0.0
        self._waiting_since: float | None = None
        self.configure(spec)

    def configure(self, spec: MeterSpec) -> None:
        self._max_flow = spec.max_flow
        if all(counter.source != self._source for counter in spec.counters.values()):
            self.start_anew(POINT_CHANGED)

    @property
    def state(self) -> CounterState:
        return CounterState(self._source, has_mark=self._marked is not None, outages=self.outages)

    @property
    def mark(self) -> Mark:
        return Mark(self._marked or 0.0, self._passed, self._update_interval, is_exact=1.0)

    def is_broken(self, counter: CounterInput) -> bool:
        """Whether volume may be missing since this was last asked."""
        if counter.breaks == self._breaks and counter is self._input:
            return False
        self._input, self._breaks, self._stood = counter, counter.breaks, 0.0
        if (lead := counter.lead) and lead.stood and lead.readings == 1:
            # A counter that stood still showed a stopped line, unless it was not believed.
            longest = math.inf if self._is_waiting else SLOWEST_UPDATE + lead.stood_in_doubt
            self._stood = min(lead.stood, longest)
        return True

    def join(self, counter: CounterInput, seconds: float) -> bool:
        """Go on from the mark, which is this old, if the first reading is a plain step from it."""
        lead = counter.lead
        if not lead or self._marked is None or self._is_waiting or lead.spec.source != self._source:
            return False
        step, count = lead.reading - self._marked, lead.spec.step_at(lead.reading)
        if lead.spec.rollover:
            step = math.remainder(step, lead.spec.rollover)
        most = 2 * self._max_flow * (seconds + self._update_interval) / 3600 + 1.5 * count
        if not -count / 2 <= step <= most:
            return False
        self._booked = counter.position - (step - self._passed)
        return True

    def book(self, position: float) -> float:
        """Return the volume up to this position, which the totals are about to take."""
        volume, self._booked = position - self._booked, position
        self._passed += volume
        return volume

    @property
    def likeliest_rate(self) -> float:
        lead = self._input and self._input.lead
        return lead.likeliest_rate if lead else 0.0

    def skip_to(self, position: float) -> None:
        self._booked, self._waiting_since = position, None

    def flow_is_back(self, outage: Outage, *, saw_gas: bool) -> None:
        stood, self._stood = self._stood, 0.0
        super().flow_is_back(_begun_earlier(outage, stood) if stood else outage, saw_gas=saw_gas)

    def read(self, counter: CounterInput) -> None:
        """Measure the outages if that can be done, and move the mark on."""
        lead = counter.lead
        assert lead
        unbooked, self.standstill = counter.position - self._booked, lead.standstill
        if self._is_waiting and not self._settle(counter, lead, self._passed + unbooked):
            return
        # A meter that is still starting up may show zero.
        if self._marked is not None or lead.is_borne_out or (lead.readings > 1 and lead.reading):
            self._source, self._marked, self._passed = lead.spec.source, lead.reading, -unbooked
            if lead.least_spacing < math.inf:
                self._update_interval = float(math.ceil(lead.least_spacing))

    def _settle(self, counter: CounterInput, lead: Odometer, passed: float) -> bool:
        marked = next(o for o in counter.odometers.values() if o.spec.source == self._source)
        now = lead.accepted_at
        if now - marked.accepted_at > marked.stale_after:
            self._waiting_since = self._waiting_since or now
            if now - self._waiting_since > BACKUP_AFTER:
                self.give_up("The counter that was in use before the gap has not come back.")
            return not self._is_waiting
        if not marked.is_borne_out:
            return False
        assert self._marked is not None
        passed += marked.rate * (marked.accepted_at - now) / 3600
        volume, remark = self._missed(marked, self._marked, passed)
        # A wild number or a zero that stands still may yet give way to the real count.
        if not marked.has_moved and (volume is None or marked.reading == 0 != self._marked):
            return False
        if volume is None:
            # Too much for the gap alone. A DCS holds an old value for a while before it turns Bad.
            self._change(lambda o: o if o.volume is not None else _begun_earlier(o, o.standstill))
            volume, remark = self._missed(marked, self._marked, passed)
        evidence = self._evidence(marked.reading) + remark
        outages = self._take_unmeasured()
        if volume is None:
            self._refuse(f"{evidence}.")
        elif abs(volume) > marked.spec.step_at(marked.reading) / 4:
            self._share(volume, outages, evidence, believed=True)
        return True

    def _missed(self, counter: Odometer, old: float, passed: float) -> tuple[float | None, str]:
        """What the counter saw and the totals lack, if that can be told; and a remark."""
        new, rollover = counter.reading, counter.spec.rollover
        outages = [outage for outage in self.outages if outage.volume is None]
        count = counter.spec.step_at(new)
        hours = sum(outage.seconds + outage.unknown_seconds for outage in outages) / 3600
        late = max(self._update_interval or SLOWEST_UPDATE, LASTING) / 3600
        most = 2 * self._max_flow * (hours + late) + 1.5 * count
        flows = counter.rate, *(outage.flow_before for outage in outages)
        volume, since_zero = new - old - passed, new - passed
        # A counter below zero rises when it is reset.
        if old < -count and (counter.first_reading == 0 or max(flows) < 0 < volume - count):
            return (since_zero, _RESET) if abs(since_zero) <= most else (None, _UNEXPLAINED)
        if min(flows) < 0:
            net = math.remainder(volume, rollover) if rollover else volume
            if -most <= net < 0 and not 0 <= new <= -net:
                return net, ""
        wraps = math.ceil(-(volume + count / 2) / rollover) if rollover else 0
        volume += wraps * (rollover or 0.0)
        if -count / 2 <= volume <= most:
            could_be_reset = rollover and new < old and most >= SURELY_WRAPPED * rollover
            if could_be_reset and _only_a_reset_fits(counter, volume, since_zero, flows, hours):
                return max(since_zero, 0.0), _RESET
            may_have_wrapped = rollover and volume + rollover <= most
            return volume, _MAY_HAVE_WRAPPED if may_have_wrapped else ""
        if 0 <= new < old and since_zero <= most:
            return max(since_zero, 0.0), _RESET
        return None, _UNEXPLAINED


def _begun_earlier(outage: Outage, by: float) -> Outage:
    return outage._replace(start=outage.start - by, seconds=outage.seconds + by, standstill=0.0)


def _only_a_reset_fits(
    counter: Odometer, if_wrapped: float, if_reset: float, flows: Sequence[float], hours: float
) -> bool:
    """Rollovers are far more common, so it takes a zero or a steady flow to show a reset."""
    expected = _STEADY * max(flows) * hours + 2 * counter.spec.step_at(counter.reading)
    is_steady = 0 < max(flows) <= _STEADY * min(flows)
    fits = counter.first_reading == 0 or (is_steady and if_reset <= expected)
    return fits and if_wrapped > 2 * expected


_UNEXPLAINED = ", which no flow in that time explains"
_RESET = " (it was reset, so what passed just before that is missing)"
_MAY_HAVE_WRAPPED = " (the gap is so long that the counter may have rolled over unseen)"
