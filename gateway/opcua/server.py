"""Accepts clients, checks their time-outs and trust, and tells them when it stops."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Self

from asyncua import ua

from gateway.common.budget import Budget
from gateway.common.clients import ConnectedClient, RefusedClient, RejectedClient
from gateway.common.endpoint import Endpoint
from gateway.common.errnos import explained
from gateway.common.history import History
from gateway.common.listener import Listener
from gateway.core.adapters import Output
from gateway.core.commands import Operations
from gateway.core.errors import RunError
from gateway.core.plant import Plant
from gateway.opcua import limits
from gateway.opcua.access.files import Folders
from gateway.opcua.access.guard import Guard
from gateway.opcua.access.identity import (
    Identity,
    load_identity,
    public_host,
    save_again,
    warn_of_faults,
)
from gateway.opcua.client_log import ClientLog
from gateway.opcua.connection import Connection
from gateway.opcua.nodes.server_object import ServerObject
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.services.discovery import Discovery
from gateway.opcua.services.dispatch import Dispatcher
from gateway.opcua.settings import OpcUaSettings
from gateway.opcua.tags import changed_owners

ROUND = 1.0
_DAY = 86_400
FAREWELL = 1.0


class TagServer(Output):
    """Serves the plant's tags while its context is open. `config` is named in advice."""

    name = "the OPC UA server"

    def __init__(
        self,
        settings: OpcUaSettings,
        state_dir: Path,
        plant: Plant,
        operations: Operations,
        budget: Budget,
        history: History,
        config: Path | None = None,
    ) -> None:
        self._settings = settings
        self._plant = plant
        self._operations = operations
        self._folders = Folders.within(state_dir)
        self._budget = budget
        self._history = history
        self._log = ClientLog()
        self._guard = Guard(settings, self._folders, config, self._log)
        self._identity: Identity | None = None
        self._connections: dict[Connection, asyncio.Task[None]] = {}
        port = (settings.advertise or settings.listen).port
        self.endpoint = f"opc.tcp://{Endpoint(public_host(settings), port)}"

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.callback(self._guard.close)
            self._open_folders(stack)
            discovery = Discovery(
                self._identity, self._settings.advertise, self._guard, lambda: self._plant.partner
            )
            self.application_uri = discovery.application_uri
            self._server_object = ServerObject(
                self._plant,
                discovery.application_uri,
                lambda: self._services.sessions.summary(),
                lambda: self._history.is_on,
            )
            self._space = AddressSpace(
                self._plant, self._server_object, numbers_32_bit=self._settings.numbers_32_bit
            )
            self._services = Dispatcher(
                self._space, discovery, self._guard, self._operations, self._budget, self._history
            )
            listener = Listener(
                "The OPC UA server", "opcua", self._accept, self._log.problem, limits.SESSIONS
            )
            await listener.listen(self._settings.listen)
            stack.push_async_callback(self._disconnect_clients)
            stack.callback(listener.close)
            duties = {self._expire_clients: ROUND}
            if self._identity:
                duties |= {self._follow_files: ROUND, self._check_certificate: _DAY}
            for duty, every in duties.items():
                stack.callback(asyncio.create_task(self._repeat(duty, every)).cancel)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @property
    def status(self) -> str:
        return f"Serving {self.endpoint}"

    def reconfigure(self) -> None:
        self._space.note_reload()
        self._services.feeds.reconnect(changed_owners(self._plant.last_change))

    def connected_clients(self) -> list[ConnectedClient]:
        return [session.summary() for session in self._services.sessions if session.is_connected]

    def rejected_clients(self) -> list[RejectedClient]:
        return list(self._guard.turned_away.rejected.values())

    def refused_clients(self) -> list[RefusedClient]:
        return self._guard.turned_away.refused

    def _open_folders(self, stack: AsyncExitStack) -> None:
        try:
            stack.enter_context(self._folders.in_use())
            if self._settings.secure:
                self._identity = load_identity(self._settings, self._folders.own)
                self._guard.load_rejected()
        except OSError as error:
            remedy = "Let the gateway's user write there, or set another state_dir"
            raise RunError(
                f"The OPC UA server cannot use {error.filename or self._folders.own}: "
                f"{explained(error, remedy)}"
            ) from None

    def _make_folders_again(self) -> None:
        """After the state folder was deleted, once the store has made it anew."""
        own = self._folders.own
        if self._identity and not own.exists() and own.parent.parent.exists():
            self._stack.enter_context(self._folders.in_use())
            save_again(self._identity, own)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._make_room()
        connection = Connection(reader, writer, self._budget)
        task = asyncio.create_task(
            connection.run(self._services.serve, self._guard, self._identity)
        )
        self._connections[connection] = task
        task.add_done_callback(lambda _: self._drop(connection))

    def _make_room(self) -> None:
        """At the limit, drop a connection of the host that has the most without a session."""
        waiting = [connection for connection in self._connections if not connection.sessions]
        if len(waiting) >= limits.CONNECTIONS_WITHOUT_SESSION:
            places = Counter(connection.peer.host for connection in waiting)
            self._drop(max(waiting, key=lambda held: (places[held.peer.host], not held.secured)))

    def _drop(self, connection: Connection) -> None:
        connection.close()
        if task := self._connections.pop(connection, None):
            task.cancel()

    async def _repeat(self, duty: Callable[[], Awaitable[None]], every: float) -> None:
        """Carries on after an error, so that time-outs and revocation keep working."""
        while True:
            try:
                await duty()
            except OSError as error:
                self._guard.warn_of_files(error)
            except Exception as error:
                self._log.fault("The OPC UA server", error)
            await asyncio.sleep(every)

    async def _expire_clients(self) -> None:
        now = time.monotonic()
        self._services.sessions.expire(now)
        for connection in [each for each in self._connections if each.is_overdue(now)]:
            self._drop(connection)
        self._server_object.refresh()
        self._log.catch_up()

    async def _follow_files(self) -> None:
        """`rhogate trust` and `rhogate user` take effect through the state folder."""
        await self._guard.on_disk(self._make_folders_again)
        # Listed first: a client that connects during the read was checked with newer files.
        sessions = [(session, session.user) for session in self._services.sessions if session.chain]
        connections = [connection for connection in self._connections if connection.secured]
        chains = {each.chain for each, _ in sessions} | {each.channel.chain for each in connections}
        refusals = await self._guard.no_longer_trusted(chains)
        users = await self._guard.users() if any(user for _, user in sessions) else set()
        for session, user in sessions:
            if session.chain in refusals:
                self._services.sessions.abort(session, "is no longer trusted")
            elif user and user not in users:
                if not session.closed:
                    self._drop(session.connection)
                self._services.sessions.abort(session, "must log in again")
        for connection in connections:
            if why := refusals.get(connection.channel.chain):
                if why.code != ua.StatusCodes.BadCertificateUntrusted:
                    self._guard.note_refusal(connection.peer.host, why, "Dropped")
                self._drop(connection)

    async def _check_certificate(self) -> None:
        if self._identity:
            warn_of_faults(self._identity, self._settings)

    async def _disconnect_clients(self) -> None:
        self._server_object.shut_down()
        self._services.feeds.shut_down()
        with suppress(TimeoutError):
            async with asyncio.timeout(FAREWELL):
                while not self._services.sessions.flush():
                    await asyncio.sleep(0.01)
        tasks = list(self._connections.values())
        for connection in list(self._connections):
            self._drop(connection)
        self._services.close()
        await asyncio.gather(*tasks, return_exceptions=True)
