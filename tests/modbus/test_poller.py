"""Silent units, lost connections, exceptions, status registers and reloads."""

import asyncio
import logging
from dataclasses import replace

import pytest
import uvloop

from gateway.core import clock
from gateway.core.reasons import Reason
from gateway.modbus.address import Address, Table
from gateway.modbus.link import Link
from gateway.modbus.poller import Poller
from gateway.modbus.specs import BusSpec, DeviceSpec, Part, StatusFlag, StatusSpec
from gateway.sim.device import exception_reply
from gateway.sim.faults import Fault, Faults
from gateway.sim.server import _Line
from tests.modbus.rig import PORTS, TRANSPORTS, Rig, meter, point, running, sensor, virtual
from tests.support.waiting import until

STATUS = StatusSpec(
    Part(Address(Table.HOLDING, 40)),
    (StatusFlag(1, "sensor failure"),),
    (StatusFlag(16, "simulating"),),
)


def sensors(count):
    return [sensor(f"T{unit}", unit) for unit in range(1, count + 1)]


def answer_with(device, wire, code):
    answer = device.answer
    device.answer = lambda request: (
        exception_reply(request, code) if int.from_bytes(request[1:3]) == wire else answer(request)
    )


def log_lines(caplog):
    return [record.getMessage() for record in caplog.records]


@pytest.fixture(autouse=True)
def _log_changes(caplog):
    caplog.set_level(logging.INFO, "gateway")


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_it_polls_under_uvloop_in_real_time(transport, tmp_path):
    async def poll():
        async with Rig(transport, tmp_path, meter(), sensor(), poll_every=0.02, timeout=5) as rig:
            await until(lambda: all(len(rig.values(name)) >= 3 for name in rig.truth))
            assert not rig.wrong_values()
            assert rig.poller.status.connected

    uvloop.run(poll())


@virtual
async def test_the_first_scan_starts_at_once_and_the_rest_keep_to_the_grid(tmp_path):
    await asyncio.sleep(0.3)
    async with Rig("tcp", tmp_path, sensor()) as rig:
        await asyncio.sleep(3)
        times = [asked[0] % 1000 for asked in rig.devices["TT"].asked]
        assert times == pytest.approx([0.3, 1, 2, 3], abs=1e-3)
        assert rig.polls[-1].response_time == pytest.approx(0.01, abs=1e-4)
        assert (rig.poller.status.cycles, rig.poller.status.skipped_cycles) == (4, 0)


@virtual
async def test_a_slow_bus_counts_the_slots_that_it_skips(tmp_path):
    async with Rig("tcp", tmp_path, *sensors(4), turnaround=0.6) as rig:
        await asyncio.sleep(24.1)
        status = rig.poller.status
        assert (status.cycles, status.skipped_cycles) == (10, 14)
        assert status.cycle_time == pytest.approx(2.4)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize(("poll_every", "timeout"), [(1, 1), (0.2, 1), (5, 0.3)])
@virtual
async def test_units_dying_one_by_one_make_no_other_stale(transport, poll_every, timeout, tmp_path):
    async with Rig(transport, tmp_path, *sensors(5), poll_every=poll_every, timeout=timeout) as rig:
        for name in ("T4", "T1", "T2"):
            await asyncio.sleep(7.3)
            rig.devices[name].silent = True
        await asyncio.sleep(40)
        assert max(map(rig.longest_gap, ("T3.temp", "T5.temp"))) < rig.spec.stale_after
        assert not rig.errors("T3") + rig.errors("T5")


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("dead", [slice(0, 16), slice(0, 32, 2), slice(16, 32)])
@virtual
async def test_half_a_bus_dying_at_once_makes_no_other_stale(transport, dead, tmp_path):
    async with Rig(transport, tmp_path, *sensors(32)) as rig:
        await asyncio.sleep(3.7)
        for device in list(rig.devices.values())[dead]:
            device.silent = True
        await asyncio.sleep(70)
        alive = [f"{name}.temp" for name, device in rig.devices.items() if not device.silent]
        assert max(map(rig.longest_gap, alive)) < rig.spec.stale_after
        for device in rig.devices.values():
            device.silent = False
        await asyncio.sleep(33)
        assert rig.is_fresh()


