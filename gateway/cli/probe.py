"""rhogate probe"""

import re
from pathlib import Path

import click

from gateway.common.endpoint import Endpoint
from gateway.core.errors import InputError
from gateway.core.quantities import parse_integer, parse_quantity, plain
from gateway.core.units import Dimension
from gateway.modbus.address import Address
from gateway.modbus.specs import (
    BusSpec,
    Connection,
    DeviceSpec,
    Line,
    RtuOverTcp,
    SerialFraming,
    SerialPort,
    Tcp,
)
from gateway.opcua.source.specs import DcsBusSpec, DcsConnection, NodeAddress, ServerUrl

_SCAN_TIMEOUT = 0.2


def _endpoint(text: str) -> Endpoint:
    return Endpoint.parse(text, 502)


def _timeout(text: str) -> float:
    if not 0.01 <= (seconds := parse_quantity(text, Dimension.DURATION)) <= 30:
        raise InputError(f'"{text}" is out of range. Give a time from 10 ms to 30 s')
    return seconds


def _unit_ids(text: str) -> range:
    ends = [parse_integer(end, 0, 255) for end in re.split(r"-|\bto\b", plain(text), maxsplit=1)]
    return range(min(ends), max(ends) + 1)


@click.command()
@click.option("--tcp", type=_endpoint, metavar="HOST:PORT", help="A Modbus TCP device.")
@click.option("--rtu-over-tcp", type=_endpoint, metavar="HOST:PORT", help="A serial converter.")
@click.option("--serial", metavar="PATH", help="A serial port, with --line.")
@click.option("--line", type=Line.parse, metavar="'19200 8E1'", help="Speed, parity, stop bits.")
@click.option(
    "--framing",
    type=click.Choice([each.value for each in SerialFraming], case_sensitive=False),
    help="Of a serial port or converter.  [default: rtu]",
)
@click.option("--rs485", is_flag=True, help="Have the kernel switch the port's direction.")
@click.option(
    "--opcua", type=ServerUrl.parse, metavar="opc.tcp://HOST:PORT", help="A DCS with no security."
)
@click.option("--under", type=NodeAddress.parse, metavar="NODE", help="Where to look in a DCS.")
@click.option("--config", type=click.Path(path_type=Path), help="A site's file, with --device.")
@click.option(
    "--device", help="A device in --config. Its connection, unit id and registers are used."
)
@click.option("--unit-id", "--unit", type=click.IntRange(0, 255), help="[default: 1]")
@click.option("--register", help="As in 30001, or 'holding 100' with --numbered-from.")
@click.option(
    "--numbered-from",
    type=click.IntRange(0, 1),
    help="Whether the manual counts registers from 0 or 1.",
)
@click.option(
    "--around",
    type=click.IntRange(0, 50),
    default=2,
    show_default=True,
    help="Also read this many registers on each side.",
)
@click.option("--expect", metavar="VALUE", help="What the display shows: 12.5, or '12.5 m3/h'.")
@click.option(
    "--scan",
    type=_unit_ids,
    is_flag=False,
    flag_value="1-247",
    metavar="[FIRST-LAST]",
    help="List the unit ids that answer on this bus.",
)
@click.option("--timeout", type=_timeout, metavar="TIME", help="[default: 1s; 200ms for --scan]")
@click.option("--trace-frames", is_flag=True, help="Show every frame, in hexadecimal.")
def probe(
    tcp: Endpoint | None,
    rtu_over_tcp: Endpoint | None,
    serial: str | None,
    line: Line | None,
    framing: str | None,
    rs485: bool,
    opcua: ServerUrl | None,
    under: NodeAddress | None,
    config: Path | None,
    device: str | None,
    unit_id: int | None,
    register: str | None,
    numbered_from: int | None,
    around: int,
    expect: str | None,
    scan: range | None,
    timeout: float | None,
    trace_frames: bool,
) -> None:
    """Show a device's registers in every format, or a DCS's nodes. Never writes."""
    import asyncio
    import logging
    from dataclasses import replace

    from gateway.cli import probe_report
    from gateway.config.outline import read_outline

    if bool(serial) != bool(line):
        raise InputError("--serial and --line go together: --serial /dev/ttyUSB0 --line '9600 8E1'")
    if bool(config) != bool(device):
        raise InputError("--config and --device go together: --config plant.yaml --device FT-101")
    if (framing and not (serial or rtu_over_tcp)) or (rs485 and not serial):
        raise InputError("--framing needs --serial or --rtu-over-tcp, and --rs485 needs --serial.")
    frames = SerialFraming(framing or "rtu")
    if line and line.data_bits == 7 and frames is SerialFraming.RTU:
        raise InputError("RTU needs 8 data bits. Correct --line, or add --framing ascii.")
    connections: list[Connection] = [
        *([Tcp(tcp)] if tcp else []),
        *([RtuOverTcp(rtu_over_tcp, frames)] if rtu_over_tcp else []),
        *([SerialPort(serial, line, frames, rs485)] if serial and line else []),
    ]
    if len(connections) + bool(opcua) + bool(config) != 1:
        raise InputError(
            "Give exactly one of --tcp, --rtu-over-tcp, --serial, --opcua and --config."
        )
    outline = read_outline(config) if config else None
    dcs = outline.bus_of(device) if outline and device else None
    if dcs := DcsBusSpec("probe", DcsConnection(opcua, None), ()) if opcua else dcs:
        from gateway.cli import probe_dcs

        if register or scan or trace_frames or unit_id is not None:
            raise InputError(
                "Each of --register, --unit-id, --scan and --trace-frames is for Modbus. "
                "For a DCS, give --expect or --under."
            )
        asyncio.run(
            probe_dcs.show(replace(dcs, timeout=timeout or dcs.timeout), outline, under, expect)
        )
        return
    if under:
        raise InputError("--under is for a DCS. For Modbus, give --register.")
    spec: DeviceSpec | None = None
    if config and device:
        bus, spec = _find_device(config, device)
    else:
        bus = BusSpec("probe", connections[0], ())
    bus = replace(bus, timeout=timeout or (_SCAN_TIMEOUT if scan and not spec else bus.timeout))
    if unit_id is None:
        unit_id = spec.unit_id if spec else 1
    if 0 in (scan or [unit_id]) and not isinstance(bus.connection, Tcp):
        raise InputError(
            "On a serial line a unit id is from 1 to 255. Correct --unit-id or --scan."
        )
    spec = replace(spec, unit_id=unit_id) if spec and not register else None
    addresses = [point.address for point in spec.points] if spec else []
    if register:
        addresses = [Address.parse(register, numbered_from)]
    if trace_frames:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("gateway.modbus.frames").setLevel(logging.DEBUG)

    if scan:
        address = addresses[0] if addresses else Address.parse("40001")
        asyncio.run(probe_report.list_units(bus, scan, address))
    elif addresses:
        expected = probe_report.Expected.parse(expect) if expect else None
        asyncio.run(probe_report.show(bus, unit_id, addresses, around, spec, expected))
    else:
        raise InputError("Give --register, as in --register 30001, or --scan to find the units.")


def _find_device(config: Path, name: str) -> tuple[BusSpec, DeviceSpec]:
    from gateway.config.problems import ConfigError, suggest
    from gateway.config.site import load_site

    try:
        site = load_site(config)
    except ConfigError as error:
        raise InputError(
            f"{error}\nTo probe before the file is complete, use --tcp, --rtu-over-tcp or --serial."
        ) from None
    found = {device.name: (bus, device) for bus in site.buses for device in bus.devices}
    if name not in found:
        known = [device.name for bus in site.all_buses for device in bus.devices]
        raise InputError(f'{config} has no device "{name}". {suggest(name, known)}')
    return found[name]
