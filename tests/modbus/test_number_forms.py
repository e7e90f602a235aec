"""From a point as it is typed, through a real poller, to its value."""

import asyncio
import random
import re
from pathlib import Path

import pytest

from gateway.core.reasons import Reason
from gateway.core.values import Instant
from gateway.modbus.plan import plan_device, span
from gateway.modbus.replies import BlockReader
from gateway.modbus.specs import ByteOrder
from gateway.sim.device import SimulatedDevice
from tests.modbus.described import described, put
from tests.modbus.rig import TRANSPORTS, Rig, virtual

MANUAL = (Path(__file__).parents[2] / "docs/modbus.md").read_text()
EXAMPLES = re.findall(r"(?m)^\| `(\{.*\})` \| `([0-9A-F ]+)` \| (\S+) \S+ \|$", MANUAL)
FRACTION = "plus: [{register: 40002, type: int16, scale: 0.0001}]"
FAR_APART = (
    "byte_order: ABCD, points: {total: {register: 40001, type: uint16, scale: 100, unit: m3, "
    "plus: [{register: 40101, type: uint16}]}}"
)


async def value_of(folder, point, words):
    spec = described(folder, f"points: {{p: {point}}}")
    rig = Rig("tcp", folder, spec)
    put(rig.devices["X"], 40001, words)
    async with rig:
        await asyncio.sleep(0.5)
    value, unit = rig.values("X.p")[-1], spec.points[0].signal.unit
    return value if value.number is None else unit.from_base(value.number)


def test_the_manual_has_its_examples():
    assert len(EXAMPLES) == 6


@pytest.mark.parametrize(("point", "words", "value"), EXAMPLES)
@virtual
async def test_the_manuals_examples_are_right(point, words, value, tmp_path):
    assert await value_of(tmp_path, point, words) == pytest.approx(float(value), rel=1e-12)


@pytest.mark.parametrize(
    ("settings", "words", "value"),
    [
        ("type: bcd4", "9999", 9999),
        ("type: bcd8, byte_order: CDAB", "5678 1234", 12345678),
        ("type: bcd12, byte_order: DCBA", "1290 7856 3412", 123456789012),
        ("type: bcd12, byte_order: BADC", "3412 7856 1290", 123456789012),
        ("type: bcd4, sign: top bit", "8123", -123),
        ("type: bcd4, bits: 0 to 11", "F123", 123),
        ("type: int16, sign: top bit", "011F", 287),
        ("type: int16, sign: top bit", "8000", 0),
        ("type: int32, byte_order: CDAB, sign: top bit", "0002 8001", -0x10002),
        ("type: int16, bits: 4 to 15", "FFF7", -1),
        ("type: uint16, bits: 15-8", "F603", 0xF6),
        ("type: uint32, byte_order: CDAB, bits: 12 to 19", "5678 1234", 0x45),
        (f"type: int16, {FRACTION}", "FFFD DECC", -3.85),
        (f"type: int16, {FRACTION}", "FFFD 2134", -2.15),
        (f"type: int16, sign: top bit, {FRACTION}", "8003 2134", -3.85),
        (f"type: int16, sign: top bit, {FRACTION}", "8000 2134", -0.85),
        (f"type: int16, sign: top bit, {FRACTION}", "8003 DECC", -3.85),
        (f"type: int16, offset: 10, {FRACTION}", "0003 2134", 13.85),
        ("type: uint16, plus: {register: 40002, type: uint16, scale: 10000}", "04D2 0007", 71234),
        ("type: uint16, plus: {register: 40002, type: uint16, scale: -1}", "0009 0002", 7),
        ("type: uint16, rolls_over_at: 10000", "270F", 9999),
    ],
)
@virtual
async def test_a_form_gives_its_number(settings, words, value, tmp_path):
    point = f"{{register: 40001, unit: m3, {settings}}}"
    assert await value_of(tmp_path, point, words) == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(
    ("settings", "words", "reason", "told"),
    [
        ("type: bcd8", "0012 34A6", Reason.NOT_BCD, "0x1234A6"),
        (
            "type: uint16, plus: {register: 40002, type: bcd4}",
            "0001 F000",
            Reason.NOT_BCD,
            "0xF000",
        ),
        ("type: uint16, rolls_over_at: 10000", "2711", Reason.PAST_ROLLOVER, "rolls_over_at"),
        ("type: int16, fault_values: [32768]", "8000", Reason.SENSOR_FAILURE, "-32768"),
        ("type: uint16, fault_values: [-1]", "FFFF", Reason.SENSOR_FAILURE, "65535"),
        (
            "type: int16, sign: top bit, fault_values: 0x8000",
            "8000",
            Reason.SENSOR_FAILURE,
            "0x8000",
        ),
        (
            "type: int16, sign: top bit, fault_values: -32767",
            "FFFF",
            Reason.SENSOR_FAILURE,
            "0xFFFF",
        ),
        ("type: bcd4, fault_values: 9999", "9999", Reason.SENSOR_FAILURE, "0x9999"),
        ("type: uint16, bits: 8 to 15, fault_values: 255", "FF01", Reason.SENSOR_FAILURE, "0xFF"),
        (
            f"type: int16, fault_values: 32767, {FRACTION}",
            "7FFF 0005",
            Reason.SENSOR_FAILURE,
            "7FFF",
        ),
        (
            "type: int16, plus: {register: 40002, type: float32}",
            "0001 7FC0 0000",
            Reason.SENSOR_FAILURE,
            "nan",
        ),
        (
            "type: int16, plus: {register: 40002, type: float32}",
            "0001 0000 4148",
            Reason.WRONG_BYTE_ORDER,
            "CDAB",
        ),
    ],
)
@virtual
async def test_what_is_no_number_is_bad(settings, words, reason, told, tmp_path):
    point = f"{{register: 40001, unit: m3, byte_order: ABCD, {settings}}}"
    value = await value_of(tmp_path, point, words)
    assert (value.reason, told in value.detail) == (reason, True)


