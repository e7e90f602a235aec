"""Which devices a scan visits, in what order, and with what timeout."""

from collections.abc import Iterator
from itertools import filterfalse
from operator import attrgetter

from gateway.core import clock
from gateway.modbus.link import Link
from gateway.modbus.schedule import due_for_retry
from gateway.modbus.visit import PolledDevice

_TIMEOUTS_BEFORE_RECONNECTING = 2
_LONGEST_MOMENT = 1.0

Turn = tuple[PolledDevice, float]
"""A device to visit, and the timeout of its reads."""

_misses = attrgetter("misses")


class Scanner:
    """Each visit must be over before the next is asked for, because its result decides that."""

    __slots__ = ("_link", "_seconds_lost")

    def __init__(self, link: Link) -> None:
        self._link = link
        self._seconds_lost = 0.0
        """Seconds that the last scan spent on silent units."""

    def scan(self, devices: list[PolledDevice], now: float) -> Iterator[Turn]:
        """Read the units that answer. Then retry the silent ones, for up to about one period."""
        spec = self._link.exchange.spec
        answering = [*filterfalse(_misses, devices)]
        lost_before, self._seconds_lost = self._seconds_lost, 0.0
        # Skip a unit that was retried a moment ago: a copy of that reply may still arrive.
        just_now = now - min(spec.poll_every / 10, _LONGEST_MOMENT)
        may_lose = spec.poll_every / 2 - lost_before
        for device in answering:
            if device.asked_at > just_now:
                continue
            timeout = spec.timeout
            if self._seconds_lost > may_lose:
                timeout = device.shortened_timeout(spec, len(answering))
            began = clock.monotonic()
            yield device, timeout
            if device.misses:
                self._seconds_lost += clock.monotonic() - began
        if len(answering) == len(devices) and self._seconds_lost < spec.timeout:
            return

        began = clock.monotonic()
        last_start = began + spec.poll_every - self._seconds_lost
        yield from self._retry(due_for_retry(devices, began), last_start)
        self._seconds_lost += clock.monotonic() - began
        self._reconnect_if_all_are_silent(devices)

    def catch_up(self, devices: list[PolledDevice], last_start: float) -> Iterator[Turn]:
        """Between two scans of a slow bus: visit only the devices that the last one left unread."""
        unread = [device for device in devices if device.is_unread and not device.misses]
        yield from self._retry(unread + due_for_retry(devices, clock.monotonic()), last_start)
        self._reconnect_if_all_are_silent(devices)

    def _retry(self, devices: list[PolledDevice], last_start: float) -> Iterator[Turn]:
        exchange = self._link.exchange
        for device in devices:
            if max(clock.monotonic(), exchange.ready_at(device.spec.unit_id)) < last_start:
                yield device, exchange.spec.timeout

    def _reconnect_if_all_are_silent(self, devices: list[PolledDevice]) -> None:
        """The connection may have died without an error."""
        all_silent = all(device.misses for device in devices)
        if all_silent and self._link.exchange.timeouts_in_a_row >= _TIMEOUTS_BEFORE_RECONNECTING:
            self._link.close()
