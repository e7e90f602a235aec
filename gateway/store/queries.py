"""The periods of meters and balances, as reports ask for them."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import cache, lru_cache

from gateway.core.balance import BalanceSpec, formula
from gateway.core.errors import InputError
from gateway.core.totals.account import Account
from gateway.core.totals.balance_spans import BalanceSpan, Progress, balance_spans
from gateway.core.totals.calendar import Calendar, month_after
from gateway.core.totals.gaps import Gap
from gateway.core.totals.membership import Membership
from gateway.core.totals.spans import Correction, Span, SpanKind
from gateway.core.totals.statement import Statement, day_line, statement
from gateway.core.totals.tags import LONGEST_HOURS
from gateway.store.finding import Found
from gateway.store.reader import ROWS_IN_PAGE, Reader

_DAY = 86_400.0
_SMALLEST_PAGE = 50
_MONTHS_AT_HAND = 1000


class Queries:
    """A name is a balance's if it is in `memberships`, and else a meter's."""

    def __init__(
        self,
        reader: Reader,
        account_of: Callable[[str], Account | None],
        memberships: Mapping[str, Membership],
        calendar: Calendar,
        gone: Container[str] = (),
    ) -> None:
        """`gone` are the meters that have left the file."""
        self._gone = gone
        self._reader = reader
        self._account_of = account_of
        self._memberships = memberships
        self._calendar = calendar
        self._in_month = lru_cache(_MONTHS_AT_HAND)(self._read_month)

    @classmethod
    def of_site(
        cls,
        reader: Reader,
        found: Found,
        calendar: Calendar,
        meters: Iterable[str],
        balances: Iterable[BalanceSpec],
    ) -> "Queries":
        """A balance that has not run yet can be added up all the same."""
        memberships = {
            spec.name: found.memberships.get(spec.name) or Membership.new(spec.name, spec.signs)
            for spec in balances
        }
        account_of = cache(lambda meter: found.account(meter) if meter in found.stored else None)
        return cls(reader, account_of, memberships, calendar, found.stored.keys() - meters)

    def spans(
        self, name: str, kind: SpanKind, start: float, end: float
    ) -> Iterable[Span | BalanceSpan]:
        """As `Reader.each_span`. A balance has no batches."""
        if name in self._memberships:
            return [] if kind is SpanKind.BATCH else self._of_balance(name, kind, start, end)
        spans = self._of_meter(name, kind, start, end)
        if (left_at := self._left_at(name)) is None:
            return spans
        return (span if span.closed else span._replace(end=left_at, closed=True) for span in spans)

    def gaps(self, meter: str, start: float, end: float) -> Iterable[Gap]:
        account = self._account_of(meter)
        gaps = self._reader.each_gap(meter, account, start, end) if account else []
        return (gap if gap.end else gap._replace(end=self._left_at(meter)) for gap in gaps)

    def recent(self, balance: str, kinds: Sequence[SpanKind], limit: int) -> list[BalanceSpan]:
        """Closed periods, newest first, up to `limit` of each kind."""
        found = []
        for kind in kinds if balance in self._memberships else ():
            since = self._progress(balance).utc - (limit + 1) * LONGEST_HOURS[kind] * 3600
            periods = [*self._of_balance(balance, kind, since, math.inf)]
            found += [period for period in reversed(periods) if period.closed][:limit]
        return sorted(found, key=lambda period: period.end, reverse=True)

    def statements(self, names: Iterable[str], month: date) -> list[Statement]:
        made: dict[str, Statement | None] = dict.fromkeys(names)
        balances = [name for name in made if name in self._memberships]
        # A balance is made right after its members, so that their periods are read only once.
        order = [each for name in balances for each in (*self._memberships[name].all_members, name)]
        for name in dict.fromkeys([*order, *made]):
            if name in made:
                made[name] = self.statement(name, month)
        if found := [*filter(None, made.values())]:
            return found
        raise InputError(
            f"Nothing was counted in {month:%Y-%m}. To list the months, use `rhogate report` with "
            "--show months --from 1970-01-01"
        )

    def statement(self, name: str, month: date) -> Statement | None:
        """None if it has no day in the month that starts on this date."""
        if name in self._memberships:
            return self._balance_statement(name, month)
        if not (days := self._in_month(name, SpanKind.DAY, month)):
            return None
        gaps, corrections = self._causes(name, days)
        own = [("", correction) for correction in corrections]
        lines = [day_line(day, gaps, own, self._calendar) for day in days]
        months = self._in_month(name, SpanKind.MONTH, month)
        return statement(name, "", lines, months, self._calendar, self._left_at(name))

    def _left_at(self, meter: str) -> float | None:
        """When it left the file. Nothing would ever close the periods that were open then."""
        account = self._account_of(meter) if meter in self._gone else None
        return account.counted_to if account else None

    def _balance_statement(self, name: str, month: date) -> Statement | None:
        membership = self._memberships[name]
        if not (days := self._summed(name, SpanKind.DAY, month)):
            return None
        causes = {meter: self._causes(meter, days) for meter in membership.all_members}
        lines = []
        for day in days:
            history = membership.terms_up_to(day.end)
            signs = history[-1].signs
            gaps = [gap for meter in signs for gap in causes[meter][0]]
            corrections = [(meter, made) for meter in signs for made in causes[meter][1]]
            line = day_line(day, gaps, corrections, self._calendar)
            if len(history) > 1 and history[-1].since >= day.start:
                before = formula(membership.terms_up_to(day.start)[-1].signs)
                remark = f"The members were changed. Before, it was {before}. {line.remark}"
                line = line._replace(remark=remark.strip())
            lines.append(line)
        months = self._summed(name, SpanKind.MONTH, month)
        return statement(name, formula(signs), lines, months, self._calendar)

    def _causes(
        self, meter: str, days: Sequence[Span | BalanceSpan]
    ) -> tuple[list[Gap], list[Correction]]:
        times = days[0].start, days[-1].end
        gaps = [*self.gaps(meter, *times)] if any(day.doubt for day in days) else []
        return gaps, self._reader.corrections(meter, *times)

    def _read_month(self, meter: str, kind: SpanKind, month: date) -> list[Span]:
        start, end = map(self._calendar.start_of, (month, month_after(month)))
        # `day_starts` may have been another in that month.
        near = self._of_meter(meter, kind, start - _DAY, end)
        return [span for span in near if start <= span.middle < end]

    def _summed(self, name: str, kind: SpanKind, month: date) -> list[BalanceSpan]:
        membership = self._memberships[name]
        periods = {meter: self._in_month(meter, kind, month) for meter in membership.all_members}
        return [*balance_spans(membership, periods, self._progress(name))]

    def _of_meter(
        self, meter: str, kind: SpanKind, start: float, end: float, rows_in_page: int = ROWS_IN_PAGE
    ) -> Iterable[Span]:
        if not (account := self._account_of(meter)):
            return []
        calendar = self._calendar
        return self._reader.each_span(meter, account, kind, calendar, start, end, rows_in_page)

    def _of_balance(
        self, name: str, kind: SpanKind, start: float, end: float
    ) -> Iterator[BalanceSpan]:
        membership = self._memberships[name]
        # A new member's period starts later than the others'.
        margin = LONGEST_HOURS[kind] * 3600
        members = membership.all_members
        page = max(ROWS_IN_PAGE // len(members), _SMALLEST_PAGE)
        periods = {m: self._of_meter(m, kind, start - margin, end + margin, page) for m in members}
        summed = balance_spans(membership, periods, self._progress(name))
        return (period for period in summed if start <= period.start < end)

    def _progress(self, balance: str) -> Progress:
        accounts = map(self._account_of, self._memberships[balance].signs)
        return Progress.of([account for account in accounts if account])
