"""Commands, page requests and Modbus reads, on mixed sites of several sizes.

`python -m tests.benchmarks.sites`. Everything runs as a user would run it, on loopback.
"""

import asyncio
import os
import resource
import signal
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import click
import psutil

from tests.benchmarks.mixed_site import MixedSite
from tests.modbus.server.serving import connected, framed, read_request
from tests.support.daemon import rhogate
from tests.support.ports import free_port

OFFLINE = {
    "--help": "--help",
    "init": "init new",
    "density": "density ammonia --temperature 20degC",
    "check": "check plant.yaml",
    "check --details": "check plant.yaml --details",
    "tags": "tags plant.yaml",
}
BESIDE_THE_SIMULATOR = {"probe --config": "probe --config run.yaml --device FT-0"}
BESIDE_THE_GATEWAY = {
    "trust list": "trust list --config run.yaml",
    "user list": "user list --config run.yaml",
    "dcs certificate": "dcs certificate --config run.yaml",
    # This site has no pair, which the command finds out last.
    "pair status": "pair status --config run.yaml",
}
REQUESTS = (
    "/",
    "/healthz",
    "/api/status",
    "/api/list/meters",
    "/api/list/meters?filter=line+7",
    "/api/list/balances",
    "/api/list/buses",
    "/api/list/devices",
    "/api/list/devices?filter=offline",
    "/api/meter?meter=FQ-0",
    "/api/curve?meter=FQ-0",
    "/api/clients",
    "/api/masters",
    "/api/buses",
    "/api/devices",
    "/api/meters",
    "/metrics",
)
MASTERS = 10
# A long answer is shared for this long, so each is timed on its own after that.
_SHARED_FOR = 0.5
_GIVE_UP_AFTER = 900


