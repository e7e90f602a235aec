import asyncio
import gc
import logging
import random
import socket
import struct
import sys
import time
import tracemalloc
from contextlib import suppress

import pytest
from asyncua import ua
from asyncua.ua.ua_binary import struct_to_binary, uatcp_to_binary

from gateway.core.errors import RunError
from gateway.opcua import limits
from tests.support.opcua import Rig, Subscription, ask, channel_only, cut, new_client, node_id, read
from tests.support.sites import PLANT
from tests.support.waiting import until

FLOW = "FQ-101.VolumeFlow"
HELLO = uatcp_to_binary(ua.MessageType.Hello, ua.Hello())


def opening():
    request = ua.OpenSecureChannelRequest()
    request.Parameters.SecurityMode = ua.MessageSecurityMode.None_
    parts = ua.AsymmetricAlgorithmHeader(), ua.SequenceHeader(1, 1), request
    body = bytes(4) + b"".join(map(struct_to_binary, parts))
    return b"OPNF" + struct.pack("<I", 8 + len(body)) + body


async def answer_to(rig, data, hang_up=False):
    """All that the server says until it closes the connection."""
    reader, writer = await asyncio.open_connection("127.0.0.1", rig.port)
    try:
        writer.write(data)
        if hang_up:
            writer.write_eof()
        async with asyncio.timeout(10):
            return await reader.read()
    finally:
        writer.close()


async def send_raw(client, message):
    """Send bytes in place of a request, and wait for the response."""
    protocol = client.uaclient.protocol
    setup = protocol._connection.message_to_binary
    protocol._connection.message_to_binary = lambda _, **rest: setup(message, **rest)
    try:
        return await protocol.send_request(ua.ReadRequest(), timeout=10)
    finally:
        del protocol._connection.message_to_binary


def memory_blocks():
    gc.collect()
    return sys.getallocatedblocks()


@pytest.fixture
def _no_log_records():
    """pytest would keep them, and they would count as a leak."""
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


async def test_a_busy_port_is_named(tmp_path):
    rig = Rig(tmp_path)
    with (
        socket.create_server(rig.settings.listen),
        pytest.raises(RunError, match=f"{rig.port}: Address already in use. Stop the program"),
    ):
        async with rig.serving():
            pass


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"HELF" + struct.pack("<I", 2**30), "BadTcpMessageTooLarge"),
        (HELLO + b"OPNF" + struct.pack("<I", 60_000), "BadTcpMessageTooLarge"),
        (HELLO + b"MSGF" + struct.pack("<I", 100), "BadTcpMessageTypeInvalid"),
        (b"GET / HT", "BadTcpMessageTypeInvalid"),
    ],
    ids=["huge hello", "large opening", "no channel", "http"],
)
async def test_a_bad_frame_is_refused_by_its_first_bytes(rig, data, status):
    error = (await answer_to(rig, data)).partition(b"ERRF")[2]
    assert struct.unpack_from("<I", error, 4)[0] == getattr(ua.StatusCodes, status)


@pytest.mark.parametrize(
    "ending",
    [
        struct.pack("<iiii", -1, 2**20, -4, 0),
        struct.pack("<ii", -1, 2**31 - 1),
    ],
    ids=["an endless array of one string", "an array that is not there"],
)
async def test_a_small_request_cannot_unfold_into_a_large_one(rig, ending):
    start = struct_to_binary(ua.GetEndpointsRequest())[:-12]
    async with channel_only(rig.new_client()) as client:
        tracemalloc.start()
        try:
            with pytest.raises(ua.uaerrors.BadDecodingError):
                await send_raw(client, start + ending)
            assert tracemalloc.get_traced_memory()[1] < 2**21
        finally:
            tracemalloc.stop()


async def test_an_array_of_nulls_is_not_unfolded(client):
    request = ua.WriteRequest()
    request.RequestHeader.AuthenticationToken = client.uaclient.protocol.authentication_token
    request.Parameters.NodesToWrite = [ua.WriteValue(node_id(FLOW), 13, None, ua.DataValue(True))]
    million_nulls = b"\x80" + struct.pack("<i", 10**6) + bytes(4)
    with pytest.raises(ua.uaerrors.BadDecodingError):
        await send_raw(client, struct_to_binary(request)[:-6] + million_nulls)


async def test_strangers_share_a_small_ration_that_trusted_clients_do_not(secure, monkeypatch):
    async def pester(stranger):
        for _ in range(4):
            await stranger.get_endpoints()

    async with (
        secure.client() as client,
        channel_only(new_client(secure.url)) as one,
        channel_only(new_client(secure.url)) as other,
    ):
        monkeypatch.setattr(limits, "PAUSE_BETWEEN_STRANGERS", 0.1)
        started = time.monotonic()
        await asyncio.gather(pester(one), pester(other))
        assert time.monotonic() - started > 0.45
        monkeypatch.setattr(limits, "PAUSE_BETWEEN_STRANGERS", 3600)
        for _ in range(3):
            assert (await read(client, FLOW)).Value.Value == 10


async def test_a_channel_that_is_never_renewed_ends(rig, monkeypatch):
    monkeypatch.setattr(limits, "CHANNEL_LIFETIME", (0.2, 0.2))
    async with channel_only(rig.new_client()):
        await until(lambda: not rig.server._connections, timeout=5)


