"""Learns from a device's own volume counter what passed while its flow went unread.

An outage goes through three stages, and is booked only after the last:
1. It is measured, once the counter's readings after it are borne out.
2. It is believed, once the counter agrees with the flow. Mostly it did so long before.
3. It gets the density that follows it.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from gateway.core.specs import CounterSpec
from gateway.core.totals.amounts import Liquid
from gateway.core.totals.comparison import TOLERANCE, Comparison, Finding, Moment, Verdict
from gateway.core.totals.gaps import GapKey

# A recovered volume must be this many times its possible error.
_LEAST_CLARITY = 4
# The share by which the flow's integral may differ from a counter that agrees with it.
_USUAL_DIFFERENCE = 0.01
# A counter that is this near to its end, as a share of its range, has wrapped and was not reset.
SURELY_WRAPPED = 0.001
POINT_CHANGED = "The counter's point was changed in the file."
_MOST_OUTAGES = 100
# In seconds. A backup counter takes over only after this long, because the first counter can still
# tell what passed in an outage if it comes back.
BACKUP_AFTER = 60.0


class Outage(NamedTuple):
    """A time in which the flow was not read."""

    start: float
    unmeasured_before: float
    gap: GapKey
    batch: float
    """The start of the batch that was open when it began."""
    flow_before: float
    before: Liquid | None
    seconds: float = 0.0
    unknown_seconds: float = 0.0
    """It may have lasted this much longer, because the clock could not tell."""
    flow_after: float = 0.0
    after: Liquid | None = None
    volume: float | None = None
    evidence: str = ""
    believed: bool = False
    standstill: float = 0.0
    """For so many seconds before it, a counter alone may have shown an old reading."""


class CounterState(NamedTuple):
    """What seldom changes."""

    source: str
    verdict: Verdict = Verdict.UNPROVEN
    has_mark: bool = False
    outages: tuple[Outage, ...] = ()


class Mark(NamedTuple):
    """The reading that the next outage is measured from, and how the counter moves."""

    reading: float = 0.0
    passed_since: float = 0.0
    """What the totals hold of the flow since then, so that it is never booked again."""
    update_interval: float = 0.0
    step: float = 0.0
    is_exact: float = 0.0
    """1 if the totals are the counter's steps. The volume and the mark are then saved unrounded."""


class OutageBook:
    """The outages that wait to be booked, and the reading that they are measured from."""

    def __init__(self, state: CounterState, mark: Mark, refuse: Callable[[str], None]) -> None:
        """`refuse` is told why an outage gets nothing."""
        self.outages = state.outages
        self._refuse = refuse
        self._marked = mark.reading if state.has_mark else None

    def flow_is_back(self, outage: Outage, *, saw_gas: bool) -> None:
        if saw_gas:
            self._marked = None
            self._refuse(_GAS)
        elif self._marked is not None:
            self.outages = _bounded((*self.outages, outage))

    def start_anew(self, why: str) -> None:
        """It may be another counter from now on."""
        self.give_up(why, lambda outage: not outage.believed)

    def see_gas(self) -> None:
        self.give_up(_GAS, lambda outage: not outage.after)

    def take_ready(self, liquid: Liquid) -> list[Outage]:
        """Give the outages their density, and hand over those that can be booked."""
        self._change(lambda outage: outage if outage.after else outage._replace(after=liquid))
        ready = [outage for outage in self.outages if outage.believed]
        if ready:
            self.outages = tuple(outage for outage in self.outages if not outage.believed)
        return ready

    def give_up(self, why: str, also: Callable[[Outage], bool] = lambda _: False) -> None:
        """Forget the mark, and so the outages that are not measured yet."""
        kept = tuple(o for o in self.outages if o.volume is not None and not also(o))
        if len(kept) < len(self.outages):
            self._refuse(why)
        self.outages, self._marked = kept, None

    def _change(self, change: Callable[[Outage], Outage]) -> None:
        self.outages = tuple(map(change, self.outages))

    @property
    def _is_waiting(self) -> bool:
        return bool(self.outages) and self.outages[-1].volume is None

    def _evidence(self, reading: float) -> str:
        return f"The device's counter went from {self._marked:.10g} to {reading:.10g} m3"

    def _take_unmeasured(self) -> tuple[Outage, ...]:
        measured = tuple(outage for outage in self.outages if outage.volume is not None)
        outages, self.outages = self.outages[len(measured) :], measured
        return outages

    def _share(
        self, volume: float, outages: tuple[Outage, ...], evidence: str, *, believed: bool
    ) -> None:
        """Outages that follow closely on one another share what the counter gained, by time."""
        weights = [outage.seconds + outage.unknown_seconds for outage in outages]
        self.outages += tuple(
            outage._replace(
                volume=volume * weight / sum(weights),
                evidence=f"{evidence}, of which {volume:.6g} m3 were not counted yet.",
                believed=believed,
            )
            for outage, weight in zip(outages, weights, strict=True)
            if weight
        )


