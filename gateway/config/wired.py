"""What the meters, the reload and the reports know of a point, whatever its source."""

from collections.abc import Hashable, Sequence
from typing import Protocol

from gateway.common.named import Named
from gateway.core.signal import Signal


class AnyPoint(Named, Protocol):
    @property
    def signal(self) -> Signal: ...


class AnyBus(Named, Protocol):
    @property
    def connection(self) -> object:
        """As text, it says where the bus leads."""

    @property
    def devices(self) -> Sequence[Named]: ...

    @property
    def poll_every(self) -> float: ...

    @property
    def stale_after(self) -> float:
        """The default for meters on this bus."""


class WiredPoint(Protocol):
    @property
    def spec(self) -> AnyPoint: ...

    @property
    def bus(self) -> AnyBus: ...

    @property
    def place(self) -> str:
        """Where on its bus it is read, and in what form. It is saved with a counter's reading."""

    @property
    def location(self) -> Hashable:
        """Equal for two names of one register or node."""

    @property
    def origin(self) -> object:
        """After a reload that changes this, the last reading might mean something else."""

    @property
    def precision(self) -> float:
        """A float's smallest step, as a share of its value. Zero for a whole number."""

    @property
    def rolls_over_at(self) -> float | None:
        """How many raw counts it takes to come round. None if it never does."""


def described(point: WiredPoint) -> str:
    return f"bus {point.bus.name}, {point.place}"
