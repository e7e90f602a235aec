"""What the server remembers, or decodes in runs, gives the same answers as the long way."""

import asyncio
import itertools
import math
import random

import pytest
from asyncua import ua
from asyncua.ua.ua_binary import struct_from_binary, struct_to_binary

from gateway.common import budget
from gateway.common.budget import Rank, Share
from gateway.opcua import limits
from gateway.opcua.nodes.node import key_of
from gateway.opcua.services.references import References
from gateway.opcua.services.runs import decode_runs
from gateway.opcua.stack.decoding import ForwardBuffer, decode_in_steps
from tests.support.opcua import ask, node_id, read
from tests.support.raw_client import parameters, values_of
from tests.support.sites import PLANT

FLOW = "FQ-101.VolumeFlow"
METER = PLANT.partition("meters:\n")[2]
WITH_PRESSURE = "    pressure: 16 barg\n"
THREE_METERS = (
    PLANT + METER.replace("FQ-101", "南.2") + METER.replace("FQ-101", "FQ-3") + WITH_PRESSURE
)


async def read_all(client, names):
    results = (await ask(client, "Read", NodesToRead=values_of(names))).Results
    return [
        value.Value.Value if value.StatusCode.is_good() else value.StatusCode.name
        for value in results
    ]


async def browse(client, keys, direction=ua.BrowseDirection.Forward, most=0, **settings):
    settings = {"ResultMask": 63} | settings
    wanted = [ua.BrowseDescription(node_id(key), direction, **settings) for key in keys]
    asked = {"NodesToBrowse": wanted, "RequestedMaxReferencesPerNode": most}
    return (await ask(client, "Browse", **asked)).Results


async def children(client, key):
    [result] = await browse(client, [key])
    return {link.NodeId.Identifier for link in result.References} or result.StatusCode.name


def random_read(chance):
    ids = (
        *(node_id(name) for name in (FLOW, "南", "", "\udcff", "x" * 300, "\r\0\0\0")),
        *(ua.NodeId(FLOW, 3), ua.NodeId(2258), ua.NodeId(b"ab", 2), ua.NodeId(7, 2)),
        ua.ExpandedNodeId(FLOW, 2, ServerIndex=1),
    )
    rests = [(13, None), (13, "1"), (4, None)]
    return parameters(
        "Read",
        NodesToRead=[
            ua.ReadValueId(chance.choice(ids[: chance.choice([2, 6, 11])]), *rest)
            for rest in chance.choices(rests, [8, 1, 1], k=chance.randrange(12))
        ],
    )


async def test_runs_agree_with_asyncua_on_whole_and_damaged_requests(rig, monkeypatch):
    monkeypatch.setattr(limits, "OPERATIONS_IN_A_RUN", 4)
    chance, share, longest = random.Random(1), Share(rig.budget, Rank.REQUESTS), 0
    for _ in range(1000):
        content = bytearray(random_read(chance))
        if chance.random() < 0.5 and len(content) > 16:
            content[chance.randrange(16, len(content))] = chance.choice([0, 1, 2, 3, 255])
        steps = decode_in_steps(ua.ReadParameters, ForwardBuffer(bytes(content)), decode_runs)
        [asked] = await asyncio.gather(share.do(steps), return_exceptions=True)
        try:
            expected = struct_from_binary(ua.ReadParameters, ForwardBuffer(bytes(content)))
        except Exception:
            assert isinstance(asked, Exception)
            continue
        found = [(key, run.first) for run in asked.NodesToRead for key in run.keys]
        for (key, first), operation in zip(found, expected.NodesToRead, strict=True):
            assert key == key_of(operation.NodeId)
            operation.NodeId = first.NodeId
            assert struct_to_binary(operation) == struct_to_binary(first)
        longest = max([longest, *(len(run.keys) for run in asked.NodesToRead)])
    assert longest == 4


