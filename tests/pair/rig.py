"""Two real gateways on one simulated line, and a client on each that records all it reads."""

import asyncio
import math
import os
import shutil
import signal
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

from asyncua import ua
from click.testing import CliRunner

from gateway.cli.main import main
from gateway.config.site import load_site
from gateway.control.client import ask
from gateway.control.protocol import PairAction
from gateway.core.errors import RunError
from gateway.opcua.access.files import Folders
from gateway.opcua.access.users import Users
from gateway.pair.status import WELL
from gateway.sim.site import SimulatedSite
from tests.pair.etcd_cluster import EtcdCluster, Link
from tests.support.opcua import cut, new_client, node_id, trust
from tests.support.ports import free_port
from tests.support.waiting import until

KG_PER_SECOND = 10.0
LOGIN = "loader", "a long password"
SITE = """\
buses:
  skid:
    {connection}
    poll_every: {poll_every}
    devices:
      FT:
        unit_id: 1
        points:
          flow: {{register: 30001, type: float32, byte_order: ABCD, unit: m3/h}}
          total: {{register: 30003, type: uint32, byte_order: ABCD, unit: L}}
meters:
  RATE:
    volume_flow: FT.flow
    density: 1000 kg/m3
    max_flow: 50 m3/h
    frozen_after: never
  COUNT: {{volume_counter: FT.total, density: 1000 kg/m3, max_flow: 50 m3/h}}
balances:
  BOTH: {{in: [RATE], out: [COUNT]}}
"""
_TAGS = (
    *("Gateway.Role", "RATE.MassFlow", "RATE.MassTotal", "RATE.UnmeasuredTime"),
    *("COUNT.MassTotal", "RATE.PreviousBatch.Number"),
)
NEVER_FALL = "RATE.MassTotal", "COUNT.MassTotal", "RATE.PreviousBatch.Number"


class Reading(NamedTuple):
    member: str
    asked_at: float
    answered_at: float
    values: dict[str, object]
    """By tag, without those that were Bad."""
    counted_to: float
    """The true time of RATE.MassTotal."""
    is_good: bool
    """Whether both RATE.MassFlow and RATE.MassTotal were."""


async def is_whole(state_dir):
    with suppress(RunError):
        return WELL in await asyncio.to_thread(ask, state_dir, PairAction(action="status"))
    return False


class Member:
    def __init__(self, name, folder, environment):
        self.name, self.folder, self._environment = name, folder / name, environment
        self.folder.mkdir()
        self.config, self.state = self.folder / "plant.yaml", self.folder / "state"
        self.port, self.links, self.process = free_port(), [], None
        self.url = f"opc.tcp://127.0.0.1:{self.port}"
        self.latest = self.client = None
        self.step_clock(0.0)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def role(self):
        is_fresh = self.latest and time.monotonic() - self.latest.asked_at < 1
        return self.latest.values.get("Gateway.Role") if is_fresh else None

    def start(self, *, in_pair=True):
        self.latest = None
        command = [sys.executable, "-m", "tests.pair.launch", self.folder / "clock"]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "run", self.config, *(["--member", self.name] if in_pair else [])],
                stdout=log,
                stderr=log,
                env=os.environ | self._environment,
                cwd=Path(__file__).parents[2],
            )

    def send(self, number):
        self.process.send_signal(number)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.latest = None

    async def stop(self):
        self.send(signal.SIGTERM)
        await until(lambda: self.process.poll() is not None)
        self.latest = None
        assert self.process.returncode == 0, self.log

    def cut(self, is_cut):
        for link in self.links:
            link.is_cut = is_cut

    def lose_disk(self):
        shutil.rmtree(self.state)

    def step_clock(self, error):
        self.clock_error = error
        (self.folder / "clock").write_text(str(error))
        if self.process and self.process.poll() is None:
            self.send(signal.SIGUSR1)

    async def command(self, *arguments):
        """Return the exit status, and all that it printed."""
        words = [*arguments, "--config", str(self.config)]
        done = await asyncio.to_thread(CliRunner().invoke, main, words, catch_exceptions=False)
        return done.exit_code, done.output

    async def read(self, node):
        await until(lambda: self.latest and self.client)
        node = self.client.get_node(node_id(node) if isinstance(node, str) else node)
        return await node.read_data_value(raise_on_bad_status=False)

    async def problem(self):
        with suppress(OSError, ua.UaError):
            return (await self.read("Gateway.PairProblem")).Value.Value
        return "not connected"

    async def end_batch(self, label):
        meter = self.client.get_node(node_id("RATE"))
        return await meter.call_method(node_id("RATE.EndBatch"), label)

    def rows(self, query):
        with closing(sqlite3.connect(f"file:{self.state}/totals.db?mode=ro", uri=True)) as database:
            return database.execute(query).fetchall()

    def audit(self, event):
        return [row[0] for row in self.rows(f"SELECT detail FROM audit WHERE event = '{event}'")]


