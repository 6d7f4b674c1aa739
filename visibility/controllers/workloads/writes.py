"""Stores a Workload's next state, and tells of it in Events."""

import time

from visibility.controllers.context import LeaderContext
from visibility.kube.errors import ApiError
from visibility.kube.writes import apply_status, set_finalizer, update
from visibility.model import kinds, vocabulary
from visibility.model.kueue.workload import Workload
from visibility.model.kueue.workload_codec import applied_status, status_patch
from visibility.model.names import IN_USE_FINALIZER
from visibility.model.vocabulary import Eviction, Waiting
from visibility.scheduler.verdict import PERMANENT
from visibility.workload.transitions import finish

_ADMISSION_MANAGER = "kueue-admission"
_ANNOUNCED = (vocabulary.QUOTA_RESERVED, vocabulary.ADMITTED, vocabulary.PREEMPTED)
# Deactivation is somebody's decision, not a mistake to warn of.
_WARNED_OF = PERMANENT - {Waiting.DEACTIVATED}


async def store(leader: LeaderContext, old: Workload, new: Workload) -> int:
    """Returns the resourceVersion that holds the change."""
    if new.active != old.active:
        return await update(leader.client, kinds.WORKLOAD, old, {"spec": {"active": new.active}})
    if status := applied_status(old, new):
        version = await apply_status(leader.client, kinds.WORKLOAD, old, status, _ADMISSION_MANAGER)
    elif status := status_patch(old, leader.cache.timelines.carried(old, new)):
        version = await update(leader.client, kinds.WORKLOAD, old, {"status": status}, "status")
    else:
        return int(old.resource_version)
    if new.backfill != old.backfill and version == int(old.resource_version):
        # No event would ever follow this write.
        raise ApiError(422, "Invalid", "its CRD lacks status.backfillReservation; install again")
    _announce(leader, old, new)
    return version


async def remove_finalizer(leader: LeaderContext, workload: Workload) -> None:
    """Drops our finalizer from a Workload that is finished or deleted, and whose pods are gone."""
    if workload.reservation and set(workload.finalizers) - {IN_USE_FINALIZER}:
        # Someone else keeps it in existence, and it would hold its quota for as long.
        await store(leader, workload, finish(workload, "Deleted", "It is deleted", time.time()))
    else:
        await set_finalizer(leader.client, kinds.WORKLOAD, workload, False)


def _announce(leader: LeaderContext, old: Workload, new: Workload) -> None:
    record = leader.events.record
    for type_ in _ANNOUNCED:
        if (condition := new.when(type_)) and not old.when(type_):
            record(kinds.WORKLOAD, new, type_, condition.message)
    if (evicted := new.when(vocabulary.EVICTED)) and not old.evicted:
        record(kinds.WORKLOAD, new, f"EvictedDueTo{evicted.reason}", evicted.message)
    target = new.when(vocabulary.DEACTIVATION_TARGET)
    if target and target.reason == Eviction.ADMISSION_CHECK and not old.when(target.type):
        record(kinds.WORKLOAD, new, "AdmissionCheckRejected", target.message, warning=True)
    if new.awaits_victims and not old.awaits_victims:
        # They may belong to another tenant, so they are not named.
        record(kinds.WORKLOAD, new, "PreemptedWorkload", "Other Workloads are preempted for it")
    waiting = new.condition(vocabulary.QUOTA_RESERVED)
    if waiting and new.waiting_reason not in ("", old.waiting_reason, Waiting.PENDING_EVALUATION):
        message, warning = f"{waiting.reason}: {waiting.message}", waiting.reason in _WARNED_OF
        record(kinds.WORKLOAD, new, "Pending", message, warning=warning, minor=True)
        # People look at their Job first, so it hears of this too.
        leader.report_to_owner(new, "Pending", message, warning, minor=True)
