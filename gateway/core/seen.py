"""Between which values an input was measured, which bounds the error of a stand-in for it."""

import math

from gateway.core.reasons import Reason
from gateway.core.values import Value

STAND_INS = Reason.INPUT_HELD, Reason.INPUT_SUBSTITUTED
_HOUR, _DAY = 3600.0, 86_400.0

Limits = tuple[float, float]


class Seen:
    """Call `take` only when the input leaves the range `low` to `high`, or its reason changes."""

    __slots__ = ("_day_began", "_days", "_measured_for", "_measured_since", "high", "low", "reason")

    def __init__(self) -> None:
        self.low = self.high = math.nan
        self.reason = Reason.WAITING
        self._day_began, self._measured_for = -math.inf, 0.0
        self._measured_since: float | None = None
        self._days: list[Limits] = []
        """The lowest and highest value on each of the last two days on which the input moved."""

    def take(self, value: Value, reach: float, possible: Limits, now: float) -> None:
        if self._measured_since is not None:
            self._measured_for += now - self._measured_since
        number = value.number or 0.0
        self.low, self.high, self.reason = number - reach, number + reach, value.reason
        self._measured_since = None
        # A sensor that fails often passes through impossible numbers first.
        is_possible = value.number is not None and possible[0] <= number <= possible[1]
        if is_possible and value.reason not in STAND_INS:
            self._measured_since = now
            if now - self._day_began >= _DAY:
                self._day_began, self._days = now, [*self._days[-1:], (number, number)]
            low, high = self._days[-1]
            self._days[-1] = min(low, self.low), max(high, self.high)

    def furthest_from(self, number: float, possible: Limits) -> float:
        """With less than an hour to go by, the true value may be any that is possible."""
        ranges = self._days if self._measured_for >= _HOUR else [possible]
        return max(abs(end - number) for limits in ranges for end in limits)
