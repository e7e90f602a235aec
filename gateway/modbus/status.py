"""What a status register, coil or discrete input says of a device's points."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gateway.core.field import Sample
from gateway.core.reasons import Reason
from gateway.modbus.specs import ALL_BITS, ANY_NON_ZERO, StatusFlag, StatusSpec

SEE_DEVICE = "Check the device's own diagnostics, and its manual."


class Verdict(NamedTuple):
    status: StatusSpec
    reason: Reason
    detail: str


def verdicts(device: str, status: StatusSpec, code: int) -> Iterator[Verdict]:
    word = code & status.mask
    if status.good and word not in status.good:
        wanted = " or ".join(_shown(status, good) for good in sorted(status.good))
        detail = (
            f"{_named(device, status)} reads {_shown(status, word)}, and only {wanted} is good. "
            "Check the device's diagnostics, and whether its unit or another setting was changed."
        )
        yield Verdict(status, Reason.DEVICE_FAILURE, detail)
    if not word:
        return
    for reason, flags in (
        (Reason.DEVICE_FAILURE, status.bad),
        (Reason.DEVICE_WARNING, status.uncertain),
    ):
        if raised := "; ".join(_told(status, flag, code) for flag in flags if word & flag.mask):
            yield Verdict(
                status, reason, f"{_named(device, status)} reports: {raised}. {SEE_DEVICE}"
            )


def _told(status: StatusSpec, flag: StatusFlag, code: int) -> str:
    if flag.mask != ALL_BITS:
        return flag.meaning
    meaning = "a fault" if flag.meaning == ANY_NON_ZERO else flag.meaning
    return meaning if status.word.width == 1 else f"{meaning} (code {code})"


def _named(device: str, status: StatusSpec) -> str:
    address = status.word.address
    kind = "bit" if address.table.holds_bits else "register"
    return f"{device}'s status {kind} {address.reference}"


def _shown(status: StatusSpec, word: int) -> str:
    return f"0x{word:X}" if status.is_masked else str(word)


def described(status: StatusSpec) -> str:
    """For people to check."""
    rules = [f"only the bits 0x{status.mask:X} count"] if status.is_masked else []
    if status.good:
        wanted = " or ".join(_shown(status, good) for good in sorted(status.good))
        rules.append(f"Bad unless it is {wanted}")
    for quality, flags in (("Bad", status.bad), ("Uncertain", status.uncertain)):
        if flags:
            rules.append(f"{quality} on {', '.join(flag.meaning for flag in flags)}")
    names = sorted(name.rpartition(".")[2] for name in status.points)
    return f"{'; '.join(rules)}; for {', '.join(names) or 'all points'}"


class StatusCheck:
    """What one visit has learnt from a device's status words."""

    __slots__ = ("_last_verdicts", "_unread", "_verdicts")

    def __init__(self, words: tuple[StatusSpec, ...], last_verdicts: list[Verdict]) -> None:
        """The last visit's verdicts count once more, since a fault may end between two reads."""
        self._unread, self._last_verdicts = words, last_verdicts
        self._verdicts: list[Verdict] = []

    @property
    def last_verdicts(self) -> list[Verdict]:
        """For the next visit: what each status word said when it was last read."""
        return self._verdicts + [v for v in self._last_verdicts if v.status in self._unread]

    def take(self, read: tuple[StatusSpec, ...], found: list[Verdict]) -> None:
        self._verdicts += found
        is_all = len(read) == len(self._unread)
        self._unread = () if is_all else tuple(word for word in self._unread if word not in read)

    def judged(self, samples: list[Sample]) -> list[Sample]:
        """A number whose status word could not be read is left out."""
        once_more = [v for v in self._last_verdicts if v.status not in self._unread]
        for status, reason, detail in self._verdicts + once_more:
            samples = [
                replace(s, value=s.value.worsened(reason, detail)) if status.is_for(s.point) else s
                for s in samples
            ]
        for status in self._unread:
            samples = [s for s in samples if s.value.number is None or not status.is_for(s.point)]
        return samples
