"""Follows a volume counter from reading to reading: what it gains, and how fast.

A series is a run of readings between which no volume can be missing. An outage or a jump ends it.
What passed between two series is for `totals/tally.py` to find out.
"""

import math
from collections import deque

from gateway.core.reasons import Reason
from gateway.core.specs import CounterSpec
from gateway.core.values import GOOD, Value

# In seconds. A reading that has lasted this long is no glitch. A counter may also be this late.
LASTING = 10.0
# In seconds. This is assumed between a counter's updates until two of its steps have been seen.
SLOWEST_UPDATE = 1800.0
READINGS_TO_CONFIRM = 3
# A wild number makes two jumps, there and back. So many in a row show a wrong setting or a fault.
_TOO_MANY_JUMPS = 4
# The rate is a mean over the shorter time, or up to the longer one until it holds enough counts.
_WINDOW, _LONGEST_WINDOW, _ENOUGH_COUNTS = 10.0, 60.0, 100
# Over less time than this, the moment of a poll or of an update would matter too much.
_SHORTEST_WINDOW = 3.0
# The flow has stopped when this many steps in a row have failed to come.
_MISSED_STEPS = 3
# A counter that has not moved yet shows no flow once that must be below this share of max_flow.
_NEXT_TO_NOTHING = 0.01
_NOT_UPDATED = "The counter has not been updated since the maintenance. Wait for its next update."


def is_lasting(readings: int, seconds: float) -> bool:
    """Whether a counter has behaved in one way for long enough to be believed."""
    return readings >= READINGS_TO_CONFIRM and seconds >= LASTING


