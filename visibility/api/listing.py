"""One view of both queue kinds, and paging through it."""

import asyncio
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from apiservice import Request, StatusError
from visibility.model.selectors import Selector, matches
from visibility.model.workload import Workload
from visibility.snapshot import excerpts
from visibility.snapshot.order import Placed
from visibility.snapshot.snapshot import Snapshot

_SCAN_SLICE = 5000
_LONG_PAGE = 5000


class Cursor(msgspec.Struct, array_like=True, frozen=True):
    """A place in the order, not a number, so it stays put while others come and go."""

    queue: tuple[str, str]
    local_queue: tuple[str, str]
    usage: float
    """Used only if that LocalQueue is gone; otherwise the place moves with it."""
    rank: bytes


class Page(NamedTuple):
    items: Iterable[Placed]
    """To be read once. Later changes to the snapshot do not affect it."""
    next: Cursor | None = None


class Listing:
    """The pending Workloads of the queue that a request names, until the snapshot next changes."""

    __slots__ = ("_key", "_line", "_order", "_snapshot", "cluster_queue", "total")

    def __init__(self, snapshot: Snapshot, request: Request, group: str) -> None:
        self._snapshot = snapshot
        self._key = (request.namespace, request.name)
        self._line = None
        if not request.namespace:
            self.cluster_queue = request.name
            self._order = snapshot.order.queues.get(request.name)
            if self._order is None:
                raise StatusError.not_found(group, "clusterqueue", request.name)
            self.total = len(self._order)
            return
        local = snapshot.local_queues.find(self._key)
        if local is None or local.stopped:
            raise StatusError.not_found(group, "localqueue", request.name)
        self.cluster_queue = local.cluster_queue
        self._line = snapshot.order.lines.get(self._key)
        self._order = None if self._line is None else self._line.queue
        self.total = 0 if self._line is None or self._order is None else len(self._line)

    def walk(self, offset: int) -> Iterator[Placed]:
        if self._order is None:
            return iter(())
        if self._line is None:
            return self._order.walk(offset)
        return self._order.walk_line(self._line, offset)

    def page(self, offset: int, limit: int) -> Page:
        count = min(limit, self.total - offset)
        if count <= 0 or self._order is None:
            return Page(())
        items: Iterable[Placed]
        if count <= _LONG_PAGE:
            items = walked = list(itertools.islice(self.walk(offset), count))
            last = walked[-1][0]
        else:
            order = self._snapshot.order
            workloads, items = (
                excerpts.of_queue(order, self._order, offset, count)
                if self._line is None
                else excerpts.of_line(order, self._order, self._line, offset, count)
            )
            last = workloads[-1]
        return Page(items, self.cursor_at(last) if offset + count < self.total else None)

    def cursor_at(self, workload: Workload) -> Cursor:
        # A namespaced reader has no need of the figure, and the token is theirs to read.
        usage = self._snapshot.order.lines[workload.local_queue].usage if self._line is None else 0
        return Cursor(self._key, workload.local_queue, usage, self._snapshot.ranking.rank(workload))

    def offset_after(self, cursor: Cursor) -> int:
        if cursor.queue != self._key:
            raise StatusError.bad_request("continue is a token of another queue")
        if self._order is None:
            return 0
        if self._line is not None:
            return self._line.ranks.bisect_right(cursor.rank)
        line = self._snapshot.order.lines.get(cursor.local_queue)
        still_here = line is not None and line.queue is self._order
        usage = line.usage if line is not None and still_here else cursor.usage
        return self._order.count_through(usage, cursor.rank)


async def select(
    snapshot: Snapshot,
    request: Request,
    group: str,
    selector: Selector,
    after: Cursor | None,
    offset: int,
    limit: int,
) -> Page:
    """The one read that scans. It does so in slices, between which the queue may move."""
    found: dict[str, Placed] = {}
    # A selector of many terms costs more for each Workload, so its slices are shorter.
    step = _SCAN_SLICE // sum(1 + len(requirement.values) // 16 for requirement in selector)
    while limit:
        listing = Listing(snapshot, request, group)
        scanned = listing.page(listing.offset_after(after) if after else 0, step)
        items = list(scanned.items)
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
                return Page(list(found.values()), None if last else listing.cursor_at(workload))
        if (after := scanned.next) is None:
            break
        await asyncio.sleep(0)
    return Page(list(found.values()))
