"""The quality rules, on a virtual clock."""

from pathlib import Path

import pytest

from gateway.core.field import Bus, Poll, Sample
from gateway.core.plant import Plant
from gateway.core.reasons import Health, Quality, Reason
from gateway.core.specs import InputSpec
from gateway.core.steps import BodyExpansion
from gateway.core.totals.calendar import Calendar
from gateway.core.values import DensityMethod, Instant, Value
from gateway.density.load import load_fluid
from tests.support.metering import CountingSkid, meter_spec, wired

STALE_AFTER = 4
FLOW, TEMP, PRESSURE = "FT.flow", "TT.temp", "PT.pressure"


def at(seconds):
    return Instant(seconds, 1_800_000_000 + seconds)


class Rig:
    def __init__(self, **settings):
        self.plant = Plant(Calendar(), at(0))
        self.configure(0, **settings)

    def configure(self, seconds, changed=(), model="ammonia-lin2015", **settings):
        fluid = load_fluid(model, Path())
        spec = meter_spec(fluid=fluid, **settings)
        self.plant.configure([Bus("bus", "", 1, ("FT", "TT", "PT"))], [spec], at(seconds), changed)
        self.meter = self.plant.meters["FQ"]

    def read(self, seconds, point, number, reason=Reason.GOOD):
        detail = "" if reason is Reason.GOOD else "Check the sensor."
        sample = Sample(point, Value(number, at(seconds), reason, detail))
        self.plant.accept(Poll(point[:2], at(seconds), [sample], 0.01))
        self.plant.finish_scans(at(seconds))

    def read_both(self, seconds, flow=10, temperature=20):
        self.read(seconds, FLOW, flow)
        self.read(seconds, TEMP, temperature)


def test_there_is_no_number_before_the_first_poll():
    mass_flow = Rig().meter.mass_flow
    assert (mass_flow.number, mass_flow.reason.status) == (None, "BadWaitingForInitialData")


def test_mass_flow_is_volume_flow_times_density():
    rig = Rig()
    rig.read_both(1)
    assert rig.meter.mass_flow.number == pytest.approx(6102.58, abs=0.03)
    assert rig.meter.mass_flow.reason is Reason.GOOD
    assert (rig.meter.density_method, rig.meter.health) == (DensityMethod.SVR, Health.NORMAL)


@pytest.mark.parametrize(
    ("flow", "temperature", "status"),
    [
        (50, 20, "Good"),
        (-10, 20, "Good"),
        (50.1, 20, "UncertainEngineeringUnitsExceeded"),
        (-60, 20, "UncertainEngineeringUnitsExceeded"),
        (10, 40, "UncertainEngineeringUnitsExceeded"),
        (100.1, 20, "BadOutOfRange"),
        (-1e30, 20, "BadOutOfRange"),
        (10, 61, "BadOutOfRange"),
        (60, -51, "BadOutOfRange"),
    ],
)
def test_mass_flow_takes_the_worst_quality_and_bad_has_no_number(flow, temperature, status):
    rig = Rig()
    rig.read_both(1, flow, temperature)
    assert rig.meter.mass_flow.reason.status == status
    assert (rig.meter.mass_flow.number is None) == status.startswith("Bad")
    assert bool(rig.meter.mass_flow.detail) == (status != "Good")


def test_a_failed_transmitter_spares_the_volume_flow():
    rig = Rig()
    rig.read_both(1)
    rig.read(2, TEMP, None, Reason.SENSOR_FAILURE)
    meter = rig.meter
    spoiled = {value.reason for value in (meter.temperature, meter.density, meter.mass_flow)}
    assert spoiled == {Reason.SENSOR_FAILURE}
    assert (meter.volume_flow.reason, meter.density_method) == (Reason.GOOD, DensityMethod.NONE)


def test_an_old_flow_keeps_its_timestamp_and_goes_bad_exactly_when_stale():
    rig = Rig()
    rig.read_both(1)
    rig.plant.accept(Poll("FT", at(2), [], None, "FT does not answer."))
    rig.read(3, TEMP, 21)
    assert rig.plant.expire(at(4.999)) == 5
    assert (rig.meter.mass_flow.reason, rig.meter.mass_flow.at) == (Reason.GOOD, at(1))

    rig.plant.expire(at(5))
    assert rig.meter.mass_flow.reason.status == "BadNoCommunication"
    assert "FT does not answer." in rig.meter.mass_flow.detail
    rig.read_both(6)
    assert rig.meter.mass_flow.reason is Reason.GOOD


def test_a_device_that_never_answers_is_not_awaited_for_ever():
    rig = Rig()
    rig.plant.expire(at(STALE_AFTER))
    assert rig.meter.mass_flow.reason is Reason.NO_COMMUNICATION


