"""Holds a meter's flow against its own volume counter, all the time.

A counter moves in steps, and only now and then. The two are therefore compared from one step to
the next, and what one of them is ahead is carried on. It must exceed all that the counter's step,
its update interval and the flow's damping can explain before it counts.
"""

import math
from collections import deque
from dataclasses import dataclass
from enum import Enum
from typing import Final

from gateway.core.odometer import READINGS_TO_CONFIRM, SLOWEST_UPDATE, is_lasting
from gateway.core.specs import CounterSpec

TOLERANCE = 0.05
# Seconds. A device's damping may delay its flow this much behind its counter.
DAMPING = 10.0
# Devices stop their counters at a low flow that they still show. This is a share of max_flow.
_CREEP = 0.005
_UPDATES_REMEMBERED = 8
_READINGS_TO_AGREE, _READINGS_TO_AGREE_AGAIN = 5, 30


class Verdict(Enum):
    UNPROVEN = "unproven"
    AGREES = "agrees"
    DISAGREES = "disagrees"


@dataclass(slots=True)
class Moment:
    """A time, and the mass that had been counted as Good by then."""

    monotonic: Final[float]
    good_mass: Final[float]


class Finding(Enum):
    """What one reading of the counter means."""

    NOTHING = "it cannot be used yet"
    BEHIND = "it has not moved, and may be behind the flow"
    FRESH = "it holds all that has flowed"
    JUMPED = "the counter was reset, set or replaced"


@dataclass(slots=True)
class _Lead:
    """The volume by which one side is ahead, beyond the tolerance."""

    since: Moment
    stand: "_Stand | None" = None
    """The counter's reading then."""
    volume: float = 0.0
    peak_flow: float = 0.0


@dataclass(slots=True)
class _Stand:
    """The counter's present reading, and the flow since it first showed it."""

    reading: float
    at: float
    passed: float
    peak_flow: float
    spacing: float | None = None
    """The time since the reading before. None for a first reading, whose age is not known."""
    reverse: float = 0.0
    flowing: float = 0.0
    """The seconds with more than a creeping flow."""
    resting: float = 0.0
    """The seconds since there last was such a flow."""
    always_read: bool = True
    disputed: bool = False


@dataclass(slots=True)
class _Series:
    """The readings since the counter last jumped, or the flow was last interrupted."""

    began: float
    latest: Moment
    readings: int = 1
    strays: int = 0
    """How many readings in a row have not fitted the flow."""
    first_stray_at: float = 0.0

    @property
    def is_borne_out(self) -> bool:
        return is_lasting(self.readings, self.latest.monotonic - self.began)


@dataclass(slots=True)
class _Trial:
    """The volumes on both sides, summed until they can be judged."""

    counted: float = 0.0
    passed: float = 0.0
    readings: int = 0


