"""What the history costs, and how fast it is read: `python -m tests.benchmarks.history PART`."""

import argparse
import asyncio
import sqlite3
import statistics
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import numpy as np
import psutil
import uvloop
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import Primitives, nodeid_from_binary, struct_from_binary

from gateway.common.history import HOUR, MINUTE, in_ms
from gateway.core.field import Bus, Poll, Sample
from gateway.core.plant import Plant
from gateway.core.values import Instant, Value
from gateway.history import segment
from gateway.history.archive import Archive
from gateway.history.historian import Historian
from gateway.history.recorder import READING, TOTAL, Batch, Layout, Part
from gateway.history.settings import FILES, HistorySettings
from gateway.store.bookkeeper import Bookkeeper
from gateway.store.ledgers import Settings
from tests.benchmarks.books import RHOGATE, cost_of
from tests.benchmarks.old_folders import old_site
from tests.benchmarks.overload import WORKLOAD, losses, polling_gateway, slowest_read
from tests.support.opcua import connected, new_client
from tests.support.raw_client import parameters, raw_client, status_of
from tests.support.sites import read_site
from tests.support.waiting import until

# Standard deviations. Every value is a float32 from its device, and independent of the last.
NOISE = {"flow": 0.005, "temp": 0.05, "pressure": 0.03, "density": 0.1}
JITTER = 0.002
DAY = 86400