def test_a_hold_ends_on_time_though_nothing_else_is_due_by_then():
    rig = Rig(temperature=wired(TEMP, STALE_AFTER, hold_for=1))
    rig.read_both(3)
    assert rig.plant.expire(at(4)) == 3 + STALE_AFTER
    rig.read(5, TEMP, None, Reason.SENSOR_FAILURE)
    assert rig.plant.expire(at(5)) == 6
    rig.plant.expire(at(6))
    assert rig.meter.mass_flow.reason is Reason.SENSOR_FAILURE


def test_a_reload_that_shortens_stale_after_takes_effect_on_time():
    rig = Rig()
    rig.read_both(4)
    rig.plant.expire(at(4))
    rig.configure(4, temperature=wired(TEMP, 1))
    rig.plant.expire(at(5))
    assert rig.meter.mass_flow.reason is Reason.NO_COMMUNICATION


def test_a_failed_temperature_is_held_then_substituted_then_recovers():
    rig = Rig(temperature=wired(TEMP, STALE_AFTER, hold_for=600, substitute=10))
    rig.read_both(1)
    seen = []
    for seconds in (5, 604, 605, 5000):
        rig.read(seconds, FLOW, 10)
        rig.plant.expire(at(seconds))
        temperature = rig.meter.temperature
        seen.append((temperature.number, temperature.at, rig.meter.mass_flow.reason.status))
    assert seen == [
        (20, at(1), "UncertainLastUsableValue"),
        (20, at(1), "UncertainLastUsableValue"),
        (10, at(605), "UncertainSubstituteValue"),
        (10, at(605), "UncertainSubstituteValue"),
    ]
    rig.read_both(5001)
    assert rig.meter.mass_flow.reason is Reason.GOOD


def test_repeated_failures_do_not_prolong_a_hold():
    rig = Rig(temperature=wired(TEMP, STALE_AFTER, hold_for=3))
    rig.read_both(1)
    reasons = []
    for seconds in range(2, 6):
        rig.read(seconds, TEMP, None, Reason.SENSOR_FAILURE)
        reasons.append(rig.meter.temperature.reason)
    assert reasons == [*[Reason.INPUT_HELD] * 3, Reason.SENSOR_FAILURE]


@pytest.mark.parametrize(
    ("pressure", "risk", "status"),
    [(10.8, 0, "Good"), (10.6, 1, "Good"), (8.4, 1, "UncertainSensorNotAccurate")],
)
def test_flashing_is_judged_against_the_vapour_pressure(pressure, risk, status):
    rig = Rig(model="ammonia", pressure=wired(PRESSURE, STALE_AFTER))
    rig.read_both(1)
    rig.read(1, PRESSURE, pressure)
    assert (rig.meter.flashing_risk.number, rig.meter.mass_flow.reason.status) == (risk, status)


def test_a_failed_pressure_spoils_the_density_only():
    rig = Rig(model="ammonia", pressure=wired(PRESSURE, STALE_AFTER))
    rig.read_both(1)
    rig.read(1, PRESSURE, 17)
    assert rig.meter.mass_flow.number == pytest.approx(6111.42, abs=0.04)
    rig.read(2, PRESSURE, None, Reason.SENSOR_FAILURE)
    assert rig.meter.mass_flow.number is rig.meter.flashing_risk.number is None
    assert rig.meter.temperature.reason is rig.meter.volume_flow.reason is Reason.GOOD


def test_a_volume_flow_that_lacks_its_expansion_correction_is_uncertain():
    rig = Rig(corrections=[BodyExpansion(16e-6, 20)])
    rig.read_both(1, temperature=0)
    assert rig.meter.volume_flow.number == pytest.approx(9.9904)
    rig.read(2, TEMP, None, Reason.SENSOR_FAILURE)
    assert rig.meter.volume_flow.number == 10
    assert rig.meter.volume_flow.reason is Reason.INPUT_SUBSTITUTED


def test_a_reload_forgets_only_the_readings_of_changed_points():
    rig = Rig()
    rig.read_both(1)
    before = rig.meter.mass_flow
    rig.configure(2)
    assert rig.meter.mass_flow == before
    rig.configure(2, changed={TEMP})
    assert rig.meter.mass_flow.reason is Reason.WAITING
    assert rig.meter.volume_flow.reason is Reason.GOOD


def test_a_change_of_state_is_logged_once(caplog):
    rig = Rig()
    for seconds in range(1, 5):
        rig.read_both(seconds, flow=60)
    assert [record.getMessage()[:17] for record in caplog.records] == ["FQ: mass flow is "]


def test_a_flapping_meter_is_logged_sparingly_and_its_last_state_in_the_end(caplog):
    rig = Rig()
    with caplog.at_level("INFO"):
        for seconds in range(1, 400):
            rig.read_both(seconds, flow=49 + 2 * (seconds % 2))
        assert len(caplog.records) == 11
        for seconds in (500, 700):
            rig.plant.expire(at(seconds))
    assert "BadNoCommunication" in caplog.records[11].getMessage()


