"""Both members in this process, on one real node of etcd, so that a test can pick the moment."""

import asyncio
import errno
import os
import threading
from contextlib import AsyncExitStack, closing, suppress
from sqlite3 import connect

import pytest

from gateway.config.site import load_site
from gateway.core.errors import RunError
from gateway.core.reasons import Reason
from gateway.daemon.changes import Edit
from gateway.daemon.gateway import Gateway
from gateway.opcua.access.files import Folders
from gateway.pair import member as member_module
from gateway.pair.books import PairBooks
from gateway.pair.etcd import Etcd, EtcdError, Keys
from gateway.pair.member import Member
from gateway.sim.site import SimulatedSite
from gateway.store.bookkeeper import Bookkeeper
from gateway.store.sharing import PairStore
from tests.pair.etcd_cluster import EtcdCluster, Link
from tests.pair.rig import SITE
from tests.support.ports import free_port
from tests.support.waiting import until


class Host:
    def __init__(self, name, folder, link):
        self.name, self.link, self._task = name, link, None
        self.config, self.state = folder / f"{name}.yaml", folder / name
        self.users = Folders.within(self.state).users

    async def start(self):
        async def run():
            async with gateway.running():
                started.set()
                await self._stop.wait()

        gateway, started = Gateway(load_site(self.config), self.name), asyncio.Event()
        self.plant, self.etcd, self._stop = gateway.plant, gateway.outputs[0], asyncio.Event()
        self.books, self.member = (
            next(output for output in gateway.outputs if isinstance(output, kind))
            for kind in (PairBooks, Member)
        )
        self._gateway, self._task = gateway, asyncio.create_task(run())
        await until(started.is_set)

    async def stop(self):
        if task := self._task:
            self._task = None
            self._stop.set()
            await task

    def reload(self, old, new):
        self.config.write_text(self.config.read_text().replace(old, new))
        self._gateway.reload(Edit.between(self._gateway.site, load_site(self.config)))

    @property
    def total(self):
        return self.plant.meters["RATE"].totals.total(lambda totals: totals.mass)

    async def becomes(self, role):
        await until(lambda: self.plant.role == role)

    async def counts(self):
        await until(lambda: self.total.number)
        return self.total

    async def has_problem(self, text):
        await until(lambda: text in self.plant.pair_problem)

    async def raise_total(self, mass):
        await self.books.set_mass("RATE", mass, "a test", "me")

    def rows(self, query):
        with closing(connect(f"file:{self.state}/totals.db?mode=ro", uri=True)) as database:
            return database.execute(query).fetchall()

    def audit(self, event):
        return self.rows(f"SELECT subject FROM audit WHERE event = '{event}'")


async def whole(*hosts):
    async def is_whole():
        return all(["is whole" in await host.member.describe() for host in hosts])

    await until(is_whole)


@pytest.fixture
async def pair(tmp_path):
    """The active member and the standby."""
    async with AsyncExitStack() as stack:
        cluster = await stack.enter_async_context(EtcdCluster(tmp_path / "etcd", size=1))
        plan = tmp_path / "line.yaml"
        plan.write_text(SITE.format(connection="tcp: 192.0.2.1", poll_every="1 s"))
        line = await stack.enter_async_context(SimulatedSite(load_site(plan), tmp_path / "sim"))
        line.set("FT.flow", 36)
        site = SITE.format(connection=f"tcp: {line.connections['skid']['tcp']}", poll_every="1 s")
        hosts, ports = [], {name: free_port() for name in "ab"}
        for name, port in ports.items():
            link = await stack.enter_async_context(Link(cluster.nodes[0].client_port))
            hosts.append(host := Host(name, tmp_path, link))
            members = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
            host.config.write_text(
                f"{site}state_dir: {name}\nopcua: {{listen: '127.0.0.1:{port}', security: none}}\n"
                f"pair: {{name: nh3, etcd: '127.0.0.1:{link.port}', members: {members}}}\n"
            )
            stack.push_async_callback(host.stop)
            await host.start()
        await whole(*hosts)
        yield hosts


def failing_disk(monkeypatch, host, fail):
    def look_for_losses(store, utc):
        if store is host.books.store:
            fail()

    monkeypatch.setattr(PairStore, "_look_for_losses", look_for_losses)


