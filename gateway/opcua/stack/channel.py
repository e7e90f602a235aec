"""Corrects asyncua's secure channel, which takes messages in any order and from anyone."""

import itertools
import logging
import secrets
from collections.abc import Iterator
from typing import Any

from asyncua import ua
from asyncua.common.connection import MessageChunk, SecureConnection, TransportLimits
from asyncua.crypto import security_policies as policies
from asyncua.ua.ua_binary import header_from_binary, struct_from_binary, struct_to_binary
from cryptography import x509

from gateway.opcua import limits
from gateway.opcua.access.admission import Chain
from gateway.opcua.access.identity import Identity
from gateway.opcua.access.refusal import RefusalError
from gateway.opcua.stack.decoding import ForwardBuffer
from gateway.opcua.stack.tokens import Tokens

# It logs each bad frame as an error. The connection reports what an engineer can act on.
logging.getLogger("asyncua.uaprotocol").disabled = True

PLAIN = policies.SecurityPolicyNone
SECURE_POLICIES = {
    policy.URI: policy
    for policy in (
        policies.SecurityPolicyBasic256Sha256,
        policies.SecurityPolicyAes128Sha256RsaOaep,
        policies.SecurityPolicyAes256Sha256RsaPss,
    )
}
_SMALLEST_CHUNK = 8192
_IF_IT_ONLY_SIGNS = "If it cannot encrypt, set `security: [sign_and_encrypt, sign]` under `opcua`."

# Part 6, 6.7.2.2: after a restart, ids must not repeat those that clients still hold.
_channel_ids = itertools.count(1 + secrets.randbelow(2**30))


