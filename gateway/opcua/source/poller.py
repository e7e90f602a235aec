"""Polls one DCS for ever, and connects again whenever that fails."""

import asyncio
import logging
import math
import traceback
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from gateway.common.errnos import explained
from gateway.common.lookup import Lookup
from gateway.common.worker import Worker
from gateway.core import clock
from gateway.core.field import Bus, Poll
from gateway.core.log_limit import StateLog
from gateway.core.values import Instant
from gateway.opcua.access.identity import Identity
from gateway.opcua.access.naming import printable
from gateway.opcua.settings import OpcUaSettings
from gateway.opcua.source.client import TIME_FOR_SETTING_UP
from gateway.opcua.source.connecting import connected
from gateway.opcua.source.credentials import Credentials, own_identity
from gateway.opcua.source.faults import DcsDown, DcsFault
from gateway.opcua.source.heartbeat import Heartbeat
from gateway.opcua.source.namespaces import Namespaces, uris_in
from gateway.opcua.source.point import LastUnits
from gateway.opcua.source.scan import Outcome, Scanner
from gateway.opcua.source.session import NAMESPACES, Session
from gateway.opcua.source.specs import DcsBusSpec, DcsConnection, NodeAddress

log = logging.getLogger(__name__)

T = TypeVar("T")

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0
# A DCS locks an account after a few wrong passwords, unless they are far enough apart.
_MINUTES_TO_SECOND_LOGIN, _MINUTES_TO_LATER_LOGINS = 1, 35
_USUAL_WAIT = 1.5
_WAITED_FOR_SAVING = 1.0


class _Refusal(NamedTuple):
    """Of a password, which is not tried again for a while."""

    credentials: Credentials
    message: str
    until: float


