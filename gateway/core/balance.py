"""A signed sum of meters. Nothing is worked out until an output reads it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from gateway.core.meter import Meter
from gateway.core.reasons import Quality, Reason
from gateway.core.specs import DEFAULT_MASS_FLOW_UNIT, DEFAULT_TOTAL_UNIT
from gateway.core.totals.account import Account
from gateway.core.totals.balance_spans import BalanceSpan, Progress, balance_span
from gateway.core.totals.membership import Membership, Signs
from gateway.core.totals.spans import PERIOD_KINDS, OpenSpan, SpanKind
from gateway.core.units import Unit
from gateway.core.values import GOOD, Instant, Value
from gateway.core.watched import Watched

Field = Callable[[BalanceSpan], float | None]


@dataclass(frozen=True, slots=True)
class BalanceSpec:
    name: str
    signs: Signs
    description: str = ""
    mass_flow_unit: Unit = DEFAULT_MASS_FLOW_UNIT
    total_unit: Unit = DEFAULT_TOTAL_UNIT
    is_rated: bool = False
    """Whether every member has an `accuracy`."""


def formula(signs: Signs) -> str:
    terms = (f"{'+' if sign > 0 else '−'} {meter}" for meter, sign in signs.items())
    return " ".join(terms).removeprefix("+ ")


@dataclass(frozen=True, slots=True)
class _Saved:
    """The members' accounts as of one save."""

    membership: Membership
    accounts: Mapping[str, Account]
    _spans: dict[tuple[SpanKind, float], BalanceSpan | None] = field(default_factory=dict)
    """Many tags and pages ask for the same one."""

    def open_end(self, kind: SpanKind) -> float:
        """A period stays open until the last member has closed it."""
        spans = (self.accounts[meter].open_span(kind) for meter in self.membership.signs)
        return min((span.end for span in spans if span), default=0.0)

    def is_in_step(self, kind: SpanKind) -> bool:
        end = self.open_end(kind)
        return all(span.end <= end for _, span in self._open_spans(kind))

    def current(self, kind: SpanKind) -> BalanceSpan | None:
        return self._ending(kind, self.open_end(kind))

    def previous(self, kind: SpanKind) -> BalanceSpan | None:
        open_end = self.open_end(kind)
        ends = (span.previous.end for _, span in self._open_spans(kind) if span.previous)
        return self._ending(kind, max((end for end in ends if end < open_end), default=0.0))

    def _ending(self, kind: SpanKind, end: float) -> BalanceSpan | None:
        if (kind, end) not in self._spans:
            self._spans[kind, end] = self._added_up(kind, end)
        return self._spans[kind, end]

    def _added_up(self, kind: SpanKind, end: float) -> BalanceSpan | None:
        periods = {}
        for meter, span in self._open_spans(kind):
            account = self.accounts[meter]
            if span.end == end:
                periods[meter] = span.so_far(account.totals, account.counted_to)
            elif span.previous and span.previous.end == end:
                periods[meter] = span.previous
        progress = Progress.of([self.accounts[meter] for meter in self.membership.signs])
        return balance_span(self.membership, end, periods, progress)

    def _open_spans(self, kind: SpanKind) -> Iterator[tuple[str, OpenSpan]]:
        for meter, account in self.accounts.items():
            if span := account.open_span(kind):
                yield meter, span


