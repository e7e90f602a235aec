"""Holds the rules in `gateway/core/totals/ledger.py` against a simulated plant.

A seeded sequence of events happens to one line, whose true mass is known. The real plant and the
real state folder count it. A longer search, for every kind of meter or for those named:
`python -m tests.store.test_truth FIRST_SEED COUNT [dp ...]`.
"""

import asyncio
import logging
import math
import random
import shutil
import sys
import tempfile
from datetime import time
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from gateway.core.reasons import Reason
from gateway.core.specs import Primary
from gateway.core.steps import SquareRoot
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.spans import SpanKind
from gateway.core.units import BASE_UNITS, Dimension, Quantity
from gateway.store.offline import viewing
from tests.support.flowmeter import UINT32_LITRES
from tests.support.metering import HOUR, MIDNIGHT, PRESSURE, Skid, wired

CALENDAR = Calendar(day_starts=time(3), shifts=(time(1, 30), time(5)))
PERIOD, STALE_AFTER = 3, 10
RUNNING_TOTALS = "MassTotal", "VolumeTotal", "UncertainMassTotal", "UnmeasuredTime"
BROKEN = Reason.SENSOR_FAILURE
ORIFICE = SquareRoot(
    Quantity(0.25, BASE_UNITS[Dimension.DIFFERENTIAL_PRESSURE]),
    Quantity(50_000, BASE_UNITS[Dimension.MASS_FLOW]),
)
KINDS = {
    Primary.VOLUME_FLOW: {"counter": UINT32_LITRES, "frozen_after": 600},
    Primary.COUNTER: {"counter": UINT32_LITRES},
    Primary.DP: {"conversions": [ORIFICE], "design_density": 900, "max_mass_flow": 50_000},
    Primary.MASS_FLOW: {"max_mass_flow": 50_000},
}


class Line:
    """What really passes, and what the flowmeter's counter makes of it."""

    def __init__(self, chance, kind):
        self.chance, self.kind = chance, kind
        self.times, self.masses = [MIDNIGHT], [0.0]
        self.flow, self.temperature = 0.0, 20.0
        self.counted, self.counter_scale = chance.choice([4_294_950.0, 500.0]), 1
        self.holds_gas = False

    def advance(self, seconds, flow):
        """The flow goes to its new value in a straight line."""
        volume = (self.flow + flow) / 2 * seconds / HOUR
        before = self.temperature
        self.flow, self.temperature = flow, 20 + math.sin(self.times[-1] / 9000)
        density = 0 if self.holds_gas else 1000 - (before + self.temperature - 40)
        self.counted += volume * self.counter_scale
        self.times.append(self.times[-1] + seconds)
        self.masses.append(self.masses[-1] + volume * density)

    def readings(self):
        return {
            "flow": self.reading_of(self.flow),
            "temperature": self.temperature,
            "pressure": 2 if self.holds_gas else 12,
            "counter": math.floor(self.counted * 1000) % 2**32 / 1000,
        }

    def reading_of(self, flow):
        density = 1000 - 2 * (self.temperature - 20)
        if self.kind is Primary.DP:
            return 0.25 * (flow * density / 50_000) ** 2 * 900 / density
        return flow * density if self.kind is Primary.MASS_FLOW else flow

    def mass_between(self, start, end):
        first, last = np.interp([start, end], self.times, self.masses)
        return last - first


