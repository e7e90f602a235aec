"""One read at a time, on any framing, with no I/O: bytes and time in, calls on a `Wire` out.

                 read                     connected
        IDLE ------------> CONNECTING ----------------+
         ^ |                    ^                     v
         | +--------------------|----------------> WAITING <------------+
         |    read              | connection_lost     |                 |
         |                      |                     | _send           | _end_step: a step
         |  _take_named_reply   |                     v                 | more is needed
         +<---------------------+----------------- ASKING               |
         |                                            | _accept         |
         |  _judge                                    v                 |
         +<---------------------------------------- LISTENING ----------+
         |                                            | _end_step
         |  _judge                                    v
         +<---------------------------------------- WARY

`_fail` and `abandon` lead from every state to IDLE. On Modbus TCP a reply names its request, so a
healthy read is only IDLE, ASKING, IDLE. Elsewhere a read can take several steps (see `Step`).

1. Each `read` ends in exactly one call of `Wire.finish`, unless it is abandoned.
2. Only the request of the read under way, or its marker, is sent, and only one at a time.
3. A reply is given out only if it has the unit, function and length that were asked for, and was
   handled within the timeout. After that its age is unknown. `_has_fixed_unit_id` is the exception.
4. Where replies name no request, the step READ is sent only while the unit owes no reply of that
   shape, to us or to another master. What a unit owes outlasts the connection, because a converter
   may deliver a late reply on the next one.
5. A request that we did not send voids a read that has sent anything.
6. A timeout or a reply that the gateway handled late is never blamed on the unit.
7. A read outlives a connection only if that connection has answered. So it cannot loop for ever.
8. A member of a pair sends nothing until it has heard no other master for longer than a scan.

pymodbus's client is not used. It mistakes a late RTU reply for the next one, accepts any length and
transaction id 0, and hides the stray frames that these rules must see.
"""

import math
from collections import defaultdict
from enum import Enum, auto
from typing import Protocol

from gateway.core.values import Instant
from gateway.modbus.ascii import AsciiFraming
from gateway.modbus.backlog import Backlog, OpenRequest
from gateway.modbus.faults import BusFault
from gateway.modbus.framing import Framing, Request, StreamLost, fits, shapes_asked_by
from gateway.modbus.replies import EXCEPTION_BIT
from gateway.modbus.rtu import RtuFraming
from gateway.modbus.specs import BusSpec, SerialFraming, Tcp
from gateway.modbus.tcp import TcpFraming
from gateway.modbus.traffic import Traffic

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


class Step(Enum):
    """Why a frame is sent. In all steps but READ, any reply of the right shape will do."""

    TRIAL = auto()
    """The read itself, to see whether the unit answers at all. The reply is thrown away."""
    MARKER = auto()
    """A read of another shape. Units answer in order, so its reply clears the backlog."""
    READ = auto()
    CONFIRM = auto()
    """The reply was a copy of the last one, or two reads have equal values. This shows which."""


# Looking a member up on its enum class is slow enough to show in a profile.
_IDLE, _ASKING, _READ = State.IDLE, State.ASKING, Step.READ

_SERIAL_FRAMINGS = {SerialFraming.RTU: RtuFraming, SerialFraming.ASCII: AsciiFraming}
# The unit ids that mean "this device itself" on Modbus TCP.
_NO_UNIT = (0, 255)


