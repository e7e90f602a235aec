"""The monthly report and a ticket, each as one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from html import escape
from typing import NamedTuple

from gateway import __version__
from gateway.core.balance import BalanceSpec
from gateway.core.operators import name_alone
from gateway.core.specs import DEFAULT_TOTAL_UNIT, MeterSpec
from gateway.core.text import blanked
from gateway.core.totals.calendar import Calendar, month_after
from gateway.core.totals.spans import Span
from gateway.core.totals.statement import Line, Statement, for_others
from gateway.core.units import Unit

_STYLE = """
@page { margin: 14mm; }
html { color: #000; background: #fff; font: 10pt/1.3 system-ui, sans-serif; }
body { max-width: 190mm; margin: 0 auto; padding: 4mm; overflow-wrap: break-word; }
h1 { font-size: 1.7em; margin: 0 0 .2em; }
h2 { font-size: 1.2em; margin: 1.4em 0 .2em; break-after: avoid; }
h2 small { font-weight: normal; }
p { margin: .3em 0; }
section, tr { break-inside: avoid; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .12em .5em; text-align: right; border-top: 1px solid #ccc; white-space: nowrap; }
th:first-child, td:first-child, .text { text-align: left; }
.remark td, body > table td:first-child { white-space: normal; }
thead th { border-top: 0; border-bottom: 1px solid #000; vertical-align: bottom; }
.remark td { border-top: 0; padding: 0 .5em .3em 1.5em; font-size: .9em; font-style: italic; }
.remark td, .ticket td { overflow-wrap: anywhere; }
.doubt { font-weight: bold; }
.total > * { border-top: 1px solid #000; font-weight: bold; }
.notice { border: 2px solid #000; padding: .3em .6em; font-weight: bold; }
.ticket { font-size: 1.2em; }
.ticket th, .ticket td { padding: .35em .5em; white-space: normal; }
.ticket th { font-weight: normal; white-space: nowrap; }
footer { margin-top: 1.5em; font-size: .85em; }
"""
STYLE_HASH = f"sha256-{base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()}"
"""For a Content-Security-Policy."""

_LEGEND = (
    "Corrected is measured plus adjustment. A balance is in less out, with reverse flow taken off. "
    "± is the uncertainty at 95 %, and an imbalance within it is explained by the meters' errors. "
    "Each figure is rounded on its own."
)


class Origin(NamedTuple):
    """What every printed page says about itself."""

    calendar: Calendar
    made_at: float
    simulated: bool


Captions = dict[str, tuple[Unit, str]]
"""By name: the unit of its totals, and its description."""


def captions_of(specs: Iterable[MeterSpec | BalanceSpec]) -> Captions:
    return {spec.name: (spec.total_unit, spec.description) for spec in specs}


def month_page(
    month: date, captions: Captions, origin: Origin, statements: Sequence[Statement]
) -> str:
    totals, sections = [], []
    for statement in statements:
        name, total = statement.name, statement.total
        unit, description = captions.get(name, (DEFAULT_TOTAL_UNIT, ""))
        about = " · ".join(filter(None, (description, statement.formula)))
        masses = [f"{_mass(kg, unit)} {unit.symbol}" for kg in _masses(total)]
        remark = " ".join(filter(None, (_verdict(total, unit), total.remark)))
        totals.append(_line_rows(name, masses, total._replace(remark=remark)))
        sections.append(
            f"<section><h2>{_text(name)} <small>{_text(about)}</small></h2>"
            f"{_days(statement, unit)}</section>"
        )
    start, zone = f"{origin.calendar.day_starts:%H:%M}", origin.calendar.timezone
    head = f"<p>{month} {start} to {month_after(month)} {start}, {_text(zone)}</p>"
    if not all(statement.total.closed for statement in statements):
        head += '<p class="notice">Not final: what is marked open can still grow.</p>'
    summary = _table(["", "Measured", "Adjustment", "Corrected"], totals)
    body = f"{head}<h2>Totals</h2>{summary}{''.join(sections)}"
    return _page(f"Monthly report {month:%Y-%m}", body, origin, _LEGEND)


def ticket_page(spec: MeterSpec, batch: Span, origin: Origin) -> str:
    rows = "".join(
        f"<tr{' class=total' if name == 'Mass' else ''}><th>{name}</th><td>{_text(text)}</td></tr>"
        for name, text in _ticket_fields(spec, batch, origin.calendar)
    )
    remark = f'<p class="notice">{_text(for_others(batch.remark))}</p>' if batch.remark else ""
    body = f'<div class="ticket"><table>{rows}</table>{remark}</div>'
    return _page(f"Ticket {batch.number} · {spec.name}", body, origin, "")


def _ticket_fields(spec: MeterSpec, batch: Span, calendar: Calendar) -> Iterator[tuple[str, str]]:
    def mass(kg: float) -> str:
        return f"{_mass(kg, spec.total_unit)} {spec.total_unit.symbol}"

    amounts = batch.amounts
    yield "Label", batch.label or "—"
    yield "Meter", " · ".join(filter(None, (spec.name, spec.description)))
    yield "Start", calendar.local(batch.start).isoformat(" ", "seconds")
    yield "End", calendar.local(batch.end).isoformat(" ", "seconds")
    yield "Mass", mass(amounts.mass)
    if batch.adjusted_by:
        yield "Recovered later", mass(batch.adjusted_by)
        yield "Corrected", mass(batch.corrected)
    if amounts.reverse_mass:
        yield "Reverse mass", mass(amounts.reverse_mass)
    if batch.uncertainty is not None:
        yield "Uncertainty, at 95 %", f"± {mass(batch.uncertainty)}"
    yield "Volume", f"{_number(amounts.volume, 3)} m³"
    for name, mean, unit in (
        ("Mean temperature", batch.temperature, "°C"),
        ("Mean density", batch.density, "kg/m³"),
    ):
        yield name, "—" if mean is None else f"{_number(mean, 2)} {unit}"
    yield "Status", batch.status
    yield "Uncertain mass", mass(amounts.uncertain_mass)
    yield "Unmeasured time", f"{_number(amounts.unmeasured_time, 0)} s"
    yield "Operator", name_alone(batch.operator) or "—"


def _days(statement: Statement, unit: Unit) -> str:
    lines = *statement.days, statement.total
    masses = ["Measured", "Adjustment", "Corrected"]
    has_reverse = bool(statement.total.reverse)
    is_rated = any(line.uncertainty is not None for line in lines)
    masses += ["Reverse"] * has_reverse + ["±"] * is_rated
    more = ["Imbalance"] * is_rated if statement.formula else ["Volume, m³"]

    def rows(line: Line) -> str:
        measured = _mass(line.measured, unit)
        cells = [measured, "", measured]
        if line.adjustment:
            cells[1:] = _mass(line.adjustment, unit), _mass(line.corrected, unit)
        cells += [_mass(line.reverse, unit)] if has_reverse else []
        cells += [_mass(line.uncertainty, unit)] if is_rated else []
        cells += [line.verdict] * is_rated if statement.formula else [_number(line.volume, 2)]
        return _line_rows(line.day, cells, line, "total" if line is statement.total else "")

    return _table(["Day", *(f"{m}, {unit.symbol}" for m in masses), *more], map(rows, lines))


def _masses(line: Line) -> tuple[float, float, float]:
    return line.measured, line.adjustment, line.corrected


def _verdict(line: Line, unit: Unit) -> str:
    if not line.verdict:
        return ""
    limit = f"± {_mass(line.uncertainty, unit)} {unit.symbol}"
    return f"The imbalance is {line.verdict} by the meters' errors of {limit}."


def _line_rows(title: str, cells: Sequence[str], line: Line, style: str = "") -> str:
    """`cells` must need no escaping."""
    status = line.status if line.closed else f"{line.status}, open"
    marked = "text" if line.status == "Good" else "text doubt"
    row = (
        f"<tr{f' class={style}' if style else ''}><td>{_text(title)}<td>{'<td>'.join(cells)}"
        f'<td class="{marked}">{status}\n'
    )
    if line.remark:
        row += f'<tr class="remark"><td colspan="{len(cells) + 2}">{_text(line.remark)}\n'
    return row


def _table(headings: Iterable[str], rows: Iterable[str]) -> str:
    head = "".join(f"<th>{heading}" for heading in headings)
    return f'<table><thead><tr>{head}<th class="text">Status<tbody>{"".join(rows)}</table>'


def _page(title: str, body: str, origin: Origin, legend: str) -> str:
    made = origin.calendar.local(origin.made_at).isoformat(" ", "minutes")
    simulated = '<p class="notice">SIMULATED: no flow here is real.</p>' * origin.simulated
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{_text(title)}</title><style>{_STYLE}</style>\n"
        f"<body><h1>{_text(title)}</h1>{simulated}{body}<footer><p>{legend}</p>"
        f"<p>Not for custody transfer. Made on {made} by rhogate {__version__}.</p></footer>\n"
    )


def _mass(kg: float | None, unit: Unit) -> str:
    return "" if kg is None else _number(unit.from_base(kg), unit.decimals or 0)


def _number(number: float | None, decimals: int) -> str:
    """Spaces part the thousands, since many readers take a comma for the decimal point."""
    return "" if number is None else f"{number:z,.{decimals}f}".replace(",", "\u202f")


def _text(text: object) -> str:
    return escape(blanked(str(text)))
