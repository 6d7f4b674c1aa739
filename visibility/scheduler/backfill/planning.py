"""Finds the earliest time at which a waiting Workload will fit its ClusterQueue's quota."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from visibility.cache.quota.backfill import Reserved, checksum, precedence
from visibility.cache.quota.holders import Holder
from visibility.cache.quota.tree import QuotaNode, ScratchQuota
from visibility.cache.snapshot import Snapshot
from visibility.model import vocabulary
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import (
    Admission,
    BackfillReservation,
    FlavorResource,
    Usage,
    Workload,
)
from visibility.model.vocabulary import BackfillBasis, Waiting
from visibility.scheduler.decide import decide_on_quota, request_in
from visibility.scheduler.verdict import Verdict

MOST_AWAITED = 256
# A reservation that is no promise is made anew when its time has come, but not more often.
_SHORTEST_LIFE = 30
# With no history, what runs is taken to last as long again, and at least this long.
_SHORTEST_RUN = 600


class _Start(NamedTuple):
    time: int
    verdict: Verdict


class Planner:
    """Plans for one Workload. It is valid for one state of the snapshot."""

    def __init__(self, snapshot: Snapshot, queue: ClusterQueue, workload: Workload) -> None:
        self._snapshot = snapshot
        self._queue = queue
        self._workload = workload
        self._request = request_in(snapshot, queue, workload)
        self._node = snapshot.quota.queues[queue.name]
        self._now = int(snapshot.now)
        self._since = workload.backfill.since if workload.backfill else self._now

    def by_time_limits(self) -> BackfillReservation | None:
        """Its reservation if no Workload ends before its limit. None if it would never fit."""
        now = self._now

        def end_of(holder: Holder) -> float:
            # One that has overrun its limit may go on for any time.
            return holder.latest_end if holder.latest_end >= now else math.inf

        if start := self._earliest(end_of, lambda each: each.end, may_borrow=False):
            return self._reservation(start, self._basis_within_nominal_quota())
        if self._node.parent and (start := self._earliest(end_of, lambda each: each.end, True)):
            return self._reservation(start, BackfillBasis.TIME_LIMITS)
        return None

    def by_run_times(self, trusts_them: bool) -> BackfillReservation | None:
        """Its reservation if Workloads without a limit end when they are expected to.

        Unless it `trusts_them` to, none of the quota that they hold counts as spare.
        """
        ends: dict[str, float] = {}

        def end_of(holder: Holder) -> float:
            if self._now <= holder.latest_end < math.inf:
                return holder.latest_end
            end = ends[holder.workload.uid] = self._now + self._remaining(holder.workload)
            return end

        def expected_end(each: Reserved) -> float:
            return min(each.end, max(each.start, self._now) + self._remaining(each.workload))

        if (start := self._earliest(end_of, expected_end, may_borrow=True)) is None:
            return None
        awaited = [
            checksum(holder.workload)
            for holder in (self._holders() if trusts_them else ())
            if ends.get(holder.workload.uid, math.inf) <= start.time
        ]
        return self._reservation(start, BackfillBasis.RUN_TIMES, frozenset(awaited[:MOST_AWAITED]))

    def fits_in(self, quota: QuotaNode) -> bool:
        return decide_on_quota(self._snapshot, self._queue, self._request, quota).viable

    def _basis_within_nominal_quota(self) -> BackfillBasis:
        store = self._snapshot.store
        ready = store.settings.wait_for_pods_ready
        is_unsure = (
            self._request.slots
            or store.requires_placement(self._queue)
            or (ready.enable and ready.block_admission)
            or self._snapshot.backfill.is_preempting(self._node.root)
        )
        return BackfillBasis.TIME_LIMITS if is_unsure else BackfillBasis.PROMISED

    def _reservation(
        self, start: _Start, basis: BackfillBasis, awaited: frozenset[int] = frozenset()
    ) -> BackfillReservation:
        soonest = self._now + (0 if basis is BackfillBasis.PROMISED else _SHORTEST_LIFE)
        return BackfillReservation(
            Admission(self._queue.name, start.verdict.assignments),
            max(start.time, soonest),
            basis,
            self._since,
            self._workload.generation,
            start.verdict.borrowing > 0,
            awaited,
        )

    def _holders(self) -> Iterator[Holder]:
        """Those in the tree that use any of the ClusterQueue's quotas."""
        by_queue, ours = self._snapshot.reservations.cluster_queues, self._node.quotas.keys()
        for node in self._node.root.queues():
            if (held := by_queue.get(node.name)) and not ours.isdisjoint(held.reserved):
                yield from held.holders.values()

    def _remaining(self, workload: Workload) -> float:
        if (learned := self._snapshot.backfill.run_times(workload, self._now)) is not None:
            return learned
        reserved = workload.when(vocabulary.QUOTA_RESERVED)
        return max(_SHORTEST_RUN, self._now - reserved.since if reserved else 0)

    def _earliest(
        self,
        end_of: Callable[[Holder], float],
        reserved_until: Callable[[Reserved], float],
        may_borrow: bool,
    ) -> _Start | None:
        """Plays the ends of holders and the reservations of others forward, until it fits."""
        queues, scratch = self._snapshot.quota.queues, ScratchQuota()
        later, time = scratch[self._node], float(self._now)
        if not may_borrow:
            later.quotas = {fr: q._replace(borrowing_limit=0) for fr, q in later.quotas.items()}
        charges = [(end_of(each), each.cluster_queue, each.usage, -1) for each in self._holders()]
        for each in self._going_first(may_borrow):
            name = each.node.name
            charges += [
                (each.start, name, each.usage, 1),
                (reserved_until(each), name, each.usage, -1),
            ]
            if may_borrow:
                # Any earlier, and it would be held back for that reservation.
                time = max(time, each.start)
        order = [(charge[0], index) for index, charge in enumerate(charges)]
        heapq.heapify(order)
        lacking: list[Usage] = []
        while time < math.inf:
            while order and order[0][0] <= time:
                _, name, usage, sign = charges[heapq.heappop(order)[1]]
                scratch[queues[name]].charge(usage, sign)
            if not lacking or any(map(later.fits, lacking)):
                verdict = decide_on_quota(self._snapshot, self._queue, self._request, later)
                if verdict.viable:
                    return _Start(math.ceil(time), verdict)
                if verdict.reason is not Waiting.FOR_QUOTA:
                    return None
                lacking = _lacking(verdict)
            time = order[0][0] if order else math.inf
        return None

    def _going_first(self, may_borrow: bool) -> Iterator[Reserved]:
        ours, quotas = (True, self._since, self._queue.name), self._node.quotas.keys()
        for each in self._snapshot.backfill.in_tree(self._node.root):
            goes_first = (
                precedence(each.reservation) < ours if may_borrow else not each.reservation.borrows
            )
            if goes_first and each.node is not self._node and not quotas.isdisjoint(each.usage):
                yield each


def _lacking(verdict: Verdict) -> list[Usage]:
    """What it is short of in each flavor. One of these must be free before it can fit."""
    by_flavor = defaultdict[tuple[str, str], Usage](dict)
    for blocker in verdict.blockers:
        if blocker.reason is Waiting.FOR_QUOTA and blocker.resource:
            fr = FlavorResource(blocker.flavor, blocker.resource)
            by_flavor[blocker.pod_set, blocker.flavor][fr] = blocker.requested
    return list(by_flavor.values())
