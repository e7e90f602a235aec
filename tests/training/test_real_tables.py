"""Tables laid out as laboratories, handbooks and NIST's WebBook give them, through the command."""

import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from gateway.core.reasons import Reason
from gateway.core.values import DensityMethod
from gateway.density.load import load_fluid
from tests.support.coolprop import props_si


@pytest.fixture(autouse=True)
def _no_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gateway.training.figures.png", lambda _: b"")


def run(header, rows, *options, delimiter=","):
    cells = ([c if isinstance(c, str) else f"{c:.6g}" for c in row] for row in rows)
    Path("lab.csv").write_text("\n".join([header, *map(delimiter.join, cells)]))
    arguments = "train --data lab.csv --output lab.json --particles 5 --iterations 3"
    return CliRunner().invoke(main, [*arguments.split(), *options])


def trained(*table, **settings):
    result = run(*table, **settings)
    assert result.exit_code == 0, result.output
    return load_fluid("lab.json", Path()), result.stdout


def refusal(*table):
    result = run(*table)
    assert (result.exit_code, Path("lab.json").exists()) == (2, False), result.output
    return result.stderr


def saturated(fluid, t, what="D", quality=0):
    return props_si(what, "T", t + 273.15, "Q", quality, fluid)


def compressed(fluid, t, bar):
    return props_si("D", "T", t + 273.15, "P", bar * 1e5, fluid)


def brine(t, percent):
    return props_si("D", "T", t + 273.15, "P", 1e5, f"INCOMP::MNA[{percent / 100}]")


def test_three_strengths_give_a_model_that_is_right_between_them():
    rows = [(t, c, round(brine(t, c), 1)) for c in (12, 15, 20) for t in range(0, 41, 4)]
    fluid, _ = trained("Temperature (°C),Concentration (wt%),Density (kg/m³)", rows)
    for t in (1, 17, 39):
        for percent in (12, 13.5, 17.5, 20):
            expected = pytest.approx(brine(t, percent), rel=150e-6)
            assert fluid.density(t, None, percent / 100)[:3:2] == (expected, Reason.GOOD)
    assert fluid.density(20, None, 0.21).reason is Reason.OUTSIDE_SVR_RANGE
    assert fluid.density(20, None, 0.25).kg_m3 is None


def test_what_far_apart_strengths_leave_untested_is_stated():
    def spirit(t, percent):
        return props_si("D", "T", t + 273.15, "P", 1e5, f"INCOMP::MEA[{percent / 100}]")

    rows = [(t, c, spirit(t, c)) for c in (6, 18, 54) for t in range(2, 31, 4)]
    fluid, said = trained("T (C),Ethanol (wt%),Density (g/L)", rows)
    found = {c: fluid.density(10, None, c / 100) for c in range(8, 54, 4)}
    worst = max(abs(each.kg_m3 / spirit(10, c) - 1) for c, each in found.items())
    assert 0.0015 < worst < found[32].uncertainty
    assert "add rows at another concentration" in said


def test_a_quadratic_alone_counts_its_fallbacks_error_only_on_the_fallback():
    fluid, _ = trained(
        "T (C),Density (g/L)", [(t, saturated("Ammonia", t)) for t in range(0, 51, 10)]
    )
    errors = fluid.definition.uncertainty
    assert errors.fallback > 2 * errors.fit
    assert fluid.density(20, None).uncertainty == pytest.approx(np.hypot(0.001, errors.fit))
    assert fluid.density(-5, None).uncertainty == pytest.approx(np.hypot(0.001, errors.fallback))


def test_a_table_may_vary_pressure_and_concentration_both():
    def truth(t, bar, percent):
        return brine(t, percent) * (1 + 4e-5 * bar)

    grid = [(t, p, c) for t in range(0, 41, 10) for p in (1, 30, 60) for c in (5, 10, 15, 20)]
    fluid, _ = trained("T (C),P (bara),NaCl (wt%),Density (g/L)", [(*x, truth(*x)) for x in grid])
    expected = pytest.approx(truth(25, 45, 12), rel=100e-6)
    assert fluid.density(25, 45, 0.12)[:3:2] == (expected, Reason.GOOD)


