"""Builds a device's status registers, coils and discrete inputs."""

import unicodedata
from collections.abc import Collection
from dataclasses import replace

from gateway.config import schema
from gateway.config.parts import BYTE_ORDER_HINT, Defaults, Numbering, build_part, parse_address
from gateway.config.problems import suggest
from gateway.config.section import Section
from gateway.modbus.specs import ALL_BITS, ByteOrder, NumberType, Part, StatusSpec

StatusSection = Section[schema.Status]


def build_status(
    section: StatusSection, numbering: Numbering, defaults: Defaults
) -> StatusSpec | None:
    """It is for all points; `for_points` narrows that."""
    values = section.values
    section.require("register", "30420")
    is_given = any(map(section.has, ("good", "bad", "uncertain")))
    if not (values.good or values.bad or values.uncertain) and (section.sound or not is_given):
        section.report(
            None, 'bad is missing. Add it, as in "bad: {bit 0: sensor failure}", or give "good: 1"'
        )
    if not (word := _word(section, numbering, defaults)):
        return None
    status = StatusSpec(word, values.bad, values.uncertain, frozenset(values.good), values.mask)
    _check_bits(section, status)
    return status


def for_points(
    section: StatusSection,
    status: StatusSpec,
    device: str,
    known: Collection[str],
    polled: Collection[str],
) -> StatusSpec | None:
    """None if none of its points is polled."""
    if not section.has("points"):
        return status
    names = [unicodedata.normalize("NFC", name) for name in section.values.points]
    if not names and section.sound:
        section.report("points", "names no point. List them, or remove it to mean all points")
    for name in names:
        if name not in known:
            section.report("points", f'{device} has no point "{name}". {suggest(name, known)}')
    points = frozenset(f"{device}.{name}" for name in names if name in polled)
    return replace(status, points=points) if points else None


def _word(section: StatusSection, numbering: Numbering, defaults: Defaults) -> Part | None:
    values = section.values
    address = parse_address(section, numbering)
    if address and address.table.holds_bits:
        for setting in filter(section.has, ("type", "byte_order", "mask")):
            section.report(setting, f"{address} is a single bit. Remove it")
        return Part(address, bits=range(1))
    if values.type is NumberType.UINT16:
        # As manuals number the bits of a register, whatever order the device's values come in.
        defaults = defaults._replace(byte_order=ByteOrder.ABCD)
    elif not (defaults.byte_order or section.has("byte_order")):
        section.require("byte_order", "ABCD", BYTE_ORDER_HINT)
    form = schema.Part(type=values.type, byte_order=values.byte_order)
    return build_part(form, address, defaults, section)


def _check_bits(section: StatusSection, status: StatusSpec) -> None:
    """A rule that can never hold would hide a fault, or show one for ever."""
    word = status.word
    present = 2**word.width - 1
    too_long = (
        f"{word.address} is a single bit. Use only 0 and 1"
        if word.address.table.holds_bits
        else "a register has only bits 0 to 15. For a longer word, add type: uint32"
    )
    if status.is_masked and status.mask > present:
        section.report("mask", too_long)
    for good in status.good:
        if good > present:
            section.report("good", too_long)
        elif good & ~status.mask:
            section.report(
                "good", f"0x{good:X} has bits that mask leaves out. Correct one of the two"
            )
    for setting, flags in (("bad", status.bad), ("uncertain", status.uncertain)):
        for bit in (flag.mask for flag in flags if flag.mask != ALL_BITS):
            if bit > present:
                section.report(setting, too_long)
            elif not bit & status.mask:
                section.report(
                    setting, f"mask leaves bit {bit.bit_length() - 1} out. Correct one of the two"
                )
    if status.good:
        _check_flags_beside_good(section, status)


def _check_flags_beside_good(section: StatusSection, status: StatusSpec) -> None:
    def is_ever_good(mask: int) -> bool:
        return any(good & mask for good in status.good)

    if any(is_ever_good(flag.mask) for flag in status.bad):
        section.report("bad", "this makes a value under good Bad. Correct one of the two")
    if not all(is_ever_good(flag.mask) for flag in status.uncertain):
        section.report(
            "uncertain",
            "every value but good is Bad already. List the register a second time for uncertain, "
            "and leave its bits out of good with mask",
        )