class Comparison:
    """Volumes are in m³ as the device indicates them, and times are monotonic seconds."""

    def __init__(self, spec: CounterSpec, max_flow: float, verdict: Verdict) -> None:
        self.spec = spec
        self.creep = _CREEP * max_flow
        self.verdict = verdict
        self.doubtful_since: Moment | None = None
        """When the disagreement began. None if that was before a restart."""
        self.update_interval = 0.0
        """The counter's; 0 until it is known."""
        self.last_step = 0.0
        self.passed = 0.0
        """The flow's integral, forward plus reverse."""
        self._updates: deque[float] = deque(maxlen=_UPDATES_REMEMBERED)
        self._flow = self._flow_interval = 0.0
        self._interrupted = self._may_start_again = True
        never = Moment(0.0, 0.0)
        self._stand = _Stand(math.nan, 0.0, 0.0, 0.0)
        self._series = _Series(0.0, never)
        self._trial = _Trial()
        self._flow_lead, self._counter_lead = _Lead(never), _Lead(never)
        self._flow_lead_at_step = 0.0
        self._dispute_began: _Stand | None = None

    @property
    def is_borne_out(self) -> bool:
        """Whether the readings have followed the flow for long enough to be believed."""
        return self._series.is_borne_out

    @property
    def is_repeated(self) -> bool:
        return self._series.readings >= READINGS_TO_CONFIRM

    @property
    def may_be_stuck(self) -> bool:
        """It has only just stopped, in forward flow. After longer, the flow is too small for it."""
        stand = self._stand
        return not (stand.resting or stand.reverse) and stand.flowing <= 2 * self._settling_time

    @property
    def disagrees_now(self) -> bool:
        """While both show a stopped line, the flow of zero is not in doubt."""
        if self.verdict is not Verdict.DISAGREES:
            return False
        stand = self._stand
        stopped = stand.resting >= max(self._settling_time, 2 * (stand.spacing or 0.0))
        return bool(self._series.strays) or not stopped

    @property
    def confirms_flow(self) -> bool:
        """Whether the counter has kept up with the flow, as far as it is known to update."""
        seconds = DAMPING + 1.25 * self.update_interval + self._flow_interval
        due = self._step_size + self._flow * seconds / 3600
        return self.passed - self._stand.passed <= (1 + TOLERANCE) * due

    def passed_at_reading(self) -> float:
        """Where `passed` stood when the counter's reading was true."""
        return max(self._stand.passed, self.passed - self._backlog(self._stand.peak_flow))

    def end_dispute(self) -> str:
        """What both sides have counted meanwhile, for the record."""
        began, self._dispute_began = self._dispute_began, None
        if not began:
            return ""
        counter = f"the counter went from {began.reading:.10g} to {self._stand.reading:.10g} m3"
        flow = f"the flow added up to {self.passed - began.passed:.6g} m3"
        return f"Meanwhile {counter}, and {flow}. Only the flow was booked."

    def interrupt(self) -> None:
        """The flow was not read, so the counter's next step is compared with nothing."""
        self._interrupted = self._may_start_again = True

    def miss_reading(self) -> None:
        """The counter was not read, which says nothing about how often it updates."""
        self._stand.always_read = False

    def add_flow(
        self, forward: float, reverse: float, seconds: float, flow: float, *, cut_off: bool
    ) -> None:
        """`cut_off` is whether the gateway takes this flow for zero."""
        stand, lead = self._stand, self._flow_lead
        self.passed += forward + reverse
        self._flow_interval, self._flow = seconds, abs(flow)
        stand.reverse += reverse
        stand.peak_flow = max(stand.peak_flow, self._flow)
        creep = self.creep * seconds / 3600
        if cut_off:
            creep += forward + reverse
        if forward + reverse > creep:
            stand.flowing += seconds
            stand.resting = 0.0
        else:
            stand.resting += seconds
        gain = (1 - TOLERANCE) * forward - (1 + TOLERANCE) * reverse - creep
        lead.volume = max(lead.volume + gain, 0.0)

    def read(self, reading: float, ahead: float, now: Moment) -> Finding:
        """`ahead` is what has flowed since the last `add_flow`."""
        passed, stand, series = self.passed + ahead, self._stand, self._series
        if self._interrupted:
            self._resume(reading, passed, now)
            return Finding.NOTHING
        advance = reading - stand.reading
        if self.spec.rollover:
            # An integer counter is taken to have gone the shorter way round.
            advance = math.remainder(advance, self.spec.rollover)
        if advance and (reading == 0 or not self._is_explained(advance, passed, now)):
            return self._stray(reading, advance, passed, now)
        series.strays, series.latest = 0, now
        series.readings += 1
        self._trial.readings += not stand.resting
        if advance:
            self._take_step(reading, advance, passed, now)
            return Finding.FRESH
        self._check_lead(self._flow_lead, now)
        if stand.resting >= self._settling_time:
            if self.verdict is Verdict.DISAGREES:
                self.doubtful_since = now
            return Finding.FRESH
        # A first reading is of unknown age, which matters unless the line stands still.
        return Finding.BEHIND if stand.spacing is not None or not stand.flowing else Finding.NOTHING

    @property
    def _update_allowance(self) -> float:
        return 1.25 * self.update_interval or SLOWEST_UPDATE

    @property
    def _settling_time(self) -> float:
        return DAMPING + self._update_allowance

    @property
    def _step_size(self) -> float:
        # A register in litres may still move a whole m³ at a time.
        return max(self.last_step, self.spec.step_at(self._stand.reading))

    def _backlog(self, flow: float) -> float:
        return self._step_size + flow * self._update_allowance / 3600

    def _allowance(self, flow: float) -> float:
        flow = max(flow, self.creep)
        return self._backlog(flow) + flow * (DAMPING + self._flow_interval) / 3600

    def _is_explained(self, advance: float, passed: float, now: Moment) -> bool:
        stand = self._stand
        # Reverse flow may be added to the counter, taken off it, or left out.
        volume = passed - stand.passed if advance > 0 else stand.reverse
        creep = self.creep * (now.monotonic - stand.at) / 3600
        return abs(advance) <= (1 + TOLERANCE) * volume + creep + self._allowance(stand.peak_flow)

    def _resume(self, reading: float, passed: float, now: Moment) -> None:
        """The leads are kept, or a wrong meter that often drops out would never be noticed."""
        self._interrupted = False
        if reading != self._stand.reading:
            self._flow_lead.volume = self._flow_lead_at_step
        if math.isnan(self._stand.reading):
            self._flow_lead, self._counter_lead = _Lead(now), _Lead(now)
        self._begin_series(reading, passed, now)

    def _stray(self, reading: float, advance: float, passed: float, now: Moment) -> Finding:
        """One wild reading is passed over. If it stays, the counter has really jumped."""
        stand, series = self._stand, self._series
        series.strays += 1
        if series.strays == 1:
            series.first_stray_at = now.monotonic
        # Meters show zero while they start up. One that was really reset soon leaves zero.
        was_blank = stand.reading == 0
        if not (was_blank or is_lasting(series.strays, now.monotonic - series.first_stray_at)):
            return Finding.NOTHING
        if reading == 0:
            self._check_lead(self._flow_lead, now)
            return Finding.NOTHING
        confirmed = stand.spacing is not None and series.is_borne_out
        finding = Finding.JUMPED
        if was_blank or (self._may_start_again and not confirmed):
            # It was the earlier reading that was wild.
            finding, self._may_start_again = Finding.NOTHING, was_blank
        elif advance > 0 and not self._is_explained(reading, passed, now):
            self._disagree(series.latest, stand)
        elif self.verdict is Verdict.AGREES:
            self.verdict = Verdict.UNPROVEN
        self._flow_lead, self._counter_lead, self._flow_lead_at_step = _Lead(now), _Lead(now), 0.0
        self._begin_series(reading, passed, now)
        return finding

    def _take_step(self, reading: float, advance: float, passed: float, now: Moment) -> None:
        stand, flow_lead, counter_lead = self._stand, self._flow_lead, self._counter_lead
        volume, seconds = passed - stand.passed, now.monotonic - stand.at
        if stand.spacing is None:
            flow_lead.volume = self._flow_lead_at_step
        else:
            if stand.always_read:
                self._learn(advance, volume, seconds)
            flow_lead.volume = max(flow_lead.volume - max(advance, 0.0), 0.0)
            gain = (1 - TOLERANCE) * advance - volume - self.creep * seconds / 3600
            counter_lead.volume = max(counter_lead.volume + gain, 0.0)
            self._try_to_agree(advance, volume)
        self._check_lead(counter_lead, now)
        self._check_lead(flow_lead, now)
        self._flow_lead_at_step = flow_lead.volume
        self._stand = _Stand(reading, now.monotonic, passed, self._flow, seconds)

    def _learn(self, advance: float, volume: float, seconds: float) -> None:
        """The counter updates at least as often as it steps.

        A step of several counts shows that it did not update while they were flowing.
        """
        interval = min(seconds, self.update_interval or SLOWEST_UPDATE)
        if volume / 2 <= advance <= 2 * volume:
            self.last_step = advance
            if advance > 2.5 * self.spec.step_at(self._stand.reading):
                interval = max(interval, self._stand.flowing)
        self._updates.append(interval)
        self.update_interval = max(self._updates)

    def _try_to_agree(self, advance: float, volume: float) -> None:
        trial, disagreed = self._trial, self.verdict is Verdict.DISAGREES
        trial.counted += advance
        trial.passed += volume
        needed = _READINGS_TO_AGREE_AGAIN if disagreed else _READINGS_TO_AGREE
        if self._stand.disputed or self._stand.reverse > TOLERANCE * volume / 10:
            self._trial = _Trial()
        elif trial.readings >= needed:
            agreed = abs(trial.counted - trial.passed) < TOLERANCE * trial.counted
            if agreed:
                self.verdict = Verdict.AGREES
            if agreed or disagreed or trial.readings > 10 * needed:
                self._trial = _Trial()

    def _check_lead(self, lead: _Lead, now: Moment) -> None:
        if not lead.volume:
            lead.since, lead.stand, lead.peak_flow = now, self._stand, 0.0
            return
        lead.peak_flow = max(lead.peak_flow, self._stand.peak_flow)
        if lead.volume > self._allowance(lead.peak_flow):
            self._disagree(lead.since, lead.stand or self._stand)
            lead.since, lead.stand, lead.volume = now, self._stand, 0.0
            self._flow_lead_at_step = 0.0

    def _disagree(self, since: Moment, stand: _Stand) -> None:
        self.verdict, self.doubtful_since, self._trial = Verdict.DISAGREES, since, _Trial()
        self._stand.disputed = True
        self._dispute_began = self._dispute_began or stand

    def _begin_series(self, reading: float, passed: float, now: Moment) -> None:
        self._series = _Series(now.monotonic, now)
        self._stand = _Stand(reading, now.monotonic, passed, self._flow)
