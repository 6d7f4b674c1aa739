"""What `decide` answers, and the reasons for which a Workload may not run.

To add a reason:
1. Name it: in `Waiting` (model/vocabulary.py) if the QuotaReserved condition stores it, otherwise
   in `Reason`. Put it in `PERMANENT` too if waiting cannot end it; clients learn that from the API.
2. Give it, in one of these ways:
   - As a `Blocker` from decide.py. It then blocks a StrictFIFO queue, unless `is_inadmissible`
     lets it by. flavors/assigner.py ranks those that rule out a flavor, in `_SEVERITY`.
   - From workload/obstacles.py, if it keeps the scheduler from looking at the Workload. List it in
     `_TRANSIENT_REASONS` of workload/lifecycle.py, which clears it afterwards.
   - From cycle.py, if it depends on other heads. insight/explain/reasons.py must agree.
   - As a `Cause` from insight/explain/reasons.py, if it has no effect on admission.
3. If it makes a start time meaningless, list it in `_HOLDS` of insight/estimates/estimator.py.
4. If it rests on state that is not in the Store, have the snapshot announce its changes, await
   them in heads/conditions.py, and add its revision to `CohortEvaluation._revisions`.
5. Add its row to docs/reference/reasons.md and its case to tests/insight/test_reasons.py.
"""

from enum import IntEnum, StrEnum
from typing import NamedTuple

from visibility.cache.queues.backlog import Explanation
from visibility.cache.quota.holders import Holder
from visibility.model.core.taints import Taint
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.workload import PodSetAssignment, Usage, total_usage
from visibility.model.quantity import format_amount
from visibility.model.vocabulary import Preemption, Waiting
from visibility.scheduler.placement.attempts import Attempt


class Reason(StrEnum):
    """The reasons that only the API gives. Where Kueue has a word for one, it is that word."""

    BEHIND_HEAD = "BehindStrictFIFOHead"
    BACKOFF = "RequeueBackoff"
    REPLACEMENT_PODS = "WaitingForReplacementPods"
    INCOMPLETE = "IncompletePodGroup"
    TERMINATING = "Terminating"
    CHECKS = "UnsatisfiedAdmissionChecks"
    EVICTED = "Evicted"
    REFUSED = "Refused"
    CANNOT_SHRINK = "CannotShrink"
    UNSCHEDULABLE = "PodsUnschedulable"
    START_REFUSED = "StartRefused"
    PODS_REFUSED = "PodsRefused"
    SCALE_UP = "NeedsScaleUp"
    RESERVED = "ReservedForAnother"
    STARVED = "Starved"
    TOO_LARGE = "PodLargerThanNodes"


PERMANENT = frozenset[str](
    {
        Waiting.MISCONFIGURED,
        Waiting.EXCEEDS_MAX_QUOTA,
        Waiting.TOPOLOGY,
        Waiting.NO_MATCHING_FLAVOR,
        Waiting.DEACTIVATED,
        Reason.REFUSED,
        Reason.TOO_LARGE,
    }
)
"""The reasons that last until somebody changes the Workload, the queues or the nodes."""


class Fit(IntEnum):
    """How well a Workload fits its ClusterQueue's quota, from worst to best."""

    NONE = 0
    ENTITLED = 1
    """It could make room by preemption, but finds no victims."""
    PREEMPTS_OWN = 2
    RECLAIMS = 3
    NOW = 4


class Victim(NamedTuple):
    holder: Holder
    reason: Preemption


class Blocker(NamedTuple):
    """One thing in a Workload's way. Amounts are millicores for cpu, otherwise units."""

    reason: Waiting
    detail: str = ""
    """In words, for what has no numbers."""
    pod_set: str = ""
    flavor: str = ""
    resource: str = ""
    requested: int = 0
    free: int = 0
    limit: int = 0
    taint: Taint | None = None
    label: str = ""
    """The flavor's node label that the pod's selector or affinity rules out."""
    slot: ConcurrencySlot | None = None
    attempt: Attempt | None = None
    """How far its pods got on the nodes."""
    reserved_from: int = 0
    """The start time of the backfill reservation that needs this quota."""

    def __str__(self) -> str:
        """The message for the stored condition. It leaves out what is free, which soon changes."""
        if self.detail:
            return self.detail
        need = f"needs {format_amount(self.resource, self.requested)} {self.resource}"
        if self.reason is Waiting.EXCEEDS_MAX_QUOTA:
            most = format_amount(self.resource, self.limit)
            return f"{need} of flavor {self.flavor}, where at most {most} can ever be had"
        return f"{need} of flavor {self.flavor}, more than is free"


class Shortfall(NamedTuple):
    """What one pod set asks of one resource group, in none of whose flavors it can have that."""

    flavors: tuple[str, ...]
    """Those that it could run on."""
    amounts: tuple[tuple[str, int], ...]
    is_all: bool
    """Whether the Workload asks for nothing else."""


class Verdict(NamedTuple):
    fit: Fit
    assignments: tuple[PodSetAssignment, ...] = ()
    """What it gets, or would get; empty for Fit.NONE."""
    borrowing: int = 0
    """0 within nominal quota, otherwise the height of the lowest cohort that has room."""
    victims: tuple[Victim, ...] = ()
    reason: Waiting | None = None
    """None only for Fit.NOW."""
    blockers: tuple[Blocker, ...] = ()
    quota_reason: Waiting | None = None
    """Where a limit gives the reason: the one that it would have without the limit."""
    shortfall: Shortfall | None = None

    @property
    def usage(self) -> Usage:
        return total_usage(self.assignments)

    @property
    def viable(self) -> bool:
        """Whether it starts now, or once its victims have stopped."""
        return self.fit > Fit.ENTITLED

    @property
    def hinges_on_nodes(self) -> bool:
        return any(
            blocker.reason in (Waiting.FOR_NODES, Waiting.TOPOLOGY) for blocker in self.blockers
        )

    @property
    def hinges_on_backfill(self) -> bool:
        return any(blocker.reserved_from for blocker in self.blockers)

    @property
    def explanation(self) -> Explanation:
        assert self.reason is not None
        return Explanation(self.reason, "; ".join(dict.fromkeys(map(str, self.blockers)))[:2000])
