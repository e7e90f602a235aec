"""What is recorded is what the meter published, and nothing else."""

import numpy as np
import pytest

from gateway.common.history import (
    HIGH,
    HOUR,
    INTEGRAL,
    LOW,
    MINUTE,
    MINUTE_COLUMNS,
    RECORDED,
    UNCERTAIN,
    USABLE,
)
from gateway.core.reasons import Reason
from gateway.core.specs import InputSpec
from gateway.core.values import Instant
from tests.support.history import (
    GAP,
    START,
    Code,
    gaps_in,
    in_32_bits,
    numbers_in,
    recording,
)
from tests.support.metering import MIDNIGHT, PRESSURE, wired


def ramp(seconds):
    return 10 + seconds % 1024 / 64


def ramp_from(first, last):
    return [(second, ramp(second)) for second in range(first, last + 1)]


async def test_each_tag_comes_back_after_a_restart_with_its_own_times_and_reasons(tmp_path):
    random, seen = np.random.default_rng(1), {}
    tags = "MassFlow", "VolumeFlow", "Temperature", "Density", "Pressure"
    async with recording(tmp_path, pressure=wired(PRESSURE)) as skid:

        def watch():
            for tag in tags:
                value, values = skid.tag(tag), seen.setdefault(tag, [])
                row = value.at.utc, value.reason.code, value.number and in_32_bits(value.number)
                values += [row] if row not in values[-1:] else []

        watch()
        skid.meter.watch(watch)
        for _ in range(200):
            skid.wait(0.75)
            failed = random.random() < 0.1
            skid.poll(Reason.SENSOR_FAILURE if failed else random.uniform(1, 55), None)
            skid.wait(0.25)
            skid.poll(None, random.uniform(10, 30), pressure=random.uniform(9, 20))
            await skid.history.write()

    async with recording(tmp_path, start=MIDNIGHT + 999) as skid:
        for tag in tags:
            found = await skid.history.excerpt("FQ", tag, 0, START + 201_000, enough=10**6)
            rows = [
                (time / 1000, reason, None if np.isnan(number) else number)
                for time, number, reason in zip(*found.values, strict=True)
            ]
            assert rows[:-1] == sorted(seen[tag], key=lambda row: row[0])
            assert Code(rows[-1][1]) == GAP
    assert {reason for _, reason, _ in seen["MassFlow"]} == {0, 100, 105, 200}


async def test_totals_are_kept_each_minute_to_the_last_bit(tmp_path):
    async with recording(tmp_path) as skid:
        shown = []
        for _ in range(3):
            await skid.record(60, ramp)
            shown.append(skid.tag("MassTotal").number)
        assert [number for _, number in numbers_in(await skid.values("MassTotal"))] == shown


async def test_a_kill_loses_only_the_open_minute(tmp_path):
    async with recording(tmp_path) as killed:
        await killed.record(179, ramp)
        async with recording(tmp_path, start=MIDNIGHT + 200) as skid:
            values = await skid.values()
    assert numbers_in(values) == ramp_from(1, 119)
    assert gaps_in(values) == [(120, 200)]


async def test_a_freeze_is_a_gap_and_no_stale_value_follows_it(tmp_path):
    async with recording(tmp_path) as skid:
        await skid.record(10, ramp)
        # The flow is read again before anything has been expired.
        skid.now = Instant(skid.now.monotonic + 46, skid.now.utc + 46)
        skid.poll(20, None)
        await skid.record(5, ramp)
        values = await skid.values("Temperature")
        summed = (await skid.history.trend("FQ", ["Temperature"], START, START + MINUTE, MINUTE))[1]
    assert gaps_in(values) == [(11, 56.5)]
    assert [time for time, _ in numbers_in(values)] == [*range(1, 11), *range(57, 62)]
    assert summed["Temperature"][0, USABLE] == 10 + 3


async def test_a_clock_that_steps_back_overwrites_nothing(tmp_path):
    async with recording(tmp_path) as skid:
        await skid.record(300, flow=10)
        skid.step_clock(-200)
        await skid.record(300, flow=20)
        values = await skid.values()
        (rows,) = [some async for some in skid.history.minutes("FQ", START + MINUTE, START + HOUR)]
    marks = [(row[MINUTE_COLUMNS.index("status")], row[-2]) for row in rows]
    assert marks == [("Uncertain", "recorded twice")] * 5
    assert [t for t, number in values if number == 10 and t != 100.5] == [*range(1, 301)]
    assert [t for t, number in values if number == 20] == [*range(101, 401)]
    assert gaps_in(values) == []


