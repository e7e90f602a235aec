"""Runs the owners' commands and the Server's methods (Part 4, Method Service Set)."""

from collections.abc import Iterator
from contextlib import contextmanager

from asyncua import ua

from gateway.common.budget import Steps
from gateway.core.commands import Command, Operations
from gateway.core.errors import InputError, RunError
from gateway.core.text import blanked
from gateway.opcua.access.guard import Guard
from gateway.opcua.access.refusal import RefusalError
from gateway.opcua.nodes.arguments import WrongArgumentsError, input_values, output_values
from gateway.opcua.nodes.node import Ids, Node, key_of
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.services.request import Request, array, check_count, check_size, each, encoded
from gateway.opcua.services.server_methods import call_on_server
from gateway.opcua.services.session import Session

errors = ua.uaerrors


class Methods:
    def __init__(self, space: AddressSpace, operations: Operations, guard: Guard) -> None:
        self._space = space
        self._operations = operations
        self._guard = guard

    def call_anonymously(self, session: Session, asked: ua.CallParameters) -> Steps[bytes]:
        """Such a session runs no command, so its calls need not wait for anything."""
        return each(asked.MethodsToCall, lambda call: self._call_without_rights(session, call))

    async def call(self, request: Request, session: Session, asked: ua.CallParameters) -> bytes:
        check_count(asked.MethodsToCall)
        results, size, share = list[bytes](), 0, session.connection.requests
        causes = [""] * len(asked.MethodsToCall)
        for place, call in enumerate(asked.MethodsToCall):
            if results:
                # A refused call waits for nothing, so a long list of them must wait for its turn.
                await share.call(lambda: None)
            if session.closed:
                raise errors.BadSessionClosed
            if key_of(call.ObjectId) == Ids.Server:
                result = await share.do(self._call_without_rights(session, call))
            else:
                with _reported() as result:
                    try:
                        result.OutputArguments = await self._run_command(session, call)
                    except (InputError, RunError) as error:
                        causes[place] = str(error)
                        if isinstance(error, InputError):
                            raise errors.BadInvalidArgument from None
                        raise errors.BadResourceUnavailable from None
            results.append(encoded(result))
            size += len(results[-1])
            check_size(size)
        return array(results) + request.diagnostics(causes)

    def _call_without_rights(
        self, session: Session, call: ua.CallMethodRequest
    ) -> Steps[ua.CallMethodResult]:
        with _reported() as result:
            if key_of(call.ObjectId) != Ids.Server:
                self._command(call)
                raise self._refusal(session)
            steps = call_on_server(session, key_of(call.MethodId), call.InputArguments)
            result.OutputArguments = yield from steps
        return result

    async def _run_command(self, session: Session, call: ua.CallMethodRequest) -> list[ua.Variant]:
        who = session.operator
        if not who or session.user not in await self._guard.users():
            raise self._refusal(session)
        # Its certificate may have been revoked while this call waited.
        if session.closed:
            raise errors.BadSessionClosed
        owner, command = self._command(call)
        arguments, what = input_values(command.arguments, call.InputArguments), command.name
        try:
            result = await command.run(self._operations, owner.name, who, *arguments)
        except (InputError, RunError) as error:
            text = f"{owner.key}.{what} failed for {who}. {blanked(str(error))}"
            self._guard.log.refusal(
                session.connection.peer.host, (what, type(error).__name__), text
            )
            raise
        return output_values(command, result)

    def _command(self, call: ua.CallMethodRequest) -> tuple[Node, Command]:
        """A client may name the object's own method, or that of the object's type."""
        owner = self._space.get(key_of(call.ObjectId))
        named = self._space.find(key_of(call.MethodId))
        is_member = named and named.owner in (owner.key, owner.type_definition)
        if not (named and named.command and is_member and owner.node_class is ua.NodeClass.Object):
            raise errors.BadMethodInvalid
        return owner, named.command

    def _refusal(self, session: Session) -> RefusalError:
        how = "" if session.certificate else " through a trusted certificate"
        why = RefusalError(
            ua.StatusCodes.BadUserAccessDenied,
            f'"{session.application}" called a method without the right to.',
            f"It must log in as a user{how}: see `rhogate user add`.",
        )
        self._guard.note_refusal(session.connection.peer.host, why)
        return why


@contextmanager
def _reported() -> Iterator[ua.CallMethodResult]:
    """One call's result, which takes the status of its failure."""
    result = ua.CallMethodResult()
    try:
        yield result
    except WrongArgumentsError as error:
        result.StatusCode = ua.StatusCode(ua.StatusCodes.BadInvalidArgument)
        result.InputArgumentResults = error.results
    except ua.UaStatusCodeError as error:
        result.StatusCode = ua.StatusCode(error.code)
