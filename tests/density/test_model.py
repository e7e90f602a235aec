import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.reasons import Quality, Reason
from gateway.core.values import DensityMethod
from gateway.density.load import SHIPPED_MODELS, load_fluid

FLUIDS = {name: load_fluid(name, Path()) for name in SHIPPED_MODELS}
AMMONIA = FLUIDS["ammonia"]
GOOD = DensityMethod.SVR, Reason.GOOD
FALLBACK = DensityMethod.QUADRATIC, Reason.OUTSIDE_SVR_RANGE
BAD = DensityMethod.NONE, Reason.BEYOND_DENSITY_RANGE


@pytest.mark.parametrize(
    ("t", "p", "expected"),
    [
        *((t, p, GOOD) for t, p in [(-50, None), (65, None), (-50, 250), (65, 250)]),
        *((t, p, FALLBACK) for t, p in [(-60, None), (70, None), (20, 250.1), (70, 300)]),
        *((t, None, BAD) for t in (-60.1, 70.1, -273.15, math.nan, math.inf)),
        *((20, p, BAD) for p in (400, 0, -1, math.nan, math.inf)),
    ],
)
def test_chooses_the_svr_then_the_quadratic_then_nothing(t, p, expected):
    assert AMMONIA.density(t, p)[1:3] == expected


@pytest.mark.parametrize(
    ("name", "edge", "beyond"),
    [
        ("ammonia", (65, None), (65 + 1e-7, None)),
        ("ammonia", (-50, 10), (-50 - 1e-7, 10)),
        ("ammonia", (20, 250), (20, 250 + 1e-7)),
        ("ammonia-lin2015", (30, None), (30 + 1e-7, None)),
        ("aqueous-ammonia", (20, None, 0.3), (20, None, 0.3 + 1e-9)),
        ("ethylene", (-104, 5), (-104 - 1e-7, 5)),
    ],
)
def test_the_fallback_starts_without_a_step(name, edge, beyond):
    inside, outside = FLUIDS[name].density(*edge), FLUIDS[name].density(*beyond)
    assert (inside[1:3], outside[1:3]) == (GOOD, FALLBACK)
    assert outside.kg_m3 == pytest.approx(inside.kg_m3, rel=1e-8)


@pytest.mark.parametrize("name", ["ammonia", "ammonia-lin2015"])
@pytest.mark.parametrize("p", [8.5, 1.013])
def test_below_the_vapour_pressure_the_saturated_density_is_uncertain(name, p):
    found = FLUIDS[name].density(20, p)
    assert found.reason is Reason.BELOW_VAPOUR_PRESSURE
    assert found.kg_m3 == FLUIDS[name].density(20, None).kg_m3


def test_a_line_at_its_rounded_vapour_pressure_is_good():
    assert AMMONIA.density(20, 8.569).reason is Reason.GOOD


def test_details_do_not_change_with_the_reading():
    for first, second in [((66, None), (67, None)), ((80, 9), (90, 9)), ((20, 3), (21, 4))]:
        assert AMMONIA.density(*first).detail == AMMONIA.density(*second).detail != ""


@given(
    st.sampled_from(SHIPPED_MODELS),
    st.floats() | st.floats(-120, 80),
    st.none() | st.floats() | st.floats(0, 400),
    st.none() | st.floats() | st.floats(0, 0.4),
)
def test_any_input_gives_a_bounded_number_or_is_bad(name, t, p, c):
    found = FLUIDS[name].density(t, p, c)
    low, high = FLUIDS[name].density_range
    assert found.kg_m3 is None if found.reason.quality is Quality.BAD else low < found.kg_m3 < high
    assert bool(found.detail) == (found.reason is not Reason.GOOD)


@pytest.mark.parametrize(
    ("t", "c", "expected"),
    [
        *((t, c, GOOD) for t, c in [(1, 0), (30, 0), (-20, 0.25), (30, 0.3)]),
        *((t, c, FALLBACK) for t, c in [(40, 0.25), (20, 0.33), (-15, 0.02)]),
        *((20, c, BAD) for c in (None, -0.01, 0.4, 25, math.nan)),
    ],
)
def test_a_concentration_has_its_ranges_too(t, c, expected):
    assert FLUIDS["aqueous-ammonia"].density(t, None, c)[1:3] == expected


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_the_uncertainty_is_the_sources_and_grows_on_the_fallback(name):
    coldest, hottest = FLUIDS[name].temperature_range
    inside, outside = (
        FLUIDS[name].density(t, None, 0.2) for t in ((coldest + hottest) / 2, coldest)
    )
    assert inside.uncertainty == pytest.approx(0.001, rel=0.01)
    assert inside.uncertainty < outside.uncertainty < 0.0051


def test_a_remembered_density_is_that_of_the_same_model_and_temperature():
    for temperature in (10.0, 10.01, 10.0):
        for fluid in (AMMONIA, FLUIDS["propane"], FLUIDS["water"]):
            # A concentration that the model does not take keeps the answer out of the memory.
            assert fluid.density(temperature, None) == fluid.density(temperature, None, 0.0)
