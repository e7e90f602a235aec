"""The data types and values of tags, methods and their properties (Part 8)."""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from asyncua import ua

from gateway.common.history import has_history
from gateway.core.owners import Owner, OwnerType
from gateway.core.tags import Scale, Tag
from gateway.core.values import Value
from gateway.opcua.nodes.arguments import declared_arguments
from gateway.opcua.nodes.node import Ids, Node, localized
from gateway.opcua.nodes.sources import ValueSource, stamped
from gateway.opcua.nodes.wire import (
    STATUS_CODES,
    WireValue,
    encode_bad,
    encode_variant,
    tag_encoder,
)
from gateway.opcua.tags import data_type_name, published_scale

_UNECE = "http://www.opcfoundation.org/UA/units/un/cefact"
_DATA_TYPES = {
    "EURange": Ids.Range,
    "EngineeringUnits": Ids.EUInformation,
    "EnumValues": Ids.EnumValueType,
    "ValueAsText": Ids.LocalizedText,
    "InputArguments": Ids.Argument,
    "OutputArguments": Ids.Argument,
}
_cached_encoder = cache(tag_encoder)


class PlantValues:
    def __init__(self, history_is_on: Callable[[], bool], *, numbers_32_bit: bool) -> None:
        self._history_is_on = history_is_on
        self._numbers_32_bit = numbers_32_bit
        self.configured_at = time.time()
        """The source time of ranges, units and all else that only a reload changes."""

    def fill(self, node: Node, name: str, described: Owner | OwnerType) -> None:
        """`name` is that of the tag or command. In an ObjectType, a value is null."""
        if node.node_class is ua.NodeClass.Object:
            return
        owner = described if isinstance(described, Owner) else None
        if node.node_class is ua.NodeClass.Method:
            node.command, node.executable = described.commands[name], True
            node.description = node.command.description
        elif node.type_definition != Ids.PropertyType:
            self._fill_tag(node, described.tags[name], owner)
        elif command := described.commands.get(name):
            self._fill_list(node, lambda: declared_arguments(command)[node.name])
        else:
            self._fill_property(node, described.tags[name], owner)

    def _fill_tag(self, node: Node, tag: Tag[Any], owner: Owner | None) -> None:
        numbers_32_bit = self._numbers_32_bit
        node.data_type = getattr(Ids, data_type_name(tag.kind, numbers_32_bit))
        if not owner:
            node.description, node.value = tag.description, self._fixed(lambda: None)
            return
        scale = node.scale = published_scale(owner, tag, numbers_32_bit)
        factor = float(scale.unit.factor) if scale else 1.0
        encode = _cached_encoder(tag.kind, factor, numbers_32_bit)
        node.tag, node.description = tag, owner.describe(tag)
        node.historizing = has_history(owner, tag) and self._history_is_on()
        node.value = ValueSource(tag.read, owner.subject, encode, tag.watched(owner.subject))

    def _fill_property(self, node: Node, tag: Tag[Any], owner: Owner | None) -> None:
        node.data_type = _DATA_TYPES[node.name]
        if node.name == "EnumValues":
            self._fill_list(node, partial(_enumeration, tag))
        elif not owner:
            node.value = self._fixed(lambda: None)
        elif scale := published_scale(owner, tag, self._numbers_32_bit):
            node.value = self._fixed(partial(_range if node.name == "EURange" else _unit, scale))
        else:
            subject = owner.subject
            node.value = ValueSource(tag.read, subject, partial(_label, tag), tag.watched(subject))

    def _fill_list(self, node: Node, make: Callable[[], list[Any]]) -> None:
        node.data_type, node.rank = _DATA_TYPES[node.name], ua.ValueRank.OneDimension
        node.value = self._fixed(make)

    def _fixed(self, make: Callable[[], object]) -> ValueSource:
        return stamped(lambda: (ua.Variant(make()), self.configured_at))


def _range(scale: Scale) -> ua.Range:
    return ua.Range(scale.low, scale.high)


def _unit(scale: Scale) -> ua.EUInformation:
    # Part 8, 5.6.3: the id is the code's letters, read as one number.
    unit_id = int.from_bytes(scale.unit.unece_code.encode())
    symbol = localized(scale.unit.unece_symbol)
    return ua.EUInformation(_UNECE, unit_id, symbol, symbol)


def _enumeration(tag: Tag[Any]) -> list[ua.EnumValueType]:
    return [ua.EnumValueType(code, localized(label)) for code, label in tag.labels.items()]


def _label(tag: Tag[Any], reading: Value) -> WireValue:
    status, utc = STATUS_CODES[reading.reason], reading.at.utc
    if reading.number is None:
        return encode_bad(status, utc)
    return encode_variant(ua.Variant(localized(tag.labels[int(reading.number)])), utc, status)
