"""The tree below an owner. Its ObjectType has all of it, and each owner a part."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from asyncua import ua

from gateway.core.owners import OwnerType
from gateway.core.tags import Tag
from gateway.opcua.nodes.arguments import declared_arguments
from gateway.opcua.nodes.node import Ids

_Class = ua.NodeClass
_PROPERTIES = {
    Ids.AnalogItemType: ("EURange", "EngineeringUnits"),
    Ids.MultiStateValueDiscreteType: ("EnumValues", "ValueAsText"),
}


@dataclass(slots=True, eq=False)
class Member:
    name: str
    node_class: ua.NodeClass
    type_definition: int
    stands_for: str = ""
    """The name of the tag or command that a variable or a method shows."""
    mandatory: bool = False
    children: dict[str, "Member"] = field(default_factory=dict)

    @property
    def reference(self) -> int:
        """The type of the reference from its parent."""
        kind: int = (
            Ids.HasProperty if self.type_definition == Ids.PropertyType else Ids.HasComponent
        )
        return kind

    @property
    def modelling_rule(self) -> int:
        rule: int = Ids.ModellingRule_Mandatory if self.mandatory else Ids.ModellingRule_Optional
        return rule


def members_of(owner_type: OwnerType, tags: Iterable[str]) -> dict[str, Member]:
    """With these tags, by path, such as `.Day.Mass.EURange`. The empty path is the owner itself."""
    members = {"": Member("", _Class.Object, 0)}

    def add(path: str, node_class: ua.NodeClass, definition: int, stands_for: str) -> Member:
        parent, _, name = path.rpartition(".")
        member = members.setdefault(path, Member(name, node_class, definition, stands_for))
        members[parent].children[name] = member
        member.mandatory |= stands_for in owner_type.always or stands_for in owner_type.commands
        return member

    def add_properties(parent: str, names: Iterable[str]) -> None:
        for name in names:
            add(f".{parent}.{name}", _Class.Variable, Ids.PropertyType, parent).mandatory = True

    for name in tags:
        variable_type = _variable_type(owner_type.tags[name])
        if folder := name.rpartition(".")[0]:
            add(f".{folder}", _Class.Object, Ids.BaseObjectType, name)
        add(f".{name}", _Class.Variable, variable_type, name)
        add_properties(name, _PROPERTIES.get(variable_type, ()))
    for name, command in owner_type.commands.items():
        add(f".{name}", _Class.Method, 0, name)
        add_properties(name, declared_arguments(command))
    return members


def _variable_type(tag: Tag[Any]) -> Any:
    if tag.dimension:
        return Ids.AnalogItemType
    return Ids.MultiStateValueDiscreteType if tag.labels else Ids.BaseDataVariableType
