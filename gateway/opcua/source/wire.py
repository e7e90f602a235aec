"""A Read's request and reply, as bytes (Part 6, 5.2.2).

asyncua builds objects for every node of every Read, and holds the event loop meanwhile. Here each
node is encoded once, and a reply is taken apart without making any.
"""

import struct
from collections.abc import Sequence
from typing import Any

from asyncua import ua
from asyncua.ua import ua_binary

from gateway.opcua.source.specs import NODE_TYPES
from gateway.opcua.stack.decoding import ForwardBuffer

Reading = tuple[int, int, Any]
"""The status code, the variant's type id, and a number or else the whole variant's bytes."""

UNCERTAIN, BAD = 1 << 30, 1 << 31
"""A status code from this one up has at least this severity."""

READ_REQUEST = ua_binary.nodeid_to_binary(ua.ReadRequest().TypeId)
_READ_RESPONSE = ua.ReadResponse().TypeId
_PARAMETERS = struct.Struct("<dii")
_UINT32 = struct.Struct("<I")
_NUMBERS = {type_id: struct.Struct(f"<{kind.layout}") for type_id, kind in NODE_TYPES.items()}
_HAS_VALUE, _HAS_STATUS = 1, 2
_IS_ARRAY, _HAS_DIMENSIONS = 0x80, 0x40
# By the DataValue's mask: two times of 8 bytes, and their picoseconds of 2.
_STAMPS = [8 * (mask & 0x0C).bit_count() + 2 * (mask & 0x30).bit_count() for mask in range(256)]
# How a variant with an EUInformation starts. The length of its body follows.
_UNIT = b"%c%b\1" % (
    ua.VariantType.ExtensionObject,
    ua_binary.nodeid_to_binary(
        ua.FourByteNodeId(ua.ObjectIds.EUInformation_Encoding_DefaultBinary)
    ),
)
# The whole attribute `Value`, in its usual encoding.
_VALUE_OF_IT = ua_binary.struct_to_binary(ua.ReadValueId(AttributeId=ua.AttributeIds.Value))[2:]


def item(node: ua.NodeId) -> bytes:
    """What asks for a node's value."""
    encoded: bytes = ua_binary.nodeid_to_binary(node) + _VALUE_OF_IT
    return encoded


def read_parameters(items: Sequence[bytes], max_age: float) -> bytes:
    start = _PARAMETERS.pack(1000 * max_age, ua.TimestampsToReturn.Neither, len(items))
    return start + b"".join(items)


def readings(reply: bytes, asked: int) -> list[Reading]:
    """Raise the status of a refusal, and any exception for a reply that is malformed."""
    body = ForwardBuffer(reply)
    type_id = ua_binary.nodeid_from_binary(body)
    ua_binary.struct_from_binary(ua.ResponseHeader, body).ServiceResult.check()
    if type_id != _READ_RESPONSE or ua_binary.Primitives.Int32.unpack(body) != asked:
        raise ValueError("not the answer to this Read")
    found, at = [], body.cur_pos
    for _ in range(asked):
        mask = reply[at]
        at += 1
        status, kind, value = 0, 0, None
        if mask & _HAS_VALUE:
            kind = reply[at]
            if number := _NUMBERS.get(kind):
                (value,) = number.unpack_from(reply, at + 1)
                at += 1 + number.size
            elif reply.startswith(_UNIT, at):
                length = _UINT32.unpack_from(reply, at + len(_UNIT))[0]
                start, at = at, at + len(_UNIT) + _UINT32.size + length
                value = reply[start:at]
            else:
                start, at = at, _end_of_variant(reply, at)
                value = reply[start:at]
        if mask & _HAS_STATUS:
            (status,) = _UINT32.unpack_from(reply, at)
            at += 4
        at += _STAMPS[mask]
        found.append((status, kind, value))
    if at > len(reply):
        raise ValueError("cut short")
    return found


def decoded(reading: Reading) -> Any:
    """As asyncua gives it. None unless the reading is usable."""
    status, _, value = reading
    if status >= BAD or not isinstance(value, bytes):
        return None if status >= BAD else value
    try:
        return ua_binary.variant_from_binary(ForwardBuffer(value)).Value
    # One odd node must not spoil the others.
    except Exception:
        return None


def type_name(kind: int) -> str:
    name: str = ua.VariantType(kind & 0x3F).name
    return f"an array of {name}" if kind & _IS_ARRAY else name


def _end_of_variant(reply: bytes, at: int) -> int:
    encoding, body = reply[at], ForwardBuffer(reply, at + 1)
    kind = ua.VariantType(encoding & 0x3F)
    count = max(ua_binary.Primitives.Int32.unpack(body), 0) if encoding & _IS_ARRAY else 1
    if number := _NUMBERS.get(kind):
        body.skip(count * number.size)
    elif kind is ua.VariantType.ExtensionObject:
        for _ in range(count):
            ua_binary.nodeid_from_binary(body)
            if body.read(1) != b"\0":
                ua_binary.Primitives.Bytes.unpack(body)
    elif kind is not ua.VariantType.Null:
        for _ in range(count):
            ua_binary.unpack_uatype(kind, body)
    if encoding & _HAS_DIMENSIONS:
        ua_binary.unpack_uatype_array(ua.VariantType.Int32, body)
    end: int = body.cur_pos
    return end
