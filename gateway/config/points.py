"""Builds a point from its profile's settings and the device's own, which take precedence."""

from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple

from gateway.config import schema
from gateway.config.parts import (
    BYTE_ORDER_HINT,
    Defaults,
    Numbering,
    as_numbers,
    build_part,
    parse_address,
    share_bits,
    weighted,
    with_fault_values,
)
from gateway.config.rollover import parse_rollover
from gateway.config.section import Section
from gateway.config.signals import build_signal
from gateway.core.signal import Signal
from gateway.modbus.address import Address
from gateway.modbus.specs import Part, PointSpec

MOST_PARTS = 8


class Layer(NamedTuple):
    """A point's settings from one source, and how that source counts its registers."""

    section: Section[schema.Point]
    numbering: Numbering


class PointBuilder:
    def __init__(self, layers: list[Layer], report_at: Section[schema.Point]) -> None:
        self._layers = layers
        self._at = report_at
        self._values = reduce(schema.Point.overlaid_with, (each.section.values for each in layers))

    def build(self, name: str, defaults: Defaults) -> PointSpec | None:
        values = self._values
        self._require("register", "30001")
        self._require("type", "float32")
        order = values.byte_order or defaults.byte_order
        if values.type and values.type.needs_byte_order and not order:
            self._require("byte_order", "ABCD", BYTE_ORDER_HINT)
        first = _part(values, self._address(), defaults, self._at)
        more = self._plus(defaults._replace(byte_order=order)) if values.plus else []
        signal = build_signal(values, self._has, self._at)
        if not (first and signal) or more is None:
            return None
        parts: tuple[Part, ...] = (first,)
        if more:
            parts, signal = self._joined([(first, values.scale), *more], signal)
        point = PointSpec(name, parts, signal, self._rollover(signal, parts))
        if point.is_plain and first.fault_codes:
            signal = replace(signal, fault_values=as_numbers(first))
            return PointSpec(name, (replace(first, fault_codes=frozenset()),), signal)
        return point

    def _rollover(self, signal: Signal, parts: tuple[Part, ...]) -> float | None:
        if not (text := self._values.rolls_over_at):
            return None
        return self._at.attempt("rolls_over_at", lambda: parse_rollover(text, signal, parts))

    def _plus(self, defaults: Defaults) -> list[tuple[Part, float]] | None:
        """Each further part with its scale. None if one has a mistake."""
        owner, numbering = next(layer for layer in self._layers[::-1] if layer.section.has("plus"))
        if owner is not self._layers[-1].section and self._layers[-1].section.has("scale"):
            self._at.report(
                "scale",
                "this is only the first of the profile's parts. Give plus too, with their scales",
            )
        sections = list(owner.listed("plus", schema.Part))
        if len(sections) >= MOST_PARTS:
            owner.report("plus", f"a point has at most {MOST_PARTS} parts. Remove some")
            return None
        found = []
        for section in sections:
            values = section.values
            section.require("register", "30002")
            section.require("type", "uint16")
            if values.type and values.type.needs_byte_order and not defaults.byte_order:
                section.require("byte_order", "ABCD", BYTE_ORDER_HINT)
            if part := _part(values, parse_address(section, numbering), defaults, section):
                found.append((part, values.scale))
        return found if len(found) == len(sections) else None

    def _joined(
        self, scaled: list[tuple[Part, float]], signal: Signal
    ) -> tuple[tuple[Part, ...], Signal]:
        parts, scale = weighted(*zip(*scaled, strict=True))
        if signal.raw_4_20ma:
            self._at.report("plus", "a 4–20 mA value has only one part. Remove it")
        if any(share_bits(*pair) for pair in combinations(parts, 2)):
            self._at.report("plus", "two parts overlap. Check their registers, types and bits")
        if any(abs(part.weight) > 2**64 for part in parts):
            self._at.report("plus", "the scales are too far apart for one number. Check them")
        return parts, replace(signal, scale=scale)

    def _has(self, setting: str) -> bool:
        return any(layer.section.has(setting) for layer in self._layers)

    def _require(self, setting: str, example: str, hint: str = "") -> None:
        if not self._has(setting):
            self._at.require(setting, example, hint)

    def _address(self) -> Address | None:
        for section, numbering in reversed(self._layers):
            if section.values.register:
                return parse_address(section, numbering)
        return None


def _part(
    values: schema.Part, address: Address | None, defaults: Defaults, at: Section[Any]
) -> Part | None:
    if not (part := build_part(values, address, defaults, at)):
        return None
    return at.attempt("fault_values", lambda: with_fault_values(part, values.fault_values))
