"""What the plant knows about its buses, devices and points."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Final

from gateway.core.steps import Working
from gateway.core.values import GOOD, Instant, Value
from gateway.core.watched import Watched


@dataclass(slots=True)
class Sample:
    """One reading of the point `DEVICE.point`. The raw forms are kept for people to check."""

    point: Final[str]
    value: Final[Value]
    data: Final[bytes] = b""
    raw: Final[float | None] = None

    def workings(self) -> Iterable[Working]:
        """The steps from `data` to `raw`, if there is more than one."""
        return ()


@dataclass(slots=True)
class NodeSample(Sample):
    """From a DCS, which sends a number and a status in place of words."""

    status: Final[str] = "Good"


@dataclass(slots=True)
class Poll:
    """One visit to a device. A point that gave no reading keeps its last sample, and ages."""

    device: Final[str]
    at: Final[Instant]
    samples: Final[Sequence[Sample]]
    response_time: Final[float | None]
    """Seconds; None when the device did not answer."""
    error: Final[str] = ""
    """Cause and remedy, if anything went wrong."""
    gateway_was_late: Final[bool] = False
    """The gateway itself spoiled the visit, which so says nothing about the device."""


class Device(Watched):
    __slots__ = (
        "error", "errors", "fault", "last_error", "last_error_at", "name", "online", "polled_at",
        "polls", "response_time",
    )  # fmt: skip

    def __init__(self, name: str, now: Instant) -> None:
        super().__init__()
        self.name = name
        self.online = False
        self.polls = 0
        self.errors = 0
        self.response_time: float | None = None
        self.error = ""
        self.fault: Value | None = None
        """The worst reading of the last poll, if it is not Good, as when a sensor has failed."""
        self.last_error = ""
        self.last_error_at = self.polled_at = now

    @property
    def problem(self) -> str:
        """What is wrong now, with the line or with what the device reports."""
        return self.error or (self.fault.detail if self.fault else "")

    @property
    def is_failing(self) -> bool:
        return bool(self.error) or (self.fault is not None and self.fault.number is None)

    def forget(self, now: Instant) -> None:
        """It is no longer polled from here."""
        self.online, self.polls, self.polled_at = False, 0, now
        self.error, self.fault = "", None
        self.changed()

    def record(self, poll: Poll) -> None:
        self.polls += 1
        self.polled_at = poll.at
        self.error = poll.error
        if not poll.gateway_was_late:
            self.online = poll.response_time is not None
            self.response_time = poll.response_time
            fault = None
            for sample in poll.samples:
                if sample.value.reason is not GOOD and (not fault or fault.number is not None):
                    fault = sample.value
            self.fault = fault
            if (fault or poll.error) and self.is_failing:
                self.errors += 1
                self.last_error, self.last_error_at = self.problem, poll.at
        if self.watchers:
            self.changed()


@dataclass(slots=True)
class Bus:
    """Kept up to date by the bus's poller."""

    name: str
    connection: str
    poll_every: float
    devices: tuple[str, ...]
    connected: bool = False
    cycles: int = 0
    skipped_cycles: int = 0
    cycle_time: float = 0.0
    faults: Counter[str] = field(default_factory=Counter)
    """Since the start, by kind."""
    phase: float = 0.0
    """Its scans begin this many seconds after each multiple of the period."""
    due_by: float = math.inf
    """The monotonic time by which a working poller will have moved this on."""

    def count_cycle(self, due: float, began: float, now: float) -> float:
        """Return when the next is due. Buses of the same period and phase wake together."""
        period, phase = self.poll_every, self.phase
        self.cycles += 1
        self.cycle_time = now - began
        next_slot = (due - phase + period / 1000) // period + 1
        # If the scan took too long, start the current slot late and skip the missed ones.
        if (slot := (now - phase) // period) <= next_slot:
            return next_slot * period + phase
        self.skipped_cycles += int(slot - next_slot)
        return slot * period + phase
