"""Stands in for all the devices of a site's file, and writes a copy of it that points at them."""

from collections.abc import Collection
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import yaml

from gateway.common.files import ORDINARY, save
from gateway.config.dcs_point import DcsPoint
from gateway.config.document import read_document
from gateway.config.fields import as_name
from gateway.config.site import Site
from gateway.modbus.specs import SerialFraming, SerialPort, Tcp
from gateway.opcua.source.specs import DcsBusSpec
from gateway.sim.device import SimulatedDevice, as_shown
from gateway.sim.faults import Fault, Faults
from gateway.sim.server import SimulatedBus

if TYPE_CHECKING:
    from gateway.sim.dcs import SimulatedDcs

COPY_HEADER = "# Written by `rhogate simulate`, which replaces it each time it starts.\n"


class SimulatedSite(AsyncExitStack):
    """Serves every bus while it is entered. With `first_port` 0, any free ports are taken."""

    def __init__(
        self,
        site: Site,
        copy: Path,
        *,
        first_port: int = 0,
        faults: Collection[Fault] = (),
        fault_rate: float = 0.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.site = site
        self.copy = copy.absolute()
        self.first_port = first_port
        specs = [device for bus in site.buses for device in bus.devices]
        self.devices = {spec.name: SimulatedDevice.from_spec(spec) for spec in specs}
        self.points = {point.name: point for spec in specs for point in spec.points}
        self.buses = {
            bus.name: SimulatedBus(
                (self.devices[device.name] for device in bus.devices),
                rtu=not isinstance(bus.connection, Tcp),
                ascii_frames=not isinstance(bus.connection, Tcp)
                and bus.connection.framing is SerialFraming.ASCII,
                faults=Faults(faults, fault_rate, seed + index),
                late_by=1.4 * bus.timeout,
                local_echo=bus.local_echo,
            )
            for index, bus in enumerate(site.buses)
        }
        self.dcs = {bus.name: _simulated_dcs(bus) for bus in site.dcs_buses}
        self.signals = {name: point.spec.signal for name, point in site.points.items()}
        """Of every point. `devices`, `points` and `buses` hold only those on Modbus."""
        self.connections: dict[str, dict[str, str]] = {}
        """By bus name, the settings that connect to the simulated bus."""

    def set(self, point: str, value: float) -> None:
        """`value` is in base units: m³/h, °C, bar absolute, Hz or m³."""
        if isinstance(wired := self.site.points[point], DcsPoint):
            self.dcs[wired.bus.name].set(wired, value)
        else:
            self.devices[point.rpartition(".")[0]].set(self.points[point], value)

    def as_shown(self, point: str, value: float) -> float:
        """In base units, rounded as the device rounds it."""
        if isinstance(wired := self.site.points[point], DcsPoint):
            return self.dcs[wired.bus.name].as_shown(wired, value)
        return as_shown(self.points[point], value)

    def silence(self, device: str) -> None:
        if device in self.devices:
            self.devices[device].silent = True
        for dcs in self.dcs.values():
            dcs.silent.add(device)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as servers:
            for index, spec in enumerate(self.site.buses):
                bus, connection = self.buses[spec.name], spec.connection
                if isinstance(connection, SerialPort):
                    link = self.copy.with_suffix(f".tty{index}")
                    await servers.enter_async_context(bus.on_pty(link))
                    # A pseudo-terminal has no parity, and no direction to switch.
                    settings = {"serial": str(link), "line": f"{connection.line.baud} 8N1"}
                    settings |= {"rs485": "false"} if connection.rs485 else {}
                else:
                    wanted = self.first_port and self.first_port + index
                    port = await servers.enter_async_context(bus.on_tcp(wanted))
                    settings = {"rtu_over_tcp" if bus.rtu else "tcp": f"127.0.0.1:{port}"}
                self.connections[spec.name] = settings
            for index, (name, dcs) in enumerate(self.dcs.items(), len(self.buses)):
                serving = dcs.serving(
                    self.first_port and self.first_port + index,
                    self.copy.with_suffix(f".{index}.der"),
                )
                self.connections[name] = await servers.enter_async_context(serving)
            self.write_copy()
            self.push_async_exit(servers.pop_all())
        return self

    def write_copy(self, **top_settings: Any) -> None:
        data = _lower_keys(read_document(self.site.path).data)
        data["buses"] = {
            name: _without_login(_lower_keys(bus)) | self.connections[as_name(name)]
            for name, bus in data["buses"].items()
        }
        data["meters"] = {
            name: self._with_absolute_paths(meter, "density_model")
            for name, meter in data["meters"].items()
        }
        if data.get("opcua"):
            data["opcua"] = self._with_absolute_paths(data["opcua"], "certificate", "private_key")
        # Use another state folder, so that simulated flow is never added to the real totals.
        data["state_dir"] = str(self.copy.with_suffix(".state"))
        data["simulated"] = "true"
        # The real pair would take simulated totals for its own.
        data.pop("pair", None)
        text = yaml.dump(
            data | top_settings, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True
        )
        save(self.copy, (COPY_HEADER + text).encode(), ORDINARY)

    def _with_absolute_paths(self, group: dict[str, Any], *settings: str) -> dict[str, Any]:
        group = _lower_keys(group)
        for setting in filter(group.get, settings):
            if (path := self.site.path.absolute().parent / group[setting]).is_file():
                group[setting] = str(path)
        return group


def _simulated_dcs(bus: DcsBusSpec) -> "SimulatedDcs":
    # Imported here, so that a site without a DCS does not wait for asyncua.
    from gateway.sim.dcs import SimulatedDcs

    return SimulatedDcs(bus)


def _without_login(bus: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in bus.items() if key not in ("user", "password_file")}


def _lower_keys(group: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in group.items()}
