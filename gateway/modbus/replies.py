"""What a unit's replies mean for its points."""

from functools import lru_cache
from typing import NamedTuple

from gateway.core.field import Sample
from gateway.core.reasons import Reason
from gateway.core.signal import Signal
from gateway.core.values import Instant, Value
from gateway.modbus.codec import Decoder, code_reader, decoder
from gateway.modbus.numbers import NumberReader
from gateway.modbus.order_hint import ABSURDLY_SMALL, byte_order_hint, is_dying_away
from gateway.modbus.plan import Block
from gateway.modbus.specs import ByteOrder, NumberType, Part
from gateway.modbus.status import SEE_DEVICE, Verdict, verdicts

EXCEPTION_BIT = 0x80


class Refusal(NamedTuple):
    """An exception code (Modbus Application Protocol, section 7)."""

    name: str
    remedy: str
    reason: Reason | None = None
    """Why the points turn Bad. With None they do not: they only get no sample from this poll."""


_TRY_LATER = "If it lasts, lengthen the bus's pause or poll_every."
_REFUSALS = {
    1: Refusal(
        "illegal function",
        "Check whether the manual lists holding or input registers.",
        Reason.REQUEST_REFUSED,
    ),
    2: Refusal(
        "illegal data address",
        "Check register, numbered_from and max_gap with `rhogate probe`.",
        Reason.REQUEST_REFUSED,
    ),
    3: Refusal(
        "illegal data value",
        "Check the point's type, or lower max_registers.",
        Reason.REQUEST_REFUSED,
    ),
    4: Refusal("device failure", SEE_DEVICE, Reason.DEVICE_FAILURE),
    5: Refusal("still working", _TRY_LATER),
    6: Refusal("busy", _TRY_LATER),
    10: Refusal("gateway path unavailable", "Check unit_id and the Modbus gateway's routing."),
    11: Refusal(
        "no answer behind the Modbus gateway",
        "Check the device's power, wiring and unit_id, and the Modbus gateway's line settings.",
    ),
}
_UNKNOWN = Refusal("not a usual code", SEE_DEVICE, Reason.DEVICE_FAILURE)
UNIT_IS_SILENT = (10, 11)
"""The exception codes that a Modbus gateway sends when it cannot reach the unit."""


def refusal(code: int) -> Refusal:
    return _REFUSALS.get(code, _UNKNOWN)


def explain_refusal(code: int, block: Block) -> str:
    name, remedy, _ = refusal(code)
    return f"gives exception {code} ({name}) for {block}. {remedy}"


class BlockReader:
    """Turns the replies to one request into samples."""

    __slots__ = ("_device", "_last_pdu", "_others", "_plain", "_status", "_suspects", "block")

    def __init__(self, device: str, block: Block) -> None:
        self.block = block
        self._device = device
        # Nearly all points are plain, so they get a shorter path.
        self._plain = tuple(
            (
                point.name,
                *_layout(self._offset(part), part.type, part.byte_order, point.signal),
            )
            for point in block.points
            if point.is_plain
            for part in point.parts
        )
        self._others = tuple(
            (NumberReader(point), [self._place(part) for part in point.parts])
            for point in block.points
            if not point.is_plain
        )
        self._status = tuple(
            (status, self._place(status.word), code_reader(status.word)) for status in block.status
        )
        self._last_pdu = b""
        self._suspects: dict[str, bytes] | None = None
        """By point, the last reply that seemed to be in the wrong byte order."""

    def _offset(self, part: Part) -> int:
        return 2 + part.register_bits // 8 * (part.address.wire - self.block.address.wire)

    def _place(self, part: Part) -> slice:
        return _bytes_at(self._offset(part), part.type)

    def samples(self, pdu: bytes, at: Instant) -> list[Sample]:
        samples = []
        for name, place, decode, signal in self._plain:
            data = pdu[place]
            (raw,) = decode(data)
            value = signal.value(name, raw, at)
            if abs(raw) < ABSURDLY_SMALL and raw and raw not in signal.fault_values:
                value = self._wrong_order(name, pdu, place, at) or value
            samples.append(Sample(name, value, data, raw))
        for reader, places in self._others:
            samples.append(reader.sample(b"".join([pdu[place] for place in places]), at))
        self._last_pdu = pdu
        return samples

    def _wrong_order(self, name: str, pdu: bytes, place: slice, at: Instant) -> Value | None:
        part = next(point.parts[0] for point in self.block.points if point.name == name)
        suspects, last = self._suspects or {}, self._last_pdu
        was_believed = last and suspects.get(name) != last
        if was_believed and is_dying_away(part, last[place], pdu[place]):
            return None
        if hint := byte_order_hint(name, part, pdu[place], at):
            self._suspects = suspects | {name: pdu}
        return hint

    def verdicts(self, pdu: bytes) -> list[Verdict]:
        table, first = self.block.address
        bits = int.from_bytes(pdu[2:], "little") if table.holds_bits else None
        found: list[Verdict] = []
        for status, place, code_of in self._status:
            if bits is None:
                word = int(code_of(pdu[place]))
            else:
                word = bits >> (status.word.address.wire - first) & 1
            found += verdicts(self._device, status, word)
        return found


def _bytes_at(offset: int, kind: NumberType) -> slice:
    return slice(offset, offset + 2 * kind.registers)


@lru_cache(maxsize=1024)
def _layout(
    offset: int, kind: NumberType, order: ByteOrder, signal: Signal
) -> tuple[slice, Decoder, Signal]:
    """Points that are alike share these objects, which so stay in the processor's cache."""
    return _bytes_at(offset, kind), decoder(kind, order), signal
