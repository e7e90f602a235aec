"""Whose totals count: those in etcd, or those in this member's folder. No I/O."""

from enum import Enum, auto
from typing import NamedTuple

from gateway.pair.board import Head, Presence

_NO_HEAD = "none"
_PROMOTE = "run `rhogate pair promote` on the member whose totals should count"


class Move(Enum):
    FOLLOW = auto()
    """Copy what etcd has, and take over when its commits stop."""
    RESUME = auto()
    """The head is this member's own, so its folder has all that etcd has, and perhaps more."""
    FILL = auto()
    """Replace what etcd has by this member's folder."""
    WAIT = auto()
    """Leave etcd as it is. The member that was active last counts meanwhile."""
    STAND_BY = auto()
    """Wait, and do not count: etcd is ahead of this folder, and the other's may be further."""

    @property
    def prefers_etcd(self) -> bool:
        """To this member's folder."""
        return self in (Move.FOLLOW, Move.STAND_BY)


class Decision(NamedTuple):
    move: Move
    why: str = ""
    doubts: str = ""
    """For `Presence.doubts`."""


def decide(
    me: Presence,
    other: Presence | None,
    head: Head | None,
    *,
    other_lives: bool,
    restored: bool,
    was_left: bool,
) -> Decision:
    """`other` is what the other member said last. `restored`: etcd shows signs of a restore.

    `was_left`: the other member was stopped while active, before this one started.
    """
    mark, voter = me.mark, other if other_lives else None
    if mark.was_active and not mark.term and (not head or head.generation < mark.generation):
        return Decision(Move.FILL, "This member's totals have been chosen.")
    if not head:
        return _vote(me, voter, _NO_HEAD, "etcd is empty")
    is_doubted = voter is not None and voter.doubts == head.lineage
    if restored or is_doubted or _is_ahead(me, head) or (other and _is_ahead(other, head)):
        return _vote(me, voter, head.lineage, "etcd has lost its latest totals")
    if _is_mine(head, me):
        return Decision(Move.RESUME)
    if not head.has_totals and head.member == me.member:
        return _vote(me, voter, head.lineage, "etcd is empty")
    if not head.has_totals:
        return Decision(
            Move.WAIT, f"Member {head.member} has begun to fill etcd. If it is lost, {_PROMOTE}."
        )
    if head.lineage != mark.lineage and me.mass > head.mass:
        if mark.generation == head.generation:
            return Decision(Move.FILL, "This member has counted further by itself.")
        if not mark.generation:
            return Decision(
                Move.WAIT,
                "This member's folder holds higher totals than the pair has. To keep them, stop "
                "the other member and run `rhogate pair promote` here. To take the pair's, stop "
                "this member and move its totals* files away.",
            )
    if was_left and not other_lives:
        return Decision(
            Move.STAND_BY,
            f"Member {head.member} was stopped while it was active, and may have counted by "
            f"itself since. Start it as a member. If it is lost for good, {_PROMOTE}.",
        )
    return Decision(Move.FOLLOW)


def _is_mine(head: Head, me: Presence) -> bool:
    mark = me.mark
    return (
        (head.lineage, head.member) == (mark.lineage, me.member)
        and mark.was_active
        and not head.released
        and (head.term == mark.term or not head.has_totals)
        # A folder that was put back from an old copy has too few saves.
        and me.save >= head.save
    )


def _is_ahead(member: Presence, head: Head) -> bool:
    mark = member.mark
    if mark.lineage != head.lineage:
        return mark.generation > head.generation
    if member.serial > head.serial:
        return True
    # An active member's own saves are ahead of etcd at every moment.
    return (mark.term, 0 if mark.was_active else member.save) > (head.term, head.save)


def _vote(me: Presence, other: Presence | None, doubted: str, trouble: str) -> Decision:
    """etcd cannot tell what clients have read. Only both folders together can."""

    def wait(why: str) -> Decision:
        return Decision(Move.WAIT, why, doubted)

    # Until it doubts too, it may have come further than it has said.
    if not other or other.doubts != doubted:
        return wait(
            f"{trouble}, and the other member may have higher totals than this one. Start it. "
            f"If it is lost for good, {_PROMOTE}."
        )
    if all(member.has_totals and not member.mark.generation for member in (me, other)):
        return wait(f"Both members come with totals of their own. To choose, {_PROMOTE}.")
    related = me.mark.lineage == other.mark.lineage != ""

    def progress(member: Presence) -> tuple[float, ...]:
        mark = member.mark
        if related:
            return mark.term, member.save, mark.was_active
        return mark.generation, member.mass, member.has_totals

    if max(sorted((me, other), key=lambda member: member.member), key=progress) is me:
        return Decision(Move.FILL, f"{trouble}, and this member has counted furthest.", doubted)
    return wait(f"{trouble}. Member {other.member} is about to fill it.")
