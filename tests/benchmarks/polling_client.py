"""Read and Browse, against node-opcua's server: `python -m tests.benchmarks.polling_client`.

Both gateways poll their meters throughout, and take turns on a core of their own. The client
encrypts, sends prebuilt requests, and decodes answers only while the clock stands.
"""

import argparse
import asyncio
import gc
import json
import logging
import os
import sys
import time
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from statistics import median
from subprocess import PIPE
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
import uvloop
from asyncua import ua

from tests.benchmarks.measure import GATEWAYS, HERE, give_own_core, write_files
from tests.benchmarks.workload import TAGS, Workload
from tests.support.daemon import started
from tests.support.opcua import cut, new_client, trust
from tests.support.raw_client import (
    browsing,
    decoded,
    next_pages,
    paths_to_flows,
    reading,
    send_through,
    status_of,
)
from tests.support.waiting import until

WARM_UP = 25
NODES_IN_A_REQUEST = 1000


class Job(NamedTuple):
    service: str
    requests: list[bytes]
    operations: int = 1
    """What its time is divided by."""
    times: int = 1
    pause: float = 0.0
    """Before each time, so that the times fall on different moments of a poll period."""


class Gateway:
    def __init__(self, name, process, field, client):
        self.name = name
        self.process, self.field, self.client = psutil.Process(process.pid), field, client
        self._paged = set()

    def cpu_time(self):
        """psutil counts in steps of 10 ms."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    async def exchange(self, service, request, *, decode):
        """Return the seconds waited and the results. A Browse is followed to its last page."""
        began = time.perf_counter()
        answer = await send_through(self.client, service, request)
        waited = time.perf_counter() - began
        assert status_of(answer) == "Good", status_of(answer)
        results = decoded(service, answer).Results if decode else []
        assert all(result.StatusCode.is_good() for result in results)
        if points := [*filter(None, (getattr(r, "ContinuationPoint", None) for r in results))]:
            self._paged.add(request)
            rest = next_pages(points)
            more_waited, more = await self.exchange("BrowseNext", rest, decode=True)
            return waited + more_waited, results + more
        return waited, results

    async def has_numbers(self, request):
        values = decoded("Read", await send_through(self.client, "Read", request)).Results
        return all(value.StatusCode.is_good() and value.Value.Value for value in values)

    async def run(self, job):
        """Seconds for each operation: those waited, and the gateway's CPU time meanwhile."""
        waited = cpu = 0.0
        for _ in range(job.times):
            await asyncio.sleep(job.pause)
            cpu -= self.cpu_time()
            for request in job.requests:
                is_paged = request in self._paged
                waited += (await self.exchange(job.service, request, decode=is_paged))[0]
            cpu += self.cpu_time()
        return waited / job.times / job.operations, cpu / job.times / job.operations

    async def walk(self):
        """The requests that browse each node of the plant once, and the nodes' ids."""
        requests, nodes, level = [], [], [ua.NodeId(ua.ObjectIds.ObjectsFolder)]
        while level:
            nodes += level
            found = []
            for first in range(0, len(level), NODES_IN_A_REQUEST):
                requests.append(browsing(level[first : first + NODES_IN_A_REQUEST]))
                _, results = await self.exchange("Browse", requests[-1], decode=True)
                found += [link.NodeId for result in results for link in result.References]
            level = [node for node in found if node.NamespaceIndex == 2]
        return requests, nodes


