"""SetTriggering, Cancel, and the Server's methods."""

import asyncio

import pytest
from asyncua import ua

from gateway.opcua import limits
from tests.support.opcua import Subscription, ask
from tests.support.raw_client import (
    decoded,
    monitoring_of,
    parameters,
    raw_client,
    reading,
    status_of,
)
from tests.support.turns import CALLS_IN_A_SLICE, slowed_reading

Ids, Mode, errors = ua.ObjectIds, ua.MonitoringMode, ua.uaerrors
FLOW, TEMPERATURE = "FQ-101.VolumeFlow", "FQ-101.Temperature"


async def watching(client, *tags):
    subscription = await Subscription.create(client)
    subscription.ids = [item.MonitoredItemId for item in await subscription.monitor(*tags)]
    await subscription.publish()
    return subscription


async def set_mode(subscription, mode, item):
    await subscription.ask("SetMonitoringMode", MonitoringMode=mode, MonitoredItemIds=[item])


async def link(subscription, trigger, add=None, remove=None):
    asked = {"TriggeringItemId": trigger, "LinksToAdd": add, "LinksToRemove": remove}
    result = await subscription.ask("SetTriggering", **asked)
    return [code.name for code in result.AddResults + result.RemoveResults]


async def numbers(subscription):
    return sorted(number for number, _ in await subscription.values())


async def call(client, method, *arguments):
    variants = [ua.Variant(argument, ua.VariantType.UInt32) for argument in arguments]
    wanted = ua.CallMethodRequest(ua.NodeId(Ids.Server), ua.NodeId(method), variants)
    [result] = (await ask(client, "Call", MethodsToCall=[wanted])).Results
    return result.StatusCode.name, [output.Value for output in result.OutputArguments]


@pytest.mark.parametrize(
    ("mode", "heard"),
    [(Mode.Reporting, [11, 21, 22]), (Mode.Sampling, [21, 22]), (Mode.Disabled, [])],
)
async def test_a_trigger_releases_what_a_sampling_item_has_queued(rig, client, mode, heard):
    subscription = await watching(client, FLOW, TEMPERATURE)
    flow, temperature = subscription.ids
    await set_mode(subscription, mode, flow)
    await set_mode(subscription, Mode.Sampling, temperature)
    assert await link(subscription, flow, [temperature]) == ["Good"]
    rig.temperature(21)
    assert await numbers(subscription) == []
    rig.flow(11)
    rig.temperature(22)
    assert await numbers(subscription) == heard
    rig.temperature(23)
    assert await numbers(subscription) == []


async def test_a_link_ends_when_it_is_removed_or_an_item_is_deleted(rig, client):
    subscription = await watching(client, FLOW, TEMPERATURE, TEMPERATURE)
    flow, unlinked, deleted = subscription.ids
    for item in (unlinked, deleted):
        await set_mode(subscription, Mode.Sampling, item)
    invalid = "BadMonitoredItemIdInvalid"
    added_and_removed = await link(subscription, flow, [unlinked, deleted, 99], [unlinked])
    assert added_and_removed == ["Good", "Good", invalid, invalid]
    assert await link(subscription, flow, remove=[unlinked]) == ["Good"]
    rig.temperature(21)
    await subscription.ask("DeleteMonitoredItems", MonitoredItemIds=[deleted])
    rig.flow(11)
    assert await numbers(subscription) == [11]
    with pytest.raises(errors.BadNothingToDo):
        await link(subscription, flow)
    with pytest.raises(errors.BadMonitoredItemIdInvalid):
        await link(subscription, deleted, [flow])


async def test_an_item_has_only_so_many_triggers(client, monkeypatch):
    monkeypatch.setattr(limits, "TRIGGERS_OF_ONE_ITEM", 1)
    subscription = await watching(client, FLOW, FLOW, TEMPERATURE)
    first, second, reported = subscription.ids
    assert await link(subscription, first, [reported] * 2) == ["Good"] * 2
    assert await link(subscription, second, [reported]) == ["BadResourceUnavailable"]
    await subscription.ask("DeleteMonitoredItems", MonitoredItemIds=[first])
    assert await link(subscription, second, [reported]) == ["Good"]


