"""What `check` says of each kind of meter, and of the mistakes that come with it."""

import pytest

from tests.cli.test_site_commands import invoke
from tests.config.test_mistakes import mistakes
from tests.support.lines import DESIGN, POINTS, meter_text
from tests.support.sites import edited, read_site, write_site

FIRST_LINE = POINTS.count("\n") + 2
WATER, MOST = "density: 1000 kg/m3", "max_flow: 50 m3/h"
MODEL = "density_model: ammonia"
VOLUME = "volume_flow: FT.flow", MOST
COUNTER = "volume_counter: FT.total", MOST, WATER
ORIFICE = "dp: FT.dp", DESIGN, WATER
CORIOLIS = "mass_flow: FT.mass", "max_flow: 30 t/h", WATER
TWO = *VOLUME, MODEL, "temperature: [TT.t, TB.t]"


@pytest.mark.parametrize(
    ("settings", "line", "told"),
    [
        ((MOST, WATER), 0, "has no primary input"),
        (
            (*VOLUME, WATER, "dp: FT.dp"),
            4,
            "one primary input, but this one has volume_flow and dp",
        ),
        ((*CORIOLIS, "volume_counter: FT.total"), 1, "has volume_counter and mass_flow"),
        (("dp: FT.dp", WATER), 0, 'design is missing. Add it, as in "design: {dp: 250 mbar'),
        (("dp: FT.dp", WATER, "design: {dp: 1 bar, flow: 3 t/h}"), 3, "density is missing"),
        (("dp: FT.dp", WATER, "design: 250 mbar"), 3, 'takes lines of the form "name: value"'),
        (("dp: FT.dp", WATER, DESIGN.replace("mbar", "mbarg")), 3, "neither gauge nor absolute"),
        (("dp: FT.dp", WATER, DESIGN.replace("250", "0")), 3, "out of range"),
        (("dp: FT.dp", WATER, DESIGN.replace("t/h", "Nm3/h")), 3, "standard conditions"),
        (("dp: TT.p", DESIGN, WATER), 1, "If it is a dp, give the point the unit bar"),
        ((*ORIFICE, "low_flow_cutoff: 250 mbar"), 4, "would cut off every flow"),
        ((*ORIFICE, "max_flow: 2 t/h"), 4, "would cut off every flow"),
        ((*ORIFICE, "k_factor: 5 pulses/L"), 4, "not a frequency or pulses"),
        ((*VOLUME, WATER, DESIGN), 4, "only a meter with a dp"),
        (("volume_counter: FT.count", MOST, WATER), 0, "k_factor is missing"),
        ((*VOLUME, WATER, "volume_counter: FT.count"), 0, "k_factor is missing"),
        ((*COUNTER, "low_flow_cutoff: 1 m3/h"), 4, "every step of a counter is counted"),
        ((*COUNTER, "frozen_after: 1 min"), 4, "stands still whenever nothing flows"),
        (("volume_flow: FT.total", MOST, WATER), 1, 'or write "volume_counter: FT.total"'),
        (("volume_flow: FT.mass", MOST, WATER), 1, 'Write "mass_flow: FT.mass"'),
        (("volume_flow: FT.dp", MOST, WATER), 1, 'or write "dp: FT.dp"'),
        (("volume_flow: 5 m3/h", MOST, WATER), 1, "Write DEVICE.point"),
        (CORIOLIS[:2], 0, "Or give a measured or fixed density"),
        ((*CORIOLIS, "low_flow_cutoff: 1 m3/h"), 4, "With mass_flow, give a mass flow"),
        ((*CORIOLIS, "meter_factor: {1 m3/h: 1.01}"), 4, "With mass_flow, give a mass flow"),
        ((*CORIOLIS, "meter_factor: {1 t/h: 1.01, 1000 kg/h: 1}"), 4, "repeats a flow"),
        ((*CORIOLIS, "body_expansion: {coefficient: 1e-5 /K}"), 4, "corrects for that itself"),
        ((*VOLUME, WATER, "pressure: FT.dp"), 4, "may be gauge or absolute"),
        ((*VOLUME, MODEL), 0, "temperature is missing"),
        ((*VOLUME, MODEL, "temperature: 200 degC"), 4, "this gives no density"),
        ((*VOLUME, MODEL, "temperature: 20"), 4, "has no unit"),
        ((*VOLUME, MODEL, "temperature: 20,5 degC"), 4, "point for decimals"),
        (
            (*VOLUME, WATER, "if_temperature_fails: {hold_for: 1 s}"),
            4,
            "no temperature is measured",
        ),
        ((*VOLUME, "density: 1.09 kg/m3"), 3, "from 50 kg/m3"),
        ((*VOLUME, "density: TT.t"), 3, "Name a point that gives a density"),
        ((*VOLUME, WATER, "water_content: 0.2 %"), 4, "only a density_model takes this"),
        ((*VOLUME, MODEL, "temperature: []"), 4, "takes 1 to 8 points"),
        ((*VOLUME, MODEL, "temperature: [TT.t, TT.t]"), 4, "read twice"),
        ((*VOLUME, MODEL, "temperature: [TT.t, TB.x]"), 4, 'there is no point "TB.x"'),
        ((*VOLUME, MODEL, "temperature: [TT.t, 20 degC]"), 4, "under if_temperature_fails"),
        ((*VOLUME, MODEL, "temperature: TT.t, TB.t"), 4, "Write a list like this: [TT.t, TB.t]"),
        (("volume_flow: [FT.flow, FB.hz]", MOST, WATER), 1, "the same kind of unit"),
        ((*TWO, "agree_within: {temperature: 0 K}"), 5, "not above zero"),
        ((*TWO, "agree_within: {temperature: 1 bar}"), 5, "not a unit of temperature"),
        ((*TWO, "agree_within: {volume_flow: 1 %}"), 5, "has no backup to agree with"),
        ((*TWO, "agree_within: {density_model: 1 %}"), 5, "both a density and a density model"),
    ],
)
def test_a_mistake_is_told_once_on_its_line(tmp_path, settings, line, told):
    [message] = mistakes(tmp_path, meter_text(*settings))
    assert told in message
    assert message.startswith(f"plant.yaml:{FIRST_LINE + line}: ")


