"""Recovering a gap from the device's own counter."""

from dataclasses import replace

import pytest

from gateway.core.reasons import Reason
from gateway.core.steps import BodyExpansion, Cutoff, MeterFactor
from gateway.core.totals.comparison import Verdict
from gateway.core.totals.ledger import Ledger
from gateway.core.totals.spans import SpanKind
from gateway.core.totals.statement import day_line
from tests.support.flowmeter import FLOAT32, UINT16_LITRES, UINT32_LITRES, Flowmeter
from tests.support.metering import COUNTER, DAY, FLOW, HOUR, PRESSURE, TEMP, wired

BROKEN = Reason.SENSOR_FAILURE
REFUSED = "counter not believed"


def proven(flow=36, **device):
    meter = Flowmeter(**device)
    meter.run(1, flow)
    meter.passed = 0.0
    meter.run(30, flow)
    return meter


def stopped(**device):
    meter = proven(**device)
    meter.run(30, flow=0)
    return meter


def is_whole(meter, within=0.01):
    return meter.skid.totals.volume == pytest.approx(meter.passed, abs=within)


def test_a_gap_is_recovered_as_uncertain_once_later_readings_bear_it_out():
    meter = proven()
    meter.go_silent(99)
    meter.run(9)
    assert meter.recovered == 0
    meter.run(3)
    totals, hour = meter.skid.totals, meter.skid.current(SpanKind.HOUR)
    assert (meter.recovered, totals.uncertain_mass, totals.mass) == pytest.approx(
        (1000, 1000, 1410)
    )
    assert totals.unmeasured_time == pytest.approx(100)
    assert (hour.temperature, hour.density) == pytest.approx((20, 1000))


def test_the_monthly_report_says_that_a_gap_was_recovered():
    meter = proven()

    def remark(**changes):
        day = meter.skid.current(SpanKind.DAY)._replace(**changes)
        return day_line(day, meter.skid.gaps, [], meter.skid.plant.calendar).remark

    meter.go_silent(99)
    meter.run(5)
    assert "recovered" not in remark()
    meter.run(10)
    assert remark().endswith("1000.0 kg were recovered, and are in the corrected mass.")
    midnight = meter.skid.gaps[0].start + 50
    assert remark(start=midnight).endswith("1000.0 kg were recovered for these days together.")


def test_recovered_volume_counts_in_the_means():
    meter = proven()
    meter.go_silent(99)
    meter.run(31, temperature=40)
    hour = meter.skid.current(SpanKind.HOUR)
    assert (hour.temperature, hour.density) == pytest.approx((30, 980))


@pytest.mark.parametrize("after", [0, 36])
@pytest.mark.parametrize("wild", [[], [0] * 5, [9e5], [9], [9, 9], [1], [9, 1, 7]], ids=str)
def test_wild_readings_after_a_gap_book_nothing(wild, after):
    meter = stopped(max_flow=1000)
    meter.go_silent(8, flow=0)
    for reading in wild:
        meter.run(1, flow=0, counter=reading)
    meter.run(60, flow=after)
    assert meter.recovered == 0
    assert is_whole(meter)


@pytest.mark.parametrize("wild", [[0] * 30, [9e5], [1], [9, 1]], ids=str)
def test_wild_readings_after_a_gap_do_not_cost_its_recovery(wild):
    meter = stopped()
    meter.go_silent(100)
    meter.go_silent(5, flow=0)
    for reading in wild:
        meter.run(1, flow=0, counter=reading)
    meter.run(30, flow=0)
    assert meter.recovered == pytest.approx(1000)


@pytest.mark.parametrize("seen_before", [1, 2, 60])
@pytest.mark.parametrize("scale", [10, 2, 0.1])
def test_a_counter_that_disagrees_with_the_flow_is_not_believed(scale, seen_before):
    meter = Flowmeter()
    meter.scale = scale
    meter.run(5, flow=0)
    meter.run(seen_before, flow=4.4)
    meter.go_silent(35, flow=4.4)
    meter.run(600, flow=4.4)
    assert meter.recovered == 0
    assert not meter.skid.ledger.account.state.counter.outages


