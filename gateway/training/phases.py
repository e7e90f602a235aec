"""Which rows of a table are liquid, by its column of phases."""

import re

from gateway.training.headings import phase_places
from gateway.training.records import Problem, Record

_LIQUID = (
    r"((sat(urated|\.)?|subcooled|compressed|supercritical)[ _])?(liquid|liq\.?|l)|液[体态相]?"
)
_NOT_LIQUID = r".*(vap|gas|steam|supercritical|solid|two.?phase|mix|气|固).*|[vgs]"


def liquid_records(
    headings: list[str], records: list[Record]
) -> tuple[list[Record], list[Record], list[Problem]]:
    """The records of liquid, those of another phase, and a problem for each that names neither."""
    others: list[Record] = []
    problems: list[Problem] = []
    for place in phase_places(headings):
        phases = [cells[place].casefold().strip('"') for _, cells in records]
        # A column "State" may be about something else.
        if not any(re.fullmatch(f"{_LIQUID}|{_NOT_LIQUID}", phase) for phase in phases):
            continue
        liquid = []
        for (line, cells), phase in zip(records, phases, strict=True):
            if re.fullmatch(_LIQUID, phase):
                liquid.append((line, cells))
            elif re.fullmatch(_NOT_LIQUID, phase):
                others.append((line, cells))
            else:
                text = (
                    f'under "{headings[place]}", "{cells[place]}" is not a phase. '
                    "Write liquid or vapour, or delete the row"
                )
                problems.append((line, text))
        records = liquid
    return records, others, problems


def no_liquid(headings: list[str], example: Record) -> Problem:
    line, cells = example
    return line, (
        f'no row is a liquid: this one is "{cells[phase_places(headings)[0]]}". rhogate meters '
        "liquids only. Use a table for a lower temperature or a higher pressure"
    )
