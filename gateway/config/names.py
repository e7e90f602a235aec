"""A node id is a name, a dot and a tag. So "A" and "A.B" could have the same node id."""

from collections.abc import Container
from typing import Any

from gateway.config.section import Section

RESERVED_NAMES = ("Meters", "Devices", "Gateway")


def stems(name: str) -> list[str]:
    """What stands before each of its dots."""
    return [name[:place] for place, letter in enumerate(name) if letter == "."]


def clash(name: str, others: Container[str]) -> str:
    """The name that this one clashes with, if any."""
    if name in RESERVED_NAMES:
        return name
    return next((stem for stem in stems(name) if stem in others or stem in RESERVED_NAMES), "")


def report_clash(section: Section[Any], other: str) -> None:
    section.report(None, f'its node ids could clash with those of "{other}". Rename it')
