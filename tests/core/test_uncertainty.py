import random
import re
from pathlib import Path

import numpy as np
import pytest

from gateway.cli import check_uncertainty
from gateway.common.site_files import SiteFiles
from gateway.config.problems import ConfigError
from gateway.core.meter import Meter
from gateway.core.reasons import Reason
from gateway.core.specs import Role
from gateway.core.values import Value
from gateway.density.modelfile import ModelFile, read_model_file
from gateway.shipped import shipped
from tests.support.lines import DESIGN, Line, meter_text
from tests.support.sites import read_site

DOCS = (Path(__file__).parents[2] / "docs/uncertainty.md").read_text()
AMMONIA = "temperature: TT.t", "pressure: TT.p", "density_model: ammonia"
VORTEX = "volume_flow: FT.flow", "max_flow: 50 m3/h"
LINE = {"TT_t": 20.0, "TT_p": 16.0}
SIGMAS = 1.96


def percent(line):
    return 100 * line.meter.mass_flow_uncertainty.number


def test_the_manuals_example(tmp_path):
    line = Line(tmp_path, *VORTEX, *AMMONIA, re.search(r"accuracy: \{.*", DOCS)[0])
    line.poll(FT_flow=30, **LINE)
    rows = dict(re.findall(r"(?m)^\| ([^|]+) \|[^|]*\| (0\.\d+) \|$", DOCS))
    shares = line.meter.uncertainty.terms | {"`MassFlowUncertainty`": percent(line) / 100}
    assert {name: f"{100 * share:.3f}" for name, share in shares.items()} == rows
    assert f"{line.meter.density.number:.2f} kg/m³" in DOCS
    text = " ".join(text for _, text in check_uncertainty.rows(line.meter.spec))
    assert "improve flow first" in text
    assert "flow ±0.5 % (share 94 %)" in text


# Each case: settings, then by role the true reading and its limit of error. They are chosen so that
# no single term hides the others.
CASES = {
    "volume flow": (
        [*VORTEX, *AMMONIA, "body_expansion: {coefficient: 1e-4 /K, calibrated_at: 20 degC}"],
        "flow: 0.1 % + 0.05 % of max_flow, temperature: 1 K, pressure: 10 bar",
        {Role.FLOW: (25, 0.05), Role.TEMPERATURE: (35, 1), Role.PRESSURE: (90, 10)},
    ),
    "saturated": (
        [*VORTEX, "temperature: TT.t", "density_model: propane"],
        "flow: 0.1 %, temperature: 0.5 K, pressure: 0 bar",
        {Role.FLOW: (25, 0.025), Role.TEMPERATURE: (40, 0.5)},
    ),
    "solution": (
        [*VORTEX, "temperature: TT.t", "concentration: TT.c", "density_model: aqueous-ammonia"],
        "flow: 0.1 %, temperature: 2 K, pressure: 0 bar, concentration: 0.5 %",
        {Role.FLOW: (25, 0.025), Role.TEMPERATURE: (15, 2), Role.CONCENTRATION: (0.2, 0.005)},
    ),
    "dp": (
        ["dp: FT.dp", DESIGN, *AMMONIA],
        "flow: 0 %, dp: 0.1 % of design dp, temperature: 2 K, pressure: 15 bar",
        {Role.FLOW: (0.04, 0.00025), Role.TEMPERATURE: (20, 2), Role.PRESSURE: (90, 15)},
    ),
    "dp with a measured density": (
        ["dp: FT.dp", DESIGN, "density: FT.rho"],
        "flow: 0 %, dp: 0.5 % of reading, density: 4 kg/m3",
        {Role.FLOW: (0.1, 0.0005), Role.DENSITY: (900, 4)},
    ),
    "Coriolis": (
        ["mass_flow: FT.mass", "max_flow: 30 t/h", *AMMONIA],
        "flow: 0.1 % + 3 kg/h",
        {Role.FLOW: (2000, 5), Role.TEMPERATURE: (20, 2), Role.PRESSURE: (90, 15)},
    ),
}


