"""The small keys in etcd, which both members read several times a second."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from gateway.pair.etcd import Etcd, EtcdError, Keys
from gateway.store.pair_mark import PairMark

BOARD, HEAD = "board/", "board/head"


class Entry(BaseModel):
    """A field that this version does not know is skipped, as in a rolling upgrade."""

    model_config = ConfigDict(frozen=True)

    def packed(self) -> bytes:
        return self.model_dump_json().encode()


class Bookmark(NamedTuple):
    """A place in the stream of records at which reading may begin."""

    offset: int = 0
    after_serial: int = 0


class Head(Entry):
    """Every write of the active member replaces it, and only if it is still the one last seen."""

    generation: int
    lineage: str
    term: int
    member: str
    run: str
    """Tells apart two processes with one member's name."""
    commit: int = 0
    raft_index: int = 0
    """etcd's own is at least this, unless it was restored from a snapshot."""
    released: bool = False
    """The member has handed over, so the other need not wait for silence."""
    valid_for: float = 0.0
    """For so many seconds after sending this, the member may serve Good totals."""
    monotonic: float = 0.0
    utc: float = 0.0
    """The member's two clocks, when it sent this."""
    round_trip: float = 0.0
    """Of its quickest recent write."""
    save: int = 0
    serial: int = 0
    mass: float = 0.0
    """The sum of all totals."""
    bookmarks: tuple[Bookmark, ...] = (Bookmark(),)
    records_end: int = 0
    totals_start: int = 0
    totals_end: int = 0

    @property
    def has_totals(self) -> bool:
        return self.totals_end > 0


class Presence(Entry):
    """What a member says of itself. The active one's commits show that it lives."""

    member: str
    run: str
    beat: int = 0
    version: str
    role: str
    detail: str = ""
    is_ready: bool = False
    """Whether it could take over."""
    mark: PairMark
    save: int = 0
    """How far its folder is, in the saves of the member that was active."""
    serial: int = 0
    """Of its last confirmed record."""
    mass: float = 0.0
    has_totals: bool = False
    doubts: str = ""
    """The lineage of the head that it will not go on from, since etcd has lost something."""
    application_uri: str = ""
    settings: str = ""
    access: str = ""
    """These two change when the key of that name does."""
    wants_copy: bool = False

    @property
    def is_farewell(self) -> bool:
        return not self.beat


class Board(NamedTuple):
    head: Head | None
    packed_head: bytes | None
    """As etcd has it, for the comparison."""
    members: dict[str, Presence]
    revision: int


def presence_key(member: str) -> str:
    return f"{BOARD}member/{member}"


async def read_board(etcd: Etcd) -> Board:
    values, revision = await etcd.get(Keys.under(BOARD))
    packed = values.pop(HEAD, None)
    try:
        head = Head.model_validate_json(packed) if packed else None
        members = {k.rpartition("/")[2]: Presence.model_validate_json(v) for k, v in values.items()}
    except ValidationError:
        raise EtcdError(
            "etcd holds keys under this pair's name that this rhogate cannot read. "
            "Upgrade this member, or give the pair another name."
        ) from None
    return Board(head, packed, members, revision)
