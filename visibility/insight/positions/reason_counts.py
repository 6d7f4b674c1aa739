"""Counts waiting Workloads by reason, a shape at a time. The queue may move between steps."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from visibility.cache.queues.backlog import Group
from visibility.insight.insight import Insight
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.scheduler.verdict import PERMANENT


class ReasonGroup(NamedTuple):
    """Workloads without quota that have the same reason."""

    first: Workload
    size: int = 1
    group: Group | None = None
    """Set if they are the members of this group after its first, which may be a head."""


def reason_groups(insight: Insight, local_queue: Key) -> Iterator[ReasonGroup]:
    cache, position_index = insight.cache, insight.position_index
    lq_backlog = cache.snapshot.backlog.lq_backlogs.get(local_queue)
    for front in list(lq_backlog.fronts()) if lq_backlog else ():
        if lq_backlog and (group := lq_backlog.group(front)):
            yield ReasonGroup(front)
            if len(group.ranks) > 1 and (second := cache.order.find(group.ranks[1])):
                yield ReasonGroup(second, len(group.ranks) - 1, group)
    for name in list(position_index.not_admissible[local_queue]):
        if (workload := position_index.find((local_queue[0], name))) and not workload.reservation:
            yield ReasonGroup(workload)


@dataclass
class ReasonCounts:
    reasons: Counter[str] = field(default_factory=Counter)
    oldest: int | None = None
    """When the longest wait in the order began."""

    @property
    def permanent(self) -> list[str]:
        return sorted(PERMANENT.intersection(self.reasons))

    def take(self, insight: Insight, local_queues: Iterable[Key]) -> Iterator[None]:
        for key in local_queues:
            for same_reason in reason_groups(insight, key):
                self.reasons[insight.why(same_reason.first).reason] += same_reason.size
                for workload in _longest_waiting(insight, same_reason):
                    since = insight.since(workload)
                    self.oldest = since if self.oldest is None else min(self.oldest, since)
                yield


def _longest_waiting(insight: Insight, same_reason: ReasonGroup) -> Iterator[Workload]:
    """Those that may have waited longest. One that has run has waited only since its eviction."""
    order = insight.cache.order
    if order.place(same_reason.first) is None:
        return
    ranks = itertools.islice(same_reason.group.ranks, 2, None) if same_reason.group else ()
    for workload in itertools.chain([same_reason.first], filter(None, map(order.find, ranks))):
        yield workload
        if not workload.evicted:
            return
