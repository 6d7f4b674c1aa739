"""The pods that share a Workload, as one job. A single Pod is a group of one."""

import uuid
from collections import Counter
from collections.abc import Iterable
from typing import Self

from msgspec.structs import replace

from visibility.jobframework.job import Job, JobPodSet, JobResult
from visibility.jobframework.pods.queued_pod import Parent, QueuedPod
from visibility.model import kinds, names
from visibility.model.core.requests import declared_requests
from visibility.model.frameworks.shipped import SHIPPED
from visibility.model.kueue.workload import MAIN_POD_SET, MOST_POD_SETS
from visibility.model.meta import Key, Owner

# Labels that a Workload does not take from its pods: they differ between them, or over time.
_PER_POD = frozenset(
    {
        "apps.kubernetes.io/pod-index",
        "controller-revision-hash",
        "leaderworkerset.sigs.k8s.io/worker-index",
        "statefulset.kubernetes.io/pod-name",
        names.CLUSTER_QUEUE_LABEL,
        names.LOCAL_QUEUE_LABEL,
        names.MANAGED_LABEL,
        names.POD_GROUP_INDEX_LABEL,
        names.POD_JOB_UID_LABEL,
        names.POD_SET_LABEL,
    }
)


class PodGroup(Job, frozen=True, gc=False, kw_only=True):
    """Has the name of its Workload. Its `pod_sets` are what its gated members would ask for."""

    kind = kinds.POD
    suspend_path = ()
    index_label = names.POD_GROUP_INDEX_LABEL

    members: tuple[QueuedPod, ...] = ()
    """Oldest first."""
    parent: Parent | None = None

    @classmethod
    def of(cls, pods: Iterable[QueuedPod]) -> Self:
        """Needs at least one pod."""
        members = tuple(sorted(pods, key=lambda p: (p.submitted_at or p.created * 10**6, p.name)))
        gated = [pod for pod in members if pod.is_gated]
        alive = [pod for pod in members if not (pod.outcome or pod.deleting)]
        first, (namespace, name) = (alive or members)[0], members[0].workload_key
        chosen = gated[: 1 if first.is_fast else first.total] or [first]
        pod_sets, missing = _pod_sets(chosen), 0 if first.is_fast else first.total - len(gated)
        parent = first.parent if first.group else None
        return cls(
            namespace=namespace,
            name=name,
            uid=_uid(first),
            problem=_problem(chosen, pod_sets),
            unsupported=first.unsupported,
            labels={key: value for key, value in first.labels.items() if key not in _PER_POD},
            created=chosen[-1].created,
            # It takes its place when it is complete, so that one pod cannot hold it for many.
            submitted_at=chosen[-1].submitted_at,
            submitter=first.known_submitter,
            held=any(pod.held for pod in alive),
            prebuilt="" if parent else first.prebuilt,
            awaits=_incomplete(first.total, missing) if gated and missing > 0 else "",
            gates=first.gates,
            max_execution_seconds=first.max_execution_seconds,
            active_deadline_seconds=first.active_deadline_seconds,
            pod_priority_class=first.pod_priority_class,
            pod_sets=pod_sets,
            scalable=False,
            suspended=bool(gated),
            outcome=None if alive else first.outcome or JobResult(False, ""),
            members=members,
            parent=parent,
        )

    @property
    def is_single(self) -> bool:
        return not self.members[0].group

    @property
    def workload_key(self) -> Key:
        return self.key

    @property
    def workload_owner(self) -> Owner | None:
        if self.parent and (declared := SHIPPED.get(self.parent.framework)):
            return Owner(declared.kind, self.parent.name, self.parent.uid, declared.api_version)
        return self.members[0].workload_owner if self.is_single else None

    @property
    def objects(self) -> tuple[Job, ...]:
        return self.members

    @property
    def frameworks(self) -> tuple[str, ...]:
        return self.members[0].frameworks


def _uid(member: QueuedPod) -> str:
    """A group that no one object stands for gets a UID from its name, to outlive its members."""
    if not (member.group or member.prebuilt):
        return member.uid
    if member.parent and not member.parent.replica:
        return member.parent.uid
    return str(uuid.uuid5(uuid.NAMESPACE_URL, "/".join(member.workload_key)))


def _pod_sets(pods: list[QueuedPod]) -> tuple[JobPodSet, ...]:
    first = pods[0]
    if not first.group:
        return (replace(first.pod_sets[0], name=MAIN_POD_SET),)
    counts = {first.role: first.total} if first.is_fast else Counter(pod.role for pod in pods)
    oldest = {pod.role: pod.pod_sets[0] for pod in reversed(pods)}
    return tuple(replace(oldest[role], name=role, count=n) for role, n in sorted(counts.items()))


def _incomplete(total: int, missing: int) -> str:
    verb = "is" if missing == 1 else "are"
    return f"{missing} of the {total} Pods of its group {verb} missing; it is queued once complete"


def _problem(pods: list[QueuedPod], pod_sets: tuple[JobPodSet, ...]) -> str:
    if len(pod_sets) > MOST_POD_SETS:
        return f"its Pods have {len(pod_sets)} shapes, and a group may have {MOST_POD_SETS}"
    first, demands = pods[0], {each.name: declared_requests(each.shape.demand) for each in pod_sets}
    for pod in pods:
        if pod.problem:
            return f"Pod {pod.name}: {pod.problem}"
        if pod.queue_name != first.queue_name:
            return f"Pods {first.name} and {pod.name} differ in {names.QUEUE_LABEL}"
        if pod.total != first.total:
            return f"Pods {first.name} and {pod.name} differ in {names.POD_GROUP_SIZE_ANNOTATION}"
        if pod.group and declared_requests(pod.pod_sets[0].shape.demand) != demands[pod.role]:
            return f"Pod {pod.name} has the {names.ROLE_ANNOTATION} of a Pod with other resources"
    return ""
