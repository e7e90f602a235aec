"""Decodes the operations of a Read or a Browse, which mostly differ only in their node.

asyncua decodes the first of a run. Each of the others is an id in the plant's namespace, followed
by the same bytes as the first.
"""

from collections.abc import Callable
from struct import Struct
from typing import Any, NamedTuple

from gateway.common.budget import Steps
from gateway.opcua import limits
from gateway.opcua.nodes.node import PLANT_ID_START, Key, encoded_id, key_of
from gateway.opcua.services.request import NO_DIAGNOSTICS, array, check_count, check_size
from gateway.opcua.stack.decoding import Decoder, ForwardBuffer, array_length

_ID_START_AND_LENGTH = Struct(f"<{len(PLANT_ID_START)}sI")


class Run(NamedTuple):
    first: Any
    """The first operation. All but its NodeId holds for the others too."""
    keys: list[Key | None]
    """Of every operation's node."""


def decode_runs(decoder: Decoder, body: ForwardBuffer) -> Steps[list[Run]]:
    runs, left = [], array_length(body)
    while left > 0:
        began = body.cur_pos
        first = body.decode(decoder)
        run = Run(first, [key := key_of(first.NodeId)])
        if isinstance(key, str) and body.whole.startswith(node_id := encoded_id(key), began):
            rest = body.whole[began + len(node_id) : body.cur_pos]
            run.keys.extend(_others(body, rest, min(left, limits.OPERATIONS_IN_A_RUN) - 1))
        runs.append(run)
        left -= len(run.keys)
        yield
    return runs


def each_run(runs: list[Run], perform: Callable[[Run], Steps[list[bytes]]]) -> Steps[bytes]:
    """Like `each`. `perform` gives an encoded result for each key."""
    check_count(runs)
    results, size = [], 0
    for run in runs:
        some = yield from perform(run)
        results += some
        size += sum(map(len, some))
        check_size(size)
        yield
    return array(results) + NO_DIAGNOSTICS


def _others(body: ForwardBuffer, rest: bytes, most: int) -> list[str]:
    keys, content, place = [], body.whole, body.cur_pos
    unpack, before_key = _ID_START_AND_LENGTH.unpack_from, _ID_START_AND_LENGTH.size
    for _ in range(most):
        start, length = unpack(content, place)
        end = place + before_key + length
        is_alike = start == PLANT_ID_START and content.startswith(rest, end)
        if not is_alike or length > limits.OPERATION_SIZE:
            break
        keys.append(content[place + before_key : end].decode("utf-8", "surrogateescape"))
        place = end + len(rest)
    body.skip(place - body.cur_pos)
    return keys
