"""The part of the event loop's time that the clients of all outputs share.

Polling and saving never wait in line. Work for a client is a generator that yields after each
small step. It runs in short slices, and the rest after each slice is the same for any number of
clients.
"""

import asyncio
import heapq
import itertools
import logging
import math
from collections import deque
from collections.abc import Callable, Generator
from enum import IntEnum
from typing import Any, TypeVar

from gateway.core.clock import monotonic
from gateway.core.log_limit import StateLog
from gateway.core.values import Instant

log = logging.getLogger(__name__)

T = TypeVar("T")
Steps = Generator[None, None, T]

# In seconds. A bus has one request under way, so each of its requests may wait for one slice.
SLICE = 0.002
CLIENTS_PART = 2 / 3
STALL = 0.25
OVERLOADED_AFTER, CALM_AFTER = 3.0, 5.0
# Otherwise, busy subscriptions would shut every Read out.
_REQUESTS_FIRST_EVERY = 5
_TIMER_STEP = 0.001
_LONGEST_REST = 0.05
# Up to this much idle time counts as rest. So after a pause, twice as much work needs no rest.
_MOST_SAVED_REST = 0.025
_MOST_TRIES = 3

_OVERLOADED = (
    "The gateway is overloaded: its clients ask for more than it can serve. They must wait, and "
    "polling goes on. Have them read fewer tags or less often, or subscribe instead of reading."
)


class Rank(IntEnum):
    SUBSCRIPTIONS = 0
    REQUESTS = 1
    """Reads, browsing and the status page."""


class Share:
    """One client's jobs of one rank. They run one after another."""

    def __init__(self, budget: "Budget", rank: Rank) -> None:
        self.rank = rank
        self.used = 0.0
        self.jobs: deque[tuple[Steps[Any], asyncio.Future[Any]]] = deque()
        self._budget = budget

    def do(self, steps: Steps[T]) -> asyncio.Future[T]:
        """Nothing runs before this returns. Cancel the future to drop what is left."""
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self.jobs.append((steps, result))
        if len(self.jobs) == 1:
            self._budget.line_up(self)
        return result

    def call(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """For work that is only one step."""

        def one_step() -> Steps[T]:
            yield from ()
            return work()

        return self.do(one_step())

    def work_until(self, end: float) -> None:
        steps, result = self.jobs[0]
        try:
            while not result.cancelled():
                next(steps)
                if monotonic() >= end:
                    return
        except StopIteration as done:
            if not result.cancelled():
                result.set_result(done.value)
        except Exception as error:
            if not result.cancelled():
                result.set_exception(error)
        self.jobs.popleft()


class Budget:
    """Within a rank, the share that has used the least time goes first.

    `expire` is `Plant.expire`. It runs before each slice, so no step sees a stale value.
    `times_stale` gives `Plant.times_stale`.
    """

    def __init__(self, expire: Callable[[Instant], float], times_stale: Callable[[], int]) -> None:
        self.fresh_until = -math.inf
        """No value that this slice reads has an earlier deadline."""
        self._expire, self._times_stale = expire, times_stale
        self._lines: list[list[tuple[float, int, Share]]] = [[] for _ in Rank]
        self._used_by_last = [0.0 for _ in Rank]
        self._arrivals, self._slices = itertools.count(), itertools.count(1)
        self._next_slice: float | None = None
        self._rested_at = self._busy_since = self._overloaded_until = -math.inf
        self._stalls = 0
        self._log = StateLog(log, state=False)
        self._log_timer: asyncio.TimerHandle | None = None

    @property
    def overloaded(self) -> bool:
        return monotonic() < self._overloaded_until

    def note_overload(self) -> None:
        self._overloaded_until = monotonic() + CALM_AFTER
        if not self._log_timer:
            self._log_overload()

    def while_fresh(self, make_steps: Callable[[], Steps[T]]) -> Steps[T]:
        """Start again after a stall, or if a number went stale: it may have been read before."""
        for _ in range(_MOST_TRIES):
            before = self._stalls, self._times_stale()
            result = yield from make_steps()
            yield
            if before == (self._stalls, self._times_stale()):
                break
        return result

    def line_up(self, share: Share) -> None:
        # A client that was quiet goes to the front, but has saved up no time.
        share.used = max(share.used, self._used_by_last[share.rank])
        heapq.heappush(self._lines[share.rank], (share.used, next(self._arrivals), share))
        if self._next_slice is None:
            self._busy_since = monotonic()
            self._plan_slice(self._busy_since)

    def _plan_slice(self, now: float) -> None:
        loop, rest = asyncio.get_running_loop(), self._rested_at - now
        self._next_slice = max(now, self._rested_at)
        if rest < _TIMER_STEP / 2:
            loop.call_soon(self._run_slice, self._next_slice)
        else:
            loop.call_later(max(rest, _TIMER_STEP), self._run_slice, self._next_slice)

    def _run_slice(self, planned: float) -> None:
        began = self._look_for_stall(planned)
        self.fresh_until = self._expire(Instant.now())
        self._serve_lines(began + SLICE)
        now = self._look_for_stall(began)
        rested_at = max(self._rested_at, began - _MOST_SAVED_REST) + (now - began) / CLIENTS_PART
        self._rested_at = min(rested_at, now + _LONGEST_REST)
        self._next_slice = None
        if any(self._lines):
            self._plan_slice(now)
            if now - self._busy_since > OVERLOADED_AFTER:
                self.note_overload()

    def _serve_lines(self, end: float) -> None:
        lines = self._lines if next(self._slices) % _REQUESTS_FIRST_EVERY else self._lines[::-1]
        while line := next(filter(None, lines), None):
            used, _, share = heapq.heappop(line)
            self._used_by_last[share.rank] = used
            began = monotonic()
            share.work_until(end)
            now = monotonic()
            share.used += min(now - began, STALL)
            if share.jobs:
                self.line_up(share)
            if now >= end:
                return

    def _look_for_stall(self, since: float) -> float:
        """Return the time. A stall is not the clients' doing, so it is no overload."""
        now = monotonic()
        if now - since > STALL:
            self._stalls += 1
            self._busy_since += now - since
        return now

    def _log_overload(self) -> None:
        overloaded = self.overloaded
        level = logging.WARNING if overloaded else logging.INFO
        text = _OVERLOADED if overloaded else "The gateway is no longer overloaded"
        self._log.note("The clients' load", overloaded, level, text, monotonic())
        self._log_timer = None
        if overloaded or self._log.held_back:
            self._log_timer = asyncio.get_running_loop().call_later(1, self._log_overload)
