"""Saves the totals so that the loss of any one file lowers none of them.

1. An account is safe, and may be shown, once it is in both journals.
2. The journals are written before the database, so the database is never ahead of them.
3. A meter's records reach the database in one transaction with its account.
4. The journals keep each record until a backup holds it. So the backup and one journal are
   enough to make the database anew.
"""

import logging
import sqlite3
from dataclasses import dataclass, field

from gateway.common.sqlite_errors import is_damage
from gateway.core.totals.account import Account
from gateway.core.totals.records import AuditEntry, Record, Rename
from gateway.store.database import Database, Fill
from gateway.store.encoding import Numbered, pack_records, printable
from gateway.store.finding import Found, records_after
from gateway.store.folder import StateFolder
from gateway.store.journal import Journal, Latest, Page
from gateway.store.opening import reading

log = logging.getLogger(__name__)

# With more changed accounts than this, the journals take turns. That halves what is written, and
# the totals are shown one save later.
BOTH_JOURNALS_UP_TO = 200
# While no backup can be made, the records beyond this stay in the database alone.
_MOST_BYTES_OF_RECORDS = 16_000_000
_TAKEN_AWAY = "it was deleted or changed while the gateway ran"
_RECORDS_LOST = "Some closed periods, gaps and audit entries are lost."


@dataclass
class Changes:
    utc: float
    accounts: dict[str, Account] = field(default_factory=dict)
    records: list[tuple[str, Record]] = field(default_factory=list)
    """Each with its meter, if it has one."""


