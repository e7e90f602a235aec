"""Read, and the refusal of every Write (Part 4, Attribute Service Set)."""

from collections.abc import Callable

from asyncua import ua

from gateway.common.budget import Budget, Steps
from gateway.opcua.nodes.attributes import DIFFER_BETWEEN_OWNERS, has_attribute
from gateway.opcua.nodes.members import Member
from gateway.opcua.nodes.node import Key, Target, key_of
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.nodes.wire import timestamp_filter
from gateway.opcua.services.request import each, encoded
from gateway.opcua.services.runs import Run, each_run
from gateway.opcua.services.session import Session

errors = ua.uaerrors

_WHOLE_VALUE = Target(None, ua.AttributeIds.Value)
_Trim = Callable[[bytes], bytes] | None


class Attributes:
    def __init__(self, space: AddressSpace, budget: Budget) -> None:
        self._budget = budget
        self._space = space

    def read(self, session: Session, asked: ua.ReadParameters) -> Steps[bytes]:
        check_timestamps(asked.TimestampsToReturn)
        if not asked.MaxAge >= 0:
            raise errors.BadMaxAgeInvalid

        def read_all() -> Steps[bytes]:
            reading = _Reading(self._space, session, asked.TimestampsToReturn)
            return each_run(asked.NodesToRead, reading.read_run)

        return self._budget.while_fresh(read_all)

    def write(self, _: Session, asked: ua.WriteParameters) -> Steps[bytes]:
        def refuse(wanted: ua.WriteValue) -> None:
            known = has_attribute(self._space.get(key_of(wanted.NodeId)), wanted.AttributeId)
            raise errors.BadNotWritable if known else errors.BadAttributeIdInvalid

        return each(asked.NodesToWrite, refuse)


class _Reading:
    """One pass over a request. What is known already is so quick that it needs no step."""

    def __init__(
        self, space: AddressSpace, session: Session, timestamps: ua.TimestampsToReturn
    ) -> None:
        self._space, self._session, self._timestamps = space, session, timestamps
        self._of_members: dict[tuple[Member, Target], bytes] = {}

    def read_run(self, run: Run) -> Steps[list[bytes]]:
        target = target_of(run.first, self._session)._replace(key=None)
        trim = timestamp_filter(self._timestamps, target.attribute)
        if target == _WHOLE_VALUE:
            return self._values(run.keys, trim)
        return self._attributes(run.keys, target, trim)

    def _values(self, keys: list[Key | None], trim: _Trim) -> Steps[list[bytes]]:
        values, read_before = [], self._space.tags_read_before
        for key in keys:
            if source := read_before.get(key):
                read, subject, encode, _ = source
                data = encode(read(subject)).data
                values.append(trim(data) if trim else data)
            else:
                values.append(self._read_anew(key, _WHOLE_VALUE, trim))
                yield
        return values

    def _attributes(
        self, keys: list[Key | None], target: Target, trim: _Trim
    ) -> Steps[list[bytes]]:
        values, is_shared = [], target.attribute not in DIFFER_BETWEEN_OWNERS
        for key in keys:
            found = is_shared and isinstance(key, str) and self._space.roots.locate(key)
            member = found[1] if found and found[0].key != key else None
            if member and (value := self._of_members.get((member, target))):
                values.append(value)
                continue
            values.append(self._read_anew(key, target, trim))
            if member:
                self._of_members[member, target] = values[-1]
            yield
        return values

    def _read_anew(self, key: Key | None, target: Target, trim: _Trim) -> bytes:
        try:
            read, subject, encode, _ = self._space.source_of(Target(key, *target[1:]))
        except ua.UaStatusCodeError as error:
            return encoded(ua.DataValue(StatusCode=ua.StatusCode(error.code)))
        data = encode(read(subject)).data
        return trim(data) if trim else data


def check_timestamps(wanted: ua.TimestampsToReturn | None) -> None:
    if wanted is None:
        raise errors.BadTimestampsToReturnInvalid


def target_of(wanted: ua.ReadValueId, session: Session) -> Target:
    name = wanted.DataEncoding
    encoding = (name.NamespaceIndex, name.Name) if name.Name else None
    # Only this attribute differs between users. For the rest, all clients share one feed.
    operator = wanted.AttributeId == ua.AttributeIds.UserExecutable and session.user is not None
    index_range = wanted.IndexRange or ""
    return Target(key_of(wanted.NodeId), wanted.AttributeId, index_range, operator, encoding)
