"""TimeAverage, Minimum, Maximum and Count (Part 13).

The standard's TimeAverage draws a line across Bad and missing time. This one leaves that time out.
"""

from enum import Enum
from typing import NamedTuple

import numpy as np
from asyncua import ua
from numpy.typing import NDArray

from gateway.common.history import HOUR, NOT_RECORDED, QUALITIES, Excerpt, Integers, Numbers, Series
from gateway.core.reasons import Quality
from gateway.opcua.history.values import Values

# Part 4, "StatusCode": the info type DataValue, and the historian's bits.
_HAS_BITS, _CALCULATED, _PARTIAL, _MULTI_VALUE = 0x400, 0x01, 0x04, 0x10
_UNCERTAIN, _NO_DATA = ua.StatusCodes.UncertainDataSubNormal, ua.StatusCodes.BadNoData
# No poll is slower. Values further apart are a fixed one and its successor, so the first holds.
_LONGEST_SLOPE = 1.5 * HOUR


class Aggregate(Enum):
    TIME_AVERAGE = ua.ObjectIds.AggregateFunction_TimeAverage
    MINIMUM = ua.ObjectIds.AggregateFunction_Minimum
    MAXIMUM = ua.ObjectIds.AggregateFunction_Maximum
    COUNT = ua.ObjectIds.AggregateFunction_Count


class Rules(NamedTuple):
    """The standard's AggregateConfiguration."""

    uncertain_is_bad: bool = False
    percent_bad: int = 100
    percent_good: int = 100


TALLY = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("good", "uncertain", "bad"),  # Numbers of raw values.
            *("usable_time", "uncertain_time", "bad_time", "missing_time", "future_time"),
            *("recorded_twice", "integral"),
            # Of the Good values, and of the Uncertain ones. A minimum is the negative's maximum.
            *("peak", "peak_count", "peak_is_first", "uncertain_peak"),
        )
    ]
)
"""What the values of one interval, or of a part of it, add up to."""
Tallies = NDArray[np.void]


