import json
import math
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from gateway.core.errors import InputError
from gateway.core.reasons import Reason
from gateway.core.values import DensityMethod
from gateway.density.load import load_fluid
from gateway.density.quadratic import SiteQuadratic
from gateway.shipped import shipped

SITE = SiteQuadratic(5, 631.684, -0.2209, -3.9741, (-40, 50))
AMMONIA = (shipped("models") / "ammonia.json").read_text()


def edited(*place, by):
    content = json.loads(AMMONIA)
    parent = reduce(getitem, place[:-1], content)
    parent[place[-1]] = by(parent[place[-1]])
    return json.dumps(content)


UNUSABLE = {
    "cut short": (AMMONIA[:5000], "not JSON"),
    "empty": ("", "not JSON"),
    "too deep": ("[" * 100_000, "not JSON"),
    "too large": (" " * 2_000_001, "larger than"),
    "other JSON": ("[1]", "not a rhogate model"),
    "newer": (edited("format_version", by=lambda _: 3), "format version 3"),
    "NaN": (edited("model", "svr", "offset", by=lambda _: math.nan), "model.svr.offset"),
    "quadratic": (
        edited("model", "quadratic", "coefficients", 4, by=lambda x: x * 1.01),
        "check points",
    ),
    "vapour": (
        edited("model", "vapour_pressure", "coefficients", 0, by=lambda _: 1e300),
        "check points",
    ),
    "short list": (edited("model", "quadratic", "coefficients", by=lambda x: x[1:]), "length"),
    "short point": (edited("check_points", 0, by=lambda x: x[1:]), "check points"),
    "trained range": (edited("model", "trained", "temperature", 1, by=lambda _: 68), "check"),
    "fallback range": (edited("model", "fallback", "temperature", 1, by=lambda _: 150), "check"),
    "fallback pressure": (edited("model", "fallback", "pressure", 1, by=lambda _: 600), "check"),
}


@pytest.mark.parametrize("damage", UNUSABLE)
def test_a_damaged_file_is_refused_unless_the_sites_quadratic_stands_in(tmp_path, damage):
    text, cause = UNUSABLE[damage]
    (tmp_path / "site.json").write_text(text)
    with pytest.raises(InputError, match=f"site.json .*{cause}.*restore the file"):
        load_fluid("site.json", tmp_path)

    fluid = load_fluid("site.json", tmp_path, SITE)
    assert cause in fluid.problem
    stand_in = DensityMethod.QUADRATIC, Reason.MODEL_FILE_UNUSABLE, fluid.problem
    assert fluid.density(5, 10)[:4] == (631.684, *stand_in)
    assert fluid.density(51, None).kg_m3 is None


def test_a_missing_file_is_refused_unless_the_sites_quadratic_stands_in(tmp_path):
    with pytest.raises(InputError, match="is missing"):
        load_fluid("gone.json", tmp_path)
    fluid = load_fluid("gone.json", tmp_path, SITE, water_content=0.002)
    assert "is missing" in fluid.problem
    assert fluid.density(5, None).kg_m3 == pytest.approx(631.684 * 1.001325, rel=1e-5)


@pytest.mark.parametrize("vector", [0, 40, -1])
def test_with_only_the_svr_damaged_the_files_quadratic_stands_in(tmp_path, vector):
    text = edited("model", "svr", "support_vectors", vector, 2, by=lambda weight: weight + 0.001)
    (tmp_path / "site.json").write_text(text)
    found = load_fluid("site.json", tmp_path).density(20, None)
    assert (found.method, found.reason) == (DensityMethod.QUADRATIC, Reason.MODEL_FILE_UNUSABLE)
    assert found.kg_m3 == pytest.approx(610.387, rel=5e-3)
    assert found.uncertainty > 0.005


def test_a_copy_saved_by_notepad_is_the_same_model(tmp_path):
    (tmp_path / "copy.json").write_text(AMMONIA, encoding="utf-8-sig", newline="\r\n")
    copy, original = load_fluid("copy.json", tmp_path, SITE), load_fluid("Ammonia", tmp_path)
    assert (copy.problem, copy.fingerprint) == ("", original.fingerprint)


def test_the_fingerprint_changes_whenever_a_result_could(tmp_path):
    fluids = [
        load_fluid("ammonia", tmp_path),
        load_fluid("ammonia", tmp_path, water_content=0.002),
        load_fluid(None, tmp_path, SITE),
        load_fluid(None, tmp_path, replace(SITE, mu2=-4)),
        load_fluid("gone.json", tmp_path, SITE),
    ]
    assert len({fluid.fingerprint for fluid in fluids}) == len(fluids)


