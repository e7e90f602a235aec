"""Decides who comes in, with all disk and password work off the event loop."""

import asyncio
import logging
import os
import shlex
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from weakref import WeakValueDictionary

from asyncua import ua
from cryptography import x509

from gateway.common.clients import RejectedClient
from gateway.common.errnos import explained
from gateway.common.networks import is_among
from gateway.common.worker import Worker
from gateway.opcua import limits
from gateway.opcua.access.admission import Admission, Chain
from gateway.opcua.access.files import Folders
from gateway.opcua.access.naming import SHOWN_DIGITS, fingerprint, printable, subject, thumbprint
from gateway.opcua.access.refusal import RefusalError
from gateway.opcua.access.trust import TrustList
from gateway.opcua.access.turned_away import TurnedAway
from gateway.opcua.access.users import User, Users
from gateway.opcua.client_log import ClientLog
from gateway.opcua.settings import OpcUaSettings

_WRONG_LOGIN = RefusalError(
    ua.StatusCodes.BadUserAccessDenied,
    "Its user name or password is wrong.",
    "Correct it in the client, or set a password with `rhogate user add`.",
)


class Guard:
    def __init__(
        self, settings: OpcUaSettings, folders: Folders, config: Path | None, client_log: ClientLog
    ) -> None:
        self.log = client_log
        self.turned_away = TurnedAway()
        self.modes = [ua.MessageSecurityMode.Sign] if settings.sign else []
        self.modes.append(ua.MessageSecurityMode.SignAndEncrypt)
        """Those that a client with a certificate may choose, the best last."""
        self._settings = settings
        self._folders = folders
        self._trust = TrustList(folders)
        self._users = Users(folders)
        self._config = shlex.quote(str(config.absolute())) if config else "CONFIG"
        self._rejected_on_disk: set[str] = set()
        self._logins: WeakValueDictionary[x509.Certificate, asyncio.Lock] = WeakValueDictionary()
        self._next_login: dict[x509.Certificate, float] = {}
        self._strangers = asyncio.Lock()
        # Separate threads, so that untrusted clients and logins never delay a trusted client.
        self._reader, self._writer, self._hasher = map(Worker, ("trusted", "rejected", "logins"))

    def load_rejected(self) -> None:
        for certificate, _, written in self._trust.rejected():
            self._note_rejected(certificate, written, None)
        self._rejected_on_disk = set(self.turned_away.rejected)

    def is_open_to(self, address: str) -> bool:
        """Whether it may read without security."""
        return not self._settings.secure or is_among(address, self._settings.open_to)

    def note_refusal(self, address: str, why: RefusalError, what: str = "Refused") -> None:
        self.turned_away.note_refused(address, why)
        self.log.refusal(address, why.code, f"{what} the client at {address}. {why}")

    def close(self) -> None:
        for thread in (self._reader, self._writer, self._hasher):
            thread.close()

    async def no_longer_trusted(self, chains: set[Chain]) -> dict[Chain, RefusalError]:
        """It also follows what the commands have taken off the rejected list."""

        def judge() -> tuple[Admission, dict[Chain, RefusalError], set[str]]:
            admission = Admission(self._folders)
            refusals = {chain: why for chain in chains if (why := admission.refusal(chain))}
            on_disk = {path.stem for path in self._folders.rejected.glob("*.der")}
            return admission, refusals, on_disk

        saved = set(self._rejected_on_disk)
        admission, refusals, on_disk = await self._reader.do(judge)
        self._warn_of_dates(admission)
        self._rejected_on_disk -= saved - on_disk
        self.turned_away.forget_rejected({*map(fingerprint, admission.pinned)} | saved - on_disk)
        return refusals

    async def users(self) -> set[User]:
        return set(await self._reader.do(self._users.all))

    async def on_disk(self, work: Callable[[], None]) -> None:
        await self._reader.do(work)

    async def wait_in_line(self) -> None:
        """Untrusted clients are served one at a time, with a pause, to limit their CPU use."""
        async with self._strangers:
            await asyncio.sleep(limits.PAUSE_BETWEEN_STRANGERS)

    async def admit(self, chain: Chain, address: str) -> bool:
        """Return whether it is trusted for itself, and not through an authority."""

        def judge() -> tuple[Admission, RefusalError | None]:
            admission = Admission(self._folders)
            return admission, admission.refusal(chain)

        certificate, (admission, refusal) = chain[0], await self._reader.do(judge)
        pinned = certificate in admission.pinned
        self._warn_of_dates(admission)
        if refusal and refusal.code == ua.StatusCodes.BadCertificateUntrusted:
            await self._reject(certificate, address)
        if refusal:
            raise refusal
        self.turned_away.forget_rejected([fingerprint(certificate)])
        if pinned:
            self._warn_if_expired(certificate)
        else:
            await self._write(lambda: self._trust.note_issued(certificate))
        return pinned

    async def log_in(
        self, name: str, password: str, certificate: x509.Certificate, address: str
    ) -> User | None:
        """A client gets one attempt at a time, however many connections it opens."""
        async with self._logins.setdefault(certificate, asyncio.Lock()):
            await asyncio.sleep(max(self._next_login.get(certificate, 0) - time.monotonic(), 0))
            # Set before the check, so that a client cannot skip the pause by disconnecting.
            now = time.monotonic()
            self._next_login = {held: end for held, end in self._next_login.items() if end > now}
            self._next_login[certificate] = now + limits.FAILED_LOGIN_PAUSE
            user = await self._hasher.do(lambda: self._users.log_in(name, password))
            if user:
                self._next_login.pop(certificate, None)
            else:
                # The page has no login, and people type passwords in place of names.
                self.turned_away.note_refused(address, _WRONG_LOGIN)
                client = f'"{subject(certificate)}" at {address}'
                self.log.note(
                    f"The login from {client}",
                    # Each wrong guess is news.
                    time.monotonic(),
                    logging.WARNING,
                    f'Refused the login of "{printable(name)}" from {client}: '
                    "wrong name or password. `rhogate user add` sets a password.",
                )
            return user

    def warn_of_files(self, error: OSError) -> None:
        place = error.filename or "its state folder"
        why = explained(error, "Check the disk, and who owns the state folder")
        text = f"The OPC UA server cannot use {place}: {why}"
        self.log.problem("The OPC UA server's folder", error.errno, text)

    def _warn_of_dates(self, admission: Admission) -> None:
        """Also while clients stay connected, as a DCS does for years."""
        for name in admission.with_overdue_lists:
            text = f'The revocation list of "{name}" is out of date. Add its latest: '
            self.log.daily(f"The authority {name}", text + self._command("crl FILE"))
        for certificate in admission.expiring:
            self.log.daily(
                f"The certificate {fingerprint(certificate)[:SHOWN_DIGITS]}",
                f'The certificate of "{subject(certificate)}" expires on '
                f"{certificate.not_valid_after_utc:%Y-%m-%d}, and is refused from then on, with "
                "every OPC UA client that depends on it. Renew it.",
            )

    def _warn_if_expired(self, pinned: x509.Certificate) -> None:
        if pinned.not_valid_after_utc < datetime.now(UTC):
            digits = fingerprint(pinned)[:SHOWN_DIGITS]
            text = f'The certificate of "{subject(pinned)}" has expired, and is still trusted. '
            text += f"Renew it, then: {self._command(f'revoke {digits}')}"
            self.log.problem(f"The certificate {digits}", "expiry", text)

    async def _reject(self, certificate: x509.Certificate, address: str) -> None:
        name, digits = subject(certificate), fingerprint(certificate)
        self.log.refusal(
            address,
            digits,
            f'Refused the OPC UA client "{name}" at {address}: it is not trusted. '
            f"If it is yours, run: {self._command(f'accept {digits[:SHOWN_DIGITS]}')}",
        )
        self._rejected_on_disk.discard(digits)
        self._note_rejected(certificate, time.time(), address)
        if await self._write(lambda: self._trust.reject(certificate)):
            self._rejected_on_disk.add(digits)

    async def _write(self, work: Callable[[], None]) -> bool:
        try:
            await self._writer.do(work)
        except OSError as error:
            self.warn_of_files(error)
            return False
        return True

    def _note_rejected(
        self, certificate: x509.Certificate, when: float, address: str | None
    ) -> None:
        digits, name, sha1 = fingerprint(certificate), subject(certificate), thumbprint(certificate)
        command = self._command(f"accept {sha1}")
        self.turned_away.note_rejected(RejectedClient(digits, name, when, sha1, address, command))

    def _command(self, action: str) -> str:
        # systemd gives the folder to the service, and not to the administrator's shell.
        folder = os.environ.get("STATE_DIRECTORY")
        setting = f"env STATE_DIRECTORY={shlex.quote(folder)} " if folder else ""
        return f"{setting}rhogate trust {action} --config {self._config}"
