"""Estimates waits past a scenario's horizon: a queue goes on as fast as it did up to there."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from visibility.cache.cache import Cache
from visibility.cache.queues.ranking import Rank
from visibility.insight.estimates.inputs import ForecastInput
from visibility.insight.estimates.profiles import Profiles, QueueOrSlot
from visibility.insight.estimates.scenario import Scenario
from visibility.model.kueue.workload import PodSet, Workload
from visibility.model.steps import Steps

# Each sample stands for this part of the queue before it: 300 samples for 100,000 Workloads.
_STRIDE = 0.03
# A shape that this many later Workloads have passed, and that never started, is starving.
_STARVING_AFTER = 100


class Work(NamedTuple):
    """The work ahead of each position in a queue, in seconds of a load of 1."""

    positions: list[int]
    totals: list[float]

    def ahead_of(self, position: float) -> float:
        index = min(bisect.bisect_right(self.positions, position), len(self.positions) - 1)
        (near, far), (less, more) = (part[index - 1 : index + 1] for part in self)
        return less + (more - less) * (position - near) / (far - near)


class Pace(NamedTuple):
    """How far one queue or slot had come when a scenario ended."""

    end: float
    done: float
    throughput: float
    starving: frozenset[tuple[PodSet, ...]]

    def wait(self, work: Work, position: float, workload: Workload) -> float:
        if workload.pod_sets in self.starving:
            position = max(position, work.positions[-1])
        return self.end + (work.ahead_of(position) - self.done) / self.throughput


def places(cache: Cache, workload: Workload) -> Iterator[tuple[QueueOrSlot, float]]:
    """Each queue or slot that it waits in, and how many will start there before it."""
    rank = cache.snapshot.ranking.rank(workload)
    lq_order = cache.order.lq_orders.get(workload.local_queue)
    queue = cache.store.cluster_queue_of(workload.local_queue)
    if queue and lq_order is not None and lq_order.queue is not None:
        if cache.store.admission_fair_sharing(queue):
            yield queue.name, _fair_place(cache, queue.name, workload, rank)
        else:
            yield queue.name, lq_order.queue.ranks.bisect_left(rank)
    for slot in cache.snapshot.limits.slots(workload):
        ranks = cache.snapshot.limits.waiting_for.get(slot)
        yield slot, ranks.bisect_left(rank) if ranks else 0


def _fair_place(cache: Cache, queue: str, workload: Workload, rank: Rank) -> float:
    """Its place under fair sharing. In the long run, LocalQueues take turns by weight."""
    orders, queues = cache.order.lq_orders, cache.store.local_queues
    ahead = orders[workload.local_queue].ranks.bisect_left(rank)
    turns = ahead / max(queues[workload.local_queue].weight, 1e-9)
    peers = (key for key in cache.store.local_queues_of[queue] if key != workload.local_queue)
    return ahead + sum(min(len(orders.get(key, ())), turns * queues[key].weight) for key in peers)


def samples(cache: Cache, queue: QueueOrSlot, stride: float) -> Iterator[tuple[int, int, Workload]]:
    """Cuts a queue into ever longer stretches: the start, length and middle Workload of each."""
    position = 0
    while True:
        length, at = _contents(cache, queue)
        count = min(max(1, int(position * stride)), length - position)
        if count <= 0 or (sample := at(position + count // 2)) is None:
            return
        yield position, count, sample
        position += count


def measure(cache: Cache, profiles: Profiles, queue: QueueOrSlot) -> Steps[Work]:
    work = Work([0], [0.0])
    for position, count, sample in samples(cache, queue, _STRIDE):
        profile = profiles.of(sample)
        load = dict(profile.loads).get(queue, 0.0)
        # What can never fit takes nobody's time.
        each = profile.mean * load if load <= 1 else 0
        work.positions.append(position + count)
        work.totals.append(work.totals[-1] + count * each)
        yield
    return work


def paces(
    inputs: ForecastInput, profiles: Profiles, scenario: Scenario
) -> Steps[dict[QueueOrSlot, Pace]]:
    done: dict[QueueOrSlot, float] = defaultdict(float)
    ranks: dict[QueueOrSlot, list[Rank]] = defaultdict(list)
    shapes: dict[QueueOrSlot, set[tuple[PodSet, ...]]] = defaultdict(set)
    for group in inputs.groups:
        for rank, workload in group.members:
            if workload.uid in scenario.starts:
                profile = profiles.of(workload)
                for queue, load in profile.loads:
                    done[queue] += profile.mean * load
                    ranks[queue].append(rank)
                    shapes[queue].add(workload.pod_sets)
            yield
    for started in ranks.values():
        started.sort()
    starving: dict[QueueOrSlot, set[tuple[PodSet, ...]]] = defaultdict(set)
    for group in inputs.groups:
        for queue, _ in profiles.of(group.front).loads:
            passed_by = len(ranks[queue]) - bisect.bisect_right(ranks[queue], group.rank)
            if passed_by >= _STARVING_AFTER and group.front.pod_sets not in shapes[queue]:
                starving[queue].add(group.front.pod_sets)
        yield
    # In a cohort the horizon is set by the starts of others, and may come before any end here.
    ends = (yield from scenario.next_ends()) if len(inputs.queues) > 1 else {}
    return {
        queue: Pace(
            ends.get(queue, scenario.clock.now), done[queue], throughput, frozenset(starving[queue])
        )
        for queue, throughput in (yield from scenario.throughput()).items()
        if throughput > 0
    }


def _contents(cache: Cache, queue: QueueOrSlot) -> tuple[int, Callable[[int], Workload | None]]:
    if isinstance(queue, str):
        if (order := cache.order.queues.get(queue)) is None:
            return 0, lambda position: None
        return len(order), lambda position: cache.order.find(order.ranks[position])
    ranks = cache.snapshot.limits.waiting_for.get(queue, ())
    return len(ranks), lambda position: cache.order.find(ranks[position])
