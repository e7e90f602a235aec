"""Reads the database for the running gateway, in a thread of its own."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from itertools import chain
from operator import attrgetter
from typing import TypeVar

from gateway.common.books import Layout
from gateway.common.worker import Worker
from gateway.core.errors import RunError
from gateway.core.plant import Plant
from gateway.core.totals.account import Account
from gateway.core.totals.balance_spans import BalanceSpan
from gateway.core.totals.spans import Span, SpanKind
from gateway.store.folder import StateFolder
from gateway.store.ledgers import Ledgers
from gateway.store.opening import reading
from gateway.store.queries import Queries
from gateway.store.reader import Reader
from gateway.store.reporting import Order, made_apart

T = TypeVar("T")


class Lookups:
    """It knows only what has been saved. See `common.books.Books`."""

    def __init__(self, folder: StateFolder, plant: Plant, ledgers: Callable[[], Ledgers]) -> None:
        self._folder, self._plant, self._ledgers = folder, plant, ledgers
        self._worker = Worker("periods")
        self._reporting = asyncio.Lock()

    def close(self) -> None:
        self._worker.close()

    @property
    def names(self) -> list[str]:
        balances = self._plant.balances
        return [*sorted(self._ledgers().safe.keys() - balances.keys()), *balances]

    async def recent_spans(
        self, meter: str, limit: int, kinds: Iterable[SpanKind] = SpanKind
    ) -> list[Span]:
        """Closed periods and batches, newest first, up to `limit` of each kind."""
        account, calendar = self._account(meter), self._plant.calendar

        def recent(reader: Reader) -> list[Span]:
            by_kind = (reader.recent_spans(meter, account, kind, calendar, limit) for kind in kinds)
            return sorted(chain(*by_kind), key=attrgetter("end"), reverse=True)

        return await self._read(recent)

    async def day(self, meter: str, day: date) -> list[Span]:
        account, calendar = self._account(meter), self._plant.calendar
        return await self._read(lambda reader: reader.day(meter, account, calendar, day))

    async def ticket(self, meter: str, number: int) -> Span | None:
        account, calendar = self._account(meter), self._plant.calendar
        return await self._read(lambda reader: reader.ticket(meter, account, calendar, number))

    async def balance_periods(
        self, balance: str, kinds: Sequence[SpanKind], limit: int
    ) -> list[BalanceSpan]:
        return await self._query(lambda queries: queries.recent(balance, kinds, limit))

    async def monthly_report(self, names: Sequence[str], month: date, layout: Layout) -> bytes:
        self._require_active()
        plant = self._plant
        site = plant.calendar, [*plant.meters], [b.spec for b in plant.balances.values()]
        async with self._reporting:
            return await made_apart(Order(self._folder.path, *site, names, month, layout))

    def _account(self, meter: str) -> Account:
        found = self._plant.meters.get(meter)
        return (found and found.totals.account) or Account.new(self._plant.heartbeat_at.utc)

    async def _query(self, query: Callable[[Queries], T]) -> T:
        ledgers, plant = self._ledgers(), self._plant
        accounts, safe = dict(ledgers.safe), ledgers.memberships.safe
        memberships = {name: safe[name] for name in plant.balances if name in safe}
        return await self._read(
            lambda reader: query(Queries(reader, accounts.get, memberships, plant.calendar))
        )

    async def _read(self, query: Callable[[Reader], T]) -> T:
        def read() -> T:
            with self._folder.explaining(), reading(self._folder.database) as reader:
                return query(reader)

        self._require_active()
        return await self._worker.do(read)

    def _require_active(self) -> None:
        if self._plant.why_not_active:
            raise RunError(self._plant.why_not_active)
