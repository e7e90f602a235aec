"""The framing of Modbus RTU, on a serial port or through a converter.

Frames are found by their content, because USB and TCP lose the pauses between them.
"""

import re

from pymodbus.framer import FramerRTU

from gateway.modbus.faults import BusFault
from gateway.modbus.framing import (
    PDU_CODEC,
    READS,
    WRITES,
    WRITES_OF_MANY,
    WRITES_OF_ONE,
    Frame,
    Framing,
    Request,
    fits,
)
from gateway.modbus.replies import EXCEPTION_BIT

_FRAMER = FramerRTU(PDU_CODEC)
_REPLY_FUNCTIONS = READS + bytes(function | EXCEPTION_BIT for function in READS)
_READS_OF_BITS, _READS_OF_REGISTERS = b"\x01\x02", b"\x03\x04"
_FUNCTIONS = _REPLY_FUNCTIONS + WRITES
_FRAME_START = re.compile(rb"(?s)(?=.[%s].)" % _FUNCTIONS)
_REQUEST_BYTES, _LONGEST_FRAME = 8, 256


class RtuFraming(Framing):
    def __init__(self) -> None:
        super().__init__()
        self._ever_sent: set[bytes] = set()
        self._last_sent = b""

    def _wrap(self, unit_id: int, pdu: bytes) -> bytes:
        return _FRAMER.encode(pdu, unit_id, 0)

    def begin(self, request: Request) -> bytes:
        self.received, self._last_sent = b"", request.frame
        self._ever_sent.add(request.frame)
        return request.frame

    def next_frame(self, awaited: Request | None) -> Frame | None:
        data = self.received
        for found in _FRAME_START.finditer(data):
            rest = data[found.start() :]
            # Test for our own requests first: they can also look like a reply with a valid CRC.
            if rest[:_REQUEST_BYTES] in self._ever_sent:
                return self._take(rest, _REQUEST_BYTES, is_request=True)
            if self._last_sent.startswith(rest):
                break
            # Then for a reply: without its last byte, one in 256 has a valid CRC as a request.
            if rest[1] in _REPLY_FUNCTIONS and not _is_three_bytes_of_bits(rest):
                size = _reply_size(rest)
                if _is_whole(rest, size):
                    # A request for wire address 768 to 1023 always looks like three bytes of data.
                    return self._take(rest, size, is_request=size == _request_size(rest))
                if len(rest) < size and _may_become_the_reply(rest, awaited):
                    break
            if (length := _request_size(rest)) and _is_whole(rest, length):
                # Or it is a byte of noise and then the reply, whose unit id looks like a function.
                if _may_become_the_reply(reply := rest[1:], awaited):
                    if len(reply) < _reply_size(reply):
                        break
                    if _is_whole(reply, _reply_size(reply)):
                        continue
                return self._take(rest, length, is_request=True)
        self.received = data[-2 * _LONGEST_FRAME :]
        return None

    def _take(self, data: bytes, size: int, *, is_request: bool) -> Frame:
        self.received = data[size:]
        return data[0], data[1 : size - 2], is_request

    def fault_at_timeout(self) -> BusFault:
        return self._garbled_or_silent(len(self.received))


def _is_whole(data: bytes, size: int) -> bool:
    return len(data) >= size and FramerRTU.compute_CRC(data[:size]) == 0


def _is_three_bytes_of_bits(data: bytes) -> bool:
    """We never ask for so many, because the reply would be as long as a request."""
    return data[1] in _READS_OF_BITS and data[2] == 3


def _may_become_the_reply(data: bytes, awaited: Request | None) -> bool:
    return awaited is not None and data[0] == awaited.unit_id and fits(data[1:3], awaited.shape)


def _reply_size(data: bytes) -> int:
    return 5 if data[1] & EXCEPTION_BIT else 5 + data[2]


def _request_size(data: bytes) -> int | None:
    """If the data starts like any master's request."""
    if len(data) < _REQUEST_BYTES:
        return None
    if data[1] in WRITES_OF_MANY:
        return 9 + data[6]
    if data[1] in _READS_OF_REGISTERS and data[4]:
        return None  # No reply can hold 256 registers, so nobody asks for them.
    return _REQUEST_BYTES if data[1] in READS + WRITES_OF_ONE else None
