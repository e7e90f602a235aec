"""The plant as JSON, in the units of its tags. docs/status-page.md names every field."""

import math
from typing import Any, NamedTuple

from gateway.core.field import Bus, Device
from gateway.core.meter import Meter
from gateway.core.owners import METER_TAGS, Owner, meter_owner
from gateway.core.plant import Plant
from gateway.core.reasons import Quality, Reason
from gateway.core.tags import Tag
from gateway.core.totals.spans import Span
from gateway.core.units import Unit
from gateway.core.values import Instant, Value
from gateway.web.sources import Sources

Document = dict[str, Any]

QUALITY_NAMES = {quality: quality.name.title() for quality in Quality}

# Unlike a pause, the mass flow's own reason does not tell of these.
_TOTALS_NEED_CARE = Reason.TOTAL_NOT_SAVED, Reason.TOTAL_RESTORED

_IN_ROW = [tag for tag in METER_TAGS if tag.json_field]
_IN_TOTALS = sorted(
    (tag for tag in METER_TAGS if tag.place_in_totals is not None),
    key=lambda tag: tag.place_in_totals or 0,
)


class State(NamedTuple):
    """Of a bus or a device."""

    quality: Quality
    word: str

    @property
    def fields(self) -> Document:
        return {"quality": QUALITY_NAMES[self.quality], "state": self.word}


def measured(value: Value, unit: Unit | str) -> Document:
    """A unit given as text is the one that the number is already in."""
    number = value.number
    if isinstance(unit, Unit):
        number, unit = None if number is None else unit.from_base(number), unit.name
    return {
        "value": number,
        "unit": unit,
        "quality": QUALITY_NAMES[value.reason.quality],
        "reason": value.detail,
    }


def meter_row(meter: Meter, plant: Plant) -> Document:
    owner = meter_owner(meter, plant.calendar)
    spec, flow = meter.spec, meter.mass_flow
    return {
        "name": spec.name,
        "description": spec.description,
        "health": meter.health.name.lower().replace("_", " "),
        "status_code": flow.reason.status,
        "reason_code": flow.reason.code,
        "totals_problem": totals_problem(meter),
        "warning": meter.warning if flow.reason is Reason.GOOD else "",
        "max_flow": spec.max_flow,
        "share_of_max_flow": _share_of_max_flow(meter),
        **{tag.json_field: _reading(owner, tag) for tag in _IN_ROW if tag.name in owner.tags},
    }


def _share_of_max_flow(meter: Meter) -> float | None:
    spec = meter.spec
    flow, most = meter.volume_flow.number, spec.max_flow
    if spec.max_mass_flow and not spec.volume_limit:
        flow, most = meter.mass_flow.number, spec.max_mass_flow
    return None if flow is None else flow / most


def totals_problem(meter: Meter) -> str:
    saved = meter.totals.status
    return saved.detail if saved.reason in _TOTALS_NEED_CARE else ""


def totals(owner: Owner) -> Document:
    return {tag.name: _reading(owner, tag) for tag in _IN_TOTALS if tag.name in owner.tags}


def _reading(owner: Owner, tag: Tag[Meter]) -> Document:
    return measured(owner.value(tag), owner.unit(tag) or "")


def span_row(span: Span, unit: Unit, plant: Plant) -> Document:
    amounts = span.amounts
    return {
        "kind": span.kind.value,
        "number": span.number,
        "label": span.label,
        "operator": span.operator,
        "start": local_time(span.start, plant),
        "end": local_time(span.end, plant),
        "quality": span.status,
        "reason": span.remark,
        "mass": unit.from_base(amounts.mass),
        "reverse_mass": unit.from_base(amounts.reverse_mass),
        "uncertain_mass": unit.from_base(amounts.uncertain_mass),
        "adjustment": unit.from_base(span.adjusted_by),
        "mass_unit": unit.name,
        "volume": amounts.volume,
        "unmeasured_time": amounts.unmeasured_time,
        "temperature": span.temperature,
        "density": span.density,
    }


def open_spans(meter: Meter, plant: Plant) -> list[Document]:
    return [span_row(span, meter.spec.total_unit, plant) for span in spans_so_far(meter)]


def spans_so_far(meter: Meter) -> list[Span]:
    if not (account := meter.totals.account) or meter.totals.is_withheld:
        return []
    spans = (span.so_far(account.totals, account.counted_to) for span in account.open_spans)
    if (saved := meter.totals.status).reason is Reason.TOTAL_NOT_SAVED:
        # As in the tags: the figures are old.
        spans = (span._replace(doubt=saved.detail) for span in spans)
    return list(spans)


def bus_state(bus: Bus, now: Instant) -> State:
    if now.monotonic > bus.due_by:
        return State(Quality.BAD, "Stalled")
    if not bus.connected:
        # The standby of a pair never tries.
        return State(Quality.BAD, "Down" if bus.due_by < math.inf else "Not polled")
    if bus.cycle_time > bus.poll_every:
        return State(Quality.UNCERTAIN, "Slow")
    return State(Quality.GOOD, "Connected")


def bus_row(bus: Bus, now: Instant) -> Document:
    return {
        "name": bus.name,
        **bus_state(bus, now).fields,
        "connection": bus.connection,
        "connected": bus.connected,
        "polling": now.monotonic <= bus.due_by,
        "poll_every": bus.poll_every,
        "cycle_time": bus.cycle_time,
        "cycles": bus.cycles,
        "skipped_cycles": bus.skipped_cycles,
    }


def device_state(device: Device) -> State:
    if not device.polls:
        return State(Quality.UNCERTAIN, "Waiting")
    if not device.online:
        return State(Quality.BAD, "Offline")
    if device.is_failing:
        return State(Quality.BAD, "Error" if device.error else "Failure")
    return State(Quality.UNCERTAIN, "Warning") if device.fault else State(Quality.GOOD, "Online")


def device_row(bus: Bus, device: Device, plant: Plant) -> Document:
    return {
        "name": device.name,
        "bus": bus.name,
        **device_state(device).fields,
        "online": device.online,
        "response_time": device.response_time,
        "polls": device.polls,
        "errors": device.errors,
        "error": device.error,
        "problem": device.problem,
        "last_error": device.last_error,
        "last_error_time": local_time(device.last_error_at.utc, plant)
        if device.last_error
        else None,
    }


def clients(plant: Plant, sources: Sources) -> Document:
    return {
        "connected": [
            client._asdict() | {"since": local_time(client.since, plant)}
            for client in sources.connected_clients()
        ],
        "rejected": [
            client._asdict() | {"last_seen": local_time(client.last_seen, plant)}
            for client in sources.rejected_clients()
        ],
        "refused": [
            client._asdict() | {"last_seen": local_time(client.last_seen, plant)}
            for client in sources.refused_clients()
        ],
    }


def local_time(utc: float, plant: Plant) -> str:
    return plant.calendar.local(utc).isoformat(timespec="seconds")