def mass_flow(meter, now, readings):
    for role, number in readings.items():
        meter.inputs[role].accept(meter.spec.points(role)[0], Value(number, now))
    meter.update(now)
    return meter.mass_flow.number


@pytest.mark.parametrize("case", CASES)
def test_it_agrees_with_a_monte_carlo_run_through_the_real_chain(tmp_path, case):
    settings, accuracy, truth = CASES[case]
    line = Line(tmp_path, *settings, f"accuracy: {{{accuracy}}}")
    meter, dice = Meter(line.meter.spec, line.plant.devices, line.now), random.Random(1)
    exact = mass_flow(meter, line.now, {role: number for role, (number, _) in truth.items()})
    stated, spec = meter.mass_flow_uncertainty.number, meter.spec
    of_model = 0.001 if spec.fluid else 0

    def error():
        readings = {role: dice.gauss(number, u / SIGMAS) for role, (number, u) in truth.items()}
        true_density = dice.gauss(1, of_model / SIGMAS) ** spec.primary.density_power
        return mass_flow(meter, line.now, readings) / (exact * true_density) - 1

    assert SIGMAS * np.std([error() for _ in range(6000)]) == pytest.approx(stated, rel=0.03)


@pytest.mark.parametrize("litres_a_second", [0.37, 6.37])
def test_a_counters_rate_has_the_resolution_of_its_counts(tmp_path, litres_a_second):
    settings = "volume_counter: FT.total", "max_flow: 50 m3/h", "density: 1000 kg/m3"
    line = Line(tmp_path, *settings, "accuracy: {flow: 0.8 %, density: 0 kg/m3}")
    dice, ratios, counted, rate = random.Random(1), [], 5.0, 0.0
    for second in range(30_000):
        # Each flow lasts for longer than the rate's mean, and is looked at once, at its end.
        if second % 75 == 0:
            if second:
                error = line.meter.mass_flow.number / (3600 * rate) - 1
                ratios.append(error / line.meter.uncertainty.terms["resolution"])
            rate = litres_a_second * dice.uniform(0.8, 1.2)
        counted += rate
        line.wait(1)
        line.poll(FT_total=int(counted) / 1000)
    assert np.mean(np.abs(ratios) <= 1) == pytest.approx(0.95, abs=0.03)
    assert percent(line) > 0.8
    assert line.ledger.uncertainty == pytest.approx(0.008)


def test_it_grows_at_low_flow_on_the_fallback_and_on_a_stand_in(tmp_path):
    accuracy = "accuracy: {flow: 0.1 % + 0.01 % of max_flow, temperature: 0.1 K, pressure: 0 bar}"
    stand_in = "if_temperature_fails: {hold_for: 5 s, then_use: 0 degC}"
    line = Line(
        tmp_path, *VORTEX, *AMMONIA, accuracy, stand_in, "stale_after: 1 h", "frozen_after: never"
    )

    def at(flow=50, temperature=20.0, after=1):
        line.wait(after)
        line.poll(FT_flow=flow, TT_t=temperature, TT_p=100.0)
        return percent(line)

    usual = at()
    assert usual == pytest.approx(0.15, abs=0.002)
    assert at(flow=0.5) == pytest.approx(1.1, abs=0.01)
    assert at(flow=0) == 100
    assert at(temperature=Reason.SENSOR_FAILURE) > 15
    assert at(temperature=24.0) == pytest.approx(usual, abs=0.002)
    at(temperature=22.0, after=3500)
    at(temperature=22.0, after=200)
    # It was seen from 20 to 24 degC, give or take 0.5 K, and a kelvin is 0.22 %.
    assert at(temperature=Reason.SENSOR_FAILURE) == pytest.approx(0.6, abs=0.03)
    assert at(temperature=Reason.SENSOR_FAILURE, after=6) == pytest.approx(5.0, abs=0.2)
    assert line.meter.mass_flow_uncertainty.reason is Reason.INPUT_SUBSTITUTED
    assert at(temperature=-55.0) > 1.2 * at(temperature=-45.0)
    line.poll(FT_flow=Reason.SENSOR_FAILURE)
    assert line.meter.mass_flow_uncertainty.number is None