@pytest.mark.parametrize("transport", TRANSPORTS)
@virtual
async def test_dead_units_do_not_hold_up_the_first_reading_of_the_rest(transport, tmp_path):
    async with Rig(transport, tmp_path, *sensors(9)) as rig:
        for device in list(rig.devices.values())[:8]:
            device.silent = True
        await asyncio.sleep(3)
        assert rig.values("T9.temp")


@pytest.mark.parametrize("transport", TRANSPORTS)
@virtual
async def test_a_silent_unit_is_backed_off_logged_once_and_comes_back(transport, tmp_path, caplog):
    async with Rig(transport, tmp_path, *sensors(2)) as rig:
        rig.devices["T1"].silent = True
        await asyncio.sleep(2)
        (connection,) = rig.bus.lines
        await asyncio.sleep(200)
        times = [poll.at.monotonic for poll in rig.polls if poll.device == "T1"]
        assert 30 < times[-1] - times[-2] < 33
        assert rig.bus.lines == {connection}
        (error,) = set(rig.errors())
        rig.devices["T1"].silent = False
        await asyncio.sleep(33)
        assert rig.is_fresh()
    assert log_lines(caplog) == [error, "T1 (unit 1 on bus line) answers normally again"]


@virtual
async def test_a_connection_on_which_all_are_silent_is_replaced(tmp_path):
    async with Rig("tcp", tmp_path, *sensors(3)) as rig:
        await asyncio.sleep(2.5)
        (half_open,) = rig.bus.lines
        half_open.write = lambda _: None
        await asyncio.sleep(6)
        assert rig.is_fresh()


@pytest.mark.parametrize("transport", TRANSPORTS)
@virtual
async def test_a_bus_that_vanishes_is_logged_once_and_reopened(transport, tmp_path, caplog):
    async with Rig(transport, tmp_path, meter(), sensor(), poll_every=0.1, timeout=0.1) as rig:
        await asyncio.sleep(1.05)
        await rig.server.aclose()
        rig.polls.clear()
        await asyncio.sleep(30)
        assert not rig.poller.status.connected
        assert rig.poller.status.due_by > clock.monotonic()
        assert len(rig.errors("TT")) == pytest.approx(60, abs=2)
        assert ("no such port" if transport in PORTS else "refused") in rig.errors("TT")[-1]
        port = 0 if transport in PORTS else rig.spec.connection.endpoint.port
        async with rig.served(port):
            await asyncio.sleep(1)
            assert rig.is_fresh()
            assert rig.poller.status.connected
            down, up = log_lines(caplog)
    assert down.startswith("Bus line is down. Cannot")
    assert up == "Bus line is connected again"


@pytest.mark.parametrize("transport", ["tcp", "rtu_over_tcp"])
@pytest.mark.parametrize("when", ["connection_made", "data_received"])
@virtual
async def test_a_server_that_hangs_up_is_not_hammered(
    transport, when, tmp_path, caplog, monkeypatch
):
    original, hang_ups = getattr(_Line, when), []

    def hang_up(line, argument):
        if when == "connection_made":
            original(line, argument)
        hang_ups.append(line.hang_up())

    monkeypatch.setattr(_Line, when, hang_up)
    async with Rig(transport, tmp_path, *sensors(20), poll_every=0.01):
        await asyncio.sleep(30)
    assert 10 < len(hang_ups) < 70
    assert sum("closes each connection" in line for line in log_lines(caplog)) == 1
    assert len(caplog.records) <= 21


@virtual
async def test_a_connection_closed_while_idle_costs_no_poll(tmp_path):
    async with Rig("tcp", tmp_path, meter()) as rig:
        await asyncio.sleep(0.5)
        for _ in range(5):
            next(iter(rig.bus.lines)).hang_up()
            await asyncio.sleep(1)
        assert len(rig.values("FT.temp")) == 6
        assert not rig.errors()


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize(
    ("code", "reasons"),
    [
        *((code, {Reason.REQUEST_REFUSED}) for code in (1, 2, 3)),
        *((code, {Reason.DEVICE_FAILURE}) for code in (4, 99)),
        *((code, set()) for code in (5, 6)),
    ],
)
@virtual
async def test_an_exception_spoils_only_its_own_points(transport, code, reasons, tmp_path, caplog):
    async with Rig(transport, tmp_path, meter()) as rig:
        answer_with(rig.devices["FT"], 0, code)
        await asyncio.sleep(5.5)
        assert {value.reason for value in rig.values("FT.flow")} == reasons
        assert [value.number for value in rig.values("FT.temp")] == [12] * 6
        assert all(poll.response_time is not None for poll in rig.polls)
        (error,) = set(rig.errors())
    assert f"exception {code} " in error
    assert "40001 (holding wire 0)" in error
    assert log_lines(caplog) == [error]


