"""Values in their wire form: a DataValue is packed once, however many clients want it."""

import math
import sys
import time
from collections.abc import Callable
from struct import Struct
from typing import Any

from asyncua import ua
from asyncua.ua.ua_binary import variant_to_binary

from gateway.core.reasons import Reason
from gateway.core.tags import Kind, Text
from gateway.core.values import GOOD, Value
from gateway.opcua.tags import ROLLOVER, data_type_name


class WireValue:
    """An encoded DataValue, and the parts of it that a monitored item compares.

    One is made for each update. It has no __init__, because calling one costs a fifth more CPU.
    """

    __slots__ = ("content", "data", "status", "utc")
    content: Any
    status: int
    utc: float
    """The source time."""
    data: bytes
    """With both timestamps."""


def wire_value(content: Any, status: int, utc: float, data: bytes) -> WireValue:
    value = WireValue()
    value.content, value.status, value.utc, value.data = content, status, utc, data
    return value


STATUS_CODES: dict[Reason, int] = {r: getattr(ua.StatusCodes, r.status) for r in Reason}

# Part 6, 5.2.2.17: a mask, then the variant, the status and the two timestamps that it announces.
_EVERYTHING, _TIMESTAMPS = 0x0F, 0x0C
_TAIL, _FLAGS = Struct("<Iqq"), Struct("<H")
_NULL = b"\0"
_VARIANT_TYPE_BITS = 0x3F
_FORMATS = {"Double": "d", "Float": "f", "UInt32": "I", "Int32": "i", "Boolean": "?"}
_LARGEST = {"Double": sys.float_info.max, "Float": 3.4e38}
_WHOLE: dict[str, Callable[[float], int]] = {
    "UInt32": lambda number: int(number) % ROLLOVER,
    "Int32": lambda number: (int(number) + ROLLOVER // 2) % ROLLOVER - ROLLOVER // 2,
    "Boolean": bool,
}

# A DateTime counts 100 ns from the year 1601.
TICKS_AT_1970 = 116_444_736_000_000_000


def _pack(variant: bytes, status: int, utc: float) -> bytes:
    source, server = (int(moment * 1e7) + TICKS_AT_1970 for moment in (utc, time.time()))
    return bytes([_EVERYTHING]) + variant + _TAIL.pack(status, source, server)


def encode_bad(status: int, utc: float | None = None) -> WireValue:
    utc = time.time() if utc is None else utc
    return wire_value(None, status, utc, _pack(_NULL, status, utc))


def encode_variant(variant: ua.Variant, utc: float, status: int = 0) -> WireValue:
    return wire_value(variant.Value, status, utc, _pack(variant_to_binary(variant), status, utc))


def variant_type_of(value: WireValue) -> ua.VariantType:
    return ua.VariantType(value.data[1] & _VARIANT_TYPE_BITS)


def tag_encoder(kind: Kind, factor: float, numbers_32_bit: bool) -> Callable[[Any], WireValue]:
    """A number that the tag's type cannot hold becomes Bad, and harms no other value."""
    data_type = data_type_name(kind, numbers_32_bit)
    if kind is Kind.TEXT:
        return _encode_text
    pack = Struct(f"<2s{_FORMATS[data_type]}Iqq").pack
    header = bytes([_EVERYTHING, ua.VariantType[data_type].value])
    largest = _LARGEST.get(data_type, _LARGEST["Double"])
    lowest = 0.0 if data_type == "UInt32" else -largest
    convert = _WHOLE.get(data_type)
    floor, clock = math.floor, time.time

    def encode(reading: Value) -> WireValue:
        content, utc = reading.number, reading.at.utc
        status = 0 if reading.reason is GOOD else STATUS_CODES[reading.reason]
        if content is None:
            return encode_bad(status, utc)
        if factor != 1.0:
            content /= factor
        if not lowest <= content < largest:
            return encode_bad(ua.StatusCodes.BadOutOfRange, utc)
        if convert:
            content = convert(content)
        source, server = floor(utc * 1e7) + TICKS_AT_1970, floor(clock() * 1e7) + TICKS_AT_1970
        # The same as `wire_value`, without the call.
        value = WireValue()
        value.content = content
        value.status = status
        value.utc = utc
        value.data = pack(header, content, status, source, server)
        return value

    return encode


def _encode_text(reading: Text) -> WireValue:
    status, utc = STATUS_CODES[reading.reason], reading.at.utc
    if reading.text is None:
        return encode_bad(status, utc)
    return encode_variant(ua.Variant(reading.text, ua.VariantType.String), utc, status)


def status_bits(data: bytes) -> int:
    """The lower half of a DataValue's status, which holds its flags."""
    return _FLAGS.unpack_from(data, _place_of_status(data))[0]  # type: ignore[no-any-return]


def with_status_bits(data: bytes, bits: int) -> bytes:
    marked = bytearray(data)
    _FLAGS.pack_into(marked, _place_of_status(data), status_bits(data) | bits)
    return bytes(marked)


def _place_of_status(data: bytes) -> int:
    return len(data) - 4 - 8 * (data[0] & _TIMESTAMPS).bit_count()


def timestamp_filter(
    wanted: ua.TimestampsToReturn, attribute: int
) -> Callable[[bytes], bytes] | None:
    """What drops the timestamps that were not asked for; None when both are kept."""
    # Part 4, 7.11.3: only a Value has a source timestamp.
    source = attribute == ua.AttributeIds.Value and wanted.name in ("Source", "Both")
    return _FILTERS[source, wanted.name in ("Server", "Both")]


_FILTERS: dict[tuple[bool, bool], Callable[[bytes], bytes] | None] = {
    (True, True): None,
    (True, False): lambda data: b"\x07" + data[1:-8],
    (False, True): lambda data: b"\x0b" + data[1:-16] + data[-8:],
    (False, False): lambda data: b"\x03" + data[1:-16],
}
