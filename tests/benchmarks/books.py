"""What years of records cost: `python -m tests.benchmarks.books PART`.

`csv` holds a year of hours for 100 meters against a plain dump of the same rows. `commands`,
`page` and `folder` time all that reads records, for sites of several sizes and ages.
"""

import argparse
import asyncio
import gc
import logging
import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import aiohttp
import psutil

from gateway.common.budget import Budget
from gateway.common.endpoint import Endpoint
from gateway.core.field import Bus
from gateway.core.plant import Plant
from gateway.core.totals.calendar import month_after
from gateway.core.values import Instant
from gateway.store import bookkeeper
from gateway.store.finding import find
from gateway.store.folder import StateFolder
from gateway.store.ledgers import Settings
from gateway.web.server import StatusPage
from gateway.web.sources import Sources
from tests.benchmarks.old_folders import FIRST_METER, LAST_MONTH, as_released, old_site
from tests.support.metering import DAY, MIDNIGHT
from tests.support.ports import free_port

SITES = "1x12", "1x120", "100x120", "1000x12", "10000x1"
RHOGATE = sys.executable, "-m", "gateway"
_DUMP = """
import csv, sqlite3, sys
database, start, end = sys.argv[1:]
rows = sqlite3.connect(database).execute(
    "SELECT * FROM periods WHERE kind = 'Hour' AND start >= ? AND start < ?", (start, end)
)
with open(1, "w", newline="") as output:
    writer = csv.writer(output)
    writer.writerow(column[0] for column in rows.description)
    writer.writerows(rows)
"""
# A process starts with its parent's peak of memory, so a small one stands in between.
_LAUNCHER = """
import os, sys
_, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, file=sys.stderr)
sys.exit(bool(status))
"""
_A_DAY = "--from 2026-01-11 --to 2026-01-11"
_WHY = "--reason Benchmark --config {config}"
_COMMANDS = {
    "One meter's day": f"report {{config}} --meter {FIRST_METER} {_A_DAY}",
    "A day's hours and shifts": f"report {{config}} --show hours --show shifts {_A_DAY}",
    "A week's days, gaps and audit": "report {config} --from 2026-01-08 --to 2026-01-14",
    "A week's tickets": "report {config} --show batches --from 2025-12-25 --to 2025-12-31",
    "A year's months": "report {config} --show months --from 2025-02-01 --to 2026-01-31",
    "The monthly report": "report {config} --month 2026-01",
    "The same, as HTML": "report {config} --month 2026-01 --html",
    "`totals adjust`": f"totals adjust {FIRST_METER} --day 2026-01-20 --by 1kg {_WHY}",
    "`totals set`": f"totals set {FIRST_METER} 1000000t {_WHY}",
}
_REQUESTS = {
    "A meter's periods": f"/api/periods?meter={FIRST_METER}",
    "Its hours as CSV": f"/api/periods.csv?meter={FIRST_METER}&kind=hour",
    "All its periods as CSV": f"/api/periods.csv?meter={FIRST_METER}",
    "A ticket": f"/ticket?meter={FIRST_METER}&number=1000",
    "A balance's periods": f"/api/balance-periods?balance=B-{FIRST_METER}",
    "Its hours as CSV ": f"/api/balance-periods.csv?balance=B-{FIRST_METER}&kind=hour",
    "One meter's monthly report": f"/report?month=2026-01&meter={FIRST_METER}",
    "The monthly report as CSV": "/api/report.csv?month=2026-01",
}


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    lines: int


def cost_of(*command):
    """Its CPU time, start included, and its peak of memory."""
    with TemporaryDirectory() as scratch, Path(scratch, "output").open("w+b") as output:
        launcher = sys.executable, "-S", "-c", _LAUNCHER
        done = subprocess.run(
            [*launcher, *map(str, command)], stdout=output, stderr=subprocess.PIPE, check=False
        )
        assert done.returncode == 0, done.stderr.decode()
        output.seek(0)
        return Cost(*map(float, done.stderr.split()[-2:]), sum(1 for _ in output))


