"""Runs one poller for each Modbus bus."""

import math
from collections.abc import Callable, Iterable

from gateway.common.polling import PollingSource
from gateway.core.field import Poll
from gateway.modbus.poller import Poller
from gateway.modbus.specs import BusSpec
from gateway.modbus.ticker import Ticker

# Buses that wake together share the cost of waking. But if they are too many, their objects do not
# stay in the processor's cache. A site that is beyond both of these limits is polled in groups.
BUSES_AT_ONCE, DEVICES_AT_ONCE = 50, 1000
_SPREAD_OVER = 1.0


class ModbusSource(PollingSource[BusSpec]):
    def __init__(
        self, specs: Callable[[], Iterable[BusSpec]], accept: Callable[[Poll], None]
    ) -> None:
        ticker = Ticker()
        super().__init__(specs, lambda spec: Poller(spec, accept, ticker))
        self._spread_scans()

    def reconfigure(self) -> None:
        super().reconfigure()
        self._spread_scans()

    def _spread_scans(self) -> None:
        buses = self.buses
        devices = sum(len(bus.devices) for bus in buses)
        groups = math.ceil(min(len(buses) / BUSES_AT_ONCE, devices / DEVICES_AT_ONCE)) or 1
        for place, bus in enumerate(buses):
            bus.phase = min(bus.poll_every, _SPREAD_OVER) * (place * groups // len(buses)) / groups
