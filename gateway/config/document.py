"""A YAML file as nested text, with the line of every setting.

Scalars stay text, because either YAML version misreads plant values: 1.1 turns 0100 into 64 and
22:00 into 1320, and 1.2 turns 8E1 into 80.0.
"""

import re
import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import yaml

from gateway.common.errnos import explained
from gateway.common.site_files import SiteFiles
from gateway.config.problems import ConfigError, Place, Problem, name_within, suggest
from gateway.core.errors import InputError

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 16
MAX_VALUES = 500_000
"""Counted with every alias expanded."""
# Each guess at a mistyped name compares it with every name of the site.
_MOST_GUESSES = 20

# Wrong characters that come from editors, input methods or pasting. YAML explains them badly.
_LOOKALIKES = {
    r"^ *[^\S \r\n][^\S\n]*[^\s#]": "indented with a tab or a special space. Use ordinary spaces",
    r"^ *[\w.-]+:[^\S \t\r\n]": "a special space after the colon. Type an ordinary space",
    r"^ *[\w.-]+：": 'a full-width colon. Type ":" and a space',
    r"^```": "a Markdown code fence. Remove this line",
}


@dataclass
class Document:
    file: str
    data: Any
    lines: dict[Place, int]
    problems: list[Problem]
    warnings: list[Problem] = field(default_factory=list)
    _guesses: int = 0

    def guess(self, word: str, choices: Collection[str], otherwise: str) -> str:
        """The remedy for a mistyped name of a point or a meter."""
        self._guesses += 1
        return suggest(word, choices) if choices and self._guesses <= _MOST_GUESSES else otherwise

    def line_of(self, place: Place) -> int:
        while place not in self.lines:
            place = place[:-1]
        return self.lines[place]

    def report(self, place: Place, message: str, *, line_of: Place | None = None) -> None:
        self.problems.append(Problem(self.file, self.line_of(line_of or place), place, message))

    def warn(self, place: Place, message: str) -> None:
        self.warnings.append(Problem(self.file, self.line_of(place), place, message))

    def flattened(self) -> dict[str, str]:
        """Every setting as typed, by its dotted name."""
        settings: dict[str, str] = {}
        _flatten("", self.data, settings)
        return settings


def _flatten(name: str, data: Any, into: dict[str, str]) -> None:
    if isinstance(data, str):
        into[name] = data
        return
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        _flatten(name_within(name, key), item, into)


def read_document(path: Path, files: SiteFiles | None = None) -> Document:
    """Raise if the file cannot be read or parsed. Other problems are listed in the document."""
    try:
        content = (files or SiteFiles()).read(path, MAX_BYTES)
    except PermissionError:
        raise InputError(
            f"{path}: permission denied. Let this user read the file and enter its folders."
        ) from None
    except OSError as error:
        remedy = "Check the path, or write a new file with `rhogate init`"
        raise InputError(f"{path}: {explained(error, remedy)}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: larger than 8 MiB. Split the site between several gateways.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text. Save the file as UTF-8.") from None
    return parse_document(str(path), text)


def parse_document(file: str, text: str) -> Document:
    return _Reader(file, text).read()


