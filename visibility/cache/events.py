"""What a Snapshot announces to those who keep track of each ClusterQueue's head.

A queue is named by its ClusterQueue. The empty name stands for the Workloads that name none.
"""

from collections.abc import Collection
from typing import NamedTuple

from visibility.cache.queues.backlog import Group
from visibility.cache.quota.tree import QuotaNode
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.workload import Usage


class GroupsChanged(NamedTuple):
    """Groups have come, gone or moved in their queue. With none, the head gets another look."""

    queue: str
    groups: Collection[Group] = ()
    wakes: bool = False
    """Whether their verdicts may have changed too."""


class UsageChanged(NamedTuple):
    """A Workload has taken this quota, or has given it up or become easier to preempt."""

    queue: str
    usage: Usage
    freed: bool


class BackfillChanged(NamedTuple):
    """A backfill reservation has come, gone or moved."""

    queue: str


class SlotFreed(NamedTuple):
    slot: ConcurrencySlot


class SlotFilled(NamedTuple):
    """The last place under a limit has been taken."""

    slot: ConcurrencySlot


class NodesChanged(NamedTuple):
    pass


class AdmissionResumed(NamedTuple):
    """What held back every head, whatever its verdict, is over."""


class QueueChanged(NamedTuple):
    """A ClusterQueue has a new spec, or has joined or left the tree that has or had this root."""

    queue: str
    root: QuotaNode


class VerdictsVoided(NamedTuple):
    """Any verdict may have changed."""


Event = (
    GroupsChanged
    | UsageChanged
    | BackfillChanged
    | SlotFreed
    | SlotFilled
    | NodesChanged
    | AdmissionResumed
    | QueueChanged
    | VerdictsVoided
)
