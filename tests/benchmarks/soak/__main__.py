"""`make soak`: the real daemon at ten times normal speed, under faults, churn and reloads."""

import asyncio
import logging
import multiprocessing
import random
import shutil
import signal
import sys
import traceback
from contextlib import asynccontextmanager, contextmanager, suppress
from multiprocessing.sharedctypes import RawValue
from pathlib import Path
from tempfile import mkdtemp
from time import time
from typing import NamedTuple

import aiohttp
import click
import uvloop
import yaml
from asyncua import ua

from gateway.config.site import load_site
from gateway.opcua.access.certificates import der
from tests.benchmarks.soak import readers, subscribers
from tests.benchmarks.soak.books import judge_books
from tests.benchmarks.soak.field import run_field
from tests.benchmarks.soak.judge import Judge
from tests.benchmarks.soak.resources import MOST_GROWTH, Resources
from tests.benchmarks.soak.site import OWNERS, site
from tests.benchmarks.soak.staff import Engineer, Operator
from tests.benchmarks.soak.truth import METERS, PULSES_IN_M3, Truth, kind_of
from tests.support.daemon import rhogate
from tests.support.opcua import credentials
from tests.support.ports import free_port
from tests.support.waiting import until

CHECKS = (
    *("subscribed values", "values from the DCS", "values from a backup", "subscribed balances"),
    *("subscribed totals", "passing clients' values", "Modbus values", "Modbus totals"),
    *("page values", "trend steps", "history values", "reloads", "batches ended"),
    *("saved totals", "counters", "tickets", "hours"),
    *("last OPC UA totals", "last OPC UA balances", "last Modbus totals", "last Modbus balances"),
    *MOST_GROWTH,
    *("clients served", "daemon"),
)
"""Each must have judged something."""
# What a client may meet on a slow host. It tries again.
_SLOWNESS = TimeoutError, OSError, EOFError, aiohttp.ClientConnectionError, ua.UaStatusCodeError
_PATIENCE = 300
_LEAST_SETTLING = 15
_STALLS = 0.05, 0.15, 0.3, 0.6, 1.5, 3, 6


class Ports(NamedTuple):
    opcua: int
    web: int
    modbus: int


