import platform
import subprocess
import sys

import pytest

OVERLAPPING_THREADS = """
import ctypes, threading
from gateway.daemon import heap

heap.share_between_threads()
together = threading.Barrier(4)
for _ in range(3):
    threading.Thread(target=lambda: (bytearray(10_000), together.wait())).start()
together.wait()
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="arenas are glibc's")
def test_threads_that_overlap_add_no_arena():
    command = sys.executable, "-c", OVERLAPPING_THREADS
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert report.count("Arena") == 1
