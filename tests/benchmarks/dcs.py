"""What a DCS costs the Modbus buses beside it: `python -m tests.benchmarks.dcs [NODES [SECONDS]]`.

500 meters are on Modbus, and one more for every two nodes is on an encrypted DCS, all polled each
second. The DCS is asyncua's server in a process of its own, which SIGSTOP makes hang.
"""

import asyncio
import json
import logging
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import uvloop

from gateway.config.site import load_site
from gateway.core import clock
from gateway.core.reasons import Reason
from gateway.daemon.gateway import Gateway
from gateway.daemon.memory import settle_after_start
from gateway.daemon.rereading import reread
from gateway.opcua.access.certificates import der
from tests.benchmarks.workload import Workload
from tests.support.dcs import UNIT_1, Dcs, Tag, engineering_units
from tests.support.ports import free_port
from tests.support.waiting import until

MODBUS = Workload(500)
_BUS = """\
  dcs:
    opcua: {url}
    server_certificate: dcs.der
    devices:
      DCS:
        heartbeat: ns=2;s=Clock
        points:
"""
_POINTS = """\
          f{n}: {{node: ns=2;s=FI{n}.PV, unit: m3/h}}
          t{n}: {{node: ns=2;s=TI{n}.PV, unit: degC}}
"""
_METER = """\
  D-{n}: {{volume_flow: DCS.f{n}, temperature: DCS.t{n}, max_flow: 50 m3/h, density_model: ammonia}}
"""


async def serve(meters, folder):
    dcs = Dcs()
    flow = Tag(lambda: 10 + time.time() % 100 / 10, engineering_units("m³/h", "MQH"))
    temperature = Tag(lambda: 10 + time.time() % 50 / 10, engineering_units("°C", "CEL"))
    for n in range(meters):
        dcs.tags |= {(UNIT_1, f"FI{n}.PV"): flow, (UNIT_1, f"TI{n}.PV"): temperature}
    (folder / "dcs.der").write_bytes(der(dcs.certificate))
    async with dcs.serving():
        print(dcs.url, flush=True)
        await asyncio.to_thread(sys.stdin.read)


def with_dcs(text, url, meters):
    points, more = ("".join(form.format(n=n) for n in range(meters)) for form in (_POINTS, _METER))
    return text.replace("meters:\n", f"{_BUS.format(url=url)}{points}meters:\n{more}")


async def longest_hold(seconds):
    """The most CPU time in one turn of the loop, which other programs' load does not lengthen."""
    longest, end = 0.0, clock.monotonic() + seconds
    while clock.monotonic() < end:
        before = time.thread_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.thread_time() - before)
    return longest


def modbus_polls(plant):
    """How many gave a reading, and how many were skipped, failed or came too late."""
    read = lost = 0
    for bus in plant.buses.values():
        if bus.name != "dcs":
            devices = [plant.devices[name] for name in bus.devices]
            failed = sum(device.errors for device in devices) + bus.faults["gateway_late"]
            read += sum(device.polls for device in devices) - failed
            lost += failed + bus.skipped_cycles * len(devices)
    return read, lost


async def phase(name, plant, seconds, begin=None):
    """The CPU is that of the first half, since watching the loop costs some."""
    await asyncio.sleep(1 - (clock.monotonic() + 0.2) % 1)
    began, cpu, before = clock.monotonic(), time.process_time(), modbus_polls(plant)
    if begin:
        begin()
    await asyncio.sleep(seconds // 2)
    share = (time.process_time() - cpu) / (seconds // 2)
    hold = await longest_hold(began + seconds - clock.monotonic())
    read, lost = (new - old for new, old in zip(modbus_polls(plant), before, strict=True))
    print(
        f"{name}: {read:,} Modbus polls and {lost:,} lost, {good(plant):,} Good meters, "
        f"{100 * share:.1f} % of a core, the loop held for at most {1000 * hold:.0f} ms"
    )


def good(plant):
    return sum(meter.mass_flow.reason is Reason.GOOD for meter in plant.meters.values())


async def measure(config, server, meters, seconds):
    url = server.stdout.readline().strip()
    gateway = Gateway(load_site(config))
    plant = gateway.plant

    def all_good():
        return until(lambda: good(plant) == len(plant.meters), 120)

    async with gateway.running():
        settle_after_start()
        await all_good()
        await asyncio.sleep(5)  # The first saves and the first backup.
        await phase("Modbus alone", plant, seconds)
        config.write_text(with_dcs(config.read_text(), url, meters))
        gateway.reload(await reread(gateway.site))
        await all_good()
        await phase("With the DCS", plant, seconds)
        await phase("It hangs", plant, seconds, partial(server.send_signal, signal.SIGSTOP))
        await phase("It comes back", plant, seconds, partial(server.send_signal, signal.SIGCONT))
        print("In all: {:,} Modbus polls and {:,} lost".format(*modbus_polls(plant)))


def main(nodes=1000, seconds=60):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:

        def start(module, *arguments):
            command = sys.executable, "-m", f"tests.benchmarks.{module}", *map(str, arguments)
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            process = running.enter_context(subprocess.Popen(command, text=True, **pipes))
            running.callback(process.kill)
            return process

        field, server = start("field", len(MODBUS.buses)), start("dcs", "serve", nodes, folder)
        config = Path(folder, "plant.yaml")
        config.write_text(MODBUS.yaml(json.loads(field.stdout.readline()), free_port(), 0))
        uvloop.run(measure(config, server, nodes // 2, seconds))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    if sys.argv[1:2] == ["serve"]:
        uvloop.run(serve(int(sys.argv[2]) // 2, Path(sys.argv[3])))
    else:
        main(*map(int, sys.argv[1:]))
