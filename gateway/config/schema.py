"""Which settings exist, and what each takes.

A required setting has the default None here, and `Section.require` reports it if it is missing.
That way, one mistake in a group does not hide the others.
"""

import dataclasses
import inspect
from collections.abc import Collection
from datetime import time
from typing import Annotated, Any, ClassVar, Self
from zoneinfo import ZoneInfo

from gateway.common.endpoint import Endpoint
from gateway.common.networks import Network, parse_network
from gateway.config import fields
from gateway.config.fields import (
    difference,
    entered,
    integer,
    keyword,
    limit_of_error,
    one_or_more,
    parsed,
    quantity,
)
from gateway.core.quantities import Range, find_unit, parse_number, parse_range
from gateway.core.signal import Signal
from gateway.core.specs import DEFAULT_MASS_FLOW_UNIT, DEFAULT_TOTAL_UNIT
from gateway.core.units import Dimension, Quantity, Unit
from gateway.history.settings import HistorySettings
from gateway.modbus.specs import (
    ALL_BITS,
    MAX_REGISTERS,
    BusSpec,
    ByteOrder,
    DeviceSpec,
    Line,
    NumberType,
    SerialFraming,
    StatusFlag,
)
from gateway.opcua.settings import OpcUaSettings

POINT_DIMENSIONS = (
    Dimension.VOLUME_FLOW,
    Dimension.TEMPERATURE,
    Dimension.PRESSURE,
    Dimension.FREQUENCY,
    Dimension.VOLUME,
    Dimension.PULSES,
    Dimension.DIFFERENTIAL_PRESSURE,
    Dimension.MASS_FLOW,
    Dimension.DENSITY,
    Dimension.FRACTION,
)
OPC_UA_PORT = 4840
WEB_PORT = 8480
MODBUS_SERVER_PORT = 5020
_SECURITY = {name: name for name in ("sign_and_encrypt", "sign", "none")}
_SWITCH = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}
_FLOW = {Dimension.VOLUME_FLOW: ("0.001 L/h", "1e7 m3/h")}
_MASS_FLOW = {Dimension.MASS_FLOW: ("0.001 kg/h", "1e7 t/h")}
_DP = {Dimension.DIFFERENTIAL_PRESSURE: ("0.01 Pa", "100 bar")}
_SHARE = {Dimension.FRACTION: ("0.001 %", "100 %")}

Text = Annotated[str | None, parsed(str)]
Sentence = Annotated[str, fields.as_sentence]
Number = Annotated[float | None, parsed(parse_number)]
Temperature = Annotated[float | None, quantity(Dimension.TEMPERATURE, "-270 degC", "850 degC")]
Pressure = Annotated[float | None, quantity(Dimension.PRESSURE, "0.001 bara", "1000 bara")]
Density = Annotated[float | None, quantity(Dimension.DENSITY, "50 kg/m3", "20000 kg/m3")]
Points = Annotated[tuple[str, ...], fields.parse_points]
HoldTime = Annotated[float, quantity(Dimension.DURATION, "0 s", "7 d")]
PointRange = Annotated[Range | None, parsed(lambda text: parse_range(text, *POINT_DIMENSIONS))]
ModbusEndpoint = Annotated[Endpoint | None, parsed(lambda text: Endpoint.parse(text, 502))]
Order = Annotated[ByteOrder | None, keyword({order.name: order for order in ByteOrder})]
TimeOfDay = Annotated[time, parsed(fields.parse_time_of_day)]
StatusFlags = Annotated[tuple[StatusFlag, ...], fields.parse_status_flags]
Names = Annotated[tuple[str, ...], one_or_more(parsed(fields.as_name))]
Texts = Annotated[tuple[str, ...], one_or_more(parsed(str))]
Networks = Annotated[tuple[Network, ...], one_or_more(parsed(parse_network))]
Group = Annotated[Any, lambda value: value]
"""Checked as a section of its own."""


