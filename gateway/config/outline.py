"""As much of a site's file as it takes to reach its DCS and its state folder.

The certificate is fetched and the nodes are found before the meters can be written. It is also
much quicker to read than the whole site.
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gateway.common.site_files import SiteFiles
from gateway.config import dcs, schema
from gateway.config.document import read_document
from gateway.config.opcua import opcua_settings
from gateway.config.problems import ConfigError, Problem
from gateway.config.section import Section
from gateway.config.site import state_dir_of
from gateway.opcua.settings import OpcUaSettings
from gateway.opcua.source.specs import DcsBusSpec


class Outline(NamedTuple):
    buses: dict[str, DcsBusSpec]
    """With those of their points that have no mistake."""
    opcua: OpcUaSettings
    state_dir: Path
    pair: bool

    def bus_of(self, name: str) -> DcsBusSpec | None:
        """With only the device of this name. Or else the whole bus of this name."""
        for bus in self.buses.values():
            if devices := tuple(device for device in bus.devices if device.name == name):
                return replace(bus, devices=devices)
        return self.buses.get(name)


def read_outline(path: Path) -> Outline:
    """Raise InputError for a mistake in what it needs."""
    files, folder = SiteFiles(), path.absolute().parent
    document = read_document(path, files)
    top = Section(schema.Top, document, (), document.data)
    buses = {}
    for name, section in top.named("buses", dcs.Bus, dcs.leads_to_a_dcs):
        if connection := dcs.build_connection(section, folder, files):
            devices = [dcs.build_device(*each) for each in section.named("devices", dcs.Device)]
            buses[name] = DcsBusSpec(
                name, connection, tuple(devices), timeout=section.values.timeout
            )
    opcua = opcua_settings(top.group("opcua", schema.OpcUa), folder)
    if problems := list(filter(_matters, document.problems)):
        raise ConfigError(problems)
    return Outline(buses, opcua, state_dir_of(top.values.state_dir, folder), top.has("pair"))


def _matters(problem: Problem) -> bool:
    return "devices" not in (str(key).lower() for key in problem.place[2:3])
