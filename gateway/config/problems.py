"""Everything that is wrong with a file, collected so that it can be reported at once."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import reduce
from typing import NamedTuple

from gateway.core.errors import InputError
from gateway.core.text import escaped

MOST_SHOWN = 100

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a setting."""


class Problem(NamedTuple):
    file: str
    line: int
    place: Place
    message: str

    def __str__(self) -> str:
        where = f"{dotted(self.place)}: " if self.place else ""
        stop = "" if self.message.endswith(("?", ".")) else "."
        return escaped(f"{self.file}:{self.line}: {where}{self.message}{stop}")


class ConfigError(InputError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda p: (p.file, p.line))
        lines = [str(problem) for problem in self.problems[:MOST_SHOWN]]
        if len(self.problems) > MOST_SHOWN:
            lines.append(f"There are {len(self.problems) - MOST_SHOWN} more. Correct these first.")
        super().__init__("\n".join(lines))


def dotted(place: Place) -> str:
    return reduce(name_within, place, "")


def name_within(group: str, key: str | int) -> str:
    return f"{group}[{key + 1}]" if isinstance(key, int) else f"{group}.{key}".lstrip(".")


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold()[:100], by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for a word that is not among the choices."""
    known = list(choices)
    if guess := closest(word, known):
        return f'Did you mean "{guess}"?'
    more = ", …" if len(known) > 20 else ""
    return f"Use one of: {', '.join(known[:20])}{more}" if known else "None is defined"
