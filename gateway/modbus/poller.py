"""Polls one bus for ever. The link's callbacks and one timer drive it."""

import asyncio
from collections.abc import Callable, Iterator
from operator import attrgetter

from gateway.core import clock
from gateway.core.field import Bus, Poll
from gateway.core.values import Instant
from gateway.modbus import wording
from gateway.modbus.bus_log import BusLog
from gateway.modbus.exchange import Outcome
from gateway.modbus.faults import BusFault, LinkDown
from gateway.modbus.link import PROGRESS_MARGIN, REOPEN_PAUSE, Link
from gateway.modbus.scan import Scanner, Turn
from gateway.modbus.schedule import LONGEST_BACK_OFF, NEVER
from gateway.modbus.specs import BusSpec
from gateway.modbus.ticker import Ticker
from gateway.modbus.visit import PolledDevice, Visit

_SOON = 5.0
_FIRST_CATCH_UP = 1.0
"""Seconds after a scan that left a device unread. It doubles each time."""

_is_unread = attrgetter("is_unread")


class Poller:
    _turns: Iterator[Turn]
    _turn: Turn
    _visit: Visit | None
    """None during a device's first read."""

    __slots__ = (
        "_accept", "_answered", "_began", "_catch_up_delay", "_devices", "_is_catching_up", "_link",
        "_log", "_rest", "_running", "_scan_due", "_scanned", "_scanner", "_spec", "_ticker",
        "_turn", "_turns", "_visit", "status",
    )  # fmt: skip

    def __init__(
        self, spec: BusSpec, accept: Callable[[Poll], None], ticker: Ticker | None = None
    ) -> None:
        self._ticker = ticker or Ticker()
        self.status = Bus(spec.name, str(spec.connection), spec.poll_every, ())
        self.status.faults.update(dict.fromkeys(BusFault, 0))
        self._accept = accept
        self._spec = spec
        self._log = BusLog(self.status)
        self._devices: list[PolledDevice] = []
        self._scanned = self._devices
        """The devices as they were when the scan began."""
        self._running: asyncio.Future[None] | None = None
        self._rest: float | None = None
        """When the next scan begins. None during a scan."""
        self._scan_due = self._began = 0.0
        self._is_catching_up = self._answered = False
        self._catch_up_delay = _FIRST_CATCH_UP
        self._use_new_link(spec)
        self._adopt(spec)

    async def run(self) -> None:
        """An exception from `accept` is the plant's, and is raised. Any other spoils one scan."""
        self._running = asyncio.get_running_loop().create_future()
        try:
            self._scan_due = clock.monotonic()
            self._begin()
            await self._running
        finally:
            self._running = None
            self._link.close()
            if self._rest is not None:
                self._ticker.cancel(self._rest, self._begin)

    def reconfigure(self, spec: BusSpec) -> None:
        """Apply new settings. A poll that began with a device's old settings is dropped."""
        if spec is self._spec or spec == self._spec:
            return
        moved = spec.connection != self._spec.connection
        if moved:
            self._link.close()
            self._use_new_link(spec)
        self._adopt(spec)
        if self._running and (moved or self._rest is not None):
            self._scan_due = now = clock.monotonic()
            self._rest_until(now, now, catch_up=False)

    def scan_now(self) -> None:
        """Scan at once, unless the next scan comes soon anyway."""
        if self._running and self._spec.poll_every > _SOON:
            for device in self._devices:
                device.asked_at = NEVER
            # A scan that is under way is followed by another, as after a reload.
            self._scanned = []
            if self._rest is not None:
                self._scan_due = now = clock.monotonic()
                self._rest_until(now, now, catch_up=False)

    def _use_new_link(self, spec: BusSpec) -> None:
        self._link = Link(
            spec,
            self.status,
            self._ticker,
            finish=self._take,
            broke=self._broke,
            count=self._log.count,
        )
        self._scanner = Scanner(self._link)

    def _adopt(self, spec: BusSpec) -> None:
        exchange = self._link.exchange
        same_line = spec.connection == self._spec.connection
        kept = {device.spec: device for device in self._devices if same_line}
        devices = [
            kept.get(device) or PolledDevice(device, spec, exchange.framing)
            for device in spec.devices
        ]
        for device in set(self._devices) - set(devices):
            device.retired = True
        for device in set(devices) - set(self._devices):
            # The unit cannot be asked yet. Count it as silent, so that it delays no other unit.
            if exchange.ready_at(device.spec.unit_id) > clock.monotonic():
                device.misses = 1
        if spec.poll_every != self._spec.poll_every:
            for device in devices:
                device.asked_at = NEVER
        self._devices = devices
        self._spec = exchange.spec = spec
        self.status.connection = str(spec.connection)
        self.status.poll_every = spec.poll_every
        self.status.devices = tuple(device.name for device in spec.devices)

    def _begin(self) -> None:
        self._rest, self._answered = None, False
        self._began, self._scanned = clock.monotonic(), self._devices
        if self._is_catching_up:
            self._turns = self._scanner.catch_up(self._devices, self._last_start_of_a_catch_up)
        else:
            self._turns = self._scanner.scan(self._devices, self._began)
        try:
            self._visit_next()
        except Exception as error:
            self._link.close()
            self._broke(error)

    def _visit_next(self) -> None:
        for turn in self._turns:
            device, timeout = turn
            if not device.retired:
                self._turn, self._visit = turn, None
                self._link.read(device.first_request, timeout)
                return
        if self._log.is_wanted:
            self._log.scanned(clock.monotonic(), answered=self._answered)
        self._end()

    def _take(self, outcome: Outcome) -> None:
        device, timeout = self._turn
        if poll := device.poll_of_one_read(outcome):
            device.is_unread = False
        else:
            visit = self._visit = self._visit or Visit(device)
            if not (poll := visit.take(outcome)):
                self._link.read(visit.request, timeout)
                return
            device.is_unread = not visit.is_complete
        if (seconds := poll.response_time) is not None:
            self._answered = True
            device.misses, device.response_time = 0, seconds
            device.asked_at = poll.at.monotonic - seconds
        elif not poll.gateway_was_late:
            alone = all(other.misses or other is device for other in self._devices)
            hurried = timeout < self._spec.timeout or outcome is BusFault.OTHER_MASTER
            device.missed(self._spec, poll.at.monotonic, hurried=hurried, alone=alone)
        if not device.retired:
            if (poll.error or device.has_failed) and not poll.gateway_was_late:
                device.log_change(poll)
            self._publish(poll)
        self._visit_next()

    def _broke(self, error: Exception) -> None:
        now = Instant.now()
        down = error if isinstance(error, LinkDown) else wording.internal_error(error)
        self._log.count(down.fault)
        late = down.fault is BusFault.GATEWAY_LATE
        if not late:
            self._log.down(down, now.monotonic, bug=None if down is error else error)
        for device in self._devices:
            device.retry_at, device.is_unread = 0.0, True
            name = device.spec.name
            self._publish(Poll(name, now, (), None, f"{name} is out of reach. {down}", late))
        if self._rest is None:
            self._end(not_before=now.monotonic + REOPEN_PAUSE)

    def _publish(self, poll: Poll) -> None:
        # A poller that is cancelled runs on for one turn of the loop, when its devices may be gone.
        if self._running and not self._running.done():
            try:
                self._accept(poll)
            except Exception as error:
                self._running.set_exception(error)

    def _end(self, not_before: float = 0.0) -> None:
        now = clock.monotonic()
        if not self._is_catching_up:
            self._scan_due = self.status.count_cycle(self._scan_due, self._began, now)
        if self._scanned is not self._devices:
            self._scan_due = now
        if not_before:
            self._scan_due = max(self._scan_due, not_before)
        if not any(map(_is_unread, self._devices)):
            self._catch_up_delay = _FIRST_CATCH_UP
        elif (catch_up_at := now + self._catch_up_delay) < self._last_start_of_a_catch_up:
            self._catch_up_delay = min(2 * self._catch_up_delay, LONGEST_BACK_OFF)
            self._rest_until(catch_up_at, now, catch_up=True)
            return
        self._rest_until(self._scan_due, now, catch_up=False)

    @property
    def _last_start_of_a_catch_up(self) -> float:
        """A timeout, and the quiet after it, must not delay the next scan."""
        return self._scan_due - 2 * self._spec.timeout

    def _rest_until(self, moment: float, now: float, *, catch_up: bool) -> None:
        if self._rest is not None:
            self._ticker.cancel(self._rest, self._begin)
        self._rest, self._is_catching_up = moment, catch_up
        self.status.due_by = (moment if moment > now else now) + PROGRESS_MARGIN
        self._ticker.call_at(moment, self._begin)