def test_a_counter_that_has_not_been_proven_is_believed_only_after_it_has():
    meter = Flowmeter()
    meter.run(5, flow=0)
    meter.go_silent(100)
    meter.go_silent(5, flow=0)
    meter.run(HOUR, flow=0)
    assert meter.recovered == 0
    meter.run(10)
    assert meter.recovered == pytest.approx(1000)
    assert meter.skid.closed(SpanKind.HOUR)[0].adjustment.mass == pytest.approx(1000)


@pytest.mark.parametrize(("times_max_flow", "believed"), [(1.9, True), (2.1, False), (-0.1, False)])
@pytest.mark.parametrize("counter", [UINT32_LITRES, FLOAT32])
def test_only_what_a_flow_can_explain_is_recovered(counter, times_max_flow, believed):
    meter = stopped(counter=counter, shows=100)
    meter.counted += 50 * times_max_flow
    meter.go_silent(HOUR, flow=0)
    meter.run(30, flow=0)
    assert meter.recovered == pytest.approx(50_000 * times_max_flow * believed, abs=1)
    assert (REFUSED in meter.skid.events) != believed


def test_a_replaced_meter_is_followed_from_its_own_reading():
    meter = proven(shows=25567)
    meter.counted = 3
    for _ in range(2):
        meter.go_silent(99)
        meter.run(30)
    assert [gap.recovered_mass for gap in meter.skid.gaps] == [None, pytest.approx(1000)]


@pytest.mark.parametrize(("counter", "flow_in_gap"), [(UINT32_LITRES, 10), (UINT16_LITRES, 36)])
def test_a_rollover_is_followed(counter, flow_in_gap):
    meter = proven(counter=counter, shows=counter.rollover - 1)
    meter.go_silent(600, flow_in_gap)
    meter.run(30)
    assert is_whole(meter)


@pytest.mark.parametrize("trouble", ["reset", "two rollovers"])
def test_a_small_counter_is_not_believed_where_its_rollovers_cannot_be_told(trouble):
    meter = proven(counter=UINT16_LITRES, shows=56)
    if trouble == "reset":
        meter.counted = 0
    meter.go_silent(400 if trouble == "reset" else 8000)
    meter.run(30)
    assert meter.recovered == 0
    assert REFUSED in meter.skid.events


@pytest.mark.parametrize(("seconds", "recovered"), [(30, False), (150, False), (2 * HOUR, True)])
def test_a_coarse_counter_recovers_only_a_gap_that_is_several_steps_long(seconds, recovered):
    meter = Flowmeter(FLOAT32, shows=2e7)
    meter.run(1500)
    meter.go_silent(seconds)
    meter.run(500)
    assert meter.recovered == pytest.approx(10 * seconds * recovered, abs=30)
    assert (REFUSED in meter.skid.events) != recovered


@pytest.mark.parametrize("phase", [0, 17, 59])
def test_a_slow_counter_recovers_the_gap_and_no_more(phase):
    meter = Flowmeter(every=60)
    meter.run(300 + phase)
    meter.go_silent(34)
    meter.run(200)
    assert meter.recovered == pytest.approx(350, abs=11)


def test_zero_drift_before_a_gap_does_not_shrink_its_recovery():
    meter = proven(stale_after=100)
    meter.run(DAY, flow=0, reads=0.2, period=60)
    meter.go_silent(200)
    meter.run(30)
    assert meter.recovered == pytest.approx(2000, abs=40)


def test_the_counter_adds_nothing_while_the_flow_is_read():
    meter = stopped()
    meter.counted += 1
    meter.run(60, flow=0)
    meter.go_silent(100, flow=0)
    meter.run(60, flow=0)
    assert is_whole(meter)


def test_what_the_integral_holds_is_not_recovered_again():
    meter = proven()
    meter.run(3, counter=None)
    meter.go_silent(100)
    meter.run(20, counter=None)
    meter.run(15)
    assert meter.recovered == pytest.approx(1010)


