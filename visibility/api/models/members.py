"""The schemas of `pendingworkloads` and `admittedworkloads`."""

from typing import Annotated, Literal

from apiservice import ListMeta, ObjectMeta
from visibility.api.models.common import (
    Amounts,
    Approximate,
    ApproximateReasons,
    Assignment,
    Estimate,
    Model,
    Time,
    doc,
)


class _Waiting(Model, kw_only=True):
    metadata: Annotated[ObjectMeta, doc("Name, namespace, creation time and owners.")]
    priority: Annotated[int, doc("Higher goes first.")]
    local_queue_name: Annotated[str, doc("The LocalQueue it was submitted to.")]


class PendingWorkload(_Waiting, kw_only=True):
    """A Workload that waits for quota."""

    position_in_cluster_queue: Annotated[int, doc("How many are ahead in the ClusterQueue.")]
    position_in_local_queue: Annotated[int, doc("How many are ahead in the LocalQueue.")]


class KueueSummary(Model, kw_only=True):
    """The Workloads that wait in a queue."""

    items: Annotated[list[PendingWorkload], doc("In the order of the queue.")]


class DetailedPendingWorkload(_Waiting, kw_only=True):
    """A Workload that waits for quota."""

    position_in_cluster_queue: Annotated[
        int | None, doc("How many are ahead in the ClusterQueue. Absent if only a limit holds it.")
    ] = None
    position_in_local_queue: Annotated[
        int | None, doc("How many are ahead in the LocalQueue. Absent if only a limit holds it.")
    ] = None
    position_in_limit: Annotated[
        int | None, doc("In a limit's list: how many wait ahead of it for the same slots.")
    ] = None
    value: Annotated[str, doc("In a limit's list: its value of the limit's perLabel.")] = ""
    requests: Annotated[Amounts, doc("With detail=true: what all of its pods ask for.")] = {}
    reason: Annotated[str, doc("With detail=true: why it waits, as in its QueuePosition.")] = ""
    state: Annotated[str, doc("With detail=true: as in its QueuePosition.")] = ""
    submitter: Annotated[str, doc("With detail=true: who submitted it.")] = ""
    needs_change: Annotated[bool, doc("With detail=true: as in its QueuePosition.")] = False
    since: Annotated[Time, doc("With detail=true: when it began to wait.")] = ""
    estimate: Annotated[Estimate | None, doc("With detail=true: when it will start.")] = None


class Summary(Model, kw_only=True):
    """The Workloads that wait in a queue."""

    metadata: ListMeta
    items: Annotated[list[DetailedPendingWorkload], doc("In the order of the queue.")]
    total: Annotated[int, doc("How many wait in the whole queue, unfiltered.")]
    approximate: Approximate = False
    approximate_reasons: ApproximateReasons = []


class AdmittedWorkload(Model, kw_only=True):
    """A Workload that holds quota."""

    metadata: Annotated[ObjectMeta, doc("Name, namespace, creation time and owners.")]
    priority: Annotated[int, doc("Lower is preempted first.")]
    local_queue_name: Annotated[str, doc("The LocalQueue it was submitted to.")]
    phase: Annotated[
        Literal["Reserved", "Admitted"], doc("Reserved while it awaits checks, or is evicted.")
    ]
    since: Annotated[Time, doc("When it was given its quota.")]
    submitter: Annotated[str, doc("Who submitted it.")] = ""
    reason: Annotated[str, doc("Set if the cluster refuses to start it, or its pods.")] = ""
    flavors: Annotated[list[str], doc("The flavors that it uses.")] = []
    usage: Annotated[Amounts, doc("The quota that it holds now, over all flavors.")] = {}
    assignments: Annotated[list[Assignment], doc("What each pod set was given.")] = []
    evicted: Annotated[bool, doc("It has been told to stop, and will give its quota back.")] = False


class AdmittedWorkloadsSummary(Model, kw_only=True):
    """The Workloads that hold a queue's quota."""

    metadata: ListMeta
    items: Annotated[list[AdmittedWorkload], doc("By the time of reservation, oldest first.")]
    total: Annotated[int, doc("How many hold quota in the whole queue, unfiltered.")]
