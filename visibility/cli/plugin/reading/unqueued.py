"""What became of a Job or Workload that has no QueuePosition, in the form of one."""

import time

from visibility.cli.plugin.kube.client import Client, path
from visibility.cli.plugin.kube.errors import ignoring
from visibility.cli.plugin.reading.routes import API_VERSION, BATCH, kueue_api
from visibility.cli.plugin.reading.targets import JOB, WORKLOAD, Scope, Target, field_of
from visibility.model.document import Document
from visibility.model.names import JOB_UID_LABEL, KUEUE_GROUP, QUEUE_LABEL, SUBMITTED_AT_ANNOTATION
from visibility.model.times import parse_time

_PATIENCE = 30
# The server never reports these phases.
FINISHED, NOT_QUEUED, DELETED = "Finished", "NotQueued", "Deleted"


def look_up(client: Client, namespace: str, target: Target) -> Document | None:
    route = path(BATCH, namespace, "jobs", target.name)
    if target.kind in ("", JOB) and (job := client.find(route)):
        return _job_position(job, _job_state(client, job))
    if target.kind in ("", WORKLOAD) and (api := kueue_api(client, KUEUE_GROUP)):
        workload = client.find(path(api, namespace, "workloads", target.name))
        return workload and _position(workload, _workload_state(workload))
    return None


def held_jobs(client: Client, scope: Scope) -> list[Document]:
    """The suspended Jobs that our webhook holds. Empty for a user who may not list Jobs."""
    route, jobs = path(BATCH, scope.namespace, "jobs"), list[Document]()
    with ignoring(403, 404):
        jobs, _ = client.collect(route, {"labelSelector": scope.labels})
    return [
        _job_position(job, _on_its_way(job))
        for job in jobs
        if job["spec"].get("suspend") and _is_stamped(job) and not _condition(job, "Failed")
    ]


def has_started(item: Document) -> bool:
    return item["phase"] == "Admitted" or bool(item.get("started"))


def has_ended(item: Document) -> bool:
    return item["phase"] in (FINISHED, DELETED)


def _job_state(client: Client, job: Document) -> Document:
    metadata, status = job["metadata"], job.get("status") or {}
    for outcome, type_ in (("Succeeded", "Complete"), ("Failed", "Failed")):
        if end := _condition(job, type_):
            started = type_ == "Complete" or "startTime" in status
            return _state(FINISHED, end) | {"reason": outcome, "started": started}
    suspended = bool(job["spec"].get("suspend"))
    queue = (metadata.get("labels") or {}).get(QUEUE_LABEL)
    if not (queue or _is_stamped(job)):
        return {"phase": NOT_QUEUED, "started": not suspended}
    if not suspended:
        return {"phase": "Admitted", "localQueueName": queue, "since": status.get("startTime")}
    if api := kueue_api(client, KUEUE_GROUP):
        own = {"labelSelector": f"{JOB_UID_LABEL}={metadata['uid']}"}
        for workload in client.collect(path(api, metadata["namespace"], "workloads"), own)[0]:
            return _workload_state(workload)
    return _on_its_way(job)


def _on_its_way(job: Document) -> Document:
    """The state of a suspended Job without a Workload."""
    metadata = job["metadata"]
    created, message = metadata["creationTimestamp"], "It has not been put in a queue yet."
    # Our webhook stamps what it holds, and Kueue does not take this long.
    ignored = not _is_stamped(job) and time.time() > parse_time(created) + _PATIENCE
    if ignored:
        message = "No queue has taken it in. Its namespace may be exempt from queueing."
    return {
        "phase": "Waiting",
        "localQueueName": (metadata.get("labels") or {}).get(QUEUE_LABEL),
        "since": created,
        "message": message,
        "needsChange": ignored,
    }


def _is_stamped(job: Document) -> bool:
    return SUBMITTED_AT_ANNOTATION in (job["metadata"].get("annotations") or {})


def _workload_state(workload: Document) -> Document:
    admission = (workload.get("status") or {}).get("admission") or {}
    queues = {
        "localQueueName": field_of(workload, "spec.queueName"),
        "clusterQueueName": admission.get("clusterQueue"),
    }
    admitted = _condition(workload, "Admitted")
    if end := _condition(workload, "Finished"):
        return queues | _state(FINISHED, end) | {"started": bool(admitted)}
    if held := admitted or _condition(workload, "QuotaReserved"):
        phase = "Admitted" if admitted else "Reserved"
        return queues | {"phase": phase, "since": held.get("lastTransitionTime")}
    state = _state("Waiting", _condition(workload, "QuotaReserved", "False") or {})
    return queues | state | {"since": workload["metadata"]["creationTimestamp"]}


def _state(phase: str, condition: Document) -> Document:
    wording = {key: condition.get(key) for key in ("reason", "message")}
    return {"phase": phase, "since": condition.get("lastTransitionTime"), **wording}


def _condition(document: Document, type_: str, status: str = "True") -> Document | None:
    conditions = (document.get("status") or {}).get("conditions") or ()
    return next((c for c in conditions if (c["type"], c["status"]) == (type_, status)), None)


def _job_position(job: Document, state: Document) -> Document:
    return _position(job, {"owner": {"kind": "Job", "name": job["metadata"]["name"]}} | state)


def _position(document: Document, state: Document) -> Document:
    metadata = {key: document["metadata"][key] for key in ("name", "namespace")}
    known = {key: value for key, value in state.items() if value}
    return {"apiVersion": API_VERSION, "kind": "QueuePosition", "metadata": metadata, **known}
