"""One monitored item: its sampling, filter and queue (Part 4, MonitoredItem model)."""

import math
from time import monotonic
from typing import Any

from asyncua import ua

from gateway.opcua import limits
from gateway.opcua.nodes.node import Target
from gateway.opcua.nodes.wire import (
    WireValue,
    status_bits,
    timestamp_filter,
    with_status_bits,
)
from gateway.opcua.subscriptions.feeds import Feeds
from gateway.opcua.subscriptions.outbox import Outbox

errors = ua.uaerrors

# Part 4, "StatusCode Bit Assignments". Overflow counts only together with the InfoType bit.
_OVERFLOW, _SEMANTICS_CHANGED = 0x0480, 0x4000
_HANDLE_BYTES = 4
_NO_STATUS = -1
_EVENTS = ua.AttributeIds.EventNotifier
_Mode, _Trigger = ua.MonitoringMode, ua.DataChangeTrigger


class Item:
    """Its queue is in the outbox. A notification is the client's handle and a DataValue."""

    __slots__ = (
        "_band", "_content", "_discard_oldest", "_feed", "_feeds", "_filter", "_handle",
        "_next_sample", "_on_time", "_outbox", "_reporting", "_rescaled", "_sampling", "_status",
        "_trim", "_utc", "interval", "is_trigger", "queue_size",
    )  # fmt: skip

    def __init__(self, outbox: "Outbox[Item]", feeds: Feeds, target: Target) -> None:
        self._outbox = outbox
        self._feeds = feeds
        self._status, self._utc = _NO_STATUS, 0.0
        self._content: Any = None
        """These three are of the last sample that was queued."""
        self._next_sample = 0.0
        self._sampling = self._reporting = self._rescaled = False
        self.is_trigger = False
        self._feed = feeds.join(target, self)

    @property
    def client_handle(self) -> int:
        return int.from_bytes(self._handle, "little")

    def configure(self, asked: ua.MonitoringParameters, timestamps: ua.TimestampsToReturn) -> None:
        self._feed.deliver()
        self._filter = self._checked(asked.Filter)
        self._set_band()
        self._handle: bytes = asked.ClientHandle.to_bytes(_HANDLE_BYTES, "little")
        self._trim = timestamp_filter(timestamps, self._feed.target.attribute)
        self.interval = self._outbox.interval
        if asked.SamplingInterval >= 0:
            self.interval = limits.revised(asked.SamplingInterval, limits.SAMPLING_INTERVAL)
        self.queue_size: int = min(max(asked.QueueSize, 1), limits.QUEUE_SIZE)
        self._discard_oldest: bool = asked.DiscardOldest
        self._readdress_queue()
        self._fit_queue()
        self._next_sample = 0.0
        self.offer(self._feed.latest())

    def set_mode(self, mode: ua.MonitoringMode) -> None:
        self._feed.deliver()
        self._sampling, self._reporting = mode is not _Mode.Disabled, mode is _Mode.Reporting
        if not self._sampling:
            # The queue is dropped, but the client must still learn of a new unit.
            queued = self._outbox.queue_of(self)
            self._rescaled |= any(_marks(each) & _SEMANTICS_CHANGED for each in queued)
            self._forget()
        elif self._reporting:
            self.release()
        elif self in self._outbox.ready:
            self._outbox.held[self] = self._outbox.ready.pop(self)
        self.offer(self._feed.latest())

    def close(self) -> None:
        self._sampling = False
        self._forget()
        self._feeds.leave(self._feed, self)

    def drop_for(self, fault: Exception) -> None:
        self._outbox.on_fault(fault)

    def offer(self, sample: WireValue) -> None:
        """A change of status passes every deadband, trigger and sampling interval."""
        if not self._sampling:
            return
        outbox, replaces = self._outbox, False
        queue = outbox.ready if self._reporting else self._queue
        if sample.status == self._status:
            if sample.content == self._content:
                if not self._on_time or sample.utc == self._utc:
                    return
            elif self._band and (
                self._band == math.inf or abs(sample.content - self._content) <= self._band
            ):
                return
            early = self.interval and monotonic() < self._next_sample
            if self in queue:
                # This one comes too soon, or is from the same reading as the queued one.
                replaces = early or sample.utc == self._utc
            # Only an item that samples more slowly than its subscription publishes has to wait.
            elif early and self.interval > outbox.interval:
                outbox.sampled_later[self] = None
                return
        self._content, self._status, self._utc = sample.content, sample.status, sample.utc
        if self.interval and not replaces:
            self._next_sample = monotonic() + self.interval
        if self.is_trigger:
            outbox.fired[self] = None
        notification = self._handle + (self._trim(sample.data) if self._trim else sample.data)
        if self._rescaled:
            notification, self._rescaled = _marked(notification, _SEMANTICS_CHANGED), False
        if self not in queue:
            queue[self] = notification
        elif replaces:
            queue[self] = _marked(notification, _marks(queue[self]))
        else:
            outbox.earlier.setdefault(self, []).append(queue[self])
            queue[self] = notification
            self._fit_queue()

    def sample_if_due(self, now: float) -> None:
        if self in self._outbox.sampled_later and now >= self._next_sample:
            del self._outbox.sampled_later[self]
            self.offer(self._feed.latest())

    def repeat(self) -> None:
        self._feed.deliver()
        if self._reporting and self not in self._outbox.ready:
            self._status = _NO_STATUS
            self.offer(self._feed.latest())

    def release(self) -> None:
        """Report what is queued, even if the item only samples."""
        if self in self._outbox.held:
            self._outbox.ready[self] = self._outbox.held.pop(self)

    def rescale(self) -> None:
        """Numbers in the old unit are dropped, and the next one says that the unit has changed."""
        self._forget()
        self._set_band()
        self._rescaled = True

    @property
    def _queue(self) -> "dict[Item, bytes]":
        """Where its newest notification is. With none queued, this is `held`."""
        return self._outbox.ready if self in self._outbox.ready else self._outbox.held

    def _readdress_queue(self) -> None:
        queue, earlier = self._queue, self._outbox.earlier
        if self in queue:
            queue[self] = self._handle + queue[self][_HANDLE_BYTES:]
        if self in earlier:
            earlier[self] = [self._handle + old[_HANDLE_BYTES:] for old in earlier[self]]

    def _fit_queue(self) -> None:
        """The one after those discarded gets the Overflow bit, unless the queue's size is 1."""
        earlier = self._outbox.earlier.get(self)
        if not earlier or len(earlier) < self.queue_size:
            return
        kept = self.queue_size - 1
        discarded = slice(len(earlier) - kept) if self._discard_oldest else slice(kept, None)
        marks = _OVERFLOW if kept else 0
        for notification in earlier[discarded]:
            marks |= _marks(notification) & _SEMANTICS_CHANGED
        del earlier[discarded]
        if kept and self._discard_oldest:
            earlier[0] = _marked(earlier[0], marks)
        elif marks:
            self._queue[self] = _marked(self._queue[self], marks)
        if not kept:
            del self._outbox.earlier[self]

    def _forget(self) -> None:
        self._status = _NO_STATUS
        self._outbox.forget(self)

    def _checked(self, asked: object) -> ua.DataChangeFilter | None:
        if isinstance(asked, ua.ExtensionObject) and asked.TypeId.is_null():
            return None
        feed, is_event_filter = self._feed, isinstance(asked, ua.uaprotocol_auto.EventFilter)
        if feed.target.attribute != (_EVENTS if is_event_filter else ua.AttributeIds.Value):
            raise errors.BadFilterNotAllowed
        # The decoder makes the generated class, of which `ua.DataChangeFilter` is a subclass.
        if not isinstance(asked, ua.uaprotocol_auto.DataChangeFilter):
            raise errors.BadMonitoredItemFilterUnsupported
        kind, size = asked.DeadbandType, asked.DeadbandValue
        if kind and not feed.is_numeric:
            raise errors.BadFilterNotAllowed
        absolute = kind == ua.DeadbandType.Absolute and size >= 0
        percent = kind == ua.DeadbandType.Percent and 0 <= size <= 100 and feed.scale
        if kind and not (absolute or percent):
            raise errors.BadDeadbandFilterInvalid
        return asked

    def _set_band(self) -> None:
        asked, scale = self._filter, self._feed.scale
        self._band: float = asked.DeadbandValue if asked and asked.DeadbandType else 0.0
        if asked and scale and asked.DeadbandType == ua.DeadbandType.Percent:
            self._band *= (scale.high - scale.low) / 100
        if asked and asked.Trigger is _Trigger.Status:
            self._band = math.inf
        self._on_time = bool(
            asked and asked.Trigger is _Trigger.StatusValueTimestamp and not asked.DeadbandType
        )


def _marks(notification: bytes) -> int:
    return status_bits(notification[_HANDLE_BYTES:])


def _marked(notification: bytes, bits: int) -> bytes:
    if not bits:
        return notification
    return notification[:_HANDLE_BYTES] + with_status_bits(notification[_HANDLE_BYTES:], bits)
