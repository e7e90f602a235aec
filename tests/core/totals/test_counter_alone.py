"""A meter that only counts: its totals are the counter's steps, and its rate is derived."""

import math
import random

import pytest

from gateway.core.field import Poll, Sample
from gateway.core.reasons import Health, Reason
from gateway.core.specs import CounterSpec, Primary
from gateway.core.steps import KFactor, MeterFactor
from gateway.core.totals.spans import SpanKind
from gateway.core.values import Value
from tests.support.flowmeter import FLOAT32, UINT16_LITRES, UINT32_LITRES, Flowmeter
from tests.support.lines import POINTS, Line
from tests.support.metering import HOUR

BROKEN = Reason.SENSOR_FAILURE
LITRE = 0.001


class Counting(Flowmeter):
    def __init__(self, *args, **settings):
        super().__init__(*args, primary=Primary.COUNTER, **settings)
        self.skid.poll(None, counter=self.shown)
        self._counted_at_start = self._floor(self.counted)

    def _floor(self, volume):
        step = self.step or self.counter.step
        return math.floor(volume / step + 1e-6) * step if step else volume

    @property
    def missing(self):
        """What the device has gained and VolumeTotal lacks, in m³."""
        return self._floor(self._latched) - self._counted_at_start - self.skid.totals.volume

    @property
    def is_exact(self):
        return abs(self.missing) < 1e-8

    @property
    def rate(self):
        return self.skid.meter.volume_flow


def test_the_totals_are_the_steps_whatever_the_flow_does_between_polls():
    meter, chance = Counting(), random.Random(1)
    meter.run(600, lambda _: chance.choice([0, 3, 45]))
    totals = meter.skid.totals
    assert meter.is_exact
    assert totals.mass == pytest.approx(1000 * totals.volume)
    assert (totals.uncertain_mass, totals.unmeasured_time) == (0, 0)


def test_the_rate_is_uncertain_until_it_is_known():
    meter = Counting()
    assert meter.rate.reason.status == "UncertainInitialValue"
    assert meter.seconds_until(Reason.GOOD, 5) == 4
    assert meter.rate.number == pytest.approx(36)
    idle = Counting()
    assert idle.seconds_until(Reason.GOOD, 20, flow=0) == 10
    assert (idle.rate.number, idle.skid.meter.health) == (0, Health.NORMAL)


@pytest.mark.parametrize(
    ("device", "flow", "within", "stops_in"),
    [
        ({}, 36, 0.01, 3),
        ({}, 1.5, 0.05, 10),
        ({"every": 5}, 36, 0.01, 15),
        ({"every": 60}, 36, 0.01, 180),
        ({"step": 1.0}, 36, 0.02, 303),
        ({"counter": FLOAT32, "shows": 20_000.0}, 36, 0.02, 3),
    ],
    ids=["fine", "slow flow", "every 5 s", "every minute", "whole m3", "float32"],
)
def test_the_rate_is_steady_and_settles_to_zero(device, flow, within, stops_in):
    meter = Counting(**device)
    meter.run(400, flow)
    gaps = len(meter.skid.gaps)
    for _ in range(600):
        meter.run(1, flow)
        assert (meter.rate.number, meter.rate.reason) == (
            pytest.approx(flow, rel=within),
            Reason.GOOD,
        )
    meter.run(device.get("every", 1), 0)
    meter.run(stops_in, 0)
    assert (meter.rate.number, meter.rate.reason) == (0, Reason.GOOD)
    meter.run(1000, 0)
    meter.run(400, flow)
    assert meter.rate.number == pytest.approx(flow, rel=within)
    assert len(meter.skid.gaps) == gaps
    assert abs(meter.missing) < (0.002 if device.get("counter") else 1e-8) + 0.6 * (
        "every" in device
    )


