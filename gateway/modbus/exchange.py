"""One read at a time, with no I/O: bytes and time in, calls on a `Wire` out.

On Modbus TCP a reply names its request (`tcp_exchange.py`). On RTU and ASCII it does not, which
takes more rules and more states (`serial_exchange.py`). These rules hold for both:

1. Each `read` ends in exactly one call of `Wire.finish`, unless it is abandoned.
2. Only the request of the read under way, or its marker, is sent, and only one at a time.
3. A reply is given out only if it has the unit, function and length that were asked for, and was
   handled within the timeout. After that its age is unknown. `_has_fixed_unit_id` is the exception.
4. A timeout or a reply that the gateway handled late is never blamed on the unit.
5. A read outlives a connection only if that connection has answered. So it cannot loop for ever.

pymodbus's client is not used. It mistakes a late RTU reply for the next one, accepts any length and
transaction id 0, and hides the stray frames that these rules must see.
"""

import math
from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import Protocol

from gateway.core.values import Instant
from gateway.modbus.faults import BusFault
from gateway.modbus.framing import Framing, Request
from gateway.modbus.replies import EXCEPTION_BIT
from gateway.modbus.specs import BusSpec

STALL = 0.25
"""A timer that is handled this many seconds late shows that the gateway was not running."""

Reply = tuple[bytes, Instant, float]
"""`pdu, at, seconds`: the data or Modbus exception, when it came, and how long it took.

One is made for every request, and a plain tuple is cheaper than a named one. Always unpack it.
"""
Outcome = Reply | BusFault


class Wire(Protocol):
    """The world outside. Each call must return before the exchange is asked for the next read."""

    def connect(self) -> None:
        """Open the connection. Then call `connected`, or `abandon`."""

    def send(self, frame: bytes) -> None: ...

    def hang_up(self) -> None: ...

    def wake_at(self, moment: float) -> None:
        """Call `wake` then. This replaces any earlier wish."""

    def count(self, fault: BusFault) -> None:
        """Called once for each fault, whether it ends a read or not."""

    def finish(self, outcome: Outcome) -> None: ...


class State(Enum):
    IDLE = auto()
    CONNECTING = auto()
    WAITING = auto()
    """For the line to be free, and for the unit's rest to end."""
    ASKING = auto()
    LISTENING = auto()
    """The reply has come, and the line has not yet gone quiet."""
    WARY = auto()
    """A request timed out recently, and software on the way may reorder replies. If the reply in
    hand is that late one, the true one follows soon."""


# Looking a member up on its enum class is slow enough to show in a profile.
IDLE, ASKING = State.IDLE, State.ASKING


class Exchange(ABC):
    # Of the read under way.
    _request: Request
    _timeout: float
    # Of the request that was sent last.
    _sent_at: float
    _too_old_at: float

    __slots__ = (
        "_is_connected", "_request", "_sent_at", "_timeout", "_too_old_at", "_wire", "due_at",
        "framing", "has_answered", "spec", "state", "timeouts_in_a_row",
    )  # fmt: skip

    def __init__(self, spec: BusSpec, wire: Wire, framing: Framing) -> None:
        self.spec = spec
        self.framing = framing
        self.state = IDLE
        self.has_answered = False
        """Whether the present connection has brought a reply."""
        self.timeouts_in_a_row = 0
        self.due_at = math.inf
        """When `wake` has something to do."""
        self._wire = wire
        self._is_connected = False

    def ready_at(self, unit_id: int) -> float:
        """Before this time, a read of the unit would have to wait."""
        return 0.0

    def read(self, request: Request, timeout: float, now: float) -> None:
        self._request, self._timeout = request, timeout
        self._wait_for_turn(now)

    @abstractmethod
    def receive(self, data: bytes, at: Instant) -> None: ...

    def connected(self, now: float) -> None:
        self._is_connected, self.timeouts_in_a_row = True, 0
        if self.state is State.CONNECTING:
            self._wait_for_turn(now)

    def wake(self, now: float) -> None:
        """First pass all bytes that are waiting to `receive`, or their unit would seem silent."""
        if now < self.due_at:
            return
        if self.state is ASKING:
            self._time_out(now)
        else:
            self._go_on(now)

    def connection_lost(self, now: float) -> None:
        had_answered = self.has_answered
        self._forget_connection()
        if self.state in (IDLE, State.LISTENING, State.WARY):
            return
        # Some devices close after each reply.
        if had_answered and self._may_ask_again:
            self._wait_for_turn(now)
        else:
            self._fail(BusFault.CONNECTION_LOST, now)

    def abandon(self) -> None:
        """The connection is closed, and nobody waits for the read any more."""
        self._forget_connection()
        self.state, self.due_at = IDLE, math.inf

    @property
    def _may_ask_again(self) -> bool:
        """On a new connection, within the same read."""
        return True

    def _wait_for_turn(self, now: float) -> None:
        if self._is_connected:
            self._wait_for_line(now)
        else:
            self.state, self.due_at = State.CONNECTING, math.inf
            self._wire.connect()

    @abstractmethod
    def _wait_for_line(self, now: float) -> None: ...

    @abstractmethod
    def _go_on(self, now: float) -> None:
        """A wait has ended, other than that for a reply."""

    @abstractmethod
    def _time_out(self, now: float) -> None: ...

    def _set_alarm(self, moment: float) -> None:
        self.due_at = moment
        self._wire.wake_at(moment)

    def _give_out(self, reply: Reply) -> None:
        pdu, _, _ = reply
        if pdu[0] & EXCEPTION_BIT:
            self._wire.count(BusFault.EXCEPTION)
        self._finish(reply)

    def _fail_for_silence(self, fault: BusFault, now: float) -> None:
        late = now > self.due_at + STALL
        self.timeouts_in_a_row += not late
        self._fail(BusFault.GATEWAY_LATE if late else fault, now)

    def _fail(self, fault: BusFault, now: float) -> None:
        self._wire.count(fault)
        self._finish(fault)

    def _finish(self, outcome: Outcome) -> None:
        self.state, self.due_at = IDLE, math.inf
        self._wire.finish(outcome)

    def _forget_connection(self) -> None:
        self._is_connected = self.has_answered = False
        self.framing.received = b""
