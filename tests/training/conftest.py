import numpy as np
import pytest

from tests.support.coolprop import props_si


@pytest.fixture
def saturated():
    """Make rows of °C, 0, 0 and kg/m³, with a laboratory's scatter if asked."""

    def saturated(fluid, low, high, count=50, scatter_ppm=0):
        t = np.linspace(low, high, count)
        scatter = 1 + scatter_ppm * 1e-6 * np.random.default_rng(3).normal(size=count)
        return np.column_stack(
            [t, 0 * t, 0 * t, props_si("D", "T", t + 273.15, "Q", 0, fluid) * scatter]
        )

    return saturated
