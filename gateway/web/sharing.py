"""Answers about the whole plant are long, so they are made in steps and shared."""

import asyncio
import json
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from gateway.common.budget import Budget, Rank, Share, Steps
from gateway.core.clock import monotonic

T = TypeVar("T")

_ITEMS_PER_STEP = 25


class SharedAnswer:
    """Each piece is a step within the budget, and many readers cost little more than one."""

    def __init__(
        self, pieces: Callable[[], Iterator[bytes]], budget: Budget, good_for: float = 0.5
    ) -> None:
        self._pieces = pieces
        self._budget = budget
        self._share = Share(budget, Rank.REQUESTS)
        self._good_for = good_for
        self._lock = asyncio.Lock()
        self._body = b""
        self._good_until = 0.0

    async def body(self) -> bytes:
        async with self._lock:
            if monotonic() >= self._good_until:
                self._body, deadline = await self._share.do(self._budget.while_fresh(self._make))
                self._good_until = min(monotonic() + self._good_for, deadline)
            return self._body

    def _make(self) -> Steps[tuple[bytes, float]]:
        """The body, and the time at which its first value could go stale."""
        pieces, deadline = [], math.inf
        for piece in self._pieces():
            pieces.append(piece)
            deadline = min(deadline, self._budget.fresh_until)
            yield
        return b"".join(pieces), deadline


def in_steps(items: Sequence[T], size: int = _ITEMS_PER_STEP) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]


def to_json(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":"), allow_nan=False).encode()


def json_list(items: Sequence[T], describe: Callable[[T], Any]) -> Iterator[bytes]:
    yield b"["
    for number, some in enumerate(in_steps(items)):
        yield (b"," if number else b"") + to_json([describe(item) for item in some])[1:-1]
    yield b"]"
