"""Lets all buses share the event loop's calls and timers. One for each bus takes more CPU."""

import asyncio
from collections.abc import Callable

from gateway.core import clock

Callback = Callable[[], None]

# uvloop's timers count whole milliseconds, and may fire up to 1 ms early.
_SHORTEST_DELAY = 0.001


class Ticker:
    """A callback must not raise, or the others of its moment would be skipped."""

    def __init__(self) -> None:
        self._soon: list[Callback] = []
        self._due: dict[float, tuple[dict[Callback, None], asyncio.TimerHandle]] = {}

    def call_soon(self, callback: Callback) -> None:
        if not self._soon:
            asyncio.get_running_loop().call_soon(self._run_soon)
        self._soon.append(callback)

    def call_at(self, moment: float, callback: Callback) -> None:
        """`moment` is monotonic. All callbacks of the same moment share one timer."""
        if due := self._due.get(moment):
            due[0][callback] = None
        else:
            delay = max(moment - clock.monotonic(), _SHORTEST_DELAY)
            timer = asyncio.get_running_loop().call_later(delay, self._ring, moment)
            self._due[moment] = {callback: None}, timer

    def cancel(self, moment: float, callback: Callback) -> None:
        if moment in self._due:
            callbacks, timer = self._due[moment]
            callbacks.pop(callback, None)
            if not callbacks:
                timer.cancel()
                del self._due[moment]

    def _run_soon(self) -> None:
        callbacks, self._soon = self._soon, []
        for callback in callbacks:
            callback()

    def _ring(self, moment: float) -> None:
        """It is too late to cancel these. That is safe, since no bus cancels another's."""
        callbacks, _ = self._due.pop(moment)
        for callback in callbacks:
            callback()
