"""The soak's devices and its DCS, with their faults. They run in a process of their own."""

import asyncio
import math
import random
import struct
from time import time

import uvloop

from gateway.config.site import load_site
from gateway.sim.faults import Fault
from gateway.sim.site import SimulatedSite
from tests.benchmarks.soak.site import DESIGN_DENSITY, DESIGN_DP, DESIGN_FLOW, ROLLOVER
from tests.benchmarks.soak.truth import METERS, PULSES_IN_M3, kind_of

FAULT_RATE = 0.001
_DCS_HANGS_UP_EVERY = 45
_FLOAT, _WHOLE = struct.Struct(">BBf").pack, struct.Struct(">BBI").pack
_READS = {b"\4\0\0\0\2": "flow", b"\4\0\x64\0\2": "temp"}


def run_field(source, copy, truth, faults):
    truth.prepare()
    uvloop.run(_Field(source, copy, truth).serve(faults))


class _Field:
    def __init__(self, source, copy, truth):
        self._truth = truth
        self._simulated = SimulatedSite(
            load_site(source), copy, faults=list(Fault), fault_rate=FAULT_RATE
        )
        self._dcs = self._simulated.dcs["dcs"]
        self._dead_thermometer = None
        for name, device in self._simulated.devices.items():
            self._answer_with_the_truth(name, device)
        self._let_the_dcs_read_the_truth()

    async def serve(self, faults):
        """`faults` is given their count."""
        async with self._simulated, asyncio.TaskGroup() as group:
            group.create_task(self._fail_one_meter_after_another())
            group.create_task(self._hang_up_on_the_gateway())
            buses = self._simulated.buses.values()
            while True:
                await asyncio.sleep(1)
                faults.value = sum(bus.faults.injected.total() for bus in buses)
                # The last gaps of the counters are settled only in calm.
                for bus in buses:
                    bus.faults.rate = FAULT_RATE * self._is_time_for_trouble()

    def _is_time_for_trouble(self):
        return self._truth.start < time() < self._truth.end

    async def _fail_one_meter_after_another(self):
        dice, devices = random.Random(1), self._simulated.devices
        while True:
            name = f"D{dice.choice(METERS)}"
            if self._is_time_for_trouble():
                if dice.random() < 0.5:
                    self._simulated.silence(name)
                else:
                    self._dead_thermometer = name
            await asyncio.sleep(dice.uniform(0.5, 4))
            if name in devices:
                devices[name].silent = False
            self._dcs.silent.clear()
            self._dead_thermometer = None

    async def _hang_up_on_the_gateway(self):
        while True:
            await asyncio.sleep(_DCS_HANGS_UP_EVERY)
            if self._is_time_for_trouble():
                self._dcs.hang_up()

    def _reading(self, device, point):
        """In the point's unit. NaN if the sensor has failed."""
        meter, now, value = int(device[1:]), time(), self._truth.value
        kind = kind_of(meter)
        fails_for_backup = device[0] == "D" and self._truth.needs_backup(meter, now)
        if point == "temp":
            is_dead = fails_for_backup or device == self._dead_thermometer
            return math.nan if is_dead else value(meter, "Temperature", now)
        if kind == "volume_counter":
            # It rolls over in the first minute.
            return (self._truth.pulses(meter, now) - PULSES_IN_M3 // 10) % ROLLOVER
        if fails_for_backup:
            return math.nan
        if kind == "dp":
            share = value(meter, "MassFlow", now) / DESIGN_FLOW
            return 1000 * DESIGN_DP * share**2 * DESIGN_DENSITY / value(meter, "Density", now)
        return value(meter, "MassFlow" if kind == "mass_flow" else "VolumeFlow", now)

    def _answer_with_the_truth(self, name, device):
        """The simulator still answers the markers, and the reads that meet a broken sensor."""
        from_registers, break_sensor = device.answer, device.break_sensor
        broken = []

        def answer(request):
            if point := _READS.get(request):
                if not broken:
                    number = self._reading(name, point)
                    return (_WHOLE if isinstance(number, int) else _FLOAT)(4, 4, number)
                while broken:
                    break_sensor(broken.pop())
            broken.clear()
            return from_registers(request)

        device.answer, device.break_sensor = answer, broken.append

    def _let_the_dcs_read_the_truth(self):
        nodes = {
            point.node: point.name.split(".")
            for device in self._dcs.spec.devices
            for point in device.points
        }
        self._dcs.raw_value = lambda node: self._reading(*nodes[node])