class _Reader:
    """Builds from the parser's events, so that it can stop as soon as a limit is passed."""

    def __init__(self, file: str, text: str) -> None:
        # YAML refuses a tab even before a comment or on an empty line, so remove those indents.
        self.text = re.sub(r"(?m)^[ \t]+(?=#|\r?$)", "", text)
        self.document = Document(file, {}, {(): 1}, [])
        self.next_event = yaml.CBaseLoader(self.text).get_event
        self.event: Any = None
        self.split = False
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0

    def read(self) -> Document:
        self._check_characters()
        try:
            self._advance()
            if isinstance(self._advance(), yaml.DocumentStartEvent):
                self._advance()
                self.document.data = self._value(())
                self._advance()
                if isinstance(self._advance(), yaml.DocumentStartEvent):
                    self._stop('a second document starts here. Remove the "---" line')
        except yaml.MarkedYAMLError as error:
            mark, start = error.problem_mark, error.context_mark
            began = f" ({error.context} from line {start.line + 1})" if start else ""
            self._stop(
                f"not valid YAML: {error.problem}{began}. Check the indentation, the brackets and "
                "the space after each colon, and put text that has : # { [ or \\ in single quotes",
                mark.line + 1 if mark else 1,
            )
        return self.document

    def _check_characters(self) -> None:
        if control := yaml.reader.Reader.NON_PRINTABLE.search(self.text):
            line = self.text.count("\n", 0, control.start()) + 1
            self._stop("a control character. Remove it, and save the file as UTF-8 text", line)
        for pattern, message in _LOOKALIKES.items():
            line, counted = 1, 0
            for match in re.finditer(pattern, self.text, re.MULTILINE):
                line += self.text.count("\n", counted, match.start())
                counted = match.start()
                self._note(message, line)
        if self.document.problems:
            raise ConfigError(self.document.problems)

    def _advance(self) -> Any:
        previous, self.event = self.event, self.next_event()
        self.split = type(previous) is type(self.event) is yaml.ScalarEvent and _split_at_comma(
            previous, self.event
        )
        if self.split:
            self._note(
                f'"{previous.value},{self.event.value}" is read as two values. Use a point for '
                "decimals and no separator for thousands, or put a space after the comma"
            )
        return self.event

    def _value(self, place: Place) -> Any:
        event, values_before = self.event, self.values
        self.values += 1
        if len(place) > MAX_DEPTH:
            self._stop(f"nested more than {MAX_DEPTH} deep. Check the indentation and brackets")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self._stop(f'"*{event.anchor}" is not defined. Put "&{event.anchor}" above it')
            value, size = self.anchors[event.anchor]
            self.values += size
        else:
            if isinstance(event, yaml.ScalarEvent):
                value = sys.intern(event.value)  # Most texts come many times.
            elif isinstance(event, yaml.SequenceStartEvent):
                value = self._sequence(place)
            else:
                value = self._mapping(place)
            if event.anchor:
                self.anchors[event.anchor] = value, self.values - values_before
        if self.values > MAX_VALUES:
            self._stop(f"more than {MAX_VALUES:,} values, counting aliases. Split the site")
        return value

    def _sequence(self, place: Place) -> list[Any]:
        items: list[Any] = []
        while not isinstance(self._advance(), yaml.SequenceEndEvent):
            self.document.lines[*place, len(items)] = self._line()
            items.append(self._value((*place, len(items))))
        return items

    def _mapping(self, place: Place) -> dict[str, Any]:
        items: dict[str, Any] = {}
        while not isinstance(self._advance(), yaml.MappingEndEvent):
            if not isinstance(self.event, yaml.ScalarEvent):
                self._stop("a name is expected here, not a list or a group. Check the brackets")
            key, is_tail_of_number = sys.intern(self.event.value.strip()), self.split
            if key in items:
                first = self.document.lines[*place, key]
                self._note(f'"{key}" is already given on line {first}. Remove or rename one')
            within = (*place, key)
            self.document.lines[within] = self._line()
            self._advance()
            items[key] = self._value(within)
            if is_tail_of_number:
                del items[key]
        inherited = items.pop("<<", [])
        for group in inherited if isinstance(inherited, list) else [inherited]:
            if not isinstance(group, dict):
                self._stop('"<<" takes a group of settings. Write it like "<<: *name"')
            items = group | items
        return items

    def _line(self) -> int:
        return int(self.event.start_mark.line) + 1

    def _note(self, message: str, line: int | None = None) -> None:
        self.document.problems.append(
            Problem(self.document.file, line or self._line(), (), message)
        )

    def _stop(self, message: str, line: int | None = None) -> NoReturn:
        self._note(message, line)
        raise ConfigError(self.document.problems)


def _split_at_comma(first: Any, second: Any) -> bool:
    """Inside brackets, YAML takes 0,1 and 30,000 as two values each."""
    return bool(
        first.end_mark.index + 1 == second.start_mark.index
        and re.search(r"(^|\s)[+-]?\d+$", first.value)
        and re.match(r"\d{1,3}$|0\d+$|\d+\s", second.value)
    )
