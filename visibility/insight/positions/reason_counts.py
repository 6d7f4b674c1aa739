"""Goes through a LocalQueue by shape, not by Workload. The queue may move between steps."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from visibility.cache.queues.backlog import Group
from visibility.insight.insight import Insight
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key


class ReasonGroup(NamedTuple):
    """Workloads without quota that have the same reason."""

    first: Workload
    size: int = 1
    group: Group | None = None
    """Set if they are the members of this group after its first, which may be a head."""


def reason_groups(insight: Insight, local_queue: Key) -> Iterator[ReasonGroup]:
    snapshot, directory = insight.snapshot, insight.directory
    lane = snapshot.backlog.lanes.get(local_queue)
    for front in list(lane.fronts()) if lane else ():
        if lane and (group := lane.group(front)):
            yield ReasonGroup(front)
            if len(group.ranks) > 1 and (second := snapshot.order.find(group.ranks[1])):
                yield ReasonGroup(second, len(group.ranks) - 1, group)
    for name in list(directory.sidelined[local_queue]):
        if (workload := directory.find((local_queue[0], name))) and not workload.reservation:
            yield ReasonGroup(workload)


@dataclass
class ReasonCounts:
    reasons: Counter[str] = field(default_factory=Counter)
    oldest: int | None = None
    """When the longest wait in the order began."""

    def take(self, insight: Insight, local_queues: Iterable[Key]) -> Iterator[None]:
        for key in local_queues:
            for bunch in reason_groups(insight, key):
                self.reasons[insight.why(bunch.first).reason] += bunch.size
                for workload in _longest_waiting(insight, bunch):
                    since = insight.since(workload)
                    self.oldest = since if self.oldest is None else min(self.oldest, since)
                yield


def _longest_waiting(insight: Insight, bunch: ReasonGroup) -> Iterator[Workload]:
    """Members are in order of arrival, but one that has run has waited only since its eviction."""
    order = insight.snapshot.order
    if order.place(bunch.first) is None:
        return
    ranks = itertools.islice(bunch.group.ranks, 2, None) if bunch.group else ()
    for workload in itertools.chain([bunch.first], filter(None, map(order.find, ranks))):
        yield workload
        if not workload.evicted:
            return
