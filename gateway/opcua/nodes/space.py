"""The address space: the standard's namespace and the plant's, as one."""

import time
from itertools import chain

from asyncua import ua

from gateway.core.plant import Plant
from gateway.opcua import limits
from gateway.opcua.nodes.attributes import attribute_source
from gateway.opcua.nodes.history_members import aggregate_links
from gateway.opcua.nodes.index_range import part_of
from gateway.opcua.nodes.node import Ids, Key, Node, Target
from gateway.opcua.nodes.node_set import node_set
from gateway.opcua.nodes.plant_nodes import PlantNodes
from gateway.opcua.nodes.plant_values import PlantValues
from gateway.opcua.nodes.roots import Roots
from gateway.opcua.nodes.server_object import ServerObject
from gateway.opcua.nodes.sources import ValueSource
from gateway.opcua.nodes.standard import StandardNodes, subtypes

_BINARY = 0, "Default Binary"


class AddressSpace:
    def __init__(self, plant: Plant, server: ServerObject, *, numbers_32_bit: bool) -> None:
        self._standard = StandardNodes(server)
        self._values = PlantValues(server.has_history, numbers_32_bit=numbers_32_bit)
        self.roots = Roots(plant)
        self._plant = PlantNodes(self.roots, self._values)
        self.reloads = 0
        self.tags_read_before: dict[Key | None, ValueSource] = {}
        """Where their whole values come from. A DCS that polls asks for the same tags again."""

    def note_reload(self) -> None:
        self.reloads += 1
        self._values.configured_at = time.time()
        self.roots.note_reload()
        self.tags_read_before.clear()

    def find(self, key: Key | None) -> Node | None:
        if isinstance(key, str):
            return self._plant.find(key)
        if key and (node := self._standard.find(key)):
            own_links = node.links
            node.links = lambda: chain(
                own_links(), self._plant.links_from(key), aggregate_links(key)
            )
            return node
        return None

    def find_named(self, key: Key, name: ua.QualifiedName) -> Node | None:
        """If it has that BrowseName. Most are told apart without making their node."""
        fits = (
            key.endswith(name.Name) if isinstance(key, str) else node_set()[key].name == name.Name
        )
        node = self.find(key) if fits else None
        return node if node and node.browse_name == name else None

    def get(self, key: Key | None) -> Node:
        node = self.find(key)
        if not node:
            raise ua.uaerrors.BadNodeIdUnknown
        return node

    def source_of(self, target: Target) -> ValueSource:
        """Like `resolve`, and it fills `tags_read_before`."""
        node, source = self.resolve(target)
        if node.tag and source is node.value:
            self.tags_read_before[node.key] = source
            if len(self.tags_read_before) > limits.TAGS_REMEMBERED:
                self.tags_read_before.clear()
        return source

    def resolve(self, target: Target) -> tuple[Node, ValueSource]:
        node = self.get(target.key)
        source = attribute_source(node, target.attribute, operator=target.operator)
        if target.encoding:
            if source is not node.value or node.data_type not in subtypes(Ids.Structure):
                raise ua.uaerrors.BadDataEncodingInvalid
            if target.encoding != _BINARY:
                raise ua.uaerrors.BadDataEncodingUnsupported
        return node, part_of(source, target.index_range) if target.index_range else source
