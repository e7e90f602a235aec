"""The framing of Modbus ASCII, on a serial port or through a converter."""

from pymodbus.framer import FramerAscii

from gateway.modbus.faults import BusFault
from gateway.modbus.framing import PDU_CODEC, READS, WRITES, Frame, Framing, Request
from gateway.modbus.replies import EXCEPTION_BIT

_FRAMER = FramerAscii(PDU_CODEC)
_READ_REQUEST_BYTES = 5


class AsciiFraming(Framing):
    def __init__(self) -> None:
        super().__init__()
        self._stray_bytes = 0
        """Since the last request: those that were part of no sound frame."""

    def _wrap(self, unit_id: int, pdu: bytes) -> bytes:
        return _FRAMER.encode(pdu, unit_id, 0)

    def begin(self, request: Request) -> bytes:
        self.received, self._stray_bytes = b"", 0
        return request.frame

    def next_frame(self, awaited: Request | None) -> Frame | None:
        while True:
            used, unit_id, _, pdu = _FRAMER.decode(self.received)
            self.received = self.received[used:]
            if pdu and (_is_request(pdu) or _is_reply(pdu)):
                return unit_id, pdu, _is_request(pdu)
            self._stray_bytes += used
            if not used:
                self.received = self.received[-FramerAscii.MAX_SIZE :]
                return None

    def fault_at_timeout(self) -> BusFault:
        return self._garbled_or_silent(self._stray_bytes + len(self.received))


def _is_request(pdu: bytes) -> bool:
    return pdu[0] in WRITES or (pdu[0] in READS and len(pdu) == _READ_REQUEST_BYTES)


def _is_reply(pdu: bytes) -> bool:
    if pdu[0] & EXCEPTION_BIT:
        return len(pdu) == 2
    return pdu[0] in READS and len(pdu) > 2 and pdu[1] == len(pdu) - 2
