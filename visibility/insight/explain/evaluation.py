"""What the admission loop would do next in one cohort tree, worked out from stored objects.

Only the leader knows which Workloads it has inadmissible. But at rest those are just the ones whose
verdict makes them step aside, so every replica can find each queue's head by asking again.
"""

import bisect
import heapq
import itertools
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import NamedTuple

from visibility.cache.cache import Cache
from visibility.cache.quota.tree import QuotaNode
from visibility.insight.explain.causes import PERMANENT, Cause, verdict_causes
from visibility.insight.explain.pod_changes import PodChange, proposals
from visibility.insight.memo import Memo
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.vocabulary import PreemptionPolicy
from visibility.scheduler.cycle import HeadOrder, head_order, is_inadmissible
from visibility.scheduler.decide import decide
from visibility.scheduler.placement.results import is_slow
from visibility.scheduler.verdict import Verdict
from visibility.simulation.dry_run import DryRun, DryRunResult
from visibility.workload.obstacles import cluster_queue_inactivity

# How many different shapes are tried in search of heads: in a tree, and at least in each queue.
_DEPTH, _LEAST_DEPTH = 256, 16


class SharedVerdict:
    """A verdict, and what follows from it for every Workload that shares it."""

    def __init__(self, cache: Cache, queue: ClusterQueue, workload: Workload) -> None:
        self._case = (cache, queue, workload)
        self.verdict: Verdict = decide(*self._case)

    @property
    def needs_change(self) -> bool:
        return not PERMANENT.isdisjoint((self.verdict.reason, self.verdict.quota_reason))

    @cached_property
    def causes(self) -> tuple[Cause, ...]:
        cache, queue, _ = self._case
        if self.verdict.viable:
            return ()
        return verdict_causes(cache, cache.quota.queues[queue.name], self.verdict)

    @cached_property
    def proposals(self) -> tuple[PodChange, ...]:
        return () if self.verdict.viable else proposals(*self._case, self.verdict)


class _Search(NamedTuple):
    head: Workload | None = None
    head_order: HeadOrder = (False, 0.0, b"")
    complete: bool = True


