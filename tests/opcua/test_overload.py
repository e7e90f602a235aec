"""Busy clients wait, and the polling and the quiet clients do not."""

import asyncio
import logging
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest
from asyncua import ua
from asyncua.common.connection import MessageChunk
from asyncua.ua.ua_binary import struct_to_binary

from gateway.common import budget
from gateway.common.budget import Rank, Share
from gateway.core.values import Instant
from gateway.opcua import limits
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.stack import decoding
from gateway.opcua.subscriptions.item import Item
from tests.support.opcua import Subscription, ask, read
from tests.support.raw_client import (
    decoded,
    monitoring_of,
    parameters,
    raw_client,
    reading,
    status_of,
    values_of,
)
from tests.support.sites import PLANT
from tests.support.turns import CALLS_IN_A_SLICE, SlowedCalls, slowed_reading
from tests.support.waiting import until

FLOW = "FQ-101.VolumeFlow"


@pytest.fixture
async def crowd(rig):
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(raw_client(rig.port)) for _ in range(8)]


def endless():
    while True:
        yield


@pytest.mark.parametrize(
    "work", [(AddressSpace, "source_of"), (ua.ReadValueId, "__init__")], ids=["reading", "decoding"]
)
async def test_many_readers_share_one_slice(crowd, monkeypatch, work):
    request = reading([FLOW] * 100)
    monkeypatch.setattr(limits, "TAGS_REMEMBERED", 0)
    monkeypatch.setattr(limits, "OPERATIONS_IN_A_RUN", 2)
    calls = SlowedCalls(monkeypatch, *work)
    for answer in await asyncio.gather(*(client.send("Read", request) for client in crowd)):
        assert [value.Value.Value for value in decoded("Read", answer).Results] == [10] * 100
    assert calls.most_in_a_turn <= CALLS_IN_A_SLICE


async def test_one_node_s_references_are_described_in_steps(crowd, monkeypatch):
    calls = SlowedCalls(monkeypatch, AddressSpace, "find")
    wanted = ua.BrowseDescription(ua.NodeId("FQ-101", 2), NodeClassMask=0xFF)
    await crowd[0].ask("Browse", NodesToBrowse=[wanted])
    assert calls.most_in_a_turn <= CALLS_IN_A_SLICE < calls.count


async def test_a_long_answer_is_encrypted_in_steps_and_arrives_whole(secure, monkeypatch):
    secure.reload(PLANT + f"    description: {'南' * 500}\n")
    wanted = [ua.ReadValueId(ua.NodeId("FQ-101", 2), ua.AttributeIds.Description)] * 1000
    async with secure.client() as client:
        calls = SlowedCalls(monkeypatch, MessageChunk, "to_binary")
        long, short = await asyncio.gather(
            ask(client, "Read", NodesToRead=wanted), read(client, FLOW)
        )
    assert (len(long.Results), short.Value.Value) == (1000, 10)
    # The client's own two requests are counted too.
    assert calls.most_in_a_turn <= CALLS_IN_A_SLICE + 2 < calls.count


async def test_a_quiet_client_and_a_publish_pass_the_long_reads(rig, crowd, client, monkeypatch):
    subscription = await crowd[0].subscribe(50)
    await crowd[0].send("CreateMonitoredItems", subscription + monitoring_of([FLOW]))
    calls, request = slowed_reading(monkeypatch), reading([FLOW] * 1500)
    answers = [busy.send("Read", request) for busy in crowd]
    await until(lambda: calls.count)
    assert (await read(client, FLOW)).Value.Value == 10
    assert decoded("Publish", await crowd[0].publish()).NotificationMessage.NotificationData
    assert not any(answer.done() for answer in answers)


async def test_subscriptions_go_first_and_leave_some_time_for_reads(rig, client):
    steps = dict.fromkeys(Rank, 0)

    def counted(rank):
        while True:
            steps[rank] += 1
            yield

    jobs = [Share(rig.budget, rank).do(counted(rank)) for rank in Rank]
    for _ in range(20):
        assert (await read(client, FLOW)).Value.Value == 10
    for job in jobs:
        job.cancel()
    assert steps[Rank.SUBSCRIPTIONS] > 2 * steps[Rank.REQUESTS] > 0


async def test_a_large_request_that_cannot_start_in_time_is_refused(
    rig, crowd, monkeypatch, caplog
):
    request = reading([FLOW] * 600)
    monkeypatch.setattr(limits, "LARGE_REQUEST_SIZE", 1000)
    slowed_reading(monkeypatch)
    monkeypatch.setattr(limits, "LONGEST_WAIT", 0.1)
    answers = await asyncio.gather(*(client.send("Read", request) for client in crowd[:5]))
    assert sorted(map(status_of, answers)) == ["BadServerTooBusy", *["Good"] * 4]
    assert rig.budget.overloaded
    assert caplog.text.count("The gateway is overloaded") == 1


