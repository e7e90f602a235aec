"""An exchange with no socket and no clock: the test is its wire."""

import math

from gateway.common.endpoint import Endpoint
from gateway.core.values import Instant
from gateway.modbus.exchange import State
from gateway.modbus.link import exchange_for
from gateway.modbus.plan import plan_device
from gateway.modbus.specs import BusSpec, RtuOverTcp, Tcp
from gateway.sim.server import crc
from tests.modbus.rig import meter

FRAMINGS = {"tcp": Tcp, "rtu": RtuOverTcp}


def rtu(text):
    body = bytes.fromhex(text)
    return body + crc(body)


class FakeWire:
    def __init__(self, framing, devices=(), **settings):
        connection = FRAMINGS[framing](Endpoint("127.0.0.1", 502))
        self.is_tcp = framing == "tcp"
        self.exchange = exchange_for(BusSpec("line", connection, devices, **settings), self)
        blocks = plan_device(meter(), connection)
        self.flow, self.temp = (self.exchange.framing.request(1, block) for block in blocks)
        self.now, self.alarm = 100.0, math.inf
        self.sent, self.faults, self.outcomes = [], [], []
        self.connects = self.hang_ups = self._serial_number = 0

    def connect(self):
        self.connects += 1

    def send(self, frame):
        self.sent.append(frame)

    def hang_up(self):
        self.hang_ups += 1

    def wake_at(self, moment):
        self.alarm = moment

    def count(self, fault):
        self.faults.append(fault)

    def finish(self, outcome):
        self.outcomes.append(outcome)

    @property
    def asked(self):
        """The first register and the count of the last request."""
        pdu = self.sent[-1][7:] if self.is_tcp else self.sent[-1][1:]
        return int.from_bytes(pdu[1:3]), int.from_bytes(pdu[3:5])

    def ring(self, late_by=0.0):
        self.now = max(self.now, self.alarm) + late_by
        self.exchange.wake(self.now)

    def run(self):
        """Until the exchange waits for a reply, or has finished."""
        while self.exchange.state not in (State.IDLE, State.ASKING):
            if self.exchange.state is State.CONNECTING:
                self.exchange.connected(self.now)
            else:
                self.ring()

    def read(self, request, timeout=1.0):
        self.outcomes.clear()
        self.exchange.read(request, timeout, self.now)
        self.run()

    def hear(self, data, after=0.01):
        self.now += after
        self.exchange.receive(data, Instant(self.now, 0.0))

    def reply(self):
        """A sound reply to the last request, unlike any before."""
        self._serial_number += 1
        size = 2 * self.asked[1]
        body = bytes((1, 3, size)) + self._serial_number.to_bytes(size)
        if self.is_tcp:
            return self.sent[-1][:4] + len(body).to_bytes(2) + body
        return body + crc(body)

    def answer(self):
        self.hear(self.reply())
        self.run()

    def answer_all(self):
        """Return what was asked until the read ended."""
        asked = []
        while not self.outcomes:
            asked.append(self.asked)
            self.answer()
        return asked

    def settled(self):
        self.read(self.flow)
        self.answer_all()
        return self
