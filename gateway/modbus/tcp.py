"""The framing of Modbus TCP, where a transaction id ties each reply to its request."""

import random
from struct import Struct

from gateway.modbus.faults import BusFault
from gateway.modbus.framing import Frame, Framing, Request
from gateway.modbus.plan import Shape
from gateway.modbus.replies import EXCEPTION_BIT

# Transaction id, protocol id, length of the rest, unit id. pymodbus's framer is not used, because
# it logs every damaged header, and waits for as many bytes as a damaged header announces.
_HEADER = Struct(">HHHB")
_AS_LONG_AS_A_REQUEST = 3
_LONGEST_REST = 254
_LAST_TRANSACTION = 65_000
# The header, the function and the code.
_EXCEPTION_BYTES = _HEADER.size + 2


class StreamLost(Exception):
    """Nothing shows where the next frame starts, so the connection must be closed."""


class TcpFraming(Framing):
    __slots__ = ("_id_bytes", "_swapped", "_transaction")

    def __init__(self) -> None:
        super().__init__()
        # Start at a random id: a converter may still hold a reply from before a restart.
        self._transaction = random.randrange(_LAST_TRANSACTION)
        self._id_bytes = b""
        self._swapped = -1
        """The last transaction whose id came back with its bytes swapped."""

    def _wrap(self, unit_id: int, pdu: bytes) -> bytes:
        """All but the transaction id."""
        return _HEADER.pack(0, 0, len(pdu) + 1, unit_id)[2:] + pdu

    def _reply_to(self, unit_id: int, shape: Shape) -> tuple[bytes, int]:
        function, data_bytes = shape
        whole = self._wrap(unit_id, bytes((function, data_bytes)) + bytes(data_bytes))
        # An echo of the request could pass for a reply of the same length.
        return whole[:-data_bytes], 0 if data_bytes == _AS_LONG_AS_A_REQUEST else 2 + len(whole)

    def begin(self, request: Request) -> bytes:
        self._transaction = self._transaction % _LAST_TRANSACTION + 1
        self._id_bytes = self._transaction.to_bytes(2)
        return self._id_bytes + request.frame

    def whole_reply(self, data: bytes, awaited: Request) -> bytes:
        """The PDU, if these bytes alone are beyond doubt the data that was asked for. Else empty.

        Nearly every reply is, and that is much quicker to see than what else it might be.
        """
        if len(data) != awaited.reply_size or self.received:
            return b""
        return data[7:] if data.startswith(self._id_bytes + awaited.reply_start) else b""

    def next_frame(self, awaited: Request | None) -> Frame | None:
        """Frames of other transactions are dropped. May raise StreamLost."""
        data = self.received
        answer = None
        while len(data) > _HEADER.size:
            transaction, protocol, rest, unit_id = _HEADER.unpack_from(data)
            if protocol or not 3 <= rest <= _LONGEST_REST:
                raise StreamLost
            end = 6 + rest
            # Some devices count one byte too many in an exception, and may or may not send it.
            if end == _EXCEPTION_BYTES + 1 and data[7] & EXCEPTION_BIT and len(data) >= end - 1:
                pdu, data = data[7:_EXCEPTION_BYTES], data[end:]
            elif len(data) >= end:
                pdu, data = data[7:end], data[end:]
            else:
                break
            # An echo of the request is not its reply.
            if awaited and transaction == self._transaction and pdu != awaited.pdu:
                answer = unit_id, pdu, False
            elif transaction != self._transaction and _swap(transaction) == self._transaction:
                self._swapped = self._transaction
        self.received = data
        if answer and data:
            # Bytes are left over, so the reply may be a cut one joined to the start of another.
            raise StreamLost
        return answer

    def fault_at_timeout(self) -> BusFault:
        if self.received:
            return BusFault.NOT_MODBUS_TCP
        swapped, self._swapped = self._swapped, -1
        return BusFault.SWAPPED_ID if swapped == self._transaction else BusFault.NO_ANSWER


def _swap(word: int) -> int:
    return int.from_bytes(word.to_bytes(2), "little")
