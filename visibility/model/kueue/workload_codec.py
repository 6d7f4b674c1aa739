"""Parses Workloads, and renders a change of their status as a patch."""

from sys import intern
from typing import NamedTuple

import orjson
from msgspec.structs import replace

from visibility.model import names, vocabulary
from visibility.model.core.pod_rules import parse_rules
from visibility.model.core.shape import parse_shape
from visibility.model.core.sizes import parse_minimums
from visibility.model.document import Document
from visibility.model.interning import interner
from visibility.model.kueue import topology
from visibility.model.kueue.admission_codec import (
    backfill_patch,
    parse_admission,
    parse_backfill,
    render_admission,
)
from visibility.model.kueue.timeline import parse_timeline, render_timeline
from visibility.model.kueue.workload import (
    MAIN_POD_SET,
    SHRINKABLE,
    AdmissionCheckState,
    PodSet,
    PriorityClassRef,
    ResourceRequests,
    Workload,
    grace_seconds,
    is_held,
    parse_stamp,
    submitter_name,
)
from visibility.model.meta import (
    Owner,
    controller_of,
    labels_of,
    parse_conditions,
    positive,
    record_fields,
    render_conditions,
)
from visibility.model.times import format_time, parse_time

_pod_sets = interner(4096)
_seconds = interner(64)
_requests = interner(4096)

# What Kueue's library sends with every apply, as the field manager of admissions.
_APPLIED_CONDITIONS = frozenset(
    {
        vocabulary.ADMITTED,
        vocabulary.DEACTIVATION_TARGET,
        vocabulary.EVICTED,
        vocabulary.FINISHED,
        vocabulary.PODS_READY,
        vocabulary.PREEMPTED,
        vocabulary.QUOTA_RESERVED,
        vocabulary.REQUEUED,
        "BlockedOnPreemptionGates",
    }
)
_OTHER_STATUS = frozenset(
    {"clusterName", "nominatedClusterNames", "preemptionGates", "schedulingStats", "unhealthyNodes"}
)
_NO_STATUS = Workload(name="")


class SubmitterSource(NamedTuple):
    """The label or the annotation that names a Workload's submitter."""

    part: str = "annotations"
    key: str = names.SUBMITTER_ANNOTATION
    in_templates: bool = False
    """Whether to look in its pod templates too. Kueue copies those, and little else, of a job."""

    def read(self, document: Document) -> str:
        places = [document]
        if self.in_templates:
            pod_sets = (document.get("spec") or {}).get("podSets") or ()
            places += [each.get("template") or {} for each in pod_sets]
        for place in places:
            if name := ((place.get("metadata") or {}).get(self.part) or {}).get(self.key):
                return submitter_name(str(name))
        return ""


OUR_SUBMITTER = SubmitterSource()