@pytest.mark.parametrize(("back", "good_for"), [(200, 5), (30, 5), (30, 0)])
async def test_a_failure_after_a_step_back_outlasts_the_first_pass(tmp_path, back, good_for):
    async with recording(tmp_path) as skid:
        await skid.record(330)
        skid.step_clock(-back)
        skid.wait(0.25)
        await skid.record(good_for)
        skid.wait(0.75)
        skid.poll(Reason.SENSOR_FAILURE)
        for _ in range(500):
            skid.wait(1)
            await skid.history.write()
        after = START + 6 * MINUTE, START + 10 * MINUTE
        (rows,) = [some async for some in skid.history.minutes("FQ", START, after[1])]
        found = await skid.history.excerpt("FQ", "MassFlow", 0, after[0], enough=10**6)
    assert [row[MINUTE_COLUMNS.index("status")] for row in rows[6:]] == ["Bad"] * 4
    assert np.isnan(found.values.numbers[-1])


async def test_a_second_pass_that_stops_early_does_not_cover_a_failure_in_the_first(tmp_path):
    async with recording(tmp_path) as skid:
        skid.poll(Reason.SENSOR_FAILURE)
        for _ in range(300):
            skid.wait(1)
            await skid.history.write()
    async with recording(tmp_path, start=MIDNIGHT + 70) as skid:
        await skid.record(20)
    async with recording(tmp_path, start=MIDNIGHT + 999) as skid:
        (rows,) = [some async for some in skid.history.minutes("FQ", START, START + 5 * MINUTE)]
    assert [row[MINUTE_COLUMNS.index("status")] for row in rows[2:]] == ["Bad"] * 3
    assert [row[-2].endswith(", recorded twice") for row in rows[1:3]] == [True, False]


async def test_a_clock_that_steps_forward_leaves_a_gap_and_deletes_nothing(tmp_path):
    ten_years = 3650 * 86400
    async with recording(tmp_path) as skid:
        await skid.record(100, ramp)
        skid.step_clock(ten_years)
        await skid.record(100, flow=20)
        values = await skid.values()
    assert numbers_in(values)[:100] == ramp_from(1, 100)
    assert gaps_in(values) == [(101, ten_years + 100.5)]


async def test_a_value_that_never_changes_holds_in_every_window_and_after_a_gap(tmp_path):
    async with recording(tmp_path, temperature=InputSpec(substitute=25)) as skid:
        await skid.record(600, every=2)
        skid.wait(100)
        await skid.record(100, every=2)
        assert await skid.values("Temperature") == [
            (0, 25),
            (601, GAP),
            (699.5, 25),
            (800.001, GAP),
        ]
        window = START + 400_000, START + 500_000
        found = await skid.history.excerpt("FQ", "Temperature", *window, enough=9, bounds=True)
    assert (found.values.size, found.before.times[0], found.before.numbers[0]) == (0, START, 25)


async def test_a_slow_poll_keeps_each_reading_once(tmp_path):
    async with recording(tmp_path, stale_after=900) as skid:
        for _ in range(4):
            for _ in range(150):
                skid.wait(2)
                await skid.history.write()
            skid.poll(12)
        assert numbers_in(await skid.values()) == [(300 * n, 12) for n in range(1, 5)]


async def test_a_reload_that_changes_the_tags_loses_no_reading(tmp_path):
    async with recording(tmp_path) as skid:
        await skid.record(30, ramp)
        skid.reload(pressure=wired(PRESSURE), names=("FQ", "NEW"))
        await skid.record(60, ramp, pressure=16)
        skid.reload()
        await skid.record(30, ramp)
        assert numbers_in(await skid.values()) == ramp_from(1, 120)
        assert gaps_in(await skid.values()) == []
        assert numbers_in(await skid.values("Pressure")) == [(t, 16) for t in range(31, 91)]
        assert numbers_in(await skid.values(meter="NEW")) == ramp_from(31, 90)


async def test_history_can_be_turned_off_and_on_by_a_reload(tmp_path):
    async with recording(tmp_path) as skid:
        await skid.record(70, ramp)
        settings, skid.history_settings = skid.history_settings, None
        skid.reload()
        assert not skid.meter.watchers
        await skid.record(70, ramp)
        skid.history_settings = settings
        skid.reload()
        await skid.record(10, ramp)
        assert numbers_in(await skid.values()) == ramp_from(1, 70) + ramp_from(140, 150)


