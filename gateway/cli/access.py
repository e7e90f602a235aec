"""What `rhogate trust` and `rhogate user` share: finding the gateway's own state folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from gateway.core.errors import RunError
from gateway.opcua.access.files import Folders

ELSEWHERE = (
    "If it runs as a service with another state folder, name that one, as in: "
    "env STATE_DIRECTORY=/var/lib/rhogate rhogate ..."
)


@contextmanager
def access_folders(config: Path, *, changing: bool = True) -> Iterator[Folders]:
    """Creates nothing, so that a change never goes quietly to a folder that no gateway reads."""
    from gateway.cli.running_site import running_outline

    site = running_outline(config)
    folders = Folders.within(site.state_dir)
    try:
        if not folders.own.is_dir():
            raise RunError(
                f"No gateway has run with the state folder {site.state_dir}. Start the gateway "
                f"first; in a rehearsal, give --config the simulated copy. {ELSEWHERE}"
            )
        if site.pair and changing:
            from gateway.control import client
            from gateway.control.protocol import PairAction

            # The standby would undo a change, since it takes these files from the active member.
            client.ask(site.state_dir, PairAction(action="require active"))
        elif not folders.are_in_use():
            click.echo(f"No gateway is running on {site.state_dir} now. {ELSEWHERE}", err=True)
        if not site.opcua.secure:
            click.echo("With `security: none`, certificates and users have no effect.", err=True)
        yield folders
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunError(
            f"{error.filename or site.state_dir}: {error.strerror}. "
            "Run this as root or as the gateway's user, and check that the disk has room."
        ) from None
