"""Keeps the daemon's memory level, at little cost."""

import asyncio
import ctypes
import gc
import platform
import sys
import time

import numpy as np

_LOOKED_AT_EVERY = 3.0
# Objects are searched for garbage when there are this many times as many as after the last search.
_GROWTH = 1.01
_SHARE_OF_CPU = 0.003
_LITTLE_GARBAGE = 500
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BLOCK = 2**20
# For each size below this many bytes, numpy keeps so many freed arrays for reuse. See its alloc.c.
_SMALL_ARRAY, _SPARE_ARRAYS = 1024, 7
_SPARE_ARRAYS_DROPPED_EVERY = 60.0

# Other C libraries give memory back by themselves.
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def settle_after_start() -> None:
    # Objects made at start-up stay for good. Scanning them again would only pause polling,
    # by seconds on a large site, and the start leaves hardly any garbage.
    gc.freeze()
    # Readings leave no reference cycles, so frequent collections would waste CPU.
    # The readings under way at one moment must stay below the threshold, also on a large site.
    gc.set_threshold(max(50_000, gc.get_freeze_count() // 4))
    gc.enable()
    if _glibc:
        # mallopt(3): glibc raises both limits to fit the largest block that it has seen.
        # It would then keep such blocks for good, as the 16 MiB of a password's hash.
        _glibc.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BLOCK)


async def keep_freeing_memory() -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(_keep_collecting_garbage())
        group.create_task(_keep_dropping_spare_arrays())
        while _glibc:
            began = time.thread_time()
            # A long read of the history leaves megabytes free in the middle of the heap.
            # By itself, glibc gives back only what is free at the very end.
            _glibc.malloc_trim(0)
            await asyncio.sleep(max(_LOOKED_AT_EVERY, _rest_after(began)))


async def _keep_collecting_garbage() -> None:
    """It does nothing while the number of objects stays level.

    Each client that leaves, and each reload, leaves objects that refer to one another.
    By itself, Python finds them late, and almost never if they had lived for long.
    """
    while True:
        began, before = time.thread_time(), sys.getallocatedblocks()
        was_in_vain = gc.collect() < _LITTLE_GARBAGE
        rested_at = time.monotonic() + _rest_after(began)
        # A search also drops the spare objects that Python keeps for reuse. They are soon back.
        await asyncio.sleep(_LOOKED_AT_EVERY)
        # The number swings within each second. A search in vain shows how high it goes.
        level = max(sys.getallocatedblocks(), before if was_in_vain else 0)
        while sys.getallocatedblocks() < level * _GROWTH or time.monotonic() < rested_at:
            await asyncio.sleep(_LOOKED_AT_EVERY)


async def _keep_dropping_spare_arrays() -> None:
    """The history makes arrays of every size, so numpy would gather 4 MiB of them over hours."""
    while True:
        await asyncio.sleep(_SPARE_ARRAYS_DROPPED_EVERY)
        for size in range(1, _SMALL_ARRAY):
            for _ in range(_SPARE_ARRAYS):
                # This takes a spare one, and makes it too large to be kept.
                np.empty(size, np.uint8).resize(_SMALL_ARRAY, refcheck=False)


def _rest_after(began: float) -> float:
    return (time.thread_time() - began) / _SHARE_OF_CPU
