"""What each address answers. All of them only read."""

import asyncio
import re
from collections.abc import Callable, Iterator
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from gateway.common.budget import Rank, Share, Steps
from gateway.common.span_table import spans_csv
from gateway.core.meter import Meter
from gateway.core.owners import meter_owner
from gateway.core.plant import Plant
from gateway.core.totals.spans import SpanKind
from gateway.core.values import Instant
from gateway.web import documents
from gateway.web.answers import (
    JSON,
    PERIODS_IN_CSV,
    PERIODS_SHOWN,
    csv_answer,
    named_meter,
    response,
    span_kind,
)
from gateway.web.books import BooksRoutes
from gateway.web.chain import chain, curve
from gateway.web.files import file_routes
from gateway.web.lists import ROWS_IN_PAGE, Listing, Wanted, devices_on_buses, listings
from gateway.web.masters import block_of, masters
from gateway.web.metrics import exposition
from gateway.web.sharing import SharedAnswer, json_list, to_json
from gateway.web.sources import Sources
from gateway.web.status import status
from gateway.web.trends import HistoryRoutes

_LONGEST_FILTER = 200


class Routes:
    def __init__(self, plant: Plant, sources: Sources) -> None:
        self._plant = plant
        self._sources = sources
        self._history = HistoryRoutes(plant, sources, self._meter)
        self._short_answers = Share(sources.budget, Rank.REQUESTS)

    def table(self) -> list[web.RouteDef]:
        plant, sources = self._plant, self._sources
        handlers: dict[str, Handler] = {
            **file_routes(),
            "/healthz": self._health,
            "/metrics": self._shared(lambda: exposition(plant, sources), CONTENT_TYPE_PLAIN_0_0_4),
            "/api/status": self._in_steps(lambda _: status(plant, sources)),
            "/api/meters": self._shared(self._meters, JSON),
            "/api/meter": self._json(self._detail),
            "/api/trend": self._trend,
            "/api/minutes.csv": self._history.minutes,
            "/api/curve": self._json(lambda request: curve(self._meter(request))),
            "/api/periods": self._periods,
            "/api/periods.csv": self._periods_csv,
            **{f"/api/list/{name}": self._page_of(all_) for name, all_ in listings(plant).items()},
            **BooksRoutes(plant, sources).table(),
            "/api/buses": self._shared(self._buses, JSON),
            "/api/devices": self._shared(self._devices, JSON),
            "/api/masters": self._json(lambda _: masters(plant, sources)),
            "/api/clients": self._json(lambda _: documents.clients(plant, sources)),
        }
        return [web.get(path, handler) for path, handler in handlers.items()]

    def _json(self, document: Callable[[web.Request], Any]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            body = await self._short_answers.call(lambda: to_json(document(request)))
            return response(body, JSON)

        return handle

    def _shared(self, pieces: Callable[[], Iterator[bytes]], content_type: str) -> Handler:
        answer = SharedAnswer(pieces, self._sources.budget)

        async def handle(_: web.Request) -> web.Response:
            return response(await answer.body(), content_type)

        return handle

    def _page_of(self, listing: Listing[Any]) -> Handler:
        return self._in_steps(lambda request: listing.page(_wanted_page(request)))

    def _in_steps(self, document: Callable[[web.Request], Steps[Any]]) -> Handler:
        budget = self._sources.budget
        share = Share(budget, Rank.REQUESTS)

        async def handle(request: web.Request) -> web.Response:
            made = await share.do(budget.while_fresh(lambda: document(request)))
            return response(to_json(made), JSON)

        return handle

    async def _health(self, _: web.Request) -> web.Response:
        if self._plant.is_polling(Instant.now()):
            return web.Response(text="ok\n")
        return web.Response(status=503, text="Polling has stalled. Restart the gateway.\n")

    def _meters(self) -> Iterator[bytes]:
        meters = list(self._plant.meters.values())
        return json_list(meters, lambda meter: documents.meter_row(meter, self._plant))

    def _buses(self) -> Iterator[bytes]:
        buses = list(self._plant.buses.values())
        return json_list(buses, lambda bus: documents.bus_row(bus, Instant.now()))

    def _devices(self) -> Iterator[bytes]:
        pairs = list(devices_on_buses(self._plant).values())
        return json_list(pairs, lambda pair: documents.device_row(*pair, self._plant))

    def _meter(self, request: web.Request) -> Meter:
        return named_meter(self._plant, request)

    def _detail(self, request: web.Request) -> documents.Document:
        meter = self._meter(request)
        owner = meter_owner(meter, self._plant.calendar)
        return documents.meter_row(meter, self._plant) | {
            "chain": chain(meter, self._plant, self._sources, Instant.now()),
            "totals": documents.totals(owner),
            "open": documents.open_spans(meter, self._plant),
            "node_ids": self._sources.node_ids(owner),
            "modbus_block": block_of(meter.name, self._sources),
        }

    async def _trend(self, request: web.Request) -> web.Response:
        return response(to_json(await self._history.trend(request)), JSON)

    async def _periods(self, request: web.Request) -> web.Response:
        spec = self._meter(request).spec
        periods = await self._sources.recent_spans(spec.name, PERIODS_SHOWN, SpanKind)
        rows = [documents.span_row(period, spec.total_unit, self._plant) for period in periods]
        return response(to_json(rows), JSON)

    async def _periods_csv(self, request: web.Request) -> web.Response:
        meter, kind = self._meter(request), span_kind(request)
        name = meter.name
        periods = await self._sources.recent_spans(
            name, PERIODS_IN_CSV, [kind] if kind else SpanKind
        )
        if kind:
            # As on the page: the open one, and then the closed ones.
            periods = [s for s in (*documents.spans_so_far(meter), *periods) if s.kind is kind]
        text = await asyncio.to_thread(spans_csv, name, periods, self._plant.calendar)
        return csv_answer(text, f"{name}-{kind.value.lower() if kind else 'periods'}")


def _wanted_page(request: web.Request) -> Wanted:
    query = request.query
    text, page, keep = query.get("filter", ""), query.get("page", "1"), query.getall("keep", [])
    if not re.fullmatch(r"[1-9][0-9]{0,5}", page):
        raise web.HTTPBadRequest(text="A page is a whole number from 1, as in ?page=2\n")
    if len(text) > _LONGEST_FILTER:
        raise web.HTTPBadRequest(text=f"Shorten the filter to {_LONGEST_FILTER} characters.\n")
    return Wanted(text, int(page), keep[:ROWS_IN_PAGE])
