"""The schemas of `pendingworkloads`, for OpenAPI and `kubectl explain`."""

from typing import Annotated

from msgspec import Meta, Struct

from apiservice import ListMeta, ObjectMeta


class PendingWorkload(Struct, rename="camel"):
    """A Workload that waits for quota."""

    metadata: Annotated[ObjectMeta, Meta(description="Name, namespace, creation time and owners.")]
    priority: Annotated[int, Meta(description="Higher goes first.")]
    local_queue_name: Annotated[str, Meta(description="The LocalQueue it was submitted to.")]
    position_in_cluster_queue: Annotated[
        int, Meta(description="How many Workloads are ahead of it in the ClusterQueue.")
    ]
    position_in_local_queue: Annotated[
        int, Meta(description="How many Workloads are ahead of it in the LocalQueue.")
    ]


class KueueSummary(Struct, rename="camel"):
    """The Workloads that wait in a queue."""

    items: Annotated[list[PendingWorkload], Meta(description="In the order of the queue.")]


class Summary(KueueSummary, rename="camel"):
    """The Workloads that wait in a queue."""

    metadata: ListMeta
    total: Annotated[int, Meta(description="How many wait in the whole queue, unfiltered.")]
    approximate: Annotated[
        bool, Meta(description="Set if the order depends on what only Kueue's memory holds.")
    ] = False
