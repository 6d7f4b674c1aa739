"""`orderBy=queue`: the selected QueuePositions by place, with their total. It scans them all."""

import heapq

from apiservice import Request, StatusError
from visibility.api.lists import paging
from visibility.api.lists.selection import Selection
from visibility.api.source import Source
from visibility.insight.explain.states import State
from visibility.insight.insight import Insight
from visibility.insight.positions.index import index_key_of
from visibility.insight.positions.without_queue import KINDS, lacks_queue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.pacing import Pacer

_FILTERS = ("state", "withoutQueue")
_MOST = 1000
_SortKey = tuple[bool, int, int, Key]


def is_asked_for(request: Request) -> bool:
    order = request.query.get("orderBy")
    if order not in ("", "queue"):
        raise StatusError.bad_request("orderBy must be queue")
    if not order and any(map(request.query.get, _FILTERS)):
        raise StatusError.bad_request(f"{' and '.join(_FILTERS)} need orderBy=queue")
    if order and request.query.get("continue"):
        raise StatusError.bad_request("orderBy=queue is paged by offset, not by continue")
    return bool(order)


async def page_keys(source: Source, request: Request) -> tuple[list[Key], int]:
    """The keys of one page, and how many there are in all."""
    states, lacking = _states(request), request.query.get("withoutQueue")
    if lacking not in ("", *KINDS):
        raise StatusError.bad_request(f"withoutQueue must be {' or '.join(KINDS)}")
    insight, pacer = await source.insight(), Pacer()
    selection, name = Selection(insight, request), request.query.get("nameContains").lower()
    offset, limit = paging.window(request)
    # A heap, since one sort of a long list would hold up everything else.
    found: list[_SortKey] = []
    for key in selection.candidates():
        if states:
            await source.prepare(key)
        if (
            (workload := selection.find(key))
            and (not lacking or lacks_queue(insight, lacking, key[0], index_key_of(workload)))
            and (not states or insight.state(workload, insight.why(workload)) in states)
        ):
            heapq.heappush(found, _sort_key(insight, workload, name))
        await source.yield_if_due(pacer)
    keys, total = [], len(found)
    for place in range(min(total, offset + min(limit, _MOST))):
        key = heapq.heappop(found)[-1]
        if place >= offset:
            keys.append(key)
        await pacer.yield_if_due()
    return keys, total


def _states(request: Request) -> set[State]:
    try:
        return {State(each) for each in request.query.get("state").split(",") if each}
    except ValueError:
        raise StatusError.bad_request(f"state must be among {', '.join(State)}") from None


def _sort_key(insight: Insight, workload: Workload, name: str) -> _SortKey:
    """The very name that is sought; then those in line, those outside it, and those with quota."""
    is_other = (workload.owner or workload).name != name
    if workload.reservation:
        return is_other, 2, insight.since(workload), workload.key
    if placed := insight.reader.order.place(workload):
        return is_other, 0, placed[1], workload.key
    return is_other, 1, workload.created, workload.key
