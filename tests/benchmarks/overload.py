"""Does the polling go on under busy clients? `python -m tests.benchmarks.overload [LOAD ...]`.

It exits with 1 if a poll or a meter-second is lost, or if a quiet client waits for a second.
"""

import argparse
import asyncio
import itertools
import json
import signal
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import NamedTuple
from zoneinfo import ZoneInfo

import aiohttp
import psutil
import uvloop
from asyncua import ua

from gateway.core.totals.calendar import Calendar
from tests.benchmarks.measure import give_own_core
from tests.benchmarks.old_folders import balances_of, copy_to_all_meters, count_one_meter
from tests.benchmarks.workload import TAGS, Workload
from tests.modbus.server.serving import connected, framed, read_request
from tests.support.daemon import Daemon, running
from tests.support.ports import free_port
from tests.support.raw_client import (
    decoded,
    monitoring_of,
    parameters,
    raw_client,
    reading,
    status_of,
)
from tests.support.waiting import until

WORKLOAD = Workload(page=True)
NAMES = [f"{meter}.{tag}" for meter in WORKLOAD.names for tag in TAGS]
# A gap is booked at the next reading, and shown after the next save.
_SETTLING = 3


class Gateway(NamedTuple):
    daemon: Daemon
    config: Path
    port: int
    web_port: int
    modbus_port: int | None


async def subscribing(gateway, done):
    items = monitoring_of(NAMES)

    async def keep_publishing(client):
        while True:
            done[f"Publish {status_of(await client.publish())}"] += 1

    async def one():
        async with raw_client(gateway.port) as client:
            subscription = await client.subscribe()
            created = await client.send("CreateMonitoredItems", subscription + items)
            done[f"Subscribe {status_of(created)}"] += 1
            await asyncio.gather(*(keep_publishing(client) for _ in range(3)))

    await asyncio.gather(*(one() for _ in range(30)))


async def reading_much(gateway, done):
    request = reading(NAMES)
    # Four times the same list. Building it anew would hold the quiet client up.
    request = request[:12] + (4 * len(NAMES)).to_bytes(4, "little") + request[16:] * 4

    async def one():
        async with raw_client(gateway.port) as client:
            while True:
                done[f"Read {status_of(await client.send('Read', request, timeout=20))}"] += 1

    await asyncio.gather(*(one() for _ in range(40)))


async def browsing(gateway, done):
    """Every meter has the same nodes, so only the first one's answers are decoded."""

    def wanted(keys):
        nodes = [
            ua.BrowseDescription(ua.NodeId(key, 2), ua.BrowseDirection.Forward, ResultMask=63)
            for key in keys
        ]
        return parameters("Browse", NodesToBrowse=nodes)

    async def walk(client, level):
        if not level:
            return []
        results = decoded("Browse", await client.send("Browse", wanted(level))).Results
        found = [link.NodeId for result in results for link in result.References]
        return level + await walk(client, [n.Identifier for n in found if n.NamespaceIndex == 2])

    async with raw_client(gateway.port) as client:
        meter, device = WORKLOAD.names[0], f"Devices.{WORKLOAD.names[0]}"
        keys = await walk(client, [meter, f"{device}-FT", f"{device}-TT"])
        for some in itertools.cycle(WORKLOAD.buses):
            nodes = ["Meters", "Devices"]
            nodes += [key.replace(meter, name, 1) for name in some for key in keys]
            done[f"Nodes {status_of(await client.send('Browse', wanted(nodes)))}"] += len(nodes)


async def reloading(gateway, done):
    text, draft = gateway.config.read_text(), gateway.config.with_suffix(".draft")
    for number in itertools.count(51):
        draft.write_text(text.replace("max_flow: 50", f"max_flow: {number}", 1))
        draft.replace(gateway.config)
        gateway.daemon.process.send_signal(signal.SIGHUP)
        await asyncio.sleep(1)
        done["Reloads"] = gateway.daemon.log.count("Reloaded")


async def mastering(gateway, done, *, at_once):
    """Ten masters read every block each second. Each waits for a reply before it asks again."""
    end, step = 16 * WORKLOAD.meters, 16 * at_once
    requests = [
        framed(read_request(first, min(step, end - first))) for first in range(0, end, step)
    ]

    async def one():
        async with connected(gateway.modbus_port) as master:
            while True:
                began = time.monotonic()
                for request in requests:
                    master.writer.write(request)
                    reply = await master.reader.readexactly(9 + 2 * request[-1])
                    done["Good blocks"] += reply[9 + 25 :: 32].count(0)
                done["Scans"] += 1
                await asyncio.sleep(began + 1 - time.monotonic())

    await asyncio.gather(*(one() for _ in range(10)))


async def reporting(gateway, done):
    """The monthly report of every meter and balance, from the status page."""
    address = f"http://127.0.0.1:{gateway.web_port}/report?month=2026-01"
    while True:
        began = time.monotonic()
        async with aiohttp.request("GET", address, raise_for_status=True) as response:
            await response.read()
        done["Reports"] += 1
        done["Slowest, ms"] = max(done["Slowest, ms"], round(1000 * (time.monotonic() - began)))


