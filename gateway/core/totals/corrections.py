"""An operator's correction of a closed day."""

from collections.abc import Sequence
from datetime import date

from gateway.core.errors import InputError
from gateway.core.totals.amounts import DISPLAYED_TO
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.records import AuditEntry
from gateway.core.totals.spans import Correction, Span


def correction_of(
    meter: str, day: date, rows: Sequence[Span], asked: Correction, calendar: Calendar
) -> tuple[Correction, AuditEntry]:
    """Raise InputError unless the day can take it. `rows` are the meter's spans of that date."""
    today = calendar.day_of(asked.at)
    if day > today:
        raise _refusal(f"{day} is in the future. Give a day before {today}")
    if day == today or not all(row.closed for row in rows):
        raise _refusal(
            f"{meter}'s day {day} is still open. The running gateway closes it at "
            f"{calendar.day_starts:%H:%M} on the next morning, or at its next start. Try again then"
        )
    if not rows:
        raise _refusal(f"{meter} has no day {day}. `rhogate report` lists its days")
    old = sum(row.corrected for row in rows)
    if old + asked.mass < -DISPLAYED_TO:
        raise _refusal(
            f"{meter}'s day {day} has {old:.3f} kg, and cannot go below zero. "
            "Check the amount and its unit"
        )
    detail = f"{day} by {asked.mass:+.3f} kg: {asked.reason}"
    figures = f"{old:.3f} kg", f"{old + asked.mass:.3f} kg"
    entry = AuditEntry(asked.at, "day adjusted", meter, detail, asked.who, *figures)
    return asked._replace(moment=max(rows, key=lambda row: row.corrected).middle), entry


def _refusal(why: str) -> InputError:
    return InputError(f"{why}. Nothing was changed.")
