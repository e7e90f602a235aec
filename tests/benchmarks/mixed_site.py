"""A site as plants really grow: every kind of meter and bus, with backups and balances."""

from dataclasses import dataclass

METERS_PER_BUS = 10
MOST_BLOCKS = 4096
_FLOAT = "type: float32, byte_order: CDAB"
# The flowmeter's points, and the meter's own settings. FT and TT stand for its two devices.
_KINDS = (
    (
        f"flow: {{register: 30001, {_FLOAT}, unit: m3/h}}",
        "volume_flow: FT.flow, max_flow: SIZE m3/h, temperature: TT.temp, density_model: ammonia",
    ),
    (
        f"flow: {{register: 30001, {_FLOAT}, unit: L/min}}, "
        "total: {register: 30003, type: uint32, byte_order: CDAB, scale: 0.001, unit: m3}",
        "volume_flow: FT.flow, volume_counter: FT.total, max_flow: SIZE m3/h, "
        "temperature: [TT.temp, TT.spare], pressure: 16 barg, density_model: propane, "
        "accuracy: {flow: 0.5 %, temperature: 0.3 K, pressure: 0.2 bar}",
    ),
    (
        f"dp: {{register: 40101, {_FLOAT}, unit: mbar}}",
        "dp: FT.dp, design: {dp: 250 mbar, flow: SIZE t/h, density: 998 kg/m3}, "
        "temperature: TT.temp, density_model: water, if_temperature_fails: {hold_for: 1 min}",
    ),
    (
        f"mass: {{register: 30001, {_FLOAT}, unit: t/h}}, "
        f"density: {{register: 30003, {_FLOAT}, unit: kg/m3}}",
        "mass_flow: FT.mass, density: FT.density, max_flow: SIZE t/h, temperature: TT.temp",
    ),
    (
        "count: {register: 30011, type: uint32, byte_order: ABCD, unit: pulses}",
        "volume_counter: FT.count, k_factor: SIZE pulses/L, max_flow: 50 m3/h, "
        "temperature: TT.temp, concentration: 25 %, density_model: aqueous-ammonia",
    ),
)
_TRANSMITTER = (
    "temp: {register: 40001, type: int16, scale: 0.01, unit: degC}, "
    "spare: {register: 40002, type: int16, scale: 0.01, unit: degC}"
)
# `rhogate simulate` replaces each address and port with one of its own.
_BUSES = (
    *["tcp: 127.0.0.1:PORT"] * 7,
    "rtu_over_tcp: 127.0.0.1:PORT",
    "rtu_over_tcp: 127.0.0.1:PORT\n    framing: ascii",
    "serial: ttyPORT\n    line: 115200 8E1",
)


@dataclass(frozen=True)
class MixedSite:
    meters: int
    updates: int = 1000
    """The most meters to read in a second. The simulator shares the host."""

    @property
    def names(self):
        return [f"FQ-{number}" for number in range(self.meters)]

    @property
    def poll_every(self):
        """In seconds."""
        return max(1, self.meters // self.updates)

    @property
    def dead_devices(self):
        """One flowmeter in a hundred."""
        return [f"FT-{number}" for number in range(49, self.meters, 100)]

    @property
    def blocks(self):
        return {name: 16 * number for number, name in enumerate(self.names[:MOST_BLOCKS])}

    def yaml(self, opcua_port, web_port, modbus_port):
        buses, meters, balances = ["buses:"], ["meters:"], ["balances:"]
        for number, name in enumerate(self.names):
            bus, place = divmod(number, METERS_PER_BUS)
            points, settings = _KINDS[number % len(_KINDS)]
            if not place:
                buses += [
                    f"  bus-{bus}:",
                    "    " + _BUSES[bus % len(_BUSES)].replace("PORT", str(1024 + bus)),
                    f"    poll_every: {self.poll_every} s\n    timeout: 300 ms\n    devices:",
                ]
                others = ", ".join(self.names[number + 1 : number + METERS_PER_BUS])
                balances.append(f"  Unit-{bus}: {{in: [{name}], out: [{others}]}}")
            buses += [
                f"      FT-{number}: {{unit_id: {2 * place + 1}, points: {{{points}}}}}",
                f"      TT-{number}: {{unit_id: {2 * place + 2}, points: {{{_TRANSMITTER}}}}}",
            ]
            own = settings.replace("FT.", f"FT-{number}.").replace("TT.", f"TT-{number}.")
            own = own.replace("SIZE", str(20 + number % 499))
            meters.append(f"  {name}: {{description: Line {number}, {own}}}")
        gateway = [
            f"opcua: {{listen: 127.0.0.1:{opcua_port}}}",
            f"web: {{listen: 127.0.0.1:{web_port}}}",
            f"modbus_server: {{listen: 127.0.0.1:{modbus_port}, meters: {self.blocks}}}",
            "periods: {timezone: Asia/Shanghai, shifts: [00:00, 08:00, 16:00]}",
        ]
        return "\n".join([*buses, *meters, *balances, *gateway, ""])
