"""rhogate simulate"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.options import config_argument, duration_option, quantity
from gateway.core.errors import InputError
from gateway.core.quantities import parse_quantity
from gateway.core.units import Dimension
from gateway.sim.faults import Fault

if TYPE_CHECKING:
    from gateway.sim.process import Process


@click.command()
@config_argument
@click.option(
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Where to write the copy.  [default: NAME.simulated.yaml beside CONFIG]",
)
@click.option(
    "--set",
    "held",
    multiple=True,
    metavar="POINT=VALUE",
    help="Hold a point still, as in 'FT-101.flow=10 m3/h'. Repeatable. A held flow with no "
    "counter turns Uncertain after the meter's frozen_after.",
)
@click.option("--silent", multiple=True, metavar="DEVICE", help="Never answers. Repeatable.")
@click.option(
    "--fault",
    "faults",
    multiple=True,
    type=click.Choice([*(fault.value for fault in Fault), "all"]),
    help="Inject this fault into replies. Repeatable.",
)
@click.option(
    "--fault-rate",
    type=quantity(Dimension.FRACTION),
    default="5%",
    show_default=True,
    metavar="SHARE",
    help="How many of the replies each fault hits.",
)
@click.option("--seed", default=0, help="Seeds the faults.")
@click.option(
    "--first-port",
    type=click.IntRange(0, 65000),
    default=15020,
    show_default=True,
    help="The first bus's port on loopback; 0 takes any free ports.",
)
@duration_option
def simulate(
    config: Path,
    output: Path | None,
    held: tuple[str, ...],
    silent: tuple[str, ...],
    faults: tuple[str, ...],
    fault_rate: float,
    seed: int,
    first_port: int,
    duration: float | None,
) -> None:
    """Stand in for CONFIG's devices, to rehearse at a desk.

    Writes a copy of CONFIG that points at the simulated devices, with a state folder of its own.
    """
    import uvloop

    from gateway.config.site import load_site
    from gateway.sim.process import Process
    from gateway.sim.site import COPY_HEADER, SimulatedSite

    site = load_site(config)
    copy = output or config.with_suffix(".simulated.yaml")
    if copy.exists() and not copy.read_bytes().startswith(COPY_HEADER.encode()):
        raise InputError(f"{copy} exists and is not a simulated copy. Choose another --output.")
    kinds = list(Fault) if "all" in faults else {Fault(name) for name in faults}
    process = Process(
        SimulatedSite(
            site, copy, first_port=first_port, faults=kinds, fault_rate=fault_rate, seed=seed
        )
    )
    _arrange(process, held, silent)
    try:
        uvloop.run(_serve(process, duration))
    except OSError as error:
        raise InputError(f"{copy}: {error.strerror}. Choose another --output.") from None


def _arrange(process: "Process", held: tuple[str, ...], silent: tuple[str, ...]) -> None:
    from gateway.config.problems import suggest
    from gateway.sim.process import steady

    points = process.simulated.signals
    buses = process.simulated.site.all_buses
    devices = dict.fromkeys(device.name for bus in buses for device in bus.devices)
    for assignment in held:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if name not in points:
            raise InputError(f'--set: there is no point "{name}". {suggest(name, points)}')
        process.curves[name] = steady(parse_quantity(value, points[name].unit.dimension))
    for name in silent:
        if name not in devices:
            raise InputError(f'--silent: there is no device "{name}". {suggest(name, devices)}')
        process.simulated.silence(name)


async def _serve(process: "Process", duration: float | None) -> None:
    import asyncio

    from gateway.cli.stopping import Stop

    stop = Stop()
    process.advance(0)
    async with process.simulated as simulated, asyncio.TaskGroup() as tasks:
        moving = tasks.create_task(process.run())
        for bus, settings in simulated.connections.items():
            click.echo(f"{bus}: " + ", ".join(f"{key} {text}" for key, text in settings.items()))
        click.echo(f"In another terminal: rhogate run {shlex.quote(str(simulated.copy))}")
        await stop.wait(duration)
        moving.cancel()
