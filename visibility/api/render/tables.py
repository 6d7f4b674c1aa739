"""The columns of `kubectl get`."""

import time
from collections.abc import Callable, Mapping
from functools import partial

from apiservice import Column
from visibility.model.document import Document
from visibility.model.estimate_text import in_words
from visibility.model.times import parse_time

_NONE = "<none>"


def _field(name: str) -> Callable[[Document], object]:
    return lambda item: item.get(name) or _NONE


def _age(field: str, item: Document) -> str:
    moment = item.get(field)
    return _duration(max(0, int(time.time()) - parse_time(moment))) if moment else _NONE


def _duration(seconds: int) -> str:
    for unit, size, limit in (("s", 1, 120), ("m", 60, 180), ("h", 3600, 48)):
        if seconds // size < limit:
            return f"{seconds // size}{unit}"
    return f"{seconds // 86400}d"


def _starts(item: Document) -> str:
    estimate = item.get("estimate")
    return in_words(estimate, time.time()) or f"<{estimate['basis']}>" if estimate else _NONE


def _pairs(values: Mapping[str, object] | None) -> str:
    return ",".join(f"{key}={value}" for key, value in (values or {}).items()) or _NONE


def _place(item: Document) -> str:
    """Its place and the total. Text for people counts from 1."""
    if (ahead := item.get("positionInClusterQueue")) is None:
        waits = [limit for limit in item.get("limits", ()) if "position" in limit]
        return f"{waits[0]['position'] + 1}/{waits[0]['waiting']}" if waits else _NONE
    return f"{ahead + 1}/{item['pendingInClusterQueue']}"


def _owner(item: Document) -> str:
    owner = item.get("owner")
    return f"{owner['kind'].lower()}/{owner['name']}" if owner else _NONE


def _quota(item: Document) -> str:
    quotas = item.get("quotas", ())
    return _pairs({f"{q['flavor']}/{q['resource']}": f"{q['used']}/{q['nominal']}" for q in quotas})


POSITIONS = (
    Column("Owner", _owner, description="The object that the Workload stands for."),
    Column("Queue", _field("localQueueName"), description="The LocalQueue."),
    Column("Phase", _field("phase"), description="Waiting, Reserved or Admitted."),
    Column(
        "Position", _place, description="Its place in its queue or limit, from 1, and the total."
    ),
    Column("Reason", _field("reason"), description="Why it does not run."),
    Column("Since", partial(_age, "since"), description="Time in this phase."),
    Column("Starts", _starts, description="The median estimate and the 90% bound, or why not."),
    Column("ClusterQueue", _field("clusterQueueName"), wide=True),
    Column("Priority", lambda item: item["priority"], type="integer", wide=True),
    Column("Requests", lambda item: _pairs(item.get("requests")), wide=True),
    Column("Message", _field("message"), wide=True),
    Column("Submitter", _field("submitter"), wide=True),
)
RECORDS = (
    Column("Owner", _owner, description="The object that the Workload stood for."),
    Column("Queue", _field("localQueueName"), description="The LocalQueue."),
    Column("Submitter", _field("submitter")),
    Column("Outcome", _field("outcome")),
    Column("Waited", lambda item: _duration(item["waitedSeconds"])),
    Column("Ran", lambda item: _duration(item["ranSeconds"])),
    Column("Ended", partial(_age, "endTime"), description="How long ago."),
    Column("Evictions", lambda item: item["evictions"], type="integer", wide=True),
    Column("Requests", lambda item: _pairs(item.get("requests")), wide=True),
)
USAGE = (
    Column("Ended", lambda item: item["ended"], type="integer"),
    Column("Running", lambda item: item["running"], type="integer"),
    Column("Hours", lambda item: _pairs(item.get("resourceHours"))),
)
_SUMMARY = (
    Column("Active", lambda item: item["active"], type="boolean"),
    Column("Pending", lambda item: item["pending"]["count"], type="integer"),
    Column("Admitted", lambda item: item["admitted"], type="integer"),
    Column("Oldest", partial(_age, "oldestPendingSince"), description="The longest wait."),
    Column(
        "Head",
        lambda item: item.get("head", {}).get("reason", _NONE),
        description="Why the first Workload waits.",
    ),
    Column("Demand", lambda item: _pairs(item["pending"].get("requests")), wide=True),
    Column("Quota", _quota, description="The ClusterQueue's used and nominal quota.", wide=True),
    Column("Reasons", lambda item: _pairs(item.get("reasons")), wide=True),
)
CLUSTER_QUEUES = (
    Column("Cohort", lambda item: "/".join(item.get("cohortPath", ())) or _NONE),
    *_SUMMARY,
)
LOCAL_QUEUES = (Column("ClusterQueue", _field("clusterQueueName")), *_SUMMARY)
