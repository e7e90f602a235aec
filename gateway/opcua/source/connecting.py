"""Opens a session with the one server that the settings allow."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import NamedTuple

from asyncua import ua
from cryptography import x509

from gateway.common.lookup import Lookup
from gateway.opcua.access.certificates import parse_certificate
from gateway.opcua.access.identity import Identity
from gateway.opcua.access.naming import thumbprint
from gateway.opcua.source.client import LARGEST_REPLY, ReadingClient
from gateway.opcua.source.credentials import Credentials, pin_command
from gateway.opcua.source.faults import DcsDown, DcsFault, status_name, talking_to
from gateway.opcua.source.session import Session
from gateway.opcua.source.specs import DcsBusSpec
from gateway.opcua.stack.channel import SECURE_POLICIES

_FAREWELL = 0.3
_ENCRYPTED = ua.MessageSecurityMode.SignAndEncrypt
_ABOUT_CERTIFICATES = "BadCertificate", "BadSecurityChecksFailed", "BadApplicationSignature"
_ABOUT_LOGINS = "BadUser", "BadIdentity", "BadPassword", "BadSecurityChecksFailed"


class Offer(NamedTuple):
    """An encrypted endpoint. Nothing proves yet that the server owns the certificate."""

    policy: str
    certificate: x509.Certificate


async def offers(bus: DcsBusSpec, lookup: Lookup) -> list[Offer]:
    """The strongest first. Raise DcsDown if there is none."""
    found = []
    for endpoint in await _endpoints(bus, lookup):
        if endpoint.SecurityMode is _ENCRYPTED and endpoint.SecurityPolicyUri in SECURE_POLICIES:
            with suppress(ValueError):
                own = parse_certificate(endpoint.ServerCertificate or b"")
                found.append(Offer(endpoint.SecurityPolicyUri, own))
    if not found:
        policies = ", ".join(uri.partition("#")[2] for uri in SECURE_POLICIES)
        raise DcsDown(
            DcsFault.WRONG_SECURITY,
            f"{bus.connection.url} offers no encryption that is safe. Turn on SignAndEncrypt "
            f"there, with an RSA key of 2048 to 4096 bits and one of {policies}.",
        )
    return sorted(found, key=lambda offer: -list(SECURE_POLICIES).index(offer.policy))


@asynccontextmanager
async def connected(
    bus: DcsBusSpec, credentials: Credentials, identity: Identity | None, lookup: Lookup
) -> AsyncIterator[Session]:
    """Raise DcsDown. A pinned certificate needs an `identity`."""
    client = ReadingClient(bus.connection.url, bus.timeout)
    if credentials.pinned:
        assert identity
        policy = SECURE_POLICIES[await _policy_for(credentials.pinned, bus, lookup)]
        client.application_uri = identity.uri
        client.security_policy = policy(
            credentials.pinned, identity.certificate, identity.key, _ENCRYPTED
        )
        client.uaclient.set_security(client.security_policy)
    else:
        await _check_that_it_is_open(bus, lookup)
    async with _greeted(client, lookup):
        with _proving_certificates(bus, identity if credentials.pinned else None):
            await client.open_secure_channel()
            await client.create_session()
        await _log_in(client, bus, credentials)
        client.link.largest_reply = LARGEST_REPLY
        yield await Session.begin(client)


@asynccontextmanager
async def _greeted(client: ReadingClient, lookup: Lookup) -> AsyncIterator[None]:
    try:
        await client.greet(lookup)
        try:
            yield
        finally:
            # A DCS has few sessions, and keeps one that is not closed until it times out.
            with suppress(Exception):
                async with asyncio.timeout(_FAREWELL):
                    await client.uaclient.close_session(True)
                    await client.close_secure_channel()
    finally:
        client.hang_up()


async def _endpoints(bus: DcsBusSpec, lookup: Lookup) -> list[ua.EndpointDescription]:
    client = ReadingClient(bus.connection.url, bus.timeout)
    async with _greeted(client, lookup):
        with talking_to(client.url):
            await client.open_secure_channel()
            return await client.get_endpoints() or []


async def _policy_for(pinned: x509.Certificate, bus: DcsBusSpec, lookup: Lookup) -> str:
    """The channel itself shuts an impostor out, but only with a timeout that explains nothing."""
    found = await offers(bus, lookup)
    for offer in found:
        if offer.certificate == pinned:
            return offer.policy
    raise DcsDown(
        DcsFault.WRONG_CERTIFICATE,
        f"{bus.connection.url} shows another certificate than the pinned one, with the thumbprint "
        f"{thumbprint(found[0].certificate)}. It may be an impostor. If the DCS has a new "
        f"certificate, pin that with {pin_command(bus)}.",
    )


async def _check_that_it_is_open(bus: DcsBusSpec, lookup: Lookup) -> None:
    modes = {endpoint.SecurityMode for endpoint in await _endpoints(bus, lookup)}
    if ua.MessageSecurityMode.None_ not in modes:
        raise DcsDown(
            DcsFault.WRONG_SECURITY,
            f"{bus.connection.url} takes no client without security. Give the bus a "
            f"server_certificate in place of security, and fetch it with {pin_command(bus)}.",
        )


@contextmanager
def _proving_certificates(bus: DcsBusSpec, identity: Identity | None) -> Iterator[None]:
    """Servers refuse a certificate with a status, by hanging up or by silence."""
    try:
        with talking_to(bus.connection.url):
            yield
    except DcsDown as down:
        status = _status_of(down)
        if not identity or (status and not status.startswith(_ABOUT_CERTIFICATES)):
            raise
        raise DcsDown(
            DcsFault.CERTIFICATE_REFUSED,
            f"{bus.connection.url} opens no encrypted session ({status or 'it gives no reason'}). "
            f"Let the DCS trust the gateway's certificate, {identity.path}, and check both clocks. "
            "If that is done, this may be an impostor with a copy of the DCS's certificate.",
        ) from None


async def _log_in(client: ReadingClient, bus: DcsBusSpec, credentials: Credentials) -> None:
    # Whatever a server's token policy says, the channel around the password is encrypted.
    login = bus.connection.login if credentials.pinned else None
    try:
        with talking_to(client.url):
            await client.activate_session(login and login.user, credentials.password)
    except DcsDown as down:
        if not (status := _status_of(down)).startswith(_ABOUT_LOGINS):
            raise
        who, remedy = "clients with no login", "Give the bus a user and a password_file"
        if login:
            who = f'the user "{login.user}"'
            remedy = f"Check the account, and {login.password_file}, in which spaces count too"
        message = f"{client.url} refuses {who} ({status}). {remedy}."
        raise DcsDown(DcsFault.LOGIN_REFUSED, message) from None


def _status_of(down: DcsDown) -> str:
    cause = down.__cause__
    return status_name(cause.code) if isinstance(cause, ua.UaStatusCodeError) else ""
