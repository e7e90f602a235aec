"""Corrects asyncua's client, which takes replies of any size and logs what it sends."""

import asyncio
import logging
from typing import Any

from asyncua import Client, ua
from asyncua.client.ua_client import UaClient, UASocketProtocol
from asyncua.ua.ua_binary import struct_to_binary

from gateway.common.budget import STALL
from gateway.common.lookup import Lookup
from gateway.core import clock
from gateway.opcua.access.identity import default_uri
from gateway.opcua.nodes.server_object import PRODUCT, PRODUCT_URI
from gateway.opcua.source.faults import DcsDown, DcsFault, cannot_open, gateway_late, talking_to
from gateway.opcua.source.specs import ServerUrl
from gateway.opcua.stack.decoding import ForwardBuffer

# Its lines have no limit, and those for debugging show the password.
logging.getLogger("asyncua.client").setLevel(logging.CRITICAL + 1)

# A controller may take many seconds over the RSA work of a new connection.
TIME_FOR_SETTING_UP = 15.0
LARGEST_REPLY = 2**22
_LARGEST_REPLY_OF_A_STRANGER = 2**18
_SESSION_TIMEOUT_MS = 30_000


class Link(UASocketProtocol):  # type: ignore[misc]
    """It keeps the time itself. asyncua's waits garble a cancelling that meets a reply."""

    def __init__(self, patience: float, security_policy: Any) -> None:
        super().__init__(None, security_policy)
        self.largest_reply = _LARGEST_REPLY_OF_A_STRANGER
        self._patience = patience
        self._received = 0

    async def open_secure_channel(self, params: ua.OpenSecureChannelParameters) -> Any:
        async with asyncio.timeout(self._patience):
            return await super().open_secure_channel(params)

    async def send_request(self, *arguments: Any, **named: Any) -> Any:
        async with asyncio.timeout(self._patience):
            return await super().send_request(*arguments, **named)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > self.largest_reply:
            self._fail_all_pending(ua.uaerrors.BadResponseTooLarge())
            self.abort()
        else:
            super().data_received(data)

    async def ask(self, type_id: bytes, parameters: bytes, timeout: float) -> bytes:
        """Like `send_request`, for a request that is encoded already."""
        if self.transport is None:
            raise ConnectionError
        header = ua.RequestHeader()
        self._setup_request_header(header, timeout)
        self._request_id: int = self._request_id % (2**32 - 1) + 1
        self._request_handle: int = self._request_handle % 2**31
        reply = self._callbackmap[self._request_id] = asyncio.get_running_loop().create_future()
        request = type_id + struct_to_binary(header) + parameters
        self.transport.write(
            self._connection.message_to_binary(request, request_id=self._request_id)
        )
        deadline = clock.monotonic() + timeout
        try:
            async with asyncio.timeout(timeout):
                return bytes(await reply)
        except TimeoutError:
            if clock.monotonic() > deadline + STALL:
                raise gateway_late() from None
            raise

    def abort(self) -> None:
        if self.transport:
            self.transport.abort()

    def _setup_request_header(
        self, header: Any, timeout: float | None = None, **named: Any
    ) -> None:
        super()._setup_request_header(header, timeout or self._patience, **named)

    def _call_callback(self, request_id: int, body: Any) -> None:
        self._received = 0
        is_greeting = isinstance(body, ua.Acknowledge)
        super()._call_callback(request_id, body if is_greeting else ForwardBuffer(bytes(body)))


class _UaClient(UaClient):  # type: ignore[misc]
    def __init__(self, patience: float) -> None:
        super().__init__(timeout=None)
        self._patience = patience

    def _make_protocol(self) -> Link:
        self.protocol = Link(self._patience, self.security_policy)
        return self.protocol


class ReadingClient(Client):  # type: ignore[misc]
    """Never call `connect`: it starts tasks that reconnect and renew behind the caller's back."""

    def __init__(self, url: ServerUrl, timeout: float) -> None:
        super().__init__(str(url))
        self.url, self.timeout = url, timeout
        self.uaclient = _UaClient(max(timeout, TIME_FOR_SETTING_UP))
        self.name = self.description = PRODUCT
        self.product_uri, self.application_uri = PRODUCT_URI, default_uri()
        self.session_timeout = _SESSION_TIMEOUT_MS
        self.max_messagesize = LARGEST_REPLY
        self.largest_request = 0
        """In bytes. Zero if the server states no limit."""

    @property
    def link(self) -> Link:
        link: Link = self.uaclient.protocol
        return link

    async def greet(self, lookup: Lookup) -> None:
        """Open the socket, and see that an OPC UA server answers. Raise DcsDown."""
        await self._open_socket(await self._addresses(lookup))
        with talking_to(self.url):
            async with asyncio.timeout(self.timeout):
                answer = await self.uaclient.send_hello(str(self.url), self.max_messagesize)
        in_chunks = answer.MaxChunkCount * (answer.ReceiveBufferSize - 128)
        self.largest_request = min(filter(None, (answer.MaxMessageSize, in_chunks)), default=0)

    def hang_up(self) -> None:
        if self.uaclient.protocol:
            self.link.abort()

    async def _addresses(self, lookup: Lookup) -> list[str]:
        try:
            async with asyncio.timeout(self.timeout):
                return await lookup.addresses()
        except (OSError, UnicodeError):
            raise DcsDown(
                DcsFault.NAME_LOOKUP,
                f'The name "{self.url.endpoint.host}" cannot be looked up. Check its spelling and '
                "the DNS, or write the IP address.",
            ) from None

    async def _open_socket(self, addresses: list[str]) -> None:
        errors = []
        for address in addresses:
            try:
                async with asyncio.timeout(self.timeout):
                    await self.uaclient.connect_socket(address, self.url.endpoint.port)
            except OSError as error:
                errors.append(error)
            else:
                return
        raise cannot_open(self.url, errors[0])
