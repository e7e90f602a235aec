"""rhogate report"""

import gc
import sys
import time
from collections.abc import Iterable
from datetime import date
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.options import config_argument
from gateway.core.errors import InputError

if TYPE_CHECKING:
    from gateway.config.site import Site
    from gateway.core.totals.statement import Statement

SECTIONS = ("minutes", "hours", "shifts", "days", "months", "batches", "gaps", "audit")
_USUAL_SECTIONS = ("days", "gaps", "audit")
_LINES_AT_ONCE = 500


@click.command()
@config_argument
@click.option(
    "--show",
    "sections",
    type=click.Choice(SECTIONS, case_sensitive=False),
    multiple=True,
    help="May be repeated. Default: days, gaps and audit; as CSV, days.",
)
@click.option(
    "--from",
    "first",
    metavar="WHEN",
    help='2026-03-31, yesterday or today; or with a time, as in "2026-03-31 03:10". '
    "Default: a week in all, or an hour of minutes.",
)
@click.option("--to", "last", metavar="WHEN", help="A day is included. Default: today.")
@click.option(
    "--month",
    metavar="MONTH",
    help="2026-03, last or this: the monthly report. With --show, that month's rows.",
)
@click.option(
    "--meter", "meters", metavar="NAME", multiple=True, help="Or a balance. May be repeated."
)
@click.option("--csv", "as_csv", is_flag=True, help="Write CSV for a spreadsheet.")
@click.option(
    "--html", "as_html", is_flag=True, help="Write the monthly report as a page to print."
)
def report(
    config: Path,
    sections: tuple[str, ...],
    first: str | None,
    last: str | None,
    month: str | None,
    meters: tuple[str, ...],
    as_csv: bool,
    as_html: bool,
) -> None:
    """Show minutes, periods, batches, gaps and the audit log, whether or not the gateway runs."""
    from gateway.cli.report_tables import Report
    from gateway.cli.report_times import times_asked
    from gateway.cli.running_site import running_site
    from gateway.common.month_table import month_rows
    from gateway.common.spreadsheet import csv_pieces
    from gateway.store.offline import viewing

    if as_html and (as_csv or sections or month is None):
        raise InputError("--html writes the monthly report. Give --month, and no --show or --csv")
    # A large report makes many objects, and no cycles.
    gc.set_threshold(50_000)
    site = running_site(config)
    calendar = site.calendar
    times = times_asked(first, last, month, calendar, time.time(), short="minutes" in sections)
    first_day = times.first_day

    with viewing(site.state_dir) as (reader, found):
        tables = Report(reader, found, site, times, meters)
        if as_html:
            _write([_page(site, first_day, tables.statements(first_day))])
        elif month and not sections:
            rows = month_rows(tables.statements(first_day))
            title = f"Monthly report {first_day:%Y-%m} ({calendar.timezone})"
            _write(csv_pieces(rows)) if as_csv else _print(title, rows)
        elif as_csv:
            _write(csv_pieces(tables.one_table(sections or ("days",))))
        else:
            for section in dict.fromkeys(sections or _USUAL_SECTIONS):
                _print(f"{section.title()}, {times.title}", tables.table(section))


def _page(site: "Site", month: date, statements: "list[Statement]") -> str:
    from gateway.common.printing import Origin, captions_of, month_page

    origin = Origin(site.calendar, time.time(), site.simulated)
    return month_page(month, captions_of([*site.meters, *site.balances]), origin, statements)


def _print(title: str, table: Iterable[tuple[object, ...]]) -> None:
    from gateway.cli.report_layout import table_lines

    click.echo(title)
    lines = table_lines(iter(table))
    while some := [*islice(lines, _LINES_AT_ONCE)]:
        click.echo("\n".join(some))
    click.echo()


def _write(pieces: Iterable[str]) -> None:
    """As UTF-8, whatever the locale."""
    for piece in pieces:
        sys.stdout.buffer.write(piece.encode())
