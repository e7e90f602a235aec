"""Which of a meter's counters its ledger follows, and the outages that wait for that counter."""

from collections.abc import Callable

from gateway.core.inputs import Input
from gateway.core.specs import MeterSpec, Primary
from gateway.core.totals.comparison import Comparison
from gateway.core.totals.counter import BACKUP_AFTER, Counter, CounterState, Mark
from gateway.core.totals.tally import Tally
from gateway.core.values import Value

NO_MARK = Mark()
_SETTINGS = "primary", "counters", "max_flow"


class FollowedCounter:
    """A meter with no counter has none of these."""

    book: Counter | Tally
    beside_flow: Counter | None
    """`book`, if the meter reads a volume flow too."""
    alone: Tally | None
    """`book`, if the counter is the meter's primary input."""

    __slots__ = (
        "_off_since",
        "_point",
        "_read",
        "_refuse",
        "_spec",
        "alone",
        "beside_flow",
        "book",
    )

    def __init__(
        self, spec: MeterSpec, state: CounterState | None, mark: Mark, refuse: Callable[[str], None]
    ) -> None:
        """It begins with the counter that the mark is on, or else with the first."""
        self._spec, self._refuse = spec, refuse
        self._read: Value | None = None
        self._off_since: float | None = None
        """Since when the meter has preferred another counter."""
        marked = [name for name, c in spec.counters.items() if state and c.source == state.source]
        self._follow((marked or list(spec.counters))[0], state, mark)

    @property
    def comparison(self) -> Comparison | None:
        return self.beside_flow.comparison if self.beside_flow else None

    def take_settings(self, spec: MeterSpec) -> bool:
        """Say whether it can go on under them."""
        before, self._spec = self._spec, spec
        if self.alone and spec.primary is before.primary:
            self.alone.configure(spec)
            return True
        return all(getattr(spec, name) == getattr(before, name) for name in _SETTINGS)

    def choose(self, counters: Input) -> None:
        """Go over to the counter that the meter prefers, once it has done so for a while."""
        if not counters.point or counters.point == self._point:
            self._off_since = None
            return
        now = counters.value.at.monotonic
        self._off_since = self._off_since or now
        if self.beside_flow and now - self._off_since > BACKUP_AFTER:
            self.book.start_anew("Another of the meter's counters took over.")
            self._follow(counters.point, self.book.state, NO_MARK)

    def new_reading(self, counters: Input) -> Value | None:
        reading, before = counters.samples[self._point], self._read
        self._read = reading
        return None if reading is before else reading

    def regain_flow(self, position: float) -> None:
        self._off_since = None
        if self.alone:
            self.alone.skip_to(position)

    def _follow(self, point: str, state: CounterState | None, mark: Mark) -> None:
        spec, self._point = self._spec, point
        counter = spec.counters[point]
        state = state or CounterState(counter.source)
        self.beside_flow = self.alone = None
        if spec.primary is Primary.COUNTER:
            self.book = self.alone = Tally(spec, state, mark, self._refuse)
        else:
            self.book = self.beside_flow = Counter(
                counter, spec.max_flow, state, mark, self._refuse
            )
