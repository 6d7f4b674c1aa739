"""One view of both queue kinds, and paging through it."""

from typing import NamedTuple

import msgspec

from apiservice import Request, StatusError
from visibility.cache.queues import columns
from visibility.cache.queues.columns import PageColumns
from visibility.cache.queues.order import Positioned
from visibility.insight.reader import CacheReader
from visibility.model.kueue.workload import Workload
from visibility.model.names import GROUP
from visibility.model.selectors import Selector, matches
from visibility.pacing import Pacer

_SCAN_SLICE = 5000


class Cursor(msgspec.Struct, array_like=True, frozen=True):
    """A place in the order, not a number, so it stays put while others come and go."""

    queue: tuple[str, str]
    local_queue: tuple[str, str]
    usage: float
    """Used only if that LocalQueue is gone; otherwise the place moves with it."""
    rank: bytes


class Page(NamedTuple):
    items: PageColumns
    next: Cursor | None = None


class Listing:
    """The pending Workloads of the queue that a request names, until the cache next changes."""

    __slots__ = ("_key", "_lq_order", "_order", "_reader", "cluster_queue", "total")

    def __init__(self, reader: CacheReader, request: Request, group: str) -> None:
        self._reader = reader
        self._key = (request.namespace, request.name)
        self._lq_order = None
        if not request.namespace:
            self.cluster_queue = request.name
            self._order = reader.order.queues.get(request.name)
            if self._order is None:
                raise StatusError.not_found(group, "clusterqueue", request.name)
            self.total = len(self._order)
            return
        local = reader.local_queue(self._key)
        if local is None or local.stopped:
            raise StatusError.not_found(group, "localqueue", request.name)
        self.cluster_queue = local.cluster_queue
        self._lq_order = reader.order.lq_orders.get(self._key)
        self._order = None if self._lq_order is None else self._lq_order.queue
        self.total = 0 if self._lq_order is None or self._order is None else len(self._lq_order)

    def page_columns(self, offset: int, limit: int) -> PageColumns:
        count = min(limit, self.total - offset)
        if count <= 0 or self._order is None:
            return PageColumns()
        order = self._reader.order
        if self._lq_order is None:
            return columns.of_cluster_queue(order, self._order, offset, count)
        return columns.of_local_queue(order, self._order, self._lq_order, offset, count)

    def page(self, offset: int, limit: int) -> Page:
        items = self.page_columns(offset, limit)
        goes_on = items.workloads and offset + limit < self.total
        return Page(items, self.cursor_at(items.workloads[-1]) if goes_on else None)

    def cursor_at(self, workload: Workload) -> Cursor:
        # A namespaced reader has no need of the figure, and the token is theirs to read.
        orders = self._reader.order.lq_orders
        usage = orders[workload.local_queue].usage if self._lq_order is None else 0
        return Cursor(self._key, workload.local_queue, usage, self._reader.rank(workload))

    def offset_after(self, cursor: Cursor) -> int:
        if cursor.queue != self._key:
            raise StatusError.bad_request("continue is a token of another queue")
        if self._order is None:
            return 0
        if self._lq_order is not None:
            return self._lq_order.ranks.bisect_right(cursor.rank)
        lq_order = self._reader.order.lq_orders.get(cursor.local_queue)
        still_here = lq_order is not None and lq_order.queue is self._order
        usage = lq_order.usage if lq_order is not None and still_here else cursor.usage
        return self._order.count_through(usage, cursor.rank)


async def select(
    reader: CacheReader,
    request: Request,
    selector: Selector,
    after: Cursor | None,
    offset: int,
    limit: int,
) -> Page:
    """A page of the Workloads with some labels. It scans in slices, and the queue may move."""
    found, pacer = dict[str, Positioned](), Pacer()
    # A selector of many terms costs more for each Workload, so its slices are shorter.
    step = _SCAN_SLICE // sum(1 + len(requirement.values) // 16 for requirement in selector)
    while limit:
        listing = Listing(reader, request, GROUP)
        scanned = listing.page(listing.offset_after(after) if after else 0, step)
        items = list(scanned.items.placed)
        for placed in items:
            workload = placed[0]
            if not matches(selector, workload.labels):
                continue
            if offset:
                offset -= 1
                continue
            found.setdefault(workload.uid, placed)
            if len(found) == limit:
                last = placed is items[-1] and scanned.next is None
                cursor = None if last else listing.cursor_at(workload)
                return Page(PageColumns.of(found.values()), cursor)
        if (after := scanned.next) is None:
            break
        await pacer.yield_if_due()
    return Page(PageColumns.of(found.values()))