async def test_large_requests_are_for_activated_sessions_and_have_a_limit(rig, client):
    wanted = [ua.ReadValueId(node_id(FLOW), 13)] * 1000
    assert len((await ask(client, "Read", NodesToRead=wanted)).Results) == 1000
    with pytest.raises(ua.uaerrors.BadTooManyOperations):
        await ask(client, "DeleteSubscriptions", SubscriptionIds=[1] * (limits.OPERATIONS + 1))
    async with channel_only(rig.new_client()) as stranger:
        with pytest.raises((ua.uaerrors.BadTcpMessageTooLarge, ConnectionError)):
            await ask(stranger, "GetEndpoints", EndpointUrl="x" * 20_000)


@pytest.mark.usefixtures("_no_log_records")
async def test_thousands_of_malformed_frames_leave_nothing_behind(rig, client):
    chance = random.Random(1)

    def damaged(data):
        data = bytearray(data)
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(len(data))] = chance.choice(
                [0, 0x7F, 0xFF, chance.randrange(256)]
            )
        return bytes(data)

    async def batter(times):
        for _ in range(times):
            with suppress(OSError):
                await answer_to(rig, damaged(greeting), hang_up=True)
            with suppress(ua.UaStatusCodeError):
                await send_raw(client, header + damaged(parameters))

    request = ua.ReadRequest()
    request.RequestHeader.AuthenticationToken = client.uaclient.protocol.authentication_token
    request.Parameters.NodesToRead = [ua.ReadValueId(node_id(FLOW), 13, "1")]
    greeting, parameters = HELLO + opening(), struct_to_binary(request.Parameters)
    header = struct_to_binary(request).removesuffix(parameters)
    await batter(100)
    before = memory_blocks()
    await batter(1500)
    assert memory_blocks() - before < 1500
    assert (await read(client, FLOW)).Value.Value == 10


@pytest.mark.usefixtures("_no_log_records")
async def test_two_hundred_vanished_clients_leave_nothing_behind(rig, client, monkeypatch):
    sessions = rig.server._services.sessions

    async def come_and_vanish(count):
        clients = [rig.new_client() for _ in range(count)]
        for each in clients:
            await each.connect()
            await (await Subscription.create(each, interval=1000)).monitor(FLOW, "FQ-101.MassTotal")
        assert len(rig.server.connected_clients()) == count + 1
        # Half lose their connection. The others fall silent, as behind a cut cable.
        for each in clients[::2]:
            cut(each)
        for session in list(sessions)[1:]:
            session.timeout = 0
        await until(lambda: len(rig.server._connections) == len(list(sessions)) == 1)
        for each in clients:
            cut(each)
        await read(client, FLOW)

    await come_and_vanish(4)
    before = memory_blocks()
    await come_and_vanish(200)
    await until(lambda: not rig.plant.meters["FQ-101"].watchers)
    await until(lambda: memory_blocks() - before < 1000, timeout=20)


async def test_silent_sockets_neither_crowd_out_a_client_nor_stay(secure, monkeypatch):
    monkeypatch.setattr(limits, "CONNECTIONS_WITHOUT_SESSION", 10)

    async def crowd():
        return [await asyncio.open_connection("127.0.0.1", secure.port) for _ in range(30)]

    silent = await crowd()
    async with secure.client() as client:
        silent += await crowd()
        assert (await read(client, FLOW)).Value.Value == 10
        assert len(secure.server._connections) <= 11
        monkeypatch.setattr(limits, "TIME_TO_LOG_IN", 0)
        await until(lambda: all(reader.at_eof() for reader, _ in silent), timeout=5)
        assert (await read(client, FLOW)).Value.Value == 10
    for _, writer in silent:
        writer.close()


async def test_a_client_that_stops_reading_costs_little_and_delays_nobody(rig, client):
    async with rig.client() as deaf:
        protocol = deaf.uaclient.protocol
        protocol.transport.pause_reading()
        request = ua.ReadRequest()
        request.Parameters.NodesToRead = [ua.ReadValueId(node_id("FQ-101"), 5)] * 50
        rig.reload(PLANT + f"    description: {'南' * 500}\n")
        for _ in range(200):
            protocol._send_request(request).cancel()
        transports = [connection._writer.transport for connection in rig.server._connections]
        await until(lambda: any(transport.get_write_buffer_size() for transport in transports))
        for _ in range(150):
            assert (await read(client, FLOW)).Value.Value == 10
        assert 0 < sum(transport.get_write_buffer_size() for transport in transports) < 500_000
        protocol.transport.abort()
        cut(deaf)


async def test_at_a_limit_what_vanished_clients_left_gives_way(rig, monkeypatch):
    for limit in ("SESSIONS", "SUBSCRIPTIONS", "MONITORED_ITEMS"):
        monkeypatch.setattr(limits, limit, 1)
    async with rig.client() as first:
        subscription = await Subscription.create(first)
        results = await subscription.monitor(FLOW, FLOW)
        assert [r.StatusCode.name for r in results] == ["Good", "BadTooManyMonitoredItems"]
        with pytest.raises(ua.uaerrors.BadTooManySubscriptions):
            await Subscription.create(first)
        with pytest.raises(ua.uaerrors.BadTooManySessions):
            await rig.new_client().connect()
        cut(first)
    await until(lambda: not rig.server.connected_clients())
    monkeypatch.setattr(limits, "SESSIONS", 2)
    async with rig.client() as second:
        subscription = await Subscription.create(second)
        await subscription.monitor(FLOW)
        assert await subscription.values() == [(10, "Good")]
