"""Finds the form in which some registers hold the value on a meter's display.

Hundreds of forms are tried, so a few fit by chance. Each match therefore has a cost, in bits: what
it takes to describe the form, plus what it leaves unexplained of the value. The cheapest is best.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, product
from typing import NamedTuple

from gateway.modbus.address import Address
from gateway.modbus.codec import code_reader, number_reader
from gateway.modbus.specs import ByteOrder, NumberType, Part

# The process moves between a look at the display and the read.
_TOLERANCE = 0.02
_SCALES = (1, 0.1, 0.01, 0.001, 0.0001, 10, 100, 1000)
_POWERS = range(1, 10)
_FIELDS = (range(8), range(8, 16), range(12), range(4, 16), range(14), range(15))
# Some totals have three or four decimal digits in each register.
_GROUP_COUNTS, _GROUP_SIZES = (3, 4), (1000, 10_000)
_PART_TYPES = [kind for kind in NumberType if kind.registers <= 2]

_COST_OF_A_REGISTER_OFF = 3
_COST_OF_AN_INTEGER, _COST_OF_BCD, _COST_OF_A_SIGN_BIT, _COST_OF_A_FIELD = 2, 1, 1, 4
_COST_OF_SWAPPED_BYTES, _COST_OF_AN_ODD_SCALE, _COST_OF_A_FURTHER_PART = 2, 2, 4
_COST_OF_MISSING_DIGITS, _COST_OF_A_WRONG_DIGIT = 4, 2
_MOST_EXTRA_COST, _MOST_MATCHES = 6, 6


class Reading(NamedTuple):
    """The registers of one request. No value is built from two requests, as it may change."""

    address: Address
    data: bytes
    problem: str = ""
    """Why there is no data."""
    register_bits: int = 16

    def part(self, kind: NumberType, order: ByteOrder, skipped: int = 0) -> Part | None:
        """After so many registers. None if the reading does not hold it."""
        address = Address(self.address.table, self.address.wire + skipped)
        part = Part(address, kind, order, register_bits=self.register_bits)
        fills_registers = 16 * kind.registers % self.register_bits == 0
        return part if fills_registers and len(self._data_of(part)) == 2 * kind.registers else None

    def number(self, part: Part) -> float | None:
        return number_reader(part)(code_reader(part)(self._data_of(part)))

    def _data_of(self, part: Part) -> bytes:
        start = (part.address.wire - self.address.wire) * self.register_bits // 8
        return self.data[start : start + 2 * part.type.registers]


class Display(NamedTuple):
    number: float
    last_digit: float
    """What one count of it is worth."""


class Term(NamedTuple):
    part: Part
    number: float
    scale: float

    @property
    def value(self) -> float:
        return self.number * self.scale


class Match(NamedTuple):
    terms: tuple[Term, ...]
    """The coarsest first."""

    @property
    def value(self) -> float:
        return sum(term.value for term in self.terms)

    def lacks_digits(self, display: Display) -> bool:
        finest = self.terms[-1]
        return not finest.part.type.is_float and finest.scale > 1.5 * display.last_digit


def matches(readings: Iterable[Reading], display: Display, asked: Sequence[Address]) -> list[Match]:
    """The likeliest first. Of those that give one number at one address, the simplest is kept."""

    def cost(match: Match) -> float:
        wires = [term.part.address.wire for term in match.terms]
        off = min(abs(wire - address.wire) for wire in wires for address in asked)
        miss = max(abs(match.value - display.number) / display.last_digit, 0.5)
        return (
            _COST_OF_A_REGISTER_OFF * off
            + _cost_of_form(match)
            + _COST_OF_MISSING_DIGITS * match.lacks_digits(display)
            + _COST_OF_A_WRONG_DIGIT * (miss > 0.5)
            + math.log2(miss)
        )

    found = [
        match
        for reading in readings
        for match in chain(
            _in_one_part(reading), _in_two_parts(reading, display), _in_groups(reading, display)
        )
        if math.isclose(
            match.value, display.number, rel_tol=_TOLERANCE, abs_tol=display.last_digit / 2
        )
    ]
    simplest: dict[tuple[Address, str], Match] = {}
    for match in sorted(found, key=cost):
        first = min(term.part.address for term in match.terms)
        simplest.setdefault((first, f"{match.value:.12g}"), match)
    ranked = list(simplest.values())[:_MOST_MATCHES]
    return [match for match in ranked if cost(match) <= cost(ranked[0]) + _MOST_EXTRA_COST]


def _cost_of_form(match: Match) -> float:
    coarsest, finest = match.terms[0], match.terms[-1]
    parts = [term.part for term in match.terms]
    cost = _COST_OF_AN_INTEGER * (not coarsest.part.type.is_float)
    cost += _COST_OF_SWAPPED_BYTES * (parts[0].byte_order in (ByteOrder.BADC, ByteOrder.DCBA))
    cost += _COST_OF_BCD * sum(part.type.is_bcd for part in parts)
    cost += _COST_OF_A_SIGN_BIT * parts[0].top_bit_is_sign + _COST_OF_A_FIELD * bool(parts[0].bits)
    if len(parts) == 1:
        return cost + _COST_OF_AN_ODD_SCALE * (not 0.001 <= finest.scale <= 1)
    is_usual = any(math.isclose(term.scale, 1) for term in match.terms)
    is_uneven = parts[0].type.registers != parts[1].type.registers
    cost += _COST_OF_A_FURTHER_PART * (len(parts) - 1)
    return cost + _COST_OF_AN_ODD_SCALE * ((not is_usual) + is_uneven)


def _in_one_part(reading: Reading) -> Iterator[Match]:
    for kind, order in product(NumberType, ByteOrder):
        for part in _variants(reading.part(kind, order)):
            if number := reading.number(part):
                scales = (1,) if kind.is_float else _SCALES
                yield from (Match((Term(part, number, scale),)) for scale in scales)


def _variants(part: Part | None) -> Iterator[Part]:
    if not part:
        return
    fields = _FIELDS if part.type.registers == 1 and part.byte_order is ByteOrder.ABCD else ()
    for bits in (None, *fields):
        yield replace(part, bits=bits)
        if _may_have_a_sign_bit(part):
            yield replace(part, bits=bits, top_bit_is_sign=True)


def _may_have_a_sign_bit(part: Part) -> bool:
    return part.type.is_twos_complement or part.type.is_bcd


def _in_two_parts(reading: Reading, display: Display) -> Iterator[Match]:
    for order, first_type, second_type in product(ByteOrder, _PART_TYPES, _PART_TYPES):
        first = reading.part(first_type, order)
        if first and (second := reading.part(second_type, order, first.count)):
            for coarse, fine in (first, second), (second, first):
                yield from _sums(reading, coarse, fine, display)
                if display.number < 0 and _may_have_a_sign_bit(coarse):
                    yield from _sums(reading, replace(coarse, top_bit_is_sign=True), fine, display)


def _sums(reading: Reading, coarse: Part, fine: Part, display: Display) -> Iterator[Match]:
    """The coarse part counts how often the fine one has reached a power of ten."""
    count, rest = reading.number(coarse), reading.number(fine)
    if coarse.top_bit_is_sign and count and rest and count < 0:
        # That sign is the whole number's.
        rest = -rest
    if not (count and rest and count % 1 == 0 and count * rest > 0):
        return
    for power, decimals in product(_POWERS, range(1 if fine.type.is_float else 10)):
        ratio = 10**power
        whole = Term(coarse, count, 10 ** (power - decimals))
        if decimals <= power and abs(rest) < ratio:
            yield from _if_better(whole, Term(fine, rest, float(f"1e-{decimals}")), display)
    if fine.type.is_float and abs(rest) < 1:
        yield from _if_better(Term(coarse, count, 1), Term(fine, rest, 1), display)


def _if_better(whole: Term, rest: Term, display: Display) -> Iterator[Match]:
    """Any neighbour makes a fraction. A true one explains what the whole part leaves over."""
    left_over = display.number - whole.value
    if abs(left_over - rest.value) < abs(left_over) / 2:
        yield Match((whole, rest))


def _in_groups(reading: Reading, display: Display) -> Iterator[Match]:
    """The finest group is taken to end where the display does."""
    found = (reading.part(NumberType.UINT16, ByteOrder.ABCD, n) for n in range(max(_GROUP_COUNTS)))
    words = [part for part in found if part]
    for count, size, direction in product(_GROUP_COUNTS, _GROUP_SIZES, (1, -1)):
        terms = [
            Term(part, reading.number(part) or 0, float(f"{display.last_digit * size**place:g}"))
            for place, part in enumerate(words[:count][::direction])
        ]
        if len(terms) == count and terms[-1].number and all(t.number < size for t in terms[:-1]):
            yield Match(tuple(reversed(terms)))
