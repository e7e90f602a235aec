"""Gives an exchange its connection and its timer."""

import asyncio
import logging
import math
import os
from collections.abc import Callable
from contextlib import suppress

from gateway.core import clock
from gateway.core.field import Bus
from gateway.core.values import Instant
from gateway.modbus import wording
from gateway.modbus.exchange import Exchange, Outcome, Wire
from gateway.modbus.faults import BusFault
from gateway.modbus.framing import Request
from gateway.modbus.opening import Opener
from gateway.modbus.serial_exchange import SerialExchange
from gateway.modbus.specs import BusSpec, Tcp
from gateway.modbus.tcp_exchange import TcpExchange
from gateway.modbus.ticker import Ticker

frames = logging.getLogger("gateway.modbus.frames")

REOPEN_PAUSE = 0.5
PROGRESS_MARGIN = 5.0
"""Seconds that a poller on a busy computer may be late before it counts as hung."""
_DROPS_BEFORE_PAUSE = 3
_SHORTEST_CONNECT_TIMEOUT = 3.0
# A distant alarm is set early, to a multiple of this, so that many links share one timer.
_SHARED_ALARMS = 0.25


def exchange_for(spec: BusSpec, wire: Wire) -> Exchange:
    if isinstance(spec.connection, Tcp):
        return TcpExchange(spec, wire)
    return SerialExchange(spec, wire, spec.connection.framing)


class _Listener(asyncio.Protocol):
    """Each connection has its own, so that losing an old connection cannot close the new one."""

    def __init__(self, receive: Callable[[bytes], None], lost: Callable[["_Listener"], None]):
        self.data_received = receive  # type: ignore[assignment]
        self._lost = lost

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost(self)


class Link:
    """The exchange's `Wire`. It keeps `connected` and `due_by` of `status` up to date.

    Each read ends in `finish`, or in `broke`. That gets a LinkDown, or any unexpected exception,
    even one from `finish`. The link is then closed, and the next read opens it again.
    """

    __slots__ = (
        "_alarm_at", "_broke", "_drops_in_a_row", "_fd", "_listener", "_next_request", "_opener",
        "_opening", "_reopen_at", "_status", "_ticker", "_timeout", "_tracing", "_transport",
        "count", "exchange", "finish",
    )  # fmt: skip

    def __init__(
        self,
        spec: BusSpec,
        status: Bus,
        ticker: Ticker,
        *,
        finish: Callable[[Outcome], None],
        broke: Callable[[Exception], None],
        count: Callable[[BusFault], None],
    ) -> None:
        self.finish, self.count = finish, count
        self.exchange = exchange_for(spec, self)
        self._status = status
        self._broke = broke
        self._opener = Opener(spec.connection)
        self._opening: asyncio.Task[None] | None = None
        self._transport: asyncio.Transport | None = None
        self._listener: _Listener | None = None
        self._fd = -1
        self._drops_in_a_row = 0
        self._reopen_at = 0.0
        self._ticker = ticker
        self._next_request: Request | None = None
        self._timeout = 0.0
        self._alarm_at = math.inf
        self._tracing = False

    def read(self, request: Request, timeout: float) -> None:
        """Begin in the loop's next turn. All buses then write together, which uses less CPU."""
        self._next_request, self._timeout = request, timeout
        self._ticker.call_soon(self._begin_read)

    def close(self) -> None:
        """A read under way is dropped without a word."""
        if self._opening:
            self._opening.cancel()
        self._ticker.cancel(self._alarm_at, self._ring)
        self._next_request = self._opening = None
        self._alarm_at = math.inf
        self.hang_up()
        self.exchange.abandon()

    # What the exchange asks for

    def connect(self) -> None:
        self._opening = asyncio.create_task(self._open())

    def send(self, frame: bytes) -> None:
        assert self._transport
        if self._tracing:
            frames.debug("%s > %s", self._status.name, frame.hex(" "))
        # uvloop raises on a transport that is closing. Its loss is reported in a moment.
        if not self._transport.is_closing():
            self._transport.write(frame)

    def hang_up(self) -> None:
        transport, self._transport, self._listener = self._transport, None, None
        if self.exchange.has_answered:
            self._drops_in_a_row = 0
        if transport:
            transport.abort()
            self._status.connected = False

    def wake_at(self, moment: float) -> None:
        """One timer serves many requests, which costs less than a timer for each."""
        self._status.due_by = moment + PROGRESS_MARGIN
        if moment < self._alarm_at:
            if self._alarm_at < math.inf:
                self._ticker.cancel(self._alarm_at, self._ring)
            if moment > clock.monotonic() + 2 * _SHARED_ALARMS:
                moment -= moment % _SHARED_ALARMS
            self._alarm_at = moment
            self._ticker.call_at(moment, self._ring)

    # What the event loop calls. No exception may reach the loop, which would only log it.

    def _begin_read(self) -> None:
        request, self._next_request = self._next_request, None
        try:
            if request:
                self.exchange.read(request, self._timeout, clock.monotonic())
        except Exception as error:
            self._break(error)

    def _receive(self, data: bytes) -> None:
        try:
            if self._tracing:
                frames.debug("%s < %s", self._status.name, data.hex(" "))
            self.exchange.receive(data, Instant.now())
        except Exception as error:
            self._break(error)

    def _ring(self) -> None:
        self._alarm_at, exchange = math.inf, self.exchange
        try:
            if clock.monotonic() >= exchange.due_at:
                self._receive_what_waits()
                exchange.wake(clock.monotonic())
            if exchange.due_at < math.inf:
                self.wake_at(exchange.due_at)
        except Exception as error:
            self._break(error)

    def _receive_what_waits(self) -> None:
        """After a stall, the loop may run its timers before it looks at its sockets."""
        data = b""
        if self._transport and not self._transport.is_closing():
            with suppress(OSError):
                data = os.read(self._fd, 65536)
        if data:
            self._receive(data)

    def _lost(self, listener: _Listener) -> None:
        if listener is not self._listener:
            return
        if self._opening:
            # `_open` has not yet been handed the transport. It will see this.
            self._listener = None
            return
        try:
            self._drop()
        except Exception as error:
            self._break(error)

    async def _open(self) -> None:
        spec = self.exchange.spec
        seconds = max(spec.timeout, _SHORTEST_CONNECT_TIMEOUT)
        self._status.due_by = clock.monotonic() + seconds + PROGRESS_MARGIN
        self._tracing = frames.isEnabledFor(logging.DEBUG)
        try:
            if clock.monotonic() < self._reopen_at:
                raise wording.closes_at_once(spec.connection)
            self._transport, self._fd = await self._opener.open(self._new_listener, seconds)
            self._opening = None
            if self._listener:
                self._status.connected = True
                self.exchange.connected(clock.monotonic())
            else:
                self._drop()
        except Exception as error:
            self._opening = None
            self._break(error)

    def _new_listener(self) -> _Listener:
        self._listener = _Listener(self._receive, self._lost)
        return self._listener

    def _drop(self) -> None:
        self.hang_up()
        self._drops_in_a_row += 1
        if self._drops_in_a_row >= _DROPS_BEFORE_PAUSE:
            self._reopen_at = clock.monotonic() + REOPEN_PAUSE
        self.exchange.connection_lost(clock.monotonic())

    def _break(self, error: Exception) -> None:
        self.close()
        self._broke(error)
