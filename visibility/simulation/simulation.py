"""The one driver of the scheduler outside a cluster: for dry runs, forecasts, traces and tests."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator

from msgspec.structs import replace

from visibility.cache.queues.admission_fair_sharing import Consumption, decayed
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.steps import Steps
from visibility.scheduler.scheduler import Scheduler
from visibility.scheduler.updates import CycleResult, WorkloadUpdate
from visibility.simulation.clock import Clock
from visibility.workload import transitions

Updates = Generator[WorkloadUpdate | None, None, None]
"""Each update once it is stored, and None where the work may only be paused."""


class Simulation:
    """Does what the leader and a job's controller would: stores decisions, and stops pods at once.

    Whoever sees a Workload get quota tells the clock when it will end.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        clock: Clock | None = None,
        began: float = 0.0,
        write: Callable[[CycleResult], None] | None = None,
    ) -> None:
        """The clock counts from `began`. `write` stores a cycle's updates in a way of its own."""
        self.snapshot = snapshot
        self.scheduler = Scheduler(snapshot)
        self.clock = clock or Clock()
        self.cycles = self.verdicts = self.writes = self.ends = 0
        self._began = began
        self._write = write
        self._workloads = snapshot.store.workloads
        self._followers: dict[Key, Iterator[Workload]] = {}
        self._sampled_at = 0.0

    @property
    def waiting(self) -> list[Workload]:
        """The first of each group that was enqueued and is not through yet."""
        return [self._workloads[key] for key in self._followers]

    def enqueue(self, group: Iterable[Workload]) -> None:
        """Adds Workloads with equal requests. Each joins once the one before has had its turn."""
        followers = iter(group)
        if first := next((w for w in followers if w.key not in self._workloads), None):
            self._followers[first.key] = followers
            self._workloads.put(first)

    def cycle(self) -> Updates:
        """Runs one step of the scheduler, and stores its updates."""
        self.cycles += 1
        steps = self.scheduler.step(self._now)
        try:
            while True:
                next(steps)
                self.verdicts += 1
                yield None
        except StopIteration as done:
            result: CycleResult = done.value
        if self._write:
            self._write(result)
        for update in result.changes:
            if not self._write:
                self._workloads.put(update.new)
            self.enqueue(self._followers.pop(update.new.key, ()))
            self.writes += 1
            yield update

    def settle(self, stops_pods: Callable[[], bool] = lambda: True) -> Updates:
        """Runs until nothing more happens without the passing of time."""
        while True:
            while not self.scheduler.idle:
                yield from self.cycle()
                yield None
            # Pods stop in no time, but only once the scheduler has done what it could before.
            evicted = list(self.snapshot.reservations.evicted.values())
            if not (evicted and stops_pods()):
                return
            yield from map(self._release, evicted)

    def play(self, until: float = math.inf, drains: bool = False) -> Updates:
        """Ends each Workload at its time. Unless it `drains`, it stops once nothing waits."""
        clock = self.clock
        while True:
            yield from self.settle()
            if not (drains or self.snapshot.backlog.lq_backlogs):
                return
            if (end := clock.next_end()) is None or end > until:
                return
            ended = clock.advance(end)
            self.ends += len(ended)
            yield from self._sample_usage()
            for workload in ended:
                self._workloads.put(transitions.finish(workload, "Succeeded", "", self._now))
                self._workloads.remove(workload.key)
                yield None

    @property
    def _now(self) -> float:
        return self._began + self.clock.now

    def _release(self, evicted: Workload) -> WorkloadUpdate:
        self.clock.cancel(evicted)
        self._workloads.put(released := transitions.release(evicted, self._now))
        queue = self.snapshot.store.cluster_queue_of(released.local_queue)
        if queue is None or queue.name not in self.snapshot.quota.queues:
            # It would wait outside this cohort tree.
            self._workloads.remove(released.key)
        return WorkloadUpdate(evicted, released)

    def _sample_usage(self) -> Steps[None]:
        """Samples fair-sharing usage, as the leader does once in each interval."""
        snapshot, store = self.snapshot, self.snapshot.store
        sharing, elapsed = store.settings.admission_fair_sharing, self.clock.now - self._sampled_at
        if sharing is None or elapsed < sharing.usage_sampling_interval:
            return
        self._sampled_at = self.clock.now
        for key in list(snapshot.backlog.lq_backlogs):
            if store.admission_fair_sharing(store.cluster_queue_of(key)):
                queue, held = store.local_queues[key], snapshot.reservations.of_local_queue(key)
                consumed = Consumption(dict(queue.consumed))
                consumed.update(snapshot.unsaved_penalties.pop(key, {}))
                queue = replace(queue, consumed=tuple(consumed.items()))
                consumed = decayed(queue, held.reserved, elapsed, sharing)
                store.local_queues.put(replace(queue, consumed=tuple(consumed.items())))
                snapshot.reorder(key)
                yield
