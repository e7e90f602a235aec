"""TranslateBrowsePathsToNodeIds (Part 4, View Service Set)."""

from typing import Any

from asyncua import ua
from asyncua.ua.ua_binary import Primitives

from gateway.common.budget import Steps
from gateway.opcua import limits
from gateway.opcua.nodes.node import Named, Node, encoded_id, key_of
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.services.references import reference_kinds
from gateway.opcua.services.request import GOOD, array, each
from gateway.opcua.services.session import Session

errors = ua.uaerrors

_WHOLE_PATH = Primitives.UInt32.pack(2**32 - 1)
_LONGEST_PATH = 32


class Paths:
    def __init__(self, space: AddressSpace) -> None:
        self._space = space

    def translate(self, _: Session, asked: Any) -> Steps[bytes]:
        return each(asked.BrowsePaths, self._follow, ua.BrowsePathResult)

    def _follow(self, path: ua.BrowsePath) -> Steps[bytes]:
        nodes, steps = [self._space.get(key_of(path.StartingNode))], path.RelativePath.Elements
        if not steps:
            raise errors.BadNothingToDo
        if len(steps) > _LONGEST_PATH:
            raise errors.BadQueryTooComplex
        if not all(step.TargetName.Name for step in steps):
            raise errors.BadBrowseNameInvalid
        for step in steps:
            nodes = yield from self._step(nodes, step)
        return GOOD + array([encoded_id(node.key) + _WHOLE_PATH for node in nodes])

    def _step(self, nodes: list[Node], step: ua.RelativePathElement) -> Steps[list[Node]]:
        found, name, kinds = {}, step.TargetName, reference_kinds(step)
        for start in nodes:
            for *_, targets in start.links_of(kinds, (not step.IsInverse,)):
                for key in targets.only(name.Name) if isinstance(targets, Named) else targets:
                    if node := self._space.find_named(key, name):
                        found[key] = node
                    if len(found) > limits.REFERENCES_PER_PAGE:
                        raise errors.BadTooManyMatches
                    yield
            yield
        if not found:
            raise errors.BadNoMatch
        return list(found.values())
