"""Runs the admission loop forward on a snapshot, finishing each Workload when its time is up."""

from collections.abc import Iterator

from msgspec.structs import replace

from visibility.cache.queues.fair_sharing import Consumption, decayed
from visibility.cache.snapshot import Snapshot
from visibility.insight.estimates.inputs import ForecastInput, PendingGroup, table_of
from visibility.insight.estimates.scenario import Scenario
from visibility.model.kueue.workload import Workload
from visibility.scheduler.scheduler import Scheduler
from visibility.workload import transitions

MOST_STEPS = 1500
"""A scenario's other horizon, for when each start takes many verdicts."""

# Looking for victims among this many costs as much as the rest of a verdict.
_HOLDERS_PER_STEP = 100
# Each end has every group decided anew. So where many run, this part of them ends together.
_MANY, _TOGETHER = 64, 1 / 16


class Playback:
    def __init__(self, inputs: ForecastInput, scenario: Scenario, began: float) -> None:
        self._inputs = inputs
        self._scenario = scenario
        self._began = began
        self._snapshot = Snapshot(inputs.base, inputs.root, inputs.placing)
        self._snapshot.local_queues = table_of(inputs.base.local_queues.values())
        self._scheduler = Scheduler(self._snapshot)
        self._holders = {workload.uid: workload for workload in inputs.holders}
        self._were_running = set(self._holders)
        self._fronts: dict[str, tuple[PendingGroup, int]] = {}
        self._stopping = [workload for workload in inputs.holders if workload.evicted]
        self._sampled_at = 0.0
        preempts = any(queue.policy.preempts for queue in inputs.base.cluster_queues.values())
        self._verdict = 1 + preempts * len(inputs.holders) / _HOLDERS_PER_STEP

    def play(self) -> Iterator[None]:
        scenario = self._scenario
        for workload in self._inputs.holders:
            scenario.hold(workload)
            yield
        for group in self._inputs.groups:
            self._enqueue(group, 0)
            yield
        # The first round looks at every group, and must not use up the horizon by doing so.
        horizon = MOST_STEPS + min(len(self._inputs.groups) * self._verdict, 2 * MOST_STEPS)
        while True:
            while not self._scheduler.idle:
                if scenario.over or scenario.steps >= horizon:
                    return
                yield from self._cycle()
            if self._stopping:
                # Pods stop in no time, but only once the loop has done what it could before.
                while self._stopping:
                    self._release(self._stopping.pop(0))
                    yield
                continue
            if not self._snapshot.backlog.lq_backlogs:
                return
            running = len(self._holders)
            if not (ended := scenario.advance(running * _TOGETHER if running > _MANY else 1)):
                scenario.stranded = [group for group, _ in self._fronts.values()]
                return
            yield from self._sample_usage()
            for uid in ended:
                self._finish(self._holders.pop(uid))
                yield

    @property
    def _now(self) -> float:
        return self._began + self._scenario.now

    def _enqueue(self, group: PendingGroup, index: int) -> None:
        """The admission loop looks only at the first of a group, so the rest follow one by one."""
        if member := group.member(index):
            workload = member[1]
            if workload.uid in self._were_running or workload.key in self._snapshot.workloads:
                self._enqueue(group, index + 1)
            else:
                self._fronts[workload.uid] = (group, index)
                self._snapshot.workloads.put(workload)

    def _cycle(self) -> Iterator[None]:
        cycle = self._scheduler.step(self._now)
        try:
            while True:
                next(cycle)
                self._scenario.steps += self._verdict
                yield
        except StopIteration as done:
            changes = done.value.changes
        for old, new in changes:
            self._snapshot.workloads.put(new)
            if new.reservation and new.evicted:
                self._stopping.append(new)
            elif new.reservation:
                self._start(old, new)
            if front := self._fronts.pop(new.uid, None):
                self._enqueue(front[0], front[1] + 1)
            self._scenario.steps += 1
            yield

    def _start(self, waiting: Workload, reserved: Workload) -> None:
        self._holders[reserved.uid] = reserved
        if reserved.uid in self._were_running:
            # A preempted Workload begins its work again.
            self._scenario.hold(waiting, again=True)
        else:
            self._were_running.add(reserved.uid)
            self._scenario.start(waiting)

    def _release(self, evicted: Workload) -> None:
        self._scenario.stop(evicted.uid)
        del self._holders[evicted.uid]
        released = transitions.release(evicted, self._now)
        self._snapshot.workloads.put(released)
        if released.local_queue not in self._snapshot.local_queues:
            self._snapshot.workloads.remove(released.key)

    def _finish(self, workload: Workload) -> None:
        self._scenario.steps += 1
        if workload.key not in self._snapshot.workloads:
            self._snapshot.workloads.put(transitions.finish(workload, "Succeeded", "", self._now))
        self._snapshot.workloads.remove(workload.key)

    def _sample_usage(self) -> Iterator[None]:
        """What the leader does for fair sharing once in each interval."""
        snapshot, elapsed = self._snapshot, self._scenario.now - self._sampled_at
        sharing = snapshot.settings.admission_fair_sharing
        if sharing is None or elapsed < sharing.usage_sampling_interval:
            return
        self._sampled_at = self._scenario.now
        for key in list(snapshot.backlog.lq_backlogs):
            if snapshot.fair_sharing(snapshot.cluster_queue_of(key)):
                queue, held = (
                    snapshot.local_queues[key],
                    snapshot.reservations.of_local_queue(key).reserved,
                )
                consumed = Consumption(dict(queue.consumed))
                consumed.update(snapshot.unsaved_penalties.pop(key, {}))
                queue = replace(queue, consumed=tuple(consumed.items()))
                consumed = decayed(queue, held, elapsed, sharing)
                snapshot.local_queues.put(replace(queue, consumed=tuple(consumed.items())))
                yield