@pytest.mark.parametrize("name", ["amonia", "etylene", "watre", "CO2", "aqueous ammonia"])
def test_a_mistyped_name_is_an_error_even_with_a_quadratic(tmp_path, name):
    with pytest.raises(InputError, match="Did you mean"):
        load_fluid(name, tmp_path, SITE)


@pytest.mark.parametrize("name", ["ethanol", "propanol", "propene", "ethane", "ammonium", "urea"])
def test_another_substance_is_never_suggested(tmp_path, name):
    with pytest.raises(InputError, match=f'"{name}". Use '):
        load_fluid(name, tmp_path)


def test_a_file_of_format_1_gives_what_the_first_release_gave():
    fluid = load_fluid("format-1.json", Path(__file__).parent / "kept_models")
    for (t, p), kg_m3 in {
        (-33, None): 681.246654316,
        (20, 17): 611.142314749,
        (20, 5): 610.387098413,
        (70, 60): 532.531286934,
    }.items():
        assert fluid.density(t, p).kg_m3 == pytest.approx(kg_m3, rel=1e-10)
    assert (fluid.problem, fluid.fingerprint) == ("", "5efb6e4db18918b5")
    assert fluid.density(20, 17).uncertainty == pytest.approx(0.001)
    assert fluid.density(70, 60).uncertainty == pytest.approx(0.0051, rel=1e-3)


def test_a_file_of_format_2_gives_what_the_second_release_gave():
    fluid = load_fluid("format-2.json", Path(__file__).parent / "kept_models")
    for conditions, (kg_m3, method, uncertainty) in {
        (20, None, 0.1): (957.486056957, DensityMethod.SVR, 0.001000164),
        (20, None, 0.3): (891.857330839, DensityMethod.SVR, 0.001000164),
        (-5, 40, 0.245): (922.717652327, DensityMethod.SVR, 0.001000164),
        (35, 120, 0.33): (876.792828544, DensityMethod.QUADRATIC, 0.003521278),
    }.items():
        found = fluid.density(*conditions)
        assert (found.kg_m3, found.method) == (pytest.approx(kg_m3, rel=1e-10), method)
        assert found.uncertainty == pytest.approx(uncertainty)
    assert (fluid.temperature_range, fluid.highest_pressure) == ((-30, 40), 150)
    assert fluid.concentration_range == pytest.approx((0, 0.36))
    assert (fluid.problem, fluid.fingerprint) == ("", "2dabf36b3f209438")


@pytest.mark.parametrize("name", ["", "x" * 5000 + ".json", "a\0.json", "."])
def test_a_name_that_no_file_can_have_gets_a_message(tmp_path, name):
    with pytest.raises(InputError):
        load_fluid(name, tmp_path)


def test_the_sites_quadratic_alone_is_good_only_inside_its_range(tmp_path):
    fluid = load_fluid(None, tmp_path, SITE)
    assert fluid.density(30, None)[:4] == (
        pytest.approx(595.230),
        DensityMethod.QUADRATIC,
        Reason.GOOD,
        "",
    )
    assert fluid.density(-40.1, None).reason is Reason.BEYOND_DENSITY_RANGE
    assert (fluid.takes_pressure, fluid.vapour_pressure(20)) == (False, None)


@pytest.mark.parametrize(
    ("model", "water", "cause"),
    [
        ("ethylene", 0.002, "ammonia only"),
        (None, 0.002, "ammonia only"),
        ("ammonia", 0.0051, "outside 0 to 0.5 %"),
        ("ammonia", -0.001, "outside 0 to 0.5 %"),
    ],
)
def test_water_is_refused_where_its_correction_does_not_hold(tmp_path, model, water, cause):
    with pytest.raises(InputError, match=cause):
        load_fluid(model, tmp_path, SITE, water)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"density": 0.631684}, "no liquid has"),
        ({"mu1": -22.09}, "no liquid has"),
        ({"mu1": -0.002209, "mu2": -3.9741e-6}, "too flat"),
        ({"mu1": -0.002209, "valid": (0, 10)}, "too flat"),
        ({"mu2": -3.9741e-6}, "too flat"),
        ({"mu1": 0.2209}, "signs of mu1"),
        ({"mu2": math.nan}, "not a number"),
        ({"valid": (50, -40)}, "must rise"),
    ],
)
def test_a_quadratic_that_describes_no_liquid_is_refused(mistake, cause):
    with pytest.raises(InputError, match=cause):
        replace(SITE, **mistake)


def test_a_quadratic_may_follow_water_through_its_densest_point():
    assert SiteQuadratic(4, 999.975, 0, -7, (0, 20)).density_at(20) == pytest.approx(998.2, abs=0.1)
    assert SiteQuadratic(10, 999.7, -0.0088, -6, (0, 20)).density_at(20) == pytest.approx(
        998.2, abs=0.1
    )
