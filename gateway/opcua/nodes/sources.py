"""Where the value of an attribute comes from."""

import time
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from asyncua import ua

from gateway.core.watched import Watched
from gateway.opcua.nodes.wire import WireValue, encode_variant

T = TypeVar("T")


class ValueSource(NamedTuple):
    """How to read and encode a value, and who announces that it may have changed."""

    read: Callable[[Any], Any]
    """Is given the `subject`."""
    subject: Any
    encode: Callable[[Any], WireValue]
    watched: tuple[Watched, ...] = ()


class Changing(Watched, Generic[T]):
    """A value of the server's own, which keeps the time of its last change."""

    def __init__(self, content: T) -> None:
        super().__init__()
        self.content, self.since = content, time.time()

    def set(self, content: T) -> None:
        if content != self.content:
            self.content, self.since = content, time.time()
            self.changed()


def stamped(read: Callable[[], tuple[ua.Variant, float]], *watched: Watched) -> ValueSource:
    """`read` gives the value and its source time."""
    return ValueSource(lambda _: read(), None, lambda reading: encode_variant(*reading), watched)


def constant(variant: ua.Variant) -> ValueSource:
    return stamped(lambda: (variant, 0.0))
