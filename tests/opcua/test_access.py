import asyncio
import shutil
import time

import pytest
from asyncua import ua
from asyncua.crypto import security_policies as policies

from gateway.core.errors import RunError
from gateway.opcua import limits
from gateway.opcua.access.certificates import der
from gateway.opcua.access.naming import fingerprint
from gateway.opcua.access.trust import TrustList
from gateway.opcua.stack.channel import SECURE_POLICIES
from tests.support.opcua import (
    Subscription,
    ask,
    channel_only,
    credentials,
    cut,
    new_client,
    node_id,
    read,
    trust,
)
from tests.support.waiting import until

errors = ua.uaerrors
FLOW = "FQ-101.VolumeFlow"
ANA = "ana", "correct horse ß"


@pytest.fixture
def operated(secure):
    secure.users.add(*ANA)
    return secure


async def call(client, method, *arguments, meter="FQ-101"):
    wanted = ua.CallMethodRequest(
        node_id(meter), node_id(f"FQ-101.{method}"), [ua.Variant(a) for a in arguments]
    )
    [result] = (await ask(client, "Call", MethodsToCall=[wanted])).Results
    return result.StatusCode.name


def token_of(client):
    return client.uaclient.protocol.authentication_token


def take_over(client, owner):
    """Know all that the owner knows of its session."""
    client.uaclient.protocol.authentication_token = token_of(owner)
    client._server_nonce, client._policy_ids = owner._server_nonce, owner._policy_ids


@pytest.mark.parametrize("policy", SECURE_POLICIES.values())
async def test_a_trusted_client_reads_and_logs_in_under_each_policy(operated, policy):
    async with operated.client(policy=policy, login=ANA) as client:
        await client.open_secure_channel(renew=True)
        assert (await read(client, FLOW)).Value.Value == 10
        [shown] = operated.server.connected_clients()
        assert (shown.user, shown.security) == ("ana", policy.URI.partition("#")[2])


async def test_only_sign_and_encrypt_is_offered_or_accepted(secure):
    endpoints = await new_client(secure.url).connect_and_get_server_endpoints()
    assert {e.SecurityMode for e in endpoints} == {ua.MessageSecurityMode.SignAndEncrypt}
    signing = secure.new_client()
    signing.security_policy.Mode = ua.MessageSecurityMode.Sign
    with pytest.raises(errors.BadSecurityModeRejected):
        await signing.connect()
    with pytest.raises(errors.BadSecurityPolicyRejected):
        await secure.new_client(policy=policies.SecurityPolicyBasic256).connect()


async def test_a_plain_channel_gets_no_session_on_a_secure_server(secure):
    async with channel_only(new_client(secure.url)) as client:
        with pytest.raises(errors.BadSecurityModeInsufficient):
            await ask(client, "CreateSession", ClientCertificate=der(credentials().certificate))
        with pytest.raises(errors.BadSessionIdInvalid):
            await read(client, FLOW)


async def test_an_unknown_client_is_listed_until_it_is_accepted(secure, caplog):
    for _ in range(3):
        with pytest.raises(errors.BadCertificateUntrusted):
            await secure.new_client("laptop").connect()
    digits = fingerprint(credentials("laptop").certificate)
    assert [client.fingerprint for client in secure.server.rejected_clients()] == [digits]
    assert caplog.text.count(f"rhogate trust accept {digits[:16]} --config") == 1
    [entry] = TrustList(secure.folders).rejected()
    TrustList(secure.folders).accept(entry.certificate)
    async with secure.client("laptop"):
        assert not secure.server.rejected_clients()


async def test_the_rejected_list_keeps_the_most_recent(secure, monkeypatch):
    monkeypatch.setattr(limits, "REJECTED_CERTIFICATES", 2)
    for name in ("laptop", "historian", "phone"):
        with pytest.raises(errors.BadCertificateUntrusted):
            await secure.new_client(name).connect()
    assert len(list(secure.folders.rejected.iterdir())) == 2
    kept = [client.subject.partition("CN=")[2] for client in secure.server.rejected_clients()]
    assert kept == ["historian", "phone"]


