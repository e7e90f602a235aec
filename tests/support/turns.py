"""Counts how much work is done between two turns of the event loop, without timing it."""

import asyncio
import time
from collections import Counter

from gateway.common.budget import SLICE
from gateway.opcua import limits
from gateway.opcua.nodes.space import AddressSpace

CALLS_IN_A_SLICE = 10


class SlowedCalls:
    """Makes a function so slow that only CALLS_IN_A_SLICE fit. A slow machine fits fewer."""

    def __init__(self, monkeypatch, owner, name):
        self._by_turn = Counter()
        self._turn = 0
        original = getattr(owner, name)

        def slowed(*arguments, **named):
            if not self._by_turn[self._turn]:
                asyncio.get_running_loop().call_soon(self._next_turn)
            self._by_turn[self._turn] += 1
            time.sleep(SLICE / CALLS_IN_A_SLICE)
            return original(*arguments, **named)

        monkeypatch.setattr(owner, name, slowed)

    @property
    def count(self):
        return self._by_turn.total()

    @property
    def most_in_a_turn(self):
        return max(self._by_turn.values())

    def _next_turn(self):
        self._turn += 1


def slowed_reading(monkeypatch):
    monkeypatch.setattr(limits, "TAGS_REMEMBERED", 0)
    return SlowedCalls(monkeypatch, AddressSpace, "source_of")