def _default(spec: type, name: str) -> Any:
    """The default of a dataclass's field, so that it is written only in that dataclass."""
    return {field.name: field.default for field in dataclasses.fields(spec)}[name]


class Schema:
    """A group of settings. Each is declared as `name: Annotated[type, parser] = default`."""

    parsers: ClassVar[dict[str, fields.Parser]]
    field_names: ClassVar[dict[str, str]]
    """By the setting's name in lower case. `in` is a word of Python, hence `in_`."""

    def __init_subclass__(cls) -> None:
        cls.parsers = {
            name: annotation.__metadata__[0]
            for group in reversed(cls.__mro__[: cls.__mro__.index(Schema)])
            for name, annotation in inspect.get_annotations(group).items()
        }
        cls.field_names = {name.rstrip("_").lower(): name for name in cls.parsers}

    def __init__(self, **given: Any) -> None:
        self.__dict__ = given

    @property
    def given(self) -> Collection[str]:
        """The settings that are in the file, with a right value."""
        return vars(self)

    def overlaid_with(self, other: "Schema") -> Self:
        return type(self)(**vars(self) | vars(other))


class Raw(Schema):
    scale: Annotated[float, parsed(fields.parse_scale)] = _default(Signal, "scale")
    fault_values: Texts = ()


class Scaling(Raw):
    """What a point takes on any kind of bus."""

    unit: Annotated[Unit | None, parsed(lambda text: find_unit(text, *POINT_DIMENSIONS))] = None
    offset: Annotated[float, parsed(parse_number)] = _default(Signal, "offset")
    raw_4_20mA: Annotated[tuple[float, float] | None, parsed(fields.parse_loop_ends)] = None
    span: PointRange = None
    valid: PointRange = None
    rolls_over_at: Text = None


class Part(Raw):
    register: Text = None
    type: Annotated[NumberType | None, keyword({t.name.lower(): t for t in NumberType})] = None
    byte_order: Order = None
    bits: Annotated[range | None, parsed(fields.parse_bits)] = None
    sign: Annotated[bool, keyword({"top bit": True, "two's complement": False})] = False


class Point(Scaling, Part):
    plus: Group = None


class Status(Schema):
    register: Text = None
    type: Annotated[
        NumberType, keyword({"uint16": NumberType.UINT16, "uint32": NumberType.UINT32})
    ] = NumberType.UINT16
    byte_order: Order = None
    mask: Annotated[int, integer(1, ALL_BITS)] = ALL_BITS
    good: Annotated[tuple[int, ...], one_or_more(integer(0, ALL_BITS))] = ()
    bad: StatusFlags = ()
    uncertain: StatusFlags = ()
    points: Texts = ()


class RegisterMap(Schema):
    numbered_from: Annotated[int | None, integer(0, 1)] = None
    byte_order: Order = None
    max_registers: Annotated[int, integer(1, MAX_REGISTERS)] = _default(DeviceSpec, "max_registers")
    max_gap: Annotated[int, integer(0, MAX_REGISTERS - 2)] = _default(DeviceSpec, "max_gap")
    register_bits: Annotated[int, keyword({"16": 16, "32": 32})] = _default(
        DeviceSpec, "register_bits"
    )
    points: Group = None
    status: Group = None


class Profile(RegisterMap):
    description: Sentence = ""
    source: Sentence = ""
    notes: Annotated[tuple[str, ...], one_or_more(fields.as_sentence)] = ()


class Device(RegisterMap):
    unit_id: Annotated[int | None, integer(0, 255)] = None
    profile: Text = None
    profile_offset: Annotated[int, integer(0, 0xFFFF)] = 0