async def jobs_for(gateway, workload):
    tags = [f"{meter}.{tag}" for meter in workload.names for tag in TAGS]
    whole = reading(tags)
    try:
        await until(partial(gateway.has_numbers, whole), timeout=60)
    except TimeoutError:
        raise RuntimeError(
            f"{gateway.name} has tags that are not Good. Is the host too busy?"
        ) from None
    requests, nodes = await gateway.walk()
    assert {*tags} <= {node.Identifier for node in nodes}
    print(f"The plant has {len(nodes):,} nodes in {gateway.name}.")
    parts = [reading(tags[first : first + 500]) for first in range(0, len(tags), 500)]
    some = [browsing([node]) for node in nodes[2 :: max(len(nodes) // 300, 1)]]
    repeats = max(50_000 // len(nodes), 1)
    types, paths = reading(tags[:1000], ua.AttributeIds.DataType), workload.names[-100:]
    translate = Job("TranslateBrowsePathsToNodeIds", [paths_to_flows(paths)], len(paths))
    await gateway.exchange("Read", types, decode=True)
    await gateway.exchange(translate.service, *translate.requests, decode=True)
    return {
        f"A Read of {len(tags):,} tags": Job("Read", [whole], times=3, pause=0.3),
        "The same tags, 500 to a request": Job("Read", parts, times=3, pause=0.3),
        "A Read of one tag": Job("Read", [reading(tags[:1])] * 300, 300),
        "A browse of the whole plant, for each node": Job("Browse", requests, len(nodes), repeats),
        "A Browse of one node": Job("Browse", some, len(some)),
        "A Read of data types, for each tag": Job("Read", [types], len(tags[:1000])),
        "A browse path to a meter's tag, for each": translate,
    }


async def start(stack, name, workload):
    folder = Path(stack.enter_context(TemporaryDirectory()))
    command = sys.executable, "-m", "tests.benchmarks.field", str(len(workload.buses))
    field = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
    stack.push_async_callback(field.wait)
    stack.callback(field.kill)
    write_files(folder, workload, json.loads(await field.stdout.readline()), 0)
    (folder / "state").mkdir(mode=0o700)
    trust(folder / "state")
    modules = str(HERE.parent / "interop" / "node_modules")
    daemon = await stack.enter_async_context(
        started(*GATEWAYS[name](folder), log_path=folder / "log", NODE_PATH=modules)
    )
    url = f"opc.tcp://127.0.0.1:{json.loads((folder / 'plan.json').read_text())['port']}"
    endpoints = None
    while not endpoints:
        assert daemon.process.returncode is None, daemon.log
        await asyncio.sleep(0.5)
        with suppress(OSError):
            endpoints = await new_client(url).connect_and_get_server_endpoints()
    client = new_client(url, folder, server=endpoints[0].ServerCertificate)
    await client.connect()
    stack.callback(cut, client)
    return Gateway(name, daemon.process, field, client)


def shown(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


async def main(meters, rounds, period_ms):
    workload = Workload(meters=meters, period_ms=period_ms, encrypted=True)
    cores = os.sched_getaffinity(0)
    async with AsyncExitStack() as stack:
        gateways = [await start(stack, name, workload) for name in ("rhogate", "node")]
        everybody = [psutil.Process(), *(p for g in gateways for p in (g.process, g.field))]
        warm_at = time.monotonic() + WARM_UP
        jobs = [await jobs_for(gateway, workload) for gateway in gateways]
        await asyncio.sleep(warm_at - time.monotonic())
        figures = {(what, gateway): [] for what in jobs[0] for gateway in gateways}
        all_good = True
        # The first round only warms them up.
        for _ in range(1 + rounds):
            for gateway, its_jobs in zip(gateways, jobs, strict=True):
                os.sched_setaffinity(0, cores)
                give_own_core(gateway.process, [p for p in everybody if p is not gateway.process])
                for what, job in its_jobs.items():
                    figures[what, gateway].append(await gateway.run(job))
                all_good &= await gateway.has_numbers(*next(iter(its_jobs.values())).requests)
    print("\n| Request | rhogate | node-opcua | Times as fast | rhogate's CPU | node-opcua's CPU |")
    print("|---|--:|--:|--:|--:|--:|")
    for what in jobs[0]:
        (ours, our_cpu), (theirs, their_cpu) = (
            zip(*figures[what, gateway][1:], strict=True) for gateway in gateways
        )
        ratio = median(other / own for own, other in zip(ours, theirs, strict=True))
        cells = [shown(median(each)) for each in (ours, theirs, our_cpu, their_cpu)]
        print("|", " | ".join([what, *cells[:2], f"{ratio:.1f}", *cells[2:]]), "|")
    if not all_good:
        sys.exit("Some tags were not Good after a turn. The host may be too busy for the polling.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meters", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--period-ms", type=int, default=1000, help="of the polling")
    # The client's collector would add to the times.
    gc.disable()
    logging.disable(logging.WARNING)
    uvloop.run(main(**vars(parser.parse_args())))
