"""One group of settings: its valid values, and its place in the file for error messages."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar
from unicodedata import normalize

from gateway.config.document import Document
from gateway.config.fields import as_name
from gateway.config.problems import Place, closest, suggest
from gateway.config.schema import Schema
from gateway.core.errors import InputError

S = TypeVar("S", bound=Schema)
Child = TypeVar("Child", bound=Schema)
T = TypeVar("T")


class Section(Generic[S]):
    """`values` holds the settings that are right, and defaults in place of those that are not."""

    def __init__(self, schema: type[S], document: Document, place: Place, data: Any) -> None:
        self.document = document
        self.place = place
        self._typed_as: dict[str, str] = {}
        self._misspelt: set[str] = set()
        problems_before = len(document.problems)
        right = {}
        for field, typed in self._match_settings(schema, data).items():
            try:
                right[field] = schema.parsers[field](typed)
            except* ValueError as mistakes:
                for mistake in mistakes.exceptions:
                    self.report(field.rstrip("_"), str(mistake))
        self.values = schema(**right)
        self.sound = len(document.problems) == problems_before

    def _match_settings(self, schema: type[S], data: Any) -> dict[str, Any]:
        known = schema.field_names
        if not isinstance(data, dict):
            if data:
                self._misspelt.update(known)
                self.report(None, _NOT_A_GROUP)
            return {}
        given = {}
        for key, value in data.items():
            setting = key.lower()
            if setting in self._typed_as:
                message = f'"{key}" is given twice. Remove one'
            elif setting in known:
                self._typed_as[setting] = key
                given[known[setting]] = value
                continue
            else:
                self._misspelt.add(closest(key, known) or "")
                remedy = "Put a space after the colon" if ":" in key else suggest(key, known)
                message = f'unknown setting "{key}". {remedy}'
            self.document.report(self.place, message, line_of=(*self.place, key))
        return given

    def has(self, setting: str) -> bool:
        """Whether the user gave the setting, even misspelt or with a wrong value."""
        setting = setting.lower()
        return setting in self._typed_as or setting in self._misspelt

    def require(self, setting: str, example: str, hint: str = "") -> None:
        if not self.has(setting):
            self.report(None, f'{setting} is missing. Add it, as in "{setting}: {example}"{hint}')

    def report(self, setting: str | None, message: str) -> None:
        self.sound = False
        self.document.report(self._place_of(setting) if setting else self.place, message)

    def warn(self, setting: str | None, message: str) -> None:
        """The file is still valid. `check` shows it."""
        self.document.warn(self._place_of(setting) if setting else self.place, message)

    def report_within(self, setting: str, key: str, message: str) -> None:
        self.sound = False
        self.document.report((*self._place_of(setting), key), message)

    def attempt(self, setting: str, work: Callable[[], T]) -> T | None:
        """Return what `work` returns. If it raises InputError, report that at `setting`."""
        try:
            return work()
        except InputError as error:
            self.report(setting, str(error))
            return None

    def group(self, setting: str, schema: type[Child]) -> "Section[Child]":
        return Section(
            schema, self.document, self._place_of(setting), getattr(self.values, setting)
        )

    def named(
        self, setting: str, schema: type[Child], only: Callable[[Any], bool] | None = None
    ) -> Iterator[tuple[str, "Section[Child]"]]:
        """The groups under names that the user chose. `only` picks those of this schema."""
        data, place = getattr(self.values, setting) or {}, self._place_of(setting)
        if not isinstance(data, dict):
            self.report(setting, _NOT_A_GROUP)
            return
        seen = set()
        for key, value in data.items():
            if only and not only(value):
                seen.add(normalize("NFC", key))
                continue
            child = Section(schema, self.document, (*place, key), value)
            try:
                name = as_name(key)
            except InputError as error:
                child.report(None, str(error))
                continue
            if name in seen:
                child.report(None, "this name is given twice. Rename one")
            seen.add(name)
            yield name, child

    def listed(self, setting: str, schema: type[Child]) -> Iterator["Section[Child]"]:
        data, place = getattr(self.values, setting) or [], self._place_of(setting)
        for index, item in enumerate(data if isinstance(data, list) else [data]):
            yield Section(schema, self.document, (*place, index), item)

    def _place_of(self, setting: str) -> Place:
        return (*self.place, self._typed_as.get(setting.lower(), setting))


_NOT_A_GROUP = (
    'takes lines of the form "name: value", indented below it. '
    "Remove any dashes, and put a space after each colon"
)
