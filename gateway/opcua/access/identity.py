"""The server's own certificate and key."""

import fcntl
import logging
import secrets
import socket
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from gateway.common.files import save
from gateway.core.errors import RunError
from gateway.opcua.access.certificates import (
    alternative_names,
    application_uris,
    as_name,
    der,
    parse_chain,
    self_signed,
    usable,
)
from gateway.opcua.settings import OpcUaSettings

log = logging.getLogger(__name__)

_WARNING_TIME = timedelta(days=90)
_SIOCGIFADDR = 0x8915


class Identity(NamedTuple):
    certificate: x509.Certificate
    key: rsa.RSAPrivateKey
    uri: str
    path: Path
    issuers: tuple[x509.Certificate, ...] = ()

    @property
    def chain(self) -> bytes:
        return b"".join(map(der, (self.certificate, *self.issuers)))


def default_uri() -> str:
    return f"urn:{_host_name()}:rhogate"


def load_identity(settings: OpcUaSettings, folder: Path) -> Identity:
    """Make a certificate if the site has none. One that exists is never replaced."""
    path = settings.certificate or folder / "server.der"
    key_path = settings.private_key or folder / "server.pem"
    remedy = "Supply another under opcua: certificate and private_key"
    if not settings.certificate:
        remedy = f"Restore it, or empty {folder} for a new one that each client must trust again"
        if not path.exists():
            _create(path, key_path, settings)
    at_fault = path
    try:
        chain = parse_chain(path.read_bytes())
        at_fault = key_path
        key = _read_key(key_path)
        # A file may list the chain in any order.
        certificate = next((each for each in chain if each.public_key() == key.public_key()), None)
        if not certificate:
            raise ValueError(f"it is not the key of {path}")
        at_fault = path
        if not (uris := application_uris(usable(certificate))):
            raise ValueError("it has no application URI among its subject alternative names")
        issuers = _issuers(certificate, chain)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise RunError(f"The OPC UA server cannot use {at_fault}: {cause}. {remedy}.") from None
    return Identity(certificate, key, uris[0], path, issuers)


def warn_of_faults(identity: Identity, settings: OpcUaSettings) -> None:
    certificate, now, host = identity.certificate, datetime.now(UTC), public_host(settings)
    faults = []
    if certificate.not_valid_after_utc < now + _WARNING_TIME:
        faults.append(f"is valid only until {certificate.not_valid_after_utc:%Y-%m-%d}")
    if certificate.not_valid_before_utc > now:
        faults.append(f"is not valid before {certificate.not_valid_before_utc:%Y-%m-%d}")
    names = {str(name.value).lower() for name in alternative_names(certificate)}
    if str(as_name(host).value) not in names:
        faults.append(f'does not hold the name "{host}"')
    remedy = "Replace it" if settings.certificate else "Delete it to get a new one"
    for fault in faults:
        log.warning(
            "The server's certificate %s %s, so clients may refuse it. %s, restart the gateway, "
            "and trust the new one in each client.",
            *(identity.path, fault, remedy),
        )


def public_host(settings: OpcUaSettings) -> str:
    host = (settings.advertise or settings.listen).host
    return _host_name() if host in ("0.0.0.0", "::") else host


def _read_key(path: Path) -> rsa.RSAPrivateKey:
    content = path.read_bytes()
    pem = b"-----BEGIN" in content
    load = serialization.load_pem_private_key if pem else serialization.load_der_private_key
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := load(content, password=None), rsa.RSAPrivateKey):
            return key
    raise ValueError("it is not an RSA private key without a password")


def _issuers(own: x509.Certificate, chain: list[x509.Certificate]) -> tuple[x509.Certificate, ...]:
    """In the order in which they are sent: each is the issuer of the one before it."""
    ordered, others = [own], [each for each in dict.fromkeys(chain) if each != own]
    while issuer := next((each for each in others if each.subject == ordered[-1].issuer), None):
        others.remove(issuer)
        ordered.append(issuer)
    if others:
        raise ValueError(f'"{others[0].subject.rfc4514_string()}" in it is not part of its chain')
    return tuple(ordered[1:])


def _host_name() -> str:
    return socket.gethostname().lower().encode("idna").decode()


def _own_addresses() -> list[str]:
    """Read from the network interfaces, because a plant's DNS may be wrong or may hang."""
    addresses = []
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as unconnected:
        for _, interface in socket.if_nameindex():
            with suppress(OSError):
                answer = fcntl.ioctl(unconnected, _SIOCGIFADDR, interface.encode().ljust(40, b"\0"))
                addresses.append(socket.inet_ntoa(answer[20:24]))
    return addresses


def _create(path: Path, key_path: Path, settings: OpcUaSettings) -> None:
    hosts = [public_host(settings), _host_name(), "localhost", "127.0.0.1"]
    hosts += (
        _own_addresses() if settings.listen.host in ("0.0.0.0", "::") else [settings.listen.host]
    )
    key = rsa.generate_private_key(65537, 2048)
    # Clients tell servers apart by this, and one host may have several gateways.
    uri = f"{default_uri()}:{secrets.token_hex(4)}"
    certificate = self_signed(key, f"rhogate@{_host_name()}"[:64], uri, hosts)
    _save_pair(certificate, key, path, key_path)
    log.info("Made the server's certificate, %s", path)


def save_again(identity: Identity, folder: Path) -> None:
    """Clients trust this certificate, so a restart must not make another."""
    if identity.path.parent == folder:
        _save_pair(identity.certificate, identity.key, identity.path, folder / "server.pem")


def _save_pair(
    certificate: x509.Certificate, key: rsa.RSAPrivateKey, path: Path, key_path: Path
) -> None:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    save(key_path, key.private_bytes(*form, serialization.NoEncryption()))
    save(path, der(certificate))
