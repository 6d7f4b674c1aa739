"""A backfill queue's quota over time: when time limits give it back, and what is reserved."""

import math
from collections import Counter
from typing import NamedTuple

from visibility.cache.quota.backfill import Reserved
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import FlavorResource

MOST_RELEASES = 100


class Release(NamedTuple):
    time: int
    usage: Counter[FlavorResource]


class BackfillPlan(NamedTuple):
    releases: list[Release]
    reservations: list[Reserved]


def backfill_plan(snapshot: Snapshot, queue: ClusterQueue) -> BackfillPlan | None:
    if not snapshot.store.backfills(queue):
        return None
    holders = snapshot.reservations.of_cluster_queue(queue.name).holders.values()
    # One that has overrun its limit may go on for any time.
    ending = [each for each in holders if snapshot.now <= each.latest_end < math.inf]
    ending.sort(key=lambda each: each.latest_end)
    releases, step = [], math.ceil(len(ending) / MOST_RELEASES) or 1
    for start in range(0, len(ending), step):
        together, usage = ending[start : start + step], Counter[FlavorResource]()
        for holder in together:
            usage.update(holder.usage)
        releases.append(Release(int(together[-1].latest_end), usage))
    return BackfillPlan(releases, snapshot.backfill.in_queue(queue.name))
