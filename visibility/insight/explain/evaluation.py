"""What the admission loop would do next in one cohort tree, worked out from stored objects.

Only the leader knows which Workloads it has marked inadmissible. But at rest those are just the
ones whose verdict says so, and every replica can find each queue's head by asking again.
"""

import bisect
import heapq
import itertools
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from cachetools import FIFOCache
from msgspec.structs import replace

from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.insight.explain.causes import Cause, verdict_causes
from visibility.insight.explain.pod_changes import PodChange, pod_changes
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.scheduler.cycle import HeadOrder, head_order, is_inadmissible
from visibility.scheduler.decide import decide, request_in
from visibility.scheduler.placement.results import is_slow
from visibility.scheduler.verdict import PERMANENT, Verdict
from visibility.simulation.dry_run import DryRun, DryRunResult
from visibility.workload.obstacles import cluster_queue_inactivity

# How many different shapes are tried in search of heads: in a tree, and at least in each queue.
_DEPTH, _LEAST_DEPTH = 256, 16
_MOST_KEPT = 2048


class SharedVerdict:
    """A verdict, and what follows from it for every Workload that shares it."""

    def __init__(self, snapshot: Snapshot, queue: ClusterQueue, request: SchedulingRequest) -> None:
        self._arguments = (snapshot, queue, request)
        self.verdict: Verdict = decide(*self._arguments)

    @property
    def needs_change(self) -> bool:
        return not PERMANENT.isdisjoint((self.verdict.reason, self.verdict.quota_reason))

    @cached_property
    def causes(self) -> tuple[Cause, ...]:
        snapshot, queue, _ = self._arguments
        if self.verdict.viable:
            return ()
        return verdict_causes(snapshot, snapshot.quota.queues[queue.name], self.verdict)

    @cached_property
    def pod_changes(self) -> tuple[PodChange, ...]:
        return () if self.verdict.viable else pod_changes(*self._arguments, self.verdict)


class _Search(NamedTuple):
    head: Workload | None = None
    head_order: HeadOrder = (False, 0.0, b"")
    complete: bool = True


