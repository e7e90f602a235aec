"""What totals cost in disk, CPU and time: `python -m tests.store.cost [PART ...]`.

The parts are `cpu`, `young`, `counters`, `rated` and `old`, which needs 4 GB of disk.
"""

import asyncio
import gc
import logging
import random
import sqlite3
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from datetime import time as time_of_day
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from gateway.core.accuracy import Accuracy, Limit
from gateway.core.field import Bus, Poll, Sample
from gateway.core.specs import CounterSpec, Role
from gateway.core.totals.calendar import Calendar
from gateway.core.values import Instant, Value
from gateway.density.load import load_fluid
from gateway.store import bookkeeper, journal, span_rows
from tests.support.metering import DAY, HOUR, MIDNIGHT, Skid, meter_spec, wired

CALENDAR = Calendar(shifts=tuple(map(time_of_day, (0, 8, 16))))
# In seconds. The journals take turns.
BETWEEN_SNAPSHOTS = 2 * journal._CHANGES_BEFORE_SNAPSHOT
LITRES = CounterSpec(2**32 / 1000, "register 5", step=0.001)
ACCURACY = Accuracy(Limit(0.003, 0.01), inputs={"temperature": 0.3, "pressure": 1.0})


class Site(Skid):
    """Each meter has a flow of its own. Every flow and temperature is noisy."""

    def __init__(self, meters, start=MIDNIGHT, counter=None, stale_after=4, accuracy=None):
        super().__init__(start, CALENDAR)
        self.chance, self.counter = random.Random(1), counter
        self.flows = [self.chance.uniform(5, 45) for _ in range(meters)]
        self.volumes = [self.chance.uniform(0, 1e5) for _ in range(meters)]
        fluid, specs = load_fluid("ammonia", Path()), []
        for n in range(meters):
            flow, temperature = wired(f"F{n}.flow", stale_after), wired(f"T{n}.temp", stale_after)
            settings = {"flow": flow, "temperature": temperature, "accuracy": accuracy}
            counters = {f"F{n}.total": counter} if counter else {}
            spec = meter_spec(f"FQ-{n:04}", fluid=fluid, counters=counters, **settings)
            if counter:
                spec.inputs[Role.COUNTER] = wired(f"F{n}.total", stale_after)
            specs.append(spec)
        devices = tuple(f"{kind}{n}" for n in range(meters) for kind in "FT")
        self.plant.configure([Bus("bus", "", 1, devices)], specs, self.now)

    def scan(self, seconds=1):
        """Return the CPU time that the meters took. They are read at different moments."""
        self.wait(seconds)
        polls, noise = [], self.chance.gauss
        for n, mean in enumerate(self.flows):
            early, flow = self.chance.uniform(0, 0.02), mean * noise(1, 0.01)
            at = Instant(self.now.monotonic - early, self.now.utc - early)
            self.volumes[n] += flow * seconds / HOUR
            samples = [Sample(f"F{n}.flow", Value(flow, at))]
            if self.counter:
                samples.append(Sample(f"F{n}.total", Value(round(self.volumes[n], 3), at)))
            polls.append(Poll(f"F{n}", at, samples, 0.01))
            polls.append(Poll(f"T{n}", at, [Sample(f"T{n}.temp", Value(noise(10, 0.2), at))], 0.01))
        began = time.process_time()
        for poll in polls:
            self.plant.accept(poll)
        return time.process_time() - began


def written():
    """In whole pages, as the disk gets them, and as the process hands them over."""
    counters = psutil.Process().io_counters()
    return np.array([counters.write_bytes, counters.write_chars])


def print_rate(what, per_second):
    pages, handed = per_second * 365 * DAY / 1e12
    print(f"{what}: {per_second[0] / 1000:.1f} kB/s, {pages:.2f} TB a year ({handed:.2f} in bytes)")


async def written_in(seconds, site, books):
    """Per second, with saves and backups as the daemon does them."""
    before = written()
    for second in range(seconds):
        site.scan()
        assert await books.save(at_once=False)
        if second % 5 == 0:
            await books.back_up_if_due()
    return (written() - before) / seconds


