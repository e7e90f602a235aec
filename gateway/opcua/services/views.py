"""Browse, BrowseNext and the registering of nodes (Part 4, View Service Set)."""

from asyncua import ua
from asyncua.ua.ua_binary import Primitives, nodeid_to_binary

from gateway.common.budget import Steps
from gateway.opcua import limits
from gateway.opcua.nodes.node import Key
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.services.references import References, Wanted
from gateway.opcua.services.request import (
    GOOD,
    NO_DIAGNOSTICS,
    array,
    check_count,
    each,
    encoded,
)
from gateway.opcua.services.runs import Run, each_run
from gateway.opcua.services.session import Browsing, Session

_LAST_PAGE = GOOD + Primitives.ByteString.pack(None)


class Views:
    def __init__(self, space: AddressSpace) -> None:
        self._space = space
        self._references = References(space)

    def browse(self, session: Session, asked: ua.BrowseParameters) -> Steps[bytes]:
        if not asked.View.ViewId.is_null():
            raise ua.uaerrors.BadViewIdUnknown
        most, request = limits.REFERENCES_PER_PAGE, object()
        page_size = min(asked.RequestedMaxReferencesPerNode or most, most)

        def first_page(key: Key | None, wanted: Wanted) -> Steps[bytes]:
            try:
                yield from self._references.learn(self._space.get(key), wanted)
                references = self._references.one_by_one(self._space.get(key), wanted)
                return (yield from _page(session, Browsing(references, page_size), request))
            except ua.UaStatusCodeError as error:
                return _failed(error)

        def browse_run(run: Run) -> Steps[list[bytes]]:
            try:
                wanted = Wanted.of(run.first)
            except ua.UaStatusCodeError as error:
                return [_failed(error)] * len(run.keys)
            results = []
            for key in run.keys:
                references = self._references.at_once(key, wanted)
                if references is None or len(references) > page_size:
                    results.append((yield from first_page(key, wanted)))
                    yield
                else:
                    results.append(_LAST_PAGE + array(references))
            return results

        return each_run(asked.NodesToBrowse, browse_run)

    def browse_next(self, session: Session, asked: ua.BrowseNextParameters) -> Steps[bytes]:
        request = object()

        def next_page(point: bytes) -> Steps[bytes] | ua.BrowseResult:
            rest = session.continuations.take(point)
            if asked.ReleaseContinuationPoints:
                return ua.BrowseResult()
            return _page(session, rest, request)

        return each(asked.ContinuationPoints, next_page, ua.BrowseResult)

    def register(self, _: Session, asked: ua.RegisterNodesParameters) -> Steps[bytes]:
        """The standard lets a server give the same ids back."""
        results = yield from each(asked.NodesToRegister, nodeid_to_binary)
        return results.removesuffix(NO_DIAGNOSTICS)

    def unregister(self, _: Session, asked: ua.UnregisterNodesParameters) -> bytes:
        check_count(asked.NodesToUnregister)
        return b""


def _failed(error: ua.UaStatusCodeError) -> bytes:
    return encoded(ua.BrowseResult(ua.StatusCode(error.code)))


def _page(session: Session, browsing: Browsing, request: object) -> Steps[bytes]:
    """It reads one reference ahead, so that the last page has no continuation point."""
    references, page_size, ahead = browsing
    page, point = [ahead] if ahead else [], None
    for reference in references:
        if reference and len(page) == page_size:
            point = session.continuations.keep(Browsing(references, page_size, reference), request)
            break
        if reference:
            page.append(reference)
        yield
    continuation: bytes = Primitives.ByteString.pack(point)
    return GOOD + continuation + array(page)
