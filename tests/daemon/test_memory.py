"""Each runs in a process of its own, since it changes how that process keeps its memory."""

import subprocess
import sys

PREAMBLE = """
import asyncio, gc, hashlib, weakref
import psutil
from gateway.daemon import memory

def heap():
    used = psutil.Process().memory_info()
    return (used.rss - used.shared) / 2**20

async def until_heap_is_down_to(most):
    async with asyncio.timeout(30):
        while heap() > most:
            await asyncio.sleep(0.01)

memory.settle_after_start()
"""


def printed_by(code):
    command = [sys.executable, "-c", PREAMBLE + code]
    return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def test_logins_leave_nothing_of_their_hashes_behind():
    code = """
before = heap()
for _ in range(3):
    hashlib.scrypt(b"password", salt=b"salt", n=2**14, r=8, p=1)
print(heap() - before)
"""
    assert printed_by(code) < 4


def test_free_memory_in_the_middle_of_the_heap_is_given_back_though_no_objects_are_added():
    code = """
async def main():
    memory._LOOKED_AT_EVERY = 0.01
    freeing = asyncio.create_task(memory.keep_freeing_memory())
    await asyncio.sleep(0.03)
    before = heap()
    blocks = [bytearray(b"x") * 100_000 for _ in range(301)][::100]
    assert heap() - before > 20
    await until_heap_is_down_to(before + 4)
    print(1)

asyncio.run(main())
"""
    assert printed_by(code)


def test_small_arrays_of_every_size_are_not_kept_for_good():
    code = """
import numpy as np

async def main():
    memory._LOOKED_AT_EVERY = memory._SPARE_ARRAYS_DROPPED_EVERY = 0.01
    memory._SHARE_OF_CPU = 1
    memory._glibc.malloc_trim(0)
    before = heap()
    for size in range(1, 1024):
        [np.ones(size, bool) for _ in range(10)]
    assert heap() - before > 3
    freeing = asyncio.create_task(memory.keep_freeing_memory())
    await until_heap_is_down_to(before + 1)
    print(1)

asyncio.run(main())
"""
    assert printed_by(code)


def test_a_client_that_stayed_for_long_is_freed_when_others_come():
    code = """
class Session:
    pass

async def main():
    memory._LOOKED_AT_EVERY, memory._SHARE_OF_CPU = 0.01, 1
    freeing = asyncio.create_task(memory.keep_freeing_memory())
    session = Session()
    session.publisher, left = [session], weakref.ref(session)
    await asyncio.sleep(0)
    del session
    newer_clients = []
    async with asyncio.timeout(30):
        while left():
            newer_clients += [Session() for _ in range(100)]
            await asyncio.sleep(0.01)
    print(1)

asyncio.run(main())
"""
    assert printed_by(code)
