import pytest

from gateway.core.values import Instant
from gateway.pair.board import Board, Head, Presence
from gateway.pair.decision import Move, decide
from gateway.pair.sight import Sight
from gateway.store.pair_mark import PairMark

HEAD = Head(
    generation=2,
    lineage="L",
    term=5,
    member="a",
    run="1",
    save=100,
    serial=9,
    mass=500,
    totals_end=1,
    valid_for=3,
)
ACTIVE, STANDBY = PairMark(2, "L", 5, was_active=True), PairMark(2, "L", 5)


def member(name, mark=PairMark(), **more):  # noqa: B008
    more = {"has_totals": bool(mark.generation or more.get("mass")), "run": name} | more
    return Presence(member=name, version="", role="", mark=mark, **more)


def move(me, other=None, head=HEAD, *, lives=True, restored=False, left=False):
    return decide(me, other, head, other_lives=lives, restored=restored, was_left=left).move


@pytest.mark.parametrize(
    ("me", "expected"),
    [
        (member("a", ACTIVE, save=100), Move.RESUME),
        (member("a", ACTIVE, save=900, mass=900), Move.RESUME),
        (member("a", ACTIVE, save=99), Move.FOLLOW),
        (member("a", ACTIVE._replace(term=4), save=900, mass=900), Move.FOLLOW),
        (member("a"), Move.FOLLOW),
        (member("b", STANDBY, save=100), Move.FOLLOW),
        (member("b", STANDBY, save=101), Move.WAIT),
        (member("b", STANDBY._replace(term=6)), Move.WAIT),
        (member("b", STANDBY, serial=10), Move.WAIT),
        (member("b", PairMark(3, "M", 1)), Move.WAIT),
        (member("b", PairMark(3, "M", was_active=True, promoted=True)), Move.FILL),
        (member("b", PairMark(1, "K", 9, was_active=True), mass=900), Move.FOLLOW),
        (member("b", PairMark(2), mass=501), Move.FILL),
        (member("b", PairMark(2), mass=499), Move.FOLLOW),
        (member("b", mass=501), Move.WAIT),
    ],
)
def test_a_folder_goes_on_from_etcd_only_if_it_knows_of_nothing_later(me, expected):
    assert move(me) is expected


@pytest.mark.parametrize("me", [member("b", STANDBY), member("b", ACTIVE._replace(term=4))])
def test_nobody_counts_in_place_of_a_member_that_was_stopped_while_active(me):
    assert move(me, lives=False, left=True) is Move.STAND_BY
    assert move(me, lives=True, left=True) is Move.FOLLOW


def test_nobody_goes_on_from_an_etcd_that_only_the_other_member_knows_to_be_old():
    me = member("b", STANDBY, save=90)
    assert move(me, restored=True) is Move.WAIT
    assert move(me, member("a", ACTIVE._replace(term=6)), lives=False) is Move.WAIT
    assert move(member("a", ACTIVE, save=100), member("b", STANDBY, doubts="L")) is Move.FILL


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (member("a"), member("b")),
        (member("b", mass=1), member("a")),
        (member("b", ACTIVE, save=7), member("a", STANDBY, save=7)),
        (member("b", STANDBY, save=8), member("a", ACTIVE, save=7)),
        (member("b", ACTIVE._replace(term=6), mass=1), member("a", ACTIVE, save=99, mass=2)),
        (member("b", STANDBY, mass=2), member("a", PairMark(2), mass=1)),
        (member("b", STANDBY, mass=1), member("a", mass=2)),
    ],
)
def test_an_empty_etcd_is_filled_by_the_furthest_member_once_both_are_there(winner, loser):
    assert move(winner, loser, None) is Move.WAIT
    winner, loser = (each.model_copy(update={"doubts": "none"}) for each in (winner, loser))
    assert move(winner, loser, None, lives=False) is Move.WAIT
    assert (move(winner, loser, None), move(loser, winner, None)) == (Move.FILL, Move.WAIT)


def test_two_single_gateways_need_an_operator_to_choose():
    a, b = (member(name, mass=mass, doubts="none") for name, mass in (("a", 1), ("b", 2)))
    assert move(a, b, None) is move(b, a, None) is Move.WAIT


def sees(sight, now, **head):
    head = HEAD.model_copy(update=head)
    sight.take(Board(head, head.packed(), {}, 1), now - 0.01, now)


def test_the_standby_waits_until_the_totals_of_the_other_have_gone_bad():
    sight = Sight("a")
    sees(sight, 10.0)
    assert [sight.is_head_silent(now) for now in (13.0, 13.3)] == [False, True]


def test_after_an_election_the_active_member_gets_time_to_commit():
    sight = Sight("a")
    sees(sight, 10.0)
    sight.lose()
    sees(sight, 14.0)
    assert [sight.is_head_silent(now) for now in (14.0, 15.0, 15.4)] == [False, False, True]


def test_the_clocks_are_compared_by_the_quickest_commit():
    sight = Sight("a")
    for second, delay in enumerate((0.3, 0.01, 0.2)):
        sent = {"monotonic": 700.0 + second, "utc": 5000.0 + second, "round_trip": 0.01}
        sees(sight, 10 + second + delay, **sent)
    assert sight.clock_ahead(Instant(15.0, 5045.0)) == pytest.approx(40)


@pytest.mark.parametrize(("ahead", "found"), [(0, 0), (2, 2.06)])
def test_the_delays_of_a_busy_host_do_not_pass_for_a_difference_of_the_clocks(ahead, found):
    sight = Sight("a")
    for second, delay in enumerate((0.3, 0.07, 0.2)):
        sent = {"monotonic": 700.0 + second, "utc": 5000.0 + second, "round_trip": 0.01}
        sees(sight, 10 + second + delay, **sent)
    assert sight.clock_ahead(Instant(15.0, 5005.0 + ahead)) == pytest.approx(found)
