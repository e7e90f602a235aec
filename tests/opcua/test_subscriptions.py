import asyncio
import time

import pytest
from asyncua import ua

from gateway.core.reasons import Reason
from gateway.core.values import Instant
from gateway.opcua import limits, server
from tests.support.opcua import Rig, Subscription, ask, cut, monitoring, node_id, read
from tests.support.sites import PLANT, edited
from tests.support.waiting import until

FLOW = "FQ-101.VolumeFlow"
BAD = None, "BadSensorFailure"
OVERFLOW, SEMANTICS_CHANGED = 0x480, 0x4000
Trigger = ua.DataChangeTrigger


def deadband(kind, size):
    return ua.DataChangeFilter(Trigger.StatusValue, ua.DeadbandType[kind], size)


def good(*numbers):
    return [(number, "Good") for number in numbers]


async def watching(client, *tags, **settings):
    """A subscription whose first values have been taken."""
    subscription = await Subscription.create(client)
    subscription.items = await subscription.monitor(*tags or [FLOW], **settings)
    await subscription.publish()
    return subscription


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"only": deadband("Absolute", 100)},
        {"only": deadband("Percent", 100)},
        {"only": ua.DataChangeFilter(Trigger.Status)},
        {"sampling": 3_600_000},
    ],
)
async def test_a_change_of_status_always_gets_through(rig, client, settings):
    subscription = await watching(client, **settings)
    rig.flow(10, Reason.DEVICE_WARNING)
    rig.fail_flow()
    rig.flow(10)
    assert await subscription.values() == [(10, "UncertainSensorNotAccurate"), BAD, *good(10)]


async def test_subscribing_to_a_bad_tag_with_a_deadband_hears_it_recover(rig, client):
    rig.fail_flow()
    subscription = await watching(client, only=deadband("Absolute", 1))
    rig.flow(10)
    assert await subscription.values() == good(10)


@pytest.mark.parametrize("only", [deadband("Absolute", 1), deadband("Percent", 2)])
async def test_a_deadband_is_measured_from_the_last_value_sent(rig, client, only):
    subscription = await watching(client, only=only)
    for flow in (10.6, 11, 11.2, 10.5, 10.1):
        rig.flow(flow)
    assert await subscription.values() == good(11.2, 10.1)


@pytest.mark.parametrize(
    ("trigger", "heard"),
    [(Trigger.Status, []), (Trigger.StatusValue, [11]), (Trigger.StatusValueTimestamp, [10, 11])],
)
async def test_triggers(rig, client, trigger, heard):
    subscription = await watching(client, only=ua.DataChangeFilter(trigger))
    rig.flow(10)
    rig.flow(11)
    assert await subscription.values() == good(*heard)


@pytest.mark.parametrize(
    ("tag", "only", "status"),
    [
        (FLOW, deadband("Percent", 101), "BadDeadbandFilterInvalid"),
        (FLOW, deadband("Absolute", float("nan")), "BadDeadbandFilterInvalid"),
        ("FQ-101.Reason", deadband("Percent", 1), "BadDeadbandFilterInvalid"),
        ("FQ-101.ReasonText", deadband("Absolute", 1), "BadFilterNotAllowed"),
        (FLOW, ua.AggregateFilter(), "BadMonitoredItemFilterUnsupported"),
        ("FQ-101.Flow", None, "BadNodeIdUnknown"),
    ],
)
async def test_an_item_that_cannot_be_honoured_is_refused(rig, client, tag, only, status):
    [result] = await (await Subscription.create(client)).monitor(tag, only=only)
    assert result.StatusCode.name == status
    assert not rig.plant.meters["FQ-101"].watchers


