"""The shipped files against their sources."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gateway.core.reasons import Reason
from gateway.core.values import DensityMethod
from gateway.density.load import SHIPPED_MODELS, load_fluid
from gateway.density.modelfile import read_model_file
from gateway.shipped import shipped
from tests.support.coolprop import props_si

PURE = [name for name in SHIPPED_MODELS if name != "aqueous-ammonia"]


def in_coolprop(fluid):
    return fluid.definition.fluid.upper()


def liquid_range(fluid):
    """Water's starts at 0 °C, just below its triple point."""
    low, high = fluid.temperature_range
    return low + 0.02, high


def load(name, **settings):
    return load_fluid(name, Path(), **settings)


def coolprop_points(fluid, temperatures, highest):
    """Yield °C, bar or None, and CoolProp's density: each temperature saturated and compressed."""
    kelvins = temperatures + 273.15
    vapour = props_si("P", "T", kelvins, "Q", 0, fluid) / 1e5
    pressures = np.random.default_rng(2).uniform(vapour * 1.0001, highest)
    saturated = props_si("D", "T", kelvins, "Q", 0, fluid)
    compressed = props_si("D", "T", kelvins, "P", pressures * 1e5, fluid)
    yield from zip(temperatures, [None] * len(kelvins), saturated, strict=True)
    yield from zip(temperatures, pressures, compressed, strict=True)


def test_every_file_is_named_can_be_rebuilt_and_passes_its_check_points():
    files = list(shipped("models").glob("*.json"))
    assert sorted(file.stem for file in files) == sorted(SHIPPED_MODELS)
    makefile = (Path(__file__).parents[2] / "Makefile").read_text()
    for file in files:
        assert read_model_file(file).model.svr
        assert f"--output models/{file.name}" in makefile


@pytest.mark.parametrize(
    ("name", "temperatures", "highest", "ppm"),
    [
        ("ammonia", (-50, 65), 250, 5),
        ("ammonia", (-50, 65), 40, 5),
        ("water", (1, 180), 160, 20),
        ("methanol", (-20, 80), 40, 20),
        ("propane", (-45, 60), 40, 20),
        ("carbon-dioxide", (-50, 10), 100, 20),
        ("ethylene", (-104, -10), 60, 20),
    ],
)
def test_is_close_to_coolprop_at_unseen_points(name, temperatures, highest, ppm):
    fluid = load(name)
    unseen = np.append(np.random.default_rng(7).uniform(*temperatures, 1000), temperatures)
    for t, p, expected in coolprop_points(in_coolprop(fluid), unseen, highest):
        found = fluid.density(t, p)
        assert found[1:4] == (DensityMethod.SVR, Reason.GOOD, "")
        assert abs(found.kg_m3 / expected - 1) < ppm * 1e-6, (t, p)


@pytest.mark.parametrize("name", [name for name in PURE if name != "ammonia-lin2015"])
def test_the_fallback_stays_within_its_uncertainty_and_the_declared_range(name):
    fluid = load(name)
    low, high = fluid.density_range
    temperatures = np.repeat(np.linspace(*liquid_range(fluid), 60), 10)
    for t, p, expected in coolprop_points(
        in_coolprop(fluid), temperatures, fluid.definition.fallback.pressure[1]
    ):
        found = fluid.density(t, p)
        assert abs(found.kg_m3 / expected - 1) < min(0.005, found.uncertainty), (
            t,
            p,
        )
        assert low < found.kg_m3 < high


@pytest.mark.parametrize("name", PURE)
def test_the_vapour_pressure_follows_coolprop(name):
    fluid = load(name)
    for t in np.linspace(*liquid_range(fluid), 23):
        expected = props_si("P", "T", t + 273.15, "Q", 0, in_coolprop(fluid)) / 1e5
        assert fluid.vapour_pressure(t) == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize(("name", "critical"), [("ammonia", 132.4), ("ethylene", 9.2)])
def test_no_density_is_given_near_or_past_the_critical_point(name, critical):
    for t in (critical - 10, critical, critical + 30):
        assert load(name).density(t, 55).kg_m3 is None


def test_lin2015_meets_every_row_of_the_papers_table():
    fluid = load("ammonia-lin2015")
    table = np.loadtxt(shipped("models") / "ammonia-lin2015.csv", delimiter=",", skiprows=1)
    assert [fluid.density(t, None).kg_m3 for t in table[:, 0]] == pytest.approx(
        table[:, 1], rel=2.5e-6
    )


