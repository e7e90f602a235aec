import asyncio

import pytest
from asyncua import ua

from gateway.opcua import limits
from gateway.opcua.access.trust import TrustList
from tests.support.opcua import Subscription, ask, connected, credentials, cut, trust
from tests.support.waiting import until

FLOW = "FQ-101.VolumeFlow"
ANA, BEN = ("ana", "ana's password"), ("ben", "ben's password")


async def watching(client, **settings):
    subscription = await Subscription.create(client, **settings)
    await subscription.monitor(FLOW, queue=100)
    assert await subscription.values() == [(10, "Good")]
    return subscription


async def transfer(client, subscription, initial=False):
    asked = {"SubscriptionIds": [subscription.id], "SendInitialValues": initial}
    [result] = (await ask(client, "TransferSubscriptions", **asked)).Results
    if result.StatusCode.is_good():
        subscription.client = client
    return result


async def leave_behind(rig, **options):
    """A subscription whose session was closed without deleting it."""
    client = rig.new_client(**options)
    await client.connect()
    subscription = await watching(client)
    await client.uaclient.close_session(False)
    cut(client)
    return subscription


def is_watched(rig):
    return bool(rig.plant.meters["FQ-101"].watchers)


async def test_thirty_seconds_without_a_connection_lose_no_value(secure):
    first = secure.new_client()
    first.session_timeout = 10_000
    await first.connect()
    subscription = await watching(first, keep_alive=100)
    # As behind a cut cable: the server answers these requests, and nothing arrives.
    lost = [asyncio.create_task(ask(first, "Publish")) for _ in range(3)]
    first.uaclient.protocol.transport.pause_reading()
    flows = [11 + second / 2 for second in range(30)]
    for flow in flows:
        secure.flow(flow)
        await asyncio.sleep(1)
    await until(lambda: not secure.server.connected_clients())
    async with secure.client() as second:
        available = (await transfer(second, subscription)).AvailableSequenceNumbers
        assert available == [1, 2, 3, 4]
        heard = []
        for number in available[1:]:
            again = await subscription.ask("Republish", RetransmitSequenceNumber=number)
            heard += again.NotificationMessage.NotificationData[0].MonitoredItems
        heard += await subscription.publish()
    assert [(n.Value.Value.Value, n.Value.StatusCode.value) for n in heard] == [
        (flow, 0) for flow in flows
    ]
    cut(first)
    await asyncio.gather(*lost, return_exceptions=True)


@pytest.mark.parametrize(("initial", "heard"), [(True, [(10, "Good")]), (False, [])])
async def test_a_live_session_is_told_that_its_subscription_has_moved(secure, initial, heard):
    async with secure.client() as first, secure.client() as second:
        subscription = await watching(first, keep_alive=1000)
        told, spare = [asyncio.create_task(ask(first, "Publish")) for _ in range(2)]
        await asyncio.sleep(0)
        await first.nodes.root.read_browse_name()
        assert (await transfer(second, subscription, initial)).StatusCode.is_good()
        [change] = (await told).NotificationMessage.NotificationData
        assert change.Status.name == "GoodSubscriptionTransferred"
        with pytest.raises(ua.uaerrors.BadNoSubscription):
            await spare
        assert await subscription.values() == heard
        assert (await transfer(second, subscription)).StatusCode.name == "BadNothingToDo"
        secure.flow(11)
        assert await subscription.values() == [(11, "Good")]


async def test_only_the_same_certificate_and_user_may_transfer(secure):
    trust(secure.state_dir, "laptop")
    for login in (ANA, BEN):
        secure.users.add(*login)
    subscription = await leave_behind(secure, login=ANA)
    for name, login, status in (
        ("laptop", ANA, "BadSubscriptionIdInvalid"),
        ("dcs", BEN, "BadSubscriptionIdInvalid"),
        ("dcs", None, "BadSubscriptionIdInvalid"),
        ("dcs", ANA, "Good"),
    ):
        async with secure.client(name, login=login) as client:
            assert (await transfer(client, subscription)).StatusCode.name == status
    await until(lambda: not is_watched(secure))


async def test_without_security_nobody_may_transfer(rig):
    async with rig.client() as owner, rig.client() as other:
        subscription = await Subscription.create(owner)
        assert (await transfer(other, subscription)).StatusCode.name == "BadSubscriptionIdInvalid"


async def test_without_security_a_subscription_ends_with_its_session(rig):
    await leave_behind(rig)
    await until(lambda: not is_watched(rig), timeout=5)


@pytest.mark.parametrize("how", ["revoked", "user removed"])
async def test_a_subscription_that_waits_for_a_transfer_ends_with_its_rights(secure, how):
    secure.users.add(*ANA)
    await leave_behind(secure, login=ANA)
    assert is_watched(secure)
    if how == "revoked":
        TrustList(secure.folders).revoke(credentials().certificate)
    else:
        secure.users.remove("ana")
    await until(lambda: not is_watched(secure), timeout=5)


async def test_a_subscription_that_nobody_takes_ends_with_its_lifetime(secure, monkeypatch):
    monkeypatch.setattr(limits, "SUBSCRIPTION_LIFETIME", 1.0)
    await leave_behind(secure)
    await until(lambda: not (is_watched(secure) or [*secure.server._services.sessions]), timeout=20)


async def test_a_subscription_that_was_left_behind_makes_room(secure, monkeypatch):
    monkeypatch.setattr(limits, "SUBSCRIPTIONS", 1)
    old = await leave_behind(secure)
    async with connected(secure.new_client()) as client:
        await watching(client)
        assert (await transfer(client, old)).StatusCode.name == "BadSubscriptionIdInvalid"
