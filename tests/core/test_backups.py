"""Inputs that are lists: the switch, its record, and the check that the points agree."""

import pytest

from gateway.core.field import Poll, Sample
from gateway.core.reasons import Health, Reason
from gateway.core.totals.records import AuditEntry
from gateway.core.totals.spans import SpanKind
from gateway.core.values import Instant, Value
from gateway.store.encoding import StoredAccount
from tests.support.lines import DESIGN, POINTS, Line
from tests.support.sites import edited

BROKEN = Reason.SENSOR_FAILURE
AMMONIA = "volume_flow: FT.flow", "max_flow: 50 m3/h", "density_model: ammonia"
TWO_TEMPERATURES = *AMMONIA, "temperature: [TT.t, TB.t]"
WATER = "density: 1000 kg/m3"
TWO_FLOWS = "volume_flow: [FT.flow, FB.flow]", "max_flow: 50 m3/h", WATER


def switches(line):
    entries = (record for record in line.ledger.records if type(record) is AuditEntry)
    return [(entry.old, entry.new) for entry in entries if entry.event == "input switched"]


@pytest.mark.parametrize("failure", [BROKEN, None, 1e9])
@pytest.mark.parametrize(
    ("settings", "first", "backup", "number"),
    [
        ((*AMMONIA[:2], "density: [FT.rho, FB.rho]"), "FT.rho", "FB.rho", 1000),
        (TWO_FLOWS, "FT.flow", "FB.flow", 36),
        (("dp: [FT.dp, FB.dp]", DESIGN, WATER), "FT.dp", "FB.dp", 0.25),
        (("mass_flow: [FT.mass, FB.mass]", "max_flow: 50 t/h", WATER), "FT.mass", "FB.mass", 36e3),
    ],
    ids=["density", "volume", "dp", "mass"],
)
def test_a_switch_loses_no_mass_and_goes_on_record(
    tmp_path, settings, first, backup, number, failure
):
    line = Line(tmp_path, *settings)
    for reading, health in ((number, 0), (failure, 4), (number, 0)):
        for _ in range(10):
            line.wait(1)
            line.read({"FT.flow": 36, first: reading, backup: number})
            assert line.quality is Reason.GOOD
        assert line.meter.health == health
    assert line.totals.mass == pytest.approx(290)
    assert (line.totals.uncertain_mass, line.gaps) == (0, [])
    assert switches(line) == [(first, backup), (backup, first)]


def test_a_backup_that_answers_just_after_the_first_is_stale_leaves_no_gap(tmp_path):
    line = Line(tmp_path, *TWO_FLOWS)
    line.poll(FT_flow=36, FB_flow=36)
    line.run(3.03, every=1.01, FB_flow=36)
    line.now = Instant(line.now.monotonic + 1.01, line.now.utc + 1.01)
    line.plant.accept(Poll("FB", line.now, [Sample("FB.flow", Value(36, line.now))], 0.01))
    assert (line.totals.mass, line.gaps) == (pytest.approx(40.4), [])


def test_a_backup_that_is_first_to_answer_at_the_start_is_no_switch(tmp_path):
    line = Line(tmp_path, *TWO_TEMPERATURES)
    line.poll(FT_flow=10, TB_t=20)
    assert (line.quality, line.meter.health) == (Reason.GOOD, Health.NORMAL)
    line.poll(FT_flow=10, TT_t=20)
    assert switches(line) == []


def test_a_temperature_that_has_no_density_gives_way_to_its_backup(tmp_path):
    line = Line(tmp_path, *TWO_TEMPERATURES)
    line.run(3, FT_flow=10, TT_t=850, TB_t=20)
    assert (line.quality, line.meter.temperature.number) == (Reason.GOOD, 20)
    line.run(1, FT_flow=10, TT_t=850, TB_t=BROKEN)
    assert line.quality is Reason.BEYOND_DENSITY_RANGE


