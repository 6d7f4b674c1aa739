"""The QueuePositions that a list or a watch asks for."""

import heapq
import itertools
from collections.abc import Iterator

from apiservice import FieldSelector, Request
from visibility.api.lists.paging import label_selector
from visibility.insight.insight import Insight
from visibility.insight.positions.index import IndexKey, index_key_of
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.selectors import matches

INDEXED_FIELDS = ("phase", "localQueueName", "clusterQueueName")
_BATCH = 256


class Selection:
    def __init__(self, insight: Insight, request: Request) -> None:
        self._insight = insight
        self._position_index = insight.position_index
        self._labels = label_selector(request)
        self._text = request.query.get("nameContains").lower()
        self._fields = fields = request.field_selector
        self._index_key_fields = FieldSelector(
            tuple(r for r in fields.requirements if r.field in INDEXED_FIELDS)
        )
        self.namespace = request.namespace or fields.exact("metadata.namespace") or ""
        self.name = fields.exact("metadata.name")
        self.follows_routes = any(r.field == "clusterQueueName" for r in fields.requirements)

    def has(self, workload: Workload) -> bool:
        if self.namespace not in ("", workload.namespace) or self.name not in (None, workload.name):
            return False
        # A Job's Workload has a prefix and a hash in its name, which nobody means to search.
        if self._text and self._text not in (workload.owner or workload).name:
            return False
        if self._fields.requirements:
            values = self._values(workload.namespace, index_key_of(workload)) | {
                "metadata.name": workload.name,
                "metadata.namespace": workload.namespace,
                "submitter": workload.submitter,
                "owner.name": workload.owner.name if workload.owner else "",
            }
            if not self._fields.matches(values.__getitem__):
                return False
        return matches(self._labels, workload.labels)

    def find(self, key: Key) -> Workload | None:
        workload = self._position_index.find(key)
        return workload if workload and self.has(workload) else None

    def candidates(self, after: Key = ("", "")) -> Iterator[Key]:
        """The keys that `find` may accept, in order. Objects may come and go meanwhile."""
        for namespace in self._namespaces(after[0]):
            name = after[1] if namespace == after[0] else ""
            while names := list(itertools.islice(self._names(namespace, name), _BATCH)):
                yield from ((namespace, name) for name in names)
                name = names[-1]
            if not name:
                # No object has this key. It lets the caller pause among thousands of namespaces.
                yield namespace, ""

    def local_queues(self) -> Iterator[Key | None]:
        """The LocalQueues with waiting Workloads that the field selectors allow.

        None ends each namespace. The cache may change between any two.
        """
        for namespace in self._namespaces(""):
            waiting = (key for key in self._index_keys(namespace) if key.phase == "Waiting")
            yield from [(namespace, key.local_queue) for key in waiting]
            yield None

    def _namespaces(self, first: str) -> Iterator[str]:
        if self.namespace:
            yield self.namespace
        elif queue := self._fields.exact("clusterQueueName"):
            yield from (n for n in self._position_index.namespaces_of(queue) if n >= first)
        else:
            every = self._position_index.by_namespace
            namespace = next(every.irange(first), None)
            while namespace is not None:
                yield namespace
                namespace = next(every.irange(namespace, inclusive=(False, True)), None)

    def _names(self, namespace: str, after: str) -> Iterator[str]:
        if self.name is not None:
            return iter([self.name] if self.name > after else [])
        if owner := self._fields.exact("owner.name"):
            following = self._position_index.owned.after((namespace, owner, after))
            owned = itertools.takewhile(lambda key: key[:2] == (namespace, owner), following)
            return (name for _, _, name in owned)
        by_namespace = self._position_index.by_namespace.get(namespace, {})
        return heapq.merge(*(by_namespace[s].after(after) for s in self._index_keys(namespace)))

    def _index_keys(self, namespace: str) -> Iterator[IndexKey]:
        for index_key in self._position_index.by_namespace.get(namespace, ()):
            if self._index_key_fields.matches(self._values(namespace, index_key).__getitem__):
                yield index_key

    def _values(self, namespace: str, index_key: IndexKey) -> dict[str, str]:
        return {
            "phase": index_key.phase,
            "localQueueName": index_key.local_queue,
            "clusterQueueName": self._insight.cluster_queue_name(namespace, index_key),
        }
