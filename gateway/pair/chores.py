"""What the members tell each other beside the totals. None of it may hold up a takeover."""

import asyncio
import json
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress

from gateway.common.errnos import explained
from gateway.common.worker import Worker
from gateway.core import clock
from gateway.core.errors import RunError
from gateway.core.pair import PairRole
from gateway.pair import access, copying, status
from gateway.pair.access import SharedAccess, digest
from gateway.pair.board import Presence, presence_key
from gateway.pair.books import PairBooks
from gateway.pair.etcd import Etcd, EtcdError, Keys
from gateway.pair.outlook import Outlook
from gateway.pair.sight import Sight
from gateway.pair.standby_books import Duty
from gateway.pair.streams import Compactor
from gateway.pair.unconfirmed import Report

Meaning = Mapping[str, str]
"""By the name of each part of the file, a text that changes when that part's meaning does."""

_BEAT_EVERY, _LOOKED_AT_EVERY = 2.0, 0.25
_NODES_CHECKED_EVERY, _FAILURES_TO_BELIEVE = 5.0, 3
_REPORTS = "report/"


class Chores:
    def __init__(
        self,
        etcd: Etcd,
        compactor: Compactor,
        worker: Worker,
        sight: Sight,
        books: PairBooks,
        shared_access: SharedAccess,
        outlook: Outlook,
        meaning: Callable[[], Meaning],
    ) -> None:
        self.jobs = (
            self._keep_beating,
            self._keep_sharing,
            self._keep_sending_copies,
            self._keep_checking_nodes,
        )
        self._etcd, self._compactor, self._worker = etcd, compactor, worker
        self._sight, self._books, self._access = sight, books, shared_access
        self._outlook, self._find_meaning = outlook, meaning
        self._meaning: Meaning = {}
        self._packed_meaning = b""
        self._is_reloaded = True
        self._compared = "", ""

    def reconfigure(self) -> None:
        self._is_reloaded = True

    async def say_farewell(self) -> None:
        """With no beat, so the other member knows at once that this one is gone."""
        if self._sight.is_current:
            await self._announce(self._outlook.presence(), beat=0)

    async def _keep_beating(self) -> None:
        beat, due_at, said = 0, 0.0, None
        while True:
            presence, other = self._outlook.presence(), self._sight.other
            # A member that has just started hears at once that this one lives.
            news = (
                *(presence.role, presence.is_ready, presence.wants_copy, presence.doubts),
                *(self._access.own, other and other.run),
            )
            if self._sight.is_current and (
                clock.monotonic() >= due_at or news != said or presence.doubts
            ):
                beat += 1
                with suppress(EtcdError):
                    await self._announce(presence, beat)
                    due_at, said = clock.monotonic() + _BEAT_EVERY, news
            await asyncio.sleep(_LOOKED_AT_EVERY)

    async def _keep_sharing(self) -> None:
        while True:
            problem = ""
            try:
                await self._share()
            except EtcdError:
                pass  # The member reports it.
            except RunError as error:
                problem = str(error)
            except OSError as error:
                remedy = "Let the gateway's user read and write there"
                problem = f"{error.filename} cannot be shared: {explained(error, remedy)}"
            self._outlook.sharing_problem = problem
            await asyncio.sleep(1)

    async def _keep_sending_copies(self) -> None:
        while True:
            other = self._sight.other
            is_asked = other and other.wants_copy and self._sight.other_lives(clock.monotonic())
            if is_asked and self._books.writer:
                with suppress(EtcdError, OSError):
                    await copying.send(
                        self._etcd, self._compactor, self._worker, self._books.new_backup
                    )
            await asyncio.sleep(0.5)

    async def _keep_checking_nodes(self) -> None:
        """Nothing else would show a lost node, until the next one is lost too."""
        failures = 0
        while True:
            causes = await self._etcd.failing_nodes()
            failures = failures + 1 if causes else 0
            is_believed = failures >= _FAILURES_TO_BELIEVE
            self._outlook.nodes_problem = status.of_nodes(causes) if is_believed else ""
            await asyncio.sleep(1 if causes else _NODES_CHECKED_EVERY)

    async def _announce(self, presence: Presence, beat: int) -> None:
        """A larger key goes with it if etcd lacks that, as after a change or a restore."""
        assert self._sight.board
        stored, put = self._sight.board.members.get(presence.member), {}
        told = {"beat": beat, "settings": digest(self._packed_meaning)}
        if not stored or stored.settings != told["settings"]:
            put[_settings_key(presence.member)] = self._packed_meaning
        if presence.role == PairRole.ACTIVE and self._access.own:
            told["access"] = digest(self._access.own)
            if not stored or stored.access != told["access"]:
                put[access.KEY] = self._access.own
        put[presence_key(presence.member)] = presence.model_copy(update=told).packed()
        self._compactor.wrote(await self._etcd.change(put) or 0, sum(map(len, put.values())))

    async def _share(self) -> None:
        if self._is_reloaded:
            self._is_reloaded = False
            self._meaning = await self._worker.do(self._find_meaning)
            self._packed_meaning = zlib.compress(json.dumps(self._meaning, sort_keys=True).encode())
        if self._sight.is_current:
            await self._compare_settings()
            await self._share_reports()
            await self._compactor.compact_if_due()
            await self._share_access()

    async def _compare_settings(self) -> None:
        other, mine = self._sight.other, digest(self._packed_meaning)
        if other and (mine, other.settings) != self._compared:
            packed = await self._get(_settings_key(other.member))
            theirs = json.loads(zlib.decompress(packed)) if packed else self._meaning
            names = {**self._meaning, **theirs}
            self._outlook.different = [n for n in names if self._meaning.get(n) != theirs.get(n)]
            self._compared = mine, other.settings

    async def _share_access(self) -> None:
        duty, other = self._books.duty, self._sight.other
        if duty is Duty.COUNTING:
            await self._access.lead()
        elif duty is Duty.FOLLOWING:
            await self._access.follow(other.access if other else "")

    async def _share_reports(self) -> None:
        books = self._books
        if report := books.report_file.finished:
            packed = zlib.compress(report.packed())
            await self._etcd.change({_REPORTS + digest(packed): packed})
            await self._worker.do(books.report_file.drop)
        if books.writer:
            for key, packed in (await self._etcd.get(Keys.under(_REPORTS))).by_key.items():
                entries = Report.model_validate_json(zlib.decompress(packed)).entries(time.time())
                await books.put_on_record([*entries], Keys.only(key))

    async def _get(self, key: str) -> bytes:
        return (await self._etcd.get(Keys.only(key))).by_key.get(key, b"")


def _settings_key(member: str) -> str:
    return f"settings/{member}"
