"""rhogate pair"""

from pathlib import Path
from typing import Literal

import click

from gateway.cli.options import config_option
from gateway.core.errors import InputError


@click.group()
def pair() -> None:
    """Look at a redundant pair, or choose its active member. Run it beside a running member."""


@pair.command()
@config_option
def status(config: Path) -> None:
    """Show both members, and what needs mending."""
    _ask(config, "status")


@pair.command()
@config_option
def switch(config: Path) -> None:
    """Hand over to the standby, with no gap. Run it on the active member."""
    _ask(config, "switch")


@pair.command()
@config_option
@click.confirmation_option(
    prompt="If the other member runs too, both will count. Is it stopped, or lost for good?",
    help="Do not ask whether the other member is stopped.",
)
def promote(config: Path) -> None:
    """Make this member active without etcd, or with etcd but without the other member."""
    _ask(config, "promote")


def _ask(config: Path, action: Literal["status", "switch", "promote"]) -> None:
    from gateway.cli.running_site import running_outline
    from gateway.control import client
    from gateway.control.protocol import PairAction, sudo_user

    site = running_outline(config)
    if not site.pair:
        raise InputError(f'{config} has no "pair:", so this gateway is a single one.')
    click.echo(client.ask(site.state_dir, PairAction(action=action, sudo_user=sudo_user())))
