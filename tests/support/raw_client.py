"""An OPC UA client that costs little CPU: it sends prebuilt bytes, and decodes only on request."""

import asyncio
import itertools
import struct
from contextlib import asynccontextmanager

from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import (
    nodeid_from_binary,
    nodeid_to_binary,
    struct_from_binary,
    struct_to_binary,
    uatcp_to_binary,
)

_CHILD = ua.NodeId(ua.ObjectIds.HierarchicalReferences)
_CHUNK_BODY = 60_000
_CHUNK_HEADER = struct.Struct("<4sIIIII")


def parameters(service, **values):
    return struct_to_binary(getattr(ua, f"{service}Parameters")(**values))


def values_of(names, attribute=ua.AttributeIds.Value):
    return [ua.ReadValueId(ua.NodeId(name, 2), attribute) for name in names]


def reading(names, attribute=ua.AttributeIds.Value):
    return parameters("Read", NodesToRead=values_of(names, attribute))


def browsing(node_ids):
    """Their children."""
    wanted = [
        ua.BrowseDescription(each, ua.BrowseDirection.Forward, _CHILD, True, ResultMask=63)
        for each in node_ids
    ]
    return parameters("Browse", NodesToBrowse=wanted)


def next_pages(points):
    return parameters("BrowseNext", ReleaseContinuationPoints=False, ContinuationPoints=points)


def paths_to_flows(meters):
    def path(meter):
        names = (ua.QualifiedName(name, 2) for name in ("Meters", meter, "MassFlow"))
        steps = [ua.RelativePathElement(_CHILD, False, True, name) for name in names]
        return ua.BrowsePath(ua.NodeId(ua.ObjectIds.ObjectsFolder), ua.RelativePath(steps))

    return parameters("TranslateBrowsePathsToNodeIds", BrowsePaths=[*map(path, meters)])


def monitoring_of(names, queue=1):
    """CreateMonitoredItems, without the subscription's id that it starts with."""
    items = [
        ua.MonitoredItemCreateRequest(
            value, ua.MonitoringMode.Reporting, ua.MonitoringParameters(handle, 0, None, queue)
        )
        for handle, value in enumerate(values_of(names))
    ]
    return parameters("CreateMonitoredItems", ItemsToCreate=items)[4:]


def status_of(response):
    body = Buffer(response)
    nodeid_from_binary(body)
    return struct_from_binary(ua.ResponseHeader, body).ServiceResult.name


def decoded(service, response):
    assert status_of(response) == "Good", status_of(response)
    result = struct_from_binary(getattr(ua, f"{service}Response"), Buffer(response))
    return getattr(result, "Parameters", result)


def _message(service, header, body):
    kind = ua.NodeId(getattr(ua.ObjectIds, f"{service}Request_Encoding_DefaultBinary"))
    return nodeid_to_binary(kind) + struct_to_binary(header) + body


def post_through(client, service, body, **header):
    """Send prebuilt bytes on the channel of asyncua's client, which may have security."""
    protocol = client.uaclient.protocol
    message = _message(service, ua.RequestHeader(protocol.authentication_token, **header), body)
    protocol._request_id += 1
    answer = asyncio.get_running_loop().create_future()
    protocol._callbackmap[protocol._request_id] = answer
    frames = protocol._connection.message_to_binary(message, request_id=protocol._request_id)
    protocol.transport.write(frames)
    return answer


async def send_through(client, service, body):
    return bytes(await post_through(client, service, body))


class RawClient:
    """Without security."""

    def __init__(self, reader, writer):
        self._reader, self._writer = reader, writer
        self._token = ua.NodeId()
        self._numbers = itertools.count(2)
        self._answers = {}

    def send(self, service, body, timeout=0, handle=0):
        """Return the future response. `timeout` is only the hint for the server."""
        header = ua.RequestHeader(
            self._token, RequestHandle=handle, TimeoutHint=round(timeout * 1000)
        )
        message = _message(service, header, body)
        starts = range(0, len(message), _CHUNK_BODY)
        numbers = list(itertools.islice(self._numbers, len(starts)))
        for start, number in zip(starts, numbers, strict=True):
            part = message[start : start + _CHUNK_BODY]
            prefix = b"MSGF" if start == starts[-1] else b"MSGC", _CHUNK_HEADER.size + len(part)
            self._writer.write(_CHUNK_HEADER.pack(*prefix, *self._ids, number, numbers[0]) + part)
        self._answers[numbers[0]] = asyncio.get_running_loop().create_future()
        return self._answers[numbers[0]]

    async def ask(self, service, **values):
        return decoded(service, await self.send(service, parameters(service, **values)))

    async def subscribe(self, interval_ms=1000):
        """Return the subscription's id, as the start of a request about it."""
        created = await self.ask(
            "CreateSubscription",
            RequestedPublishingInterval=interval_ms,
            RequestedLifetimeCount=10_000,
            RequestedMaxKeepAliveCount=3,
            PublishingEnabled=True,
        )
        return struct.pack("<I", created.SubscriptionId)

    def publish(self):
        return self.send("Publish", bytes(4))

    async def open_channel(self):
        self._writer.write(uatcp_to_binary(ua.MessageType.Hello, ua.Hello()))
        await self._frame()
        request = ua.OpenSecureChannelRequest()
        request.Parameters.SecurityMode = ua.MessageSecurityMode.None_
        parts = ua.AsymmetricAlgorithmHeader(), ua.SequenceHeader(1, 1), request
        body = bytes(4) + b"".join(map(struct_to_binary, parts))
        self._writer.write(b"OPNF" + struct.pack("<I", 8 + len(body)) + body)
        answer = Buffer(await self._frame(), 12)
        for kind in (ua.AsymmetricAlgorithmHeader, ua.SequenceHeader, ua.OpenSecureChannelResponse):
            response = struct_from_binary(kind, answer)
        token = response.Parameters.SecurityToken
        self._ids = token.ChannelId, token.TokenId

    async def open_session(self, **asked):
        self._token = (await self.ask("CreateSession", **asked)).AuthenticationToken
        await self.ask("ActivateSession")

    async def receive(self):
        parts = []
        try:
            while True:
                frame = await self._frame()
                parts.append(frame[_CHUNK_HEADER.size :])
                if frame.startswith(b"MSGF"):
                    answer = self._answers.pop(_CHUNK_HEADER.unpack_from(frame)[-1])
                    if not answer.cancelled():
                        answer.set_result(b"".join(parts))
                    parts = []
        except (asyncio.IncompleteReadError, OSError):
            for answer in self._answers.values():
                if not answer.cancelled():
                    answer.set_exception(ConnectionError("The server has hung up"))

    async def _frame(self):
        prefix = await self._reader.readexactly(8)
        return prefix + await self._reader.readexactly(int.from_bytes(prefix[4:], "little") - 8)


@asynccontextmanager
async def raw_client(port, **session):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    client, receiving = RawClient(reader, writer), None
    try:
        await client.open_channel()
        receiving = asyncio.create_task(client.receive())
        await client.open_session(**session)
        yield client
    finally:
        if receiving:
            receiving.cancel()
        writer.transport.abort()
