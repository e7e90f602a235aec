"""State folders with years of records, made in seconds.

One meter is counted through January 2026, with a stop in it. Its earlier months are written
directly, and SQL copies it to the other meters. Every ten meters have a balance.
"""

import asyncio
import random
import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

from gateway.config.site import load_site
from gateway.core.totals.amounts import Totals
from gateway.core.totals.calendar import month_after
from gateway.core.totals.gaps import Gap
from gateway.core.totals.records import AuditEntry
from gateway.core.totals.spans import Adjustment, Correction, Span, SpanKind
from gateway.store import schema
from gateway.store.finding import find
from gateway.store.folder import StateFolder
from gateway.store.store import Changes, Store
from tests.benchmarks.workload import Workload
from tests.support.metering import DAY, HOUR, MIDNIGHT, Skid

FIRST_METER = "FQ-0"
LAST_MONTH = date(2026, 1, 1)
TICKETS_A_DAY = 4
_PERIODS = 'periods: {timezone: Asia/Shanghai, day_starts: "08:00", shifts: ["08:00", "20:00"]}\n'
_RELEASED = Path(__file__).parents[1] / "store" / "kept_states" / "format-1" / "totals.db"
_WITHOUT_CARE = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"


def old_site(folder, meters, months):
    """It is made if it is not in `folder` yet. Nothing listens on its buses."""
    own = folder / f"{meters}-meters-{months}-months"
    path, done = own / "plant.yaml", own / "done"
    if not done.exists():
        shutil.rmtree(own, ignore_errors=True)
        own.mkdir(parents=True)
        workload = Workload(meters)
        text = workload.yaml(range(1, len(workload.buses) + 1), 4840, None)
        path.write_text(text + balances_of(workload.names) + _PERIODS)
    site = load_site(path)
    if not done.exists():
        asyncio.run(count_one_meter(site))
        copy_to_all_meters(site, Workload(meters).names, months)
        done.touch()
    return site


def balances_of(names):
    groups = (names[n : n + 10] for n in range(0, len(names) - 1, 10))
    lines = [f"  B-{one}: {{in: [{one}], out: [{', '.join(rest)}]}}\n" for one, *rest in groups]
    return f"balances:\n{''.join(lines)}" if lines else ""


async def count_one_meter(site):
    start, noise = site.calendar.start_of(LAST_MONTH), random.Random(1)
    for days in (10, 22):
        skid = Skid(start, site.calendar, names=[FIRST_METER], stale_after=2 * HOUR)
        async with skid.bookkeeper(site.state_dir):
            skid.poll()
            for _ in range(24 * days):
                flow, temperature = noise.uniform(5, 40), noise.uniform(5, 25)
                skid.run(HOUR, every=HOUR, flow=flow, temperature=temperature)
        start = skid.now.utc + HOUR


def copy_to_all_meters(site, names, months=1):
    folder = StateFolder(site.state_dir)
    folder.lock()
    found = find(folder, thorough=False)
    records = [(FIRST_METER, record) for record in _earlier_records(site.calendar, months - 1)]
    account = found.account(FIRST_METER)
    with closing(Store(folder, found)) as store:
        store.save(Changes(account.counted_to, {}, records), at_once=True)
        # As after a backup, the journals let go of the records.
        store.backup_serial = store.position.serial
        for last in (False, True):
            changes = Changes(account.counted_to, dict.fromkeys(names, account))
            store.save(changes, at_once=True, whole=True, last=last)
    folder.unlock()
    folder.backup.unlink(missing_ok=True)
    others = [(name,) for name in sorted(names) if name != FIRST_METER]
    with closing(sqlite3.connect(folder.database)) as database:
        database.executescript(_WITHOUT_CARE)
        with database:
            for table in ("periods", "gaps", "adjustments"):
                rest = ", ".join(f'"{column}"' for column in schema.columns()[table][1:])
                database.execute(f"CREATE TEMP TABLE one_{table} AS SELECT {rest} FROM {table}")
                database.executemany(f"INSERT INTO {table} SELECT ?, * FROM one_{table}", others)
        database.execute("PRAGMA journal_mode = WAL")


def _earlier_records(calendar, months):
    """Periods; each day, tickets, a gap and an audit entry; and each week, adjustments."""
    noise, number = random.Random(2), 0
    first, end = map(calendar.start_of, (month_after(LAST_MONTH, -months), LAST_MONTH))

    def span(kind, start, end):
        volume, temperature = noise.uniform(5, 40) * (end - start) / HOUR, noise.uniform(5, 25)
        density = 638 - 1.4 * temperature
        return Span(kind, start, end, Totals(volume * density, volume), temperature, density)

    for kind in calendar.kinds:
        start = first
        while start < end:
            period = span(kind, *calendar.period_at(kind, start))
            yield period
            start = period.end
    for count, day in enumerate(range(int(first), int(end), DAY)):
        for start in range(day, day + DAY, DAY // TICKETS_A_DAY):
            number += 1
            batch = span(SpanKind.BATCH, start, start + DAY // TICKETS_A_DAY)
            yield batch._replace(number=number, label=f"Truck {number}", operator="dcs")
        yield Gap(day + 99.0, count, "The device does not answer.", 0.0, day + 101.0, 2.0, 0.0)
        yield AuditEntry(day + 99.0, "maintenance", FIRST_METER, "", "dcs", "off", "on")
        if count % 7 == 0:
            yield Adjustment(SpanKind.HOUR, day + 99.0, day + 101.0, Totals(7.0))
            yield Correction(10.0, day + 2.0 * DAY, "root", "Weighbridge", day + DAY / 2)


def as_released(site, state):
    """Put the same periods and gaps into a folder of release 0.1.0."""
    state.mkdir()
    with closing(sqlite3.connect(shutil.copy(_RELEASED, state))) as database:
        database.executescript(_WITHOUT_CARE)
        database.execute("ATTACH ? AS new", [str(site.state_dir / "totals.db")])
        with database:
            for table in ("totals", "standings"):
                database.execute(
                    f"INSERT INTO {table} SELECT a.meter, t.record"
                    f" FROM new.accounts a, {table} t WHERE t.meter = 'FQ'"
                )
            for table, only in (("periods", "AND kind IN ('Hour', 'Shift', 'Day')"), ("gaps", "")):
                rows = database.execute(f"PRAGMA main.table_info({table})")
                columns = ", ".join(f'"{row[1]}"' for row in rows)
                database.execute(
                    f"INSERT OR IGNORE INTO main.{table} SELECT {columns} FROM new.{table}"
                    f" WHERE start < {MIDNIGHT} {only}"
                )
        database.execute("PRAGMA main.journal_mode = WAL")
