"""The tag server around a plant that the test feeds by hand, and clients for it."""

import asyncio
import math
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import NamedTuple

from asyncua import Client, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, generate_private_key

from gateway.common.budget import Budget
from gateway.common.endpoint import Endpoint
from gateway.core.field import Bus, Poll, Sample
from gateway.core.plant import Plant
from gateway.core.reasons import Reason
from gateway.core.values import Instant, Value
from gateway.history.historian import Historian
from gateway.opcua.access.certificates import self_signed
from gateway.opcua.access.files import Folders
from gateway.opcua.access.trust import TrustList
from gateway.opcua.access.users import Users
from gateway.opcua.server import TagServer
from gateway.opcua.settings import OpcUaSettings
from tests.support.ports import free_port
from tests.support.sites import PLANT, read_site

CLIENT_URI = "urn:rhogate:tests"


class Credentials(NamedTuple):
    certificate: x509.Certificate
    key: RSAPrivateKey


def credentials(name="dcs"):
    """A client's, the same for one name throughout this process."""
    return _credentials(name)


@cache
def _credentials(name):
    key = generate_private_key(65537, 2048)
    return Credentials(self_signed(key, name, CLIENT_URI, ["localhost"]), key)


def trust(state_dir, name="dcs"):
    """Admit that client, before the gateway's first start or after it."""
    folders = Folders.within(state_dir)
    with folders.in_use():
        TrustList(folders).accept(credentials(name).certificate)


def new_client(
    url,
    state_dir=None,
    name="dcs",
    policy=SecurityPolicyBasic256Sha256,
    login=None,
    *,
    mode="SignAndEncrypt",
    issuers=(),
    server=None,
):
    """Unconnected. With the gateway's state folder, it has security. `name` may be Credentials."""
    client = Client(url, timeout=20, watchdog_intervall=3600)
    client.application_uri = CLIENT_URI
    if state_dir:
        server = server or (Folders.within(state_dir).own / "server.der").read_bytes()
        own = name if isinstance(name, Credentials) else credentials(name)
        client.security_policy = policy(
            server, *own, ua.MessageSecurityMode[mode], host_cert_chain=issuers
        )
        client.uaclient.set_security(client.security_policy)
    if login:
        client.set_user(login[0])
        client.set_password(login[1])
    return client


@asynccontextmanager
async def connected(client):
    await client.connect()
    try:
        yield client
    finally:
        # Some tests end the session or the server first.
        with suppress(ConnectionError, ua.UaError):
            await client.disconnect()


@asynccontextmanager
async def channel_only(client):
    """A secure channel with no session on it."""
    await client.connect_socket()
    try:
        await client.send_hello()
        await client.open_secure_channel()
        yield client
    finally:
        cut(client)


def cut(client):
    """Lose the connection without a goodbye."""
    client.disconnect_socket()
    for task in (client._renew_channel_task, client._supervisor_task, client._stale_watchdog_task):
        if task:
            task.cancel()


def node_id(name):
    return ua.NodeId(name, 2)


async def read(client, name):
    return await client.get_node(node_id(name)).read_data_value(raise_on_bad_status=False)


async def ask(client, service, **parameters):
    """Send one request as it is, without the client library's own checks and retries."""
    request = getattr(ua, f"{service}Request")()
    for name, value in parameters.items():
        setattr(request.Parameters, name, value)
    data = await client.uaclient.protocol.send_request(request, timeout=20)
    response = ua.ua_binary.struct_from_binary(getattr(ua, f"{service}Response"), data)
    return getattr(response, "Parameters", response)


