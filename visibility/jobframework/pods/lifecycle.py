"""The next step for a group of pods and its Workload. It follows from stored state alone.

A pod cannot be suspended, so to stop it is to delete it. The members of a plain group have a
finalizer, which keeps those that have ended in sight for as long as they count.
"""

from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from visibility.cache.snapshot import Snapshot
from visibility.jobframework.job_workload import with_readiness
from visibility.jobframework.pods.group import PodGroup
from visibility.jobframework.pods.places import Places, allot
from visibility.jobframework.pods.queued_pod import QueuedPod
from visibility.model import names, vocabulary
from visibility.model.kueue.workload import Workload
from visibility.model.vocabulary import Eviction
from visibility.workload import transitions

REPLACEMENT_SECONDS = 600
"""How long a group with no pod left to run waits for new ones."""

_REPLACEMENT = vocabulary.WAITING_FOR_REPLACEMENT_PODS


class Action(Enum):
    NONE = auto()
    CREATE_WORKLOAD = auto()
    UPDATE_WORKLOAD = auto()
    """Rewrites what a Workload without quota asks for."""
    STORE_STATUS = auto()
    DELETE_WORKLOAD = auto()
    UNFINALIZE_WORKLOAD = auto()
    UNGATE = auto()
    STOP = auto()
    DELETE_EXCESS = auto()
    DETACH = auto()
    """Takes pods out of their group, to be queued by themselves."""
    UNFINALIZE = auto()


class Step(NamedTuple):
    action: Action
    pods: tuple[QueuedPod, ...] = ()
    pod_sets: tuple[str, ...] = ()
    """For UNGATE, the pod set of each pod."""
    workload: Workload | None = None
    """For STORE_STATUS, its next state."""
    why: str = ""


_DONE = Step(Action.NONE)


class _Members(NamedTuple):
    gated: list[QueuedPod]
    running: list[QueuedPod]
    """With those that are terminating."""
    ended: list[QueuedPod]

    @classmethod
    def of(cls, group: PodGroup | None, now: float) -> "_Members":
        members = cls([], [], [])
        for pod in group.members if group else ():
            if pod.is_gated:
                members.gated.append(pod)
            elif pod.is_running(now):
                members.running.append(pod)
            # One without the finalizer has been replaced, or is left from an earlier Workload.
            elif names.POD_FINALIZER in pod.finalizers or not pod.group:
                members.ended.append(pod)
        return members

    @property
    def succeeded(self) -> list[QueuedPod]:
        return [p for p in self.ended if p.outcome and p.outcome.succeeded and not p.is_serving]

    @property
    def finalized(self) -> list[QueuedPod]:
        return [pod for pod in self.ended if names.POD_FINALIZER in pod.finalizers]


def next_step(
    snapshot: Snapshot,
    group: PodGroup | None,
    workload: Workload | None,
    wanted: dict[str, int] | None,
    now: float,
) -> Step:
    """`wanted` is how many pods of each pod set the group's parent wants in it, if it has one."""
    members = _Members.of(group, now)
    if workload is None:
        if step := _stop(members, "It has no Workload") or _unfinalize(members.finalized):
            return step
        may_queue = (
            group and members.gated and not (group.awaits or group.problem or group.prebuilt)
        )
        return Step(Action.CREATE_WORKLOAD) if may_queue else _DONE
    if workload.finished or workload.deleting:
        return _clean_up(members, workload)
    if not (members.running or members.gated) and wanted is not None and not any(wanted.values()):
        return Step(Action.DELETE_WORKLOAD)
    if wanted is None and (result := _result(members, workload, now)):
        return _store(transitions.finish(workload, *result, now))
    if workload.evicted or not workload.admitted:
        evicted = workload.when(vocabulary.EVICTED)
        why = evicted.message if evicted else ""
        if step := _stop(members, why or "Its Workload is not admitted"):
            return step
    return _follow(snapshot, group, members, workload, wanted, now)


def _follow(
    snapshot: Snapshot,
    group: PodGroup | None,
    members: _Members,
    workload: Workload,
    wanted: dict[str, int] | None,
    now: float,
) -> Step:
    """The step for a Workload that lives on, and has no pod that must stop."""
    updated = _with_reclaimable(workload, members, wanted)
    places = allot(snapshot, updated, members.gated, members.running)
    is_fast = wanted is not None or bool(group and group.members[0].is_fast)
    absent = places.vacant if not is_fast or not (places.placed or members.running) else 0
    updated = _with_replacement(updated, absent, now)
    if workload.evicted and workload.reservation:
        # In one write with the condition, or it would be admitted again without its pods.
        return _store(transitions.release(updated, now))

    if group and not (members.running or members.succeeded):
        is_outdated = _is_outdated(group, workload, places, wanted)
        if workload.reservation and (is_outdated or (absent and not (is_fast or members.ended))):
            message = "Its Pods have changed since its quota was reserved"
            return _store(transitions.evict(workload, Eviction.JOB_CHANGED, message, now))
        if is_outdated and workload.reclaimable:
            return _store(replace(workload, reclaimable=()))
        if is_outdated:
            return Step(Action.UPDATE_WORKLOAD)

    if not members.gated:
        updated = transitions.without_condition(updated, vocabulary.START_REFUSED)
    if workload.admitted:
        ready = sum(pod.is_ready and not pod.deleting for pod in members.running)
        is_ready = ready >= sum(map(updated.remaining, updated.pod_sets))
        updated = with_readiness(updated, is_ready, "group", now)
    if updated != workload:
        return _store(updated)
    return _for_pods(members, workload, places, has_parent=wanted is not None)