class Channel(SecureConnection):  # type: ignore[misc]
    """The policy is set once, by `protect`, and not by whatever a frame's header claims."""

    security_policy: Any

    def __init__(self, hello: ua.Hello) -> None:
        if min(hello.ReceiveBufferSize, hello.SendBufferSize) < _SMALLEST_CHUNK:
            raise ua.uaerrors.BadTcpInternalError
        # asyncua would let the client's limit on responses cap its requests instead.
        self.acknowledge = ua.Acknowledge(
            ReceiveBufferSize=min(hello.SendBufferSize, limits.CHUNK_SIZE),
            SendBufferSize=min(hello.ReceiveBufferSize, limits.CHUNK_SIZE),
            MaxMessageSize=limits.REQUEST_SIZE,
            MaxChunkCount=2 * limits.REQUEST_SIZE // _SMALLEST_CHUNK,
        )
        sizes = self.acknowledge
        chunk_body = sizes.SendBufferSize - 128
        self.largest_response: int = min(
            size
            for size in (
                limits.RESPONSE_SIZE,
                hello.MaxMessageSize,
                hello.MaxChunkCount * chunk_body,
            )
            if size
        )
        accepted = TransportLimits(
            sizes.ReceiveBufferSize,
            sizes.SendBufferSize,
            sizes.MaxChunkCount,
            limits.UNTRUSTED_REQUEST_SIZE,
        )
        super().__init__(PLAIN(), accepted)
        self.chain: Chain = ()
        """The client's. It has proved the first to be its own once the channel is open."""
        self.tokens = Tokens(self.security_policy)
        self._modes = [ua.MessageSecurityMode.None_]

    @property
    def certificate(self) -> x509.Certificate | None:
        return self.chain[0] if self.chain else None

    def protect(
        self, policy_uri: str, chain: Chain, identity: Identity, modes: list[ua.MessageSecurityMode]
    ) -> None:
        """The client names its mode later, inside its encrypted request."""
        self.chain, self._modes = chain, modes
        self.security_policy = SECURE_POLICIES[policy_uri](
            *(chain[0], identity.certificate, identity.key, ua.MessageSecurityMode.SignAndEncrypt),
            host_cert_chain=identity.issuers,
        )
        self.tokens = Tokens(self.security_policy)

    def select_policy(self, uri: str, peer_certificate: Any, mode: Any = None) -> None:
        """asyncua falls back to a plain channel here, even on a server that offers none."""

    def allow_large_requests(self) -> None:
        self._limits.max_message_size = limits.REQUEST_SIZE

    @property
    def largest_frame(self) -> int:
        size: int = min(self._limits.max_recv_buffer, self._limits.max_message_size)
        return size

    def receive(self, frame: bytes) -> ua.Message | None:
        """None until a message's last chunk has come."""
        body = ForwardBuffer(frame)
        header = header_from_binary(body)
        opening = header.MessageType is ua.MessageType.SecureOpen
        in_order = header.ChunkType == ua.ChunkType.Single if opening else self.is_open()
        if not in_order or (opening and self._incoming_parts):
            raise ua.uaerrors.BadTcpMessageTypeInvalid
        message: ua.Message | None = self.receive_from_header_and_body(header, body)
        return message

    def frames(self, message: bytes, request_id: int) -> Iterator[bytes]:
        """Like `message_to_binary`, but each chunk is encrypted only when it is asked for."""
        for chunk in MessageChunk.message_to_chunks(
            self.security_policy,
            message,
            self._limits.max_send_buffer,
            channel_id=self.security_token.ChannelId,
            request_id=request_id,
        ):
            self._sequence_number: int = self._sequence_number % (2**32 - 1) + 1
            chunk.SequenceHeader.SequenceNumber = self._sequence_number
            chunk.SecurityHeader.TokenId = self.tokens.prepare_to_send()
            yield chunk.to_binary()

    def answer_open(self, message: ua.Message) -> bytes:
        """Open or renew, and return the response."""
        request = struct_from_binary(ua.OpenSecureChannelRequest, body_of(message))
        asked, policy = request.Parameters, self.security_policy
        if self.is_open() != (asked.RequestType is ua.SecurityTokenRequestType.Renew):
            raise ua.uaerrors.BadRequestTypeInvalid
        self._check_mode(asked.SecurityMode)
        client_nonce, nonce_size = asked.ClientNonce or b"", policy.secure_channel_nonce_length
        if self.chain and len(client_nonce) != nonce_size:
            raise ua.uaerrors.BadNonceInvalid
        if not self.is_open():
            self._start(asked.SecurityMode)
        lifetime = limits.revised(asked.RequestedLifetime or 3_600_000, limits.CHANNEL_LIFETIME)
        nonce = secrets.token_bytes(nonce_size)
        token = ua.ChannelSecurityToken(
            self.security_token.ChannelId,
            self.tokens.issue(client_nonce, nonce, lifetime),
            RevisedLifetime=round(lifetime * 1000),
        )
        result = ua.OpenSecureChannelResult(SecurityToken=token, ServerNonce=nonce)
        response = ua.OpenSecureChannelResponse(Parameters=result)
        response.ResponseHeader.RequestHandle = request.RequestHeader.RequestHandle
        frames: bytes = self.message_to_binary(
            struct_to_binary(response), ua.MessageType.SecureOpen, message.request_id()
        )
        return frames

    def _check_mode(self, mode: ua.MessageSecurityMode) -> None:
        if mode not in self._modes:
            names = " or ".join(offered.name.rstrip("_") for offered in self._modes)
            may_add = mode is ua.MessageSecurityMode.Sign and self.chain and not self.is_open()
            raise RefusalError(
                ua.StatusCodes.BadSecurityModeRejected,
                f"Its security mode, {mode.name.rstrip('_')}, is not offered with its policy.",
                f"Set it to {names}." + (f" {_IF_IT_ONLY_SIGNS}" if may_add else ""),
            )

    def _start(self, mode: ua.MessageSecurityMode) -> None:
        self._open, self._modes = True, [mode]
        self.security_token.ChannelId = next(_channel_ids) % 2**32
        if self.chain:
            self.security_policy.Mode = mode
            self.security_policy.symmetric_cryptography = policies.Cryptography(mode)

    def _check_sym_header(self, header: ua.SymmetricAlgorithmHeader) -> None:
        self.tokens.prepare_to_receive(header.TokenId)


def body_of(message: ua.Message) -> ForwardBuffer:
    return ForwardBuffer(bytes(message.body()))