@pytest.mark.parametrize(
    ("queue", "discard_oldest", "heard"),
    [
        (0, False, [(5, 0)]),
        (3, True, [(3, OVERFLOW), (4, 0), (5, 0)]),
        (3, False, [(1, 0), (2, 0), (5, OVERFLOW)]),
        (5, True, [(flow, 0) for flow in range(1, 6)]),
    ],
)
async def test_a_full_queue_keeps_the_newest_and_says_so(rig, client, queue, discard_oldest, heard):
    subscription = await watching(client, queue=queue, discard_oldest=discard_oldest)
    for flow in range(1, 6):
        rig.flow(flow)
    values = [notification.Value for notification in await subscription.publish()]
    assert [(value.Value.Value, value.StatusCode.value) for value in values] == heard


async def test_limits_hold_on_creation_and_on_modification(client):
    subscription = await Subscription.create(client, interval=0.001, keep_alive=2**31, lifetime=0)
    changed = await subscription.ask("ModifySubscription", RequestedPublishingInterval=float("nan"))
    for revised in (subscription.revised, changed):
        assert revised.RevisedPublishingInterval == 50
        assert 3 * revised.RevisedMaxKeepAliveCount <= revised.RevisedLifetimeCount <= 12_000
    [item] = await subscription.monitor(FLOW, queue=0, sampling=-1)
    assert (item.RevisedQueueSize, item.RevisedSamplingInterval) == (1, 50)
    wanted = ua.MonitoredItemModifyRequest(item.MonitoredItemId, monitoring(queue=10**9))
    [item] = (await subscription.ask("ModifyMonitoredItems", ItemsToModify=[wanted])).Results
    assert item.RevisedQueueSize == limits.QUEUE_SIZE


async def test_a_sampling_interval_thins_changes_and_never_loses_the_last(rig, client):
    started = time.monotonic()
    subscription = await watching(client, sampling=2000)
    for flow in (11, 12, 13):
        rig.flow(flow)
    assert await until(subscription.values) == good(13)
    assert time.monotonic() - started >= 2


async def test_one_flow_reading_gives_one_mass_flow(rig, client):
    subscription = await watching(client, "FQ-101.MassFlow")
    rig.flow(11)
    rig.temperature(15)
    assert await subscription.values() == good(rig.plant.meters["FQ-101"].mass_flow.number)


async def test_modes_hold_notifications_back(rig, client):
    subscription = await watching(client)

    async def set_mode(mode):
        ids = [subscription.items[0].MonitoredItemId]
        await subscription.ask("SetMonitoringMode", MonitoringMode=mode, MonitoredItemIds=ids)

    for mode, heard in (
        (ua.MonitoringMode.Sampling, (11, 12)),
        (ua.MonitoringMode.Disabled, (12,)),
    ):
        await set_mode(mode)
        rig.flow(11)
        rig.flow(12)
        assert await subscription.values() == []
        await set_mode(ua.MonitoringMode.Reporting)
        assert await subscription.values() == good(*heard)
    rig.flow(13)
    for enabled, heard in ((False, []), (True, good(13))):
        await ask(
            client,
            "SetPublishingMode",
            PublishingEnabled=enabled,
            SubscriptionIds=[subscription.id],
        )
        assert await subscription.values() == heard


async def test_messages_are_split_numbered_and_kept_until_acknowledged(rig, client):
    subscription = await Subscription.create(client, MaxNotificationsPerPublish=2)
    await subscription.monitor(FLOW)
    rig.flow(11)
    rig.flow(12)
    assert await subscription.values() == good(10, 11)
    first = subscription.last_result
    assert first.MoreNotifications
    again = await subscription.ask("Republish", RetransmitSequenceNumber=1)
    assert again.NotificationMessage == first.NotificationMessage
    assert await subscription.values() == good(12)
    assert subscription.last_result.AvailableSequenceNumbers == [2]
    for _ in range(2):
        assert await subscription.values() == []
        assert subscription.last_result.NotificationMessage.SequenceNumber == 3
    with pytest.raises(ua.uaerrors.BadMessageNotAvailable):
        await subscription.ask("Republish", RetransmitSequenceNumber=1)


