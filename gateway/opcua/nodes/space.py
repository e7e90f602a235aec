"""The address space. A plant's node is made when it is asked for, so none is ever out of date."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from asyncua import ua
from asyncua.server.index_range import read_index_range

from gateway.core.meter import Meter
from gateway.core.plant import Plant
from gateway.opcua import tags
from gateway.opcua.nodes.node import Ids, Key, Link, Node, Source, Target, constant
from gateway.opcua.nodes.samples import tag_encoder
from gateway.opcua.nodes.standard import ServerStatus, StandardNodes
from gateway.opcua.tags import DEVICES, GATEWAY, METERS, METHODS, Tag

_UNECE = "http://www.opcfoundation.org/UA/units/un/cefact"
# UNECE Recommendation 20.
_UNIT_CODES = {
    **{"kg/h": "E93", "kg/min": "F31", "kg/s": "KGS", "kg/d": "F30", "kg": "KGM"},
    **{"t/h": "E18", "t/min": "L78", "t/s": "L81", "t/d": "L71", "t": "TNE"},
    **{"lb/h": "4U", "lb/min": "K78", "lb/s": "K81", "lb/d": "K66", "lb": "LBR"},
    **{"m³/h": "MQH", "m³": "MTQ", "kg/m³": "KMQ", "°C": "CEL", "bar": "BAR", "s": "SEC"},
}
_cached_encoder = cache(tag_encoder)


class _Holder(NamedTuple):
    """A meter, a device or the gateway: an object with tags."""

    key: str
    name: str
    folder: Key
    owner: Any
    tags: Mapping[str, Tag]
    methods: Iterable[str] = ()
    description: str = ""


class AddressSpace:
    def __init__(self, plant: Plant, application_uri: str, *, narrow: bool) -> None:
        self._plant = plant
        self._narrow = narrow
        self.status = ServerStatus()
        self._fixed = StandardNodes(application_uri, self.status)
        for name in (METERS, DEVICES, GATEWAY):
            self._fixed[Ids.ObjectsFolder].children[name] = Link(Ids.Organizes, name)
        self.list_plant()

    def list_plant(self) -> None:
        """Bring the two folders up to date."""
        parent = Link(Ids.Organizes, Ids.ObjectsFolder, forward=False)
        for folder, keys in (
            (METERS, {name: name for name in self._plant.meters}),
            (DEVICES, {name: f"{DEVICES}.{name}" for name in self._plant.devices}),
        ):
            node = self._fixed[folder] = Node(folder, ua.NodeClass.Object, folder, parent)
            node.type_definition = Ids.FolderType
            node.children = {name: Link(Ids.Organizes, key) for name, key in keys.items()}

    def find(self, key: Key | None) -> Node | None:
        if key is None:
            return None
        if key in self._fixed or isinstance(key, int):
            return self._fixed.get(key)
        # A name may have dots of its own. The longest path below it is like Hour.Mass.EURange.
        parts = key.rsplit(".", 3)
        for end in range(1, len(parts) + 1):
            holder = self._holder(".".join(parts[:end]))
            if holder and (node := self._below(holder, key, ".".join(parts[end:]))):
                return node
        return None

    def resolve(self, target: Target) -> tuple[Node, Source]:
        node = self.find(target.key)
        if not node:
            raise ua.uaerrors.BadNodeIdUnknown
        source = node.source(target.attribute, operator=target.operator)
        if not source:
            raise ua.uaerrors.BadAttributeIdInvalid
        if target.index_range:
            # Only the arrays, which never change, can be read in part.
            is_array = node.is_array and source is node.value
            part = read_index_range(
                ua.DataValue(source.read(source.owner) if is_array else None), target.index_range
            )
            part.StatusCode.check()
            source = Source(lambda _: part.Value)
        return node, source

    def is_subtype(self, type_key: Key, ancestor: Key | None) -> bool:
        while type_key != ancestor:
            parent = self._fixed[type_key].parent
            if not parent or parent.type != Ids.HasSubtype:
                return False
            type_key = parent.target
        return True

    def _holder(self, key: str) -> _Holder | None:
        plant = self._plant
        if meter := plant.meters.get(key):
            its_tags = tags.meter_tags(meter.spec, plant.calendar)
            return _Holder(key, key, METERS, meter, its_tags, METHODS, meter.spec.description)
        folder, _, name = key.partition(".")
        if folder == DEVICES and (device := plant.devices.get(name)):
            return _Holder(key, name, DEVICES, device, tags.DEVICE_TAGS)
        if key == GATEWAY:
            return _Holder(key, key, Ids.ObjectsFolder, plant, tags.GATEWAY_TAGS)
        return None

    def _below(self, holder: _Holder, key: str, path: str) -> Node | None:
        if key == holder.key:
            parent = Link(Ids.Organizes, holder.folder, forward=False)
            names = [*(name.partition(".")[0] for name in holder.tags), *holder.methods]
            return _object(key, holder.name, parent, names, holder.description)
        if path in holder.tags or path in holder.methods:
            return self._member(holder, path)[0]
        if period := [n.removeprefix(f"{path}.") for n in holder.tags if n.startswith(f"{path}.")]:
            return _object(key, path, Link(Ids.HasComponent, holder.key, forward=False), period)
        member, _, name = path.rpartition(".")
        if member not in holder.tags and member not in holder.methods:
            return None
        node, properties = self._member(holder, member)
        if name not in properties:
            return None
        data_type, value = properties[name]
        return Node(
            key,
            ua.NodeClass.Variable,
            name,
            Link(Ids.HasProperty, node.key, forward=False),
            Ids.PropertyType,
            value=value,
            data_type=data_type,
            is_array=data_type in (Ids.Argument, Ids.EnumValueType),
        )

    def _member(self, holder: _Holder, path: str) -> tuple[Node, "_Properties"]:
        key = f"{holder.key}.{path}"
        parent, _, name = key.rpartition(".")
        node = Node(key, ua.NodeClass.Method, name, Link(Ids.HasComponent, parent, forward=False))
        if tag := holder.tags.get(path):
            properties = self._make_variable(node, tag, holder)
        else:
            node.description = METHODS[name]
            properties = _ARGUMENTS.get(name, {})
        node.children = {name: Link(Ids.HasProperty, f"{key}.{name}") for name in properties}
        return node, properties

    def _make_variable(self, node: Node, tag: Tag, holder: _Holder) -> "_Properties":
        owner = holder.owner
        spec = owner.spec if isinstance(owner, Meter) else None
        scale = node.scale = tag.published_scale(spec, self._narrow)
        encode = _cached_encoder(tag.kind, scale.factor if scale else 1.0, self._narrow)
        node.node_class = ua.NodeClass.Variable
        node.description = tag.described(holder.description)
        node.data_type = getattr(Ids, tag.kind.data_type(self._narrow))
        node.value = Source(tag.read, owner, encode, tag.watched(owner))
        if scale:
            node.type_definition = Ids.AnalogItemType
            return {
                "EURange": (Ids.Range, _structure(lambda: ua.Range(scale.low, scale.high))),
                "EngineeringUnits": (Ids.EUInformation, _structure(lambda: _unit(scale.unit))),
            }
        if tag.labels:
            node.type_definition = Ids.MultiStateValueDiscreteType
            label = _structure(
                lambda: ua.LocalizedText(tag.labels[int(tag.read(owner).number or 0)])
            )
            return {
                "EnumValues": (Ids.EnumValueType, _structure(lambda: _enumeration(tag.labels))),
                "ValueAsText": (Ids.LocalizedText, label._replace(watched=tag.watched(owner))),
            }
        node.type_definition = Ids.BaseDataVariableType
        return {}


_Properties = Mapping[str, tuple[int, Source]]
"""By name: the data type, and the value."""

_ON = ua.Argument(
    "on", ua.NodeId(Ids.Boolean), ua.ValueRank.Scalar, [], ua.LocalizedText("True to start")
)
_ARGUMENTS = {tags.SET_MAINTENANCE: {"InputArguments": (Ids.Argument, constant([_ON]))}}


def _structure(make: Any) -> Source:
    return Source(lambda _: ua.Variant(make()))


def _object(key: str, name: str, parent: Link, parts: list[str], description: str = "") -> Node:
    children = {part: Link(Ids.HasComponent, f"{key}.{part}") for part in parts}
    return Node(key, ua.NodeClass.Object, name, parent, Ids.BaseObjectType, description, children)


def _unit(symbol: str) -> ua.EUInformation:
    # Part 8, 5.6.3: the id is the code's letters, read as one number.
    unit_id = int.from_bytes(_UNIT_CODES[symbol].encode())
    return ua.EUInformation(_UNECE, unit_id, ua.LocalizedText(symbol), ua.LocalizedText(symbol))


def _enumeration(labels: Mapping[int, str]) -> list[ua.EnumValueType]:
    return [ua.EnumValueType(code, ua.LocalizedText(label)) for code, label in labels.items()]