class Trial:
    """Each method in HARMLESS or HARMFUL is an event."""

    def __init__(self, folder, seed, kind=Primary.VOLUME_FLOW):
        self.kind = kind
        self.folder, self.state = folder, folder / "0"
        self.chance = random.Random(seed)
        self.line = Line(self.chance, kind)
        self.name, self.formerly = "FQ-0", None
        self.highest_read = dict.fromkeys(RUNNING_TOTALS, 0.0)
        self.first_figures = {}
        self.set_by_hand = self.invented_by_a_stuck_flow = 0.0
        self.good_spans = 0

    def settings(self):
        return {
            "names": [self.name],
            "formerly": self.formerly,
            "stale_after": STALE_AFTER,
            "pressure": wired(PRESSURE, STALE_AFTER),
            "primary": self.kind,
            **KINDS[self.kind],
        }

    async def start(self):
        self.skid = Skid(self.line.times[-1], CALENDAR, **self.settings())
        self.books = await self.skid.bookkeeper(self.state).__aenter__()
        self.skid.poll(**self.line.readings())
        await self.save()

    async def run(self, seconds, flow=None, **instead):
        for _ in range(math.ceil(seconds / PERIOD)):
            wanted = self.line.flow if flow is None else flow
            self.line.advance(PERIOD, wanted * self.chance.uniform(0.999, 1.001))
            self.skid.wait(PERIOD)
            readings = self.line.readings() | instead
            readings["flow"] = readings.pop("reads", readings["flow"])
            self.skid.poll(**readings)
            if self.chance.random() < 0.005:
                await self.save()
        await self.save()

    async def save(self):
        assert await self.books.save()
        for tag, highest in self.highest_read.items():
            self.highest_read[tag] = self.skid.tag(tag, self.name).number
            assert self.highest_read[tag] >= highest, f"{tag} fell"

    def some_time(self):
        return self.chance.choice([4, 15, 40, 300, 1500, 5000]) * self.chance.uniform(0.5, 1.5)

    def unseen(self):
        """A short time passes at the same flow. In a long one, anything may have flowed."""
        seconds = self.some_time()
        if seconds > 200:
            flow, other = self.line.flow, self.chance.choice([0, 20, 45])
            self.line.advance(1, other)
            self.line.advance(seconds - 2, other)
            self.line.advance(1, flow)
        else:
            self.line.advance(seconds, self.line.flow)
        return seconds

    async def flow(self):
        await self.run(self.some_time(), self.chance.choice([0, 4, 20, 45]))

    async def whole_hour(self):
        await self.run(1.5 * HOUR, self.chance.choice([4, 45]))

    async def outage(self):
        self.skid.wait(self.unseen())
        await self.save()
        await self.run(PERIOD)

    async def failed_flow(self):
        failed = "counter" if self.kind is Primary.COUNTER else "reads"
        await self.run(self.some_time(), **{failed: BROKEN})
        await self.run(PERIOD)

    async def failed_transmitter(self):
        failed = {
            self.chance.choice(["temperature", "pressure"]): self.chance.choice([BROKEN, None])
        }
        await self.run(self.some_time(), self.chance.choice([0, 20]), **failed)
        if self.chance.random() < 0.5:
            await self.books.reset_batch(self.name, "anna")
            await self.run(self.some_time(), 45, **failed)
        await self.run(PERIOD)

    async def restart(self):
        await self.books.__aexit__()
        self.unseen()
        await self.start()

    async def kill(self):
        """Some polls are not saved."""
        left = shutil.copytree(self.state, self.folder / str(int(self.state.name) + 1))
        for _ in range(self.chance.randrange(3)):
            self.line.advance(PERIOD, self.line.flow)
        await self.books.__aexit__()
        self.state = left
        self.unseen()
        await self.start()

    async def reload(self):
        self.skid.configure(**self.settings(), description=str(self.chance.random()))
        self.books.reconfigure()

    async def rename(self):
        names = sorted({"FQ-0", "FQ-1", "FQ-2"} - {self.name})
        self.formerly, self.name = self.name, self.chance.choice(names)
        await self.chance.choice([self.reload, self.restart])()
        await self.save()

    async def reset_batch(self):
        await self.books.reset_batch(self.name, "anna")

    async def load_a_truck(self):
        await self.reset_batch()
        await self.flow()
        await self.reset_batch()

    async def reset_batch_in_an_outage(self):
        self.skid.wait(self.unseen())
        await self.books.save()
        await self.reset_batch()
        await self.outage()

    async def set_total(self):
        self.set_by_hand += 1000
        await self.books.set_mass(self.name, self.highest_read["MassTotal"] + 1000, "why", "anna")
        await self.save()

    async def wild_counter(self):
        await self.run(self.chance.choice([3, 6]), counter=self.chance.choice([0, 17, 3e6]))
        await self.run(PERIOD)

    async def wild_counter_after_an_outage(self):
        self.skid.wait(self.unseen())
        await self.run(PERIOD, counter=self.line.readings()["counter"] + 0.4)
        await self.run(PERIOD)

    async def counter_scaled_wrongly(self):
        await self.run(60, 4)
        self.line.counter_scale = self.chance.choice([0.1, 2, 10])
        await self.run(120, 4)
        await self.outage()
        await self.run(60, 4)
        self.line.counter_scale = 1

    async def counter_reset_in_an_outage(self):
        # Just before a large counter's end, a reset cannot be told from a rollover.
        if self.line.counted % UINT32_LITRES.rollover < 1e6:
            self.line.counted = 0
        await self.outage()

    async def stuck_flow(self):
        await self.run(120, 20)
        self.invented_by_a_stuck_flow += 20 * 1010 * 303 / HOUR
        await self.run(300, 0, reads=self.line.flow)

    async def gas(self):
        self.line.holds_gas = True
        await self.run(self.some_time(), self.chance.choice([0, 45]))
        if self.chance.random() < 0.5:
            await self.chance.choice([self.outage, self.kill])()
        self.line.holds_gas = False
        await self.run(PERIOD)

    async def maintenance(self):
        await self.books.set_maintenance(self.name, True, "ben")
        await self.run(self.some_time(), reads=self.line.reading_of(49))
        await self.books.set_maintenance(self.name, False, "ben")
        await self.run(PERIOD)

    HARMLESS = (
        *(
            flow,
            flow,
            whole_hour,
            whole_hour,
            outage,
            failed_flow,
            failed_transmitter,
            restart,
            kill,
        ),
        *(reload, rename, reset_batch, load_a_truck, reset_batch_in_an_outage, set_total),
        *(wild_counter, wild_counter_after_an_outage),
    )
    """After these, no mass may be missing."""
    HARMFUL = counter_scaled_wrongly, counter_reset_in_an_outage, stuck_flow, gas, maintenance
    NEED_RATE_AND_COUNTER = counter_scaled_wrongly, stuck_flow
    """No other meter can notice these."""

    @property
    def events(self):
        unseen = () if self.kind is Primary.VOLUME_FLOW else self.NEED_RATE_AND_COUNTER
        return tuple(event for event in self.HARMLESS + self.HARMFUL if event not in unseen)

    def check(self):
        with viewing(self.state) as (reader, found):
            assert [*found.stored] == [self.name]
            account = found.account(self.name)
            by_kind = [reader.spans(self.name, account, k, CALENDAR, 0, math.inf) for k in SpanKind]
        totals = account.totals._replace(mass=account.totals.mass - self.set_by_hand)
        assert totals.mass <= 1.002 * self.line.masses[-1] + self.invented_by_a_stuck_flow + 20
        for spans in by_kind:
            for name in ("mass", "volume", "uncertain_mass"):
                parts = [getattr(s.amounts, name) + getattr(s.adjustment, name) for s in spans]
                assert sum(parts) == pytest.approx(getattr(totals, name), abs=1e-3), name
            for span in (span for span in spans if span.closed):
                figures = span.end, span.amounts, span.doubt
                assert self.first_figures.setdefault((span.kind, span.start), figures) == figures
                if not span.doubt:
                    self.check_good(span)
        return totals

    def check_good(self, span):
        truth = self.line.mass_between(span.start, span.end)
        # A flow that sticks in a span's last seconds is noticed only after it has closed.
        noticed_late = span.adjustment.uncertain_mass - span.adjustment.mass
        assert noticed_late < 30 * 20 / 3.6
        resolution = 1.01 if self.kind is Primary.COUNTER else 0.02
        assert abs(span.amounts.mass - truth) <= 0.001 * truth + noticed_late + resolution, span
        self.good_spans += 1

    async def go_through(self, events, count):
        await self.start()
        try:
            await self.run(60, 20)
            await self.reset_batch()
            for _ in range(count):
                await self.chance.choice(events)(self)
                await self.save()
                self.check()
            await self.run(300, 20)
            return self.check()
        finally:
            await self.books.__aexit__()


