"""What `check` says of a meter's liquid, and what it reads to say it."""

import re

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from gateway.common.site_files import SiteFiles
from gateway.config.site import load_site
from gateway.core.owners import meter_owner
from tests.support.coolprop import props_si
from tests.support.lines import DESIGN, POINTS, Line, meter_text
from tests.support.sites import edited, write_site

VOLUME = "volume_flow: FT.flow", "max_flow: 50 m3/h"
AMMONIA = "temperature: TT.t", "density_model: ammonia"


def check(folder, text):
    result = CliRunner().invoke(main, ["check", str(write_site(folder, text))])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("flow", "what", "power"),
    [
        (VOLUME, "the mass flow", 1),
        (("dp: FT.dp", DESIGN), "the mass flow", 0.5),
        (("mass_flow: FT.mass", "max_flow: 30 t/h"), "the model's density", 1),
        ((*VOLUME, "density: FT.rho"), "the model's density", 1),
    ],
)
def test_it_says_what_each_10_bar_above_saturation_would_change(tmp_path, flow, what, power):
    said = check(tmp_path, meter_text(*flow, *AMMONIA))
    assert "taken as saturated" in said
    percent = re.search(rf"each 10 bar above that, {what} is low by .* ([\d.]+) % at 20 degC", said)
    vapour, saturated = (props_si(x, "T", 293.15, "Q", 0, "Ammonia") for x in "PD")
    rise = props_si("D", "T", 293.15, "P", vapour + 10e5, "Ammonia") / saturated - 1
    assert float(percent[1]) == pytest.approx(100 * power * rise, rel=0.03)


def test_a_meter_with_a_pressure_assumes_no_saturation(tmp_path):
    assert "saturated" not in check(tmp_path, meter_text(*VOLUME, *AMMONIA, "pressure: 160 barg"))


def test_the_summary_of_a_large_site_says_it_too(tmp_path):
    settings = ", ".join((*VOLUME, *AMMONIA))
    text = POINTS + "meters:\n" + "".join(f"  FQ-{n}: {{{settings}}}\n" for n in range(60))
    assert check(tmp_path, text).count("taken as saturated; for each 10 bar") == 1


@pytest.mark.parametrize(
    ("given", "texts"),
    [
        ("20 %", ["assumed fixed at 20 %"]),
        ("[TB.c, TC.c]", ["over 0.5 % apart", "at 40 degC, for 18 %"]),
    ],
)
def test_it_shows_a_concentration_in_percent(tmp_path, given, texts):
    settings = "temperature: TT.t", "density_model: aqueous-ammonia", f"concentration: {given}"
    said = check(tmp_path, meter_text(*VOLUME, *settings))
    assert [text for text in texts if text not in said] == []


@pytest.mark.parametrize(
    ("setting", "read"), [("density_model: water", ["water"]), ("density: FT.rho", [])]
)
def test_a_model_that_no_meter_uses_is_never_read(tmp_path, setting, read):
    files = SiteFiles()
    load_site(write_site(tmp_path, meter_text(*VOLUME, "temperature: TT.t", setting)), files)
    assert re.findall(r"models/(.*)\.json", "\n".join(files.contents)) == read


@pytest.mark.parametrize(
    ("pressure", "point", "end"),
    [
        ("TT.p", "scale: 0.1, unit: bara", 100),
        ("TT.p", "raw_4_20mA: 4000 to 20000, span: 0 to 100 barg", 100),
        ("TT.p", "raw_4_20mA: 4000 to 20000, span: 0 to 250 barg", 250),
        ("TT.p", "scale: 0.1, unit: bara, valid: 0 to 200 bara", 200),
        ("160 barg", "scale: 0.1, unit: bara", 170),
    ],
)
def test_the_pressure_tags_range_reaches_a_high_pressure_line(tmp_path, pressure, point, end):
    points = edited(POINTS, ("scale: 0.1, unit: bara", point))
    line = Line(tmp_path, *VOLUME, *AMMONIA, f"pressure: {pressure}", points=points)
    tag = meter_owner(line.meter, line.plant.calendar).tags["Pressure"]
    assert tag.range(line.meter).high == end
