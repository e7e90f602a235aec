"""The soak's file. History, encryption and the saving of totals are on, as by default."""

from tests.benchmarks.soak.truth import (
    BALANCES,
    METERS,
    ON_MODBUS,
    PULSES_IN_M3,
    WITH_BACKUPS,
    kind_of,
)

POLL_EVERY, MODBUS_TIMEOUT, DCS_TIMEOUT = 0.1, 0.1, 0.25
# A counter's gaps are booked after 10 s without one, which is no sooner at ten times the speed.
COUNTER_STALE_AFTER = 2
ROLLOVER = 10**9
DESIGN_DP, DESIGN_FLOW, DESIGN_DENSITY = 0.25, 35_000, 650
OWNERS = [*METERS, *BALANCES]
"""In the order of their blocks on the Modbus server."""
BLOCK = 16

_METERS_PER_BUS = 4
_TRANSPORTS = (
    {"tcp": "192.0.2.1:{n}"},
    {"rtu_over_tcp": "192.0.2.2:{n}"},
    {"serial": "/dev/ttyS{n}", "line": "115200 8N1"},
    {"tcp": "192.0.2.3:{n}"},
    {"rtu_over_tcp": "192.0.2.4:{n}"},
    {"serial": "/dev/ttyS{n}", "line": "115200 8N1", "framing": "ascii"},
)
_FLOW_POINTS = {
    "volume_flow": {"type": "float32", "unit": "m3/h"},
    "volume_counter": {
        "type": "uint32",
        "unit": "pulses",
        "rolls_over_at": str(ROLLOVER),
        "fault_values": str(2**32 - 1),
    },
    "dp": {"type": "float32", "unit": "mbar"},
    "mass_flow": {"type": "float32", "unit": "kg/h"},
}
_TEMPERATURE_POINT = {"type": "float32", "unit": "degC"}
_OF_THE_KIND = {
    "volume_counter": {
        "k_factor": f"{PULSES_IN_M3} pulses/m3",
        "stale_after": f"{COUNTER_STALE_AFTER} s",
    },
    "dp": {
        "design": {
            "dp": f"{DESIGN_DP} bar",
            "flow": f"{DESIGN_FLOW} kg/h",
            "density": f"{DESIGN_DENSITY} kg/m3",
        },
        # The start and the end of the flow must be counted too.
        "low_flow_cutoff": "0 bar",
    },
}


def name_of(owner):
    return owner if owner in BALANCES else f"M{owner}"


def site(ports):
    return {
        "opcua": {"listen": f"127.0.0.1:{ports.opcua}", "open_to": ["127.0.0.1"]},
        "web": {"listen": f"127.0.0.1:{ports.web}"},
        "modbus_server": {
            "listen": f"127.0.0.1:{ports.modbus}",
            "meters": {name_of(owner): BLOCK * place for place, owner in enumerate(OWNERS)},
        },
        "buses": _buses(),
        "meters": {name_of(meter): _meter(meter) for meter in METERS},
        "balances": {
            name: {
                side: [name_of(meter) for meter in signs if signs[meter] == sign]
                for side, sign in (("in", 1), ("out", -1))
            }
            for name, signs in BALANCES.items()
        },
    }


def _buses():
    buses = {}
    for number, first in enumerate(ON_MODBUS[::_METERS_PER_BUS]):
        transport = _TRANSPORTS[number % len(_TRANSPORTS)]
        meters = range(first, first + _METERS_PER_BUS)
        buses[f"bus{number}"] = _modbus(transport, number + 1, "D", meters)
    buses["backups"] = _modbus(_TRANSPORTS[0], 502, "B", WITH_BACKUPS)
    buses["dcs"] = {
        "opcua": "opc.tcp://192.0.2.20:4840",
        "server_certificate": "dcs.der",
        "poll_every": f"{POLL_EVERY} s",
        "timeout": f"{DCS_TIMEOUT} s",
        "devices": {
            f"D{meter}": {
                "heartbeat": "ns=2;s=Clock",
                "points": _points(meter, "node", f"ns=2;s=F{meter}", f"ns=2;s=T{meter}"),
            }
            for meter in METERS[len(ON_MODBUS) :]
        },
    }
    return buses


def _modbus(transport, number, letter, meters):
    """Both values are 32 bits in one table, so a reply taken for the other request would parse."""
    return {setting: text.format(n=number) for setting, text in transport.items()} | {
        "poll_every": f"{POLL_EVERY} s",
        "timeout": f"{MODBUS_TIMEOUT} s",
        "devices": {
            f"{letter}{meter}": {
                "unit_id": meter + 1,
                "byte_order": "ABCD",
                "points": _points(meter, "register", "30001", "30101"),
            }
            for meter in meters
        },
    }


def _points(meter, setting, flow, temperature):
    return {
        "flow": {setting: flow} | _FLOW_POINTS[kind_of(meter)],
        "temp": {setting: temperature} | _TEMPERATURE_POINT,
    }


def _meter(meter):
    kind = kind_of(meter)
    devices = [f"D{meter}", f"B{meter}"] if meter in WITH_BACKUPS else [f"D{meter}"]
    # A switch between two counters is not exact to the pulse.
    with_flow = devices[:1] if kind == "volume_counter" else devices
    return {
        kind: [f"{device}.flow" for device in with_flow],
        "temperature": [f"{device}.temp" for device in devices],
        "max_flow": "50 m3/h",
        "density_model": "ammonia",
        **_OF_THE_KIND.get(kind, {}),
    }
