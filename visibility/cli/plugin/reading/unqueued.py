"""What became of an object that has no QueuePosition, in the form of one."""

import json
import time

from visibility.cli.plugin.kube.client import Client, path
from visibility.cli.plugin.kube.errors import ApiError, ignoring
from visibility.cli.plugin.reading.routes import API_VERSION, BATCH, OURS, kueue_api
from visibility.cli.plugin.reading.targets import Scope, field_of
from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.names import (
    ADMISSION_GATE,
    JOB_UID_LABEL,
    KUEUE_GROUP,
    QUEUE_LABEL,
    SUBMITTED_AT_ANNOTATION,
    SUBMITTER_ANNOTATION,
)
from visibility.model.times import parse_time
from visibility.model.vocabulary import NOT_A_JOB, WOULD_NOT_BE_QUEUED

_PATIENCE = 30
_NO_LABEL = f"it has no {QUEUE_LABEL} label"
# The server never reports these phases.
FINISHED, NOT_QUEUED, DELETED = "Finished", "NotQueued", "Deleted"


def of_workload(client: Client, namespace: str, name: str) -> Document | None:
    api = kueue_api(client, KUEUE_GROUP)
    workload = client.find(path(api, namespace, "workloads", name)) if api else None
    return workload and _position(workload, _workload_state(workload))


def of_object(client: Client, chain: list[Document]) -> Document:
    """The state of the first in a chain of owners, or of the one that would be queued for it."""
    jobs = [
        each for each in chain if _is_job(each) or (_queue_of(each) and each["kind"] != "CronJob")
    ]
    document = next(
        (each for each in reversed(jobs) if _queue_of(each)), jobs[0] if jobs else chain[0]
    )
    if _is_job(document):
        return _job_position(document, _job_state(client, document))
    owner = {"kind": document["kind"], "name": document["metadata"]["name"]}
    return _position(document, {"owner": owner} | _other_state(client, document))


def is_on_its_way(item: Document) -> bool:
    """Whether it is held, and too new to have a QueuePosition."""
    return item["phase"] == "Waiting" and not ("reason" in item or "uid" in item["metadata"])


def held_jobs(client: Client, scope: Scope) -> list[Document]:
    """The suspended Jobs that our webhook holds. Empty for a user who may not list Jobs."""
    route, jobs = path(BATCH, scope.namespace, "jobs"), list[Document]()
    with ignoring(403, 404):
        jobs, _ = client.collect(route, {"labelSelector": scope.labels})
    return [
        _job_position(job, _on_its_way(job))
        for job in jobs
        if job["spec"].get("suspend") and _is_stamped(job) and not _condition(job, "Failed")
        if _is_of_submitter(job, scope)
    ]


def finished_jobs(client: Client, scope: Scope) -> list[Document]:
    """The queued Jobs that have ended and still exist. Empty for one who may not list Jobs."""
    route, jobs = path(BATCH, scope.namespace, "jobs"), list[Document]()
    with ignoring(403, 404):
        jobs, _ = client.collect(route, {"labelSelector": scope.labels})
    return [
        _job_position(job, state)
        for job in jobs
        if (_queue_of(job) or _is_stamped(job)) and _is_of_submitter(job, scope)
        if (state := _job_end(job))
    ]


def has_started(item: Document) -> bool:
    return item["phase"] == "Admitted" or bool(item.get("started"))


def has_ended(item: Document) -> bool:
    return item["phase"] in (FINISHED, DELETED)


def _is_of_submitter(job: Document, scope: Scope) -> bool:
    submitter = (job["metadata"].get("annotations") or {}).get(SUBMITTER_ANNOTATION)
    return scope.fields.get("submitter", "") in ("", submitter)


def _job_end(job: Document) -> Document | None:
    for outcome, type_ in (("Succeeded", "Complete"), ("Failed", "Failed")):
        if end := _condition(job, type_):
            started = type_ == "Complete" or "startTime" in job["status"]
            return _state(FINISHED, end) | {"reason": outcome, "started": started}
    return None