async def test_the_same_read_follows_the_field_and_each_reload(rig, client):
    names = [FLOW, "FQ-101.Pressure", "FQ-102.InMaintenance", FLOW]
    unknown = "BadNodeIdUnknown"
    assert await read_all(client, names) == [10, unknown, unknown, 10]
    rig.flow(11)
    assert await read_all(client, names) == [11, unknown, unknown, 11]
    rig.fail_flow()
    assert (await read_all(client, names))[::3] == ["BadSensorFailure"] * 2
    rig.reload(PLANT + WITH_PRESSURE)
    assert (await read_all(client, names))[1] != unknown
    rig.reload(PLANT)
    assert (await read_all(client, names))[1] == unknown
    rig.reload(PLANT.replace("FQ-101", "FQ-102"))
    assert await read_all(client, names) == [unknown, unknown, False, unknown]


async def test_a_tag_that_was_read_before_is_not_given_for_another_attribute_or_a_part(client):
    await read(client, FLOW)
    wanted = [
        ua.ReadValueId(node_id(FLOW), ua.AttributeIds.Historizing),
        ua.ReadValueId(node_id(FLOW), ua.AttributeIds.Value, "0"),
        ua.ReadValueId(node_id(FLOW), ua.AttributeIds.Value, None, ua.QualifiedName("Other")),
    ]
    flag, *refused = (await ask(client, "Read", NodesToRead=wanted)).Results
    assert flag.Value.VariantType is ua.VariantType.Boolean
    assert [v.StatusCode.name for v in refused] == ["BadIndexRangeNoData", "BadDataEncodingInvalid"]


async def test_the_same_read_gives_each_client_its_own_rights(secure):
    secure.users.add("ana", "a password")
    wanted = [ua.ReadValueId(node_id("FQ-101.ResetBatch"), ua.AttributeIds.UserExecutable)] * 2
    async with secure.client(login=("ana", "a password")) as operator, secure.client() as other:
        for client in (operator, other, operator, other):
            results = (await ask(client, "Read", NodesToRead=wanted)).Results
            assert [value.Value.Value for value in results] == [client is operator] * 2


async def test_a_reload_in_the_middle_of_a_read_of_known_tags_is_seen(rig, client, monkeypatch):
    """It can come only between two runs, so this shows too that each run is a step."""
    await read(client, FLOW)
    monkeypatch.setattr(budget, "SLICE", 0)
    reloads, flow = [PLANT.replace("FQ-101", "FQ-102")], rig.plant.meters["FQ-101"].volume_flow

    def read_and_reload(_):
        if reloads:
            asyncio.get_running_loop().call_soon(rig.reload, reloads.pop())
        return flow

    known = rig.server._space.tags_read_before
    known[FLOW] = known[FLOW]._replace(read=read_and_reload)
    run = limits.OPERATIONS_IN_A_RUN
    assert await read_all(client, [FLOW] * 2 * run) == [10] * run + ["BadNodeIdUnknown"] * run


@pytest.mark.parametrize("direction", list(ua.BrowseDirection)[:3])
async def test_patterns_give_the_same_references_as_the_nodes(rig, client, monkeypatch, direction):
    rig.reload(THREE_METERS)
    roots = "Gateway.Types.MeterType", "FQ-101", "南.2", "FQ-3", "Devices.FT-101", "Devices.TT-101"
    paths = "", ".MassFlow", ".Pressure", ".Day", ".Day.Mass", ".Day.Mass.EURange", ".Online"
    keys = [root + path for root in (*roots, "Gateway") for path in (*paths, ".EndBatch")]
    filters = (
        *({}, {"most": 60}, {"ResultMask": 5}, {"NodeClassMask": 2}),
        {"ReferenceTypeId": ua.NodeId(ua.ObjectIds.HasProperty)},
    )
    quick = [await browse(client, keys, direction, **each) for each in filters]
    monkeypatch.setattr(References, "at_once", lambda *_: None)
    slow = [await browse(client, keys, direction, **each) for each in filters]
    for result in itertools.chain(*quick, *slow):
        result.ContinuationPoint = bool(result.ContinuationPoint)
    assert quick == slow


