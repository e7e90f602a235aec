"""The files that say who the DCS is, and who the gateway is."""

import shlex
import threading
from dataclasses import dataclass, field
from pathlib import Path

from cryptography import x509

from gateway.common.errnos import explained
from gateway.core.errors import RunError
from gateway.opcua.access.certificates import parse_certificate
from gateway.opcua.access.files import Folders
from gateway.opcua.access.identity import Identity, load_identity
from gateway.opcua.settings import OpcUaSettings
from gateway.opcua.source.faults import DcsDown, DcsFault
from gateway.opcua.source.specs import DcsBusSpec

_LARGEST_CERTIFICATE = 65_536
_LONGEST_PASSWORD = 1024
# Two buses that start together must not each make a certificate.
_making_identity = threading.Lock()


@dataclass(frozen=True)
class Credentials:
    pinned: x509.Certificate | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def read(cls, bus: DcsBusSpec) -> "Credentials":
        """Raise DcsDown if a file cannot be used."""
        return cls(pinned_certificate(bus), read_password(bus))


def read_certificate(path: Path) -> x509.Certificate:
    return parse_certificate(_read(path, _LARGEST_CERTIFICATE))


def pinned_certificate(bus: DcsBusSpec) -> x509.Certificate | None:
    if not (path := bus.connection.server_certificate):
        return None
    remedy = f"Fetch it with {pin_command(bus)}"
    try:
        return read_certificate(path)
    except (OSError, ValueError) as error:
        if isinstance(error, PermissionError):
            remedy = "Let the gateway's user read it"
        raise _unusable(f"server_certificate {path}", explained(error, remedy)) from None


def pin_command(bus: DcsBusSpec) -> str:
    return f"`rhogate dcs pin {shlex.quote(bus.name)} --config CONFIG`"


def own_identity(settings: OpcUaSettings, state_dir: Path) -> Identity:
    """One application has one certificate, as a server and as a client. It is made if need be."""
    folders = Folders.within(state_dir)
    try:
        with _making_identity, folders.in_use():
            return load_identity(settings, folders.own)
    except RunError as error:
        raise DcsDown(DcsFault.UNUSABLE_FILE, str(error)) from None
    except OSError as error:
        remedy = "Run this as root or as the gateway's user"
        raise _unusable(f"folder {folders.own}", explained(error, remedy)) from None


def read_password(bus: DcsBusSpec) -> str | None:
    """No message may quote the file's content."""
    if not bus.connection.login:
        return None
    path = bus.connection.login.password_file
    try:
        content = _read(path, _LONGEST_PASSWORD + 1)
        lines = [line for line in content.decode("utf-8-sig").splitlines() if line.strip()]
    except OSError as error:
        remedy = "Write the password there, and let the gateway's user read it"
        raise _unusable(f"password_file {path}", explained(error, remedy)) from None
    except UnicodeDecodeError:
        raise _unusable(f"password_file {path}", "it is not UTF-8. Save it as UTF-8.") from None
    if len(lines) != 1 or len(content) > _LONGEST_PASSWORD:
        cause = f"it must be one line of at most {_LONGEST_PASSWORD} bytes"
        raise _unusable(f"password_file {path}", f"{cause}. Write the password alone there.")
    return lines[0]


def _read(path: Path, most: int) -> bytes:
    with path.open("rb") as file:
        return file.read(most)


def _unusable(what: str, why: str) -> DcsDown:
    return DcsDown(DcsFault.UNUSABLE_FILE, f"The {what} cannot be used: {why}")