def test_a_counter_that_is_read_while_the_flow_is_not_recovers_that_time_once():
    meter = proven()
    meter.run(100, reads=BROKEN)
    meter.run(15)
    assert is_whole(meter)


def test_an_old_flow_is_not_held_against_the_counter_while_saving_hangs(monkeypatch):
    meter = proven()
    with monkeypatch.context() as hung:
        hung.setattr(Ledger, "tick", lambda *_: None)
        meter.run(100, flow=10, reads=BROKEN)
    meter.run(15, flow=10)
    assert is_whole(meter)


def test_a_counter_that_is_polled_out_of_step_with_the_flow_gives_the_same():
    meter = Flowmeter()
    skid, start = meter.skid, meter.skid.now.monotonic
    for pause in (*[0] * 10, 100, *[0] * 15):
        skid.wait(0.3 + pause)
        skid.read({FLOW: 36, TEMP: 20})
        skid.wait(0.7)
        skid.read({COUNTER: 5 + (skid.now.monotonic - start) / 100})
    assert skid.totals.mass == pytest.approx(1250)


@pytest.mark.parametrize("polls_before_the_next_crash", [0, 1, 2, 5, 12])
def test_crashes_neither_lose_nor_double_the_recovery(polls_before_the_next_crash):
    meter = proven()
    for polls in (polls_before_the_next_crash, 15):
        meter.restart(60)
        meter.run(polls)
    assert is_whole(meter)


def test_a_meter_that_keeps_dropping_out_loses_nothing():
    meter = proven()
    for _ in range(150):
        meter.go_silent(6)
        meter.run(3)
    assert len(meter.skid.ledger.account.state.gaps) <= 101
    meter.run(15)
    assert is_whole(meter)


def test_the_recovery_waits_for_a_density_and_takes_the_corrections():
    corrections = MeterFactor(((0, 1.0), (20, 1.02))), BodyExpansion(1e-4, 20)
    meter = stopped(corrections=corrections)
    meter.go_silent(HOUR - 1, flow=10 * HOUR / (HOUR - 1))
    meter.skid.wait(1)
    meter.skid.poll(0, None, meter.shown)
    meter._flow = 0
    meter.run(60, flow=0, temperature=None)
    assert meter.recovered == 0
    meter.run(1, flow=0, temperature=40)
    assert meter.recovered == pytest.approx(10 * 1.01 * 1.003 * 980)


@pytest.mark.parametrize(
    ("corrections", "flow", "true_flow"),
    [([MeterFactor(((5, 1.02), (40, 0.998)))], 40, 39.92), ([Cutoff(5)], 40, 40)],
)
def test_a_gap_within_a_long_lack_of_density_is_booked_once(corrections, flow, true_flow):
    meter = proven(flow, corrections=corrections)
    meter.run(600, flow, temperature=BROKEN)
    meter.go_silent(60, flow)
    meter.run(600, flow, temperature=BROKEN)
    meter.run(10, flow)
    assert meter.skid.totals.mass == pytest.approx(1300 * true_flow / 3.6, abs=2)


@pytest.mark.parametrize("gas", ["before", "during", "after", "after, with a late transmitter"])
def test_nothing_is_recovered_next_to_gas(gas):
    meter = Flowmeter(pressure=wired(PRESSURE))
    meter.run(30, pressure=12)
    meter.run(5, pressure=2 if gas == "before" else 12)
    meter.run(100, reads=None, counter=None, pressure=2 if gas == "during" else None)
    meter.run(30 if "late" in gas else 0)
    meter.run(1, pressure=2 if "after" in gas else 12)
    meter.run(30, pressure=12)
    assert meter.recovered == 0
    assert REFUSED in meter.skid.events


def test_raising_stale_after_does_not_bridge_a_gap_on_record():
    meter = proven()
    meter.go_silent(600)
    meter.skid.configure(counter=UINT32_LITRES, stale_after=900)
    meter.run(15)
    assert is_whole(meter)


def test_a_test_signal_on_the_counter_is_not_recovered():
    meter = stopped()
    before = meter.skid.totals.volume
    meter.skid.meter.set_maintenance(True, meter.skid.now)
    meter.run(60)
    meter.skid.meter.set_maintenance(False, meter.skid.now)
    meter.run(30)
    assert meter.skid.totals.volume - before == pytest.approx(0.29)


