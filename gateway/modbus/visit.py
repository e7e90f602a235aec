"""One visit to a device: the outcomes of its reads go in, and a Poll comes out."""

import logging

from gateway.core.field import Poll, Sample
from gateway.core.log_limit import StateLog
from gateway.core.values import Instant, Value
from gateway.modbus import wording
from gateway.modbus.exchange import Outcome
from gateway.modbus.faults import BusFault
from gateway.modbus.framing import Framing
from gateway.modbus.plan import Block, Piece, plan_device
from gateway.modbus.replies import (
    EXCEPTION_BIT,
    UNIT_IS_SILENT,
    BlockReader,
    explain_refusal,
    refusal,
)
from gateway.modbus.scattered import ScatteredPoint
from gateway.modbus.schedule import ResponseHistory
from gateway.modbus.specs import BusSpec, DeviceSpec
from gateway.modbus.status import StatusCheck, Verdict

log = logging.getLogger(__name__)

_TEARS_TO_REPORT = 3


class PolledDevice(ResponseHistory):
    __slots__ = (
        "_last_error", "_log", "_only_reader", "connection", "first_request", "has_failed", "label",
        "last_verdicts", "name", "reads", "retired", "scattered", "spec",
    )  # fmt: skip

    def __init__(self, spec: DeviceSpec, bus: BusSpec, framing: Framing) -> None:
        super().__init__()
        self.spec, self.name = spec, spec.name
        self.connection = bus.connection
        self.retired = False
        self.label = f"{spec.name} (unit {spec.unit_id} on bus {bus.name})"
        self.reads = tuple(
            (framing.request(spec.unit_id, block), BlockReader(spec.name, block))
            for block in plan_device(spec, bus.connection)
        )
        self.first_request, first_reader = self.reads[0]
        self._only_reader = None if self.reads[1:] or spec.status else first_reader
        pieces = (reader.block.piece for _, reader in self.reads)
        self.scattered = {p.point.name: ScatteredPoint(p.point) for p in pieces if p} or None
        self.last_verdicts: list[Verdict] = []
        """Of its status words. It stays empty if the device takes only one request."""
        self.has_failed = False
        """Until it has, a poll with no error need not be given to `log_change`."""
        self._last_error = ""
        self._log: StateLog | None = None
        """Made at the first error, because most devices never need one."""

    def poll_of_one_read(self, outcome: Outcome) -> Poll | None:
        """Most devices give all their points in one reply. None if it takes a `Visit`."""
        if (reader := self._only_reader) and type(outcome) is tuple:
            pdu, at, seconds = outcome
            if pdu[0] < EXCEPTION_BIT:
                return Poll(self.name, at, reader.samples(pdu, at), seconds)
        return None

    def log_change(self, poll: Poll) -> None:
        """Log an error only when it comes twice in a row, or a noisy line would fill the log."""
        error, now = poll.error, poll.at.monotonic
        if error and error == self._last_error:
            self._log = self._log or StateLog(log, "")
            self._log.note(self.label, error, logging.WARNING, error, now)
        elif self._log and not error:
            text = f"{self.label} answers normally again"
            self._log.note(self.label, "", logging.INFO, text, now)
        elif self._log:
            self._log.catch_up(self.label, now)
        self._last_error, self.has_failed = error, bool(error or self._log)


class Visit:
    """Stops at the first read with no reply, so that a silent unit costs only one timeout."""

    __slots__ = (
        "_error", "_reader", "_samples", "_slowest", "_status", "_turn", "device", "is_complete",
        "request",
    )  # fmt: skip

    def __init__(self, device: PolledDevice) -> None:
        self.device = device
        self.request, self._reader = device.reads[0]
        """The read that is due."""
        self.is_complete = True
        """False once a read has brought nothing, not even a reason to be Bad."""
        self._turn = 0
        self._samples: list[Sample] = []
        words = device.spec.status
        self._status = StatusCheck(words, device.last_verdicts) if words else None
        self._slowest = 0.0
        self._error = ""

    def take(self, outcome: Outcome) -> Poll | None:
        """Take the outcome of `request`. Return None if another read is due."""
        device, reader = self.device, self._reader
        if not isinstance(outcome, tuple):
            cause = wording.of_a_read(outcome, reader.block, device.connection)
            return self._give_up(cause, gateway_was_late=outcome is BusFault.GATEWAY_LATE)
        pdu, at, seconds = outcome
        if not pdu[0] & EXCEPTION_BIT:
            self._samples += reader.samples(pdu, at)
            if self._status and reader.block.status:
                self._status.take(reader.block.status, reader.verdicts(pdu))
            elif device.scattered and reader.block.piece:
                self._take_piece(reader.block.piece, pdu[2:], at)
        elif pdu[1] in UNIT_IS_SILENT:
            return self._give_up(explain_refusal(pdu[1], reader.block))
        else:
            self._take_refusal(pdu[1], reader.block, at)
        if seconds < self._slowest:
            seconds = self._slowest
        if self._turn + 1 < len(device.reads):
            self._turn, self._slowest = self._turn + 1, seconds
            self.request, self._reader = device.reads[self._turn]
            return None
        return Poll(device.name, at, self._judged(), seconds, self._error)

    def _judged(self) -> list[Sample]:
        if not self._status:
            return self._samples
        if len(self.device.reads) > 1:
            self.device.last_verdicts = self._status.last_verdicts
        return self._status.judged(self._samples)

    def _take_refusal(self, code: int, block: Block, at: Instant) -> None:
        detail = f"{self.device.label} {explain_refusal(code, block)}"
        self._error = self._error or detail
        if block.piece:
            self._take_piece(block.piece, None, at)
        if not (reason := refusal(code).reason):
            self.is_complete = False
            return
        points = (block.piece.point,) if block.piece else block.points
        self._samples += [Sample(p.name, Value(None, at, reason, detail)) for p in points]
        if self._status:
            unknown = f"The status is unknown. {detail}"
            self._status.take(block.status, [Verdict(s, reason, unknown) for s in block.status])

    def _take_piece(self, piece: Piece, data: bytes | None, at: Instant) -> None:
        assert self.device.scattered
        point = self.device.scattered[piece.point.name]
        if sample := point.take(piece, data, at):
            self._samples.append(sample)
        elif piece.is_last and point.tears_in_a_row:
            self.is_complete = False
            if point.tears_in_a_row >= _TEARS_TO_REPORT:
                self._error = self._error or f"{self.device.label} {wording.torn(piece.point.name)}"

    def _give_up(self, cause: str, *, gateway_was_late: bool = False) -> Poll:
        self.is_complete = False
        partly = f", when asked for {self.request.block}," if self._turn else ""
        error = f"{self.device.label}{partly} {cause}"
        return Poll(self.device.name, Instant.now(), self._judged(), None, error, gateway_was_late)
