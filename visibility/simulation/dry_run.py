"""Runs the real admission loop on a snapshot, to see what becomes of one Workload."""

import bisect
from typing import NamedTuple

from visibility.cache.cache import Cache
from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.scheduler.scheduler import Scheduler
from visibility.workload import transitions

_MOST_CYCLES = 400


class DryRunResult(NamedTuple):
    reserved: Workload | None = None
    """Its record once it has quota. Only the status is to be read: fates are shared."""
    reason: str = ""
    """Why it got none."""
    preempts: bool = False
    certain: bool = True


class DryRun:
    def __init__(self, cache: Cache, root: QuotaNode) -> None:
        self._cache = cache
        self._snapshot = Snapshot(cache, root)
        self._scheduler = Scheduler(self._snapshot)
        # A new scheduler wakes what is inadmissible, which the one at rest would not.
        self._snapshot.dirty.everything = False
        self._enqueued: dict[Key, Workload] = {}

    def enqueue(self, workload: Workload, inadmissible: bool = False) -> None:
        """Adds a Workload that waits in the original. The next of its shape follows it in."""
        self._enqueued[workload.key] = workload
        self._snapshot.workloads.put(workload)
        lq_backlog = self._snapshot.backlog.lq_backlogs[workload.local_queue]
        if inadmissible and (group := lq_backlog.group(workload)):
            lq_backlog.mark_inadmissible(group)

    def next_cycle(self, workload: Workload) -> DryRunResult:
        self._snapshot.workloads.put(workload)
        # The time goes only into conditions, which no later cycle will read.
        self._scheduler.run_step(now=0)
        return self._result(workload.key)

    def play_out(self, workload: Workload, now: float) -> DryRunResult:
        """Pods that are told to stop do so, but only while this Workload waits for victims."""
        self._snapshot.workloads.put(workload)
        preempts = False
        for _ in range(_MOST_CYCLES):
            current = self._snapshot.workloads[workload.key]
            preempts |= current.awaits_victims
            if current.reservation:
                break
            if not self._scheduler.idle:
                self._step(now)
            elif not (current.awaits_victims and self._stop_victims(now)):
                break
        else:
            return self._result(workload.key)._replace(certain=False)
        return self._result(workload.key)._replace(preempts=preempts)

    def _step(self, now: float) -> None:
        # A victim's LocalQueue may have been pointed at a ClusterQueue outside this tree.
        for name in self._snapshot.dirty.heads.keys() - self._snapshot.quota.queues.keys():
            self._snapshot.dirty.forget(name)
        for _, new in self._scheduler.run_step(now).changes:
            self._snapshot.workloads.put(new)
            if (left := self._enqueued.pop(new.key, None)) and (follower := self._follower(left)):
                self.enqueue(follower)

    def _follower(self, workload: Workload) -> Workload | None:
        lq_backlog = self._cache.backlog.lq_backlogs[workload.local_queue]
        ranks = group.ranks if (group := lq_backlog.group(workload)) else []
        index = bisect.bisect_right(ranks, self._cache.ranking.rank(workload))
        follower = self._cache.order.find(ranks[index]) if index < len(ranks) else None
        return None if follower is None or follower.key in self._snapshot.workloads else follower

    def _stop_victims(self, now: float) -> bool:
        stopping = [
            h.workload for h in self._snapshot.reservations.holders.values() if h.workload.evicted
        ]
        for victim in stopping:
            self._snapshot.workloads.put(transitions.release(victim, now))
        return bool(stopping)

    def _result(self, key: Key) -> DryRunResult:
        workload = self._snapshot.current(key)
        assert workload is not None
        if workload.reservation:
            return DryRunResult(workload)
        if workload.awaits_victims:
            return DryRunResult(reason=workload.waiting_reason, preempts=True)
        explanation = self._snapshot.backlog.explanation(workload)
        return DryRunResult(reason=explanation.reason if explanation else "")
