import asyncio
import itertools

import pytest

from gateway.core.field import Sample
from gateway.core.reasons import Quality, Reason
from gateway.core.values import Instant, Value
from gateway.modbus.plan import plan_device
from gateway.modbus.status import StatusCheck, verdicts
from gateway.sim.device import exception_reply
from gateway.sim.faults import Fault, Faults
from tests.modbus.described import described, put, site_text
from tests.modbus.rig import TRANSPORTS, Rig, virtual
from tests.support.sites import read_site

GOOD, UNCERTAIN, BAD = Quality
POINTS = (
    "byte_order: CDAB, numbered_from: 0, points: {a: {register: 30001, type: int16, unit: m3/h}, "
    "b: {register: 30002, type: int16, unit: m3/h}}"
)
TWO_METERS = (
    "{register: 40014, mask: 0xC0, good: 0xC0, points: [a]}, "
    "{register: 40014, bad: {bit 0: empty pipe}, uncertain: {bit 1: noisy}, points: b}"
)


def rig_with(status, folder, transport="tcp"):
    return Rig(transport, folder, described(folder, f"{POINTS}, status: [{status}]"))


async def latest(rig):
    await asyncio.sleep(2.5)
    return rig.values("X.a")[-1], rig.values("X.b")[-1]


@pytest.mark.parametrize(
    ("status", "words", "qualities", "told"),
    [
        ("{register: 40014, good: 1}", "0000", (BAD, BAD), "40014 reads 0, and only 1 is good"),
        ("{register: 40014, good: 1}", "0003", (BAD, BAD), "unit or another setting"),
        ("{register: 40014, good: [1, 3]}", "0003", (GOOD, GOOD), ""),
        ("{register: 40014, mask: 0xFF, bad: any non-zero}", "0100", (GOOD, GOOD), ""),
        ("{register: 40014, bad: any non-zero}", "010E", (BAD, BAD), "reports: a fault (code 270)"),
        ("{register: 40014, type: uint32, bad: {bit 17: coil}}", "0000 0002", (BAD, BAD), "coil"),
        ("{register: 40014, type: uint32, bad: {bit 17: coil}}", "0002 0000", (GOOD, GOOD), ""),
        (TWO_METERS, "FFFC", (GOOD, GOOD), ""),
        (TWO_METERS, "0040", (BAD, GOOD), "reads 0x40, and only 0xC0 is good"),
        (TWO_METERS, "00C1", (GOOD, BAD), "empty pipe"),
        (TWO_METERS, "0002", (BAD, UNCERTAIN), "noisy"),
    ],
)
@virtual
async def test_a_status_spoils_its_own_points(status, words, qualities, told, tmp_path):
    async with rig_with(status, tmp_path) as rig:
        assert {value.reason for value in await latest(rig)} == {Reason.GOOD}
        put(rig.devices["X"], 40014, words)
        a, b = await latest(rig)
    assert (a.reason.quality, b.reason.quality) == qualities
    assert told in a.detail + b.detail


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize(
    ("register", "reference"),
    [("coil 200", "00201"), ("00201", "00201"), ("discrete 16", "10017"), ("10017", "10017")],
)
@virtual
async def test_a_coil_or_a_discrete_input_is_a_status(register, reference, transport, tmp_path):
    status = f"{{register: {register}, bad: any non-zero, points: a}}"
    async with rig_with(status, tmp_path, transport) as rig:
        assert {value.reason for value in await latest(rig)} == {Reason.GOOD}
        put(rig.devices["X"], reference, "1")
        a, b = await latest(rig)
    assert (a.reason, b.reason) == (Reason.DEVICE_FAILURE, Reason.GOOD)
    assert f"status bit {reference}" in a.detail
    assert not rig.errors()


