"""Accounts and records as they are stored.

Every field is stored by its name, and left out when it has its default. So a new field with a
default needs no migration here. A released field keeps its name, its meaning and its default.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterable
from enum import Enum
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple, get_args

from pydantic import TypeAdapter

from gateway.core.totals.account import Account, LastReading, State
from gateway.core.totals.amounts import Totals
from gateway.core.totals.counter import Mark
from gateway.core.totals.membership import Membership
from gateway.core.totals.records import AuditEntry, Record

FORMAT = 2
_PACKED_AT_ONCE = 500

_PARTS: dict[str, Any] = {"totals": Totals, "last": LastReading, "mark": Mark}
_NAMES_IN = {part: [f"{part}.{field}" for field in kind._fields] for part, kind in _PARTS.items()}
NUMBER_NAMES = "counted_to", *chain(*_NAMES_IN.values())
_RECORD_TYPES = {kind.__name__: kind for kind in get_args(Record)}
_adapter: Any = cache(TypeAdapter)
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Numbered(NamedTuple):
    """A record, with its meter and its place among all the records of the state folder."""

    serial: int
    meter: str
    record: Record


class StoredAccount(NamedTuple):
    """The numbers change every second, and the state seldom."""

    numbers: dict[str, float]
    state: str

    @classmethod
    def of(cls, account: Account) -> "StoredAccount":
        numbers = dict(zip(NUMBER_NAMES, numbers_of(account), strict=True))
        return cls(numbers, state_text(account.state))

    @classmethod
    def unpack(cls, packed: bytes) -> "StoredAccount":
        """SQLite would not notice a flipped bit. The checksum of zlib does."""
        try:
            head, _, state = zlib.decompress(packed).partition(b"\n")
        except (zlib.error, TypeError):
            raise sqlite3.DatabaseError("a meter's totals do not match their checksum") from None
        return cls(json.loads(head)["numbers"], state.decode())

    def pack(self) -> bytes:
        head = {"format": FORMAT, "numbers": {k: n for k, n in self.numbers.items() if n}}
        # Setting up zlib's usual tables would take longer than compressing so short a text.
        packer = zlib.compressobj(1, wbits=11, memLevel=4)
        return packer.compress(f"{_to_json(head)}\n{self.state}".encode()) + packer.flush()

    @property
    def mass(self) -> float:
        return self.numbers.get("totals.mass", 0.0)

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(json.loads(self.state).get("reads", ()))

    def account(self) -> Account:
        parts: dict[str, Any] = {
            part: kind(*[self.numbers.get(name) or 0.0 for name in _NAMES_IN[part]])
            for part, kind in _PARTS.items()
        }
        state = _adapter(State).validate_json(self.state)
        return Account(self.numbers.get("counted_to", 0.0), state=state, **parts)


def numbers_of(account: Account) -> tuple[float, ...]:
    """In the order of NUMBER_NAMES."""
    return account.counted_to, *account.totals, *account.last, *account.mark


def state_text(state: State) -> str:
    return _to_json(_plain(state))


def pack_records(records: Iterable[Numbered]) -> bytes:
    """Some at a time, since a first start has a record for every setting."""
    rows = ((serial, meter, type(r).__name__, _plain(r)) for serial, meter, r in records)
    packer = zlib.compressobj(1)
    packed, comma = [packer.compress(b"[")], ""
    while some := list(islice(rows, _PACKED_AT_ONCE)):
        packed.append(packer.compress(f"{comma}{_to_json(some)[1:-1]}".encode()))
        comma = ","
    return b"".join([*packed, packer.compress(b"]"), packer.flush()])


def unpack_records(packed: bytes) -> list[Numbered]:
    return [
        Numbered(serial, meter, _adapter(_RECORD_TYPES[kind]).validate_python(fields))
        for serial, meter, kind, fields in json.loads(zlib.decompress(packed))
    ]


def pack_membership(membership: Membership) -> bytes:
    return zlib.compress(_to_json(_plain(membership)).encode())


def unpack_membership(packed: bytes) -> Membership:
    try:
        membership: Membership = _adapter(Membership).validate_json(zlib.decompress(packed))
    except (zlib.error, TypeError):
        raise sqlite3.DatabaseError("a balance's members do not match their checksum") from None
    return membership


def printable(record: Record) -> Record:
    """A command line or a path may hold bytes that are no text, which SQLite would refuse."""
    if type(record) is not AuditEntry:
        return record
    texts = (text and text.encode(errors="replace").decode() for text in record[1:])
    return AuditEntry._make((record.at, *texts))


def _plain(item: Any) -> Any:
    if type(item) is Totals:
        return {name: n for name, n in zip(Totals._fields, item, strict=True) if n}
    if not isinstance(item, tuple):
        return item.value if isinstance(item, Enum) else item
    if type(item) is tuple:
        return [_plain(member) for member in item]
    return {
        name: member if type(member) is float else _plain(member)
        for (name, default), member in zip(_fields_of(type(item)), item, strict=True)
        if member != default
    }


@cache
def _fields_of(kind: Any) -> list[tuple[str, object]]:
    """Each with its default, or with something that no value equals."""
    return [(name, kind._field_defaults.get(name, ...)) for name in kind._fields]
