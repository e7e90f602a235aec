"""HistoryRead (Part 4, Attribute Service Set)."""

import struct
from typing import NamedTuple

from asyncua import ua
from asyncua.ua.ua_binary import Primitives, nodeid_to_binary

from gateway.common.budget import Share, Steps
from gateway.common.history import History
from gateway.core.clock import monotonic
from gateway.core.errors import RunError
from gateway.opcua import limits
from gateway.opcua.client_log import ClientLog
from gateway.opcua.history.aggregates import Aggregate
from gateway.opcua.history.processed import ProcessedRead, aggregate_of
from gateway.opcua.history.raw import RawRead
from gateway.opcua.history.values import LONGEST_VALUE, Form, Values, encoded
from gateway.opcua.nodes.node import Node, key_of
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.services.attributes import check_timestamps
from gateway.opcua.services.request import NO_DIAGNOSTICS, Request, array
from gateway.opcua.services.session import Session

errors, codes = ua.uaerrors, ua.StatusCodes

_HISTORY_DATA = nodeid_to_binary(ua.NodeId(ua.ObjectIds.HistoryData_Encoding_DefaultBinary)) + b"\1"
_NO_HISTORY_DATA = bytes(3)
_BYTES_BESIDE_VALUES = 64
_VALUES_IN_A_STEP = 5000
_PART_OF_TIMEOUT_TO_READ = 0.3
_OTHER_DETAILS = ua.ReadEventDetails, ua.ReadAtTimeDetails, ua.ReadAnnotationDataDetails


class Unfinished(NamedTuple):
    """What a continuation point stands for."""

    key: object
    details: type
    read: RawRead | ProcessedRead
    aggregate: Aggregate | None


class _Turn(NamedTuple):
    """What one request allows each of its nodes."""

    room: int
    deadline: float
    share: Share


class HistoryReads:
    def __init__(self, space: AddressSpace, history: History, log: ClientLog) -> None:
        self._space = space
        self._history = history
        self._log = log

    async def read(
        self, request: Request, session: Session, asked: ua.HistoryReadParameters
    ) -> bytes:
        """When time runs out, the nodes that are left get only a continuation point."""
        nodes = asked.NodesToRead
        if not nodes:
            raise errors.BadNothingToDo
        if len(nodes) > limits.HISTORY_NODES:
            raise errors.BadTooManyOperations
        if asked.ReleaseContinuationPoints:
            return array([_released(session, wanted) for wanted in nodes]) + NO_DIAGNOSTICS
        _check(asked)
        fitting = request.largest_answer - _BYTES_BESIDE_VALUES * (len(nodes) + 1)
        room = min(fitting // LONGEST_VALUE, limits.HISTORY_VALUES) // len(nodes)
        patience = request.header.TimeoutHint / 1000 * _PART_OF_TIMEOUT_TO_READ
        seconds = min(patience or limits.HISTORY_TIME, limits.HISTORY_TIME)
        turn = _Turn(max(room, 1), monotonic() + seconds, request.connection.requests)
        results, may_pause, this_request = [], False, object()
        for place, wanted in enumerate(nodes):
            try:
                node = self._node(wanted)
                rest = self._begin_or_resume(session, node, asked, place)
                is_late = may_pause and monotonic() > turn.deadline
                values = Values.joined([]) if is_late else await _page(rest.read, turn)
                may_pause = True
                # Again, because a reload may have changed the unit meanwhile.
                data = await turn.share.do(_history_data(values, _form(self._node(wanted), rest)))
                point = (
                    None if rest.read.is_done else session.history_reads.keep(rest, this_request)
                )
                is_empty = not (values.size or point or wanted.ContinuationPoint)
                results.append(_result(codes.GoodNoData if is_empty else codes.Good, point, data))
            except ua.UaStatusCodeError as error:
                results.append(_result(error.code))
            except RunError as error:
                self._log.problem("HistoryRead", str(error), f"A HistoryRead has failed. {error}")
                raise errors.BadResourceUnavailable from None
        return array(results) + NO_DIAGNOSTICS

    def _node(self, wanted: ua.HistoryReadValueId) -> Node:
        node = self._space.get(key_of(wanted.NodeId))
        if not node.historizing:
            raise errors.BadHistoryOperationUnsupported
        if wanted.IndexRange:
            raise errors.BadIndexRangeNoData
        if wanted.DataEncoding.Name:
            raise errors.BadDataEncodingInvalid
        return node

    def _begin_or_resume(
        self, session: Session, node: Node, asked: ua.HistoryReadParameters, place: int
    ) -> Unfinished:
        details = asked.HistoryReadDetails
        if point := asked.NodesToRead[place].ContinuationPoint:
            rest: Unfinished = session.history_reads.take(point)
            if (rest.key, rest.details) != (node.key, type(details)):
                raise errors.BadContinuationPointInvalid
            return rest
        assert node.tag
        what = self._history, node.owner, node.tag.name, details
        if isinstance(details, ua.ReadRawModifiedDetails):
            return Unfinished(node.key, type(details), RawRead(*what), None)
        aggregate = aggregate_of(details.AggregateType[place])
        return Unfinished(node.key, type(details), ProcessedRead(*what, aggregate), aggregate)


def _check(asked: ua.HistoryReadParameters) -> None:
    details, timestamps = asked.HistoryReadDetails, asked.TimestampsToReturn
    check_timestamps(timestamps)
    if timestamps is ua.TimestampsToReturn.Neither:
        raise errors.BadTimestampsToReturnInvalid
    if timestamps is ua.TimestampsToReturn.Server:
        raise errors.BadTimestampNotSupported
    if isinstance(details, _OTHER_DETAILS):
        raise errors.BadHistoryOperationUnsupported
    if isinstance(details, ua.ReadProcessedDetails):
        if len(details.AggregateType or ()) != len(asked.NodesToRead):
            raise errors.BadAggregateListMismatch
    elif not isinstance(details, ua.ReadRawModifiedDetails):
        raise errors.BadHistoryOperationInvalid


async def _page(read: RawRead | ProcessedRead, turn: _Turn) -> Values:
    if isinstance(read, RawRead):
        return await read.page(turn.room)
    values = await read.more(turn.room, turn.share)
    while not read.is_done and values.size < turn.room and monotonic() < turn.deadline:
        values = Values.joined([values, await read.more(turn.room - values.size, turn.share)])
    return values


def _form(node: Node, rest: Unfinished) -> Form:
    if rest.aggregate is Aggregate.COUNT:
        return Form("Int32")
    is_average = rest.aggregate is Aggregate.TIME_AVERAGE
    data_type = "Double" if is_average else ua.ObjectIdNames[node.data_type]
    return Form(data_type, node.scale.unit.factor if node.scale else 1.0)


def _history_data(values: Values, form: Form) -> Steps[bytes]:
    pieces = [struct.pack("<i", values.size)]
    for first in range(0, values.size, _VALUES_IN_A_STEP):
        pieces.append(encoded(values.at(slice(first, first + _VALUES_IN_A_STEP)), form))
        yield
    content: bytes = _HISTORY_DATA + Primitives.Bytes.pack(b"".join(pieces))
    return content


def _released(session: Session, wanted: ua.HistoryReadValueId) -> bytes:
    try:
        session.history_reads.take(wanted.ContinuationPoint)
    except ua.UaStatusCodeError as error:
        return _result(error.code)
    return _result(codes.Good)


def _result(status: int, point: bytes | None = None, data: bytes = _NO_HISTORY_DATA) -> bytes:
    start: bytes = struct.pack("<I", status) + Primitives.Bytes.pack(point)
    return start + data