async def test_an_overload_is_logged_when_it_begins_and_ends(rig, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(budget, "OVERLOADED_AFTER", 0.05)
    monkeypatch.setattr(budget, "CALM_AFTER", 0.5)
    job = Share(rig.budget, Rank.REQUESTS).do(endless())
    await until(lambda: "The gateway is overloaded" in caplog.text)
    job.cancel()
    await until(lambda: "no longer overloaded" in caplog.text)
    assert not rig.budget.overloaded


async def test_a_session_does_not_time_out_while_it_waits_for_its_answer(rig, monkeypatch):
    monkeypatch.setattr(limits, "SESSION_TIMEOUT", (0.5, 0.5))
    request = reading([FLOW] * 4000)
    slowed_reading(monkeypatch)
    async with raw_client(rig.port) as client:
        assert status_of(await client.send("Read", request)) == "Good"
        assert rig.server.connected_clients()


async def test_the_polling_does_no_work_for_each_subscriber(rig, client, monkeypatch):
    subscriptions = [await Subscription.create(client) for _ in range(3)]
    for subscription in subscriptions:
        await subscription.monitor(FLOW)
    offers = SlowedCalls(monkeypatch, Item, "offer")
    rig.flow(11)
    rig.fail_flow()
    rig.flow(12)
    assert offers.count == 0
    for subscription in subscriptions:
        assert [number for number, _ in await subscription.values()] == [10, 11, None, 12]


async def test_readings_that_pile_up_are_thinned_but_no_change_of_status_is_lost(rig, client):
    subscription = await Subscription.create(client)
    await subscription.monitor(FLOW, FLOW, queue=100)
    await subscription.publish()
    for flow in range(11, 41):
        rig.flow(flow)
    rig.fail_flow()
    rig.flow(5)
    assert [n for n, _ in await subscription.values()] == [*range(11, 20), 40, None, 5] * 2


async def test_a_big_session_is_closed_in_steps(rig, crowd, monkeypatch):
    subscription = await crowd[0].subscribe()
    await crowd[0].send("CreateMonitoredItems", subscription + monitoring_of([FLOW] * 200))
    calls = SlowedCalls(monkeypatch, Item, "close")
    assert status_of(await crowd[0].send("CloseSession", b"\1")) == "Good"
    await until(lambda: not rig.plant.meters["FQ-101"].watchers)
    assert calls.most_in_a_turn <= CALLS_IN_A_SLICE


async def test_a_reload_looks_only_at_the_tags_of_what_changed(rig, client, monkeypatch):
    rig.reload(PLANT + PLANT.partition("meters:\n")[2].replace("FQ-101", "FQ-102"))
    subscription = await Subscription.create(client)
    await subscription.monitor(FLOW, "Devices.FT-101.Online", "FQ-102.VolumeFlow.EURange")
    await subscription.publish()
    calls = SlowedCalls(monkeypatch, AddressSpace, "resolve")
    kept, changed = (meter.spec for meter in rig.plant.meters.values())
    specs = [kept, replace(changed, max_flow=20.0)]
    rig.plant.configure(rig.plant.buses.values(), specs, Instant.now())
    rig.server.reconfigure()
    assert calls.count == 1
    assert await subscription.values() == [(ua.Range(0, 20), "Good")]


async def test_one_operation_cannot_be_a_long_step(crowd):
    value = ua.DataValue(ua.Variant([True] * (limits.OPERATION_SIZE + 1)))
    request = parameters("Write", NodesToWrite=[ua.WriteValue(ua.NodeId(FLOW, 2), 13, None, value)])
    assert status_of(await crowd[0].send("Write", request)) == "BadDecodingError"


async def test_decoding_in_steps_agrees_with_asyncua_for_every_service(rig, monkeypatch):
    monkeypatch.setattr(decoding, "_DECODED_AT_ONCE", -1)
    names = set(rig.server._services._names.values()) - {"CloseSession"}
    for asked in (
        *(getattr(ua, f"{name}Parameters")() for name in names),
        ua.ReadParameters(NodesToRead=values_of([FLOW, "Other"])),
        ua.RegisterNodesParameters([ua.NodeId(FLOW, 2)]),
        ua.BrowseNextParameters(True, [b"point"]),
        ua.DeleteMonitoredItemsParameters(1, [2, 3]),
        ua.ActivateSessionParameters(
            LocaleIds=["en"], UserIdentityToken=ua.UserNameIdentityToken()
        ),
    ):
        content = struct_to_binary(asked)
        steps = decoding.decode_in_steps(type(asked), decoding.ForwardBuffer(content))
        assert struct_to_binary(await Share(rig.budget, Rank.REQUESTS).do(steps)) == content