class Bus(Schema):
    tcp: ModbusEndpoint = None
    rtu_over_tcp: ModbusEndpoint = None
    serial: Text = None
    line: Annotated[Line | None, parsed(Line.parse)] = None
    poll_every: Annotated[float, quantity(Dimension.DURATION, "10 ms", "1 h")] = _default(
        BusSpec, "poll_every"
    )
    timeout: Annotated[float, quantity(Dimension.DURATION, "10 ms", "30 s")] = _default(
        BusSpec, "timeout"
    )
    pause: Annotated[float, quantity(Dimension.DURATION, "0 ms", "10 s")] = _default(
        BusSpec, "pause"
    )
    local_echo: Annotated[bool, keyword(_SWITCH)] = _default(BusSpec, "local_echo")
    framing: Annotated[SerialFraming, keyword({f.value: f for f in SerialFraming})] = (
        SerialFraming.RTU
    )
    rs485: Annotated[bool, keyword(_SWITCH)] = False
    devices: Group = None


class Quadratic(Schema):
    at: Temperature = None
    density: Density = None
    mu1: Number = None
    mu2: Number = None
    valid: Annotated[Range | None, parsed(lambda t: parse_range(t, Dimension.TEMPERATURE))] = None


class IfTemperatureFails(Schema):
    hold_for: HoldTime = 0.0
    then_use: Temperature = None


class IfPressureFails(Schema):
    hold_for: HoldTime = 0.0
    then_use: Pressure = None


class IfConcentrationFails(Schema):
    hold_for: HoldTime = 0.0
    then_use: Annotated[float | None, quantity(Dimension.FRACTION, "0 %", "100 %")] = None


class BodyExpansion(Schema):
    coefficient: Annotated[float | None, quantity(Dimension.EXPANSION, "0 /K", "2e-4 /K")] = None
    calibrated_at: Temperature = None


class Design(Schema):
    dp: Annotated[Quantity | None, entered(_DP)] = None
    flow: Annotated[Quantity | None, entered(_MASS_FLOW | _FLOW)] = None
    density: Density = None


class AgreeWithin(Schema):
    """By the setting whose points are compared. A share is of max_flow."""

    volume_flow: Annotated[Quantity | None, entered(_SHARE | _FLOW)] = None
    volume_counter: Annotated[Quantity | None, entered(_SHARE | _FLOW)] = None
    dp: Annotated[Quantity | None, entered(_SHARE | _DP)] = None
    mass_flow: Annotated[Quantity | None, entered(_SHARE | _MASS_FLOW)] = None
    temperature: Annotated[float | None, difference(Dimension.TEMPERATURE)] = None
    pressure: Annotated[float | None, difference(Dimension.PRESSURE)] = None
    concentration: Annotated[float | None, difference(Dimension.FRACTION)] = None
    density: Annotated[float | None, difference(Dimension.DENSITY)] = None
    density_model: Annotated[float, quantity(Dimension.FRACTION, "0.001 %", "100 %")] = 0.05


class Accuracy(Schema):
    flow: Text = None
    dp: Text = None
    temperature: Annotated[float | None, limit_of_error(Dimension.TEMPERATURE, "50 K")] = None
    pressure: Annotated[float | None, limit_of_error(Dimension.PRESSURE, "100 bar")] = None
    concentration: Annotated[float | None, limit_of_error(Dimension.FRACTION, "25 %")] = None
    density: Annotated[float | None, limit_of_error(Dimension.DENSITY, "200 kg/m3")] = None


class Publish(Schema):
    mass_flow: Annotated[Unit, parsed(lambda text: find_unit(text, Dimension.MASS_FLOW))] = (
        DEFAULT_MASS_FLOW_UNIT
    )
    total: Annotated[Unit, parsed(lambda text: find_unit(text, Dimension.MASS))] = (
        DEFAULT_TOTAL_UNIT
    )


