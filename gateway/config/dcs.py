"""Builds the buses that lead to a DCS."""

import dataclasses
import math
import os
import struct
from pathlib import Path
from typing import Annotated, Any

from gateway.common.site_files import SiteFiles
from gateway.config import schema
from gateway.config.buses import BusBuilder, check_point_name, require_devices
from gateway.config.dcs_point import DcsPoint, numbers_in
from gateway.config.fields import as_sentence, keyword, parsed, quantity
from gateway.config.problems import closest
from gateway.config.rollover import rollover_counts
from gateway.config.section import Section
from gateway.config.signals import build_signal
from gateway.core.errors import InputError
from gateway.core.quantities import parse_number
from gateway.core.signal import Signal
from gateway.core.units import TOTALS, Dimension
from gateway.opcua.source.specs import (
    FROZEN_AFTER,
    POLL_EVERY,
    SERVER_CLOCK,
    TIMEOUT,
    DcsBusSpec,
    DcsConnection,
    DcsDeviceSpec,
    Login,
    NodeAddress,
    NodeSpec,
    NodeType,
    ServerUrl,
)

_TYPES = {name: kind for kind in NodeType for name in (str(kind), kind.standard_name.lower())}
_LARGEST_FLOAT32 = 3.4028235e38


class Node(schema.Scaling):
    node: Annotated[NodeAddress | None, parsed(NodeAddress.parse)] = None
    type: Annotated[NodeType | None, keyword(_TYPES)] = None


class Device(schema.Schema):
    heartbeat: Annotated[NodeAddress, parsed(NodeAddress.parse)] = SERVER_CLOCK
    frozen_after: Annotated[float, quantity(Dimension.DURATION, "100 ms", "1 h")] = FROZEN_AFTER
    points: schema.Group = None


class Bus(schema.Schema):
    opcua: Annotated[ServerUrl | None, parsed(ServerUrl.parse)] = None
    server_certificate: schema.Text = None
    security: Annotated[bool, keyword({"sign_and_encrypt": True, "none": False})] = True
    user: Annotated[str | None, parsed(as_sentence)] = None
    password_file: schema.Text = None
    poll_every: Annotated[float, quantity(Dimension.DURATION, "10 ms", "1 h")] = POLL_EVERY
    timeout: Annotated[float, quantity(Dimension.DURATION, "10 ms", "30 s")] = TIMEOUT
    devices: schema.Group = None


def leads_to_a_dcs(bus: Any) -> bool:
    """Also if `opcua` is mistyped, so that the other settings are not all called unknown."""
    return isinstance(bus, dict) and any(
        "opc" in key.lower() or closest(key, ("opcua", "tcp")) == "opcua"
        for key in bus
        if key not in schema.Bus.field_names
    )


def build_bus(
    name: str, section: Section[Bus], field: BusBuilder, folder: Path, files: SiteFiles
) -> DcsBusSpec | None:
    """Its devices and points join those that `field` knows."""
    connection = build_connection(section, folder, files)
    require_devices(section)
    devices = []
    for device_name, device in section.named("devices", Device):
        field.claim_device(device_name, name, device)
        devices.append(build_device(device_name, device))
        if not device.values.points:
            field.broken_devices.add(device_name)
        elif isinstance(device.values.points, dict):
            field.points |= dict.fromkeys(f"{device_name}.{key}" for key in device.values.points)
    if not connection:
        return None
    values = section.values
    bus = DcsBusSpec(name, connection, tuple(devices), values.poll_every, values.timeout)
    # A reload compares each point with its bus, and must not compare all the others each time.
    bare = dataclasses.replace(bus, devices=())
    field.points |= {p.name: DcsPoint(p, bare) for device in devices for p in device.points}
    return bus


def build_connection(section: Section[Bus], folder: Path, files: SiteFiles) -> DcsConnection | None:
    values = section.values
    section.require("opcua", "opc.tcp://192.0.2.20:4840")
    if not values.security:
        if section.has("server_certificate"):
            section.report("security", "this would leave server_certificate unused. Remove one")
        if section.has("user") or section.has("password_file"):
            section.report(
                "security",
                "a password must not travel without encryption. Give server_certificate instead",
            )
    elif "security" in values.given or not section.has("security"):
        section.require(
            "server_certificate",
            "dcs.der",
            '. `rhogate dcs pin` then fetches it. The only alternative is "security: none"',
        )
    pinned = _path(folder, values.server_certificate) if values.server_certificate else None
    login = _login(section, folder, files)
    return DcsConnection(values.opcua, pinned, login) if values.opcua else None


def _login(section: Section[Bus], folder: Path, files: SiteFiles) -> Login | None:
    if section.has("user") or section.has("password_file"):
        section.require("user", "rhogate")
        section.require("password_file", "dcs.password")
    if not (typed := section.values.password_file):
        return None
    path = _path(folder, typed)
    # This may be the password itself: do not quote it, and keep it out of the audit log. A file
    # with a whole path may well be on another computer, or there only while the service runs.
    if not os.path.isabs(typed) and files.lacks(path):  # noqa: PTH117
        section.report(
            "password_file",
            "there is no such file. Write the password alone in a file, and give its name here",
        )
    return Login(section.values.user, path) if section.values.user else None


def _path(folder: Path, typed: str) -> Path:
    return folder / os.path.expanduser(typed)  # noqa: PTH111


def build_device(name: str, section: Section[Device]) -> DcsDeviceSpec:
    values = section.values
    if not values.points and section.sound:
        section.report(None, 'has no point to read. Add one under "points:"')
    points = []
    for point_name, point in section.named("points", Node):
        check_point_name(point_name, point)
        points.append(_point(f"{name}.{point_name}", point))
    return DcsDeviceSpec(name, tuple(filter(None, points)), values.heartbeat, values.frozen_after)


def _point(name: str, section: Section[Node]) -> NodeSpec | None:
    values = section.values
    section.require("node", "ns=2;s=TI101.PV")
    if not (signal := build_signal(values, section.has, section)):
        return None
    if signal.unit.dimension in TOTALS:
        hint = ". A total's type says how finely it counts, and where it rolls over"
        section.require("type", "float64", hint)
    if values.fault_values:
        faults = section.attempt("fault_values", lambda: _fault_values(values.fault_values))
        signal = dataclasses.replace(signal, fault_values=faults or frozenset())
    rollover = None
    if text := values.rolls_over_at:
        rollover = section.attempt("rolls_over_at", lambda: _rollover(text, signal, values.type))
    return values.node and NodeSpec(name, values.node, signal, values.type, rollover)


def _fault_values(texts: tuple[str, ...]) -> frozenset[float]:
    """Each also as a float32 would round it."""
    numbers = [parse_number(text) for text in texts]
    small = (struct.pack("f", number) for number in numbers if abs(number) <= _LARGEST_FLOAT32)
    return frozenset([*numbers, *(struct.unpack("f", packed)[0] for packed in small)])


def _rollover(text: str, signal: Signal, kind: NodeType | None) -> float:
    counts = rollover_counts(text, signal)
    if counts > (numbers_in(kind) or math.inf):
        raise InputError(f'{kind} never reaches "{text}". Correct it, or the type')
    return counts