class Odometer:
    """Volumes are in m³ as the device indicates them, and times are monotonic seconds."""

    __slots__ = (
        "_began", "_falls", "_forgot_at", "_held", "_held_at", "_in_doubt", "_is_known", "_jumping",
        "_jumps", "_last_step", "_least_step", "_moves", "_old_until", "_period", "_read_at",
        "_top_speed", "_unknown", "accepted_at", "direction", "first_reading", "has_moved",
        "least_spacing", "moved_at", "position", "rate", "reading", "readings", "series", "spacing",
        "spec", "stale_after", "stood", "stood_in_doubt",
    )  # fmt: skip

    def __init__(self, point: str, spec: CounterSpec) -> None:
        self.spec = spec
        self.series = self.readings = self._falls = self._jumps = 0
        self.reading = self.first_reading = math.nan
        self.position = 0.0
        """The sum of its steps."""
        self.rate = self.spacing = 0.0
        """In m³/h; and the usual time between its steps at that rate."""
        self.least_spacing = self._least_step = math.inf
        """It updates at least this often, and in steps no larger than this."""
        self.stood: float | None = None
        """If the series began with a jump, for how long the counter had not moved before."""
        self.stood_in_doubt = self._in_doubt = 0.0
        """For how much of that time its readings were Uncertain."""
        self.has_moved = self._is_known = False
        self.accepted_at = self._read_at = self.moved_at = self._began = self._forgot_at = -math.inf
        self._old_until = -math.inf
        """After maintenance, an unchanged reading may be an old one until then."""
        self._held = self._held_at = self._last_step = self._top_speed = self.stale_after = 0.0
        self.direction, self._period = 1.0, 0.0
        self._moves: deque[tuple[float, float]] = deque()
        self._unknown = (
            f"The rate is not known until {point} has stepped for a few seconds, or has stood "
            "still for long enough. The totals count every step meanwhile."
        )
        self._jumping = (
            f"{point} keeps jumping by more than twice max_flow allows. Check max_flow, k_factor, "
            "and the point's type, unit and byte_order."
        )

    def configure(self, max_flow: float, stale_after: float) -> None:
        self._top_speed, self.stale_after = 2 * max_flow / 3600, stale_after

    @property
    def is_borne_out(self) -> bool:
        return is_lasting(self.readings, self.accepted_at - self._began) and not self._held

    @property
    def likeliest_rate(self) -> float:
        """Of its last step, for a factor that depends on the flow. After a stop, `rate` lags."""
        moves = self._moves
        if len(moves) > 1 and (seconds := moves[-1][0] - moves[0][0]) > 0:
            return (moves[-1][1] - moves[0][1]) * 3600 / seconds
        return self.direction * self._last_step * 3600 / self.least_spacing or self.rate

    @property
    def standstill(self) -> float:
        """For how long it may have been stuck. A longer one that was Good shows a stopped line."""
        return min(self.accepted_at - self.moved_at, SLOWEST_UPDATE + self._in_doubt)

    @property
    def window(self) -> tuple[float, float] | None:
        """The volume and the seconds that the rate was last worked out from."""
        if len(self._moves) < 2:
            return None
        (start, before), (end, after) = self._moves[0], self._moves[-1]
        # Just after a stop, the rate rises from zero and must not overshoot.
        return after - before, max(end - start, _SHORTEST_WINDOW * self._is_known)

    @property
    def resolution(self) -> float:
        """As a share of the rate: one count, or one poll if the counts are rarer than polls."""
        volume, seconds = self.window or (0.0, 0.0)
        if not (volume and seconds):
            return 1.0 if self.rate else 0.0
        return min(self.spec.step_at(self.reading) / abs(volume), self._period / seconds, 1.0)

    def position_at(self, moment: float, likely_rate: float) -> float:
        """With what has passed since its last step, at its own rate if that is known."""
        rate, most = (self.rate, self.spacing) if self._is_known else (likely_rate, self._lateness)
        return self.position + rate * min(moment - self.moved_at, most) / 3600

    def forget_rate(self, now: float) -> None:
        self._is_known, self._forgot_at = False, now
        self._moves.clear()

    def start_anew(self) -> None:
        """End the series. If it was moving, its next update may still hold volume from before."""
        if self.rate:
            self._old_until = self.moved_at + _MISSED_STEPS * self._usual_spacing
        self._read_at, self.rate = -math.inf, 0.0

    def read(self, sample: Value) -> Value | None:
        """Return the rate, in m³/h. None for a wild reading, which is passed over once."""
        if sample.number is None:
            return sample
        reading, now = self.spec.volume(sample.number), sample.at.monotonic
        seconds, self._read_at = now - self._read_at, now
        self._period = seconds
        if seconds > self.stale_after:
            if now < self._old_until and reading == self.reading:
                self._read_at = -math.inf
                return Value(None, sample.at, Reason.WAITING, _NOT_UPDATED)
            self._begin_series(reading, now, None)
        elif not self._follow(reading, now, seconds):
            return None
        elif sample.reason is not GOOD:
            self._in_doubt += seconds
        if self._is_known:
            self._jumps = 0
        elif self._jumps >= _TOO_MANY_JUMPS:
            return Value(None, sample.at, Reason.FLOW_IMPLAUSIBLE, self._jumping)
        if self._is_known or sample.reason is not GOOD:
            return Value(self.rate, sample.at, sample.reason, sample.detail)
        return Value(self.rate, sample.at, Reason.RATE_UNKNOWN, self._unknown)

    def _follow(self, reading: float, now: float, seconds: float) -> bool:
        """A step that is large, or changes direction, counts only when later readings agree."""
        step, held, count = reading - self.reading, self._held, self.spec.step_at(reading)
        if rollover := self.spec.rollover:
            step = math.remainder(step, rollover)
        # Half a count more, since a count in m³ is seldom exact in binary.
        most = self._top_speed * (now - self.accepted_at) + 1.5 * count
        moved_at = self._held_at if held and step == held else now
        if 0 <= step * self.direction <= most:
            self._accept(reading, step, now, moved_at, seconds)
            return True
        is_wild = abs(step) > most + self._top_speed * self._lateness or 0 <= reading < -step
        # A late update comes after a standstill. With none, it cannot have reached its end.
        since_last_move = self._top_speed * (now - self.moved_at + seconds) + 1.5 * count
        is_wild |= 0 <= reading < self.reading and step - reading > since_last_move
        if not held:
            self._held, self._held_at, self._falls = step, now, 1
            return not is_wild
        if is_wild or self._began_too_high(step, held, count):
            self._jump(reading, step, now)
        elif step / held >= 1 and (step > 0 or self.direction < 0):
            self._accept(reading, step, now, moved_at, seconds)
        elif step < held < 0 and self._keeps_falling(now):
            self._accept(reading, step, now, now, seconds)
        elif step == held:
            # It stays below its last value, which may have been too high. Nothing is counted
            # until it has passed that value again.
            self.accepted_at = now
            self._rest(now - self.moved_at, seconds)
        else:
            self._held = step
            if abs(step) > 1.5 * count:
                self._is_known, self.moved_at = False, now
                self._moves.clear()
        return True

    def _keeps_falling(self, now: float) -> bool:
        self._falls += 1
        return is_lasting(self._falls, now - self._held_at)

    def _began_too_high(self, step: float, held: float, count: float) -> bool:
        """Reverse flow would go on falling. One fall soon after an outage shows a wrong start."""
        is_young = self.stood is None and self.accepted_at - self._began < LASTING
        return is_young and held <= step < -1.5 * count

    @property
    def _usual_spacing(self) -> float:
        learned = self.least_spacing if self.least_spacing < math.inf else 0.0
        return max(min(self.spacing, SLOWEST_UPDATE), learned)

    @property
    def _lateness(self) -> float:
        return LASTING if self.least_spacing == math.inf else max(LASTING, self.least_spacing)

    def _accept(
        self, reading: float, step: float, now: float, moved_at: float, seconds: float
    ) -> None:
        self.reading, self.accepted_at, self._held = reading, now, 0.0
        self.readings += 1
        if step:
            self.position += step
            self._move(step, moved_at)
        else:
            self._rest(now - self.moved_at, seconds)

    def _move(self, step: float, now: float) -> None:
        moves, size, spacing = self._moves, abs(step), now - self.moved_at
        if step * self.direction < 0:
            self.direction = -self.direction
            moves.clear()
        self._learn(size, spacing)
        self._in_doubt = 0.0
        self.moved_at, self._last_step, self.has_moved = now, size, True
        moves.append((now, self.position))
        enough = _ENOUGH_COUNTS * self.spec.step_at(self.reading)
        while len(moves) > 2 and (shorter := now - moves[1][0]) >= _WINDOW:
            if shorter < _LONGEST_WINDOW and abs(self.position - moves[1][1]) < enough:
                break
            moves.popleft()
        start = moves[0][0]
        if now > start and (window := self.window):
            self.rate = window[0] * 3600 / window[1]
            self._is_known |= now - start >= _SHORTEST_WINDOW
            self.spacing = max(spacing, (now - start) / (len(moves) - 1))
        elif self._is_known and spacing > 0:
            # The first step after a stop. All that is known is the mean since the last one.
            self.rate, self.spacing = step * 3600 / spacing, spacing * self._least_step / size

    def _learn(self, size: float, spacing: float) -> None:
        if size < self._least_step:
            self._least_step = size
        # A series that began with a jump began with a step.
        if 0 < spacing < self.least_spacing and (self.has_moved or self.stood is not None):
            self.least_spacing = min(spacing, SLOWEST_UPDATE)

    def _rest(self, idle: float, poll_period: float) -> None:
        if self._is_known and not self.rate:
            return
        spacing = max(self._usual_spacing, poll_period)
        stopped_after = _MISSED_STEPS * spacing
        if not self._is_known:
            idle = min(idle, self.accepted_at - self._forgot_at)
            creep = _NEXT_TO_NOTHING * self._top_speed / 2
            stopped_after = max(stopped_after, LASTING, self.spec.step_at(self.reading) / creep)
        if idle >= stopped_after:
            self.rate, self._is_known = 0.0, True
            self._moves.clear()
        elif self._is_known and idle > spacing + poll_period:
            # Any faster, and it would have stepped by now.
            most = self._last_step * 3600 / (idle - poll_period)
            self.rate = math.copysign(min(abs(self.rate), most), self.rate)

    def _jump(self, reading: float, step: float, now: float) -> None:
        moved_at, stayed = self._held_at, step == self._held
        stood = max(moved_at - self.moved_at, 0.0)
        self._jumps += 1
        # It may be a step of a counter that updates seldom.
        may_be_a_step = step > 0 and reading != 0 and stayed
        if may_be_a_step:
            self._learn(step, stood)
        self._begin_series(reading, now, stood)
        if may_be_a_step:
            self.moved_at, self.spacing = moved_at, stood
            self._moves.append((moved_at, self.position))

    def _begin_series(self, reading: float, now: float, stood: float | None) -> None:
        self.series += 1
        self.reading = self.first_reading = reading
        self.readings, self.stood, self.spacing, self._held = 1, stood, 0.0, 0.0
        self.stood_in_doubt, self._in_doubt = self._in_doubt, 0.0
        self.accepted_at = self._began = self.moved_at = now
        self.has_moved = self._is_known = False
        self._moves.clear()
