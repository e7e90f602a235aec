"""A balance's period: the signed sum of its members' periods."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from gateway.core.totals.account import Account
from gateway.core.totals.membership import Membership, Terms, net
from gateway.core.totals.spans import DUST, TOLERANCE, Span, SpanKind

_MOST_NAMED = 3
# Meters that start together may open their first periods on either side of a second.
_TOGETHER = 2.0

_Weighted = list[tuple[int, Span]]


class Progress(NamedTuple):
    """How far the members have been counted. They are not read at the same moment."""

    utc: float
    lagging_mass: float
    """About what the others have passed since their last readings."""

    @classmethod
    def of(cls, members: Collection[Account]) -> "Progress":
        utc = max((account.counted_to for account in members), default=0.0)
        lagging = (abs(a.last.flow) * a.last.density * (utc - a.counted_to) for a in members)
        return cls(utc, sum(lagging) / 3600)


class Part(NamedTuple):
    """What one member adds to the period, with its sign, in kg."""

    meter: str
    mass: float
    adjusted_by: float
    uncertainty: float | None


class BalanceSpan(NamedTuple):
    kind: SpanKind
    start: float
    end: float
    closed: bool
    parts: tuple[Part, ...]
    doubt: str
    """Why it is Uncertain; empty when it is Good."""
    uncertainty: float | None
    """At 95 %. One meter's errors add up, and those of different meters are independent."""
    remark: str
    """The doubt, and any that arose after a member's period had closed."""

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    @property
    def status(self) -> str:
        return "Uncertain" if self.doubt else "Good"

    @property
    def mass(self) -> float:
        return sum(part.mass for part in self.parts)

    @property
    def adjusted_by(self) -> float:
        return sum(part.adjusted_by for part in self.parts)

    @property
    def corrected(self) -> float:
        return self.mass + self.adjusted_by

    @property
    def explained(self) -> bool | None:
        """Whether the meters' errors can explain the imbalance."""
        if self.uncertainty is None:
            return None
        return abs(self.corrected) <= self.uncertainty + DUST

    @property
    def verdict(self) -> str:
        return {None: "", True: "explained", False: "not explained"}[self.explained]


def balance_spans(
    membership: Membership, periods: Mapping[str, Iterable[Span]], progress: Progress
) -> Iterator[BalanceSpan]:
    """From each member's periods of one kind. All are oldest first."""

    def by_end(meter: str) -> Iterator[tuple[float, str, Span]]:
        return ((span.end, meter, span) for span in periods[meter])

    for end, group in groupby(heapq.merge(*map(by_end, periods)), itemgetter(0)):
        ending = {meter: span for _, meter, span in group}
        if summed := balance_span(membership, end, ending, progress):
            yield summed


def balance_span(
    membership: Membership, end: float, periods: Mapping[str, Span], progress: Progress
) -> BalanceSpan | None:
    """`periods` are the members' that end at `end`. None if there is none."""
    history = membership.terms_up_to(end)
    signs = history[-1].signs
    own = {meter: periods[meter] for meter in signs if meter in periods}
    if not own:
        return None
    kind, start = next(iter(own.values())).kind, min(span.start for span in own.values())
    weighted: dict[str, _Weighted] = {meter: [(signs[meter], span)] for meter, span in own.items()}
    for meter, weight, span in _handed_over(history, kind, start, end):
        weighted.setdefault(meter, []).append((weight, span))
    start = min(span.start for spans in weighted.values() for _, span in spans)
    slack = _TOGETHER + TOLERANCE * (min(progress.utc, end) - start)
    missing = [
        meter
        for meter in signs
        if meter not in own or own[meter].start > max(start, _joined_at(history, meter)) + slack
    ]
    absent = [f"{meter} was not counted for all of this period." for meter in missing]
    spans = [(meter, span) for meter, spans in weighted.items() for _, span in spans]
    doubt = _in_short(absent, ((meter, span.doubt) for meter, span in spans))
    remark = _in_short(absent, ((meter, span.remark) for meter, span in spans))
    parts = tuple(_part(meter, spans) for meter, spans in weighted.items())
    uncertainty = None if missing else _uncertainty(parts, weighted)
    closed = all(span.closed for span in own.values())
    if uncertainty is not None and not closed:
        uncertainty += progress.lagging_mass
    return BalanceSpan(kind, start, end, closed, parts, doubt, uncertainty, remark)


def _handed_over(
    history: Sequence[Terms], kind: SpanKind, start: float, end: float
) -> Iterator[tuple[str, int, Span]]:
    for terms in history:
        for handover in terms.handovers:
            for span in handover.periods:
                # A change of `periods` may have moved the end since.
                if span.kind is kind and (span.end == end or start <= span.start < end):
                    yield handover.meter, handover.weight, span


def _joined_at(history: Sequence[Terms], meter: str) -> float:
    since = 0.0
    for terms in reversed(history):
        if meter not in terms.signs:
            break
        since = terms.since
    return since


def _part(meter: str, spans: _Weighted) -> Part:
    mass = adjusted_by = uncertainty = 0.0
    is_known = True
    for weight, span in spans:
        mass += weight * net(span.amounts)
        adjusted_by += weight * (net(span.adjustment) + span.by_hand)
        if span.uncertainty is not None:
            uncertainty += weight * span.uncertainty
        elif span.amounts.mass + span.amounts.reverse_mass > DUST:
            is_known = False
    return Part(meter, mass, adjusted_by, abs(uncertainty) if is_known else None)


def _uncertainty(parts: Sequence[Part], weighted: Mapping[str, _Weighted]) -> float | None:
    known = [part.uncertainty for part in parts if part.uncertainty is not None]
    is_rated = any(span.uncertainty for spans in weighted.values() for _, span in spans)
    return math.hypot(*known) if is_rated and len(known) == len(parts) else None


def _in_short(absent: Sequence[str], doubts: Iterable[tuple[str, str]]) -> str:
    """Each doubt comes with its meter. A stop gives all of them the same one."""
    meters_of: dict[str, dict[str, None]] = defaultdict(dict)
    for meter, doubt in doubts:
        if doubt:
            meters_of[doubt][meter] = None
    causes = [*absent, *(f"{_listed([*meters])}: {doubt}" for doubt, meters in meters_of.items())]
    more = len(causes) - _MOST_NAMED
    return " ".join(causes[:_MOST_NAMED]) + (f" Other causes: {more}." if more > 0 else "")


def _listed(meters: Sequence[str]) -> str:
    more = len(meters) - _MOST_NAMED
    return ", ".join(meters[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
