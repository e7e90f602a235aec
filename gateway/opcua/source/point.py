"""One node: from its reading to a sample."""

from collections.abc import Sequence

from asyncua import ua

from gateway.core.field import NodeSample
from gateway.core.reasons import Reason
from gateway.core.units import TOTALS, Dimension
from gateway.core.values import Instant, Value
from gateway.opcua.source import wire
from gateway.opcua.source.faults import status_name
from gateway.opcua.source.specs import NODE_TYPES, NodeAddress, NodeSpec
from gateway.opcua.source.statuses import judged
from gateway.opcua.source.units import is_blank, stated_units

_FLOWS = {
    Dimension.VOLUME_FLOW,
    Dimension.MASS_FLOW,
    Dimension.DIFFERENTIAL_PRESSURE,
    Dimension.FREQUENCY,
}
# An old rate is a fair guess, but an old total says that nothing flows. As an outage, the time is
# made up for when the real count is back.
_FOR_A_TOTAL = {
    Reason.DCS_LAST_VALUE: Reason.DCS_NO_COMMUNICATION,
    Reason.DCS_SUBSTITUTE: Reason.DCS_OUT_OF_SERVICE,
}

LastUnits = dict[NodeAddress, wire.Reading]
"""The last unit that each node stated, by its namespace's URI. It outlasts sessions and reloads."""


class PolledNode:
    __slots__ = (
        "_address", "_checked_kind", "_last_units", "_unit_reading", "_wrong_unit", "has_unit",
        "is_looked_up", "node", "spec", "unit_item",
    )  # fmt: skip

    def __init__(
        self, spec: NodeSpec, node: ua.NodeId, uris: Sequence[str], last_units: LastUnits
    ) -> None:
        self.spec, self.node, self._last_units = spec, node, last_units
        index = node.NamespaceIndex
        self._address = spec.node._replace(namespace=uris[index] if index < len(uris) else index)
        self.is_looked_up = False
        """Whether it is known where its unit stands. It must be, before a number is taken."""
        self.has_unit = False
        self.unit_item: bytes | None = None
        self._unit_reading: wire.Reading | None = None
        self._wrong_unit = ""
        self._checked_kind: int | None = None
        """A Good reading of this type needs no further checks."""

    def take_unit(self, reading: wire.Reading | None) -> None:
        """None if the node has no unit. Until it states one again, its last one stands."""
        if reading and reading == self._unit_reading:
            return
        self._unit_reading, self._checked_kind, self.has_unit = reading, None, False
        if reading and not is_blank(reading):
            self._last_units[self._address], self.has_unit = reading, True
        elif reading:
            # The property may have moved.
            self.is_looked_up = False
        last = self._last_units.get(self._address)
        stated = stated_units(last) if last else ()
        self._wrong_unit = next(
            (unit.name for unit in stated if not unit.fits(self.spec.signal)), ""
        )

    def sample(self, reading: wire.Reading, at: Instant) -> NodeSample:
        status, kind, raw = reading
        name = self.spec.name
        if not status and kind == self._checked_kind:
            return NodeSample(name, self.spec.signal.value(name, raw, at), b"", raw)
        number = raw if status < wire.BAD and kind in NODE_TYPES else None
        return NodeSample(name, self._judged(reading, at), b"", number, status_name(status))

    def _judged(self, reading: wire.Reading, at: Instant) -> Value:
        spec, (status, kind, raw) = self.spec, reading
        if status >= wire.BAD:
            reason, words = judged(status)
            if reason is Reason.NODE_UNUSABLE:
                # It may come back as another node, in another unit.
                self.is_looked_up = False
            return Value(None, at, reason, f"{spec.name} ({spec.node}) {words}")
        if problem := self._problem(kind):
            return Value(None, at, problem[0], f"{spec.name} ({spec.node}) {problem[1]}")
        value = spec.signal.value(spec.name, raw, at)
        if not spec.rolls_over_at:
            self._checked_kind = kind
        elif abs(raw) > spec.rolls_over_at:
            detail = f"{spec.name} reads more than its rolls_over_at. Correct that setting."
            value = value.worsened(Reason.PAST_ROLLOVER, detail)
        stands_still = value.number == 0 and spec.signal.unit.dimension in _FLOWS
        reason, words = judged(status, stands_still=stands_still)
        if spec.signal.unit.dimension in TOTALS:
            reason = _FOR_A_TOTAL.get(reason, reason)
        return value.worsened(reason, f"{spec.name} ({spec.node}) {words}")

    def _problem(self, kind: int) -> tuple[Reason, str] | None:
        typed, found = self.spec.type, NODE_TYPES.get(kind)
        if not kind:
            return Reason.DCS_BAD, "has no value at the DCS. Look at this tag there."
        if not found:
            words = f"holds {wire.type_name(kind)}, not one number. Name the node with the value."
            return Reason.NODE_UNUSABLE, words
        if typed and typed is not found:
            return Reason.NODE_UNUSABLE, f"is {found} at the DCS, not {typed}. Correct its type."
        if self._wrong_unit and not self.has_unit:
            return Reason.WRONG_UNIT, (
                f"was last in {self._wrong_unit} at the DCS, and now states no unit. Correct the "
                "unit in the gateway's file, or state the right one at the DCS. If the file is "
                "right and the DCS is to state none, restart the gateway."
            )
        if self._wrong_unit:
            return Reason.WRONG_UNIT, (
                f"is in {self._wrong_unit} at the DCS, but in {self.spec.signal.unit.name} in the "
                "gateway's file. Correct the one that is wrong."
            )
        return None
