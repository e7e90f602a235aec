"""A meter's history for the page: the trend as JSON, and the minutes as CSV."""

import math
import re
import time
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import numpy as np
from aiohttp import web

from gateway.common.budget import Rank, Share, Steps
from gateway.common.history import (
    HIGH,
    HOUR,
    LOW,
    MINUTE_COLUMNS,
    RECORDED,
    UNCERTAIN,
    USABLE,
    Numbers,
    Trend,
    in_ms,
    means,
    trend_step,
)
from gateway.common.span_table import utc_offset
from gateway.common.spreadsheet import Row, csv_lines, write_csv
from gateway.core.errors import RunError
from gateway.core.meter import Meter
from gateway.core.owners import Owner, meter_owner
from gateway.core.plant import Plant
from gateway.core.reasons import Quality, Reason
from gateway.core.tags import Tag
from gateway.web.documents import QUALITY_NAMES, Document
from gateway.web.downloads import csv_headers
from gateway.web.sources import Sources

MOST_STEPS = 2000
_USUAL_STEPS = 720
_LONGEST_SPAN = 3660 * 24 * HOUR
_LATEST = 8e9
_STEP_WITHOUT_HISTORY = 5000
_FIGURES = 7
_NOT_RECORDED = "Not recorded"
_HISTORY_IS_OFF = 'There is no history. Remove "history: off" from the file, and reload.\n'


class HistoryRoutes:
    def __init__(
        self, plant: Plant, sources: Sources, meter_of: Callable[[web.Request], Meter]
    ) -> None:
        self._plant = plant
        self._history = sources.history
        self._meter_of = meter_of
        self._share = Share(sources.budget, Rank.REQUESTS)

    async def trend(self, request: web.Request) -> Document:
        owner = meter_owner(self._meter_of(request), self._plant.calendar)
        tags = [tag for tag in owner.tags.values() if tag.trend and _is_set_up(tag, owner)]
        start, end = _times(request)
        if is_on := self._history.is_on:
            wanted = 1000 * _number(request, "step", (end - start) / 1000 / _USUAL_STEPS)
            step = trend_step(end - start, max(wanted, (end - start) / MOST_STEPS))
            trend = await self._history.trend(owner.name, [t.name for t in tags], start, end, step)
        else:
            trend = await self._share.call(lambda: _present(owner, tags))
        document = await self._share.do(self._document(owner, tags, trend))
        return document | {"history": is_on}

    async def minutes(self, request: web.Request) -> web.StreamResponse:
        name, times = self._meter_of(request).name, _times(request)
        if not self._history.is_on:
            raise web.HTTPNotFound(text=_HISTORY_IS_OFF)
        download = web.StreamResponse(headers=csv_headers(f"{name}-minutes"))
        download.enable_compression()
        async with aclosing(self._history.minutes(name, *times)) as pieces:
            # A failure at the start can still be told in a sentence.
            first: list[Row] = await anext(pieces, [])
            await download.prepare(request)
            try:
                await download.write(write_csv([MINUTE_COLUMNS, *first]).encode())
                async for rows in pieces:
                    lines = await self._share.call(partial(csv_lines, rows))
                    await download.write(lines.encode())
            except (RunError, ConnectionError):
                # A file that is cut short must not pass for a whole one.
                if request.transport:
                    request.transport.abort()
        return download

    def _document(self, owner: Owner, tags: list[Tag[Any]], trend: Trend) -> Steps[Document]:
        starts, flow = trend.edges[:-1], trend.summaries["MassFlow"]
        step = int(trend.edges[1] - trend.edges[0])
        passed = (trend.now - starts).clip(0, step) / 1000
        shown = (passed > 0) | (flow[:, RECORDED] > 0)
        times = (starts[shown] / 1000).tolist()
        document: Document = {
            "now": trend.now / 1000,
            "step": step / 1000,
            "problem": self._history.problem,
            "fields": [_field(tag) for tag in tags],
            "time": times,
            "utc_offset": [utc_offset(start, self._plant.calendar) for start in times],
            **_qualities(flow[shown], passed[shown]),
        }
        for tag in tags:
            yield
            summed, unit, field = trend.summaries[tag.name][shown], owner.unit(tag), _field(tag)
            assert unit
            numbers = (
                np.stack([means(summed), summed[:, LOW], summed[:, HIGH]]) - unit.offset
            ) / unit.factor
            names = field, f"{field}_lowest", f"{field}_highest"
            document |= dict(zip(names, _short(numbers), strict=True))
            document[f"{field}_unit"] = unit.name
            document[f"{field}_uncertain"] = summed[:, UNCERTAIN].round(3).tolist()
        return document


