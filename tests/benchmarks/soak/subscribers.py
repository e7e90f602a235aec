"""The soak's OPC UA subscribers. They decode by hand, since asyncua would take a whole core."""

import asyncio
import random
import struct
from contextlib import asynccontextmanager

from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import nodeid_from_binary, struct_from_binary

from tests.benchmarks.soak.site import POLL_EVERY, name_of
from tests.benchmarks.soak.truth import BALANCES, METERS, ON_MODBUS
from tests.support.raw_client import decoded, monitoring_of, raw_client

_TAGS = "VolumeFlow", "Temperature", "MassFlow", "MassTotal"
_DATA_CHANGE = ua.NodeId(ua.ObjectIds.DataChangeNotification_Encoding_DefaultBinary)
_HAS_VALUE, _HAS_STATUS, _HAS_SOURCE_TIME, _HAS_SERVER_TIME = 1, 2, 4, 8
_NOT_GOOD = 0xC0000000
_SESSION_MS = 10_000
_FROM_1601_TO_1970 = 11_644_473_600
_U32, _DOUBLE, _TIME = (struct.Struct(f"<{layout}").unpack_from for layout in "Idq")


async def steady_subscriber(judge, ports):
    items = [(meter, tag) for meter in METERS for tag in _TAGS]
    items += [(balance, "MassFlow") for balance in BALANCES]
    truth = judge.truth
    async with _subscribed(ports, items) as (_, publish):
        while True:
            async with asyncio.timeout(60):
                notifications = await publish()
            for (owner, tag), number, is_good, stamp in notifications:
                if number is None:
                    judge.counts["Bad values"] += 1
                elif tag == "MassTotal":
                    judge.running_total("subscribed totals", owner, number)
                elif is_good:
                    check = _check_of(truth, owner, tag, stamp)
                    judge.good_value(check, owner, tag, number, stamp, stamp)


def _check_of(truth, owner, tag, stamp):
    if owner in BALANCES:
        return "subscribed balances"
    if tag != "VolumeFlow" and all(truth.needs_backup(owner, at) for at in (stamp - 1, stamp)):
        return "values from a backup"
    return "subscribed values" if owner in ON_MODBUS else "values from the DCS"


async def passing_subscriber(judge, ports):
    """Half of them say goodbye, and half just vanish."""
    items = [(meter, tag) for meter in random.sample(METERS, 5) for tag in _TAGS[:3]]
    async with _subscribed(ports, items) as (client, publish):
        for _ in range(3):
            for (meter, tag), number, is_good, stamp in await publish():
                if is_good:
                    judge.good_value("passing clients' values", meter, tag, number, stamp, stamp)
        if random.random() < 0.5:
            await client.send("CloseSession", b"\1")
        else:
            # It leaves a request waiting.
            client.publish().cancel()
    judge.counts["clients"] += 1


@asynccontextmanager
async def _subscribed(ports, items):
    async with raw_client(ports.opcua, RequestedSessionTimeout=_SESSION_MS) as client:
        subscription = await client.subscribe(1000 * POLL_EVERY)
        names = [f"{name_of(owner)}.{tag}" for owner, tag in items]
        monitoring = subscription + monitoring_of(names, queue=20)
        created = await client.send("CreateMonitoredItems", monitoring)
        for result in decoded("CreateMonitoredItems", created).Results:
            result.StatusCode.check()
        acknowledgements = bytes(4)

        async def publish():
            nonlocal acknowledgements
            number, notifications = _message(await client.send("Publish", acknowledgements), items)
            acknowledgements = b"\1\0\0\0" + subscription + number if notifications else bytes(4)
            return notifications

        yield client, publish


def _message(response, items):
    """Its sequence number, and each notification's item, number, goodness and time."""
    body = Buffer(response)
    nodeid_from_binary(body)
    struct_from_binary(ua.ResponseHeader, body).ServiceResult.check()
    _subscription, available = struct.unpack("<Ii", body.read(8))
    body.skip(4 * max(available, 0))
    _more, sequence_number, _time, parts = struct.unpack("<?4sqi", body.read(17))
    if parts < 1 or nodeid_from_binary(body) != _DATA_CHANGE:
        return sequence_number, []
    _encoding, _length, count = struct.unpack("<Bii", body.read(9))
    notifications, at = [], body.cur_pos
    for _ in range(count):
        item, mask = items[_U32(response, at)[0]], response[at + 4]
        at += 5
        number, status, stamp = None, 0, 0
        if mask & _HAS_VALUE:
            at += 1
            if response[at - 1]:
                (number,), at = _DOUBLE(response, at), at + 8
        if mask & _HAS_STATUS:
            (status,), at = _U32(response, at), at + 4
        if mask & _HAS_SOURCE_TIME:
            stamp, at = _TIME(response, at)[0] / 1e7 - _FROM_1601_TO_1970, at + 8
        at += 8 * bool(mask & _HAS_SERVER_TIME)
        notifications.append((item, number, not status & _NOT_GOOD, stamp))
    return sequence_number, notifications
