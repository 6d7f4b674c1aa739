"""Notes on a Workload that its Job has started and gets no pods, as under a full ResourceQuota.

Only an Event of the Job says so. Watching all Events would cost kube-apiserver far more than asking
for those of the few Jobs that lack pods.
"""

import re
import time

from visibility.cache.table import either
from visibility.controllers.context import LeaderContext
from visibility.controllers.workloads.writes import store
from visibility.controllers.workqueue import WorkQueue
from visibility.jobframework.job import Job
from visibility.model import kinds, names, vocabulary
from visibility.model.core.events import latest_refusal, refusals_of
from visibility.model.kueue.workload import JobRef
from visibility.workload import transitions

# Every Job lacks pods for a moment.
_FIRST_LOOK, _LONGEST_PAUSE = 2.0, 120.0
# Each try is refused under a new name, which is no news.
_POD_NAME = re.compile(r'^pods "[^"]*" is ')


class RefusedPodsController:
    def __init__(self, leader: LeaderContext) -> None:
        self._leader = leader
        self._jobs = leader.store.jobs
        self._lacking_since: dict[JobRef, float] = {}
        self._queue = WorkQueue("the pods of Job", self._reconcile, workers=1)
        leader.follow_jobs(self._job_changed)
        holders = leader.snapshot.reservations.holders.values()
        self._queue.add_all([ref for each in holders if (ref := each.workload.job_ref)])

    async def run(self) -> None:
        await self._queue.run()

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        ref = either(old, new).ref
        if _lacks_pods(new) != (ref in self._lacking_since):
            self._queue.add(ref)

    async def _reconcile(self, ref: JobRef) -> None:
        job, now, refusal = self._jobs.get(ref), time.time(), ""
        workload = self._leader.store.workloads.find(job.workload_key) if job else None
        admitted = workload and workload.admitted and workload.when(vocabulary.ADMITTED)
        if not (job and _lacks_pods(job)):
            self._lacking_since.pop(ref, None)
        elif workload:
            lacked = now - self._lacking_since.setdefault(ref, now)
            self._queue.add_after(ref, min(max(lacked / 2, _FIRST_LOOK), _LONGEST_PAUSE))
            # Under a burst of admissions the Job controller is behind, and that is no refusal.
            if not (lacked and admitted) or self._leader.is_admitting:
                return
            path = kinds.EVENT.path(job.namespace)
            events = await self._leader.client.items(path, refusals_of(job.uid))
            if not (refusal := _POD_NAME.sub("", latest_refusal(events, admitted.since))):
                # The Events of a lasting refusal may expire.
                return
        if workload and workload.admitted and not workload.evicted:
            await store(
                self._leader, workload, transitions.with_pod_refusal(workload, refusal, now)
            )


def _lacks_pods(job: Job | None) -> bool:
    if job is None or job.kind.framework != names.BATCH_FRAMEWORK or not job.stamped:
        return False
    pods = job.pod_sets[0]
    is_live = not (job.suspended or job.outcome or job.deleting or job.covered_by)
    left = pods.count if pods.completions is None else pods.completions - pods.completed
    return is_live and job.replaces_pods and pods.live < min(pods.count, left)
