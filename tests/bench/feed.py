"""A changing queue of any size, served as kube-apiserver's list and watch would serve it.

Loading 100,000 Workloads through etcd takes too long. The server cannot tell the difference.
"""

import asyncio
import contextlib
import itertools
import random
import time

import orjson
from aiohttp import web

from tests.support import objects
from visibility.model import names
from visibility.model.times import format_micros, format_time

LOCAL_QUEUES = 20
CHANGES_PER_SECOND = 100
HOLDER_CPUS = 64
_START = 1_800_000_000


def namespace_of(index):
    return f"team{index % LOCAL_QUEUES}"


def priority_of(index):
    return index % 3


def stays(index):
    """These are never deleted, so a reader can ask for them by name."""
    return index % 7 == 0


def workload(index, version):
    """As the server would create it for a Job, once it has been found not to fit."""
    uid = f"{index:08x}-0000-4000-8000-{index * 2654435761 % 16**12:012x}"
    template = objects.pod_template(requests={"cpu": str(1 + index % 4), "memory": "4Gi"})
    template["spec"]["containers"][0]["args"] = ["python", "train.py", f"--seed={index}"]
    document = objects.workload(
        f"w{index}",
        namespace=namespace_of(index),
        template=template,
        priority=priority_of(index),
        labels={names.JOB_UID_LABEL: uid[::-1], "sweep": "bench"},
        annotations={names.SUBMITTED_AT_ANNOTATION: format_micros(_START * 10**6 + index * 1000)},
    )
    created = format_time(_START + index // 1000)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": f"job{index}", "uid": uid[::-1]}
    document["metadata"] |= {
        "uid": uid,
        "resourceVersion": str(version),
        "creationTimestamp": created,
        "finalizers": [names.IN_USE_FINALIZER],
        "ownerReferences": [owner | {"controller": True}],
    }
    waiting = {"type": "QuotaReserved", "status": "False", "reason": "WaitingForQuota"}
    return document | {"status": {"conditions": [waiting | {"lastTransitionTime": created}]}}


def holder():
    """It has all the quota, which is why the others wait."""
    document = objects.workload("holder", HOLDER_CPUS, namespace=namespace_of(0))
    document["metadata"] |= {"uid": "holder", "resourceVersion": "1"}
    grant = {"flavors": {"cpu": "default"}, "resourceUsage": {"cpu": HOLDER_CPUS}}
    conditions = [{"type": type_, "status": "True"} for type_ in ("QuotaReserved", "Admitted")]
    admission = {"clusterQueue": "bench", "podSetAssignments": [grant]}
    return document | {"status": {"conditions": conditions, "admission": admission}}


class Feed:
    """A fault for FaultyProxy. While `changing`, one Workload joins and one leaves, by turns."""

    def __init__(self, size):
        self.size = size
        self.changing = False
        self.changes = 0
        self._random = random.Random(size)
        self._leavers = [index for index in range(size) if not stays(index)]
        self._newcomers = (index for index in itertools.count(size) if not stays(index))

    def __call__(self, call):
        if call.path == "/apis/kueue.x-k8s.io/v1beta2/workloads":
            return self._watch if "watch" in call.query else self._list
        return None

    async def _list(self, request):
        assert self.changes == 0, "the server lost its watch"
        start = int(request.query.get("continue", 0))
        end = min(self.size, start + int(request.query["limit"]))
        metadata = {"resourceVersion": "1", "continue": str(end) if end < self.size else ""}
        items = [workload(index, 1) for index in range(start, end)]
        items += [holder()] if start == 0 else []
        return web.Response(body=orjson.dumps({"metadata": metadata, "items": items}))

    async def _watch(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        due = time.monotonic()
        ends = due + int(request.query["timeoutSeconds"])
        with contextlib.suppress(ConnectionError):
            while due < ends:
                if self.changing:
                    await response.write(orjson.dumps(self._change()) + b"\n")
                due += 1 / CHANGES_PER_SECOND
                await asyncio.sleep(due - time.monotonic())
        return response

    def _change(self):
        self.changes += 1
        if self.changes % 2:
            self._leavers.append(next(self._newcomers))
            return {"type": "ADDED", "object": workload(self._leavers[-1], self.changes + 1)}
        slot = self._random.randrange(len(self._leavers))
        self._leavers[slot], self._leavers[-1] = self._leavers[-1], self._leavers[slot]
        return {"type": "DELETED", "object": workload(self._leavers.pop(), self.changes + 1)}
