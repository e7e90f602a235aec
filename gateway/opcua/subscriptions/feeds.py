"""Watches what clients monitor, and nothing else."""

from collections import deque
from collections.abc import Iterable
from typing import Any, Protocol

from asyncua import ua

from gateway.common.budget import Budget, Rank, Share, Steps
from gateway.core.meter_tags import DIAGNOSES
from gateway.core.tags import Scale
from gateway.opcua import limits
from gateway.opcua.client_log import ClientLog
from gateway.opcua.nodes.node import Ids, Node, Target
from gateway.opcua.nodes.sources import ValueSource
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.nodes.standard import subtypes
from gateway.opcua.nodes.wire import WireValue, encode_bad

_STILL_TRUE_WHEN_STOPPED = tuple(f".{tag.name}" for tag in DIAGNOSES)


class Listener(Protocol):
    def offer(self, sample: WireValue) -> None: ...

    def rescale(self) -> None: ...

    def close(self) -> None: ...

    def drop_for(self, fault: Exception) -> None: ...


class Feed:
    """One attribute's samples, shared by all the items that monitor it.

    `refresh` runs inside the polling. It serves a single listener there, which is cheapest. For
    more, it only keeps the sample, so that the polling's work does not grow with the clients.
    """

    __slots__ = (
        "_encode", "_feeds", "_only", "_read", "_reading", "_subject", "_waiting",
        "_watched", "failure", "is_numeric", "listeners", "owner", "scale", "target",
    )  # fmt: skip

    def __init__(self, feeds: "Feeds", target: Target, node: Node, source: ValueSource) -> None:
        self.target = target
        self.listeners: dict[Listener, None] = {}
        self.scale: Scale | None = None
        self.is_numeric = node.data_type in subtypes(Ids.Number) and node.rank < 0
        self._feeds = feeds
        self._only: Listener | None = None
        self._waiting: list[WireValue] | None = None
        self.connect(node, source)

    def latest(self) -> WireValue:
        """The listeners get the waiting samples first, so that none comes out of order."""
        self.deliver()
        return encode_bad(self.failure) if self.failure else self._encode(self._reading)

    def connect(self, node: Node, source: ValueSource) -> None:
        self._read, self._subject, self._encode, self._watched = source
        self._reading: Any = None
        self.failure = 0
        self.owner = node.owner
        scale = node.scale if self.target.attribute == ua.AttributeIds.Value else None
        if scale != self.scale:
            self.scale = scale
            for listener in self.listeners:
                listener.rescale()
        for watched in self._watched:
            watched.watch(self.refresh)
        self.refresh()
        self.deliver()

    def disconnect(self) -> None:
        for watched in self._watched:
            watched.unwatch(self.refresh)
        self._watched = ()
        self.deliver()

    def add(self, listener: Listener) -> None:
        self._only = None if self.listeners else listener
        self.listeners[listener] = None

    def remove(self, listener: Listener) -> None:
        del self.listeners[listener]
        self._only = next(iter(self.listeners)) if len(self.listeners) == 1 else None

    def refresh(self) -> None:
        try:
            reading = self._read(self._subject)
            # None means that a reload has just removed the tag. `reconnect` will tell the clients.
            if reading is self._reading or reading is None:
                return
            self._reading, self.failure = reading, 0
            sample = self._encode(reading)
        except Exception as error:
            self._feeds.log.fault(f"The tag {self.target.key}", error)
            self.failure = ua.StatusCodes.BadInternalError
            sample = encode_bad(self.failure)
        only = self._only
        if only is None or self._waiting:
            self._keep(sample)
            return
        try:
            only.offer(sample)
        except Exception as error:
            only.drop_for(error)

    def deliver(self) -> None:
        waiting, self._waiting = self._waiting, None
        for sample in waiting or ():
            self._offer(sample)

    def fail(self, status: int) -> None:
        self.disconnect()
        if self.failure != status:
            self.failure = status
            self._offer(encode_bad(status))

    def _offer(self, sample: WireValue) -> None:
        for listener in self.listeners:
            try:
                listener.offer(sample)
            except Exception as error:
                listener.drop_for(error)

    def _keep(self, sample: WireValue) -> None:
        """In an overload, readings are thinned out before any change of status is lost."""
        waiting = self._waiting
        if not waiting:
            self._waiting = [sample]
            if self.listeners:
                self._feeds.deliver_soon(self)
        elif len(waiting) >= limits.WAITING_SAMPLES and waiting[-1].status == sample.status:
            waiting[-1] = sample
        else:
            waiting.append(sample)
            del waiting[: -limits.QUEUE_SIZE]