def test_a_dead_backup_asks_for_maintenance(tmp_path):
    line = Line(tmp_path, *TWO_TEMPERATURES)
    line.run(5, FT_flow=10, TT_t=20)
    assert (line.quality, line.meter.health) == (Reason.GOOD, Health.MAINTENANCE_REQUIRED)
    assert "No reading of TB.t" in line.meter.warning


def test_a_flapping_transmitter_does_not_flood_the_audit_log(tmp_path):
    line = Line(tmp_path, *TWO_TEMPERATURES)
    line.run(300, FT_flow=10, TT_t=lambda seconds: BROKEN if seconds % 2 else 20, TB_t=20)
    assert len(switches(line)) == 10
    line.run(400, FT_flow=10, TT_t=BROKEN, TB_t=20)
    assert switches(line)[10:] == [("TT.t", "TB.t")]


def test_a_reload_on_a_backup_records_no_second_switch(tmp_path):
    line = Line(tmp_path, *TWO_TEMPERATURES)
    line.run(3, FT_flow=10, TT_t=BROKEN, TB_t=20)
    line.configure([*TWO_TEMPERATURES, "description: Feed"])
    line.run(3, FT_flow=10, TT_t=BROKEN, TB_t=20)
    assert len(switches(line)) == 1


@pytest.mark.parametrize(
    ("limit", "backup", "reason"),
    [
        (None, 21.9, Reason.GOOD),
        (None, 22.1, Reason.INPUTS_DISAGREE),
        ("1 K", 18.9, Reason.INPUTS_DISAGREE),
        ("1.8 degF", 20.9, Reason.GOOD),
        ("1.8 degF", 21.1, Reason.INPUTS_DISAGREE),
    ],
)
def test_transmitters_that_are_too_far_apart_are_uncertain(tmp_path, limit, backup, reason):
    more = [f"agree_within: {{temperature: {limit}}}"] if limit else []
    line = Line(tmp_path, *TWO_TEMPERATURES, *more)
    line.run(2, FT_flow=10, TT_t=20, TB_t=backup)
    assert (line.quality, line.meter.temperature.number) == (reason, 20)
    line.run(1, FT_flow=10, TT_t=20, TB_t=20)
    assert (line.quality, line.meter.health) == (Reason.GOOD, Health.NORMAL)


@pytest.mark.parametrize(
    ("readings", "reason"), [((20, 20, 30), Reason.GOOD), ((30, 20, 20), Reason.INPUTS_DISAGREE)]
)
def test_of_three_transmitters_two_must_agree(tmp_path, readings, reason):
    line = Line(tmp_path, *AMMONIA, "temperature: [TT.t, TB.t, TC.t]")
    line.run(3, FT_flow=10, **dict(zip(("TT_t", "TB_t", "TC_t"), readings, strict=True)))
    assert (line.quality, line.meter.health) == (reason, Health.MAINTENANCE_REQUIRED)


def test_a_quick_change_does_not_part_two_transmitters(tmp_path):
    line, seen = Line(tmp_path, *TWO_TEMPERATURES), set()
    line.poll(FT_flow=10, TT_t=0, TB_t=0)
    line.meter.watch(lambda: seen.add(line.quality))
    line.run(3, FT_flow=10, TT_t=lambda seconds: 10 * seconds, TB_t=lambda seconds: 10 * seconds)
    assert seen == {Reason.GOOD}


def test_a_flow_that_reads_zero_against_its_backup_spoils_the_hour(tmp_path):
    line = Line(tmp_path, *TWO_FLOWS)
    line.run(10, FT_flow=0, FB_flow=36)
    assert line.quality is Reason.GOOD
    line.run(10, FT_flow=0, FB_flow=36)
    assert line.quality is Reason.INPUTS_DISAGREE
    assert line.events == ["flow in doubt"]
    assert "backup" in line.current(SpanKind.HOUR).doubt


