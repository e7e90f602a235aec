"""`rhogate probe`, as a user runs it."""

import asyncio
import re

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from gateway.modbus.address import Address, Table
from gateway.modbus.matching import Display, Reading, matches
from gateway.modbus.specs import DeviceSpec, SerialPort, Tcp
from gateway.sim.faults import Fault
from tests.modbus.described import described, put
from tests.modbus.rig import TRANSPORTS, Rig, point, sensor
from tests.support.ports import free_port
from tests.support.sites import PLANT, edited, read_site, write_site

FLOW = point("FT.flow", 10, order="CDAB", table=Table.INPUT)
METER = DeviceSpec("FT", 1, (FLOW,))


async def probe(*arguments):
    arguments = ["probe", *map(str, arguments)]
    return await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)


def reach(bus):
    connection = bus.connection
    if isinstance(connection, SerialPort):
        return (
            "--serial",
            connection.path,
            "--line",
            "19200 8N1",
            "--framing",
            connection.framing.name,
        )
    return "--tcp" if isinstance(connection, Tcp) else "--rtu-over-tcp", connection.endpoint


def plant(transport, folder):
    rig = Rig(transport, folder, METER, sensor(), turnaround=0)
    rig.set(FLOW, 12.53)
    rig.devices["TT"].set_words(Address(Table.HOLDING, 0), [0xFF83])
    return rig


def best_line(result):
    return re.search(r"to paste under the device's points:\n +(.*)", result.output)[1]


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_it_finds_a_value_one_register_off_and_its_line_can_be_pasted(transport, tmp_path):
    rig = plant(transport, tmp_path)
    async with rig.served() as bus:
        result = await probe(
            *reach(bus), "--register", 30010, "--expect", "12.5 m³/h", "--timeout", "10s"
        )
    assert result.exit_code == 0
    assert "30010 (input wire 9): exception 2 (illegal data address)" in result.output
    assert "30011 (input wire 10): 7AE1 4148" in result.output
    assert re.search(r"float32 +5.84\d*e\+35 +12.53 ", result.output)
    old = "flow: {register: 30001, type: float32, byte_order: CDAB, unit: m3/h}"
    site = read_site(tmp_path, edited(PLANT, (old, best_line(result).replace("value", "flow"))))
    pasted = site.points["FT-101.flow"].spec
    assert pasted.parts == FLOW.parts
    assert set(rig.devices["FT"].functions_asked) == {4}


async def test_it_finds_a_scaled_negative_integer(tmp_path):
    async with plant("tcp", tmp_path).served() as bus:
        register = "--register", "holding 1", "--numbered-from", 1
        result = await probe(*reach(bus), "--unit-id", 2, *register, "--expect", "-12.5")
    assert best_line(result).startswith("value: {register: 40001, type: int16, scale: 0.1}")


@pytest.mark.parametrize(
    ("words", "display", "settings"),
    [
        (
            "0003 2134",
            "3.85 m3/h",
            "type: int16, unit: m3/h, plus: [{register: 40002, type: int16, scale: 0.0001}]",
        ),
        (
            "0003 01F4",
            "3.05 m3/h",
            "type: int16, unit: m3/h, plus: [{register: 40002, type: int16, scale: 0.0001}]",
        ),
        (
            "0000 04D2 4262 CCCD",
            "123456.7 m3",
            "scale: 100, unit: m3, plus: [{register: 40003, type: float32",
        ),
        ("0012 3456 7890", "1234567.890 m3", "type: bcd12, byte_order: ABCD, scale: 0.001"),
        ("5678 0034", "345678 L", "type: bcd8, byte_order: CDAB"),
        ("811F", "-28.7 degC", "type: int16, sign: top bit, scale: 0.1"),
        ("8003 2134", "-3.85 m3/h", "sign: top bit, unit: m3/h, plus: [{register: 40002"),
        ("11D7 007B 0001", "101234567 L", "scale: 10000}, {register: 40001, type: uint16}]"),
        ("000C 0159 02A6", "12345.678 m3", "scale: 1000, unit: m3, plus: [{register: 40002"),
        ("1703", "23 degC", "type: int16, bits: 8 to 15"),
    ],
)
async def test_it_finds_a_number_form_and_its_line_gives_the_displays_value(
    words, display, settings, tmp_path
):
    rig = plant("tcp", tmp_path)
    put(rig.devices["TT"], 40001, words)
    async with rig.served() as bus:
        found = await probe(*reach(bus), "--unit", 2, "--register", 40001, "--expect", display)
        assert settings in best_line(found)
        changes = (
            ("192.0.2.10:502", str(bus.connection.endpoint)),
            ("          temp:", f"          {best_line(found)}\n          temp:"),
        )
        config = write_site(tmp_path, edited(PLANT, *changes))
        pasted = await probe("--config", config, "--device", "TT-101")
    value = float(re.search(r"TT-101.value reads (\S+)", pasted.output)[1])
    assert value == pytest.approx(float(display.split()[0]), rel=1e-9)