def parse_workload(document: Document, submitter: SubmitterSource = OUR_SUBMITTER) -> Workload:
    metadata, spec = document["metadata"], document.get("spec") or {}
    status = document.get("status") or {}
    annotations = metadata.get("annotations") or {}
    labels, owner = labels_of(metadata), controller_of(document)
    framework = _framework(annotations, owner)
    job_uid = _job_uid(labels, annotations, owner, framework)
    if owner and job_uid == owner.uid:
        # One string, not two equal ones.
        job_uid = labels[names.JOB_UID_LABEL] = owner.uid
    # Nobody would resize the pods of any other Workload.
    min_requests = intern(annotations.get(names.MIN_REQUESTS_ANNOTATION, "")) if job_uid else ""
    shrinkable = intern(annotations.get(names.SHRINKABLE_ANNOTATION, "")) if min_requests else ""
    job_name = owner.name if owner and framework == names.BATCH_FRAMEWORK else ""
    pod_sets = tuple(_parse_pod_set(pod_set, job_name) for pod_set in spec.get("podSets") or ())
    if shrinkable == SHRINKABLE and len(pod_sets) == 1 and pod_sets[0].shape.demand.containers:
        minimums = parse_minimums(min_requests, spec["podSets"][0]["template"]["spec"])
        pod_sets = (replace(pod_sets[0], minimums=minimums.sizes),)
    pod_sets = _pod_sets(pod_sets)
    ref, namespace = spec.get("priorityClassRef"), metadata.get("namespace", "")
    requeue = status.get("requeueState") or {}
    priority, queue_name = spec.get("priority") or 0, intern(spec.get("queueName", ""))
    return Workload(
        **record_fields(document),
        problem=next((p.shape.problem for p in pod_sets if p.shape.problem), ""),
        unsupported=_unsupported(spec, annotations, pod_sets),
        labels=labels,
        owner=owner,
        job_uid=job_uid,
        framework=framework,
        created=_seconds(parse_time(metadata.get("creationTimestamp"))),
        submitted_at=parse_stamp(annotations),
        submitter=submitter.read(document),
        held=is_held(annotations),
        released_at=parse_stamp(annotations, names.RELEASED_AT_ANNOTATION),
        gates=annotations.get(names.GATES_ANNOTATION, ""),
        min_requests=min_requests,
        shrinkable=shrinkable,
        listing=_listing(metadata, priority, queue_name),
        queue_name=queue_name,
        priority=priority,
        priority_class=PriorityClassRef(ref["kind"], ref["name"]) if ref else None,
        active=spec.get("active") is not False,
        max_execution_seconds=spec.get("maximumExecutionTimeSeconds"),
        deadline_seconds=positive(annotations.get(names.DEADLINE_ANNOTATION)) if job_uid else None,
        grace_seconds=grace_seconds(p.get("template") or {} for p in spec.get("podSets") or ()),
        pod_sets=pod_sets,
        conditions=parse_conditions(status),
        admission=parse_admission(status.get("admission"), pod_sets, namespace),
        checks=tuple(map(_parse_check, status.get("admissionChecks") or ())),
        reclaimable=tuple((p["name"], p["count"]) for p in status.get("reclaimablePods") or ()),
        requeue_count=requeue.get("count") or 0,
        requeue_at=parse_time(requeue.get("requeueAt")) or None,
        past_execution_seconds=status.get("accumulatedPastExecutionTimeSeconds") or 0,
        resource_requests=_parse_requests(status.get("resourceRequests")),
        backfill=parse_backfill(status.get("backfillReservation")),
        promise_moved_by=status.get("promiseMovedBy", ""),
        timeline=parse_timeline(status.get("timeline")),
        other_status={key: status[key] for key in _OTHER_STATUS.intersection(status)} or None,
    )


def _parse_pod_set(document: Document, job_name: str) -> PodSet:
    return PodSet(
        name=document.get("name", MAIN_POD_SET),
        shape=parse_shape((document.get("template") or {}).get("spec")),
        count=document.get("count", 1),
        min_count=document.get("minCount"),
        rules=parse_rules(document.get("template"), job_name),
        topology=topology.parse_request(document.get("topologyRequest")),
    )


def _framework(annotations: dict[str, str], owner: Owner | None) -> str:
    if given := annotations.get(names.FRAMEWORK_ANNOTATION):
        return intern(given)
    if names.GROUP_WORKLOAD_ANNOTATION in annotations:
        return names.POD_FRAMEWORK
    return owner.framework if owner else names.BATCH_FRAMEWORK


def _job_uid(
    labels: dict[str, str], annotations: dict[str, str], owner: Owner | None, framework: str
) -> str:
    if framework != names.BATCH_FRAMEWORK and names.FRAMEWORK_ANNOTATION not in annotations:
        return ""
    # The label outlives the owner reference when a Job is deleted with --cascade=orphan.
    uid = labels.get(names.JOB_UID_LABEL, "")
    if owner is None or framework == names.POD_FRAMEWORK:
        return uid
    return uid if (owner.framework, owner.uid) == (framework, uid) else ""


def _unsupported(
    spec: Document, annotations: dict[str, str], pod_sets: tuple[PodSet, ...]
) -> tuple[str, ...]:
    asked = {
        "preemption gates": spec.get("preemptionGates"),
        "elastic Jobs": annotations.get("kueue.x-k8s.io/elastic-job") == "true",
        "quota for device claims (resourceClaims)": any(p.shape.claims_devices for p in pod_sets),
    }
    return tuple(feature for feature, wanted in asked.items() if wanted)


