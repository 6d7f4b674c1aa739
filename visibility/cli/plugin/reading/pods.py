"""What a Job's own pods and Events add, for a user who may read them."""

from visibility.cli.plugin.kube.client import Client
from visibility.cli.plugin.kube.errors import ignoring
from visibility.cli.plugin.reading.targets import JOB, key_of, target_for
from visibility.model import kinds, names
from visibility.model.core.events import latest_refusal, refusals_of
from visibility.model.document import Document
from visibility.model.times import parse_time


def job_of(client: Client, item: Document) -> Document | None:
    kind, name = target_for(item)
    with ignoring(403):
        return client.find(kinds.JOB.path(key_of(item)[0], name)) if kind == JOB else None
    return None


def has_ready_pods(client: Client, item: Document) -> bool | None:
    """None if neither the server nor the Job can tell."""
    if "podsReady" in item:
        return bool(item["podsReady"])
    if (job := job_of(client, item)) is None:
        return None
    spec, status = job["spec"], job.get("status") or {}
    wanted = min(spec.get("parallelism", 1), spec.get("completions") or 2**31)
    return bool((status.get("ready") or 0) + status.get("succeeded", 0) >= wanted)


def with_cause(client: Client, item: Document) -> Document:
    """Adds how the pod of a failed Job ended, or beside Kueue, why an admitted one has none."""
    has_failed = item.get("reason") == "Failed"
    is_unsure = item["phase"] == "Admitted" and not (item.get("reason") or item.get("podsReady"))
    if not (has_failed or is_unsure) or (job := job_of(client, item)) is None:
        return item
    namespace, uid = key_of(job)[0], job["metadata"]["uid"]
    with ignoring(403, 404):
        if has_failed:
            query = {"labelSelector": f"{names.CONTROLLER_UID_LABEL}={uid}", "limit": "20"}
            pods = client.get(kinds.POD.path(namespace), query)["items"]
            if ending := next(filter(None, map(_failure, pods)), ""):
                said = item.get("message", "").rstrip(".")
                return item | {"message": f"{said}; {ending}" if said else ending}
        elif not (job.get("status") or {}).get("active"):
            events, _ = client.collect(kinds.EVENT.path(namespace), refusals_of(uid))
            if refusal := latest_refusal(events, parse_time(item.get("since"))):
                message = f"The cluster refuses to create its pods: {refusal}"
                return item | {"reason": "PodsRefused", "message": message}
    return item


def _failure(pod: Document) -> str:
    status = pod.get("status") or {}
    for container in (
        *status.get("initContainerStatuses", ()),
        *status.get("containerStatuses", ()),
    ):
        if (ended := container.get("state", {}).get("terminated", {})).get("exitCode"):
            reason = f" ({ended['reason']})" if ended.get("reason", "Error") != "Error" else ""
            where = f"container {container['name']} of pod {pod['metadata']['name']}"
            return f"{where} exited with {ended['exitCode']}{reason}"
    return ""
