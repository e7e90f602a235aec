"""The benchmark's devices, as a process of their own: `python -m tests.benchmarks.field BUSES`.

Every reply differs from the one before. A flow is 10 m³/h plus a tenth of the clock's seconds,
modulo 100, so a client can tell from the value itself when the reply left the field.
The simulator is not used, because the devices of 10,000 meters must fit into half a core.
For each line on its input, it prints how many flows have been read.
"""

import asyncio
import json
import math
import resource
import struct
import sys
import time
from collections import Counter

import uvloop

REQUEST = struct.Struct(">4s2xBBHH")


class Bus(asyncio.Protocol):
    """Odd units are flowmeters, and even units are transmitters."""

    flows_read = 0

    def connection_made(self, transport):
        self.send, self.replies = transport.write, Counter()

    def data_received(self, data):
        for ids, unit, function, address, count in REQUEST.iter_unpack(data):
            registers = self.flow(address, count) if unit % 2 else self.temperature(unit, address)
            size = len(registers)
            self.send(ids + bytes((0, 3 + size, unit, function, size)) + registers)

    def flow(self, address, count):
        Bus.flows_read += 1
        now = time.time()
        if address:
            # A counter of millilitres, at about 18 m³/h.
            return struct.pack(">I", int(5000 * (now + math.sin(now) / 9)) % 2**32)
        flow = 10 + now % 100 / 10
        return struct.pack(">ff", flow, 600 + flow) if count > 2 else struct.pack(">f", flow)

    def temperature(self, unit, address):
        if address:
            return struct.pack(">f", 10 + time.time() * 1000 % 20)
        self.replies[unit] += 1
        return struct.pack(">h", 1000 + 37 * unit + self.replies[unit] % 500)


async def serve(buses):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    loop = asyncio.get_running_loop()
    servers = [await loop.create_server(Bus, "127.0.0.1", 0) for _ in range(buses)]
    print(json.dumps([server.sockets[0].getsockname()[1] for server in servers]), flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        print(Bus.flows_read, flush=True)


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