async def test_a_subscription_that_is_never_served_ends_and_says_so(rig, client):
    subscription = await Subscription.create(client, keep_alive=2, lifetime=40)
    await subscription.monitor(FLOW)
    await until(lambda: not rig.plant.meters["FQ-101"].watchers)
    await subscription.publish()
    [change] = subscription.last_result.NotificationMessage.NotificationData
    assert change.Status.name == "BadTimeout"
    with pytest.raises(ua.uaerrors.BadNoSubscription):
        await subscription.publish()


async def test_only_what_is_monitored_is_watched(rig, client):
    meter = rig.plant.meters["FQ-101"]
    await read(client, FLOW)
    assert not meter.watchers
    one, other = [await watching(client, FLOW) for _ in range(2)]
    assert (len(meter.watchers), len(meter.totals.watchers)) == (1, 0)
    await one.ask("DeleteMonitoredItems", MonitoredItemIds=[one.items[0].MonitoredItemId])
    assert meter.watchers
    await ask(client, "DeleteSubscriptions", SubscriptionIds=[other.id])
    await until(lambda: not meter.watchers)


async def test_the_heartbeat_devices_and_clock_can_be_monitored(rig, client):
    subscription = await watching(client, "Gateway.Heartbeat", "Devices.FT-101.Online")
    rig.plant.beat(Instant.now())
    assert await subscription.values() == good(1)
    await subscription.monitor(ua.NodeId(ua.ObjectIds.Server_ServerStatus_CurrentTime))
    first, later = await until(subscription.values), await until(subscription.values)
    assert later[0][0] > first[0][0]


async def test_no_client_can_touch_another_s_subscription(rig, client):
    subscription = await watching(client)
    async with rig.client() as intruder:
        for service in ("DeleteSubscriptions", "SetPublishingMode", "TransferSubscriptions"):
            [result] = (await ask(intruder, service, SubscriptionIds=[subscription.id])).Results
            assert getattr(result, "StatusCode", result).name == "BadSubscriptionIdInvalid"
        for service in (
            *("ModifySubscription", "Republish", "CreateMonitoredItems", "ModifyMonitoredItems"),
            *("SetMonitoringMode", "DeleteMonitoredItems"),
        ):
            with pytest.raises(ua.uaerrors.BadSubscriptionIdInvalid):
                await ask(intruder, service, SubscriptionId=subscription.id)
    rig.fail_flow()
    assert await subscription.values() == [BAD]


async def test_a_reload_tells_subscribers_of_a_removed_meter_and_of_its_return(rig, client):
    subscription = await watching(client)
    rig.reload(edited(PLANT, ("FQ-101", "FQ-102")))
    rig.flow(11)
    assert await subscription.values() == [(None, "BadNodeIdUnknown")]
    meters = await client.get_node(node_id("Meters")).get_children()
    assert [meter.nodeid for meter in meters] == [node_id("FQ-102")]
    rig.reload(PLANT)
    rig.flow(12)
    assert (await subscription.values())[-1:] == good(12)


async def test_a_reload_leaves_an_unchanged_meter_undisturbed(rig, client):
    subscription = await watching(client, "FQ-101.MassFlow", "FQ-101.MassFlow.EURange")
    rig.reload(PLANT + "    description: Feed\n")
    assert await subscription.values() == []


async def test_a_new_unit_is_announced_before_any_number_in_it(rig, client):
    subscription = await watching(client, "FQ-101.MassFlow", "FQ-101.MassFlow.EngineeringUnits")
    rig.flow(20)
    rig.reload(PLANT + "    publish: {mass_flow: t/h}\n")
    unit, number = [notification.Value for notification in await subscription.publish()]
    assert unit.Value.Value.DisplayName.Text == "t/h"
    assert number.Value.Value == pytest.approx(12.2, abs=0.1)
    assert number.StatusCode.value == SEMANTICS_CHANGED