async def test_showing_a_trusted_certificate_takes_its_key(secure):
    client = secure.new_client("laptop")
    client.security_policy.host_certificate = der(credentials().certificate)
    with pytest.raises(errors.BadSecurityChecksFailed):
        await client.connect()


@pytest.mark.parametrize("named", [None, "laptop"])
async def test_a_session_must_name_its_channel_s_certificate(secure, named):
    certificate = named and der(credentials(named).certificate)
    async with channel_only(secure.new_client()) as client:
        with pytest.raises(errors.BadSecurityChecksFailed):
            await ask(client, "CreateSession", ClientCertificate=certificate, ClientNonce=bytes(32))


async def test_activation_must_sign_the_server_s_nonce(secure):
    async with channel_only(secure.new_client()) as client:
        await client.create_session()
        client._server_nonce = bytes(32)
        with pytest.raises(errors.BadApplicationSignatureInvalid):
            await client.activate_session()


async def test_revoking_ends_that_client_only(secure):
    trust(secure.state_dir, "laptop")
    async with secure.client() as staying, secure.client("laptop") as leaving:
        await (await Subscription.create(leaving)).monitor(FLOW)
        [entry] = [e for e in TrustList(secure.folders).trusted() if "laptop" in str(e.certificate)]
        entry.path.rename(f"{entry.path}.revoked")
        await until(lambda: not secure.plant.meters["FQ-101"].watchers)
        with pytest.raises(ConnectionError):
            await read(leaving, FLOW)
        assert (await read(staying, FLOW)).Value.Value == 10


async def test_moving_the_folders_away_shuts_everyone_out(secure):
    async with secure.client() as client:
        await (await Subscription.create(client)).monitor(FLOW)
        for folder in (secure.folders.users, secure.folders.trusted):
            folder.rename(folder.with_suffix(".old"))
        await until(lambda: not secure.plant.meters["FQ-101"].watchers)
        with pytest.raises(ConnectionError):
            await read(client, FLOW)


async def test_a_session_serves_nothing_until_it_is_activated_and_then_expires(rig, monkeypatch):
    async with channel_only(rig.new_client()) as client:
        await client.create_session()
        with pytest.raises(errors.BadSessionNotActivated):
            await read(client, FLOW)
        monkeypatch.setattr(limits, "TIME_TO_LOG_IN", 0)
        await until(lambda: not list(rig.server._services.sessions), timeout=5)


async def test_a_session_cannot_be_guessed_or_taken_over(operated):
    trust(operated.state_dir, "laptop")
    async with operated.client(login=ANA) as owner:
        assert len(token_of(owner).Identifier) == 32
        for name, login, refusal in (
            ("laptop", ANA, errors.BadSessionIdInvalid),
            ("dcs", (None, None), errors.BadIdentityChangeNotSupported),
            ("dcs", ("ana", "wrong password"), errors.BadUserAccessDenied),
        ):
            async with channel_only(operated.new_client(name)) as thief:
                take_over(thief, owner)
                with pytest.raises(refusal):
                    await thief.activate_session(*login)
                with pytest.raises(errors.BadSecureChannelIdInvalid):
                    await read(thief, FLOW)
        assert (await read(owner, FLOW)).Value.Value == 10


async def test_a_session_resumes_on_a_new_connection_with_the_present_values(secure):
    async with secure.client() as first, channel_only(secure.new_client()) as second:
        subscription = await Subscription.create(first)
        await subscription.monitor(FLOW)
        secure.fail_flow()
        await subscription.publish()
        take_over(second, first)
        cut(first)
        await second.activate_session()
        subscription.client = second
        assert await subscription.values() == [(None, "BadSensorFailure")]


