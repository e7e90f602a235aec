"""A DCS's settings, their mistakes, and what `check` says of them."""

import re

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from gateway.config import dcs as settings_of_a_dcs
from gateway.config.kept import KEPT_NAME, kept_content, load_site_or_kept
from gateway.core.errors import InputError
from gateway.shipped import shipped
from tests.support.dcs import LOGIN, NO_SECURITY, ON_A_DCS, site_text
from tests.support.sites import PLANT, edited, read_site, write_site

PIN = "    server_certificate: dcs.der\n"
TEMP = "{node: ns=2;s=TI101.PV, unit: degC}"


def mistakes(folder, *replacements):
    (folder / "dcs.password").write_text("hunter2")
    with pytest.raises(InputError) as refusal:
        read_site(folder, edited(ON_A_DCS, *replacements))
    return str(refusal.value).replace(f"{folder}/", "").splitlines()


def counter(settings):
    return TEMP, f"{TEMP}\n          total: {{node: ns=2;s=FQ, unit: L{settings}}}"


@pytest.mark.parametrize(
    ("replacement", "line", "told"),
    [
        ((PIN, ""), 2, 'The only alternative is "security: none"'),
        ((PIN, f"{PIN}    security: none\n"), 5, "would leave server_certificate unused"),
        ((PIN, "    security: sign\n"), 4, "Use one of: sign_and_encrypt, none"),
        ((PIN, f"{PIN}    user: ana\n"), 2, "password_file is missing"),
        ((PIN, f"{PIN}    password_file: dcs.password\n"), 2, "user is missing"),
        (("opcua:", "opc_ua:"), 3, 'Did you mean "opcua"?'),
        (("opc.tcp://", ""), 3, "Write it like opc.tcp://"),
        ((":4840", ":99999"), 3, "a port from 1 to 65535"),
        (("ns=2;s=Clock", "Clock"), 7, "is not a node id"),
        (("ns=2;s=TI101.PV", "s=TI101.PV"), 10, "is not a node id"),
        (("ns=2;s=TI101.PV", "ns=2;i=TI101"), 10, "a whole number"),
        (("ns=2;s=TI101.PV", "ns=70000;i=1"), 10, "from 0 to 65535"),
        (("ns=2;s=TI101.PV", "ns=2;g=12"), 10, "is not a GUID"),
        (("node: ns=2;s=TI101.PV, ", ""), 10, "node is missing"),
        ((", unit: degC", ""), 10, "unit is missing"),
        (("unit: degC", "unit: degC, register: 30001"), 10, 'unknown setting "register"'),
        (counter(""), 11, "type is missing"),
        (counter(", type: uint16, rolls_over_at: 100000"), 11, "uint16 never reaches"),
        (("DCS.temp", "DCS.tmep"), 14, 'Did you mean "DCS.temp"?'),
    ],
    ids=str,
)
def test_a_mistake_gets_one_message_with_its_line(tmp_path, replacement, line, told):
    [message] = mistakes(tmp_path, replacement)
    assert message.startswith(f"plant.yaml:{line}:")
    assert told in message


@pytest.mark.parametrize(
    "replacements",
    [
        [LOGIN, ("password_file: dcs.password", "password: hunter2")],
        [LOGIN, ("dcs.password", "hunter2")],
        [("opc.tcp://", "opc.tcp://ana:hunter2@")],
        [("opc.tcp://", "ana:hunter2@")],
        [LOGIN, NO_SECURITY],
    ],
    ids=str,
)
def test_a_password_in_the_file_or_in_clear_is_refused_and_not_quoted(tmp_path, replacements):
    [message] = mistakes(tmp_path, *replacements)
    assert "password" in message
    assert "hunter2" not in message


def test_a_device_has_one_name_across_all_buses(tmp_path):
    modbus = PLANT.partition("meters:")[0].replace("TT-101", "DCS")
    assert any(
        "has a device of this name too" in m for m in mistakes(tmp_path, ("buses:\n", modbus))
    )


@pytest.mark.parametrize(
    ("settings", "rollover", "step"),
    [
        (", type: UInt32", 2**32 / 1000, 0.001),
        (", type: int32, scale: 10, rolls_over_at: 1000000", 10_000, 0.01),
        (", type: Float", None, 1024 * 2**-23),
        (", type: float64, rolls_over_at: 5000 m3", 5000, 1024 * 2**-52),
    ],
)
def test_a_node_counts_as_its_type_does(tmp_path, settings, rollover, step):
    text = edited(ON_A_DCS, counter(settings)) + "    volume_counter: DCS.total\n"
    spec = read_site(tmp_path, text).meters[0].counters["DCS.total"]
    assert spec.rollover == (rollover and pytest.approx(rollover))
    assert spec.step_at(1024) / step == pytest.approx(1)


def check(folder, text):
    result = CliRunner().invoke(main, ["check", str(write_site(folder, text))])
    assert result.exit_code == 0, result.output
    return result.output


def test_check_shows_the_plan_and_what_would_keep_it_from_connecting(dcs, tmp_path):
    assert "Fetch it with `rhogate dcs pin dcs" in check(tmp_path, ON_A_DCS)
    assert "anything at that address" in check(tmp_path, edited(ON_A_DCS, NO_SECURITY))
    text, password = site_text(dcs, tmp_path, LOGIN), tmp_path / "dcs.password"
    password.write_text("hunter2")
    password.chmod(0o644)
    assert "Run chmod o-r" in check(tmp_path, text)
    password.chmod(0o640)
    shown = check(tmp_path, text)
    assert "Warning" not in shown
    assert "hunter2" not in shown
    for part in (
        "node ns=2;s=TI101.PV",
        "nodes in each Read: 2",
        "ns=2;s=Clock stands still for 5",
    ):
        assert part in shown


def ran(folder, text):
    site = read_site(folder, text)
    site.state_dir.mkdir()
    (site.state_dir / KEPT_NAME).write_bytes(kept_content(site))
    return site


def test_a_lost_password_file_does_not_stop_the_other_buses(tmp_path):
    (tmp_path / "dcs.password").write_text("hunter2")
    before = ran(tmp_path, edited(ON_A_DCS, LOGIN))
    (tmp_path / "dcs.password").unlink()
    site = load_site_or_kept(before.path)
    assert site.dcs_buses == before.dcs_buses
    assert "no such file" in site.problem


@pytest.mark.parametrize("closed", ["", "opcua: {}\n", " opcua:\n  security: sign_and_encrypt\n"])
def test_a_broken_file_does_not_take_the_security_of_a_dcs_for_its_own(tmp_path, closed):
    text = edited(ON_A_DCS, NO_SECURITY)
    ran(tmp_path, text + "opcua: {security: none}\n")
    broken = edited(text, ("max_flow", "max_flwo")) + closed
    assert load_site_or_kept(write_site(tmp_path, broken)).opcua.secure


def test_the_manual_shows_every_setting_and_its_example_is_valid(tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs/dcs.md").read_text()
    groups = settings_of_a_dcs.Bus, settings_of_a_dcs.Device, settings_of_a_dcs.Node
    assert [name for group in groups for name in group.parsers if f"`{name}`" not in page] == []
    assert read_site(tmp_path, re.search(r"(?s)```yaml\n(.*?)```", page)[1]).dcs_buses


def test_the_starters_comment_is_a_valid_bus(tmp_path):
    text = (shipped("config") / "starter.yaml").read_text()
    comment = re.search(r"(?m)^  # dcs:\n(  #.*\n)+", text)[0]
    text = text.replace(comment, re.sub(r"(?m)^  # ", "  ", comment))
    assert "DCS.temp" in read_site(tmp_path, text).points