@pytest.mark.parametrize("login", [None, ("ana", "a password")])
async def test_a_client_lists_and_resends_its_own_items(secure, login):
    secure.users.add("ana", "a password")
    async with secure.client(login=login) as client:
        subscription = await watching(client, FLOW, TEMPERATURE)
        listed = await call(client, Ids.Server_GetMonitoredItems, subscription.id)
        assert listed == ("Good", [subscription.ids, [0, 1]])
        await set_mode(subscription, Mode.Sampling, subscription.ids[1])
        assert await call(client, Ids.Server_ResendData, subscription.id) == ("Good", [])
        assert await numbers(subscription) == [10]
        empty = await Subscription.create(client)
        assert await call(client, Ids.Server_GetMonitoredItems, empty.id) == ("Good", [[], []])
        assert await call(client, Ids.Server_ResendData) == ("BadArgumentsMissing", [])
        assert await call(client, Ids.Server_SetSubscriptionDurable) == ("BadMethodInvalid", [])


async def test_nobody_sees_or_touches_another_s_items(secure):
    async with secure.client() as owner, secure.client() as other:
        subscription = await watching(owner, FLOW, TEMPERATURE)
        for method in (Ids.Server_GetMonitoredItems, Ids.Server_ResendData):
            assert await call(other, method, subscription.id) == ("BadSubscriptionIdInvalid", [])
        with pytest.raises(errors.BadSubscriptionIdInvalid):
            await link(Subscription(other, subscription.revised), 1, [2])
        assert await numbers(subscription) == []


async def test_cancel_ends_the_session_s_own_waiting_publish(rig):
    async with raw_client(rig.port) as client, raw_client(rig.port) as other:
        await client.subscribe(600_000)
        waiting, staying = [client.send("Publish", bytes(4), handle=handle) for handle in (7, 8)]
        await client.send("Read", reading([FLOW]))
        assert (await other.ask("Cancel", RequestHandle=7)).CancelCount == 0
        assert (await client.ask("Cancel", RequestHandle=7)).CancelCount == 1
        assert status_of(await waiting) == "BadRequestCancelledByClient"
        assert not staying.done()
        staying.cancel()


@pytest.fixture
def long_read(monkeypatch):
    """It takes 50 turns of the loop or more, however fast the machine is."""
    slowed_reading(monkeypatch)
    return reading([FLOW] * 50 * CALLS_IN_A_SLICE)


async def test_cancel_stops_a_long_read_and_the_next_is_served(rig, long_read):
    async with raw_client(rig.port) as client:
        long, cancel, short = await asyncio.gather(
            client.send("Read", long_read, handle=7),
            client.send("Cancel", parameters("Cancel", RequestHandle=7)),
            client.send("Read", reading([FLOW]), handle=7),
        )
    assert (status_of(long), status_of(short)) == ("BadRequestCancelledByClient", "Good")
    assert decoded("Cancel", cancel).CancelCount == 1


async def test_cancel_leaves_the_read_of_another_session_on_its_connection(rig, long_read):
    async with raw_client(rig.port) as client:
        other = client._token
        await client.open_session()
        long = client.send("Read", long_read, handle=7)
        client._token = other
        assert (await client.ask("Cancel", RequestHandle=7)).CancelCount == 0
        assert status_of(await long) == "Good"


async def test_a_session_s_own_limit_on_responses_is_kept(rig):
    async with raw_client(rig.port) as client:
        await client.open_session(MaxResponseMessageSize=500)
        answers = [await client.send("Read", reading([FLOW] * count)) for count in (1, 100)]
    assert [*map(status_of, answers)] == ["Good", "BadResponseTooLarge"]


async def test_a_session_that_takes_only_small_responses_gets_its_whole_queue(rig):
    async with raw_client(rig.port, MaxResponseMessageSize=2000) as client:
        await client.send(
            "CreateMonitoredItems", await client.subscribe(50) + monitoring_of([FLOW], queue=2)
        )
        for flow in (1, 2):
            rig.flow(flow)
        results = [decoded("Publish", await client.publish()) for _ in range(2)]
    changes = [change for each in results for change in each.NotificationMessage.NotificationData]
    assert [n.Value.Value.Value for change in changes for n in change.MonitoredItems] == [1, 2]


async def test_a_read_ends_when_its_client_has_given_up(rig, long_read, monkeypatch):
    async with raw_client(rig.port) as client:
        assert status_of(await client.send("Read", long_read, timeout=0.001)) == "Good"
        monkeypatch.setattr(limits, "SHORTEST_TIMEOUT", 0)
        assert status_of(await client.send("Read", long_read, timeout=0.001)) == "BadTimeout"
        assert status_of(await client.send("Read", long_read)) == "Good"


async def test_what_cannot_be_monitored_says_why(client):
    subscription = await Subscription.create(client)
    [dictionary] = await subscription.monitor(ua.NodeId(Ids.OpcUa_BinarySchema))
    [events] = await subscription.monitor(FLOW, only=ua.EventFilter())
    statuses = dictionary.StatusCode.name, events.StatusCode.name
    assert statuses == ("BadNotSupported", "BadFilterNotAllowed")