class Trial:
    """One site. `cells` gets a text for each row of each table."""

    def __init__(self, site, folder):
        self.site, self.folder = site, folder
        self.cells = defaultdict(dict)
        self.web_port, self.modbus_port = free_port(), free_port()
        text = site.yaml(free_port(), self.web_port, self.modbus_port)
        (folder / "plant.yaml").write_text(text)
        self.config = folder / "run.yaml"

    async def run(self):
        await self.commands(OFFLINE)
        async with self.simulator():
            await self.commands(BESIDE_THE_SIMULATOR)
            page = aiohttp.ClientSession(f"http://127.0.0.1:{self.web_port}")
            async with page as self.page, self.gateway() as daemon:
                await self.commands(BESIDE_THE_GATEWAY)
                async with self.watched("polling alone"):
                    await asyncio.sleep(3)
                async with self.watched("the requests above"):
                    await self.requests()
                async with self.watched("the masters"):
                    await self.masters()
                async with self.watched("a reload"):
                    await self.reload(daemon)
                async with page.get("/api/status") as answer:
                    good = (await answer.json())["meters"]["Good"]
                self.cells["Gateway"]["Good meters at the end"] = f"{good:,}"

    def note(self, name, began, cpu):
        self.cells["Command, s (CPU)"][name] = f"{time.monotonic() - began:.2f} ({cpu:.2f})"

    async def commands(self, commands):
        for name, arguments in commands.items():
            began, cpu_before = time.monotonic(), _cpu_of_ended_children()
            done = await asyncio.to_thread(
                subprocess.run,
                [sys.executable, "-m", "gateway", *arguments.split()],
                cwd=self.folder,
                capture_output=True,
            )
            assert not done.returncode or b'has no "pair:"' in done.stderr, done.stderr
            self.note(f"`{name}`", began, _cpu_of_ended_children() - cpu_before)

    @asynccontextmanager
    async def simulator(self):
        options = ["--output", self.config, "--first-port", "0"]
        options += ["--fault", "late", "--fault-rate", "0.1%"]
        options += [f"--silent={device}" for device in self.site.dead_devices]
        began, log = time.monotonic(), self.folder / "simulate.log"
        async with rhogate("simulate", self.folder / "plant.yaml", *options, log_path=log) as field:
            await _logged(field, "In another terminal")
            self.note("`simulate`, until it serves", began, _cpu(field))
            yield

    @asynccontextmanager
    async def gateway(self):
        began, log = time.monotonic(), self.folder / "run.log"
        async with rhogate("run", self.config, log_path=log, MALLOC_ARENA_MAX="1") as daemon:
            await _logged(daemon, "mass flow is Good")
            self.note("`run`, until the first Good", began, _cpu(daemon))
            yield daemon
            memory = psutil.Process(daemon.process.pid).memory_info().rss
            self.cells["Gateway"]["Memory at the end, MiB"] = f"{memory / 2**20:.0f}"
            began, cpu_before = time.monotonic(), _cpu(daemon) + _cpu_of_ended_children()
            daemon.process.terminate()
            assert await daemon.process.wait() == 0, daemon.log
            self.note("A stop", began, _cpu_of_ended_children() - cpu_before)

    async def reload(self, daemon):
        self.config.write_text(self.config.read_text().replace("Line 0", "The first line"))
        began, cpu_before = time.monotonic(), _cpu(daemon)
        daemon.process.send_signal(signal.SIGHUP)
        await _logged(daemon, "Reloaded")
        ended = time.monotonic()
        await asyncio.sleep(0.3)  # Its child's CPU counts only once that has gone.
        self.note("A reload", began + time.monotonic() - ended, _cpu(daemon) - cpu_before)

    async def get(self, address):
        """How long it took, in seconds."""
        began = time.monotonic()
        async with self.page.get(address) as response:
            await response.read()
        # On a busy host the health check may well say that the polling has stalled.
        assert response.ok or address == "/healthz", response
        return time.monotonic() - began

    async def requests(self):
        rounds = []
        for _ in range(3):
            rounds.append([await self.get(address) for address in REQUESTS])
            await asyncio.sleep(_SHARED_FOR)
        for address, *times in zip(REQUESTS, *rounds, strict=True):
            self.cells["Request, ms"][f"`{address}`"] = f"{1000 * statistics.median(times):.1f}"

    async def masters(self):
        """Each reads every block once, and waits for a reply before it asks again."""
        end = 16 * len(self.site.blocks)

        async def scan(step):
            async with connected(self.modbus_port) as master:
                for first in range(0, end, step):
                    count = min(step, end - first)
                    master.writer.write(framed(read_request(first, count)))
                    await master.reader.readexactly(9 + 2 * count)

        for blocks, name in ((1, "one block"), (7, "seven blocks")):
            began = time.monotonic()
            await asyncio.gather(*(scan(16 * blocks) for _ in range(MASTERS)))
            row = f"Ten Modbus masters read all, {name} to a request"
            self.cells["Request, ms"][row] = f"{1000 * (time.monotonic() - began):.1f}"

    @asynccontextmanager
    async def watched(self, what):
        """The health check waits for the same event loop as the polling does."""
        waits, done = [], asyncio.Event()

        async def watch():
            while not (waits and done.is_set()):
                waits.append(await self.get("/healthz"))
                await asyncio.sleep(0.01)

        async with asyncio.TaskGroup() as group:
            group.create_task(watch())
            yield
            done.set()
        self.cells["Gateway"][f"Longest stall during {what}, ms"] = f"{1000 * max(waits):.0f}"


async def _logged(daemon, text):
    while text not in daemon.log:
        assert daemon.process.returncode is None, daemon.log
        await asyncio.sleep(0.02)


def _cpu(daemon):
    return sum(psutil.Process(daemon.process.pid).cpu_times()[:4])


def _cpu_of_ended_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _print_tables(trials):
    heads = [f"{trial.site.meters:,} meter{'s' * (trial.site.meters > 1)}" for trial in trials]
    for title, rows in trials[0].cells.items():
        print(f"\n| {title} | {' | '.join(heads)} |\n|---|{'--:|' * len(heads)}")
        for row in rows:
            print(f"| {row} | {' | '.join(t.cells[title].get(row, '') for t in trials)} |")
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}")


@click.command()
@click.argument("sizes", type=int, nargs=-1)
@click.option("--updates", default=1000, help="The most meters to read in a second.")
def sites(sizes, updates):
    """SIZES are numbers of meters: 1, 1000 and 10000 by default."""
    # The commands run in the site's folder.
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])
    trials = []
    try:
        for meters in sizes or (1, 1000, 10_000):
            with TemporaryDirectory() as folder:
                trials.append(Trial(MixedSite(meters, updates), Path(folder)))
                asyncio.run(asyncio.wait_for(trials[-1].run(), _GIVE_UP_AFTER))
    finally:
        _print_tables(trials)


if __name__ == "__main__":
    sites()
