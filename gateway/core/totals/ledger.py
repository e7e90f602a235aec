"""Counts one meter's flow.

The rules of the totals. tests/store/test_truth.py holds them against a simulated plant, and
tests/store/test_books_add_up.py those of months, tickets and balances.

1. A running total never falls, and is shown only once it is saved in two files.
2. Every second is either integrated with a density or added to the unmeasured time.
3. Mass is booked once. It needs a volume that was read or counted, and a liquid.
4. The spans of one kind and their adjustments add up to the running total, apart from what an
   operator has set or corrected. Late mass goes to the spans in which it flowed.
5. A closed span keeps its figures and its status.
6. A Good span is within 0.1 % of what the meter's readings show to be true.

                 _lose_flow                         _lose_density
    BLIND  <-------------------------  COUNTING  ------------------->  VOLUME ONLY
    (no flow reading)  ------------->  (no gap)  <-------------------  (no density, or gas)
      ^   |             _regain_flow                 _end_gap              ^   |
      |   +------------------------ _regain_flow --------------------------+   |
      +------------------------------ _lose_flow ------------------------------+
"""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

from gateway.core.counter_input import CounterInput
from gateway.core.inputs import Input
from gateway.core.reasons import Reason
from gateway.core.specs import MeterSpec, Role
from gateway.core.totals.account import NO_TEMPERATURE, Account, FrozenPoints, LastReading, State
from gateway.core.totals.amounts import Liquid, Totals
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.checks import Doubt, FlowChecks
from gateway.core.totals.counter import CounterState, Mark, Outage
from gateway.core.totals.followed_counter import NO_MARK, FollowedCounter
from gateway.core.totals.gaps import GapLog
from gateway.core.totals.integral import (
    FlowReading,
    integrate,
    mean_forward,
    unweighed,
    volumes,
    weigh_step,
)
from gateway.core.totals.open_spans import OpenSpans
from gateway.core.totals.records import AuditEntry, Record
from gateway.core.totals.recovery import Recovery
from gateway.core.totals.spans import Correction, Span
from gateway.core.totals.stops import (
    ASSUMED_STOP,
    LONGEST_HANDOVER,
    WRONG_CLOCK,
    Pause,
    UnknownStop,
    believable_length,
)
from gateway.core.totals.tally import JUMPED, Tally
from gateway.core.values import GOOD, Instant, Value

_MOST_UNDECIDED = 100
_CLOSED_WITHIN = 30.0

# Makes a named tuple in half the time.
_quickly = tuple.__new__
_DISAGREE = Reason.INPUTS_DISAGREE
_RESET_UNSEEN = (
    "The batch was reset while the flow was not read, so mass may be in the wrong batch."
)


