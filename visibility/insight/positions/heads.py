"""The Workload that a ClusterQueue is waiting on."""

from visibility.cache.queues.order import Placed
from visibility.insight.insight import Insight
from visibility.model.kueue.queues import ClusterQueue


def head_of(insight: Insight, queue: ClusterQueue) -> Placed | None:
    order = insight.cache.order
    # Those before the one that blocks the queue, such as Jobs under a full limit, stop nobody.
    blocking = insight.evaluations.of(queue).head(queue) if queue.policy.strict else None
    placed = order.place(blocking) if blocking else None
    return placed or next(order.queues[queue.name].walk(0), None)
