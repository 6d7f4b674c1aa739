"""Counts waiting Workloads by reason, a shape at a time. The queue may move between steps."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from visibility.cache.queues.backlog import Group
from visibility.insight.explain.states import State
from visibility.insight.insight import Insight
from visibility.insight.stand_ins import is_stored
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
    states: Counter[State] = field(default_factory=Counter)
    """Empty where `reason_of` was given."""
    held_in: Counter[Key] = field(default_factory=Counter)
    """Likewise: how many are Held, by LocalQueue."""
    oldest: int | None = None
    """When the longest wait in the order began."""

    @property
    def permanent(self) -> list[str]:
        return sorted(PERMANENT.intersection(self.reasons))

    def take(
        self,
        insight: Insight,
        local_queues: Iterable[Key],
        reason_of: Callable[[ReasonGroup], str] | None = None,
    ) -> Iterator[None]:
        """Counts these LocalQueues too. `reason_of` takes the place of asking `insight`."""
        for key in local_queues:
            for same in reason_groups(insight, key):
                if reason_of:
                    self.reasons[reason_of(same)] += same.size
                else:
                    why = insight.why(same.first)
                    self.reasons[why.reason] += same.size
                    self.states[state := insight.state(same.first, why)] += same.size
                    if state is State.HELD:
                        self.held_in[key] += same.size
                for workload in _longest_waiting(insight, same):
                    self._waits_since(insight.since(workload))
                yield

    def add(self, other: "ReasonCounts") -> None:
        for reason, count in other.reasons.items():
            self.reasons[reason] += count
        if other.oldest is not None:
            self._waits_since(other.oldest)

    def _waits_since(self, since: int) -> None:
        self.oldest = since if self.oldest is None else min(self.oldest, since)


def _longest_waiting(insight: Insight, same_reason: ReasonGroup) -> Iterator[Workload]:
    """Those that may have waited longest. One that has run has waited only since its eviction."""
    order, first = insight.cache.order, same_reason.first
    if not (first.is_queued and is_stored(first) and order.is_listed(first.local_queue)):
        return
    ranks = itertools.islice(same_reason.group.ranks, 2, None) if same_reason.group else ()
    for workload in itertools.chain([first], filter(None, map(order.find, ranks))):
        yield workload
        if not workload.evicted:
            return
