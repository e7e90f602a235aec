"""Requests, and what the exchange asks of a framing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from pymodbus.pdu import DecodePDU, ModbusPDU
from pymodbus.pdu.bit_message import ReadCoilsRequest, ReadDiscreteInputsRequest
from pymodbus.pdu.register_message import ReadHoldingRegistersRequest, ReadInputRegistersRequest

from gateway.modbus.address import Address, Table
from gateway.modbus.faults import BusFault
from gateway.modbus.plan import Block, Shape
from gateway.modbus.replies import EXCEPTION_BIT

PDU_CODEC = DecodePDU(is_server=False)
_REQUESTS: dict[Table, Callable[..., ModbusPDU]] = {
    Table.COIL: ReadCoilsRequest,
    Table.DISCRETE: ReadDiscreteInputsRequest,
    Table.HOLDING: ReadHoldingRegistersRequest,
    Table.INPUT: ReadInputRegistersRequest,
}
# Function codes. The writes are only ever heard, from another master.
READS = bytes(_REQUESTS)
WRITES_OF_ONE, WRITES_OF_MANY = b"\x05\x06", b"\x0f\x10"
WRITES = WRITES_OF_ONE + WRITES_OF_MANY

Frame = tuple[int, bytes, bool]
"""`unit_id, pdu, is_request`. A plain tuple is cheaper than a named one. Always unpack it."""


@dataclass(frozen=True, slots=True)
class Request:
    """One read of one unit, built once and sent many times."""

    unit_id: int
    block: Block
    shape: Shape
    pdu: bytes
    frame: bytes
    reply_start: bytes
    """See `TcpFraming.whole_reply`. Empty in the other framings."""
    reply_size: int
    marker: "Request | None"


class Framing(ABC):
    """Wraps requests, and finds the frames in the bytes that come back."""

    __slots__ = ("received",)

    def __init__(self) -> None:
        self.received = b""
        """The bytes that are not yet part of a frame. The exchange adds to them."""

    def request(self, unit_id: int, block: Block) -> Request:
        pdu = _read_pdu(block.address, block.count)
        marker = self.request(unit_id, block.marker) if block.marker else None
        frame, reply = self._wrap(unit_id, pdu), self._reply_to(unit_id, block.shape)
        return Request(unit_id, block, block.shape, pdu, frame, *reply, marker)

    def _reply_to(self, unit_id: int, shape: Shape) -> tuple[bytes, int]:
        return b"", 0

    @abstractmethod
    def _wrap(self, unit_id: int, pdu: bytes) -> bytes: ...

    @abstractmethod
    def begin(self, request: Request) -> bytes:
        """The request is sent now. Return its bytes."""

    @abstractmethod
    def next_frame(self, awaited: Request | None) -> Frame | None:
        """Take one frame out of `received`."""

    @abstractmethod
    def fault_at_timeout(self) -> BusFault:
        """What the bytes that are left over say about a read that got no reply."""

    @staticmethod
    def _garbled_or_silent(stray_bytes: int) -> BusFault:
        # One or two bytes are not a reply: an RS-485 driver can make them as it switches off.
        return BusFault.GARBLED if stray_bytes > 2 else BusFault.NO_ANSWER


def fits(pdu: bytes, shape: Shape) -> bool:
    """Whether the PDU could be the reply to a request of this shape."""
    function, data_bytes = shape
    is_exception = pdu[0] == function | EXCEPTION_BIT
    return is_exception or (pdu[0] == function and pdu[1] == data_bytes)


def shapes_asked_by(pdu: bytes, register_bits: Iterable[int]) -> set[Shape]:
    """Those that the reply to any master's request can have, if it can look like one of ours."""
    if pdu[0] not in READS:
        return set()
    address, count = Address(Table(pdu[0]), 0), int.from_bytes(pdu[3:5])
    return {Block(address, count, register_bits=bits).shape for bits in register_bits}


@lru_cache(maxsize=16384)
def _read_pdu(address: Address, count: int) -> bytes:
    """Every request is built here, and only reads are built: the gateway cannot write."""
    request = _REQUESTS[address.table](address=address.wire, count=count)
    return bytes((request.function_code,)) + PDU_CODEC.encode(request)