@pytest.mark.parametrize("order", ByteOrder)
@pytest.mark.parametrize(
    ("settings", "low", "high"),
    [
        ("type: bcd12", 0, 10**12 - 1),
        ("type: bcd8, sign: top bit", -79_999_999, 79_999_999),
        ("type: int32, sign: top bit, bits: 3 to 26", -(2**23) + 1, 2**23 - 1),
        ("type: int64, bits: 20 to 59", -(2**39), 2**39 - 1),
        ("type: int16, scale: 100, plus: {register: 40002, type: int16}", -(10**6), 10**6),
        ("type: int16, scale: 100, plus: {register: 40002, type: uint16}", -(10**6), 10**6),
        ("type: int16, sign: top bit, scale: 100, plus: {register: 40002, type: bcd4}", -150, 150),
        ("type: float32, plus: {register: 40003, type: uint32, scale: 1e6}", 0, 10**14),
        (
            "type: uint16, plus: [{register: 40002, type: uint16, scale: 1e4}, "
            "{register: 40003, type: uint16, scale: 1e8}]",
            0,
            10**12,
        ),
    ],
)
def test_decoding_undoes_the_simulators_encoding_to_the_last_count(
    settings, low, high, order, tmp_path
):
    point = f"{{register: 40001, unit: pulses, byte_order: {order.name}, {settings}}}"
    spec = described(tmp_path, f"points: {{p: {point}}}")
    device, block = SimulatedDevice.from_spec(spec), span(spec.points[0])
    chance, reader = random.Random(1), BlockReader("X", block)
    for number in [low, high, *(chance.randint(low, high) for _ in range(50))]:
        device.set(spec.points[0], number)
        samples = reader.samples(device.answer(bytes((3, 0, 0, 0, block.count))), Instant(0, 0))
        assert samples[0].value.number == number


@virtual
async def test_points_and_a_status_can_share_a_register(tmp_path):
    spec = described(
        tmp_path,
        "status: {register: 40001, bad: {bit 15: open}}, points: {"
        "a: {register: 40001, type: uint16, bits: 0 to 7, unit: m3/h}, "
        "b: {register: 40001, type: uint16, bits: 8 to 14, unit: m3/h}}",
    )
    async with Rig("tcp", tmp_path, spec) as rig:
        rig.devices["X"].set_status(spec.status[0], 0)
        await asyncio.sleep(2.5)
        assert rig.is_fresh()
        assert not rig.wrong_values()


