"""The Workloads that no queue's summary counts, since their queue does not exist."""

from collections.abc import Iterator

from visibility.insight.explain.states import state_with_quota
from visibility.insight.insight import Insight
from visibility.insight.positions.index import IndexKey
from visibility.insight.positions.reason_counts import ReasonCounts

KINDS = ("ClusterQueue", "LocalQueue")


def lacks_queue(insight: Insight, kind: str, namespace: str, index_key: IndexKey) -> bool:
    if kind == "LocalQueue":
        return insight.reader.local_queue((namespace, index_key.local_queue)) is None
    is_waiting = index_key.phase == "Waiting"
    name = insight.cluster_queue_name(namespace, index_key) if is_waiting else index_key.reserved_in
    return insight.reader.cluster_queue(name) is None


def count_without_queue(
    insight: Insight, kind: str, namespace: str, counts: ReasonCounts
) -> Iterator[None]:
    """Adds them to `counts`, in steps. No namespace means all."""
    index = insight.position_index
    for each in [namespace] if namespace else list(index.by_namespace):
        for index_key, names in list(index.by_namespace.get(each, {}).items()):
            if not lacks_queue(insight, kind, each, index_key):
                continue
            if index_key.phase == "Waiting":
                yield from counts.take(insight, [(each, index_key.local_queue)])
                continue
            for name in list(names.after("")):
                if (workload := index.find((each, name))) and workload.reservation:
                    counts.states[state_with_quota(workload)] += 1
                yield
        yield
