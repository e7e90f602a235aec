"""One scan of a DCS: a batched Read of all its nodes, and a poll for each of its devices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

from asyncua import ua

from gateway.core import clock
from gateway.core.field import NodeSample, Sample
from gateway.core.reasons import Reason
from gateway.core.values import Instant, Value
from gateway.opcua.source import units, wire
from gateway.opcua.source.heartbeat import Heartbeat, Verdict
from gateway.opcua.source.namespaces import Namespaces, NodeProblem, uris_in
from gateway.opcua.source.point import LastUnits, PolledNode
from gateway.opcua.source.session import NAMESPACES, STATE, Session
from gateway.opcua.source.specs import DcsBusSpec, DcsDeviceSpec, NodeAddress

_LONGEST_CACHED = 0.5
# A node with no unit may be given one. Few are looked up at a time, so that no scan is late.
_LOOKED_AGAIN_EVERY, _LOOKED_AGAIN_AT_ONCE = 60.0, 200
_MISTAKES = Reason.NODE_UNUSABLE, Reason.WRONG_UNIT


class Outcome(NamedTuple):
    """What a scan found of one device."""

    device: str
    samples: list[Sample]
    response_time: float
    problem: str = ""
    waited: float | None = None
    """Seconds, while its heartbeat has yet to move. It has no samples until then."""


class _Device:
    def __init__(
        self,
        spec: DcsDeviceSpec,
        namespaces: Namespaces,
        uris: Sequence[str],
        last_units: LastUnits,
    ) -> None:
        self.spec = spec
        self.points: list[PolledNode] = []
        self.unresolved: dict[str, str] = {}
        """By point, why it is not read."""
        self.verdict: Verdict | None = None
        for point in spec.points:
            try:
                node = namespaces.resolve(point.name, point.node, uris)
                self.points.append(PolledNode(point, node, uris, last_units))
            except NodeProblem as problem:
                self.unresolved[point.name] = f"{point.name} {problem}"
        self.heartbeat_item = STATE
        try:
            self.heartbeat_item = wire.item(namespaces.resolve(spec.name, spec.heartbeat, uris))
        except NodeProblem as problem:
            self.verdict = Reason.NODE_UNUSABLE, f"{spec.name}'s heartbeat {problem}"

    def samples(self, readings: Iterator[wire.Reading], at: Instant) -> list[Sample]:
        """Takes as many readings as it has points."""
        pairs = zip(self.points, readings, strict=False)
        samples: list[Sample] = [point.sample(reading, at) for point, reading in pairs]
        for name, why in self.unresolved.items():
            samples.append(NodeSample(name, Value(None, at, Reason.NODE_UNUSABLE, why), status=""))
        return samples


class Scanner:
    """Good for one session and one set of settings, while the namespaces stay as they are."""

    def __init__(
        self,
        spec: DcsBusSpec,
        namespaces: Namespaces,
        listed: wire.Reading,
        heartbeats: dict[tuple[str, NodeAddress], Heartbeat],
        last_units: LastUnits,
    ) -> None:
        """`listed` is the server's namespace array. `heartbeats` last as long as the session."""
        self.spec = spec
        self._listed = listed
        self._heartbeats = heartbeats
        # One that goes unread for a while would later seem to have moved.
        for unused in heartbeats.keys() - {(each.name, each.heartbeat) for each in spec.devices}:
            del heartbeats[unused]
        uris = uris_in(listed)
        self._devices = [_Device(device, namespaces, uris, last_units) for device in spec.devices]
        self._points = [point for device in self._devices for point in device.points]
        self._values = [wire.item(point.node) for point in self._points]
        self._beats = list(dict.fromkeys(device.heartbeat_item for device in self._devices))
        self._with_units: list[PolledNode] = []
        self._in_turn = cycle(self._points)
        self._looked_again_at = clock.monotonic()

    async def scan(self, session: Session) -> list[Outcome] | None:
        """None if the namespaces have changed, so that any reading may be of the wrong node."""
        # A unit can be changed while the DCS runs, so each is read in each scan.
        unit_items = [point.unit_item or STATE for point in self._with_units]
        # What vouches for the values is read after them, in case this takes several requests.
        items = [*self._values, *unit_items, *self._beats, STATE, NAMESPACES]
        # A value is as old as the request, however late the reply is taken.
        at = Instant.now()
        *readings, state, listed = await session.read(
            items, min(self.spec.poll_every / 2, _LONGEST_CACHED)
        )
        took = clock.monotonic() - at.monotonic
        if listed != self._listed:
            return None
        values, rest = readings[: len(self._values)], iter(readings[len(self._values) :])
        for point, reading in zip(self._with_units, rest, strict=False):
            point.take_unit(reading)
        beats = dict(zip(self._beats, rest, strict=True))
        if at.monotonic >= self._looked_again_at + _LOOKED_AGAIN_EVERY:
            self._looked_again_at = at.monotonic
            for point in islice(self._in_turn, _LOOKED_AGAIN_AT_ONCE):
                point.is_looked_up &= point.has_unit
        await self._look_up_units(session, values)
        in_turn, stopped = iter(values), self._stopped(state)
        return [
            self._outcome(device, device.samples(in_turn, at), beats, stopped, at, took)
            for device in self._devices
        ]

    async def read_once(self, session: Session, at: Instant) -> list[Sample]:
        """The points as they read now, whatever their heartbeats do."""
        values = await session.read(self._values)
        await self._look_up_units(session, values)
        in_turn = iter(values)
        return [sample for device in self._devices for sample in device.samples(in_turn, at)]

    async def _look_up_units(self, session: Session, values: list[wire.Reading]) -> None:
        """Only once a node gives a value, since a DCS that starts may add its nodes late."""
        pairs = zip(self._points, values, strict=True)
        new = [point for point, value in pairs if not point.is_looked_up and value[0] < wire.BAD]
        if not new:
            return
        found = await session.properties([point.node for point in new], units.PROPERTY)
        for point, node in zip(new, found, strict=True):
            point.unit_item = None if node is None else wire.item(node)
        readings = iter(await session.read([p.unit_item for p in new if p.unit_item]))
        for point in new:
            point.take_unit(next(readings) if point.unit_item else None)
            point.is_looked_up = True
        self._with_units = [point for point in self._points if point.unit_item]

    def _stopped(self, state: wire.Reading) -> Verdict | None:
        number = wire.decoded(state)
        if not isinstance(number, int) or number == ua.ServerState.Running:
            return None
        name = next((each.name for each in ua.ServerState if each == number), number)
        return Reason.DCS_OUT_OF_SERVICE, (
            f"The server {self.spec.connection.url} is in the state {name}, not Running. "
            "See its log."
        )

    def _outcome(
        self,
        device: _Device,
        samples: list[Sample],
        beats: dict[bytes, wire.Reading],
        stopped: Verdict | None,
        at: Instant,
        took: float,
    ) -> Outcome:
        spec = device.spec
        heartbeat = self._heartbeats.setdefault((spec.name, spec.heartbeat), Heartbeat())
        verdict = device.verdict or heartbeat.verdict(
            spec, beats[device.heartbeat_item], at.monotonic
        )
        if not (verdict := stopped or verdict):
            return Outcome(spec.name, samples, took, _first_mistake(samples))
        if verdict[0] is Reason.DCS_LAST_VALUE:
            doubted = [replace(each, value=each.value.worsened(*verdict)) for each in samples]
            return Outcome(spec.name, doubted, took, _first_mistake(samples))
        bad = Value(None, at, *verdict)
        if bad.reason is Reason.WAITING:
            return Outcome(spec.name, [], took, bad.detail, at.monotonic - heartbeat.still_since)
        return Outcome(spec.name, [replace(each, value=bad) for each in samples], took, bad.detail)


def _first_mistake(samples: list[Sample]) -> str:
    """Of those that only a change to the file, or to the DCS's settings, can mend."""
    wrong = [s.value for s in samples if s.value.number is None and s.value.reason in _MISTAKES]
    more = f" Other points with such a problem: {len(wrong) - 1}." if len(wrong) > 1 else ""
    return wrong[0].detail + more if wrong else ""
