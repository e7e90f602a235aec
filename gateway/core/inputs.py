"""One input of a meter: its best fresh sample, or else what stands in for one."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from operator import attrgetter

from gateway.core.field import Device
from gateway.core.reasons import Quality, Reason
from gateway.core.specs import InputSpec, device_of
from gateway.core.values import GOOD, Instant, Value

_NO_KNOWN_CAUSE = "A reply is overdue, or the bus is too slow: `rhogate check` shows its load."
# The rank of a number that the meter cannot use: worse than Uncertain, and better than Bad.
# If no point is better, the meter takes it, and says what is wrong with it.
_UNUSABLE = Quality.UNCERTAIN + 0.5
_STARTING = Reason.WAITING, Reason.RATE_UNKNOWN

deadline_of: Callable[["Input"], float] = attrgetter("deadline")


class Input:
    value: Value
    deadline: float
    """The monotonic time at which `value` must be judged again, if no sample comes."""
    point: str
    """The one in use. Empty if none gives a number."""
    trouble: str
    """Cause and remedy if one of its points is not Good, even a backup."""

    __slots__ = (
        "_apart_since", "_devices", "_dispute", "_disputed_at", "_failed_at", "_frozen",
        "_gas_below", "_highest", "_last_usable", "_lowest", "_only_point", "_samples",
        "_usable_point", "deadline", "point", "spec", "times_stale", "trouble", "value",
    )  # fmt: skip

    def __init__(self, spec: InputSpec, devices: Mapping[str, Device], now: Instant) -> None:
        self._samples: dict[str, Value] = {}
        """The latest of each point, in order of preference."""
        self._last_usable: Value | None = None
        self._usable_point = ""
        """Where `_last_usable` came from."""
        self._failed_at: Instant | None = None
        self.value = Value(None, now, Reason.WAITING)
        self._apart_since: float | None = None
        self._dispute, self._disputed_at = "", -math.inf
        self._frozen: dict[str, float] = {}
        """By point of a list, the reading at which it was found frozen."""
        self.times_stale = 0
        self.configure(spec, devices, now)

    def configure(
        self,
        spec: InputSpec,
        devices: Mapping[str, Device],
        now: Instant,
        changed_points: Collection[str] = (),
    ) -> None:
        """Judge the last samples by new settings. Those of changed points are forgotten."""
        kept = {p: v for p, v in self._samples.items() if p not in changed_points}
        low, high = self._lowest, self._highest = spec.usable
        is_wild = self._last_usable and not low <= (self._last_usable.number or 0.0) <= high
        if is_wild or self._usable_point not in kept.keys() & spec.points:
            self._last_usable = self._failed_at = None
        self.spec, self._devices, self._gas_below = spec, devices, spec.gas_below
        self.point = self.trouble = ""
        self._only_point = spec.points[0] if len(spec.points) == 1 else ""
        self._usable_point = self._only_point or self._usable_point
        self._samples = {
            point: kept.get(point)
            or Value(None, now, Reason.WAITING, f"{point} has not been read yet.")
            for point in spec.points
        }
        if spec.points:
            self._judge(now)
        else:
            self.value, self.deadline = Value(spec.fixed, now), math.inf

    def accept(self, point: str, sample: Value) -> None:
        self._samples[point] = sample
        number = sample.number or 0.0
        if sample.reason is GOOD and self._only_point and self._lowest <= number <= self._highest:
            self.value = self._last_usable = sample
            self.point, self.trouble, self._failed_at = point, "", None
            self.deadline = sample.at.monotonic + self.spec.stale_after
        else:
            if point in self._frozen and sample.number is not None:
                self._check_frozen(point, sample)
            self._judge(sample.at)

    def note_frozen(self, readings: Iterable[tuple[str, float]]) -> None:
        """These points of a list are Uncertain from their next reading on, until that changes."""
        self._frozen = dict(readings)

    def _check_frozen(self, point: str, sample: Value) -> None:
        if sample.number == self._frozen[point]:
            detail = f"{point} has not changed for longer than frozen_after. Check the meter."
            self._samples[point] = sample.worsened(Reason.FLOW_FROZEN, detail)
        else:
            del self._frozen[point]

    def expire(self, now: Instant) -> None:
        if now.monotonic >= self.deadline:
            self._judge(now)

    def set_gas_below(self, limit: float, now: Instant) -> None:
        """For a list of pressures, where that limit follows the temperature."""
        if limit != self._gas_below:
            self._gas_below = limit
            self._judge(now)

    @property
    def samples(self) -> Mapping[str, Value]:
        return self._samples

    @property
    def resolution(self) -> float:
        """Of a value that is derived from whole steps: one step, as a share of the value."""
        return 0.0

    @property
    def first_is_starting(self) -> bool:
        return self._samples[self.spec.points[0]].reason in _STARTING

    def _judge(self, now: Instant) -> None:
        self.deadline = min([self._age(point, now) for point in self._samples])
        point, best, trouble, best_rank = "", None, "", math.inf
        good: list[Value] = []
        gas: list[Value] = []
        low, high = self._lowest, self._highest
        for name, sample in self._samples.items():
            rank: float = sample.reason.quality
            if sample.number is not None and not low <= sample.number <= high:
                rank = _UNUSABLE
                trouble = trouble or f"{name} is beyond what this meter can use. Check the sensor."
            elif sample.number is not None and sample.number < self._gas_below:
                rank = _UNUSABLE
                trouble = trouble or f"{name} shows gas or an empty line. Check the transmitter."
                gas += [sample] if sample.reason is GOOD else []
            elif sample.reason is GOOD:
                good.append(sample)
            elif not trouble and sample.reason not in _STARTING:
                trouble = sample.detail
            if rank < best_rank:
                point, best, best_rank = name, sample, rank
        assert best
        self.point, self.trouble = "" if best.number is None else point, trouble
        if best.number is not None:
            self.value = self._compared(best, good and good + gas)
            if low <= best.number <= high:
                self._last_usable, self._usable_point, self._failed_at = self.value, point, None
            else:
                # A sensor that breaks may give a wild number before it reports its failure.
                self._failed_at = self._failed_at or now
        elif best.reason is Reason.WAITING:
            self.value = best
        else:
            self._stand_in(best, now)

    def _compared(self, best: Value, good: list[Value]) -> Value:
        """It is Uncertain if no other Good point bears it out. Of three, one may be wrong."""
        agreeing = [self.spec.agree(best.number or 0.0, other.number or 0.0) for other in good[1:]]
        if not agreeing:
            # A disagreement is not over just because one of the points drops out for a moment.
            if max(best.at.monotonic - self._disputed_at, 0) < self.spec.agree_after:
                return best.worsened(Reason.INPUTS_DISAGREE, self._dispute)
            return best
        if all(agreeing):
            self._apart_since, self._disputed_at = None, -math.inf
            return best
        names = " and ".join(name for name, s in self._samples.items() if s.reason is GOOD)
        detail = f"{names} are further apart than agree_within. Check each transmitter."
        # They are read one after the other, so a quick change parts them until all are read again.
        times = [sample.at.monotonic for sample in good]
        if self._apart_since is None:
            self._apart_since = max(times)
        if min(times) <= self._apart_since + self._agree_after:
            return best
        self.trouble = self.trouble or detail
        if any(agreeing):
            return best
        self._dispute, self._disputed_at = detail, max(times)
        return best.worsened(Reason.INPUTS_DISAGREE, detail)

    @property
    def _agree_after(self) -> float:
        return self.spec.agree_after

    def _age(self, point: str, now: Instant) -> float:
        """Make a stale sample Bad. Return when to look at it again."""
        sample, stale_after = self._samples[point], self.spec.stale_after_of(point)
        silent = sample.reason is Reason.NO_COMMUNICATION
        if not silent and now.monotonic < sample.at.monotonic + stale_after:
            return sample.at.monotonic + stale_after
        cause = self._devices[device_of(point)].error or _NO_KNOWN_CAUSE
        detail = f"No reading of {point} within {stale_after:g} s. {cause}"
        since = sample.at if silent else now
        self.times_stale += sample.number is not None
        self._samples[point] = Value(None, since, Reason.NO_COMMUNICATION, detail)
        # A later poll may tell the cause. All silent points wait for the same whole second,
        # so that the gateway wakes only once for them.
        return math.floor(now.monotonic) + 2

    def _stand_in(self, failure: Value, now: Instant) -> None:
        before, self.value = self.value, failure
        failed_at = self._failed_at = self._failed_at or now
        hold_until = failed_at.monotonic + self.spec.hold_for
        if self._last_usable and now.monotonic < hold_until:
            detail = f"The last usable value is held. {failure.detail}"
            self.value = replace(self._last_usable, reason=Reason.INPUT_HELD, detail=detail)
            self.deadline = min(self.deadline, hold_until)
        elif self.spec.substitute is not None:
            since = before.at if before.reason is Reason.INPUT_SUBSTITUTED else now
            detail = f"The substitute value is in use. {failure.detail}"
            self.value = Value(self.spec.substitute, since, Reason.INPUT_SUBSTITUTED, detail)