def count_at_each_request(rig, point, step):
    """Give the list of all that the counter has shown."""
    device, shown = rig.devices["X"], [rig.truth[point.name]]
    answer = device.answer

    def counting(request):
        shown.append(shown[-1] + step)
        device.set(point, shown[-1])
        return answer(request)

    device.answer = counting
    return shown


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("register", [40002, 40101])
@virtual
async def test_a_carry_between_the_parts_never_tears(register, transport, tmp_path):
    spec = described(tmp_path, FAR_APART.replace("40101", str(register)))
    rig = Rig(transport, tmp_path, spec)
    shown = count_at_each_request(rig, spec.points[0], 7)
    async with rig:
        await asyncio.sleep(100)
    read = [value.number for value in rig.values("X.total")]
    assert set(read) <= set(shown)
    assert len(read) > 70
    assert not any("max_gap" in error for error in rig.errors())


@virtual
async def test_a_total_that_carries_at_every_poll_gives_no_value_and_says_why(tmp_path):
    spec = described(tmp_path, FAR_APART)
    rig = Rig("tcp", tmp_path, spec)
    count_at_each_request(rig, spec.points[0], 170)
    async with rig:
        await asyncio.sleep(5)
    assert not rig.values("X.total")
    assert "Raise max_gap" in rig.errors()[-1]


@virtual
async def test_a_part_that_is_refused_spoils_its_point(tmp_path):
    rig = Rig("tcp", tmp_path, described(tmp_path, FAR_APART))
    del rig.devices["X"].registers[3, 100]
    async with rig:
        await asyncio.sleep(2.5)
    assert {value.reason for value in rig.values("X.total")} == {Reason.REQUEST_REFUSED}


def test_a_listed_register_between_two_parts_is_no_gap(tmp_path):
    spec = described(
        tmp_path,
        "points: {t: {register: 40002, type: int16, unit: degC}, "
        "f: {register: 40001, type: int16, unit: m3/h, plus: {register: 40003, type: int16}}}",
    )
    assert [block.count for block in plan_device(spec, None)] == [3]


@pytest.mark.parametrize("transport", TRANSPORTS)
@virtual
async def test_an_enron_device_has_four_bytes_at_an_address_but_two_for_short_numbers(
    transport, tmp_path
):
    spec = described(
        tmp_path,
        "register_bits: 32, numbered_from: 0, byte_order: ABCD, "
        "status: {register: holding 5001, type: uint32, good: 0x10000}, points: {"
        "a: {register: holding 7001, type: float32, unit: m3/h}, "
        "b: {register: holding 7002, type: float32, unit: m3/h}, "
        "c: {register: holding 3001, type: int16, unit: m3/h}}",
    )
    async with Rig(transport, tmp_path, spec) as rig:
        await asyncio.sleep(2.5)
        assert rig.is_fresh()
        assert not rig.wrong_values()
        assert (
            rig.devices["X"].answer(bytes.fromhex("03 1B59 0002")).hex() == "03084130000041400000"
        )
    assert [asked[1:] for asked in rig.devices["X"].asked[-4:-1]] == [
        (3001, 1),
        (7001, 2),
        (5001, 1),
    ]


@pytest.mark.parametrize("transport", TRANSPORTS)
@virtual
async def test_an_enron_device_that_is_taken_for_an_ordinary_one_gives_the_remedy(
    transport, tmp_path
):
    point = (
        "byte_order: ABCD, max_gap: 1, points: {a: {register: 47002, type: float32, unit: m3/h}}"
    )
    rig = Rig(transport, tmp_path, described(tmp_path, f"register_bits: 32, {point}"))
    rig.specs = (described(tmp_path, point),)
    async with rig:
        await asyncio.sleep(30)
    assert not rig.values("X.a")
    assert "register_bits" in rig.errors()[0]
