"""rhogate tags"""

import codecs
import sys
from pathlib import Path

import click

from gateway.cli.options import config_argument
from gateway.core.errors import InputError


@click.command()
@config_argument
@click.option("--modbus", is_flag=True, help="List the Modbus server's registers instead.")
def tags(config: Path, modbus: bool) -> None:
    """List CONFIG's OPC UA tags as CSV, for import into a DCS or a spreadsheet."""
    from gateway.config.site import load_site
    from gateway.core.field import Bus
    from gateway.core.plant import Plant
    from gateway.core.values import Instant
    from gateway.modbus.server.register_list import register_list
    from gateway.opcua.tag_list import tag_list

    site = load_site(config)
    buses = [
        Bus(bus.name, str(bus.connection), bus.poll_every, tuple(d.name for d in bus.devices))
        for bus in site.all_buses
    ]
    plant = Plant(site.calendar, Instant.now())
    plant.configure(buses, site.meters, Instant.now(), balances=site.balances)
    if not modbus:
        pieces = tag_list(plant, numbers_32_bit=site.opcua.numbers_32_bit)
    elif site.modbus_server:
        pieces = iter([register_list(plant, site.modbus_server).lstrip("\ufeff")])
    else:
        raise InputError(f"{config} has no modbus_server. Add it, as `rhogate init` shows.")
    # Without the byte order mark, Excel takes the file for the local code page and garbles °C.
    for piece in codecs.iterencode(pieces, "utf-8" if sys.stdout.isatty() else "utf-8-sig"):
        click.echo(piece, nl=False)
