"""Where the demo's Jobs stand: positions from the pendingworkloads API, the rest from the Jobs."""

import time
from enum import StrEnum
from typing import NamedTuple

from visibility.demo.objects import DEMO_LABEL, DemoObjects
from visibility.kube.client import Client
from visibility.model.document import Document
from visibility.model.estimate_text import in_words
from visibility.model.kinds import JOB, Kind
from visibility.model.names import GROUP, PRIORITY_CLASS_LABEL

_CLUSTER_QUEUE = Kind(f"{GROUP}/v1", "ClusterQueue", "clusterqueues")
_DETAIL = {"detail": "true"}


class State(StrEnum):
    SUBMITTED = "submitted"
    """Suspended, but not in its queue's order."""
    QUEUED = "queued"
    STARTED = "started"
    FINISHED = "finished"
    FAILED = "failed"


class Row(NamedTuple):
    name: str
    state: State
    pods: int
    priority: str
    position: int | None
    starts: str = ""
    """The estimate in words, once there is one."""


class Column(NamedTuple):
    queue: str
    total_waiting: int
    rows: list[Row]

    def having(self, *states: State) -> list[Row]:
        return [row for row in self.rows if row.state in states]


async def read_board(client: Client, objects: DemoObjects) -> list[Column]:
    """One column for each ClusterQueue, its waiting Jobs in order."""
    board = []
    for queue, namespaces in objects.namespaces_by_queue.items():
        pending = await client.get(_CLUSTER_QUEUE.path("", queue, "pendingworkloads"), _DETAIL)
        items = {
            owner["uid"]: item
            for item in pending["items"]
            for owner in item["metadata"].get("ownerReferences", [])
        }
        rows = [
            _row(objects, job, items.get(job["metadata"]["uid"], {}))
            for namespace in namespaces
            for job in await client.items(JOB.path(namespace), {"labelSelector": DEMO_LABEL})
        ]
        rows.sort(key=lambda row: row.position or 0)
        board.append(Column(queue, pending["total"], rows))
    return board


def row_name(objects: DemoObjects, job: Document) -> str:
    return f"{objects.short(job['metadata']['namespace'])}/{job['metadata']['name']}"


def _row(objects: DemoObjects, job: Document, item: Document) -> Row:
    position = item.get("positionInClusterQueue")
    conditions = job["status"].get("conditions") or []
    holds = {condition["type"] for condition in conditions if condition["status"] == "True"}
    if "Complete" in holds:
        state = State.FINISHED
    elif "Failed" in holds:
        state = State.FAILED
    elif not job["spec"].get("suspend"):
        state = State.STARTED
    else:
        state = State.SUBMITTED if position is None else State.QUEUED
    return Row(
        name=row_name(objects, job),
        state=state,
        pods=job["spec"]["parallelism"],
        priority=objects.short(job["metadata"]["labels"].get(PRIORITY_CLASS_LABEL, "")),
        position=position if state is State.QUEUED else None,
        starts=in_words(item.get("estimate", {}), time.time()) if state is State.QUEUED else "",
    )
