"""Which requests read a device, worked out once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from gateway.modbus.address import LAST_WIRE_ADDRESS, Address
from gateway.modbus.specs import (
    MAX_REGISTERS,
    BusSpec,
    Connection,
    DeviceSpec,
    Line,
    Part,
    PointSpec,
    SerialFraming,
    SerialPort,
    StatusSpec,
    Tcp,
)

# The characters of a request and of a reply with no data, and those of each byte of data.
_CHARACTERS = {SerialFraming.RTU: (8 + 5, 1), SerialFraming.ASCII: (17 + 11, 2)}
# A reply with three bytes of bits would look just like a request.
_MOST_BITS = 16
# Seconds allowed for a device to prepare its reply, and for a USB adapter to pass it on.
_ASSUMED_TURNAROUND = 0.020
# Modbus over Serial Line 2.5.1.1: 3.5 characters, but never less than this.
SHORTEST_FRAME_GAP = 0.00175

Shape = tuple[int, int]
"""A function code and a number of data bytes. An RTU reply shows only these and the unit id."""


class Piece(NamedTuple):
    """One read of a point whose parts lie too far apart for one request."""

    point: PointSpec
    part: int
    is_first: bool
    is_last: bool


@dataclass(frozen=True, slots=True)
class Block:
    """The registers, or the bits, of one request."""

    address: Address
    count: int
    points: tuple[PointSpec, ...] = ()
    status: tuple[StatusSpec, ...] = ()
    register_bits: int = 16
    piece: Piece | None = None
    marker: "Block | None" = None
    """On RTU, a read whose reply cannot be mistaken for this one's. See serial_exchange.py."""
    only: bool = False
    """Whether this is the only read that the unit gets."""

    @classmethod
    def of(cls, part: Part) -> "Block":
        return cls(part.address, part.count, register_bits=part.register_bits)

    @property
    def addresses(self) -> list[Address]:
        return self.address.run(self.count)

    @property
    def data_bytes(self) -> int:
        bits_each = 1 if self.address.table.holds_bits else self.register_bits
        return (bits_each * self.count + 7) // 8

    @property
    def shape(self) -> Shape:
        return self.address.table.value, self.data_bytes

    def __str__(self) -> str:
        noun = "bit" if self.address.table.holds_bits else "register"
        return f"{self.count} {noun}{'s' * (self.count > 1)} from {self.address}"


def plan_device(device: DeviceSpec, connection: Connection) -> tuple[Block, ...]:
    wanted = [_read_of(status) for status in device.status]
    pieces: list[Block] = []
    for point in device.points:
        if whole := whole_read(point, device):
            wanted.append(whole)
        else:
            pieces += _pieces(point)
    blocks = _status_last(pieces + _joined(wanted, device), device)
    if isinstance(connection, Tcp):
        return tuple(blocks)
    # These are enough to choose from, and a PLC may have thousands.
    some = blocks[:2] + [block for block in blocks if block.shape != blocks[0].shape][:1]
    return tuple(with_marker(block, some) for block in blocks)


def _joined(wanted: list[Block], device: DeviceSpec) -> list[Block]:
    blocks: list[Block] = []
    for each in sorted(wanted, key=lambda block: (block.address, -block.count)):
        if blocks and (joined := _join(blocks[-1], each, device)):
            blocks[-1] = joined
        else:
            blocks.append(each)
    return blocks


def _status_last(blocks: list[Block], device: DeviceSpec) -> list[Block]:
    """So that it shows a fault that began while the values were read."""
    only_status = [block for block in blocks if block.status and not block.points]
    mixed = [block for block in blocks if block.status and block.points]
    ordered = [block for block in blocks if not block.status]
    read_again: list[Block] = []
    for place, block in enumerate(mixed, 1):
        later = [point.name for each in mixed[place:] for point in each.points]
        too_early = [status for status in block.status if any(map(status.is_for, later))]
        ordered.append(replace(block, status=tuple(s for s in block.status if s not in too_early)))
        read_again += map(_read_of, too_early)
    return ordered + only_status + _joined(read_again, device)


def _read_of(status: StatusSpec) -> Block:
    return replace(Block.of(status.word), status=(status,))