@pytest.mark.parametrize("spec", [meter(), meter(kind="int16"), sensor("FT", 1)])
@virtual
async def test_an_rtu_unit_that_refuses_everything_does_not_take_the_bus_over(spec, tmp_path):
    async with Rig("rtu_over_tcp", tmp_path, spec, sensor()) as rig:
        device = rig.devices["FT"]
        device.silent = True
        await asyncio.sleep(20)
        device.silent, device.answer = False, lambda request: exception_reply(request, 4)
        await asyncio.sleep(60)
        assert rig.poller.status.cycle_time < 0.1
        assert {value.reason for value in rig.values("FT.temp")} == {Reason.DEVICE_FAILURE}
        del device.answer
        await asyncio.sleep(2)
        assert rig.is_fresh()
        assert rig.longest_gap("TT.temp") < rig.spec.stale_after


@pytest.mark.parametrize("code", [10, 11])
@virtual
async def test_a_modbus_gateways_exception_means_that_its_unit_is_silent(code, tmp_path):
    async with Rig("tcp", tmp_path, *sensors(2)) as rig:
        answer_with(rig.devices["T1"], 0, code)
        await asyncio.sleep(60)
        polls = [poll for poll in rig.polls if poll.device == "T1"]
        assert len(polls) < 10
        assert all(poll.response_time is None and not poll.samples for poll in polls)


@pytest.mark.parametrize(
    ("word", "reason", "detail"),
    [
        (0x02, Reason.GOOD, ""),
        (0x10, Reason.DEVICE_WARNING, "simulating"),
        (0x11, Reason.DEVICE_FAILURE, "sensor failure"),
    ],
)
@virtual
async def test_a_status_register_speaks_for_all_points(word, reason, detail, tmp_path):
    async with Rig("tcp", tmp_path, meter(status=(STATUS,))) as rig:
        rig.devices["FT"].set_words(STATUS.word.address, [word])
        await asyncio.sleep(0.5)
        for name in rig.truth:
            (value,) = rig.values(name)
            assert (value.reason, value.number is None) == (reason, reason is Reason.DEVICE_FAILURE)
            assert detail in value.detail


@pytest.mark.parametrize("outcome", [2, 4, 6, 11, Fault.LOST, Fault.SHORT, Fault.DISCONNECT])
@virtual
async def test_no_value_passes_while_the_status_is_unknown(outcome, tmp_path):
    async with Rig("tcp", tmp_path, meter(status=(STATUS,))) as rig:
        if isinstance(outcome, Fault):
            # One disconnection is made up for by asking again.
            rig.script(None, None, outcome, outcome)
        else:
            answer_with(rig.devices["FT"], STATUS.word.address.wire, outcome)
        poll = (await until(lambda: rig.polls))[0]
        assert "40041" in poll.error
        assert all(sample.value.number is None for sample in poll.samples)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("timing", [{}, {"poll_every": 600, "timeout": 30, "pause": 10}])
@virtual
async def test_a_working_poller_is_never_overdue_and_only_ever_reads(transport, timing, tmp_path):
    async with Rig(transport, tmp_path, meter(status=(STATUS,)), *sensors(3)[1:], **timing) as rig:
        rig.bus.faults = Faults(list(Fault), 0.05)
        rig.devices["T3"].silent = True
        for _ in range(2000):
            await asyncio.sleep(rig.spec.poll_every / 50)
            assert clock.monotonic() <= rig.poller.status.due_by
        assert {f for device in rig.devices.values() for f in device.functions_asked} == {3}


