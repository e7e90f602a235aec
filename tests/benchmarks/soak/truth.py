"""The soak's meters, whose true values are known at every instant."""

import math
from multiprocessing.sharedctypes import RawValue
from pathlib import Path
from time import time

import numpy as np

from gateway.density.load import load_fluid

KINDS = "volume_flow", "volume_counter", "dp", "mass_flow"
METERS, ON_MODBUS, WITH_BACKUPS = range(56), range(48), range(4)
BALANCES = {
    "Unit": {0: 1, 20: 1, 6: -1, 11: -1},
    "Site": {48: 1, 30: 1, 53: -1, 55: -1},
}
"""Each member's sign. Only Site has a counter, whose rate is rough."""
PULSES_IN_M3 = 10**6
RAMP = 20
_STEPS_A_SECOND = 10


def kind_of(meter):
    return KINDS[meter % len(KINDS)]


class Truth:
    """Nothing flows before `start` or after `end`, so the totals have exact limits.

    A curve is a table, with straight lines between its rows. Both processes share the start.
    """

    def __init__(self, seconds):
        self.seconds = round(seconds)
        self._start = RawValue("d", 2 * time())
        self._tables = {}

    @property
    def start(self):
        return self._start.value

    @property
    def end(self):
        return self.start + self.seconds

    def begin(self):
        self._start.value = time() + 3

    def prepare(self):
        """In each process, before the first value is asked for."""
        fluid = load_fluid("ammonia", Path())
        self._tables = {meter: _tables(meter, self.seconds, fluid) for meter in METERS}

    def value(self, meter, tag, at):
        table, place = self._tables[meter][tag], self._place(at)
        row = min(int(place), len(table) - 2)
        return table[row] + (place - row) * (table[row + 1] - table[row])

    def extremes(self, meter, tag, first, last):
        rows = self._tables[meter][tag][int(self._place(first)) : int(self._place(last)) + 2]
        return min(rows), max(rows)

    def mass(self, meter, first, last):
        return self.value(meter, "MassTotal", last) - self.value(meter, "MassTotal", first)

    def pulses(self, meter, at):
        return math.floor(self.value(meter, "VolumeTotal", at) * PULSES_IN_M3)

    def highest_kg_a_second(self, meter):
        return self._tables[meter]["highest"] / 3600

    def needs_backup(self, meter, at):
        """Its first transmitter fails for 5 s of every 30."""
        return meter in WITH_BACKUPS and self.start < at < self.end and (at + 7 * meter) % 30 < 5

    def _place(self, at):
        return min(max(at - self._start.value, 0), self.seconds) * _STEPS_A_SECOND


def _tables(meter, seconds, fluid):
    times = np.linspace(0, seconds, seconds * _STEPS_A_SECOND + 1)
    opening = np.minimum(times, seconds - times).clip(0, RAMP) / RAMP
    flow = opening * (10 + 0.3 * meter + 2 * np.sin(times / 30 + meter))
    usual, swing = -45 + 0.5 * meter, np.linspace(-0.2, 0.2, 21)
    off = 0.2 * np.sin(times / 20 + meter)
    density = np.interp(off, swing, [fluid.density(usual + by, None).kg_m3 for by in swing])
    curves = {
        "VolumeFlow": flow,
        "Temperature": usual + off,
        "Density": density,
        "MassFlow": flow * density,
        "VolumeTotal": _integral(flow),
        "MassTotal": _integral(flow * density),
    }
    # Single numbers come much quicker from a memoryview than from numpy.
    tables = {tag: memoryview(curve) for tag, curve in curves.items()}
    return tables | {"highest": float(curves["MassFlow"].max())}


def _integral(hourly):
    return np.append(0, np.cumsum(hourly[1:] + hourly[:-1]) / (2 * 3600 * _STEPS_A_SECOND))
