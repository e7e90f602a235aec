"""rhogate report"""

import csv
import io
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from gateway.cli.report_layout import table_lines
from gateway.common.span_table import SPAN_COLUMNS, span_rows
from gateway.config.site import load_site
from gateway.core.totals.amounts import Totals
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.spans import Span, SpanKind
from tests.support.metering import DAY, HOUR, Skid, be_patient_with_the_disk, utc
from tests.support.sites import PLANT, write_site

SITE = (
    PLANT.replace("FQ-101:", "FQ:")
    + "periods: {timezone: Europe/Berlin, day_starts: 06:00, shifts: [06:00, 18:00]}\n"
)
ODD_NAME = "=液氨, [b]2"
NOBODY = 65534


def started(config, start):
    skid = Skid(start, load_site(config).calendar, names=["FQ", ODD_NAME], stale_after=HOUR)
    return skid, skid.bookkeeper(config.with_name("state"), {"a": str(start)})


def flow_for(skid, seconds):
    skid.poll(temperature=-5)
    skid.run(seconds, every=1800, temperature=-5)


@pytest.fixture
async def config(tmp_path, monkeypatch):
    """Two days of 3,780 kg/h into winter time, a stop of three hours, and one more hour."""
    be_patient_with_the_disk(monkeypatch)
    config = write_site(tmp_path, SITE)
    skid, books = started(config, utc("2023-10-28 06:00+02:00"))
    async with books:
        flow_for(skid, 49 * HOUR)
        await books.reset_batch("FQ", "@eve\x1b[2J")
    skid, books = started(config, skid.now.utc + 3 * HOUR)
    async with books:
        flow_for(skid, HOUR)
        await books.save()
    return config