@pytest.mark.parametrize("transport", ["tcp", "serial"])
@virtual
async def test_each_of_many_coils_in_a_row_is_found(transport, tmp_path):
    status = ", ".join(f"{{register: coil {wire}, good: 0}}" for wire in range(20))
    async with rig_with(status, tmp_path, transport) as rig:
        for wire in range(20):
            put(rig.devices["X"], "00001", " ".join(str(int(n == wire)) for n in range(20)))
            assert f"bit {wire + 1:05} reads 1" in (await latest(rig))[0].detail


@pytest.mark.parametrize("code", [2, 6])
@virtual
async def test_a_status_that_cannot_be_read_holds_back_only_its_own_points(code, tmp_path):
    rig = rig_with("{register: coil 3, good: 0, points: a}", tmp_path)
    answer = rig.devices["X"].answer
    rig.devices["X"].answer = lambda r: exception_reply(r, code) if r[0] == 1 else answer(r)
    async with rig:
        await asyncio.sleep(2.5)
        assert (rig.is_fresh("X.a"), rig.is_fresh("X.b")) == (False, True)


@pytest.mark.parametrize(
    "status",
    [TWO_METERS, "{register: 40014, good: [0, 1]}", "{register: 00003, bad: any non-zero}"],
)
@virtual
async def test_a_simulated_sensor_fault_shows_in_the_status(status, tmp_path):
    async with rig_with(status, tmp_path) as rig:
        rig.bus.faults = Faults([Fault.SENSOR], 1.0)
        assert {value.reason for value in await latest(rig)} == {Reason.DEVICE_FAILURE}
        rig.bus.faults.rate = 0
        assert {value.reason for value in await latest(rig)} == {Reason.GOOD}


@pytest.mark.parametrize("is_faulty_at_first", [False, True], ids=["begins", "ends"])
@pytest.mark.parametrize("turn", [7, 8, 9])
@pytest.mark.parametrize(
    "more",
    [
        "}, status: [{register: 30001, good: 0}]",
        "}, status: [{register: 30001, good: 0}, {register: 30402, good: 0}]",
        ", b: {register: 30002, type: int16, unit: K}},"
        " status: [{register: 30001, good: 0}, {register: 30402, good: 0}]",
    ],
    ids=["apart", "two", "two among values"],
)
@virtual
async def test_a_fault_that_begins_or_ends_between_two_reads_gives_no_number(
    more, turn, is_faulty_at_first, tmp_path
):
    points = "points: {a: {register: 30401, type: int16, unit: m3/h}"
    rig = Rig("tcp", tmp_path, described(tmp_path, points + more))
    device, turns = rig.devices["X"], itertools.count(1)
    answer = device.answer

    def answer_and_change(request):
        is_faulty = is_faulty_at_first == (next(turns) < turn)
        put(device, 30001, "0001" if is_faulty else "0000")
        put(device, 30401, "270F" if is_faulty else "000A")
        return answer(request)

    device.answer = answer_and_change
    async with rig:
        await asyncio.sleep(8)
    assert {value.number for value in rig.values("X.a")} == {None, 10}


def test_a_status_register_that_must_be_read_again_takes_one_request(tmp_path):
    points = ", ".join(f"p{n}: {{register: {n}, type: int16, unit: K}}" for n in (30002, 30101))
    rules = [f"{{register: 30001, bad: {{bit {n}: open}}}}" for n in range(8)]
    status = ", ".join([*rules, "{register: 30102, good: 0}"])
    text = site_text(f"points: {{{points}}}, status: [{status}]")
    bus = read_site(tmp_path, text).buses[0]
    blocks = plan_device(bus.devices[0], bus.connection)
    assert [(block.address.wire, len(block.status)) for block in blocks] == [
        (0, 0),
        (100, 1),
        (0, 8),
    ]


def test_an_old_fault_is_not_named_while_the_status_cannot_be_read(tmp_path):
    text = site_text(f"{POINTS}, status: {{register: 40014, good: 0}}")
    words = read_site(tmp_path, text).buses[0].devices[0].status
    fault = [*verdicts("X", words[0], 1)]
    check = StatusCheck(words, fault)
    assert check.judged([Sample("X.a", Value(1.0, Instant.now()))]) == []
    assert check.last_verdicts == fault
