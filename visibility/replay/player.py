"""Submits each job of a trace at its time, and notes what the scheduler does with it."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from visibility.cache.cache import Cache
from visibility.cache.snapshot import Snapshot, reserves
from visibility.model.kueue.workload import Workload
from visibility.model.kueue.workload_codec import parse_workload
from visibility.model.quantity import NANO, format_nanos, to_amount
from visibility.replay.swf import Entry
from visibility.simulation.simulation import Simulation

# A stored time of 0 stands for none.
_EPOCH = 1_000_000_000


@dataclass(slots=True)
class Outcome:
    """What became of one job. Times are seconds from the start of the trace."""

    entry: Entry
    cluster_queue: str
    share: float
    """Its part of the most that its ClusterQueue can have."""
    started: float | None = None
    waited: float = 0
    """In all, if it was preempted."""
    waiting_since: float | None = None
    running_since: float = 0
    preemptions: int = 0
    promised: float | None = None
    """The earliest time that it was promised."""
    promise_moved_by: str = ""


class Player:
    def __init__(self, cache: Cache, resource: str, number_of: Callable[[Entry], int]) -> None:
        """`resource` is what a processor is. `number_of` picks a job's LocalQueue."""
        self._snapshot: Snapshot = cache.snapshot
        self._resource = resource
        self._number_of = number_of
        self._local_queues = sorted(cache.store.local_queues)
        self._simulation = Simulation(cache.snapshot, began=_EPOCH)
        self._templates: dict[object, Workload] = {}
        self._covered = {
            fr.resource for q in cache.store.cluster_queues.values() for fr in q.policy.quotas
        }
        self._dealt: dict[int, int] = {}
        self.unit = to_amount(resource, NANO)
        self.outcomes: list[Outcome] = []
        self.used = defaultdict[str, float](float)
        """Processor-seconds by ClusterQueue, with those that preemption has wasted."""

    @property
    def now(self) -> float:
        return self._simulation.clock.now

    def play(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self._run_until(entry.submitted)
            self._simulation.clock.now = entry.submitted
            self._snapshot.store.workloads.put(self._submitted(entry))
        self._run_until(math.inf)

    def _submitted(self, entry: Entry) -> Workload:
        if entry.requests:
            entry = entry._replace(cpus=dict(entry.requests).get(self._resource, 0) / NANO)
        if (key := entry.local_queue) is None or key not in self._snapshot.store.local_queues:
            turn = self._dealt.setdefault(self._number_of(entry), len(self._dealt))
            key = self._local_queues[turn % len(self._local_queues)]
        namespace, name = key
        queue = self._snapshot.store.local_queues[key].cluster_queue
        node = self._snapshot.quota.queues[queue]
        most = sum(
            node.potential_available(fr) for fr in node.quotas if fr.resource == self._resource
        )
        uid = f"{len(self.outcomes):09d}"
        share = entry.cpus * self.unit / most if most else math.inf
        self.outcomes.append(Outcome(entry, queue, share, waiting_since=entry.submitted))
        return replace(
            self._template(entry),
            priority=entry.priority,
            namespace=namespace,
            name=uid,
            uid=uid,
            created=_EPOCH + entry.submitted,
            queue_name=name,
            max_execution_seconds=entry.limit,
        )

    def _template(self, entry: Entry) -> Workload:
        """A record has the requests of all its pods together, so it stands as one pod."""
        if (size := entry.requests or entry.cpus) not in self._templates:
            given = {r: format_nanos(n) for r, n in entry.requests if r in self._covered}
            requests = given if entry.requests else {self._resource: "1"}
            container = {"name": "main", "resources": {"requests": requests}}
            count = 1 if entry.requests else entry.cpus
            pod_set = {"count": count, "template": {"spec": {"containers": [container]}}}
            document = {"metadata": {"name": ""}, "spec": {"podSets": [pod_set]}}
            self._templates[size] = parse_workload(document)
        return self._templates[size]

    def _run_until(self, moment: float) -> None:
        for old, new in filter(None, self._simulation.play(moment, drains=True)):
            outcome = self.outcomes[int(new.uid)]
            if reserves(old, new):
                self._started(outcome, new)
            elif old.reservation and not new.reservation:
                self._preempted(outcome, old)
            elif new.backfill != old.backfill and outcome.started is None:
                outcome.promise_moved_by = new.promise_moved_by
                if new.backfill and new.backfill.is_promise:
                    outcome.promised = min(
                        new.backfill.start - _EPOCH, outcome.promised or math.inf
                    )

    def _started(self, outcome: Outcome, workload: Workload) -> None:
        assert outcome.waiting_since is not None
        outcome.waited += self.now - outcome.waiting_since
        outcome.waiting_since, outcome.running_since = None, self.now
        if outcome.started is None:
            outcome.started = self.now
        seconds = _run_time(outcome.entry, workload)
        self.used[outcome.cluster_queue] += outcome.entry.cpus * seconds
        self._simulation.clock.end_at(workload, self.now + seconds)

    def _preempted(self, outcome: Outcome, workload: Workload) -> None:
        """It begins its work again."""
        spared = outcome.running_since + _run_time(outcome.entry, workload) - self.now
        self.used[outcome.cluster_queue] -= outcome.entry.cpus * round(spared)
        outcome.preemptions += 1
        outcome.waiting_since = self.now


def _run_time(entry: Entry, workload: Workload) -> int:
    """A job is stopped at its limit, and holds its quota for at least a second."""
    left = entry.limit - workload.past_execution_seconds if entry.limit else entry.seconds
    return max(1, min(entry.seconds, left))