@pytest.mark.parametrize(("hertz", "reason"), [(10.4, Reason.GOOD), (10.6, Reason.INPUTS_DISAGREE)])
def test_frequencies_agree_as_flows(tmp_path, hertz, reason):
    settings = "volume_flow: [FT.hz, FB.hz]", "k_factor: 1800 pulses/m3", *TWO_FLOWS[1:]
    line = Line(tmp_path, *settings)
    line.run(15, FT_hz=10, FB_hz=hertz)
    assert line.quality is reason


def test_each_point_goes_stale_by_its_own_bus(tmp_path):
    slow = "  slow:\n    tcp: 192.0.2.11\n    poll_every: 1 min\n    devices:\n      TB:"
    line = Line(tmp_path, *TWO_TEMPERATURES, points=edited(POINTS, ("      TB:", slow)))
    line.poll(FT_flow=10, TT_t=20, TB_t=21)
    line.run(5, FT_flow=10)
    assert (line.quality, line.meter.temperature.number) == (Reason.GOOD, 21)


def test_beside_a_rate_a_backup_counter_takes_over_and_recovers_gaps(tmp_path):
    line = Line(tmp_path, *AMMONIA[:2], WATER, "volume_counter: [FT.total, FB.total]")
    readings = {"FT_flow": 36, "FB_total": lambda seconds: 700 + seconds / 100}
    line.run(31, **readings, FT_total=lambda seconds: 5 + seconds / 100)
    line.run(100, **readings, FT_total=BROKEN)
    line.wait(100)
    line.run(30, **readings, FT_total=BROKEN)
    assert (line.totals.mass, line.quality) == (pytest.approx(2600), Reason.GOOD)


def test_a_vented_pressure_transmitter_gives_way_to_its_backup(tmp_path):
    line = Line(tmp_path, *AMMONIA, "temperature: TT.t", "pressure: [TT.p, TB.p]")
    line.run(11, FT_flow=36, TT_t=20, TT_p=15, TB_p=15)
    line.run(90, FT_flow=36, TT_t=20, TT_p=1.01, TB_p=15)
    assert (line.quality, line.meter.pressure.number) == (Reason.INPUTS_DISAGREE, 15)
    assert (line.totals.volume, line.gaps) == (pytest.approx(1), [])
    line.run(1, FT_flow=36, TT_t=20, TT_p=1.01, TB_p=1.01)
    assert line.quality is Reason.GAS_IN_LINE
    # So cold a liquid does not boil at this pressure.
    line.run(2, FT_flow=36, TT_t=-40, TT_p=1.01, TB_p=1.01)
    assert (line.quality, line.meter.health) == (Reason.GOOD, Health.NORMAL)


def test_a_density_that_is_too_low_for_the_model_gives_way_to_its_backup(tmp_path):
    line = Line(tmp_path, *AMMONIA, "temperature: TT.t", "density: [FT.rho, FB.rho]")
    line.run(5, FT_flow=36, TT_t=20, FT_rho=100, FB_rho=610)
    assert (line.quality, line.meter.density.number) == (Reason.INPUTS_DISAGREE, 610)


def test_a_backup_that_drops_out_now_and_then_still_shows_a_wrong_flow(tmp_path):
    line = Line(tmp_path, *TWO_FLOWS)
    readings = {"FT_flow": 10, "FB_flow": lambda seconds: 36 if seconds % 8 else BROKEN}
    line.run(15, **readings)
    for _ in range(30):
        line.run(1, **readings)
        assert line.quality is Reason.INPUTS_DISAGREE
    line.run(12, FT_flow=10, FB_flow=BROKEN)
    assert (line.quality, line.events) == (Reason.GOOD, ["flow in doubt", "flow trusted again"])


@pytest.mark.parametrize(
    ("limit", "first", "backup", "agree"),
    [
        (None, 0, 4.9, False),
        (None, 22.5, 27, False),
        (None, -0.5, 1.1, True),
        (None, 240, 247, True),
        ("5 %", 22.5, 27, True),
        ("5 mbar", 22.5, 27, True),
        ("5 mbar", 240, 247, False),
    ],
)
def test_dps_agree_as_flows_unless_a_dp_is_given(tmp_path, limit, first, backup, agree):
    more = [f"agree_within: {{dp: {limit}}}"] if limit else []
    line = Line(tmp_path, "dp: [FT.dp, FB.dp]", DESIGN, WATER, *more)
    line.run(15, FT_dp=first / 1000, FB_dp=backup / 1000)
    assert line.quality is (Reason.GOOD if agree else Reason.INPUTS_DISAGREE)


