"""The queries on the database, of any schema."""

import math
import sqlite3
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from functools import cached_property
from operator import attrgetter

from gateway.core.totals.account import Account
from gateway.core.totals.amounts import Totals
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.gaps import Gap, GapKey
from gateway.core.totals.membership import Membership
from gateway.core.totals.months import months_of, with_month
from gateway.core.totals.records import AuditEntry
from gateway.core.totals.spans import CORRECTED_KINDS, Adjustment, Correction, Span, SpanKind
from gateway.store import format_1, schema, span_rows
from gateway.store.encoding import StoredAccount, unpack_membership

_OF_ONE_KIND = "meter = :meter AND kind = :kind"
# Rows of schema 1 have neither.
_HAS_CHECKSUM = "checksum NOTNULL OR doubt NOTNULL"
ROWS_IN_PAGE = 1000
_PAGES_COPIED_AT_ONCE = 1000
_DAY = 86_400.0
_OVER_A_MONTH = 32 * _DAY
_start_of = attrgetter("start")


class Reader:
    """No query stays open between calls, so a slow consumer never holds up the daemon's WAL."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.version = schema.version_of(connection)
        self._known_columns: dict[str, set[str]] = {}

    def check(self) -> None:
        """Check every page of the file."""
        (verdict,), *_ = self._connection.execute("PRAGMA integrity_check(1)").fetchall()
        if verdict != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.splitlines()[:2]))

    def check_rows(self) -> None:
        """Check every closed span, and that each table still has its columns."""
        if self.version == 1:
            return
        for table, columns in schema.columns().items():
            self._connection.execute(f"SELECT {_qualified(table, columns)} FROM {table} LIMIT 1")
        rows = self._connection.execute(f"SELECT {self._span_columns} WHERE {_HAS_CHECKSUM}")
        spans = span_rows.spans_of(SpanKind.HOUR, rows)  # The kind plays no part.
        if any(span.doubt is span_rows.DAMAGED for span in spans):
            raise sqlite3.DatabaseError("a closed period does not match its checksum")

    def copy_to(self, target: sqlite3.Connection, flush: Callable[[], None] | None = None) -> None:
        """The database as it is now. `flush` is called after every few megabytes."""
        progress = (lambda *_: flush()) if flush else None
        with self._connection:
            # Without a transaction, each write of the daemon would make the copy start again.
            self._connection.executescript("BEGIN; SELECT 1 FROM sqlite_master")
            self._connection.backup(target, pages=_PAGES_COPIED_AT_ONCE, progress=progress)

    def accounts(self) -> dict[str, StoredAccount]:
        if self.version == 1:
            return format_1.accounts(self._connection)
        rows = self._connection.execute("SELECT meter, record FROM accounts").fetchall()
        return {meter: StoredAccount.unpack(record) for meter, record in rows}

    def memberships(self) -> dict[str, Membership]:
        query = "SELECT name, record FROM balances"
        rows = self._connection.execute(query).fetchall() if self.version > 1 else []
        return {name: unpack_membership(record) for name, record in rows}

    def settings(self) -> dict[str, str]:
        return dict(
            self._connection.execute("SELECT name, value FROM settings WHERE value NOTNULL")
        )

    def progress(self) -> tuple[int, bool]:
        """The serial of its last record, and whether no client can have read more than it holds."""
        is_backup = self.backup_time() is not None
        if self.version == 1:
            query = "SELECT coalesce(max(id), 0) FROM audit"
            return self._connection.execute(query).fetchall()[0][0], not is_backup
        query = "SELECT serial, complete, checksum FROM progress"
        match self._connection.execute(query).fetchall():
            case [(int(serial), int(complete), checksum)]:
                if checksum == schema.progress_checksum(serial, complete):
                    return serial, bool(complete) and not is_backup
        raise sqlite3.DatabaseError("its table `progress` is spoiled")

    def backup_time(self) -> float | None:
        """Set only in a backup, and in a copy of one that has not been started from yet."""
        taken_at: float | None = self._connection.execute(
            "SELECT max(taken_at) FROM backup"
        ).fetchone()[0]
        return taken_at

    def renames(self, after_serial: int = 0) -> list[tuple[str, str]]:
        """The old and the new name, oldest first."""
        query = "SELECT old, new FROM renames WHERE serial > ? ORDER BY serial"
        rows = self._connection.execute(query, [after_serial]) if self.version > 1 else []
        return [*rows]

    def spans(
        self,
        meter: str,
        account: Account,
        kind: SpanKind,
        calendar: Calendar,
        start: float,
        end: float,
    ) -> list[Span]:
        """Oldest first: the periods that start in this time, or the batches that touch it."""
        # The neighbours on both sides show where periods were missed.
        near = f"(SELECT {{}} FROM periods WHERE {_OF_ONE_KIND} AND start {{}})"
        first, last = near.format("max(start)", "<= :start"), near.format("min(start)", ">= :end")
        where = f"AND start BETWEEN coalesce({first}, :start) AND coalesce({last}, :end)"
        found = self._spans(meter, account, kind, calendar, where, start=start, end=end)
        if kind is SpanKind.BATCH:
            return [s for s in found if s.start < end and (s.end >= start or not s.closed)]
        if kind is SpanKind.MONTH:
            found = [*self._uncounted_months(meter, account, calendar, start, end), *found]
        return [period for period in found if start <= period.start < end]

    def each_span(
        self,
        meter: str,
        account: Account,
        kind: SpanKind,
        calendar: Calendar,
        start: float,
        end: float,
        rows_in_page: int = ROWS_IN_PAGE,
    ) -> Iterator[Span]:
        """The same as `spans`, with only a page of them in memory."""
        query = (
            f"SELECT start FROM periods WHERE {_OF_ONE_KIND} AND start > :start AND start < :end"
            f" ORDER BY start LIMIT 1 OFFSET {rows_in_page}"
        )
        values, given_to = {"meter": meter, "kind": kind.value, "end": end}, -math.inf
        while start < end:
            next_page = self._connection.execute(query, values | {"start": start}).fetchall()
            cut = next_page[0][0] if next_page else end
            spans = self.spans(meter, account, kind, calendar, start, cut)
            # A batch may touch two pages.
            yield from spans[bisect_left(spans, given_to, key=_start_of) :]
            start = given_to = cut

    def day(self, meter: str, account: Account, calendar: Calendar, day: date) -> list[Span]:
        """It has two parts if `periods` was changed in it."""
        start = calendar.start_of(day)
        near = self.spans(meter, account, SpanKind.DAY, calendar, start - _DAY, start + 2 * _DAY)
        return [span for span in near if calendar.day_of(span.middle) == day]

    def with_month(self, meter: str, account: Account, calendar: Calendar) -> Account:
        """For an account that `lacks_month`."""
        since = max(period.start for period in account.state.periods) - 2 * _OVER_A_MONTH
        days = self.spans(meter, account, SpanKind.DAY, calendar, since, math.inf)
        return with_month(account, days, calendar)

    def ticket(self, meter: str, account: Account, calendar: Calendar, number: int) -> Span | None:
        """The closed batch of that number."""
        where = "AND number = :number ORDER BY start DESC LIMIT 1"
        found = self._spans(meter, account, SpanKind.BATCH, calendar, where, number=number)
        return next((batch for batch in reversed(found) if batch.closed), None)

    def corrections(self, meter: str, start: float, end: float) -> list[Correction]:
        """Of the days in this time, in the order in which they were made."""
        query = (
            f"SELECT {', '.join(Correction._fields)} FROM corrections"
            " WHERE meter = ? AND moment >= ? AND moment < ? ORDER BY serial"
        )
        rows = self._connection.execute(query, (meter, start, end)) if self.version > 1 else []
        return [Correction(*row) for row in rows]

    def recent_spans(
        self, meter: str, account: Account, kind: SpanKind, calendar: Calendar, limit: int
    ) -> list[Span]:
        """Closed and missed spans, newest first."""
        spans = self._spans(meter, account, kind, calendar, "ORDER BY start DESC LIMIT :n", n=limit)
        if kind is SpanKind.MONTH:
            since = account.counted_to - (limit + 1) * _OVER_A_MONTH
            spans[:0] = self._uncounted_months(meter, account, calendar, since, math.inf)
        return [span for span in reversed(spans) if span.closed][:limit]

    def gaps(self, meter: str, account: Account, start: float, end: float) -> list[Gap]:
        """Those that touch this time, oldest first."""
        return [*self.each_gap(meter, account, start, end)]

    def each_gap(self, meter: str, account: Account, start: float, end: float) -> Iterator[Gap]:
        """The same as `gaps`, with only a page of them in memory."""
        going_on = {gap.key for gap in account.state.gaps if gap.end is None}
        near = start - schema.LONGEST_SHORT_GAP
        query = f"SELECT DISTINCT start FROM gaps WHERE meter = ? AND {schema.IS_LONG_GAP}"
        long = sorted(first for (first,) in self._connection.execute(query, [meter]))
        earlier = [(first, math.nextafter(first, math.inf)) for first in long if first < near]
        for first, last in (*earlier, (near, end)):
            for gap in self._gaps(meter, first, last, reaching=start):
                is_going_on = gap.end is None and gap.key in going_on
                yield gap.so_far(account.totals) if is_going_on else gap

    def audit(self, start: float, end: float) -> Iterator[AuditEntry]:
        """In the order in which they were saved, whatever the clock said."""
        within = "at >= :start AND at < :end"
        times = {"start": start, "end": end}
        ends = f"SELECT min(id), max(id) FROM audit WHERE {within}"
        ((first, last),) = self._connection.execute(ends, times).fetchall()
        while first is not None:
            rows = self._connection.execute(
                f"SELECT id, {', '.join(AuditEntry._fields)} FROM audit NOT INDEXED WHERE {within}"
                f" AND id BETWEEN :first AND :last ORDER BY id LIMIT {ROWS_IN_PAGE}",
                times | {"first": first, "last": last},
            ).fetchall()
            yield from (AuditEntry(*row[1:]) for row in rows)
            first = rows[-1][0] + 1 if rows else None

    def _gaps(self, meter: str, first: float, last: float, reaching: float) -> Iterator[Gap]:
        """Those that start from `first` up to `last`, and do not end before `reaching`."""
        query = (
            f"SELECT {self._columns('gaps', Gap._fields)} WHERE meter = ? AND start < ?"
            ' AND coalesce(max(start, "end") >= ?, 1) AND (start, unmeasured_before) > (?, ?)'
            f" ORDER BY start, unmeasured_before LIMIT {ROWS_IN_PAGE}"
        )
        after: GapKey | None = first, -math.inf
        while after:
            rows = self._connection.execute(query, (meter, last, reaching, *after))
            page = [*map(Gap._make, rows)]
            yield from page
            after = page[-1].key if len(page) == ROWS_IN_PAGE else None

    def _spans(
        self,
        meter: str,
        account: Account,
        kind: SpanKind,
        calendar: Calendar,
        where: str,
        **values: float,
    ) -> list[Span]:
        names = {"meter": meter, "kind": kind.value}
        query = f"SELECT {self._span_columns} WHERE {_OF_ONE_KIND} {where}"
        rows = self._connection.execute(query, names | values).fetchall()
        spans = sorted(span_rows.spans_of(kind, rows), key=_start_of)
        current, last = account.open_span(kind), spans[-1].start if spans else -math.inf
        # Far from the time asked for, it would only bring a long row of missed periods.
        is_far = current and values.get("end", math.inf) <= last < current.start
        # It may have closed since the account was read.
        if current and not is_far and current.start not in map(_start_of, spans):
            # Its corrections are added below.
            so_far = current._replace(by_hand=0.0).so_far(account.totals, account.counted_to)
            insort(spans, so_far, key=_start_of)
        if kind is not SpanKind.BATCH:
            spans = list(calendar.with_missed(spans))
        if spans and self.version > 1:
            self._adjust(spans, names)
        if spans and kind in CORRECTED_KINDS:
            for correction in self.corrections(meter, spans[0].start, spans[-1].end):
                for place in _places(spans, correction.moment, correction.moment):
                    spans[place] = spans[place].with_correction(correction)
        return spans

    def _uncounted_months(
        self, meter: str, account: Account, calendar: Calendar, start: float, end: float
    ) -> list[Span]:
        """Those before the first that was counted as a month. They start in this time."""
        first = self._first_start(meter, account, SpanKind.MONTH)
        if max(start, self._first_start(meter, account, SpanKind.DAY)) >= first:
            return []
        times = start - _OVER_A_MONTH, min(end + _OVER_A_MONTH, first)
        days = self.spans(meter, account, SpanKind.DAY, calendar, *times)
        months = months_of(days, calendar, account.counted_to)
        return [month for month in months if start <= month.start < end]

    def _first_start(self, meter: str, account: Account, kind: SpanKind) -> float:
        query = f"SELECT min(start) FROM periods WHERE {_OF_ONE_KIND}"
        ((first,),) = self._connection.execute(query, {"meter": meter, "kind": kind.value})
        if first is None:
            first = current.start if (current := account.open_span(kind)) else math.inf
        return float(first)

    def _adjust(self, spans: list[Span], names: dict[str, str]) -> None:
        rows = self._connection.execute(
            f'SELECT start, "end", {", ".join(span_rows.TOTALS)} FROM adjustments'
            f' WHERE {_OF_ONE_KIND} AND "end" >= :first AND start <= :last',
            names | {"first": spans[0].start, "last": spans[-1].end},
        ).fetchall()
        for start, end, *amounts in rows:
            adjustment = Adjustment(spans[0].kind, start, end, Totals(*amounts))
            for place in _places(spans, start, end):
                spans[place] = spans[place].adjusted([adjustment])

    @cached_property
    def _span_columns(self) -> str:
        return self._columns("periods", span_rows.COLUMNS)

    def _columns(self, table: str, wanted: Iterable[str]) -> str:
        """A column that an older schema lacks is read as NULL."""
        if table not in self._known_columns:
            rows = self._connection.execute(f"PRAGMA table_info({table})")
            self._known_columns[table] = {row[1] for row in rows}
        known = self._known_columns[table]
        older = self.version < len(schema.MIGRATIONS)
        names = ("NULL" if older and n not in known else _qualified(table, [n]) for n in wanted)
        return f"{', '.join(names)} FROM {table}"


def _places(spans: Sequence[Span], start: float, end: float) -> range:
    """Of the spans that may touch this time."""
    first, last = (bisect_right(spans, moment, key=_start_of) for moment in (start, end))
    return range(max(first - 1, 0), last)


def _qualified(table: str, columns: Iterable[str]) -> str:
    """SQLite would take a quoted name that no column has for a string."""
    return ", ".join(f'{table}."{column}"' for column in columns)
