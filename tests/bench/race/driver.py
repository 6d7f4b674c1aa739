"""Plays the users and the job controller: submits Workloads, ends them, and obeys evictions."""

import asyncio
import contextlib
import time
from collections import Counter

from tests.bench.race.ledger import Ledger, true_conditions
from tests.support import objects
from tests.support.product import collection
from visibility.kube.client import JSON, MERGE
from visibility.kube.errors import ApiError
from visibility.kube.informers.watch import EventType, follow
from visibility.kube.writes import METADATA_ONLY
from visibility.model import kinds
from visibility.model.meta import key_of
from visibility.model.times import format_time

# Of each kind of write. More would only queue inside kube-apiserver.
WRITERS = 16
_REQUEST_SECONDS = 60
_STUCK_SECONDS = 180


class Driver:
    def __init__(self, client, scenario):
        self._client, self._scenario = client, scenario
        self._running = {}
        """The latest version of each Workload that is admitted and has not finished."""
        self._due = asyncio.Queue()
        self._timers = {}
        self.ledger = Ledger(scenario)
        self.writes = Counter()
        """By resource, so that they can be told from those of the system."""
        self.submitting_seconds = self.wall_seconds = 0.0

    async def create_queues(self):
        """Returns once the system has called every queue active."""
        await self._create(objects.flavor())
        remaining = self._scenario.queue_manifests()

        async def create():
            for manifests in remaining:
                for manifest in manifests:
                    await self._create(manifest)

        await asyncio.gather(*(create() for _ in range(WRITERS)))
        for kind in (kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE):
            inactive = set(self._scenario.cohort_of)
            async with asyncio.timeout(_STUCK_SECONDS), self._follow(kind) as events:
                async for event in events:
                    if "Active" in true_conditions(event.document):
                        inactive.discard(event.document["metadata"]["name"])
                    if not inactive:
                        break

    async def race(self):
        """Returns once every Workload has finished."""
        remaining, started = iter(self.ledger.submissions.values()), time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(self._watch())
            stoppers = [tasks.create_task(self._stop_those_due()) for _ in range(WRITERS)]
            await asyncio.gather(*(self._submit(remaining, started) for _ in range(WRITERS)))
            self.submitting_seconds = time.monotonic() - started
            await watching
            self.wall_seconds = time.monotonic() - started
            for stopper in stoppers:
                stopper.cancel()

    async def _submit(self, submissions, started):
        for submission in submissions:
            await asyncio.sleep(started + submission.due - time.monotonic())
            await self._create(submission.manifest())

    async def _watch(self):
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(_STUCK_SECONDS) as stuck, self._follow(kinds.WORKLOAD) as events:
            async for event in events:
                if event.type is EventType.PUT:
                    finished = self.ledger.finished
                    self.ledger.record(event.document, time.monotonic())
                    self._plan(event.document)
                    if self.ledger.done:
                        return
                    if self.ledger.finished > finished:
                        stuck.reschedule(loop.time() + _STUCK_SECONDS)
        raise AssertionError("the watch has expired, so changes were missed")

    def _plan(self, workload):
        key, conditions = key_of(workload), true_conditions(workload)
        self._running.pop(key, None)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if "Admitted" in conditions and "Finished" not in conditions:
            self._running[key] = workload
            delay = 0 if "Evicted" in conditions else self._time_left(key)
            later = asyncio.get_running_loop().call_later
            self._timers[key] = later(delay, self._due.put_nowait, workload)

    def _time_left(self, key):
        ran = time.monotonic() - self.ledger.admitted_at[key]
        return self.ledger.submissions[key].class_.run_time - ran

    async def _stop_those_due(self):
        while True:
            workload = await self._due.get()
            if self._running.get(key := key_of(workload)) is not workload:
                continue
            version = {"resourceVersion": workload["metadata"]["resourceVersion"]}
            patch = {"metadata": version, "status": _stopped(workload)}
            try:
                await self._write("PATCH", kinds.WORKLOAD.path(*key, "status"), patch, MERGE)
            except ApiError as error:
                # After a conflict, the watch brings the version that won.
                if error.code != 409:
                    raise

    async def _create(self, manifest):
        await self._write("POST", collection(manifest), manifest, JSON)

    async def _write(self, method, path, body, content_type):
        self.writes["workloads" if method == "PATCH" else path.rpartition("/")[2]] += 1
        options = {"content_type": content_type, "accept": METADATA_ONLY}
        await self._client.request(method, path, body=body, timeout=_REQUEST_SECONDS, **options)

    def _follow(self, kind):
        return contextlib.aclosing(follow(self._client, kind.path()))


def _stopped(workload):
    """The status of a Workload whose pods are gone: finished or, if evicted, without quota."""
    conditions = {condition["type"]: condition for condition in workload["status"]["conditions"]}

    def with_conditions(*changes):
        common = {"message": "Its pods are gone", "lastTransitionTime": format_time(time.time())}
        for type_, status, reason in changes:
            conditions[type_] = {"type": type_, "status": status, "reason": reason, **common}
        return {"conditions": list(conditions.values())}

    if "Evicted" not in true_conditions(workload):
        return with_conditions(("Finished", "True", "Succeeded"))
    released = ("QuotaReserved", "False", "Pending"), ("Admitted", "False", "NoReservation")
    return with_conditions(*released) | {"admission": None}
