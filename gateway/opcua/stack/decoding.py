"""Corrects asyncua's decoder, which a few bytes can keep busy for minutes."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from enum import IntEnum
from functools import cache, partial
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua import ua_binary

from gateway.common.budget import Steps
from gateway.opcua import limits

# A dozen bytes can announce a million nulls, or a matrix as large. No service here takes either.
ua_binary.MAX_RESHAPE_ELEMENTS = 0

_DECODED_AT_ONCE = 1024

Decoder = Callable[["ForwardBuffer"], Any]
ArrayDecoder = Callable[[Decoder, "ForwardBuffer"], Steps[list[Any]]]


class ForwardBuffer(Buffer):  # type: ignore[misc]
    """`Buffer` takes a negative length as a step back, so one string can fill an endless array."""

    _data: bytes
    _cur_pos: int
    _size: int

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self._size:
            raise ua.UaError("a length that is negative, or longer than its message")
        self._size -= size
        self._cur_pos = end = self._cur_pos + size
        return self._data[end - size : end]

    @property
    def whole(self) -> bytes:
        """With the bytes before `cur_pos`."""
        return self._data

    def copy(self, size: int = -1) -> "ForwardBuffer":
        size = self._size if size == -1 else min(size, self._size)
        return ForwardBuffer(self._data, self._cur_pos, size)

    def decode(self, decoder: Decoder) -> Any:
        """Decode one step's worth. To the decoder, anything longer looks cut off."""
        hidden = max(self._size - limits.OPERATION_SIZE, 0)
        self._size -= hidden
        try:
            return decoder(self)
        finally:
            self._size += hidden


@dataclass
class CloseSessionParameters:
    """asyncua has such a class for every other service."""

    DeleteSubscriptions: ua.Boolean


class _Field(NamedTuple):
    name: str
    is_array: bool
    decode: Decoder
    """For an array, one element."""


def decode_in_steps(
    structure: type, body: ForwardBuffer, decode_array: ArrayDecoder | None = None
) -> Steps[Any]:
    """Like `struct_from_binary`, with a step for each element of the structure's arrays.

    A null array becomes an empty one. A number that its enumeration does not have becomes None,
    so that the service can answer with the status that the standard has for it.
    """
    if len(body) <= _DECODED_AT_ONCE and not decode_array:
        return _decode_structure(structure, body)
    values = {}
    for name, is_array, decoder in _fields_of(structure):
        if is_array:
            values[name] = yield from (decode_array or _array)(decoder, body)
        else:
            values[name] = body.decode(decoder)
    return structure(**values)


def _array(decoder: Decoder, body: ForwardBuffer) -> Steps[list[Any]]:
    elements = []
    for _ in range(array_length(body)):
        elements.append(body.decode(decoder))
        yield
    return elements


def array_length(body: ForwardBuffer) -> int:
    count: int = ua_binary.Primitives.Int32.unpack(body)
    if count > len(body):
        raise ua.UaError("an array that is longer than its message")
    if count > limits.OPERATIONS:
        raise ua.uaerrors.BadTooManyOperations
    return count


def _decode_structure(structure: type, body: ForwardBuffer) -> Any:
    values = {
        name: [decode(body) for _ in range(array_length(body))] if is_array else decode(body)
        for name, is_array, decode in _fields_of(structure)
    }
    return structure(**values)


@cache
def _fields_of(structure: type) -> list[_Field]:
    types, found = get_type_hints(structure, {"ua": ua}, include_extras=True), []
    for field in fields(structure):
        is_array = get_origin(types[field.name]) is list
        element = get_args(types[field.name])[0] if is_array else types[field.name]
        decoder = _corrected(element) or ua_binary._create_type_deserializer(element, structure)
        found.append(_Field(field.name, is_array, decoder))
    return found


def _corrected(kind: Any) -> Decoder | None:
    """None where asyncua's own decoder, which is quicker, gives the same."""
    if not isinstance(kind, type) or hasattr(ua.VariantType, kind.__name__):
        return None
    if issubclass(kind, IntEnum):
        members = {member.value: member for member in kind if member.name != "Invalid"}
        return lambda body: members.get(ua_binary.Primitives.Int32.unpack(body))
    if is_dataclass(kind):
        types = get_type_hints(kind, {"ua": ua}).values()
        if any(get_origin(each) is list or _corrected(each) for each in types):
            return partial(_decode_structure, kind)
    return None