async def young(state, counter=None, accuracy=None):
    """Long enough for a snapshot in each journal. It has more than its share of hours' ends."""
    site = Site(1000, MIDNIGHT + HOUR / 2, counter, accuracy=accuracy)
    async with site.bookkeeper(state) as books:
        await written_in(60, site, books)
        rate = await written_in(BETWEEN_SNAPSHOTS + 40, site, books)
    extras = ", counters" * bool(counter) + ", accuracy" * bool(accuracy)
    print_rate(f"1000 meters{extras}, a new folder", rate)


def add_a_year(database):
    """The rows go in as time would bring them, a day at a time."""
    amounts = "abs(random()) / 1e15, abs(random()) / 1e17, 0, 0, 0"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA cache_size = -200000")
        for day in range(-365, 0):
            for kind, hours in (("Hour", 1), ("Shift", 8), ("Day", 24)):
                for start in range(24 * day, 24 * day + 24, hours):
                    # The number takes the room of a checksum.
                    connection.execute(
                        f'INSERT INTO periods (meter, kind, start, "end",'
                        f" {', '.join(span_rows.TOTALS)}, temperature, density, number)"
                        f" SELECT meter, ?, ?, ?, {amounts}, 10.1, 624.1, 3e9 FROM accounts",
                        (kind, MIDNIGHT + start * HOUR, MIDNIGHT + (start + hours) * HOUR),
                    )
            if day % 30 == 0:
                connection.commit()
        connection.commit()


async def old(state):
    """Ordinary seconds are measured for a while, and all the rest up to the next backup."""
    site = Site(1000, counter=LITRES, stale_after=HOUR)
    async with site.bookkeeper(state):
        site.scan()
    add_a_year(state / "totals.db")
    (state / "totals-backup.db").unlink()
    print(f"A year of hours, shifts and days: {(state / 'totals.db').stat().st_size / 1e6:.0f} MB")
    site = Site(1000, site.now.utc, LITRES, stale_after=HOUR, accuracy=ACCURACY)
    books = site.bookkeeper(state)
    with timed("  start"):
        await books.__aenter__()
    with timed("  backup with its check"):
        await books.back_up()
    await written_in(60, site, books)
    ordinary, before = await written_in(60, site, books), written()
    backup, began = (state / "totals-backup.db").stat(), site.now.utc
    # Each save gives both journals a snapshot, as often as the daemon does.
    with patch.object(journal, "_CHANGES_BEFORE_SNAPSHOT", 0):
        while (state / "totals-backup.db").stat().st_ino == backup.st_ino:
            site.scan(BETWEEN_SNAPSHOTS)
            await books.save()
            await books.back_up_if_due()
    rest = (written() - before) / (site.now.utc - began)
    print(f"  the next backup came after {(site.now.utc - began) / HOUR:.0f} h")
    with timed("  stop"):
        await books.__aexit__()
    print_rate("  ordinary saves", ordinary)
    print_rate("  closed periods, snapshots and backups", rest)
    print_rate("1000 meters, counters, accuracy, a year-old folder", ordinary + rest)


async def cpu(scratch, seconds=60):
    for meters, scans in ((10, 1), (100, 10), (1000, 1)):
        site, computing, saving = Site(meters), 0.0, 0.0
        async with site.bookkeeper(scratch / str(meters)) as books:
            gc.freeze()
            for _ in range(seconds):
                computing += sum(site.scan(1 / scans) for _ in range(scans))
                began = time.process_time()
                await books.save(at_once=False)
                saving += time.process_time() - began
        print(
            f"{meters} meters, {scans} scans/s: "
            f"{1e6 * computing / (seconds * meters * scans):.1f} µs per update, "
            f"{1e6 * saving / (seconds * meters):.1f} µs per meter per save"
        )


@contextmanager
def timed(what):
    began, cpu_began = time.perf_counter(), time.process_time()
    yield
    print(f"{what}: {time.perf_counter() - began:.2f} s, {time.process_time() - cpu_began:.2f} CPU")


PARTS = {
    "cpu": cpu,
    "young": young,
    "counters": partial(young, counter=LITRES),
    "rated": partial(young, counter=LITRES, accuracy=ACCURACY),
    "old": old,
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    gc.set_threshold(50_000)  # As in the daemon.
    bookkeeper.HUNG_AFTER = bookkeeper.STOP_WITHIN = 600
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(PARTS[part](Path(scratch)))
