"""Orifice plates, Coriolis meters, and densities that are measured or fixed."""

import pytest

from gateway.core.owners import meter_owner
from gateway.core.reasons import Health, Reason
from gateway.core.totals.spans import SpanKind
from gateway.core.values import DensityMethod
from tests.support.lines import DESIGN, Line

BROKEN = Reason.SENSOR_FAILURE
AMMONIA = "temperature: TT.t", "density_model: ammonia"
AT_20 = 610.39
ORIFICE = "dp: FT.dp", DESIGN
CORIOLIS = "mass_flow: FT.mass", "max_flow: 50 t/h"
VOLUME = "volume_flow: FT.flow", "max_flow: 50 m3/h"


@pytest.mark.parametrize(
    ("mbar", "more", "mass_flow", "reason"),
    [
        (250, [], 36_000, Reason.GOOD),
        (62.5, [], 18_000, Reason.GOOD),
        (1.2, [], 0, Reason.GOOD),
        (-1.2, [], 0, Reason.GOOD),
        (2.5, [], 3600, Reason.GOOD),
        (-2.5, [], -3600, Reason.NEGATIVE_DP),
        (2.5, ["low_flow_cutoff: 3 mbar"], 0, Reason.GOOD),
        (2.5, ["low_flow_cutoff: 3.5 m3/h"], 3600, Reason.GOOD),
        (2.5, ["low_flow_cutoff: 3.7 t/h"], 0, Reason.GOOD),
        (360, [], 43_200, Reason.ABOVE_MAX_FLOW),
        (360, ["max_flow: 45 m3/h"], 43_200, Reason.GOOD),
        (1001, [], None, Reason.FLOW_IMPLAUSIBLE),
        (62.5, ["meter_factor: {0 t/h: 1, 36 t/h: 1.02}"], 18_180, Reason.GOOD),
        (
            62.5,
            [
                "temperature: 120 degC",
                "body_expansion: {coefficient: 1e-5 /K, calibrated_at: 20 C}",
            ],
            18_036,
            Reason.GOOD,
        ),
    ],
)
def test_an_orifice_plate(tmp_path, mbar, more, mass_flow, reason):
    line = Line(tmp_path, *ORIFICE, "density: 1000 kg/m3", *more)
    line.poll(FT_dp=mbar / 1000)
    assert (line.meter.mass_flow.number, line.quality) == (pytest.approx(mass_flow), reason)


def test_a_design_flow_may_be_a_volume_flow(tmp_path):
    design = "design: {dp: 25 kPa, flow: 50 m3/h, density: 0.64 g/cm3}"
    line = Line(tmp_path, "dp: FT.dp", design, "density: 1000 kg/m3")
    line.poll(FT_dp=0.25)
    assert (line.meter.mass_flow.number, line.meter.volume_flow.number) == pytest.approx((40e3, 40))


def test_an_orifice_plate_with_no_density_is_bad_and_gets_its_mass_later(tmp_path):
    line = Line(tmp_path, *ORIFICE, "density: FT.rho")
    line.run(11, FT_dp=0.25, FT_rho=810)
    line.run(60, FT_dp=0.25, FT_rho=BROKEN)
    assert line.quality is line.meter.volume_flow.reason is BROKEN
    line.run(30, FT_dp=0.25, FT_rho=810)
    assert line.totals[:2] == pytest.approx((900, 900 / 810))
    assert line.totals.uncertain_mass == pytest.approx(549)


def test_a_coriolis_meter_counts_its_mass_without_a_density(tmp_path):
    line = Line(tmp_path, *CORIOLIS, *AMMONIA)
    line.run(11, FT_mass=36_000, TT_t=20)
    assert not line.current(SpanKind.HOUR).doubt
    line.run(90, FT_mass=36_000, TT_t=BROKEN)
    meter, hour = line.meter, line.current(SpanKind.HOUR)
    assert (meter.mass_flow.number, line.quality) == (36_000, Reason.GOOD)
    assert (meter.volume_flow.reason, meter.health) == (BROKEN, Health.MAINTENANCE_REQUIRED)
    assert line.totals[:2] == pytest.approx((1000, 1000 / AT_20), rel=1e-5)
    assert (line.totals.uncertain_mass, line.gaps) == (0, [])
    assert "the volume is an estimate" in hour.doubt
    assert hour.temperature == pytest.approx(20)


