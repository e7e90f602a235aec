"""rhogate report --month, and rhogate totals adjust"""

import csv
import io
import re

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from gateway.config.kept import KEPT_NAME, kept_content
from gateway.config.site import load_site
from tests.store.folders import contents
from tests.support.a_month import ANNA, HOSTILE, count_a_month
from tests.support.metering import audit_log, be_patient_with_the_disk, utc
from tests.support.yard import Yard


@pytest.fixture
async def config(tmp_path, monkeypatch):
    be_patient_with_the_disk(monkeypatch)
    monkeypatch.setenv("SUDO_USER", "ben")
    return await count_a_month(tmp_path)


def run(*words, status=0):
    result = CliRunner().invoke(main, [*map(str, words)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def rows(config, *options):
    text = run("report", config, "--csv", *options).removeprefix("\ufeff")
    return [*csv.DictReader(io.StringIO(text))]


def month(config, name):
    lines = rows(config, "--month", "2026-01", "--meter", name)
    columns = "measured (kg)", "adjustment (kg)", "corrected (kg)"
    return {r["day"]: (*(round(float(r[c])) for c in columns), r["status"]) for r in lines}


def adjust(config, meter="B", day="2026-01-30", by="+24 t", reason="Slip 41", status=0):
    options = "--day", day, "--by", by, "--reason", reason, "--config", config
    return run("totals", "adjust", meter, *options, status=status)


def test_an_adjustment_stands_beside_the_day_and_reaches_the_month_and_the_balance(config):
    assert "corrected from 72000.000 kg to 96000.000 kg" in adjust(config)
    adjust(config, day="2026/1/29", by="−1.2t")
    assert month(config, "B") == {
        "2026-01-29": (96_000, -1200, 94_800, "Good"),
        "2026-01-30": (72_000, 24_000, 96_000, "Uncertain"),
        "2026-01-31": (96_000, 0, 96_000, "Good"),
        "Total": (264_000, 22_800, 286_800, "Uncertain"),
    }
    assert month(config, "NH3")["Total"] == (330_000, -22_800, 307_200, "Uncertain")
    months = rows(config, "--show", "months", "--from", "2026-01-31", "--to", "2026-01-31")
    assert {m["meter"]: round(float(m["corrected (kg)"])) for m in months} == {
        **{"A": 660_000, "B": 286_800, "C": 66_000, "NH3": 307_200}
    }
    entry = audit_log(config.with_name("state"))[-1]
    assert (entry.event, entry.subject) == ("day adjusted", "B")
    assert entry.who.endswith("(sudo by ben)")


def test_a_doubtful_day_has_its_cause_and_an_adjusted_one_who_when_and_why(config):
    adjust(config)
    lines = {(r["meter"], r["day"]): r["remark"] for r in rows(config, "--month", "2026-01")}
    assert re.fullmatch(
        r"Flow may have been missed for 6.0 h. The gateway was stopped. "
        r"Adjusted by \+24000 kg on 20\d\d-\d\d-\d\d \d\d:\d\d by \w+ \(sudo by ben\): Slip 41\.",
        lines["B", "2026-01-30"],
    )
    assert "The gateway was stopped." in lines["NH3", "2026-01-30"]
    assert "B was adjusted by +24000 kg" in lines["NH3", "2026-01-30"]
    assert lines["A", "Total"].startswith("Counted from 2026-01-29 06:00.")
    assert lines["A", "Total"].endswith("1 day is Uncertain.")
    assert not lines["A", "2026-01-29"]


def test_the_table_and_the_page_give_the_same_month_and_keep_text_as_text(config):
    adjust(config, reason=HOSTILE)
    table = run("report", config, "--month", "2026-01")
    assert re.search(r"NH3 +Total +closed +Uncertain +330000.000 +-24000.000 +306000.000", table)
    page = run("report", config, "--month", "2026-01", "--html")
    assert "<td>264.000 t<td>24.000 t<td>288.000 t" in page
    assert "&lt;b&gt;液氨" in page
    assert "&lt;i&gt;Made" in page
    assert not re.search("<[bi]>|Not final", page)
    assert "Not final" in run("report", config, "--month", "2026-02", "--html")


def test_a_small_adjustment_is_told_in_full(config):
    adjust(config, by="0.04 kg")
    assert "Adjusted by +0.04 kg" in run("report", config, "--month", "2026-01")


async def test_a_meter_that_left_the_file_does_not_keep_its_month_open(config):
    yard = Yard(utc("2026-02-01 07:00+01:00"))
    async with yard.bookkeeper(config.with_name("state")):
        yard.flow(30, A=10, B=4, C=1)
    yard = Yard(yard.now.utc, names="AB", signs={"A": 1, "B": -1})
    async with yard.bookkeeper(config.with_name("state")):
        yard.flow(28 * 24, A=10, B=4)
    config.write_text(re.sub(r"  C:\n(    .*\n)+|, C(?=])", "", config.read_text()))
    lines = rows(config, "--month", "2026-02")
    assert {line["state"] for line in lines} == {"closed"}
    total = [line for line in lines if line["meter"] == "C"][-1]
    assert float(total["measured (kg)"]) == pytest.approx(31_000)
    assert total["remark"] == "Counted until 2026-02-02 13:00, when it left the site file."
    assert "Not final" not in run("report", config, "--month", "2026-02", "--html")
    assert "until" not in run("report", config, "--month", "2026-01")
    for section in ("hours", "days", "months", "batches"):
        last = rows(config, "--show", section, "--month", "2026-02", "--meter", "C")[-1]
        assert (last["state"], last["end"]) == ("closed", "2026-02-02 13:00:00")
    last = rows(config, "--show", "gaps", "--month", "2026-02", "--meter", "C")[-1]
    assert last["end"] == "2026-02-02 13:00:00"


def test_a_meter_is_not_closed_before_the_gateway_has_run_without_it(config):
    (config.with_name("state") / KEPT_NAME).write_bytes(kept_content(load_site(config)))
    config.write_text(re.sub(r"  C:\n(    .*\n)+|, C(?=])", "", config.read_text()))
    for section in (("--show", "days"), ()):
        assert rows(config, "--month", "2026-02", "--meter", "C", *section)[-1]["state"] == "open"


def test_a_ticket_is_listed_with_its_label_and_operator(config):
    ticket, _ = rows(config, "--show", "batches", "--month", "2026-01", "--meter", "B")
    assert (ticket["period"], ticket["operator"]) == ("Batch 1", ANNA)
    assert ticket["label"] == f"'{HOSTILE}"


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        ({"day": "today"}, "still open"),
        ({"day": "2026-02-01"}, "still open"),
        ({"day": "2999-01-01"}, "in the future"),
        ({"day": "2026-01-28"}, "has no day 2026-01-28"),
        ({"day": "30.01.2026"}, "year first"),
        ({"by": "-1.2"}, "has no unit"),
        ({"by": "1,2 t"}, "comma"),
        ({"by": "3 m3"}, "not a unit of mass"),
        ({"by": "0 kg"}, "zero"),
        ({"by": "-73 t"}, "cannot go below zero"),
        ({"reason": " "}, "--reason takes"),
        ({"meter": "b"}, 'Did you mean "B"'),
        ({"meter": "NH3"}, "is a balance"),
    ],
)
def test_a_wrong_adjustment_is_explained_and_changes_nothing(config, mistake, told):
    before = contents(config.with_name("state"))
    assert told in adjust(config, **mistake, status=2)
    assert contents(config.with_name("state")) == before


def test_a_wrong_option_is_explained(config):
    for options, told in (
        (["--month", "01/2026"], "year first"),
        (["--month", "2026-13"], "year first"),
        (["--month", "2025-12"], "Nothing was counted in 2025-12"),
        (["--month", "2026-01", "--to", "today"], "Leave out --from and --to"),
        (["--html"], "Give --month"),
    ):
        assert told in run("report", config, *options, status=2)
    unquoted = "--by", "-1.2", "t", "--reason", "Lost", "--day", "yesterday", "--config", config
    assert "Put quotes" in run("totals", "adjust", "B", *unquoted, status=2)
