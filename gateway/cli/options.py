"""Arguments that several commands take."""

from collections.abc import Callable
from pathlib import Path

import click

from gateway.core.quantities import parse_quantity
from gateway.core.units import Dimension

config_argument = click.argument("config", type=click.Path(path_type=Path))
config_option = click.option(
    "--config", required=True, type=click.Path(path_type=Path), help="The gateway's YAML file."
)


def quantity(dimension: Dimension) -> Callable[[str], float]:
    """An option such as `'16 barg'`, in the dimension's base unit."""

    def parse(text: str) -> float:
        return parse_quantity(text, dimension)

    return parse


duration_option = click.option(
    "--duration",
    type=quantity(Dimension.DURATION),
    metavar="TIME",
    help="Stop after this long, as in 30s or '5 min'.",
)
