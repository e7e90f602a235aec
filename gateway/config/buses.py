"""Builds the buses and their devices."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from gateway.config import schema
from gateway.config.layout import check_layout
from gateway.config.modbus_point import ModbusPoint
from gateway.config.parts import Defaults, Numbering
from gateway.config.points import Layer, PointBuilder
from gateway.config.profiles import Profile, Profiles
from gateway.config.section import Section
from gateway.config.status import StatusSection, build_status, for_points
from gateway.config.wired import WiredPoint
from gateway.modbus.specs import (
    BusSpec,
    Connection,
    DeviceSpec,
    PointSpec,
    RtuOverTcp,
    SerialFraming,
    SerialPort,
    StatusSpec,
    Tcp,
)


class BusBuilder:
    """`used` names the points that meters read: a profile's other points are not polled."""

    def __init__(self, profiles: Profiles, used: Collection[str], folder: Path) -> None:
        self.buses: list[BusSpec] = []
        self.points: dict[str, WiredPoint | None] = {}
        """Every point that has a name; None if it has a mistake or nothing uses it."""
        self.broken_devices: set[str] = set()
        self._profiles = profiles
        self._used = used
        self._folder = folder
        self._bus_of_port: dict[object, str] = {}
        self._bus_of_device: dict[str, str] = {}

    def add(self, name: str, section: Section[schema.Bus]) -> None:
        connection = self._connection(name, section)
        require_devices(section)
        devices: dict[int, DeviceSpec] = {}
        for device_name, device in section.named("devices", schema.Device):
            self.claim_device(device_name, name, device)
            if not (spec := self._device(device_name, device)):
                continue
            if not section.has("tcp") and spec.unit_id == 0:
                device.report(
                    "unit_id", "on a serial line no unit answers to 0. Give one from 1 to 255"
                )
            if (first := devices.setdefault(spec.unit_id, spec)) is not spec:
                device.report(
                    "unit_id",
                    f"{first.name} has unit id {spec.unit_id} too. Give each device its own, "
                    "or list all the points under one device",
                )
        if connection:
            values = section.values
            timing = values.poll_every, values.timeout, values.pause
            bus = BusSpec(name, connection, tuple(devices.values()), *timing, values.local_echo)
            self.buses.append(bus)
            self.points |= {p.name: ModbusPoint(p, d, bus) for d in bus.devices for p in d.points}

    def claim_device(self, name: str, bus: str, section: Section[Any]) -> None:
        if (other := self._bus_of_device.setdefault(name, bus)) != bus:
            section.report(None, f'bus "{other}" has a device of this name too. Rename one')

    def _connection(self, name: str, section: Section[schema.Bus]) -> Connection | None:
        values = section.values
        kinds = list(filter(section.has, ("tcp", "rtu_over_tcp", "serial")))
        if len(kinds) != 1:
            section.report(
                None, "takes exactly one of tcp, rtu_over_tcp, serial and opcua. Give one"
            )
            return None
        if kinds == ["serial"]:
            section.require("line", "19200 8E1")
        elif section.has("line"):
            section.report("line", "only a serial bus has a line. Set it in the converter instead")
        if values.local_echo and values.tcp:
            section.report("local_echo", "Modbus TCP has no echo. Remove it")
        _check_framing(section)

        connection: Connection
        port: object
        if values.serial and values.line:
            connection = SerialPort(
                str(self._folder / values.serial), values.line, values.framing, values.rs485
            )
            port = os.path.realpath(connection.path)
        elif endpoint := values.tcp or values.rtu_over_tcp:
            connection = Tcp(endpoint) if values.tcp else RtuOverTcp(endpoint, values.framing)
            port = endpoint
        else:
            return None
        if (other := self._bus_of_port.setdefault(port, name)) != name:
            section.report(kinds[0], f'bus "{other}" uses this port too. Make them one bus')
        return connection

    def _device(self, name: str, section: Section[schema.Device]) -> DeviceSpec | None:
        section.require("unit_id", "1")
        own = section.values
        profile = None
        if profile_name := own.profile:
            profile = section.attempt("profile", lambda: self._profiles.find(profile_name))
        if section.has("profile") and not profile:
            self.broken_devices.add(name)
            return None
        if own.profile_offset and not profile:
            section.report("profile_offset", "moves only a profile's registers. Remove it")
        values = profile.section.values.overlaid_with(own) if profile else own

        own_points = dict(section.named("points", schema.Point))
        sections, points = self._points(name, section, own_points, profile, values)
        known = (profile.points if profile else {}) | own_points
        status = _status(
            name, section, profile, values, known, polled=[p.rpartition(".")[2] for p in sections]
        )
        limits = values.max_registers, values.max_gap, values.register_bits
        spec = DeviceSpec(name, own.unit_id or 0, points, status, *limits)
        check_layout(spec, section, sections)
        return None if own.unit_id is None else spec

    def _points(
        self,
        device: str,
        section: Section[schema.Device],
        own: dict[str, Section[schema.Point]],
        profile: Profile | None,
        values: schema.RegisterMap,
    ) -> tuple[dict[str, Section[schema.Point]], tuple[PointSpec, ...]]:
        """Where each polled point stands in the file, and those that have no mistake."""
        inherited = profile.points if profile else {}
        self.points |= dict.fromkeys(f"{device}.{name}" for name in inherited | own)
        polled = [
            name for name in inherited | own if name in own or f"{device}.{name}" in self._used
        ]
        if not polled:
            self.broken_devices.update(() if profile else [device])
            if section.sound:
                section.report(None, "has no point to read. Add one, or use one in a meter")
        sections, specs = {}, []
        defaults = Defaults(values.byte_order, values.register_bits)
        for name in polled:
            layers = []
            # The site's numbered_from must not shift the registers of a profile.
            if profile and name in inherited:
                layers.append(Layer(inherited[name], _numbering_of(profile, section)))
            if name in own:
                layers.append(Layer(own[name], Numbering(values.numbered_from)))
            place = (*section.place, "points", name)
            report_at = own.get(name) or Section(schema.Point, section.document, place, {})
            check_point_name(name, report_at)
            sections[f"{device}.{name}"] = report_at
            specs.append(PointBuilder(layers, report_at).build(f"{device}.{name}", defaults))
        return sections, tuple(filter(None, specs))


