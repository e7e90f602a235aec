"""A meter that gets another name, with and without `formerly`."""

import pytest

from gateway.core.errors import RunError
from gateway.core.reasons import Reason
from gateway.core.specs import CounterSpec
from gateway.core.totals.spans import SpanKind
from gateway.store.offline import viewing
from tests.store.folders import as_after_a_kill, shown
from tests.support.metering import MIDNIGHT, Skid, audit_log, saved_gaps, saved_spans

WIRING = {"counter": CounterSpec(None, "register 5"), "reads": ("register 1", "register 5")}


class Site:
    """1 kg/s flows from 100 s before midnight, whatever the meter is called."""

    def __init__(self, state, by):
        self.state, self.by = state, by
        self.skid = Skid(MIDNIGHT - 100, **WIRING)
        self.books = self.skid.bookkeeper(state)

    async def run(self, seconds):
        for _ in range(seconds):
            self.skid.wait(1)
            self.skid.poll(counter=5 + (self.skid.now.utc - MIDNIGHT) / 1000)
        assert await self.books.save()

    async def change(self, *names, **settings):
        if self.by == "reload":
            self.skid.configure(names, **WIRING, **settings)
            self.books.reconfigure()
        else:
            await self.books.__aexit__()
            self.skid = Skid(self.skid.now.utc, names=names, **WIRING, **settings)
            self.books = await self.skid.bookkeeper(self.state).__aenter__()

    def mass(self, meter):
        """A restart misses a second, which the counter may or may not be asked for."""
        return pytest.approx(self.skid.tag("MassTotal", meter).number, abs=2.01)

    def hours(self, meter):
        hours = saved_spans(self.state, SpanKind.HOUR, meter)
        return [hour.amounts.mass + hour.adjustment.mass for hour in hours]


@pytest.fixture(params=["reload", "restart"])
async def site(state, request):
    """With a closed hour, a gap that the counter has recovered, and 399 kg."""
    site = Site(state, request.param)
    await site.books.__aenter__()
    await site.run(300)
    site.skid.wait(50)
    await site.run(50)
    assert shown(site.skid) == (399, Reason.GOOD)
    yield site
    await site.books.__aexit__()


def stored_meters(state):
    with viewing(state) as (_, found):
        return set(found.stored)


def renames(state):
    return [(e.old, e.new) for e in audit_log(state) if e.event == "meter renamed"]


async def test_totals_periods_and_gaps_follow_the_new_name_and_back(site, caplog):
    for new, old, mass in (("FQ2", "FQ", 459), ("FQ", "FQ2", 519)):
        await site.change(new, formerly=old)
        await site.run(60)
        assert site.mass(new) == mass
        assert site.hours(new) == [pytest.approx(99), pytest.approx(mass - 99, abs=2.01)]
        assert saved_gaps(site.state, new)[0].recovered_mass == pytest.approx(51)
        assert stored_meters(site.state) == {new}
    assert renames(site.state) == [("FQ", "FQ2"), ("FQ2", "FQ")]
    assert "no longer in the file" not in caplog.text


async def test_formerly_may_stay_in_the_file(site, caplog):
    for _ in range(2):
        await site.change("FQ2", formerly="FQ")
        await site.run(30)
    assert (site.mass("FQ2"), renames(site.state)) == (459, [("FQ", "FQ2")])
    assert "starts from zero" not in caplog.text


async def test_formerly_added_late_joins_the_two_accounts(site):
    await site.change("FQ2")
    await site.run(61)
    assert site.mass("FQ2") == 60
    await site.change("FQ2", formerly="FQ")
    await site.run(60)
    assert site.mass("FQ2") == 519
    assert sum(site.hours("FQ2")) == pytest.approx(site.skid.tag("MassTotal", "FQ2").number)
    assert stored_meters(site.state) == {"FQ2"}


@pytest.mark.parametrize("away_for", [61, 2 * 3600])
async def test_formerly_added_after_a_rename_and_back_joins_the_two_accounts(site, away_for):
    await site.change("FQ2")
    await site.run(away_for)
    counted = site.mass("FQ2").expected
    await site.change("FQ")
    await site.run(61)
    counted += site.mass("FQ").expected
    await site.change("FQ", formerly="FQ2")
    await site.books.save()
    assert site.mass("FQ") == counted
    for kind in (SpanKind.HOUR, SpanKind.DAY, SpanKind.BATCH):
        spans = saved_spans(site.state, kind)
        assert sum(s.amounts.mass + s.adjustment.mass for s in spans) == pytest.approx(counted)


async def test_a_late_join_keeps_the_day_and_the_batch_whole(site):
    await site.books.reset_batch("FQ", "anna")
    await site.run(10)
    before = [site.skid.tag(name).number for name in ("Day.Mass", "PreviousBatch.Mass")]
    await site.change("FQ2")
    await site.run(61)
    await site.change("FQ2", formerly="FQ")
    await site.books.save()
    names = "Day.Mass", "PreviousBatch.Mass", "BatchMassTotal", "Batch.Number"
    after = [site.skid.tag(name, "FQ2").number for name in names]
    assert after == pytest.approx([before[0] + 60, before[1], 70, 2])


async def test_two_meters_that_counted_at_once_are_not_joined(site, caplog):
    await site.change("FQ", "FQ2")
    await site.run(61)
    await site.change("FQ2", formerly="FQ")
    await site.run(60)
    assert site.mass("FQ2") == 120
    assert "both have counted at the same time" in caplog.text
    assert (stored_meters(site.state), renames(site.state)) == ({"FQ", "FQ2"}, [])


async def test_a_rename_is_replayed_from_the_journal(site):
    await site.books.back_up()
    await site.change("FQ2", formerly="FQ")
    await site.run(60)
    killed = as_after_a_kill(site.state)
    (killed / "totals.db").unlink()
    skid = Skid(site.skid.now.utc, names=["FQ2"], **WIRING)
    async with skid.bookkeeper(killed):
        assert shown(skid, meter="FQ2")[0] == site.skid.tag("MassTotal", "FQ2").number
    assert saved_spans(killed, SpanKind.HOUR, "FQ2")[0].amounts.mass == pytest.approx(99)
    assert stored_meters(killed) == {"FQ2"}


async def test_without_formerly_the_log_warns_and_the_counter_books_nothing_twice(site, caplog):
    await site.change("FQ2")
    await site.run(71)
    assert caplog.text.count('add "formerly: FQ" to FQ2') == 1
    assert site.mass("FQ2") == 70
    await site.change("FQ")
    await site.run(61)
    assert site.mass("FQ") == 459


async def test_formerly_of_an_unknown_meter_is_logged(site, caplog):
    await site.change("FQ2", formerly="typo")
    assert 'no totals of "typo", so FQ2 starts from zero' in caplog.text


async def test_a_start_with_the_file_from_before_a_rename_goes_on_under_the_old_name(site):
    await site.change("FQ2", formerly="FQ")
    await site.run(60)
    site.by = "restart"
    await site.change("FQ")
    await site.run(60)
    assert site.mass("FQ") == 519
    assert stored_meters(site.state) == {"FQ"}


async def test_a_report_that_a_rename_overtakes_fails_and_the_next_is_whole(site):
    async def report_during_a_rename():
        with viewing(site.state):
            await site.change("FQ2", formerly="FQ")
            await site.run(1)

    with pytest.raises(RunError, match=r'"FQ" was renamed.*rows may be missing.*again'):
        await report_during_a_rename()
    assert stored_meters(site.state) == {"FQ2"}
