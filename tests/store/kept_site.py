"""The site of the kept state folder of format 2, and the hour that it has run.

`python -m tests.store.kept_site` writes the folder. Once it is released, it never changes.
"""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from gateway.common.site_files import KeptFiles
from gateway.config.kept import KEPT_NAME, kept_content
from gateway.config.site import load_site
from gateway.core.field import Bus
from gateway.history.historian import Historian
from tests.support.metering import Skid, utc

FOLDER = Path(__file__).with_name("kept_states") / "format-2"
SITE_FILE = Path("/srv/rhogate/plant.yaml")
TEXT = """\
buses:
  skid:
    tcp: 192.0.2.10:502
    poll_every: 5 s
    devices:
      FT:
        unit_id: 1
        byte_order: ABCD
        points:
          flow: {register: 30001, type: float32, unit: m3/h}
          total: {register: 30003, type: uint32, unit: L}
          temp: {register: 30005, type: float32, unit: degC}
          mass: {register: 30007, type: float32, unit: kg/h}
          count: {register: 30009, type: uint32, unit: L}
meters:
  IN:
    volume_flow: FT.flow
    volume_counter: FT.total
    temperature: FT.temp
    density: 1000 kg/m3
    max_flow: 10 m3/h
    accuracy: {flow: 1 %, density: 0 kg/m3}
  OUT:
    mass_flow: FT.mass
    density: 500 kg/m3
    max_flow: 10 t/h
    frozen_after: never
    accuracy: {flow: 2 %}
  液氨 3: {volume_counter: FT.count, density: 800 kg/m3, max_flow: 20 m3/h}
balances:
  NH3: {in: [IN], out: [OUT]}
periods: {timezone: Asia/Shanghai, shifts: [00:00, 12:00]}
"""
START = utc("2027-01-31 23:30+08:00")
"""All other times are in seconds from here. At 1800, every kind of period ends."""
LAST_DAY = date(2027, 1, 31)
KILLED_AT = 3300


class KeptSite(Skid):
    """IN passes 1 kg/s, OUT 0.5 kg/s and the counter 1.6 kg/s."""

    def __init__(self, folder, second=0):
        self.site = load_site(SITE_FILE, KeptFiles({str(SITE_FILE): TEXT.encode()}))
        super().__init__(START + second, self.site.calendar)
        clocks = lambda: self.now, lambda: self.now.utc
        self.history = Historian(folder, self.plant, lambda: self.site.history, *clocks)

    def configure(self):
        buses = [Bus("skid", "", 5, ("FT",))]
        self.plant.configure(buses, self.site.meters, self.now, (), self.site.balances)

    def poll(self, silent=()):
        m3 = (self.now.utc - START) / 1000
        readings = {"total": m3, "count": 2 * m3, "temp": 20, "flow": 3.6, "mass": 1800}
        self.read({f"FT.{point}": n for point, n in readings.items() if point not in silent})

    async def run_to(self, second, books, silent=()):
        while self.now.utc < START + second:
            self.wait(1)
            self.history.tick()
            if self.now.utc % 5 == 0:
                self.poll(silent)
            if self.now.utc % 20 == 0:
                assert await books.save()
                await self.history.write()


async def write(live, folder):
    site = KeptSite(live)
    async with site.bookkeeper(live) as books, site.history:
        site.poll()
        await site.run_to(600, books)
        await books.reset_batch("OUT", "ana", "京A 12345")
        await site.run_to(1700, books)
        await site.run_to(1895, books, silent=["flow", "total"])
        await site.run_to(2000, books)
        await site.run_to(2095, books, silent=["mass"])
        await books.correct_day("OUT", LAST_DAY, 50, "Weighbridge slip 41", "ben")
        await books.back_up()
        await site.run_to(2500, books)
        await books.set_maintenance("液氨 3", True, "ana")
        folder.mkdir()
        # The database stays at this moment, so only the journals hold what comes later.
        source, target = (sqlite3.connect(at / "totals.db") for at in (live, folder))
        with closing(source), closing(target):
            source.backup(target)
        await site.run_to(3000, books)
        await books.reset_batch("OUT", "ana", "B-AB 123")
        await books.correct_day("OUT", LAST_DAY, -20, "Flushed to the flare", "ben")
        await site.run_to(KILLED_AT, books)
        for name in "totals-1.journal", "totals-2.journal", "totals-backup.db":
            shutil.copy(live / name, folder)
    shutil.copytree(live / "history", folder / "history")
    (folder / KEPT_NAME).write_bytes(kept_content(site.site))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        asyncio.run(write(Path(scratch), FOLDER))
