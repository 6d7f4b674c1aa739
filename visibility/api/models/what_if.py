"""The schema of `queuewhatifs`."""

from typing import Annotated, Any

from msgspec import Meta

from visibility.api.models import common
from visibility.api.models.common import Amounts, Model, Owner, doc


class AffectedWorkload(Model, kw_only=True):
    """A Workload that the change would start or stop."""

    namespace: Annotated[str, doc("Its namespace.")]
    name: Annotated[str, doc("Its name.")]
    owner: Annotated[Owner | None, doc("The Job or other object that it stands for.")] = None
    cluster_queue_name: Annotated[str, doc("Its ClusterQueue.")] = ""
    requests: Annotated[Amounts, doc("What it asks for.")] = {}
    reason: Annotated[str, doc("Why it would be stopped, as its conditions would say.")] = ""


class QueueOutlook(Model, kw_only=True):
    """A ClusterQueue once the admission loop has come to rest."""

    pending: Annotated[int, doc("How many wait.")]
    expected_wait_seconds: Annotated[
        int | None,
        doc("The median for those that wait now. Absent if none does, or half have no estimate."),
    ] = None


class QueueComparison(Model, kw_only=True):
    """A ClusterQueue that shares a cohort tree with a changed object."""

    name: Annotated[str, doc("Its name.")]
    starts: Annotated[int, doc("How many of its Workloads would get quota.")]
    preemptions: Annotated[int, doc("How many would lose theirs.")]
    before: Annotated[QueueOutlook, doc("As things are.")]
    after: Annotated[QueueOutlook, doc("With the change.")]


class QueueWhatIfSpec(Model, kw_only=True):
    """What to try."""

    objects: Annotated[
        list[dict[str, Any]],
        Meta(min_length=1, max_length=10_000),
        doc("ClusterQueues, Cohorts, LocalQueues and ResourceFlavors, as they would be applied."),
    ]


class QueueWhatIfStatus(Model, kw_only=True):
    """What would happen that does not happen anyway."""

    would_start: Annotated[list[AffectedWorkload], doc("The first 1,000 that would start.")]
    would_be_preempted: Annotated[
        list[AffectedWorkload], doc("The first 1,000 that would be preempted or drained.")
    ]
    cluster_queues: Annotated[list[QueueComparison], doc("The totals and the waits.")]
    warnings: Annotated[list[str], doc("What may not be meant.")] = []
    approximate: common.Approximate = False
    approximate_reasons: common.ApproximateReasons = []


class QueueWhatIf(Model, kw_only=True):
    """What a change to queues would do if it were applied now. Nothing is stored."""

    spec: Annotated[QueueWhatIfSpec, doc("The question. It is left out of the answer.")]
    status: Annotated[QueueWhatIfStatus | None, doc("The answer.")] = None
