"""A fast path for a ClusterQueue whose verdicts depend on nothing but its own usage.

There, a verdict that `decide` has given once can be used again, and no record need be written. The
starts are those of `Scenario.simulate`, at a small part of the cost. tests/estimates holds the two
equal, with thousands running.
"""

import heapq

from visibility.cache.snapshot import Snapshot
from visibility.cache.store import Store
from visibility.insight.estimates.inputs import ForecastInput
from visibility.insight.estimates.scenario import MOST_STEPS, Scenario
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Usage, Workload
from visibility.model.steps import Steps
from visibility.scheduler.decide import decide, is_inadmissible, request_in

_INADMISSIBLE, _BLOCKS = -1, -2
_MOST_VERDICTS = 30_000
# How many known verdicts cost as much as a new one.
_LOOKUPS_PER_STEP = 64
_BITS_PER_AMOUNT = 128


class Verdicts:
    """The known verdicts of one ClusterQueue. They hold until any configuration changes."""

    def __init__(self) -> None:
        self.cases: dict[SchedulingRequest, int] = {}
        self.by_usage: dict[int, dict[int, int]] = {}
        """By case: the usage that it is granted, or else whether it holds up the rest."""
        self._count = 0

    @property
    def size(self) -> int:
        return 1 + self._count + len(self.cases)

    def keep(self, usage: int, case: int, verdict: int) -> None:
        self._count += 1
        self.by_usage.setdefault(usage, {})[case] = verdict


class VerdictCache:
    """Keeps each ClusterQueue's verdicts from one forecast to the next."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_queue: dict[str, Verdicts] = {}
        self._as_of = -1

    def of(self, inputs: ForecastInput) -> Verdicts | None:
        """The verdicts for a forecast's ClusterQueue. None where the shortcut does not apply."""
        if not _applies(inputs):
            return None
        if inputs.revision != self._store.revision:
            return Verdicts()
        size = sum(verdicts.size for verdicts in self._by_queue.values())
        if self._as_of != inputs.revision or size > _MOST_VERDICTS:
            self._by_queue, self._as_of = {}, inputs.revision
        return self._by_queue.setdefault(inputs.queues[0].name, Verdicts())


def _applies(inputs: ForecastInput) -> bool:
    base, queues = inputs.base, inputs.queues
    return (
        len(queues) == 1
        and not (queues[0].policy.preempts or base.store.admission_fair_sharing(queues[0]))
        and not (base.store.requires_placement(queues[0]) or base.store.backfills(queues[0]))
        and not any(workload.evicted for workload in inputs.holders)
        and not any(g.front.awaits_victims or base.limits.slots(g.front) for g in inputs.groups)
    )


class Shortcut:
    """Plays scenarios from known verdicts. Usage is one integer, a field to a flavor's resource."""

    def __init__(self, inputs: ForecastInput, verdicts: Verdicts) -> None:
        self._inputs = inputs
        self._verdicts = verdicts
        self._snapshot: Snapshot | None = None
        (self._queue,) = inputs.queues
        frs = self._queue.policy.quotas
        self._shifts = {fr: index * _BITS_PER_AMOUNT for index, fr in enumerate(frs)}
        self._cases: list[int] = []
        self._held: dict[str, int] = {}

    def prepare(self) -> Steps[None]:
        base, cases = self._inputs.base, self._verdicts.cases
        for group in self._inputs.groups:
            case = request_in(base, self._queue, group.front)
            self._cases.append(cases.setdefault(case, len(cases)))
            yield
        for holder in base.reservations.holders.values():
            self._held[holder.workload.uid] = self._pack(holder.usage)
            yield

    def play(self, scenario: Scenario) -> Steps[None]:
        groups, cases, by_usage = self._inputs.groups, self._cases, self._verdicts.by_usage
        held = dict(self._held)
        usage, effort = sum(held.values()), -len(groups) * _LOOKUPS_PER_STEP
        for holder in self._inputs.base.reservations.holders.values():
            scenario.hold(holder.workload)
            yield
        waiting = sorted((b.rank, number, 0, b.front) for number, b in enumerate(groups))
        while True:
            inadmissible = []
            while waiting:
                _, number, index, workload = waiting[0]
                known = by_usage.get(usage)
                granted = known.get(cases[number]) if known else None
                effort += 1
                if granted is None:
                    granted = self._decide(workload, usage)
                    self._verdicts.keep(usage, cases[number], granted)
                    effort += _LOOKUPS_PER_STEP
                    yield
                if granted == _BLOCKS:
                    break
                front = heapq.heappop(waiting)
                if granted == _INADMISSIBLE:
                    inadmissible.append(front)
                    continue
                usage += granted
                held[workload.uid] = granted
                scenario.start(workload, workload)
                if scenario.over:
                    return
                if follower := groups[number].member(index + 1):
                    heapq.heappush(waiting, (follower[0], number, index + 1, follower[1]))
                yield
            if inadmissible:
                waiting += inadmissible
                heapq.heapify(waiting)
            if not waiting or effort >= 2 * MOST_STEPS * _LOOKUPS_PER_STEP:
                return
            if (end := scenario.clock.next_end()) is None:
                scenario.stranded = [front for *_, front in waiting]
                return
            for ended in scenario.clock.advance(end):
                usage -= held.pop(ended.uid)
            yield

    def _decide(self, workload: Workload, usage: int) -> int:
        if self._snapshot is None:
            self._snapshot = self._inputs.base.copy(self._inputs.root)
        node, mask = self._snapshot.quota.queues[self._queue.name], (1 << _BITS_PER_AMOUNT) - 1
        node.charge(dict(node.usage), -1)
        node.charge({fr: usage >> shift & mask for fr, shift in self._shifts.items()})
        request = request_in(self._snapshot, self._queue, workload)
        verdict = decide(self._snapshot, self._queue, request)
        if verdict.viable:
            return self._pack(verdict.usage)
        return _INADMISSIBLE if is_inadmissible(self._queue, verdict) else _BLOCKS

    def _pack(self, usage: Usage) -> int:
        shifts = self._shifts
        return sum(max(0, n) << shifts[fr] for fr, n in usage.items() if fr in shifts)
