"""The standard's namespace: every type, and those members of Server that this server offers."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from typing import Any

from asyncua import ua

from gateway.opcua.nodes.node import Ids, Key, Links, Node
from gateway.opcua.nodes.node_set import node_set
from gateway.opcua.nodes.server_object import Access, ServerObject
from gateway.opcua.nodes.sources import Changing, ValueSource, stamped

_LAST_BUILT_IN_TYPE = Ids.DiagnosticInfo
_WITH_SUBTYPES = ua.NodeClass.DataType, ua.NodeClass.ReferenceType
# In a pair, ServerRedundancy is of a subtype, and has that type's member (Part 5, 6.3.9).
_REDUNDANCY, _SERVER_URIS = Ids.Server_ServerRedundancy, Ids.Server_ServerRedundancy_ServerUriArray
_PLAIN_TYPE, _PAIR_TYPE = Ids.ServerRedundancyType, Ids.NonTransparentRedundancyType
_LINKED_IN_A_PAIR = {
    (_REDUNDANCY, Ids.HasTypeDefinition, _PLAIN_TYPE): False,
    (_REDUNDANCY, Ids.HasTypeDefinition, _PAIR_TYPE): True,
    (_REDUNDANCY, Ids.HasProperty, _SERVER_URIS): True,
}


class StandardNodes:
    """A node is unpacked from the table when it is asked for."""

    def __init__(self, server: ServerObject) -> None:
        self._rows = node_set()
        self._server = server
        self._offered = {getattr(Ids, symbol): content for symbol, content in server.members()}
        self._is_pair = _SERVER_URIS in self._offered
        self._absent: set[int] = set()
        self._leave_out_what_is_not_offered(Ids.ObjectsFolder)
        # Nearly every path and browse starts at the same few nodes.
        self._recent_links = lru_cache(maxsize=32)(self._links)

    def find(self, key: int) -> Node | None:
        row = self._rows.get(key)
        if not row or key in self._absent:
            return None
        return Node(
            key,
            row.node_class,
            row.name,
            partial(self._recent_links, key),
            _PAIR_TYPE if self._is_pair and key == _REDUNDANCY else row.type_definition,
            row.description,
            row.display_name,
            self._value(key),
            row.data_type,
            row.rank,
            row.dimensions,
            executable=self._offered.get(key) is Access.CALLABLE,
            abstract=row.abstract,
            symmetric=row.symmetric,
            inverse_name=row.inverse_name,
        )

    def _links(self, key: int) -> list[Links]:
        groups: defaultdict[tuple[int, bool], list[Key]] = defaultdict(list)
        for kind, forward, target in self._references(key):
            if target not in self._absent:
                groups[kind, forward].append(target)
        return [Links(*group, targets) for group, targets in groups.items()]

    def _references(self, key: int) -> list[tuple[int, bool, int]]:
        linked = dict.fromkeys(self._rows[key].references(), True)
        for (source, kind, target), exists in _LINKED_IN_A_PAIR.items() if self._is_pair else ():
            if key in (source, target):
                linked[kind, key == source, target if key == source else source] = exists
        return [reference for reference, exists in linked.items() if exists]

    def _value(self, key: int) -> ValueSource | None:
        row, server = self._rows[key], self._server
        content = self._offered.get(key)
        if content is None:
            if not (row.packed_value or row.node_class is ua.NodeClass.Variable):
                return None
            return stamped(lambda: (row.value() or ua.Variant(), server.started))
        if isinstance(content, Access):
            return None
        variant = partial(_variant, row.data_type)
        if isinstance(content, Changing):
            return stamped(lambda: (variant(content.content), content.since), content)
        if callable(content):
            return stamped(lambda: (variant(content()), time.time()), server)
        return stamped(lambda: (variant(content), server.started))

    def _leave_out_what_is_not_offered(self, key: int) -> bool:
        """Return whether the node stays. With it stay the members that have a fixed value."""
        children = list(_targets(key, subtypes(Ids.HierarchicalReferences)))
        kept = [child for child in children if self._leave_out_what_is_not_offered(child)]
        if not (kept or key in self._offered):
            self._absent.add(key)
            return False
        self._absent -= {child for child in children if self._rows[child].packed_value}
        return True


def subtypes(key: Key | None) -> frozenset[int]:
    """With the type itself. Empty unless it is one of the standard's data or reference types."""
    is_type = key in node_set() and node_set()[key].node_class in _WITH_SUBTYPES
    return _subtypes(key) if is_type else frozenset()


@cache
def _subtypes(key: int) -> frozenset[int]:
    return frozenset([key]).union(*map(_subtypes, _targets(key, frozenset([Ids.HasSubtype]))))


def _targets(key: int, kinds: frozenset[int]) -> Iterator[int]:
    references = node_set()[key].references()
    return (target for kind, forward, target in references if forward and kind in kinds)


def _variant(data_type: int, content: Any) -> ua.Variant:
    return ua.Variant(content, _sent_as(data_type))


@cache
def _sent_as(data_type: int) -> ua.VariantType:
    if data_type in subtypes(Ids.Enumeration):
        return ua.VariantType.Int32
    built_in = (each for each in range(1, _LAST_BUILT_IN_TYPE + 1) if each != Ids.BaseDataType)
    return ua.VariantType(next(each for each in built_in if data_type in subtypes(each)))
