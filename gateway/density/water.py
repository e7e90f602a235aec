"""How a little water raises the density of liquid ammonia."""

MOST_WATER = 0.005
WATER_TEMPERATURES = (-80.0, 80.0)
WATER_HIGHEST_PRESSURE = 400.0


def water_factor(
    water_content: float, temperature: float, pressure: float, saturation: float
) -> float:
    """A fit to Tillner-Roth and Friend's mixture model. Ideal mixing gives only half as much."""
    t = temperature
    rise = 0.645495 + t * (3.29256e-3 + t * (1.71625e-5 + t * (2.47638e-7 + t * 2.42274e-9)))
    # That holds at 20 bar, or at the vapour pressure if it is higher. Above that, the rise is less.
    more = pressure - (saturation if saturation > 20 else 20)
    if more > 0:
        rise -= (
            (0.2702 + t * (3.919e-3 + t * 4.703e-6))
            * more
            / (more + 2267 + t * (0.1974 * t - 41.75))
        )
    return 1 + water_content * rise
