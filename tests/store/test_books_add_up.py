"""The laws of the books, over month ends, daylight saving and leap days.

As in test_truth.py, a seeded sequence of events happens, here to several meters and a balance.
A longer search: `python -m tests.store.test_books_add_up FIRST_SEED COUNT`.
"""

import asyncio
import logging
import math
import random
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from gateway.core.errors import InputError
from gateway.core.reasons import Reason
from gateway.core.totals.membership import net
from gateway.core.totals.spans import PERIOD_KINDS, Correction, SpanKind
from gateway.store import offline
from gateway.store.queries import Queries
from tests.support.metering import DAY, HOUR, utc
from tests.support.yard import BERLIN, POLL, SIGNS, Yard

HOURS, SHIFTS, DAYS, MONTHS = PERIOD_KINDS
STARTS = "2028-02-26 17:20Z", "2027-03-26 09:05Z", "2027-10-28 22:40Z", "2027-12-29 03:00Z"


def near(kg):
    return pytest.approx(kg, abs=0.01)


def net_corrected(span):
    return span.corrected - span.amounts.reverse_mass - span.adjustment.reverse_mass


class Trial:
    """Each method in EVENTS is one."""

    def __init__(self, folder, seed):
        self.folder, self.state = folder, folder / "0"
        self.chance = random.Random(seed)
        self.utc = utc(STARTS[seed % len(STARTS)])
        self.names, self.formerly = {letter: letter for letter in "ABCD"}, {}
        self.signs = dict(SIGNS)
        """By letter, as are the rest."""
        self.flows = dict.fromkeys(self.names, 1.0)
        self.tickets = dict.fromkeys(self.names, 0)
        self.by_hand = dict.fromkeys(self.names, 0.0)
        self.first_figures = {}
        self.earlier_signs = []
        """Each with the time until which it held."""

    def settings(self):
        signs = {self.names[letter]: sign for letter, sign in self.signs.items()}
        return {"names": self.names.values(), "signs": signs, "formerly": self.formerly}

    async def start(self):
        self.yard = Yard(self.utc, **self.settings())
        self.books = await self.yard.bookkeeper(self.state).__aenter__()
        self.yard.poll(**self.flows)

    async def stop(self):
        self.utc = self.yard.now.utc
        await self.books.__aexit__()

    def some_time(self):
        return self.chance.choice([POLL, 3 * HOUR, 14 * HOUR, 30 * HOUR])

    def any_meter(self):
        return self.chance.choice("ABCD")

    async def flow(self):
        self.flows = {letter: self.chance.choice([0, -1, 2, 7.3]) for letter in self.names}
        self.yard.run(self.some_time(), every=POLL, **self.flows)

    async def one_meter_lags(self):
        """So it closes a period later than the others."""
        late = self.any_meter()
        self.yard.run(HOUR, every=POLL, **{m: f for m, f in self.flows.items() if m != late})
        await self.check()
        self.yard.run(POLL, every=POLL, **self.flows)

    async def no_density(self):
        """Its mass is booked late."""
        broken = Reason.SENSOR_FAILURE
        self.yard.run(3 * HOUR + self.some_time(), every=POLL, temperature=broken, **self.flows)
        if self.chance.random() < 0.5:
            self.other_members()
            await self.reload()
        self.yard.run(POLL, every=POLL, **self.flows)

    async def restart(self):
        await self.stop()
        self.utc += self.chance.choice([5, self.some_time(), 2.5 * DAY])
        await self.start()

    async def kill(self):
        left = shutil.copytree(self.state, self.folder / str(int(self.state.name) + 1))
        await self.stop()
        self.state, self.utc = left, self.utc + self.some_time()
        await self.start()

    async def reload(self):
        self.yard.configure(**self.settings())
        self.books.reconfigure()

    def other_members(self):
        self.earlier_signs.append((self.yard.now.utc, self.signs))
        letters = self.chance.sample("ABCD", self.chance.randint(1, 4))
        self.signs = {letter: self.chance.choice([1, -1]) for letter in letters}

    async def change_members(self):
        self.other_members()
        await self.chance.choice([self.reload, self.restart])()

    async def rename(self):
        letter = self.any_meter()
        old = self.names[letter]
        self.names[letter], self.formerly = f"{old}+", {f"{old}+": old}
        await self.chance.choice([self.reload, self.restart])()

    async def end_batch(self):
        letter = self.any_meter()
        self.tickets[letter] += 1
        number = self.tickets[letter]
        assert await self.books.reset_batch(self.names[letter], "anna", f"T{number}") == number

    async def adjust(self):
        letter, mass = self.any_meter(), self.chance.choice([-800, 55.5, 1200])
        name, now = self.names[letter], self.yard.now.utc
        day = BERLIN.day_of(now - self.chance.choice([1, 2, 4]) * DAY)
        try:
            if self.chance.random() < 0.5:
                await self.books.correct_day(name, day, mass, "why", "ben")
            else:
                spec, asked = self.yard.plant.meters[name].spec, Correction(mass, now, "ben", "why")
                await self.stop()
                try:
                    offline.correct_day(self.state, spec, BERLIN, day, asked)
                finally:
                    await self.start()
            self.by_hand[letter] += mass
        except InputError:
            pass

    EVENTS = (
        *(flow, flow, flow, one_meter_lags, no_density, restart, kill),
        *(change_members, rename, end_batch, end_batch, adjust, adjust),
    )

    async def check(self):
        assert await self.books.save()
        with offline.viewing(self.state) as (reader, found):
            accounts = {name: found.account(name) for name in found.stored}
            queries = Queries(reader, accounts.get, found.memberships, BERLIN)
            spans = {
                letter: {kind: [*queries.spans(name, kind, 0, math.inf)] for kind in SpanKind}
                for letter, name in (self.names | {"NH3": "NH3"}).items()
            }
        for letter, name in self.names.items():
            self.check_months(spans[letter])
            self.check_meter(letter, spans[letter], accounts[name].totals)
        self.check_months(spans["NH3"])
        self.check_balance(spans)
        return spans

    def check_months(self, spans):
        for month in spans[MONTHS]:
            days = [day for day in spans[DAYS] if month.start <= day.middle < month.end]
            assert month.corrected == near(sum(day.corrected for day in days))
            assert BERLIN.local(month.end).strftime("%d %H:%M") == "01 06:00"

    def check_meter(self, letter, spans, totals):
        batches, name = spans[SpanKind.BATCH], self.names[letter]
        assert [b.number for b in batches] == [*range(1, self.tickets[letter] + 2)]
        assert all(batch.label == f"T{batch.number}" for batch in batches[:-1])
        assert sum(batch.corrected for batch in batches) == near(totals.mass)
        assert sum(m.corrected for m in spans[MONTHS]) == near(totals.mass + self.by_hand[letter])
        for folder, span in self.published(spans):
            assert self.yard.tag(f"{folder}.Mass", name).number == near(span.amounts.mass), folder
            if folder.endswith("Month") or span.closed:
                shown = self.yard.tag(f"{folder}.Adjustment", name).number
                assert shown == near(span.adjusted_by), folder

    def published(self, spans):
        for kind in PERIOD_KINDS:
            current = next(place for place, span in enumerate(spans[kind]) if not span.closed)
            yield kind.value, spans[kind][current]
            if current:
                yield f"Previous{kind.value}", spans[kind][current - 1]

    def check_balance(self, spans):
        own = spans["NH3"]
        total = self.yard.sum("MassTotal").number
        assert sum(hour.corrected for hour in own[HOURS]) == near(total) or self.earlier_signs
        assert sum(day.corrected - self.corrections_in(day, spans) for day in own[DAYS]) == near(
            total
        )
        for folder, span in self.published(own):
            shown = self.yard.sum(f"{folder}.Mass")
            assert shown.number == near(span.mass), folder
            assert (shown.reason is Reason.GOOD) == (not span.doubt), folder
        for kind in PERIOD_KINDS:
            for span in (span for span in own[kind] if span.closed):
                figures = near(span.mass), span.status
                assert self.first_figures.setdefault((kind, span.end), figures) == (
                    span.mass,
                    span.status,
                )
                if signs := self.signs_throughout(span):
                    members = {
                        m: next(s for s in spans[m][kind] if s.end == span.end) for m in signs
                    }
                    expected = sum(signs[m] * net_corrected(s) for m, s in members.items())
                    assert span.corrected == near(expected)
                    assert span.mass == near(
                        sum(signs[m] * net(s.amounts) for m, s in members.items())
                    )
                    assert bool(span.doubt) == any(s.doubt for s in members.values())

    def signs_at(self, moment):
        return next((signs for until, signs in self.earlier_signs if until >= moment), self.signs)

    def signs_throughout(self, span):
        changes = (until for until, _ in self.earlier_signs)
        return (
            None if any(span.start <= t <= span.end for t in changes) else self.signs_at(span.end)
        )

    def corrections_in(self, day, spans):
        return sum(
            sign * span.by_hand
            for letter, sign in self.signs_at(day.end).items()
            for span in spans[letter][DAYS]
            if span.end == day.end
        )


@pytest.mark.parametrize("seed", range(4))
async def test_days_add_up_to_months_tickets_to_the_total_and_members_to_the_balance(state, seed):
    trial = Trial(state, seed)
    await trial.start()
    try:
        events, months = 0, 0
        while events < 30 or months < 2:
            await trial.chance.choice(Trial.EVENTS)(trial)
            events, months = events + 1, len((await trial.check())["NH3"][MONTHS])
    finally:
        await trial.stop()


async def search(first, count):
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                await test_days_add_up_to_months_tickets_to_the_total_and_members_to_the_balance(
                    Path(scratch), seed
                )
            except AssertionError:
                logging.getLogger("books").exception("It fails at seed %d", seed)


if __name__ == "__main__":
    logging.getLogger("gateway").setLevel(logging.CRITICAL)
    asyncio.run(search(*map(int, sys.argv[1:3])))
