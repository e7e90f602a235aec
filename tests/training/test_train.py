import numpy as np
import pytest

from gateway.core.errors import InputError
from gateway.core.reasons import Reason
from gateway.density.formulas import quadratic_formula
from gateway.density.model import Model
from gateway.training.errors import Errors
from gateway.training.fit import ResidualSvr
from gateway.training.pso import Swarm
from gateway.training.study import Liquid, fallback_reach
from gateway.training.table import table_study
from gateway.training.train import Recipe, build_model
from gateway.training.verdict import refuse_useless, verdict
from tests.support.coolprop import props_si

BRIEF = Swarm("w2", 4, 3)


def study_of(rows, seed=1):
    reach = fallback_reach((rows[:, 0].min(), rows[:, 0].max()), None)
    return table_study("test", rows, Liquid("", reach), seed)


def trained(rows, swarm=BRIEF, seed=1):
    return build_model(study_of(rows, seed), Recipe(swarm, seed))


@pytest.fixture(scope="module")
def compressed():
    """Ammonia at several pressures, with no rows where it would boil."""
    conditions = [
        (t, p)
        for t in range(-30, 51, 10)
        for p in (3, 6, 12, 18, 25, 40)
        if p * 1e5 > props_si("P", "T", t + 273.15, "Q", 0, "Ammonia")
    ]
    return np.array(
        [(t, p, 0, props_si("D", "T", t + 273.15, "P", p * 1e5, "Ammonia")) for t, p in conditions]
    )


def test_fifty_rows_of_a_smooth_liquid_reach_15_ppm(saturated):
    outcome = trained(saturated("Methanol", -20, 78).round(3), Swarm("w2", 6, 6))
    assert Errors.of(outcome.file.model, saturated("Methanol", -20, 78, 333)).largest < 15
    assert outcome.quadratic_errors.largest > 100


@pytest.mark.parametrize(("low", "high"), [(-20, 30), (-50, 60)])
def test_scatter_is_smoothed_rather_than_learnt(saturated, low, high):
    outcome = trained(saturated("Ammonia", low, high, scatter_ppm=300), Swarm("w2", 12, 8))
    assert Errors.of(outcome.file.model, saturated("Ammonia", low, high, 333)).rms < 200


def test_an_svr_that_adds_nothing_is_left_out_and_the_verdict_says_so(saturated):
    outcome = trained(saturated("Ammonia", 0, 20, scatter_ppm=500))
    assert outcome.file.model.svr is None
    assert "the model is the quadratic alone" in verdict(outcome, "lab")


def test_a_model_that_is_worse_than_its_quadratic_comes_with_a_warning(saturated):
    study = study_of(saturated("Ammonia", -20, 30))
    outcome = build_model(study, Recipe(BRIEF, 1))
    assert "worse" not in verdict(outcome, "lab")
    on_the_quadratic = [
        (t, 0, 0, quadratic_formula(outcome.fit.quadratic)(t, 0, 0)) for t in study.held_out[:, 0]
    ]
    outcome = build_model(study._replace(held_out=np.array(on_the_quadratic)), Recipe(BRIEF, 1))
    assert "worse than its quadratic" in verdict(outcome, "lab")


def test_a_model_too_poor_to_meter_with_is_refused(saturated):
    with pytest.raises(InputError, match="not written"):
        refuse_useless(trained(saturated("Ammonia", -20, 30, scatter_ppm=30_000)))


def test_a_straight_line_needs_no_svr_and_is_not_followed_down_to_nothing():
    rows = np.array([(t, 0, 0, 800.0 - t) for t in range(10)])
    study = table_study("test", rows, Liquid("", (-100, 900)), seed=1)
    model = build_model(study, Recipe(BRIEF, 1)).file.model
    assert model.svr is None
    assert model.fallback.temperature[1] < 750


def test_the_seed_decides_the_model_and_the_order_of_rows_does_not(saturated):
    rows = saturated("Ammonia", -20, 30, 20)
    first = trained(rows).file
    assert trained(np.random.default_rng(0).permutation(rows)).file.text() == first.text()
    assert trained(rows, seed=2).file.model != first.model


@pytest.mark.parametrize("count", [10, 50, 2000])
def test_held_out_rows_are_seen_by_neither_the_fit_nor_the_search(saturated, count):
    study = study_of(np.tile(saturated("Ammonia", -20, 30, count), (2, 1)))
    seen = np.vstack([study.fitted, *(rows for fold in study.folds for rows in fold)])
    assert len(study.held_out) >= count / 6
    assert not set(study.held_out[:, 0]) & set(seen[:, 0])
    for fitted, scored in study.folds:
        assert {-20, 30} <= set(fitted[:, 0])
        assert not set(fitted[:, 0]) & set(scored[:, 0])


def test_the_daemon_and_scikit_learn_agree(compressed):
    study = study_of(compressed)
    outcome = build_model(study, Recipe(BRIEF, 1))
    theirs = ResidualSvr(study.fitted, outcome.fit.quadratic, outcome.fit.settings)
    ours = Model(outcome.file.model.model_copy(update={"svr": theirs.export()}))
    points = np.random.default_rng(0).uniform((-30, 3, 0), (50, 40, 0), (200, 3))
    found = [ours.density(t, p).kg_m3 for t, p, _ in points]
    assert found == pytest.approx(theirs.predict(points), rel=1e-11)


def test_a_corner_without_rows_is_not_good(compressed):
    model = Model(trained(compressed, Swarm("w2", 6, 6)).file.model)
    expected = props_si("D", "T", 288.15, "P", 30e5, "Ammonia")
    assert model.density(15, 30)[:3:2] == (pytest.approx(expected, rel=100e-6), Reason.GOOD)
    assert model.density(50, 4).reason is Reason.OUTSIDE_SVR_RANGE


def test_the_fallback_never_heads_for_a_critical_point(saturated):
    assert trained(saturated("Ethylene", -104, 5)).file.model.fallback.temperature[1] == 5
    assert trained(saturated("Ammonia", -20, 30)).file.model.fallback.temperature == (-30, 40)
