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


class HeldBy(Model, kw_only=True):
    """A queue whose stopPolicy holds Workloads."""

    kind: Annotated[str, doc("ClusterQueue or LocalQueue.")]
    namespace: Annotated[str, doc("That of a LocalQueue.")] = ""
    name: Annotated[str, doc("Its name.")]
    count: Annotated[int, doc("How many it holds.")]


class FlavorAmount(Model, kw_only=True):
    """Some quota."""

    flavor: Annotated[str, doc("The flavor.")]
    resource: Annotated[str, doc("The resource.")]
    amount: Annotated[str, doc("How much.")]


class PlannedRelease(Model, kw_only=True):
    """Quota that running Workloads give back, by their time limits."""

    time: Annotated[Time, doc("By when.")]
    usage: Annotated[list[FlavorAmount], doc("How much.")]


class PlannedStart(Model, kw_only=True):
    """A backfill reservation."""

    time: Annotated[Time, doc("From when the quota is kept.")]
    until: Annotated[Time, doc("When its Workload's time limit would end it, if it has one.")] = ""
    promised: Annotated[bool, doc("Whether the start is promised.")]
    usage: Annotated[list[FlavorAmount], doc("How much is kept.")]


class BackfillPlan(Model, kw_only=True):
    """A backfill ClusterQueue's quota over time."""

    releases: Annotated[list[PlannedRelease], doc("In order, and merged into at most 100.")] = []
    reservations: Annotated[list[PlannedStart], doc("None, or one.")] = []


class DomainRoom(Model, kw_only=True):
    """A topology domain's nodes that are ready and not cordoned."""

    name: Annotated[str, doc("Its label values from the widest level down, joined by slashes.")]
    nodes: Annotated[int, doc("How many there are.")]
    allocatable: Annotated[Amounts, doc("What they have, of the flavor's resources.")]
    free: Annotated[Amounts, doc("What no pod takes or is about to take.")]


class FlavorRoom(Model, kw_only=True):
    """The room on a flavor's nodes, at the level of its Topology just above the nodes."""

    flavor: Annotated[str, doc("The flavor.")]
    level: Annotated[str, doc("That level's node label.")]
    total_domains: Annotated[int, doc("How many domains there are.")]
    domains: Annotated[list[DomainRoom], doc("The first 200, by name.")]


class WithoutQueue(Model, kw_only=True):
    """The unfinished Workloads that no summary of this kind counts, since no such queue exists."""

    states: Annotated[dict[str, int], doc("All of them, by state.")] = {}
    reasons: Annotated[dict[str, int], doc("Those without quota, by reason.")] = {}


class SummaryList(Model, kw_only=True):
    """What a list of summaries has besides its items."""

    without_queue: Annotated[
        WithoutQueue | None, doc("On the first page of a list without selectors, if there are any.")
    ] = None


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
    held_by: Annotated[list[HeldBy], doc("Of those that are Held, what queues hold.")] = []
    backfill: Annotated[BackfillPlan | None, doc("With detail=true, under backfill.")] = None
    topology: Annotated[
        list[FlavorRoom], doc("With detail=true, for a ClusterQueue's flavors with a Topology.")
    ] = []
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