def seeds(volume_flow, others, kinds):
    return [(k, s) for k in kinds for s in (volume_flow if k is Primary.VOLUME_FLOW else others)]


@pytest.mark.parametrize(("kind", "seed"), seeds(range(3), range(2), KINDS))
async def test_the_rules_hold_whatever_happens(state, kind, seed):
    trial = Trial(state, seed, kind)
    await trial.go_through(trial.events, 40)
    assert trial.good_spans > 0


WITH_COUNTER = Primary.VOLUME_FLOW, Primary.COUNTER


@pytest.mark.parametrize(("kind", "seed"), seeds(range(100, 102), range(100, 101), WITH_COUNTER))
async def test_no_mass_is_lost_while_the_counter_tells_the_truth(state, kind, seed):
    trial = Trial(state, seed, kind)
    counted_before = math.floor(trial.line.counted * 1000)
    totals = await trial.go_through(Trial.HARMLESS, 30)
    assert totals.mass == pytest.approx(trial.line.masses[-1], rel=0.002)
    if kind is Primary.COUNTER:
        litres = math.floor(trial.line.counted * 1000) - counted_before
        assert totals.volume * 1000 == pytest.approx(litres, abs=0.01)


async def search(first, count, kinds):
    trials = [(test_the_rules_hold_whatever_happens, kind) for kind in kinds]
    trials += [
        (test_no_mass_is_lost_while_the_counter_tells_the_truth, kind)
        for kind in kinds
        if kind in WITH_COUNTER
    ]
    failures = 0
    for seed, (test, kind) in product(range(first, first + count), trials):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                await test(Path(scratch), kind, seed)
            except AssertionError:
                failures += 1
                message = "%s fails for %s at seed %d"
                logging.getLogger("truth").exception(message, test.__name__, kind.setting, seed)
    print(f"{failures} of {len(trials) * count} trials failed")


if __name__ == "__main__":
    logging.getLogger("gateway").setLevel(logging.CRITICAL)
    chosen = [kind for kind in KINDS if kind.setting in sys.argv[3:]] or KINDS
    asyncio.run(search(*map(int, sys.argv[1:3]), chosen))
