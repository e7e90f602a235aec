"""Finds the owner or the ObjectType that a key of the plant's namespace starts with."""

from typing import NamedTuple

from gateway.core.owners import OWNER_TYPES, Owner, OwnerKind
from gateway.core.plant import Plant
from gateway.opcua.nodes.members import Member, members_of
from gateway.opcua.nodes.node import Named
from gateway.opcua.tags import PLACES, type_key

# An owner's name may have dots of its own. The longest path below it is like .Hour.Mass.EURange.
_LONGEST_PATH = 3
_MOST_RECENT = 256
_KINDS = [(kind, PLACES[kind].prefix, OWNER_TYPES[kind]) for kind in OwnerKind]


class Root(NamedTuple):
    key: str
    kind: OwnerKind
    owner: Owner | None
    """None for an ObjectType."""
    members: dict[str, Member]
    """By path. Owners that have the same tags share them."""


class Roots:
    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self.types = {
            kind: Root(type_key(kind), kind, None, members_of(each, each.tags))
            for kind, each in OWNER_TYPES.items()
        }
        self._types_by_key = {root.key: root for root in self.types.values()}
        self._members_by_tags: dict[tuple[str, ...], dict[str, Member]] = {}
        self._recent: dict[str, Root] = {}
        self._instances: dict[OwnerKind, Named] = {}

    def note_reload(self) -> None:
        self._recent.clear()
        self._instances.clear()

    def locate(self, key: str) -> tuple[Root, Member] | None:
        """The shortest root that fits, so that a device named A.Online hides no tag of A."""
        start, *names = key.rsplit(".", _LONGEST_PATH)
        while True:
            root = self._recent.get(start) or self._look_up(start)
            if root and (member := root.members.get(key[len(start) :])):
                return root, member
            if not names:
                return None
            start = f"{start}.{names.pop(0)}"

    def instances(self, kind: OwnerKind) -> Named:
        """One copy for all clients. A reload does not change it under a Browse that has begun."""
        if kind not in self._instances:
            names = dict.fromkeys(OWNER_TYPES[kind].names(self._plant))
            self._instances[kind] = Named(PLACES[kind].prefix, names)
        return self._instances[kind]

    def _look_up(self, key: str) -> Root | None:
        for kind, prefix, owners in _KINDS:
            if key.startswith(prefix) and (name := key[len(prefix) :]) in owners.names(self._plant):
                if len(self._recent) >= _MOST_RECENT:
                    self._recent.clear()
                owner = owners.get(self._plant, name)
                root = self._recent[key] = Root(key, kind, owner, self._members_of(owner))
                return root
        return self._types_by_key.get(key)

    def _members_of(self, owner: Owner) -> dict[str, Member]:
        shape = owner.kind.name, *owner.tags
        if not (members := self._members_by_tags.get(shape)):
            members = self._members_by_tags[shape] = members_of(OWNER_TYPES[owner.kind], owner.tags)
        return members
