"""Runs one poller for each Modbus bus."""

from collections.abc import Callable, Iterable

from gateway.common.polling import PollingSource
from gateway.core.field import Poll
from gateway.modbus.poller import Poller
from gateway.modbus.specs import BusSpec
from gateway.modbus.ticker import Ticker


class ModbusSource(PollingSource[BusSpec]):
    def __init__(
        self, specs: Callable[[], Iterable[BusSpec]], accept: Callable[[Poll], None]
    ) -> None:
        ticker = Ticker()
        super().__init__(specs, lambda spec: Poller(spec, accept, ticker))