def checked(folder, text, *options):
    result = invoke("check", write_site(folder, text), *options)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        (ORIFICE, ["36 t/h × √(dp ÷ 250 mbar)", "zero below 2.52 t/h", "density ÷ 1000 kg/m3"]),
        (CORIOLIS, ["Uncertain beyond 30 t/h", "assumed fixed at 1000 kg/m3", "BadNotConnected"]),
        (
            ("volume_counter: FT.count", "k_factor: 1234.567 pulses/L", MOST, WATER),
            ["K-factor 1234.567 pulses/L", "the totals are its steps"],
        ),
        (TWO, ["backup", "TB.t: bus skid", "over 2 K apart", "the next Good point, then Bad"]),
        ((*TWO, "density: FT.rho"), ["the model is used, as Uncertain", "over 5 % from the model"]),
        ((*VOLUME, MODEL, "temperature: 68 degF"), ["fixed at 20 degC", "610.4 kg/m3 at 20 degC"]),
    ],
)
def test_check_shows_each_chain_as_it_was_entered(tmp_path, settings, shown):
    output = checked(tmp_path, meter_text(*settings))
    assert [text for text in shown if text not in output] == []
    assert "Warning" not in output


def test_check_warns_of_an_orifice_plate_with_no_cutoff(tmp_path):
    output = checked(tmp_path, meter_text(*ORIFICE, "low_flow_cutoff: 0 mbar"))
    assert f"plant.yaml:{FIRST_LINE + 4}: meters.FQ.low_flow_cutoff: a small zero drift" in output


def test_a_counter_that_rolls_over_too_often(tmp_path):
    points = edited(POINTS, ("uint32, unit: pulses", "uint16, unit: pulses"))
    settings = "volume_counter: FT.count", MOST, WATER
    output = checked(tmp_path, meter_text(*settings, "k_factor: 20 pulses/L", points=points))
    assert "FT.count rolls over every 236 s at max_flow" in output
    [message] = mistakes(tmp_path, meter_text(*settings, "k_factor: 900 pulses/L", points=points))
    assert "too often to be followed" in message


def test_a_big_site_gets_a_summary_and_details_on_request(tmp_path):
    meters = (f"  FQ-{n}: {{{', '.join((ORIFICE, TWO, TWO)[n % 3])}}}\n" for n in range(30))
    text = POINTS + "meters:\n" + "".join(meters)
    summary = checked(tmp_path, text)
    assert "20 volume_flow, 10 dp" in summary
    assert "20 with backups" in summary
    assert "read the same point" in summary
    assert len(summary.splitlines()) < 30
    assert checked(tmp_path, text, "--details").count("Meter FQ-") == 30
    one = checked(tmp_path, text, "--meter", "FQ-7")
    assert (one.count("Meter FQ-"), one.startswith("Meter FQ-7")) == (1, True)
    unknown = invoke("check", tmp_path / "plant.yaml", "--meter", "FQ7")
    assert (unknown.exit_code, 'Did you mean "FQ-7"' in unknown.stderr) == (2, True)


def test_a_reload_sees_an_unchanged_meter_as_equal(tmp_path):
    for settings in (COUNTER, ORIFICE, CORIOLIS, TWO):
        first, second = (read_site(tmp_path, meter_text(*settings)).meters for _ in range(2))
        assert first == second


@pytest.mark.parametrize(("degrees", "warns"), [(33, True), (-33, False)])
def test_a_fixed_temperature_and_pressure_of_a_gas_get_a_warning(tmp_path, degrees, warns):
    text = meter_text(*VOLUME, MODEL, f"temperature: {degrees} degC", "pressure: 4 barg")
    warnings = read_site(tmp_path, text).warnings
    told = "pressure: at 33 degC this liquid boils below 12.7 bara"
    assert [told in warning for warning in warnings] == [True] * warns


def test_a_counter_alone_takes_no_offset(tmp_path):
    points = edited(POINTS, ("uint32, unit: L", "uint32, offset: 10, unit: L"))
    text = meter_text("volume_counter: FT.total", MOST, WATER, points=points)
    [message] = mistakes(tmp_path, text)
    assert "FT.total has an offset" in message
