"""Kueue's condition types, reasons and policies. Tools built for Kueue depend on the spelling."""

from enum import StrEnum

ACTIVE = "Active"
ADMITTED = "Admitted"
DEACTIVATION_TARGET = "DeactivationTarget"
EVICTED = "Evicted"
FINISHED = "Finished"
ORPHANED = "Orphaned"
"""Not in Kueue: its job is deleted, but pods live on that nobody can tell to stop."""
PODS_READY = "PodsReady"
PODS_REFUSED = "PodsRefused"
"""Not in Kueue: its Job has started, and the cluster refuses to create pods for it."""
PREEMPTED = "Preempted"
QUOTA_RESERVED = "QuotaReserved"
REQUEUED = "Requeued"
START_REFUSED = "StartRefused"
"""Not in Kueue: it is admitted, and the cluster has refused the write that would start its job."""
WAITING_FOR_REPLACEMENT_PODS = "WaitingForReplacementPods"

FAILED_TO_START = "FailedToStart"
"""The reason of Finished, where what admission would add to the pods contradicts itself."""
OUT_OF_TIME = "MaximumExecutionTimeExceeded"
"""A cause of deactivation."""
INCOMPLETE_POD_GROUP = "IncompletePodGroup"
NOT_A_JOB = "it is of no kind that can be queued"
"""How a preview refuses another kind, by which the plugin knows to leave that object out."""
WOULD_NOT_BE_QUEUED = " would not be queued: "
"""In a preview's warning, this stands before the cause."""
CLAIMS_REFUSED = "Inadmissible"
"""The reason of Requeued, where Kueue cannot resolve a Workload's device claims."""


class Waiting(StrEnum):
    """Why QuotaReserved is False. Kueue lacks FOR_LIMIT, FOR_NODES, HELD and INVALID_SETTINGS."""

    PENDING_EVALUATION = "PendingEvaluation"
    FOR_QUOTA = "WaitingForQuota"
    FOR_LIMIT = "WaitingForConcurrencyLimit"
    FOR_NODES = "WaitingForNodes"
    TOPOLOGY = "TopologyPlacementFailed"
    EXCEEDS_MAX_QUOTA = "ExceedsMaxQuota"
    NO_MATCHING_FLAVOR = "NoMatchingFlavor"
    FOR_VICTIMS = "WaitingForPreemptedWorkloads"
    FOR_PODS_READY = "WaitingForPodsReady"
    MISCONFIGURED = "Misconfigured"
    INVALID_SETTINGS = "InvalidSettings"
    SUSPENDED = "Suspended"
    GATED = "AdmissionGated"
    DEACTIVATED = "Deactivated"
    ON_HOLD = "OnHold"
    """By the controller that owns the Workload."""
    HELD = "Held"
    """By a user."""


class Eviction(StrEnum):
    PREEMPTED = "Preempted"
    PODS_READY_TIMEOUT = "PodsReadyTimeout"
    ADMISSION_CHECK = "AdmissionCheck"
    CLUSTER_QUEUE_STOPPED = "ClusterQueueStopped"
    LOCAL_QUEUE_STOPPED = "LocalQueueStopped"
    DEACTIVATED = "Deactivated"
    NODE_FAILURES = "NodeFailures"
    JOB_CHANGED = "JobChanged"
    """Not in Kueue, which deletes the Workload instead, and its history with it."""
    CANNOT_SHRINK = "CannotShrink"
    """Not in Kueue: it was given quota for a smaller size, which the cluster then refused."""
    START_REFUSED = "StartRefused"
    """Not in Kueue: the cluster went on refusing to start its job."""


class Preemption(StrEnum):
    IN_CLUSTER_QUEUE = "InClusterQueue"
    RECLAMATION = "InCohortReclamation"
    WHILE_BORROWING = "InCohortReclaimWhileBorrowing"
    FAIR_SHARING = "InCohortFairSharing"


class PreemptionStrategy(StrEnum):
    """Under fair sharing, how a preemptor's share must compare with its victim's."""

    FINAL_SHARE = "LessThanOrEqualToFinalShare"
    INITIAL_SHARE = "LessThanInitialShare"


class CheckState(StrEnum):
    PENDING = "Pending"
    READY = "Ready"
    RETRY = "Retry"
    REJECTED = "Rejected"


class StopPolicy(StrEnum):
    NONE = "None"
    HOLD = "Hold"
    HOLD_AND_DRAIN = "HoldAndDrain"


class PreemptionPolicy(StrEnum):
    NEVER = "Never"
    LOWER_PRIORITY = "LowerPriority"
    LOWER_OR_NEWER_EQUAL_PRIORITY = "LowerOrNewerEqualPriority"
    ANY = "Any"


class BackfillBasis(StrEnum):
    """What the start time of a backfill reservation rests on, from the firmest down."""

    PROMISED = "Promised"
    TIME_LIMITS = "TimeLimits"
    """Enforced limits, but the Workload needs more than its ClusterQueue's own quota."""
    RUN_TIMES = "RunTimes"


class PromiseMove(StrEnum):
    """Why a promised start has moved later, or was withdrawn."""

    HIGHER_PRIORITY = "HigherPriority"
    LESS_QUOTA = "LessQuota"
    HOLD = "Hold"
    CHANGED = "WorkloadChanged"
    LATE_STOP = "LateStop"