def _for_pods(members: _Members, workload: Workload, places: Places, has_parent: bool) -> Step:
    if places.overflow:
        return Step(Action.STOP, places.overflow, why="Its Workload has no place for it")
    if workload.admitted and places.startable:
        pods, pod_sets = zip(*places.startable, strict=True)
        return Step(Action.UNGATE, pods, pod_sets)
    # While it waits with places to fill, more pods may yet make a group of another shape.
    if places.excess and (workload.admitted or not places.vacant):
        return Step(Action.DETACH if has_parent else Action.DELETE_EXCESS, places.excess)
    # The last of its pods keep the Workload from the garbage collector.
    if not (members.gated or members.running or members.succeeded):
        return _DONE
    succeeded = {pod.uid for pod in members.succeeded}
    failed = (p for p in members.finalized if p.is_retriable and p.uid not in succeeded)
    return _unfinalize([pod for pod in failed if pod.deleting or not places.vacant]) or _DONE


def _clean_up(members: _Members, workload: Workload) -> Step:
    finished = workload.when(vocabulary.FINISHED)
    if finished and finished.reason == vocabulary.FAILED_TO_START and members.gated:
        return Step(Action.STOP, tuple(members.gated), why=finished.message)
    if step := _stop(members, "Its Workload is deleted or finished") or _unfinalize(
        members.finalized
    ):
        return step
    if names.IN_USE_FINALIZER in workload.finalizers:
        return Step(Action.UNFINALIZE_WORKLOAD)
    # New pods under the name of a group that has ended get a new Workload.
    return Step(Action.DELETE_WORKLOAD) if members.gated and not workload.deleting else _DONE


def _result(members: _Members, workload: Workload, now: float) -> tuple[str, str] | None:
    """The reason and message with which the Workload is finished, if it is."""
    if members.running:
        return None
    total, ended = sum(each.count for each in workload.pod_sets), members.ended
    succeeded = max(len(members.succeeded), sum(count for _, count in workload.reclaimable))
    if ended and not ended[0].group and ended[0].outcome:
        return "Succeeded" if succeeded else "Failed", ended[0].outcome.message
    message = f"Pods succeeded: {succeeded}/{total}"
    if succeeded >= total:
        return "Succeeded", message
    if members.gated:
        return None
    is_evicted_group = workload.evicted and ended and ended[0].group
    if all(pod.deleting for pod in ended) and not is_evicted_group:
        return "OwnerNotFound", "Its Pods are deleted"
    waiting = workload.when(_REPLACEMENT)
    gave_up = waiting is not None and now >= waiting.since + REPLACEMENT_SECONDS
    return ("Failed", message) if gave_up or not all(p.is_retriable for p in ended) else None


def _is_outdated(
    group: PodGroup, workload: Workload, places: Places, wanted: dict[str, int] | None
) -> bool:
    """Whether the gated pods make a whole group, and the Workload asks for something else."""
    if not group.suspended or group.awaits or group.problem or group.prebuilt:
        return False
    if wanted is not None and not any(pod.role in wanted for pod in group.members):
        return False
    terms = {(each.queue_name, each.max_execution_seconds) for each in (group, workload)}
    if len(terms) > 1 or not places.placed:
        return True
    if workload.reservation:
        return wanted is None and bool(places.excess and places.vacant)
    if wanted is not None:
        return wanted != {each.name: each.count for each in workload.pod_sets}
    asked, stored = ([(p.name, p.count, p.shape) for p in j.pod_sets] for j in (group, workload))
    return asked != stored or (group.is_single and group.submitted_at != workload.submitted_at)


def _with_reclaimable(
    workload: Workload, members: _Members, wanted: dict[str, int] | None
) -> Workload:
    """Gives back the places of pods that have succeeded, or that their parent no longer wants."""
    succeeded = Counter(pod.pod_set_name for pod in members.succeeded)
    running = Counter(pod.pod_set_name for pod in members.running)
    reclaimable = []
    for each in workload.pod_sets:
        spare = succeeded[each.name]
        if wanted is not None and workload.reservation:
            spare = each.count - max(wanted.get(each.name, 0), running[each.name])
        # What was given back may be another's by now.
        if (spare := max(spare, each.count - workload.remaining(each))) > 0:
            reclaimable.append((each.name, min(spare, each.count)))
    return replace(workload, reclaimable=tuple(reclaimable))


def _with_replacement(workload: Workload, absent: int, now: float) -> Workload:
    if not absent and workload.when(_REPLACEMENT) is None:
        return workload
    reason, message = vocabulary.PODS_READY, "No Pod needs replacing"
    if absent:
        evicted, total = workload.when(vocabulary.EVICTED), sum(p.count for p in workload.pod_sets)
        reason = evicted.reason if evicted else "PodsFailed"
        message = f"{absent} of the {total} Pods of its group must be replaced"
    return transitions.with_condition(workload, _REPLACEMENT, bool(absent), reason, message, now)


def _stop(members: _Members, why: str) -> Step | None:
    """Deletes the running pods, and then waits for them. None once they are gone."""
    if staying := tuple(pod for pod in members.running if not pod.deleting):
        return Step(Action.STOP, staying, why=why)
    return _DONE if members.running else None


def _unfinalize(pods: list[QueuedPod]) -> Step | None:
    return Step(Action.UNFINALIZE, tuple(pods)) if pods else None


def _store(workload: Workload) -> Step:
    return Step(Action.STORE_STATUS, workload=workload)