def test_a_sample_that_arrives_already_stale_is_never_good():
    rig = Rig()
    rig.read(9, TEMP, 20)
    rig.plant.accept(Poll("FT", at(9), [Sample(FLOW, Value(10, at(4)))], None, "Timed out."))
    assert rig.meter.mass_flow.reason is Reason.NO_COMMUNICATION


def test_a_cause_that_comes_to_light_later_is_told():
    rig = Rig()
    rig.plant.expire(at(5))
    rig.plant.accept(Poll("FT", at(6), [], None, "FT does not answer."))
    rig.plant.expire(at(7))
    assert rig.meter.mass_flow.detail.endswith("FT does not answer.")
    assert rig.meter.mass_flow.at == at(5)


def test_a_reload_judges_the_last_sample_by_its_new_settings():
    rig = Rig()
    rig.read_both(1)
    rig.configure(3, temperature=wired(TEMP, 100, hold_for=600))
    assert rig.meter.mass_flow.reason is Reason.GOOD
    rig.configure(3, temperature=wired(TEMP, 1.5))
    assert rig.meter.mass_flow.reason is Reason.NO_COMMUNICATION


def test_a_meter_is_computed_once_for_each_scan():
    rig, heard = Rig(), []
    rig.read_both(1)
    rig.meter.watch(lambda: heard.append(rig.meter.mass_flow.number))
    for point, number in ((FLOW, 20), (TEMP, 0)):
        rig.plant.accept(Poll(point[:2], at(2), [Sample(point, Value(number, at(2)))], 0.01))
    assert heard == [pytest.approx(20 * 638.6, rel=1e-3)]


@pytest.mark.parametrize("trouble", ["a failed sensor", "a silent transmitter", "a hung scan"])
def test_a_meter_does_not_wait_for_the_rest_of_a_scan_in_trouble(trouble):
    rig = Rig(temperature=wired(TEMP, 100))
    rig.read_both(1)
    flow = Value(20, at(2))
    if trouble == "a failed sensor":
        flow = Value(None, at(2), Reason.SENSOR_FAILURE, "Check it.")
    rig.plant.accept(Poll("FT", at(2), [Sample(FLOW, flow)], 0.01))
    if trouble == "a silent transmitter":
        rig.plant.accept(Poll("TT", at(3), [], None, "TT does not answer."))
    elif trouble == "a hung scan":
        rig.plant.expire(at(1 + STALE_AFTER))
    assert rig.meter.volume_flow == flow


def test_an_input_takes_its_first_good_point_and_holds_only_when_all_have_failed():
    rig = Rig(temperature=InputSpec((TEMP, "PT.temp"), STALE_AFTER, hold_for=60))
    seen = []
    for seconds, point, number in [(1, "PT.temp", 21), (2, TEMP, 20), (3, "PT.temp", 22)]:
        rig.read(seconds, point, number)
        seen.append((rig.meter.temperature.number, rig.meter.temperature.reason))
    for seconds in (6, 7):
        rig.plant.expire(at(seconds))
        seen.append((rig.meter.temperature.number, rig.meter.temperature.reason))
    good = [(number, Reason.GOOD) for number in (21, 20, 20, 22)]
    assert seen == [*good, (22, Reason.INPUT_HELD)]


@pytest.mark.parametrize(
    ("temperature", "pressure", "reason"),
    [
        (20, 2.01, Reason.GAS_IN_LINE),
        (20, 5.9, Reason.GAS_IN_LINE),
        (20, 6.1, Reason.BELOW_VAPOUR_PRESSURE),
        # The vapour pressure is 0.72 bar here, so 0.3 bar is the wider limit.
        (-40, 0.45, Reason.BELOW_VAPOUR_PRESSURE),
        (-40, 0.4, Reason.GAS_IN_LINE),
    ],
)
def test_a_pressure_far_below_the_vapour_pressure_shows_gas(temperature, pressure, reason):
    rig = Rig(model="ammonia", pressure=wired(PRESSURE))
    rig.read_both(1, temperature=temperature)
    rig.read(1, PRESSURE, pressure)
    assert (rig.meter.mass_flow.reason, rig.meter.volume_flow.reason) == (reason, Reason.GOOD)


@pytest.mark.parametrize("points", [(), (PRESSURE,)])
def test_an_assumed_pressure_shows_no_gas(points):
    rig = Rig(model="ammonia", pressure=InputSpec(points, STALE_AFTER, substitute=2))
    rig.read_both(1)
    rig.read(1, PRESSURE, None, Reason.SENSOR_FAILURE)
    assert rig.meter.mass_flow.reason.quality is Quality.UNCERTAIN


