"""What a member has seen of etcd and of the other member, by its own clock. No I/O."""

import math
from collections import deque

from gateway.core.values import Instant
from gateway.pair.board import Board, Head, Presence

# Beyond the time for which the other member may serve totals. It allows for the clocks' rates.
_MARGIN = 0.2
# After trouble in etcd, the active member needs this long to find a working node and to commit.
_GRACE = 1.3
_SLOW_ANSWER = 0.6
# An etcd that is always slow must not rule a takeover out.
_LONGEST_GRACE = 7.0
_LIVES_FOR = 7.0
# However much the commits' delays vary, clocks that seem further apart than this do differ.
_WIDEST_DOUBT = 0.25


class Sight:
    def __init__(self, other: str) -> None:
        self.board: Board | None = None
        """The last one that could be read."""
        self.is_current = False
        self._other = other
        self._head_seen_at = self._trouble_at = math.inf
        self._beat_at = -math.inf
        self._timed: Head | None = None
        self._left_head: bytes | None = None
        self._delays: deque[float] = deque(maxlen=10)
        """From the other member's monotonic clock at a commit, to this one's on seeing it."""

    @property
    def other(self) -> Presence | None:
        return self.board.members.get(self._other) if self.board else None

    @property
    def was_head_left(self) -> bool:
        """The other member was stopped while active, before this one started."""
        return bool(self.board and self._left_head and self._left_head == self.board.packed_head)

    def take(self, board: Board, asked_at: float, now: float) -> None:
        before, said_before = self.board, self.other
        if not self.is_current or now - asked_at > _SLOW_ANSWER:
            self._trouble_at = now
        if not before or before.packed_head != board.packed_head:
            self._head_seen_at = now
            # A takeover's first head has no totals of its own, so its clocks are not theirs.
            if board.head and board.head.save:
                self._time(board.head, now)
        self.board, self.is_current = board, True
        said, head = self.other, board.head
        if not before and said and head and said.is_farewell and said.run == head.run:
            self._left_head = None if head.released else board.packed_head
        if said and said_before and said.run == said_before.run and said.beat > said_before.beat:
            self._beat_at = now
        elif not (said and said == said_before):
            # It may be an old entry, as after a restore. Only the next beat shows life.
            self._beat_at = -math.inf

    def lose(self) -> None:
        self.is_current = False

    def other_lives(self, now: float) -> bool:
        return self.is_current and now - self._beat_at < _LIVES_FOR

    def is_head_silent(self, now: float) -> bool:
        """For so long that its member has stopped serving totals, and not because of etcd."""
        assert self.board
        assert self.board.head
        overdue = now - self._head_seen_at - self.board.head.valid_for - _MARGIN
        return overdue >= 0 and (now - self._trouble_at >= _GRACE or overdue >= _LONGEST_GRACE)

    def clock_ahead(self, now: Instant) -> float | None:
        """Of this host, against the one that saved the totals. None if no commit was seen come."""
        if not (head := self._timed) or not self._delays:
            return None
        sent_at = head.monotonic + min(self._delays) - head.round_trip
        ahead = now.utc - (head.utc + now.monotonic - sent_at)
        # The measurement is only as good as the delays are steady. NTP is better than that.
        doubt = min(max(self._delays) - min(self._delays) + head.round_trip, _WIDEST_DOUBT)
        return 0.0 if abs(ahead) <= doubt else ahead

    def _time(self, head: Head, now: float) -> None:
        if not self._timed or self._timed.run != head.run:
            self._delays.clear()
        # The first head after a failure may have been there for long.
        if self.is_current:
            self._delays.append(now - head.monotonic)
        self._timed = head