STEADY = "stale_after: 1 h", "frozen_after: never"


def watched_line(folder, stand_in):
    accuracy = "accuracy: {flow: 0.1 %, temperature: 0.1 K, pressure: 0 bar}"
    line = Line(folder, *VORTEX, *AMMONIA, accuracy, f"if_temperature_fails: {stand_in}", *STEADY)

    def at(temperature, after, pressure=16.0):
        line.wait(after)
        line.poll(FT_flow=30, TT_t=temperature, TT_p=pressure)
        return percent(line) if line.meter.mass_flow.number else None

    return at


def test_time_on_a_substitute_shows_nothing_about_the_true_value(tmp_path):
    at = watched_line(tmp_path, "{then_use: 20 degC}")
    at(20.0, 1)
    at_first = at(Reason.SENSOR_FAILURE, 60)
    at(Reason.SENSOR_FAILURE, 3000)
    assert at(Reason.SENSOR_FAILURE, 3000, pressure=20.0) == pytest.approx(at_first, rel=0.01)


def test_a_held_value_counts_small_moves_and_no_impossible_ones(tmp_path):
    at = watched_line(tmp_path, "{hold_for: 1 min}")
    for temperature in 20.0, 850.0, 20.0, 20.4, 19.6, 20.0:
        usual = at(temperature, 1000)
    assert 1.2 * usual < at(Reason.SENSOR_FAILURE, 1) < 2 * usual


def test_what_was_measured_days_ago_is_forgotten(tmp_path):
    at = watched_line(tmp_path, "{hold_for: 1 min}")
    at(-20.0, 1)
    for temperature in 20.0, 21.0, 20.0:
        at(temperature, 90_000)
    assert at(Reason.SENSOR_FAILURE, 1) < 0.5


def test_the_terms_follow_the_conditions(tmp_path):
    accuracy = "accuracy: {flow: 0 %, dp: 0.2 % of reading, temperature: 1 K, pressure: 0 bar}"
    line = Line(tmp_path, "dp: FT.dp", DESIGN, *AMMONIA, accuracy)
    for t, per_kelvin in (-33.0, 0.00181), (40.0, 0.00288):
        line.wait(1)
        line.poll(FT_dp=0.1, TT_t=t, TT_p=16.0)
        halves = {"flow": 0, "dp": 0.001, "temperature": per_kelvin / 2, "density model": 0.0005}
        assert line.meter.uncertainty.terms == pytest.approx(halves, rel=0.02)


def test_a_small_step_onto_the_fallback_of_a_quadratic_counts(tmp_path):
    model = read_model_file(shipped("models") / "water.json", SiteFiles()).model
    errors = model.uncertainty.model_copy(update={"fallback": 0.004})
    alone = model.model_copy(update={"svr": None, "uncertainty": errors})
    (tmp_path / "site.json").write_text(ModelFile.of(alone, {}).text())
    accuracy = "accuracy: {flow: 0 %, temperature: 0 K, pressure: 0 bar}"
    line = Line(tmp_path, *VORTEX, "temperature: TT.t", "density_model: site.json", accuracy)
    for t, expected in (179.9, 0.1), (180.1, np.hypot(0.1, 0.4)):
        line.wait(1)
        line.poll(FT_flow=30, TT_t=t)
        assert percent(line) == pytest.approx(expected, rel=0.01)


