"""A ledger goes on from another member's last reading, on a virtual clock."""

import pytest

from gateway.core.reasons import Reason
from gateway.core.totals.stops import Pause
from gateway.store.encoding import StoredAccount
from tests.support.lines import DESIGN, POINTS, Line

WATER, LIMIT = "density: 1000 kg/m3", "max_flow: 50 m3/h"
KINDS = {
    "rate": (["volume_flow: FT.flow", LIMIT, WATER], 10),
    "rate and counter": (
        ["volume_flow: FT.flow", "volume_counter: FT.total", LIMIT, WATER, "meter_factor: 1.02"],
        10.2,
    ),
    "counter": (["volume_counter: FT.total", LIMIT, WATER], 10),
    "dp": (["dp: FT.dp", DESIGN, "density: FB.rho"], 10),
    "Coriolis": (["mass_flow: FT.mass", "max_flow: 50 t/h", "density: FB.rho"], 10),
}


def run(line, first, last, **instead):
    for second in range(first, last):
        readings = {"FT_flow": 36, "FT_total": 5 + second / 100, "FT_dp": 0.25, "FT_mass": 36_000}
        line.poll(**readings | {"FB_rho": 1000} | instead)
        if second < last - 1:
            line.wait(1)


def handed_over(
    folder, settings, *, after=2, clock_ahead=-40.0, points=POINTS, counter=None, **last_poll
):
    """The old line was last read in second 29, and the new one is about to be."""
    old, each_poll = (
        Line(folder, *settings, points=points),
        {"FT_total": counter} if counter else {},
    )
    run(old, 0, 29, **each_poll)
    old.wait(1)
    run(old, 29, 30, **each_poll | last_poll)
    old.ledger.hand_over("Handed over.")
    new = Line(
        folder,
        *settings,
        points=points,
        account=StoredAccount.of(old.ledger.account).account(),
        pause=Pause("Handed over.", clock_ahead, is_handover=True),
        start=old.now.utc + after - 1 + clock_ahead,
    )
    new.wait(1)
    return new


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_meter_goes_on_with_no_gap_whatever_the_clocks_say(tmp_path, kind):
    settings, kg_per_second = KINDS[kind]
    line = handed_over(tmp_path, settings)
    run(line, 31, 61)
    assert line.gaps == []
    assert line.totals.mass == pytest.approx(60 * kg_per_second, abs=1e-6)
    assert line.quality is Reason.GOOD


@pytest.mark.parametrize(
    ("how", "first_poll", "seconds"),
    [({"after": 20}, 49, 20), ({"FT_flow": Reason.SENSOR_FAILURE}, 31, 3)],
)
def test_a_slow_handover_or_a_failed_last_reading_is_a_gap(tmp_path, how, first_poll, seconds):
    line = handed_over(tmp_path, KINDS["rate"][0], **how)
    run(line, first_poll, 61)
    assert [gap.seconds for gap in line.gaps] == [pytest.approx(seconds)]
    assert line.totals.mass == pytest.approx((60 - seconds) * 10)


def test_a_meter_that_the_new_member_cannot_reach_is_a_gap_from_the_last_reading(tmp_path):
    line = handed_over(tmp_path, KINDS["rate"][0])
    for _ in range(19):
        line.wait(1)
    run(line, 50, 61)
    assert [gap.seconds for gap in line.gaps] == [pytest.approx(21)]


def test_a_counter_that_jumps_at_the_handover_is_not_believed(tmp_path):
    line = handed_over(tmp_path, KINDS["counter"][0])
    run(line, 31, 32, FT_total=900.0)
    assert line.totals.mass == pytest.approx(290)


@pytest.mark.parametrize(("short_of_its_end", "is_a_gap"), [(0.015, False), (0.15, True)])
def test_a_small_counter_may_roll_over_at_the_handover_but_a_reset_is_no_flow(
    tmp_path, short_of_its_end, is_a_gap
):
    points = POINTS.replace("type: uint32, unit: L", "type: uint16, unit: L")
    last = 65.536 - short_of_its_end

    def before(seconds):
        return last - (29 - seconds) / 100

    line = handed_over(tmp_path, KINDS["counter"][0], points=points, counter=before)
    run(line, 31, 61, FT_total=lambda seconds: 0.005 + (seconds - 1) / 100)
    assert bool(line.gaps) == is_a_gap
    assert line.totals.mass == pytest.approx(585 if is_a_gap else 600)
