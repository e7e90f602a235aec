"""The plant's namespace. A node is made when it is asked for, so none is ever out of date."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from asyncua import ua

from gateway.core.owners import OWNER_TYPES, Owner, OwnerKind
from gateway.opcua.nodes.members import Member
from gateway.opcua.nodes.node import Ids, Key, Links, Named, Node
from gateway.opcua.nodes.plant_values import PlantValues
from gateway.opcua.nodes.roots import Root, Roots
from gateway.opcua.tags import PLACES, type_key

_Class = ua.NodeClass


class PlantNodes:
    """Each kind of owner has a folder, an ObjectType and its instances."""

    def __init__(self, roots: Roots, values: PlantValues) -> None:
        self._roots = roots
        self._values = values
        self._folders = {place.folder: kind for kind, place in PLACES.items() if place.folder}
        self._typed: dict[int, dict[OwnerKind, list[str]]] = {}
        """The members' paths, by their type definition."""
        self._ruled: dict[int, list[str]] = {}
        """The keys of the ObjectTypes' members, by their modelling rule."""
        for root in roots.types.values():
            for path, member in root.members.items():
                if path:
                    by_kind = self._typed.setdefault(member.type_definition, {})
                    by_kind.setdefault(root.kind, []).append(path)
                    self._ruled.setdefault(member.modelling_rule, []).append(root.key + path)

    def find(self, key: str) -> Node | None:
        if kind := self._folders.get(key):
            links = partial(self._links_of_folder, kind)
            return Node(key, _Class.Object, key.rpartition(".")[2], links, Ids.FolderType)
        if not (found := self._roots.locate(key)):
            return None
        root, member = found
        if key == root.key:
            return self._instance(root, root.owner) if root.owner else self._object_type(root)
        links = partial(_links_of_member, key, member, root)
        node = Node(key, member.node_class, member.name, links, member.type_definition)
        node.owner = root.key
        self._values.fill(node, member.stands_for, root.owner or OWNER_TYPES[root.kind])
        return node

    def links_from(self, standard: int) -> Iterator[Links]:
        """The references that a node of the standard has to this namespace."""
        if standard == Ids.ObjectsFolder:
            loose = [self._roots.instances(kind) for kind in OwnerKind if not PLACES[kind].folder]
            yield Links(Ids.Organizes, True, [*self._folders, *chain(*loose)])
        if standard == Ids.FolderType:
            yield Links(Ids.HasTypeDefinition, False, self._folders)
        if standard == Ids.BaseObjectType:
            yield Links(Ids.HasSubtype, True, [*map(type_key, OwnerKind)])
        for kind, paths in self._typed.get(standard, {}).items():
            yield Links(Ids.HasTypeDefinition, False, self._everywhere(kind, paths))
        if standard in self._ruled:
            yield Links(Ids.HasModellingRule, False, self._ruled[standard])

    def _instance(self, root: Root, owner: Owner) -> Node:
        key, definition = root.key, self._roots.types[root.kind].key

        def links() -> Iterator[Links]:
            yield Links(Ids.Organizes, False, [PLACES[root.kind].folder or Ids.ObjectsFolder])
            yield Links(Ids.HasTypeDefinition, True, [definition])
            yield from _links_to_children(key, root.members[""])

        return Node(key, _Class.Object, owner.name, links, definition, owner.description, owner=key)

    def _object_type(self, root: Root) -> Node:
        def links() -> Iterator[Links]:
            yield Links(Ids.HasSubtype, False, [Ids.BaseObjectType])
            yield Links(Ids.HasTypeDefinition, False, self._roots.instances(root.kind))
            yield from _links_to_children(root.key, root.members[""])

        return Node(root.key, _Class.ObjectType, root.key.rpartition(".")[2], links)

    def _links_of_folder(self, kind: OwnerKind) -> Iterator[Links]:
        yield Links(Ids.Organizes, False, [Ids.ObjectsFolder])
        yield Links(Ids.HasTypeDefinition, True, [Ids.FolderType])
        yield Links(Ids.Organizes, True, self._roots.instances(kind))

    def _everywhere(self, kind: OwnerKind, paths: list[str]) -> Iterator[Key]:
        """In the type and in each owner. Where an owner lacks one, `find` will say so."""
        for start in chain([type_key(kind)], self._roots.instances(kind)):
            yield from (f"{start}{path}" for path in paths)


def _links_of_member(key: str, member: Member, root: Root) -> Iterator[Links]:
    yield Links(member.reference, False, [key.rpartition(".")[0]])
    if member.type_definition:
        yield Links(Ids.HasTypeDefinition, True, [member.type_definition])
    if not root.owner:
        yield Links(Ids.HasModellingRule, True, [member.modelling_rule])
    yield from _links_to_children(key, member)


def _links_to_children(key: str, parent: Member) -> Iterator[Links]:
    """One member's children are all components, or all properties."""
    if children := parent.children:
        yield Links(next(iter(children.values())).reference, True, Named(f"{key}.", children))