async def kept_in_etcd(host):
    """Return a function that puts all of the pair's keys back as they are now."""
    old = (await host.etcd.get(Keys.under(""))).by_key

    async def restore():
        new = (await host.etcd.get(Keys.under(""))).by_key.keys() - old.keys()
        await host.etcd.change(old, [*map(Keys.only, new)])

    return restore


async def test_a_standby_whose_disk_hangs_is_not_ready(pair, monkeypatch):
    (a, b), disk = pair, threading.Event()
    failing_disk(monkeypatch, b, lambda: disk.wait(60))
    try:
        await a.has_problem("Member b is not ready. Its disk does not answer")
        await b.has_problem("Its disk does not answer")
    finally:
        disk.set()
    await whole(a, b)


async def test_what_was_counted_on_a_full_disk_goes_on_record(pair, monkeypatch):
    def no_room():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    a, b = pair
    await a.counts()
    failing_disk(monkeypatch, a, no_room)
    await b.counts()
    await until(lambda: b.audit("unconfirmed mass") == [("RATE",)])
    await b.has_problem("No space left")


async def test_an_operator_who_was_removed_just_before_a_switch_stays_out(pair):
    a, b = pair
    a.users.mkdir(parents=True, exist_ok=True)
    (a.users / "leaver").write_text("a hash")
    await until((b.users / "leaver").exists)
    (a.users / "leaver").unlink()
    await a.member.switch("me")
    assert not (b.users / "leaver").exists()


async def test_files_too_large_for_etcd_are_reported_and_stop_nothing(pair):
    a, b = pair
    lists = Folders.within(a.state).revocation_lists
    lists.mkdir(parents=True, exist_ok=True)
    (lists / "huge.crl").write_bytes(os.urandom(2_500_000))
    await a.has_problem("too large to share")
    await a.raise_total(5000)
    await until(lambda: b.books.store.mass >= 5000)


async def test_a_commit_that_overtakes_a_look_is_no_sign_of_a_loss(pair, monkeypatch):
    (a, _), read_board, moves = pair, member_module.read_board, []

    async def slow_read(etcd):
        board = await read_board(etcd)
        if etcd is a.etcd:
            moves.append(a.books.writer)
            if len(moves) == 1:
                await a.raise_total(5000)
        return board

    monkeypatch.setattr(member_module, "read_board", slow_read)
    await until(lambda: len(moves) > 1)
    assert moves[1] is moves[0]


async def test_a_switch_that_etcd_misses_leaves_the_member_counting(pair, monkeypatch):
    (a, b), release = pair, PairBooks._release

    async def lose_etcd_first(books, writer):
        # Any earlier, and a save might fail first, so that the switch is refused.
        a.link.is_cut = b.link.is_cut = True
        await release(books, writer)

    await a.counts()
    monkeypatch.setattr(PairBooks, "_release", lose_etcd_first)
    with pytest.raises(RunError, match=r"may have failed.*rhogate pair status"):
        await a.member.switch("me")
    monkeypatch.undo()
    await a.becomes("unconfirmed")
    a.link.is_cut = False
    await a.counts()
    await until(lambda: a.audit("switch failed"))
    assert not a.rows("SELECT * FROM gaps WHERE cause LIKE '%killed%'")


async def test_nothing_is_handed_to_a_standby_that_has_just_stopped(pair):
    a, b = pair
    await b.stop()
    await a.stop()
    assert a.books.store.mark.was_active


async def test_a_former_standby_serves_no_old_totals_when_the_pair_is_made_again(pair):
    a, b = pair
    await a.counts()
    await b.stop()
    await a.stop()
    in_pair = a.config.read_text()
    a.config.write_text(in_pair.partition("pair:")[0])
    single = Gateway(load_site(a.config))
    async with single.running():
        books = next(output for output in single.outputs if isinstance(output, Bookkeeper))
        await books.set_mass("RATE", 5000, "a test", "me")
        await b.start()
        await until(lambda: b.total.number or "was stopped while" in b.plant.pair_problem)
        assert b.total.number is None
    a.config.write_text(in_pair)
    await a.start()
    await whole(a, b)
    assert (await a.counts()).number >= 5000


