"""The site for a command that works on a gateway's state folder."""

from contextlib import suppress
from pathlib import Path

import click

from gateway.config.kept import has_run, load_site_or_kept
from gateway.config.outline import Outline, read_outline
from gateway.config.site import Site
from gateway.core.errors import InputError


def running_site(config: Path) -> Site:
    """With a broken file, this is the last one that ran, as for the gateway itself."""
    site = load_site_or_kept(config)
    if site.problem:
        click.echo(f"Warning: {site.problem}", err=True)
    return site


def running_outline(config: Path) -> Outline | Site:
    """For a command that needs no meter. A file that has run need not be checked again."""
    with suppress(InputError):
        outline = read_outline(config)
        if has_run(config, outline.state_dir):
            return outline
    return running_site(config)
