"""What happens to the totals when a meter gets another name."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from gateway.core.specs import MeterSpec
from gateway.core.totals.account import Account
from gateway.core.totals.amounts import Totals
from gateway.core.totals.open_spans import joined_times
from gateway.core.totals.records import Record
from gateway.core.totals.spans import Adjustment, OpenSpan, SpanKind

# A meter's first period starts on the whole second.
_OVERLAP = 1.0


class Successor(NamedTuple):
    """A meter that reads the flow or the counter of one that has left the file."""

    name: str
    vanished: str
    is_new: bool

    @property
    def warning(self) -> str:
        return (
            f'meter {self.name} reads a point of "{self.vanished}", which is no longer in the '
            f'file, and does not have its totals. If it was renamed, add "formerly: '
            f'{self.vanished}" to {self.name}.'
        )


def successors(
    specs: Iterable[MeterSpec], reads: Mapping[str, tuple[str, ...]]
) -> Iterator[Successor]:
    """`reads` is `MeterSpec.reads` as it stands in each account."""
    specs = list(specs)
    named = {name for spec in specs for name in (spec.name, spec.formerly)}
    left: dict[str, list[str]] = {}
    for name in reads.keys() - named:
        for point in reads[name]:
            left.setdefault(point, []).append(name)
    for spec in specs if left else ():
        is_new = not (reads.get(spec.name) or reads.get(spec.formerly or ""))
        for name in sorted({name for point in spec.reads for name in left.get(point, ())}):
            yield Successor(spec.name, name, is_new)


def succeeded(account: Account, successor: Successor) -> Account:
    """Another meter counts this flow now, so the counter must never recover it here too."""
    counter = account.state.counter
    if counter:
        measured = tuple(outage for outage in counter.outages if outage.volume is not None)
        counter = counter._replace(has_mark=False, outages=measured)
    replaced_by = successor.name if successor.is_new else None
    return account.changed(counter=counter, reads=(), replaced_by=replaced_by)


def took_turns(old: Account, new: Account, new_name: str) -> bool:
    """Two meters that counted at the same time hold the same flow, and cannot be joined."""
    first, second = sorted((old, new), key=_began)
    return old.state.replaced_by == new_name or first.counted_to <= _began(second) + _OVERLAP


def joined(one: Account, other: Account) -> tuple[Account, list[Record]]:
    """One account for a meter that has counted under two names, and the records that it closes."""
    earlier, later = sorted((one, other), key=lambda account: account.counted_to)
    earlier = earlier._replace(
        totals=earlier.totals._replace(waiting_volume=0.0, waiting_reverse_volume=0.0)
    )
    records: list[Record] = [
        gap.so_far(account.totals)._replace(end=account.counted_to)
        for account in (earlier, later)
        for gap in account.state.gaps
        if gap.end is None
    ]
    unseen = max(_began(later) - earlier.counted_to - _OVERLAP, 0.0)
    *periods, batch = (
        _joined_span(span, earlier, unseen, records.append) for span in later.open_spans
    )
    totals = later.totals.plus(earlier.totals)
    restored = earlier.state.restored_mass, later.state.restored_mass
    account = later._replace(totals=totals).changed(
        periods=tuple(periods),
        batch=batch,
        gaps=(),
        outage=None,
        restored_mass=None if restored == (None, None) else totals.mass,
    )
    return account, records


def _joined_span(
    span: OpenSpan, earlier: Account, unseen: float, record: Callable[[Record], None]
) -> OpenSpan:
    """`unseen` is the time in which neither name counted."""
    theirs = earlier.open_span(span.kind)
    span = span._replace(opening=span.opening.plus(earlier.totals))
    if not theirs:
        return span
    is_batch = span.kind is SpanKind.BATCH
    passed = theirs.so_far(earlier.totals, earlier.counted_to, closed=True)
    closed_times = (*theirs.closed_times, *span.closed_times)
    is_same_span = span.number == 1 if is_batch else span.end == theirs.end
    if is_same_span:
        kept = span if span.last_closed else theirs
        return kept._replace(
            start=min(span.start, theirs.start),
            opening=span.opening.minus(passed.amounts).minus(Totals(missed_time=unseen)),
            doubt=span.doubt or theirs.doubt,
            closed_times=joined_times(closed_times),
            waiting=span.waiting,
            by_hand=span.by_hand + theirs.by_hand,
        )
    if any(low < passed.end and passed.start < high for low, high in span.closed_times):
        record(Adjustment(span.kind, passed.start, passed.end, passed.amounts))
        return span._replace(closed_times=joined_times(closed_times))
    record(passed := passed._replace(doubt=passed.doubt or ("" if is_batch else _LEFT_EARLY)))
    if is_batch:
        return span._replace(number=(span.number or 0) + (theirs.number or 0))
    return span._replace(
        last_closed=span.last_closed or passed,
        closed_times=joined_times((*closed_times, (passed.start, passed.end))),
    )


_LEFT_EARLY = "The meter left the site file before this period ended."


def _began(account: Account) -> float:
    starts = (p.closed_times[0][0] if p.closed_times else p.start for p in account.state.periods)
    return min(starts, default=account.counted_to)