class Store:
    """Used by one thread at a time. What it has been given is kept until it could be written."""

    def __init__(self, folder: StateFolder, found: Found, *, quiet: bool = False) -> None:
        """`quiet` leaves repairs unreported, for a copy that is thrown away."""
        self._quiet = quiet
        self.database_fault = found.database_fault
        """Why the database must be made anew. The backup's check may set it too."""
        self.backup_serial = 0
        """The last record that the backup is known to hold."""
        self.bytes_of_records = 0
        """Of those that the backup lacks. They are kept in the journals, and in memory."""
        self.position = found.position._replace(pair=found.position.pair.left())
        self.unwritten = found.unwritten
        """The records that the database lacks."""
        self.has_lost_records = found.lacks_records
        self._folder = folder
        self._is_new = not found.stored and not found.position.serial
        self._database = Database(folder)
        self._journals = [Journal(path) for path in folder.journals]
        # Until a lost journal is whole again, the other one is the only copy.
        self._journals.sort(key=lambda journal: journal.path not in found.lost_journals)
        self._lost_journals = found.lost_journals
        self._was_behind = bool(found.unwritten) and not (
            found.database_fault or found.lacks_records
        )
        self._lacks_records = found.lacks_records and not found.database_fault
        self._latest = Latest()
        self._pages = found.pages
        self._in_no_journal: dict[str, Account] = {}
        self._in_one_journal: dict[str, Account] = {}
        self._not_in_database: set[str] = set()
        self._unfinished = True
        """Whether the last save failed, or there was none yet."""
        self._just_rebuilt = False

    def save(
        self, changes: Changes, *, at_once: bool, whole: bool = False, last: bool = False
    ) -> dict[str, Account]:
        """Return the accounts that have become safe. May raise OSError and sqlite3.Error.

        `at_once` makes all of them safe, `whole` puts all of them into the database too, and
        `last` notes there that nothing comes after.
        """
        self._take(changes)
        urgent, self._unfinished = self._unfinished, True
        self._folder.keep_locked()
        self._look_for_losses(changes.utc)
        urgent |= bool(self.unwritten or self.database_fault or whole)
        both = urgent or at_once or len(self._in_no_journal) <= BOTH_JOURNALS_UP_TO
        for journal in self._journals if last else ():
            journal.frames.start_over()
        if urgent or self._in_no_journal:
            self._write_journals(2 if both else 1)
        elif self._in_one_journal:
            self._write_journals(1)
        if urgent:
            self._follow_journals(changes.utc, whole=whole, last=last)
        older, newer = self._in_one_journal, self._in_no_journal
        self._in_one_journal, self._in_no_journal = {} if both else newer, {}
        self._unfinished = False
        return older | newer if both else older

    def close(self) -> None:
        self._database.close()

    def _take(self, changes: Changes) -> None:
        removed = [record.old for _, record in changes.records if isinstance(record, Rename)]
        self._latest.update(changes.accounts, removed)
        self._in_no_journal |= changes.accounts
        self._not_in_database.update(changes.accounts, removed)
        self._number(changes.records)

    def _number(self, records: list[tuple[str, Record]]) -> None:
        if records:
            first = self.position.serial + 1
            numbered = [
                Numbered(n, meter, printable(r)) for n, (meter, r) in enumerate(records, first)
            ]
            self.position = self.position._replace(serial=numbered[-1].serial)
            self._pages.append(Page(self.position.serial, pack_records(numbered)))
            self.unwritten += numbered

    def _forget_old_pages(self) -> None:
        """Call this only when the database holds them all."""
        size, count = sum(len(page.packed) for page in self._pages), 0
        for page in self._pages:
            if page.last_serial > self.backup_serial and size <= _MOST_BYTES_OF_RECORDS:
                break
            size, count = size - len(page.packed), count + 1
            self.position = self.position._replace(holds_after=page.last_serial)
        del self._pages[:count]
        self.bytes_of_records = size

    def _look_for_losses(self, utc: float) -> None:
        lost = [*self._lost_journals, *(j.path for j in self._journals if j.was_lost())]
        self._lost_journals = []
        for path in lost:
            self._note_repair(utc, f"{path} was missing or damaged, and is written anew.")
        if self._was_behind:
            self._was_behind = False
            detail = "lacked its latest records. They are taken from the journal."
            self._note_repair(utc, f"{self._folder.database} {detail}")
        if self._lacks_records:
            self._lacks_records = False
            self._note_repair(utc, f"{self._folder.database} is an old copy. {_RECORDS_LOST}")
        if self._database.was_lost():
            self.database_fault = self.database_fault or _TAKEN_AWAY

    def _write_journals(self, count: int) -> None:
        self.position = self.position._replace(save=self.position.save + 1)
        for _ in range(count):
            self._journals[0].write(self._latest, self._pages, self.position)
            self._journals.reverse()

    def _follow_journals(self, utc: float, *, whole: bool, last: bool) -> None:
        self._write_database(utc, whole=whole, last=last)

    def _write_database(self, utc: float, *, whole: bool, last: bool) -> None:
        if self.database_fault:
            self._rebuild(utc)
            whole = True
        meters = {meter for _, meter, _ in self.unwritten if meter}
        meters |= self._not_in_database if whole else set()
        accounts = {meter: self._latest.stored(meter) for meter in meters}
        try:
            self._database.write(self.unwritten, accounts, self.position.serial, complete=last)
        except sqlite3.Error as error:
            # If a new file fails too, making another would only fill the disk.
            if not is_damage(error) or self._just_rebuilt:
                raise
            self.database_fault = str(error)
            self._write_database(utc, whole=whole, last=last)
        else:
            self.unwritten, self._just_rebuilt = [], False
            self._not_in_database -= meters
            self._forget_old_pages()

    def _rebuild(self, utc: float) -> None:
        source, serial, kept_in = self._replace_database()
        fault, self.database_fault, self._just_rebuilt = self.database_fault, "", True
        # A new folder has them all at hand. Unpacking them again would take much memory.
        if not (self.unwritten and self.unwritten[0].serial == serial + 1):
            self.unwritten = records_after(serial, self._pages)
        self._not_in_database.update(self._latest.names)
        self.has_lost_records |= serial < self.position.holds_after
        if not self._is_new:
            detail = f"{self._folder.database} could not be used: {fault}."
            detail += f" It is made anew from {source}."
            if serial < self.position.holds_after:
                detail += f" {_RECORDS_LOST}"
            if kept_in:
                detail += f" The old files are in {kept_in}, which you may delete."
            self._note_repair(utc, detail)
            self._write_journals(2)
        self._is_new = False

    def _replace_database(self) -> tuple[str, int, str]:
        """From the first source that, with the journal, leaves no record out; or else the best."""
        backup, whole = f"{self._folder.backup.name} and the journal", self.position.holds_after
        sources: list[tuple[str, Fill, int]] = [
            (backup, self._copy_backup, whole),
            ("the journal", lambda _: None, whole),
            ("the file that was open", self._database.copy_open_file, whole),
            (backup, self._copy_backup, 0),
        ]
        for source, fill, least_serial in sources:
            try:
                return source, *self._database.replace(fill, least_serial)
            except FileNotFoundError:
                continue
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
        return "the journal", *self._database.replace(lambda _: None, 0)

    def _copy_backup(self, target: sqlite3.Connection) -> None:
        with reading(self._folder.backup) as reader:
            reader.accounts()
            reader.copy_to(target)

    def _note_repair(self, utc: float, detail: str) -> None:
        if not self._quiet:
            log.warning("%s", detail)
            self._number([("", AuditEntry(utc, "file repaired", detail=detail))])
