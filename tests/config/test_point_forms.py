"""The settings of number forms, status and serial framing."""

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from gateway.daemon.changes import Edit
from tests.config.test_mistakes import mistakes
from tests.modbus.described import LINE, site_text
from tests.support.sites import PLANT, edited, read_site, write_site

TEMPERATURE = "points: {t: {register: 40001, type: int16, unit: degC}}"
SERIAL = "tcp: 192.0.2.10:502", "serial: /dev/ttyS9\n    line: 9600 8E1"


def point(settings):
    return f"byte_order: ABCD, points: {{p: {{register: 40001, {settings}}}}}"


def checked(folder, text):
    result = CliRunner().invoke(main, ["check", str(write_site(folder, text))])
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ("type: float32, unit: m3, bits: 0 to 7", "a float uses all its bits"),
        ("type: float32, unit: m3, sign: top bit", "a sign of its own"),
        ("type: int16, unit: m3, bits: 9 to 16", "only bits 0 to 15"),
        ("type: int16, unit: m3, bits: high", 'like "8 to 15"'),
        ("type: int16, unit: m3, bits: 3", "unsigned type"),
        ("type: int16, unit: m3, sign: yes", "top bit"),
        ("type: uint16, unit: m3, bits: 0 to 7, fault_values: 256", "never read 256 in these bits"),
        ("type: bcd4, unit: m3, fault_values: -1", "never read -1"),
        ("type: int16, unit: m3, plus: 40002", "name: value"),
        ("type: int16, unit: m3, plus: {register: 40002}", "type is missing"),
        ("type: int16, unit: m3, plus: {register: 40002, type: int16, unit: L}", "unknown setting"),
        ("type: int32, unit: m3, plus: {register: 40002, type: int16}", "two parts overlap"),
        ("type: int16, unit: m3, plus: {register: 40002, type: int16, scale: 1e-320}", "far apart"),
        ("type: int16, unit: m3/h, plus: {register: 40005, type: int16}", "max_gap to 3"),
        ("type: int16, unit: m3/h, plus: {register: 30002, type: int16}", "No request can read"),
        ("type: uint32, unit: m3, rolls_over_at: 999999999", "raw 1000000000"),
        ("type: uint32, unit: m3, rolls_over_at: 0xFFFFFF", "raw 16777216"),
        ("type: uint32, unit: m3, scale: 0.01, rolls_over_at: 9999.99 m3", "raw 1000000"),
        ("type: uint16, unit: m3, rolls_over_at: 100000", "never reaches"),
        ("type: bcd4, unit: m3, rolls_over_at: 65536", "never reaches"),
        ("type: uint16, unit: m3, rolls_over_at: 0", "out of range"),
        ("type: uint16, unit: m3, rolls_over_at: '10,000'", "comma"),
        ("type: uint16, unit: m3, rolls_over_at: 10 kg", "not a unit of volume"),
        ("type: uint16, unit: m3/h, rolls_over_at: 1000", "only a total"),
        ("type: uint16, unit: kg", "total of mass cannot be read. Read the meter's mass flow"),
        (
            "type: int16, unit: L, rolls_over_at: 1000, plus: {register: 40002, type: int16}",
            '"1000 L"',
        ),
    ],
)
def test_a_mistake_in_a_point_is_told_once_on_its_line(settings, told, tmp_path):
    [message] = mistakes(tmp_path, site_text(point(settings)))
    assert message.startswith(f"plant.yaml:{LINE}: ")
    assert told in message


@pytest.mark.parametrize(
    ("status", "told"),
    [
        ("register: 40002", '"good: 1"'),
        ("register: 40002, good: []", '"good: 1"'),
        ("register: 40002, bad: {}, uncertain: {}", '"good: 1"'),
        ("register: 40002, good: 1, points: [temp]", 'no point "temp"'),
        ("register: 40002, good: 1, points: []", "names no point"),
        ("register: 40002, good: 0x10000", "type: uint32"),
        ("register: 40002, bad: {bit 16: x}", "type: uint32"),
        ("register: 40002, type: uint32, good: 1", "byte_order is missing"),
        ("register: 40002, mask: 0xC0, good: 3", "mask leaves out"),
        ("register: 40002, mask: 0xC0, bad: {bit 0: x}", "leaves bit 0 out"),
        ("register: 40002, good: 1, bad: any non-zero", "makes a value under good Bad"),
        ("register: 40002, good: 0, uncertain: {bit 4: x}", "a second time"),
        ("register: 00002, good: 2", "single bit"),
        ("register: 00002, mask: 1, good: 1", "single bit"),
        ("register: coil 2, good: 1", "numbered_from"),
    ],
)
def test_a_mistake_in_a_status_is_told_once_on_its_line(status, told, tmp_path):
    [message] = mistakes(tmp_path, site_text(f"{TEMPERATURE}, status: [{{{status}}}]"))
    assert message.startswith(f"plant.yaml:{LINE}: ")
    assert told in message


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("register: 40001", "register: 10001", "only a status can read"),
        (SERIAL[0], "serial: /dev/ttyS9\n    line: 9600 7E1", "add framing: ascii"),
        (SERIAL[0], f"{SERIAL[0]}\n    framing: ascii", "use rtu_over_tcp"),
        (SERIAL[0], f"{SERIAL[0]}\n    rs485: true", "only a serial bus"),
    ],
)
def test_a_setting_in_the_wrong_place_is_told(old, new, told, tmp_path):
    [message] = mistakes(tmp_path, edited(PLANT, (old, new)))
    assert told in message