def _job_state(client: Client, job: Document) -> Document:
    status = job.get("status") or {}
    if end := _job_end(job):
        return end
    suspended = bool(job["spec"].get("suspend"))
    queue = _queue_of(job)
    if not (queue or _is_stamped(job)):
        return {"phase": NOT_QUEUED, "started": not suspended, "message": _NO_LABEL}
    if not suspended:
        return {"phase": "Admitted", "localQueueName": queue, "since": status.get("startTime")}
    return _state_of_its_workload(client, job) or _on_its_way(job)


def _other_state(client: Client, document: Document) -> Document:
    spec, status = document.get("spec") or {}, document.get("status") or {}
    if document["kind"] == "CronJob":
        idle = "it has no Job just now; `kubectl queue preview` tells of its next one"
        return {
            "phase": NOT_QUEUED,
            "message": "its Jobs are in no queue" if status.get("active") else idle,
        }
    if state := _state_of_its_workload(client, document):
        return state
    if document["kind"] == "Pod" and status.get("phase") in ("Succeeded", "Failed"):
        return {"phase": FINISHED, "reason": status["phase"], "started": "nodeName" in spec}
    is_held = {"name": ADMISSION_GATE} in spec.get("schedulingGates", ())
    is_suspended = bool(spec.get("suspend") or (spec.get("runPolicy") or {}).get("suspend"))
    if (
        is_held
        or _is_stamped(document)
        or (is_suspended and _queue_of(document) and _is_new(document))
    ):
        return _on_its_way(document)
    # Only of these is it known what running looks like.
    started = status.get("phase") == "Running" or bool(status.get("readyReplicas"))
    return {"phase": NOT_QUEUED, "started": started, "message": _why_not_queued(client, document)}


def _why_not_queued(client: Client, document: Document) -> str:
    """Only the server knows the settings, and its preview of the object names the cause."""
    question = {"apiVersion": API_VERSION, "kind": "QueuePreview", "spec": {"job": document}}
    route = path(OURS, document["metadata"]["namespace"], "queuepreviews")
    try:
        preview = client.post(route, json.dumps(question).encode())
    except ApiError as error:
        if NOT_A_JOB in str(error):
            return NOT_A_JOB
        return "its kind may not be queued in this cluster" if _queue_of(document) else _NO_LABEL
    for warning in preview["status"].get("warnings", ()):
        if cause := warning.partition(WOULD_NOT_BE_QUEUED)[2]:
            return str(cause)
    if (document.get("spec") or {}).get("replicas") == 0:
        return "it is scaled to 0"
    is_parent = "replicas" in document["spec"]
    return "it was made before it had to be queued" + ", or has no pod just now" * is_parent


def _state_of_its_workload(client: Client, job: Document) -> Document | None:
    metadata = job["metadata"]
    if api := kueue_api(client, KUEUE_GROUP):
        own = {"labelSelector": f"{JOB_UID_LABEL}={metadata['uid']}"}
        with ignoring(403):
            for workload in client.collect(path(api, metadata["namespace"], "workloads"), own)[0]:
                return _workload_state(workload)
    return None


def _on_its_way(job: Document) -> Document:
    """The state of a suspended Job without a Workload."""
    metadata = job["metadata"]
    created, message = metadata["creationTimestamp"], "It has not been put in a queue yet."
    # Our webhook stamps what it holds, and Kueue does not take this long.
    ignored = not (_is_stamped(job) or _is_new(job))
    if ignored:
        message = "No queue has taken it in. Its namespace may be exempt from queueing."
    return {
        "phase": "Waiting",
        "localQueueName": _queue_of(job),
        "since": created,
        "message": message,
        "needsChange": ignored,
    }


def _is_job(document: Document) -> bool:
    return (document.get("apiVersion"), document["kind"]) == (kinds.JOB.api_version, kinds.JOB.name)


def _is_new(job: Document) -> bool:
    return time.time() <= parse_time(job["metadata"]["creationTimestamp"]) + _PATIENCE


def _queue_of(job: Document) -> str:
    return str((job["metadata"].get("labels") or {}).get(QUEUE_LABEL, ""))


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
