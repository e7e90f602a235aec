"""Whatever has a name in the site's file: a bus, a device or a point."""

from typing import Protocol


class Named(Protocol):
    @property
    def name(self) -> str: ...
