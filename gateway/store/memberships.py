"""Keeps track of each balance's members, and shows it their saved totals. Has no disk."""

from collections.abc import Callable, Iterable, Mapping

from gateway.core.plant import Plant
from gateway.core.totals.account import Account
from gateway.core.totals.membership import Membership
from gateway.core.totals.records import Record
from gateway.core.totals.spans import Adjustment, Correction, SpanKind


class Memberships:
    """They are kept when a balance leaves the file, as a meter's totals are."""

    def __init__(self, stored: Mapping[str, Membership]) -> None:
        self._latest = dict(stored)
        self._given = dict(stored)
        """As the store has them."""
        self.safe = dict(stored)
        self._handed_over: set[str] = set()
        """The meters whose sign has ever changed."""
        self._look_for_handovers()

    def follow_plant(
        self, plant: Plant, account_of: Callable[[str], Account | None], utc: float
    ) -> None:
        for name, balance in plant.balances.items():
            signs, known = balance.spec.signs, self._latest.get(name)
            if not known:
                self._latest[name] = Membership.new(name, signs)
            elif known.signs != signs:
                found = ((meter, account_of(meter)) for meter in known.signs | signs)
                accounts = {meter: account for meter, account in found if account}
                self._latest[name] = self._latest[name].changed_to(signs, accounts, utc)
        self._look_for_handovers()

    def rename(self, old: str, new: str) -> None:
        for name, membership in self._latest.items():
            if old in membership.all_members:
                self._latest[name] = membership.renamed(old, new)
        self._look_for_handovers()

    def note(self, meter: str, records: Iterable[Record]) -> None:
        """Call this with everything that a meter's ledger puts on record."""
        for record in records if meter in self._handed_over else ():
            if isinstance(record, Correction) or (
                isinstance(record, Adjustment) and record.kind is SpanKind.DAY
            ):
                self._latest = {n: m.with_late(meter, record) for n, m in self._latest.items()}

    def take_changes(self) -> list[tuple[str, Record]]:
        latest, given = self._latest, self._given
        self._given = dict(latest)
        return [("", m) for n, m in latest.items() if m is not given.get(n) and m != given.get(n)]

    def show(self, plant: Plant, accounts: Mapping[str, Account]) -> None:
        """Call this when the changes that were taken last are on disk, with the safe accounts."""
        self.safe = self._given
        for name, balance in plant.balances.items():
            membership = self.safe.get(name)
            if membership and membership.signs.keys() <= accounts.keys():
                members = membership.all_members
                balance.show(membership, {m: accounts[m] for m in members if m in accounts})

    def _look_for_handovers(self) -> None:
        terms = (terms for membership in self._latest.values() for terms in membership.terms)
        self._handed_over = {handover.meter for t in terms for handover in t.handovers}