def csv(asked):
    site = old_site(asked.folder, 100, 12)
    first = month_after(LAST_MONTH, -11)
    times = map(site.calendar.start_of, (first, month_after(LAST_MONTH)))
    dump = sys.executable, "-c", _DUMP, site.state_dir / "totals.db", *times
    meters = [f"--meter={meter.name}" for meter in site.meters]
    report = *RHOGATE, "report", site.path, *meters, "--show=hours", "--csv", "--to=2026-01-31"
    rounds = [(cost_of(*report, f"--from={first}"), cost_of(*dump)) for _ in range(asked.rounds)]
    print("| | Lines | CPU, s | Memory, MiB |\n|---|--:|--:|--:|")
    names = "`rhogate report`, a year", "The plain dump", "`rhogate report`, a month"
    month = cost_of(*report, f"--from={LAST_MONTH}")
    for name, costs in zip(names, (*zip(*rounds, strict=True), [month]), strict=True):
        seconds, mebibytes, lines = map(statistics.median, zip(*costs, strict=True))
        print(f"| {name} | {lines:,.0f} | {seconds:.2f} | {mebibytes:.0f} |")
    ratios = sorted(own.seconds / plain.seconds for own, plain in rounds)
    print(f"\nRatio: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


def commands(asked):
    def column(site):
        for name, command in _COMMANDS.items():
            words = [word.format(config=site.path) for word in command.split()]
            cost = cost_of(*RHOGATE, *words)
            yield name, f"{cost.seconds:.2f} ({cost.mebibytes:.0f})"

    _print_table("CPU, s (memory, MiB)", asked, lambda site: dict(column(site)))


def page(asked):
    async def column(site):
        plant, books = _books_of(site, site.state_dir)
        books_only = dict.fromkeys(Sources.__slots__) | {
            "recent_spans": books.lookups.recent_spans,
            "books": books.lookups,
            "budget": Budget(lambda _: None, lambda: 0),
        }
        listen, cells = Endpoint("127.0.0.1", free_port()), {}
        async with (
            books,
            StatusPage(listen, plant, Sources(**books_only)),
            aiohttp.ClientSession(f"http://{listen}") as http,
        ):
            gc.freeze()
            for name, address in _REQUESTS.items():
                used = []
                for _ in range(1 if "report" in name else 5):
                    began = _cpu()
                    async with http.get(address) as answer:
                        await answer.read()
                    used.append(_cpu() - began)
                # A site may have no balance, and a young one no tickets.
                assert answer.status in (200, 404), await answer.text()
                cells[name] = f"{1000 * statistics.median(used):.0f}" if answer.ok else ""
        return cells

    _print_table("CPU, ms", asked, lambda site: asyncio.run(column(site)))


def folder(asked):
    async def column(site):
        state, cells = StateFolder(site.state_dir), {}
        cells["The database, MB"] = f"{state.database.stat().st_size / 1e6:.0f}"
        books = _books_of(site, site.state_dir)[1]
        with _timed(cells, "Opening, CPU s"):
            await books.__aenter__()
        with _timed(cells, "A backup, CPU s"):
            async with _watching_the_disk(cells, state.path):
                await books.back_up()
        assert state.backup.exists()
        with _timed(cells, "Closing, CPU s"):
            await books.__aexit__()
        state.backup.unlink()
        released = state.path.with_name("released")
        try:
            as_released(site, released)
            books = _books_of(site, released, MIDNIGHT + 2 * DAY)[1]
            with _timed(cells, "Opening a folder of 0.1.0, CPU s"):
                await books.__aenter__()
            await books.__aexit__()
        finally:
            shutil.rmtree(released)
        return cells

    _print_table("", asked, lambda site: asyncio.run(column(site)))


def _books_of(site, state_dir, utc=None):
    """The clock stands still, just after the folder's last save."""
    utc = utc or find(StateFolder(state_dir), thorough=False).account(FIRST_METER).counted_to + 1
    now = Instant(1000.0, utc)
    plant = Plant(site.calendar, now)
    buses = [Bus(b.name, "", 1, tuple(d.name for d in b.devices)) for b in site.buses]
    plant.configure(buses, site.meters, now, balances=site.balances)
    return plant, bookkeeper.Bookkeeper(state_dir, plant, lambda: Settings({}, ()), lambda: now)


@asynccontextmanager
async def _watching_the_disk(cells, folder):
    """Flush a small file again and again, as the journals do."""
    waits = [0.0]

    async def watch(file):
        while True:
            began = time.monotonic()
            await asyncio.to_thread(os.write, file, bytes(20_000))
            await asyncio.to_thread(os.fdatasync, file)
            await asyncio.sleep(0.1)
            waits.append(time.monotonic() - began - 0.1)

    with (folder / "flushed").open("wb") as file:
        watching = asyncio.create_task(watch(file.fileno()))
        yield
        watching.cancel()
    (folder / "flushed").unlink()
    cells["The longest wait for a flush meanwhile, s"] = f"{max(waits):.2f}"


@contextmanager
def _timed(cells, name):
    gc.disable()  # As when the daemon starts and stops.
    began = _cpu()
    yield
    cells[name] = f"{_cpu() - began:.2f}"
    gc.enable()


def _cpu():
    times = psutil.Process().cpu_times()
    return time.process_time() + times.children_user + times.children_system


def _print_table(corner, asked, column_of):
    columns = {}
    for size in asked.sites:
        meters, months = map(int, size.split("x"))
        age = f"{months // 12} y" if months % 12 == 0 else f"{months} mo"
        columns[f"{meters:,} × {age}"] = column_of(old_site(asked.folder, meters, months))
    print(f"| {corner} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in next(iter(columns.values())):
        print(f"| {name.strip()} | {' | '.join(cells[name] for cells in columns.values())} |")


def main():
    parts = {part.__name__: part for part in (csv, commands, page, folder)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--sites", nargs="+", default=SITES, help="each as METERSxMONTHS")
    parser.add_argument("--rounds", type=int, default=5, help="of `csv`")
    parser.add_argument("--folder", type=Path, help="keeps the sites for the next run: 4 GB")
    asked = parser.parse_args()
    logging.disable(logging.WARNING)
    bookkeeper.HUNG_AFTER = bookkeeper.STOP_WITHIN = 600
    with TemporaryDirectory() as scratch:
        asked.folder = asked.folder or Path(scratch)
        # An installed rhogate has its bytecode, which this first run makes.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=scratch)
        cost_of(*RHOGATE, "report", old_site(Path(scratch), 1, 1).path, "--month=2026-01")
        parts[asked.part](asked)


if __name__ == "__main__":
    main()
