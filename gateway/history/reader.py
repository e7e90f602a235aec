"""Reads one meter's history: from the files, and from the batches that are not in them yet."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from gateway.common.history import (
    FOR_EVER,
    HOUR,
    MINUTE,
    NO_VALUES,
    RECORDED,
    SLOT_LENGTHS,
    Excerpt,
    Integers,
    Numbers,
    Overlaps,
    Series,
    Trend,
)
from gateway.history import chunks, summaries
from gateway.history.files import Files
from gateway.history.recorder import Batch
from gateway.history.segment import LONGEST_BATCH, Chunk, Summaries
from gateway.history.series import series_of

# Time is read in windows, so that memory stays small. They start short, so that one value comes
# quickly. Then each is made longer or shorter, by the number of rows in the last.
_FIRST_WINDOW, _LONGEST_WINDOW = 4 * MINUTE, 2 * HOUR
_ENOUGH_ROWS_IN_A_WINDOW = 4500
_MOST_WINDOWS = 100
_WINDOWS_FOR_A_BOUND = 5
# In seconds. A stored summary has 32 bits.
_ROUNDING = 0.1


class MeterHistory:
    """For one request. Call `Files.look` first."""

    def __init__(self, files: Files, meter: str, unwritten: Sequence[Batch] = ()) -> None:
        """The last of the unwritten batches is the open one."""
        self.meter = meter
        self._files = files
        self._unwritten = [_as_chunk(b, meter, n) for n, b in enumerate(unwritten) if b.parts]
        self._rows_read = 0
        self.overlaps = Overlaps.joined([])
        """In what the last `read` found."""
        self.now = unwritten[-1].end if unwritten else FOR_EVER
        self._open_since = unwritten[-1].start if unwritten else FOR_EVER

    def read(self, tags: Sequence[str], start: int, end: int) -> dict[str, Series]:
        """All values in this time, and a few on either side. Ask for a few hours at most."""
        first, last = start - LONGEST_BATCH, end + LONGEST_BATCH
        answers = self._files.ask(first, last, lambda file: file.chunks(self.meter, first, last))
        found = [chunk for answer in answers for chunk in answer]
        written = {(chunk.mark, chunk.start) for chunk in found}
        found += [
            chunk
            for chunk in self._unwritten
            if first <= chunk.start < last and (chunk.mark, chunk.start) not in written
        ]
        found.sort(key=lambda chunk: chunk.order)
        self._rows_read = sum(chunks.row_count(chunk.data) for chunk in found)
        times = np.array([(chunk.start, chunk.end) for chunk in found], np.int64)
        self.overlaps = Overlaps.among(*times.reshape(-1, 2).T)
        return series_of(found, tags, start)

    def windows(
        self, start: int, end: int, *, backwards: bool = False
    ) -> Iterator[tuple[int, int]]:
        """Divide this time, and leave out where nothing was recorded."""
        length = _FIRST_WINDOW
        while start < end:
            if backwards:
                if (nearest := self._nearest(end + LONGEST_BATCH, backwards=True)) is None:
                    return
                end = min(end, nearest + LONGEST_BATCH)
                window = max(start, end - length), end
            else:
                if (nearest := self._nearest(start - LONGEST_BATCH, backwards=False)) is None:
                    return
                start = max(start, nearest)
                window = start, min(end, start + length)
            if start < end:
                yield window
            start, end = (start, window[0]) if backwards else (window[1], end)
            if self._rows_read < _ENOUGH_ROWS_IN_A_WINDOW:
                length = min(2 * length, _LONGEST_WINDOW)
            elif self._rows_read > 2 * _ENOUGH_ROWS_IN_A_WINDOW:
                length = max(length * _ENOUGH_ROWS_IN_A_WINDOW // self._rows_read, _FIRST_WINDOW)

    def excerpt(
        self, tag: str, start: int, end: int, *, enough: int, backwards: bool, bounds: bool
    ) -> Excerpt:
        """See `History.excerpt`."""
        parts, overlaps, count = [], [], 0
        for number, window in enumerate(self.windows(start, end, backwards=backwards), 1):
            parts.append(self.read([tag], *window)[tag].between(*window))
            overlaps.append(self.overlaps)
            count += parts[-1].size
            if count >= enough or number == _MOST_WINDOWS:
                start, end = (window[0], end) if backwards else (start, window[1])
                break
        values = Series.joined(parts[::-1] if backwards else parts)
        before = after = NO_VALUES
        if bounds:
            before, after = self._last_before(tag, start), self._first_from(tag, end)
            overlaps.append(self.overlaps)
        return Excerpt(start, end, values, before, after, self.now, Overlaps.joined(overlaps))

    def trend(self, tags: Sequence[str], start: int, end: int, step: int) -> Trend:
        """Long steps come from the stored summaries, and short ones from the readings."""
        short, long = SLOT_LENGTHS
        edges = np.arange(start // step * step, end + step, step)
        if step < short:
            return Trend(edges, self._from_readings(tags, edges), self.now)
        slot = long if step >= long else short
        return Trend(edges, self._from_slots(tags, edges, slot), self.now)

    def _from_readings(self, tags: Sequence[str], edges: Integers) -> dict[str, Numbers]:
        summed = {tag: summaries.empty(len(edges) - 1) for tag in tags}
        for start, end in self.windows(int(edges[0]), int(edges[-1])):
            first = np.searchsorted(edges, start, "right") - 1
            inner = edges[first : np.searchsorted(edges, end) + 1].clip(start, end)
            for tag, series in self.read(tags, start, end).items():
                some = summaries.of_series(series, inner)
                summaries.doubt(some, self.overlaps.seconds_between(inner))
                summaries.add_to(summed[tag], first + np.arange(len(some)), some)
        return summed

    def _from_slots(self, tags: Sequence[str], edges: Integers, length: int) -> dict[str, Numbers]:
        start, end = int(edges[0]), int(edges[-1])
        unwritten = [
            c for c in self._unwritten if start <= c.start < end and not self._is_written(c)
        ]
        answers = self._files.ask(
            start, end, lambda file: list(file.summaries(self.meter, length, start, end))
        )
        found = [some for answer in answers for some in answer]
        for chunk in unwritten:
            readings, _ = chunks.unpack([chunk.data], chunk.layout, np.array([chunk.start]))
            of_chunk = summaries.of_block(readings, chunk.start, chunk.end)
            found.append((chunk.layout, [chunk.start], of_chunk))
        summed = {}
        for tag in tags:
            slots, of_slots = _by_slot(found, tag, length)
            # Only time that was recorded twice can give a slot more seconds than have passed in it.
            passed = np.where(
                slots == self._open_since // length * length, self.now - slots, length
            )
            excess = of_slots[:, RECORDED] - passed / 1000
            summaries.doubt(of_slots, np.where(excess > _ROUNDING, excess, 0))
            summed[tag] = summaries.empty(len(edges) - 1)
            summaries.add_to(summed[tag], np.searchsorted(edges, slots, "right") - 1, of_slots)
        return summed

    def _is_written(self, chunk: Chunk) -> bool:
        at = chunk.start, chunk.start + 1
        answers = self._files.ask(*at, lambda file: file.chunks(self.meter, *at))
        return any(other.mark == chunk.mark for answer in answers for other in answer)

    def _nearest(self, time: int, *, backwards: bool) -> int | None:
        starts = [c.start for c in self._unwritten if (c.start < time) == backwards]
        if (stored := self._files.nearest(self.meter, time, backwards=backwards)) is not None:
            starts.append(stored)
        return (max if backwards else min)(starts, default=None)

    def _last_before(self, tag: str, time: int) -> Series:
        # Each batch starts with the values that hold then, however old they are.
        for start, end in islice(
            self.windows(-FOR_EVER, time, backwards=True), _WINDOWS_FOR_A_BOUND
        ):
            if (earlier := self.read([tag], start, end)[tag].between(-FOR_EVER, end)).size:
                return earlier.at(slice(-1, None))
        return NO_VALUES

    def _first_from(self, tag: str, time: int) -> Series:
        for window in islice(self.windows(time, FOR_EVER), _WINDOWS_FOR_A_BOUND):
            if (later := self.read([tag], *window)[tag].between(*window)).size:
                return later.at(slice(1))
        return NO_VALUES


def _by_slot(found: Sequence[Summaries], tag: str, length: int) -> tuple[Integers, Numbers]:
    """The slots' starts and summaries. A slot may have parts in several files and batches."""
    starts, parts = [NO_VALUES.times], [summaries.empty(0)]
    for layout, some_starts, some in found:
        if tag in layout.readings:
            starts.append(np.array(some_starts, np.int64) // length * length)
            parts.append(some[:, layout.readings.index(tag)].astype(np.float64))
    slots, places = np.unique(np.concatenate(starts), return_inverse=True)
    summed = summaries.empty(len(slots))
    summaries.add_to(summed, places, np.concatenate(parts))
    return slots, summed


def _as_chunk(batch: Batch, meter: str, place: int) -> Chunk:
    part = batch.parts[meter]
    (data,) = chunks.pack(*chunks.blocks_of([part]), part.layout, batch.start)
    return Chunk((FOR_EVER, place), batch.mark, batch.start, batch.end, part.layout, data)