class Pair(AsyncExitStack):
    """Nothing is started but etcd and the line."""

    def __init__(self, folder, *, bus="tcp", poll_every="250 ms", environment=(), **etcd):
        super().__init__()
        self._folder, self._bus, self._poll_every = folder, bus, poll_every
        self.etcd = EtcdCluster(folder / "etcd", **etcd)
        self.a, self.b = self.members = [Member(n, folder, dict(environment)) for n in "ab"]
        self.readings = []

    async def __aenter__(self):
        try:
            await self.enter_async_context(self.etcd)
            await self._start_line()
            for member in self.members:
                self.callback(member.kill)
                for node in self.etcd.nodes:
                    member.links.append(await self.enter_async_context(Link(node.client_port)))
                self.write_config(member)
                self.callback(asyncio.create_task(self._keep_reading(member)).cancel)
            self.trust_on(self.a)
        except BaseException:
            await self.aclose()
            raise
        return self

    def trust_on(self, member):
        trust(member.state)
        Users(Folders.within(member.state)).add(*LOGIN)

    def write_config(self, member, *, in_pair=True, edit=lambda text: text):
        text = SITE.format(connection=self._connection, poll_every=self._poll_every)
        text += f"opcua: {{listen: '127.0.0.1:{member.port}'}}\n"
        if in_pair:
            nodes = ", ".join(f"'127.0.0.1:{link.port}'" for link in member.links)
            text += f"pair:\n  name: nh3\n  etcd: [{nodes}]\n"
            text += f"  members:\n    a: {self.a.url}\n    b: {self.b.url}\n"
            if tls := self.etcd.tls:
                text += "  tls:\n" + "".join(f"    {k}: {v}\n" for k, v in tls._asdict().items())
        member.config.write_text(edit(text))

    async def start(self):
        for member in self.members:
            member.start()
        return await self.settled()

    async def settled(self, timeout=150):
        """Return the active member and the standby, once each could do without the other."""

        async def roles():
            active, standby = sorted(self.members, key=lambda member: member.role != "active")
            if (active.role, standby.role) == ("active", "standby") and active.latest.is_good:
                problems = [await member.problem() for member in (active, standby)]
                # A problem is not reported in the first seconds of a role, so ask.
                if not any(problems) and await is_whole(active.state):
                    return active, standby
            await asyncio.sleep(0.05)
            return None

        try:
            return await until(roles, timeout)
        except TimeoutError:
            logs = "\n".join(f"--- {m.name}\n{m.log[-3000:]}" for m in self.members)
            raise AssertionError(f"The pair did not settle.\n{logs}") from None

    async def good_from(self, member):
        """Wait for Good values, and return how long that took."""
        since = time.monotonic()

        def found():
            latest = member.latest
            return latest and latest.asked_at > since and latest.is_good and latest

        return (await until(found)).answered_at - since

    def first_fall(self):
        """Two readings, of which the later one was asked for after the earlier one was given."""
        answered = sorted(self.readings, key=lambda reading: reading.answered_at)
        for tag in NEVER_FALL:
            highest, place = None, 0
            for later in sorted(self.readings, key=lambda reading: reading.asked_at):
                while answered[place].answered_at < later.asked_at:
                    earlier, place = answered[place], place + 1
                    if earlier.values.get(tag, -1) > (highest.values[tag] if highest else -1):
                        highest = earlier
                if highest and later.values.get(tag, math.inf) < highest.values[tag]:
                    return tag, highest, later
        return None

    async def unexplained_seconds(self):
        """Since the first Good reading: the time that is neither in the total nor in a gap."""
        active = next(member for member in self.members if member.role == "active")
        # Only a total that has just risen is stamped with the time that it was counted to.
        for _ in range(2):
            before = active.latest.values.get("RATE.MassTotal", 0)
            await until(lambda b=before: active.latest.values.get("RATE.MassTotal", 0) > b + 2)
        first = next(r for r in self.readings if r.is_good and r.values["RATE.MassTotal"] > 5)
        last = active.latest
        mass, gaps = (
            last.values[tag] - first.values[tag]
            for tag in ("RATE.MassTotal", "RATE.UnmeasuredTime")
        )
        return last.counted_to - first.counted_to - mass / KG_PER_SECOND - gaps

    def seconds_allowed(self, takeovers):
        """Each takeover measures its gap between two clocks, to within the time of a few messages.

        On a busy host those are slow, as the clients' reads show.
        """
        reads = [reading.answered_at - reading.asked_at for reading in self.readings]
        return takeovers * (0.05 + 2 * statistics.quantiles(reads, n=10)[-1])

    def set_counter_running(self, runs):
        """Return what it shows, in litres."""
        self._counter_runs = runs
        return self._litres

    async def _start_line(self):
        plan = self._folder / "line.yaml"
        plan.write_text(SITE.format(connection=f"{self._bus}: 192.0.2.1", poll_every="1 s"))
        self.line = SimulatedSite(load_site(plan), self._folder / "line.simulated.yaml")
        await self.enter_async_context(self.line)
        self._connection = f"{self._bus}: {self.line.connections['skid'][self._bus]}"
        self.line.set("FT.flow", KG_PER_SECOND * 3.6)
        self._litres, self._counter_runs = 1000, True
        self.callback(asyncio.create_task(self._count()).cancel)

    async def _count(self):
        """It stands until it has been read, so that the first reading is known."""
        self.litres_at_first_poll = self._litres
        while True:
            is_read = self.line.devices["FT"].functions_asked.total() > 1
            self._litres += self._counter_runs and is_read
            self.line.set("FT.total", self._litres / 1000)
            await asyncio.sleep(1 / KG_PER_SECOND)

    async def _keep_reading(self, member):
        while True:
            client = None
            try:
                client = new_client(member.url, member.state, login=LOGIN)
                await client.connect()
                member.client, nodes = client, [client.get_node(node_id(tag)) for tag in _TAGS]
                while True:
                    await self._read_once(member, nodes)
                    await asyncio.sleep(0.1)
            except (OSError, ua.UaError, ValueError):
                await asyncio.sleep(0.2)
            finally:
                member.client = None
                if client:
                    cut(client)

    async def _read_once(self, member, nodes):
        asked_at = time.monotonic()
        found = dict(zip(_TAGS, await member.client.read_attributes(nodes), strict=True))
        values = {tag: v.Value.Value for tag, v in found.items() if not v.StatusCode.is_bad()}
        stamp = found["RATE.MassTotal"].SourceTimestamp
        member.latest = Reading(
            member.name,
            asked_at,
            time.monotonic(),
            values,
            stamp.timestamp() - member.clock_error if stamp else 0.0,
            all(found[tag].StatusCode.is_good() for tag in ("RATE.MassFlow", "RATE.MassTotal")),
        )
        self.readings.append(member.latest)
