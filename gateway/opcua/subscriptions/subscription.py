"""One subscription: its cycle, keep-alive and lifetime (Part 4, Subscription model)."""

import asyncio
import itertools
import math
import secrets
import time
from collections.abc import Callable
from typing import Any

from asyncua import ua

from gateway.common.budget import Steps
from gateway.opcua import limits
from gateway.opcua.services.request import NO_DIAGNOSTICS, array, encoded
from gateway.opcua.subscriptions.item import Item
from gateway.opcua.subscriptions.outbox import Outbox
from gateway.opcua.subscriptions.triggers import Triggers

_DATA_CHANGE = ua.NodeId(ua.ObjectIds.DataChangeNotification_Encoding_DefaultBinary)
_LAST_NUMBER = 2**32 - 1
# In bytes. The longest values are a sentence of text, or a list of labels.
_LONGEST_NOTIFICATION = 2048

# After a restart, a client's old id must not name another's subscription.
_ids = itertools.count(secrets.randbelow(2**30))


class Subscription:
    def __init__(
        self, on_cycle: Callable[["Subscription"], None], on_fault: Callable[[Exception], None]
    ) -> None:
        self.id = next(_ids) % _LAST_NUMBER + 1
        self.items: dict[int, Item] = {}
        self.item_ids = itertools.count(1)
        self.outbox = Outbox[Item](on_fault)
        self.triggers = Triggers(self.outbox)
        self.enabled = True
        self.unacknowledged: dict[int, bytes] = {}
        self.cycles_unserved = 0
        self.requests_seen = 0
        """How many Publish requests its session had sent by its last cycle."""
        self._on_cycle = on_cycle
        self._sequence_number = 1
        # The first cycle ends with a message, to show that the subscription works.
        self._silent_cycles = math.inf
        self._due = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def configure(self, asked: Any) -> tuple[float, int, int]:
        """Return the revised interval in milliseconds, lifetime count and keep-alive count."""
        interval = limits.revised(asked.RequestedPublishingInterval, limits.PUBLISHING_INTERVAL)
        longest = int(limits.SUBSCRIPTION_LIFETIME / interval)
        self._keep_alive: int = max(min(asked.RequestedMaxKeepAliveCount, longest // 3), 1)
        self.lifetime: int = max(min(asked.RequestedLifetimeCount, longest), 3 * self._keep_alive)
        self.priority: int = asked.Priority
        self._most: int = asked.MaxNotificationsPerPublish or _LAST_NUMBER
        self.outbox.interval = interval
        self._stop_timer()
        self._schedule(asyncio.get_running_loop().time())
        return interval * 1000, self.lifetime, self._keep_alive

    def move_to(
        self, on_cycle: Callable[["Subscription"], None], on_fault: Callable[[Exception], None]
    ) -> None:
        self._on_cycle, self.outbox.on_fault = on_cycle, on_fault
        self.cycles_unserved = 0
        # Its first cycle with the new session ends with a message too.
        self._silent_cycles = math.inf
        self.next_cycle()

    def close(self) -> list[Item]:
        """Return the items, which are still to be closed."""
        self._stop_timer()
        self.enabled = False
        items, self.items = list(self.items.values()), {}
        return items

    def next_cycle(self) -> None:
        """The timer waits for this, so that an overload slows the cycles down."""
        self._silent_cycles += 1
        if not self._timer:
            self._schedule(self._due)

    def repeat_values(self) -> Steps[None]:
        for item in list(self.items.values()):
            item.repeat()
            yield

    def sample_slow_items(self) -> Steps[None]:
        now = time.monotonic()
        for item in list(self.outbox.sampled_later):
            item.sample_if_due(now)
            yield

    @property
    def has_news(self) -> bool:
        return self.enabled and bool(self.outbox.ready)

    @property
    def owes_message(self) -> bool:
        return self.has_news or self._silent_cycles >= self._keep_alive

    def next_message(self, largest: int) -> bytes:
        """An encoded NotificationMessage. A keep-alive does not use up its number."""
        self._silent_cycles = 0
        if not self.has_news:
            return self.message([])
        return self._numbered(self.outbox.take(self._most, largest - _LONGEST_NOTIFICATION))

    def _numbered(self, notifications: list[bytes]) -> bytes:
        body = array(notifications) + NO_DIAGNOSTICS
        message = self.message([ua.ExtensionObject(_DATA_CHANGE, body)])
        self.unacknowledged[self._sequence_number] = message
        self._forget_old_messages()
        self._sequence_number = self._sequence_number % _LAST_NUMBER + 1
        return message

    def _forget_old_messages(self) -> None:
        """Items are limited, so this limits what all the clients together can make it keep."""
        kept = self.unacknowledged
        room = limits.UNACKNOWLEDGED_BYTES + limits.UNACKNOWLEDGED_BYTES_PER_ITEM * len(self.items)
        while len(kept) > limits.UNACKNOWLEDGED_MESSAGES or (
            len(kept) > 1 and sum(map(len, kept.values())) > room
        ):
            del kept[next(iter(kept))]

    def message(self, data: list[Any]) -> bytes:
        return encoded(ua.NotificationMessage(self._sequence_number, NotificationData=data))

    def _schedule(self, last_due: float) -> None:
        loop = asyncio.get_running_loop()
        due = last_due + self.outbox.interval
        if due < loop.time():
            due = loop.time() + self.outbox.interval
        self._due = due
        self._timer = loop.call_at(due, self._ring)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _ring(self) -> None:
        self._timer = None
        self._on_cycle(self)