@asynccontextmanager
async def gateway_with_a_month():
    with TemporaryDirectory() as state:
        site = SimpleNamespace(state_dir=Path(state), calendar=Calendar(ZoneInfo("Asia/Shanghai")))
        await count_one_meter(site)
        copy_to_all_meters(site, WORKLOAD.names)
        more = f"{balances_of(WORKLOAD.names)}periods: {{timezone: Asia/Shanghai}}\n"
        async with polling_gateway(more=more, state=state) as gateway:
            yield gateway


MODBUS_LOADS = {f"modbus-{n}": partial(mastering, at_once=n) for n in (1, 7)}
LOADS = MODBUS_LOADS | {
    "subscribe": subscribing,
    "read": reading_much,
    "browse": browsing,
    "reload": reloading,
    "report": reporting,
}


@asynccontextmanager
async def polling_gateway(modbus_port=None, more="", state="state"):
    async with AsyncExitStack() as stack:
        config = Path(stack.enter_context(TemporaryDirectory())) / "plant.yaml"
        command = sys.executable, "-m", "tests.benchmarks.field", str(len(WORKLOAD.buses))
        field = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
        stack.push_async_callback(field.wait)
        stack.callback(field.kill)
        ports = free_port(), free_port()
        text = WORKLOAD.yaml(json.loads(await field.stdout.readline()), *ports)
        if modbus_port:
            blocks = json.dumps({name: 16 * n for n, name in enumerate(WORKLOAD.names)})
            text += f"modbus_server: {{listen: 127.0.0.1:{modbus_port}, meters: {blocks}}}\n"
        config.write_text(text.replace("state_dir: state", f"state_dir: {state}") + more)
        daemon = await stack.enter_async_context(running(config))
        this_process = psutil.Process()
        stack.callback(this_process.cpu_affinity, this_process.cpu_affinity())
        give_own_core(daemon.process, [field, this_process])
        yield Gateway(daemon, config, *ports, modbus_port)


async def losses(gateway, client):
    """So far: the polls that were skipped or failed, and the meter-seconds unmeasured."""
    await asyncio.sleep(_SETTLING)
    async with aiohttp.request("GET", f"http://127.0.0.1:{gateway.web_port}/metrics") as response:
        lines = (await response.text()).splitlines()

    def total(metric):
        return sum(float(line.split()[-1]) for line in lines if line.startswith(metric))

    polls = total("rhogate_bus_skipped_cycles_total") * 2 * len(WORKLOAD.buses[0])
    request = reading(f"{meter}.UnmeasuredTime" for meter in WORKLOAD.names)
    gaps = decoded("Read", await client.send("Read", request)).Results
    return polls + total("rhogate_device_errors_total"), sum(gap.Value.Value for gap in gaps)


async def slowest_read(client, seconds):
    request, slowest, end = reading(NAMES[:1]), 0.0, time.monotonic() + seconds
    while (asked := time.monotonic()) < end:
        decoded("Read", await client.send("Read", request))
        slowest = max(slowest, time.monotonic() - asked)
        await asyncio.sleep(0.1)
    return slowest


def cpu_seconds(gateway):
    """Of the gateway, and of every other process than this benchmark's."""
    ours = [psutil.Process(), *psutil.Process().children(recursive=True)]
    host = psutil.cpu_times()
    others = host.user + host.nice + host.system - sum(sum(p.cpu_times()[:4]) for p in ours)
    return sum(psutil.Process(gateway.daemon.process.pid).cpu_times()[:2]), others


async def run(name, seconds):
    modbus_port = free_port() if name in MODBUS_LOADS else None
    started = gateway_with_a_month() if name == "report" else polling_gateway(modbus_port)
    async with started as gateway, raw_client(gateway.port) as quiet:
        await until(lambda: gateway.daemon.log.count("mass flow is Good") >= WORKLOAD.meters)
        before = *await losses(gateway, quiet), *cpu_seconds(gateway)
        done = Counter()
        load = asyncio.create_task(LOADS[name](gateway, done))
        slowest = await slowest_read(quiet, seconds)
        cpu = cpu_seconds(gateway)
        if load.done():
            load.result()
        load.cancel()
        after = *await losses(gateway, quiet), *cpu
        said = "yes" if "is overloaded" in gateway.daemon.log else "no"
    polls, unmeasured, own, others = (b - a for a, b in zip(before, after, strict=True))
    served = ", ".join(f"{what}: {count:,}" for what, count in done.items())
    print(
        f"| {name} | {polls:.0f} | {unmeasured:g} | {slowest:.2f} | {said} "
        f"| {own / seconds:.0%} | {max(others, 0) / seconds:.0%} | {served} |",
        flush=True,
    )
    return polls == unmeasured == 0 and slowest < 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", help=f"of {', '.join(LOADS)}; all by default")
    parser.add_argument("--seconds", type=int, default=12)
    asked = parser.parse_args()
    if unknown := set(asked.loads) - set(LOADS):
        parser.error(f"no such load: {', '.join(unknown)}")
    print(
        "| Load | Polls lost | Meter-seconds unmeasured | Slowest quiet Read, s | Says overloaded "
        "| Gateway's CPU | Other programs' CPU | Served |\n|---|--:|--:|--:|---|--:|--:|---|"
    )
    passed = [uvloop.run(run(name, asked.seconds)) for name in asked.loads or LOADS]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