class Balance(Watched):
    """Its own watchers hear when a saved total changes. For its rate, watch its members."""

    __slots__ = ("_in_step", "_saved", "members", "spec")

    def __init__(self, spec: BalanceSpec, meters: Mapping[str, Meter]) -> None:
        super().__init__()
        self._saved: _Saved | None = None
        self._in_step: dict[SpanKind, _Saved] = {}
        """The last save at which all members were in the same period of that kind."""
        self.configure(spec, meters)

    @property
    def name(self) -> str:
        return self.spec.name

    def configure(self, spec: BalanceSpec, meters: Mapping[str, Meter]) -> None:
        self.spec = spec
        self.members = tuple(meters[name] for name in spec.signs)

    @property
    def mass_flow(self) -> Value:
        flows = [meter.mass_flow for meter in self.members]
        worst = self._worst(flows)
        if worst.reason.quality is Quality.BAD:
            return worst
        signs = self.spec.signs.values()
        total = sum(sign * (flow.number or 0.0) for sign, flow in zip(signs, flows, strict=True))
        return Value(total, worst.at, worst.reason, worst.detail)

    @property
    def mass_total(self) -> Value:
        status, saved = self._status, self._saved
        if self._is_withheld:
            return status
        if not saved or status.reason is Reason.WAITING:
            return Value(None, status.at, Reason.WAITING, "The totals have not been saved yet.")
        total = saved.membership.total(saved.accounts)
        return Value(total, status.at, status.reason, status.detail)

    def open_span(self, kind: SpanKind) -> BalanceSpan | None:
        return self._saved.current(kind) if self._saved and not self._is_withheld else None

    def closed_span(self, kind: SpanKind) -> BalanceSpan | None:
        saved = self._in_step.get(kind, self._saved)
        return saved.previous(kind) if saved and not self._is_withheld else None

    def current(self, kind: SpanKind, field: Field) -> Value:
        """An open period has its own status, unless its figures cannot be saved and so are old."""
        status = self._status
        if self._is_withheld:
            return status
        value = _value_of(self.open_span(kind), field, status.at, "No such period has begun yet.")
        if status.reason is Reason.TOTAL_NOT_SAVED and value.number is not None:
            return Value(value.number, status.at, status.reason, status.detail)
        return value

    def previous(self, kind: SpanKind, field: Field, *, final: bool = True) -> Value:
        """What is `final` is stamped with the period's end."""
        if self._is_withheld:
            return self._status
        if span := self.closed_span(kind):
            at = Instant(0.0, span.end) if final else self._status.at
        else:
            current = self.open_span(kind)
            at = Instant(0.0, current.start if current else 0.0)
        return _value_of(span, field, at, "None has ended yet.")

    def show(self, membership: Membership, accounts: Mapping[str, Account]) -> None:
        """Call this only with what is on disk. It takes the former members' accounts too."""
        known = self._saved.accounts if self._saved and self._saved.membership is membership else {}
        pairs = [(new, known.get(meter)) for meter, new in accounts.items()]
        if all(new is old for new, old in pairs):
            return
        saved = self._saved = _Saved(membership, accounts)
        if not all(old and new.state is old.state for new, old in pairs):
            self._in_step |= {kind: saved for kind in PERIOD_KINDS if saved.is_in_step(kind)}
        self.changed()

    def forget(self) -> None:
        self._saved, self._in_step = None, {}

    @property
    def _is_withheld(self) -> bool:
        return self.members[0].totals.is_withheld

    @property
    def _status(self) -> Value:
        return self._worst(meter.totals.status for meter in self.members)

    def _worst(self, values: Iterable[Value]) -> Value:
        """The worst of the members' qualities, at the time of the latest of their values."""
        named = [*zip(values, self.members, strict=True)]
        at = max((value.at for value, _ in named), key=lambda at: at.monotonic)
        worst, meter = max(named, key=lambda pair: pair[0].reason.quality)
        detail = "" if worst.reason is GOOD else f"{meter.name}: {worst.detail}"
        return Value(None, at, worst.reason, detail)


def _value_of(span: BalanceSpan | None, field: Field, at: Instant, why_none: str) -> Value:
    if not span:
        return Value(None, at, Reason.WAITING, why_none)
    if (number := field(span)) is None:
        detail = "Nothing has flowed in that time, or some of it flowed with no `accuracy`."
        return Value(None, at, Reason.WAITING, detail)
    return Value(number, at, Reason.PERIOD_IN_DOUBT if span.doubt else GOOD, span.doubt)
