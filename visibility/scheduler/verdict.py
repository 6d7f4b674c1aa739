"""What the decision function answers."""

from enum import IntEnum
from typing import NamedTuple

from visibility.cache.queues.backlog import Explanation
from visibility.cache.quota.reservations import Holder
from visibility.model.core.taints import Taint
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.workload import PodSetAssignment, Usage
from visibility.model.quantity import format_amount
from visibility.model.vocabulary import Preemption, Waiting
from visibility.scheduler.placement.attempts import Attempt


class Fit(IntEnum):
    """From worst to best."""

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

    def __str__(self) -> str:
        """Leaves out what is free: this is stored, and must stay true while the reason does."""
        if self.detail:
            return self.detail
        need = f"needs {format_amount(self.resource, self.requested)} {self.resource}"
        if self.reason is Waiting.EXCEEDS_MAX_QUOTA:
            most = format_amount(self.resource, self.limit)
            return f"{need} of flavor {self.flavor}, where at most {most} can ever be had"
        return f"{need} of flavor {self.flavor}, more than is free"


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

    @property
    def usage(self) -> Usage:
        usage: Usage = {}
        for assignment in self.assignments:
            for fr, amount in assignment.usage:
                usage[fr] = usage.get(fr, 0) + amount
        return usage

    @property
    def viable(self) -> bool:
        """It starts now, or once its victims have stopped."""
        return self.fit > Fit.ENTITLED

    @property
    def hinges_on_nodes(self) -> bool:
        return any(blocker.reason is Waiting.FOR_NODES for blocker in self.blockers)

    @property
    def explanation(self) -> Explanation:
        assert self.reason is not None
        return Explanation(self.reason, "; ".join(dict.fromkeys(map(str, self.blockers)))[:2000])