class Ledger:
    __slots__ = (
        "_checks", "_counter", "_fault", "_gaps", "_interval", "_is_bridging", "_is_disputed",
        "_is_estimated", "_last", "_late_after", "_newest", "_outage", "_recovery", "_saw_gas",
        "_seen", "_spans", "_spec", "_stale_after", "_state", "_test_signal", "_undecided",
        "_unknown_stop", "counted_to", "in_maintenance", "poll_failure", "records", "uncertainty",
    )  # fmt: skip

    def __init__(self, spec: MeterSpec, calendar: Calendar, account: Account, now: Instant) -> None:
        state = self._state = account.state
        self.records: list[Record] = []
        """Waiting to be saved."""
        self.counted_to = Instant(now.monotonic, account.counted_to)
        self.in_maintenance = state.in_maintenance
        self.uncertainty: float | None = None
        """Of the mass flow that is about to be counted, as a share of it."""
        self.poll_failure = ""
        """Why the flow's device has failed to answer since the last reading."""
        self._spans = OpenSpans(
            calendar, account.totals, state.periods, state.batch, self.records.append
        )
        self._spans.fit_calendar(account.counted_to)
        self._gaps = GapLog(state.gaps, self.records.append)
        self._recovery = Recovery(self._spans, self._gaps, self._audit, state)
        self._outage, self._saw_gas = state.outage, state.saw_gas
        self._checks = FlowChecks(spec, self._spans, self._audit, state.frozen)
        self._is_disputed = self._is_estimated = False
        self._is_bridging = False
        """`_last` was read by the other member of a pair, and no reading has followed yet."""
        flow, density, degrees = account.last
        temperature = None if degrees == NO_TEMPERATURE else degrees
        self._seen = FlowReading(self.counted_to, flow, flow, density, temperature, True)
        """The last flow, with the last density, however old they are."""
        self._last: FlowReading | None = None
        """None while blind."""
        self._undecided: list[FlowReading] = []
        """Readings before `_last` that are not booked yet, since the density may soon be back."""
        self._test_signal: FlowReading | None = None
        self._fault: Value | None = None
        """The latest Bad value since the last reading that had a density."""
        self._newest, self._interval = -math.inf, 0.0
        self._unknown_stop: UnknownStop | None = None
        self._stale_after = self._late_after = math.inf
        self._take_settings(spec)
        self._follow_counter(state.counter, account.mark)

    @property
    def totals(self) -> Totals:
        return self._spans.totals

    @property
    def doubt(self) -> Doubt | None:
        """Why the flow is Uncertain, though its reading is Good."""
        return self._checks.doubt

    @property
    def frozen(self) -> FrozenPoints:
        return self._checks.frozen

    @property
    def account(self) -> Account:
        spans, recovery, seen = self._spans, self._recovery, self._seen
        counter = self._counter and self._counter.book
        # A plain tuple is quicker to make, and mostly it equals the last state.
        state: tuple[Any, ...] = (
            spans.batch, spans.periods, self._gaps.recent, self._outage, self._saw_gas,
            self.in_maintenance, counter.state if counter else None, self._spec.reads,
            recovery.restored_mass, self._checks.frozen, recovery.mass_set_ahead, None,
        )  # fmt: skip
        if state != self._state:
            self._state = State(*state)
        temperature = NO_TEMPERATURE if seen.temperature is None else seen.temperature
        last = _quickly(LastReading, (seen.indicated, seen.density, temperature))
        mark = counter.mark if counter else NO_MARK
        return _quickly(Account, (self.counted_to.utc, spans.totals, last, mark, self._state))

    def configure(self, spec: MeterSpec) -> None:
        if spec.primary is not self._spec.primary and self._last:
            self._lose_flow("The meter's primary input was changed in the file.")
        account = self.account
        self._take_settings(spec)
        if not (self._counter and self._counter.take_settings(spec)):
            self._follow_counter(account.state.counter, account.mark)

    def count_mass(
        self, reading: Value, flow: Value, density: Value, temperature: Value, *, is_gas: bool
    ) -> None:
        """As `count`, for a flow in kg/h. With no density, the last one gives its volume."""
        if self._is_bridging and _is_waiting(flow, density):
            return
        if flow.number is not None:
            spec = self._spec
            kg_m3 = density.number or self._seen.density or spec.usual_density
            volume_flow = spec.mass_flow(flow.number, kg_m3) / kg_m3
            flow = Value(volume_flow, flow.at, flow.reason, flow.detail)
            self._is_estimated = not (
                density.reason is GOOD or spec.primary.density_power or is_gas
            )
            if self._is_estimated:
                if density.reason is Reason.WAITING and not self._last:
                    return  # It comes later in this scan.
                density = Value(kg_m3, density.at)
        self.count(reading, flow, density, temperature)

    def count_steps(
        self, counter: CounterInput, flow: Value, density: Value, temperature: Value
    ) -> None:
        """As `count`, for a counter alone. Its steps are booked, and not the derived `flow`."""
        tally = self._counter and self._counter.alone
        assert tally
        if self._is_bridging and _is_waiting(flow, density):
            return
        counter.advance(in_maintenance=self.in_maintenance)
        is_broken, seconds = tally.is_broken(counter), flow.at.monotonic - self.counted_to.monotonic
        if is_broken and self._last and not (self._is_bridging and tally.join(counter, seconds)):
            jumped = counter.lead and counter.lead.stood is not None
            self._lose_flow(JUMPED if jumped else self._cause_of_lateness)
        if flow.reason is Reason.RATE_UNKNOWN:
            flow = Value(flow.number, flow.at)
        self.count(counter.value, flow, density, temperature, counter.position)
        if flow.number is not None and self._last and not self.in_maintenance:
            tally.read(counter)
            self._book_outages(self._last)

    def count(
        self, reading: Value, flow: Value, density: Value, temperature: Value, position: float = 0.0
    ) -> None:
        """Take the meter's latest values. `reading` is the flow as read, before any step."""
        if self._is_bridging:
            if _is_waiting(flow, density):
                return
            self._is_bridging = False
        rate, kg_m3, at, last = flow.number, density.number, flow.at, self._last
        if rate is None or kg_m3 is None:
            self._fault = flow if rate is None else density
        if rate is None or reading.number is None:
            return
        # The same flow reading is taken again only to give it the density that it lacked.
        if at.monotonic <= self._newest and not (kg_m3 and last and not last.density):
            return
        if not (last or self._gaps.is_open) and density.reason is Reason.WAITING:
            return  # A new meter owes nothing before its first poll.
        self._newest, self.poll_failure = at.monotonic, ""
        indicated = self._spec.indicated_flow(reading.number) if self._counter else rate
        uncertain = flow.reason is not GOOD or density.reason is not GOOD
        if (reading.reason is _DISAGREE) is not self._is_disputed:
            self._is_disputed = not self._is_disputed
            event = "flow in doubt" if self._is_disputed else "flow trusted again"
            self._audit(event, reading.detail)
        new = FlowReading(
            at, rate, indicated, kg_m3 or 0.0, temperature.number, uncertain, position
        )
        if self.in_maintenance:
            self._count_test_signal(new)
        else:
            if uncertain and kg_m3:
                self._spans.blame(density if flow.reason is GOOD else flow)
            self._take(new)
            comparison = self._counter.comparison if self._counter else None
            self._checks.review(reading.number if rate else None, at, comparison)
        if kg_m3:
            self._fault = None

    def read_counter(self, counters: Input) -> None:
        """Call this only while the flow is usable."""
        if not self._counter:
            return
        self._counter.choose(counters)
        counter, last = self._counter.beside_flow, self._last
        if not counter or self._is_bridging or not (reading := self._counter.new_reading(counters)):
            return
        if reading.number is None:
            counter.comparison.miss_reading()
        elif last:
            at = reading.at.monotonic
            ahead = abs(last.indicated) * (at - self.counted_to.monotonic) / 3600
            volume = counter.comparison.spec.volume(reading.number)
            counter.read(volume, ahead, self._checks.moment(at))
            self._book_outages(last)

    def follow_flow(self, flows: Input, *, has_switched: bool) -> None:
        """For a list of points, which may be on different buses and so have different limits."""
        self._checks.follow(flows.point, self._newest)
        self._checks.see_others(flows.samples)
        stale_after = flows.spec.stale_after_of(flows.point)
        if has_switched:
            # A backup takes over when the first point is stale, so its reading comes later.
            self._late_after = self._stale_after + stale_after
        self._stale_after = stale_after

    def note_switch(self, detail: str, old: str, new: str, utc: float) -> None:
        name = self._spec.name
        self.records.append(AuditEntry(utc, "input switched", name, detail, old=old, new=new))

    def see_gas(self, detail: str) -> None:
        """Nothing in this gap gets a mass, since it cannot be told how much of it was gas."""
        if self.in_maintenance or self._saw_gas:
            return
        self._lose_density(detail)
        self._saw_gas = True
        self._spans.weigh_waiting(None)
        if self._counter:
            self._counter.book.see_gas()

    def tick(self, now: Instant) -> None:
        """Let a gap open, grow and close periods while no reading comes."""
        if self._last and not (
            self._fault or self.poll_failure or self._unknown_stop or self._recovery.mass_set_ahead
        ):
            return
        if (stop := self._unknown_stop) and (seconds := stop.length(now)) is not None:
            self._unknown_stop = None
            self._spans.add_outside(Totals(unmeasured_time=seconds))
            self._gaps.lengthen(stop.gap, seconds)
        if self._recovery.mass_set_ahead and not (
            self._counter and (self._outage or self._counter.book.outages)
        ):
            self._recovery.mass_set_ahead = 0.0
        # With slow polls, stale_after is long. A period must not stay open for that long.
        overdue = not self._last or now.utc > self._spans.first_end + _CLOSED_WITHIN
        if self.poll_failure and overdue and not self._outage:
            self._lose_flow(self.poll_failure)
        fault, last = self._fault, self._last
        if last and not (fault and now.monotonic - last.at.monotonic > self._stale_after):
            return
        if fault and (last or fault.reason is not Reason.WAITING):
            self._lose_flow(fault.detail)
        if self._outage:
            self._pass_blind(now)
        else:
            self.counted_to = now

    def stop(self, cause: str) -> None:
        self._lose_flow(cause)

    def hand_over(self, cause: str) -> None:
        """The other member can go on from the last reading only if nothing is undecided."""
        if self._last and (self._undecided or self._fault or self._gaps.is_open):
            self._lose_flow(cause)

    def resume(self, now: Instant, pause: Pause) -> None:
        """Only the wall clock can tell for how long the meter was not read."""
        stopped_at = self.counted_to.utc
        if pause.clock_ahead is None:
            seconds = believable_length(max(stopped_at, self._spans.latest_start), now.utc)
        else:
            seconds = believable_length(stopped_at, now.utc - pause.clock_ahead)
        if pause.is_handover and seconds is not None and self._bridge(now, seconds):
            return
        if not self._outage:
            self._lose_flow(pause.cause)
        assert self._outage
        if seconds is None:
            self._unknown_stop = UnknownStop(self._outage.gap, stopped_at, now.monotonic)
            self._outage = self._outage._replace(unknown_seconds=ASSUMED_STOP)
            self._open_gap(WRONG_CLOCK)
            # Both the spans that were open, and those that the wrong clock opens.
            self._spans.doubt_all(WRONG_CLOCK)
            self.counted_to = now
            self._pass_blind(now)
            self._spans.doubt_all(WRONG_CLOCK)
        else:
            self.counted_to = Instant(now.monotonic - seconds, now.utc - seconds)
            self._pass_blind(now)

    def set_mass(self, mass: float, reason: str, who: str, utc: float) -> AuditEntry:
        return self._recovery.set_mass(self._spec.name, mass, reason, who, utc)

    def correct(self, correction: Correction) -> None:
        self._spans.correct(correction)

    def reset_batch(self, now: Instant, label: str = "", operator: str = "") -> Span:
        """The batch ends at the last flow reading. Return it."""
        last, fault = self._last, self._fault
        if last and last.flow and 0 < 2 * self._interval < now.monotonic - last.at.monotonic:
            self._lose_flow(fault.detail if fault else "A flow reading was overdue.")
        elif self._undecided and fault:
            self._lose_density(fault.detail)
        if self._outage:
            self._pass_blind(now)
        doubt = _RESET_UNSEEN if self._outage else ""
        return self._spans.next_batch(self.counted_to.utc, doubt, label, operator)

    def set_maintenance(self, on: bool, now: Instant) -> None:
        if on != self.in_maintenance:
            self._lose_flow("The meter was in maintenance.")
            # No reading and no count from one side of the switch may reach the other.
            self.in_maintenance, self._newest, self._test_signal = on, now.monotonic, None
            self._checks = FlowChecks(self._spec, self._spans, self._audit, self._checks.frozen)
            if self._counter:
                self._counter.book.start_anew("The meter went into maintenance.")

    def _bridge(self, now: Instant, seconds: float) -> bool:
        """Take the account's last reading as one's own, if it is recent."""
        seen, late_after = self._seen, self._stale_after + LONGEST_HANDOVER
        if self._outage or self._gaps.is_open or not seen.density or seconds > late_after:
            return False
        at = self.counted_to = Instant(now.monotonic - seconds, now.utc - seconds)
        flow = (
            self._spec.corrected_flow(seen.flow, seen.temperature) if self._counter else seen.flow
        )
        self._last = self._seen = replace(seen, at=at, flow=flow, uncertain=False)
        self._is_bridging, self._late_after = True, late_after
        return True

    def _take_settings(self, spec: MeterSpec) -> None:
        self._spec = spec
        self._checks.configure(spec, self._newest)
        self._is_estimated, self.uncertainty = False, None
        self._stale_after = spec.inputs[Role.FLOW].stale_after
        self._late_after = self._stale_after + self._is_bridging * LONGEST_HANDOVER

    def _follow_counter(self, state: CounterState | None, mark: Mark) -> None:
        spec, refuse = self._spec, self._recovery.refuse
        self._counter = FollowedCounter(spec, state, mark, refuse) if spec.counters else None

    @property
    def _cause_of_lateness(self) -> str:
        late = f"No flow reading came within {self._stale_after:g} s."
        return self._fault.detail if self._fault else late

    def _take(self, new: FlowReading) -> None:
        late_after = self._stale_after if self._fault else self._late_after
        if self._last and new.at.monotonic - self._last.at.monotonic > late_after:
            self._lose_flow(self._cause_of_lateness)
        self._late_after = self._stale_after
        last, self._last = self._last, new
        if last is None:
            self._regain_flow(new)
        else:
            # The longest recent one, because a late reply is followed by an early one.
            self._interval = max(new.at.monotonic - last.at.monotonic, 0.9 * self._interval)
            if self._gaps.is_open:
                self._count_volume(last, new)
            elif new.density and last.density:
                self._count_mass(last, new, last.uncertain or new.uncertain or bool(self._fault))
            else:
                self._undecided.append(last)
                self._decide(new)
        if new.density:
            if self._gaps.is_open:
                self._end_gap(new)
            self._seen = new
        else:
            self._seen = replace(self._seen, flow=new.flow, indicated=new.indicated)
            if self._gaps.is_open and self._fault and self._fault.reason is not Reason.WAITING:
                self._open_gap(self._fault.detail)

    def _decide(self, new: FlowReading) -> None:
        """A density that is back within stale_after leaves no gap."""
        readings = self._undecided
        if new.density:
            liquid = Liquid(new.density, new.temperature).mean_with(self._last_liquid())
            filled = [r if r.density else replace(r, **liquid._asdict()) for r in readings]
            self._undecided = []
            for first, second in pairwise([*filled, new]):
                self._count_mass(first, second, uncertain=True)
        elif (
            new.at.monotonic - readings[0].at.monotonic > self._stale_after
            or len(readings) > _MOST_UNDECIDED
        ):
            self._lose_density(self._fault.detail if self._fault else "There was no density.")

    def _count_mass(self, first: FlowReading, last: FlowReading, uncertain: bool) -> None:
        since, doubted = self.counted_to, bool(self._checks.doubt) or self._is_disputed
        seconds = self._move_on(first, last)
        if self._counter and self._counter.alone:
            increment = weigh_step(
                self._step(self._counter.alone, last), first, last, uncertain or doubted
            )
        else:
            increment = integrate(first, last, seconds, uncertain or doubted)
        if self.uncertainty is not None:
            rated = abs(last.flow) * last.density * seconds / 3600
            increment = increment._replace(rated_mass=rated, uncertainty=rated * self.uncertainty)
        if self._is_estimated:
            increment = increment._replace(estimated_volume=increment.volume)
        if doubted:
            increment = increment._replace(doubted_time=seconds)
        elif not uncertain:
            self._checks.good_mass += increment.mass
        self._spans.add(increment, since, self.counted_to)

    def _count_volume(self, first: FlowReading, last: FlowReading) -> None:
        since, seconds = self.counted_to, self._move_on(first, last)
        if self._counter and self._counter.alone:
            step = self._step(self._counter.alone, last)
            passed = max(step, 0.0), max(-step, 0.0)
        else:
            passed = volumes(first.flow, last.flow, seconds)
        doubted = bool(self._checks.doubt) or self._is_disputed
        increment = unweighed(
            *passed, seconds, self._likely_density, is_gas=self._saw_gas, doubted=doubted
        )
        self._spans.add(increment, since, self.counted_to)

    def _step(self, tally: Tally, to: FlowReading) -> float:
        return tally.book(to.position) * self._spec.correction(tally.likeliest_rate, to.temperature)

    def _move_on(self, first: FlowReading, last: FlowReading) -> float:
        """Return the seconds up to `last` that are not booked yet."""
        seconds = last.at.monotonic - self.counted_to.monotonic
        if seconds <= 0.0:
            return 0.0
        self.counted_to = last.at
        if self._counter and (comparison := self._counter.comparison):
            forward, reverse = volumes(first.indicated, last.indicated, seconds)
            cut_off = not (first.flow or last.flow)
            comparison.add_flow(forward, reverse, seconds, last.indicated, cut_off=cut_off)
        return seconds

    def _count_test_signal(self, new: FlowReading) -> None:
        last, self._test_signal = self._test_signal, new
        if last and (seconds := new.at.monotonic - last.at.monotonic) <= self._stale_after:
            flow = mean_forward(last.flow * last.density, new.flow * new.density)
            increment = Totals(maintenance_mass=flow * seconds / 3600)
            self._spans.add(increment, self.counted_to, self.counted_to)

    def _lose_density(self, cause: str) -> None:
        self._open_gap(cause)
        readings, self._undecided = self._undecided, []
        for first, second in pairwise([*readings, self._last] if self._last else []):
            self._count_volume(first, second)

    def _lose_flow(self, cause: str) -> None:
        self._lose_density(cause)
        self._last, tally = None, self._counter and self._counter.alone
        self._outage = self._outage or Outage(
            self.counted_to.utc,
            self.totals.unmeasured_time,
            self._gaps.latest.key,
            self._spans.batch.start,
            self._seen.indicated,
            self._last_liquid(),
            standstill=tally.standstill if tally else 0.0,
        )

    def _pass_blind(self, now: Instant) -> None:
        seconds = now.monotonic - self.counted_to.monotonic
        if seconds >= 0:
            since, self.counted_to = self.counted_to, now
            guess = abs(self._seen.flow) * self._likely_density * seconds / 3600
            increment = Totals(unmeasured_time=seconds, missed_time=seconds, suspect_mass=guess)
            self._spans.add(increment, since, now, seen=False)

    def _regain_flow(self, new: FlowReading) -> None:
        if self._counter:
            self._counter.regain_flow(new.position)
        if not self._outage:
            self.counted_to = new.at
            return
        self._pass_blind(new.at)
        seconds = self.totals.unmeasured_time - self._outage.unmeasured_before
        outage = self._outage._replace(seconds=seconds, flow_after=new.indicated)
        self._outage = None
        if (rise := abs(new.flow) - abs(self._seen.flow)) > 0:
            guess = Totals(suspect_mass=rise * self._likely_density * seconds / 3600)
            self._spans.add_past(guess, outage.start, seconds, outage.batch, new.at.utc)
        if self._counter:
            self._counter.book.flow_is_back(outage, saw_gas=self._saw_gas)

    def _end_gap(self, new: FlowReading) -> None:
        gap = self._gaps.close(self.counted_to.utc, self.totals)
        self._saw_gas = False
        self._audit("gap", f"{gap.seconds:.1f} s were not measured. {gap.cause}")
        liquid = Liquid(new.density, new.temperature).mean_with(self._last_liquid())
        self._recovery.weigh_volume(gap.key, liquid)
        self._book_outages(new)

    def _book_outages(self, latest: FlowReading) -> None:
        if self._counter and self._counter.book.outages and latest.density:
            for outage in self._counter.book.take_ready(Liquid(latest.density, latest.temperature)):
                self._recovery.book_outage(outage, self._spec, self.counted_to.utc)

    def _last_liquid(self) -> Liquid | None:
        seen = self._seen
        return Liquid(seen.density, seen.temperature) if seen.density else None

    @property
    def _likely_density(self) -> float:
        return self._seen.density or self._spec.density_range[1]

    def _open_gap(self, cause: str) -> None:
        needed = [outage.gap for outage in self._counter.book.outages] if self._counter else []
        needed += [self._unknown_stop.gap] if self._unknown_stop else []
        self._gaps.open(self.counted_to.utc, self.totals, cause, needed)

    def _audit(self, event: str, detail: str) -> None:
        self.records.append(AuditEntry(self.counted_to.utc, event, self._spec.name, detail))


def _is_waiting(flow: Value, density: Value) -> bool:
    return Reason.WAITING in (flow.reason, density.reason)
