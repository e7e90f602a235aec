"""The Subscription and MonitoredItem Service Sets of Part 4."""

import struct
from collections.abc import Callable
from typing import Any

from asyncua import ua

from gateway.common.budget import Steps
from gateway.opcua import limits
from gateway.opcua.services.attributes import check_timestamps, target_of
from gateway.opcua.services.request import GOOD, NO_DIAGNOSTICS, array, check_count, each, encoded
from gateway.opcua.services.session import Session
from gateway.opcua.services.sessions import Sessions
from gateway.opcua.subscriptions.feeds import Feeds
from gateway.opcua.subscriptions.item import Item
from gateway.opcua.subscriptions.subscription import Subscription

errors = ua.uaerrors


class Monitoring:
    def __init__(self, feeds: Feeds, sessions: Sessions) -> None:
        self._feeds = feeds
        self._sessions = sessions

    def subscribe(self, session: Session, asked: ua.CreateSubscriptionParameters) -> bytes:
        def count() -> int:
            return sum(len(other.publisher.subscriptions) for other in self._sessions)

        if not self._has_room(session, count, limits.SUBSCRIPTIONS):
            raise errors.BadTooManySubscriptions
        subscription = session.publisher.add()
        self._sessions.counts.CumulatedSubscriptionCount += 1
        subscription.enabled = asked.PublishingEnabled
        revised = subscription.configure(asked)
        return encoded(ua.CreateSubscriptionResult(subscription.id, *revised))

    def modify(self, session: Session, asked: ua.ModifySubscriptionParameters) -> bytes:
        revised = session.publisher.find(asked.SubscriptionId).configure(asked)
        return encoded(ua.ModifySubscriptionResult(*revised))

    def set_publishing(
        self, session: Session, asked: ua.SetPublishingModeParameters
    ) -> Steps[bytes]:
        def switch(subscription_id: int) -> bytes:
            session.publisher.find(subscription_id).enabled = asked.PublishingEnabled
            return GOOD

        return each(asked.SubscriptionIds, switch)

    def unsubscribe(
        self, session: Session, asked: ua.DeleteSubscriptionsParameters
    ) -> Steps[bytes]:
        def remove(subscription_id: int) -> bytes:
            session.publisher.remove(session.publisher.find(subscription_id))
            return GOOD

        return each(asked.SubscriptionIds, remove)

    def transfer(self, session: Session, asked: ua.TransferSubscriptionsParameters) -> Steps[bytes]:
        """Another client's subscription is treated as one that does not exist."""
        previous = [other for other in self._sessions if other.is_same_client(session)]

        def transfer_one(subscription_id: int) -> Steps[ua.TransferResult]:
            if subscription_id in session.publisher.subscriptions:
                raise errors.BadNothingToDo
            holders = (
                s.publisher for s in previous if subscription_id in s.publisher.subscriptions
            )
            # A session that ends while a long request pauses must not gain a subscription.
            if session.closed or not (holder := next(holders, None)):
                raise errors.BadSubscriptionIdInvalid
            subscription = holder.find(subscription_id)
            session.publisher.take_over(subscription, holder)
            available = list(subscription.unacknowledged)
            if asked.SendInitialValues:
                yield from subscription.repeat_values()
            return ua.TransferResult(AvailableSequenceNumbers=available)

        return each(asked.SubscriptionIds, transfer_one, ua.TransferResult)

    def republish(self, session: Session, asked: ua.RepublishParameters) -> bytes:
        kept = session.publisher.find(asked.SubscriptionId).unacknowledged
        if asked.RetransmitSequenceNumber not in kept:
            raise errors.BadMessageNotAvailable
        return kept[asked.RetransmitSequenceNumber]

    def create_items(
        self, session: Session, asked: ua.CreateMonitoredItemsParameters
    ) -> Steps[bytes]:
        check_timestamps(asked.TimestampsToReturn)
        session.publisher.find(asked.SubscriptionId)

        def create(wanted: ua.MonitoredItemCreateRequest) -> bytes:
            _check_mode(wanted.MonitoringMode)
            if not self._has_room(
                session, lambda: self._feeds.items_in_use, limits.MONITORED_ITEMS
            ):
                raise errors.BadTooManyMonitoredItems
            # Looked up each time, because it may end while a long request pauses.
            subscription = session.publisher.find(asked.SubscriptionId)
            item = Item(subscription.outbox, self._feeds, target_of(wanted.ItemToMonitor, session))
            try:
                item.configure(wanted.RequestedParameters, asked.TimestampsToReturn)
            except ua.UaStatusCodeError:
                item.close()
                raise
            item.set_mode(wanted.MonitoringMode)
            item_id = next(subscription.item_ids)
            subscription.items[item_id] = item
            return GOOD + item_id.to_bytes(4, "little") + _revised(item)

        return each(asked.ItemsToCreate, create, ua.MonitoredItemCreateResult)

    def modify_items(
        self, session: Session, asked: ua.ModifyMonitoredItemsParameters
    ) -> Steps[bytes]:
        check_timestamps(asked.TimestampsToReturn)
        subscription = session.publisher.find(asked.SubscriptionId)

        def modify(wanted: ua.MonitoredItemModifyRequest) -> bytes:
            item = _item(subscription, wanted.MonitoredItemId)
            item.configure(wanted.RequestedParameters, asked.TimestampsToReturn)
            return GOOD + _revised(item)

        return each(asked.ItemsToModify, modify, ua.MonitoredItemModifyResult)

    def set_monitoring(self, session: Session, asked: Any) -> Steps[bytes]:
        subscription = session.publisher.find(asked.SubscriptionId)
        _check_mode(asked.MonitoringMode)

        def switch(item_id: int) -> bytes:
            _item(subscription, item_id).set_mode(asked.MonitoringMode)
            return GOOD

        return each(asked.MonitoredItemIds, switch)

    def delete_items(self, session: Session, asked: Any) -> Steps[bytes]:
        subscription = session.publisher.find(asked.SubscriptionId)

        def delete(item_id: int) -> bytes:
            item = _item(subscription, item_id)
            subscription.triggers.forget(item)
            item.close()
            del subscription.items[item_id]
            return GOOD

        return each(asked.MonitoredItemIds, delete)

    def set_triggering(self, session: Session, asked: ua.SetTriggeringParameters) -> Steps[bytes]:
        subscription = session.publisher.find(asked.SubscriptionId)
        check_count(asked.LinksToAdd + asked.LinksToRemove)
        trigger = _item(subscription, asked.TriggeringItemId)

        def change_all(ids: list[int], change: Callable[[Item, Item], None]) -> Steps[bytes]:
            def change_one(item_id: int) -> bytes:
                change(trigger, _item(subscription, item_id))
                return GOOD

            return (yield from each(ids, change_one)) if ids else array([]) + NO_DIAGNOSTICS

        removed = yield from change_all(asked.LinksToRemove, subscription.triggers.unlink)
        added = yield from change_all(asked.LinksToAdd, subscription.triggers.link)
        return added + removed

    def _has_room(self, session: Session, count: Callable[[], int], limit: int) -> bool:
        """Sessions left by a crashed client must not use up the limits when it reconnects."""
        while session.is_connected and count() >= limit:
            if not self._sessions.make_room(trusted=session.connection.secured):
                break
        return count() < limit


def _revised(item: Item) -> bytes:
    """The end of the result of creating or modifying it, with an empty FilterResult."""
    return struct.pack("<dI3x", item.interval * 1000, item.queue_size)


def _check_mode(mode: ua.MonitoringMode | None) -> None:
    if mode is None:
        raise errors.BadMonitoringModeInvalid


def _item(subscription: Subscription, item_id: int) -> Item:
    if item_id not in subscription.items:
        raise errors.BadMonitoredItemIdInvalid
    return subscription.items[item_id]
