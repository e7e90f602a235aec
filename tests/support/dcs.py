"""A DCS on asyncua's server, which tests can change and break, and a plant that reads it."""

import asyncio
import itertools
from collections import Counter
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from unittest.mock import patch

from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.uaprocessor import UaProcessor
from click.testing import CliRunner
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric.rsa import generate_private_key

from gateway.cli.main import main
from gateway.core.plant import Plant
from gateway.core.values import Instant
from gateway.daemon.changes import Edit
from gateway.opcua.access.certificates import der, self_signed
from gateway.opcua.source.source import DcsSource
from tests.support.ports import free_port
from tests.support.sites import edited, read_site
from tests.support.waiting import until

UNIT_1, UNIT_2 = "urn:plant:unit1", "urn:plant:unit2"
Ids, Policy = ua.ObjectIds, ua.SecurityPolicyType
ON_A_DCS = """\
buses:
  dcs:
    opcua: opc.tcp://192.0.2.20:4840
    server_certificate: dcs.der
    devices:
      DCS:
        heartbeat: ns=2;s=Clock
        points:
          flow: {node: ns=2;s=FI101.PV, unit: m3/h}
          temp: {node: ns=2;s=TI101.PV, unit: degC}
meters:
  FQ-101:
    volume_flow: DCS.flow
    temperature: DCS.temp
    max_flow: 50 m3/h
    density_model: ammonia
"""
LOGIN = "    devices:", "    user: ana\n    password_file: dcs.password\n    devices:"
NO_SECURITY = "server_certificate: dcs.der", "security: none"

_servers = []
"""Filling one with the standard's nodes takes a second, so tests use it one after another."""


@cache
def key_pair(name):
    key = generate_private_key(65537, 2048)
    return self_signed(key, name, f"urn:test:{name}", ["127.0.0.1"]), key


def engineering_units(text, code=""):
    return ua.EUInformation(
        "http://www.opcfoundation.org/UA/units/un/cefact",
        int.from_bytes(code.encode()) or -1,
        ua.LocalizedText(text),
    )


@dataclass
class Tag:
    value: object
    unit: ua.EUInformation | None = None
    status: int = 0

    def read(self, *_):
        value = self.value() if callable(self.value) else self.value
        return ua.DataValue(value, ua.StatusCode(self.status), datetime.now(UTC))


class Dcs:
    """Its tags and faults act at once. Its namespaces and security act at the next `serving`."""

    def __init__(self):
        self.port = free_port()
        self.url = f"opc.tcp://127.0.0.1:{self.port}"
        self.certificate, self.key = key_pair("dcs")
        self.policies = [Policy.Basic256Sha256_SignAndEncrypt]
        self.namespaces = [UNIT_1]
        self.flow, self.temp = Tag(10.0), Tag(20.0, engineering_units("°C", "CEL"))
        self.heartbeat, self.clock = Tag(itertools.count().__next__), Tag(lambda: datetime.now(UTC))
        self.state, self.stated_limit = Tag(ua.Variant(0, ua.VariantType.Int32)), Tag(0)
        self.tags = {
            (UNIT_1, "FI101.PV"): self.flow,
            (UNIT_1, "TI101.PV"): self.temp,
            (UNIT_1, "Clock"): self.heartbeat,
        }
        self.trusts_clients = True
        self.password = None
        self.most_nodes = 10**6
        self.answering = asyncio.Event()
        self.answering.set()
        self.requests = Counter()
        self.reads = []
        """The number of nodes in each Read."""

    def get_user(self, _, username=None, password=None, certificate=None):
        if not self.password or (username, password) == ("ana", self.password):
            return User(UserRole.User)
        return None

    async def add(self, uri, identifier, tag):
        node = ua.NodeId(identifier, 2 + self.namespaces.index(uri))
        added = await self._folder.add_variable(node, f"{node.NamespaceIndex}:{identifier}", 0.0)
        self.server.set_attribute_value_callback(node, tag.read)
        if tag.unit:
            place = ua.NodeId(f"{identifier}.EU", node.NamespaceIndex)
            await added.add_property(place, "0:EngineeringUnits", tag.unit)
            self.server.set_attribute_value_callback(place, lambda *_: ua.DataValue(tag.unit))

    @asynccontextmanager
    async def serving(self):
        self.server = server = _servers.pop() if _servers else await _new_server()
        standard = set(server.iserver.aspace._nodes)
        await self._set_up(server)
        process, read = UaProcessor._process_message, server.iserver.attribute_service.read

        async def counted(processor, type_id, *rest):
            self.requests[ua.ObjectIdNames[type_id.Identifier].partition("Request")[0]] += 1
            await self.answering.wait()
            return await process(processor, type_id, *rest)

        def limited(asked, **rest):
            if len(asked.NodesToRead) > self.most_nodes:
                raise ServiceError(ua.StatusCodes.BadTooManyOperations)
            self.reads.append(len(asked.NodesToRead))
            return read(asked, **rest)

        await server.start()
        try:
            with (
                patch.object(UaProcessor, "_process_message", counted),
                patch.object(server.iserver.attribute_service, "read", limited),
            ):
                yield self
        finally:
            self.answering.set()
            await server.bserver.stop()
            await self._folder.delete()
            for node in set(server.iserver.aspace._nodes) - standard:
                del server.iserver.aspace[node]
            _servers.append(server)

    async def _set_up(self, server):
        inner = server.iserver
        inner.endpoints, server._policies = [], []
        inner.certificate, inner.private_key, inner.user_manager = self.certificate, self.key, self
        server.set_certificate_validator(self._check_client)
        server.set_endpoint(self.url)
        server.set_security_policy(self.policies)
        for node, tag in {
            Ids.Server_NamespaceArray: Tag(lambda: ["ua", "urn:test:dcs", *self.namespaces]),
            Ids.Server_ServerStatus_CurrentTime: self.clock,
            Ids.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead: self.stated_limit,
        }.items():
            server.set_attribute_value_callback(ua.NodeId(node), tag.read)
        self._folder = await server.nodes.objects.add_folder(ua.NodeId("Area", 1), "1:Area")
        for (uri, identifier), tag in self.tags.items():
            if uri in self.namespaces:
                await self.add(uri, identifier, tag)

    async def hang_on_a_read(self):
        self.answering.clear()
        asked = self.requests["Read"]
        await until(lambda: self.requests["Read"] > asked)

    def report_state(self, state):
        self.state.value = ua.Variant(state, ua.VariantType.Int32)
        node = ua.NodeId(Ids.Server_ServerStatus_State)
        self.server.set_attribute_value_callback(node, self.state.read)

    async def _check_client(self, *_):
        if not self.trusts_clients:
            raise ServiceError(ua.StatusCodes.BadCertificateUntrusted)


