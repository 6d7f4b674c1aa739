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
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.model import names
from visibility.model.times import format_micros, format_time

LOCAL_QUEUES = 20
CHANGES_PER_SECOND = 100
HOLDER_CPUS = 64
HIGHEST_PRIORITY = 2
_START = 1_800_000_000


def namespace_of(index):
    return f"team{index % LOCAL_QUEUES}"


def priority_of(index):
    return index % (HIGHEST_PRIORITY + 1)


def stays(index):
    """These are never deleted, so a reader can ask for them by name."""
    return index % 7 == 0


def _uid(index, salt):
    return f"{index:08x}-{salt:04x}-4000-8000-{index * 2654435761 % 16**12:012x}"


def _job_name(index):
    return f"sweep-{index}"


def workload_name(index):
    return BatchJob.workload_name(_job_name(index), _uid(index, 1))


def _template(index):
    """Of a training sweep: no two are the same, and there are four sizes."""
    template = objects.pod_template(
        requests={"cpu": str(1 + index % 4), "memory": "4Gi"},
        serviceAccountName="trainer",
        tolerations=[{"key": "batch", "operator": "Exists", "effect": "NoSchedule"}],
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "datasets"}}],
    )
    template["spec"]["containers"][0] |= {
        "command": ["python", "train.py"],
        "args": [f"--seed={index}", f"--output=/data/runs/{index}", "--epochs=90"],
        "env": [{"name": f"SETTING_{n}", "value": f"value-{index}-{n}"} for n in range(6)],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    return template


def _metadata(index, version, salt):
    stamp = format_micros(_START * 10**6 + index * 10**4)
    return {
        "uid": _uid(index, salt),
        "resourceVersion": str(version),
        "creationTimestamp": format_time(_START + index // 100),
        "annotations": {names.SUBMITTED_AT_ANNOTATION: stamp},
    }


def job(index, version):
    document = objects.job(
        _job_name(index),
        namespace=namespace_of(index),
        template=_template(index),
        labels={"sweep": "bench"},
        suspend=True,
    )
    return document | {"metadata": document["metadata"] | _metadata(index, version, 1)}


def workload(index, version):
    """As the server would create it for a Job, once it has been found not to fit."""
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": _job_name(index)}
    document = objects.workload(
        workload_name(index),
        namespace=namespace_of(index),
        template=_template(index),
        priority=priority_of(index),
        labels={names.JOB_UID_LABEL: _uid(index, 1), "sweep": "bench"},
    )
    document["metadata"] |= _metadata(index, version, 0) | {
        "finalizers": [names.IN_USE_FINALIZER],
        "ownerReferences": [owner | {"uid": _uid(index, 1), "controller": True}],
    }
    waiting = {
        "type": "QuotaReserved",
        "status": "False",
        "reason": "WaitingForQuota",
        "lastTransitionTime": document["metadata"]["creationTimestamp"],
    }
    return document | {"status": {"conditions": [waiting]}}


def holder(name="holder", ran_for=None):
    """It has all the quota, which is why the others wait. Given `ran_for`, it has finished."""
    document = objects.workload(name, HOLDER_CPUS, namespace=namespace_of(0))
    document["metadata"] |= {"uid": name, "resourceVersion": "1"}
    assignment = {"flavors": {"cpu": "default"}, "resourceUsage": {"cpu": HOLDER_CPUS}}
    times = dict.fromkeys(("QuotaReserved", "Admitted"), time.time() - (ran_for or 0))
    times |= {"Finished": time.time()} if ran_for else {}
    conditions = [
        {"type": type_, "status": "True", "lastTransitionTime": format_time(when)}
        for type_, when in times.items()
    ]
    admission = {"clusterQueue": "bench", "podSetAssignments": [assignment]}
    return document | {"status": {"conditions": conditions, "admission": admission}}


def history():
    """Without finished Workloads, there would be no estimates to pay for."""
    return [holder(f"past-{hours}", ran_for=hours * 3600) for hours in range(1, 9)]


class Feed:
    """A fault for FaultyProxy. While `changing`, one Workload joins and one leaves, by turns."""

    def __init__(self, size, jobs=False):
        """With `jobs`, each of the first Workloads has its Job, as in admit mode."""
        self.size = size
        self._jobs = jobs
        self._expired = False
        self.lists = 0
        """How often the Workloads have been listed in full."""
        self.changing = False
        self.changes = 0
        self._random = random.Random(size)
        self._leavers = [index for index in range(size) if not stays(index)]
        self._newcomers = (index for index in itertools.count(size) if not stays(index))

    def __call__(self, call):
        if call.path == "/apis/kueue.x-k8s.io/v1beta2/workloads":
            return self._watch if "watch" in call.query else self._list
        if call.path == "/apis/batch/v1/jobs" and self._jobs:
            return _quiet_watch if "watch" in call.query else self._list_jobs
        return None

    def expire(self):
        """Ends the watch with 410. In the list that follows, every Workload has changed."""
        self._expired = True

    async def _list(self, request):
        if _is_check(request):
            version = str(self.changes + self.lists)
            return web.json_response({"metadata": {"resourceVersion": version, "continue": "1"}})
        assert self.changes == 0, "the server lost its watch"
        page = self._page(request, workload, self.lists + 1)
        if "continue" not in request.query:
            page["items"] += [holder(), *history()]
        elif not page["metadata"]["continue"]:
            self.lists += 1
        return web.Response(body=orjson.dumps(page))

    async def _list_jobs(self, request):
        return web.Response(body=orjson.dumps(self._page(request, job, 1)))

    def _page(self, request, build, version):
        start = int(request.query.get("continue", 0))
        end = min(self.size, start + int(request.query["limit"]))
        metadata = {
            "resourceVersion": str(version),
            "continue": str(end) if end < self.size else "",
        }
        return {"metadata": metadata, "items": [build(i, version) for i in range(start, end)]}

    async def _watch(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        due, seconds = time.monotonic(), int(request.query["timeoutSeconds"])
        # A short watch is part of a check, and must not take changes from the long one.
        ends = due + seconds if seconds >= 10 else due
        with contextlib.suppress(ConnectionError):
            while due < ends:
                if self._expired:
                    self._expired = False
                    await response.write(b'{"type":"ERROR","object":{"code":410}}\n')
                    break
                if self.changing:
                    await response.write(orjson.dumps(self._change()) + b"\n")
                due += 1 / CHANGES_PER_SECOND
                await asyncio.sleep(due - time.monotonic())
            else:
                mark = {"metadata": {"resourceVersion": str(self.changes + self.lists)}}
                await response.write(orjson.dumps({"type": "BOOKMARK", "object": mark}) + b"\n")
        return response

    def _change(self):
        self.changes += 1
        if self.changes % 2:
            self._leavers.append(next(self._newcomers))
            return {"type": "ADDED", "object": workload(self._leavers[-1], self.changes + 1)}
        fr = self._random.randrange(len(self._leavers))
        self._leavers[fr], self._leavers[-1] = self._leavers[-1], self._leavers[fr]
        return {"type": "DELETED", "object": workload(self._leavers.pop(), self.changes + 1)}


def _is_check(request):
    return "PartialObjectMetadata" in request.headers["Accept"]


async def _quiet_watch(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await asyncio.sleep(int(request.query["timeoutSeconds"]))
    return response