async def test_nobody_writes_or_changes_the_address_space(operated):
    operated.users.add("admin", "admin's password")
    async with operated.client(login=("admin", "admin's password")) as client:
        with pytest.raises(errors.BadNotWritable):
            await client.get_node(node_id(FLOW)).write_value(1.0)
        for service in ("AddNodes", "DeleteNodes", "AddReferences", "RegisterServer2"):
            with pytest.raises(errors.BadServiceUnsupported):
                await ask(client, service)
        assert (await read(client, FLOW)).Value.Value == 10


async def test_without_security_there_is_no_login_and_no_method(rig, client):
    rig.users.add("admin", "admin's password")
    [endpoint] = await client.get_endpoints()
    assert [token.TokenType.name for token in endpoint.UserIdentityTokens] == ["Anonymous"]
    token = ua.UserNameIdentityToken("username", "admin", b"admin's password")
    with pytest.raises(errors.BadIdentityTokenRejected):
        await ask(client, "ActivateSession", UserIdentityToken=token)
    assert await call(client, "ResetBatch") == "BadUserAccessDenied"


async def test_methods_need_a_named_operator(operated):
    method = node_id("FQ-101.ResetBatch")
    async with operated.client() as anonymous, operated.client(login=ANA) as operator:
        assert await call(anonymous, "ResetBatch") == "BadUserAccessDenied"
        assert not operated.operations.calls
        assert await call(operator, "ResetBatch") == "Good"
        assert await call(operator, "SetMaintenance", True) == "Good"
        for client in (anonymous, operator):
            shown = await client.get_node(method).read_attribute(ua.AttributeIds.UserExecutable)
            assert shown.Value.Value == (client is operator)
    who = f"ana at 127.0.0.1 (certificate {fingerprint(credentials().certificate)[:16]})"
    assert operated.operations.calls == [
        ("reset_batch", "FQ-101", who),
        ("set_maintenance", "FQ-101", True, who),
    ]


async def test_a_wrong_call_does_nothing(operated):
    async with operated.client(login=ANA) as client:
        assert await call(client, "ResetBatch", meter="Gateway") == "BadMethodInvalid"
        assert await call(client, "MassFlow") == "BadMethodInvalid"
        assert await call(client, "ResetBatch", 1) == "BadTooManyArguments"
        assert await call(client, "SetMaintenance") == "BadArgumentsMissing"
        assert await call(client, "SetMaintenance", "false") == "BadInvalidArgument"
    assert not operated.operations.calls


async def test_a_slow_then_failing_disk_holds_up_only_the_call(operated, caplog):
    operations = operated.operations
    operations.disk.clear()
    operations.failure = RunError("The disk is full.")
    async with operated.client(login=ANA) as client:
        pending = asyncio.create_task(call(client, "ResetBatch"))
        await until(lambda: operations.calls)
        assert (await read(client, FLOW)).Value.Value == 10
        operations.disk.set()
        assert await pending == "BadResourceUnavailable"
    assert "The disk is full." in caplog.text


@pytest.mark.parametrize(("asked", "as_text", "as_info"), [(0, 0, 0), (0x40, 1, 0), (0x3FF, 1, 1)])
async def test_a_failed_call_tells_its_cause_if_asked_and_is_logged_once(
    operated, caplog, asked, as_text, as_info
):
    cause = "This gateway is the standby. Use member a."
    operated.operations.failure = RunError(cause)
    request = ua.CallRequest()
    request.RequestHeader.ReturnDiagnostics = asked
    request.Parameters.MethodsToCall = [
        ua.CallMethodRequest(node_id("FQ-101"), node_id(f"FQ-101.{method}"))
        for method in ("MassFlow", "ResetBatch", "ResetBatch")
    ]
    async with operated.client(login=ANA) as client:
        data = await client.uaclient.protocol.send_request(request, timeout=20)
    response = ua.ua_binary.struct_from_binary(ua.CallResponse, data)
    told = [(info.LocalizedText, info.AdditionalInfo) for info in response.DiagnosticInfos]
    assert told == ([(None, None), *2 * [(0, cause if as_info else None)]] if asked else [])
    assert response.ResponseHeader.StringTable == [cause] * as_text
    assert caplog.text.count(cause) == 1