@pytest.mark.parametrize("t", [-50, -33, -21, 31, 40, 60])
def test_lin2015_falls_back_on_equation_14_itself(t):
    found = load("ammonia-lin2015").density(t, None)
    expected = 631.684 * (1 - 0.2209e-2 * (t - 5) - 3.9741e-6 * (t - 5) ** 2)
    assert found.kg_m3 == pytest.approx(expected, rel=1e-12)
    assert (found.method, found.reason) == (DensityMethod.QUADRATIC, Reason.OUTSIDE_SVR_RANGE)


@pytest.mark.parametrize(
    ("t", "at_02", "at_05"),
    [(-33, 1099, 2749), (0, 1290, 3226), (20, 1443, 3606), (40, 1655, 4134)],
)
def test_water_follows_the_mixture_model_of_tillner_roth_and_friend(t, at_02, at_05):
    pure = load("ammonia").density(t, 20).kg_m3
    for water, ppm in ((0.002, at_02), (0.005, at_05)):
        wet = load("ammonia", water_content=water).density(t, 20).kg_m3
        assert (wet / pure - 1) * 1e6 == pytest.approx(ppm, abs=15)


@pytest.mark.parametrize(
    ("t", "p", "ppm"),
    [
        (-33, 160, 2728),
        (20, 160, 3457),
        (40, 250, 3699),
        (60, 40, 4866),
        (60, 250, 4106),
        (70, 300, 4208),
    ],
)
def test_water_adds_less_at_a_high_pressure(t, p, ppm):
    """The figures are for 0.5 %, from the same model as the teqp library computes it."""
    wet, pure = (load("ammonia", water_content=water).density(t, p).kg_m3 for water in (0.005, 0))
    assert (wet / pure - 1) * 1e6 == pytest.approx(ppm, abs=30)


@pytest.mark.parametrize(("share", "handbook"), [(0.1, 957.5), (0.2, 922.8), (0.3, 892.0)])
def test_aqueous_ammonia_meets_the_handbook_at_20_degrees(share, handbook):
    found = load("aqueous-ammonia").density(20, None, share)
    assert found[:3:2] == (pytest.approx(handbook, rel=200e-6), Reason.GOOD)


def test_aqueous_ammonia_is_close_to_coolprop_at_unseen_points():
    fluid = load("aqueous-ammonia")
    for t, c in np.random.default_rng(7).uniform((-20, 0), (30, 0.3), (500, 2)):
        solution = f"INCOMP::MAM[{c:.9f}]"
        if t + 273.15 > props_si("T_freeze", solution):
            expected = props_si("D", "T", t + 273.15, "P", 1e5, solution)
            assert fluid.density(t, 1, c).kg_m3 == pytest.approx(expected, rel=50e-6)


@pytest.mark.parametrize(
    ("t", "bara", "share", "ppm"),
    [(20, 99, 0, 4450), (20, 99, 0.1, 4020), (20, 99, 0.25, 3810), (0, 61, 0.2, 2356)],
)
def test_pressure_compresses_aqueous_ammonia(t, bara, share, ppm):
    """The figures are from Tillner-Roth and Friend's model, as the teqp library computes it."""
    low, high = (load("aqueous-ammonia").density(t, p, share) for p in (1, bara))
    assert (high.kg_m3 / low.kg_m3 - 1) * 1e6 == pytest.approx(ppm, abs=170)
    assert high.reason is Reason.GOOD


@pytest.mark.parametrize(
    ("name", "good", "some_density"),
    [
        ("ammonia", (-50, 60, 40), (-60, 70, 60)),
        ("ethylene", (-104, -10, 60), (-109, -9.3, 69)),
        ("ammonia-lin2015", (-20, 30, 1000), (-50, 60, 1000)),
    ],
)
def test_no_state_has_lost_what_it_had_in_the_first_release(name, good, some_density):
    fluid = load(name)
    for (*ends, highest), reasons in (
        (good, {Reason.GOOD}),
        (some_density, {Reason.GOOD, Reason.OUTSIDE_SVR_RANGE}),
    ):
        assert {fluid.density(t, p).reason for t in ends for p in (None, highest)} <= reasons


def test_a_density_needs_none_of_the_training_libraries():
    script = (
        "import sys, pathlib; from gateway.density.load import load_fluid;"
        "load_fluid('ammonia', pathlib.Path()).density(20, None);"
        "print({'sklearn', 'scipy', 'CoolProp', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
