"""The rows of `rhogate report`."""

import unicodedata
from collections.abc import Iterator, Sequence
from datetime import date

from gateway.cli.report_minutes import minutes_table
from gateway.cli.report_times import Times
from gateway.common.span_table import SPAN_COLUMNS, local_time, span_rows, utc_offset
from gateway.config.kept import meters_counted
from gateway.config.problems import suggest
from gateway.config.site import Site
from gateway.core.errors import InputError
from gateway.core.totals.records import AuditEntry
from gateway.core.totals.spans import SpanKind
from gateway.core.totals.statement import Statement
from gateway.store.finding import Found
from gateway.store.queries import Queries
from gateway.store.reader import Reader

Table = Iterator[tuple[object, ...]]
"""The first row is the header."""

_KINDS = {
    "hours": SpanKind.HOUR,
    "shifts": SpanKind.SHIFT,
    "days": SpanKind.DAY,
    "months": SpanKind.MONTH,
    "batches": SpanKind.BATCH,
}
_GROUPS = "meters.", "balances."
OFFSET = "UTC offset (h)"


class Report:
    def __init__(
        self, reader: Reader, found: Found, site: Site, times: Times, meters: Sequence[str]
    ) -> None:
        self._reader = reader
        self._site, self._times = site, times
        self._calendar = calendar = site.calendar
        self._range = times.start, times.end
        counted, balances = meters_counted(site), [b.name for b in site.balances]
        self._queries = Queries.of_site(reader, found, calendar, counted, site.balances)
        known = [*sorted(found.stored.keys() - balances), *balances]
        self._chosen = [*dict.fromkeys(unicodedata.normalize("NFC", name) for name in meters)]
        for name in self._chosen:
            if name not in known and (later := dict(reader.renames()).get(name)):
                raise InputError(f'"{name}" was renamed. Its totals are now under "{later}"')
            if name not in known:
                raise InputError(f'There are no totals of a meter "{name}". {suggest(name, known)}')
        self._names = self._chosen or known
        self._meters = [name for name in self._names if name not in balances]

    def statements(self, month: date) -> list[Statement]:
        return self._queries.statements(self._names, month)

    def table(self, section: str) -> Table:
        if section in _KINDS:
            return self._spans([_KINDS[section]])
        if section == "minutes":
            return minutes_table(self._site, self._meters, self._times)
        return self._gaps() if section == "gaps" else self._audit()

    def one_table(self, sections: Sequence[str]) -> Table:
        wanted = [*dict.fromkeys(sections)]
        if len(wanted) == 1:
            return self.table(wanted[0])
        if all(section in _KINDS for section in wanted):
            return self._spans([_KINDS[section] for section in wanted])
        raise InputError(
            "A CSV file holds one table. Ask for minutes, periods, gaps and audit one by one"
        )

    def _spans(self, kinds: Sequence[SpanKind]) -> Table:
        yield SPAN_COLUMNS
        start, end = self._range
        for name in self._names:
            for kind in kinds:
                # A month is given if any of it is asked for, not only if it starts then.
                first = (
                    self._calendar.period_at(kind, start)[0] if kind is SpanKind.MONTH else start
                )
                spans = self._queries.spans(name, kind, first, end)
                yield from span_rows(name, spans, self._calendar)

    def _gaps(self) -> Table:
        calendar = self._calendar
        yield (
            "meter",
            "start",
            "end",
            OFFSET,
            "unmeasured (s)",
            "recovered (kg)",
            "cause",
            "indicated (m3)",
        )
        for meter in self._meters:
            for gap in self._queries.gaps(meter, *self._range):
                yield (
                    meter,
                    local_time(gap.start, calendar),
                    "open" if gap.end is None else local_time(gap.end, calendar),
                    utc_offset(gap.start, calendar),
                    gap.seconds and round(gap.seconds, 3),
                    gap.recovered_mass and round(gap.recovered_mass, 6),
                    gap.cause,
                    gap.volume and round(gap.volume, 6),
                )

    def _audit(self) -> Table:
        yield "time", OFFSET, "event", "subject", "who", "old", "new", "detail"
        names = set(self._chosen)
        for former, later in reversed(self._reader.renames()):
            if later in names:
                names.add(former)
        for entry in self._reader.audit(*self._range):
            if names and not _may_concern(entry, names):
                continue
            at, event, subject, detail, who, old, new = entry
            when = local_time(at, self._calendar), utc_offset(at, self._calendar)
            yield *when, event, subject, who, old, new, detail


def _may_concern(entry: AuditEntry, names: set[str]) -> bool:
    """What concerns the whole gateway, a bus or a device may concern any meter."""
    subject = entry.subject
    if not subject or subject in names:
        return True
    if entry.event != "setting changed":
        return False
    own = tuple(f"{group}{name}." for name in names for group in _GROUPS)
    return subject.startswith(own) or not subject.startswith(_GROUPS)