def test_a_coarse_counter_never_shows_a_good_zero_before_its_first_step():
    meter = Counting(CounterSpec(2**32, step=1.0))
    for _ in range(300):
        meter.run(1)
        assert meter.rate.reason is Reason.RATE_UNKNOWN or meter.rate.number == pytest.approx(
            36, 0.02
        )
    assert (meter.is_exact, meter.skid.totals.uncertain_mass) == (True, 0)


def test_one_burst_in_a_stopped_line_leaves_no_lasting_rate():
    meter = Counting()
    meter.run(30, 2)
    meter.run(600, 0)
    meter.run(1, 36)
    meter.run(10, 0)
    assert (meter.rate.number, meter.is_exact) == (0, True)


@pytest.mark.parametrize("wild", [0, 5.5, 5.2, 9, 3e6])
@pytest.mark.parametrize("polls", [1, 5, 60])
@pytest.mark.parametrize("flow", [0, 36])
def test_a_wild_number_invents_nothing_and_loses_nothing(wild, polls, flow):
    if wild and polls == 60 and wild < 100:
        wild += 200  # A number that a flow could explain is believed once it has lasted.
    meter = Counting(shows=5.0)
    meter.run(30, 36)
    meter.run(30, 0)
    meter.run(1, flow)
    meter.run(polls, flow, counter=wild if wild != 5.5 or polls == 1 else 55)
    meter.run(30, flow)
    assert meter.is_exact
    assert meter.skid.totals.reverse_mass == 0
    assert polls > 1 or not meter.skid.gaps


def test_a_reset_counts_on_from_zero_and_marks_the_gap():
    meter = Counting()
    meter.run(60)
    before, meter.counted = meter.skid.totals.volume, 0.0
    meter.run(60)
    assert meter.skid.totals.volume == pytest.approx(before + 0.6)
    assert "was reset" in meter.skid.gaps[0].cause


@pytest.mark.parametrize("counter", [UINT16_LITRES, UINT32_LITRES])
def test_a_reset_of_a_stopped_line_is_no_rollover(counter):
    meter = Counting(counter, shows=60.0)
    meter.run(60)
    meter.run(1800, 0)
    before, meter.counted = meter.skid.totals.volume, 0.0
    meter.run(600, 0)
    assert (meter.rate.number, meter.rate.reason) == (0, Reason.GOOD)
    meter.run(60)
    assert meter.skid.totals.volume == pytest.approx(before + meter.shown)


@pytest.mark.parametrize("short_of_its_end", [0.15, 0.2, 0.3])
def test_a_reset_near_the_end_of_a_small_counter_is_no_late_rollover(short_of_its_end):
    meter = Counting(UINT16_LITRES, shows=65.536 - 0.6 - short_of_its_end)
    meter.run(60)
    before, meter.counted = meter.skid.totals.volume, 0.0
    meter.run(60)
    assert meter.skid.totals.volume == pytest.approx(before + 0.6)
    assert "was reset" in meter.skid.gaps[0].cause


@pytest.mark.parametrize("every", [0, 2, 5, 10])
def test_a_small_counter_that_updates_seldom_rolls_over_with_no_gap(every):
    for shows in range(64_900, 65_000, 10):
        meter = Counting(UINT16_LITRES, shows=shows / 1000, every=every)
        meter.run(123)
        assert meter.is_exact
        assert not meter.skid.gaps


def test_a_reset_in_a_gap_is_not_taken_for_a_rollover():
    meter = Counting(UINT16_LITRES, shows=60.0)
    meter.run(60, 3.6)
    before, meter.counted = meter.skid.totals.volume, 0.0
    meter.go_silent(600, 3.6)
    meter.run(30, 3.6)
    assert meter.skid.totals.volume == pytest.approx(before + meter.shown)


def test_a_replaced_counter_books_nothing_and_says_so():
    meter = Counting()
    meter.run(60)
    before, meter.counted = meter.skid.totals.volume, 123_456.0
    meter.run(60)
    assert meter.skid.totals.volume == pytest.approx(before + 0.6, abs=0.021)
    assert "counter not believed" in meter.skid.events