class Meter(Schema):
    description: Sentence = ""
    volume_flow: Points = ()
    volume_counter: Points = ()
    dp: Points = ()
    mass_flow: Points = ()
    temperature: Points = ()
    pressure: Points = ()
    concentration: Points = ()
    density: Points = ()
    max_flow: Annotated[Quantity | None, entered(_FLOW | _MASS_FLOW)] = None
    density_model: Text = None
    water_content: Annotated[float, quantity(Dimension.FRACTION, "0 %", "0.5 %")] = 0.0
    stale_after: Annotated[float | None, quantity(Dimension.DURATION, "10 ms", "1 d")] = None
    frozen_after: Annotated[float | None, parsed(fields.parse_frozen_after)] = None
    formerly: Annotated[str | None, parsed(fields.as_name)] = None
    k_factor: Annotated[
        Quantity | None, entered({Dimension.K_FACTOR: ("0.001 pulses/m3", "1e12 pulses/m3")})
    ] = None
    low_flow_cutoff: Annotated[
        Quantity | None,
        entered(fields.ANY_FLOW | {Dimension.DIFFERENTIAL_PRESSURE: ("0 bar", "100 bar")}),
    ] = None
    meter_factor: Annotated[
        tuple[tuple[Quantity | None, float], ...], fields.parse_meter_factor
    ] = ()
    design: Group = None
    accuracy: Group = None
    agree_within: Group = None
    quadratic: Group = None
    if_temperature_fails: Group = None
    if_pressure_fails: Group = None
    if_concentration_fails: Group = None
    body_expansion: Group = None
    publish: Group = None


class Balance(Schema):
    description: Sentence = ""
    in_: Names = ()
    out: Names = ()
    publish: Group = None


class OpcUa(Schema):
    listen: Annotated[Endpoint, parsed(lambda text: Endpoint.parse(text, OPC_UA_PORT))] = Endpoint(
        "127.0.0.1", OPC_UA_PORT
    )
    advertise: Text = None
    security: Annotated[tuple[str, ...], one_or_more(keyword(_SECURITY))] = ("sign_and_encrypt",)
    open_to: Networks = ()
    numbers: Annotated[int, keyword({"64-bit": 64, "32-bit": 32})] = (
        32 if _default(OpcUaSettings, "numbers_32_bit") else 64
    )
    certificate: Text = None
    private_key: Text = None


class Periods(Schema):
    timezone: Annotated[ZoneInfo | None, parsed(fields.parse_timezone)] = None
    day_starts: TimeOfDay = time(0)
    shifts: Annotated[tuple[time, ...], one_or_more(parsed(fields.parse_time_of_day))] = ()


class Web(Schema):
    listen: Annotated[Endpoint, parsed(lambda text: Endpoint.parse(text, WEB_PORT))] = Endpoint(
        "127.0.0.1", WEB_PORT
    )


class History(Schema):
    keep: Annotated[float, quantity(Dimension.DURATION, "1 h", "3660 d")] = _default(
        HistorySettings, "keep"
    )
    at_most: Annotated[int, parsed(fields.parse_disk_space)] = _default(HistorySettings, "at_most")


class ModbusServer(Schema):
    listen: Annotated[Endpoint, parsed(lambda text: Endpoint.parse(text, MODBUS_SERVER_PORT))] = (
        Endpoint("127.0.0.1", MODBUS_SERVER_PORT)
    )
    allow: Networks = ()
    byte_order: Annotated[ByteOrder, keyword(ByteOrder.__members__)] = ByteOrder.ABCD
    meters: Group = None


class PairTls(Schema):
    authority: Text = None
    certificate: Text = None
    private_key: Text = None


class Pair(Schema):
    name: Annotated[str | None, parsed(fields.as_name)] = None
    etcd: Annotated[tuple[str, ...], one_or_more(parsed(str))] = ()
    tls: Group = None
    members: Group = None


class Top(Schema):
    buses: Group = None
    meters: Group = None
    balances: Group = None
    opcua: Group = None
    state_dir: Text = None
    profiles: Group = None
    periods: Group = None
    web: Group = None
    history: Group = None
    modbus_server: Group = None
    pair: Group = None
    simulated: Annotated[bool, keyword(_SWITCH)] = False
