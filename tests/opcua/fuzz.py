"""Sends seeded random requests for every service, and stops at the first fault.

python -m tests.opcua.fuzz --minutes 20 --seed 1
"""

import argparse
import asyncio
import gc
import logging
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from functools import lru_cache
from ipaddress import ip_network
from pathlib import Path
from unittest.mock import patch

import psutil
from asyncua import ua

from gateway.opcua import limits
from gateway.opcua.access import users
from tests.opcua.fuzz_requests import Requests
from tests.support.opcua import Rig, Subscription, cut, new_client, trust
from tests.support.raw_client import decoded, post_through, status_of
from tests.support.sites import PLANT, edited
from tests.support.waiting import until

ANA = "ana", "a password"
SITES = (
    PLANT,
    PLANT + "    pressure: 16 barg\n    publish: {mass_flow: t/h}\n",
    edited(PLANT, ("FQ-101", "FQ-2")),
)
# Those of the standard, also where the server does not have them.
SERVICES = [
    name.removesuffix("Request")
    for name in dir(ua)
    if name.endswith("Request")
    and hasattr(getattr(ua, name), "TypeId")
    and hasattr(ua, name.replace("Request", "Response"))
    and "SecureChannel" not in name
]
_CACHED_FUNCTION = type(lru_cache(print))
_WEIGHTS = {
    "CloseSession": 0.2,
    "CreateMonitoredItems": 8,
    "Publish": 4,
    "Call": 4,
    "HistoryRead": 4,
}


class _Faults(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.found = []

    def emit(self, record):
        self.found.append(self.format(record))


class Fuzzer:
    def __init__(self, rig, seed, faults):
        self._rig, self._faults = rig, faults
        self._chance = random.Random(seed)
        self.served = {*rig.server._services._names.values()}
        self._weights = [_WEIGHTS.get(name, 2 if name in self.served else 0.2) for name in SERVICES]
        self.answers = Counter()
        """By service and status."""

    async def round(self, requests=400):
        """Three clients come, two as one operator and one without security, and all leave."""
        chance = self._chance
        logins = ANA, ANA, None
        visitors = [await self._come(login) for login in logins]
        for _ in range(requests):
            place = chance.randrange(len(visitors))
            client, maker = visitors[place]
            [service] = chance.choices(SERVICES, self._weights)
            if chance.random() < (0.7 if service == "TransferSubscriptions" else 0.03):
                maker = chance.choice(visitors)[1]
            await self._ask(client, service, maker)
            if service == "CloseSession":
                cut(client)
                visitors[place] = await self._come(logins[place])
            self._stir()
        await self._leave([client for client, _ in visitors])

    async def _come(self, login):
        """With a subscription, and all that it takes to be let in again."""
        rig = self._rig
        client = rig.new_client(login=login) if login else new_client(rig.url)
        await client.connect()
        subscription = await Subscription.create(client)
        await subscription.monitor(
            *(f"FQ-101.{tag}" for tag in ("MassFlow", "Health", "ReasonText"))
        )
        maker = Requests(self._chance)
        maker.learned["SubscriptionId"] = [subscription.id]
        if login:
            policy = client.security_policy
            signed = policy.peer_certificate + client._server_nonce
            maker.learned["Signature"] = [policy.asymmetric_cryptography.signature(signed)]
            maker.learned["ClientCertificate"] = [policy.host_certificate]
        return client, maker

    async def _ask(self, client, service, maker):
        body = maker.parameters(service)
        handle, hint = self._chance.randrange(5), self._chance.choice([0, 0, 1, 10_000])
        answer = post_through(client, service, body, RequestHandle=handle, TimeoutHint=hint)

        def check(done):
            if not (done.cancelled() or done.exception()):
                self._check(service, body, bytes(done.result()), maker)

        if service == "Publish":
            answer.add_done_callback(check)
        else:
            await asyncio.wait_for(answer, 60)
            check(answer)
        assert not self._faults.found, f"After {service} {body.hex()}: {self._faults.found[0]}"

    def _check(self, service, body, answer, maker):
        status = status_of(answer)
        self.answers[service, status] += 1
        assert status != "BadInternalError", f"{service} {body.hex()}: {self._faults.found}"
        if status == "Good":
            result = decoded(service, answer)
            parts = getattr(result, "Results", None) or ()
            for name, known in maker.learned.items():
                known += filter(None, (getattr(part, name, None) for part in (result, *parts)))
                del known[:-3]

    def _stir(self):
        rig, chance = self._rig, self._chance
        if chance.random() < 0.002:
            rig.reload(chance.choices(SITES, (8, 4, 1))[0])
        chance.choice(
            [rig.fail_flow, lambda: rig.flow(chance.random() * 60), lambda: rig.temperature(20)]
        )()

    async def _leave(self, clients):
        rig = self._rig
        for client in clients:
            cut(client)
        await until(lambda: not rig.server._connections)
        sessions = rig.server._services.sessions
        while sessions.make_room(trusted=True):
            pass
        await until(lambda: not rig.server._services.feeds._feeds)
        assert (rig.server._services.feeds.items_in_use, self._faults.found) == (0, [])
        rig.operations.calls.clear()


async def _record_some_history(folder):
    """Beforehand: a history that grew would make the answers grow, and hide a leak."""
    rig = Rig(folder)
    rig.state_dir.mkdir(exist_ok=True)
    async with rig.history:
        for flow in range(300):
            rig.temperature(20)
            rig.flow(flow % 50)
        rig.fail_flow()


@asynccontextmanager
async def fuzzing(folder, seed):
    await _record_some_history(folder)
    rig, faults = Rig(folder, secure=True, open_to=(ip_network("127.0.0.1"),)), _Faults()
    with (
        patch.object(logging.root, "handlers", [faults]),
        patch.object(users, "_COST", (2**4, 8, 1)),
        patch.object(limits, "FAILED_LOGIN_PAUSE", 0),
        patch.object(limits, "BROWSE_PATTERNS", 10),
    ):
        async with rig.serving():
            trust(rig.state_dir)
            rig.users.add(*ANA)
            yield Fuzzer(rig, seed, faults)


def memory_blocks():
    """Without those in caches that have a limit. They fill slowly, and would hide a leak."""
    for each in gc.get_objects():
        if type(each) is _CACHED_FUNCTION and each.cache_info().maxsize:
            each.cache_clear()
    gc.collect()
    return sys.getallocatedblocks()


async def main(minutes, seed):
    with tempfile.TemporaryDirectory() as folder:
        async with fuzzing(Path(folder), seed) as fuzzer:
            for minute in range(1, minutes + 1):
                end = time.monotonic() + 60
                while time.monotonic() < end:
                    await fuzzer.round()
                blocks, resident = memory_blocks(), psutil.Process().memory_info().rss / 2**20
                done = f"{minute} min: {fuzzer.answers.total():,} answers"
                print(f"{done}, {blocks:,} blocks, {resident:.1f} MiB", flush=True)
    for service in SERVICES:
        print(
            service, {status: n for (name, status), n in fuzzer.answers.items() if name == service}
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    asyncio.run(main(**vars(parser.parse_args())))