def test_a_coriolis_meter_is_uncertain_while_its_density_shows_bubbles(tmp_path):
    line = Line(tmp_path, *CORIOLIS, *AMMONIA, "density: FT.rho")
    line.run(11, FT_mass=36_000, FT_rho=600, TT_t=20)
    assert (line.quality, line.totals.uncertain_mass) == (Reason.GOOD, 0)
    line.run(20, FT_mass=36_000, FT_rho=520, TT_t=20)
    assert (line.meter.mass_flow.number, line.quality) == (36_000, Reason.DENSITY_DEVIATES)
    assert (line.totals.mass, line.totals.uncertain_mass) == pytest.approx((300, 200))
    line.poll(FT_mass=36_000, FT_rho=600, TT_t=20)
    assert line.quality is Reason.GOOD


def test_bubbles_make_a_coriolis_meter_uncertain_though_its_density_is_in_doubt_too(tmp_path):
    line = Line(tmp_path, *CORIOLIS, *AMMONIA, "density: [FT.rho, FB.rho]")
    line.run(10, FT_mass=20_000, FT_rho=450, FB_rho=470, TT_t=20)
    assert line.quality is Reason.DENSITY_DEVIATES
    assert "further apart" in line.meter.mass_flow.detail
    assert line.totals.uncertain_mass == line.totals.mass


def test_a_coriolis_meter_starts_with_a_dead_density(tmp_path):
    line = Line(tmp_path, *CORIOLIS, "density: FT.rho")
    line.run(11, FT_mass=36_000, FT_rho=BROKEN)
    assert line.totals.mass == pytest.approx(100)


@pytest.mark.parametrize(
    ("mass_flow", "density", "reason"),
    [
        (29_000, 600, Reason.GOOD),
        (31_000, 600, Reason.ABOVE_MAX_FLOW),
        (61_000, 600, Reason.FLOW_IMPLAUSIBLE),
        (1e30, BROKEN, Reason.FLOW_IMPLAUSIBLE),
    ],
)
def test_a_coriolis_meters_max_flow_may_be_a_volume_flow(tmp_path, mass_flow, density, reason):
    line = Line(tmp_path, "mass_flow: FT.mass", "max_flow: 50 m3/h", "density: FT.rho")
    line.poll(FT_mass=mass_flow, FT_rho=density)
    assert line.quality is reason


@pytest.mark.parametrize("kind", [VOLUME, ORIFICE, CORIOLIS])
@pytest.mark.parametrize("model", [(), AMMONIA])
def test_a_measured_density_shows_an_empty_line(tmp_path, kind, model):
    line = Line(tmp_path, *kind, *model, "density: FT.rho")
    line.run(30, FT_flow=20, FT_dp=0.1, FT_mass=9000, FT_rho=6.7, TT_t=20)
    assert line.quality is Reason.GAS_IN_LINE
    line.poll(FT_flow=20, FT_dp=0.1, FT_mass=9000, FT_rho=610, TT_t=20)
    assert (line.quality, line.totals.mass, line.totals.volume) == (Reason.GOOD, 0, 0)


@pytest.mark.parametrize("kind", [VOLUME, ORIFICE, CORIOLIS])
def test_a_float_that_stands_still_is_frozen(tmp_path, kind):
    line = Line(tmp_path, *kind, "density: 1000 kg/m3", "frozen_after: 20 s")
    line.run(22, FT_flow=20, FT_dp=0.1, FT_mass=9000)
    assert line.quality is line.meter.volume_flow.reason is Reason.FLOW_FROZEN
    assert line.totals.uncertain_mass == pytest.approx(line.totals.mass)


