"""Requests that change nothing, and so can be stopped half way."""

import asyncio

from asyncua import ua

from gateway.opcua import limits
from gateway.opcua.services.request import Request

_SERVICES = "Read", "Browse", "TranslateBrowsePathsToNodeIds", "HistoryRead"


class Stoppable:
    """Each connection has at most one. It ends when its client cancels it or has given up."""

    def __init__(self) -> None:
        self._running: dict[asyncio.Task[None], Request] = {}

    def watch(self, request: Request, task: asyncio.Task[None]) -> None:
        if request.service not in _SERVICES:
            return
        self._running[task] = request
        task.add_done_callback(self._running.pop)
        if hint := request.header.TimeoutHint / 1000:
            # Some clients send a short hint, and wait longer.
            patience = max(hint, limits.SHORTEST_TIMEOUT)
            timer = task.get_loop().call_later(
                patience, _stop, request, task, ua.StatusCodes.BadTimeout
            )
            task.add_done_callback(lambda _: timer.cancel())

    def cancel(self, asking: Request, request_handle: int) -> bool:
        """Return whether that session had such a request."""
        wanted = asking.connection, asking.header.AuthenticationToken, request_handle
        for task, request in self._running.items():
            its = (
                request.connection,
                request.header.AuthenticationToken,
                request.header.RequestHandle,
            )
            if its == wanted and not request.is_answered:
                _stop(request, task, ua.StatusCodes.BadRequestCancelledByClient)
                return True
        return False


def _stop(request: Request, task: asyncio.Task[None], status: int) -> None:
    task.cancel()
    request.fail(status)