def report(config, *options, status=0):
    result = CliRunner().invoke(main, ["report", str(config), *options], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(config, *options, days=("2023-10-28", "2023-10-30")):
    result = report(config, "--csv", "--from", days[0], "--to", days[1], *options)
    assert result.stdout_bytes.startswith(b"\xef\xbb\xbf")
    return [*csv.DictReader(io.StringIO(result.stdout_bytes.decode("utf-8-sig"), newline=""))]


def test_days_come_as_csv_with_the_open_one_marked(config):
    days = rows(config, "--meter", "FQ")
    assert [(d["start"], d["UTC offset (h)"], d["state"], float(d["mass (kg)"])) for d in days] == [
        ("2023-10-28 06:00:00", "2.0", "closed", 25 * 3780),
        ("2023-10-29 06:00:00", "1.0", "closed", 24 * 3780),
        ("2023-10-30 06:00:00", "1.0", "open", 3780),
    ]


def test_a_day_has_its_means_also_below_freezing(config):
    day = rows(config, "--meter", "FQ")[0]
    assert (day["temperature (degC)"], day["density (kg/m3)"]) == ("-5.0", "1050.0")


def test_the_released_columns_keep_their_places(config):
    assert [*rows(config)[0]][:13] == [
        *("meter", "period", "start", "end", "UTC offset (h)", "state", "mass (kg)", "volume (m3)"),
        *("reverse (kg)", "uncertain (kg)", "unmeasured (s)", "temperature (degC)"),
        "density (kg/m3)",
    ]
    assert [*rows(config, "--show", "gaps")[0]][:7] == [
        *("meter", "start", "end", "UTC offset (h)", "unmeasured (s)", "recovered (kg)", "cause")
    ]


def test_a_table_leaves_out_what_is_empty_or_repeats(config):
    options = "--meter", "FQ", "--show", "hours", "--from", "2023-10-30", "--to", "2023-10-30"
    _, header, *lines = report(config, *options).stdout.splitlines()
    assert re.split("  +", header) == [
        *("meter", "start", "state", "status", "mass (kg)", "volume (m3)", "unmeasured (s)"),
        *("degC", "kg/m3"),
    ]
    assert "The meter was not read" in lines[3]
    assert lines[5].strip() == "As above."
    assert max(map(len, (header, *lines))) <= 100


def test_a_long_table_keeps_a_column_that_is_empty_in_its_first_rows(config, monkeypatch):
    monkeypatch.setattr("gateway.cli.report_layout._ROWS_MEASURED", 2)
    assert "10800.0  " in report(config, "--show", "days", "--to", "2023-10-30").stdout


def test_an_adjustment_stands_beside_the_mass_and_zero_degrees_are_shown():
    hour = Span(SpanKind.HOUR, 0, HOUR, Totals(10.0, 1.0), 0.0, 10.0, adjustment=Totals(2.5))
    header, line = table_lines(iter([SPAN_COLUMNS, *span_rows("FQ", [hour], Calendar())]))
    shown = dict(zip(re.split("  +", header), re.split("  +", line), strict=True))
    assert [*shown.items()][4:7] == [
        ("mass (kg)", "10.000"),
        ("adjustment (kg)", "2.500"),
        ("corrected (kg)", "12.500"),
    ]
    assert shown["degC"] == "0.0"


def test_a_day_holds_the_hours_and_shifts_that_start_in_it(config):
    options = "--meter", "FQ", "--show", "hours", "--show", "Shifts"
    periods = rows(config, *options, days=["2023/10/28"] * 2)
    assert [period["period"] for period in periods] == ["Hour"] * 25 + ["Shift"] * 2


def test_hours_in_which_the_gateway_was_stopped_are_listed_as_unmeasured(config):
    hours = rows(config, "--meter", "FQ", "--show", "hours", days=["2023-10-30"] * 2)
    amounts = [(float(hour["mass (kg)"]), float(hour["unmeasured (s)"])) for hour in hours]
    assert amounts == [(0, 3600), (0, 3600), (0, 3600), (3780, 0), (0, 0)]
    gaps = rows(config, "--meter", "FQ", "--show", "gaps")
    assert [(gap["end"], gap["unmeasured (s)"]) for gap in gaps] == [
        ("2023-10-30 09:00:00", "10800.0"),
        ("open", "0.0"),
    ]
    assert rows(config, "--show", "gaps", days=["2023-10-28"] * 2) == []


def test_names_stay_text_in_a_spreadsheet_and_on_a_terminal(config):
    assert {day["meter"] for day in rows(config)} == {"FQ", f"'{ODD_NAME}"}
    assert "'@eve\x1b[2J" in [entry["who"] for entry in rows(config, "--show", "audit")]
    table = report(config, "--to", "2023-10-30").stdout
    assert all(text in table for text in ("Days,", "Gaps,", "Audit,", ODD_NAME, "94500.000"))
    assert "@eve [2J" in table


def test_a_meters_audit_log_keeps_what_concerns_every_meter(config):
    entries = rows(config, "--show", "audit", "--meter", ODD_NAME)
    assert [entry["event"] for entry in entries] == [
        *("started", "density model", "stopped"),
        *("started", "setting changed", "gap", "stopped"),
    ]


async def test_yesterday_is_reported_while_the_gateway_runs(tmp_path, monkeypatch):
    be_patient_with_the_disk(monkeypatch)
    config = write_site(tmp_path, PLANT + "periods: {timezone: UTC}")
    skid, books = started(config, datetime.now(UTC).timestamp() // DAY * DAY - DAY)
    async with books:
        flow_for(skid, 2 * DAY)
        await books.save()
        (day,) = rows(config, "--meter", "FQ", days=["yesterday"] * 2)
        assert await books.save()
    assert (day["state"], float(day["mass (kg)"])) == ("closed", 24 * 3780)


def test_a_report_leaves_the_folder_as_it_was(config):
    def files():
        return {file: file.read_bytes() for file in config.with_name("state").iterdir()}

    before = files()
    rows(config)
    assert files() == before


def report_as_nobody(config, answers):
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    result = CliRunner().invoke(main, ["report", str(config), "--to", "2023-10-30"])
    answers.send(result.output)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
async def test_another_user_reads_if_allowed_and_is_told_what_to_do_if_not(config):
    def output():
        heard, answers = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(
            target=report_as_nobody, args=(config, answers)
        )
        process.start()
        process.join()
        return heard.recv()

    rows(config)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(config.parent, folder, dirs_exist_ok=True)
        config, state = Path(folder, config.name), Path(folder, "state")
        config.parent.chmod(0o755)
        assert "Run this as the gateway's user" in output()
        for path in (state, *state.glob("totals*")):
            os.chown(path, -1, NOBODY)
            path.chmod(0o750 if path.is_dir() else 0o640)
        assert "94500.000" in output()


@pytest.mark.parametrize(
    ("options", "told"),
    [
        (["--from", "01/02/2026"], "year first"),
        (["--to", "2026-02-30"], "year first"),
        (["--from", "2026-02-02", "--to", "2026-02-01"], "earlier one first"),
        (["--meter", "fq"], 'Did you mean "FQ"'),
        (["--csv", "--show", "days", "--show", "gaps"], "one table"),
    ],
)
def test_a_wrong_option_is_explained(config, options, told):
    assert told in report(config, *options, status=2).stderr


def test_a_damaged_database_is_read_around_and_a_missing_folder_is_explained(config):
    state, days = config.with_name("state"), rows(config)
    os.truncate(state / "totals.db", 5000)
    assert rows(config) == days
    assert (state / "totals.db").stat().st_size == 5000
    shutil.rmtree(state)
    assert "Run the gateway first" in report(config, status=1).stderr
    assert not state.exists()


def test_a_fault_of_the_output_is_not_blamed_on_the_state_folder(config):
    def errors(output):
        command = sys.executable, "-m", "gateway", "report", config
        return subprocess.run(command, stdout=output, stderr=subprocess.PIPE, check=False).stderr

    with Path("/dev/full").open("w") as full:
        assert errors(full).startswith(b"The output is cut short")
    # As in `rhogate report | head`.
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    with os.fdopen(writing_end) as pipe:
        assert errors(pipe) == b""
