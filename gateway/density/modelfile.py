"""A model as a JSON file: its definition, how it was trained, and points that verify it."""

import json
import math
import re
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, ValidationError

from gateway.common.site_files import SiteFiles
from gateway.density.definition import Definition, Part, Uncertainty
from gateway.density.model import Model

FORMAT_VERSION = 2
LARGEST_FILE = 2_000_000
# Much larger than rounding differences between processors, but too small to affect metering.
_TOLERANCE = 1e-8

# Format 1 states no uncertainty. Its trainer let the fallback reach as far as this error.
_FORMAT_1_FALLBACK_ERROR = 0.005

CheckPoint = tuple[float | None, ...]
"""The inputs; then the vapour pressure, the quadratic's density and the model's."""


class UnusableModelError(Exception):
    """Says what is wrong with the file. `intact` is what may still be used, if anything."""

    def __init__(self, cause: str, intact: Definition | None = None) -> None:
        super().__init__(cause)
        self.intact = intact


class ModelFile(Part):
    format_version: int
    training: dict[str, Any]
    """A record for people; no density depends on it."""
    model: Definition
    check_points: tuple[CheckPoint, ...] = Field(min_length=1)

    @classmethod
    def of(cls, model: Definition, training: dict[str, Any]) -> Self:
        points = _check_points(model)
        return cls(
            format_version=FORMAT_VERSION, training=training, model=model, check_points=points
        )

    def text(self) -> str:
        """JSON with each list of numbers on one line."""
        indented = json.dumps(self.model_dump(), indent=2, ensure_ascii=False)
        numbers = r"\[\n(?:[-+.e\d\s,]|null)+\]"
        return re.sub(numbers, lambda found: json.dumps(json.loads(found[0])), indented) + "\n"


def read_model_file(path: Path, files: SiteFiles | None = None) -> ModelFile:
    """Return the file's content once it has passed its check points."""
    files = files or SiteFiles()
    try:
        if not files.is_file(path):
            raise UnusableModelError("is missing")
        if len(data := files.read(path, LARGEST_FILE)) > LARGEST_FILE:
            raise UnusableModelError(f"is larger than a model can be ({LARGEST_FILE:,} bytes)")
    except OSError as error:
        raise UnusableModelError(f"cannot be read ({error.strerror})") from error
    return _parse(data)


def _parse(data: bytes) -> ModelFile:
    try:
        content = json.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UnusableModelError(f"is not JSON in UTF-8 ({error})") from error
    if not isinstance(content, dict) or "format_version" not in content:
        raise UnusableModelError("is not a rhogate model (it has no format_version)")
    if content["format_version"] not in (1, FORMAT_VERSION):
        raise UnusableModelError(
            f"has format version {content['format_version']!r:.20}, but this rhogate reads only "
            f"versions 1 and {FORMAT_VERSION}"
        )
    try:
        file = ModelFile.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise UnusableModelError(f"is damaged ({place}: {first['msg']})") from error
    if file.format_version == 1:
        file = _with_uncertainty(file)
    _verify(file)
    return file


def _with_uncertainty(file: ModelFile) -> ModelFile:
    """Take it from the record of the training. Where that was edited away, assume the worst."""
    try:
        errors = file.training["held_out_error_ppm"]
        fit, quadratic = (errors[name]["largest"] / 1e6 for name in ("model", "quadratic"))
        stated = Uncertainty(fit=fit, quadratic=quadratic, fallback=_FORMAT_1_FALLBACK_ERROR)
    except (LookupError, TypeError, ValueError, OverflowError):
        worst = _FORMAT_1_FALLBACK_ERROR
        stated = Uncertainty(fit=worst, quadratic=worst, fallback=worst)
    return file.model_copy(update={"model": file.model.model_copy(update={"uncertainty": stated})})


def _check_points(definition: Definition) -> tuple[CheckPoint, ...]:
    """The points are placed from the ranges, so that a damaged range also fails the check."""
    whole, quadratic = Model(definition), Model(definition.without_svr())
    trained, fallback = definition.trained, definition.fallback
    temperatures = {*np.linspace(*trained.temperature, 9).tolist(), *fallback.temperature}
    pressures: list[float | None] = [None]
    if trained.pressure and fallback.pressure:
        pressures += [sum(trained.pressure) / 2, trained.pressure[1], fallback.pressure[1]]
    axes: list[Iterable[Any]] = [sorted(temperatures), pressures]
    if trained.concentration and fallback.concentration:
        middle = sum(trained.concentration) / 2
        axes.append(sorted({middle, *trained.concentration, *fallback.concentration}))
    return tuple(
        (*x, whole.vapour_pressure(x[0]), quadratic.density(*x).kg_m3, whole.density(*x).kg_m3)
        for x in product(*axes)
    )


def _verify(file: ModelFile) -> None:
    failed = "fails its check points, so it has been changed since it was trained"
    try:
        with np.errstate(all="ignore"):
            pairs = zip(file.check_points, _check_points(file.model), strict=True)
            agree = np.all([[_same(*two) for two in zip(*pair, strict=True)] for pair in pairs], 0)
    except (ArithmeticError, ValueError) as error:
        raise UnusableModelError(failed) from error
    if not all(agree):
        # The last column alone depends on the SVR. If the others agree, the quadratic is intact.
        raise UnusableModelError(failed, file.model.without_svr() if all(agree[:-1]) else None)


def _same(stored: float | None, found: float | None) -> bool:
    if stored is None or found is None:
        return stored is found
    return math.isclose(stored, found, rel_tol=_TOLERANCE, abs_tol=1e-12)
