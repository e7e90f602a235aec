"""The soak's clients that ask and get an answer: a Modbus master, the page, and the history."""

import asyncio
import random
import struct
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from time import time

import aiohttp
from asyncua import ua

from tests.benchmarks.soak.judge import STALE_AFTER
from tests.benchmarks.soak.site import BLOCK, OWNERS, POLL_EVERY, name_of
from tests.benchmarks.soak.truth import BALANCES, METERS
from tests.support.raw_client import decoded, raw_client, reading

_BLOCK = struct.Struct(">5fI4H")
_IN_BLOCK = "MassFlow", "VolumeFlow", "Temperature", "Density"
_BLOCKS_AT_ONCE = 7
_GOOD, _BAD = 0, 2
_FIELDS = {"mass_flow": "MassFlow", "volume_flow": "VolumeFlow", "temperature": "Temperature"}
_OTHER_PAGES = (
    *("/", "/healthz", "/api/status", "/api/buses", "/api/devices", "/api/clients", "/api/masters"),
    *("/api/list/meters", "/api/list/balances", "/api/balance-periods?balance=Site"),
    *(f"/api/{page}?meter=M{{}}" for page in ("meter", "curve", "periods", "minutes.csv")),
)
# In the history, a value holds until the next one. Only a longer stall shows as not recorded.
_HELD_FOR = 4 + STALE_AFTER


@asynccontextmanager
async def _modbus_master(ports):
    reader, writer = await asyncio.open_connection("127.0.0.1", ports.modbus)

    async def read_blocks(first):
        owners = OWNERS[first : first + _BLOCKS_AT_ONCE]
        writer.write(struct.pack(">HHHBBHH", 1, 0, 6, 1, 4, BLOCK * first, BLOCK * len(owners)))
        header = await reader.readexactly(9)
        assert header[7] == 4, f"Modbus exception {header[8]}"
        return zip(owners, _BLOCK.iter_unpack(await reader.readexactly(header[8])), strict=True)

    try:
        yield read_blocks
    finally:
        writer.transport.abort()


async def modbus_master(judge, ports):
    """Reads every block once, and hangs up."""
    async with _modbus_master(ports) as read_blocks:
        for first in range(0, len(OWNERS), _BLOCKS_AT_ONCE):
            oldest = time() - STALE_AFTER
            for owner, block in await read_blocks(first):
                *numbers, _pressure, total, quality, _reason, total_quality, _beat = block
                if quality == _GOOD:
                    tags = _IN_BLOCK[:1] if owner in BALANCES else _IN_BLOCK
                    for tag, number in zip(tags, numbers, strict=False):
                        # NaN stands for a value that is worse than the mass flow.
                        if number == number or tag == "MassFlow":
                            judge.good_value("Modbus values", owner, tag, number, oldest, time())
                if total_quality != _BAD and owner not in BALANCES:
                    judge.running_total("Modbus totals", owner, total)
            await asyncio.sleep(POLL_EVERY)


async def modbus_totals(ports):
    totals = {}
    async with _modbus_master(ports) as read_blocks:
        for first in range(0, len(OWNERS), _BLOCKS_AT_ONCE):
            for owner, block in await read_blocks(first):
                totals[owner] = (block[5] + 2**31) % 2**32 - 2**31
    return totals


async def opcua_numbers(ports, owners, tag):
    async with raw_client(ports.opcua) as client:
        names = [f"{name_of(owner)}.{tag}" for owner in owners]
        results = decoded("Read", await client.send("Read", reading(names))).Results
        await client.send("CloseSession", b"\1")
    return {owner: result.Value.Value for owner, result in zip(owners, results, strict=True)}


def browser(ports):
    return aiohttp.ClientSession(f"http://127.0.0.1:{ports.web}", raise_for_status=True)


async def page_visitor(judge, ports):
    async with browser(ports) as http:
        for address in random.sample(_OTHER_PAGES, 4):
            oldest = time() - STALE_AFTER
            async with http.get("/api/meters") as reply:
                rows = {row["name"]: row for row in await reply.json()}
            for meter in METERS:
                for field, tag in _FIELDS.items():
                    if (shown := rows[name_of(meter)][field])["quality"] == "Good":
                        judge.good_value("page values", meter, tag, shown["value"], oldest, time())
            await asyncio.sleep(1)
            async with http.get(address.format(random.choice(METERS))) as reply:
                await reply.read()
            judge.counts["other pages"] += 1


async def trend_reader(judge, ports):
    meter, span = random.choice(METERS), random.choice((30, 600, 3600))
    async with (
        browser(ports) as http,
        http.get(f"/api/trend?meter={name_of(meter)}&span={span}&step={span / 60}") as reply,
    ):
        trend = await reply.json()
    for place, start in enumerate(trend["time"]):
        if trend["quality"][place] == "Good":
            first, last = start - _HELD_FOR, start + trend["step"] + STALE_AFTER
            for field in ("mass_flow", "mass_flow_lowest", "mass_flow_highest"):
                judge.good_value("trend steps", meter, "MassFlow", trend[field][place], first, last)


async def history_reader(judge, ports):
    """Ten seconds of one tag, from the files or from the open minute."""
    meter, tag = random.choice(METERS), random.choice(_IN_BLOCK)
    start = random.choice([random.uniform(min(judge.truth.start, time()), time()), time() - 10])
    details = ua.ReadRawModifiedDetails(
        IsReadModified=False,
        StartTime=datetime.fromtimestamp(start, UTC),
        EndTime=datetime.fromtimestamp(start + 10, UTC),
        NumValuesPerNode=0,
        ReturnBounds=False,
    )
    async with raw_client(ports.opcua) as client:
        answer = await client.ask(
            "HistoryRead",
            HistoryReadDetails=details,
            ReleaseContinuationPoints=False,
            NodesToRead=[ua.HistoryReadValueId(ua.NodeId(f"{name_of(meter)}.{tag}", 2))],
        )
        await client.send("CloseSession", b"\1")
    (result,) = answer.Results
    for value in getattr(result.HistoryData, "DataValues", None) or ():
        if value.StatusCode.is_good():
            # After a stall, the value that still holds is stamped with the stall's end.
            stamp = value.SourceTimestamp.timestamp()
            first, last = stamp - STALE_AFTER, stamp + STALE_AFTER
            judge.good_value("history values", meter, tag, value.Value.Value, first, last)
