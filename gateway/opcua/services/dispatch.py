"""The list of services. What is not on it, such as AddNodes or RegisterServer, does not exist."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from asyncua import ua
from asyncua.ua.ua_binary import nodeid_from_binary, struct_from_binary

from gateway.common.budget import Budget, Steps
from gateway.common.history import History
from gateway.core.commands import Operations
from gateway.opcua import limits
from gateway.opcua.access.guard import Guard
from gateway.opcua.access.refusal import RefusalError
from gateway.opcua.connection import Connection
from gateway.opcua.history.service import HistoryReads
from gateway.opcua.nodes.node import key_of
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.services.attributes import Attributes
from gateway.opcua.services.discovery import Discovery
from gateway.opcua.services.methods import Methods
from gateway.opcua.services.monitoring import Monitoring
from gateway.opcua.services.paths import Paths
from gateway.opcua.services.request import Request, encoded
from gateway.opcua.services.runs import decode_runs
from gateway.opcua.services.session import Session
from gateway.opcua.services.sessions import Sessions
from gateway.opcua.services.stoppable import Stoppable
from gateway.opcua.services.views import Views
from gateway.opcua.stack.decoding import CloseSessionParameters, ForwardBuffer, decode_in_steps
from gateway.opcua.subscriptions.feeds import Feeds

# A Publish request may pass any other request that is still being served.
_PUBLISH_WAITS_FOR = (
    "ActivateSession",
    "CreateSubscription",
    "TransferSubscriptions",
    "CloseSession",
)
# The rest of the client's timeout is left for the work itself.
_PART_OF_TIMEOUT_TO_WAIT = 0.75


class Dispatcher:
    def __init__(
        self,
        space: AddressSpace,
        discovery: Discovery,
        guard: Guard,
        operations: Operations,
        budget: Budget,
        history: History,
    ) -> None:
        self.feeds = Feeds(space, budget, guard.log)
        self.sessions = Sessions(discovery, guard, self.feeds, budget)
        attributes, views = Attributes(space, budget), Views(space)
        monitoring = Monitoring(self.feeds, self.sessions)
        self._methods = Methods(space, operations, guard)
        self._history = HistoryReads(space, history, guard.log)
        self._budget = budget
        self._guard = guard
        self._large_requests = asyncio.Semaphore(limits.LARGE_REQUESTS_AT_ONCE)
        self._calls: set[asyncio.Task[None]] = set()
        self._stoppable = Stoppable()
        self._before_login: dict[str, Callable[[Request, Any], bytes]] = {
            "GetEndpoints": discovery.get_endpoints,
            "FindServers": discovery.find_servers,
            "CreateSession": self.sessions.create,
            "CloseSession": self.sessions.close,
        }
        self._in_session: dict[str, Callable[[Session, Any], bytes | Steps[bytes]]] = {
            "Read": attributes.read,
            "Write": attributes.write,
            "Call": self._methods.call_anonymously,
            "Browse": views.browse,
            "BrowseNext": views.browse_next,
            "TranslateBrowsePathsToNodeIds": Paths(space).translate,
            "RegisterNodes": views.register,
            "UnregisterNodes": views.unregister,
            "CreateSubscription": monitoring.subscribe,
            "ModifySubscription": monitoring.modify,
            "SetPublishingMode": monitoring.set_publishing,
            "DeleteSubscriptions": monitoring.unsubscribe,
            "TransferSubscriptions": monitoring.transfer,
            "Republish": monitoring.republish,
            "CreateMonitoredItems": monitoring.create_items,
            "ModifyMonitoredItems": monitoring.modify_items,
            "SetMonitoringMode": monitoring.set_monitoring,
            "SetTriggering": monitoring.set_triggering,
            "DeleteMonitoredItems": monitoring.delete_items,
        }
        self._out_of_turn: dict[str, Callable[[Request, Session, Any], None]] = {
            "Publish": _publish,
            "Cancel": self._cancel,
        }
        self._names = {
            getattr(ua.ObjectIds, f"{name}Request_Encoding_DefaultBinary"): name
            for name in (
                *self._before_login,
                *self._in_session,
                *self._out_of_turn,
                "ActivateSession",
                "HistoryRead",
            )
        }

    async def serve(self, connection: Connection, request_id: int, body: ForwardBuffer) -> None:
        """Requests are served in their order, except for Publish, Cancel and Call."""
        name = self._names.get(key_of(nodeid_from_binary(body)), "")
        header = body.decode(partial(struct_from_binary, ua.RequestHeader))
        request = Request(connection, request_id, name, header)
        if name in self._out_of_turn:
            await self._answer(request, lambda: connection.frames.do(self._pass_by(request, body)))
            return
        await connection.finish_request()
        task = connection.start_request(
            self._answer(request, partial(self._perform, name, request, body))
        )
        self._stoppable.watch(request, task)
        if name in _PUBLISH_WAITS_FOR:
            await connection.finish_request()

    def close(self) -> None:
        for call in self._calls:
            call.cancel()
        for session in self.sessions:
            self.sessions.end(session, "is disconnected")

    async def _perform(self, name: str, request: Request, body: ForwardBuffer) -> bytes | None:
        """None when the answer comes later."""
        share = request.connection.requests
        if not name:
            raise ua.uaerrors.BadServiceUnsupported
        if name == "ActivateSession":
            return await self.sessions.activate(request, await share.do(_parameters(name, body)))
        if name == "HistoryRead":
            decoding = self._decode_in_session(name, request, body)
            return await self._history.read(request, *await share.do(decoding))
        if len(body) <= limits.LARGE_REQUEST_SIZE:
            return await share.do(self._steps(name, request, body))
        async with self._place_for_large(request):
            return await share.do(self._steps(name, request, body))

    @asynccontextmanager
    async def _place_for_large(self, request: Request) -> AsyncIterator[None]:
        """Served all at once, large requests would all be late, and would fill the memory."""
        patience = request.header.TimeoutHint / 1000 * _PART_OF_TIMEOUT_TO_WAIT
        try:
            async with asyncio.timeout(min(patience or limits.LONGEST_WAIT, limits.LONGEST_WAIT)):
                await self._large_requests.acquire()
        except TimeoutError:
            self._budget.note_overload()
            raise ua.uaerrors.BadServerTooBusy from None
        try:
            yield
        finally:
            self._large_requests.release()

    def _steps(self, name: str, request: Request, body: ForwardBuffer) -> Steps[bytes | None]:
        if name in self._before_login:
            return self._before_login[name](request, (yield from _parameters(name, body)))
        session, asked = yield from self._decode_in_session(name, request, body)
        if name == "Call" and session.operator:
            self._start_call(request, session, asked)
            return None
        result = self._in_session[name](session, asked)
        # Sent in this step, so that no stall can come between the reading and the sending.
        request.answer(result if isinstance(result, bytes) else (yield from result))
        return None

    def _pass_by(self, request: Request, body: ForwardBuffer) -> Steps[None]:
        session, asked = yield from self._decode_in_session(request.service, request, body)
        self._out_of_turn[request.service](request, session, asked)

    def _cancel(self, request: Request, session: Session, asked: ua.CancelParameters) -> None:
        count = session.publisher.cancel(asked.RequestHandle)
        count += self._stoppable.cancel(request, asked.RequestHandle)
        request.answer(encoded(ua.CancelResult(count)))

    def _decode_in_session(
        self, name: str, request: Request, body: ForwardBuffer
    ) -> Steps[tuple[Session, Any]]:
        """The session is checked before the work, and again because it may end meanwhile."""
        self.sessions.of(request)
        asked = yield from _parameters(name, body)
        return self.sessions.of(request), asked

    def _start_call(self, request: Request, session: Session, asked: ua.CallParameters) -> None:
        """A method waits for the disk, and the client's other requests must not wait with it."""
        if len(self._calls) >= limits.RUNNING_CALLS:
            raise ua.uaerrors.BadTcpServerTooBusy
        call = asyncio.create_task(
            self._answer(request, lambda: self._methods.call(request, session, asked))
        )
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)

    async def _answer(self, request: Request, work: Callable[[], Awaitable[bytes | None]]) -> None:
        try:
            if (body := await work()) is not None:
                request.answer(body)
        except ua.UaStatusCodeError as error:
            if isinstance(error, RefusalError):
                self._guard.note_refusal(request.connection.peer.host, error)
            self.sessions.count_refusal(request.service, error.code)
            request.fail(error.code)
        except Exception as error:
            self._guard.log.fault(f"A request from {request.connection.peer.host}", error)
            request.fail(ua.StatusCodes.BadInternalError)


def _publish(request: Request, session: Session, asked: ua.PublishParameters) -> None:
    session.publisher.take(request, asked.SubscriptionAcknowledgements)


def _parameters(service: str, body: ForwardBuffer) -> Steps[Any]:
    structure = getattr(ua, f"{service}Parameters", CloseSessionParameters)
    decode_array = decode_runs if service in ("Read", "Browse") else None
    try:
        return (yield from decode_in_steps(structure, body, decode_array))
    except ua.uaerrors.BadTooManyOperations:
        raise
    # asyncua's decoder answers malformed input with almost any kind of exception.
    except Exception:
        raise ua.uaerrors.BadDecodingError from None
