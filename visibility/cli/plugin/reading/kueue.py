"""Positions from Kueue's own LocalQueue endpoint, for a cluster without Queue Visibility."""

from collections.abc import Iterator

from visibility.cli.plugin.kube.client import METADATA_ONLY, Client, path
from visibility.cli.plugin.kube.errors import ignoring
from visibility.cli.plugin.reading.routes import (
    API_VERSION,
    BATCH,
    TRY_LOCAL,
    NotInstalledError,
    kueue_api,
)
from visibility.cli.plugin.reading.targets import Scope, field_of, key_of, owner_of
from visibility.model.document import Document
from visibility.model.names import GROUP, KUEUE_GROUP, KUEUE_VISIBILITY_GROUP, QUEUE_LABEL

# Kueue sorts the whole queue for each page, and allocates for the limit however short the queue.
_PAGE = 10_000
# Its pages are by offset, so without an overlap an admission between two would hide a Workload.
_OVERLAP = 200
_COPIED = ("priority", "localQueueName", "positionInClusterQueue", "positionInLocalQueue")


class Kueue:
    def __init__(self, client: Client) -> None:
        self._client = client
        visibility = kueue_api(client, KUEUE_VISIBILITY_GROUP)
        objects = visibility and kueue_api(client, KUEUE_GROUP)
        if not (visibility and objects):
            raise NotInstalledError(
                f"the cluster serves neither {GROUP} nor {KUEUE_VISIBILITY_GROUP}; "
                f"install Queue Visibility, or check --context; {TRY_LOCAL}"
            )
        self._visibility, self._objects = visibility, objects

    def select(self, scope: Scope) -> list[Document]:
        """The positions in scope. Kueue knows only of what is in a queue's order."""
        wanted = {field: value for field, value in scope.fields.items() if value}
        items = [
            item
            for queue in self._local_queues(scope)
            for item in self._positions(queue)
            if all(field_of(item, field) == value for field, value in wanted.items())
        ]
        if scope.labels:
            workloads = self._labelled(self._objects, "workloads", scope)
            jobs = self._labelled(BATCH, "jobs", scope)
            items = [item for item in items if key_of(item) in workloads or _job_of(item) in jobs]
        return items

    def _local_queues(self, scope: Scope) -> list[Document]:
        name = scope.fields.get("localQueueName") or self._queue_of_job(scope)
        if not (name and scope.namespace):
            return self._client.collect(path(self._objects, scope.namespace, "localqueues"), {})[0]
        with ignoring(403):
            queue = self._client.find(path(self._objects, scope.namespace, "localqueues", name))
            return [queue] if queue else []
        # The object adds only the ClusterQueue's name.
        return [{"metadata": {"namespace": scope.namespace, "name": name}}]

    def _queue_of_job(self, scope: Scope) -> str | None:
        if not (scope.namespace and (name := scope.fields.get("owner.name"))):
            return None
        job = self._client.find(path(BATCH, scope.namespace, "jobs", name))
        return (job["metadata"].get("labels") or {}).get(QUEUE_LABEL) if job else None

    def _positions(self, queue: Document) -> list[Document]:
        pending = list({key_of(item): item for item in self._pending(*key_of(queue))}.values())
        return [_position(item, queue, len(pending)) for item in pending]

    def _pending(self, namespace: str, name: str) -> Iterator[Document]:
        route = path(self._visibility, namespace, "localqueues", name, "pendingworkloads")
        offset = 0
        while True:
            # A LocalQueue that is stopped, or has no ClusterQueue, is not found.
            page = self._client.find(route, {"offset": offset, "limit": _PAGE}) or {}
            yield from (items := page.get("items") or [])
            if len(items) < _PAGE:
                return
            offset += _PAGE - _OVERLAP

    def _labelled(self, api: str, resource: str, scope: Scope) -> set[tuple[str, str]]:
        route, query = path(api, scope.namespace, resource), {"labelSelector": scope.labels}
        return set(map(key_of, self._client.collect(route, query, METADATA_ONLY)[0]))


def _position(pending: Document, queue: Document, total: int) -> Document:
    metadata = pending["metadata"]
    item = {"apiVersion": API_VERSION, "kind": "QueuePosition", "metadata": metadata}
    item["phase"] = "Waiting"
    if owner := owner_of(metadata):
        item["owner"] = owner
    if cluster_queue := field_of(queue, "spec.clusterQueue"):
        item["clusterQueueName"] = cluster_queue
    item |= {key: pending[key] for key in _COPIED}
    return item | {"pendingInLocalQueue": total, "since": metadata.get("creationTimestamp")}


def _job_of(item: Document) -> tuple[str, str] | None:
    is_job = field_of(item, "owner.kind") == "Job"
    return (item["metadata"]["namespace"], item["owner"]["name"]) if is_job else None
