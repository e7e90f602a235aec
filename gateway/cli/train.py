"""rhogate train"""

from pathlib import Path

import click

from gateway.cli.options import quantity
from gateway.cli.train_support import progress_bar, require_train_extra, seed_option
from gateway.core.errors import InputError
from gateway.core.quantities import parse_number, parse_range
from gateway.core.units import Dimension

Span = tuple[float, float]
_MOST_UNCERTAINTY = 0.02
_FILE = click.Path(dir_okay=False, path_type=Path)


def _temperatures(text: str) -> Span:
    low, high, _ = parse_range(text, Dimension.TEMPERATURE)
    return round(low, 6), round(high, 6)


@click.command()
@click.option(
    "--data",
    type=_FILE,
    help="A CSV table: temperature, density, and perhaps pressure or concentration.",
)
@click.option(
    "--liquid",
    metavar="NAME",
    help="With --data: the CoolProp fluid that the table describes, to add its vapour pressure.",
)
@click.option("--fluid", metavar="NAME", help="Instead of --data: a CoolProp fluid, as in propane.")
@click.option(
    "--temperature", type=_temperatures, metavar="RANGE", help="With --fluid: '-50 to 60 degC'."
)
@click.option(
    "--max-pressure",
    type=quantity(Dimension.PRESSURE),
    metavar="QUANTITY",
    help="With --fluid: '40 bara'. Left out, only the saturated liquid is learnt.",
)
@click.option("--output", type=_FILE, required=True, help="The model file to write, NAME.json.")
@click.option("--plot", type=_FILE, help="The figure to write.  [default: NAME.errors.png]")
@seed_option
@click.option(
    "--inertia",
    type=click.Choice(["w0", "w1", "w2", "w3", "w4"], case_sensitive=False),
    default="w2",
    show_default=True,
    help="The swarm's inertia schedule, ω0 to ω4 in the paper.",
)
@click.option("--particles", type=click.IntRange(2, 200), default=12, show_default=True)
@click.option("--iterations", type=click.IntRange(1, 1000), default=15, show_default=True)
@click.option(
    "--quadratic",
    type=(quantity(Dimension.TEMPERATURE), quantity(Dimension.DENSITY), parse_number, parse_number),
    metavar="AT DENSITY MU1 MU2",
    help="Build on this quadratic (the paper's eq. 14) instead of fitting one.",
)
@click.option(
    "--fallback",
    type=_temperatures,
    metavar="RANGE",
    help="How far the fallback may reach.  [default: 10 K beyond each end]",
)
@click.option(
    "--uncertainty",
    type=quantity(Dimension.FRACTION),
    default="0.1 %",
    show_default=True,
    metavar="QUANTITY",
    help="Of the source's densities, at 95 %. Repeated rows may differ by this much.",
)
def train(
    data: Path | None,
    liquid: str | None,
    fluid: str | None,
    temperature: Span | None,
    max_pressure: float | None,
    output: Path,
    plot: Path | None,
    seed: int,
    inertia: str,
    particles: int,
    iterations: int,
    quadratic: tuple[float, float, float, float] | None,
    fallback: Span | None,
    uncertainty: float,
) -> None:
    """Train a density model on a table, or on a CoolProp fluid."""
    plot = plot or output.with_name(f"{output.stem}.errors.png")
    for path, suffix in ((output, ".json"), (plot, ".png")):
        if path.suffix.lower() != suffix:
            raise InputError(f"{path} is the wrong kind of file. Give a name that ends in {suffix}")
    on_table = data and not (fluid or temperature or max_pressure is not None)
    if not (on_table or (fluid and temperature and not (data or liquid))):
        raise InputError(
            "Give either --data FILE.csv (and perhaps --liquid), or --fluid NAME with "
            "--temperature '-50 to 60 degC' (and perhaps --max-pressure '40 bara')"
        )
    if not 0 < uncertainty <= _MOST_UNCERTAINTY:
        raise InputError(f"--uncertainty must be above 0 and at most {_MOST_UNCERTAINTY * 100:g} %")
    require_train_extra()

    from gateway.density.quadratic import SiteQuadratic
    from gateway.training.figures import training_figure
    from gateway.training.jobs import Job
    from gateway.training.pso import Swarm
    from gateway.training.saving import prepare_folder, save
    from gateway.training.study import Study
    from gateway.training.train import Outcome, Recipe, build_model
    from gateway.training.verdict import refuse_useless, verdict

    def build(study: Study) -> Outcome:
        own = SiteQuadratic(*quadratic, valid=study.trained.temperature) if quadratic else None
        prepare_folder(output.parent)
        prepare_folder(plot.parent)
        recipe = Recipe(Swarm(inertia, particles, iterations), seed, own, bool(fallback))
        if not study.folds:
            return build_model(study, recipe)
        with progress_bar("Searching", iterations) as advance:
            return build_model(study, recipe, lambda error: advance(1, f"best {error:.1f} ppm"))

    job = Job(build, click.echo, seed, fallback, uncertainty)
    if fluid and temperature:
        outcome = job.on_fluid(fluid, temperature, max_pressure)
    elif data:
        outcome = job.on_table(data, liquid)
    refuse_useless(outcome)
    save({plot: training_figure(outcome), output: outcome.file.text().encode()})
    click.echo(f"{verdict(outcome, output.name)}\nWrote {output} and {plot}")