def test_a_counter_that_may_have_gone_round_unseen_books_the_least():
    meter = Counting(UINT16_LITRES)
    meter.run(60)
    meter.go_silent(8000)
    meter.run(30)
    assert meter.missing == pytest.approx(65.536)
    assert any("rolled over unseen" in getattr(r, "detail", "") for r in meter.skid.ledger.records)


def test_a_counter_that_was_stuck_and_catches_up_adjusts_the_hour_that_closed_meanwhile():
    meter = Counting()
    meter.run(HOUR - 200)
    meter.run(400, counter=meter.shown)
    meter.run(30)
    assert meter.is_exact
    (hour,) = meter.skid.closed(SpanKind.HOUR)
    assert hour.amounts.mass + hour.adjustment.mass == pytest.approx(36_000, rel=1e-3)


def test_a_counter_that_runs_backwards_is_reverse_flow():
    meter = Counting()
    meter.run(30)
    forward, top = meter.skid.totals.volume, meter.shown
    for litres in range(5, 305, 5):
        meter.run(1, 0, counter=top - litres * LITRE)
    assert (meter.rate.number, meter.rate.reason) == (pytest.approx(-18), Reason.GOOD)
    assert (meter.skid.totals.volume, meter.skid.totals.reverse_mass) == pytest.approx(
        (forward, 300)
    )


@pytest.mark.parametrize("flow", [0, 3])
def test_a_small_wrong_step_that_was_booked_is_made_up_for(flow):
    meter = Counting()
    meter.run(30, 3)
    meter.run(3, flow, counter=meter.shown + 0.2)
    meter.run(60, flow)
    assert meter.rate.reason is (Reason.RATE_UNKNOWN if flow else Reason.GOOD)
    assert flow or meter.rate.number == 0
    meter.run(300, 3)
    assert (meter.is_exact, meter.skid.totals.reverse_mass) == (True, 0)
    assert (meter.rate.number, meter.rate.reason) == (pytest.approx(3, 0.03), Reason.GOOD)


def test_a_last_digit_that_flickers_counts_nothing():
    meter = Counting()
    meter.run(30)
    before, top = meter.skid.totals, meter.shown
    for second in range(200):
        meter.run(1, 0, counter=top - LITRE * (second % 4 < 2))
    assert meter.skid.totals[:3] == pytest.approx(before[:3])
    assert (meter.rate.number, meter.rate.reason) == (0, Reason.GOOD)


def test_the_meter_factor_applies_to_steps_and_to_what_is_recovered():
    meter = Counting(corrections=[MeterFactor(((0, 1.02),))])
    meter.run(60)
    meter.restart(100)
    meter.run(40)
    assert meter.skid.totals.volume == pytest.approx(1.02 * 1.995, abs=1e-8)


def test_nothing_from_maintenance_is_booked():
    meter = Counting()
    meter.run(60)
    before = meter.skid.totals.volume
    meter.skid.meter.set_maintenance(True, meter.skid.now)
    meter.run(100)
    meter.skid.meter.set_maintenance(False, meter.skid.now)
    meter.run(31)
    assert meter.skid.totals.volume == pytest.approx(before + 0.3)
    assert meter.skid.totals.maintenance_mass == pytest.approx(990, rel=0.01)


def test_a_line_that_drops_out_again_and_again_loses_nothing():
    meter = Counting()
    meter.run(5)
    for _ in range(150):
        meter.go_silent(5)
        meter.run(3)
    meter.run(15)
    assert meter.is_exact


PULSES = CounterSpec(10**6 / 12_500, "count", 1 / 12_500, k_factor=KFactor(12_500))


class CountingPulses(Counting):
    @property
    def shown(self):
        return math.floor(self._latched * 12_500 + 1e-6) % 10**6