def _is_set_up(tag: Tag[Any], owner: Owner) -> bool:
    return owner.value(tag).reason is not Reason.NOT_CONFIGURED


def _times(request: web.Request) -> tuple[int, int]:
    end = _number(request, "to", time.time())
    start = _number(request, "from", max(end - _number(request, "span", 3600), 0))
    if not 0 < in_ms(end) - in_ms(start) <= _LONGEST_SPAN:
        raise web.HTTPBadRequest(text='"from" must be before "to", by ten years at most.\n')
    return in_ms(start), in_ms(end)


def _number(request: web.Request, name: str, default: float) -> float:
    text = request.query.get(name)
    if text is None:
        return default
    if re.fullmatch(r"[0-9]{1,10}(\.[0-9]{1,20})?", text) and float(text) < _LATEST:
        return float(text)
    raise web.HTTPBadRequest(
        text=f'"{name}" takes seconds, as in ?from=1767225600&to=1767229200 or ?span=3600\n'
    )


def _present(owner: Owner, tags: list[Tag[Any]]) -> Trend:
    """One step, in which the present values stand for all."""
    now = in_ms(time.time())
    start = now // _STEP_WITHOUT_HISTORY * _STEP_WITHOUT_HISTORY
    seconds = (now + 1 - start) / 1000
    summaries = {}
    for tag in tags:
        value = tag.read(owner.subject)
        number = math.nan if (found := tag.number(owner.subject)) is None else found
        usable = 0 if math.isnan(number) else seconds
        uncertain = usable if value and value.reason.quality is Quality.UNCERTAIN else 0
        row = number, number, number * seconds, usable, uncertain, seconds
        summaries[tag.name] = np.array([row])
    return Trend(np.array([start, start + _STEP_WITHOUT_HISTORY]), summaries, now + 1)


def _qualities(flow: Numbers, passed: Numbers) -> Document:
    """The seconds of each kind in each step, and the worst kind."""
    seconds = flow[:, UNCERTAIN], flow[:, RECORDED] - flow[:, USABLE], passed - flow[:, RECORDED]
    # What is less than this is the rounding of a stored summary.
    uncertain, bad, missing = (np.where(s > passed * 1e-5, s, 0).round(3) for s in seconds)
    names = QUALITY_NAMES[Quality.BAD], _NOT_RECORDED, QUALITY_NAMES[Quality.UNCERTAIN]
    worst = np.select([bad > 0, missing > 0, uncertain > 0], names, QUALITY_NAMES[Quality.GOOD])
    lists = {"quality": worst, "uncertain": uncertain, "bad": bad, "not_recorded": missing}
    return {name: array.tolist() for name, array in lists.items()}


def _field(tag: Tag[Any]) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", tag.name).lower()


def _short(numbers: Numbers) -> list[list[float | None]]:
    """Without the digits that 32 bits do not hold."""
    known = np.isfinite(numbers)
    numbers = np.where(known, numbers, 0)
    scale = 10 ** (_FIGURES - np.ceil(np.log10(np.abs(numbers).clip(1e-12))))
    short: list[list[float | None]] = np.where(
        known, (numbers * scale).round() / scale, np.array(None)
    ).tolist()
    return short
