"""Two real gateways on three real nodes of etcd. Starting them is slow, so each test is long."""

import signal

import pytest
from asyncua import ua

from tests.pair.campaign import Campaign
from tests.pair.rig import Pair
from tests.support.waiting import until

Ids = ua.ObjectIds


async def total(member, meter="RATE"):
    return (await member.read(f"{meter}.MassTotal")).Value.Value


async def problem_has(member, text):
    async def has():
        return text in await member.problem()

    await until(has)


async def test_a_pair_serves_as_one_and_switches_without_a_gap(tmp_path):
    async with Pair(tmp_path, tls=True) as pair:
        a, b = await pair.start()
        assert a is pair.a

        # The standby's client is there only because it was trusted on the active member.
        for tag in ("RATE.MassFlow", "RATE.MassTotal", "RATE.Day.Mass", "BOTH.MassTotal"):
            assert (await b.read(tag)).StatusCode.name == "BadOutOfService", tag
        assert (await b.read("FT.Online")).StatusCode.is_bad()
        assert a.url in (await b.read("RATE.ReasonText")).Value.Value
        levels = [(await m.read(Ids.Server_ServiceLevel)).Value.Value for m in (a, b)]
        assert levels == [255, 1]
        for member, other in ((a, b), (b, a)):
            redundancy = member.client.get_node(Ids.Server_ServerRedundancy)
            type_id = await redundancy.read_type_definition()
            assert type_id.Identifier == Ids.NonTransparentRedundancyType
            support, uris = [
                await (await redundancy.get_child(name)).read_value()
                for name in ("RedundancySupport", "ServerUriArray")
            ]
            assert support == ua.RedundancySupport.Warm
            (found,) = await member.client.find_servers([uris[1]])
            assert found.DiscoveryUrls == [other.url]

        with pytest.raises(ua.UaStatusCodeError):
            await b.end_batch("on the standby")
        for command in (["totals", "set", "RATE", "5 t", "--reason", "x"], ["user", "remove", "x"]):
            status, text = await b.command(*command)
            assert (status, f"Use member a, at {a.url}" in text) == (1, True), text
        assert await a.end_batch("first") == 1

        status, text = await a.command("pair", "switch")
        assert (status, "Member b is active" in text) == (0, True), text
        assert await pair.settled() == (b, a)
        assert await b.end_batch("second") == 2
        await b.stop()
        await pair.good_from(a)
        assert abs(await pair.unexplained_seconds()) < pair.seconds_allowed(takeovers=2)
        assert a.rows("SELECT * FROM gaps") == []
        litres = pair.set_counter_running(False)

        async def has_counted_every_litre():
            return abs(await total(a, "COUNT") - (litres - pair.litres_at_first_poll)) < 0.01

        await until(has_counted_every_litre)
        pair.etcd.nodes[2].kill()
        await problem_has(a, "Member b is silent")

        pair.write_config(
            b, edit=lambda text: text.replace("250 ms", "0.25 s").replace("50 m3/h}", "60 m3/h}")
        )
        b.start()
        await problem_has(a, "The members' files differ in meters.COUNT. ")
        status, text = await b.command("pair", "status")
        assert "b (this one)  standby, ready" in text
        await problem_has(a, f"A node of etcd does not work: 127.0.0.1:{a.links[2].port}")
        assert not pair.first_fall()


async def test_no_fault_lowers_a_total_or_repeats_a_ticket(tmp_path):
    faults = "freeze_active", "empty_the_standbys_disk", "drop_a_reply_and_kill", "cut_off_active"
    async with Pair(tmp_path, environment={"SMALL_LIMITS": "1"}) as pair:
        pair.b.step_clock(-40)
        campaign = Campaign(pair, seed=1)
        await campaign.run(faults)
        await campaign.check()
        active, _ = await pair.settled()
        await until(lambda: active.audit("unconfirmed mass"))


async def test_losing_etcd_loses_no_mass(tmp_path):
    async with Pair(tmp_path) as pair:
        a, b = await pair.start()
        snapshot = await pair.etcd.snapshot()

        pair.etcd.wipe()
        await until(lambda: a.role == "unconfirmed")
        assert a.latest.values.keys() & {"RATE.MassFlow", "RATE.MassTotal"} == {"RATE.MassFlow"}
        assert (await a.read("BOTH.Day.Mass")).StatusCode.is_bad()
        with pytest.raises(ua.UaStatusCodeError):
            await a.end_batch("unconfirmed")
        b.kill()
        status, text = await a.command("pair", "promote", "--yes")
        assert status == 0, text
        await pair.good_from(a)
        assert await a.end_batch("promoted") == 1

        await pair.etcd.start_all()
        b.start()
        assert await pair.settled() == (a, b)
        assert a.rows("SELECT * FROM gaps") == []
        assert b.rows("SELECT label FROM periods WHERE kind = 'Batch'") == [("promoted",)]

        # An old etcd, and only the member whose folder is behind.
        await b.stop()
        await pair.good_from(a)
        await a.stop()
        await pair.etcd.restore(snapshot)
        b.start()
        await problem_has(b, "etcd has lost its latest totals")
        a.start()
        assert await pair.settled() == (a, b)
        assert not pair.first_fall()
        assert abs(await pair.unexplained_seconds()) < pair.seconds_allowed(takeovers=2)


async def test_a_single_gateway_becomes_a_pair_on_an_rtu_line_and_single_again(tmp_path):
    async with Pair(tmp_path, bus="rtu_over_tcp") as pair:
        a, b = pair.members
        pair.trust_on(b)
        pair.write_config(b, in_pair=False)
        b.start(in_pair=False)
        await pair.good_from(b)
        assert b.role == "single"
        assert await b.end_batch("single") == 1
        a.start()
        await problem_has(a, "etcd is empty")
        await b.stop()
        pair.write_config(b)
        b.start()
        assert await pair.settled() == (b, a)

        # Cut off from etcd, b goes on polling. The line must still have one master.
        b.cut(True)
        await until(lambda: a.role == "active")

        async def hears_the_other():
            return "another master" in (await a.read("RATE.ReasonText")).Value.Value

        await until(hears_the_other)
        assert "another master" not in b.log
        assert "RATE.MassFlow" in b.latest.values
        b.send(signal.SIGKILL)
        await pair.good_from(a)

        await a.stop()
        pair.write_config(a, in_pair=False)
        a.start(in_pair=False)
        await pair.good_from(a)
        assert await a.end_batch("single again") == 2
        assert not pair.first_fall()
