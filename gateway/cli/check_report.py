"""A site in words: each meter's chain, its assumptions, and the poll plan."""

import math
import os
from collections.abc import Collection, Iterator, Sequence

from gateway.cli import check_dcs, check_meters, check_modbus_server
from gateway.cli.check_history import history_row
from gateway.cli.check_modbus import poll_plan, unlisted_reads
from gateway.common.networks import as_typed
from gateway.config.problems import suggest
from gateway.config.site import Site
from gateway.core.balance import BalanceSpec, formula
from gateway.core.errors import InputError, RunError
from gateway.core.totals.renaming import successors
from gateway.modbus.plan import cycle_time, plan_device
from gateway.pair.settings import Tls

# With more meters, balances or blocks than this, the details would be hundreds of lines.
MOST_IN_FULL = 20


def report(site: Site, *, details: bool = False, only: Collection[str] = ()) -> Iterator[str]:
    """`only` names the meters to show in full."""
    meters = {meter.name: meter for meter in site.meters}
    in_full = details or (len(meters) <= MOST_IN_FULL and not only)
    for name in only or (meters if in_full else ()):
        if not (meter := meters.get(name)):
            raise InputError(f'--meter: there is no meter "{name}". {suggest(name, meters)}')
        yield _title("Meter", name, meter.description)
        yield from _rows(check_meters.chain(meter, site))
    if not only:
        yield from _balances(site.balances, details)
    if in_full:
        yield from _buses(site)
    elif not only:
        yield f"Meters: {len(meters)}. Add --details to see each, or --meter NAME to see one"
        yield from _rows(check_meters.summary(site))
        yield f"Buses: {len(site.all_buses)}"
        yield from _rows(_bus_summary(site))
    for name, description, notes in () if only else site.profile_notes:
        yield f"Profile {name}: {description}"
        yield from _rows(("note", note) for note in notes)
    yield "Gateway"
    yield from _rows(_outputs(site, details))
    warnings = list(dict.fromkeys(_warnings(site)))
    yield from (f"Warning: {warning}" for warning in warnings)
    yield f"{site.path} is valid" + (", but see the warnings above." if warnings else ".")


def _rows(rows: Iterator[tuple[str, str]]) -> Iterator[str]:
    yield from (f"  {label:<13} {text}" for label, text in rows)
    yield ""


def _title(kind: str, name: str, description: str) -> str:
    return f"{kind} {name}: {description}" if description else f"{kind} {name}"


def _balances(balances: Sequence[BalanceSpec], details: bool) -> Iterator[str]:
    if len(balances) > MOST_IN_FULL and not details:
        yield f"Balances: {len(balances)}. Add --details to see each\n"
        return
    for balance in balances:
        yield _title("Balance", balance.name, balance.description)
        yield from _rows(_balance(balance))


def _balance(balance: BalanceSpec) -> Iterator[tuple[str, str]]:
    yield "sum", formula(balance.signs)
    units = f"{balance.mass_flow_unit.name}, totals in {balance.total_unit.name}"
    yield "mass flow", f"ns=2;s={balance.name}.MassFlow in {units}"
    if balance.is_rated:
        yield "verdict", "each period's imbalance is held against the members' accuracy"
    else:
        yield "verdict", "none: that needs an accuracy for every member"


def _buses(site: Site) -> Iterator[str]:
    for bus in site.buses:
        yield f"Bus {bus.name}: {bus.connection}"
        yield from _rows(poll_plan(bus))
    for dcs in site.dcs_buses:
        yield f"Bus {dcs.name}: {dcs.connection}"
        yield from _rows(check_dcs.plan(dcs))


def _bus_summary(site: Site) -> Iterator[tuple[str, str]]:
    devices = sum(len(bus.devices) for bus in site.all_buses)
    yield "devices", f"{devices}, with {len(site.points)} points"
    unlisted = [
        device.name
        for bus in site.buses
        for device in bus.devices
        if any(unlisted_reads(device, plan_device(device, bus.connection)))
    ]
    if unlisted:
        yield (
            "",
            f"registers that nobody listed are read from {len(unlisted)}, such as {unlisted[0]}",
        )
    loads = {bus.name: (cycle_time(bus) or 0) / bus.poll_every for bus in site.buses}
    if any(loads.values()):
        busiest = max(loads, key=loads.__getitem__)
        yield "load", f"the busiest serial line is {busiest}, at {loads[busiest]:.0%} of the time"


def _outputs(site: Site, details: bool) -> Iterator[tuple[str, str]]:
    opcua, calendar = site.opcua, site.calendar
    access = (
        "signed and encrypted, trusted clients only" if opcua.secure else "anonymous, read-only"
    )
    numbers = ", 32-bit numbers" if opcua.numbers_32_bit else ""
    yield "OPC UA", f"listens on {opcua.listen}; {access}{numbers}"
    if opcua.sign:
        yield "", "a trusted client may also sign without encrypting"
    if opcua.open_to:
        yield (
            "",
            f"open for reading, without security, to {', '.join(map(as_typed, opcua.open_to))}",
        )
    if opcua.advertise:
        yield "", f"advertised as {opcua.advertise}"
    elif opcua.listen.host in ("127.0.0.1", "localhost", "::1"):
        yield "", "only this computer can connect; for a DCS, set listen to 0.0.0.0"
    yield from check_modbus_server.rows(site.modbus_server, math.inf if details else MOST_IN_FULL)
    yield "status page", f"http://{site.web}/" if site.web else "off"
    shifts = ", ".join(f"{start:%H:%M}" for start in calendar.shifts) or "none"
    yield (
        "periods",
        f"{calendar.timezone}; the day starts at {calendar.day_starts:%H:%M}; shifts: {shifts}",
    )
    if pair := site.pair:
        members = " and ".join(f"{name} at {pair.url_of(name)}" for name in pair.members)
        yield "pair", f"{pair.name}: {members}"
        yield "", f"etcd at {', '.join(map(str, pair.etcd))}, {'with' if pair.tls else 'no'} TLS"
    yield "history", history_row(site)
    yield "state", str(site.state_dir)


def _warnings(site: Site) -> Iterator[str]:
    yield from site.warnings
    yield from check_meters.warnings(site)
    yield from _rename_warnings(site)
    yield from (warning for bus in site.dcs_buses for warning in check_dcs.warnings(bus))
    if site.opcua.secure and site.opcua.certificate:
        yield from _certificate_warning(site)
    if site.pair and site.pair.tls:
        yield from _tls_warning(site.pair.tls)
    for bus in site.buses:
        if (seconds := cycle_time(bus)) and seconds > bus.poll_every:
            yield (
                f"bus {bus.name} cannot keep its poll period: a cycle takes about {seconds:.2f} s. "
                "Lengthen poll_every, raise the baud rate, or move devices to another bus."
            )


def _rename_warnings(site: Site) -> Iterator[str]:
    if not os.path.exists(site.state_dir):  # noqa: PTH110
        return
    from gateway.store.offline import points_read

    for successor in successors(site.meters, points_read(site.state_dir)):
        if successor.is_new:
            yield successor.warning


def _certificate_warning(site: Site) -> Iterator[str]:
    """No mistake in the file: it may be checked at a desk, or by one who cannot read the key."""
    from gateway.opcua.access.identity import load_identity

    try:
        load_identity(site.opcua, site.state_dir)
    except RunError as error:
        yield f"the gateway would not start here. {error}"


def _tls_warning(tls: Tls) -> Iterator[str]:
    try:
        tls.context()
    except RunError as error:
        yield f"the gateway would not start here. {error}"