def test_it_grows_when_the_model_stands_in_for_a_measured_density(tmp_path):
    accuracy = "accuracy: {flow: 0.1 %, density: 2 kg/m3}"
    line = Line(tmp_path, *VORTEX, *AMMONIA, "density: FT.rho", accuracy)
    line.poll(FT_flow=30, FT_rho=611.05 * 1.003, **LINE)
    assert percent(line) == pytest.approx(np.hypot(0.1, 0.326), abs=0.002)
    line.wait(1)
    line.poll(FT_flow=30, FT_rho=Reason.SENSOR_FAILURE, **LINE)
    assert percent(line) == pytest.approx(np.linalg.norm([0.1, 0.1, 0.3 + 0.327]), abs=0.002)


@pytest.mark.parametrize(
    ("liquid", "per_10_bar"),
    [
        (["density_model: ammonia"], 0.147),
        (["density_model: aqueous-ammonia", "concentration: 25 %"], 0.039),
    ],
)
def test_a_meter_with_no_pressure_needs_a_limit_for_it(tmp_path, liquid, per_10_bar):
    settings = *VORTEX, "temperature: 20 degC", *liquid
    limits = "flow: 1 %, temperature: 1 K, concentration: 1 %"
    with pytest.raises(ConfigError, match="The meter has no pressure"):
        Line(tmp_path, *settings, f"accuracy: {{{limits}}}")
    line = Line(tmp_path, *settings, f"accuracy: {{{limits}, pressure: 10 bar}}")
    line.poll(FT_flow=30)
    assert 100 * line.meter.uncertainty.terms["pressure"] == pytest.approx(per_10_bar, rel=0.05)


def test_without_an_accuracy_there_is_no_tag_and_a_reload_brings_it(tmp_path):
    line = Line(tmp_path, *VORTEX, "density: 1000 kg/m3")
    line.poll(FT_flow=30)
    assert line.meter.mass_flow_uncertainty is None
    line.configure([*VORTEX, "density: 1000 kg/m3", "accuracy: {flow: 3 %, density: 40 kg/m3}"])
    assert percent(line) == pytest.approx(5)


@pytest.mark.parametrize(
    "flow",
    [
        "0.5 % + 0.1 % of max_flow",
        "±0.5% of reading ± 0.1 % of max flow",
        "+/- 0.5 % OF RATE + 50 L/h",
        "0.5 % o.r. + 0.1 % of max_flow",
        "5e-1 % + 5e+1 L/h",
    ],
)
def test_a_limit_may_be_typed_as_a_data_sheet_has_it(tmp_path, flow):
    accuracy = f"accuracy: {{flow: {flow}, temperature: ±0.9 degF, pressure: 0 bar}}"
    site = read_site(tmp_path, meter_text(*VORTEX, *AMMONIA, accuracy))
    assert site.meters[0].accuracy.flow == pytest.approx((0.005, 0.05))
    assert site.meters[0].accuracy.inputs == {"temperature": pytest.approx(0.5), "pressure": 0}


@pytest.mark.parametrize(
    ("accuracy", "message"),
    [
        ("0.5 %", "say whose it is"),
        ("{dp: 1 mbar}", "flow is missing"),
        ("{flow: 1 %, dp: 1 mbar, temperature: 1 K}", "pressure is missing"),
        ("{flow: 1 %, dp: 1 mbar, pressure: 1 bar}", "temperature is missing"),
        ("{flow: 1 %, temperature: 1 K, pressure: 1 bar}", "dp is missing"),
        ("{flow: 0.5}", "has no unit"),
        ("{flow: ±}", "gives no limit"),
        ("{flow: -1 %}", "out of range"),
        ("{flow: 0.5 % of span}", "what it is a share of"),
        ("{flow: 0.5 % FS}", "what it is a share of"),
        ("{flow: 0.005}", 'or write "0.5 %"'),
        ("{flow: 1 %, dp: 0.1 %}", "what it is a share of"),
        ("{flow: 1 %, temperature: 0.2 %}", "temperature"),
    ],
)
def test_a_mistake_is_named(tmp_path, accuracy, message):
    with pytest.raises(ConfigError, match=message):
        read_site(tmp_path, meter_text("dp: FT.dp", DESIGN, *AMMONIA, f"accuracy: {accuracy}"))
