"""Faults against a real pair: python -m tests.pair.campaign [--faults 300] [--seed 1]"""

import argparse
import asyncio
import logging
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from asyncua import ua

from tests.pair.etcd_cluster import FREEZE, THAW
from tests.pair.rig import Pair
from tests.support.waiting import until

_RECORDS = (
    "SELECT * FROM periods ORDER BY meter, kind, start",
    "SELECT * FROM gaps ORDER BY meter, start",
    "SELECT * FROM audit ORDER BY id",
)


class Campaign:
    """Each fault is a method that takes the active member and the standby, and mends its harm."""

    FAULTS = (
        *("kill_active", "freeze_active", "cut_off_active", "kill_active_and_leader"),
        *("kill_standby", "freeze_standby", "cut_off_standby", "empty_the_standbys_disk"),
        *("kill_leader", "freeze_leader", "cut_off_leader", "lose_quorum"),
        *("step_a_clock", "drop_replies", "drop_a_reply_and_kill", "switch", "restart_active"),
    )

    def __init__(self, pair, seed):
        self.pair, self.etcd, self.random = pair, pair.etcd, random.Random(seed)
        self.done, self.takeover_seconds = Counter(), defaultdict(list)
        self.tickets, self.needless_takeovers = [], []

    async def run(self, faults):
        await self.pair.start()
        loading = asyncio.create_task(self._load_trucks())
        try:
            for fault in faults:
                await asyncio.sleep(1 + self.random.random())
                active, standby = await self.pair.settled()
                self._fault = fault
                await getattr(self, fault)(active, standby)
                self.done[fault] += 1
                await self.etcd.healthy()
                now_active, _ = await self.pair.settled()
                if fault.endswith("_leader") and "active" not in fault and now_active is standby:
                    self.needless_takeovers.append(fault)
                assert not (fall := self.pair.first_fall()), f"after {fault}: {fall}"
                # The first are the start of the count, and the latest hold the highest totals.
                del self.pair.readings[400:-400]
                self.report_progress(fault)
        finally:
            loading.cancel()

    def report_progress(self, fault):
        pass

    async def check(self):
        """Return the seconds of flow that neither the total nor a gap explains."""
        active, standby = await self.pair.settled()
        unexplained = await self.pair.unexplained_seconds()
        takeovers = len(active.audit("took over"))
        assert abs(unexplained) <= self.pair.seconds_allowed(1 + takeovers), unexplained

        numbers = [number for number, _ in self.tickets]
        assert numbers
        assert numbers == sorted(set(numbers)), numbers
        kept = active.rows(
            "SELECT number, label FROM periods WHERE meter = 'RATE' AND kind = 'Batch' ORDER BY 1"
        )
        assert [number for number, _ in kept] == list(range(1, len(kept) + 1)), kept
        assert set(self.tickets) <= set(kept)
        await until(lambda: all(active.rows(query) == standby.rows(query) for query in _RECORDS))
        for member in self.pair.members:
            assert "Traceback" not in member.log, member.log
        return unexplained

    async def kill_active(self, active, standby):
        active.kill()
        await self._taken_over_by(standby)
        active.start()

    async def freeze_active(self, active, standby):
        active.send(FREEZE)
        await self._taken_over_by(standby)
        await self._a_while()
        active.send(THAW)

    async def cut_off_active(self, active, standby):
        active.cut(True)
        await self._taken_over_by(standby)
        await self._a_while()
        active.cut(False)

    async def kill_active_and_leader(self, active, standby):
        leader = await self.etcd.leader()
        leader.kill()
        await self.kill_active(active, standby)
        self.etcd.start(leader)

    async def kill_standby(self, _, standby):
        standby.kill()
        await self._a_while()
        standby.start()

    async def freeze_standby(self, _, standby):
        standby.send(FREEZE)
        await self._a_while()
        standby.send(THAW)

    async def cut_off_standby(self, _, standby):
        standby.cut(True)
        await self._a_while()
        standby.cut(False)

    async def empty_the_standbys_disk(self, _, standby):
        standby.kill()
        standby.lose_disk()
        standby.start()

    async def kill_leader(self, *_):
        leader = await self.etcd.leader()
        leader.kill()
        await asyncio.sleep(5)
        self.etcd.start(leader)

    async def freeze_leader(self, *_):
        leader = await self.etcd.leader()
        leader.send(FREEZE)
        await asyncio.sleep(5)
        leader.send(THAW)

    async def cut_off_leader(self, *_):
        leader = await self.etcd.leader()
        self.etcd.cut(leader, True)
        await asyncio.sleep(5)
        self.etcd.cut(leader, False)

    async def lose_quorum(self, active, _):
        lost = self.random.sample(self.etcd.nodes, 2)
        for node in lost:
            node.kill()
        await until(lambda: active.role == "unconfirmed")
        await self._a_while()
        for node in lost:
            self.etcd.start(node)

    async def step_a_clock(self, *members):
        self.random.choice(members).step_clock(self.random.choice([-3600, -40, 0, 7, 3600]))
        # So that the standby has seen commits since, which tell it how the clocks differ.
        await asyncio.sleep(2)

    async def drop_replies(self, *members):
        links = [link for member in members for link in member.links]
        for link in links:
            link.replies_to_drop = self.random.randint(0, 1)
        await asyncio.sleep(4)
        for link in links:
            link.replies_to_drop = 0

    async def drop_a_reply_and_kill(self, active, standby):
        for link in active.links:
            link.replies_to_drop = 1
        await until(lambda: not all(link.replies_to_drop for link in active.links))
        active.kill()
        for link in active.links:
            link.replies_to_drop = 0
        await self._taken_over_by(standby)
        active.start()

    async def switch(self, active, _):
        status, text = await active.command("pair", "switch")
        assert status == 0, text

    async def restart_active(self, active, _):
        await active.stop()
        active.start()

    async def _taken_over_by(self, standby):
        self.takeover_seconds[self._fault].append(await self.pair.good_from(standby))

    async def _a_while(self):
        await asyncio.sleep(self.random.uniform(0.2, 4))

    async def _load_trucks(self):
        """On either member, whatever its role."""
        for truck in range(10**6):
            member, label = self.pair.members[truck % 2], f"truck {truck}"
            with suppress(OSError, ua.UaError, AttributeError):
                async with asyncio.timeout(2):
                    self.tickets.append((await member.end_batch(label), label))
            await asyncio.sleep(0.4)