class Subscription:
    """Publishes only when the test says so."""

    def __init__(self, client, revised):
        self.client, self.revised, self.id = client, revised, revised.SubscriptionId
        self.last_result = None

    @classmethod
    async def create(cls, client, interval=50, keep_alive=2, lifetime=10_000, **rest):
        revised = await ask(
            client,
            "CreateSubscription",
            RequestedPublishingInterval=interval,
            RequestedMaxKeepAliveCount=keep_alive,
            RequestedLifetimeCount=lifetime,
            PublishingEnabled=True,
            **rest,
        )
        return cls(client, revised)

    async def monitor(self, *names, timestamps=ua.TimestampsToReturn.Both, **settings):
        """An item's client handle is its place among the names."""
        items = [
            ua.MonitoredItemCreateRequest(
                ua.ReadValueId(node_id(name) if isinstance(name, str) else name, 13),
                ua.MonitoringMode.Reporting,
                monitoring(handle, **settings),
            )
            for handle, name in enumerate(names)
        ]
        created = await self.ask(
            "CreateMonitoredItems", TimestampsToReturn=timestamps, ItemsToCreate=items
        )
        return created.Results

    async def ask(self, service, **parameters):
        return await ask(self.client, service, SubscriptionId=self.id, **parameters)

    async def publish(self):
        """The notifications of the next message; none in a keep-alive."""
        last = self.last_result and self.last_result.NotificationMessage
        confirmed = [last.SequenceNumber] if last and last.NotificationData else []
        self.last_result = await ask(
            self.client,
            "Publish",
            SubscriptionAcknowledgements=[
                ua.SubscriptionAcknowledgement(self.id, number) for number in confirmed
            ],
        )
        data = self.last_result.NotificationMessage.NotificationData
        return [item for change in data for item in getattr(change, "MonitoredItems", ())]

    async def values(self):
        """The next message's values, each with its status's name."""
        return [(n.Value.Value.Value, n.Value.StatusCode.name) for n in await self.publish()]


def monitoring(handle=0, sampling=0, queue=10, discard_oldest=True, only=None):
    return ua.MonitoringParameters(handle, sampling, only, queue, discard_oldest)


class Operations:
    """Records the calls. They wait while `disk` is clear, and raise `failure` if there is one."""

    def __init__(self):
        self.calls = []
        self.failure = None
        self.disk = asyncio.Event()
        self.disk.set()

    async def reset_batch(self, *arguments):
        await self._record("reset_batch", *arguments)
        return len(self.calls)

    async def set_maintenance(self, *arguments):
        await self._record("set_maintenance", *arguments)

    async def _record(self, *call):
        self.calls.append(call)
        await self.disk.wait()
        if self.failure:
            raise self.failure


class Rig:
    def __init__(
        self, folder, text=PLANT, *, secure=False, ageing=False, host="127.0.0.1", **settings
    ):
        self.folder = folder
        site = read_site(folder, text)
        self.state_dir = site.state_dir
        self.folders = Folders.within(site.state_dir)
        self.users = Users(self.folders)
        self.plant = Plant(site.calendar, Instant.now())
        self._configure(site)
        self.operations = Operations()
        self.history = Historian(site.state_dir, self.plant, lambda: site.history)
        # Nothing polls here, so values stay fresh unless the test asks for ageing.
        if not ageing:
            self.plant._expire_meters = lambda _: None
            self.plant.expire = lambda _: math.inf
        self.budget = Budget(self.plant.expire, lambda: self.plant.times_stale)
        self.settings = OpcUaSettings(Endpoint(host, free_port()), secure=secure, **settings)
        self.port = self.settings.listen.port
        self.url = f"opc.tcp://127.0.0.1:{self.port}"

    @asynccontextmanager
    async def serving(self):
        self.server = TagServer(
            self.settings,
            self.state_dir,
            self.plant,
            self.operations,
            self.budget,
            self.history,
            self.folder / "plant.yaml",
        )
        async with self.server:
            yield self

    def new_client(self, name="dcs", **options):
        return new_client(self.url, self.settings.secure and self.state_dir, name, **options)

    def client(self, name="dcs", **options):
        return connected(self.new_client(name, **options))

    def reload(self, text):
        self._configure(read_site(self.folder, text))
        self.server.reconfigure()

    def flow(self, number, reason=Reason.GOOD, at=None):
        self.poll("FT-101.flow", number, reason, at)

    def fail_flow(self):
        self.flow(None, Reason.SENSOR_FAILURE)

    def temperature(self, number):
        self.poll("TT-101.temp", number)

    def poll(self, point, number, reason=Reason.GOOD, at=None):
        at = at or Instant.now()
        value = Value(number, at, reason, "" if reason is Reason.GOOD else "Check the sensor.")
        self.plant.accept(Poll(point.partition(".")[0], at, [Sample(point, value)], 0.01))
        self.plant.finish_scans(at)

    def _configure(self, site):
        buses = [
            Bus(bus.name, "", 1.0, tuple(device.name for device in bus.devices))
            for bus in site.buses
        ]
        self.plant.configure(buses, site.meters, Instant.now())
