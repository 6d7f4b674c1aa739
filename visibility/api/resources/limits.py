"""Both subresources of a ConcurrencyLimit or ClusterConcurrencyLimit."""

import msgspec
from sortedcontainers import SortedList

from apiservice import Request, StatusError
from visibility.api import render
from visibility.api.lists.pager import SortedWorkloads, page_of
from visibility.api.resources import admitted, pending
from visibility.api.resources.details import Details
from visibility.api.source import Source
from visibility.cache.queues.ranking import Rank
from visibility.insight.positions.index import reservation_key
from visibility.insight.reader import CacheReader
from visibility.model.document import Document
from visibility.model.kueue.limits import limit_kind
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.names import GROUP


class _Place(msgspec.Struct, array_like=True, frozen=True, tag="limited"):
    queue: Key
    last: Rank


async def get_pending(source: Source, request: Request) -> bytes:
    insight, reader = await source.insight(), source.reader
    limit, limits = _named(reader, request), reader.limits
    detail, details = request.query.flag("detail"), Details(source, insight)

    def waiter(rank: Rank) -> Workload | None:
        return reader.order.find(rank) if rank in limits.waiting.get(limit, ()) else None

    def item(workload: Workload) -> bytes:
        slot = next(slot for slot in limits.slots(workload) if slot.limit == limit)
        ahead = limits.waiting_for[slot].bisect_left(reader.rank(workload))
        fields: Document = {"positionInLimit": ahead}
        fields |= {"value": slot.value} if slot.value else {}
        if placed := reader.order.place(workload):
            fields |= {"positionInClusterQueue": placed[1], "positionInLocalQueue": placed[2]}
        if detail:
            fields |= details.at_once(workload)
        return b"%b,%b" % (workload.listing, render.encode(fields)[1:])

    if detail and (ranks := limits.waiting.get(limit)) and (first := waiter(ranks[0])):
        # Items cannot wait for a forecast, so this does.
        await details.of(first)
    workloads = SortedWorkloads(lambda: limits.waiting.get(limit), waiter, item)
    return await page_of(source, request, pending.KIND, _Place, workloads)


async def get_admitted(source: Source, request: Request) -> bytes:
    reader = source.read()
    # Sorted on request: there are only about as many as the limit lets run.
    holders = map(reader.workload, reader.limits.holders[_named(reader, request)])
    reservation_keys = SortedList(reservation_key(w) for w in holders if w and w.reservation)
    return await admitted.holders_page(source, request, lambda: reservation_keys)


def _named(reader: CacheReader, request: Request) -> Key:
    key = (request.namespace, request.name)
    if reader.limits.find(key) is None:
        raise StatusError.not_found(GROUP, limit_kind(key).lower(), request.name)
    return key