async def _new_server():
    server = Server()
    await server.init()
    server.disable_clock()
    return server


def site_text(dcs, folder, *replacements, text=ON_A_DCS):
    """Pins the DCS's certificate, too."""
    (folder / "dcs.der").write_bytes(der(dcs.certificate))
    return edited(text, ("opc.tcp://192.0.2.20:4840", dcs.url), *replacements)


def give_certificate(folder):
    """As making a key takes long."""
    own = folder / "state" / "opcua" / "own"
    own.mkdir(parents=True, exist_ok=True)
    certificate, key = key_pair("gateway")
    (own / "server.der").write_bytes(der(certificate))
    pem = key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption())
    (own / "server.pem").write_bytes(pem)


class Reader:
    """The source and the plant, polling every 50 ms. It keeps every sample."""

    def __init__(self, folder, text):
        give_certificate(folder)
        self.folder, self.text = folder, edited(text, ("    devices:", _QUICK))
        self.site = read_site(folder, self.text)
        self.plant = Plant(self.site.calendar, Instant.now())
        self.samples = []
        self.source = DcsSource(
            lambda: self.site.dcs_buses, self._accept, self.site.opcua, self.site.state_dir
        )
        self.plant.configure(self.source.buses, self.site.meters, Instant.now())

    @property
    def bus(self):
        return self.plant.buses["dcs"]

    @property
    def device(self):
        return self.plant.devices["DCS"]

    @property
    def mass_flow(self):
        self.plant.expire(Instant.now())
        return self.plant.meters["FQ-101"].mass_flow

    def numbers(self, point):
        return {s.value.number for s in self.samples if s.point == f"DCS.{point}"} - {None}

    async def next(self, point):
        """The value from a scan that began after this call."""
        now, name = Instant.now().monotonic, f"DCS.{point}"
        samples = self.plant.samples
        await until(lambda: name in samples and samples[name].value.at.monotonic > now)
        return samples[name].value

    async def fails_with(self, fault):
        await until(lambda: self.bus.faults[fault])
        return self.device.error

    def reload(self, *replacements):
        self.text = edited(self.text, *replacements)
        edit = Edit.between(self.site, read_site(self.folder, self.text))
        self.site = edit.applied_to(self.site)
        self.source.reconfigure()
        self.plant.configure(
            self.source.buses, self.site.meters, Instant.now(), edit.restarted_points
        )

    @asynccontextmanager
    async def running(self):
        task = asyncio.create_task(self.source.run())
        try:
            yield self
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        assert not self.bus.faults["internal_error"]

    def _accept(self, poll):
        self.samples += poll.samples
        self.plant.accept(poll)


_QUICK = "    poll_every: 50 ms\n    timeout: 20 s\n    devices:"


def reading(dcs, folder, *replacements):
    return Reader(folder, site_text(dcs, folder, *replacements)).running()


async def command(folder, *arguments, answer=None):
    """A command of rhogate on the folder's plant.yaml, in a thread, so that the DCS can answer."""
    arguments = [*map(str, arguments), "--config", str(folder / "plant.yaml")]
    run = partial(CliRunner().invoke, main, arguments, answer, catch_exceptions=False)
    return await asyncio.to_thread(run)
