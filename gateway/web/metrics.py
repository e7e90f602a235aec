"""The plant in Prometheus's text format. A Bad value is NaN, never 0."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from gateway import __version__
from gateway.common.masters import ModbusService
from gateway.core.device_tags import DEVICE_TAGS
from gateway.core.owners import BALANCE_TAGS, METER_TAGS
from gateway.core.plant import Plant
from gateway.core.tags import Tag
from gateway.core.values import Instant
from gateway.web.sharing import in_steps
from gateway.web.sources import Sources
from gateway.web.status import saving_problem

_LINES_PER_STEP = 200
_number_text: Callable[[float], str] = floatToGoString

_Table = Mapping[str, tuple[str, Callable[[Any], float]]]
"""By name: the help text, and how to read the number. A name ending in _total is a counter."""


def _from_tags(tags: Iterable[Tag[Any]]) -> _Table:
    def reader(tag: Tag[Any], when_bad: float) -> Callable[[Any], float]:
        return lambda subject: when_bad if (number := tag.number(subject)) is None else number

    return {m.name: (m.help, reader(tag, m.when_bad)) for tag in tags if (m := tag.metric)}


# Only numbers that are not tags are named here.
_METER: _Table = {
    **_from_tags(METER_TAGS),
    "quality": ("0 Good, 1 Uncertain, 2 Bad", lambda m: m.mass_flow.reason.quality),
}
_BALANCE: _Table = {**_from_tags(BALANCE_TAGS), "quality": _METER["quality"]}
_DEVICE: _Table = {**_from_tags(DEVICE_TAGS), "polls_total": ("Polls", lambda d: d.polls)}
_BUS: _Table = {
    "connected": ("1 while its socket or port is open", lambda b: b.connected),
    "cycle_seconds": ("Length of its last cycle", lambda b: b.cycle_time),
    "cycles_total": ("Cycles", lambda b: b.cycles),
    "skipped_cycles_total": ("Cycles skipped because one overran", lambda b: b.skipped_cycles),
}


@dataclass
class _OneFamily:
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


def exposition(plant: Plant, sources: Sources) -> Iterator[bytes]:
    yield generate_latest(PROCESS_COLLECTOR)
    yield _text(_info())
    unsaved = False
    for some in in_steps(list(plant.meters.values()), _LINES_PER_STEP):
        unsaved = unsaved or bool(saving_problem(some))
        yield b""
    for name, meaning, number in (
        ("polling", "1 while every bus makes progress", plant.is_polling(Instant.now())),
        ("tasks", "Running asyncio tasks, which must not grow", len(asyncio.all_tasks())),
        ("config_problem", "1 while the file on disk does not run", bool(plant.config_problem)),
        ("simulated", "1 if the devices are simulated", plant.simulated),
        ("active", "0 while a pair's member is standby or unconfirmed", not plant.why_not_active),
        ("pair_problem", "1 while the pair could not lose a member", bool(plant.pair_problem)),
        ("totals_unsaved", "1 while the totals cannot be saved", unsaved),
        ("history_unsaved", "1 while the history cannot be written", bool(sources.history.problem)),
        ("overloaded", "1 while clients ask for more than it can serve", sources.budget.overloaded),
        ("connected_clients", "OPC UA sessions", len(sources.connected_clients())),
        ("rejected_clients", "Certificates not yet trusted", len(sources.rejected_clients())),
    ):
        yield _text(GaugeMetricFamily(f"rhogate_{name}", meaning, number))
    if sources.modbus:
        yield from _modbus_server(sources.modbus())
    yield from _families("meter", plant.meters, _METER)
    yield from _families("balance", plant.balances, _BALANCE)
    yield from _families("device", plant.devices, _DEVICE)
    yield from _families("bus", plant.buses, _BUS)
    yield from _bus_faults(plant)


def _info() -> Metric:
    family = GaugeMetricFamily("rhogate_build_info", "The version", labels=["version"])
    family.add_metric([__version__], 1)
    return family


def _modbus_server(service: ModbusService) -> Iterator[bytes]:
    counts, connections = service.counts, sum(master.connections for master in service.masters)
    yield _text(GaugeMetricFamily("rhogate_modbus_connections", "Of masters", connections))
    for name, meaning, count in (
        ("requests", "Requests from masters", counts.requests),
        ("refused_requests", "Those answered with an exception", counts.refused_requests),
        ("dropped_connections", "Connections that the gateway ended", counts.dropped_connections),
    ):
        yield _text(CounterMetricFamily(f"rhogate_modbus_{name}_total", meaning, count))


def _families(label: str, members: Mapping[str, object], table: _Table) -> Iterator[bytes]:
    labelled = []
    for some in in_steps(list(members.items()), _LINES_PER_STEP):
        labelled += [(f"{label}={_quoted(name)}", member) for name, member in some]
        yield b""
    for name, (meaning, read) in table.items() if members else ():
        yield from _family(f"rhogate_{label}_{name}", meaning, labelled, read)


def _bus_faults(plant: Plant) -> Iterator[bytes]:
    counts = []
    for some in in_steps(list(plant.buses.values())):
        for bus in some:
            name = _quoted(bus.name)
            counts += [(f'bus={name},kind="{kind}"', count) for kind, count in bus.faults.items()]
        yield b""
    if counts:
        yield from _family("rhogate_bus_faults_total", "Faults", counts, float)


def _family(
    name: str, meaning: str, labelled: Sequence[tuple[str, Any]], read: Callable[[Any], float]
) -> Iterator[bytes]:
    """The library would take four times as long to write the lines."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    yield _text(kind(name, meaning))
    for some in in_steps(labelled, _LINES_PER_STEP):
        lines = [f"{name}{{{labels}}} {_number_text(read(item))}\n" for labels, item in some]
        yield "".join(lines).encode()


def _quoted(name: str) -> str:
    """A name holds no line break."""
    return '"{}"'.format(name.replace("\\", r"\\").replace('"', r"\""))


def _text(family: Metric) -> bytes:
    return generate_latest(_OneFamily(family))
