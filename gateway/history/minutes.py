"""A meter's history as one row for each minute, for reports and downloads."""

import math
from collections.abc import Iterator
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from gateway.common.history import (
    HIGH,
    HOUR,
    LOW,
    MINUTE,
    NOT_RECORDED,
    QUALITIES,
    RECORDED,
    UNCERTAIN,
    USABLE,
    Integers,
    Numbers,
    Series,
    means,
)
from gateway.common.span_table import local_time, utc_offset
from gateway.common.spreadsheet import Row
from gateway.core.reasons import Quality, Reason
from gateway.core.totals.calendar import Calendar
from gateway.history import summaries
from gateway.history.reader import MeterHistory

_MEANS = "MassFlow", "VolumeFlow", "Temperature", "Pressure", "Density"
_OTHER_COLUMNS = "volume flow", "temperature", "pressure", "density", "MassTotal"
_REASONS = {reason.code: reason.name.lower().replace("_", " ") for reason in Reason}
# The totals are noted a moment after the full minute.
_TOTAL_NOTED_WITHIN = 100
_NOT_RECORDED = "Not recorded", *[None] * 8, 0, 0.0, 0.0
# A longer gap gets a single row.
_LONGEST_LISTED_GAP = 24 * HOUR


def minute_rows(history: MeterHistory, start: int, end: int, calendar: Calendar) -> Iterator[Row]:
    """Under MINUTE_COLUMNS: from the first to the last whole minute that has a record."""
    start, end = start // MINUTE * MINUTE, min(end, history.now // MINUTE * MINUTE)
    reached = None
    for first, last in history.windows(start, end):
        edges = np.arange(max(first // MINUTE * MINUTE, reached or start), last + MINUTE, MINUTE)
        for minute, cells in _recorded_minutes(history, edges):
            missing = minute - (reached or minute)
            length = MINUTE if missing <= _LONGEST_LISTED_GAP else missing
            for at in range(minute - missing, minute, length):
                yield history.meter, *_when(at, calendar), *_NOT_RECORDED, length / 1000, "", ""
            yield history.meter, *_when(minute, calendar), *cells
            reached = minute + MINUTE


def _when(minute: int, calendar: Calendar) -> tuple[str, float]:
    return local_time(minute / 1000, calendar), utc_offset(minute / 1000, calendar)


def _recorded_minutes(history: MeterHistory, edges: Integers) -> Iterator[tuple[int, Row]]:
    if len(edges) < 2:
        return
    series = history.read([*_MEANS, "MassTotal"], int(edges[0]), int(edges[-1]))
    summed = [summaries.of_series(series[tag], edges) for tag in _MEANS]
    twice = history.overlaps.seconds_between(edges)
    for of_tag in summed:
        summaries.doubt(of_tag, twice)
    flow, values = summed[0], series["MassFlow"]
    mass_flow, *others = map(means, summed)
    figures = (mass_flow, flow[:, LOW], flow[:, HIGH], *others)
    readings = np.diff(np.searchsorted(values.times[~np.isnan(values.numbers)], edges))
    seconds = flow[:, UNCERTAIN], flow[:, RECORDED] - flow[:, USABLE], 60 - flow[:, RECORDED]
    totals, total_in_doubt = _totals(series["MassTotal"], edges)
    in_doubt = [*(other[:, UNCERTAIN] > 0 for other in summed[1:]), total_in_doubt]
    reasons = map(_reason_text, _worst_reasons(values, edges), (twice > 0).tolist())
    for minute, numbers, total, count, (uncertain, bad, missing), reason, doubts in zip(
        edges[:-1].tolist(),
        np.transpose(figures).tolist(),
        totals.tolist(),
        readings.tolist(),
        (np.transpose(seconds).round(1) + 0.0).tolist(),
        reasons,
        np.transpose(in_doubt).tolist(),
        strict=True,
    ):
        if missing < 60:
            status = "Good" if not (reason or missing) else "Uncertain"
            yield (
                minute,
                (
                    "Bad" if math.isnan(numbers[0]) else status,
                    *(None if math.isnan(number) else float(f"{number:.7g}") for number in numbers),
                    None if math.isnan(total) else round(total, 6),
                    *(count, uncertain, bad, missing),
                    reason,
                    ", ".join(compress(_OTHER_COLUMNS, doubts)),
                ),
            )


def _reason_text(code: int, twice: bool) -> str:
    worst = _REASONS.get(code, f"reason {code}")
    return ", ".join(compress((worst, "recorded twice"), (code, twice)))


def _totals(total: Series, edges: Integers) -> tuple[Numbers, NDArray[np.bool_]]:
    """The last that was noted by each minute's end, and whether it was Uncertain."""
    total = total.at(total.reasons != NOT_RECORDED)
    places = np.searchsorted(total.times, edges[1:] + _TOTAL_NOTED_WITHIN)
    in_doubt = QUALITIES[total.reasons] == int(Quality.UNCERTAIN)
    return np.append(np.nan, total.numbers)[places], np.append(False, in_doubt)[places]


def _worst_reasons(values: Series, edges: Integers) -> list[int]:
    """Among those that held at any time in each minute."""
    codes = np.where(values.reasons == NOT_RECORDED, 0, values.reasons)
    firsts = (np.searchsorted(values.times, edges[:-1], "right") - 1).clip(0)
    lasts = np.searchsorted(values.times, edges[1:])
    held = (codes[first:last] for first, last in zip(firsts, lasts, strict=True))
    return [int(some[QUALITIES[some].argmax()]) if some.any() else 0 for some in held]
