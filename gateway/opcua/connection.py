"""One client's TCP connection: frames in, requests out (Part 6, 7.1)."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from itertools import islice

from asyncua import ua
from asyncua.ua.ua_binary import struct_from_binary, uatcp_to_binary
from cryptography.exceptions import InvalidSignature

from gateway.common.budget import Budget, Rank, Share, Steps
from gateway.common.endpoint import Endpoint
from gateway.opcua import limits
from gateway.opcua.access.admission import Chain
from gateway.opcua.access.certificates import der_parts, parse_certificate, parse_chain
from gateway.opcua.access.guard import Guard
from gateway.opcua.access.identity import Identity
from gateway.opcua.access.naming import printable, thumbprint
from gateway.opcua.access.refusal import RefusalError
from gateway.opcua.stack.channel import PLAIN, SECURE_POLICIES, Channel, body_of
from gateway.opcua.stack.decoding import ForwardBuffer

log = logging.getLogger(__name__)

_PREFIX_SIZE, _CHANNEL_ID_SIZE = 8, 4
# Twice what the longest keys need. It is limited because RSA decryption is slow, and anyone can
# cause it by sending a copy of a trusted certificate.
_LARGEST_RSA_BODY = 2048
_Codes = ua.StatusCodes

Serve = Callable[["Connection", int, ForwardBuffer], Awaitable[None]]


class Connection:
    channel: Channel

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, budget: Budget
    ) -> None:
        self._reader, self._writer = reader, writer
        self.requests = Share(budget, Rank.REQUESTS)
        # Publish requests and their answers pass through here, so it has their rank.
        self.frames = Share(budget, Rank.SUBSCRIPTIONS)
        self._request: asyncio.Task[None] | None = None
        self._unsent_messages = 0
        self.peer, self.local = (
            Endpoint(*(writer.get_extra_info(end) or ("", 0))[:2])
            for end in ("peername", "sockname")
        )
        self.secured = False
        """Whether a trusted client has opened its channel."""
        self.pinned = False
        """Whether that client is trusted for its own certificate, and not through an authority."""
        self.sessions = 0
        """How many activated sessions it carries."""
        self.without_session_since = time.monotonic()
        self._keys_expire = math.inf

    def is_overdue(self, now: float) -> bool:
        idle = not self.sessions and now > self.without_session_since + limits.TIME_TO_LOG_IN
        # Its renewal may be waiting behind a request.
        return idle or now > self._keys_expire + (limits.LONGEST_WAIT if self.is_waiting else 0)

    async def run(self, serve: Serve, guard: Guard, identity: Identity | None) -> None:
        """Return when the connection has ended. A client that breaks the protocol ends it."""
        try:
            hello = await self._read_frame(limits.UNTRUSTED_REQUEST_SIZE, b"HEL")
            self.channel = Channel(struct_from_binary(ua.Hello, ForwardBuffer(hello, _PREFIX_SIZE)))
            self._write(uatcp_to_binary(ua.MessageType.Acknowledge, self.channel.acknowledge))
            frame = await self._read_frame(self.channel.largest_frame, b"OPN")
            is_stranger = not guard.is_open_to(self.peer.host)
            if is_stranger:
                await guard.wait_in_line()
            await self._choose_policy(frame, guard, identity)
            while not frame.startswith(b"CLO"):
                if request := await self.frames.call(partial(self._take, frame)):
                    await serve(self, *request)
                # Wait until the client reads its replies.
                await self._writer.drain()
                if is_stranger and not self.secured:
                    await guard.wait_in_line()
                frame = await self._read_frame(self.channel.largest_frame, b"MSG", b"OPN", b"CLO")
        except (asyncio.IncompleteReadError, OSError):
            pass
        # asyncua's decoder answers malformed input with almost any kind of exception.
        except Exception as error:
            why = _explained(error)
            if why.code != _Codes.BadCertificateUntrusted:
                guard.note_refusal(self.peer.host, why, "Dropped")
            log.debug("Dropped %s", self.peer, exc_info=True)
            refusal = ua.ErrorMessage(ua.StatusCode(why.code), str(why))
            self._write(uatcp_to_binary(ua.MessageType.Error, refusal))

    def start_request(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """It is served while the next frames are read, so that Publish requests can pass it."""
        self._request = asyncio.create_task(work)
        return self._request

    async def finish_request(self) -> None:
        if self._request and not self._request.done():
            # Not awaited directly, because the client may cancel it.
            await asyncio.wait([self._request])
        await self._writer.drain()

    def send(self, request_id: int, message: bytes) -> None:
        """A long message is encrypted in steps. Chunks of two messages must not be mixed."""
        if self._unsent_messages or len(message) > limits.NOTIFICATION_MESSAGE_SIZE:
            self._unsent_messages += 1
            self.frames.do(self._send_in_steps(request_id, message))
        else:
            self._write(b"".join(self.channel.frames(message, request_id)))

    @property
    def is_waiting(self) -> bool:
        """Whether the client waits for the server. Then its silence is not its own fault."""
        return bool(self.frames.jobs or (self._request and not self._request.done()))

    @property
    def is_closed(self) -> bool:
        return self._writer.is_closing()

    def close(self) -> None:
        """Data that the kernel already has is still sent. Data that is waiting is dropped."""
        if self._writer.transport.get_write_buffer_size():
            self._writer.transport.abort()
        self._writer.close()
        if self._request:
            self._request.cancel()

    def _send_in_steps(self, request_id: int, message: bytes) -> Steps[None]:
        try:
            for frame in self.channel.frames(message, request_id):
                self._write(frame)
                yield
        except Exception:
            # Half a message cannot be mended.
            self.close()
            raise
        self._unsent_messages -= 1

    def _write(self, frames: bytes) -> None:
        if self._writer.transport.get_write_buffer_size() > limits.UNSENT_SIZE:
            self.close()
        if not self.is_closed:
            self._writer.write(frames)

    async def _read_frame(self, largest: int, *kinds: bytes) -> bytes:
        prefix = await self._reader.readexactly(_PREFIX_SIZE)
        size = int.from_bytes(prefix[4:], "little")
        if self.is_closed:
            raise ConnectionAbortedError
        if prefix[:3] not in kinds or size < _PREFIX_SIZE:
            raise ua.uaerrors.BadTcpMessageTypeInvalid
        if size > largest:
            raise ua.uaerrors.BadTcpMessageTooLarge
        return prefix + await self._reader.readexactly(size - _PREFIX_SIZE)

    async def _choose_policy(self, frame: bytes, guard: Guard, identity: Identity | None) -> None:
        """Trust is checked before any RSA work, so an untrusted client costs little CPU."""
        body = ForwardBuffer(frame, _PREFIX_SIZE + _CHANNEL_ID_SIZE)
        header = struct_from_binary(ua.AsymmetricAlgorithmHeader, body)
        if header.SecurityPolicyURI == PLAIN.URI:
            return
        if not identity or header.SecurityPolicyURI not in SECURE_POLICIES:
            offered = [
                uri.partition("#")[2] for uri in (SECURE_POLICIES if identity else [PLAIN.URI])
            ]
            named = printable((header.SecurityPolicyURI or "").rpartition("#")[2][:40])
            raise RefusalError(
                _Codes.BadSecurityPolicyRejected,
                f'Its security policy, "{named}", is not offered.',
                f"Set it to {' or '.join(offered)}.",
            )
        chain = _chain_in(header)
        self.pinned = await guard.admit(chain, self.peer.host)
        if (header.ReceiverCertificateThumbPrint or b"").hex() != thumbprint(identity.certificate):
            raise RefusalError(
                _Codes.BadSecurityChecksFailed,
                "It expects another server certificate.",
                "Have it fetch and trust the present one.",
            )
        if len(body) > _LARGEST_RSA_BODY:
            raise ua.uaerrors.BadTcpMessageTooLarge
        self.channel.protect(header.SecurityPolicyURI, chain, identity, guard.modes)

    def _take(self, frame: bytes) -> tuple[int, ForwardBuffer] | None:
        """Return the id and body of the request that this frame completes, if any."""
        message = self.channel.receive(frame)
        if not message:
            return None
        if frame.startswith(b"MSG"):
            return message.request_id(), body_of(message)
        self._write(self.channel.answer_open(message))
        self._keys_expire = self.channel.tokens.end
        self.secured = self.channel.certificate is not None
        return None


def _chain_in(header: ua.AsymmetricAlgorithmHeader) -> Chain:
    """An issuer that cannot be read is left out: a client that is pinned needs none."""
    client, *others = islice(
        der_parts(header.SenderCertificate or b""), limits.CERTIFICATES_IN_CHAIN
    )
    issuers = []
    for other in others:
        with suppress(ValueError):
            issuers.append(parse_chain(other)[0])
    try:
        return parse_certificate(client), *issuers
    except ValueError:
        raise RefusalError(
            _Codes.BadCertificateInvalid,
            "Its certificate is unusable.",
            "Give it one with an RSA key of 2048 to 4096 bits.",
        ) from None


def _explained(error: Exception) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, InvalidSignature):
        code = _Codes.BadSecurityChecksFailed
        return RefusalError(code, "Its signature is wrong.", "Check its private key.")
    code = error.code if isinstance(error, ua.UaStatusCodeError) else _Codes.BadDecodingError
    cause = f"It broke the protocol ({ua.StatusCode(code).name})."
    return RefusalError(code, cause, "Check that it uses opc.tcp.")
