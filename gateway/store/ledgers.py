"""Gives each meter of the plant its ledger, and gathers what has changed in them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from typing import NamedTuple

from gateway.core.meter import Meter
from gateway.core.plant import Plant
from gateway.core.totals.account import Account
from gateway.core.totals.ledger import Ledger
from gateway.core.totals.records import AuditEntry, Record, Rename, Setting
from gateway.core.totals.renaming import joined, succeeded, successors, took_turns
from gateway.core.totals.stops import Pause
from gateway.core.values import Instant
from gateway.store.finding import Found
from gateway.store.folder import utc_text
from gateway.store.memberships import Memberships
from gateway.store.store import Changes

log = logging.getLogger(__name__)

# After a crash, a gap starts where the meter was last saved. So an idle meter joins a write
# that happens anyway, after this many seconds.
_IDLE_SAVED_EVERY = 10.0
METERS_AT_ONCE = 1000
_FINGERPRINT = "fingerprint of "
KILLED = Pause("The gateway was killed, or lost its power or its disk.")
_RESTORED = Pause("The totals were restored from a backup.")
_REMOVED = "The meter was not in the site file."


class Settings(NamedTuple):
    """Every setting as typed, and the names of those that the last reload changed."""

    typed: Mapping[str, str]
    changed: Collection[str]


def go_on_from_copy(found: Found, accounts: dict[str, Account], utc: float) -> list[AuditEntry]:
    """Give each restored one of `accounts` its next ticket number, and put that on record."""
    accounts |= {name: accounts[name].past_lost_tickets(utc) for name in found.restored}
    if found.restored:
        log.error(
            "The latest totals of %d meters are lost, so they go on from an older copy. They are "
            "Uncertain until you confirm or raise each with `rhogate totals set`",
            len(found.restored),
        )
    return [
        AuditEntry(
            utc,
            "backup restored",
            name,
            f"MassTotal goes on from {accounts[name].totals.mass:.3f} kg, as counted up to "
            f"{utc_text(accounts[name].counted_to)}. Clients may have read more since then. "
            f"Tickets go on from {accounts[name].state.batch.number}, so that none comes twice.",
        )
        for name in sorted(found.restored)
    ]


class Ledgers:
    """It does no I/O. The bookkeeper saves the changes that it gives."""

    def __init__(
        self, plant: Plant, found: Found, accounts: dict[str, Account], pause: Pause = KILLED
    ) -> None:
        """`pause` tells of the time since these accounts were saved."""
        self._plant = plant
        self._pause = pause
        self._settings = found.settings
        self._restored, self._renamed = found.restored, found.renamed
        self._starting = True
        self._counting: dict[str, Ledger] = {}
        self._resting = dict(accounts)
        """The accounts of the meters that are not in the plant."""
        self._given: dict[str, Account] = {}
        """As the store has them."""
        self.safe: dict[str, Account] = {}
        """As they are on disk."""
        self._records: list[tuple[str, Record]] = []
        self.memberships = Memberships(found.memberships)

    def audit(self, entry: AuditEntry) -> None:
        self._records.append(("", entry))

    def follow_plant(self, settings: Settings, now: Instant) -> None:
        """Call at the start, and after each change of the plant's meters."""
        starting, names = self._starting, self._plant.last_change.meters
        meters = self._plant.meters
        if starting:
            self._starting, names = False, set(meters)
        changed = {name: meters[name] for name in sorted(names & meters.keys())}
        self._audit_settings(settings, None if starting else names, now)
        reads = {name: account.state.reads for name, account in self._resting.items()}
        reads |= {n: self._given[n].state.reads for n in names if n in self._given}
        for meter in changed.values():
            if former := meter.spec.formerly or (starting and self._later_name(meter)):
                self._take_over(former, meter.name, now)
        for name in (names - meters.keys()) & self._counting.keys():
            self._rest(name, _REMOVED)
        # A meter that has gone may have shared its point with one that stays as it is.
        readers = changed if names <= meters.keys() else meters
        reads |= {n: self._given[n].state.reads for n in readers.keys() - names if n in self._given}
        for successor in successors((meter.spec for meter in readers.values()), reads):
            if successor.vanished in self._resting:
                self._resting[successor.vanished] = succeeded(
                    self._resting[successor.vanished], successor
                )
            if successor.is_new:
                log.warning("The %s", successor.warning)
                self.audit(
                    AuditEntry(now.utc, "point reused", successor.name, f"The {successor.warning}")
                )
        self.memberships.follow_plant(self._plant, self._handed_over, now.utc)
        for name, meter in changed.items():
            if name not in self._counting:
                pause = _RESTORED if name in self._restored else self._pause
                pause = pause if starting else Pause(_REMOVED)
                self._counting[name] = self._open(meter, now, pause)
            if meter.ledger is not self._counting[name]:
                meter.count_in(self._counting[name], now)

    def stop(self) -> None:
        for name, ledger in self._counting.items():
            ledger.stop("The gateway was stopped.")
            self._records += self._drained(name, ledger)

    def hand_over(self, cause: str) -> None:
        """Make the next changes all that another gateway needs to go on without a gap."""
        for name, ledger in self._counting.items():
            ledger.hand_over(cause)
            self._given.pop(name, None)

    async def take_changes(self, clock: Callable[[], Instant]) -> Changes:
        """What is audited or renamed while this pauses goes into the next changes."""
        given, idle = self._given, {}
        resting = {name: a for name, a in self._resting.items() if a is not given.get(name)}
        changes, self._records = Changes(clock().utc, resting, self._records), []
        given |= resting
        async for names in _in_slices(list(self._counting)):
            now = clock()
            for name in names:
                if not (ledger := self._counting.get(name)):
                    continue
                ledger.tick(now)
                account, old = ledger.account, given.get(name)
                if (
                    old is None
                    or account.totals != old.totals
                    or account.state is not old.state
                    or account.mark.reading != old.mark.reading
                    or ledger.records
                ):
                    changes.accounts[name] = given[name] = account
                    changes.records += self._drained(name, ledger) if ledger.records else ()
                elif abs(account.counted_to - old.counted_to) > _IDLE_SAVED_EVERY:
                    idle[name] = account
        changes.records += self.memberships.take_changes()
        if changes.accounts or changes.records:
            idle = {name: account for name, account in idle.items() if name in self._counting}
            changes.accounts |= idle
            given |= idle
        return changes

    async def show(self, safe: dict[str, Account], clock: Callable[[], Instant]) -> None:
        async for names in _in_slices(list(safe)):
            now, meters = clock(), self._plant.meters
            for name in names:
                if name in self._given:
                    self.safe[name] = safe[name]
                    if name in meters:
                        meters[name].totals.show(safe[name], now)
        self.memberships.show(self._plant, self.safe)

    def show_as_found(self, accounts: dict[str, Account], now: Instant) -> None:
        """For a start at which nothing can be saved."""
        for name, meter in self._plant.meters.items():
            account = accounts.get(name) or accounts.get(meter.spec.formerly or name)
            meter.totals.show(_without_periods(account or Account.new(now.utc)), now)

    def _drained(self, name: str, ledger: Ledger) -> list[tuple[str, Record]]:
        self.memberships.note(name, ledger.records)
        records = [(name, record) for record in ledger.records]
        ledger.records.clear()
        return records

    def _handed_over(self, name: str) -> Account | None:
        """Its records are taken too, or a balance would count their adjustments twice."""
        if ledger := self._counting.get(name):
            self._records += self._drained(name, ledger)
            return ledger.account
        return self._resting.get(name)

    def _open(self, meter: Meter, now: Instant, pause: Pause) -> Ledger:
        account = self._resting.pop(meter.name, None)
        ledger = Ledger(meter.spec, self._plant.calendar, account or Account.new(now.utc), now)
        if account:
            ledger.resume(now, pause)
        if safe := self.safe.get(meter.name) if account else ledger.account:
            meter.totals.show(_without_periods(safe), now)
        return ledger

    def _rest(self, name: str, cause: str) -> None:
        ledger = self._counting.pop(name)
        ledger.stop(cause)
        self._records += self._drained(name, ledger)
        self._resting[name] = ledger.account

    def _later_name(self, meter: Meter) -> str:
        """If the file is from before a rename, as on a standby that was not reloaded yet."""
        later = self._renamed.get(meter.name, "")
        account = self._resting.get(later)
        if not account or meter.name in self._resting or later in self._plant.meters:
            return ""
        return "" if set(account.state.reads).isdisjoint(meter.spec.reads) else later

    def _take_over(self, old: str, new: str, now: Instant) -> None:
        def exists(name: str) -> bool:
            return name in self._counting or name in self._resting

        if not exists(old):
            if not exists(new):
                log.warning('There are no totals of "%s", so %s starts from zero', old, new)
            return
        closed: list[Record] | None = []
        if exists(new):
            closed = self._join(old, new)
        elif old in self._counting:
            self._records += self._drained(old, self._counting[old])
            self._counting[new] = self._counting.pop(old)
        else:
            self._resting[new] = self._resting.pop(old)
        if closed is None:
            return
        self._given.pop(old, None)
        self.safe.pop(old, None)
        self.memberships.rename(old, new)
        self._records += [(new, record) for record in (Rename(old), *closed)]
        log.info('%s takes over the totals of "%s"', new, old)
        self.audit(AuditEntry(now.utc, "meter renamed", new, old=old, new=new))

    def _join(self, old: str, new: str) -> list[Record] | None:
        """The meter has already counted under its new name. Return what that closes."""

        def account(name: str) -> Account:
            return self._counting[name].account if name in self._counting else self._resting[name]

        if not took_turns(account(old), account(new), new):
            log.warning(
                '%s cannot take over the totals of "%s": both have counted at the same time. '
                "Remove `formerly`, and use `rhogate totals set` to raise its MassTotal",
                *(new, old),
            )
            return None
        for name in {old, new} & self._counting.keys():
            self._rest(name, "The meter was renamed.")
        self._resting[new], closed = joined(self._resting.pop(old), self._resting[new])
        return closed

    def _audit_settings(self, settings: Settings, meters: set[str] | None, now: Instant) -> None:
        """`meters` are those that a reload changed. None, at the start, looks at everything."""
        saved, is_first_start = self._settings, not self._settings
        names = [*settings.changed, *(_FINGERPRINT + name for name in meters or ())]
        if meters is None:
            # The site's own texts come first, so that `saved` shares their memory.
            names = [*settings.typed, *saved, *(_FINGERPRINT + name for name in self._plant.meters)]
        for name in sorted(sorted(set(names)), key=lambda name: name.startswith(_FINGERPRINT)):
            subject, new, event, model = name, settings.typed.get(name), "setting changed", ""
            if name.startswith(_FINGERPRINT):
                subject, event = name.removeprefix(_FINGERPRINT), "density model"
                if (meter := self._plant.meters.get(subject)) and meter.spec.fluid:
                    new, model = meter.spec.fluid.fingerprint, meter.spec.fluid.summary
            old = saved.pop(name, None)
            if new is not None:
                saved[name] = new
            if old != new:
                self._records.append(("", Setting(name, new)))
                if model or not is_first_start:
                    self.audit(AuditEntry(now.utc, event, subject, model, old=old, new=new))


def _without_periods(account: Account) -> Account:
    """The saved periods may have ended since. The next save brings the present ones."""
    return account.changed(periods=())


async def _in_slices(names: list[str]) -> AsyncIterator[list[str]]:
    """Polling goes on in between."""
    for first in range(0, len(names), METERS_AT_ONCE):
        if first:
            await asyncio.sleep(0)
        yield names[first : first + METERS_AT_ONCE]