@pytest.mark.parametrize("seed", range(30))
def test_the_volume_is_exact_to_the_pulse_through_outages_kills_and_rollovers(seed):
    chance = random.Random(seed)
    meter = CountingPulses(PULSES, shows=79.0, every=chance.choice([0, 0, 3]))
    meter.run(20)
    for _ in range(60):
        flow, seconds = chance.choice([0, 2, 36, 49]), chance.choice([1, 2, 3, 5, 12, 90])
        event = chance.randrange(7)
        if event == 0:
            meter.go_silent(seconds * chance.choice([1, 20]), flow)
        elif event == 1:
            meter.restart(seconds * chance.choice([1, 20]), flow)
        elif event == 2:
            # A kill loses the polls since the last save.
            saved = meter.skid.ledger.account
            meter.run(chance.randrange(3), flow)
            meter.restart(seconds, flow, account=saved)
        else:
            failed = [{}, {}, {"counter": BROKEN}, {"temperature": BROKEN}][event - 3]
            meter.run(seconds, flow, **failed)
        assert meter.missing > -1e-8
    meter.run(30, 0)
    assert meter.is_exact


TWO_COUNTERS = "volume_counter: [FT.total, FB.total]", "density: 1000 kg/m3", "max_flow: 50 m3/h"


def litres(start, flow=36):
    return lambda seconds: start + math.floor(seconds * flow / 3.6) * LITRE


@pytest.mark.parametrize("failure", [None, BROKEN, 0.0])
def test_a_switch_between_two_counters_loses_no_step(tmp_path, failure):
    line, first, second = Line(tmp_path, *TWO_COUNTERS), litres(5), litres(700)
    line.poll(FT_total=first, FB_total=second)
    line.run(30, FT_total=first, FB_total=second)
    line.run(8, FT_total=failure, FB_total=second)
    assert (line.quality, line.meter.mass_flow.number) == (Reason.GOOD, pytest.approx(36_000))
    line.run(30, FT_total=first, FB_total=second)
    assert line.totals.volume == pytest.approx(0.68)
    assert (line.gaps, line.totals.uncertain_mass) == ([], 0)


def test_a_gap_is_recovered_from_the_backup_counter_that_was_in_use(tmp_path):
    line, first, second = Line(tmp_path, *TWO_COUNTERS), litres(5), litres(700)
    line.poll(FB_total=second)
    line.run(30, FB_total=second)
    line.wait(100)
    line.run(30, FT_total=first, FB_total=second)
    assert line.totals.volume == pytest.approx(1.6)


def test_a_stuck_counter_is_found_by_its_backup(tmp_path):
    line = Line(tmp_path, *TWO_COUNTERS)
    line.run(30, FT_total=litres(5), FB_total=litres(700))
    line.run(30, FT_total=5.3, FB_total=litres(700))
    assert line.quality is Reason.INPUTS_DISAGREE
    assert line.current(SpanKind.HOUR).doubt


def test_a_reload_loses_no_step_even_if_it_changes_the_kind_of_meter(tmp_path):
    common = "volume_counter: FT.total", "density: 1000 kg/m3"
    line = Line(tmp_path, *common, "max_flow: 50 m3/h")
    readings = {"FT_total": litres(5), "FT_flow": 36}
    line.poll(**readings)
    for more in (["max_flow: 60 m3/h"], ["max_flow: 60 m3/h", "volume_flow: FT.flow"]) * 2:
        line.run(40, **readings)
        assert line.totals.volume == pytest.approx((line.now.monotonic - 1000) / 100)
        line.configure([*common, *more])


@pytest.mark.parametrize(("reason", "volume"), [(Reason.DEVICE_WARNING, 73.2), (Reason.GOOD, 1.2)])
def test_a_counter_that_stood_while_uncertain_may_catch_up_for_all_that_time(
    reason, volume, tmp_path
):
    """A device may hold its last count during a fault. A Good one that stands shows no flow."""
    line = Line(tmp_path, "volume_counter: FT.total", "density: 1000 kg/m3", "max_flow: 50 m3/h")
    for second in range(2 * HOUR + 121):
        line.wait(1)
        is_held = 60 < second < 2 * HOUR + 60
        count = 5000 + 0.01 * (60 if is_held else second)
        value = Value(count, line.now, reason if is_held else Reason.GOOD)
        line.plant.accept(Poll("FT", line.now, [Sample("FT.total", value)], 0.01))
    assert line.totals.volume == pytest.approx(volume, abs=0.011)


