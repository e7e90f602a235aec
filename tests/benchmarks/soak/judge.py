"""Compares the numbers that the gateway gives out with the truth.

Every limit follows from the file's timeouts, so a slow host cannot break one.
"""

from collections import Counter
from time import time

from tests.benchmarks.soak.site import (
    COUNTER_STALE_AFTER,
    DCS_TIMEOUT,
    MODBUS_TIMEOUT,
    POLL_EVERY,
    name_of,
)
from tests.benchmarks.soak.truth import BALANCES, ON_MODBUS, kind_of

STALE_AFTER = 3 * POLL_EVERY + DCS_TIMEOUT
"""That of the DCS, which is longer than that of a Modbus bus."""

# A neighbouring meter's value is over ten times as far off.
_MARGINS = {"MassFlow": 20, "VolumeFlow": 0.03, "Temperature": 0.03, "Density": 0.04}
# A counter's rate is a mean over up to this many seconds, whose two ends are stamped roughly.
_RATE_WINDOW, _RATE_ERROR = 10 + 2 * COUNTER_STALE_AFTER, 0.1
_MOST_SHOWN = 10


class Judge:
    def __init__(self, truth):
        self.truth = truth
        self.judged, self.wrong, self.counts = Counter(), Counter(), Counter()
        self._totals = {}

    def expect(self, check, is_right, *what):
        self.judged[check] += 1
        if not is_right:
            self.wrong[check] += 1
            if self.wrong[check] <= _MOST_SHOWN:
                print(f"WRONG at {time() - self.truth.start:.1f} s, {check}:", *what, flush=True)

    def good_value(self, check, owner, tag, number, first, last):
        """It must be of a reading that was stamped from `first` to `last`."""
        if owner in BALANCES:
            # It has the stamp of its latest member.
            low = high = 0
            for meter, sign in BALANCES[owner].items():
                limits = [sign * x for x in self._limits(meter, tag, first - STALE_AFTER, last)]
                low, high = low + min(limits), high + max(limits)
        else:
            low, high = self._limits(owner, tag, first, last)
        self.expect(check, low <= number <= high, name_of(owner), tag, number, (low, high))

    def running_total(self, check, meter, number):
        """It never falls, and is never ahead of the truth."""
        before, self._totals[check, meter] = self._totals.get((check, meter), 0), number
        most = self.truth.value(meter, "MassTotal", time() + 1) * 1.0001 + 1
        self.expect(check, before <= number <= most, name_of(meter), number, (before, most))

    def _limits(self, meter, tag, first, last):
        # A Modbus value is stamped when its reply comes, and a DCS's when it is asked for.
        if meter in ON_MODBUS:
            first -= 3 * POLL_EVERY + MODBUS_TIMEOUT
        else:
            first, last = first - STALE_AFTER, last + DCS_TIMEOUT
        counts = kind_of(meter) == "volume_counter"
        first -= counts * COUNTER_STALE_AFTER
        is_derived = counts and tag.endswith("Flow")
        low, high = self.truth.extremes(meter, tag, first - is_derived * _RATE_WINDOW, last)
        margin = _MARGINS[tag] + is_derived * _RATE_ERROR * high
        return low - margin, high + margin
