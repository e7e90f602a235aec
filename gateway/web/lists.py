"""The page's long lists. They are filtered and sorted here, so that only one page is sent."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from gateway.common.budget import Steps
from gateway.core.balance import Balance
from gateway.core.field import Bus, Device
from gateway.core.meter import Meter
from gateway.core.plant import Plant
from gateway.core.quantities import plain
from gateway.core.values import Instant
from gateway.web import documents
from gateway.web.balances import balance_row
from gateway.web.documents import Document
from gateway.web.sharing import in_steps

T = TypeVar("T")

ROWS_IN_PAGE = 50

# What word processors and Japanese input methods make of a hyphen.
_HYPHENS = re.compile("[\u2010-\u2015\u30fc]")


class Wanted(NamedTuple):
    filter: str
    page: int
    keep: Collection[str]
    """These stay on the page wherever they sort to, since the user is about to open one."""


@dataclass(frozen=True)
class Listing(Generic[T]):
    items: Callable[[], Mapping[str, T]]
    urgency: Callable[[T], float]
    """The highest comes first. Equals keep the file's order."""
    texts: Callable[[T], tuple[str, ...]]
    """What the filter searches, beside the name."""
    row: Callable[[T], Document]
    rows_in_page: int = ROWS_IN_PAGE

    def page(self, wanted: Wanted) -> Steps[Document]:
        items, words = dict(self.items()), _folded(wanted.filter).split()
        urgencies: dict[str, float] = {}
        for some in in_steps(list(items)):
            for name in some:
                if not words or _holds_all(words, name, *self.texts(items[name])):
                    urgencies[name] = self.urgency(items[name])
            yield
        in_order = sorted(urgencies, key=urgencies.__getitem__, reverse=True)
        pages = max(math.ceil(len(in_order) / self.rows_in_page), 1)
        page = min(wanted.page, pages)
        end = page * self.rows_in_page
        shown = {*in_order[end - self.rows_in_page : end], *wanted.keep}
        rows = []
        for name in filter(shown.__contains__, in_order):
            yield
            rows.append(self.row(items[name]))
        counts = {"total": len(items), "matching": len(in_order), "page": page, "pages": pages}
        return counts | {"rows": rows}


def listings(plant: Plant) -> dict[str, Listing[Any]]:
    return {
        "meters": Listing(
            lambda: plant.meters,
            _meter_urgency,
            _meter_texts,
            lambda meter: documents.meter_row(meter, plant),
        ),
        "balances": Listing(
            lambda: plant.balances,
            lambda balance: balance.mass_flow.reason.quality,
            _balance_texts,
            lambda balance: balance_row(balance, plant),
        ),
        "buses": Listing(
            lambda: plant.buses,
            lambda bus: documents.bus_state(bus, Instant.now()).quality,
            lambda bus: (documents.bus_state(bus, Instant.now()).word, bus.connection),
            lambda bus: documents.bus_row(bus, Instant.now()),
            # The devices come below them.
            rows_in_page=5,
        ),
        "devices": Listing(
            lambda: devices_on_buses(plant),
            lambda pair: documents.device_state(pair[1]).quality,
            lambda pair: _device_texts(*pair),
            lambda pair: documents.device_row(pair[0], pair[1], plant),
        ),
    }


def devices_on_buses(plant: Plant) -> dict[str, tuple[Bus, Device]]:
    buses = plant.buses.values()
    return {name: (bus, plant.devices[name]) for bus in buses for name in bus.devices}


def _meter_urgency(meter: Meter) -> float:
    needs_care = documents.totals_problem(meter) or meter.warning
    return meter.mass_flow.reason.quality or (0.5 if needs_care else 0)


def _meter_texts(meter: Meter) -> tuple[str, ...]:
    flow = meter.mass_flow
    reason = flow.detail or meter.warning
    return meter.spec.description, flow.reason.status, reason, documents.totals_problem(meter)


def _balance_texts(balance: Balance) -> tuple[str, ...]:
    flow = balance.mass_flow
    return balance.spec.description, flow.reason.status, flow.detail, *balance.spec.signs


def _device_texts(bus: Bus, device: Device) -> tuple[str, ...]:
    return documents.device_state(device).word, bus.name, device.problem, device.last_error


def _holds_all(words: list[str], *texts: str) -> bool:
    text = _folded(" ".join(texts))
    return all(word in text for word in words)


def _folded(text: str) -> str:
    return (text if text.isascii() else _HYPHENS.sub("-", plain(text))).casefold()
