"""Chooses the Workloads to evict, with one module for each strategy: classical.py and fair.py.

`decide` makes a FlavorAssigner, which calls `victim_finder` once. It asks the result for victims
where quota is short and `_may_preempt_for` finds the Workload entitled to preempt. A new reason
for preemption goes into `Preemption` (model/vocabulary.py) and `transitions.preempt`. Whatever
lets a strategy evict more must widen heads/conditions.py too.
"""

import functools
from collections.abc import Callable, Sequence

from visibility.cache.quota.tree import QuotaNode, QuotaTree, ScratchQuota
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Usage
from visibility.scheduler.preemption import classical, fair
from visibility.scheduler.preemption.trial import NodesFactory
from visibility.scheduler.verdict import Victim


def victim_finder(
    snapshot: Snapshot, queue: ClusterQueue, preemptor: SchedulingRequest, may_preempt: bool = True
) -> Callable[[Usage, NodesFactory], tuple[Victim, ...]]:
    """The strategy: given a usage, it returns victims that make room, or none. It only reads."""
    if not may_preempt:
        return lambda usage, nodes: ()
    strategy = fair if fair.applies(snapshot.store, queue, preemptor) else classical
    return functools.partial(strategy.find_victims, snapshot, queue, preemptor)


def quota_without(tree: QuotaTree, node: QuotaNode, victims: Sequence[Victim]) -> QuotaNode:
    """The node as it will be once the victims have stopped. The tree is not changed."""
    scratch = ScratchQuota()
    for holder, _ in victims:
        scratch[tree.queues[holder.cluster_queue]].charge(holder.usage, -1)
    return scratch[node] if victims else node
