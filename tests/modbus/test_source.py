import asyncio
from dataclasses import replace

import pytest

from gateway.common.endpoint import Endpoint
from gateway.modbus import source
from gateway.modbus.source import ModbusSource
from gateway.modbus.specs import BusSpec, Tcp
from gateway.sim.device import SimulatedDevice
from gateway.sim.server import SimulatedBus
from tests.modbus.clock import run_virtually
from tests.modbus.rig import sensor


@pytest.mark.parametrize("period", [0.4, 1, 10])
def test_many_buses_take_turns_and_each_keeps_its_period(monkeypatch, period):
    monkeypatch.setattr(source, "BUSES_AT_ONCE", 2)
    monkeypatch.setattr(source, "DEVICES_AT_ONCE", 1)
    device, polls = sensor(), []

    async def poll_four_buses():
        async with SimulatedBus([SimulatedDevice(device.unit_id)], rtu=False).on_tcp() as port:
            connection = Tcp(Endpoint("127.0.0.1", port))
            specs = [BusSpec(n, connection, (replace(device, name=n),), period) for n in "abcd"]
            polling = asyncio.create_task(ModbusSource(lambda: specs, polls.append).run())
            await asyncio.sleep(5.9 * period)
            polling.cancel()
            await asyncio.wait([polling])

    run_virtually(poll_four_buses())
    for name, phase in zip("abcd", (0, 0, 0.5, 0.5), strict=True):
        times = [poll.at.monotonic - 1000 for poll in polls if poll.device == name]
        expected = [turn * period + phase * min(period, 1) for turn in range(1, 6)]
        assert times[-5:] == pytest.approx(expected, abs=0.01)
