"""Another master, a device that hangs up, a late start, a stall, a bug and a flood of errors."""

import asyncio
import logging
import time
from dataclasses import replace

import pytest
import uvloop

from gateway.common.endpoint import Endpoint
from gateway.core import clock
from gateway.core.field import Device
from gateway.core.log_limit import MOST_LINES
from gateway.core.values import Instant
from gateway.modbus.faults import BusFault
from gateway.modbus.poller import Poller
from gateway.modbus.replies import BlockReader
from gateway.modbus.source import ModbusSource
from gateway.modbus.specs import BusSpec, Tcp
from gateway.sim.device import exception_reply
from gateway.sim.faults import Fault, Faults
from tests.modbus.rig import RTU, TRANSPORTS, Rig, meter, running, sensor, virtual
from tests.support.ports import free_port
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def _log_changes(caplog):
    caplog.set_level(logging.INFO, "gateway")


def faults_of(poller):
    return +poller.status.faults


@pytest.mark.parametrize("transport", RTU)
@virtual
async def test_another_master_gives_no_wrong_value_and_is_reported(transport, tmp_path, caplog):
    async with Rig(transport, tmp_path, meter(), sensor()) as rig:
        rig.bus.faults = Faults([Fault.OTHER_MASTER], 0.2)
        await asyncio.sleep(300)
        assert not rig.wrong_values()
        assert len(rig.values("FT.temp")) > 100
        assert faults_of(rig.poller)[BusFault.OTHER_MASTER] > 100
        assert "another master" in rig.errors()[0]
        rig.bus.faults.rate = 0
        await asyncio.sleep(70)
        assert rig.is_fresh()
    disturbed, calm = (line for line in caplog.messages if line.startswith("Bus line"))
    assert "another master" in disturbed
    assert "undisturbed" in calm


@pytest.mark.parametrize("transport", ["tcp", "rtu_over_tcp"])
@virtual
async def test_a_device_that_closes_after_each_reply_loses_no_poll(transport, tmp_path):
    async with Rig(transport, tmp_path, meter(), sensor()) as rig:
        rig.bus.faults = Faults([Fault.CLOSE], 1)
        await asyncio.sleep(9.5)
        assert [len(rig.values(name)) for name in rig.truth] == [10, 10, 10]
        assert not rig.errors()
        assert not rig.wrong_values()


def test_a_device_that_closes_after_each_reply_is_read_under_uvloop(tmp_path):
    async def poll():
        async with Rig("tcp", tmp_path, meter(), turnaround=0, poll_every=0.01, timeout=20) as rig:
            rig.bus.faults = Faults([Fault.CLOSE], 1)
            await until(lambda: len(rig.polls) >= 30)
            assert not rig.errors()

    uvloop.run(poll())


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("trouble", ["down", "silent", "busy"])
@virtual
async def test_a_device_that_comes_up_late_does_not_wait_for_a_slow_poll(
    transport, trouble, tmp_path
):
    rig, port = Rig(transport, tmp_path, meter(), poll_every=600), free_port()
    device = rig.devices["FT"]
    await rig.server_up(port)
    if trouble == "down":
        await rig.server.aclose()
    elif trouble == "silent":
        device.silent = True
    else:
        device.answer = lambda request: exception_reply(request, 6)
    async with running(Poller(rig.spec, rig.polls.append)) as poller:
        await asyncio.sleep(5)
        device.silent = False
        vars(device).pop("answer", None)
        if trouble == "down":
            await rig.server_up(port)
        await asyncio.sleep(15)
        assert len(rig.values("FT.temp")) == 1
        await asyncio.sleep(100)
        assert (len(rig.values("FT.temp")), poller.status.cycles) == (1, 1)
    await rig.server.aclose()


@virtual
async def test_a_dead_device_on_a_slow_bus_is_tried_twice_a_minute_and_the_rest_once(tmp_path):
    async with Rig("tcp", tmp_path, meter(), sensor(), poll_every=600) as rig:
        rig.devices["FT"].silent = True
        await asyncio.sleep(1200)
        assert len(rig.errors("FT")) == pytest.approx(42, abs=5)
        assert len(rig.values("TT.temp")) == 3


@pytest.mark.parametrize("transport", TRANSPORTS)
@virtual
async def test_a_stall_is_not_counted_against_the_device(transport, tmp_path, caplog):
    async with Rig(transport, tmp_path, sensor()) as rig:
        await asyncio.sleep(2.005)
        asyncio.get_running_loop().stall(3)
        await asyncio.sleep(5)
        assert faults_of(rig.poller) == {BusFault.GATEWAY_LATE: 1}
        assert rig.is_fresh()
    (error,) = rig.errors()
    (line,) = caplog.messages
    assert "the gateway was overloaded" in error
    assert "the gateway was overloaded" in line
    device = Device("TT", Instant.now())
    for poll in rig.polls:
        device.record(poll)
        assert (device.online, device.errors) == (True, 0)


