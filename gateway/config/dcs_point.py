"""A DCS's point as the meters, the reload and the reports see it."""

import struct
from collections.abc import Hashable
from typing import NamedTuple

from gateway.opcua.source.specs import DcsBusSpec, NodeSpec, NodeType


class DcsPoint(NamedTuple):
    """A `WiredPoint` on a DCS."""

    spec: NodeSpec
    bus: DcsBusSpec
    """Without its devices."""

    @property
    def place(self) -> str:
        return f"node {self.spec.node}" + (f", {self.spec.type}" if self.spec.type else "")

    @property
    def location(self) -> Hashable:
        return self.bus.connection.url, self.spec.node

    @property
    def origin(self) -> object:
        return self.bus.connection.url, self.spec

    @property
    def precision(self) -> float:
        kind = self.spec.type or NodeType.FLOAT32
        return {NodeType.FLOAT32: 2.0**-23, NodeType.FLOAT64: 2.0**-52}.get(kind, 0.0)

    @property
    def rolls_over_at(self) -> float | None:
        return self.spec.rolls_over_at or numbers_in(self.spec.type)


def numbers_in(kind: NodeType | None) -> int | None:
    """How many a whole number of this type has."""
    return 256 ** struct.calcsize(f"<{kind.layout}") if kind and not kind.is_float else None
