"""The notifications that wait in one subscription, already encoded."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate, islice
from typing import Generic, TypeVar

ItemT = TypeVar("ItemT")

_SHORTEST_NOTIFICATION = 10


class Outbox(Generic[ItemT]):
    """An item's queue is its list in `earlier`, followed by its entry in `ready` or `held`.

    Most items have one notification at most. A message is then made with no step for each item.
    """

    def __init__(self, on_fault: Callable[[Exception], None]) -> None:
        self.on_fault = on_fault
        self.interval = 0.0
        self.ready: dict[ItemT, bytes] = {}
        """The newest notification of each item that is to be reported."""
        self.held: dict[ItemT, bytes] = {}
        """The same of each item that only samples."""
        self.earlier: dict[ItemT, list[bytes]] = {}
        """Oldest first, and never empty."""
        self.sampled_later: dict[ItemT, None] = {}
        self.fired: dict[ItemT, None] = {}
        """The triggers that have queued a sample in this cycle."""

    def take(self, most: int, room: int) -> list[bytes]:
        """Up to `most` notifications. The first that exceeds `room` bytes is the last."""
        room = max(room, 0)  # So that one is always taken.
        most = min(most, room // _SHORTEST_NOTIFICATION + 1)
        ready, earlier = self.ready, self.earlier
        if not earlier:
            # Mostly all of them fit, and then none needs a step of its own.
            if len(ready) <= most and sum(map(len, ready.values())) <= room:
                self.ready = {}
                return list(ready.values())
            count = _how_many_fit(list(islice(ready.values(), most)), room)
            return list(map(ready.pop, list(islice(ready, count))))
        taken: list[bytes] = []
        for item in list(islice(ready, most)):
            while item in ready and room >= 0 and len(taken) < most:
                taken.append(self._pop_earlier(item) if item in earlier else ready.pop(item))
                room -= len(taken[-1])
        return taken

    def queue_of(self, item: ItemT) -> list[bytes]:
        newest = self.ready.get(item) or self.held.get(item)
        return [*self.earlier.get(item, ()), newest] if newest else []

    def forget(self, item: ItemT) -> None:
        for kept in (self.ready, self.held, self.earlier, self.sampled_later):
            kept.pop(item, None)

    def _pop_earlier(self, item: ItemT) -> bytes:
        notifications = self.earlier[item]
        if len(notifications) == 1:
            del self.earlier[item]
        return notifications.pop(0)


def _how_many_fit(notifications: list[bytes], room: int) -> int:
    ends = list(accumulate(map(len, notifications)))
    return min(bisect_right(ends, room) + 1, len(notifications))
