"""Keeps the C heap in one piece."""

import ctypes
import platform

# From glibc's malloc.h.
_M_ARENA_MAX = -8


def share_between_threads() -> None:
    """Else glibc adds an arena whenever more threads overlap than before, and each keeps 1 MB."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