class NoisyPlant:
    """On a virtual clock. Each meter has a flowmeter and a transmitter."""

    def __init__(self, folder, points, meters, settings):
        site = read_site(folder, _site_text(points, meters))
        self.now = Instant(1000.0, time.time() // 3600 * 3600)
        self.plant = Plant(site.calendar, self.now)
        buses = [Bus(b.name, "", 1, tuple(d.name for d in b.devices)) for b in site.buses]
        self.plant.configure(buses, site.meters, self.now)
        self.books = Bookkeeper(folder, self.plant, lambda: Settings({}, ()), lambda: self.now)
        self.history = Historian(folder, self.plant, lambda: settings, lambda: self.now, self._utc)
        self._points, self._random = points, np.random.default_rng(1)
        self._means = self._random.uniform([5, 5, 15, 600], [40, 25, 20, 640], (meters, 4))

    def _utc(self):
        return self.now.utc

    def next_polls(self):
        self.now = Instant(self.now.monotonic + 1, self.now.utc + 1)
        noise = self._random.normal(size=self._means.shape) * list(NOISE.values())
        noise[:, 0] *= self._means[:, 0]
        rows = (self._means + noise).astype(np.float32).tolist()
        delays = (self._random.normal(size=(len(rows), 2)) * JITTER - [0.03, 0.02]).tolist()
        polls = []
        for number, (row, delay) in enumerate(zip(rows, delays, strict=True)):
            numbers = dict(zip(NOISE, row, strict=True))
            for kind, points, late in zip("FT", (["flow"], self._points), delay, strict=True):
                at, device = (
                    Instant(self.now.monotonic + late, self.now.utc + late),
                    f"{kind}{number}",
                )
                samples = [Sample(f"{device}.{p}", Value(numbers[p], at)) for p in points]
                polls.append(Poll(device, at, samples, 0.01))
        return polls


def _site_text(points, meters):
    units = {"flow": "m3/h", "temp": "degC", "pressure": "bara", "density": "kg/m3"}

    def device(name, unit, points):
        listed = ", ".join(
            f"{p}: {{register: {30001 + 2 * n}, type: float32, unit: {units[p]}}}"
            for n, p in enumerate(points)
        )
        return f"      {name}: {{unit_id: {unit}, byte_order: ABCD, points: {{{listed}}}}}"

    buses, specs = ["buses:"], ["meters:"]
    for n in range(meters):
        if n % 20 == 0:
            buses += [f"  B{n}:", f"    tcp: 127.0.0.1:{n + 1}", "    devices:"]
        buses += [device(f"F{n}", n % 20 + 1, ["flow"]), device(f"T{n}", n % 20 + 21, points)]
        inputs = ", ".join(f"{p.replace('temp', 'temperature')}: T{n}.{p}" for p in points)
        model = "" if "density" in points else ", density_model: ammonia"
        specs.append(f"  FQ-{n}: {{volume_flow: F{n}.flow, {inputs}, max_flow: 50 m3/h{model}}}")
    return "\n".join([*buses, *specs, ""])


async def cost(asked):
    """Two plants, with and without a history, take turns each second."""
    meters = asked.meters or 1000
    print("| Noisy inputs | Bytes a reading | CPU µs: noting | Writing | The meter itself |")
    print("|---|--:|--:|--:|--:|")
    for points in (["temp"], ["temp", "pressure"], ["temp", "pressure", "density"]):
        with TemporaryDirectory() as one, TemporaryDirectory() as other:
            with_it = NoisyPlant(Path(one), points, meters, HistorySettings())
            without = NoisyPlant(Path(other), points, meters, None)
            async with with_it.books, with_it.history, without.books:
                figures = await _take_turns(with_it, without, Path(one) / "history")
        size, *seconds = (figure / meters for figure in figures)
        cells = " | ".join(f"{1e6 * each:.1f}" for each in seconds)
        print(f"| flow, {', '.join(points)} | {size:.1f} | {cells} |", flush=True)


async def _take_turns(with_it, without, folder):
    """For one second of all meters. The first five minutes hold what each file has only once."""
    noting, own, writing, sizes = [], [], 0.0, []
    for second in range(1, 601):
        used = {}
        for plant in (with_it, without)[:: 1 if second % 2 else -1]:
            polls, began = plant.next_polls(), time.process_time()
            for poll in polls:
                plant.plant.accept(poll)
            used[plant] = time.process_time() - began
        noting.append(used[with_it] - used[without])
        own.append(used[without])
        if second % 60 == 0:
            await with_it.books.save()
        began = time.process_time()
        with_it.history.tick()
        await with_it.history.write()
        writing += time.process_time() - began
        if second % 300 == 0:
            sizes.append(sum(file.stat().st_size for file in folder.iterdir()))
    return (
        (sizes[1] - sizes[0]) / 300,
        statistics.median(noting),
        writing / 600,
        statistics.median(own),
    )


async def memory(_):
    """The real daemon's most, over three minutes."""
    for setting in ("history: off", "history: on"):
        async with polling_gateway(more=setting) as gateway:
            process, most = psutil.Process(gateway.daemon.process.pid), 0
            await asyncio.sleep(20)
            for _ in range(1700):
                most = max(most, process.memory_info().rss)
                await asyncio.sleep(0.1)
            print(f"{setting}: {most / 2**20:.1f} MiB", flush=True)


def fill(state, meters, days):
    """Noisy readings up to now. One hour is written as the gateway writes it, and then copied."""
    end = in_ms(time.time()) // MINUTE * MINUTE
    first, last = (end - round(days * DAY) * 1000) // HOUR * HOUR, end // HOUR * HOUR
    settings, batch_at = HistorySettings(keep=days * DAY), _batches(meters)
    with TemporaryDirectory() as scratch:
        archive = Archive(Path(scratch))
        for start in range(0, HOUR, MINUTE):
            archive.append(batch_at(start), HistorySettings())
        (one_hour,) = archive.folder.iterdir()
        (state / "history").mkdir(parents=True)
        for number, hours in enumerate(np.array_split(np.arange(first, last, HOUR), FILES), 1):
            _repeat(one_hour, state / "history" / f"{number:08}-0.db", hours.tolist())
    archive = Archive(state)
    for start in range(last, end, MINUTE):
        archive.append(batch_at(start), settings)


def _batches(meters):
    layout = Layout(("MassFlow", "VolumeFlow", "Temperature", "Density"), ("MassTotal",))
    random = np.random.default_rng(1)
    rows, totals = np.zeros((meters, 61, 4), READING), np.zeros(1, TOTAL)
    flow = 20 * (1 + NOISE["flow"] * random.normal(size=(meters, 61)))
    temperature = 20 + NOISE["temp"] * random.normal(size=flow.shape)
    density = 638 - 1.4 * temperature
    rows["number"] = np.stack([flow * density, flow, temperature, density], axis=2)
    offsets = np.arange(-0.5, 60)[:, None] + JITTER * random.normal(size=(meters, 61, 1))
    rows[:, 0], offsets[:, 0] = rows[:, -1], offsets[:, -1] - 60

    def batch_at(start):
        rows["utc"], totals["utc"] = start / 1000 + offsets, start / 1000 + 59
        parts = (Part(layout, own.tobytes(), totals.tobytes()) for own in rows)
        return Batch(start, start, start + MINUTE, dict(zip(WORKLOAD.names, parts, strict=False)))

    return batch_at


def _repeat(one_hour, path, hours):
    """A piece holds its times from its own start, so only its checksum changes."""

    def sealed(piece, meter_id, start, length):
        return piece[:-4] + segment._check(piece[:-4], meter_id, start, length)

    segment.create(path)
    with closing(sqlite3.connect(path)) as file:
        file.create_function("sealed", 4, sealed)
        file.execute("PRAGMA synchronous = OFF")
        file.execute("ATTACH ? AS one", [str(one_hour)])
        file.execute("INSERT INTO meters SELECT * FROM one.meters")
        for count, hour in enumerate(hours):
            for times, pieces, more in (
                ("batches", "chunks", ", mark"),
                ("slots", "summaries", ""),
            ):
                file.execute(
                    f"INSERT INTO main.{times} (id, start, length{more})"
                    f" SELECT id + 60 * {count}, start + {hour}, length{more} FROM one.{times}"
                )
                file.execute(
                    f"INSERT INTO main.{pieces} SELECT key + (60 * {count} << 20),"
                    f" sealed(data, key % (1 << 20), start + {hour}, length)"
                    f" FROM one.{pieces} CROSS JOIN one.{times} ON id = key >> 20"
                )
        file.commit()


async def reading(asked):
    """While the real daemon polls 1,000 meters. One client asks again and again."""
    with TemporaryDirectory() as temporary:
        state = asked.state or Path(temporary)
        if not (state / "history").exists():
            fill(state, asked.meters or 10, asked.days)
        more = f"history: {{keep: {max(asked.days, 90)} d}}"
        async with (
            polling_gateway(more=more, state=state) as gateway,
            raw_client(gateway.port) as client,
            connected(new_client(f"opc.tcp://127.0.0.1:{gateway.port}")) as library,
            aiohttp.ClientSession(f"http://127.0.0.1:{gateway.web_port}") as http,
        ):
            await until(lambda: gateway.daemon.log.count("mass flow is Good") >= WORKLOAD.meters)
            before = await losses(gateway, client)
            print("| Question | Values | Median ms (slowest) | Gateway's CPU ms, with polling |")
            print("|---|--:|--:|--:|")
            for name, question in _questions(client, library, http, asked.days).items():
                await _time(name, question, psutil.Process(gateway.daemon.process.pid))
            await _crowd(gateway, client, http, asked.days)
            polls, seconds = np.subtract(await losses(gateway, client), before)
            print(f"Polls lost: {polls:.0f}. Meter-seconds unmeasured: {seconds:g}")


def minutes(_):
    """`rhogate report --show minutes --csv`, with the start of the command."""
    print("| Meters | History, days | Asked for | Lines | CPU, s | Memory, MiB |")
    print("|--:|--:|---|--:|--:|--:|")
    for meters, days, lengths in ((1, 2, [24]), (1, 90, [24, 30 * 24]), (1000, 1 / 12, [1])):
        with TemporaryDirectory() as scratch:
            site = old_site(Path(scratch), meters, 1)
            fill(site.state_dir, meters, days)
            report = *RHOGATE, "report", site.path, "--show=minutes", "--csv"
            for hours in lengths:
                first = site.calendar.local(time.time() - hours * 3600)
                cost = cost_of(*report, f"--from={first:%Y-%m-%d %H:%M}")
                cells = f"{hours} h | {cost.lines:,} | {cost.seconds:.2f} | {cost.mebibytes:.0f}"
                print(f"| {meters:,} | {days:.2g} | {cells} |", flush=True)


async def _crowd(gateway, quiet, http, days):
    """For 20 s, 20 clients each ask for one day after another."""
    answers = []

    async def one():
        async with raw_client(gateway.port) as client:
            while True:
                answers.append(await _questions(client, None, http, days)["A day of raw values"]())

    crowd = asyncio.gather(*(one() for _ in range(20)))
    slowest = await slowest_read(quiet, 20)
    if crowd.done():
        crowd.result()
    crowd.cancel()
    with suppress(asyncio.CancelledError):
        await crowd
    print(
        f"20 clients got {len(answers)} days in 20 s. The slowest quiet Read took {slowest:.2f} s"
    )


def _questions(client, library, http, days):
    now, node = time.time(), ua.NodeId("FQ-0.MassFlow", 2)
    day = [datetime.fromtimestamp(now - ago, UTC) for ago in (1.25 * DAY, 0.25 * DAY)]
    average = [ua.NodeId(ua.ObjectIds.AggregateFunction_TimeAverage)]

    async def undecoded(details):
        count, point = 0, None
        while point or not count:
            answer = await client.send(
                "HistoryRead",
                parameters(
                    "HistoryRead",
                    HistoryReadDetails=details,
                    ReleaseContinuationPoints=False,
                    NodesToRead=[ua.HistoryReadValueId(node, ContinuationPoint=point)],
                ),
            )
            assert status_of(answer) == "Good"
            point, values = _point_and_count(answer)
            count += values
        return count

    async def by_library():
        return len(await library.get_node(node).read_raw_history(*day))

    async def trend(span):
        response = await http.get(f"/api/trend?meter=FQ-0&span={span:.0f}")
        return len((await response.json())["time"])

    async def minutes():
        response = await http.get(f"/api/minutes.csv?meter=FQ-0&span={DAY}")
        return (await response.text()).count("\n") - 1

    return {
        "A day of raw values": lambda: undecoded(ua.ReadRawModifiedDetails(False, *day, 0, True)),
        "The same, decoded by asyncua": by_library,
        "A day of TimeAverage by the minute": lambda: undecoded(
            ua.ReadProcessedDetails(*day, MINUTE, average)
        ),
        "The trend of ten minutes": lambda: trend(600),
        "The trend of six hours": lambda: trend(6 * 3600),
        f"The trend of {days:g} days": lambda: trend(days * DAY),
        "A day of minutes as CSV": minutes,
    }


def _point_and_count(answer):
    body = Buffer(answer)
    nodeid_from_binary(body)
    struct_from_binary(ua.ResponseHeader, body)
    body.skip(8)
    point = Primitives.Bytes.unpack(body)
    nodeid_from_binary(body)
    body.skip(5)
    return point, Primitives.Int32.unpack(body)


async def _time(name, question, gateway):
    taken, cpu = [], []
    for _ in range(11):
        await asyncio.sleep(0.37)
        began, used = time.monotonic(), sum(gateway.cpu_times()[:2])
        count = await question()
        taken.append(1000 * (time.monotonic() - began))
        cpu.append(1000 * (sum(gateway.cpu_times()[:2]) - used))
    times = f"{statistics.median(taken):.0f} ({max(taken):.0f})"
    print(f"| {name} | {count:,} | {times} | {statistics.median(cpu):.0f} |", flush=True)


def main():
    parts = {part.__name__: part for part in (cost, memory, reading, minutes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--meters", type=int, help="with a history: 1000, or 10 for `reading`")
    parser.add_argument("--days", type=float, default=90, help="of history to read")
    parser.add_argument("--state", type=Path, help="a folder that keeps it for the next run")
    asked = parser.parse_args()
    if asyncio.iscoroutine(work := parts[asked.part](asked)):
        uvloop.run(work)


if __name__ == "__main__":
    main()