def _listing(metadata: Document, priority: int, queue_name: str) -> bytes:
    identity = {key: metadata.get(key) for key in ("name", "namespace", "creationTimestamp")}
    if owners := metadata.get("ownerReferences"):
        keys = ("apiVersion", "kind", "name", "uid")
        identity["ownerReferences"] = [{key: owner.get(key) for key in keys} for owner in owners]
    item = {"metadata": identity, "priority": priority, "localQueueName": queue_name}
    return orjson.dumps(item).removesuffix(b"}")


def _parse_requests(entries: list[Document] | None) -> ResourceRequests:
    if not entries:
        return ()
    return _requests(
        tuple((e["name"], tuple(sorted((e.get("resources") or {}).items()))) for e in entries)
    )


def _parse_check(document: Document) -> AdmissionCheckState:
    return AdmissionCheckState(
        name=document["name"],
        state=document["state"],
        since=parse_time(document.get("lastTransitionTime")),
        message=document.get("message", ""),
        requeue_after=document.get("requeueAfterSeconds"),
        retries=document.get("retryCount"),
        pod_set_updates=tuple(document.get("podSetUpdates") or ()),
    )


def status_patch(old: Workload, new: Workload) -> Document:
    """A merge patch with only what changed, so that other controllers' fields are left alone."""
    patch = backfill_patch(old, new)
    if new.conditions != old.conditions:
        patch["conditions"] = render_conditions(new.conditions)
    if new.admission != old.admission:
        patch["admission"] = render_admission(new.admission) if new.admission else None
        before, after = old.admission, new.admission
        if before and after and before.assignments == after.assignments:
            # Another writer may have put more in them than we keep.
            del patch["admission"]["podSetAssignments"]
    if new.checks != old.checks:
        patch["admissionChecks"] = [_render_check(check) for check in new.checks] or None
    if new.reclaimable != old.reclaimable:
        patch["reclaimablePods"] = [{"name": n, "count": c} for n, c in new.reclaimable] or None
    if (new.requeue_count, new.requeue_at) != (old.requeue_count, old.requeue_at):
        state = {
            "count": new.requeue_count or None,
            "requeueAt": format_time(new.requeue_at) if new.requeue_at else None,
        }
        patch["requeueState"] = state if any(state.values()) else None
    if new.past_execution_seconds != old.past_execution_seconds:
        patch["accumulatedPastExecutionTimeSeconds"] = new.past_execution_seconds or None
    if new.resource_requests != old.resource_requests:
        requests = [{"name": n, "resources": dict(r)} for n, r in new.resource_requests]
        patch["resourceRequests"] = requests or None
    if new.timeline and new.timeline != old.timeline:
        patch["timeline"] = render_timeline(new.timeline)
    if (now := new.other_status or {}) != (earlier := old.other_status or {}):
        patch |= {
            k: now.get(k) for k in now.keys() | earlier.keys() if now.get(k) != earlier.get(k)
        }
    return patch


def applied_status(old: Workload, new: Workload) -> Document | None:
    """The status to send by server-side apply; None if the change takes a merge patch.

    Kueue's library releases an admission by leaving it out of an apply, which removes only what
    the same field manager has applied. So reservations are applied, and so are the
    resourceRequests that they replace. But an apply cannot remove what others wrote, and the
    library's next one would drop the fields that Kueue does not have.
    """
    admission = new.admission
    if old.admission or not (admission or new.resource_requests != old.resource_requests):
        return None
    if (old.checks and old.checks != new.checks) or new.sizes:
        return None
    if any(each.backfill or each.promise_moved_by for each in (old, new)):
        return None
    if admission and (admission.slots or not admission.cluster_queue):
        return None
    conditions = tuple(c for c in new.conditions if c.type in _APPLIED_CONDITIONS)
    applied = replace(new, conditions=conditions, reclaimable=(), timeline=None)
    status = status_patch(_NO_STATUS, applied)
    return _without_nulls(status)


def _without_nulls(patch: Document) -> Document:
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in patch.items()
        if value is not None
    }


def _render_check(check: AdmissionCheckState) -> Document:
    fields = {
        "name": check.name,
        "state": check.state,
        "message": check.message,
        "lastTransitionTime": format_time(check.since),
        "requeueAfterSeconds": check.requeue_after,
        "retryCount": check.retries,
        "podSetUpdates": list(check.pod_set_updates) or None,
    }
    return {key: value for key, value in fields.items() if value is not None}
