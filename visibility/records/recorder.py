"""Makes a record of each Workload that ends, and keeps it until it is stored.

A finished Workload that still exists costs only its key. Records of deleted ones fill a buffer.
"""

import itertools
from collections.abc import Callable

from cachetools import FIFOCache

from visibility.cache.cache import Cache
from visibility.cache.timelines.extension import ended
from visibility.insight.estimates.learning.runs import limit_of
from visibility.insight.insight import Insight
from visibility.jobframework.job import Job, JobResult
from visibility.model import names, vocabulary
from visibility.model.kueue.timeline import EventType, Stage
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.records.queries import Account
from visibility.records.record import FirstEstimate, Outcome, WorkloadRecord

MOST_BUFFERED = 20_000
_MOST_ESTIMATES = 20_000
_MOST_LABELS = 64
_OUTCOMES = {
    "Succeeded": Outcome.SUCCEEDED,
    "OwnerNotFound": Outcome.DELETED,
    "Deleted": Outcome.DELETED,
    # Kueue replaces the Workload of a job that has changed.
    "OutOfSync": Outcome.DELETED,
    "WorkloadSliceReplaced": Outcome.DELETED,
}


class Recorder:
    def __init__(self, insight: Insight, is_watching: Callable[[], bool]) -> None:
        """`is_watching` is false during a list, which shows what is gone but not how it ended."""
        self._insight, self._cache, self._store = insight, insight.cache, insight.store
        self._clock, self._is_watching = insight.cache.timelines.clock, is_watching
        self._finished: dict[Key, None] = {}
        self._buffer: dict[str, WorkloadRecord] = {}
        self._estimates: dict[str, FirstEstimate] = {}
        self._job_results = FIFOCache[str, tuple[JobResult, int]](MOST_BUFFERED)
        self.dropped = 0
        self._store.workloads.subscribe(self._workload_changed)
        self._store.jobs.subscribe(self._job_changed)
        self._cache.timelines.on_deleted.append(self._deleted)

    def __len__(self) -> int:
        """How many records await the database."""
        return len(self._finished) + len(self._buffer)

    def note_estimate(self, workload: Workload, p50: int, p90: int) -> None:
        """Keeps the first estimate that anybody is given for a Workload."""
        if workload.uid not in self._estimates and len(self._estimates) < _MOST_ESTIMATES:
            stored = self._store.workloads.find(workload.key)
            if stored and stored.uid == workload.uid and not stored.condition(vocabulary.EVICTED):
                self._estimates[workload.uid] = FirstEstimate(int(self._clock()), p50, p90)

    def batch(self, size: int) -> list[WorkloadRecord]:
        """The next records to store. They stay here until `stored` is called."""
        records = list(itertools.islice(self._buffer.values(), size))
        keys = itertools.islice(self._finished, size - len(records))
        return records + [self._record(self._store.workloads[key]) for key in keys]

    def stored(self, records: list[WorkloadRecord]) -> None:
        for record in records:
            self._buffer.pop(record.uid, None)
            self._estimates.pop(record.uid, None)
            workload = self._store.workloads.find((record.namespace, record.name))
            if workload and workload.uid == record.uid:
                self._finished.pop(workload.key, None)

    def begin_again(self) -> None:
        """Has every finished Workload recorded anew, for another database."""
        self._finished = {key: None for key, w in self._store.workloads.items() if w.finished}

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if new and new.finished and not (old and old.finished):
            self._finished[new.key] = None
        elif old and new and old.finished and not new.finished:
            self._finished.pop(new.key, None)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        # With ttlSecondsAfterFinished: 0, a Job may go before its Workload is marked finished.
        if old and new and new.outcome and not old.outcome and new.suspend_path:
            self._job_results[new.uid] = (new.outcome, int(self._clock()))

    def _deleted(self, workload: Workload) -> None:
        if not workload.finished or workload.key in self._finished:
            self._finished.pop(workload.key, None)
            if len(self._buffer) < MOST_BUFFERED:
                self._buffer[workload.uid] = self._record(workload)
            else:
                self.dropped += 1
        self._estimates.pop(workload.uid, None)

    def _record(self, workload: Workload) -> WorkloadRecord:
        outcome, message, time = self._ending(workload)
        timeline = self._cache.timelines.with_names(workload)
        if timeline.stage is not Stage.ENDED:
            has_finished = outcome in (Outcome.SUCCEEDED, Outcome.FAILED)
            how = (EventType.FINISHED, time, outcome) if has_finished else (EventType.DELETED, time)
            timeline = ended(timeline, *how)
        account = account_of(self._cache, workload)
        if timeline.allocations:
            account = account._replace(cluster_queue=timeline.allocations[-1].cluster_queue)
        labels = (each for each in workload.labels.items() if each[0] != names.JOB_UID_LABEL)
        reference = workload.reference
        return WorkloadRecord(
            **account._asdict(),
            uid=workload.uid,
            name=workload.name,
            outcome=outcome,
            timeline=timeline,
            message=message[:500],
            owner_kind=reference.kind,
            owner_name=reference.owner_name[:253].replace("\0", ""),
            labels=dict(itertools.islice(labels, _MOST_LABELS)),
            priority=workload.priority,
            pods=sum(each.count for each in workload.pod_sets),
            requests=self._insight.request_totals.as_submitted(workload),
            time_limit=limit_of(workload, None) or workload.deadline_seconds or 0,
            first_estimate=self._estimates.get(workload.uid),
        )

    def _ending(self, workload: Workload) -> tuple[Outcome, str, int]:
        finished = workload.when(vocabulary.FINISHED)
        if finished and _OUTCOMES.get(finished.reason) is not Outcome.DELETED:
            return _OUTCOMES.get(finished.reason, Outcome.FAILED), finished.message, finished.since
        if known := self._job_results.get(workload.job_uid):
            (succeeded, message), time = known
            return Outcome.SUCCEEDED if succeeded else Outcome.FAILED, message, time
        now, evicted = int(self._clock()), workload.when(vocabulary.EVICTED)
        if evicted and (cause := workload.deactivation_cause):
            is_late = cause == vocabulary.OUT_OF_TIME
            return Outcome.TIMED_OUT if is_late else Outcome.FAILED, evicted.message, now
        return Outcome.DELETED if finished or self._is_watching() else Outcome.UNKNOWN, "", now


def account_of(cache: Cache, workload: Workload) -> Account:
    namespace = cache.store.namespaces.named(workload.namespace)
    is_its = namespace and namespace.created <= workload.created
    local = cache.store.local_queues.find(workload.local_queue)
    return Account(
        workload.namespace,
        namespace.uid if namespace and is_its else "",
        workload.queue_name,
        local.cluster_queue if local else "",
        workload.submitter,
    )
