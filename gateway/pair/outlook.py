"""What a member says of itself and of the pair: to the other member, to clients and in the log."""

import asyncio
import logging
from collections.abc import Callable
from uuid import uuid4

from gateway import __version__
from gateway.core import clock
from gateway.core.log_limit import StateLog
from gateway.core.pair import Partner
from gateway.core.plant import Plant
from gateway.pair import status
from gateway.pair.board import Presence
from gateway.pair.books import PairBooks
from gateway.pair.decision import Decision, Move
from gateway.pair.following import Follower
from gateway.pair.settings import PairSettings
from gateway.pair.sight import Sight

log = logging.getLogger(__name__)

TOLD_WITHIN = 5.0
"""After a start or a switch, the other member needs a moment to say how it is."""
_PUBLISHED_EVERY = 0.5
# Finding another node of etcd, or an election there, is no cause for an alarm.
_SHORTEST_PROBLEM = 2.0


class Outlook:
    """`Member` and `Chores` set its attributes."""

    def __init__(
        self,
        settings: PairSettings,
        name: str,
        plant: Plant,
        books: PairBooks,
        sight: Sight,
        follower: Follower,
        application_uri: Callable[[], str],
    ) -> None:
        self.run = uuid4().hex[:12]
        self.decision = Decision(Move.WAIT)
        self.trouble = self.sharing_problem = self.nodes_problem = ""
        self.has_followed = False
        """Whether the last look left the folder up to etcd."""
        self.different: list[str] = []
        """The parts of the file that mean something else in the other member's."""
        self._settings, self._name, self._other = settings, name, settings.other_than(name)
        self._plant, self._books, self._sight, self._follower = plant, books, sight, follower
        self._application_uri = application_uri
        self._role, self._role_since, self._well_at = plant.role, 0.0, 0.0
        self._log = StateLog(log, "")
        plant.partner = Partner(self._other, settings.url_of(self._other))

    @property
    def is_other_ready(self) -> bool:
        other = self._living_other
        return bool(other and other.is_ready)

    @property
    def other_trouble(self) -> str:
        return status.of_other(self._other, self._living_other, self._plant.role)

    def presence(self) -> Presence:
        books, store = self._books, self._books.store
        return Presence(
            member=self._name,
            run=self.run,
            version=__version__,
            role=self._plant.role,
            detail=self._own_trouble(),
            is_ready=self.has_followed and not books.is_disk_hung,
            mark=store.mark,
            save=store.position.save if store.mark.was_active else store.mark.active_save,
            serial=store.confirmed_serial,
            mass=store.mass,
            has_totals=books.has_totals,
            doubts=self.decision.doubts if self._sight.is_current else "",
            application_uri=self._application_uri(),
            wants_copy=self._follower.is_copying,
        )

    def table(self) -> str:
        return status.table(self._settings, self.presence(), self._living_other, self._problem())

    async def keep_publishing(self) -> None:
        """Apart from the looks at etcd, which a disk can hold up."""
        self._role_since = self._well_at = clock.monotonic()
        while True:
            self._publish()
            await asyncio.sleep(_PUBLISHED_EVERY)

    @property
    def _living_other(self) -> Presence | None:
        return self._sight.other if self._sight.other_lives(clock.monotonic()) else None

    def _own_trouble(self) -> str:
        books = self._books
        if books.is_disk_hung:
            return status.DISK_HANGS
        if books.store.mark.promoted:
            return f"It was promoted, and counts without etcd. {self.trouble}".strip()
        if self._follower.is_copying:
            return self.trouble or status.COPYING
        why_waiting = self.decision.why if self.decision.move in (Move.WAIT, Move.STAND_BY) else ""
        return self.trouble or books.disk_problem or why_waiting

    def _problem(self) -> str:
        troubles = (
            self.other_trouble,
            self.nodes_problem,
            status.of_files(self.different),
            self.sharing_problem,
        )
        return self._own_trouble() or " ".join(filter(None, troubles))

    def _publish(self) -> None:
        plant, other, now = self._plant, self._sight.other, clock.monotonic()
        if plant.role is not self._role:
            self._role, self._role_since = plant.role, now
            log.info("Member %s is now %s", self._name, plant.role)
        is_early = now < self._role_since + TOLD_WITHIN and not plant.pair_problem
        problem = self._own_trouble() if is_early else self._problem()
        if not problem:
            self._well_at = now
        elif now < self._well_at + _SHORTEST_PROBLEM:
            problem = ""
        partner = plant.partner
        assert partner
        partner = partner._replace(application_uri=other.application_uri) if other else partner
        if (problem, partner) != (plant.pair_problem, plant.partner):
            plant.pair_problem, plant.partner = problem, partner
            plant.changed()
        level, text = (logging.WARNING, problem) if problem else (logging.INFO, status.WELL)
        self._log.note("The pair", problem, level, text, now)
