"""The `rhogate` command: finds the subcommand, and turns failures into exit statuses."""

import atexit
import errno
import gc
import os
import sys
from importlib import import_module

import click

from gateway import __version__
from gateway.core.errors import InputError, RunError

COMMANDS = (
    *("demo", "init", "check", "run", "simulate", "probe", "tags", "report", "totals"),
    *("pair", "trust", "dcs", "user", "density", "train", "paper"),
)


class _Commands(click.Group):
    """Each command is the attribute of its own name in the module of its own name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"gateway.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (InputError, RunError) as error:
            click.echo(str(error), err=True)
            sys.exit(2 if isinstance(error, InputError) else 1)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            click.echo(f"The output is cut short: {error.strerror}. Free some space.", err=True)
            # Python would try to flush the rest as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rhogate")
def main() -> None:
    """Modbus meters in, density-compensated mass flow out on OPC UA."""
    # Nearly all that a command makes lives to its end, so looking for garbage is wasted time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Otherwise numpy starts a busy thread for each core, though no matrix here is large.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