class Counter(OutageBook):
    """Beside a volume flow."""

    def __init__(
        self,
        spec: CounterSpec,
        max_flow: float,
        state: CounterState,
        mark: Mark,
        refuse: Callable[[str], None],
    ) -> None:
        super().__init__(state, mark, refuse)
        self.comparison = Comparison(spec, max_flow, state.verdict)
        self.comparison.update_interval, self.comparison.last_step = mark.update_interval, mark.step
        self._max_flow = max_flow
        self._passed_at_mark = -mark.passed_since
        if state.source != spec.source:
            self.start_anew(POINT_CHANGED)

    @property
    def state(self) -> CounterState:
        comparison, has_mark = self.comparison, self._marked is not None
        return CounterState(comparison.spec.source, comparison.verdict, has_mark, self.outages)

    @property
    def mark(self) -> Mark:
        comparison = self.comparison
        # Rounded up, so that they seldom change and cost nothing to save.
        interval = float(math.ceil(comparison.update_interval))
        step = comparison.last_step and 2.0 ** math.ceil(math.log2(comparison.last_step))
        return Mark(self._marked or 0.0, comparison.passed - self._passed_at_mark, interval, step)

    def flow_is_back(self, outage: Outage, *, saw_gas: bool) -> None:
        self.comparison.interrupt()
        if self.comparison.verdict is Verdict.DISAGREES and not saw_gas:
            self._refuse(_DISAGREES)
        else:
            super().flow_is_back(outage, saw_gas=saw_gas)

    def start_anew(self, why: str) -> None:
        """The counter must earn its trust again."""
        super().start_anew(why)
        self.comparison = Comparison(self.comparison.spec, self._max_flow, Verdict.UNPROVEN)
        self._passed_at_mark = 0.0

    def read(self, reading: float, ahead: float, now: Moment) -> None:
        comparison = self.comparison
        finding = comparison.read(reading, ahead, now)
        # A meter that is still starting up may show zero.
        blank = reading == 0 and bool(self._marked)
        # A mark is replaced only by a reading that has lasted. The first mark may be set sooner.
        first = self._marked is None and reading != 0
        believable = comparison.is_repeated if first else comparison.is_borne_out
        if comparison.verdict is Verdict.DISAGREES:
            self.give_up(_DISAGREES, lambda outage: not outage.believed)
        elif finding is Finding.JUMPED:
            self.give_up("The device's counter jumped just after the gap.")
        elif finding is not Finding.NOTHING and believable and not blank:
            is_fresh = finding is Finding.FRESH
            if self._is_waiting and is_fresh:
                self._measure(reading)
            # A counter that is stuck catches up later, on flow that the totals hold already.
            may_catch_up = reading == self._marked and comparison.may_be_stuck
            if is_fresh or not (self._is_waiting or may_catch_up):
                self._marked, self._passed_at_mark = reading, comparison.passed_at_reading()
        if self.outages and comparison.verdict is Verdict.AGREES:
            self._change(
                lambda o: o if o.volume is None or o.believed else o._replace(believed=True)
            )

    def _measure(self, reading: float) -> None:
        assert self._marked is not None
        outages, evidence = self._take_unmeasured(), self._evidence(reading)
        volume, fault = self._missed(self._marked, reading, outages)
        if fault:
            self._refuse(f"{evidence}, {fault}.")
        elif volume:
            self._share(volume, outages, evidence, believed=False)

    def _missed(self, old: float, new: float, outages: tuple[Outage, ...]) -> tuple[float, str]:
        """What the counter saw and the totals lack; or why that cannot be told."""
        spec, creep = self.comparison.spec, self.comparison.creep
        integrated = self.comparison.passed_at_reading() - self._passed_at_mark
        error = spec.step_at(new) + _USUAL_DIFFERENCE * abs(integrated)
        hours = sum(o.seconds + o.unknown_seconds for o in outages) / 3600
        most = 2 * self._max_flow * hours
        if any(min(o.flow_before, o.flow_after) < -creep for o in outages):
            return 0.0, "but the flow was reversed, which it may have counted as forward"
        low, high = (
            sum(pick(max(o.flow_before, 0), max(o.flow_after, 0)) * o.seconds for o in outages)
            / 3600
            for pick in (min, max)
        )
        volume = new - old - integrated
        if rollover := spec.rollover:
            wraps = math.ceil((old - new + max(integrated - rollover / 2, 0)) / rollover)
            volume += wraps * rollover
            if volume + rollover <= most:
                return 0.0, "and may have rolled over unseen, because it is small for so long a gap"
            as_expected = (1 - TOLERANCE) * low - error <= volume <= (1 + TOLERANCE) * high + error
            if wraps and volume <= most and not (most < SURELY_WRAPPED * rollover or as_expected):
                return 0.0, "and may have been reset instead of rolling over"
        if volume > most or (new < old and not rollover):
            return 0.0, "which no flow in that time explains"
        if volume < _LEAST_CLARITY * error:
            expected = high > creep * hours or volume > 0
            return 0.0, "which is too little to tell the gap's volume from" if expected else ""
        return volume, ""


_GAS = "The line held gas."
_DISAGREES = "The device's counter disagrees with its flow."


def _bounded(outages: tuple[Outage, ...]) -> tuple[Outage, ...]:
    """If there are too many, join the first two that are at the same stage."""
    if len(outages) > _MOST_OUTAGES:
        for place, (first, second) in enumerate(pairwise(outages)):
            if (first.volume is None, first.believed) == (second.volume is None, second.believed):
                joined = first._replace(
                    seconds=first.seconds + second.seconds,
                    volume=first.volume and first.volume + (second.volume or 0.0),
                )
                return (*outages[:place], joined, *outages[place + 2 :])
    return outages