def test_without_a_model_an_open_sensor_does_not_expand_the_body(tmp_path):
    body = "body_expansion: {coefficient: 16e-6 /K, calibrated_at: 20 degC}"
    line = Line(tmp_path, *AMMONIA[:2], WATER, body, "temperature: [TT.t, TB.t]")
    line.run(3, FT_flow=36, TT_t=850, TB_t=20)
    assert (line.quality, line.meter.mass_flow.number) == (Reason.GOOD, 36_000)
    line.configure([*AMMONIA[:2], WATER, body, "temperature: TT.t"])
    line.run(3, FT_flow=36, TT_t=850)
    assert (line.quality, line.meter.mass_flow.number) == (Reason.INPUT_SUBSTITUTED, 36_000)
    assert line.meter.temperature.reason is Reason.OUTSIDE_VALID_RANGE


@pytest.mark.parametrize(("backup", "mass", "gaps"), [(None, 3080, 1), (36, 4590, 0)])
def test_only_a_slow_backup_that_answers_bridges_a_long_silence(tmp_path, backup, mass, gaps):
    twin = "      FB: {<<: *meter, unit_id: 2}\n"
    slow = f"  slow:\n    tcp: 192.0.2.11\n    poll_every: 1 min\n    devices:\n{twin}"
    line = Line(tmp_path, *TWO_FLOWS, points=edited(POINTS, (twin, "")) + slow)
    for seconds, first in ((300, 36), (150, None), (10, 36)):
        line.run(seconds, FT_flow=first, FB_flow=lambda second: None if second % 60 else backup)
    assert (line.totals.mass, len(line.gaps)) == (pytest.approx(mass), gaps)


def test_a_frozen_flow_gives_way_to_its_backup_until_it_moves(tmp_path):
    line = Line(tmp_path, *TWO_FLOWS, "frozen_after: 20 s")

    def live(seconds):
        return 36 + seconds % 2 / 100

    line.run(30, FT_flow=36.5, FB_flow=live)
    assert (line.quality, line.meter.mass_flow.number) == (Reason.GOOD, 36_000)
    assert "FT.flow has not changed" in line.meter.warning
    assert line.totals.uncertain_mass > 200
    line.run(1, FT_flow=36.5, FB_flow=BROKEN)
    assert line.quality is Reason.FLOW_FROZEN
    line.run(2, FT_flow=live, FB_flow=live)
    assert (line.quality, line.meter.health) == (Reason.GOOD, Health.NORMAL)


def wavering(seconds):
    return 35.6 + seconds % 2 / 100


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_a_frozen_flow_stays_out_of_use_after_a(tmp_path, how):
    settings = *TWO_FLOWS, "frozen_after: 20 s"
    line = Line(tmp_path, *settings)
    line.run(30, FT_flow=36, FB_flow=wavering)
    if how == "reload":
        line.configure((*settings, "description: New"))
    else:
        account = StoredAccount.of(line.ledger.account).account()
        line = Line(tmp_path, *settings, account=account, start=line.now.utc + 5)
    line.run(2, FT_flow=36, FB_flow=wavering)
    assert (line.quality, line.meter.mass_flow.number < 35_700) == (Reason.GOOD, True)
    line.configure((*TWO_FLOWS, "frozen_after: never"))
    line.run(1, FT_flow=36, FB_flow=wavering)
    assert (line.quality, line.meter.mass_flow.number) == (Reason.GOOD, 36_000)


