"""The soak's people: an operator who ends batches, and an engineer who edits the file."""

import asyncio
import itertools
import random
import signal
from time import time

import yaml

from gateway.common.files import ORDINARY, save
from gateway.opcua.access.files import Folders
from gateway.opcua.access.users import Users
from tests.benchmarks.soak.readers import browser
from tests.benchmarks.soak.site import name_of
from tests.benchmarks.soak.truth import METERS
from tests.support.opcua import cut, new_client, node_id, trust

_LOGIN = "ana", "for the soak only"


class Operator:
    def __init__(self, state_dir):
        self.tickets = {}
        """Each label, by the meter and the number that `EndBatch` gave."""
        self._state_dir = state_dir
        self._labels = (f"Truck {number}" for number in itertools.count())
        trust(state_dir)
        Users(Folders.within(state_dir)).add(*_LOGIN)

    async def work_a_shift(self, judge, ports):
        """Logs in, encrypted. At the end the connection is cut, as often as not."""
        client = new_client(f"opc.tcp://127.0.0.1:{ports.opcua}", self._state_dir, login=_LOGIN)
        client.session_timeout = 30_000
        try:
            await client.connect()
            for meter in random.sample(METERS, 20):
                await asyncio.sleep(1)
                name, label = name_of(meter), next(self._labels)
                method = node_id(f"{name}.EndBatch")
                number = await client.get_node(node_id(name)).call_method(method, label)
                judge.expect("batches ended", (meter, number) not in self.tickets, name, number)
                self.tickets[meter, number] = label
            if random.random() < 0.5:
                await client.close_session()
        finally:
            cut(client)


class Engineer:
    def __init__(self, path, daemon):
        self._path, self._daemon = path, daemon
        self._site = yaml.load(path.read_text(), yaml.CSafeLoader)

    async def add_or_remove_a_meter(self, judge, ports):
        meters, description = self._site["meters"], None
        if not meters.pop("Spare", None):
            description = f"Added at {time()}"
            meters["Spare"] = meters["M4"] | {"description": description}
        text = yaml.dump(self._site, Dumper=yaml.CSafeDumper, sort_keys=False)
        save(self._path, text.encode(), ORDINARY)
        self._daemon.process.send_signal(signal.SIGHUP)
        async with browser(ports) as http:
            while True:
                await asyncio.sleep(1)
                async with http.get("/api/meter?meter=Spare", raise_for_status=False) as reply:
                    if description == ((await reply.json())["description"] if reply.ok else None):
                        break
            async with http.get("/api/status") as reply:
                problem = (await reply.json())["config_problem"]
        judge.expect("reloads", not problem, problem)