def held(start, end, reason=Reason.GOOD):
    return lambda second: (start, reason) if start < second < end else (second, Reason.GOOD)


@pytest.mark.parametrize(
    "first",
    [
        held(30, 39, Reason.DEVICE_WARNING),
        held(30, 90, Reason.DEVICE_WARNING),
        lambda second: (None, BROKEN) if 30 < second < 37 else held(30, 39)(second),
        held(30, 90),
        lambda second: (None, BROKEN) if second > 45 else (min(second, 30), Reason.GOOD),
        lambda second: (None, BROKEN) if 34 < second < 62 else (second // 5 * 5, Reason.GOOD),
        lambda second: (None, BROKEN) if second % 25 == 22 else (second // 5 * 5, Reason.GOOD),
    ],
    ids=["held", "long held", "late", "stuck", "stuck, then dead", "slow", "slow and flapping"],
)
def test_a_counter_that_lags_when_it_gives_way_loses_and_doubles_nothing(tmp_path, first):
    line = Line(tmp_path, *TWO_COUNTERS)
    for second in [*range(201), 200]:
        line.wait(1)
        shows, reason = first(second)
        count = Value(None if shows is None else 5 + shows / 100, line.now, reason, "A fault.")
        line.plant.accept(Poll("FT", line.now, [Sample("FT.total", count)], 0.01))
        line.poll(FB_total=700 + second / 100)
    assert (line.totals.volume, line.totals.reverse_mass) == (pytest.approx(2), 0)


def test_what_a_backup_counted_in_maintenance_is_never_booked(tmp_path):
    line = Line(tmp_path, *TWO_COUNTERS)
    line.run(30, FT_total=5, FB_total=700)
    line.meter.set_maintenance(True, line.now)
    line.run(30, FT_total=5, FB_total=litres(699.7))
    line.meter.set_maintenance(False, line.now)
    line.run(30, FT_total=5, FB_total=700.3)
    line.run(30, FT_total=BROKEN, FB_total=700.3)
    assert line.totals.volume == pytest.approx(0)


def test_the_rate_does_not_overshoot_when_the_flow_starts(tmp_path):
    line = Line(tmp_path, "volume_counter: FT.total", *TWO_COUNTERS[1:])
    line.run(30, FT_total=5)
    # The device adds 10 L each second, and one poll finds two of its updates.
    for count in (1, 21, 31, 31):
        line.run(1, FT_total=5 + count * LITRE)
        assert (line.quality, line.meter.volume_flow.number < 36.1) == (Reason.GOOD, True)


def test_a_counter_that_keeps_jumping_is_bad_and_floods_no_log(tmp_path):
    line = Line(tmp_path, "volume_counter: FT.total", *TWO_COUNTERS[1:])
    line.run(100, FT_total=litres(5, flow=3600))
    assert (line.quality, line.meter.health) == (Reason.FLOW_IMPLAUSIBLE, Health.FAILURE)
    assert "byte_order" in line.meter.mass_flow.detail
    line.run(30, FT_total=litres(104))
    assert (line.quality, line.meter.volume_flow.number) == (Reason.GOOD, pytest.approx(36))
    assert line.events.count("gap") <= 4


def in_maintenance(meter, work):
    meter.run(120)
    meter.run(120, flow=0)
    before = meter.skid.totals.volume
    meter.skid.meter.set_maintenance(True, meter.skid.now)
    work()
    meter.skid.meter.set_maintenance(False, meter.skid.now)
    return before


@pytest.mark.parametrize("by", [0.002, 0.05, 0.2, 1])
def test_a_counter_that_is_set_back_in_maintenance_loses_no_later_flow(by):
    meter = Counting()

    def set_back():
        meter.counted -= by
        meter.run(60, flow=0)

    before = in_maintenance(meter, set_back)
    meter.run(30, flow=0)
    shown = meter.shown
    meter.run(100, flow=3.6)
    assert meter.skid.totals.volume - before == pytest.approx(meter.shown - shown)


@pytest.mark.parametrize("every", [0, 8, 30])
def test_a_test_signal_that_shows_only_after_the_maintenance_is_not_counted(every):
    meter = Counting(every=every)
    before = in_maintenance(meter, lambda: meter.run(125))
    for _ in range(150):
        meter.run(1, flow=0)
        assert not meter.rate.number
    assert (meter.skid.totals.volume, meter.rate.reason) == (before, Reason.GOOD)


@pytest.mark.parametrize("shows", [5.0, 63.0])
def test_a_counter_that_stands_before_it_fails_catches_up_on_both(shows):
    meter = Counting(UINT16_LITRES, shows=shows)
    meter.run(60)
    meter.run(300, counter=meter.shown)
    meter.run(10, counter=BROKEN)
    meter.run(30)
    assert meter.is_exact
    assert meter.skid.totals.uncertain_mass == pytest.approx(3110)


def test_a_counter_below_zero_counts_reverse_flow_also_in_a_gap(tmp_path):
    settings = "volume_counter: FT.total", "max_flow: 50 m3/h", "density: 1000 kg/m3"
    line = Line(tmp_path, *settings, points=POINTS.replace("uint32, unit: L", "int32, unit: L"))

    def total(seconds):
        return -1000 - abs(seconds - 30) / 100

    line.run(90, FT_total=total)
    line.run(40)
    line.run(30, FT_total=total)
    assert line.totals.reverse_mass == pytest.approx(1300)


@pytest.mark.parametrize("every", [0, 10])
def test_the_first_steps_after_a_stop_get_the_factor_of_their_own_flow(tmp_path, every):
    settings = "volume_counter: FT.total", "max_flow: 50 m3/h", "density: 1000 kg/m3"
    line = Line(tmp_path, *settings, "meter_factor: {4 m3/h: 1.02, 36 m3/h: 1.0}")

    def total(seconds):
        updated = seconds - seconds % every if every else seconds
        return 5 + (min(updated, 100) + min(max(updated - 300, 0), 30)) / 100

    line.run(300, FT_total=total)
    before = line.totals.mass
    line.run(100, FT_total=total)
    assert line.totals.mass - before == pytest.approx(300)


def test_a_test_signal_is_not_counted_though_the_update_after_it_is_late(tmp_path):
    line = Line(tmp_path, "volume_counter: FT.total", "max_flow: 50 m3/h", "density: 1000 kg/m3")
    line.meter.set_maintenance(True, line.now)
    shown = 5.0
    for seconds in (27, 33, 27, 33, 27, 2):
        line.run(seconds, FT_total=(shown := shown + 0.1))
    line.meter.set_maintenance(False, line.now)
    line.run(31, FT_total=shown)
    line.run(200, FT_total=shown + 0.01)
    assert (line.totals.mass, line.quality) == (0, Reason.GOOD)


@pytest.mark.parametrize("gap", [0, 20])
def test_the_reset_of_a_counter_below_zero_is_no_flow(tmp_path, gap):
    settings = "volume_counter: FT.total", "max_flow: 50 m3/h", "density: 1000 kg/m3"
    line = Line(tmp_path, *settings, points=POINTS.replace("uint32, unit: L", "int32, unit: L"))
    line.run(1000, FT_total=lambda seconds: -20 + min(seconds, 51) / 100)
    line.run(gap)
    line.run(100, FT_total=lambda seconds: max(seconds - gap - 1050, 0) / 100)
    assert line.totals.mass == pytest.approx(1000)
