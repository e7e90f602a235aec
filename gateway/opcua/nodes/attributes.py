"""The attributes that each class of node has (Part 3, 5)."""

from collections.abc import Callable
from typing import Any, NamedTuple

from asyncua import ua

from gateway.opcua.nodes.node import Node, id_of, localized
from gateway.opcua.nodes.sources import ValueSource, constant

_Type, _Class, _Id = ua.VariantType, ua.NodeClass, ua.AttributeIds
_ALL = frozenset(_Class)
_TYPED = frozenset([_Class.Variable, _Class.VariableType])
_VARIABLE, _METHOD = frozenset([_Class.Variable]), frozenset([_Class.Method])
_TYPES = _ALL - {_Class.Object, _Class.Variable, _Class.Method}
_REFERENCE_TYPE = frozenset([_Class.ReferenceType])


class _Attribute(NamedTuple):
    classes: frozenset[ua.NodeClass]
    type: ua.VariantType
    content: Callable[[Node], Any]


def _access(node: Node) -> int:
    current: int = ua.AccessLevel.CurrentRead.mask if node.value else 0
    history: int = ua.AccessLevel.HistoryRead.mask if node.historizing else 0
    return current | history


def _dimensions(node: Node) -> list[int] | None:
    """Null unless the rank says how many there are (Part 3, 5.6.2)."""
    return (list(node.dimensions) or [0] * node.rank) if node.rank > 0 else None


_ATTRIBUTES = {
    _Id.NodeId: _Attribute(_ALL, _Type.NodeId, lambda node: id_of(node.key)),
    _Id.NodeClass: _Attribute(_ALL, _Type.Int32, lambda node: node.node_class.value),
    _Id.BrowseName: _Attribute(_ALL, _Type.QualifiedName, lambda node: node.browse_name),
    _Id.DisplayName: _Attribute(_ALL, _Type.LocalizedText, lambda node: node.shown_name),
    _Id.Description: _Attribute(_ALL, _Type.LocalizedText, lambda n: localized(n.description)),
    _Id.WriteMask: _Attribute(_ALL, _Type.UInt32, lambda _: 0),
    _Id.UserWriteMask: _Attribute(_ALL, _Type.UInt32, lambda _: 0),
    _Id.EventNotifier: _Attribute(frozenset([_Class.Object]), _Type.Byte, lambda _: 0),
    _Id.DataType: _Attribute(_TYPED, _Type.NodeId, lambda node: id_of(node.data_type)),
    _Id.ValueRank: _Attribute(_TYPED, _Type.Int32, lambda node: int(node.rank)),
    _Id.ArrayDimensions: _Attribute(_TYPED, _Type.UInt32, _dimensions),
    _Id.AccessLevel: _Attribute(_VARIABLE, _Type.Byte, _access),
    _Id.UserAccessLevel: _Attribute(_VARIABLE, _Type.Byte, _access),
    _Id.AccessLevelEx: _Attribute(_VARIABLE, _Type.UInt32, _access),
    _Id.MinimumSamplingInterval: _Attribute(_VARIABLE, _Type.Double, lambda _: 0.0),
    _Id.Historizing: _Attribute(_VARIABLE, _Type.Boolean, lambda node: node.historizing),
    _Id.Executable: _Attribute(_METHOD, _Type.Boolean, lambda node: node.executable),
    _Id.UserExecutable: _Attribute(_METHOD, _Type.Boolean, lambda node: node.executable),
    _Id.IsAbstract: _Attribute(_TYPES, _Type.Boolean, lambda node: node.abstract),
    _Id.Symmetric: _Attribute(_REFERENCE_TYPE, _Type.Boolean, lambda node: node.symmetric),
    _Id.InverseName: _Attribute(
        _REFERENCE_TYPE, _Type.LocalizedText, lambda node: localized(node.inverse_name)
    ),
}
DIFFER_BETWEEN_OWNERS = frozenset([_Id.NodeId, _Id.Description, _Id.Value])
"""Each other attribute of a member is the same in every owner that has it."""


def has_attribute(node: Node, attribute: int) -> bool:
    if attribute == _Id.Value:
        return bool(node.value) or node.node_class is _Class.Variable
    if attribute == _Id.InverseName and not node.inverse_name:
        return False
    return attribute in _ATTRIBUTES and node.node_class in _ATTRIBUTES[attribute].classes


def attribute_source(node: Node, attribute: int, *, operator: bool) -> ValueSource:
    if not has_attribute(node, attribute):
        raise ua.uaerrors.BadAttributeIdInvalid
    if attribute == _Id.Value:
        if not node.value:
            raise ua.uaerrors.BadNotReadable
        return node.value
    _, variant_type, content_of = _ATTRIBUTES[attribute]
    content = content_of(node)
    if attribute == _Id.UserExecutable and node.command and not operator:
        content = False
    return constant(ua.Variant() if content is None else ua.Variant(content, variant_type))
