"""The 16 registers of one meter or balance. docs/modbus-server.md is their manual."""

import math
from array import array
from struct import Struct
from typing import NamedTuple

from gateway.core.owners import Owner
from gateway.core.reasons import Quality
from gateway.modbus.specs import ByteOrder


class Field(NamedTuple):
    offset: int
    name: str
    type: str
    meaning: str = ""
    """Empty if it is the tag of that name, which describes itself."""


_QUALITY = "0 Good, 1 Uncertain, 2 Bad"
FIELDS = (
    Field(0, "MassFlow", "float32"),
    Field(2, "VolumeFlow", "float32"),
    Field(4, "Temperature", "float32"),
    Field(6, "Density", "float32"),
    Field(8, "Pressure", "float32"),
    Field(10, "MassTotal", "uint32"),
    Field(12, "MassFlowQuality", "uint16", _QUALITY),
    Field(13, "Reason", "uint16"),
    Field(14, "MassTotalQuality", "uint16", _QUALITY),
    Field(15, "Heartbeat", "uint16", "Steps each second while polling makes progress"),
)
_FLOATS = [field.name for field in FIELDS if field.type == "float32"]
_LARGEST_FLOAT = 3.4e38
# One register is sent high byte first, whatever the order of the longer values.
_WORDS = Struct(">4H")


class Block:
    """Valid until the next reload, like its owner."""

    __slots__ = ("_floats", "_owner", "_pack", "_swaps_bytes", "_total")

    def __init__(self, owner: Owner, order: ByteOrder) -> None:
        self._owner = owner
        self._floats = [
            (place, tag, unit)
            for place, name in enumerate(_FLOATS)
            if (tag := owner.tags.get(name)) and (unit := owner.unit(tag))
        ]
        """Those that the owner has. MassFlow is the first."""
        self._total = owner.tags["MassTotal"], owner.unit(owner.tags["MassTotal"])
        low_word_first = order in (ByteOrder.CDAB, ByteOrder.DCBA)
        self._pack = Struct("<5fI" if low_word_first else ">5fI").pack
        self._swaps_bytes = order in (ByteOrder.CDAB, ByteOrder.BADC)

    def registers(self, heartbeat: int) -> bytes:
        """All in one step, so that they are of one moment."""
        owner = self._owner
        values = [(place, owner.value(tag), unit) for place, tag, unit in self._floats]
        reason = values[0][1].reason
        floats = [math.nan] * len(_FLOATS)
        for place, value, unit in values:
            # These have no quality word of their own, so none may be worse than MassFlow's.
            if value.number is not None and value.reason.quality <= reason.quality:
                number = unit.from_base(value.number)
                floats[place] = number if abs(number) < _LARGEST_FLOAT else math.nan
        total, total_quality = self._whole_total()
        longs = self._pack(*floats, total)
        if self._swaps_bytes:
            words = array("H", longs)
            words.byteswap()
            longs = words.tobytes()
        return longs + _WORDS.pack(reason.quality, reason.code, total_quality, heartbeat & 0xFFFF)

    def _whole_total(self) -> tuple[int, Quality]:
        """Rounded down, so that it is never ahead of what has been saved."""
        tag, unit = self._total
        total = self._owner.value(tag)
        if total.number is None or not unit:
            return 0, Quality.BAD
        return math.floor(unit.from_base(total.number)) % 2**32, total.reason.quality
