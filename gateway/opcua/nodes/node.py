"""One node, with its id and its references."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from asyncua import ua
from asyncua.ua.ua_binary import Primitives, nodeid_to_binary

from gateway.core.commands import Command
from gateway.core.tags import Scale, Tag
from gateway.opcua.nodes.sources import ValueSource
from gateway.opcua.tags import LOCALE, NAMESPACE_INDEX

Key = int | str
"""A node's identifier: a number in the standard's namespace, or a name in the plant's."""

Ids = ua.ObjectIds
PLANT_ID_START = bytes([ua.NodeIdType.String]) + NAMESPACE_INDEX.to_bytes(2, "little")
"""The first bytes of an encoded id of the plant. Its key follows as a string."""
_KEY_TYPES = {0: int, NAMESPACE_INDEX: str}


def key_of(node_id: ua.NodeId) -> Key | None:
    identifier: Key = node_id.Identifier
    return identifier if type(identifier) is _KEY_TYPES.get(node_id.NamespaceIndex) else None


def id_of(key: Key) -> ua.NodeId:
    return ua.NodeId(key, NAMESPACE_INDEX if isinstance(key, str) else 0)


def encoded_id(key: Key) -> bytes:
    if isinstance(key, int):
        return _encoded_standard_id(key)
    content: bytes = PLANT_ID_START + Primitives.String.pack(key)
    return content


@cache
def _encoded_standard_id(key: int) -> bytes:
    content: bytes = nodeid_to_binary(id_of(key))
    return content


def localized(text: str | None) -> ua.LocalizedText:
    return ua.LocalizedText(text, LOCALE) if text else ua.LocalizedText()


class Links(NamedTuple):
    """A node's references of one type and direction.

    A type has one to each of its instances, which may be a million. So `targets` may be a
    generator, and is read only as far as a client asks.
    """

    type: int
    forward: bool
    targets: Iterable[Key]


class Named(Iterable[Key]):
    """Targets whose keys are a prefix and their name, so that one is found without a search."""

    def __init__(self, prefix: str, names: Collection[str]) -> None:
        self._prefix, self._names = prefix, names

    def __iter__(self) -> Iterator[Key]:
        return map(self._prefix.__add__, self._names)

    def only(self, name: str) -> list[Key]:
        return [self._prefix + name] if name in self._names else []


class Target(NamedTuple):
    """What a client reads or monitors."""

    key: Key | None
    attribute: int
    index_range: str = ""
    operator: bool = False
    encoding: tuple[int, str] | None = None
    """The namespace and name of the DataEncoding, if the client has chosen one."""


@dataclass(slots=True)
class Node:
    key: Key
    node_class: ua.NodeClass
    name: str
    links: Callable[[], Iterable[Links]]
    type_definition: Key = 0
    description: str = ""
    display_name: str = ""
    """Where it is not `name`."""
    value: ValueSource | None = None
    """A variable without one cannot be read."""
    data_type: int = Ids.BaseDataType
    rank: int = ua.ValueRank.Scalar
    dimensions: tuple[int, ...] = ()
    historizing: bool = False
    executable: bool = False
    abstract: bool = False
    symmetric: bool = False
    inverse_name: str = ""
    owner: str = ""
    """The key of the meter, device or gateway that it belongs to."""
    tag: Tag[Any] | None = None
    scale: Scale | None = None
    command: Command | None = None

    @property
    def browse_name(self) -> ua.QualifiedName:
        standard = isinstance(self.key, int) or self.type_definition == Ids.PropertyType
        return ua.QualifiedName(self.name, 0 if standard else NAMESPACE_INDEX)

    @property
    def shown_name(self) -> ua.LocalizedText:
        return localized(self.display_name or self.name)

    def links_of(self, kinds: Container[Key | None], forward: Container[bool]) -> list[Links]:
        return [links for links in self.links() if links.forward in forward and links.type in kinds]
