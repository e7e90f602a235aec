"""No value is served past its deadline, even before the gateway's own timer has run."""

import asyncio
import json
import re
import signal
import time
from contextlib import AsyncExitStack
from functools import partial

import aiohttp
import psutil
import pytest

from gateway.common import budget
from gateway.opcua import limits
from gateway.opcua.nodes.space import AddressSpace
from gateway.sim.site import SimulatedSite
from tests.support.daemon import running
from tests.support.opcua import Rig, Subscription, read
from tests.support.ports import free_port
from tests.support.raw_client import decoded, monitoring_of, raw_client, reading
from tests.support.sites import PLANT, edited, read_site
from tests.support.waiting import until

FLOW = "FQ-101.VolumeFlow"
STALE = "BadNoCommunication"
FAST = edited(PLANT, (":502\n", ":502\n    poll_every: 100 ms\n    timeout: 100 ms\n"))


@pytest.fixture
async def rig(tmp_path):
    async with Rig(tmp_path, FAST, ageing=True).serving() as rig:
        yield rig


def stall(rig):
    """Read a flow, and then stand still until it is stale."""
    rig.flow(10)
    time.sleep(max(budget.STALL, stale_after(rig.plant.meters["FQ-101"].spec)) + 0.01)


def stale_after(spec):
    return max(wanted.stale_after for wanted in spec.inputs.values())


async def test_a_read(rig, client):
    stall(rig)
    assert (await read(client, FLOW)).StatusCode.name == STALE


@pytest.mark.parametrize("earlier_items", [0, 1, 2])
async def test_the_first_value_of_a_new_item(rig, client, earlier_items):
    subscription = await Subscription.create(client)
    for _ in range(earlier_items):
        await subscription.monitor("Gateway.Version", FLOW)
    stall(rig)
    await subscription.monitor(FLOW)
    heard = await subscription.publish()
    assert [n.Value.StatusCode.name for n in heard if n.ClientHandle == 0][earlier_items:] == [
        STALE
    ]


@pytest.mark.parametrize("items", [1, 2])
@pytest.mark.parametrize(("queue", "heard"), [(1, [STALE]), (2, ["Good", STALE])])
async def test_a_queued_good_value_is_never_the_last_word(rig, client, items, queue, heard):
    subscription = await Subscription.create(client)
    await subscription.monitor(*[FLOW] * items, queue=queue)
    await subscription.publish()
    stall(rig)
    assert [status for _, status in await subscription.values()] == heard * items


async def test_a_long_read_starts_again_after_a_stall(rig, monkeypatch):
    source_of, calls = AddressSpace.source_of, []

    def stalling(space, target):
        calls.append(target)
        if len(calls) == 1:
            rig.flow(10)
        if len(calls) == 50:
            stall(rig)
        return source_of(space, target)

    monkeypatch.setattr(limits, "TAGS_REMEMBERED", 0)
    monkeypatch.setattr(AddressSpace, "source_of", stalling)
    async with raw_client(rig.port) as client:
        results = decoded("Read", await client.send("Read", reading([FLOW] * 100))).Results
    assert {value.StatusCode.name for value in results} == {STALE}


async def test_a_slow_read_starts_again_when_a_value_goes_stale(rig, monkeypatch):
    source_of, calls = AddressSpace.source_of, []
    work = 1.5 * stale_after(rig.plant.meters["FQ-101"].spec)

    def slow(space, target):
        calls.append(target)
        if len(calls) == 1:
            rig.flow(10)
        if len(calls) <= 100:
            time.sleep(work / 100)
        return source_of(space, target)

    monkeypatch.setattr(limits, "TAGS_REMEMBERED", 0)
    monkeypatch.setattr(AddressSpace, "source_of", slow)
    async with raw_client(rig.port) as client:
        results = decoded("Read", await client.send("Read", reading([FLOW] * 100))).Results
    assert {value.StatusCode.name for value in results} == {STALE}


async def test_every_output_of_a_daemon_that_was_stopped(tmp_path):
    port, web_port = free_port(), free_port()
    text = f"{FAST}opcua: {{listen: 127.0.0.1:{port}, security: none}}\n"
    site = read_site(tmp_path, f"{text}web: {{listen: 127.0.0.1:{web_port}}}\n")
    async with AsyncExitStack() as stack:
        field = await stack.enter_async_context(SimulatedSite(site, tmp_path / "desk.yaml"))
        field.set("FT-101.flow", 10)
        field.set("TT-101.temp", 20)
        daemon = await stack.enter_async_context(running(field.copy))
        http = await stack.enter_async_context(
            aiohttp.ClientSession(f"http://127.0.0.1:{web_port}")
        )
        reader, old, new = [await stack.enter_async_context(raw_client(port)) for _ in range(3)]

        async def get(path):
            async with http.get(path) as response:
                return await response.text()

        async def flow():
            return decoded("Read", await reader.send("Read", reading([FLOW]))).Results[0]

        async def reads(number):
            return (await flow()).Value.Value == number

        async def values(client):
            data = decoded("Publish", await client.publish()).NotificationMessage.NotificationData
            return [item.Value for change in data for item in change.MonitoredItems]

        await until(partial(reads, 10))
        subscriptions = [await client.subscribe(50) for client in (old, new)]
        await old.send("CreateMonitoredItems", subscriptions[0] + monitoring_of([FLOW]))
        for number in range(11, 15):
            paths = "/api/meters", "/api/meter?meter=FQ-101", "/metrics"
            await asyncio.gather(*map(get, paths))
            daemon.process.send_signal(signal.SIGSTOP)
            await until(lambda: psutil.Process(daemon.process.pid).status() == "stopped")
            # From now on, the old number can only be a stale one.
            field.set("FT-101.flow", number)
            created = new.send("CreateMonitoredItems", subscriptions[1] + monitoring_of([FLOW]))
            asked = asyncio.gather(flow(), values(old), values(new), *map(get, paths), created)
            await asyncio.sleep(stale_after(site.meters[0]) + 0.1)
            daemon.process.send_signal(signal.SIGCONT)
            value, queued, first, meters, meter, metrics, _ = await asked
            served = [each.Value.Value for each in (value, *queued, *first)]
            rows = json.loads(meters)[0], json.loads(meter)
            served += [row["volume_flow"]["value"] for row in rows]
            served.append(float(re.search(r"volume_flow_\w+\{.*\} (.*)", metrics)[1]))
            assert number - 1 not in served, served
            await until(partial(reads, number))
