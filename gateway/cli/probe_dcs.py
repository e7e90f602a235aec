"""What `rhogate probe` finds on a DCS, in words."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import click

from gateway.cli.dcs import client_identity
from gateway.cli.probe_report import Expected
from gateway.common.lookup import Lookup
from gateway.config.outline import Outline
from gateway.core.errors import InputError, RunError
from gateway.core.reasons import Reason
from gateway.core.text import escaped
from gateway.core.units import TOTALS, Dimension, Unit
from gateway.core.values import Instant
from gateway.opcua.source.connecting import connected
from gateway.opcua.source.credentials import Credentials
from gateway.opcua.source.faults import DcsDown, DcsFault, status_name
from gateway.opcua.source.namespaces import Namespaces, NodeProblem, uris_in
from gateway.opcua.source.scan import Scanner
from gateway.opcua.source.session import NAMESPACES, Session
from gateway.opcua.source.specs import DcsBusSpec, NodeAddress
from gateway.opcua.source.survey import OBJECTS, Survey, Variable
from gateway.opcua.source.units import same_unit

MOST_NODES = 50_000
_MOST_MATCHES = 30
# The process moves between the look at the display and the read.
_TOLERANCE = 0.01


async def show(
    bus: DcsBusSpec, outline: Outline | None, under: NodeAddress | None, expect: str | None
) -> None:
    sought = Expected.parse(expect) if expect else None
    try:
        credentials = Credentials.read(bus)
        identity = client_identity(outline) if outline and credentials.pinned else None
        lookup = Lookup(bus.connection.url.endpoint.host)
        async with connected(bus, credentials, identity, lookup) as session:
            click.echo(f"Connected to {bus.connection.url}")
            has_points = any(device.points for device in bus.devices)
            if outline and has_points and not under:
                await _show_points(session, bus, Namespaces.load(outline.state_dir, bus.name))
            if sought or under or not has_points:
                await _search(session, under or OBJECTS, sought)
    except DcsDown as down:
        if not outline and down.fault in (DcsFault.WRONG_SECURITY, DcsFault.LOGIN_REFUSED):
            raise RunError(
                f"{bus.connection.url} wants encryption or a login. Write its bus into the site's "
                "file, run `rhogate dcs pin`, and give --config and --device in place of --opcua."
            ) from None
        raise RunError(escaped(str(down))) from None


async def _show_points(session: Session, bus: DcsBusSpec, namespaces: Namespaces) -> None:
    (listed,) = await session.read([NAMESPACES])
    signals = {point.name: point.signal for device in bus.devices for point in device.points}
    for sample in await Scanner(bus, namespaces, listed, {}, {}).read_once(session, Instant.now()):
        value, unit = sample.value, signals[sample.point].unit
        if value.number is not None:
            number = unit.from_base(value.number)
            click.echo(f"{sample.point} reads {number:.7g} {unit.name} as configured.")
        if value.reason is not Reason.GOOD:
            click.echo(value.detail)


async def _search(session: Session, under: NodeAddress, sought: Expected | None) -> None:
    uris = uris_in((await session.read([NAMESPACES]))[0])
    try:
        start = Namespaces(Path()).resolve("", under, uris)
    except NodeProblem as problem:
        raise InputError(f"--under {under} {problem}") from None
    survey, matches, numbers = Survey(session, MOST_NODES), [], 0
    async for variable in survey.numbers(start):
        numbers += 1
        if not sought:
            click.echo(_yaml(variable, _only_unit(variable), uris))
        elif match := _match(variable, sought):
            matches.append((match[0], _yaml(variable, match[1], uris)))
    if matches and sought:
        click.echo("\n".join(_ranked(matches, sought)))
    if not survey.is_complete:
        click.echo(f"Only the first {MOST_NODES:,} nodes were looked at. Narrow it with --under.")
    if not numbers:
        raise RunError(
            f"No node at or below {under} holds a number. Check --under, and that this user may "
            "browse and read at the DCS."
        )
    if sought and not matches:
        raise RunError(
            f"None of {numbers:,} nodes reads {sought.number:g}. Look at the display again, or "
            "leave out --expect to list them all."
        )


def _match(variable: Variable, sought: Expected) -> tuple[float, Unit | None] | None:
    """How far off it is, and the unit to write. None if it is not this value."""
    unit, number = sought.unit, variable.number
    stated = variable.unit.readings if variable.unit else ()
    if not unit:
        unit = _only_unit(variable)
    elif variable.unit and not any(same_unit(each, unit) for each in stated):
        if not (other := next((each for each in stated if each.dimension is unit.dimension), None)):
            return None
        unit, number = other, unit.from_base(other.to_base(number))
    near = math.isclose(number, sought.number, rel_tol=_TOLERANCE, abs_tol=sought.last_digit / 2)
    return (abs(number - sought.number), unit) if near else None


def _ranked(matches: list[tuple[float, str]], sought: Expected) -> Iterator[str]:
    yield f"These read about {sought.number:g}, the nearest first. Paste one under the points:"
    yield from (line for _, line in sorted(matches)[:_MOST_MATCHES])
    if len(matches) > _MOST_MATCHES:
        yield f"{len(matches) - _MOST_MATCHES} more match. Give more digits, or --under."


def _only_unit(variable: Variable) -> Unit | None:
    stated = variable.unit.readings if variable.unit else ()
    return stated[0] if len(stated) == 1 else None


def _yaml(variable: Variable, unit: Unit | None, uris: list[str]) -> str:
    node = escaped(str(variable.address(uris)))
    if not re.fullmatch(r"[\w=;:/.%+-]*\w", node):
        node = "'{}'".format(node.replace("'", "''"))
    settings = [f"node: {node}"]
    remarks = [f"reads {variable.number:.7g}" + (f" {variable.unit.name}" if variable.unit else "")]
    if not variable.type.is_float or (unit and unit.dimension in TOTALS):
        settings.append(f"type: {variable.type}")
    if variable.status:
        remarks.append(status_name(variable.status))
    if not unit:
        remarks.append("add the unit")
    else:
        settings.append(f"unit: {unit.name}")
        if unit.dimension is Dimension.DIFFERENTIAL_PRESSURE:
            remarks.append("for a line pressure, add g or a to the unit")
    words = re.findall(r"[^\W_]+", "/".join(variable.path.split("/")[-2:]))
    name = "_".join(words)[-60:].lower() or "value"
    comment = "; ".join(filter(None, [variable.path, *remarks]))
    return f"  {name}: {{{', '.join(settings)}}}  # {comment}"
