"""Buses, devices and points, checked and frozen."""

import re
import struct
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from gateway.common.endpoint import Endpoint
from gateway.core.errors import InputError
from gateway.core.quantities import plain
from gateway.core.signal import Signal
from gateway.modbus.address import Address

MAX_REGISTERS = 125
ALL_BITS = 0xFFFF_FFFF
"""Of the longest status word."""
ANY_NON_ZERO = "any non-zero"
"""The meaning of a flag on all bits, if the user gives none."""


class NumberType(Enum):
    """The value is the `struct` format."""

    INT16 = "h"
    UINT16 = "H"
    INT32 = "i"
    UINT32 = "I"
    INT64 = "q"
    UINT64 = "Q"
    FLOAT32 = "f"
    FLOAT64 = "d"
    BCD4 = "2s"
    BCD8 = "4s"
    BCD12 = "6s"

    def __init__(self, layout: str) -> None:
        self.registers = struct.calcsize(f">{layout}") // 2
        """Of 16 bits."""
        self.is_float = layout in "fd"
        self.is_bcd = layout.endswith("s")
        self.is_twos_complement = layout in "hiq"
        self.needs_byte_order = self.registers > 1 and not self.is_bcd
        """BCD digits come as they are read, unless the settings say otherwise."""


class ByteOrder(Enum):
    """A is the most significant byte, and the letters are in the order of the wire."""

    ABCD = "ABCD"
    CDAB = "CDAB"
    BADC = "BADC"
    DCBA = "DCBA"


@dataclass(frozen=True, slots=True)
class Part:
    """One number in a device's registers."""

    address: Address
    type: NumberType = NumberType.UINT16
    byte_order: ByteOrder = ByteOrder.ABCD
    bits: range | None = None
    """Bit 0 is the least significant."""
    top_bit_is_sign: bool = False
    weight: float = 1
    """What one count adds to its point's raw value."""
    fault_codes: frozenset[float] = frozenset()
    """See `codec.code_reader`. A plain point keeps its fault values in its signal."""
    register_bits: int = 16

    @property
    def count(self) -> int:
        """How many addresses it takes."""
        return 16 * self.type.registers // self.register_bits

    @property
    def addresses(self) -> list[Address]:
        return self.address.run(self.count)

    @property
    def width(self) -> int:
        """In bits."""
        return len(self.bits) if self.bits else 16 * self.type.registers

    @property
    def numbers(self) -> int:
        """How many different ones an integer part can hold."""
        if not self.type.is_bcd:
            return 1 << self.width
        digits, spare_bits = divmod(self.width, 4)
        return int(10**digits) << spare_bits

    @property
    def coarseness(self) -> tuple[float, bool]:
        """Beside a whole number of the same weight, a float is the fraction."""
        return abs(self.weight), not self.type.is_float

    @property
    def is_plain(self) -> bool:
        return not (self.bits or self.top_bit_is_sign or self.type.is_bcd)

    @property
    def shows_order(self) -> bool:
        return self.type.registers > 1 or self.byte_order is not ByteOrder.ABCD

    @property
    def form(self) -> str:
        """Such as `float32 CDAB`."""
        words = [self.type.name.lower()]
        if self.shows_order:
            words.append(self.byte_order.name)
        if self.bits:
            words.append(f"bits {self.bits[0]} to {self.bits[-1]}")
        if self.top_bit_is_sign:
            words.append("with the sign in the top bit")
        if self.register_bits != 16:
            words.append(f"in {self.register_bits}-bit registers")
        return " ".join(words)


@dataclass(frozen=True, slots=True)
class PointSpec:
    name: str
    """`DEVICE.point`."""
    parts: tuple[Part, ...]
    """The raw value is their weighted sum. The finest has the weight 1."""
    signal: Signal
    rolls_over_at: float | None = None
    """The raw value at which the user says that it starts again from zero."""

    @property
    def address(self) -> Address:
        return self.parts[0].address

    @property
    def is_plain(self) -> bool:
        """Whether one call of `struct` reads it."""
        return len(self.parts) == 1 and self.parts[0].is_plain and not self.rolls_over_at


class StatusFlag(NamedTuple):
    """Raised when any bit of `mask` is set."""

    mask: int
    meaning: str


@dataclass(frozen=True, slots=True)
class StatusSpec:
    """A register, coil or discrete input that sets the quality of points."""

    word: Part
    bad: tuple[StatusFlag, ...] = ()
    uncertain: tuple[StatusFlag, ...] = ()
    good: frozenset[int] = frozenset()
    """If there are any, every other value is Bad."""
    mask: int = ALL_BITS
    points: frozenset[str] = frozenset()
    """With none, it is for all of its device's points."""

    @property
    def is_masked(self) -> bool:
        return self.mask != ALL_BITS

    def is_for(self, point: str) -> bool:
        return not self.points or point in self.points


@dataclass(frozen=True, slots=True)
class DeviceSpec:
    name: str
    unit_id: int
    points: tuple[PointSpec, ...]
    status: tuple[StatusSpec, ...] = ()
    max_registers: int = MAX_REGISTERS
    max_gap: int = 0
    register_bits: int = 16
    """With 32, as Enron and Daniel have it, 16-bit numbers still lie in 16-bit registers."""


class Line(NamedTuple):
    """A serial line's speed and character frame."""

    baud: int
    parity: str
    stop_bits: int
    data_bits: int = 8

    @classmethod
    def parse(cls, text: str) -> "Line":
        folded = plain(text).upper()
        match = re.fullmatch(r"(\d{3,6})[\s,-]+([78])[\s,-]*([NEO])[\s,-]*([12])", folded)
        if not match or int(match[1]) < 300:
            raise InputError(
                f'"{text}" is not a Modbus line. Write the baud rate, then data bits, '
                'parity (N, E or O) and stop bits, as in "19200 8E1"'
            )
        return cls(int(match[1]), match[3], int(match[4]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.baud} {self.data_bits}{self.parity}{self.stop_bits}"


class SerialFraming(Enum):
    RTU = "rtu"
    ASCII = "ascii"


@dataclass(frozen=True, slots=True)
class Tcp:
    endpoint: Endpoint

    def __str__(self) -> str:
        return f"Modbus TCP {self.endpoint}"


@dataclass(frozen=True, slots=True)
class RtuOverTcp:
    """A converter that passes the bytes of a serial line through."""

    endpoint: Endpoint
    framing: SerialFraming = SerialFraming.RTU

    def __str__(self) -> str:
        return f"{self.framing.name} over TCP {self.endpoint}"


@dataclass(frozen=True, slots=True)
class SerialPort:
    path: str
    line: Line
    framing: SerialFraming = SerialFraming.RTU
    rs485: bool = False
    """Whether the kernel switches the line between sending and receiving."""

    def __str__(self) -> str:
        return f"{self.framing.name} {self.path} {self.line}"


Connection = Tcp | RtuOverTcp | SerialPort


@dataclass(frozen=True, slots=True)
class BusSpec:
    name: str
    connection: Connection
    devices: tuple[DeviceSpec, ...]
    poll_every: float = 1.0
    timeout: float = 1.0
    pause: float = 0.0
    local_echo: bool = False
    listens_first: bool = False
    """In a pair. On a line that takes one master, it sends only while it hears no other."""

    @property
    def stale_after(self) -> float:
        """The default for meters on this bus."""
        return 3 * self.poll_every + self.timeout