async def test_a_replaced_member_that_waits_for_the_other_keeps_its_tickets_when_promoted(pair):
    a, b = pair
    await a.counts()
    # It counts on through the takeover's gap, so its own totals get higher than etcd's.
    a.link.is_cut = True
    await b.counts()
    await b.books.reset_batch("RATE", "me", "a truck")
    await b.stop()
    await a.stop()
    a.link.is_cut = False
    await a.start()
    await a.has_problem("was stopped while")
    role_while_waiting = a.plant.role

    async def is_promoted():
        with suppress(RunError):  # Until it has seen that member b is silent.
            return await a.member.promote("me")

    assert "Uncertain" in await until(is_promoted)
    assert a.rows("SELECT label FROM periods WHERE number = 1") == [("a truck",)]
    assert role_while_waiting == "standby"


async def test_a_replaced_member_that_is_promoted_after_a_restart_is_uncertain(pair):
    a, b = pair
    await a.counts()
    a.link.is_cut = True
    await a.stop()
    await b.counts()
    await b.raise_total(5000)
    await b.stop()
    await a.start()
    await a.becomes("unconfirmed")
    assert "Uncertain" in await a.member.promote("me")
    assert (await a.counts()).reason is Reason.TOTAL_RESTORED
    assert not a.audit("file repaired")


async def test_a_promoted_member_starts_no_lower_than_a_restored_etcd(pair, monkeypatch):
    a, b = pair
    await b.stop()
    await a.raise_total(5000)
    await a.stop()

    async def as_after_a_restore(_):
        return 1

    monkeypatch.setattr(Etcd, "raft_index", as_after_a_restore)
    await b.start()
    await b.has_problem("etcd has lost")

    async def is_promoted():
        with suppress(RunError):  # Until it has seen that member a is silent.
            return await b.member.promote("me")

    await until(is_promoted)
    total = await b.counts()
    assert (total.number >= 5000, total.reason) == (True, Reason.TOTAL_RESTORED)


async def test_an_etcd_from_before_a_restart_lowers_no_total(pair):
    a, b = pair
    await a.counts()
    await b.stop()
    restore = await kept_in_etcd(a)
    a.link.is_cut = True
    await a.stop()
    a.link.is_cut = False
    await a.start()
    await a.counts()
    await a.raise_total(5000)
    await restore()
    await a.has_problem("etcd has lost")
    await b.start()
    await whole(a, b)
    assert (await a.counts()).number >= 5000


async def test_a_short_failure_of_etcd_raises_no_alarm(pair):
    (a, _), problems = pair, set()
    await until(lambda: not a.plant.pair_problem)
    a.plant.watch(lambda: problems.add(a.plant.pair_problem))
    read = a.etcd.get

    async def fail_for_a_moment(*_, **__):
        raise EtcdError("It cannot be reached.")

    a.etcd.get = fail_for_a_moment
    await until(lambda: a.member._outlook.trouble)
    a.member._outlook._publish()
    a.etcd.get = read
    await whole(a)
    assert problems <= {""}


async def test_a_rename_and_a_changed_balance_outlast_a_takeover_between_the_reloads(pair):
    def edit(host):
        host.config.write_text(host.config.read_text().replace("[RATE]", "[NEW, COUNT]"))
        host.config.write_text(host.config.read_text().replace(", out: [COUNT]", ""))
        host.reload("  RATE:\n", "  NEW:\n    formerly: RATE\n")

    def totals(host):
        renamed = host.plant.meters["NEW"].totals.total(lambda totals: totals.mass)
        return renamed.number or 0, host.plant.balances["BOTH"].mass_total.number or 0

    a, b = pair
    await a.counts()
    await a.raise_total(5000)
    edit(a)
    await b.has_problem("files differ in")
    _, balance = totals(a)
    await a.member.switch("me")
    await b.counts()
    edit(b)
    await until(lambda: totals(b)[0] > 5000)
    await until(lambda: totals(b)[1] > balance)
    # Neither counts the 5000 kg twice.
    assert max(totals(b)) < 9000
    await whole(a, b)
