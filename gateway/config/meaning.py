"""What a file means, apart from how it is typed and what belongs to one computer.

The members of a pair compare this.
"""

import dataclasses
import re
import zlib
from collections.abc import Mapping
from enum import Enum
from pathlib import PurePath
from typing import Any

from gateway.config.site import Site
from gateway.core.steps import Step
from gateway.core.units import Quantity

# These belong to one computer. A spec's field has the name of its setting.
_OWN_GROUPS = "state_dir", "web", "history", "pair.etcd", "pair.tls"
_OWN_SETTINGS = (
    *("listen", "advertise", "serial"),
    *("certificate", "server_certificate", "private_key", "password_file"),
)
_IS_OWN = re.compile(rf"(?i)({'|'.join(_OWN_GROUPS)})\b|.*\.({'|'.join(_OWN_SETTINGS)})$")
# `path` and `reads` hold the name of a serial port.
_OWN_FIELDS = {*_OWN_SETTINGS, "path", "reads"}


def shared_settings(site: Site) -> dict[str, str]:
    """As typed. With the others, the audit log would list changes at each takeover."""
    return {name: text for name, text in site.settings.items() if not _IS_OWN.match(name)}


def meaning(site: Site) -> dict[str, str]:
    """By the name of each part, a short text that changes when the part's meaning does."""
    parts: dict[str, object] = {
        "periods": site.calendar,
        "opcua": site.opcua,
        "modbus_server": site.modbus_server,
        "pair": site.pair and site.pair.members,
        "simulated": site.simulated,
        **{f"buses.{bus.name}": bus for bus in site.buses},
        # Whether a DCS is pinned matters, though its certificate's place does not.
        **{f"buses.{b.name}": (b, bool(b.connection.server_certificate)) for b in site.dcs_buses},
        **{f"meters.{meter.name}": meter for meter in site.meters},
        **{f"balances.{balance.name}": balance for balance in site.balances},
    }
    return {name: f"{zlib.crc32(_text(part).encode()):x}" for name, part in parts.items()}


def _text(item: Any) -> str:
    if isinstance(item, float):
        return f"{item:.10g}"
    if isinstance(item, str | int | Enum | None):
        return str(item)
    if isinstance(item, PurePath):
        return ""
    if fingerprint := getattr(item, "fingerprint", None):
        return str(fingerprint)
    if isinstance(item, Quantity):
        return _text(item.base)
    if dataclasses.is_dataclass(item):
        names = {field.name: None for field in dataclasses.fields(item) if field.compare}
        if isinstance(item, Step):
            names.pop("unit", None)  # It only shows the setting as it was typed.
        return _text([getattr(item, name) for name in names if name not in _OWN_FIELDS])
    if isinstance(item, Mapping | set | frozenset):
        members = item.items() if isinstance(item, Mapping) else item
        return ",".join(sorted(map(_text, members)))
    if isinstance(item, tuple | list):
        return f"({','.join(map(_text, item))})"
    return str(item)
