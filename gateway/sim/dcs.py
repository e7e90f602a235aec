"""A simulated DCS, on asyncua's server."""

import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from asyncua import Server, ua
from cryptography.hazmat.primitives.asymmetric import rsa

from gateway.common.errnos import explained
from gateway.common.files import ORDINARY, save
from gateway.config.dcs_point import DcsPoint
from gateway.core.errors import RunError
from gateway.opcua.access.certificates import der, self_signed
from gateway.opcua.source.specs import DcsBusSpec, NodeAddress, NodeType

_URI = "urn:rhogate:simulated-dcs"
_HOST = "127.0.0.1"

for _talkative in ("asyncua.server", "asyncua.crypto"):
    logging.getLogger(_talkative).setLevel(logging.CRITICAL)


def _raw(point: DcsPoint, value: float) -> float:
    signal = point.spec.signal
    raw = (signal.unit.from_base(value) - signal.offset) / signal.scale
    return raw if point.precision else round(raw)


class SimulatedDcs:
    """It trusts every client and asks for no login, so the real password is never needed."""

    def __init__(self, spec: DcsBusSpec) -> None:
        self.spec = spec
        self.silent: set[str] = set()
        """The devices that it has lost contact with."""
        self._raw: dict[NodeAddress, float] = {}

    def set(self, point: DcsPoint, value: float) -> None:
        """`value` is in base units."""
        raw, kind, counts = _raw(point, value), point.spec.type, point.rolls_over_at
        if counts:
            raw %= counts
            is_signed = kind and kind.name.startswith("INT") and not point.spec.rolls_over_at
            raw -= counts if is_signed and raw >= counts / 2 else 0
        self._raw[point.spec.node] = raw

    def as_shown(self, point: DcsPoint, value: float) -> float:
        """In base units, rounded as a node of a whole number rounds it."""
        signal = point.spec.signal
        return signal.unit.to_base(_raw(point, value) * signal.scale + signal.offset)

    def raw_value(self, node: NodeAddress) -> float:
        return self._raw.get(node, 0)

    def hang_up(self) -> None:
        """On every client, while it serves."""
        for client in list(self._server.bserver.clients):
            client.transport.abort()

    @asynccontextmanager
    async def serving(self, port: int, certificate: Path) -> AsyncIterator[dict[str, str]]:
        """Gives the settings that connect to it. With `port` 0, any free port is taken."""
        server = self._server = Server()
        await server.init()
        await server.set_application_uri(_URI)
        server.set_endpoint(f"opc.tcp://{_HOST}:{port}")
        settings = {}
        if self.spec.connection.server_certificate:
            _encrypt(server, certificate)
            settings["server_certificate"] = str(certificate)
        else:
            server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        await self._add_nodes(server)
        try:
            await server.start()
        except OSError as error:
            why = explained(error, "Choose another --first-port")
            raise RunError(f"Cannot listen on port {port}: {why}") from None
        try:
            yield {"opcua": f"opc.tcp://{_HOST}:{server.bserver.port}", **settings}
        finally:
            await server.stop()

    async def _add_nodes(self, server: Server) -> None:
        readers: dict[NodeAddress, Callable[[], ua.DataValue]] = {}
        for device in self.spec.devices:
            readers[device.heartbeat] = _heartbeat
        for device in self.spec.devices:
            for point in device.points:
                kind = point.type or NodeType.FLOAT32
                readers[point.node] = partial(self._read, device.name, point.node, kind)
        highest = max([1, *(n.namespace for n in readers if isinstance(n.namespace, int))])
        uris = await server.get_namespace_array()
        uris += [f"{_URI}:{index}" for index in range(len(uris), highest + 1)]
        uris += sorted({n.namespace for n in readers if isinstance(n.namespace, str)} - set(uris))
        await server.nodes.namespace_array.write_value(uris)
        for address, read in readers.items():
            index = address.namespace
            node = ua.NodeId(
                address.identifier, uris.index(index) if isinstance(index, str) else index
            )
            if node not in server.iserver.aspace:
                name = ua.QualifiedName(str(address.identifier), node.NamespaceIndex)
                await server.nodes.objects.add_variable(node, name, read().Value)
                server.set_attribute_value_callback(node, lambda *_, read=read: read())

    def _read(self, device: str, node: NodeAddress, kind: NodeType) -> ua.DataValue:
        raw = self.raw_value(node)
        value = ua.Variant(raw if kind.is_float else int(raw), ua.VariantType(kind.type_id))
        status = ua.StatusCodes.BadNoCommunication if device in self.silent else 0
        return ua.DataValue(value, ua.StatusCode(status))


def _heartbeat() -> ua.DataValue:
    return ua.DataValue(time.monotonic())


def _encrypt(server: Server, path: Path) -> None:
    key = rsa.generate_private_key(65537, 2048)
    certificate = self_signed(key, "simulated DCS", _URI, [_HOST])
    server.iserver.certificate, server.iserver.private_key = certificate, key
    server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    save(path, der(certificate), ORDINARY)
