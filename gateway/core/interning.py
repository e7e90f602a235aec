"""One object for all equal settings.

A large site does not fit in the processor's cache, but what its meters have in common does.
"""

from collections.abc import Hashable
from functools import lru_cache
from typing import TypeVar, cast

T = TypeVar("T", bound=Hashable)


def interned(value: T) -> T:
    return cast(T, _first_seen(value))


@lru_cache(maxsize=4096, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value
