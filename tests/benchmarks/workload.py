"""The benchmark's plant: each meter has a flowmeter and a transmitter."""

from dataclasses import dataclass

TAGS = ("MassFlow", "VolumeFlow", "Temperature", "Density", "MassTotal")
_FLOAT = "type: float32, byte_order: ABCD"
_HUNDREDTHS = "register: 40001, type: int16, scale: 0.01"
# For each kind of meter: its flowmeter's points, and its own settings.
KINDS = {
    "volume_flow": (f"flow: {{register: 30001, {_FLOAT}, unit: m3/h}}", ""),
    "volume_counter": (
        "flow: {register: 30011, type: uint32, byte_order: ABCD, unit: pulses}",
        "k_factor: 1000 pulses/L",
    ),
    "dp": (
        f"flow: {{register: 30001, {_FLOAT}, unit: mbar}}",
        "design: {dp: 25 mbar, flow: 30 t/h, density: 610 kg/m3}",
    ),
    "mass_flow": (
        f"flow: {{register: 30001, {_FLOAT}, unit: t/h}}\n"
        f"          density: {{register: 30003, {_FLOAT}, unit: kg/m3}}",
        "density: {name}-FT.density",
    ),
}


@dataclass(frozen=True)
class Workload:
    meters: int = 1000
    period_ms: int = 1000
    clients: int = 1
    encrypted: bool = False
    page: bool = False
    kind: str = "volume_flow"
    meters_per_bus: int = 20
    float_temperature: bool = False
    """Then no temperature comes twice. Otherwise they are whole hundredths of a degree."""

    def __str__(self):
        clients = "1 client" if self.clients == 1 else f"{self.clients} clients"
        secure = ", encrypted" if self.encrypted else ""
        meters = "1 meter" if self.meters == 1 else f"{self.meters:,} meters"
        page = ", status page open" if self.page else ""
        floats = ", float temperatures" if self.float_temperature else ""
        buses = "1 bus" if len(self.buses) == 1 else f"{len(self.buses):,} buses"
        return f"{meters} on {buses}, {self.period_ms} ms, {clients}{secure}{page}{floats}"

    @property
    def names(self):
        return [f"FQ-{number}" for number in range(self.meters)]

    @property
    def buses(self):
        """The meters on each bus. Meter i of a bus has the units 2i + 1 and 2i + 2."""
        names, size = self.names, self.meters_per_bus
        return [names[first : first + size] for first in range(0, self.meters, size)]

    def yaml(self, bus_ports, port, web_port):
        buses, meters = ["buses:"], ["meters:"]
        points, settings = KINDS[self.kind]
        temperature = f"register: 40011, {_FLOAT}" if self.float_temperature else _HUNDREDTHS
        for bus_port, names in zip(bus_ports, self.buses, strict=True):
            buses.append(_BUS.format(port=bus_port, period=self.period_ms))
            for index, name in enumerate(names):
                buses.append(
                    _DEVICES.format(
                        name=name,
                        points=points,
                        temperature=temperature,
                        flow=2 * index + 1,
                        temp=2 * index + 2,
                    )
                )
                own = settings.replace("{name}", name)
                meters.append(_METER.format(name=name, kind=self.kind, settings=own))
        security = "sign_and_encrypt" if self.encrypted else "none"
        opcua = f"opcua: {{listen: 127.0.0.1:{port}, security: {security}}}"
        web = f"web: {{listen: 127.0.0.1:{web_port}}}" if self.page else ""
        return "\n".join([*buses, *meters, opcua, web, "state_dir: state", ""])


_BUS = """\
  bus-{port}:
    tcp: 127.0.0.1:{port}
    poll_every: {period} ms
    devices:"""
_DEVICES = """\
      {name}-FT:
        unit_id: {flow}
        points:
          {points}
      {name}-TT:
        unit_id: {temp}
        points:
          temp: {{{temperature}, unit: degC}}"""
_METER = """\
  {name}:
    {kind}: {name}-FT.flow
    {settings}
    temperature: {name}-TT.temp
    max_flow: 50 m3/h
    density_model: ammonia"""