def span(point: PointSpec) -> Block | None:
    """The read that holds all of a point's parts, whatever the device's limits are."""
    first, *others = point.parts
    if not others:
        return Block(first.address, first.count, (point,), register_bits=first.register_bits)
    if len({(part.address.table, part.register_bits) for part in point.parts}) > 1:
        return None
    start = min(part.address for part in point.parts)
    end = max(part.address.wire + part.count for part in point.parts)
    block = Block(start, end - start.wire, (point,), register_bits=first.register_bits)
    return block if block.data_bytes <= 2 * MAX_REGISTERS else None


def whole_read(point: PointSpec, device: DeviceSpec) -> Block | None:
    """One request for all parts, if the device allows it. Then no carry can come between them."""
    block = span(point)
    if not block or len(point.parts) == 1:
        return block
    allowed = block.count <= device.max_registers and longest_gap(block, device) <= device.max_gap
    return block if allowed else None


def _pieces(point: PointSpec) -> Iterator[Block]:
    """From the coarsest part to the finest, and back. A carry changes a part that is read twice."""
    sizes = [part.coarseness for part in point.parts]
    order = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
    order += [part for part in reversed(order) if sizes[part] > min(sizes)]
    for turn, part in enumerate(order, 1):
        piece = Piece(point, part, is_first=turn == 1, is_last=turn == len(order))
        yield replace(Block.of(point.parts[part]), piece=piece)


def _join(block: Block, other: Block, device: DeviceSpec) -> Block | None:
    offset = other.address.wire - block.address.wire
    count = max(block.count, offset + other.count)
    most = (
        _MOST_BITS if block.address.table.holds_bits else 16 * MAX_REGISTERS // block.register_bits
    )
    if (
        other.address.table is not block.address.table
        or other.register_bits != block.register_bits
        or offset - block.count > device.max_gap
        or count > min(most, device.max_registers)
    ):
        return None
    points, status = block.points + other.points, block.status + other.status
    return Block(block.address, count, points, status, block.register_bits)


def listed(device: DeviceSpec) -> set[Address]:
    """The addresses that the device's settings name."""
    parts = [part for point in device.points for part in point.parts]
    parts += [status.word for status in device.status]
    return {address for part in parts for address in part.addresses}


def longest_gap(block: Block, device: DeviceSpec) -> int:
    own = {address for point in block.points for part in point.parts for address in part.addresses}
    if len(own) == block.count:
        return 0  # As is usual. The device's other points may be thousands.
    runs = groupby(block.addresses, listed(device).__contains__)
    return max((len(list(run)) for is_listed, run in runs if not is_listed), default=0)


def with_marker(block: Block, all_blocks: list[Block]) -> Block:
    """Add a marker: a read of another shape. If possible, it reads only configured registers."""
    marker = next((other for other in all_blocks if other.shape != block.shape), None)
    return replace(block, marker=marker or _other_length(block), only=len(all_blocks) == 1)


def _other_length(block: Block) -> Block:
    table, wire = block.address
    parts = (part for point in block.points for part in point.parts)
    if shorter := next((part for part in parts if part.count < block.count), None):
        return Block.of(shorter)
    shortest = 8 if table.holds_bits else 1
    count = shortest + 1 if block.count <= shortest else 1
    start = Address(table, min(wire, LAST_WIRE_ADDRESS + 1 - count))
    return Block(start, count, register_bits=block.register_bits)


def _character_time(line: Line) -> float:
    return (1 + line.data_bits + (line.parity != "N") + line.stop_bits) / line.baud


def frame_gap(line: Line) -> float:
    return max(3.5 * _character_time(line), SHORTEST_FRAME_GAP)


def wire_time(port: SerialPort, block: Block) -> float:
    """Seconds for a request and its reply to cross the line."""
    frames, each_byte = _CHARACTERS[port.framing]
    return (frames + each_byte * block.data_bytes) * _character_time(port.line)


def cycle_time(bus: BusSpec) -> float | None:
    """An estimate in seconds, for a serial bus on which every device answers."""
    if not isinstance(bus.connection, SerialPort):
        return None
    port = bus.connection
    return sum(
        wire_time(port, block) + 2 * frame_gap(port.line) + _ASSUMED_TURNAROUND + bus.pause
        for device in bus.devices
        for block in plan_device(device, bus.connection)
    )
