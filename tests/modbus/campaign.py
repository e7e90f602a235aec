"""The fault campaign: python -m tests.modbus.campaign [--requests N] [--seed N] [--undisciplined]

Every reply carries a number that is used once, so each published value can be traced to the
register and the moment that it came from.
"""

import asyncio
import logging
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import click

from gateway.core import clock
from gateway.modbus.address import Address, Table
from gateway.modbus.poller import Poller
from gateway.modbus.serial_exchange import SerialExchange, Step
from gateway.modbus.specs import BusSpec, DeviceSpec, Part, StatusFlag, StatusSpec
from gateway.sim.device import SimulatedDevice
from gateway.sim.faults import Fault, Faults
from gateway.sim.server import SimulatedBus
from tests.modbus.clock import run_virtually
from tests.modbus.rig import TRANSPORTS, point, running, served

FAULT_RATE = 0.05
TIMEOUT = 1.0
RECOVERY_TIME = 60.0
BROKEN = 0xFFFF


def _word(name, wire, table=Table.HOLDING):
    return point(name, wire, "uint16", table=table, fault_values=frozenset({BROKEN}))


DEVICES = (
    DeviceSpec("twins", 1, (point("twins.a", 0), point("twins.b", 8), point("twins.c", 0x400))),
    DeviceSpec("words", 2, (_word("words.a", 0), _word("words.b", 2))),
    DeviceSpec("word", 3, (_word("word.a", 0x600, Table.INPUT),)),
    DeviceSpec("float", 4, (point("float.a", 6, order="CDAB"),)),
    DeviceSpec(
        "mixed",
        5,
        (point("mixed.a", 0), point("mixed.b", 2, "float64"), _word("mixed.c", 20)),
        (StatusSpec(Part(Address(Table.HOLDING, 40)), bad=(StatusFlag(0xFFFF, "failure"),)),),
    ),
)


@dataclass
class Tally:
    requests: int = 0
    faults: Counter = field(default_factory=Counter)
    published: int = 0
    wrong: int = 0
    """From another register, or from none."""
    old: int = 0
    """Read longer than the timeout before its timestamp."""
    unrecovered: int = 0


class _TracedDevice(SimulatedDevice):
    def __init__(self, spec, origins):
        super().__init__(spec.unit_id, *spec.points)
        self.registers = SimulatedDevice.from_spec(spec).registers
        self._origins = origins
        self._broken = False

    def break_sensor(self, point):
        self._broken = True
        super().break_sensor(point)

    def answer(self, request):
        for each in () if self._broken else self.points:
            # Numbers come round again only after minutes, and must fit one register.
            number = self._origins["count"] = self._origins.get("count", 0) % 60_000 + 1
            self._origins[number] = each.name, clock.monotonic()
            self.set_raw(each, number)
        self._broken = False
        return super().answer(request)


class _CountedFaults(Faults):
    requests = 0

    def draw(self):
        self.requests += 1
        return super().draw()


async def _run(transport, requests, seed, folder):
    tally, origins, read_at = Tally(), {}, {}

    def judge(poll):
        for name, value in ((sample.point, sample.value) for sample in poll.samples):
            if value.number is not None:
                source, made_at = origins.get(value.number, (None, 0))
                tally.published += 1
                tally.wrong += source != name
                # The allowance is for the time that the frames take on a serial line.
                tally.old += source == name and value.at.monotonic - made_at > TIMEOUT + 0.05
                read_at[name] = value.at.monotonic

    faults = _CountedFaults(list(Fault), FAULT_RATE, seed)
    bus = SimulatedBus(
        (_TracedDevice(spec, origins) for spec in DEVICES),
        rtu=transport != "tcp",
        faults=faults,
        late_by=1.05 * TIMEOUT,
        latest=6 * TIMEOUT,
        turnaround=0.01,
    )
    async with (
        served(bus, transport, folder) as connection,
        running(Poller(BusSpec(transport, connection, DEVICES, timeout=TIMEOUT), judge)),
    ):
        while faults.requests < requests:
            await asyncio.sleep(1)
        tally.requests, tally.faults, faults.rate = faults.requests, faults.injected, 0
        await asyncio.sleep(RECOVERY_TIME)
    points = [each.name for spec in DEVICES for each in spec.points]
    tally.unrecovered = sum(clock.monotonic() - read_at.get(name, 0) > 2 for name in points)
    return tally


@contextmanager
def without_discipline():
    """Take the first reply of the right unit and length, as a plain RTU master does."""
    with patch.multiple(
        SerialExchange,
        _choose_step=lambda self: (Step.TRIAL, self._request),
        _end_step=lambda self, _now: self._give_out(self._reply),
        _hear_request=lambda *_: None,
        ready_at=lambda *_: 0.0,
    ):
        yield


def campaign(transport, requests, seed):
    with tempfile.TemporaryDirectory() as folder:
        return run_virtually(_run(transport, requests, seed, Path(folder)))


@click.command()
@click.option("--requests", default=100_000, help="For each transport.")
@click.option("--seed", default=1)
@click.option("--undisciplined", is_flag=True, help="Show what the campaign catches.")
@click.option("--transport", "only", type=click.Choice(TRANSPORTS), help="[default: all]")
def main(requests, seed, undisciplined, only):
    logging.getLogger("gateway").setLevel(logging.ERROR)
    failures = 0
    with ExitStack() as stack:
        if undisciplined:
            stack.enter_context(without_discipline())
        for transport in [only] if only else TRANSPORTS:
            tally = campaign(transport, requests, seed)
            failures += tally.wrong + tally.old + tally.unrecovered
            click.echo(
                f"{transport}: {tally.requests} requests, {tally.faults.total()} faults, "
                f"{tally.published} values, {tally.wrong} wrong, {tally.old} old, "
                f"{tally.unrecovered} points not recovered"
            )
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
