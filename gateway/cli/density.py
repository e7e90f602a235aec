"""rhogate density"""

import json
from functools import partial
from pathlib import Path

import click

from gateway.cli.options import quantity
from gateway.core.errors import InputError
from gateway.core.units import Dimension

_option = partial(click.option, metavar="QUANTITY")


@click.command()
@click.argument("model")
@_option("--temperature", type=quantity(Dimension.TEMPERATURE), required=True, help="'20 degC'")
@_option("--pressure", type=quantity(Dimension.PRESSURE), help="'16 barg'. Saturated if left out.")
@_option(
    "--concentration", type=quantity(Dimension.FRACTION), help="'25 %', by mass, for a solution."
)
@_option("--water-content", type=quantity(Dimension.FRACTION), help="'0.2 %', by mass, in ammonia.")
@_option("--volume-flow", type=quantity(Dimension.VOLUME_FLOW), help="'10 m3/h', for a mass flow.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def density(
    model: str,
    temperature: float,
    pressure: float | None,
    concentration: float | None,
    water_content: float | None,
    volume_flow: float | None,
    as_json: bool,
) -> None:
    """Work out one density, as a hand check.

    MODEL is ammonia, ammonia-lin2015, aqueous-ammonia, carbon-dioxide, ethylene, methanol,
    propane, water, or the path of a model file.
    """
    from gateway.core.conditions import FLASHING_MARGIN
    from gateway.density.load import load_fluid

    fluid = load_fluid(model, Path(), water_content=water_content or 0)
    if fluid.takes_concentration and concentration is None:
        raise InputError(f"the model {model} needs a concentration. Add --concentration '25 %'")
    if concentration is not None and not fluid.takes_concentration:
        raise InputError(
            f"the model {model} takes no concentration. Leave it out, or use the model of a "
            "solution, such as aqueous-ammonia"
        )
    found = fluid.density(temperature, pressure, concentration)
    uncertainty = None if found.kg_m3 is None else 100 * found.uncertainty
    method = ("none", "SVR", "quadratic")[found.method]
    vapour = fluid.vapour_pressure(temperature)
    flashing = pressure < FLASHING_MARGIN * vapour if pressure and vapour else None
    mass_flow = volume_flow * found.kg_m3 if found.kg_m3 and volume_flow is not None else None

    if fluid.problem and fluid.problem not in found.detail:
        click.echo(fluid.problem, err=True)
    if pressure is not None and not fluid.takes_pressure:
        click.echo("This model's density does not depend on the pressure.", err=True)
    if as_json:
        result = {
            "density_kg_m3": found.kg_m3,
            "uncertainty_percent": uncertainty,
            "method": method,
            "status": found.reason.status,
            "reason": found.detail,
            "temperature_c": temperature,
            "pressure_bara": pressure,
            "concentration_percent": concentration and round(100 * concentration, 9),
            "vapour_pressure_bara": vapour,
            "flashing_risk": flashing,
            "mass_flow_kg_h": mass_flow,
        }
        click.echo(json.dumps(result, indent=2))
    if found.kg_m3 is None:
        raise InputError(f"No density ({found.reason.status}). {found.detail}")
    if not as_json:
        lines = {
            "Density": f"{found.kg_m3:.3f} kg/m³",
            "Mass flow": mass_flow is not None and f"{mass_flow:.2f} kg/h",
            "Method": method,
            "Status": found.reason.status + (found.detail and f". {found.detail}"),
            "Uncertainty": f"{uncertainty:.2g} % of the density, at 95 %, from the model alone",
            "Vapour pressure": vapour and f"{vapour:.4g} bara",
            "Flashing risk": flashing and f"yes: below {FLASHING_MARGIN} × the vapour pressure",
            "Model": fluid.summary,
        }
        click.echo("\n".join(f"{label:<17}{text}" for label, text in lines.items() if text))