def test_a_frozen_flow_is_found_though_its_backup_steps_in_now_and_then(tmp_path):
    line = Line(tmp_path, *TWO_FLOWS, "frozen_after: 20 s")
    for _ in range(6):
        line.run(7, FT_flow=36, FB_flow=wavering)
        line.run(1, FT_flow=BROKEN, FB_flow=wavering)
    line.run(1, FT_flow=36, FB_flow=wavering)
    assert line.meter.mass_flow.number < 35_700
    assert line.totals.uncertain_mass == pytest.approx(210, abs=20)


def test_the_time_on_a_backup_does_not_count_as_frozen(tmp_path):
    line = Line(tmp_path, *TWO_FLOWS, "frozen_after: 20 s")
    for seconds, first in ((5, 36), (100, BROKEN), (5, 36)):
        line.run(seconds, FT_flow=first, FB_flow=wavering)
    assert (line.quality, line.meter.mass_flow.number) == (Reason.GOOD, 36_000)


def test_taking_a_stuck_counter_out_of_the_list_adds_what_its_backup_counted(tmp_path):
    others = "max_flow: 50 m3/h", WATER
    line = Line(tmp_path, "volume_counter: [FT.total, FB.total]", *others)

    def backup(seconds):
        return 70 + seconds / 100

    line.run(60, FT_total=lambda seconds: 5 + seconds / 100, FB_total=backup)
    line.run(300, FT_total=5.6, FB_total=backup)
    line.configure(("volume_counter: FB.total", *others))
    line.run(60, FB_total=backup)
    assert line.totals.mass == pytest.approx(4190)
    assert line.totals.uncertain_mass >= 3000


def test_a_backup_that_changes_while_out_of_use_starts_its_timer_anew(tmp_path):
    line = Line(tmp_path, *TWO_FLOWS, "frozen_after: 20 s")
    line.run(15, FT_flow=BROKEN, FB_flow=36)
    line.run(10, FT_flow=wavering, FB_flow=wavering)
    line.run(15, FT_flow=BROKEN, FB_flow=36)
    assert line.quality is Reason.GOOD


def test_a_flow_that_is_still_frozen_after_maintenance_stays_out_of_use(tmp_path):
    settings = *TWO_FLOWS, "frozen_after: 20 s"
    line = Line(tmp_path, *settings)
    for in_maintenance in (False, True, False):
        line.meter.set_maintenance(in_maintenance, line.now)
        line.run(30, FT_flow=36, FB_flow=wavering)
    line.configure((*settings, "description: New"))
    line.run(2, FT_flow=36, FB_flow=wavering)
    assert line.meter.mass_flow.number < 35_700


HOLDING = "if_temperature_fails: {hold_for: 1 min, then_use: 10 degC}"


@pytest.mark.parametrize("points", ["TT.t", "[TT.t, TB.t]"])
@pytest.mark.parametrize(("wild_for", "used"), [(1, 20), (70, 10)])
def test_a_wild_temperature_before_a_failure_is_not_held(tmp_path, points, wild_for, used):
    line = Line(tmp_path, *AMMONIA, f"temperature: {points}", HOLDING)
    for seconds, temperature in ((5, 20), (wild_for, 850), (5, BROKEN)):
        line.run(seconds, FT_flow=wavering, TT_t=temperature, TB_t=BROKEN)
    assert line.meter.temperature.number == used


def test_a_temperature_is_not_held_once_its_point_is_changed(tmp_path):
    line = Line(tmp_path, *TWO_TEMPERATURES, HOLDING)
    line.run(5, FT_flow=wavering, TT_t=2, TB_t=BROKEN)
    line.meter.configure(line.meter.spec, line.plant.devices, line.now, {"TT.t"})
    line.run(6, FT_flow=wavering, TB_t=BROKEN)
    assert line.meter.temperature.number == 10


def test_a_reload_that_adds_a_hold_does_not_hold_a_wild_temperature(tmp_path):
    line = Line(tmp_path, *AMMONIA, "temperature: TT.t")
    for temperature in (850, BROKEN):
        line.run(2, FT_flow=wavering, TT_t=temperature)
    line.configure((*AMMONIA, "temperature: TT.t", HOLDING))
    assert line.meter.temperature.number == 10