async def test_attributes_that_are_read_together_are_as_when_read_apart(rig, client):
    own = "    description: Fourth\n    publish: {mass_flow: t/h}\n"
    rig.reload(THREE_METERS + METER.replace("FQ-101", "FQ-4") + own)
    paths = "", ".MassFlow", ".MassFlow.EURange", ".Pressure", ".Day", ".EndBatch", ".Online"
    roots = "FQ-101", "FQ-4", "FQ-3", "Gateway.Types.MeterType", "Devices.FT-101", "Devices.TT-101"

    async def read_of(some):
        wanted = [
            ua.ReadValueId(node_id(root + path), attribute)
            for root in some
            for attribute in ua.AttributeIds
            for path in paths
        ]
        results = (await ask(client, "Read", NodesToRead=wanted)).Results
        return [(value.Value, value.StatusCode) for value in results]

    assert await read_of(roots) == [each for root in roots for each in await read_of([root])]


async def test_the_same_browse_follows_each_reload(rig, client):
    for text in (PLANT, PLANT + WITH_PRESSURE, PLANT):
        rig.reload(text)
        for _ in range(2):
            has_pressure = "FQ-101.Pressure" in await children(client, "FQ-101")
            assert has_pressure == text.endswith(WITH_PRESSURE)
    assert "FQ-101" in await children(client, "Meters")
    rig.reload(PLANT.replace("FQ-101", "FQ-102"))
    assert await children(client, "FQ-101") == "BadNodeIdUnknown"
    assert await children(client, "Meters") == {"FQ-102", ua.ObjectIds.FolderType}


async def test_a_pattern_is_not_learned_from_a_meter_that_goes_meanwhile(rig, client, monkeypatch):
    rig.reload(THREE_METERS)
    space, finds = rig.server._space, itertools.count()
    find = space.find

    def find_and_reload(key):
        if next(finds) == 5:
            rig.reload(PLANT)
        return find(key)

    monkeypatch.setattr(space, "find", find_and_reload)
    await children(client, "南.2")
    assert "FQ-101.ResetBatch" in await children(client, "FQ-101")


async def test_what_is_remembered_is_bounded(rig, client, monkeypatch):
    monkeypatch.setattr(limits, "TAGS_REMEMBERED", 3)
    monkeypatch.setattr(limits, "BROWSE_PATTERNS", 3)
    keys = [key for key in await children(client, "FQ-101") if isinstance(key, str)]
    await read_all(client, keys)
    await browse(client, keys)
    views = rig.server._services._in_session["Browse"].__self__
    assert len(rig.server._space.tags_read_before) <= 3 >= len(views._references._patterns)


async def test_a_device_s_name_hides_no_tag_of_another(rig, client):
    rig.reload(PLANT.replace("TT-101", "FT-101.Online"))
    rig.flow(10)
    names = ["Devices.FT-101.Online.Online", "Devices.FT-101.Online"]
    assert await read_all(client, names) == ["BadWaitingForInitialData", True]


async def test_rest_that_was_taken_beforehand_counts_up_to_a_limit(monkeypatch):
    # With no server, whose own timers would pass for rests.
    alone = budget.Budget(lambda _: math.inf, lambda: 0)
    loop, clock, rests = asyncio.get_running_loop(), [budget.monotonic()], []

    def work():
        for _ in range(300):
            clock[0] += budget.SLICE * 1.001
            yield

    def rest(seconds, callback, *arguments):
        rests.append((clock[0] - began, seconds))
        clock[0] += seconds
        return loop.call_soon(callback, *arguments)

    began = clock[0] = clock[0] + 3600
    with monkeypatch.context() as patched:
        patched.setattr(budget, "monotonic", lambda: clock[0])
        patched.setattr(loop, "call_later", rest)
        await Share(alone, Rank.REQUESTS).do(work())
    assert rests[0][0] == pytest.approx(0.05, abs=0.005)
    assert sum(seconds for _, seconds in rests) == pytest.approx(0.3 - 0.025, abs=0.005)
