"""The server, as open62541's client sees it."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization

from gateway.core.commands import METER_COMMANDS
from gateway.opcua.access.authorities import Authorities
from gateway.opcua.access.certificates import der
from tests.interop.program import Program, break_connections
from tests.support.authority import Authority
from tests.support.opcua import Rig, credentials, trust
from tests.support.tools import need, started

CLIENT = Path(__file__).with_name("open62541_client.py")


@pytest.fixture(autouse=True)
def _installed():
    need(find_spec("o6"), "o6")


def pem_of(key):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, serialization.NoEncryption())


def give_files(rig, own, trusted):
    certificate, key = own
    (rig.folder / "client.pem").write_bytes(pem_of(key))
    (rig.folder / "client.der").write_bytes(der(certificate))
    (rig.folder / "trusted.der").write_bytes(trusted)
    rig.users.add("ana", "interop password")


@pytest.mark.parametrize(
    ("policy", "mode"),
    [
        ("None", "None"),
        ("Basic256Sha256", "Sign"),
        ("Basic256Sha256", "SignAndEncrypt"),
        ("Aes128_Sha256_RsaOaep", "SignAndEncrypt"),
        ("Aes256_Sha256_RsaPss", "SignAndEncrypt"),
    ],
)
async def test_it_subscribes_calls_each_method_and_comes_back(tmp_path, policy, mode):
    secure = policy != "None"
    async with Rig(tmp_path, secure=secure, sign=mode == "Sign").serving() as rig:
        if secure:
            give_files(rig, credentials(), (rig.folders.own / "server.der").read_bytes())
            trust(rig.state_dir)
        rig.flow(10)
        async with started(sys.executable, CLIENT, rig.url, policy, mode, tmp_path) as process:
            client = Program(process)
            await client.reports("changed", value=10, status="GOOD")
            [before] = rig.server.connected_clients()
            assert before.security == policy + (", Sign only" if mode == "Sign" else "")
            client.go_on()
            called = await client.reports("called")
            status = "GOOD" if secure else "BAD_USER_ACCESS_DENIED"
            assert {called[command.name][0] for command in METER_COMMANDS} == {status}
            assert called["EndBatch"][1:] == [2] * secure
            assert ("Süd 7" in str(rig.operations.calls)) == secure
            assert (called["GetMonitoredItems"][:2], called["ResendData"]) == (
                ["GOOD", [1]],
                ["GOOD"],
            )

            rig.fail_flow()
            await client.reports("changed", value=None, status="BAD_SENSOR_FAILURE")
            break_connections(rig)
            rig.flow(20)
            await client.reports("changed", value=20, status="GOOD")
            assert [each.since for each in rig.server.connected_clients()] == [before.since]
            client.go_on()
            await client.reports("read", value=20)


async def test_both_sides_trust_only_the_plant_s_root(tmp_path):
    root = Authority(key=credentials("laptop").key)
    middle = Authority("Area CA", root, key=credentials("historian").key)
    server = middle.issue("flow1", uri="urn:flow1")
    files = {"certificate": tmp_path / "site.der", "private_key": tmp_path / "site.pem"}
    files["certificate"].write_bytes(der(server.certificate) + der(middle.certificate))
    files["private_key"].write_bytes(pem_of(server.key))
    for name, authority in (("root", root), ("middle", middle)):
        (tmp_path / f"{name}.crl").write_bytes(authority.revocation_list(days=(-1, 9)))
    async with Rig(tmp_path, secure=True, **files).serving() as rig:
        give_files(rig, root.issue(), der(root.certificate))
        Authorities(rig.folders).accept(root.certificate)
        rig.flow(10)
        arguments = rig.url, "Basic256Sha256", "SignAndEncrypt", tmp_path
        async with started(sys.executable, CLIENT, *arguments) as process:
            await Program(process).reports("changed", value=10, status="GOOD")
