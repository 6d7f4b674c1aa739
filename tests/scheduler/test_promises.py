"""On random clusters, no promise is broken or moved unless a listed cause has really occurred."""

import math
import random

import pytest

from tests.scheduler.clusters import RandomCluster
from tests.support import objects
from tests.support.backfill import ON
from tests.support.depth import share
from tests.support.world import verdict_on
from visibility.workload.obstacles import obstacles


class BackfillCluster(RandomCluster):
    """Workloads have time limits, which the World enforces. They may also end early."""

    def __init__(self, rng, queues, is_calm):
        self._is_calm = is_calm
        super().__init__(rng, queues, fair_sharing=rng.random() < 0.2)
        self.world.slow_pods = False

    def event(self):
        rng = self._rng
        weights = {self.submit: 50, self.finish: 10, self.delete: 2, self.pass_time: 25}
        if not self._is_calm:
            weights |= {self.edit_queue: 2, self.edit_cohort: 1, self.edit_local_queue: 2}
        weights[self.world.restart] = 2
        (event,) = rng.choices(list(weights), weights.values())
        event()
        return event.__name__

    def submit(self):
        super().submit()
        rng, (_, namespace, name) = self._rng, next(reversed(self.world.documents))
        spec = {"maximumExecutionTimeSeconds": rng.choice([None, *[60, 200, 1000] * 5])}
        self.world.patch(
            "Workload",
            f"{namespace}/{name}",
            {"spec": spec | ({"priority": 0} if self._is_calm else {})},
        )

    def pass_time(self):
        """No further than a limit can be enforced in time."""
        self.world.now += self._rng.choice([1, 20, 45])

    def _queue(self, name):
        queue = super()._queue(name)
        if self._rng.random() < 0.7:
            queue = objects.merged(queue, ON | {"spec": {"queueingStrategy": "BestEffortFIFO"}})
        return queue


def promises(world):
    waiting = (w for w in world.store.workloads.values() if w.backfill and w.backfill.is_promise)
    return {w.key: w.backfill for w in waiting}


def causes_that_occurred(world, event, workload, reservation):
    if event.startswith("edit"):
        return {"LessQuota", "Hold", "HigherPriority"}
    queue, found = reservation.admission.cluster_queue, set()
    for other in world.store.workloads.values():
        theirs = world.snapshot.queue_name(other.local_queue)
        if theirs == queue and other.priority > workload.priority:
            found.add("HigherPriority")
    # A sibling can only take back its own quota if a third queue has borrowed it.
    if len(list(world.snapshot.quota.queues[queue].root.queues())) > 2:
        found.add("LessQuota")
    return found


def play(seed, is_calm, queues):
    """Returns how many promises were kept."""
    cluster = BackfillCluster(random.Random(seed), queues, is_calm)
    world, standing, kept, started = cluster.world, {}, 0, set()

    def note_starts(result):
        started.update(new.key for _, new in result.changes if new.reservation)

    for step in range(200):
        event = cluster.event()
        world.scheduler.note_time(world.now)
        started.clear()
        world.settle(note_starts)
        now = promises(world)
        for key, before in standing.items():
            workload = world.store.workloads.find(key)
            if key in started:
                kept += 1
            elif workload and (now[key].start if key in now else math.inf) > before.start:
                assert workload.promise_moved_by in causes_that_occurred(
                    world, event, workload, before
                )
        assert all(each.start >= world.now for each in now.values())
        standing = now
        if step % 10 == 0:
            check_at_rest(world)
    return kept


def check_at_rest(world):
    """Another replica, which has only the stored objects, finds nothing left that could start."""
    snapshot = world.fresh_cache().snapshot
    snapshot.now = world.snapshot.now = world.now
    for workload in world.store.workloads.values():
        queue = snapshot.store.cluster_queue_of(workload.local_queue)
        if workload.admissible and not any(obstacles(snapshot, workload)):
            theirs, ours = (verdict_on(s, queue, workload) for s in (snapshot, world.snapshot))
            assert (theirs.fit, theirs.usage) == (ours.fit, ours.usage)
            others = snapshot.store.cluster_queues.values()
            assert not theirs.viable or any(each.policy.strict for each in others)


# In 280, a preemptor's queue changes its reservation just as the victim has stopped.
@pytest.mark.parametrize("seed", sorted({*share(range(400), 70), 280}))
def test_with_one_priority_and_two_queues_no_promise_ever_moves(seed):
    play(seed, is_calm=True, queues=2)


@pytest.mark.parametrize("seed", share(range(400), 70))
def test_otherwise_it_moves_only_for_a_cause_that_has_occurred(seed):
    play(seed, is_calm=False, queues=random.Random(seed).choice([1, 2, 4]))


def test_the_random_clusters_do_make_and_keep_promises():
    assert sum(play(seed, is_calm=True, queues=2) for seed in (5, 7)) >= 10
