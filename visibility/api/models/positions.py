"""The schemas of `queuepositions` and `queuepreviews`."""

from typing import Annotated, Any, Literal

from visibility.api.models import common
from visibility.api.models.common import Amounts, Assignment, Estimate, Model, Owner, Time, doc
from visibility.api.models.placement import Placement
from visibility.api.models.timeline import OtherWorkload, Preemption, TimelineEvent, TimeSpent
from visibility.api.models.why import Blocker, Suggestion


class LimitStanding(Model, kw_only=True):
    """A concurrency limit that the Job counts against. With perLabel, figures are for its value."""

    kind: Annotated[str, doc("ConcurrencyLimit or ClusterConcurrencyLimit.")]
    name: Annotated[str, doc("The limit's name.")]
    value: Annotated[str, doc("The Job's value of the limit's perLabel.")] = ""
    position: Annotated[int | None, doc("How many are ahead. Absent unless it waits.")] = None
    waiting: Annotated[int, doc("How many Jobs wait.")]
    running: Annotated[int, doc("How many Jobs hold a slot.")]
    max_running: Annotated[int, doc("How many may.")]
    selector: Annotated[str, doc("The labels of the Jobs that it covers. Absent for all.")] = ""
    remedy: Annotated[str, doc("What has to be done, if waiting will not do.")] = ""


class Backfill(Model, kw_only=True):
    """The quota that a ClusterQueue with backfill keeps for the Workload."""

    reserved_from: Annotated[Time, doc("From when. Absent if it has lost its reservation.")] = ""
    promise_moved_by: Annotated[
        str,
        doc(
            "Why an earlier latestStartTime no longer holds: HigherPriority, LessQuota, Hold, "
            "WorkloadChanged or LateStop."
        ),
    ] = ""
    message: Annotated[str, doc("The same in words.")]


class QueuePosition(Model, kw_only=True):
    """Where an unfinished Workload stands, and why. It is computed on request and never stored."""

    phase: Annotated[
        Literal["Waiting", "Reserved", "Admitted"],
        doc("Waiting for quota; Reserved, with quota but no leave to run; or Admitted."),
    ]
    state: Annotated[
        str,
        doc(
            "Waiting, Stuck, Held or Stopped without quota; AwaitingChecks, Stopping or Admitted "
            "with it. One that is Admitted and has a reason is not running."
        ),
    ] = ""
    owner: Annotated[Owner | None, doc("The Job or other object that it stands for.")] = None
    submitter: Annotated[str, doc("Who submitted it.")] = ""
    local_queue_name: Annotated[str, doc("The LocalQueue that it names.")] = ""
    cluster_queue_name: Annotated[str, doc("The ClusterQueue that it waits or runs in.")] = ""
    priority: Annotated[int, doc("Higher goes first.")]
    position_in_cluster_queue: Annotated[
        int | None, doc("How many are ahead in the ClusterQueue. Absent when in no queue's order.")
    ] = None
    position_in_local_queue: Annotated[
        int | None, doc("How many are ahead in the LocalQueue. Absent when in no queue's order.")
    ] = None
    pending_in_cluster_queue: Annotated[
        int | None, doc("How many wait in the ClusterQueue, itself included. Set with a position.")
    ] = None
    pending_in_local_queue: Annotated[
        int | None, doc("How many wait in the LocalQueue, itself included. Set with a position.")
    ] = None
    ahead: Annotated[common.Work | None, doc("The work ahead of it. Set with a position.")] = None
    since: Annotated[Time, doc("When it entered this phase.")] = ""
    requests: Annotated[Amounts, doc("What all of its pods ask for, as quota counts it.")] = {}
    reason: Annotated[str, doc("Why it does not run, in one CamelCase word.")] = ""
    message: Annotated[str, doc("The same as a sentence.")] = ""
    needs_change: Annotated[bool, doc("It cannot start until it or the queues change.")] = False
    blockers: Annotated[list[Blocker], doc("Everything in its way. The first gives reason.")] = []
    suggestions: Annotated[list[Suggestion], doc("Changes that would let it start now.")] = []
    limits: Annotated[list[LimitStanding], doc("The concurrency limits that apply to it.")] = []
    assignments: Annotated[list[Assignment], doc("The quota it holds or is about to get.")] = []
    placement: Annotated[
        Placement | None, doc("Whether its pods fit on the nodes. Needs placement.enabled.")
    ] = None
    victims: Annotated[int, doc("How many running Workloads must stop to make room for it.")] = 0
    victim_workloads: Annotated[list[OtherWorkload], doc("The first 50 of those.")] = []
    preemption: Annotated[Preemption | None, doc("Whether it preempts, or is preempted.")] = None
    pods_ready: Annotated[
        bool | None, doc("Once Admitted: whether all its pods are ready. Absent if not known.")
    ] = None
    timeline: Annotated[list[TimelineEvent], doc("What has happened to it, oldest first.")] = []
    time_spent: Annotated[TimeSpent | None, doc("Set once it has been evicted or held.")] = None
    expected_end_time: Annotated[
        Time, doc("With detail=true: its median start, plus the median of what it has yet to run.")
    ] = ""
    estimate: Annotated[Estimate | None, doc("When it will start. Set while it is Waiting.")] = None
    passed_by: Annotated[int, doc("How many later Workloads have got quota while it waits.")] = 0
    backfill: Annotated[Backfill | None, doc("What is, or was, reserved for it.")] = None
    fair_sharing: Annotated[
        common.FairShare | None, doc("Its ClusterQueue's share, while it waits under fair sharing.")
    ] = None
    approximate: common.Approximate = False
    approximate_reasons: common.ApproximateReasons = []


class PositionList(Model, kw_only=True):
    """What a list of QueuePositions has besides its items."""

    total: Annotated[int | None, doc("With orderBy=queue: how many are selected in all.")] = None


class QueuePreviewSpec(Model, kw_only=True):
    """What to try."""

    job: Annotated[
        dict[str, Any],
        doc("A Job, an object of another kind that can be queued, or a group's Pods as a PodList."),
    ]


class QueuePreviewStatus(QueuePosition, kw_only=True):
    """What the Job's QueuePosition would say once the admission loop has looked at it."""

    would_start: Annotated[bool, doc("It would be admitted now, or once its victims stop.")]
    warnings: Annotated[list[str], doc("What the Job asks for that would have no effect.")] = []


class QueuePreview(Model, kw_only=True):
    """What would happen to a Job if it were submitted now. Nothing is stored."""

    spec: Annotated[QueuePreviewSpec, doc("The question. It is left out of the answer.")]
    status: Annotated[QueuePreviewStatus | None, doc("The answer.")] = None
