"""How outputs hear of changes. Whatever nobody watches costs nothing."""

from collections.abc import Callable


class Watched:
    """Watchers run synchronously, so they only take note and must not raise."""

    __slots__ = ("watchers",)

    def __init__(self) -> None:
        self.watchers: tuple[Callable[[], None], ...] = ()

    def watch(self, watcher: Callable[[], None]) -> None:
        self.watchers += (watcher,)

    def unwatch(self, watcher: Callable[[], None]) -> None:
        self.watchers = tuple(other for other in self.watchers if other != watcher)

    def changed(self) -> None:
        for watcher in self.watchers:
            watcher()