def test_an_uncertain_pressure_makes_the_density_uncertain():
    rig = Rig(model="ammonia", pressure=wired(PRESSURE))
    rig.read_both(1)
    rig.read(1, PRESSURE, 17, Reason.DEVICE_WARNING)
    assert rig.meter.density.reason is rig.meter.mass_flow.reason is Reason.DEVICE_WARNING


@pytest.mark.parametrize("reading", [(None, Reason.SENSOR_FAILURE), (-3,)])
def test_a_failed_pressure_that_the_model_does_not_need_is_only_uncertain(reading):
    rig = Rig(pressure=wired(PRESSURE))
    rig.read_both(1)
    rig.read(1, PRESSURE, *reading)
    assert rig.meter.mass_flow.reason is Reason.PRESSURE_FAILED
    assert rig.meter.mass_flow.number == pytest.approx(6102.58, abs=0.03)


@pytest.mark.parametrize("point", [TEMP, PRESSURE, "maintenance"])
def test_no_timestamp_goes_back_when_something_fails_and_returns_between_flow_readings(point):
    rig = Rig(model="ammonia", pressure=wired(PRESSURE))
    rig.read_both(1)
    rig.read(1, PRESSURE, 17)
    meter, heard = rig.meter, []
    names = "mass_flow", "volume_flow", "temperature", "pressure", "density", "flashing_risk"
    meter.watch(lambda: heard.append([getattr(meter, name).at.utc for name in names]))
    if point == "maintenance":
        meter.set_maintenance(True, at(2))
        meter.set_maintenance(False, at(3))
    else:
        rig.read(2, point, None, Reason.SENSOR_FAILURE)
        rig.read(3, point, 17)
    rig.read(3.5, TEMP, 18)
    assert (meter.mass_flow.reason, meter.mass_flow.at) == (Reason.GOOD, at(3))
    assert all(list(times) == sorted(times) for times in zip(*heard, strict=True))


def test_the_totals_name_the_present_cause():
    skid = CountingSkid()
    skid.meter.totals.show(skid.ledger.account, skid.now)
    skid.wait(10)
    assert FLOW in skid.tag("MassTotal").detail
    skid.poll(temperature=None)
    assert TEMP in skid.tag("MassTotal").detail


def test_gas_is_seen_at_the_substitute_if_no_temperature_was_ever_measured():
    rig = Rig(model="ammonia", pressure=wired(PRESSURE), temperature=wired(TEMP, substitute=20))
    rig.read(1, TEMP, None, Reason.SENSOR_FAILURE)
    rig.read(1, PRESSURE, 2)
    assert rig.meter.density.reason is Reason.GAS_IN_LINE


def test_a_temperature_at_which_there_is_no_liquid_corrects_no_volume():
    rig = Rig(corrections=[BodyExpansion(16e-6, 20)])
    rig.read_both(1, temperature=800)
    flow = rig.meter.volume_flow
    assert (flow.number, flow.reason) == (10, Reason.INPUT_SUBSTITUTED)


@pytest.mark.parametrize("found_by", ["expiry", "reload"])
def test_a_poll_from_before_a_stall_is_never_good_after_it(found_by):
    """An RTU reply is held until the line is quiet, and the gateway may stand still meanwhile."""
    rig = Rig(temperature=wired(TEMP, 100))
    rig.read_both(1)
    if found_by == "expiry":
        rig.plant.expire(at(20))
    else:
        rig.configure(20, temperature=wired(TEMP, 100))
    published = []
    rig.meter.watch(lambda: published.append(rig.meter.mass_flow.reason))
    rig.read(2, FLOW, 11)
    assert set(published) == {Reason.NO_COMMUNICATION}
    rig.read(19.9, FLOW, 12)
    assert rig.meter.volume_flow.number == 12


def test_a_fresh_flow_is_never_joined_with_a_temperature_from_before_a_suspend():
    """After a suspend, a reply may come before the timer that finds stale values."""
    rig, published = Rig(), []
    rig.read_both(1)
    rig.meter.watch(lambda: published.append(rig.meter.mass_flow.reason))
    rig.read(3600, FLOW, 11)
    rig.plant.expire(at(3600))
    assert set(published) == {Reason.NO_COMMUNICATION}
    assert rig.meter.volume_flow.number == 11


def test_a_queued_poll_is_taken_before_anything_is_found_stale():
    rig = Rig(temperature=wired(TEMP, 100))
    rig.read_both(1)
    rig.plant.queue_begun = lambda: None
    rig.plant.queue(Poll("FT", at(4.99), [Sample(FLOW, Value(20, at(4.99)))], 0.01))
    rig.plant.expire(at(5))
    assert rig.meter.volume_flow == Value(20, at(4.99))
