"""The whole gateway in a few fields, which an open page asks for every second."""

from collections import Counter
from collections.abc import Iterable

from gateway import __version__
from gateway.common.budget import Steps
from gateway.core.meter import Meter
from gateway.core.plant import Plant
from gateway.core.reasons import Quality, Reason
from gateway.core.values import Instant
from gateway.web.documents import QUALITY_NAMES, Document, local_time
from gateway.web.sharing import in_steps
from gateway.web.sources import Sources

_COUNTED_PER_STEP = 250
_NOT_SAVED, _RESTORED = Reason.TOTAL_NOT_SAVED, Reason.TOTAL_RESTORED


def status(plant: Plant, sources: Sources) -> Steps[Document]:
    qualities: Counter[Quality] = Counter()
    unsaved, restored, failing = "", 0, 0
    for meters in in_steps(list(plant.meters.values()), _COUNTED_PER_STEP):
        qualities.update([meter.mass_flow.reason.quality for meter in meters])
        restored += [meter.totals.status.reason for meter in meters].count(_RESTORED)
        unsaved = unsaved or saving_problem(meters)
        yield
    for devices in in_steps(list(plant.devices.values()), _COUNTED_PER_STEP):
        failing += len([device for device in devices if device.is_failing])
        yield
    now = Instant.now()
    return {
        "version": __version__,
        "timezone": str(plant.calendar.timezone),
        "time": local_time(now.utc, plant),
        "month": f"{plant.calendar.day_of(now.utc):%Y-%m}",
        "polling": plant.is_polling(now),
        "config_problem": plant.config_problem,
        "simulated": plant.simulated,
        "role": plant.role,
        "why_not_active": plant.why_not_active,
        "pair_problem": plant.pair_problem,
        "overloaded": sources.budget.overloaded,
        "saving_problem": unsaved,
        "restored_totals": restored,
        "meters": {name: qualities[quality] for quality, name in QUALITY_NAMES.items()},
        "failing_devices": failing,
        "rejected_clients": len(sources.rejected_clients()),
    }


def saving_problem(meters: Iterable[Meter]) -> str:
    states = (meter.totals.status for meter in meters)
    return next((state.detail for state in states if state.reason is _NOT_SAVED), "")
