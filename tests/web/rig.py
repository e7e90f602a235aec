"""A plant that a test feeds by hand, and its page."""

import struct

from gateway.common.budget import Budget
from gateway.common.endpoint import Endpoint
from gateway.config.wired import described
from gateway.core.field import Bus, Poll, Sample
from gateway.core.plant import Plant
from gateway.core.totals.account import Account
from gateway.core.totals.amounts import NOTHING, Totals
from gateway.core.totals.spans import OpenSpan, Span, SpanKind
from gateway.core.values import Instant
from gateway.history.historian import Historian
from gateway.opcua.tags import node_ids
from gateway.web.server import StatusPage
from gateway.web.sources import Sources
from tests.support.ports import free_port
from tests.support.sites import read_site

SILENT = "It does not answer. Check its cable."
ALWAYS_600 = "{at: 0 degC, density: 600 kg/m3, mu1: 0, mu2: 0, valid: -40 to 50 degC}"
AN_HOUR = Span(SpanKind.HOUR, 1767225600, 1767229200, Totals(6000, 10), 20, 600)


def site_text(count):
    """FQ-1 to FQ-count, each with a device of its own: FT-1 and so on."""
    lines = ["periods: {timezone: Asia/Shanghai}", "buses:"]
    for n in range(1, count + 1):
        if n % 100 == 1:
            lines += [f"  skid-{n}:", f"    tcp: 192.0.2.10:{500 + n}", "    devices:"]
        lines += [
            f"      FT-{n}:",
            f"        unit_id: {n % 100 + 1}",
            "        points:",
            "          flow: {register: 30001, type: float32, byte_order: ABCD, unit: m3/h}",
            "          temp: {register: 40001, type: int16, scale: 0.1, unit: degC}",
        ]
    lines.append("meters:")
    for n in range(1, count + 1):
        lines += [
            f"  FQ-{n}:",
            f"    description: Line {n}",
            f"    volume_flow: FT-{n}.flow",
            f"    temperature: FT-{n}.temp",
            "    max_flow: 50 m3/h",
            "    stale_after: 10 min",
            f"    quadratic: {ALWAYS_600}",
        ]
    return "\n".join(lines) + "\n"


class Rig:
    def __init__(self, folder, text=None):
        self.folder = folder
        self.modbus = self.opcua = None
        self.connected, self.rejected, self.refused, self.periods = [], [], [], []
        self.site = read_site(folder, text or site_text(3))
        self.plant = Plant(self.site.calendar, Instant.now())
        self._configure()
        self.budget = Budget(self.plant.expire, lambda: self.plant.times_stale)
        self.history = Historian(folder, self.plant, lambda: self.site.history)
        self.history.reconfigure()
        self.listen = Endpoint("127.0.0.1", free_port())

    def reload(self, text):
        self.site = read_site(self.folder, text)
        self._configure()
        self.history.reconfigure()

    def _configure(self):
        buses = [
            Bus(b.name, str(b.connection), b.poll_every, tuple(d.name for d in b.devices), True)
            for b in self.site.buses
        ]
        self.plant.configure(buses, self.site.meters, Instant.now(), balances=self.site.balances)

    def page(self):
        server = self.opcua
        sources = Sources(
            connected_clients=server.connected_clients if server else lambda: self.connected,
            rejected_clients=server.rejected_clients if server else lambda: self.rejected,
            refused_clients=server.refused_clients if server else lambda: self.refused,
            recent_spans=self.recent_spans,
            books=None,
            node_ids=node_ids,
            wiring=lambda point: described(self.site.points[point]),
            signal=lambda point: self.site.points[point].spec.signal,
            history=self.history,
            budget=self.budget,
            modbus=self.modbus,
        )
        return StatusPage(self.listen, self.plant, sources)

    async def recent_spans(self, meter, limit, kinds):
        if isinstance(self.periods, Exception):
            raise self.periods
        return [period for period in self.periods if period.kind in kinds][:limit]

    def feed(self, n, flow=10.0, temperature=20.0, at=None):
        self.history.tick()
        at = at or Instant.now()
        readings = {
            f"FT-{n}.flow": (flow, struct.pack(">f", flow)),
            f"FT-{n}.temp": (round(temperature * 10), struct.pack(">h", round(temperature * 10))),
        }
        samples = [
            Sample(point, self.site.points[point].spec.signal.value(point, raw, at), data, raw)
            for point, (raw, data) in readings.items()
        ]
        self.plant.accept(Poll(f"FT-{n}", at, samples, 0.012))

    def save(self, n, mass, restored=False, **amounts):
        """All of it is in the open hour, day and batch, which began a minute ago."""
        now = Instant.now()
        start = now.utc - 60
        periods = (
            OpenSpan(SpanKind.HOUR, start, start + 3600, NOTHING),
            OpenSpan(SpanKind.DAY, start, start + 86400, NOTHING),
        )
        account = Account.new(start).changed(periods=periods)
        account = account._replace(counted_to=now.utc, totals=Totals(mass, **amounts))
        self.plant.meters[f"FQ-{n}"].totals.show(
            account.fallen_back() if restored else account, now
        )

    def silence(self, n):
        """The device last answered an hour ago."""
        now = Instant.now()
        self.feed(n, at=Instant(now.monotonic - 3600, now.utc - 3600))
        self.plant.accept(Poll(f"FT-{n}", now, [], None, SILENT))
        # A silent point takes up the cause from its device within two seconds.
        self.plant.expire(Instant(now.monotonic + 2, now.utc))


def flowing(folder, count):
    rig = Rig(folder, site_text(count))
    for n in range(1, count + 1):
        rig.feed(n)
        rig.save(n, mass=n)
    return rig