def test_one_strength_gives_a_model_that_needs_no_concentration():
    rows = [(t, 15, brine(t, 15)) for t in range(0, 41, 8)]
    assert not trained("T (C),Concentration,Density (g/L)", rows)[0].takes_concentration


@pytest.mark.parametrize("kelvins_apart", [0, 1.5])
def test_two_liquids_are_refused_by_the_column_that_tells_them_apart(kelvins_apart):
    tanks = [("T1", 0, 15), ("T2", kelvins_apart, 15.4)]
    rows = [(t + dt, tank, brine(t + dt, c)) for tank, dt, c in tanks for t in range(0, 37, 4)]
    message = refusal("No.,T (C),Tank,Density (g/L)", [(n, *row) for n, row in enumerate(rows)])
    assert re.search(r'lab.csv:12: .*line 2 .*"Tank" \("T1" and "T2"\)', message)


def test_strengths_that_never_repeat_are_not_averaged_either():
    strengths = np.random.default_rng(1).uniform(14, 16, 30)
    rows = [(t, c / 100, brine(t, c)) for t, c in enumerate(strengths)]
    assert 'They differ under "w"' in refusal("T (C),w,Density (g/L)", rows)
    unnamed = "T (C),Density (g/L)", [row[::2] for row in rows]
    assert "scatter by about" in refusal(*unnamed)
    assert trained(*unnamed, "--uncertainty", "1 %")[0].density(20, None).uncertainty > 0.01


def test_a_property_that_bends_with_the_density_is_no_second_liquid():
    rows = [(t, saturated("CO2", t), saturated("CO2", t, "C")) for t in range(-50, 31, 2)]
    assert (
        trained("T (C),Density (g/L),Cp (J/kg K)", rows)[0].density(0, None).reason is Reason.GOOD
    )


def test_a_densitys_heading_may_name_the_strength():
    rows = [(t, brine(t, 15)) for t in range(0, 41, 8)]
    assert not trained("T (C),Density of 15 wt% brine (kg/m3)", rows)[0].takes_concentration


def test_repeats_are_averaged_only_within_the_stated_uncertainty():
    rows = [(t, brine(t, 15) + step) for t in range(0, 41, 4) for step in (-1, 1)]
    assert "No other column differs" in refusal("T (C),Density (g/L)", rows)
    fluid, _ = trained("T (C),Density (g/L)", rows, "--uncertainty", "0.3 %")
    assert fluid.density(20, None).kg_m3 == pytest.approx(brine(20, 15), rel=50e-6)
    assert fluid.density(20, None).uncertainty == pytest.approx(np.hypot(0.003, 0.0009), rel=0.02)


def test_every_kind_of_problem_is_named_in_one_run():
    rows = [[t, saturated("Ammonia", t), "A"] for t in range(-20, 31)]
    rows[3][1], rows[9][1], rows[20][1] = "n/a", 4.2, rows[20][1] + 9
    rows.append([25, rows[45][1] + 4, "B"])
    found = re.findall(r"lab.csv:(\d+): (.*)", refusal("T (C),Density (g/L),Lot", rows))
    causes = {"5": "not a number", "11": "is a gas", "22": "typo", "53": '"Lot"'}
    assert [line for line, text in found if causes[line] in text] == list(causes)


def test_a_webbook_table_of_saturation_trains_in_its_default_units():
    header = "Temperature (K)\tPressure (MPa)\tDensity (l, mol/l)\tVolume (l, l/mol)\t"
    header += "Density (v, mol/l)\tVolume (v, l/mol)\tCp (v, J/mol*K)"
    rows = []
    for t in range(-40, 96, 5):
        liquid, vapour = (saturated("Propane", t, "Dmolar", q) / 1000 for q in (0, 1))
        mpa = saturated("Propane", t, "P") / 1e6
        rows.append((t + 273.15, mpa, liquid, 1 / liquid, vapour, 1 / vapour, "undefined"))
    assert "--liquid" in run(header, rows, delimiter="\t").stderr
    fluid, _ = trained(header, rows, "--liquid", "propane", delimiter="\t")
    assert fluid.density(22, None).kg_m3 == pytest.approx(saturated("Propane", 22), rel=500e-6)
    assert fluid.vapour_pressure(22) == pytest.approx(saturated("Propane", 22, "P") / 1e5, 1e-4)