class Exchange:
    # Of the read under way.
    _request: Request
    _timeout: float
    _step: Step | None
    """The last one that was sent."""
    _suspected_copy: bytes | None
    _owed_before: list[OpenRequest]
    _is_first_contact: bool
    _usual_seconds: float
    # Of the step under way.
    _not_before: float
    _give_up_at: float
    """On a line that never goes quiet, the wait for silence ends then."""
    _sent_at: float
    _too_old_at: float
    _complaint: BusFault | None
    _reply: Reply | None

    def __init__(self, spec: BusSpec, wire: Wire) -> None:
        self.spec = spec
        self.framing: Framing = (
            TcpFraming()
            if isinstance(spec.connection, Tcp)
            else _SERIAL_FRAMINGS[spec.connection.framing]()
        )
        self.state = _IDLE
        self.has_answered = False
        """Whether the present connection has brought a reply."""
        self.timeouts_in_a_row = 0
        self.due_at = math.inf
        """When `wake` has something to do."""
        self._wire = wire
        self._named = self.framing.names_requests
        self._is_connected = False
        self._last_unit_id: int | None = None
        """Of the last reply on Modbus TCP. A wrong one counts only on a new connection."""
        self._awaited: Request | None = None
        self._units: defaultdict[int, Backlog] = defaultdict(Backlog)
        self._traffic = Traffic(spec.connection)

    def ready_at(self, unit_id: int) -> float:
        """Before this time, a read of the unit would have to wait."""
        return 0.0 if self._named else self._units[unit_id].ready_at

    def read(self, request: Request, timeout: float, now: float) -> None:
        self._request, self._timeout = request, timeout
        self._step = self._suspected_copy = None
        if self._named and self._is_connected and not self.spec.pause:
            self._send(_READ, request, now)
        else:
            self._wait_for_turn(now)

    def connected(self, now: float) -> None:
        self._is_connected, self.timeouts_in_a_row = True, 0
        if self.state is State.CONNECTING:
            self._wait_for_turn(now)

    def receive(self, data: bytes, at: Instant) -> None:
        framing, awaited = self.framing, self._awaited
        self._traffic.heard_at = at.monotonic
        if awaited and (pdu := framing.whole_reply(data, awaited)):
            self._last_unit_id = awaited.unit_id
            self._take_in_time(pdu, at)
            return
        framing.received += data
        try:
            while framing.received and (frame := framing.next_frame(self._awaited)):
                unit_id, pdu, is_request = frame
                if self._named:
                    self._take_named_reply(unit_id, pdu, at)
                elif is_request:
                    self._hear_request(unit_id, pdu, at.monotonic)
                else:
                    self._hear_reply(unit_id, pdu, at)
        except StreamLost:
            self._hang_up()
            if self.state is _ASKING:
                self._fail(BusFault.NOT_MODBUS_TCP, at.monotonic)
                return
            self._wire.count(BusFault.NOT_MODBUS_TCP)
            if self.state is State.WAITING:
                self._finish(BusFault.NOT_MODBUS_TCP)

    def wake(self, now: float) -> None:
        """First pass all bytes that are waiting to `receive`, or their unit would seem silent."""
        if now < self.due_at:
            return
        if self.state is _ASKING:
            self._time_out(now)
        elif self.state is State.WARY:
            self._judge(now)
        else:
            self._go_on_in_silence(now)

    def connection_lost(self, now: float) -> None:
        had_answered = self.has_answered
        self._forget_connection()
        if self.state in (_IDLE, State.LISTENING, State.WARY):
            return
        # Some devices close after each reply. But behind a converter the unit may still answer a
        # request that has gone out, and the other units must not wait for that.
        may_ask_again = self._named or self.state is not _ASKING
        if had_answered and may_ask_again:
            self._wait_for_turn(now)
        else:
            self._fail(BusFault.CONNECTION_LOST, now)

    def abandon(self) -> None:
        """The connection is closed, and nobody waits for the read any more."""
        self._forget_connection()
        self.state, self._awaited, self.due_at = _IDLE, None, math.inf

    # Sending

    def _wait_for_turn(self, now: float) -> None:
        self._awaited = None
        if not self._is_connected:
            self.state, self.due_at = State.CONNECTING, math.inf
            self._wire.connect()
        elif self._named:
            self.state = State.WAITING
            self._not_before = self._give_up_at = now + self.spec.pause
            self._go_on_in_silence(now)
        else:
            listened_at = self._traffic.listen_for_a_master(self.spec, now, heard=False)
            ready_at = max(
                self._traffic.quiet_until, listened_at, self.ready_at(self._request.unit_id)
            )
            self._await_silence(State.WAITING, max(now, ready_at))
            self._go_on_in_silence(now)

    def _await_silence(self, state: State, not_before: float) -> None:
        self.state, self._not_before = state, not_before
        self._give_up_at = not_before + self._traffic.gap + self.spec.pause + self.spec.timeout

    def _go_on_in_silence(self, now: float) -> None:
        silent_at = min(self._traffic.free_at(self.spec.pause), self._give_up_at)
        if now < (moment := max(self._not_before, silent_at)):
            self._set_alarm(moment)
        elif self.state is State.LISTENING:
            self._end_step(now)
        elif self._named:
            self._send(_READ, self._request, now)
        else:
            self._send(*self._choose_step(), now)

    def _choose_step(self) -> tuple[Step, Request]:
        """Called at the last moment, because another master may just have asked the unit."""
        request = self._request
        unit = self._units[request.unit_id]
        if self._step is None:
            self._owed_before = unit.open_requests.copy()
            self._is_first_contact = unit.is_first_contact
        if self._suspected_copy:
            return Step.CONFIRM, request
        if not unit.owes(request.shape):
            self._usual_seconds = unit.response_time
            return _READ, request
        if self._step is None and not unit.answers_markers:
            return Step.TRIAL, request
        assert request.marker, "the plan gives every read on such a bus a marker"
        return Step.MARKER, request.marker

    def _send(self, step: Step, request: Request, now: float) -> None:
        self.state, self._step, self._awaited = _ASKING, step, request
        self._reply = self._complaint = None
        self._sent_at = start = now
        if not self._named:
            start += self._traffic.wire_time(request)
            self._traffic.unechoed = request
            unit = self._units[request.unit_id]
            unit.asked(request.shape, now, self.spec.timeout)
            unit.rest_until = start + 2 * self.spec.timeout
        self._too_old_at = start + self.spec.timeout
        self.due_at = start + self._timeout
        self._wire.wake_at(self.due_at)
        self._wire.send(self.framing.begin(request))

    def _set_alarm(self, moment: float) -> None:
        self.due_at = moment
        self._wire.wake_at(moment)

    # Hearing

    def _take_named_reply(self, unit_id: int, pdu: bytes, at: Instant) -> None:
        request, now = self._request, at.monotonic
        function, data_bytes = request.shape
        if pdu[0] & EXCEPTION_BIT:
            right_length = len(pdu) == 2
        else:
            # The function code, a byte count, then the data.
            right_length = pdu[1] == data_bytes and len(pdu) == 2 + data_bytes

        right_unit = unit_id == request.unit_id or self._has_fixed_unit_id(unit_id)
        if right_unit or not self.has_answered:
            self._last_unit_id = unit_id
        if not right_unit or pdu[0] & ~EXCEPTION_BIT != function:
            self._fail(BusFault.MISMATCHED, now)
        elif not right_length:
            self._fail(BusFault.WRONG_LENGTH, now)
        else:
            self._take_in_time(pdu, at)

    def _take_in_time(self, pdu: bytes, at: Instant) -> None:
        if at.monotonic > self._too_old_at:
            self._fail(BusFault.GATEWAY_LATE, at.monotonic)
            return
        self.has_answered, self.timeouts_in_a_row = True, 0
        self._give_out((pdu, at, at.monotonic - self._sent_at))

    def _has_fixed_unit_id(self, unit_id: int) -> bool:
        """A device with no serial line behind it may put the same unit id into every reply.

        Behind a Modbus gateway, a wrong id means another unit's values. So it is believed only if
        the last reply had it too, and cannot be another unit of this bus.
        """
        units = {device.unit_id for device in self.spec.devices}
        is_no_other_unit = len(units) <= 1 or (unit_id in _NO_UNIT and unit_id not in units)
        return is_no_other_unit and self._last_unit_id in (None, unit_id)

    def _register_sizes(self, unit_id: int) -> set[int]:
        devices = (device for device in self.spec.devices if device.unit_id == unit_id)
        return {16, *(device.register_bits for device in devices)}

    def _hear_request(self, unit_id: int, pdu: bytes, now: float) -> None:
        traffic, spec = self._traffic, self.spec
        may_be_our_echo = traffic.take_echo(unit_id, pdu)
        if may_be_our_echo and (spec.local_echo or traffic.always_echoes):
            return
        unit = self._units[unit_id]
        for shape in shapes_asked_by(pdu, self._register_sizes(unit_id)):
            unit.asked(shape, now, spec.timeout)
        if may_be_our_echo:
            # Or another master asks the same. Either reply is right, and the other is now owed.
            return
        if self._awaited and self._awaited.unit_id == unit_id:
            # Buffers hide which of the two requests the unit got first, so allow for both orders.
            unit.asked(self._awaited.shape, now, spec.timeout)
        traffic.taken_until = now + self._time_for_a_stray_reply
        traffic.listen_for_a_master(spec, now, heard=True)
        if self.state is not _IDLE and (self._step or spec.listens_first):
            self._fail(BusFault.OTHER_MASTER, now)
        else:
            self._wire.count(BusFault.OTHER_MASTER)

    def _hear_reply(self, unit_id: int, pdu: bytes, at: Instant) -> None:
        unit, awaited = self._units[unit_id], self._awaited
        self._traffic.taken_until = 0.0
        if awaited is None or awaited.unit_id != unit_id:
            unit.heard(pdu, None)
            # Some converters pass on only the replies that another master gets.
            if at.monotonic < (self._traffic.listening_until or 0.0):
                self._traffic.listen_for_a_master(self.spec, at.monotonic, heard=True)
                if self.state is State.WAITING:
                    self._fail(BusFault.OTHER_MASTER, at.monotonic)
        elif not fits(pdu, awaited.shape):
            maybe_a_copy = unit.heard(pdu, None)
            function, data_bytes = awaited.shape
            has_32_bit_registers = self._step is Step.TRIAL and fits(
                pdu, (function, 2 * data_bytes)
            )
            if has_32_bit_registers or (self._step is _READ and not maybe_a_copy):
                self._complaint = BusFault.WRONG_LENGTH
        elif self.spec.local_echo and self._traffic.unechoed:
            self._complaint = BusFault.NO_ECHO
        else:
            self._take_fitting_reply(unit, pdu, at, maybe_a_copy=unit.heard(pdu, awaited.block))

    def _take_fitting_reply(
        self, unit: Backlog, pdu: bytes, at: Instant, *, maybe_a_copy: bool
    ) -> None:
        now = at.monotonic
        self._traffic.answered()
        if now > self._too_old_at:
            self._fail(BusFault.GATEWAY_LATE, now)
            return
        seconds = now - self._sent_at
        self._reply = pdu, at, seconds
        if self._step is _READ and pdu[0] & EXCEPTION_BIT and unit.owes_anything:
            # This exception may be for an earlier request. Wait a little, in case data follows.
            grace = self._traffic.gap + 2 * max(seconds, unit.response_time)
            self._set_alarm(min(self.due_at, now + grace))
            return
        if self._step is _READ and maybe_a_copy:
            self._suspected_copy = pdu
        unit.response_time = seconds
        self._accept(unit, now)

    def _accept(self, unit: Backlog, now: float) -> None:
        self.has_answered, self.timeouts_in_a_row, self._awaited = True, 0, None
        unit.rest_until = 0.0
        self._await_silence(State.LISTENING, now)
        self._go_on_in_silence(now)

    def _time_out(self, now: float) -> None:
        late = now > self.due_at + STALL
        fault = self._complaint or self.framing.fault_at_timeout()
        if fault is BusFault.NOT_MODBUS_TCP:
            self._hang_up()
        if not self._named:
            self._hear_held_back_requests(now)
            if self.state is not _ASKING:
                return
            unit = self._units[self._request.unit_id]
            if self._reply:
                unit.refused_then_silent()
                self._accept(unit, now)
                return
            unit.timed_out(now, self.spec.timeout)
        self.timeouts_in_a_row += not late
        self._fail(BusFault.GATEWAY_LATE if late else fault, now)

    def _hear_held_back_requests(self, now: float) -> None:
        """Another master's request can begin like our reply, whose rest was then waited for."""
        while frame := self.framing.next_frame(None):
            unit_id, pdu, is_request = frame
            if is_request:
                self._hear_request(unit_id, pdu, now)

    # Ending

    def _end_step(self, now: float) -> None:
        assert self._reply
        _, _, seconds = self._reply
        unit = self._units[self._request.unit_id]
        if self._step is Step.TRIAL and self._is_first_contact and self._request.block.only:
            # The unit gets only this read, so a reply still to come is recent and holds the
            # right registers. No marker is needed.
            unit.write_off()
        elif self._step is Step.MARKER:
            unit.answers_markers = True
        elif self._step is Step.CONFIRM and unit.last_pdu == self._suspected_copy:
            unit.write_off()

        is_last = self._step is (Step.CONFIRM if self._suspected_copy else _READ)
        if not is_last:
            self._wait_for_turn(now)
        elif now < unit.wary_until:
            self.state = State.WARY
            self._set_alarm(now + 2 * max(seconds, self._usual_seconds))
        else:
            self._judge(now)

    def _judge(self, now: float) -> None:
        assert self._reply
        pdu, _, _ = self._reply
        unit = self._units[self._request.unit_id]
        changed_when_asked_again = self._suspected_copy not in (None, pdu)
        another_reply_followed = unit.last_pdu != pdu
        if changed_when_asked_again or another_reply_followed:
            unit.rest_until = now + self.spec.timeout
            self._fail(BusFault.EXTRA_REPLY, now)
        else:
            self._give_out(self._reply)

    def _give_out(self, reply: Reply) -> None:
        pdu, _, _ = reply
        if pdu[0] & EXCEPTION_BIT:
            self._wire.count(BusFault.EXCEPTION)
        self._finish(reply)

    def _fail(self, fault: BusFault, now: float) -> None:
        if self.state is _ASKING and not self._named:
            if self._timeout >= self.spec.timeout:
                self._traffic.quiet_until = now + self._time_for_a_stray_reply
            unit = self._units[self._request.unit_id]
            had_its_chance = fault not in (BusFault.OTHER_MASTER, BusFault.GATEWAY_LATE)
            if self._step is Step.MARKER and not unit.answers_markers and had_its_chance:
                unit.wait_out(self._owed_before, now, self.spec.timeout)
        self._wire.count(fault)
        self._finish(fault)

    def _finish(self, outcome: Outcome) -> None:
        self.state, self._awaited, self.due_at = _IDLE, None, math.inf
        self._wire.finish(outcome)

    @property
    def _time_for_a_stray_reply(self) -> float:
        """It must not collide with our next request. A longer wait would make values stale."""
        return min(self.spec.timeout, self.spec.poll_every) / 2

    def _hang_up(self) -> None:
        self._wire.hang_up()
        self._forget_connection()

    def _forget_connection(self) -> None:
        self._is_connected = self.has_answered = False
        self.framing.received = b""
