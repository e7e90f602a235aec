"""Items that are reported only when another one changes (Part 4, Triggering model)."""

from asyncua import ua

from gateway.common.budget import Steps
from gateway.opcua import limits
from gateway.opcua.subscriptions.item import Item
from gateway.opcua.subscriptions.outbox import Outbox


class Triggers:
    """One subscription's links, kept from both ends."""

    def __init__(self, outbox: Outbox[Item]) -> None:
        self._outbox = outbox
        self._reported: dict[Item, dict[Item, None]] = {}
        self._triggering: dict[Item, set[Item]] = {}

    def link(self, trigger: Item, reported: Item) -> None:
        others = self._triggering.setdefault(reported, set())
        if trigger not in others and len(others) >= limits.TRIGGERS_OF_ONE_ITEM:
            raise ua.uaerrors.BadResourceUnavailable
        others.add(trigger)
        self._reported.setdefault(trigger, {})[reported] = None
        trigger.is_trigger = True

    def unlink(self, trigger: Item, reported: Item) -> None:
        if trigger not in self._triggering.get(reported, ()):
            raise ua.uaerrors.BadMonitoredItemIdInvalid
        self._triggering[reported].remove(trigger)
        del self._reported[trigger][reported]
        trigger.is_trigger = bool(self._reported[trigger])

    def forget(self, item: Item) -> None:
        for trigger in list(self._triggering.get(item, ())):
            self.unlink(trigger, item)
        for reported in self._reported.pop(item, ()):
            self._triggering[reported].remove(item)
        self._triggering.pop(item, None)

    def release_items(self) -> Steps[None]:
        """At the end of a cycle, so that what changed together with a trigger is sent with it."""
        fired, self._outbox.fired = self._outbox.fired, {}
        for trigger in fired:
            for reported in list(self._reported.get(trigger, ())):
                reported.release()
                yield
