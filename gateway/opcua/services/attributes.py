"""Read, and the refusal of every Write (Part 4, Attribute Service Set)."""

from asyncua import ua

from gateway.common.budget import Budget, Steps
from gateway.opcua.nodes.attributes import has_attribute
from gateway.opcua.nodes.node import Target, key_of
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.nodes.wire import timestamp_filter
from gateway.opcua.services.request import each, encoded
from gateway.opcua.services.runs import Run, each_run
from gateway.opcua.services.session import Session

errors = ua.uaerrors


class Attributes:
    def __init__(self, space: AddressSpace, budget: Budget) -> None:
        self._budget = budget
        self._space = space

    def read(self, session: Session, asked: ua.ReadParameters) -> Steps[bytes]:
        check_timestamps(asked.TimestampsToReturn)
        if not asked.MaxAge >= 0:
            raise errors.BadMaxAgeInvalid

        def read_run(run: Run) -> Steps[list[bytes]]:
            target, values = target_of(run.first, session), []
            is_whole_value = target == Target(target.key, ua.AttributeIds.Value)
            read_before = self._space.tags_read_before if is_whole_value else {}
            trim = timestamp_filter(asked.TimestampsToReturn, target.attribute)
            for key in run.keys:
                known = read_before.get(key)
                try:
                    read, subject, encode, _ = known or self._space.source_of(
                        Target(key, *target[1:])
                    )
                except ua.UaStatusCodeError as error:
                    values.append(encoded(ua.DataValue(StatusCode=ua.StatusCode(error.code))))
                else:
                    data = encode(read(subject)).data
                    values.append(trim(data) if trim else data)
                # Tags that were read before are so quick that a whole run of them is one step.
                if not known:
                    yield
            return values

        return self._budget.while_fresh(lambda: each_run(asked.NodesToRead, read_run))

    def write(self, _: Session, asked: ua.WriteParameters) -> Steps[bytes]:
        def refuse(wanted: ua.WriteValue) -> None:
            known = has_attribute(self._space.get(key_of(wanted.NodeId)), wanted.AttributeId)
            raise errors.BadNotWritable if known else errors.BadAttributeIdInvalid

        return each(asked.NodesToWrite, refuse)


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
