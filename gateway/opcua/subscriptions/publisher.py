"""Matches one session's Publish requests with its own subscriptions' messages."""

import asyncio
import time
from collections import deque
from struct import pack
from typing import Any, NamedTuple, Protocol

from asyncua import ua
from asyncua.ua.ua_binary import Primitives

from gateway.common.budget import Budget, Rank, Share, Steps
from gateway.opcua import limits
from gateway.opcua.services.request import NO_DIAGNOSTICS, Request, check_count
from gateway.opcua.subscriptions.feeds import Feeds
from gateway.opcua.subscriptions.subscription import Subscription

_Codes = ua.StatusCodes
_HEADER_ROOM = 1024


class _Waiting(NamedTuple):
    request: Request
    acknowledged: list[int]
    since: float


class Client(Protocol):
    @property
    def is_waiting(self) -> bool: ...

    def drop_for(self, fault: BaseException) -> None: ...


class _Late:
    """The subscriptions that owe a message. Those of one priority take turns."""

    def __init__(self) -> None:
        self._by_priority: dict[int, dict[Subscription, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_priority)

    def add(self, subscription: Subscription) -> None:
        if not any(subscription in some for some in self._by_priority.values()):
            self._by_priority.setdefault(subscription.priority, {})[subscription] = None

    def discard(self, subscription: Subscription) -> None:
        for priority, some in list(self._by_priority.items()):
            some.pop(subscription, None)
            if not some:
                del self._by_priority[priority]

    def pop(self) -> Subscription:
        first = next(iter(self._by_priority[max(self._by_priority)]))
        self.discard(first)
        return first


class Publisher:
    def __init__(self, client: Client, feeds: Feeds, budget: Budget) -> None:
        self._client = client
        self._feeds = feeds
        self._budget = budget
        self._share = Share(budget, Rank.SUBSCRIPTIONS)
        self._sending = False
        self.subscriptions: dict[int, Subscription] = {}
        self._waiting: deque[_Waiting] = deque()
        self._requests = 0
        self._late = _Late()
        self._ended: deque[tuple[int, bytes]] = deque(maxlen=limits.SPARE_PUBLISH_REQUESTS)
        """The id and the last message of each subscription that left without being deleted."""

    def add(self) -> Subscription:
        subscription = Subscription(self._on_cycle, self._client.drop_for)
        self.subscriptions[subscription.id] = subscription
        return subscription

    def take_over(self, subscription: Subscription, previous: "Publisher") -> None:
        previous.let_go(subscription, _Codes.GoodSubscriptionTransferred)
        self.subscriptions[subscription.id] = subscription
        subscription.move_to(self._on_cycle, self._client.drop_for)

    def find(self, subscription_id: int) -> Subscription:
        """Another session's subscription is treated as one that does not exist."""
        if subscription_id not in self.subscriptions:
            raise ua.uaerrors.BadSubscriptionIdInvalid
        subscription = self.subscriptions[subscription_id]
        subscription.cycles_unserved = 0
        return subscription

    def remove(self, subscription: Subscription, status: int | None = None) -> None:
        self.let_go(subscription, status)
        self._feeds.close_soon([*subscription.close()])

    def let_go(self, subscription: Subscription, status: int | None) -> None:
        """With a status, the client is told."""
        del self.subscriptions[subscription.id]
        self._late.discard(subscription)
        if status is not None:
            change = ua.StatusChangeNotification(ua.StatusCode(status))
            self._ended.append((subscription.id, subscription.message([change])))
        self._send_soon()

    def end_requests(self) -> None:
        self._fail_waiting(_Codes.BadSessionClosed)

    def close(self) -> None:
        self.end_requests()
        for subscription in list(self.subscriptions.values()):
            self.remove(subscription)

    def resume(self) -> None:
        """Messages may have been lost with the old connection, so every value is sent afresh."""
        self._fail_waiting(_Codes.BadSecureChannelClosed)
        for subscription in self.subscriptions.values():
            subscription.cycles_unserved = 0
        self._start(self._repeat_values())

    def cancel(self, request_handle: int) -> int:
        """Return how many waiting Publish requests had this handle."""
        found = [w for w in self._waiting if w.request.header.RequestHandle == request_handle]
        for waiting in found:
            self._waiting.remove(waiting)
            waiting.request.fail(_Codes.BadRequestCancelledByClient)
        return len(found)

    def flush(self) -> bool:
        """Send without waiting for the cycle. Return whether the client has confirmed it all."""
        subscriptions = self.subscriptions.values()
        for each in subscriptions:
            if each.has_news:
                self._late.add(each)
        self._send_soon()
        return not any(each.has_news or each.unacknowledged for each in subscriptions)

    def take(
        self, request: Request, acknowledgements: list[ua.SubscriptionAcknowledgement]
    ) -> None:
        if not (self.subscriptions or self._ended):
            raise ua.uaerrors.BadNoSubscription
        if acknowledgements:
            check_count(acknowledgements)
        results = [self._acknowledge(acknowledgement) for acknowledgement in acknowledgements]
        self._waiting.append(_Waiting(request, results, time.monotonic()))
        if len(self._waiting) > len(self.subscriptions) + limits.SPARE_PUBLISH_REQUESTS:
            self._waiting.popleft().request.fail(_Codes.BadTooManyPublishRequests)
        self._requests += 1
        self._send_soon()

    def _acknowledge(self, acknowledgement: ua.SubscriptionAcknowledgement) -> Any:
        subscription = self.subscriptions.get(acknowledgement.SubscriptionId)
        if not subscription:
            return _Codes.BadSubscriptionIdInvalid
        known = subscription.unacknowledged.pop(acknowledgement.SequenceNumber, None)
        return _Codes.Good if known else _Codes.BadSequenceNumberUnknown

    def _on_cycle(self, subscription: Subscription) -> None:
        self._start(self._end_cycle(subscription))

    def _end_cycle(self, subscription: Subscription) -> Steps[None]:
        yield from self._feeds.catch_up()
        yield from subscription.sample_slow_items()
        yield from subscription.triggers.release_items()
        if subscription.id not in self.subscriptions:
            return
        subscription.next_cycle()
        if subscription.requests_seen != self._requests:
            subscription.requests_seen, subscription.cycles_unserved = self._requests, 0
        if not (self._has_request() or self._client.is_waiting):
            subscription.cycles_unserved += 1
        if subscription.cycles_unserved > subscription.lifetime:
            self.remove(subscription, _Codes.BadTimeout)
        elif subscription.owes_message:
            self._late.add(subscription)
            self._send_soon()

    def _start(self, steps: Steps[None]) -> None:
        self._share.do(steps).add_done_callback(self._check)

    def _check(self, job: asyncio.Future[None]) -> None:
        if fault := job.exception():
            self._client.drop_for(fault)

    def _repeat_values(self) -> Steps[None]:
        for subscription in list(self.subscriptions.values()):
            yield from subscription.repeat_values()

    def _has_request(self) -> bool:
        """Drops requests that have timed out, because a message sent in reply would be lost."""
        while self._waiting:
            request, _, since = self._waiting[0]
            timeout = request.header.TimeoutHint / 1000
            if not (request.connection.is_closed or 0 < timeout < time.monotonic() - since):
                return True
            self._waiting.popleft().request.fail(_Codes.BadTimeout)
        return False

    def _can_send(self) -> bool:
        return bool(self._ended or self._late) and self._has_request()

    def _send_soon(self) -> None:
        if not (self.subscriptions or self._ended):
            self._fail_waiting(_Codes.BadNoSubscription)
        if not self._sending and self._can_send():
            self._sending = True
            self._start(self._send())

    def _send(self) -> Steps[None]:
        """A value that has gone stale must reach its items before their queues are sent."""
        yield from self._budget.while_fresh(self._feeds.catch_up)
        self._sending = False
        if self._can_send():
            self._send_message()
            self._send_soon()

    def _send_message(self) -> None:
        request, acknowledged, _ = self._waiting.popleft()
        available, more = list[int](), False
        if self._ended:
            subscription_id, message = self._ended.popleft()
        else:
            subscription = self._late.pop()
            largest = request.largest_answer - _HEADER_ROOM
            message = subscription.next_message(min(largest, limits.NOTIFICATION_MESSAGE_SIZE))
            subscription_id, available = subscription.id, list(subscription.unacknowledged)
            if more := subscription.has_news:
                self._late.add(subscription)
        request.answer(
            pack("<I", subscription_id)
            + Primitives.UInt32.pack_array(available)
            + pack("?", more)
            + message
            + Primitives.UInt32.pack_array(acknowledged)
            + NO_DIAGNOSTICS
        )

    def _fail_waiting(self, code: int) -> None:
        while self._waiting:
            self._waiting.popleft().request.fail(code)
