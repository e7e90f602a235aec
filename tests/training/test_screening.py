import numpy as np
import pytest

from gateway.core.errors import InputError
from gateway.training.csvfile import read_table
from gateway.training.screening import screen
from tests.support.coolprop import props_si


@pytest.fixture
def screened(tmp_path):
    def screened(rows):
        """Row 0 is on line 2."""
        columns = [0, *np.flatnonzero(rows[:, 1:].any(axis=0)) + 1]
        header = ",".join(
            np.array(["T (C)", "P (bara)", "Mass fraction", "Density (kg/m3)"])[columns]
        )
        np.savetxt(tmp_path / "lab.csv", rows[:, columns], "%.3f", ",", header=header, comments="")
        return screen(read_table(tmp_path / "lab.csv"))

    return screened


@pytest.mark.parametrize(
    "table",
    [
        ("Ammonia", -20, 30, 10, 300),
        ("Ammonia", -20, 30, 500, 300),
        ("Water", 1, 99),
        ("Water", 1, 99, 6),
        ("Propane", 30, 40, 12, 500),
        ("Propane", 40, 85),
        ("Methane", -165, -120),
        ("Hydrogen", -258, -248),
        ("Ethylene", -104, 8),
        ("CO2", -50, 30, 16),
    ],
)
def test_scatter_and_steep_ends_are_not_taken_for_typos(screened, saturated, table):
    rows = saturated(*table)
    assert screened(rows) == pytest.approx(rows, abs=1e-3)


@pytest.mark.parametrize("row", [0, 17, 49])
@pytest.mark.parametrize(
    ("column", "change"), [(3, 0.18), (3, -90), (3, 5500), (3, -590), (0, 9), (0, 270)]
)
def test_a_typo_is_named_by_its_line(screened, saturated, row, column, change):
    rows = saturated("Ammonia", -20, 30)
    rows[row, column] += change
    with pytest.raises(InputError, match=rf"lab.csv:{row + 2}: [^\n]*$"):
        screened(rows)


def test_typos_do_not_hide_one_another(screened, saturated):
    rows = saturated("Ammonia", -20, 30, scatter_ppm=100)
    rows[[5, 6, 30], 3] += 9
    with pytest.raises(InputError, match=r":7: .*typo.*\n.*:8: .*\n.*:32: .*$"):
        screened(rows)


def test_repeats_do_not_make_up_for_too_few_rows(screened, saturated):
    with pytest.raises(InputError, match=r"too few rows.* 3 .*at least 4"):
        screened(np.tile(saturated("Ammonia", -20, 30, 3), (3, 1)))


@pytest.mark.parametrize("pressure", [lambda t: 20, lambda t: 4.3 * np.exp(t / 29)])
def test_a_pressure_that_only_follows_the_temperature_is_left_out(screened, saturated, pressure):
    rows = saturated("Ammonia", -20, 30)
    rows[:, 1] = pressure(rows[:, 0])
    assert not screened(rows)[:, 1].any()


def test_two_pressures_say_nothing_of_what_lies_between(screened):
    rows = np.array([(t, p, 0, 640 - t + p / 10) for t in range(12) for p in (10, 40)])
    with pytest.raises(InputError, match="no row has a pressure between 10 and 40 bara"):
        screened(rows)


def test_a_typo_in_a_datasheet_is_named(screened, saturated):
    rows = saturated("Methanol", 0, 50, 6)
    rows[2, 3] += 9
    with pytest.raises(InputError, match=r":4: .*typo"):
        screened(rows)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ([(t, c) for t in range(0, 50, 5) for c in (0.2, 0.3)], "no row has a concentration"),
        ([(20, c / 20) for c in range(12)], "all rows are at one temperature"),
        ([(t, t / 100) for t in range(0, 60, 5)], "only follows the temperature"),
        ([(t, c) for t in range(0, 50, 5) for c in (0, 0.5, 1, 25)], "concentration of 25"),
    ],
)
def test_concentrations_that_teach_nothing_are_refused(screened, conditions, message):
    with pytest.raises(InputError, match=message):
        screened(np.array([(t, 0, c, 1000 - t / 2 + 200 * c) for t, c in conditions]))


@pytest.mark.parametrize(("bar", "coldest"), [(5, 0), (80, 60), (200, 90)])
def test_a_gas_is_refused_with_no_phase_column_too(screened, bar, coldest):
    t = np.arange(coldest, coldest + 110, 10)
    densities = props_si("D", "T", t + 273.15, "P", bar * 1e5, "CO2")
    with pytest.raises(InputError, match=r"^[^\n]*lab.csv:2: .* a gas.*liquids only.*$"):
        screened(np.column_stack([t, 0 * t, 0 * t, densities]))


def test_a_saturated_vapour_is_refused(screened):
    t = np.arange(-15, 15, 2)
    with pytest.raises(InputError, match="rise with the temperature"):
        screened(np.column_stack([t, 0 * t, 0 * t, props_si("D", "T", t + 273.15, "Q", 1, "CO2")]))