def test_a_new_scale_for_only_the_first_of_a_profiles_parts_is_refused(tmp_path):
    profile = point("type: int16, unit: m3, plus: {register: 40002, type: int16, scale: 0.01}")
    text = site_text("profile: own, points: {p: {scale: 10}}") + f"profiles: {{own: {{{profile}}}}}"
    [message] = mistakes(tmp_path, text)
    assert "Give plus too" in message


@pytest.mark.parametrize(
    ("settings", "rollover", "step"),
    [
        ("type: uint32, unit: L, rolls_over_at: 1000000000", 1e6, 0.001),
        ("type: uint32, unit: m3, scale: 0.01, rolls_over_at: 1e9", 1e7, 0.01),
        ("type: uint32, unit: L, scale: 10, rolls_over_at: 10000 m3", 1e4, 0.01),
        ("type: bcd12, unit: L", 1e9, 0.001),
        ("type: uint32, unit: m3, bits: 0 to 23", 2**24, 1),
        ("type: int32, unit: m3, sign: top bit", None, 1),
        ("type: uint16, unit: m3, plus: {register: 40002, type: bcd4, scale: 1e-4}", 65536, 1e-4),
        ("type: float32, unit: m3, rolls_over_at: 1e7", 1e7, 0.119),
        ("type: uint16, unit: m3, scale: 100, plus: {register: 40002, type: float32}", 6553600, 0),
        ("type: float32, unit: m3, plus: {register: 40003, type: bcd4, scale: 1e7}", 1e11, 0.119),
    ],
)
def test_a_counter_knows_where_it_rolls_over_and_how_fine_it_is(settings, rollover, step, tmp_path):
    text = site_text(point(settings)) + "    volume_counter: X.p\n"
    counter = read_site(tmp_path, text).meters[0].counters["X.p"]
    assert counter.rollover == (rollover and pytest.approx(rollover, rel=1e-12))
    assert counter.step_at(1e6) == pytest.approx(step, rel=0.01, abs=1e-9)


def test_overlapping_points_get_a_warning_with_the_line_and_the_remedy(tmp_path):
    points = (
        "byte_order: ABCD, points: {a: {register: 47001, type: float32, unit: m3/h}, "
        "b: {register: 47002, type: float32, unit: degC}}"
    )
    said = checked(tmp_path, site_text(points))
    assert f"plant.yaml:{LINE}: buses.skid.devices.X.points.b.register: overlaps X.a" in said
    assert "set register_bits: 32" in said
    assert "Warning" not in checked(tmp_path, site_text(f"register_bits: 32, {points}"))


def test_a_status_within_a_float_gets_a_warning(tmp_path):
    flow = "byte_order: ABCD, points: {a: {register: 47001, type: float32, unit: m3/h}}"
    for register, warns in (47002, True), (47003, False):
        said = checked(tmp_path, site_text(f"{flow}, status: {{register: {register}, good: 0}}"))
        assert ("overlaps a status of this device in register 47002" in said) is warns


@pytest.mark.parametrize(("bits", "warns"), [("0 to 7", False), ("0 to 8", True)])
def test_bit_fields_overlap_only_if_they_share_a_bit(bits, warns, tmp_path):
    field = "register: 40001, type: int16, unit: degC, bits"
    points = f"points: {{a: {{{field}: 8 to 15}}, b: {{{field}: {bits}}}}}"
    assert ("overlaps" in checked(tmp_path, site_text(points))) is warns


def test_check_names_each_register_that_is_read_without_being_listed(tmp_path):
    points = (
        "max_gap: 2, points: {a: {register: 30011, type: int16, unit: degC}, "
        "b: {register: 30014, type: int16, unit: degC}}"
    )
    said = checked(tmp_path, edited(site_text(points), SERIAL))
    assert "also reads 30012, 30013, which nobody listed, in every poll" in said
    assert "also reads 40002, which nobody listed, at the start" in said
    assert said.count("also reads") == 2


def test_check_shows_the_forms_and_the_status(tmp_path):
    device = point("type: bcd8, unit: m3, plus: {register: 40101, type: uint16, scale: 0.001}")
    status = "status: {register: 40014, mask: 0xC0, good: 0xC0, points: p}"
    said = checked(tmp_path, site_text(f"{device}, {status}") + "    volume_counter: X.p\n")
    assert "bcd8 ABCD × 1000, plus 40101 (holding wire 100), uint16" in said
    assert said.count("part 1 of p") == 2
    assert "40014: only the bits 0xC0 count; Bad unless it is 0xC0; for p" in said


@pytest.mark.parametrize(
    ("old", "new", "restarted"),
    [
        ("bits: 0 to 7", "bits: 0 to 6", {"X.a"}),
        ("scale: 0.01", "scale: 0.001", {"X.b"}),
        ("good: 1", "good: 2", {"X.a"}),
    ],
)
def test_a_reload_forgets_the_readings_whose_meaning_has_changed(old, new, restarted, tmp_path):
    text = site_text(
        "status: {register: 40009, good: 1, points: a}, points: {"
        "a: {register: 40001, type: int16, bits: 0 to 7, unit: degC}, "
        "b: {register: 40002, type: int16, unit: m3, "
        "plus: {register: 40003, type: int16, scale: 0.01}}}"
    )
    before, after = read_site(tmp_path, text), read_site(tmp_path, edited(text, (old, new)))
    assert Edit.between(before, after).restarted_points == restarted
