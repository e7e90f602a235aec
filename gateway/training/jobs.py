"""One training from start to end, on a table or on a CoolProp fluid."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gateway.core.errors import InputError
from gateway.density.definition import Span
from gateway.density.names import plain_name
from gateway.training.csvfile import read_table
from gateway.training.narrowing import cut_ends, train_where_it_fits, without_steep_end
from gateway.training.screening import screen
from gateway.training.study import (
    CONCENTRATION,
    INPUT_NAMES,
    PRESSURE,
    TEMPERATURE,
    Liquid,
    Rows,
    Study,
    fallback_reach,
    inputs_of,
)
from gateway.training.table import table_study
from gateway.training.train import Outcome


class Job(NamedTuple):
    build: Callable[[Study], Outcome]
    say: Callable[[str], None]
    seed: int
    fallback: Span | None
    uncertainty: float

    def on_fluid(self, name: str, temperatures: Span, max_pressure: float | None) -> Outcome:
        from gateway.training.coolprop import (
            SOLUTIONS,
            EquationOfState,
            fluid_study,
            solution_study,
        )

        solution = next((s for s in SOLUTIONS if plain_name(s) == plain_name(name)), None)
        if not solution:
            equation = EquationOfState(name)
            study = fluid_study(equation, temperatures, max_pressure, self.fallback, self.seed)
        elif max_pressure is None:
            study = solution_study(solution, temperatures, self.fallback, self.seed)
        else:
            raise InputError(f"{solution} has a set range of pressures. Leave out --max-pressure")
        return self.build(
            study._replace(liquid=study.liquid._replace(uncertainty=self.uncertainty))
        )

    def on_table(self, path: Path, liquid: str | None) -> Outcome:
        equation = None
        if liquid:
            from gateway.training.coolprop import EquationOfState

            equation = EquationOfState(liquid)
        table = read_table(path, equation.molar_mass if equation else None)
        rows = screen(table, self.uncertainty)
        inputs = inputs_of(rows)
        used = [str(c) for i, c in table.columns.items() if i in inputs or i >= len(INPUT_NAMES)]
        self.say(f"Read {len(rows)} rows: {', '.join(used)}.")
        if table.not_liquid:
            self.say(f"Left out {table.not_liquid} rows that are not liquid.")
        if table.lists_pressure and PRESSURE not in inputs:
            self.say(
                "The pressure is steady or only follows the temperature, so the model will not use "
                "it. To learn its effect, add rows at other pressures."
            )
        if equation and CONCENTRATION in inputs:
            raise InputError(
                "--liquid names a pure liquid, but the table is of a solution. Leave it out"
            )
        kept = without_steep_end(rows, equation.hottest if equation else math.inf)

        def train(part: Rows) -> Outcome:
            trained = _temperatures(part)
            known = Liquid("", fallback_reach(trained, self.fallback))
            if equation:
                known = equation.liquid(trained, known.reach)
                equation.confirm(part)
            known = known._replace(uncertainty=self.uncertainty)
            study = table_study(path.name, part, known, self.seed)
            return self.build(study._replace(cut_ends=cut_ends(rows, part)))

        outcome = train_where_it_fits(kept, train)
        if lost := len(rows) - len(outcome.study.every_row):
            self.say(
                f"Left out {lost} rows at the end of the range, where the density bends too "
                "sharply to fit, as at a boiling or critical point. The model ends before them."
            )
        return outcome


def _temperatures(rows: Rows) -> Span:
    column = rows[:, TEMPERATURE].round(9)
    return float(column.min()), float(column.max())