def require_devices(section: Section[Any]) -> None:
    if not section.values.devices and (section.sound or not section.has("devices")):
        section.report(None, 'has no devices. List them under "devices:", or remove the bus')


def check_point_name(name: str, section: Section[Any]) -> None:
    if "." in name:
        section.report(None, "a point's name takes no dot. Rename it")


def _check_framing(section: Section[schema.Bus]) -> None:
    values = section.values
    if section.has("framing") and values.tcp:
        section.report(
            "framing",
            "Modbus TCP has its own framing. Remove it, or use rtu_over_tcp for a serial converter",
        )
    if values.line and values.line.data_bits == 7 and values.framing is SerialFraming.RTU:
        section.report("line", "RTU needs 8 data bits. Correct it, or add framing: ascii")
    if values.rs485 and not section.has("serial"):
        section.report("rs485", "only a serial bus takes this. Set it in the converter instead")


def _numbering_of(profile: Profile, device: Section[schema.Device]) -> Numbering:
    return Numbering(profile.section.values.numbered_from, device.values.profile_offset)


def _status(
    device: str,
    section: Section[schema.Device],
    profile: Profile | None,
    values: schema.RegisterMap,
    known: Collection[str],
    polled: Collection[str],
) -> tuple[StatusSpec, ...]:
    defaults = Defaults(values.byte_order, values.register_bits)

    def built(
        sections: Iterable[StatusSection], numbering: Numbering
    ) -> list[tuple[StatusSection, StatusSpec]]:
        return [(s, spec) for s in sections if (spec := build_status(s, numbering, defaults))]

    rules = built(section.listed("status", schema.Status), Numbering(values.numbered_from))
    # Whoever guards a unit's code does not mean to turn the profile's alarms off.
    only_guards = rules and not any(spec.bad or spec.uncertain for _, spec in rules)
    if profile and (only_guards or not section.has("status")):
        own = {spec.word.address for _, spec in rules}
        inherited = built(profile.status, _numbering_of(profile, section))
        rules += [(each, spec) for each, spec in inherited if spec.word.address not in own]
    specs = (for_points(each, spec, device, known, polled) for each, spec in rules)
    return tuple(filter(None, specs))