@pytest.mark.parametrize(
    ("measured", "temperature", "density", "reason", "deviation"),
    [
        (620, 20, 620, Reason.GOOD, 1.574),
        (650, 20, 650, Reason.DENSITY_DEVIATES, 6.489),
        (620, BROKEN, 620, Reason.GOOD, None),
        (BROKEN, 20, AT_20, Reason.DENSITY_FROM_MODEL, None),
        (-1, 20, AT_20, Reason.DENSITY_FROM_MODEL, None),
        (1e30, BROKEN, None, Reason.OUTSIDE_VALID_RANGE, None),
        (None, 20, None, Reason.WAITING, None),
    ],
)
def test_a_measured_density_beside_a_model(
    tmp_path, measured, temperature, density, reason, deviation
):
    line = Line(tmp_path, *VOLUME, *AMMONIA, "density: FT.rho")
    line.poll(FT_flow=10, FT_rho=measured, TT_t=temperature)
    assert (line.meter.density.number, line.quality) == (pytest.approx(density, abs=0.01), reason)
    assert line.tag("DensityDeviation").number == pytest.approx(
        deviation and deviation / 100, abs=2e-5
    )
    assert ("input switched" in line.events) == (reason is Reason.DENSITY_FROM_MODEL)
    assert (line.meter.health is Health.NORMAL) == (deviation == 1.574)


def test_a_measured_liquid_density_outweighs_a_pressure_that_shows_gas(tmp_path):
    line = Line(tmp_path, *VOLUME, *AMMONIA, "density: FT.rho", "pressure: TT.p")
    line.poll(FT_flow=10, FT_rho=610, TT_t=20, TT_p=2)
    assert (line.quality, line.meter.density_method) == (Reason.GOOD, DensityMethod.MEASURED)
    line.poll(FT_flow=10, FT_rho=BROKEN, TT_t=20, TT_p=2)
    assert line.quality is Reason.GAS_IN_LINE


def test_a_meter_with_no_temperature_never_shows_one(tmp_path):
    settings = *VOLUME, "density: 1090 kg/m3", "volume_counter: FT.total"
    line = Line(tmp_path, *settings)
    line.run(60, FT_flow=36, FT_total=lambda seconds: 5 + seconds / 100)
    line = Line(tmp_path, *settings, account=line.ledger.account, start=line.now.utc + 100)
    line.run(60, FT_flow=36, FT_total=lambda seconds: 6.6 + seconds / 100)
    hour = line.current(SpanKind.HOUR)
    assert (hour.amounts.mass, hour.density) == pytest.approx((2.19 * 1090, 1090))
    assert (hour.temperature, line.meter.temperature.reason.status) == (None, "BadNotConnected")
    assert (line.meter.density_method, line.meter.health) == (DensityMethod.FIXED, Health.NORMAL)


def test_a_density_at_a_fixed_temperature_has_the_time_of_its_pressure(tmp_path):
    line = Line(tmp_path, *VOLUME, "temperature: 20 C", "pressure: TT.p", "density_model: ammonia")
    line.run(5, FT_flow=10, TT_p=lambda seconds: 12 + seconds)
    assert (line.meter.density.at, line.meter.temperature.number) == (line.now, 20)


def test_pulses_beside_a_rate_recover_a_gap(tmp_path):
    settings = "volume_counter: FT.count", "k_factor: 20 pulses/L", "density: 1000 kg/m3"
    line = Line(tmp_path, *VOLUME, *settings)
    readings = {"FT_flow": 36, "FT_count": lambda seconds: 200 * seconds}
    line.run(61, **readings)
    line.wait(100)
    line.run(40, **readings)
    assert (line.totals.mass, line.quality) == (pytest.approx(2000), Reason.GOOD)


def test_every_kind_has_the_same_tags(tmp_path):
    counter = "volume_counter: FT.total", VOLUME[1]
    lines = (Line(tmp_path, *k, "density: FT.rho") for k in (VOLUME, counter, ORIFICE, CORIOLIS))
    usual = Line(tmp_path, *VOLUME, *AMMONIA)
    for line in lines:
        owner = meter_owner(line.meter, line.plant.calendar)
        assert list(owner.tags) == list(meter_owner(usual.meter, usual.plant.calendar).tags)
        scales = filter(None, map(owner.scale, owner.tags.values()))
        assert all(scale.low < scale.high for scale in scales)