class Poller:
    def __init__(
        self, spec: DcsBusSpec, accept: Callable[[Poll], None], own: OpcUaSettings, state_dir: Path
    ) -> None:
        self.status = Bus(spec.name, "", spec.poll_every, ())
        self.status.faults.update(dict.fromkeys(DcsFault, 0))
        self._accept = accept
        self._own, self._state_dir = own, state_dir
        self._disk = Worker(f"dcs {spec.name}")
        self._identity: Identity | None = None
        self._namespaces: Namespaces | None = None
        self._last_units: LastUnits = {}
        self._lookup = Lookup(spec.connection.url.endpoint.host)
        self._logs: dict[str, StateLog] = defaultdict(partial(StateLog, log, ""))
        self._was_down = False
        """Until every heartbeat has moved again."""
        self._refused: _Refusal | None = None
        self._pause = _SHORTEST_PAUSE
        self._attempt: asyncio.Timeout | None = None
        self._wake = asyncio.Event()
        self._reloaded = False
        self._adopt(spec)

    async def run(self) -> None:
        with closing(self._disk):
            while True:
                try:
                    async with asyncio.timeout(None) as self._attempt:
                        await self._connect_and_poll()
                except Exception as error:
                    if not (self._attempt and self._attempt.expired()):
                        self._broke(error)
                finally:
                    self._attempt, self.status.connected = None, False
                await self._rest_until(clock.monotonic() + self._pause)
                self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def reconfigure(self, spec: DcsBusSpec) -> None:
        """A scan that began with the old settings is dropped."""
        self._reloaded, self._refused = True, None
        if spec.connection.url != self._spec.connection.url:
            self._last_units = {}
        if spec.connection != self._spec.connection:
            self._lookup, self._pause = Lookup(spec.connection.url.endpoint.host), _SHORTEST_PAUSE
            if self._attempt and not self._attempt.expired():
                self._attempt.reschedule(0)
        if spec is not self._spec and spec != self._spec:
            self._adopt(spec)
        self._wake.set()

    def scan_now(self) -> None:
        self._wake.set()

    def _adopt(self, spec: DcsBusSpec) -> None:
        self._spec = spec
        self.status.connection = str(spec.connection)
        self.status.poll_every = spec.poll_every
        self.status.devices = tuple(device.name for device in spec.devices)

    async def _connect_and_poll(self) -> None:
        """Returns when the certificate's or the password's file has changed."""
        self._expect_progress(within=8 * (TIME_FOR_SETTING_UP + self._spec.timeout))
        spec, self._reloaded = self._spec, False
        credentials = await self._from_disk(partial(Credentials.read, spec))
        refused = self._refused
        if refused and refused.credentials == credentials and clock.monotonic() < refused.until:
            raise DcsDown(DcsFault.LOGIN_REFUSED, refused.message)
        if credentials.pinned and not self._identity:
            self._identity = await self._from_disk(
                partial(own_identity, self._own, self._state_dir)
            )
        namespaces = self._namespaces = self._namespaces or await self._from_disk(
            partial(Namespaces.load, self._state_dir, spec.name)
        )
        try:
            async with connected(spec, credentials, self._identity, self._lookup) as session:
                self.status.connected, self._refused = True, None
                session.on_reply = self._expect_progress
                await self._poll(session, spec.connection, credentials, namespaces)
        except DcsDown as down:
            if down.fault is DcsFault.LOGIN_REFUSED and credentials.password:
                raise self._put_off_login(credentials, down) from None
            raise

    def _put_off_login(self, credentials: Credentials, down: DcsDown) -> DcsDown:
        minutes = _MINUTES_TO_LATER_LOGINS if self._refused else _MINUTES_TO_SECOND_LOGIN
        message = f"{down} It is tried again after {minutes} min, or at a reload."
        self._refused = _Refusal(credentials, message, clock.monotonic() + 60 * minutes)
        return DcsDown(down.fault, message)

    async def _poll(
        self,
        session: Session,
        connection: DcsConnection,
        credentials: Credentials,
        namespaces: Namespaces,
    ) -> None:
        heartbeats: dict[tuple[str, NodeAddress], Heartbeat] = {}
        scanner: Scanner | None = None
        due = clock.monotonic()
        while self._spec.connection == connection:
            self._wake.clear()
            if self._reloaded:
                self._reloaded = False
                if credentials != await self._from_disk(partial(Credentials.read, self._spec)):
                    return
            if not (scanner and scanner.spec is self._spec):
                scanner = await self._plan(session, namespaces, heartbeats)
                due = clock.monotonic()
            began = clock.monotonic()
            outcomes = await scanner.scan(session)
            now = clock.monotonic()
            if outcomes is None or scanner.spec is not self._spec:
                scanner, next_scan = None, now + _SHORTEST_PAUSE
            else:
                if began >= due - self._spec.poll_every / 10:
                    due = self.status.count_cycle(due, began, now)
                next_scan = min(due, now + self._publish(outcomes))
            await self._rest_in_session(session, next_scan)

    async def _plan(
        self,
        session: Session,
        namespaces: Namespaces,
        heartbeats: dict[tuple[str, NodeAddress], Heartbeat],
    ) -> Scanner:
        session.set_timeout(self._spec.timeout)
        (listed,) = await session.read([NAMESPACES])
        scanner = Scanner(self._spec, namespaces, listed, heartbeats, self._last_units)
        moved = namespaces.moved(uris_in(listed)).items()
        names = ", ".join(f"nsu={printable(uri)} for ns={index}" for index, uri in moved)
        text = f"has renumbered its namespaces. In the file, write {names}"
        self._note(f"The DCS of bus {self._spec.name}", names and text, "has its old namespaces")
        problem = ""
        try:
            async with asyncio.timeout(_WAITED_FOR_SAVING):
                await self._disk.do(namespaces.copy().save)
        except TimeoutError:
            pass
        except OSError as error:
            problem = f"cannot be saved: {explained(error, 'Let the gateway write there')}"
        self._note(str(namespaces.path), problem, "is saved")
        return scanner

    def _publish(self, outcomes: list[Outcome]) -> float:
        """Return the seconds after which a heartbeat that has yet to move is looked at again."""
        now, soon = Instant.now(), math.inf
        self._pause = _SHORTEST_PAUSE
        self._note(f"Bus {self._spec.name}", "", "is connected again")
        for device, samples, response_time, problem, waited in outcomes:
            error = ""
            if waited is None:
                self._note(f"Device {device}:", problem, "all its nodes can be read again")
            else:
                soon = min(soon, max(waited / 2, _SHORTEST_PAUSE))
                # A short wait after the start is no error.
                error = problem if self._was_down or waited > _USUAL_WAIT else ""
            self._accept(Poll(device, now, samples, response_time, error))
        self._was_down &= soon < math.inf
        return soon

    def _broke(self, error: Exception) -> None:
        now, level = Instant.now(), logging.WARNING
        if isinstance(error, DcsDown):
            down, more = error, ""
        else:
            down = DcsDown(DcsFault.INTERNAL_ERROR, "A fault in rhogate. Report its log.")
            more, level = "\n" + "".join(traceback.format_exception(error)).rstrip(), logging.ERROR
        self.status.faults[down.fault] += 1
        self._was_down = True
        subject = f"Bus {self._spec.name}"
        text = f"{subject} is down. {down}{more}"
        self._logs[subject].note(subject, down.fault, level, text, now.monotonic)
        late = down.fault is DcsFault.GATEWAY_LATE
        for device in self.status.devices:
            self._accept(Poll(device, now, (), None, f"{device} is out of reach. {down}", late))

    def _note(self, subject: str, problem: str, all_is_well: str) -> None:
        level = logging.WARNING if problem else logging.INFO
        text = f"{subject} {problem or all_is_well}"
        self._logs[subject].note(subject, problem, level, text, clock.monotonic())

    async def _from_disk(self, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(TIME_FOR_SETTING_UP):
                return await self._disk.do(work)
        except TimeoutError:
            message = "Its certificates or its password cannot be read in time. Check the disk."
            raise DcsDown(DcsFault.UNUSABLE_FILE, message) from None

    async def _rest_in_session(self, session: Session, until: float) -> None:
        while True:
            await session.keep_up()
            upkeep_due = session.upkeep_due
            if await self._rest_until(min(until, upkeep_due)) or until <= upkeep_due:
                return

    async def _rest_until(self, moment: float) -> bool:
        """Return whether a reload, or the end of a period, cut it short."""
        seconds = max(moment - clock.monotonic(), 0)
        self._expect_progress(within=seconds)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._wake.wait()
        woken = self._wake.is_set()
        self._wake.clear()
        return woken

    def _expect_progress(self, within: float = 0.0) -> None:
        """No one step takes longer than this margin."""
        margin = 2 * (TIME_FOR_SETTING_UP + self._spec.timeout)
        self.status.due_by = clock.monotonic() + within + margin