class Aggregator(NamedTuple):
    aggregate: Aggregate
    rules: Rules
    backwards: bool
    """Then an interval holds its later edge, and not its earlier one."""

    def tallies(self, found: Excerpt, edges: Integers, stamps: Integers) -> Tallies:
        """For each interval between the rising edges. `found` has its bounds."""
        series = Series.joined([found.before, found.values, found.after])
        tallies = np.zeros(len(stamps), TALLY)
        self._tally_values(tallies, series, edges, stamps)
        self._tally_times(tallies, series, edges, found)
        tallies["recorded_twice"] = found.overlaps.seconds_between(edges)
        return tallies

    def values(self, tallies: Tallies, stamps: Integers, is_short: NDArray[np.bool_]) -> Values:
        flaws = "bad", "bad_time", "missing_time", "recorded_twice"
        has_flaws = np.any([tallies[name] > 0 for name in flaws], axis=0)
        is_partial = is_short | (tallies["missing_time"] + tallies["future_time"] > 0)
        bits = _CALCULATED | _PARTIAL * is_partial
        if self.aggregate is Aggregate.TIME_AVERAGE:
            numbers = tallies["integral"] / tallies["usable_time"].clip(1)
            in_doubt = has_flaws | (tallies["uncertain_time"] > 0)
            statuses = np.where(tallies["usable_time"] > 0, _UNCERTAIN * in_doubt, _NO_DATA)
        elif self.aggregate is Aggregate.COUNT:
            numbers, statuses = tallies["good"], self._count_statuses(tallies)
        else:
            numbers = self._sign * tallies["peak"]
            in_doubt = has_flaws | (tallies["uncertain_peak"] > tallies["peak"])
            statuses = np.where(tallies["good"] > 0, _UNCERTAIN * in_doubt, _NO_DATA)
            bits -= _CALCULATED * ((tallies["peak_is_first"] > 0) & ~in_doubt)
            bits |= _MULTI_VALUE * (tallies["peak_count"] > 1)
        is_bad = statuses >= ua.StatusCodes.Bad
        statuses |= np.where(is_bad | (bits == 0), 0, bits | _HAS_BITS)
        return Values(stamps, np.where(is_bad, np.nan, numbers), statuses)

    @property
    def _sign(self) -> int:
        return -1 if self.aggregate is Aggregate.MINIMUM else 1

    def _count_statuses(self, tallies: Tallies) -> Integers:
        good, uncertain, bad = tallies["good"], tallies["uncertain"], tallies["bad"]
        total = good + uncertain + bad
        bad = bad + uncertain * self.rules.uncertain_is_bad
        # A value that stays Bad is recorded only once, so its time counts as well.
        unseen = tallies["missing_time"] + tallies["bad_time"] * (self.rules.percent_good == 100)
        recorded = tallies["usable_time"] + tallies["uncertain_time"] + tallies["bad_time"]
        is_good = (100 * good >= self.rules.percent_good * total) & (unseen == 0)
        is_good &= tallies["recorded_twice"] == 0
        is_bad = (bad > 0) & (100 * bad >= self.rules.percent_bad * total)
        is_bad |= (total == 0) & (tallies["bad_time"] == recorded)
        return np.select(
            [recorded + total == 0, is_good, is_bad], [_NO_DATA, 0, ua.StatusCodes.Bad], _UNCERTAIN
        )

    def _tally_values(
        self, tallies: Tallies, series: Series, edges: Integers, stamps: Integers
    ) -> None:
        shift = int(self.backwards)
        series = series.between(edges[0] + shift, edges[-1] + shift)
        series = series.at(series.reasons != NOT_RECORDED)
        places = np.searchsorted(edges + shift, series.times, "right") - 1
        qualities, numbers = QUALITIES[series.reasons], self._sign * series.numbers
        good, uncertain, bad = (qualities == int(quality) for quality in Quality)
        for name, chosen in (("peak", good), ("uncertain_peak", uncertain)):
            peaks = np.full(len(tallies), -np.inf)
            np.maximum.at(peaks, places[chosen], numbers[chosen])
            tallies[name] = peaks
        at_peak = good & (numbers == tallies["peak"][places])
        for name, chosen in (
            *(("good", good), ("uncertain", uncertain), ("bad", bad), ("peak_count", at_peak)),
            ("peak_is_first", at_peak & (series.times == stamps[places])),
        ):
            tallies[name] = np.bincount(places[chosen], minlength=len(tallies))

    def _tally_times(
        self, tallies: Tallies, series: Series, edges: Integers, found: Excerpt
    ) -> None:
        """A value slopes to the next one. It holds, if that one cannot be used."""
        earliest = np.append(series.times[:1], edges[0]).min(keepdims=True)
        unknown = Series(earliest, np.array([np.nan]), np.array([NOT_RECORDED]))
        times, numbers, reasons = Series.joined([unknown, series])
        qualities = QUALITIES[reasons]
        uncertain = qualities == int(Quality.UNCERTAIN)
        usable = ~np.isnan(numbers) & ~(uncertain & self.rules.uncertain_is_bad)
        numbers = np.where(usable, numbers, 0)
        apart = np.diff(times)
        slopes = usable[:-1] & usable[1:] & (apart <= _LONGEST_SLOPE)
        # Such a value may have been read much later than its time says.
        slopes &= ~found.overlaps.hold(times[1:])
        rates = np.append(slopes * np.diff(numbers) / apart.clip(1), 0)
        uncertain[:-1] |= slopes & uncertain[1:]

        # Pieces of time, each within one interval and between two values.
        cuts = np.sort(np.concatenate([edges, times.clip(edges[0], edges[-1])]), kind="stable")
        starts, lengths = cuts[:-1], np.diff(cuts)
        places = (np.searchsorted(edges, starts, "right") - 1).clip(0, len(tallies) - 1)
        held = np.searchsorted(times, starts, "right") - 1
        unrecorded = reasons[held] == NOT_RECORDED
        weights: dict[str, Numbers | NDArray[np.bool_]] = {
            "usable_time": usable[held],
            "uncertain_time": uncertain[held],
            "bad_time": (qualities[held] == int(Quality.BAD)) & ~unrecorded,
            "missing_time": unrecorded & (starts < found.now),
            "future_time": unrecorded & (starts >= found.now),
            "integral": numbers[held] + rates[held] * (starts - times[held] + lengths / 2),
        }
        for name, weight in weights.items():
            tallies[name] = np.bincount(places, weight * lengths, len(tallies))


def add_part(tallies: Tallies, place: int, part: Tallies) -> None:
    """Add the tally of another part of the same interval."""
    one, other = tallies[place], part[0]
    peak, uncertain_peak = (max(one[name], other[name]) for name in ("peak", "uncertain_peak"))
    for name in TALLY.fields or ():
        if name in ("peak_count", "peak_is_first"):
            one[name] = sum(each[name] for each in (one, other) if each["peak"] == peak)
        elif name not in ("peak", "uncertain_peak"):
            one[name] += other[name]
    one["peak"], one["uncertain_peak"] = peak, uncertain_peak
