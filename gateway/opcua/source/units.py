"""The unit that a node states in its property EngineeringUnits (Part 8)."""

import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from asyncua import ua

from gateway.core.errors import InputError
from gateway.core.quantities import find_unit, plain
from gateway.core.signal import Signal
from gateway.core.units import UNECE_CODES, Dimension, Unit
from gateway.opcua.access.naming import printable
from gateway.opcua.source import wire

PROPERTY = "EngineeringUnits"
_UNECE = "http://www.opcfoundation.org/UA/units/un/cefact"
# From the OPC Foundation's UNECE_to_OPCUA.csv. BAR is neither gauge nor absolute.
_BY_CODE = {code: name for name, code in UNECE_CODES.items()} | {
    **{"MQS": "m3/s", "G53": "m3/min", "G52": "m3/d", "G51": "L/s", "L2": "L/min", "LD": "L/d"},
    **{"G2": "USgal/min", "G50": "USgal/h", "G3": "UKgal/min", "2K": "ft3/h", "2L": "ft3/min"},
    **{"LTR": "L", "GLL": "USgal", "GLI": "UKgal", "FTQ": "ft3", "NM3": "Nm3", "SM3": "Sm3"},
    **{"BAR": "bar", "MBR": "mbar", "A97": "mbar", "PAL": "Pa", "KPA": "kPa", "MPA": "MPa"},
    **{"PS": "psi", "80": "psia", "E42": "kg/cm2", "HP": "mmH2O", "F78": "inH2O"},
    **{"23": "g/cm3", "GJ": "g/mL", "B35": "kg/L", "GL": "g/L", "87": "lb/ft3"},
    **{"FAH": "degF", "KEL": "K", "HTZ": "Hz", "KHZ": "kHz", "P1": "%", "59": "ppm"},
}
_STANDARD_VOLUME = re.compile(r"(?i)(k|mm?)?([sn]m\^?3|scf[mhd]?)(/\w+)?")
# Only a point's scale and offset can convert these.
_TO_BE_SCALED = re.compile(r"(?i)%|mA|m?V|bp[dh]|(bbl|klb)(/\w+)?")
_GALLONS = {"gpm": "gal/min", "gph": "gal/h"}
_PRESSURES = {Dimension.PRESSURE, Dimension.DIFFERENTIAL_PRESSURE}


class StatedUnit(NamedTuple):
    name: str
    readings: tuple[Unit, ...]
    """What the name may mean. None at all if no point can have this unit."""

    def fits(self, signal: Signal) -> bool:
        if any(same_unit(stated, signal.unit) for stated in self.readings):
            return True
        return bool(_TO_BE_SCALED.fullmatch(self.name)) and (signal.scale, signal.offset) != (1, 0)


def same_unit(stated: Unit, typed: Unit) -> bool:
    """A plain "bar" fits barg and bara too, since UNECE has no codes for those."""
    same_size = math.isclose(stated.factor, typed.factor)
    if stated.dimension is Dimension.DIFFERENTIAL_PRESSURE:
        return same_size and typed.dimension in _PRESSURES
    return same_size and (stated.dimension, stated.offset) == (typed.dimension, typed.offset)


@lru_cache(maxsize=256)
def stated_units(reading: wire.Reading) -> tuple[StatedUnit, ...]:
    """What its text says and what its code says, as far as they are known here."""
    return tuple(filter(None, map(_known, _names(reading))))


@lru_cache(maxsize=256)
def is_blank(reading: wire.Reading) -> bool:
    return reading[0] >= wire.BAD or not any(name.strip() for name in _names(reading))


def _names(reading: wire.Reading) -> list[str]:
    information = wire.decoded(reading)
    names = [information] if isinstance(information, str) else []
    if isinstance(information, ua.EUInformation):
        names.append(information.DisplayName.Text or "")
        if information.NamespaceUri == _UNECE and information.UnitId > 0:
            code = information.UnitId.to_bytes(4).lstrip(b"\0").decode("latin-1")
            names.append(_BY_CODE.get(code, ""))
    return names


def _known(text: str) -> StatedUnit | None:
    name = plain(printable(text))
    if _STANDARD_VOLUME.fullmatch(name):
        return StatedUnit(name, ())
    spelt = _GALLONS.get(name.lower(), name)
    readings = []
    for country in ("US", "UK") if spelt.lower().startswith("gal") else ("",):
        with suppress(InputError):
            readings.append(find_unit(country + spelt, *Dimension))
    return StatedUnit(name, tuple(readings)) if readings or _TO_BE_SCALED.fullmatch(name) else None