@pytest.mark.parametrize(
    ("display", "is_doubted"), [("1234567 L", False), ("1250000 L", True), ("1250000 L/h", False)]
)
async def test_a_total_that_is_only_near_the_display_is_doubted(display, is_doubted, tmp_path):
    rig = plant("tcp", tmp_path)
    put(rig.devices["TT"], 40001, "0012 D687")
    async with rig.served() as bus:
        result = await probe(*reach(bus), "--unit", 2, "--register", 40001, "--expect", display)
    assert ("15433 L from the display" in result.output) == is_doubted


async def test_a_whole_part_alone_is_said_to_lack_digits(tmp_path):
    rig = plant("tcp", tmp_path)
    put(rig.devices["TT"], 40001, "007B 00D7")
    async with rig.served() as bus:
        result = await probe(*reach(bus), "--unit", 2, "--register", 40001, "--expect", 123.85)
    assert "plus" not in best_line(result)
    assert "fewer digits than the display" in result.output


@pytest.mark.parametrize("transport", ["tcp", "serial"])
@pytest.mark.parametrize("gap", [0, 1])
async def test_it_notices_32_bit_registers(gap, transport, tmp_path):
    points = "{p: {register: 47002, type: float32, byte_order: ABCD, unit: m3/h}}"
    spec = described(tmp_path, f"register_bits: 32, max_gap: {gap}, points: {points}")
    rig = Rig(transport, tmp_path, spec, turnaround=0)
    rig.set(spec.points[0], 12.53)
    async with rig.served() as bus:
        options = "--unit", 9, "--register", 47002, "--around", 0, "--expect", 12.5
        result = await probe(*reach(bus), *options)
    assert "needs register_bits: 32" in result.output
    assert "register: 47002, type: float32, byte_order: ABCD" in best_line(result)


async def test_it_shows_a_coil_and_what_that_does_to_a_point(tmp_path):
    rig = plant("tcp", tmp_path)
    put(rig.devices["TT"], "00201", "1")
    async with rig.served() as bus:
        changes = (
            ("192.0.2.10:502", str(bus.connection.endpoint)),
            ("unit_id: 2", "unit_id: 2\n        status: {register: 00201, good: 0}"),
        )
        config = "--config", write_site(tmp_path, edited(PLANT, *changes)), "--device", "TT-101"
        coil, configured = await probe(*config, "--register", "00201"), await probe(*config)
    assert "00201 (coil wire 200): 1" in coil.output
    assert "TT-101.temp is Bad as configured. TT-101's status bit 00201" in configured.output


async def test_a_round_number_that_fits_twice_is_said_to(tmp_path):
    rig = plant("tcp", tmp_path)
    rig.devices["FT"].set_words(FLOW.address, [0, 0x4148, 0])
    async with rig.served() as bus:
        result = await probe(*reach(bus), "--register", 30011, "--expect", 12.5)
    assert "register: 30011, type: float32, byte_order: CDAB" in best_line(result)
    assert "register: 30012, type: float32, byte_order: ABCD" in result.output.split("match too")[1]


async def test_a_configs_device_is_shown_as_configured_and_corrected(tmp_path):
    rig = plant("tcp", tmp_path)
    rig.set(FLOW, 12.5)
    async with rig.served() as bus:
        changes = (
            ("192.0.2.10:502", str(bus.connection.endpoint)),
            ("30001", "30011"),
            ("CDAB", "ABCD"),
        )
        config = "--config", write_site(tmp_path, edited(PLANT, *changes)), "--device"
        flow = await probe(*config, "FT-101", "--expect", "12.5 m3/h")
        temperature = await probe(*config, "TT-101")
        unknown = await probe(*config, "TT-102")
    assert "but CDAB gives 12.5" in flow.output
    assert best_line(flow).startswith("flow: {register: 30011, type: float32, byte_order: CDAB,")
    assert "TT-101.temp reads -12.5 degC as configured" in temperature.output
    assert (unknown.exit_code, 'Did you mean "TT-101"' in unknown.output) == (2, True)


