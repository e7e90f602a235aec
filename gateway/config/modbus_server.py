"""Builds the settings of the Modbus server."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

from gateway.common.endpoint import Endpoint
from gateway.common.networks import LOOPBACK, is_loopback, still_named
from gateway.config import schema
from gateway.config.fields import as_name, as_text
from gateway.config.section import Section
from gateway.core.errors import InputError
from gateway.core.quantities import parse_integer, plain
from gateway.modbus.address import LAST_WIRE_ADDRESS
from gateway.modbus.server.settings import REGISTERS_IN_BLOCK, ModbusServerSettings

_LAST_START = LAST_WIRE_ADDRESS + 1 - REGISTERS_IN_BLOCK
_EXAMPLE = "{FQ-101: 0, FQ-102: 100}"
_WIRE = "Give the address on the wire, which is 0 for 30001 and for 40001"
_ANY_HOST = "0.0.0.0", "::"

ServerSection = Section[schema.ModbusServer]


def modbus_server_settings(
    top: Section[schema.Top], names: Collection[str], ports: Mapping[str, Endpoint | None]
) -> ModbusServerSettings | None:
    """`names` may have a block. `ports` says where the other servers listen, by their settings."""
    if not top.has("modbus_server") or str(top.values.modbus_server).lower() == "off":
        return None
    section = top.group("modbus_server", schema.ModbusServer)
    values, listen = section.values, section.values.listen
    _check_access(section)
    for setting, other in ports.items():
        if other and _collide(listen, other):
            section.report("listen", f"{setting} listens on port {other.port} too. Choose another")
    blocks = _blocks(section, names)
    return ModbusServerSettings(listen, values.allow or LOOPBACK, values.byte_order, blocks)


def _check_access(section: ServerSection) -> None:
    listen, allow = section.values.listen, section.values.allow
    everybody = next((network for network in allow if not network.prefixlen), None)
    if not allow:
        if section.has("allow") and section.sound:
            section.report("allow", "lets nobody in. List the masters' addresses")
        elif not section.has("allow") and not is_loopback(listen.host):
            remedy = 'List the masters\' addresses, as in "allow: [192.0.2.30]"'
            section.report(None, f"allow is missing, and Modbus has no login. {remedy}")
    elif not is_loopback(listen.host):
        if everybody:
            section.warn("allow", f"{everybody} lets anybody read. List only the masters")
    elif not everybody and not any(network.is_loopback for network in allow):
        section.warn("allow", f"none of these can reach {listen}. Set listen to 0.0.0.0")


def _collide(one: Endpoint, other: Endpoint) -> bool:
    hosts = one.host, other.host
    return one.port == other.port and (hosts[0] == hosts[1] or any(h in _ANY_HOST for h in hosts))


def _blocks(section: ServerSection, names: Collection[str]) -> dict[str, int]:
    section.require("meters", _EXAMPLE)
    typed = section.values.meters
    if not (typed and isinstance(typed, dict)):
        if typed is not None:
            section.report("meters", f"takes each name with its block's address, as in {_EXAMPLE}")
        return {}
    blocks: dict[str, int] = {}
    report = partial(section.report_within, "meters")
    for key, address in typed.items():
        try:
            if (name := as_name(key)) not in names:
                remedy = _remedy(name, names, section)
                raise InputError(f'there is no meter or balance "{name}". {remedy}')
            if name in blocks:
                raise InputError("this name is given twice. Remove one")
            blocks[name] = _start(as_text(address))
        except InputError as error:
            report(key, str(error))
    in_order = sorted(blocks, key=blocks.__getitem__)
    for before, name in pairwise(in_order):
        if blocks[name] < (end := blocks[before] + REGISTERS_IN_BLOCK):
            held = f"{blocks[before]} to {end - 1}"
            report(name, f"overlaps the block of {before}, which is {held}. Move one of the two")
    # A large map reaches these addresses too, but none begins there.
    if in_order and 30_000 <= blocks[in_order[0]] < 50_000:
        report(in_order[0], f"{blocks[in_order[0]]} looks like a register's reference. {_WIRE}")
    return blocks


def _remedy(name: str, names: Collection[str], section: ServerSection) -> str:
    if ":" in name:
        return "Put a space after the colon"
    return section.document.guess(name, names, "Check its name")


def _start(text: str) -> int:
    if re.fullmatch(r"[34]\d{5}", plain(text)):
        raise InputError(f"{text} looks like a register's reference. {_WIRE}")
    return parse_integer(text, 0, _LAST_START)


def narrowed(kept: ModbusServerSettings, text: str) -> ModbusServerSettings:
    """Lets in only who was let in before, and still stands in a broken file's `text`."""
    text = re.sub(r"(?m)(^|\s)#.*", "", plain(text))
    if is_loopback(kept.listen.host) and not re.search(r"(?i)\ballow", text):
        return kept
    text = re.sub(r"(?i)\blisten\W*:\s*\S+|\ballow\W*?:", " ", text)
    return replace(kept, allow=still_named(kept.allow, text))