@pytest.mark.parametrize(("source", "recovered"), [("register 5", 1000), ("register 7", 0)])
@pytest.mark.parametrize("restart", [False, True])
def test_readings_of_different_counters_are_never_compared(source, recovered, restart):
    meter = proven()
    meter.go_silent(99)
    meter.settings["counter"] = replace(UINT32_LITRES, source=source)
    if restart:
        meter.restart(0)
    else:
        meter.skid.configure(changed={COUNTER}, **meter.settings)
    meter.run(30)
    assert meter.recovered == pytest.approx(recovered)


def test_a_gap_that_a_small_counter_may_have_rolled_over_in_books_nothing():
    """It ends on a higher reading, as if nothing had happened."""
    meter = proven(counter=UINT16_LITRES)
    meter.go_silent(8000)
    meter.run(30)
    assert (meter.recovered, REFUSED in meter.skid.events) == (0, True)


def test_a_jump_just_before_a_gap_is_not_recovered_as_its_flow():
    meter = proven()
    meter.counted += 1
    meter.run(11)
    meter.run(40, counter=None)
    meter.go_silent(99)
    meter.run(60)
    assert meter.recovered == 0


def test_a_counter_that_was_replaced_must_be_proven_again():
    meter = stopped(shows=500)
    meter.counted, meter.scale = 1, 1.5
    meter.run(30, flow=0)
    meter.go_silent(100)
    meter.go_silent(5, flow=0)
    meter.run(60, flow=0)
    assert meter.recovered == 0


def test_a_reset_just_before_a_gap_leaves_nothing_to_measure_it_from():
    meter = stopped()
    meter.counted = 1
    meter.run(11, flow=0)
    assert not meter.skid.ledger.account.state.counter.has_mark


def test_reverse_flow_does_not_prove_a_counter():
    """One that adds both directions up agrees here, but so may one that is scaled wrongly."""
    meter = Flowmeter()
    for _ in range(20):
        meter.counted += 0.01
        meter.run(1, flow=-36)
    assert meter.skid.ledger.account.state.counter.verdict is Verdict.UNPROVEN


def test_gaps_that_follow_closely_share_the_counters_advance_by_time():
    meter = proven()
    for seconds in (99, 9):
        meter.go_silent(seconds)
        meter.run(2)
    meter.run(15)
    assert [gap.recovered_mass for gap in meter.skid.gaps] == pytest.approx([1000, 100])


@pytest.mark.parametrize("wild", [0, 1])
def test_wild_readings_just_before_a_gap_book_nothing(wild):
    meter = stopped()
    meter.run(1, flow=0, counter=BROKEN)
    meter.go_silent(5, flow=0)
    meter.run(3, flow=0, counter=wild)
    meter.go_silent(600, flow=0)
    meter.run(60, flow=0)
    assert meter.recovered == 0


def test_reverse_flow_is_not_recovered_as_forward():
    meter = proven()
    meter.run(1, flow=-36)
    meter.counted += 0.6
    meter.go_silent(60, flow=-36)
    meter.run(1, flow=-36)
    meter.run(30)
    assert (meter.recovered, REFUSED in meter.skid.events) == (0, True)


def test_a_counter_that_sticks_just_before_a_gap_recovers_only_the_gap():
    meter = proven()
    meter.run(12, counter=meter.shown)
    meter.go_silent(59)
    meter.run(30)
    assert meter.recovered == pytest.approx(600, abs=1)


@pytest.mark.parametrize(("seconds", "flow"), [(500, -36), (7200, 0.26)])
def test_flow_that_the_counter_leaves_out_is_not_taken_off_the_next_gap(seconds, flow):
    meter = proven()
    meter.scale = 0
    meter.run(seconds, flow)
    meter.scale = 1
    meter.run(1, counter=meter.shown)
    meter.go_silent(600)
    meter.run(200)
    assert meter.recovered == pytest.approx(6000, abs=30)