@pytest.mark.parametrize(
    "change", [lambda users: users.remove("ana"), lambda users: users.add("ana", "a new password")]
)
async def test_removing_a_user_or_changing_the_password_ends_the_session(operated, change):
    async with operated.client(login=ANA):
        change(operated.users)
        await until(lambda: not operated.server.connected_clients(), timeout=5)
    with pytest.raises(errors.BadUserAccessDenied):
        await operated.new_client(login=ANA).connect()


async def test_guesses_are_slowed_across_connections_and_logged(operated, monkeypatch, caplog):
    monkeypatch.setattr(limits, "FAILED_LOGIN_PAUSE", 0.5)

    async def guess(name):
        with pytest.raises(errors.BadUserAccessDenied):
            await operated.new_client(login=(name, "a wild guess")).connect()

    started = time.monotonic()
    await asyncio.gather(*map(guess, ("ana", "admin", "root\nforged")))
    assert time.monotonic() - started >= 1.0
    assert 'login of "admin"' in caplog.text
    assert "root?forged" in caplog.text
    assert "wild guess" not in caplog.text


async def test_logins_leave_no_certificate_behind(operated, monkeypatch):
    monkeypatch.setattr(limits, "FAILED_LOGIN_PAUSE", 0)
    guard = operated.server._guard
    assert not await guard.log_in("ana", "wrong", credentials("laptop").certificate, "127.0.0.1")
    assert await guard.log_in(*ANA, credentials().certificate, "127.0.0.1")
    assert [*guard._logins, *guard._next_login] == []


async def test_a_password_never_crosses_the_wire_or_the_disk_in_clear(operated):
    client, sent = operated.new_client(login=ANA), []
    async with channel_only(client):
        protocol = client.uaclient.protocol
        seal = protocol._connection.message_to_binary
        protocol._connection.message_to_binary = lambda *a, **k: (
            sent.append(seal(*a, **k)) or sent[-1]
        )
        await client.create_session()
        await client.activate_session(*ANA)
    stored = [path.read_bytes() for path in operated.folders.users.iterdir()]
    assert sent
    assert stored
    assert not any(b"horse" in content for content in sent + stored)


async def test_a_deleted_folder_gets_the_same_certificate_back_and_admits_nobody(secure):
    own = secure.folders.own
    before = {path.name: path.read_bytes() for path in own.iterdir()}
    shutil.rmtree(own.parent)
    await until((own / "server.der").exists)
    assert {path.name: path.read_bytes() for path in own.iterdir()} == before
    assert (secure.folders.are_in_use(), [*secure.folders.trusted.iterdir()]) == (True, [])


RESET = ua.CallMethodRequest(node_id("FQ-101"), node_id("FQ-101.ResetBatch"))


async def test_revoking_stops_the_rest_of_a_list_of_calls(operated):
    operations = operated.operations
    operations.disk.clear()
    async with operated.client(login=ANA) as client:
        pending = asyncio.create_task(ask(client, "Call", MethodsToCall=[RESET] * 3))
        await until(lambda: operations.calls)
        [entry] = TrustList(operated.folders).trusted()
        entry.path.unlink()
        await until(lambda: not operated.server.connected_clients())
        operations.disk.set()
        await until(lambda: not operated.server._services._calls)
        pending.cancel()
        await asyncio.gather(pending, return_exceptions=True)
    assert len(operations.calls) == 1


async def test_anonymous_calls_do_not_pile_up_in_the_operators_places(operated, monkeypatch):
    monkeypatch.setattr(limits, "RUNNING_CALLS", 2)
    async with operated.client() as anonymous, operated.client(login=ANA) as operator:
        lists = [
            asyncio.create_task(ask(anonymous, "Call", MethodsToCall=[RESET] * 100))
            for _ in range(4)
        ]
        assert await call(operator, "ResetBatch") == "Good"
        answers = await asyncio.gather(*lists)
    statuses = [result.StatusCode.name for answer in answers for result in answer.Results]
    assert statuses == ["BadUserAccessDenied"] * 400