@pytest.mark.parametrize("by_reload", [True, False])
async def test_a_renamed_meter_keeps_its_history_for_good(tmp_path, by_reload):
    renamed = {"names": ("NEW",), "formerly": "FQ"}
    async with recording(tmp_path) as skid:
        await skid.record(90, ramp)
        if by_reload:
            skid.reload(**renamed)
    if not by_reload:
        skid.configure(**renamed)
        async with type(skid.history)(tmp_path, skid.plant, lambda: skid.history_settings):
            pass
    async with recording(tmp_path, start=MIDNIGHT + 100) as skid:
        assert numbers_in(await skid.values(meter="NEW"))[:90] == ramp_from(1, 90)
        assert numbers_in(await skid.values(meter="FQ")) == []


async def test_two_meters_that_ran_together_are_not_joined(tmp_path):
    async with recording(tmp_path) as skid:
        skid.reload(names=("FQ", "OLD"))
        await skid.record(70, ramp)
        skid.reload(formerly="OLD")
        await skid.history.write()
        assert numbers_in(await skid.values(meter="OLD")) == ramp_from(1, 70)


async def test_a_long_trend_agrees_with_the_readings_and_keeps_a_peak(tmp_path):
    def flow(seconds):
        return 52 if seconds == 4000 else ramp(seconds)

    async with recording(tmp_path) as skid:
        await skid.record(4200, flow, every=2)
    async with recording(tmp_path, start=MIDNIGHT + 4500) as skid:
        await skid.record(200, flow, every=2)
        for span, step in ((2 * HOUR, 15_000), (9 * HOUR, 5 * MINUTE), (9000 * HOUR, 24 * HOUR)):
            trend = await skid.history.trend("FQ", ["VolumeFlow"], START, START + span, step)
            summed = trend.summaries["VolumeFlow"]
            held = [*range(2, 4200, 2), *range(4502, 4700, 2)]
            assert (np.nanmin(summed[:, LOW]), np.nanmax(summed[:, HIGH])) == (10, 52)
            assert summed[:, INTEGRAL].sum() == pytest.approx(2 * sum(map(flow, held)), 1e-5)
            seconds = summed[:, [USABLE, UNCERTAIN, RECORDED]].sum(axis=0)
            assert seconds == pytest.approx([2 * len(held), 2, 4400], abs=0.01)


async def test_minutes_say_what_was_uncertain_bad_and_not_recorded(tmp_path):
    async with recording(tmp_path) as skid:
        await skid.record(59)
        await skid.record(30, flow=3.6)
        await skid.record(30, flow=7.2)
        await skid.record(15, flow=51)
        await skid.record(15, flow=Reason.SENSOR_FAILURE)
        await skid.record(1)
    async with recording(tmp_path, start=MIDNIGHT + 240) as skid:
        await skid.record(70, flow=Reason.SENSOR_FAILURE)
        (rows,) = [some async for some in skid.history.minutes("FQ", START + MINUTE, START + HOUR)]
    good, mixed, missing, bad = (dict(zip(MINUTE_COLUMNS, row, strict=True)) for row in rows)
    assert good == good | {
        **{"minute": "2026-01-05 00:01:00", "status": "Good", "readings": 60, "reason": ""},
        **{"mass flow (kg/h)": 5400, "lowest (kg/h)": 3600, "highest (kg/h)": 7200},
        **{"temperature (degC)": 20, "pressure (bara)": None, "MassTotal (kg)": 147.5},
    }
    assert mixed == mixed | {
        **{"status": "Uncertain", "mass flow (kg/h)": 51000, "reason": "sensor failure"},
        **{"uncertain (s)": 15, "bad (s)": 15, "not recorded (s)": 30},
    }
    assert (missing["status"], missing["mass flow (kg/h)"]) == ("Not recorded", None)
    assert (bad["status"], bad["mass flow (kg/h)"], bad["bad (s)"]) == ("Bad", None, 60)


@pytest.mark.parametrize("step", [10_000, MINUTE, 5 * MINUTE, HOUR, 24 * HOUR])
async def test_a_trend_shows_time_that_was_recorded_twice_as_uncertain(tmp_path, step):
    async with recording(tmp_path, stale_after=9) as skid:
        await skid.record(500, flow=10, every=2)
        skid.step_clock(-101)
        await skid.record(120, flow=20, every=2)
        trend = await skid.history.trend("FQ", ["MassFlow"], START, START + HOUR, step)
    twice = np.diff(trend.edges.clip(START + 400_500, START + 501_000)) / 1000
    assert trend.summaries["MassFlow"][:, UNCERTAIN] == pytest.approx(twice, abs=0.01)
