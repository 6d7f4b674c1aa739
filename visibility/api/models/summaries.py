"""The schemas of `clusterqueuesummaries` and `localqueuesummaries`."""

from typing import Annotated

from visibility.api.models.common import (
    Amounts,
    Approximate,
    ApproximateReasons,
    FairShare,
    Model,
    Owner,
    Time,
    Work,
    doc,
)
from visibility.api.models.why import Blocker


class QuotaUse(Model, kw_only=True):
    """A ClusterQueue's quota for one resource of one flavor."""

    flavor: Annotated[str, doc("The flavor.")]
    resource: Annotated[str, doc("The resource.")]
    nominal: Annotated[str, doc("The ClusterQueue's own quota.")]
    used: Annotated[str, doc("What its Workloads have reserved.")]
    borrowed: Annotated[str, doc("The part of that beyond its own quota.")]
    lent: Annotated[
        str, doc("Its part in what others borrow, in proportion to the quota that it spares.")
    ]
    free: Annotated[str, doc("How much more it could get now, borrowing included.")]
    limit: Annotated[str, doc("How much it could get if nothing else were running.")]
    used_by_local_queue: Annotated[str, doc("For a LocalQueue: its own part of used.")] = ""


class CohortQuota(Model, kw_only=True):
    """The quota that a Cohort adds to that of its members."""

    flavor: Annotated[str, doc("The flavor.")]
    resource: Annotated[str, doc("The resource.")]
    nominal: Annotated[str, doc("The Cohort's own quota.")]
    lent: Annotated[str, doc("Its part in what ClusterQueues borrow.")]


class CohortUse(Model, kw_only=True):
    """A cohort that a ClusterQueue is beneath."""

    name: Annotated[str, doc("Its name.")]
    quotas: Annotated[list[CohortQuota], doc("Its own quota.")] = []
    fair_sharing: Annotated[FairShare | None, doc("Its share of its parent.")] = None


class Head(Model, kw_only=True):
    """The first Workload of a queue."""

    namespace: Annotated[str, doc("Its namespace.")]
    name: Annotated[str, doc("Its name, and that of its QueuePosition.")]
    owner: Annotated[Owner | None, doc("The Job or other object that it stands for.")] = None
    priority: Annotated[int, doc("Higher goes first.")]
    position_in_cluster_queue: Annotated[int, doc("How many are ahead in the ClusterQueue.")]
    since: Annotated[Time, doc("When it began to wait.")]
    requests: Annotated[Amounts, doc("What it asks for.")] = {}
    reason: Annotated[str, doc("Why it waits, in one CamelCase word.")]
    message: Annotated[str, doc("The same as a sentence.")]
    blockers: Annotated[list[Blocker], doc("Everything in its way.")] = []


class ClusterQueueSummary(Model, kw_only=True):
    """A ClusterQueue at a glance: its quota, who waits, and for what."""

    active: Annotated[bool, doc("Whether it admits Workloads.")]
    reason: Annotated[str, doc("Why it is not active, in one CamelCase word.")] = ""
    message: Annotated[str, doc("The same for people.")] = ""
    queueing_strategy: Annotated[str, doc("BestEffortFIFO or StrictFIFO.")] = ""
    cohort_path: Annotated[list[str], doc("The ClusterQueue's cohorts, from the root down.")] = []
    quotas: Annotated[list[QuotaUse], doc("The ClusterQueue's quota, in its spec's order.")] = []
    pending: Annotated[Work, doc("The Workloads in its order.")]
    reserving: Annotated[int, doc("How many Workloads hold quota, admitted or not.")]
    admitted: Annotated[int, doc("How many of those are admitted.")]
    states: Annotated[
        dict[str, int], doc("All its unfinished Workloads, by the state of their QueuePosition.")
    ] = {}
    reasons: Annotated[
        dict[str, int], doc("Workloads without quota by reason, also those outside the order.")
    ] = {}
    permanent_reasons: Annotated[list[str], doc("Those of reasons that waiting will not end.")] = []
    oldest_pending_since: Annotated[Time, doc("When the longest wait in its order began.")] = ""
    head: Annotated[Head | None, doc("Its first Workload, and what blocks it.")] = None
    fair_sharing: Annotated[FairShare | None, doc("The ClusterQueue's share of its cohort.")] = None
    cohorts: Annotated[
        list[CohortUse], doc("Those in cohortPath that have a share, or quota of their own.")
    ] = []
    approximate: Approximate = False
    approximate_reasons: ApproximateReasons = []


class LocalQueueSummary(ClusterQueueSummary, kw_only=True):
    """A LocalQueue at a glance. Of other tenants it shows only totals."""

    cluster_queue_name: Annotated[str, doc("The ClusterQueue that it feeds.")]
    pending_in_cluster_queue: Annotated[int, doc("How many wait in that ClusterQueue.")]
