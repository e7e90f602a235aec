"""Meters, balances, devices and the gateway as outputs see them: a name with tags and commands."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from itertools import compress, repeat
from typing import Any, NamedTuple

from gateway.core.balance import Balance
from gateway.core.balance_tags import balance_tags
from gateway.core.commands import METER_COMMANDS, Command
from gateway.core.device_tags import DEVICE_TAGS
from gateway.core.field import Device
from gateway.core.gateway_tags import GATEWAY_TAGS
from gateway.core.meter import Meter
from gateway.core.meter_tags import (
    DIAGNOSES,
    MEASUREMENTS,
    WITH_ACCURACY,
    WITH_CONCENTRATION,
    WITH_PRESSURE,
    WITH_TWO_DENSITIES,
)
from gateway.core.plant import Plant
from gateway.core.tags import Scale, Tag
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.spans import PERIOD_KINDS, SpanKind
from gateway.core.totals.tags import RUNNING_TOTALS, span_tags
from gateway.core.units import BASE_UNITS, PERCENT, Dimension, Unit
from gateway.core.values import Value

_PUBLISHED_IN = BASE_UNITS | {Dimension.FRACTION: PERCENT}


class OwnerKind(Enum):
    METER = auto()
    BALANCE = auto()
    DEVICE = auto()
    GATEWAY = auto()


@dataclass(slots=True)
class Owner:
    """A view that is cheap to make. Drop it at a reload, which may change its tags and units."""

    kind: OwnerKind
    name: str
    subject: Any
    """The meter, balance, device or plant that its tags are read from."""
    tags: Mapping[str, Tag[Any]]
    commands: Mapping[str, Command] = field(default_factory=dict)
    description: str = ""
    chosen_units: Mapping[Dimension, Unit] = field(default_factory=dict)
    """From the settings. Every other dimension is published in its base unit, or in %."""

    def value(self, tag: Tag[Any]) -> Value:
        """Read one of its tags that is not text, in base units."""
        reading = tag.read(self.subject)
        assert isinstance(reading, Value)
        return reading

    def unit(self, tag: Tag[Any]) -> Unit | None:
        if not tag.dimension:
            return None
        return self.chosen_units.get(tag.dimension) or _PUBLISHED_IN[tag.dimension]

    def scale(self, tag: Tag[Any]) -> Scale | None:
        unit = self.unit(tag)
        return tag.range(self.subject).in_unit(unit) if unit and tag.range else None

    def describe(self, tag: Tag[Any]) -> str:
        return f"{self.description}: {tag.description}" if self.description else tag.description


class OwnerType(NamedTuple):
    """What the owners of one kind have in common, and how to find them."""

    names: Callable[[Plant], Collection[str]]
    get: Callable[[Plant, str], Owner]
    tags: Mapping[str, Tag[Any]]
    """Every tag that one of them can have."""
    always: Collection[str]
    """The names of the tags that each of them has."""
    commands: Mapping[str, Command] = {}


def meter_owner(meter: Meter, calendar: Calendar) -> Owner:
    spec = meter.spec
    tags = _meter_tags_by_name(tuple(tag.read(meter) is not None for tag in _OPTIONAL), calendar)
    units = {Dimension.MASS_FLOW: spec.mass_flow_unit, Dimension.MASS: spec.total_unit}
    return Owner(OwnerKind.METER, spec.name, meter, tags, _METER_COMMANDS, spec.description, units)


def balance_owner(balance: Balance, calendar: Calendar) -> Owner:
    spec = balance.spec
    tags = _balance_tags_by_name(spec.is_rated, calendar)
    units = {Dimension.MASS_FLOW: spec.mass_flow_unit, Dimension.MASS: spec.total_unit}
    return Owner(OwnerKind.BALANCE, spec.name, balance, tags, {}, spec.description, units)


def flow_owner(plant: Plant, name: str) -> Owner:
    """The meter or the balance of that name."""
    if balance := plant.balances.get(name):
        return balance_owner(balance, plant.calendar)
    return meter_owner(plant.meters[name], plant.calendar)


def device_owner(device: Device) -> Owner:
    return Owner(OwnerKind.DEVICE, device.name, device, _DEVICE_TAGS)


def gateway_owner(plant: Plant) -> Owner:
    return Owner(OwnerKind.GATEWAY, "Gateway", plant, _GATEWAY_TAGS)


def all_owners(plant: Plant) -> Iterator[Owner]:
    for owner_type in OWNER_TYPES.values():
        yield from (owner_type.get(plant, name) for name in owner_type.names(plant))


def _meter_tags(has: Iterable[bool], periods: Iterable[SpanKind]) -> Iterator[Tag[Meter]]:
    yield from MEASUREMENTS
    yield from compress(_OPTIONAL, has)
    yield from DIAGNOSES
    yield from RUNNING_TOTALS
    for kind in (*periods, SpanKind.BATCH):
        yield from span_tags(kind, previous=False)
        yield from span_tags(kind, previous=True)


@cache
def _meter_tags_by_name(has: tuple[bool, ...], calendar: Calendar) -> Mapping[str, Tag[Meter]]:
    return {tag.name: tag for tag in _meter_tags(has, calendar.kinds)}


@cache
def _balance_tags_by_name(rated: bool, calendar: Calendar) -> Mapping[str, Tag[Balance]]:
    return {tag.name: tag for tag in balance_tags(calendar.kinds, rated=rated)}


BALANCE_TAGS = tuple(balance_tags(PERIOD_KINDS, rated=True))
_OPTIONAL = *WITH_PRESSURE, *WITH_CONCENTRATION, *WITH_TWO_DENSITIES, *WITH_ACCURACY
"""A meter has those of these that it gives a value for."""
METER_TAGS = tuple(_meter_tags(repeat(True), PERIOD_KINDS))
"""Every tag that a meter can have."""

_PERIODS_OF_EVERY_SITE = [kind for kind in PERIOD_KINDS if kind is not SpanKind.SHIFT]
_METER_COMMANDS = {command.name: command for command in METER_COMMANDS}
_DEVICE_TAGS = {tag.name: tag for tag in DEVICE_TAGS}
_GATEWAY_TAGS = {tag.name: tag for tag in GATEWAY_TAGS}

OWNER_TYPES = {
    OwnerKind.METER: OwnerType(
        lambda plant: plant.meters,
        lambda plant, name: meter_owner(plant.meters[name], plant.calendar),
        {tag.name: tag for tag in METER_TAGS},
        {tag.name for tag in _meter_tags((), _PERIODS_OF_EVERY_SITE)},
        _METER_COMMANDS,
    ),
    OwnerKind.BALANCE: OwnerType(
        lambda plant: plant.balances,
        lambda plant, name: balance_owner(plant.balances[name], plant.calendar),
        {tag.name: tag for tag in BALANCE_TAGS},
        {tag.name for tag in balance_tags(_PERIODS_OF_EVERY_SITE, rated=False)},
    ),
    OwnerKind.DEVICE: OwnerType(
        lambda plant: plant.devices,
        lambda plant, name: device_owner(plant.devices[name]),
        _DEVICE_TAGS,
        _DEVICE_TAGS,
    ),
    OwnerKind.GATEWAY: OwnerType(
        lambda _: ("Gateway",), lambda plant, _: gateway_owner(plant), _GATEWAY_TAGS, _GATEWAY_TAGS
    ),
}
