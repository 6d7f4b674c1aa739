"""What a simulation needs to know of each Workload, beyond what admission does."""

import math
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from visibility.cache.snapshot import Snapshot
from visibility.insight.estimates.learning.durations import SCENARIOS, Durations
from visibility.insight.estimates.learning.history import History, pool
from visibility.insight.estimates.learning.runs import traits_of
from visibility.insight.insight import Insight
from visibility.model import vocabulary
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.workload import FlavorResource, Workload
from visibility.model.meta import Key

LEAST_RUNS = 3

QueueOrSlot = str | ConcurrencySlot
"""What Workloads wait for: a ClusterQueue, by name, or a slot under a limit."""

# So that what asks for no quota still moves a queue along.
_LEAST_SHARE = 1e-9


class Profile(NamedTuple):
    seconds: Sequence[float]
    """How long it has yet to run, in each scenario."""
    mean: float
    loads: tuple[tuple[QueueOrSlot, float], ...]
    """How much of each queue it takes up: its share of a ClusterQueue, and one of each slot."""


def has_history(history: History, cluster_queue: str) -> bool:
    return len(history.of(pool(cluster_queue))) >= LEAST_RUNS


def queue_of(snapshot: Snapshot, workload: Workload) -> str:
    if workload.admission and workload.reservation:
        return workload.admission.cluster_queue
    local = snapshot.store.local_queues.find(workload.local_queue)
    return local.cluster_queue if local else ""


class Profiles:
    """The profiles of one forecast. All its scenarios get the same, whatever is learned later."""

    def __init__(
        self,
        insight: Insight,
        history: History,
        durations: Durations,
        queues: Sequence[str],
        now: float,
    ) -> None:
        self._snapshot = insight.snapshot
        self._request_totals = insight.request_totals
        self._history = history
        self._durations = durations
        self._queues = queues
        self._now = now
        self._known: dict[str, Profile] = {}
        self._shares: dict[object, float] = {}
        self._ceilings: dict[str, Counter[str]] = {}

    def of(self, workload: Workload) -> Profile:
        """A Workload's profile as it was first seen: running, if it held quota then."""
        if (profile := self._known.get(workload.uid)) is None:
            profile = self._known[workload.uid] = self.anew(workload)
        return profile

    def anew(self, workload: Workload) -> Profile:
        snapshot, queue = self._snapshot, queue_of(self._snapshot, workload)
        traits = traits_of(snapshot, workload)
        distribution = self._durations.of(workload.local_queue, self._pool(queue), traits)
        most: float = traits.limit or math.inf
        if workload.max_execution_seconds:
            most = min(most, workload.max_execution_seconds - workload.past_execution_seconds)
        reserved = workload.when(vocabulary.QUOTA_RESERVED)
        elapsed = max(0, self._now - reserved.since) if reserved and reserved.since else 0
        seconds = distribution.remaining(elapsed, most)
        # Each Workload runs short in some scenarios and long in others, in an order of its own.
        stride, first = divmod(zlib.crc32(workload.uid.encode()), SCENARIOS)
        stride = 1 + stride % (SCENARIOS - 1)
        shuffled = [seconds[(first + n * stride) % SCENARIOS] for n in range(SCENARIOS)]
        share = [(queue, self.share(queue, workload))] if queue else []
        slots = [(slot, 1.0) for slot in snapshot.limits.slots(workload)]
        return Profile(shuffled, distribution.mean, (*share, *slots))

    def share(self, queue: str, workload: Workload) -> float:
        """Its part of the most that the ClusterQueue can have, in the resource where it is most."""
        key = (queue, workload.namespace, workload.pod_sets, workload.reclaimable)
        if (share := self._shares.get(key)) is None:
            cluster_queue = self._snapshot.store.cluster_queues.named(queue)
            requests = self._request_totals.of(workload, cluster_queue)
            share = self._shares[key] = max(_LEAST_SHARE, self._largest_part(queue, requests))
        return share

    def share_in_use(self, queue: str) -> float:
        """The same for all that the ClusterQueue runs now."""
        reserved = self._snapshot.reservations.of_cluster_queue(queue).reserved
        return self._largest_part(queue, _by_resource(reserved))

    def nominal_share(self, queue: str) -> float:
        return self._largest_part(queue, _by_resource(self._snapshot.quota.queues[queue].capacity))

    def _largest_part(self, queue: str, amounts: Mapping[str, int]) -> float:
        ceilings = self._ceilings_of(queue)
        return max((n / ceilings[r] for r, n in amounts.items() if ceilings[r]), default=0)

    def _ceilings_of(self, queue: str) -> Counter[str]:
        if queue not in self._ceilings:
            ceilings = self._ceilings[queue] = Counter()
            if node := self._snapshot.quota.queues.get(queue):
                for fr in node.quotas:
                    ceilings[fr.resource] += node.potential_available(fr)
        return self._ceilings[queue]

    def _pool(self, queue: str) -> Key:
        """The queue's pool, or else the fullest: without history it is still in others' way."""
        if self._history.of(own := pool(queue)):
            return own
        return self._fullest_pool

    @cached_property
    def _fullest_pool(self) -> Key:
        return max(map(pool, self._queues), key=lambda key: len(self._history.of(key)))


def _by_resource(usage: Mapping[FlavorResource, int]) -> Counter[str]:
    totals = Counter[str]()
    for fr, amount in usage.items():
        totals[fr.resource] += amount
    return totals
