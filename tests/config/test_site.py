"""What a valid file turns into."""

import math
import re
import unicodedata
from datetime import time

import pytest

from gateway.config import schema
from gateway.config.site import load_site
from gateway.core.reasons import Reason
from gateway.core.specs import Role
from gateway.core.values import Instant
from gateway.modbus.address import Address, Table
from gateway.modbus.specs import ALL_BITS, ByteOrder, Line, StatusFlag
from gateway.shipped import shipped
from tests.support.sites import PLANT, edited, read_site

PROFILE = """\
profiles:
  Acme:
    numbered_from: 0
    byte_order: ABCD
    points:
      flow: {register: input 6, type: float32}
      spare: {register: input 8, type: float32}
    status: [{register: input 20, bad: any non-zero}]
"""
OWN_FLOW = "flow: {register: 30001, type: float32, byte_order: CDAB, unit: m3/h}"


def meaning(site):
    [meter] = site.meters
    return site.buses, meter.inputs, meter.max_flow, meter.fluid.fingerprint


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\ufeff" + PLANT.replace("\n", "\r\n"), id="notepad"),
        pytest.param(edited(PLANT, ("m3/h", "m³/h"), ("degC", "°C")), id="symbols"),
        pytest.param(
            edited(PLANT, ("tcp", "TCP"), ("float", "Float"), ("CDAB", "cdab"), ("ammo", "Ammo")),
            id="case",
        ),
        pytest.param(edited(PLANT, ("unit_id: 2", "unit_id: 002"), (":502", "")), id="numbers"),
        pytest.param(edited(PLANT, ("max_flow: ", "max_flow:\t"), ("\n", " \n\t\n")), id="tabs"),
        pytest.param(f"---\n{PLANT}opcua:\n...\n", id="markers"),
        pytest.param(edited(PLANT, ("type: int16,", "<<: {type: int16, scale: 9},")), id="merge"),
    ],
)
def test_a_file_as_people_type_it_means_the_same(tmp_path, text):
    assert meaning(read_site(tmp_path, text)) == meaning(read_site(tmp_path))


def test_values_that_yaml_would_misread_stay_as_typed(tmp_path):
    text = edited(
        PLANT + "periods: {day_starts: 22:00, shifts: [22:00,06:00]}\n",
        ("tcp: 192.0.2.10:502", "serial: /dev/ttyS0\n    line: 19200 8E1"),
        ("unit_id: 1", "unit_id: 0100"),
        ("FQ-101", "no"),
    )
    site = read_site(tmp_path, text)
    assert site.buses[0].connection.line == Line(19200, "E", 1)
    assert site.buses[0].devices[0].unit_id == 100
    assert (site.calendar.day_starts, site.calendar.shifts) == (time(22), (time(6), time(22)))
    assert site.meters[0].name == "no"


def test_names_in_any_script_match_however_they_were_composed(tmp_path):
    decomposed = unicodedata.normalize("NFD", "Zähler")
    text = edited(PLANT, ("FT-101:", f"{decomposed}:"), ("FT-101.", "Zähler."), ("FQ-101", "液氨"))
    [meter] = read_site(tmp_path, text).meters
    assert (meter.name, *meter.inputs[Role.FLOW].points) == ("液氨", "Zähler.flow")


def test_the_defaults_are_closed_and_local(tmp_path, monkeypatch):
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    site = read_site(tmp_path)
    assert (str(site.opcua.listen), site.opcua.secure, site.web) == ("127.0.0.1:4840", True, None)
    assert (site.state_dir, site.meters[0].inputs[Role.FLOW].stale_after) == (tmp_path / "state", 4)


def test_the_file_names_the_state_folder_before_systemd_does(tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "systemd"))
    assert read_site(tmp_path).state_dir == tmp_path / "systemd"
    assert read_site(tmp_path, PLANT + "state_dir: own\n").state_dir == tmp_path / "own"


