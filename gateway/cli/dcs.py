"""rhogate dcs"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.options import config_option
from gateway.cli.trust import described
from gateway.core.errors import InputError, RunError

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

    from gateway.config.outline import Outline
    from gateway.opcua.access.identity import Identity
    from gateway.opcua.source.specs import DcsBusSpec


@click.group()
def dcs() -> None:
    """Exchange certificates with a DCS that the gateway reads."""


@dcs.command()
@click.argument("bus", required=False)
@config_option
@click.option(
    "--thumbprint",
    metavar="SHA-1",
    help="As the DCS shows it. With this, nothing is asked, and any other certificate is refused.",
)
def pin(bus: str | None, config: Path, thumbprint: str | None) -> None:
    """Fetch the DCS's certificate, and save it as the BUS's server_certificate."""
    from gateway.config.outline import read_outline

    spec = _chosen(read_outline(config), bus, config)
    if not (path := spec.connection.server_certificate):
        raise InputError(
            f'Bus {spec.name} has "security: none". Put "server_certificate: dcs.der" in its place.'
        )
    before = _certificate_in(path)
    certificate = _fetch(spec, thumbprint)
    click.echo(f"{spec.connection.url} shows this certificate:\n  {described(certificate)}")
    if certificate == before:
        click.echo(f"It is pinned already, in {path}.")
        return
    if before:
        click.echo(f"It would replace the one in {path}:\n  {described(before)}")
    if not thumbprint:
        _ask_whether_it_is_right()
    _save(path, certificate)
    click.echo(f"Pinned in {path}. A running gateway takes it when it next connects or reloads.")
    click.echo("The DCS must trust the gateway in turn: see `rhogate dcs certificate`.")


@dcs.command()
@config_option
@click.option(
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Save a copy here, as DER, to take to the DCS.",
)
def certificate(config: Path, output: Path | None) -> None:
    """Show the gateway's own certificate, which the DCS must trust. It is made if need be."""
    from gateway.config.outline import read_outline

    if output:
        _certificate_in(output)
    identity = client_identity(read_outline(config))
    click.echo(f"{identity.path}\n  {described(identity.certificate)}")
    click.echo(f"    application URI {identity.uri}")
    if output:
        _save(output, identity.certificate)
        click.echo(f"Saved as {output}. Add it to the DCS's trusted clients.")


def client_identity(outline: "Outline") -> "Identity":
    from gateway.cli.access import ELSEWHERE
    from gateway.opcua.source.credentials import own_identity
    from gateway.opcua.source.faults import DcsDown

    if not (outline.opcua.certificate or outline.state_dir.exists()):
        click.echo(
            f"No gateway has run with the state folder {outline.state_dir}, so its certificate "
            f"is made there now. {ELSEWHERE}",
            err=True,
        )
    try:
        return own_identity(outline.opcua, outline.state_dir)
    except DcsDown as down:
        raise RunError(str(down)) from None


def _chosen(outline: "Outline", name: str | None, config: Path) -> "DcsBusSpec":
    from gateway.config.problems import suggest

    buses = outline.buses
    if not buses:
        raise InputError(f'{config} has no bus with "opcua:". Add one, as `rhogate init` shows.')
    if name is None and len(buses) == 1:
        return next(iter(buses.values()))
    if name is None:
        raise InputError(f"Name the bus, which is one of: {', '.join(buses)}.")
    if name not in buses:
        raise InputError(f'{config} has no DCS on a bus "{name}". {suggest(name, buses)}')
    return buses[name]


def _fetch(bus: "DcsBusSpec", expected: str | None) -> "Certificate":
    import asyncio

    from gateway.common.lookup import Lookup
    from gateway.opcua.access.naming import fingerprint, thumbprint
    from gateway.opcua.source.connecting import offers
    from gateway.opcua.source.faults import DcsDown

    digits = re.sub(r"[\s:]", "", expected or "").lower()
    if expected is not None and not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", digits):
        raise InputError(f'"{expected}" is not a thumbprint. Give all its 40 hexadecimal digits.')
    try:
        found = asyncio.run(offers(bus, Lookup(bus.connection.url.endpoint.host)))
    except DcsDown as down:
        raise RunError(str(down)) from None
    for _, offered in found:
        if digits in ("", thumbprint(offered), fingerprint(offered)):
            return offered
    raise RunError(
        f"{bus.connection.url} shows a certificate with the thumbprint "
        f"{thumbprint(found[0].certificate)}. Nothing was pinned. Check the address, and the "
        "thumbprint at the DCS."
    )


def _ask_whether_it_is_right() -> None:
    click.echo("Anyone on the network could have sent this. Compare it at the DCS itself.")
    try:
        click.confirm("Does the DCS show the same thumbprint?", abort=True)
    except click.Abort:
        raise RunError("Nothing was pinned. In a script, give --thumbprint.") from None


def _certificate_in(path: Path) -> "Certificate | None":
    """None if there is no such file. Any other file is refused, since it would be replaced."""
    from gateway.opcua.source.credentials import read_certificate

    try:
        return read_certificate(path) if path.stat().st_size else None
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{path} exists, but {cause}. Remove it, or name another file.") from None


def _save(path: Path, certificate: "Certificate") -> None:
    from gateway.common.errnos import explained
    from gateway.common.files import ORDINARY, save
    from gateway.opcua.access.certificates import der

    try:
        save(path, der(certificate), ORDINARY)
    except OSError as error:
        remedy = "Check that its folder exists, and that this user may write there"
        raise RunError(f"{path} cannot be saved: {explained(error, remedy)}") from None
