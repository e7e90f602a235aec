"""The totals for a command, which has no running plant."""

import errno
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from gateway.core.errors import InputError, RunError
from gateway.core.specs import MeterSpec
from gateway.core.totals.account import Account
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.corrections import correction_of
from gateway.core.totals.ledger import Ledger
from gateway.core.totals.records import AuditEntry, Rename
from gateway.core.totals.spans import Correction
from gateway.core.values import Instant
from gateway.store.finding import Found, find
from gateway.store.folder import StateFolder
from gateway.store.ledgers import go_on_from_copy
from gateway.store.memberships import Memberships
from gateway.store.opening import reading
from gateway.store.reader import Reader
from gateway.store.store import Changes, Store

# A running gateway writes the database just after the journals.
_CATCHING_UP = 0.3


@contextmanager
def viewing(state_dir: Path) -> Iterator[tuple[Reader, Found]]:
    """Change nothing in the folder. A database that needs repair is repaired in a copy."""
    folder = _existing(state_dir)
    with ExitStack() as stack:
        with folder.explaining():
            found = find(folder, thorough=False)
            reader = stack.enter_context(_reading_records(folder, found))
            _refuse_unconfirmed_renames(reader, found)
        # From here on the folder is only read, so a failed write is the caller's own output.
        with folder.explaining(but=(errno.EPIPE, errno.ENOSPC, errno.EDQUOT)):
            yield reader, found
            if renames := reader.renames(after_serial=found.position.serial):
                raise RunError(
                    f'"{renames[0][0]}" was renamed while this report was made, so some of its '
                    "rows may be missing. Make the report again."
                )


def accounts_of(folder: StateFolder, found: Found, calendar: Calendar) -> dict[str, Account]:
    """Every account, ready to count on."""
    accounts = {meter: found.account(meter) for meter in found.stored}
    if old := [meter for meter, account in accounts.items() if account.lacks_month]:
        with _reading_records(folder, found) as reader:
            accounts |= {m: reader.with_month(m, accounts[m], calendar) for m in old}
    return accounts


def points_read(state_dir: Path) -> dict[str, tuple[str, ...]]:
    """`MeterSpec.reads` of each stored meter. Empty if this user cannot read the totals."""
    try:
        found = find(StateFolder(state_dir), thorough=False, unchecked=True)
    except (sqlite3.Error, OSError, RunError):
        return {}
    return {meter: account.reads for meter, account in found.stored.items()}


def set_mass(
    state_dir: Path, spec: MeterSpec, calendar: Calendar, mass: float, reason: str, who: str
) -> AuditEntry:
    """Raise FolderInUse if a gateway runs."""

    def change(ledger: Ledger, _: Reader) -> AuditEntry:
        return ledger.set_mass(mass, reason, who, time.time())

    return _change_ledger(state_dir, spec, calendar, change)


def correct_day(
    state_dir: Path, spec: MeterSpec, calendar: Calendar, day: date, asked: Correction
) -> AuditEntry:
    """Raise FolderInUse if a gateway runs."""

    def change(ledger: Ledger, reader: Reader) -> AuditEntry:
        rows = reader.day(spec.name, ledger.account, calendar, day)
        correction, entry = correction_of(spec.name, day, rows, asked, calendar)
        ledger.correct(correction)
        return entry

    return _change_ledger(state_dir, spec, calendar, change)


def _change_ledger(
    state_dir: Path,
    spec: MeterSpec,
    calendar: Calendar,
    change: Callable[[Ledger, Reader], AuditEntry],
) -> AuditEntry:
    folder, now = _existing(state_dir), Instant.now()
    with folder.explaining():
        folder.lock()
        try:
            found = find(folder, thorough=True)
            if spec.name not in found.stored:
                raise InputError(f"{spec.name} has no totals yet. Start the gateway once, first.")
            accounts = accounts_of(folder, found, calendar)
            ledger = Ledger(spec, calendar, accounts[spec.name], now)
            with _reading_records(folder, found) as reader:
                entry = change(ledger, reader)
            restored = go_on_from_copy(found, accounts, now.utc)
            records = [(spec.name, record) for record in (*restored, *ledger.records, entry)]
            memberships = Memberships(found.memberships)
            memberships.note(spec.name, ledger.records)
            records += memberships.take_changes()
            accounts[spec.name] = ledger.account
            _save_all(folder, found, Changes(now.utc, accounts, records))
        finally:
            folder.unlock()
    return entry


@contextmanager
def _reading_records(folder: StateFolder, found: Found) -> Iterator[Reader]:
    """From the database, or from a repaired copy if it lacks any."""
    # What etcd has not confirmed may yet be dropped, and its ticket numbers be given again.
    is_whole = not found.unwritten or found.position.pair.needs_etcd
    if not found.database_fault and (is_whole or _catches_up(folder, found)):
        with reading(folder.database) as reader:
            yield reader
        return
    with TemporaryDirectory() as scratch:
        copy = StateFolder(Path(scratch))
        _copy_records(folder, copy, found)
        # A store changes these lists.
        own = replace(found, pages=[*found.pages], unwritten=[*found.unwritten])
        accounts = {meter: found.account(meter) for meter in found.stored}
        copy.lock()
        try:
            _save_all(copy, own, Changes(time.time(), accounts), quietly=True)
        finally:
            copy.unlock()
        with reading(copy.database) as reader:
            yield reader


def _refuse_unconfirmed_renames(reader: Reader, found: Found) -> None:
    """The account has the new name already, and the closed periods still have the old one."""
    for serial, _, record in found.unwritten:
        if isinstance(record, Rename) and serial > reader.progress()[0]:
            raise RunError(
                f'"{record.old}" is being renamed, and etcd has not confirmed that yet. Try again. '
                "If this lasts, check etcd with `rhogate pair status`."
            )


def _existing(state_dir: Path) -> StateFolder:
    folder = StateFolder(state_dir)
    try:
        for path in folder.files_of_totals:
            path.open("rb").close()
    except FileNotFoundError:
        pass  # A running gateway has just replaced it.
    except OSError as error:
        raise RunError(
            f"{error.filename} cannot be read: {error.strerror}. "
            "Run this as the gateway's user, or with sudo."
        ) from None
    if not folder.files_of_totals:
        raise RunError(
            f"There are no totals in {state_dir}. Run the gateway first. If it runs as a service, "
            "set STATE_DIRECTORY to the service's state folder, or state_dir in the file."
        )
    return folder


def _catches_up(folder: StateFolder, found: Found) -> bool:
    time.sleep(_CATCHING_UP)
    with reading(folder.database) as reader:
        return reader.progress()[0] >= found.position.serial


def _copy_records(folder: StateFolder, copy: StateFolder, found: Found) -> None:
    if not found.database_fault:
        with reading(folder.database) as reader, closing(sqlite3.connect(copy.database)) as target:
            reader.copy_to(target)
    elif folder.backup.exists():
        shutil.copy(folder.backup, copy.backup)


def _save_all(folder: StateFolder, found: Found, changes: Changes, quietly: bool = False) -> None:
    with closing(Store(folder, found, quiet=quietly)) as store:
        store.save(changes, at_once=True, whole=True, last=True)
