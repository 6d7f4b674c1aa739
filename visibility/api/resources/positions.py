"""Getting and listing `queuepositions`."""

import time
from typing import Annotated

import msgspec

from apiservice import Request, StatusError
from visibility.api.forecaster import deadline
from visibility.api.lists import queue_order
from visibility.api.lists.paging import continued, encode_token, envelope, list_limit
from visibility.api.lists.selection import Selection
from visibility.api.lists.versions import UNKNOWN, Version
from visibility.api.render import Rendered
from visibility.api.source import Source
from visibility.insight.insight import Position
from visibility.insight.positions.journal import MODULUS
from visibility.model.meta import Key
from visibility.model.names import GROUP
from visibility.pacing import Pacer

RESOURCE = "queuepositions"


class _Place(msgspec.Struct, array_like=True, frozen=True, tag="positions"):
    last: Key
    mark: Annotated[int, msgspec.Meta(ge=0)]


async def get_position(source: Source, request: Request) -> bytes:
    insight = await source.insight()
    if (workload := insight.position_index.find((request.namespace, request.name))) is None:
        raise StatusError.not_found(GROUP, RESOURCE, request.name)
    position = await source.ask(lambda: insight.position(workload, time.time()))
    names_others = await source.names_others(request)
    return _item(await _rendered(source, request, position, deadline(), names_others))


async def list_positions(source: Source, request: Request) -> bytes:
    names_others = await source.names_others(request)
    if queue_order.is_asked_for(request):
        return await _in_queue_order(source, request, names_others)
    insight, pacer = await source.insight(), Pacer()
    selection, journal = Selection(insight, request), insight.position_index.journal
    limit, place = list_limit(request), continued(request, _Place)
    if place and selection.namespace not in ("", place.last[0]):
        raise StatusError.bad_request("continue is a token of another list")
    mark, length = place.mark if place else journal.mark(selection.namespace), journal.length

    items: list[bytes] = []
    until = deadline()
    content, last, token = 0, place.last if place else ("", ""), ""
    for key in selection.candidates(last):
        await source.prepare(key)
        if workload := selection.find(key):
            if len(items) == limit:
                token = encode_token(_Place(last, mark))
                break
            position = insight.position(workload, time.time())
            rendered = await _rendered(source, request, position, until, names_others)
            last = key
            items.append(_item(rendered))
            content = (content + rendered.fingerprint) % MODULUS
        await source.yield_if_due(pacer)
    # Every page of one list has the same version.
    paged = place or token
    version = Version(mark, UNKNOWN) if paged else Version(mark, content, length == journal.length)
    metadata = {"resourceVersion": str(version), "continue": token}
    return await envelope(request, "QueuePositionList", metadata, items)


async def _in_queue_order(source: Source, request: Request, names_others: bool) -> bytes:
    keys, total = await queue_order.page_keys(source, request)
    insight, pacer, until, items = await source.insight(), Pacer(), deadline(), []
    for key in keys:
        await source.prepare(key)
        if workload := insight.position_index.find(key):
            position = insight.position(workload, time.time())
            items.append(_item(await _rendered(source, request, position, until, names_others)))
        await source.yield_if_due(pacer)
    return await envelope(request, "QueuePositionList", {}, items, total=total)


async def _rendered(
    source: Source, request: Request, position: Position, until: float, names_others: bool
) -> Rendered:
    when, end = await source.forecaster.estimate(position.workload, position.why, until), None
    if request.query.flag("detail"):
        now = time.time()
        start = when.p50 if when else now if position.phase == "Admitted" else None
        seconds = source.estimator.remaining_run(position.workload, now) if start else None
        end = None if start is None or seconds is None else max(start, now) + seconds
    return Rendered(position, when, names_others=names_others, expected_end=end)


def _item(rendered: Rendered) -> bytes:
    return rendered.at(str(Version(0, rendered.fingerprint)))
