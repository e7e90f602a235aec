"""A request in hand, and the ways to answer it."""

import time
from collections.abc import Callable, Sequence
from struct import Struct
from types import GeneratorType
from typing import Any

from asyncua import ua
from asyncua.ua.ua_binary import Primitives, struct_to_binary

from gateway.common.budget import Steps
from gateway.opcua import limits
from gateway.opcua.connection import Connection
from gateway.opcua.nodes.node import encoded_id
from gateway.opcua.nodes.wire import TICKS_AT_1970

NO_DIAGNOSTICS = bytes(4)
GOOD = bytes(4)
"""Encoded."""
# The time, the handle, the status and an empty DiagnosticInfo.
_HEADER_START = Struct("<qIIx")
_NO_ADDITIONAL_HEADER = bytes(3)
# Part 4, "RequestHeader": the bits of returnDiagnostics for an operation's text.
_LOCALIZED_TEXT, _ADDITIONAL_INFO = 0x40, 0x80
# Part 4, "DiagnosticInfo".
_LONGEST_LOCALIZED_TEXT = 256


class Request:
    def __init__(
        self, connection: Connection, request_id: int, service: str, header: ua.RequestHeader
    ) -> None:
        self.connection = connection
        self.header = header
        self.service = service
        self.largest_answer = connection.channel.largest_response
        self.is_answered = False
        self._id = request_id
        self._strings: dict[str, int] = {}
        """The response's table of strings, each with its place."""

    def diagnostics(self, causes: Sequence[str]) -> bytes:
        """One cause for each operation, empty where there is none. Only what the client asks."""
        asked = self.header.ReturnDiagnostics
        if not (asked & (_LOCALIZED_TEXT | _ADDITIONAL_INFO) and any(causes)):
            return NO_DIAGNOSTICS
        infos = [ua.DiagnosticInfo() for _ in causes]
        for info, cause in zip(infos, causes, strict=True):
            if cause and asked & _LOCALIZED_TEXT:
                text = cause[:_LONGEST_LOCALIZED_TEXT]
                info.LocalizedText = self._strings.setdefault(text, len(self._strings))
            if cause and asked & _ADDITIONAL_INFO:
                info.AdditionalInfo = cause
        return array([*map(encoded, infos)])

    def answer(self, body: bytes) -> None:
        """`body` is all that follows the response's header."""
        message = self._start(f"{self.service}Response", ua.StatusCodes.Good) + body
        if len(message) > self.largest_answer:
            self.fail(ua.StatusCodes.BadResponseTooLarge)
        else:
            self._send(message)

    def fail(self, code: int) -> None:
        self._send(self._start("ServiceFault", code))

    def _send(self, message: bytes) -> None:
        """A request that was cancelled has had its answer."""
        if not self.is_answered:
            self.is_answered = True
            self.connection.send(self._id, message)

    def _start(self, response: str, code: int) -> bytes:
        """The response's type and its ResponseHeader."""
        now = time.time_ns() // 100 + TICKS_AT_1970
        return b"".join(
            (
                encoded_id(getattr(ua.ObjectIds, f"{response}_Encoding_DefaultBinary")),
                _HEADER_START.pack(now, self.header.RequestHandle, code),
                array([*map(Primitives.String.pack, self._strings)]),
                _NO_ADDITIONAL_HEADER,
            )
        )


def encoded(structure: Any) -> bytes:
    content: bytes = struct_to_binary(structure)
    return content


def array(elements: Sequence[bytes]) -> bytes:
    count: bytes = Primitives.Int32.pack(len(elements))
    return count + b"".join(elements)


def check_count(operations: Sequence[Any] | None) -> None:
    if not operations:
        raise ua.uaerrors.BadNothingToDo
    if len(operations) > limits.OPERATIONS:
        raise ua.uaerrors.BadTooManyOperations


def check_size(of_results: int) -> None:
    if of_results > limits.RESPONSE_SIZE:
        raise ua.uaerrors.BadResponseTooLarge


def each(
    operations: Sequence[Any],
    perform: Callable[[Any], Any],
    failed: Callable[[ua.StatusCode], Any] = lambda status: status,
) -> Steps[bytes]:
    """The results of a list of operations, where one that raises a status spoils no other.

    Each operation is a step. `perform` may return steps of its own, if it can take long.
    """
    check_count(operations)
    results, size = [], 0
    for operation in operations:
        try:
            result = perform(operation)
            if isinstance(result, GeneratorType):
                result = yield from result
        except ua.UaStatusCodeError as error:
            result = failed(ua.StatusCode(error.code))
        results.append(result if isinstance(result, bytes) else struct_to_binary(result))
        size += len(results[-1])
        check_size(size)
        yield
    return array(results) + NO_DIAGNOSTICS
