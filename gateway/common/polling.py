"""A source that runs one poller for each of its buses."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Generic, Protocol, TypeVar

from gateway.common.named import Named
from gateway.core.adapters import Source
from gateway.core.field import Bus

Spec = TypeVar("Spec", bound=Named)
Taken_contra = TypeVar("Taken_contra", contravariant=True)


class BusPoller(Protocol[Taken_contra]):
    status: Bus

    async def run(self) -> None: ...

    def reconfigure(self, spec: Taken_contra) -> None: ...

    def scan_now(self) -> None: ...


class PollingSource(Source, Generic[Spec]):
    """`specs` gives the present settings, and is asked again on each reload."""

    def __init__(
        self, specs: Callable[[], Iterable[Spec]], new_poller: Callable[[Spec], BusPoller[Spec]]
    ) -> None:
        self._specs = specs
        self._new_poller = new_poller
        self._pollers = {spec.name: new_poller(spec) for spec in specs()}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._group: asyncio.TaskGroup | None = None

    @property
    def buses(self) -> list[Bus]:
        return [poller.status for poller in self._pollers.values()]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._group:
            self._start_new_pollers()
            # The group must stay open, because a reload may add a bus.
            try:
                await asyncio.Future()
            finally:
                self._group = None

    def reset(self) -> None:
        self._pollers, self._tasks = {}, {}
        self.reconfigure()

    def reconfigure(self) -> None:
        specs = {spec.name: spec for spec in self._specs()}
        for name in self._pollers.keys() - specs:
            del self._pollers[name]
            if task := self._tasks.pop(name, None):
                task.cancel()
        for name, spec in specs.items():
            if name in self._pollers:
                self._pollers[name].reconfigure(spec)
            else:
                self._pollers[name] = self._new_poller(spec)
        self._start_new_pollers()

    def read_now(self) -> None:
        for poller in self._pollers.values():
            poller.scan_now()

    def _start_new_pollers(self) -> None:
        for name, poller in self._pollers.items():
            if self._group and name not in self._tasks:
                self._tasks[name] = self._group.create_task(poller.run())
