"""Tells when a flow that looks fine may be wrong: it is frozen, or its counter disagrees."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gateway.core.reasons import Reason
from gateway.core.specs import MeterSpec, Role
from gateway.core.totals.account import FrozenPoints
from gateway.core.totals.amounts import Totals
from gateway.core.totals.comparison import TOLERANCE, Comparison, Moment
from gateway.core.totals.open_spans import OpenSpans
from gateway.core.values import Instant, Value


class Doubt(NamedTuple):
    reason: Reason
    detail: str
    since: Moment | None
    """The flow may have been wrong from here on. None if that was before a restart."""


class _Stillness(NamedTuple):
    """How long a point had shown one reading when it went out of use, and what was counted."""

    reading: float | None
    seconds: float
    """Infinite once it is found frozen."""
    good_mass: float = 0.0


class FlowChecks:
    __slots__ = (
        "_audit", "_is_found_frozen", "_mass_before", "_out_of_use", "_point", "_reading",
        "_same_since", "_spans", "doubt", "good_mass", "spec",
    )  # fmt: skip

    def __init__(
        self,
        spec: MeterSpec,
        spans: OpenSpans,
        audit: Callable[[str, str], None],
        frozen: FrozenPoints = (),
    ) -> None:
        """`frozen` are those that were found before a restart."""
        self._spans, self._audit = spans, audit
        self.doubt: Doubt | None = None
        self.good_mass = 0.0
        """What has been counted as Good since the start, as the ledger adds it up."""
        self._out_of_use = {point: _Stillness(reading, math.inf) for point, reading in frozen}
        self._point, self._is_found_frozen = "", False
        self._reading: float | None = None
        self._same_since: float | None = None
        self._mass_before = 0.0
        self.configure(spec, 0.0)

    @property
    def frozen(self) -> FrozenPoints:
        if not (self._out_of_use or self._is_found_frozen) or self.spec.frozen_after == math.inf:
            return ()
        found = {p: s.reading for p, s in self._out_of_use.items() if s.seconds == math.inf}
        found[self._point] = self._reading if self._is_found_frozen else None
        return tuple((p, reading) for p, reading in sorted(found.items()) if reading is not None)

    def configure(self, spec: MeterSpec, monotonic: float) -> None:
        self.spec, points = spec, spec.inputs[Role.FLOW].points
        if self._point not in points:
            self.follow(points[0], monotonic)
        self._out_of_use = {p: still for p, still in self._out_of_use.items() if p in points}

    def follow(self, point: str, monotonic: float) -> None:
        """Each point has its own timer, which runs only while the point is in use."""
        if point == self._point:
            return
        if self._reading is not None:
            seconds = math.inf
            if self._same_since is not None and not self._is_found_frozen:
                seconds = monotonic - self._same_since
            mass = self.good_mass - self._mass_before
            self._out_of_use[self._point] = _Stillness(self._reading, seconds, mass)
        self._point = point
        self._reading, seconds, mass = self._out_of_use.pop(point, _Stillness(None, 0.0))
        self._is_found_frozen = seconds == math.inf
        self._same_since = None if self._is_found_frozen else monotonic - seconds
        self._mass_before = self.good_mass - mass

    def see_others(self, samples: Mapping[str, Value]) -> None:
        """A point that changes while it is out of use is not frozen."""
        for point, still in [*self._out_of_use.items()]:
            if samples[point].number not in (None, still.reading):
                del self._out_of_use[point]

    def moment(self, monotonic: float) -> Moment:
        return Moment(monotonic, self.good_mass)

    def review(self, reading: float | None, at: Instant, comparison: Comparison | None) -> None:
        """Set `doubt`. `reading` is None for no flow."""
        before, self.doubt, monotonic = self.doubt, None, at.monotonic
        if reading != self._reading or (comparison and comparison.confirms_flow):
            self._reading, self._same_since, self._mass_before = reading, monotonic, self.good_mass
        elif reading is not None and self._is_frozen(monotonic):
            detail = (
                f"{self._point} has not changed for {self.spec.frozen_after:g} s. "
                "Check the meter. If the flow really is that steady, set frozen_after: never."
            )
            since = (
                None if self._same_since is None else Moment(self._same_since, self._mass_before)
            )
            self.doubt = Doubt(Reason.FLOW_FROZEN, detail, since)
        self._is_found_frozen = self.doubt is not None
        if comparison and comparison.disagrees_now:
            detail = (
                f"{self._points(Role.FLOW)} and the counter {self._points(Role.COUNTER)} differ by "
                f"more than {100 * TOLERANCE:g} %. Check the meter, and each point's scale."
            )
            self.doubt = Doubt(Reason.COUNTER_DISAGREES, detail, comparison.doubtful_since)
        if before and not self.doubt:
            disputed = comparison and before.reason is Reason.COUNTER_DISAGREES
            self._audit(
                "flow trusted again", comparison.end_dispute() if comparison and disputed else ""
            )
        elif self.doubt and self.doubt.since and not before:
            self._doubt_past(self.doubt.since, self.doubt.detail, at)

    def _doubt_past(self, since: Moment, detail: str, at: Instant) -> None:
        seconds = at.monotonic - since.monotonic
        self._audit("flow in doubt", f"For the last {seconds:.0f} s. {detail}")
        mass = max(self.good_mass - since.good_mass, 0.0)
        # Taken off, so that a later doubt about the same time does not count it again.
        self.good_mass -= mass
        self._spans.doubt_past(Totals(uncertain_mass=mass, doubted_time=seconds), seconds, at.utc)

    def _is_frozen(self, monotonic: float) -> bool:
        limit, since = self.spec.frozen_after, self._same_since
        return limit < math.inf if since is None else monotonic - since >= limit

    def _points(self, role: Role) -> str:
        return " or ".join(self.spec.inputs[role].points)
