"""What the Server object says about this server (Part 5, ServerType).

A member of Server exists only if it is listed here, or one of its own members is. It is listed
by the standard's symbol for it, with one of these: a constant, a `Changing` value, a function
that is called at each read, or an `Access`.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import fields
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial
from operator import attrgetter

from asyncua import ua

from gateway import __version__
from gateway.core.pair import PairRole
from gateway.core.plant import Plant
from gateway.core.specs import device_of
from gateway.core.values import Instant
from gateway.core.watched import Watched
from gateway.opcua import limits
from gateway.opcua.nodes.history_members import AGGREGATE_FOLDERS, history_members
from gateway.opcua.nodes.sources import Changing
from gateway.opcua.tags import LOCALE, NAMESPACE

PRODUCT = "rhogate"
PRODUCT_URI = "urn:rhogate"
TRANSPORT = "http://opcfoundation.org/UA-Profile/Transport/uatcp-uasc-uabinary"

# Only those that are met in full. docs/opcua.md says what the others lack.
_PROFILES = [
    TRANSPORT,
    "http://opcfoundation.org/UA-Profile/Server/EmbeddedDataChangeSubscription",
    "http://opcfoundation.org/UA-Profile/Server/StandardDataChangeSubscription2017",
]
# Part 4, "ServiceLevel": the ranges NoData, Degraded and Healthy.
_NO_DATA, _DEGRADED, _LEAST_HEALTHY, _BEST = 1, 100, 200, 255
# No build has a date, and the earliest DateTime stands for none (Part 6, 5.2.2.5).
_NO_DATE = datetime(1601, 1, 1, tzinfo=UTC)
_BUILD = ua.BuildInfo(PRODUCT_URI, PRODUCT, PRODUCT, __version__, __version__, _NO_DATE)
_LIMITED = "Read", "Write", "Browse", "MethodCall", "RegisterNodes", "TranslateBrowsePathsToNodeIds"

Members = Iterator[tuple[str, object]]


class Access(Enum):
    """For a member that has no value."""

    BROWSE_ONLY = auto()
    CALLABLE = auto()


class ServerObject(Watched):
    """Its watchers hear each `refresh`."""

    def __init__(
        self,
        plant: Plant,
        application_uri: str,
        summary: Callable[[], ua.ServerDiagnosticsSummaryDataType],
        has_history: Callable[[], bool],
    ) -> None:
        super().__init__()
        self.started = time.time()
        self.has_history = has_history
        self._plant = plant
        self._application_uri = application_uri
        self._summary = summary
        self._state = Changing(ua.ServerState.Running)
        self._service_level = Changing(_NO_DATA)
        self._servers = Changing(self._server_uris())

    def refresh(self) -> None:
        running = self._state.content is ua.ServerState.Running
        self._service_level.set(service_level(self._plant) if running else _NO_DATA)
        self._servers.set(self._server_uris())
        self.changed()

    def shut_down(self) -> None:
        self._state.set(ua.ServerState.Shutdown)
        self.refresh()

    def members(self) -> Members:
        for path, members in (
            ("Server", self._own_members()),
            ("Server_ServerStatus", self._status_members()),
            ("Server_ServerCapabilities", _capabilities()),
            ("Server_ServerDiagnostics", self._diagnostics()),
            ("Server_ServerRedundancy", self._redundancy()),
        ):
            yield from ((f"{path}_{name}", content) for name, content in members)
        yield from history_members(self.has_history)
        yield from ((folder, Access.BROWSE_ONLY) for folder in AGGREGATE_FOLDERS)
        yield "OPCUANamespaceMetadata_IsNamespaceSubset", True
        yield "OPCUANamespaceMetadata_StaticStringNodeIdPattern", ""

    def _own_members(self) -> Members:
        yield "NamespaceArray", ["http://opcfoundation.org/UA/", self._application_uri, NAMESPACE]
        yield "ServerArray", self._servers
        yield "ServiceLevel", self._service_level
        yield "ServerStatus", self._status
        yield "Auditing", False
        yield "EstimatedReturnTime", _NO_DATE
        yield "VendorServerInfo", Access.BROWSE_ONLY
        yield "GetMonitoredItems", Access.CALLABLE
        yield "ResendData", Access.CALLABLE

    def _redundancy(self) -> Members:
        kinds = ua.RedundancySupport
        yield "RedundancySupport", kinds.Warm if self._plant.partner else kinds.None_
        if self._plant.partner:
            yield "ServerUriArray", self._servers

    def _server_uris(self) -> list[str]:
        partner = self._plant.partner
        return [*filter(None, [self._application_uri, partner and partner.application_uri])]

    def _status(self) -> ua.ServerStatusDataType:
        started = datetime.fromtimestamp(self.started, UTC)
        return ua.ServerStatusDataType(started, datetime.now(UTC), self._state.content, _BUILD)

    def _status_members(self) -> Members:
        status = self._status()
        yield "CurrentTime", partial(datetime.now, UTC)
        yield "State", self._state
        for name in ("StartTime", "BuildInfo", "SecondsTillShutdown", "ShutdownReason"):
            yield name, getattr(status, name)
        for field in fields(_BUILD):
            yield f"BuildInfo_{field.name}", getattr(_BUILD, field.name)

    def _diagnostics(self) -> Members:
        def count(name: str) -> object:
            return getattr(self._summary(), name)

        yield "EnabledFlag", True
        yield "ServerDiagnosticsSummary", self._summary
        for field in fields(ua.ServerDiagnosticsSummaryDataType):
            yield f"ServerDiagnosticsSummary_{field.name}", partial(count, field.name)
        # These must exist. They would show one client the sessions and subscriptions of another.
        yield "SubscriptionDiagnosticsArray", Access.BROWSE_ONLY
        yield "SessionsDiagnosticsSummary_SessionDiagnosticsArray", Access.BROWSE_ONLY
        yield "SessionsDiagnosticsSummary_SessionSecurityDiagnosticsArray", Access.BROWSE_ONLY


def service_level(plant: Plant) -> int:
    """It rises with the share of the devices that answer, so that a client can choose a server."""
    has_numbers = any(
        sample.value.number is not None
        and (device := plant.devices.get(device_of(point)))
        and device.online
        for point, sample in plant.samples.items()
    )
    if plant.role is PairRole.STANDBY or not (has_numbers and plant.is_polling(Instant.now())):
        return _NO_DATA
    if plant.role is PairRole.UNCONFIRMED:
        return _DEGRADED
    online = sum(map(attrgetter("online"), plant.devices.values()))
    return _LEAST_HEALTHY + (_BEST - _LEAST_HEALTHY) * online // len(plant.devices)


def _capabilities() -> Members:
    yield "ServerProfileArray", _PROFILES
    yield "LocaleIdArray", [LOCALE]
    yield "SoftwareCertificates", []
    yield "ModellingRules", Access.BROWSE_ONLY
    yield "MinSupportedSampleRate", limits.SAMPLING_INTERVAL[0] * 1000
    yield "MaxBrowseContinuationPoints", limits.CONTINUATION_POINTS
    yield "MaxQueryContinuationPoints", 0
    yield "MaxHistoryContinuationPoints", limits.CONTINUATION_POINTS
    yield "MaxArrayLength", limits.OPERATIONS
    yield "MaxSessions", limits.SESSIONS
    yield "MaxSubscriptions", limits.SUBSCRIPTIONS
    yield "MaxSubscriptionsPerSession", limits.SUBSCRIPTIONS
    yield "MaxMonitoredItems", limits.MONITORED_ITEMS
    yield "MaxMonitoredItemsPerSubscription", limits.MONITORED_ITEMS
    yield "MaxMonitoredItemsQueueSize", limits.QUEUE_SIZE
    yield "OperationLimits_MaxMonitoredItemsPerCall", limits.OPERATIONS
    for service in _LIMITED:
        yield f"OperationLimits_MaxNodesPer{service}", limits.OPERATIONS
