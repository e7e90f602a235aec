"""Notices when a meter goes over to a backup, or has none left."""

import logging
from collections.abc import Mapping

from gateway.core.inputs import Input
from gateway.core.log_limit import StateLog
from gateway.core.specs import MeterSpec, Role
from gateway.core.totals.ledger import Ledger
from gateway.core.values import Instant

log = logging.getLogger(__name__)

MODEL = "the density model"


class BackupWatch:
    """For one input. A switch goes into the log and the audit log, within the log's limit."""

    __slots__ = ("_log", "_on_record", "in_use", "role")

    def __init__(self, role: Role, first: str) -> None:
        self.role = role
        self.in_use = self._on_record = first
        self._log = StateLog(log, first)

    def review(
        self, spec: MeterSpec, input_: Input, on_model: bool, ledger: Ledger | None, now: Instant
    ) -> None:
        in_use = MODEL if on_model and self.role is Role.DENSITY else input_.point
        if in_use and ledger and self.role is Role.FLOW:
            ledger.follow_flow(input_, has_switched=in_use != self.in_use)
        self.in_use = in_use or self.in_use
        if not (in_use and ledger) or in_use == self._on_record:
            return
        is_first = in_use == input_.spec.points[0]
        # At the start a backup may simply be the first to answer.
        if not is_first and input_.first_is_starting:
            return
        cause = "" if is_first else input_.trouble
        detail = f"{spec.setting(self.role)} now comes from {in_use}. {cause}".strip()
        level = logging.INFO if is_first else logging.WARNING
        if self._log.note(spec.name, in_use, level, f"{spec.name}: {detail}", now.monotonic):
            ledger.note_switch(detail, self._on_record, in_use, now.utc)
            self._on_record = in_use


def watches(
    spec: MeterSpec, before: Mapping[Role, BackupWatch], had: MeterSpec
) -> dict[Role, BackupWatch]:
    """One for each input that has something to go over to. A reload keeps those it can."""
    found = {}
    for role, wanted in spec.inputs.items():
        model_stands_by = role is Role.DENSITY and spec.fluid is not None
        if wanted.points and len(wanted.points) + model_stands_by > 1:
            kept = role in before and had.points(role) == wanted.points
            found[role] = before[role] if kept else BackupWatch(role, wanted.points[0])
    return found
