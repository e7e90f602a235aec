"""What the page shows that the plant does not hold."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from gateway.common.books import Books
from gateway.common.budget import Budget
from gateway.common.clients import ConnectedClient, RefusedClient, RejectedClient
from gateway.common.history import History
from gateway.common.masters import ModbusService
from gateway.core.owners import Owner
from gateway.core.signal import Signal
from gateway.core.totals.spans import Span, SpanKind


@dataclass(frozen=True, slots=True)
class Sources:
    connected_clients: Callable[[], Sequence[ConnectedClient]]
    rejected_clients: Callable[[], Sequence[RejectedClient]]
    refused_clients: Callable[[], Sequence[RefusedClient]]
    recent_spans: Callable[[str, int, Iterable[SpanKind]], Awaitable[list[Span]]]
    """A meter's closed periods and batches, newest first, given how many of which kinds."""
    books: Books
    node_ids: Callable[[Owner], dict[str, str]]
    """By tag name."""
    wiring: Callable[[str], str]
    """One line on where a point is read from."""
    signal: Callable[[str], Signal | None]
    history: History
    budget: Budget
    """Whatever reads a value runs within it, and so never meets a stale one."""
    modbus: Callable[[], ModbusService] | None = None
    """None while the Modbus server is off."""
