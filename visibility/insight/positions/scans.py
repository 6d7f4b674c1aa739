"""The orders in which a watch looks for changes that no stored object announces.

Each yields keys, or None after a step that found none. The cache may change between steps.
"""

import heapq
import itertools
from collections.abc import Callable, Collection, Iterator

from visibility.cache.queues.backlog import Group
from visibility.cache.queues.ranking import Rank
from visibility.insight.insight import Insight
from visibility.insight.positions.reason_counts import reason_groups
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.scheduler.verdict import Reason

# Up to this many watched objects are gone through directly, without a look at their queues.
_FEW = 128
_HEAD = 25

Scan = Iterator[Key | None]


class Scans:
    def __init__(
        self, insight: Insight, local_queues: Callable[[], Scan], watched: Collection[Key]
    ) -> None:
        self._insight = insight
        self._cache = insight.cache
        self._local_queues = local_queues
        self._watched = watched
        self._reasons: dict[Group, str] = {}
        self._unscheduled: set[Key] = set()
        """Admitted, with pods that have no node, or had none when it was last sent."""

    def is_unscheduled(self, key: Key) -> bool:
        return key in self._unscheduled

    def note_sent(self, workload: Workload, reason: str) -> None:
        """Records a reason that was sent: a group's may change and change back between scans."""
        if reason in (Reason.UNSCHEDULABLE, Reason.SCALE_UP):
            self._unscheduled.add(workload.key)
        else:
            self._unscheduled.discard(workload.key)
        lq_backlog = self._cache.snapshot.backlog.lq_backlogs.get(workload.local_queue)
        group = lq_backlog.group(workload) if lq_backlog else None
        if group is None or self._reasons.get(group, reason) == reason:
            return
        if group.ranks[0] != self._cache.snapshot.ranking.rank(workload):
            del self._reasons[group]

    def reasons(self) -> Scan:
        """Yields those whose reason may have changed: all of a shape only if the shape's has."""
        unscheduled = self._unscheduled | self._cache.snapshot.assumed_pods.refused()
        self._unscheduled = {key for key in unscheduled if key in self._watched}
        if len(self._watched) <= _FEW:
            yield from list(self._watched)
            return
        yield from list(self._unscheduled)
        gone = set(self._reasons)
        for local_queue in self._local_queues():
            if local_queue is None:
                yield None
                continue
            for first, _, group in reason_groups(self._insight, local_queue):
                if group is None:
                    yield first.key
                    continue
                gone.discard(group)
                if self._reasons.get(group) != (reason := self._insight.why(first).reason):
                    self._reasons[group] = reason
                    for member in map(self._cache.order.find, list(group.ranks)):
                        yield member.key if member else None
                yield None
        for group in gone:
            self._reasons.pop(group, None)

    def head(self) -> Scan:
        for count, key in self._counted():
            if count > _HEAD:
                return
            yield key

    def tail(self) -> Scan:
        return (key if count > _HEAD else None for count, key in self._counted())

    def _counted(self) -> Iterator[tuple[int, Key | None]]:
        count = 0
        for key in self._by_position():
            count += key is not None and key in self._watched
            yield count, key

    def _by_position(self) -> Scan:
        if len(self._watched) <= _FEW:
            yield from sorted(self._watched, key=self._place)
            return
        local_queues = []
        fronts: list[tuple[int, Rank, Key, Key]] = []
        for found in self._local_queues():
            if found:
                local_queues.append(found)
                self._push(fronts, found, b"")
            yield None
        while fronts:
            _, rank, local_queue, key = heapq.heappop(fronts)
            yield key
            self._push(fronts, local_queue, rank)
        for namespace, name in local_queues:
            not_admissible = list(self._insight.position_index.not_admissible[namespace, name])
            yield from zip(itertools.repeat(namespace), not_admissible)
            yield None
        # Whether they run on borrowed quota changes with what others do.
        yield from list(self._cache.snapshot.reservations.holders)

    def _push(self, fronts: list[tuple[int, Rank, Key, Key]], queue: Key, after: Rank) -> None:
        if not (lq_order := self._cache.order.lq_orders.get(queue)):
            return
        rank = next(lq_order.ranks.islice(lq_order.ranks.bisect_right(after)), None)
        if rank and (workload := self._cache.order.find(rank)):
            heapq.heappush(fronts, (self._place(workload.key)[0], rank, queue, workload.key))

    def _place(self, key: Key) -> tuple[int, Key]:
        workload = self._cache.store.workloads.find(key)
        placed = self._cache.order.place(workload) if workload else None
        return (placed[1] if placed else len(self._cache.store.workloads), key)
