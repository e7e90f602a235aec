"""Reads on RTU and ASCII, also through a converter. A reply does not name its request there.

                 read                     connected
        IDLE ------------> CONNECTING ----------------+
         ^ |                    ^                     v
         | +--------------------|----------------> WAITING <------------+
         |    read              | connection_lost     |                 |
         |                      |                     | _send           | _end_step: a step
         |                      |                     v                 | more is needed
         |                      +----------------- ASKING               |
         |                                            | _accept         |
         |  _judge                                    v                 |
         +<---------------------------------------- LISTENING ----------+
         |                                            | _end_step
         |  _judge                                    v
         +<---------------------------------------- WARY

`_fail` and `abandon` lead from every state to IDLE. A read can take several steps (see `Step`).
These rules add to those in `exchange.py`:

1. The step READ is sent only while the unit owes no reply of that shape, to us or to another
   master. What a unit owes outlasts the connection, because a converter may deliver a late reply
   on the next one.
2. A request that we did not send voids a read that has sent anything.
3. A member of a pair sends nothing until it has heard no other master for longer than a scan.
"""

from collections import defaultdict
from enum import Enum, auto

from gateway.core.values import Instant
from gateway.modbus.ascii import AsciiFraming
from gateway.modbus.backlog import Backlog, OpenRequest
from gateway.modbus.exchange import ASKING, IDLE, Exchange, Reply, State, Wire
from gateway.modbus.faults import BusFault
from gateway.modbus.framing import Request, fits, shapes_asked_by
from gateway.modbus.replies import EXCEPTION_BIT
from gateway.modbus.rtu import RtuFraming
from gateway.modbus.specs import BusSpec, SerialFraming
from gateway.modbus.traffic import Traffic

_FRAMINGS = {SerialFraming.RTU: RtuFraming, SerialFraming.ASCII: AsciiFraming}


class Step(Enum):
    """Why a frame is sent. In all steps but READ, any reply of the right shape will do."""

    TRIAL = auto()
    """The read itself, to see whether the unit answers at all. The reply is thrown away."""
    MARKER = auto()
    """A read of another shape. Units answer in order, so its reply clears the backlog."""
    READ = auto()
    CONFIRM = auto()
    """The reply was a copy of the last one, or two reads have equal values. This shows which."""


class SerialExchange(Exchange):
    # Of the read under way.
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
    _sent: Request
    _complaint: BusFault | None
    _reply: Reply | None

    def __init__(self, spec: BusSpec, wire: Wire, framing: SerialFraming) -> None:
        super().__init__(spec, wire, _FRAMINGS[framing]())
        self._units: defaultdict[int, Backlog] = defaultdict(Backlog)
        self._traffic = Traffic(spec.connection)

    def ready_at(self, unit_id: int) -> float:
        return self._units[unit_id].ready_at

    def read(self, request: Request, timeout: float, now: float) -> None:
        self._step = self._suspected_copy = None
        super().read(request, timeout, now)

    def receive(self, data: bytes, at: Instant) -> None:
        framing = self.framing
        self._traffic.heard_at = at.monotonic
        framing.received += data
        while framing.received and (frame := framing.next_frame(self._awaited)):
            unit_id, pdu, is_request = frame
            if is_request:
                self._hear_request(unit_id, pdu, at.monotonic)
            else:
                self._hear_reply(unit_id, pdu, at)

    @property
    def _awaited(self) -> Request | None:
        """The request whose reply is due."""
        return self._sent if self.state is ASKING else None

    @property
    def _may_ask_again(self) -> bool:
        """Behind a converter, the unit may still answer. The others must not wait for that."""
        return self.state is not ASKING

    # Sending

    def _wait_for_line(self, now: float) -> None:
        listened_at = self._traffic.listen_for_a_master(self.spec, now, heard=False)
        ready_at = max(self._traffic.quiet_until, listened_at, self.ready_at(self._request.unit_id))
        self._await_silence(State.WAITING, max(now, ready_at))
        self._go_on_in_silence(now)

    def _go_on(self, now: float) -> None:
        if self.state is State.WARY:
            self._judge(now)
        else:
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
            return Step.READ, request
        if self._step is None and not unit.answers_markers:
            return Step.TRIAL, request
        assert request.marker, "the plan gives every read on such a bus a marker"
        return Step.MARKER, request.marker

    def _send(self, step: Step, request: Request, now: float) -> None:
        self.state, self._step, self._sent = ASKING, step, request
        self._reply = self._complaint = None
        self._sent_at, start = now, now + self._traffic.wire_time(request)
        self._traffic.unechoed = request
        unit = self._units[request.unit_id]
        unit.asked(request.shape, now, self.spec.timeout)
        unit.rest_until = start + 2 * self.spec.timeout
        self._too_old_at = start + self.spec.timeout
        self._set_alarm(start + self._timeout)
        self._wire.send(self.framing.begin(request))

    # Hearing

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
        if self.state is not IDLE and (self._step or spec.listens_first):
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
            if has_32_bit_registers or (self._step is Step.READ and not maybe_a_copy):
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
        if self._step is Step.READ and pdu[0] & EXCEPTION_BIT and unit.owes_anything:
            # This exception may be for an earlier request. Wait a little, in case data follows.
            grace = self._traffic.gap + 2 * max(seconds, unit.response_time)
            self._set_alarm(min(self.due_at, now + grace))
            return
        if self._step is Step.READ and maybe_a_copy:
            self._suspected_copy = pdu
        unit.response_time = seconds
        self._accept(unit, now)

    def _accept(self, unit: Backlog, now: float) -> None:
        self.has_answered, self.timeouts_in_a_row = True, 0
        unit.rest_until = 0.0
        self._await_silence(State.LISTENING, now)
        self._go_on_in_silence(now)

    def _time_out(self, now: float) -> None:
        fault = self._complaint or self.framing.fault_at_timeout()
        self._hear_held_back_requests(now)
        if self.state is not ASKING:
            return
        unit = self._units[self._request.unit_id]
        if self._reply:
            unit.refused_then_silent()
            self._accept(unit, now)
        else:
            unit.timed_out(now, self.spec.timeout)
            self._fail_for_silence(fault, now)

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

        is_last = self._step is (Step.CONFIRM if self._suspected_copy else Step.READ)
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

    def _fail(self, fault: BusFault, now: float) -> None:
        if self.state is ASKING:
            if self._timeout >= self.spec.timeout:
                self._traffic.quiet_until = now + self._time_for_a_stray_reply
            unit = self._units[self._request.unit_id]
            had_its_chance = fault not in (BusFault.OTHER_MASTER, BusFault.GATEWAY_LATE)
            if self._step is Step.MARKER and not unit.answers_markers and had_its_chance:
                unit.wait_out(self._owed_before, now, self.spec.timeout)
        super()._fail(fault, now)

    @property
    def _time_for_a_stray_reply(self) -> float:
        """It must not collide with our next request. A longer wait would make values stale."""
        return min(self.spec.timeout, self.spec.poll_every) / 2