@pytest.mark.parametrize("transport", TRANSPORTS)
@virtual
async def test_a_reply_that_waits_in_the_socket_is_not_silence(transport, tmp_path):
    async with Rig(transport, tmp_path, sensor()) as rig:
        await asyncio.sleep(2.005)
        # As after a short stall, when the loop runs its timers before it looks at its sockets.
        asyncio.get_running_loop()._remove_reader(rig.poller._link._fd)
        await asyncio.sleep(0.9)
        asyncio.get_running_loop().stall(0.15)
        await asyncio.sleep(0.05)
        assert faults_of(rig.poller) == {BusFault.GATEWAY_LATE: 1}


@pytest.mark.parametrize("transport", TRANSPORTS)
@virtual
async def test_a_bug_on_one_bus_spoils_only_that_bus_and_is_logged_once(
    transport, tmp_path, caplog, monkeypatch
):
    samples = BlockReader.samples

    def fail_for_the_meter(reader, *arguments):
        assert reader._device != "FT", "a bug"
        return samples(reader, *arguments)

    async with (
        Rig(transport, tmp_path, sensor(), meter()) as rig,
        Rig("tcp", tmp_path, sensor()) as other,
    ):
        with monkeypatch.context() as patch:
            patch.setattr(BlockReader, "samples", fail_for_the_meter)
            await asyncio.sleep(20.5)
        assert "an error of its own" in rig.errors("FT")[-1]
        assert faults_of(rig.poller)[BusFault.INTERNAL_ERROR] > 10
        assert rig.poller.status.due_by > clock.monotonic()
        await asyncio.sleep(3)
        assert rig.is_fresh()
        assert other.longest_gap("TT.temp") < 1.1
    down, up = caplog.messages
    assert "Traceback" in down
    assert up == "Bus line is connected again"


@virtual
async def test_an_error_in_the_plant_is_not_hidden(tmp_path):
    async with Rig("tcp", tmp_path, sensor()).served() as bus:
        with pytest.raises(ZeroDivisionError):
            await Poller(bus, lambda _: 1 / 0).run()


@virtual
async def test_flapping_devices_keep_to_the_logs_limit_and_their_last_state_is_logged(
    tmp_path, caplog
):
    specs = [sensor(f"T{unit}", unit) for unit in range(1, 21)]
    async with Rig("tcp", tmp_path, *specs, turnaround=0, poll_every=0.1) as rig:
        rig.bus.faults = Faults([Fault.EXCEPTION], 2 / 3)
        await asyncio.sleep(30)
        assert 100 < len(caplog.messages) <= 20 * (MOST_LINES + 1)
        rig.bus.faults.rate = 0
        rig.poller.reconfigure(replace(rig.spec, poll_every=20))
        await asyncio.sleep(700)
    for spec in specs:
        lines = [m for m in caplog.messages if m.startswith(f"{spec.name} ") and "keeps" not in m]
        assert lines[-1].endswith("answers normally again")


@virtual
async def test_a_healthy_scan_makes_no_future_and_no_task(tmp_path, monkeypatch):
    async with Rig("tcp", tmp_path, meter(), sensor()) as rig:
        await asyncio.sleep(0.5)
        loop = asyncio.get_running_loop()
        ten_scans = loop.create_future()
        loop.call_later(10, ten_scans.set_result, None)
        with monkeypatch.context() as patch:
            patch.setattr(loop, "create_future", None)
            patch.setattr(loop, "create_task", None)
            await ten_scans
        assert (len(rig.polls), rig.errors()) == (22, [])


def test_a_reload_does_not_look_into_the_buses_that_it_kept():
    connection = Tcp(Endpoint("127.0.0.1", 502))
    devices = tuple(meter(f"FT{unit}", unit) for unit in range(20))
    specs = [BusSpec(f"bus{number}", connection, devices) for number in range(500)]
    source = ModbusSource(lambda: specs, lambda _: None)
    began = time.thread_time()
    source.reconfigure()
    assert time.thread_time() - began < 0.02


@virtual
async def test_a_read_out_of_turn_does_not_cost_a_slow_bus_its_next_scan(tmp_path):
    async with Rig("tcp", tmp_path, sensor(), poll_every=600) as rig:
        await asyncio.sleep(1200 - clock.monotonic() % 600 - 50)
        rig.poller.scan_now()
        await asyncio.sleep(1300)
        assert rig.longest_gap("TT.temp") < 602