@virtual
async def test_a_hung_poller_is_overdue(tmp_path, monkeypatch):
    async with Rig("tcp", tmp_path, sensor()) as rig:
        await asyncio.sleep(1.5)
        monkeypatch.setattr(Link, "read", lambda *_: None)
        await asyncio.sleep(6)
        assert clock.monotonic() > rig.poller.status.due_by


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("moment", [2.005, 2.015, 2.5])
@virtual
async def test_a_reload_drops_old_settings_and_leaves_the_rest_alone(transport, moment, tmp_path):
    kept, removed = sensors(3)[1:]
    async with Rig(transport, tmp_path, meter(), kept, removed) as rig:
        status = rig.poller.status
        await asyncio.sleep(moment)
        moved = DeviceSpec("FT", 1, (point("FT.flow", 8),))
        rig.poller.reconfigure(replace(rig.spec, devices=(moved, kept)))
        before = len(rig.polls)
        assert status.devices == ("FT", "T2")
        await asyncio.sleep(3)
        after = {(s.point, s.value.number) for poll in rig.polls[before:] for s in poll.samples}
        assert after == {("FT.flow", rig.truth["FT.temp"]), ("T2.temp", rig.truth["T2.temp"])}
        assert {poll.device for poll in rig.polls[before:]} == {"FT", "T2"}
        assert rig.longest_gap("T2.temp") < 1.1
        assert rig.poller.status is status


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("moment", [0, 0.005, 0.5])
@virtual
async def test_a_reload_moves_to_another_connection_at_once(transport, moment, tmp_path):
    other = Rig("tcp", tmp_path, sensor())
    other.set(sensor().points[0], 77)
    async with Rig(transport, tmp_path, sensor(), poll_every=3600) as rig, other.served() as bus:
        await asyncio.sleep(moment)
        rig.poller.reconfigure(bus)
        rig.polls.clear()
        await asyncio.sleep(0.1)
        assert [value.number for value in rig.values("TT.temp")] == [77]
        assert not rig.errors()
        assert rig.poller.status.connected
        assert rig.poller.status.connection == str(bus.connection)
        assert transport in PORTS or not rig.bus.lines


@pytest.mark.parametrize("moment", [0.005, 0.5])
@virtual
async def test_a_device_added_to_a_slow_bus_is_read_at_once(moment, tmp_path):
    async with Rig("tcp", tmp_path, *sensors(2), poll_every=3600) as rig:
        rig.poller.reconfigure(replace(rig.spec, devices=rig.specs[:1]))
        await asyncio.sleep(moment)
        rig.poller.reconfigure(rig.spec)
        await asyncio.sleep(0.1)
        assert rig.values("T2.temp")


@pytest.mark.parametrize("transport", TRANSPORTS)
@virtual
async def test_a_slow_bus_retries_a_lost_reply_within_its_period(transport, tmp_path):
    async with Rig(transport, tmp_path, sensor(), poll_every=600) as rig:
        rig.script(Fault.LOST)
        await asyncio.sleep(3)
        assert rig.values("TT.temp")


@virtual
async def test_cancelling_closes_the_connection_in_the_middle_of_a_request(tmp_path):
    rig = Rig("tcp", tmp_path, sensor(), turnaround=0.5)
    async with rig.served() as bus:
        async with running(Poller(bus, rig.polls.append)):
            await asyncio.sleep(0.1)
            assert rig.bus.lines
        await asyncio.sleep(0.001)
        assert not rig.bus.lines
        assert not rig.polls


@virtual
async def test_a_serial_port_is_opened_exclusively_and_released(tmp_path):
    rig = Rig("serial", tmp_path, sensor())
    async with rig.served() as bus:
        async with running(Poller(bus, lambda _: None)):
            await asyncio.sleep(0.1)
            second = Poller(BusSpec("second", bus.connection, bus.devices), rig.polls.append)
            task = asyncio.create_task(second.run())
            await asyncio.sleep(2)
            assert "another program has it open" in rig.errors()[-1]
        await asyncio.sleep(2)
        assert rig.is_fresh()
        task.cancel()


@virtual
async def test_frames_are_traced_when_asked(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "gateway.modbus.frames")
    spec = sensor(unit_id=1, kind="float32")
    async with Rig("serial", tmp_path, spec) as rig:
        rig.devices["TT"].set_words(spec.points[0].address, [0x4465, 0x1FCE])
        await asyncio.sleep(0.5)
    # The exchange that the Bell VFM-60's manual prints.
    assert log_lines(caplog)[:2] == [
        "line > 01 03 00 00 00 02 c4 0b",
        "line < 01 03 04 44 65 1f ce 77 78",
    ]
