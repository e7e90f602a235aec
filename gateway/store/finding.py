"""Finds the latest totals among the copies in a state folder. It changes no file."""

import shlex
import sqlite3
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gateway.common.sqlite_errors import is_damage
from gateway.core.errors import RunError
from gateway.core.totals.account import Account
from gateway.core.totals.membership import Membership
from gateway.core.totals.records import Rename, Setting
from gateway.store.encoding import Numbered, StoredAccount, unpack_records
from gateway.store.folder import CHECKED_WHOLE_UP_TO, StateFolder
from gateway.store.journal import LARGEST_ROUNDING, JournalCopy, Page, Position, read_journal
from gateway.store.opening import reading, wal_of

_MISSING = "it is missing"


@dataclass
class Found:
    stored: dict[str, StoredAccount] = field(default_factory=dict)
    restored: set[str] = field(default_factory=set)
    """The meters that come from an old copy, so that clients may have read more."""
    settings: dict[str, str] = field(default_factory=dict)
    memberships: dict[str, Membership] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    """By each name that a meter once had, its next one."""
    position: Position = Position(0, 0, 0)  # noqa: RUF009
    pages: list[Page] = field(default_factory=list)
    unwritten: list[Numbered] = field(default_factory=list)
    """The records that the database lacks."""
    database_fault: str = ""
    """Why the database must be made anew."""
    lost_journals: list[Path] = field(default_factory=list)
    lacks_records: bool = False
    """Whether the journals have forgotten records that neither database nor backup holds."""

    def account(self, meter: str) -> Account:
        account = self.stored[meter].account()
        return account.fallen_back() if meter in self.restored else account


class _Copy(NamedTuple):
    """The database, or its backup."""

    accounts: dict[str, StoredAccount]
    settings: dict[str, str]
    serial: int
    complete: bool
    renamed: dict[str, str]
    version: int
    memberships: dict[str, Membership]


def find(folder: StateFolder, *, thorough: bool, unchecked: bool = False) -> Found:
    """Raise RunError if there are files of totals, but none that can be used.

    `thorough` also checks each closed span against its checksum. `unchecked` reads only the totals.
    """
    if not folder.files_of_totals:
        return Found(database_fault=_MISSING)
    # The database first, since a running gateway writes it last.
    database, fault = _read(folder.database, thorough, unchecked)
    journals = {path: read_journal(path) for path in folder.journals}
    journal = max(filter(None, journals.values()), key=lambda j: j.position.save, default=None)
    base = database
    if not (database and journal and database.serial >= journal.position.holds_after):
        backup = _read(folder.backup, thorough)[0]
        if database and backup and _is_behind(database, backup):
            database, fault = None, f"it is older than {folder.backup.name}"
        base = database or (backup and backup._replace(complete=False))
    if not (base or journal):
        raise RunError(_how_to_start_anew(folder, fault))

    found = Found(database_fault=fault)
    if base:
        found.stored, found.settings = base.accounts, base.settings
        found.memberships, found.renamed = base.memberships, base.renamed
        found.restored = set() if base.complete else set(base.accounts)
        found.position = Position(journal.position.save if journal else 0, base.serial, base.serial)
    if journal and journal.position.serial >= found.position.serial:
        _bring_up_to(journal, found)
    if base is None or base.version > 1:
        found.lost_journals = [path for path, copy in journals.items() if not copy]
    return found


def records_after(serial: int, pages: list[Page]) -> list[Numbered]:
    newer = (page for page in pages if page.last_serial > serial)
    return [r for page in newer for r in unpack_records(page.packed) if r.serial > serial]


def _bring_up_to(journal: JournalCopy, found: Found) -> None:
    found.pages = journal.pages
    found.unwritten = records_after(found.position.serial, found.pages)
    found.lacks_records = found.position.serial < journal.position.holds_after
    found.position = journal.position
    for _, meter, record in found.unwritten:
        if isinstance(record, Rename):
            found.stored.pop(record.old, None)
            found.restored.discard(record.old)
            found.renamed[record.old] = meter
        elif isinstance(record, Membership):
            found.memberships[record.balance] = record
        elif isinstance(record, Setting) and record.text is None:
            found.settings.pop(record.name, None)
        elif isinstance(record, Setting) and record.text is not None:
            found.settings[record.name] = record.text
    # The standby of a pair writes rounded totals into its database, which a later save corrects.
    slack = LARGEST_ROUNDING if journal.position.pair.generation else 0.0
    for meter, account in journal.accounts().items():
        # Only a database from elsewhere can be ahead, as when a site has moved to this computer.
        if meter not in found.stored or account.mass + slack >= found.stored[meter].mass:
            found.stored[meter] = account
            found.restored.discard(meter)


def _read(path: Path, thorough: bool, unchecked: bool = False) -> tuple[_Copy | None, str]:
    """The copy, or else what is wrong with it."""
    if not path.exists():
        return None, _MISSING
    try:
        _check_header(path)
        with reading(path) as reader:
            if not unchecked and path.stat().st_size <= CHECKED_WHOLE_UP_TO:
                reader.check()
                if thorough:
                    reader.check_rows()
            serial, complete = reader.progress()
            renamed = dict(reader.renames())
            accounts, settings = reader.accounts(), reader.settings()
            rest = renamed, reader.version, reader.memberships()
            return _Copy(accounts, settings, serial, complete, *rest), ""
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
        return None, str(error)


def _check_header(path: Path) -> None:
    with path.open("rb") as file:
        # Database File Format, 1.3.3: both are 2 in a file that has a write-ahead log, or else 1.
        versions = tuple(file.read(20)[18:])
    if versions not in ((1, 1), (2, 2)):
        raise sqlite3.DatabaseError("it is empty, or its header is spoiled")
    # SQLite would apply the WAL of a damaged file to the backup that was put in its place.
    if versions == (1, 1) and wal_of(path).exists():
        raise sqlite3.DatabaseError(f"{wal_of(path).name} does not belong to it")


def _is_behind(database: _Copy, backup: _Copy) -> bool:
    """As when its WAL was lost, or an old copy was put in its place."""
    masses = {name: account.mass for name, account in database.accounts.items()}
    return database.serial < backup.serial or any(
        masses.get(name, 0) < old.mass
        for name, old in backup.accounts.items()
        if name not in database.renamed
    )


def _how_to_start_anew(folder: StateFolder, fault: str) -> str:
    names = " ".join(path.name for path in folder.files_of_totals)
    return (
        f"{folder.database} cannot be used: {fault}. There is no usable backup or journal here, "
        "and nothing has been changed.\n"
        f"If you keep a backup elsewhere, copy it in as {folder.database.name} after these "
        "commands. If not, every total starts from zero.\n"
        f"  cd {shlex.quote(str(folder.path))}\n"
        f'  mv {names} "$(mktemp -d damaged-XXXX)"\n'
        "Then start the gateway again."
    )
