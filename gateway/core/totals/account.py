"""All that must be on disk for a meter to carry on counting."""

from typing import NamedTuple

from gateway.core.totals.amounts import NOTHING, Totals
from gateway.core.totals.counter import CounterState, Mark, Outage
from gateway.core.totals.gaps import Gap
from gateway.core.totals.spans import OpenSpan, SpanKind

_RESTORED = "The totals were restored from an older copy, so flow may be missing."
# An account's numbers cannot be None. A journal does not round a step as large as this.
NO_TEMPERATURE = -10_000.0
# For a clock that is wrong at a restore. A ticket's number has 32 bits.
_FEWEST_SKIPPED, _OLDEST_COPY = 10_000, 3650 * 86_400

FrozenPoints = tuple[tuple[str, float], ...]
"""The flow's points that are found frozen, each with its reading."""


class LastReading(NamedTuple):
    """What is known of the time before a restart. A density of 0 means that there was none."""

    flow: float = 0.0
    density: float = 0.0
    temperature: float = 0.0


class State(NamedTuple):
    """The part of an account that seldom changes."""

    batch: OpenSpan
    periods: tuple[OpenSpan, ...] = ()
    gaps: tuple[Gap, ...] = ()
    outage: Outage | None = None
    """The one that is going on."""
    saw_gas: bool = False
    """In the gap that is open."""
    in_maintenance: bool = False
    counter: CounterState | None = None
    reads: tuple[str, ...] = ()
    restored_mass: float | None = None
    """What MassTotal fell back to, until an operator has confirmed it."""
    frozen: FrozenPoints = ()
    mass_set_ahead: float = 0.0
    """What `totals set` added after a restore, and the waiting recovery must not add again."""
    replaced_by: str | None = None
    """The new meter that took this one's point when it left the file."""


class Account(NamedTuple):
    counted_to: float
    """In Unix seconds."""
    totals: Totals
    last: LastReading
    mark: Mark
    state: State

    @classmethod
    def new(cls, utc: float) -> "Account":
        batch = OpenSpan(SpanKind.BATCH, utc, utc, NOTHING, number=1)
        return cls(utc, NOTHING, LastReading(), Mark(), State(batch))

    @property
    def open_spans(self) -> tuple[OpenSpan, ...]:
        return *self.state.periods, self.state.batch

    def open_span(self, kind: SpanKind) -> OpenSpan | None:
        return next((span for span in self.open_spans if span.kind is kind), None)

    @property
    def lacks_month(self) -> bool:
        """Whether it has counted days and no months, as 0.1.0 did."""
        return bool(self.open_span(SpanKind.DAY)) and not self.open_span(SpanKind.MONTH)

    def fallen_back(self) -> "Account":
        """This is an old copy, and clients may have read more."""
        return self.changed(
            restored_mass=self.totals.mass,
            periods=tuple(period._replace(doubt=_RESTORED) for period in self.state.periods),
            batch=self.state.batch._replace(doubt=_RESTORED),
        )

    def past_lost_tickets(self, utc: float) -> "Account":
        """Skip each number that may have been given since this copy, at a ticket a second."""
        age = min(max(utc - self.counted_to, 0), _OLDEST_COPY)
        batch = self.state.batch
        number = (batch.number or 0) + _FEWEST_SKIPPED + int(age)
        return self.changed(batch=batch._replace(number=number))

    def changed(self, **state: object) -> "Account":
        return self._replace(state=self.state._replace(**state))  # type: ignore[arg-type]
