"""Runs one gateway under one workload, and measures it from outside."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import NamedTuple

import numpy as np
import psutil

from gateway.density.formulas import svr_formula
from gateway.density.load import load_fluid
from tests.benchmarks.workload import TAGS
from tests.support import ports

_AT_EACH_END = 5
HERE = Path(__file__).parent
RHOGATE = sys.executable, "-m", "gateway"
GATEWAYS = {
    "rhogate": lambda folder: (*RHOGATE, "run", folder / "plant.yaml"),
    "node": lambda folder: (
        "node",
        HERE / "baseline_node.js",
        folder / "plan.json",
        folder / "pki",
    ),
    "python": lambda folder: (sys.executable, HERE / "baseline_python.py", folder / "plan.json"),
}


_taking_a_port = Lock()


def free_port():
    """Gateways are measured side by side, each from its own thread."""
    with _taking_a_port:
        return ports.free_port()


class Result(NamedTuple):
    cpu_us: float
    """The gateway's CPU time, all threads, for each read of a flowmeter."""
    memory_mib: float
    start_s: float
    delivered: float
    """Flow readings that reached the least-served client, as a share of the poll slots."""
    totals: float
    """How many values of MassTotal came for each flow reading."""
    p99_ms: float


def measure(gateway, workload, seconds, warm_up=25):
    """Node.js needs that long to compile its hot code."""
    with TemporaryDirectory() as name, ExitStack() as running:
        folder = Path(name)
        log = running.enter_context((folder / "gateway.log").open("w"))

        def start(*command, **streams):
            modules = str(HERE.parent / "interop" / "node_modules")
            # The second is as in the systemd unit.
            environment = os.environ | {"NODE_PATH": modules, "MALLOC_ARENA_MAX": "1"}
            streams = {"stdout": subprocess.PIPE} | streams
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, text=True, env=environment, **streams
            )
            running.enter_context(process)
            running.callback(process.kill)
            return process

        field = start(sys.executable, "-m", "tests.benchmarks.field", str(len(workload.buses)))
        web_port = free_port()
        write_files(folder, workload, json.loads(field.stdout.readline()), web_port)
        client_command = "node", HERE / "client.js", folder / "plan.json"
        clients = [start(*client_command, folder / f"client{n}") for n in range(workload.clients)]
        for client in clients:
            _reach(client, "prepared", folder)

        launched = time.monotonic()
        server = psutil.Process(start(*GATEWAYS[gateway](folder), stdout=log, stderr=log).pid)
        _reach(clients[0], "good", folder)
        start_s = time.monotonic() - launched
        for client in clients:
            _reach(client, "subscribed", folder)
        give_own_core(server, [field, *clients])
        time.sleep(warm_up)

        cpu_before = sum(server.cpu_times()[:2])
        _nudge(field, *clients)
        if workload.page:
            _read_page(web_port, seconds)
        else:
            time.sleep(seconds)
        _nudge(field, *clients)
        cpu = sum(server.cpu_times()[:2]) - cpu_before
        reads_before, reads = (int(field.stdout.readline()) for _ in range(2))
        memory = server.memory_info().rss
        reports = [_reach(client, "counted", folder) for client in clients]

    return Result(
        cpu_us=cpu / (reads - reads_before) * 1e6,
        memory_mib=memory / 2**20,
        start_s=start_s,
        delivered=min(_delivered(report, workload, seconds) for report in reports),
        totals=min(r["counts"]["MassTotal"] / r["counts"]["VolumeFlow"] for r in reports),
        p99_ms=1000 * max(report["p99"] for report in reports),
    )


def _delivered(report, workload, seconds):
    """Each meter owes a reading for each poll slot from its first delivered one to its last."""
    period = workload.period_ms / 1000
    # The window's two edges may each cut off one publishing cycle, and part of another.
    fewest = seconds / period - 3
    counts = report["counts"]
    assert all(counts[tag] > 0.9 * counts["VolumeFlow"] for tag in set(TAGS) - {"MassTotal"}), (
        counts
    )
    slots = [max(len(times) + _lost(times, period), fewest) for times in report["flows"]]
    return counts["VolumeFlow"] / (sum(slots) + fewest * (workload.meters - len(slots)))


def _lost(times, period):
    """A lost reading makes all that follow seem a period late. One that is only late does not."""
    lateness = [time - number * period for number, time in enumerate(times)]
    return max(round((min(lateness[-_AT_EACH_END:]) - min(lateness[:_AT_EACH_END])) / period), 0)


def give_own_core(server, others):
    """In a plant, the devices and the DCS do not take turns with the gateway on its core."""
    *rest, own = sorted(os.sched_getaffinity(0))
    places = {server.pid: [own]} | {other.pid: rest or [own] for other in others}
    for pid, cores in places.items():
        for thread in psutil.Process(pid).threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, cores)


def _read_page(port, seconds):
    """Ask for the list of meters each second, as a browser does."""
    began = time.monotonic()
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as browser:
        for second in range(1, seconds + 1):
            browser.request("GET", "/api/list/meters")
            assert json.load(browser.getresponse())
            time.sleep(max(began + second - time.monotonic(), 0))


def write_files(folder, workload, bus_ports, web_port):
    port = free_port()
    (folder / "plant.yaml").write_text(workload.yaml(bus_ports, port, web_port))
    buses = [{"port": p, "meters": m} for p, m in zip(bus_ports, workload.buses, strict=True)]
    plan = asdict(workload) | {"port": port, "buses": buses, "tags": TAGS} | _model_for_baselines()
    (folder / "plan.json").write_text(json.dumps(plan))


def _model_for_baselines():
    """The shipped SVR, and the rest of the model as polynomials along the saturation line."""
    fluid = load_fluid("ammonia", HERE)
    svr = fluid.definition.svr
    temperatures = np.linspace(5, 35, 31)
    pressures = [fluid.vapour_pressure(t) for t in temperatures]
    rest = [
        fluid.density(t, None).kg_m3 - svr_formula(svr)(t, p, 0.0)
        for t, p in zip(temperatures, pressures, strict=True)
    ]
    return {
        "svr": svr.model_dump(),
        "quadratic": np.polyfit(temperatures, rest, 2).tolist(),
        "log_vapour_pressure": np.polyfit(temperatures, np.log(pressures), 3).tolist(),
    }


def _nudge(*clients):
    for client in clients:
        print(file=client.stdin, flush=True)


def _reach(client, stage, folder):
    """Follow a client to a stage. If rhogate turns it away, admit it as the log says to."""
    refusals = 0
    for line in client.stdout:
        message = json.loads(line) if line.startswith('{"stage"') else {"stage": None}
        if message["stage"] == stage:
            return message
        if message["stage"] == "refused":
            refusals += 1
            assert refusals <= 5, message
            log = (folder / "gateway.log").read_text()
            for fingerprint in set(re.findall(r"trust accept (\w+)", log)):
                admit = *RHOGATE, "trust", "accept", fingerprint, "--config", folder / "plant.yaml"
                subprocess.run(admit, capture_output=True, check=False)
            _nudge(client)
    raise RuntimeError(f"a client ended early:\n{(folder / 'gateway.log').read_text()}")
