"""Chooses the Workloads to evict, with one module for each strategy. So far: classical.py.

`decide` makes a FlavorAssigner, which calls `victim_finder` once. It asks the result for victims
where quota is short and `_may_preempt_for` finds the Workload entitled to preempt. To add a
strategy, write a module beside classical.py and choose it in `victim_finder`. A new reason for
preemption goes into `Preemption` (model/vocabulary.py) and `transitions.preempt`.
A strategy that can evict more than the classical one must widen heads/conditions.py too.

Fair sharing would also need its setting, which kueue_configuration.py strips as unimplemented;
weights in model/kueue/queues.py; and an order of heads by share, in `Entry.precedence`.
"""

import functools
from collections.abc import Callable, Sequence

from visibility.cache.quota.tree import QuotaNode, QuotaTree, ScratchQuota
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Usage
from visibility.scheduler.preemption.classical import find_victims
from visibility.scheduler.verdict import Victim


def victim_finder(
    snapshot: Snapshot, queue: ClusterQueue, preemptor: SchedulingRequest
) -> Callable[[Usage], tuple[Victim, ...]]:
    """The strategy: given a usage, it returns victims that make room, or none. It only reads."""
    return functools.partial(find_victims, snapshot, queue, preemptor)


def quota_without(tree: QuotaTree, node: QuotaNode, victims: Sequence[Victim]) -> QuotaNode:
    """The node as it will be once the victims have stopped. The tree is not changed."""
    scratch = ScratchQuota()
    for holder, _ in victims:
        scratch[tree.queues[holder.cluster_queue]].charge(holder.usage, -1)
    return scratch[node] if victims else node