class CohortEvaluation:
    """Valid until the tree's usage or any configuration changes."""

    def __init__(self, cache: Cache, root: QuotaNode) -> None:
        self._cache = cache
        self._root = root
        self.queues = [cache.cluster_queues["", node.name] for node in root.queues()]
        self._depth = max(_LEAST_DEPTH, _DEPTH // len(self.queues))
        placing = any(map(cache.requires_placement, self.queues))
        self._nodes_as_of = cache.assumed_pods.epoch if placing else None
        self._verdicts = Memo[SharedVerdict]()
        self._holders_arrivals: dict[str, list[tuple[int, int]]] = {}
        self._searches: dict[str, _Search] = {}
        self._heads: list[tuple[tuple[tuple[int, int], str], str, Workload]] | None = None
        self._dry_runs = Memo[DryRunResult]()

    @property
    def outdated(self) -> bool:
        """Changes to nodes and pods are not told to an evaluation; they are too many."""
        return self._nodes_as_of not in (None, self._cache.assumed_pods.epoch)

    def forget_head(self, queue: str) -> None:
        if self._searches.pop(queue, None):
            self._heads = None
            self._dry_runs.clear()

    def shared_verdict(self, queue: ClusterQueue, workload: Workload) -> SharedVerdict:
        case = self._case(queue, workload)
        return self._verdicts.get(case) or self._verdicts.keep(
            case, SharedVerdict(self._cache, queue, workload)
        )

    def head(self, queue: ClusterQueue) -> Workload | None:
        """The first Workload that does not step aside."""
        return self._search(queue).head

    def head_before(self, queue: ClusterQueue, workload: Workload) -> Workload | None:
        """The head of its queue, if that is another Workload, and keeps this one from a turn."""
        head, its_turn, _ = self._search(queue)
        if head is None or head.key == workload.key:
            return None
        return head if its_turn < self._turn(queue, workload) else None

    @property
    def contested(self) -> bool:
        """Whether any queue has a head, which may keep quota from the others."""
        return bool(self._all_heads())

    @property
    def certain(self) -> bool:
        """At rest, a head lies deep in its queue only if another one keeps quota from it."""
        return not self.contested or all(self._search(queue).complete for queue in self.queues)

    def dry_run_one_cycle(self, queue: ClusterQueue, workload: Workload) -> DryRunResult:
        """What the next cycle would do with it, as the head of its queue."""
        heads = self._all_heads()
        earlier = bisect.bisect_left(heads, (self._seniority(workload),))
        key = (self._case(queue, workload), workload.priority, earlier)
        if (result := self._dry_runs.get(key)) is None:
            dry_run = DryRun(self._cache, self._root)
            for _, name, head in heads:
                if name != queue.name:
                    dry_run.enqueue(head)
            result = self._dry_runs.keep(key, dry_run.next_cycle(workload))
        return result

    def dry_run_to_rest(self, workload: Workload, now: float) -> DryRunResult:
        """What would become of a new Workload by the time that the loop is at rest again."""
        dry_run = DryRun(self._cache, self._root)
        for queue in self.queues:
            for front in itertools.islice(self._fronts(queue), self._depth):
                dry_run.enqueue(
                    front,
                    inadmissible=is_inadmissible(queue, self.shared_verdict(queue, front).verdict),
                )
        return dry_run.play_out(workload, now)

    def _case(self, queue: ClusterQueue, workload: Workload) -> Hashable:
        """All of a Workload that `decide` looks at in this queue."""
        policy, namespace = queue.policy, workload.namespace
        alike = policy.namespaces == () and not self._cache.limit_ranges_in[namespace]
        newer = policy.within_queue is PreemptionPolicy.LOWER_OR_NEWER_EQUAL_PRIORITY
        spreads = policy.requires_placement and any(p.rules.spreads for p in workload.pod_sets)
        return (
            queue.name,
            workload.local_queue if spreads else (),
            "" if alike else namespace,
            workload.pod_sets,
            workload.reclaimable,
            self._cache.limits.slots(workload),
            workload.was_reclaimed,
            workload.priority if policy.preempts else 0,
            self._older_holders(queue, workload) if newer else 0,
            workload.conditions if workload.awaits_victims else (),
        )

    def _older_holders(self, queue: ClusterQueue, workload: Workload) -> int:
        arrival = self._cache.ranking.arrival
        if queue.name not in self._holders_arrivals:
            holders = self._cache.reservations.of_cluster_queue(queue.name).holders.values()
            self._holders_arrivals[queue.name] = sorted(arrival(h.workload) for h in holders)
        return bisect.bisect_right(self._holders_arrivals[queue.name], arrival(workload))

    def _turn(self, queue: ClusterQueue, workload: Workload) -> HeadOrder:
        usage = self._cache.fair_usage(workload.local_queue)
        return head_order(queue, usage, self._cache.ranking.rank(workload), workload)

    def _seniority(self, workload: Workload) -> tuple[tuple[int, int], str]:
        return self._cache.ranking.arrival(workload), workload.uid

    def _all_heads(self) -> list[tuple[tuple[tuple[int, int], str], str, Workload]]:
        if self._heads is None:
            heads = ((queue.name, self._search(queue).head) for queue in self.queues)
            self._heads = sorted((self._seniority(h), name, h) for name, h in heads if h)
        return self._heads

    def _search(self, queue: ClusterQueue) -> _Search:
        if queue.name not in self._searches:
            self._searches[queue.name] = self._find_head(queue)
        return self._searches[queue.name]

    def _find_head(self, queue: ClusterQueue) -> _Search:
        # On many nodes, a placement costs as much as a hundred verdicts on quota.
        placements = _LEAST_DEPTH if is_slow(self._cache) else self._depth
        for tried, front in enumerate(self._fronts(queue)):
            if tried == self._depth or not placements:
                return _Search(complete=False)
            if not is_inadmissible(queue, verdict := self.shared_verdict(queue, front).verdict):
                return _Search(front, self._turn(queue, front))
            placements -= verdict.hinges_on_nodes
        return _Search()

    def _fronts(self, queue: ClusterQueue) -> Iterator[Workload]:
        """The first Workload of each shape in each LocalQueue, in the order of their turns."""
        cache = self._cache
        if cluster_queue_inactivity(cache, queue):
            return iter(())
        keys = [k for k in cache.local_queues_of[queue.name] if k in cache.backlog.lq_backlogs]
        lq_backlogs = [
            self._lq_backlog(queue, key) for key in keys if not cache.local_queues[key].stopped
        ]
        return (front for _, front in heapq.merge(*lq_backlogs))

    def _lq_backlog(self, queue: ClusterQueue, key: Key) -> Iterator[tuple[HeadOrder, Workload]]:
        usage, rank = self._cache.fair_usage(key), self._cache.ranking.rank
        fronts = self._cache.backlog.lq_backlogs[key].fronts()
        return ((head_order(queue, usage, rank(front), front), front) for front in fronts)
