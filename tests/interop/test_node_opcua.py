"""The server, as a client that shares no code with it sees it."""

import csv
import io

import pytest

from gateway.opcua import limits
from gateway.opcua.access.trust import TrustList
from gateway.opcua.tag_list import tag_list
from tests.interop.program import Program, break_connections
from tests.support.node import node_script
from tests.support.opcua import Rig
from tests.support.sites import PLANT

POLICIES = "None", "Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"


def check_tags(rig, seen, below):
    listed = "".join(tag_list(rig.plant, numbers_32_bit=False))
    rows = {row["node_id"]: row for row in csv.DictReader(io.StringIO(listed))}
    assert seen.keys() == {node_id for node_id in rows if node_id.startswith(below)}
    for node_id, tag in seen.items():
        row = rows[node_id]
        assert (tag["type"], tag["unit"], tag["stamped"]) == (row["type"], row["unit"], True)
        assert tag["range"] == [float(row[end]) for end in ("low", "high") if row[end]]
    if not below:
        assert (
            seen["ns=2;s=FQ-101.MassFlow"]["value"] == rig.plant.meters["FQ-101"].mass_flow.number
        )


@pytest.mark.parametrize("policy", POLICIES)
async def test_it_browses_subscribes_and_comes_back(tmp_path, monkeypatch, policy):
    monkeypatch.setattr(limits, "CHANNEL_LIFETIME", (6.0, 6.0))
    secure = policy != "None"
    rig = Rig(tmp_path, PLANT + "    pressure: 16 barg\n", secure=secure)
    rig.temperature(20)
    rig.flow(10)
    # The policy has no part in what is browsed, so one of them goes through the whole plant.
    below = "" if policy == "Basic256Sha256" else "ns=2;s=FQ-101.Day"
    arguments = rig.url, policy, tmp_path / "client", below or "ObjectsFolder"
    async with node_script("opcua_client.js", *arguments) as process:
        client = Program(process)
        async with rig.serving():
            if secure:
                await client.reports("refused")
                [entry] = TrustList(rig.folders).rejected()
                TrustList(rig.folders).accept(entry.certificate)
                rig.users.add("ana", "interop password")
                client.go_on()
            check_tags(rig, (await client.reports("tags"))["tags"], below)
            await client.reports("called", status="Good" if secure else "BadUserAccessDenied")

            await client.reports("changed", value=10, status="Good")
            await client.reports("renewed")
            rig.flow(11)
            rig.fail_flow()
            rig.flow(10)
            after = [await client.reports("changed") for _ in range(2)]
            assert [(each["value"], each["status"]) for each in after] == [
                (None, "BadSensorFailure"),
                (10, "Good"),
            ]

            [before] = rig.server.connected_clients()
            break_connections(rig)
            rig.flow(20)
            await client.reports("changed", value=20, status="Good")
            assert [each.since for each in rig.server.connected_clients()] == [before.since]
        await client.reports("changed", value=None, status="BadShutdown")

        rig.flow(30)
        async with rig.serving():
            await client.reports("changed", value=30, status="Good")
