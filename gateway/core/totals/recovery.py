"""Books mass that was missed, after a gap or a restore, and puts that on record."""

from collections.abc import Callable

from gateway.core.errors import InputError
from gateway.core.specs import MeterSpec
from gateway.core.totals.account import State
from gateway.core.totals.amounts import DISPLAYED_TO, Liquid, Totals
from gateway.core.totals.counter import Outage
from gateway.core.totals.gaps import GapKey, GapLog
from gateway.core.totals.open_spans import OpenSpans
from gateway.core.totals.records import AuditEntry


class Recovery:
    __slots__ = ("_audit", "_gaps", "_spans", "mass_set_ahead", "restored_mass")

    def __init__(
        self,
        spans: OpenSpans,
        gaps: GapLog,
        audit: Callable[[str, str], None],
        state: State,
    ) -> None:
        self.mass_set_ahead, self.restored_mass = state.mass_set_ahead, state.restored_mass
        self._spans, self._gaps, self._audit = spans, gaps, audit

    def weigh_volume(self, gap: GapKey, liquid: Liquid) -> None:
        """The flowmeter went on counting while there was no density."""
        volume = self._spans.totals.waiting_volume
        if mass := self._spans.weigh_waiting(liquid):
            self._note(gap, mass, f"{volume:.6g} m3 were counted with no density.")

    def book_outage(self, outage: Outage, spec: MeterSpec, utc: float) -> None:
        """The device's counter went on while the flow was not read."""
        assert outage.after
        assert outage.volume
        liquid = outage.after.mean_with(outage.before)
        seconds = outage.seconds + outage.unknown_seconds
        flow = outage.volume * 3600 / seconds
        volume = outage.volume * spec.correction(flow, liquid.temperature)
        forward = max(volume, 0.0)
        increment = liquid.weigh(forward, forward - volume)._replace(volume=forward)
        self._spans.add_past(increment, outage.start, outage.seconds, outage.batch, utc)
        self._note(outage.gap, increment.mass, outage.evidence)
        # The periods need all of it, but MassTotal holds what an operator has set already.
        if held := min(self.mass_set_ahead, increment.mass):
            self.mass_set_ahead -= held
            self._spans.add_outside(Totals(mass=-held))

    def set_mass(self, meter: str, mass: float, reason: str, who: str, utc: float) -> AuditEntry:
        """Raise or confirm MassTotal. Raise InputError if that would lower it."""
        present, restored = self._spans.totals.mass, self.restored_mass
        # Flow goes on while the operator types, so any figure since the restore confirms it.
        if mass < (present if restored is None else restored) - DISPLAYED_TO:
            raise InputError(
                f"{meter}'s MassTotal is {present:.3f} kg, and is never lowered. "
                "Nothing was changed. Check the amount and its unit, and give at least that."
            )
        raised_by = max(mass - present, 0.0)
        self._spans.add_outside(Totals(mass=raised_by))
        if restored is not None:
            self.restored_mass, self.mass_set_ahead = None, raised_by
            reason += (
                f" (Given: {mass:.3f} kg. Counted since the restore: {present - restored:.3f} kg.)"
            )
        old, new = f"{present:.3f} kg", f"{self._spans.totals.mass:.3f} kg"
        return AuditEntry(utc, "total set", meter, reason, who, old, new)

    def refuse(self, why: str) -> None:
        self._audit("counter not believed", f"{why} Nothing was booked for the gap.")

    def _note(self, gap: GapKey, mass: float, evidence: str) -> None:
        self._gaps.add_recovered(gap, mass)
        self._audit("gap recovered", f"{evidence} {mass:.3f} kg were booked as Uncertain.")
