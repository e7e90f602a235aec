"""`make bench`: rhogate beside two bare baselines, as a Markdown table."""

import compileall
import statistics
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click

import gateway
from tests.benchmarks.measure import GATEWAYS, Result, measure
from tests.benchmarks.workload import Workload

Encrypted = partial(Workload, encrypted=True)
SCENARIOS = {
    "main": (Encrypted(), ("rhogate", "node")),
    "own": (Encrypted(meters_per_bus=1), ("rhogate", "node")),
    "10000": (Encrypted(meters=10_000), ("rhogate",)),
    "floats": (Encrypted(float_temperature=True), ("rhogate", "node")),
    "clients": (Encrypted(clients=3), ("rhogate", "node")),
    "fast": (Encrypted(meters=100, period_ms=100), ("rhogate", "node")),
    "page": (Encrypted(page=True), ("rhogate",)),
    "one": (Encrypted(meters=1), ("rhogate",)),
    "python": (Workload(), ("rhogate", "python")),
}


@click.command()
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--seconds", default=60, help="How long each run is measured, after its warm-up.")
@click.option("--rounds", default=5, help="The medians are shown.")
@click.option("--against", help="Compare with this other `rhogate` command, such as a release's.")
def bench(scenarios, seconds, rounds, against):
    """Run SCENARIOS, or else the first three."""
    GATEWAYS["other"] = lambda folder: (against, "run", folder / "plant.yaml")
    # As an installation does, so that no start-up is timed with the compiling in it.
    for folder in (Path(gateway.__file__).parent, sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)
    print("| Workload | Gateway | CPU µs | Against rhogate | MiB | Delivered | Totals | p99 ms |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for workload, names in (SCENARIOS[name] for name in scenarios or list(SCENARIOS)[:3]):
        names = (*names, "other") if against else names
        run = partial(measure, workload=workload, seconds=seconds)
        # All at once on one core, so that the host's other work slows each of them alike.
        with ThreadPoolExecutor(len(names)) as threads:
            results = list(
                zip(*(list(threads.map(run, names)) for _ in range(rounds)), strict=True)
            )
        for name, its in zip(names, results, strict=True):
            print(f"| {workload} | {name} | {_summary(its, results[0])} |", flush=True)


def _summary(results, rhogate):
    usual = Result(*map(statistics.median, zip(*results, strict=True)))
    cpu = [result.cpu_us for result in results]
    ratios = [its.cpu_us / ours.cpu_us for its, ours in zip(results, rhogate, strict=True)]
    return (
        f"{usual.cpu_us:.0f} ({min(cpu):.0f}–{max(cpu):.0f}) "
        f"| {statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f}) "
        f"| {usual.memory_mib:.0f} | {min(result.delivered for result in results):.2%} "
        f"| {usual.totals:.0%} | {usual.p99_ms:.0f}"
    )


if __name__ == "__main__":
    bench()
