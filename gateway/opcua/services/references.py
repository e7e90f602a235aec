"""Picks and encodes the references that a Browse gives (Part 4, ReferenceDescription)."""

from collections.abc import Iterator
from typing import NamedTuple

from asyncua import ua
from asyncua.ua.ua_binary import Primitives

from gateway.common.budget import Steps
from gateway.opcua import limits
from gateway.opcua.nodes.members import Member
from gateway.opcua.nodes.node import PLANT_ID_START, Ids, Key, Node, encoded_id, key_of
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.nodes.standard import subtypes
from gateway.opcua.services.request import encoded

_Direction, _Field = ua.BrowseDirection, ua.BrowseResultMask
_FORWARD = {
    _Direction.Forward: (True,),
    _Direction.Inverse: (False,),
    _Direction.Both: (True, False),
}
_packed_number = Primitives.Int32.pack


class Wanted(NamedTuple):
    """Which references a client wants, and which of their fields."""

    kinds: frozenset[Key | None]
    forward: tuple[bool, ...]
    classes: int
    fields: int

    @staticmethod
    def of(asked: ua.BrowseDescription) -> "Wanted":
        if asked.BrowseDirection is None:
            raise ua.uaerrors.BadBrowseDirectionInvalid
        kinds = reference_kinds(asked)
        if not kinds or not kinds <= subtypes(Ids.References):
            raise ua.uaerrors.BadReferenceTypeIdInvalid
        return Wanted(kinds, _FORWARD[asked.BrowseDirection], asked.NodeClassMask, asked.ResultMask)


Pattern = list[tuple[bytes, int | None, bytes]]
"""A member's encoded references, without the key of its owner.

Each is the bytes before the target's key, the length of the path that follows the owner's key,
and the bytes from that path on. A target outside the owner has no length, and is whole.
"""


class References:
    def __init__(self, space: AddressSpace) -> None:
        self._space = space
        self._patterns: dict[tuple[Member, Wanted], Pattern | None] = {}

    def one_by_one(self, node: Node, wanted: Wanted) -> Iterator[bytes]:
        """One that is passed over gives no bytes, so that each is a step."""
        for start, target in self._targets(node, wanted):
            yield start + encoded_id(target.key) + _described(target, wanted) if target else b""

    def at_once(self, key: Key | None, wanted: Wanted) -> list[bytes] | None:
        """Owners with the same tags have the same references, so `learn` them from one."""
        found = isinstance(key, str) and self._space.roots.locate(key)
        if not found or (pattern := self._patterns.get((found[1], wanted))) is None:
            return None
        owner = found[0].key.encode()
        size = len(owner)
        return [
            start if path is None else b"".join((start, _packed_number(size + path), owner, end))
            for start, path, end in pattern
        ]

    def learn(self, node: Node, wanted: Wanted) -> Steps[None]:
        found = node.owner and self._space.roots.locate(str(node.key))
        if not found or not found[0].owner or (found[1], wanted) in self._patterns:
            return
        reloads = self._space.reloads
        pattern = yield from self._pattern(node, wanted)
        if len(self._patterns) >= limits.BROWSE_PATTERNS:
            self._patterns.clear()
        # A reload between two steps may have removed some of the targets.
        if reloads == self._space.reloads:
            self._patterns[found[1], wanted] = pattern

    def _pattern(self, node: Node, wanted: Wanted) -> Steps[Pattern | None]:
        """None if a reference leads to the owner, because that one holds the owner's name too."""
        pattern: Pattern = []
        for start, target in self._targets(node, wanted):
            if target and target.key == node.owner:
                return None
            if target and target.owner == node.owner:
                path = str(target.key).removeprefix(node.owner).encode()
                end = path + _described(target, wanted)
                pattern.append((start + PLANT_ID_START, len(path), end))
            elif target:
                whole = start + encoded_id(target.key) + _described(target, wanted)
                pattern.append((whole, None, b""))
            yield
        return pattern

    def _targets(self, node: Node, wanted: Wanted) -> Iterator[tuple[bytes, Node | None]]:
        """Each with its encoded type and direction. None for one that is passed over."""
        classes, fields = wanted.classes, wanted.fields
        for kind, forward, keys in node.links_of(wanted.kinds, wanted.forward):
            start = encoded_id(kind if fields & _Field.ReferenceTypeId else 0)
            start += Primitives.Boolean.pack(forward and fields & _Field.IsForward)
            for key in keys:
                target = self._space.find(key)
                fits = target and (not classes or target.node_class & classes)
                yield start, target if fits else None


def reference_kinds(asked: ua.BrowseDescription | ua.RelativePathElement) -> frozenset[Key | None]:
    if asked.ReferenceTypeId.is_null():
        return subtypes(Ids.References)
    key = key_of(asked.ReferenceTypeId)
    return subtypes(key) if asked.IncludeSubtypes else frozenset([key])


def _described(node: Node, wanted: Wanted) -> bytes:
    """What follows the target's id. A field that the client did not ask for is null."""
    fields = wanted.fields
    return b"".join(
        (
            encoded(node.browse_name if fields & _Field.BrowseName else ua.QualifiedName()),
            encoded(node.shown_name if fields & _Field.DisplayName else ua.LocalizedText()),
            _packed_number(node.node_class if fields & _Field.NodeClass else 0),
            encoded_id(node.type_definition if fields & _Field.TypeDefinition else 0),
        )
    )
