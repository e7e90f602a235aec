"""The rows of `rhogate report --show minutes`."""

from collections.abc import Iterator, Sequence

from gateway.cli.report_times import Times
from gateway.common.history import MINUTE_COLUMNS, in_ms
from gateway.common.spreadsheet import Row
from gateway.config.site import Site
from gateway.core.errors import InputError
from gateway.history.files import Files
from gateway.history.minutes import minute_rows
from gateway.history.reader import MeterHistory


def minutes_table(site: Site, meters: Sequence[str], times: Times) -> Iterator[Row]:
    files = Files(site.state_dir)
    if not files.look() and not site.history:
        raise InputError(f'There is no history. Remove "history: off" from {site.path}, and reload')
    if not meters:
        raise InputError("A balance has no history. Name its meters with --meter")

    def rows() -> Iterator[Row]:
        yield MINUTE_COLUMNS
        for meter in meters:
            history = MeterHistory(files, meter)
            yield from minute_rows(history, in_ms(times.start), in_ms(times.end), site.calendar)

    return rows()
