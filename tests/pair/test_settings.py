import pytest

from gateway.config.meaning import meaning, shared_settings
from gateway.config.problems import ConfigError
from gateway.core.errors import InputError, RunError
from gateway.pair.access import SharedFolders
from gateway.sim.site import SimulatedSite
from tests.support.sites import PLANT, edited, read_site

TLS = "  tls: {authority: ca.pem, certificate: me.pem, private_key: me.key}\n"
PAIR = f"""{PLANT}\
pair:
  name: nh3
  etcd: [192.0.2.1:2379, 192.0.2.2:2379, 192.0.2.3:2379]
{TLS}\
  members: {{a: opc.tcp://flow-a:4840, b: opc.tcp://flow-b:4840}}
"""
NODES = "[192.0.2.1:2379, 192.0.2.2:2379, 192.0.2.3:2379]"


@pytest.mark.parametrize(
    "change",
    [
        (NODES, "https://192.0.2.1:2379,https://192.0.2.2:2379, 192.0.2.3"),
        ("opc.tcp://flow-a:4840", "Flow-A"),
        ("flow-b:4840", "flow-b:4840/"),
    ],
)
def test_addresses_may_be_typed_as_other_programs_show_them(tmp_path, change):
    assert read_site(tmp_path, edited(PAIR, change)).pair == read_site(tmp_path, PAIR).pair


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ((TLS, ""), "tls is missing"),
        ((", private_key: me.key", ""), "private_key is missing"),
        (("192.0.2.3:", "192.0.2.2:"), "listed twice"),
        (("192.0.2.3:2379", "'http://192.0.2.3'"), "must begin with https://"),
        ((NODES, "[]"), "there is no node"),
        ((", b: opc.tcp://flow-b:4840", ""), "a pair has two members"),
        (("flow-b", "flow-a"), "the same name or address"),
        (("opc.tcp://flow-b", "http://flow-b"), "must begin with opc.tcp://"),
        (("  name: nh3\n", ""), "name is missing"),
    ],
)
def test_a_mistake_is_named(tmp_path, change, message):
    with pytest.raises(ConfigError, match=message):
        read_site(tmp_path, edited(PAIR, change))


def test_a_member_is_found_by_the_hosts_name(tmp_path):
    pair = read_site(tmp_path, PAIR).pair
    assert pair.member_called("B.plant.example") == "b"
    with pytest.raises(InputError, match="--member a or --member b"):
        pair.member_called("c")
    with pytest.raises(RunError, match=r"pair\.tls cannot be used"):
        pair.tls.context()


async def test_a_rehearsal_never_joins_the_real_pair(tmp_path):
    async with SimulatedSite(read_site(tmp_path, PAIR), tmp_path / "copy.yaml") as simulated:
        assert "etcd" not in simulated.copy.read_text()


SERIAL = edited(
    PAIR,
    ("tcp: 192.0.2.10:502", "serial: /dev/ttyS0\n    line: 9600 8N1"),
    ("unit: m3/h}", "unit: m3/h}\n          sum: {register: 30003, type: uint16, unit: L}"),
    ("    max_flow", "    volume_counter: FT-101.sum\n    max_flow"),
)


@pytest.mark.parametrize(
    ("change", "different"),
    [
        (("/dev/ttyS0", "/dev/serial/by-id/usb-1"), set()),
        (("50 m3/h", "50000 L/h  # the same"), set()),
        (("pair:", "state_dir: /x\nopcua: {listen: 0.0.0.0}\nweb: {}\nhistory: off\npair:"), set()),
        (("me.pem", "b.pem"), set()),
        (("pair:", "opcua: {certificate: a.der, private_key: a.pem}\npair:"), set()),
        (("50 m3/h", "51 m3/h"), {"meters.FQ-101"}),
        (("ammonia", "ammonia\n    water_content: 0.2 %"), {"meters.FQ-101"}),
        (("scale: 0.1", "scale: 0.01"), {"buses.skid"}),
        (("pair:", "periods: {day_starts: 06:00}\npair:"), {"periods"}),
        (("pair:", "opcua: {security: none}\npair:"), {"opcua"}),
    ],
)
def test_files_differ_only_where_their_meaning_does(tmp_path, change, different):
    one, other = (meaning(read_site(tmp_path, t)) for t in (SERIAL, edited(SERIAL, change)))
    assert {name for name in one if one[name] != other[name]} == different


def test_what_belongs_to_one_computer_stays_out_of_the_shared_audit_log(tmp_path):
    own = "state_dir: /x\nopcua: {listen: 0.0.0.0}\nweb: {listen: 0.0.0.0}\nhistory: off\npair:"
    changes = ("pair:", own), ("me.pem", "b.pem"), ("/dev/ttyS0", "/dev/ttyS1")
    one, other = (
        shared_settings(read_site(tmp_path, t)) for t in (SERIAL, edited(SERIAL, *changes))
    )
    assert one == other
    assert one["meters.FQ-101.max_flow"] == "50 m3/h"


def test_the_standby_gets_who_may_come_in_but_no_private_key(tmp_path):
    here, there = (tmp_path / name / "trusted" for name in ("here", "there"))
    for folder in (here, there):
        folder.mkdir(parents=True)
    (here / "dcs.der").write_bytes(b"\x30\x82")
    (here / "whole.pem").write_text("-----BEGIN PRIVATE KEY-----")
    (there / "revoked.der").write_bytes(b"\x30")
    SharedFolders([there]).take(SharedFolders([here]).packed())
    assert {path.name: path.read_bytes() for path in there.iterdir()} == {"dcs.der": b"\x30\x82"}