class PrintingCampaign(Campaign):
    def report_progress(self, fault):
        print(f"{time.strftime('%X')} {self.done.total()} {fault}", file=sys.stderr, flush=True)


async def main(options):
    shuffled, kinds = random.Random(options.seed), options.only or Campaign.FAULTS
    faults = [kinds[n % len(kinds)] for n in range(options.faults)]
    shuffled.shuffle(faults)
    folder = Path(tempfile.mkdtemp(prefix="rhogate-campaign-"))
    print(f"The logs are in {folder}", flush=True)
    environment = {"SMALL_LIMITS": "1"}
    if options.without_compare_and_swap:
        environment["WITHOUT_COMPARE_AND_SWAP"] = "1"
    async with Pair(folder, poll_every="1 s", cuttable=True, environment=environment) as pair:
        campaign = PrintingCampaign(pair, options.seed)
        try:
            await campaign.run(faults)
        finally:
            print(f"Takeovers from an election alone: {len(campaign.needless_takeovers)}")
            for fault, times in sorted(campaign.takeover_seconds.items()):
                print(f"{fault}: Good after {min(times):.1f} to {max(times):.1f} s ({len(times)})")
        unexplained = await campaign.check()
    print(f"{campaign.done.total()} faults, {len(campaign.tickets)} tickets: nothing fell")
    print(f"Flow that is neither counted nor in a gap: {unexplained:+.3f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=Campaign.FAULTS)
    parser.add_argument("--without-compare-and-swap", action="store_true")
    logging.disable(logging.CRITICAL)
    asyncio.run(main(parser.parse_args()))