@pytest.mark.parametrize("transport", ["tcp", "serial"])
async def test_a_scan_lists_the_units_that_answer_even_with_a_refusal(transport, tmp_path):
    async with plant(transport, tmp_path).served() as bus:
        result = await probe(*reach(bus), "--scan", "1-3", "--timeout", "1s")
    assert re.findall(r"Unit (\d+) answers", result.output) == ["1", "2"]


async def test_it_finds_a_value_in_a_device_that_ignores_illegal_reads(tmp_path):
    rig = plant("serial", tmp_path)
    outbox = rig.bus.outboxes[1]
    put, asked = outbox.put, rig.devices["FT"].asked
    outbox.put = lambda pieces: put(pieces if asked[-1][1:] == (10, 2) else [])
    async with rig.served() as bus:
        options = "--register", 30011, "--around", 0, "--timeout", "300ms"
        result = await probe(*reach(bus), *options, "--expect", 12.5)
    assert "CDAB" in best_line(result)


async def test_one_lost_reply_does_not_end_it(tmp_path):
    rig = plant("tcp", tmp_path)
    rig.script(Fault.LOST)
    async with rig.served() as bus:
        result = await probe(*reach(bus), "--register", 30011, "--expect", 12.5)
    assert "CDAB" in best_line(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--unit", 9, "--register", 30011, "--timeout", "20ms"), "Unit 9 does not answer. Check"),
        (("--scan", "8-9", "--timeout", "20ms"), "No unit answers"),
        (("--register", 40011), "Try the other kind"),
        (("--register", 30011, "--expect", 777), "Nothing here reads 777"),
    ],
)
async def test_finding_nothing_exits_1_with_what_to_try(arguments, message, tmp_path):
    async with plant("tcp", tmp_path).served() as bus:
        result = await probe(*reach(bus), *arguments)
    assert (result.exit_code, message in result.output) == (1, True)


async def test_a_closed_port_and_a_missing_adapter_are_named(tmp_path):
    closed = await probe("--tcp", f"127.0.0.1:{free_port()}", "--register", 30001)
    missing = await probe("--serial", tmp_path / "tty", "--line", "9600 8N1", "--scan")
    assert (closed.exit_code, "connection refused" in closed.output) == (1, True)
    assert (missing.exit_code, "no such port" in missing.output) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--register 30001", "exactly one of"),
        ("--serial TTY --register 30001", "--serial and --line go together"),
        ("--config plant.yaml", "--config and --device go together"),
        ("--serial TTY --line 9600,8N1", "Give --register"),
        ("--serial TTY --line 9600,7E1", "add --framing ascii"),
        ("--serial TTY --line 9600,8N1 --register 100", "which kind of register"),
        ("--serial TTY --line 9600,8N1 --register 30001 --unit 0", "from 1 to 255"),
        ("--serial TTY --line 9600,8N1 --scan 0-5", "from 1 to 255"),
        ("--serial TTY --line 9600,8N1 --register 30001 --expect 0", "Zero looks the same"),
        ("--serial TTY --line 9600,8N1 --register 30001 --expect 12,5", "comma"),
        ("--serial TTY --line 9600,8N1 --register 30001 --timeout 1", "has no unit"),
    ],
)
async def test_a_mistake_exits_2_with_its_remedy(arguments, message, tmp_path):
    result = await probe(*(tmp_path / "tty" if a == "TTY" else a for a in arguments.split()))
    assert (result.exit_code, message in result.output) == (2, True)


def test_a_form_that_gives_every_digit_beats_a_near_one_at_the_register_asked_for():
    words = bytes.fromhex("AC08 3F1C 0000 41A0")
    first, asked = Address.parse("30003"), Address.parse("30004")
    readings = Reading(first, words), Reading(asked, words[2:])
    best, *_ = matches(readings, Display(0.612, 0.001), [asked])
    assert best.value == pytest.approx(0.612)
