"""Sign, and the addresses that may read without security."""

import asyncio
from ipaddress import ip_network

import pytest
from asyncua import ua

from gateway.opcua import limits
from gateway.opcua.stack.channel import SECURE_POLICIES
from tests.support.opcua import (
    Rig,
    Subscription,
    ask,
    channel_only,
    connected,
    cut,
    new_client,
    node_id,
    read,
    trust,
)
from tests.support.raw_client import RawClient, parameters, status_of
from tests.support.waiting import until

errors = ua.uaerrors
FLOW = "FQ-101.VolumeFlow"
ANA = "ana", "correct horse"
RESET = ua.CallMethodRequest(node_id("FQ-101"), node_id("FQ-101.ResetBatch"))


@pytest.fixture
async def mixed(tmp_path):
    rig = Rig(tmp_path, secure=True, sign=True, open_to=(ip_network("127.0.0.1"),))
    async with rig.serving():
        trust(rig.state_dir)
        rig.users.add(*ANA)
        rig.flow(10)
        yield rig


@pytest.mark.parametrize("policy", SECURE_POLICIES.values())
async def test_a_client_that_only_signs_logs_in_with_an_encrypted_password(mixed, policy):
    client, sent = mixed.new_client(policy=policy, mode="Sign"), []
    async with channel_only(client):
        channel = client.uaclient.protocol._connection
        seal = channel.message_to_binary
        channel.message_to_binary = lambda *a, **k: sent.append(seal(*a, **k)) or sent[-1]
        await client.create_session()
        await client.activate_session(*ANA)
        await client.open_secure_channel(renew=True)
        assert (await ask(client, "Call", MethodsToCall=[RESET])).Results[0].StatusCode.is_good()
        assert mixed.server.connected_clients()[0].security.endswith("Sign only")
    assert b"ResetBatch" in b"".join(sent)
    assert b"horse" not in b"".join(sent)


async def test_a_password_in_clear_is_refused_under_sign(mixed):
    async with channel_only(mixed.new_client(mode="Sign")) as client:
        await client.create_session()
        client._encrypt_password = lambda password, _: (password.encode(), None)
        with pytest.raises(errors.BadIdentityTokenInvalid):
            await client.activate_session(*ANA)
    assert "change that user's password" in mixed.server.refused_clients()[0].remedy


async def test_a_renewal_cannot_change_the_mode(mixed):
    async with channel_only(mixed.new_client()) as client:
        client.security_policy.Mode = ua.MessageSecurityMode.Sign
        with pytest.raises(errors.BadSecurityModeRejected):
            await client.open_secure_channel(renew=True)


async def test_an_open_address_may_only_read(mixed, monkeypatch):
    monkeypatch.setattr(limits, "PAUSE_BETWEEN_STRANGERS", 3600)
    async with connected(new_client(mixed.url)) as client, mixed.client(login=ANA):
        assert (await read(client, FLOW)).Value.Value == 10
        [result] = (await ask(client, "Call", MethodsToCall=[RESET])).Results
        assert result.StatusCode.name == "BadUserAccessDenied"
        token = ua.UserNameIdentityToken("username", "ana", ANA[1].encode())
        with pytest.raises(errors.BadIdentityTokenRejected):
            await ask(client, "ActivateSession", UserIdentityToken=token)
        # Rounds of checking the trust list leave it alone.
        mixed.users.remove("ana")
        await until(lambda: len(mixed.server.connected_clients()) == 1)
        assert (await read(client, FLOW)).Value.Value == 10
    assert not mixed.operations.calls


async def test_an_open_address_cannot_push_out_what_a_trusted_client_left(mixed, monkeypatch):
    monkeypatch.setattr(limits, "SUBSCRIPTIONS", 1)
    monkeypatch.setattr(limits, "SESSIONS", 2)
    trusted = mixed.new_client()
    await trusted.connect()
    waiting = await Subscription.create(trusted)
    cut(trusted)
    await until(lambda: not mixed.server.connected_clients())
    async with connected(new_client(mixed.url)) as client:
        with pytest.raises(errors.BadTooManySubscriptions):
            await Subscription.create(client)
        with pytest.raises(errors.BadTooManySessions):
            await new_client(mixed.url).connect()
    async with mixed.client() as client:
        moved = await ask(client, "TransferSubscriptions", SubscriptionIds=[waiting.id])
        assert moved.Results[0].StatusCode.is_good()


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2"])
async def test_only_an_open_address_is_offered_or_given_no_security(mixed, address):
    streams = await asyncio.open_connection("127.0.0.1", mixed.port, local_addr=(address, 0))
    client = RawClient(*streams)
    await client.open_channel()
    receiving = asyncio.create_task(client.receive())
    endpoints = (await client.ask("GetEndpoints")).Endpoints
    created = status_of(await client.send("CreateSession", parameters("CreateSession")))
    streams[1].close()
    await receiving
    offers = [(e.SecurityMode.name, len(e.UserIdentityTokens)) for e in endpoints]
    secured = [("Sign", 2)] * 3 + [("SignAndEncrypt", 2)] * 3
    if address == "127.0.0.1":
        assert (offers, created) == ([("None_", 1), *secured], "Good")
    else:
        assert (offers, created) == (secured, "BadSecurityModeInsufficient")
    levels = [endpoint.SecurityLevel for endpoint in endpoints]
    assert levels == sorted(set(levels))
