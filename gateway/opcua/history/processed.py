"""One tag's aggregates, page by page (Part 13, "Generating intervals")."""

import numpy as np
from asyncua import ua

from gateway.common.budget import Share
from gateway.common.history import Excerpt, History
from gateway.opcua.history.aggregates import Aggregate, Aggregator, Rules, Tallies, add_part
from gateway.opcua.history.values import Values, time_of
from gateway.opcua.nodes.node import key_of

# Each is a few milliseconds of work.
_VALUES_AT_ONCE, _INTERVALS_AT_ONCE = 10_000, 5000


def aggregate_of(node_id: ua.NodeId) -> Aggregate:
    try:
        return Aggregate(key_of(node_id))
    except ValueError:
        raise ua.uaerrors.BadAggregateNotSupported from None


class ProcessedRead:
    """Intervals count from the first time. Each is stamped with the edge that is nearer to it."""

    def __init__(
        self,
        history: History,
        meter: str,
        tag: str,
        asked: ua.ReadProcessedDetails,
        aggregate: Aggregate,
    ) -> None:
        first, second = time_of(asked.StartTime), time_of(asked.EndTime)
        if first is None or second is None:
            raise ua.uaerrors.BadInvalidTimestampArgument
        interval: float = asked.ProcessingInterval
        if first == second or not (interval == 0 or interval >= 1):
            raise ua.uaerrors.BadInvalidArgument
        self._history, self._meter, self._tag = history, meter, tag
        self._aggregator = Aggregator(
            aggregate, _rules(asked.AggregateConfiguration), second < first
        )
        self._origin, self._sign = first, -1 if second < first else 1
        # From here on, a time is the distance from the origin.
        self._length = abs(second - first)
        self._interval = round(min(interval, self._length + 1)) or self._length
        self._reached = 0
        self._begun: Tallies | None = None
        """Of the interval that `_reached` is in."""

    @property
    def is_done(self) -> bool:
        return self._reached == self._length

    async def more(self, room: int, share: Share) -> Values:
        """The intervals that one more excerpt completes, which may be none."""
        intervals = self._reached // self._interval + min(room, _INTERVALS_AT_ONCE)
        goal = min(intervals * self._interval, self._length)
        backwards = self._aggregator.backwards
        low, high = sorted(self._origin + self._sign * d + backwards for d in (self._reached, goal))
        found = await self._history.excerpt(
            self._meter,
            self._tag,
            low,
            high,
            enough=_VALUES_AT_ONCE,
            backwards=backwards,
            bounds=True,
        )
        return await share.call(lambda: self._take(found))

    def _take(self, found: Excerpt) -> Values:
        since, self._reached = self._reached, self._reached + found.end - found.start
        starts = np.arange(since // self._interval * self._interval, self._reached, self._interval)
        stamps = self._origin + self._sign * starts
        edges = self._origin + self._sign * np.append(starts.clip(since), self._reached)
        rising = slice(None, None, self._sign)
        tallies = self._aggregator.tallies(found, edges[rising], stamps[rising])[rising]
        if self._begun is not None:
            add_part(tallies, 0, self._begun)
        is_open = not self.is_done and self._reached % self._interval > 0
        self._begun = tallies[-1:].copy() if is_open else None
        values = self._aggregator.values(tallies, stamps, starts + self._interval > self._length)
        return values.at(slice(values.size - is_open))


def _rules(asked: ua.AggregateConfiguration) -> Rules:
    if asked.UseServerCapabilitiesDefaults:
        return Rules()
    rules = Rules(asked.TreatUncertainAsBad, asked.PercentDataBad, asked.PercentDataGood)
    percents = rules.percent_bad, rules.percent_good
    if max(percents) > 100 or sum(percents) < 100:
        raise ua.uaerrors.BadAggregateInvalidInputs
    if asked.UseSlopedExtrapolation:
        raise ua.uaerrors.BadAggregateConfigurationRejected
    return rules
