"""The faults of a bus as a whole: their counts, and what the log says about them."""

import logging
import math
import traceback

from gateway.core.field import Bus
from gateway.core.log_limit import StateLog
from gateway.modbus import wording
from gateway.modbus.faults import BusFault, LinkDown

log = logging.getLogger(__name__)

_CALM_SECONDS = 60.0
_DISTURBANCES = {
    BusFault.OTHER_MASTER: f"is disturbed: {wording.OTHER_MASTER}",
    BusFault.GATEWAY_LATE: f"missed a reading, because {wording.GATEWAY_LATE}",
}


class BusLog:
    __slots__ = ("_calm_at", "_counted", "_is_down", "_log", "_status", "_subject", "is_wanted")

    def __init__(self, status: Bus) -> None:
        self._status = status
        self._subject = f"Bus {status.name}"
        self._log = StateLog(log)
        self._is_down = False
        self.is_wanted = False
        """While it is false, `scanned` has nothing to say and may be skipped."""
        self._counted = dict.fromkeys(_DISTURBANCES, 0)
        self._calm_at = math.inf

    def count(self, fault: BusFault) -> None:
        self._status.faults[fault] += 1
        self.is_wanted = True

    def down(self, down: LinkDown, now: float, bug: Exception | None = None) -> None:
        """Log only an outage's first cause. The devices' diagnostics show the latest one."""
        self._is_down, self._calm_at = True, math.inf
        text = f"is down. {down}"
        if bug:
            text += "\n" + "".join(traceback.format_exception(bug)).rstrip()
        self._note(
            type(bug) if bug else "down", logging.ERROR if bug else logging.WARNING, text, now
        )

    def scanned(self, now: float, *, answered: bool) -> None:
        """A scan has run to its end."""
        if self._is_down and answered:
            self._is_down = False
            self._note(None, logging.INFO, "is connected again", now)
        for fault, text in _DISTURBANCES.items():
            if self._counted[fault] != self._status.faults[fault] and not self._is_down:
                self._counted[fault], self._calm_at = (
                    self._status.faults[fault],
                    now + _CALM_SECONDS,
                )
                self._note(fault, logging.WARNING, text, now)
        if now >= self._calm_at:
            self._calm_at = math.inf
            self._note(None, logging.INFO, "has been undisturbed for a minute", now)
        self._log.catch_up(self._subject, now)
        self.is_wanted = self._is_down or self._calm_at < math.inf or bool(self._log.held_back)

    def _note(self, state: object, level: int, text: str, now: float) -> None:
        self._log.note(self._subject, state, level, f"{self._subject} {text}", now)
