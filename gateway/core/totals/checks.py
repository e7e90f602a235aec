"""Tells when a flow that looks fine may be wrong: it is frozen, or its counter disagrees."""

import math
from typing import NamedTuple

from gateway.core.reasons import Reason
from gateway.core.specs import MeterSpec, Role
from gateway.core.totals.comparison import TOLERANCE, Comparison, Moment


class Doubt(NamedTuple):
    reason: Reason
    detail: str
    since: Moment | None
    """The flow may have been wrong from here on. None if that was before a restart."""


class FlowChecks:
    __slots__ = ("_mass_before", "_reading", "_same_since", "doubt", "good_mass", "spec")

    def __init__(self, spec: MeterSpec, frozen_at: float | None = None) -> None:
        """`frozen_at` is a reading that was found frozen before a restart."""
        self.spec = spec
        self.doubt: Doubt | None = None
        self.good_mass = 0.0
        """What has been counted as Good since the start, as the ledger adds it up."""
        self._reading = frozen_at
        self._same_since: float | None = None
        self._mass_before = 0.0

    @property
    def frozen_at(self) -> float | None:
        frozen = self._same_since is None or (
            self.doubt and self.doubt.reason is Reason.FLOW_FROZEN
        )
        return self._reading if frozen else None

    def moment(self, monotonic: float) -> Moment:
        return Moment(monotonic, self.good_mass)

    def judge(
        self, reading: float | None, monotonic: float, comparison: Comparison | None
    ) -> Doubt | None:
        """`reading` is None for no flow."""
        self.doubt = None
        if reading != self._reading or (comparison and comparison.confirms_flow):
            self._reading, self._same_since, self._mass_before = reading, monotonic, self.good_mass
        elif reading is not None and self._is_frozen(monotonic):
            detail = (
                f"{self._points(Role.FLOW)} has not changed for {self.spec.frozen_after:g} s. "
                "Check the meter. If the flow really is that steady, set frozen_after: never."
            )
            since = (
                None if self._same_since is None else Moment(self._same_since, self._mass_before)
            )
            self.doubt = Doubt(Reason.FLOW_FROZEN, detail, since)
        if comparison and comparison.disagrees_now:
            detail = (
                f"{self._points(Role.FLOW)} and the counter {self._points(Role.COUNTER)} differ by "
                f"more than {100 * TOLERANCE:g} %. Check the meter, and each point's scale."
            )
            self.doubt = Doubt(Reason.COUNTER_DISAGREES, detail, comparison.doubtful_since)
        return self.doubt

    def _is_frozen(self, monotonic: float) -> bool:
        limit, since = self.spec.frozen_after, self._same_since
        return limit < math.inf if since is None else monotonic - since >= limit

    def _points(self, role: Role) -> str:
        return " or ".join(self.spec.inputs[role].points)
