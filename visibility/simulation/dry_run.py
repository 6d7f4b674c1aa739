"""Simulates what becomes of one Workload, without the passing of time."""

from collections.abc import Iterable
from typing import NamedTuple

from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.simulation.simulation import Simulation


class DryRunResult(NamedTuple):
    reserved: Workload | None = None
    """The Workload once it has quota. Only the status is to be read: results are shared."""
    reason: str = ""
    """Why it got none."""
    preempts: bool = False
    certain: bool = True


class DryRun:
    """A simulation on a copy of some ClusterQueues of one cohort tree.

    It is valid only until the original changes.
    """

    def __init__(self, original: Snapshot, root: QuotaNode, queues: Iterable[str]) -> None:
        self._original = original
        self._snapshot = original.copy(root, only=dict.fromkeys(queues))
        self._simulation = Simulation(self._snapshot)

    def enqueue(self, front: Workload) -> None:
        """Adds a group that waits in the original, given its first Workload."""
        waiting = self._original.backlog.lq_backlogs[front.local_queue]
        group = waiting.group(front)
        self._simulation.enqueue(waiting.members(group) if group else [front])

    def next_cycle(self, workload: Workload) -> DryRunResult:
        self._snapshot.store.workloads.put(workload)
        scheduler = self._simulation.scheduler
        scheduler.run_step(now := self._snapshot.now)
        while not scheduler.is_between_cycles and workload.key not in self._snapshot.assumed:
            scheduler.run_step(now)
        return self._result(workload.key)

    def play_out(self, workload: Workload, now: float, most_steps: int) -> DryRunResult:
        """Runs until the Workload has quota or cannot get any. Victims stop only while it waits."""
        simulation, workloads = self._simulation, self._snapshot.store.workloads
        simulation.clock.now, key, preempts = now, workload.key, False
        workloads.put(workload)
        for _ in simulation.settle(stops_pods=lambda: workloads[key].awaits_victims):
            preempts |= workloads[key].awaits_victims
            if workloads[key].reservation:
                break
            if simulation.verdicts + simulation.writes > most_steps:
                return self._result(key)._replace(certain=False)
        return self._result(key)._replace(preempts=preempts)

    def _result(self, key: Key) -> DryRunResult:
        workload = self._snapshot.current(key)
        assert workload is not None
        if workload.reservation:
            return DryRunResult(workload)
        if workload.awaits_victims:
            return DryRunResult(reason=workload.waiting_reason, preempts=True)
        explanation = self._snapshot.backlog.explanation(workload)
        return DryRunResult(reason=explanation.reason if explanation else "")