class CohortEvaluation:
    """The verdicts and heads of one cohort tree, for as long as `is_current`."""

    def __init__(self, snapshot: Snapshot, root: QuotaNode) -> None:
        self._snapshot = snapshot
        self._root = root
        self.queues = [snapshot.store.cluster_queues["", node.name] for node in root.queues()]
        self._depth = max(_LEAST_DEPTH, _DEPTH // len(self.queues))
        self._placing = any(map(snapshot.store.requires_placement, self.queues))
        self._as_of = self._revisions()
        self._verdicts = FIFOCache[tuple[str, SchedulingRequest], SharedVerdict](_MOST_KEPT)
        self._holders_arrivals: dict[str, list[tuple[int, int]]] = {}
        self._searches: dict[str, tuple[int, _Search]] = {}
        self._heads: list[tuple[tuple[tuple[int, int], str], str, Workload]] = []
        self._heads_as_of = -1
        self._dry_runs = FIFOCache[Hashable, DryRunResult](_MOST_KEPT)

    @property
    def is_current(self) -> bool:
        return self._as_of == self._revisions()

    def shared_verdict(self, queue: ClusterQueue, workload: Workload) -> SharedVerdict:
        key = (queue.name, self._request(queue, workload))
        try:
            return self._verdicts[key]
        except KeyError:
            shared = self._verdicts[key] = SharedVerdict(self._snapshot, queue, key[1])
            return shared

    def head(self, queue: ClusterQueue) -> Workload | None:
        """The queue's first Workload that is not inadmissible."""
        return self._search(queue).head

    def head_before(self, queue: ClusterQueue, workload: Workload) -> Workload | None:
        """The head of its queue, if that is another Workload, and keeps this one from a turn."""
        head, its_order, _ = self._search(queue)
        if head is None or head.key == workload.key:
            return None
        return head if its_order < self._head_order(queue, workload) else None

    @property
    def contested(self) -> bool:
        """Whether any queue has a head, which may keep quota from the others."""
        return bool(self._all_heads())

    @property
    def certain(self) -> bool:
        """Whether every head is known. At rest, one lies deep only if another keeps its quota."""
        return not self.contested or all(self._search(queue).complete for queue in self.queues)

    def dry_run_one_cycle(self, queue: ClusterQueue, workload: Workload) -> DryRunResult:
        """What the next cycle would do with it, as the head of its queue."""
        heads = self._all_heads()
        earlier = bisect.bisect_left(heads, (self._arrival_order(workload),))
        key = (queue.name, self._request(queue, workload), workload.priority, earlier)
        if (result := self._dry_runs.get(key)) is None:
            dry_run = DryRun(self._snapshot, self._root)
            for _, name, head in heads:
                if name != queue.name:
                    dry_run.enqueue(head)
            result = self._dry_runs[key] = dry_run.next_cycle(workload)
        return result

    def dry_run_to_rest(self, workload: Workload, now: float) -> DryRunResult:
        """What would become of a new Workload by the time that the loop is at rest again."""
        dry_run = DryRun(self._snapshot, self._root)
        for queue in self.queues:
            for front in itertools.islice(self._fronts(queue), self._depth):
                verdict = self.shared_verdict(queue, front).verdict
                dry_run.enqueue(front, inadmissible=is_inadmissible(queue, verdict))
        return dry_run.play_out(workload, now)

    def _revisions(self) -> tuple[int, ...]:
        """The revisions of all but configuration that a verdict in this tree depends on."""
        snapshot = self._snapshot
        blocks = snapshot.store.settings.wait_for_pods_ready.block_admission
        return (
            self._root.holders_revision,
            snapshot.limits.revision,
            snapshot.reservations.revision if blocks else 0,
            snapshot.assumed_pods.epoch if self._placing else 0,
        )

    def _request(self, queue: ClusterQueue, workload: Workload) -> SchedulingRequest:
        request = request_in(self._snapshot, queue, workload)
        if not any(request.arrival):
            return request
        # An arrival is compared only with those of holders, so it is rounded down to one of them.
        if (arrivals := self._holders_arrivals.get(queue.name)) is None:
            holders = self._snapshot.reservations.of_cluster_queue(queue.name).holders.values()
            arrivals = sorted(self._snapshot.ranking.arrival(h.workload) for h in holders)
            self._holders_arrivals[queue.name] = arrivals
        older = bisect.bisect_right(arrivals, request.arrival)
        return replace(request, arrival=arrivals[older - 1] if older else (-1, 0))

    def _head_order(self, queue: ClusterQueue, workload: Workload) -> HeadOrder:
        usage = self._snapshot.fair_usage(workload.local_queue)
        return head_order(queue, usage, self._snapshot.ranking.rank(workload), workload)

    def _arrival_order(self, workload: Workload) -> tuple[tuple[int, int], str]:
        return self._snapshot.ranking.arrival(workload), workload.uid

    def _all_heads(self) -> list[tuple[tuple[tuple[int, int], str], str, Workload]]:
        if self._heads_as_of != self._root.heads_revision:
            self._dry_runs.clear()
            heads = ((queue.name, self._search(queue).head) for queue in self.queues)
            self._heads = sorted((self._arrival_order(h), name, h) for name, h in heads if h)
            self._heads_as_of = self._root.heads_revision
        return self._heads

    def _search(self, queue: ClusterQueue) -> _Search:
        revision = self._snapshot.quota.queues[queue.name].heads_revision
        if (known := self._searches.get(queue.name)) is None or known[0] != revision:
            known = self._searches[queue.name] = (revision, self._find_head(queue))
        return known[1]

    def _find_head(self, queue: ClusterQueue) -> _Search:
        # On many nodes, a placement costs as much as a hundred verdicts on quota.
        placements = _LEAST_DEPTH if is_slow(self._snapshot) else self._depth
        for tried, front in enumerate(self._fronts(queue)):
            if tried == self._depth or not placements:
                return _Search(complete=False)
            if not is_inadmissible(queue, verdict := self.shared_verdict(queue, front).verdict):
                return _Search(front, self._head_order(queue, front))
            placements -= verdict.hinges_on_nodes
        return _Search()

    def _fronts(self, queue: ClusterQueue) -> Iterator[Workload]:
        """The first Workload of each shape in each LocalQueue, in the order of their turns."""
        snapshot = self._snapshot
        if cluster_queue_inactivity(snapshot, queue):
            return iter(())
        lq_backlogs = [
            self._lq_backlog(queue, key)
            for key in snapshot.store.local_queues_of[queue.name]
            if key in snapshot.backlog.lq_backlogs and not snapshot.store.local_queues[key].stopped
        ]
        return (front for _, front in heapq.merge(*lq_backlogs))

    def _lq_backlog(self, queue: ClusterQueue, key: Key) -> Iterator[tuple[HeadOrder, Workload]]:
        usage, rank = self._snapshot.fair_usage(key), self._snapshot.ranking.rank
        fronts = self._snapshot.backlog.lq_backlogs[key].fronts()
        return ((head_order(queue, usage, rank(front), front), front) for front in fronts)


class CohortEvaluations:
    """Keeps the evaluation of each cohort tree until a revision that it rests on has moved."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._by_root: dict[QuotaNode, CohortEvaluation] = {}
        self._as_of = -1

    def of(self, queue: ClusterQueue) -> CohortEvaluation:
        if self._as_of != self._snapshot.store.revision:
            self._by_root, self._as_of = {}, self._snapshot.store.revision
        root = self._snapshot.quota.queues[queue.name].root
        if (evaluation := self._by_root.get(root)) is None or not evaluation.is_current:
            evaluation = self._by_root[root] = CohortEvaluation(self._snapshot, root)
        return evaluation
