"""Reads on Modbus TCP. A healthy one goes from IDLE to ASKING and back."""

from gateway.core.values import Instant
from gateway.modbus.exchange import ASKING, Exchange, State, Wire
from gateway.modbus.faults import BusFault
from gateway.modbus.replies import EXCEPTION_BIT
from gateway.modbus.specs import BusSpec
from gateway.modbus.tcp import StreamLost, TcpFraming

# The unit ids that mean "this device itself".
_NO_UNIT = (0, 255)


class TcpExchange(Exchange):
    framing: TcpFraming

    __slots__ = ("_last_unit_id",)

    def __init__(self, spec: BusSpec, wire: Wire) -> None:
        super().__init__(spec, wire, TcpFraming())
        self._last_unit_id: int | None = None
        """Of the last reply. A wrong one counts only on a new connection."""

    def receive(self, data: bytes, at: Instant) -> None:
        if self.state is ASKING and (pdu := self.framing.whole_reply(data, self._request)):
            self._last_unit_id = self._request.unit_id
            self._take_in_time(pdu, at)
            return
        self.framing.received += data
        try:
            if frame := self.framing.next_frame(self._request if self.state is ASKING else None):
                unit_id, pdu, _ = frame
                self._check_reply(unit_id, pdu, at)
        except StreamLost:
            self._hang_up()
            if self.state in (ASKING, State.WAITING):
                self._fail(BusFault.NOT_MODBUS_TCP, at.monotonic)
            else:
                self._wire.count(BusFault.NOT_MODBUS_TCP)

    def _wait_for_line(self, now: float) -> None:
        if self.spec.pause:
            self.state = State.WAITING
            self._set_alarm(now + self.spec.pause)
        else:
            self._go_on(now)

    def _go_on(self, now: float) -> None:
        self.state, self._sent_at, self._too_old_at = ASKING, now, now + self.spec.timeout
        self._set_alarm(now + self._timeout)
        self._wire.send(self.framing.begin(self._request))

    def _check_reply(self, unit_id: int, pdu: bytes, at: Instant) -> None:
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
        now = at.monotonic
        if now > self._too_old_at:
            self._fail(BusFault.GATEWAY_LATE, now)
        else:
            self.has_answered, self.timeouts_in_a_row = True, 0
            self._give_out((pdu, at, now - self._sent_at))

    def _has_fixed_unit_id(self, unit_id: int) -> bool:
        """A device with no serial line behind it may put the same unit id into every reply.

        Behind a Modbus gateway, a wrong id means another unit's values. So it is believed only if
        the last reply had it too, and cannot be another unit of this bus.
        """
        units = {device.unit_id for device in self.spec.devices}
        is_no_other_unit = len(units) <= 1 or (unit_id in _NO_UNIT and unit_id not in units)
        return is_no_other_unit and self._last_unit_id in (None, unit_id)

    def _time_out(self, now: float) -> None:
        fault = self.framing.fault_at_timeout()
        if fault is BusFault.NOT_MODBUS_TCP:
            self._hang_up()
        self._fail_for_silence(fault, now)

    def _hang_up(self) -> None:
        self._wire.hang_up()
        self._forget_connection()
