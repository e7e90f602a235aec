"""Makes the sources and the outputs. No other file of the daemon names one.

`site` gives the present settings, which a reload replaces.
"""

from collections.abc import Callable, Iterator

from gateway.common.budget import Budget
from gateway.common.endpoint import Endpoint
from gateway.common.masters import ModbusService
from gateway.config.site import Site
from gateway.config.wired import described
from gateway.control.server import ControlServer
from gateway.core.adapters import Output, Source
from gateway.core.plant import Plant
from gateway.core.signal import Signal
from gateway.daemon.keeping import ConfigKeeper
from gateway.history.historian import Historian
from gateway.modbus.source import ModbusSource
from gateway.opcua.server import TagServer
from gateway.opcua.source.source import DcsSource
from gateway.opcua.tags import node_ids
from gateway.store.bookkeeper import Bookkeeper
from gateway.store.ledgers import Settings


def sources(site: Callable[[], Site], plant: Plant) -> Iterator[Source]:
    yield ModbusSource(lambda: site().buses, plant.queue)
    yield DcsSource(lambda: site().dcs_buses, plant.queue, site().opcua, site().state_dir)


def outputs(site: Callable[[], Site], plant: Plant, member: str | None) -> Iterator[Output]:
    """They start in this order, and stop in the opposite one."""
    at_start = site()
    pairing = None
    if at_start.pair and member:
        from gateway.daemon.pairing import Pairing

        pairing = Pairing(at_start.pair, member, site, plant)
        books: Bookkeeper = pairing.books
        yield pairing.etcd
    else:
        books = Bookkeeper(
            at_start.state_dir, plant, lambda: Settings(site().settings, site().changed_settings)
        )
    history = Historian(at_start.state_dir, plant, lambda: site().history)
    budget = Budget(plant.expire, lambda: plant.times_stale)
    server = TagServer(
        at_start.opcua, at_start.state_dir, plant, books, budget, history, at_start.path
    )
    pair_member = pairing.member(lambda: server.application_uri) if pairing else None
    # The store comes first, because it holds the lock on the state folder.
    yield books
    yield history
    yield ControlServer(at_start.state_dir, books, pair_member)
    yield server
    modbus: Callable[[], ModbusService] | None = None
    if first := at_start.modbus_server:
        # Imported here, so that a site without it loads none of it.
        from gateway.modbus.server.server import ModbusServer

        modbus_server = ModbusServer(lambda: site().modbus_server or first, plant, budget)
        modbus = modbus_server.service
        yield modbus_server
    if at_start.web:
        yield _status_page(at_start.web, plant, server, books, history, budget, site, modbus=modbus)
    yield ConfigKeeper(site)
    if pair_member:
        yield pair_member


def _status_page(
    listen: Endpoint,
    plant: Plant,
    server: TagServer,
    books: Bookkeeper,
    history: Historian,
    budget: Budget,
    site: Callable[[], Site],
    *,
    modbus: Callable[[], ModbusService] | None,
) -> Output:
    # Imported here, so that a site without the page does not load its libraries.
    from gateway.web.server import StatusPage
    from gateway.web.sources import Sources

    def signal(point: str) -> Signal | None:
        wired = site().points.get(point)
        return wired.spec.signal if wired else None

    from_other_adapters = Sources(
        connected_clients=server.connected_clients,
        rejected_clients=server.rejected_clients,
        refused_clients=server.refused_clients,
        recent_spans=books.lookups.recent_spans,
        books=books.lookups,
        node_ids=node_ids,
        wiring=lambda point: described(site().points[point]),
        signal=signal,
        history=history,
        budget=budget,
        modbus=modbus,
    )
    return StatusPage(listen, plant, from_other_adapters)