@pytest.mark.parametrize("timestamps", list(ua.TimestampsToReturn)[:4], ids=lambda t: t.name)
@pytest.mark.parametrize(
    ("queue", "discard_oldest", "marks"),
    [
        (1, True, [SEMANTICS_CHANGED]),
        (2, True, [SEMANTICS_CHANGED | OVERFLOW, 0]),
        (2, False, [SEMANTICS_CHANGED, OVERFLOW]),
    ],
)
async def test_a_full_queue_still_says_that_the_unit_has_changed(
    rig, client, timestamps, queue, discard_oldest, marks
):
    subscription = await watching(
        client, "FQ-101.MassFlow", timestamps=timestamps, queue=queue, discard_oldest=discard_oldest
    )
    rig.reload(PLANT + "    publish: {mass_flow: t/h}\n")
    for flow in (5, 10, 20):
        rig.flow(flow)
    values = [notification.Value for notification in await subscription.publish()]
    assert [value.StatusCode.value for value in values] == marks
    assert values[-1].Value.Value == pytest.approx(12.2, abs=0.1)


@pytest.mark.parametrize("flows", [[], [5, 10]])
async def test_an_item_that_was_disabled_still_says_that_the_unit_has_changed(rig, client, flows):
    subscription = await watching(client, "FQ-101.MassFlow")
    rig.reload(PLANT + "    publish: {mass_flow: t/h}\n")
    for flow in flows:
        rig.flow(flow)
    ids = [item.MonitoredItemId for item in subscription.items]
    for mode in (ua.MonitoringMode.Disabled, ua.MonitoringMode.Reporting):
        await subscription.ask("SetMonitoringMode", MonitoringMode=mode, MonitoredItemIds=ids)
    [notification] = await subscription.publish()
    assert notification.Value.StatusCode.value & 0xFFFF == SEMANTICS_CHANGED


async def test_few_items_cannot_keep_many_bytes_unacknowledged(rig, client):
    subscription = await watching(client, queue=100)
    for _ in range(20):
        for flow in range(100):
            rig.flow(flow / 10)
        subscription.last_result = None
        assert len(await subscription.publish()) == 100
    # Each message has a little over 3,400 bytes.
    assert len(subscription.last_result.AvailableSequenceNumbers) == 9


async def test_what_is_queued_goes_out_under_a_modified_handle(rig, client):
    subscription = await Subscription.create(client, interval=300)
    [item] = await subscription.monitor(FLOW)
    await subscription.publish()
    for flow in (1, 2):
        rig.flow(flow)
    wanted = ua.MonitoredItemModifyRequest(item.MonitoredItemId, monitoring(handle=77))
    await subscription.ask("ModifyMonitoredItems", ItemsToModify=[wanted])
    heard = [(n.ClientHandle, n.Value.Value.Value) for n in await subscription.publish()]
    assert heard == [(77, 1), (77, 2)]


async def test_a_percent_deadband_follows_a_new_range(rig, client):
    subscription = await watching(client, only=deadband("Percent", 10))
    rig.reload(edited(PLANT, ("50 m3/h", "20 m3/h")))
    await subscription.publish()
    rig.flow(13)
    assert await subscription.values() == good(13)


async def test_stopping_tells_even_a_slow_subscription(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "FAREWELL", 1.0)
    rig = Rig(tmp_path)
    async with rig.serving():
        rig.flow(10)
        client = rig.new_client()
        await client.connect()
        subscription = await Subscription.create(client, interval=60_000)
        await subscription.monitor(FLOW, "Devices.FT-101.Online", "FQ-101.Reason", queue=1)
        rig.plant.meters["FQ-101"].stop(Instant.now())
        heard = asyncio.create_task(subscription.values())
    assert await heard == [(None, "BadShutdown"), (None, "BadShutdown"), (110, "Good")]
    cut(client)
