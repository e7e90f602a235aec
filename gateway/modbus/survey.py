"""Reads that help a person to find a unit, a register and its format."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import replace

from gateway.core.errors import RunError
from gateway.core.field import Bus, Poll
from gateway.modbus import wording
from gateway.modbus.address import LAST_WIRE_ADDRESS, Address
from gateway.modbus.exchange import Outcome
from gateway.modbus.faults import BusFault, LinkDown
from gateway.modbus.framing import Request
from gateway.modbus.link import Link
from gateway.modbus.matching import Reading
from gateway.modbus.plan import Block, with_marker
from gateway.modbus.replies import (
    EXCEPTION_BIT,
    UNIT_IS_SILENT,
    explain_refusal,
    refusal,
)
from gateway.modbus.specs import BusSpec, DeviceSpec
from gateway.modbus.ticker import Ticker
from gateway.modbus.visit import PolledDevice, Visit


class NoReply(Exception):
    """No reply that can be trusted. The message is put after a unit's name."""

    def __init__(self, message: str, fault: BusFault | None = None) -> None:
        super().__init__(message)
        self.fault = fault


class Survey:
    def __init__(self, bus: BusSpec) -> None:
        self._bus = bus
        self._response_time = 0.0
        self._register_bits = 16
        self._outcome: asyncio.Future[Outcome] | None = None
        status = Bus(bus.name, str(bus.connection), bus.poll_every, ())
        self._link = Link(
            bus, status, Ticker(), finish=self._finish, broke=self._broke, count=lambda _: None
        )

    def close(self) -> None:
        self._link.close()

    async def units(self, unit_ids: Iterable[int], address: Address) -> AsyncIterator[int]:
        """Yield the ids that answer. A Modbus exception counts as an answer."""
        block = Block(address, 1)
        for unit_id in unit_ids:
            with suppress(NoReply):
                await self._ask(unit_id, with_marker(block, [block]))
                yield unit_id

    async def poll(self, device: DeviceSpec) -> Poll:
        """As the gateway would."""
        exchange = self._link.exchange
        exchange.spec = self._bus
        visit = Visit(PolledDevice(device, self._bus, exchange.framing))
        while not (poll := visit.take(await self._exchange(visit.request))):
            pass
        return poll

    async def around(self, unit_id: int, centre: Address, reach: int) -> list[Reading]:
        """Read `centre` and its neighbours. Raise RunError if `centre` gets no reply."""
        self._link.exchange.spec = self._bus
        try:
            readings = [await self._in_either_size(unit_id, centre)]
        except NoReply as silence:
            raise RunError(f"Unit {unit_id} {silence}") from None
        # Shorten the timeout: some devices do not answer for a register that they lack.
        brief = max(self._bus.timeout / 5, 3 * self._response_time)
        self._link.exchange.spec = replace(self._bus, timeout=brief)
        wires = range(max(0, centre.wire - reach), min(centre.wire + reach, LAST_WIRE_ADDRESS) + 1)
        for address in (Address(centre.table, wire) for wire in wires if wire != centre.wire):
            try:
                readings.append(await self._longest_at(unit_id, address))
            except NoReply:
                readings.append(Reading(address, b"", "no answer"))
        return sorted(readings)

    async def _in_either_size(self, unit_id: int, address: Address) -> Reading:
        """A reply of the wrong length may mean that the registers hold 32 bits, or 16 again."""
        try:
            return await self._longest_at(unit_id, address)
        except NoReply as silence:
            if silence.fault is not BusFault.WRONG_LENGTH:
                raise
        self._register_bits = 32 if self._register_bits == 16 else 16
        return await self._longest_at(unit_id, address)

    async def _longest_at(self, unit_id: int, address: Address) -> Reading:
        """Read up to 8 bytes: as many as the device gives.

        Devices refuse, or ignore, a read that splits a value or runs past their last register.
        """
        if address.table.holds_bits:
            return await self._read(unit_id, address, 1)
        try:
            pair = await self._read(unit_id, address, 2)
        except NoReply as silence:
            try:
                return await self._read(unit_id, address, 1)
            except NoReply:
                if silence.fault is BusFault.WRONG_LENGTH:
                    raise silence from None
                raise
        for count in (4, 3) if self._register_bits == 16 else ():
            with suppress(NoReply):
                if (longer := await self._read(unit_id, address, count)).data:
                    return longer
        try:
            return pair if pair.data else await self._read(unit_id, address, 1)
        except NoReply as silence:
            if silence.fault is BusFault.WRONG_LENGTH:
                raise
            return pair

    async def _read(self, unit_id: int, address: Address, count: int) -> Reading:
        block = Block(
            address,
            min(count, LAST_WIRE_ADDRESS + 1 - address.wire),
            register_bits=self._register_bits,
        )
        block = replace(with_marker(block, [block]), only=False)
        try:
            pdu = await self._ask(unit_id, block)
        except NoReply as silence:
            if silence.fault is BusFault.WRONG_LENGTH:
                raise
            pdu = await self._ask(unit_id, block)
        if pdu[0] & EXCEPTION_BIT:
            return Reading(address, b"", f"exception {pdu[1]} ({refusal(pdu[1]).name})")
        return Reading(address, pdu[2:], register_bits=self._register_bits)

    async def _exchange(self, request: Request) -> Outcome:
        self._outcome = asyncio.get_running_loop().create_future()
        self._link.read(request, self._link.exchange.spec.timeout)
        try:
            return await self._outcome
        except LinkDown as down:
            raise RunError(str(down)) from None

    async def _ask(self, unit_id: int, block: Block) -> bytes:
        outcome = await self._exchange(self._link.exchange.framing.request(unit_id, block))
        if isinstance(outcome, BusFault):
            raise NoReply(wording.of_a_read(outcome, block, self._bus.connection), outcome)
        pdu, _, self._response_time = outcome
        if pdu[0] & EXCEPTION_BIT and pdu[1] in UNIT_IS_SILENT:
            raise NoReply(explain_refusal(pdu[1], block))
        return pdu

    def _finish(self, outcome: Outcome) -> None:
        if self._outcome and not self._outcome.done():
            self._outcome.set_result(outcome)

    def _broke(self, error: Exception) -> None:
        if self._outcome and not self._outcome.done():
            self._outcome.set_exception(error)