def test_webbook_isobars_train_on_their_liquid_rows_at_absolute_pressures():
    header = "Temperature (C)\tPressure (bar)\tDensity (kg/m3)\tJoule-Thomson (K/bar)\tPhase"
    rows = []
    for bar in (5, 12, 25, 40):
        for t in range(-30, 51, 8):
            phase = "liquid" if bar * 1e5 > saturated("Ammonia", t, "P") else "vapor"
            rows.append((t, bar, compressed("Ammonia", t, bar), 0.01, phase))
        rows.append([header])
    fluid, said = trained(header, rows, delimiter="\t")
    assert "Left out 9 rows that are not liquid" in said
    assert fluid.density(15, 30).kg_m3 == pytest.approx(compressed("Ammonia", 15, 30), rel=100e-6)
    assert fluid.density(50, 5).reason is not Reason.GOOD


def test_specific_volumes_give_densities():
    rows = [(t, *(1 / saturated("Ammonia", t, "D", q) for q in (0, 1))) for t in range(0, 51, 5)]
    header = "T (°C),Specific Volume Vapor (m^3/kg),Specific Volume Liquid (m^3/kg)"
    fluid, _ = trained(header, [(t, vapour, liquid) for t, liquid, vapour in rows])
    assert fluid.density(22, None).kg_m3 == pytest.approx(saturated("Ammonia", 22), rel=200e-6)


@pytest.mark.parametrize(("coldest", "step"), [(-50, 2), (-50, 5), (-50, 10), (0, 1)])
def test_the_range_ends_before_a_critical_point_spoils_the_fit(coldest, step):
    temperatures = [*range(coldest, 31, step), 30.97]
    fluid, said = trained("T (C),Density (g/L)", [(t, saturated("CO2", t)) for t in temperatures])
    assert "The model ends before them" in said
    assert fluid.density(coldest + 20, None).reason is Reason.GOOD
    for t in np.linspace(coldest, 30.97, 300):
        if kg_m3 := fluid.density(t, None).kg_m3:
            assert kg_m3 == pytest.approx(saturated("CO2", t), rel=0.0012)


def test_the_range_ends_where_a_concentration_bends_too_sharply():
    def acid(t, percent):
        return 1500 - t + 3 * percent - 12 * max(0, percent - 96)

    rows = [(t, c, acid(t, c)) for t in (0, 15, 30, 45) for c in (*range(50, 97, 4), 98, 100)]
    fluid, _ = trained("T (C),Acid (wt%),Density (g/L)", rows)
    for percent in np.arange(50, 100.1, 0.5):
        found = fluid.density(20, None, percent / 100)
        if found.reason is Reason.GOOD or percent < 85:
            assert found.kg_m3 == pytest.approx(acid(20, percent), rel=0.0012)
        elif found.kg_m3:
            assert found.kg_m3 == pytest.approx(acid(20, percent), rel=0.006)


@pytest.mark.parametrize(("fluid", "count"), [("Methanol", 4), ("Water", 6), ("Ammonia", 9)])
def test_a_datasheet_gives_a_quadratic_whose_stated_error_holds(fluid, count):
    rows = [(t, saturated(fluid, t)) for t in np.linspace(5, 60, count)]
    model, said = trained("Temp (°C),Density (kg/m3)", rows)
    stated = int(re.search(r"quadratic alone. Its largest error is (\d+) ppm", said)[1])
    found = [(model.density(t, None), saturated(fluid, t)) for t in range(5, 61)]
    assert {density[1:3] for density, _ in found} == {(DensityMethod.QUADRATIC, Reason.GOOD)}
    largest = max(abs(density.kg_m3 / true - 1) for density, true in found) * 1e6
    assert largest <= stated + 1 < 5 * largest
