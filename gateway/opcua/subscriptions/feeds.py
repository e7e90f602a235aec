"""Watches what clients monitor, and nothing else."""

from typing import Any, Protocol

from asyncua import ua

from gateway.opcua.nodes.node import Ids, Node, Source, Target
from gateway.opcua.nodes.samples import Sample, bad_sample
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.tags import DIAGNOSES, Scale

_NUMERIC = (Ids.Double, Ids.Float, Ids.Int32, Ids.UInt32, Ids.UInt16, Ids.Byte)
_STILL_TRUE_WHEN_STOPPED = tuple(f".{tag.name}" for tag in DIAGNOSES)


class Listener(Protocol):
    def offer(self, sample: Sample) -> None: ...

    def rescale(self) -> None: ...


class Feed:
    """One attribute's samples, shared by all the items that monitor it."""

    __slots__ = (
        "_encode", "_owner", "_read", "_reading", "_watched", "is_numeric", "latest", "listeners",
        "scale", "target",
    )  # fmt: skip
    latest: Sample

    def __init__(self, target: Target, node: Node, source: Source) -> None:
        self.target = target
        self.listeners: list[Listener] = []
        self.scale: Scale | None = None
        self.is_numeric = node.data_type in _NUMERIC
        self.connect(node, source)

    def connect(self, node: Node, source: Source) -> None:
        self._read, self._owner, self._encode, self._watched = source
        self._reading: Any = None
        scale = node.scale if self.target.attribute == ua.AttributeIds.Value else None
        if scale != self.scale:
            self.scale = scale
            for listener in self.listeners:
                listener.rescale()
        for watched in self._watched:
            watched.watch(self.refresh)
        self.refresh()

    def disconnect(self) -> None:
        for watched in self._watched:
            watched.unwatch(self.refresh)
        self._watched = ()

    def refresh(self) -> None:
        reading = self._read(self._owner)
        # None: a reload has just taken the tag away, and `reconnect` is about to say so.
        if reading is not self._reading and reading is not None:
            self._reading = reading
            sample = self.latest = self._encode(reading)
            for listener in self.listeners:
                listener.offer(sample)

    def fail(self, status: int) -> None:
        self.disconnect()
        if self.latest[1] != status:
            self.latest = bad_sample(status)
            for listener in self.listeners:
                listener.offer(self.latest)


class Feeds:
    def __init__(self, space: AddressSpace) -> None:
        self._space = space
        self._feeds: dict[Target, Feed] = {}
        self.listeners = 0

    def join(self, target: Target, listener: Listener) -> Feed:
        feed = self._feeds.get(target)
        if not feed:
            feed = self._feeds[target] = Feed(target, *self._space.resolve(target))
        elif feed.latest[1] == ua.StatusCodes.BadNodeIdUnknown:
            raise ua.uaerrors.BadNodeIdUnknown
        feed.listeners.append(listener)
        self.listeners += 1
        return feed

    def leave(self, feed: Feed, listener: Listener) -> None:
        feed.listeners.remove(listener)
        self.listeners -= 1
        if not feed.listeners:
            feed.disconnect()
            del self._feeds[feed.target]

    def reconnect(self) -> None:
        """Follow a reload. Units and ranges go first, ahead of the numbers that depend on them."""
        for feed in sorted(self._feeds.values(), key=lambda feed: feed.scale is not None):
            feed.disconnect()
            try:
                feed.connect(*self._space.resolve(feed.target))
            except ua.UaStatusCodeError as error:
                feed.fail(error.code)

    def shut_down(self) -> None:
        """No client is left with a Good value that nothing keeps up to date."""
        for target, feed in self._feeds.items():
            key = target.key
            is_value = isinstance(key, str) and target.attribute == ua.AttributeIds.Value
            if is_value and not str(key).endswith(_STILL_TRUE_WHEN_STOPPED):
                feed.fail(ua.StatusCodes.BadShutdown)
