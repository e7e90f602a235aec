"""Builds the parts of a point: where each lies, and how its bits make a number."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gateway.config import schema
from gateway.config.section import Section
from gateway.core.errors import InputError
from gateway.core.quantities import parse_number, plain
from gateway.modbus.address import LAST_WIRE_ADDRESS, Address
from gateway.modbus.codec import number_reader
from gateway.modbus.specs import ByteOrder, Part

BYTE_ORDER_HINT = ". `rhogate probe` finds the right one"


class Defaults(NamedTuple):
    """What a number takes from its device."""

    byte_order: ByteOrder | None
    register_bits: int


class Numbering(NamedTuple):
    """How the registers of a profile, or a device's own, become wire addresses."""

    first: int | None
    offset: int = 0

    def parse(self, text: str) -> Address:
        table, wire = Address.parse(text, self.first)
        if wire + self.offset > LAST_WIRE_ADDRESS:
            raise InputError("profile_offset moves this past the last register. Lower it")
        return Address(table, wire + self.offset)


def parse_address(section: Section[Any], numbering: Numbering) -> Address | None:
    text = section.values.register
    return section.attempt("register", lambda: numbering.parse(text)) if text else None


def build_part(
    values: schema.Part, address: Address | None, defaults: Defaults, at: Section[Any]
) -> Part | None:
    """The caller reports settings that are missing."""
    if not (address and (kind := values.type)):
        return None
    order = values.byte_order or defaults.byte_order or ByteOrder.ABCD
    register_bits = defaults.register_bits if kind.registers > 1 else 16
    part = Part(address, kind, order, values.bits, values.sign, register_bits=register_bits)
    if mistake := next(_mistakes(part), None):
        at.report(*mistake)
        return None
    return part


def _mistakes(part: Part) -> Iterator[tuple[str, str]]:
    name, width = part.type.name.lower(), 16 * part.type.registers
    if part.address.table.holds_bits:
        yield (
            "register",
            f"{part.address} is a single bit, which only a status can read. Give a reference such "
            'as 30001 or 40101, or write "holding" or "input" before the number',
        )
    if part.address.wire + part.count - 1 > LAST_WIRE_ADDRESS:
        yield "register", "the value runs past the last register. Check the address"
    if width % part.register_bits:
        yield "type", f"{name} does not fill 32-bit registers. Check the type and register_bits"
    if part.type.is_float and part.bits:
        yield "bits", "a float uses all its bits. Remove it, or give an integer type"
    if part.type.is_float and part.top_bit_is_sign:
        yield "sign", "a float has a sign of its own. Remove it"
    if part.bits and part.bits.stop > width:
        yield "bits", f"{name} has only bits 0 to {width - 1}. Correct the bits or the type"
    if part.width == 1 and (part.top_bit_is_sign or part.type.is_twos_complement):
        yield "bits", "one bit cannot hold both a sign and a number. Give an unsigned type"


def weighted(parts: Sequence[Part], scales: Sequence[float]) -> tuple[tuple[Part, ...], float]:
    """The parts with their weights, and the scale of the raw value that they add up to."""
    finest = min(scales, key=abs)
    weights = (_whole_if_near(scale / finest) for scale in scales)
    return tuple(replace(p, weight=w) for p, w in zip(parts, weights, strict=True)), finest


def _whole_if_near(number: float) -> float:
    """In binary, 0.3 ÷ 0.1 is a little less than 3."""
    is_near = math.isfinite(number) and math.isclose(number, round(number), rel_tol=1e-12)
    return round(number) if is_near else number


def share_bits(first: Part, second: Part) -> bool:
    if not set(first.addresses) & set(second.addresses):
        return False
    same_word = all(
        getattr(first, name) == getattr(second, name) for name in ("address", "count", "byte_order")
    )
    return not (same_word and first.bits and second.bits) or bool(
        set(first.bits) & set(second.bits)
    )


def with_fault_values(part: Part, texts: Sequence[str]) -> Part:
    if not texts:
        return part
    return replace(part, fault_codes=frozenset(_fault_code(text, part) for text in texts))


def as_numbers(part: Part) -> frozenset[float]:
    """A plain part's fault codes as the decoder will give them: int16 0x8000 is −32768."""
    number_of = number_reader(part)
    return frozenset(n for code in part.fault_codes if (n := number_of(code)) is not None)


def _fault_code(text: str, part: Part) -> float:
    is_pattern = re.fullmatch(r"0x[0-9a-f]+", plain(text), re.IGNORECASE)
    if not is_pattern:
        parse_number(text)
    try:
        if not part.type.is_float:
            return _integer_code(int(plain(text), 16 if is_pattern else 10), part, bool(is_pattern))
        layout = struct.Struct(f">{part.type.value}")
        packed = (
            int(plain(text), 16).to_bytes(layout.size)
            if is_pattern
            else layout.pack(parse_number(text))
        )
    except (OverflowError, ValueError, struct.error):
        raise InputError(
            f"{part.type.name.lower()} can never read {text}"
            f"{' in these bits' if part.bits else ''}. Give the raw value, before scaling"
        ) from None
    number: float = layout.unpack(packed)[0]
    return number


def _integer_code(number: int, part: Part, is_pattern: bool) -> int:
    """Manuals give the same bits now as −32768 and now as 32768, so both are taken."""
    top_bit = 1 << part.width - 1
    size = int(str(abs(number)), 16) if part.type.is_bcd and not is_pattern else abs(number)
    if number >= 0 and size < 2 * top_bit:
        return size
    if part.top_bit_is_sign and number < 0 and size < top_bit:
        return top_bit + size
    if not part.type.is_bcd and -top_bit <= number < 0:
        return 2 * top_bit + number
    raise OverflowError