def test_a_device_completes_its_profile_without_shifting_its_registers(tmp_path):
    own = "flow: {unit: L/s}\n          own: {register: input 6, type: int16, unit: K}"
    settings = (
        "unit_id: 1\n        profile: acme\n        numbered_from: 1\n        byte_order: DCBA"
    )
    site = read_site(tmp_path, PROFILE + edited(PLANT, (OWN_FLOW, own), ("unit_id: 1", settings)))
    device = site.buses[0].devices[0]
    assert [(p.name, p.address.wire) for p in device.points] == [
        ("FT-101.flow", 6),
        ("FT-101.own", 5),
    ]
    assert (device.points[0].parts[0].byte_order, device.points[0].signal.unit.name) == (
        ByteOrder.DCBA,
        "L/s",
    )
    assert device.status[0].word.address == Address(Table.INPUT, 20)
    assert device.status[0].bad == (StatusFlag(ALL_BITS, "any non-zero"),)


def test_a_counter_at_another_address_is_another_counter(tmp_path):
    total = "\n          total: {register: 30009, type: uint16, unit: L}"
    text = edited(PLANT, (OWN_FLOW, OWN_FLOW + total)) + "    volume_counter: FT-101.total\n"
    same, renamed, moved = (
        read_site(tmp_path, variant).meters[0].counters["FT-101.total"]
        for variant in (text, edited(text, ("skid", "bay")), edited(text, (".10:", ".11:")))
    )
    assert same == renamed != moved


def test_a_loop_is_scaled_from_its_two_ends(tmp_path):
    loop = "raw_4_20mA: 4000 to 20000, span: -58 to 122 degF"
    site = read_site(tmp_path, edited(PLANT, ("scale: 0.1, unit: degC", loop)))
    signal = site.points["TT-101.temp"].spec.signal
    numbers = [signal.value("", raw, Instant(0, 0)).number for raw in (4000, 16000, 20000)]
    assert numbers == pytest.approx([-50, 25, 50])


@pytest.mark.parametrize(
    ("kind", "typed", "read"),
    [("int16", "0x8000", -32768), ("float32, byte_order: ABCD", "99.9", 99.9000015258789)],
)
def test_a_fault_value_matches_what_the_register_really_holds(tmp_path, kind, typed, read):
    site = read_site(tmp_path, edited(PLANT, ("int16", f"{kind}, fault_values: {typed}")))
    value = site.points["TT-101.temp"].spec.signal.value("", read, Instant(0, 0))
    assert value.reason is Reason.SENSOR_FAILURE


def test_the_sites_quadratic_stands_in_for_a_lost_model_file(tmp_path):
    quadratic = "{at: 5 degC, density: 631.684 kg/m3, mu1: -0.2209, mu2: -3.9741, valid: 0 to 9 C}"
    text = edited(PLANT, ("ammonia", f"lost.json\n    quadratic: {quadratic}"))
    density = read_site(tmp_path, text).meters[0].fluid.density(5, None)
    assert (density.kg_m3, density.reason) == (631.684, Reason.MODEL_FILE_UNUSABLE)


@pytest.mark.parametrize("name", ["demo", "starter", "reference"])
def test_the_shipped_files_are_valid(name):
    meters = load_site(shipped("config") / f"{name}.yaml").meters
    assert not any(meter.fluid and meter.fluid.problem for meter in meters)


@pytest.mark.parametrize("page", ["config/reference.yaml", "docs/configuration.md"])
def test_every_setting_is_shown(page, pytestconfig):
    groups = [g for g in vars(schema).values() if hasattr(g, "parsers")]
    settings = {name.rstrip("_") for group in groups for name in group.parsers}
    assert settings - set(re.findall(r"\w+", (pytestconfig.rootpath / page).read_text())) == set()


@pytest.mark.parametrize(
    ("old", "new", "seconds"),
    [
        ("float32", "float32", 600),
        ("float32", "float64", 600),
        ("float32", "uint32", math.inf),
        (":502", ":502\n    poll_every: 10 min", 1800),
        ("    max_flow", "    frozen_after: Never\n    max_flow", math.inf),
        ("    max_flow", "    frozen_after: 2 h\n    max_flow", 7200),
    ],
)
def test_only_a_float_flow_can_be_frozen_unless_the_file_says_otherwise(
    tmp_path, old, new, seconds
):
    (meter,) = read_site(tmp_path, edited(PLANT, (old, new))).meters
    assert meter.frozen_after == seconds