class Soak:
    def __init__(self, folder, seconds):
        self.truth = Truth(seconds)
        self.judge = Judge(self.truth)
        self.figures = []
        self._source, self._copy = folder / "plant.yaml", folder / "desk.yaml"
        self._state_dir, self._log = folder / "desk.state", folder / "desk.log"
        self._ports = Ports(free_port(), free_port(), free_port())
        self._faults = RawValue("q")
        self._served = {}
        self._read = set()

    def run(self):
        """Whatever breaks, it judges all that it can."""
        with self._going_on_after_an_error():
            uvloop.run(self._run())
        with self._going_on_after_an_error():
            self.figures += self._resources.judge_growth(self.judge)
        with self._going_on_after_an_error():
            calendar, tickets = load_site(self._source).calendar, self._operator.tickets
            self.figures += judge_books(
                self.judge, self._state_dir, calendar, tickets, self._served
            )
        self.judge.counts["faults"] = self._faults.value

    @contextmanager
    def _going_on_after_an_error(self):
        try:
            yield
        except (Exception, KeyboardInterrupt):
            traceback.print_exc()
            self.judge.expect("daemon", False, "The soak broke off. See the traceback above.")

    async def _run(self):
        async with self._field() as field, self._daemon() as daemon:
            self._resources = Resources(self.truth, daemon.process.pid, field.pid)
            engineer = Engineer(self._copy, daemon)
            await self._wait_for(self._has_every_meter_been_read)
            self.truth.begin()
            pauses = {
                subscribers.steady_subscriber: 1,
                subscribers.passing_subscriber: 0.2,
                readers.modbus_master: 0,
                readers.page_visitor: 0,
                readers.trend_reader: 5,
                readers.history_reader: 3,
                self._operator.work_a_shift: 0,
                engineer.add_or_remove_a_meter: 4,
                self._resources.sample: 3,
                self._stall: 20,
            }
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._repeat(*each)) for each in pauses.items()]
                tasks.append(group.create_task(self._resources.keep_showing(self.judge)))
                while time() < self.truth.end and daemon.process.returncode is None:
                    await asyncio.sleep(1)
                for task in tasks:
                    task.cancel()
            assert daemon.process.returncode is None, daemon.log[-3000:]
            await asyncio.sleep(_LEAST_SETTLING)
            await self._wait_for(self._have_counters_settled)
            await self._wait_for(self._read_last_totals)

    @asynccontextmanager
    async def _field(self):
        # The file must pin a certificate. The simulator puts its own in the copy.
        self._source.with_name("dcs.der").write_bytes(der(credentials().certificate))
        self._source.write_text(yaml.dump(site(self._ports), sort_keys=False))
        field = multiprocessing.get_context("spawn").Process(
            target=run_field, args=(self._source, self._copy, self.truth, self._faults), daemon=True
        )
        field.start()
        try:
            self.truth.prepare()
            await until(lambda: self._copy.exists() or not field.is_alive(), _PATIENCE)
            yield field
            assert field.is_alive(), "the simulated devices have stopped"
        finally:
            field.kill()

    @asynccontextmanager
    async def _daemon(self):
        self._operator = Operator(self._state_dir)
        # As in the systemd unit and the image.
        async with rhogate("run", self._copy, log_path=self._log, MALLOC_ARENA_MAX="1") as daemon:
            process = self._process = daemon.process
            await until(lambda: "Serving opc" in daemon.log or process.returncode, _PATIENCE)
            assert process.returncode is None, daemon.log
            yield daemon
            process.terminate()
            code = await asyncio.wait_for(process.wait(), _PATIENCE)
        self.judge.expect("daemon", code == 0, "exit code", code)
        _, found, trace = daemon.log.partition("Traceback")
        self.judge.expect("daemon", not found, trace[:2000])

    async def _repeat(self, job, pause):
        judge = self.judge
        # A client's own library may swallow a cancelling.
        while time() < self.truth.end:
            try:
                is_endless = job is subscribers.steady_subscriber
                async with asyncio.timeout(None if is_endless else _PATIENCE):
                    await job(judge, self._ports)
                judge.expect("clients served", True)
            except Exception as error:
                is_busy = getattr(error, "status", None) == 503
                if is_busy or isinstance(error, _SLOWNESS):
                    judge.counts[f"new tries of {job.__name__} after {type(error).__name__}"] += 1
                else:
                    judge.expect("clients served", False, job.__name__, traceback.format_exc())
                await asyncio.sleep(1)
            await asyncio.sleep(pause)

    async def _stall(self, judge, _ports):
        """As when a virtual machine is paused. The devices' replies wait in the sockets."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            await asyncio.sleep(random.choice(_STALLS))
        finally:
            self._process.send_signal(signal.SIGCONT)
        judge.counts["stalls"] += 1

    async def _wait_for(self, condition):
        """If it never holds, the checks say what is missing."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                while True:
                    with suppress(*_SLOWNESS):
                        if await condition():
                            return
                    await asyncio.sleep(1)

    async def _has_every_meter_been_read(self):
        """Not all at one time, which a slow host may never manage."""
        flows = await readers.opcua_numbers(self._ports, METERS, "MassFlow")
        self._read |= {meter for meter, flow in flows.items() if flow is not None}
        return len(self._read) == len(METERS)

    async def _have_counters_settled(self):
        counters = [meter for meter in METERS if kind_of(meter) == "volume_counter"]
        volumes = await readers.opcua_numbers(self._ports, counters, "VolumeTotal")
        return all(
            (volume or 0) * PULSES_IN_M3 > self.truth.pulses(meter, self.truth.end) - 0.5
            for meter, volume in volumes.items()
        )

    async def _read_last_totals(self):
        by_opcua = await readers.opcua_numbers(self._ports, OWNERS, "MassTotal")
        by_modbus = await readers.modbus_totals(self._ports)
        self._served = {"OPC UA": (by_opcua, 0), "Modbus": (by_modbus, 1)}
        return True


def report(soak):
    """Print every figure, and return the checks that failed."""
    judge = soak.judge
    print(", ".join(f"{count:,} {what}" for what, count in sorted(judge.counts.items())))
    print(*soak.figures, "", "| Check | Judged | Wrong |", "|---|--:|--:|", sep="\n")
    for check in CHECKS:
        print(f"| {check} | {judge.judged[check]:,} | {judge.wrong[check]:,} |")
    return [check for check in CHECKS if judge.wrong[check] or not judge.judged[check]]


@click.command()
@click.option("--minutes", default=60.0, type=click.FloatRange(min=1), show_default=True)
def main(minutes):
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    folder = Path(mkdtemp(prefix="rhogate-soak-"))
    soak = Soak(folder, 60 * minutes)
    soak.run()
    if failed := report(soak):
        sys.exit(f"Failed: {', '.join(failed)}. The log and the state folder are in {folder}.")
    shutil.rmtree(folder)
    print("\nPassed.")


if __name__ == "__main__":
    main()
