"""Sums values up over steps of time. A value holds until the next one."""

import numpy as np
from numpy.typing import NDArray

from gateway.common.history import (
    FOR_EVER,
    HIGH,
    INTEGRAL,
    LOW,
    NOT_RECORDED,
    QUALITIES,
    SUMMARY_FIELDS,
    UNCERTAIN,
    USABLE,
    Integers,
    Numbers,
    Series,
)
from gateway.core.reasons import Quality
from gateway.history.chunks import Block


def empty(*shape: int) -> Numbers:
    summaries = np.zeros((*shape, len(SUMMARY_FIELDS)))
    summaries[..., :INTEGRAL] = np.nan
    return summaries


def merged(one: NDArray[np.floating], other: NDArray[np.floating]) -> NDArray[np.floating]:
    both = one + other
    both[..., LOW] = np.fmin(one[..., LOW], other[..., LOW])
    both[..., HIGH] = np.fmax(one[..., HIGH], other[..., HIGH])
    return both


def add_to(steps: Numbers, places: Integers, summaries: NDArray[np.floating]) -> None:
    """Merge each summary into the step at its place."""
    np.fmin.at(steps[:, LOW], places, summaries[:, LOW])
    np.fmax.at(steps[:, HIGH], places, summaries[:, HIGH])
    for field in SUMMARY_FIELDS[INTEGRAL:]:
        steps[:, field] += np.bincount(places, summaries[:, field], len(steps))


def doubt(summaries: Numbers, seconds: Numbers) -> None:
    """Make at least so many of each summary's seconds Uncertain, as far as they have a number."""
    in_doubt = np.minimum(seconds, summaries[:, USABLE])
    summaries[:, UNCERTAIN] = np.maximum(summaries[:, UNCERTAIN], in_doubt)


def in_order(times: Integers) -> Integers:
    """A value from before the clock stepped back is no later than the one that replaced it."""
    return np.minimum.accumulate(times[..., ::-1], axis=-1)[..., ::-1]


def of_block(block: Block, start: int, end: int) -> Numbers:
    """By chunk and tag."""
    times = block.times.clip(start, end)
    times[..., 0] = start
    lengths = np.diff(in_order(times), append=end)
    firsts = np.arange(0, times.size, times.shape[2])
    summaries = _summed(block.numbers.ravel(), block.reasons.ravel(), lengths.ravel(), firsts)
    return summaries.reshape(*times.shape[:2], -1)


def of_series(series: Series, edges: Integers) -> Numbers:
    """One for each step between the edges. Nothing is known before the first value."""
    unknown = Series(edges[:1] - 1, np.array([np.nan]), np.array([NOT_RECORDED]))
    earlier = series.between(-FOR_EVER, edges[0]).at(slice(-1, None))
    series = Series.joined([earlier if earlier.size else unknown, series.between(*edges[[0, -1]])])
    starts = edges[:-1]
    at_start = series.at(np.searchsorted(series.times, starts, "right") - 1)._replace(times=starts)
    series = series.at(slice(1, None))
    places = np.searchsorted(series.times, starts)
    times, numbers, reasons = (
        np.insert(column, places, new) for column, new in zip(series, at_start, strict=True)
    )
    firsts = places + np.arange(len(places))
    return _summed(numbers, reasons, np.diff(times, append=edges[-1]), firsts)


def _summed(
    numbers: NDArray[np.floating], reasons: Integers, lengths: Integers, firsts: Integers
) -> Numbers:
    seconds, qualities = lengths / 1000, QUALITIES[reasons]
    usable = ~np.isnan(numbers)
    added = (
        np.where(usable, numbers, 0) * seconds,
        seconds * usable,
        seconds * (qualities == int(Quality.UNCERTAIN)),
        seconds * (reasons != NOT_RECORDED),
    )
    extremes = (pick.reduceat(numbers, firsts) for pick in (np.fmin, np.fmax))
    return np.stack([*extremes, *(np.add.reduceat(part, firsts) for part in added)], axis=1)