class Feeds:
    def __init__(self, space: AddressSpace, budget: Budget, client_log: ClientLog) -> None:
        self.log = client_log
        self.items_in_use = 0
        self._space = space
        self._feeds: dict[Target, Feed] = {}
        self._by_owner: dict[str, dict[Feed, None]] = {}
        self._undelivered: deque[Feed] = deque()
        self._deliveries = self._with_range = 0
        self._delivering = Share(budget, Rank.SUBSCRIPTIONS)
        self._closing = Share(budget, Rank.SUBSCRIPTIONS)

    def join(self, target: Target, listener: Listener) -> Feed:
        feed = self._feeds.get(target)
        if not feed:
            node, source = self._space.resolve(target)
            # The standard's type dictionaries never change, and copies would fill the memory.
            if node.data_type == Ids.ByteString and target.attribute == ua.AttributeIds.Value:
                raise ua.uaerrors.BadNotSupported
            # Each feed works inside the polling, and a client can make up any number of ranges.
            if target.index_range and self._with_range >= limits.MONITORED_RANGES:
                raise ua.uaerrors.BadTooManyMonitoredItems
            self._with_range += bool(target.index_range)
            feed = self._feeds[target] = Feed(self, target, node, source)
            self._by_owner.setdefault(feed.owner, {})[feed] = None
        elif feed.failure == ua.StatusCodes.BadNodeIdUnknown:
            raise ua.uaerrors.BadNodeIdUnknown
        feed.add(listener)
        self.items_in_use += 1
        return feed

    def leave(self, feed: Feed, listener: Listener) -> None:
        feed.remove(listener)
        self.items_in_use -= 1
        if not feed.listeners:
            feed.disconnect()
            self._with_range -= bool(feed.target.index_range)
            del self._feeds[feed.target], self._by_owner[feed.owner][feed]
            if not self._by_owner[feed.owner]:
                del self._by_owner[feed.owner]

    def close_soon(self, listeners: list[Listener]) -> None:
        """Their places are free at once."""

        def steps() -> Steps[None]:
            while listeners:
                # `leave` counts it off again.
                self.items_in_use += 1
                listeners.pop().close()
                yield

        self.items_in_use -= len(listeners)
        self._closing.do(steps())

    def deliver_soon(self, feed: Feed) -> None:
        self._undelivered.append(feed)
        if not self._delivering.jobs:
            self._delivering.do(self._deliver_all())

    def catch_up(self) -> Steps[None]:
        """Deliver the samples that are waiting now."""
        last = self._deliveries + len(self._undelivered)
        while self._deliveries < last:
            self._deliveries += 1
            self._undelivered.popleft().deliver()
            yield

    def _deliver_all(self) -> Steps[None]:
        while self._undelivered:
            yield from self.catch_up()

    def reconnect(self, owners: Iterable[str]) -> None:
        """Follow a reload. Units and ranges go first, ahead of the numbers that depend on them."""
        feeds = [feed for owner in owners for feed in self._by_owner.pop(owner, ())]
        for feed in sorted(feeds, key=lambda feed: feed.scale is not None):
            feed.disconnect()
            try:
                feed.connect(*self._space.resolve(feed.target))
            except ua.UaStatusCodeError as error:
                feed.fail(error.code)
            self._by_owner.setdefault(feed.owner, {})[feed] = None

    def shut_down(self) -> None:
        """No client is left with a Good value that nothing keeps up to date."""
        for target, feed in self._feeds.items():
            feed.deliver()
            key = target.key
            is_value = isinstance(key, str) and target.attribute == ua.AttributeIds.Value
            if is_value and not str(key).endswith(_STILL_TRUE_WHEN_STOPPED):
                feed.fail(ua.StatusCodes.BadShutdown)
