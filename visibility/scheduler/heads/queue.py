"""The equivalence classes of one ClusterQueue, in the order of their turns."""

import bisect
import heapq
import itertools
from collections.abc import Collection, Container, Iterator, Sequence

from msgspec.structs import replace
from sortedcontainers import SortedDict

from visibility.cache.events import SlotFilled
from visibility.cache.queues.backlog import Group
from visibility.cache.queues.ranking import Rank
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import FlavorResource, Workload
from visibility.model.meta import Key
from visibility.model.steps import Steps
from visibility.model.vocabulary import PreemptionPolicy, Waiting
from visibility.scheduler.decide import is_inadmissible, request_in
from visibility.scheduler.heads.classes import EquivalenceClass, HeadOrder, Member, Wait, WaitLists
from visibility.scheduler.heads.conditions import (
    Amounts,
    Change,
    QuotaConditions,
    Threshold,
    is_within,
)
from visibility.scheduler.verdict import PERMANENT, Fit, Verdict

# So many groups or classes take about as long as a verdict.
_PER_STEP = 32


def head_order(
    snapshot: Snapshot, queue: ClusterQueue | None, workload: Workload
) -> tuple[bool, float, Rank]:
    """The sort key of a ClusterQueue's admissible Workloads."""
    # Even before fair-sharing usage, or the quota freed for it would go to another.
    holds_head = workload.awaits_victims and not (queue and queue.policy.strict)
    usage = snapshot.fair_usage(workload.local_queue)
    return not holds_head, usage, snapshot.ranking.rank(workload)


class QueueHeads:
    """Changes are only noted as they happen. `candidates` works them in, in steps."""

    def __init__(self, snapshot: Snapshot, name: str, wait_lists: WaitLists) -> None:
        self._snapshot = snapshot
        self._name = name
        self.queue = snapshot.store.cluster_queues.named(name)
        """None for the Workloads that name no queue."""
        self._wait_lists = wait_lists
        self.revision = 0
        """Rises whenever the order of the groups, or their verdicts, may have changed."""
        self.planned_as_of: int | None = None
        """The tree's `releases` when backfill last looked for an earlier start."""
        self._classes: dict[object, EquivalenceClass] = {}
        self._order: SortedDict[HeadOrder, EquivalenceClass] = SortedDict()
        self._members: dict[Group, tuple[EquivalenceClass, Member]] = {}
        self._changed_groups: dict[Group, bool] = {}
        self._changed_flavors: set[str] = set()
        self._to_review: list[tuple[EquivalenceClass, set[str]]] = []
        # No class up to here can be viable, as long as no threshold is reached.
        self._skipped: HeadOrder | None = None
        self._skipped_as_of = -1
        backlog = snapshot.backlog
        unqueued = (key for key in backlog.lq_backlogs if not key[1])
        for key in snapshot.store.local_queues_of[name] if name else unqueued:
            self._changed_groups |= dict.fromkeys(backlog.groups_of(key), False)

    @property
    def classes(self) -> Collection[EquivalenceClass]:
        return self._classes.values()

    def note_groups(self, groups: Collection[Group], wakes: bool) -> None:
        self.revision += bool(groups)
        for group in groups:
            if group.ranks or group in self._members:
                self._changed_groups[group] = wakes or self._changed_groups.get(group, False)
            else:
                self._changed_groups.pop(group, None)

    def note_usage(self, flavors: set[str]) -> None:
        # Otherwise its conditions are plain amounts, which no holder changes.
        if self.queue and (self.queue.policy.cohort or self.queue.policy.preempts):
            # A share is taken over all flavors.
            is_fair = self._snapshot.store.settings.fair_sharing is not None
            self._changed_flavors.update(self.queue.policy.flavors if is_fair else flavors)

    def candidates(self, passed: Container[EquivalenceClass]) -> Iterator[EquivalenceClass | None]:
        """The classes that may be viable, in order, up to one that blocks the queue.

        None is a pause. Before it asks for the next, the caller puts a class into `passed`.
        It never turns back, so it ends however often quota is freed meanwhile.
        """
        yield from self._review()
        after: HeadOrder | None = None
        while True:
            yield from self._regroup()
            if self._skipped_as_of != self._wait_lists.openings:
                self._skipped, self._skipped_as_of = None, self._wait_lists.openings
            after = max(filter(None, (after, self._skipped)), default=None)
            rooms: dict[Threshold, list[Amounts]] = {}
            keys = self._order.irange(after, inclusive=(False, True))
            if not (batch := list(itertools.islice(keys, 4 * _PER_STEP))):
                return
            for key in batch:
                each = self._order[key]
                may_fit = self._may_fit(each, rooms)
                if may_fit and each not in passed:
                    yield each
                    break
                if each.wait and each.wait.blocks:
                    return
                if not may_fit and self._skipped == after:
                    self._skipped = key
                after = key
            else:
                if len(batch) < 4 * _PER_STEP:
                    return
                yield None

    @property
    def blocking(self) -> EquivalenceClass | None:
        """The class that blocks a StrictFIFO queue, unless one before it is still to be tried."""
        if not (self.queue and self.queue.policy.strict):
            return None
        for key in self._order.irange(self._skipped, inclusive=(False, True)):
            if (each := self._order[key]).wait is None or each.wait.blocks:
                return each if each.wait and not self.has_changed(each) else None
        return None

    def untried(self) -> Iterator[Workload]:
        """The fronts that may be viable, and the blocked ones with those behind them, in order.

        Valid only straight after `candidates`, and until the next change.
        """
        rooms: dict[Threshold, list[Amounts]] = {}
        following = map(
            self._order.__getitem__, self._order.irange(self._skipped, None, (False, True))
        )
        classes = (
            c
            for c in itertools.islice(following, 8 * _PER_STEP)
            if (c.wait and c.wait.blocks) or self._may_fit(c, rooms)
        )
        members = heapq.merge(*(each.members for each in classes))
        return (self._snapshot.backlog.front(m.group) for m in members if m.group.ranks)

    def lacking_quota(self, before: EquivalenceClass | None) -> Iterator[Workload]:
        """The fronts that wait for quota, in order. Valid only straight after `candidates`."""
        for key in self._order.irange(None, before.first.order if before else None, (True, False)):
            if (
                (each := self._order[key]).wait
                and each.wait.lacks_quota
                and not self.has_changed(each)
            ):
                yield self.front(each)

    def beyond_quota(self) -> Iterator[EquivalenceClass]:
        """The classes that wait for more quota than any of their flavors now has."""
        most = self._snapshot.quota.queues[self._name].potential_available
        for each in self.classes:
            if (short := each.wait and each.wait.shortfall) and all(
                any(n > most(FlavorResource(flavor, resource)) for resource, n in short.amounts)
                for flavor in short.flavors
            ):
                yield each

    def front(self, each: EquivalenceClass) -> Workload:
        """A class's first Workload. Valid only straight after `candidates` has given the class."""
        return self._snapshot.backlog.front(each.first.group)

    def has_changed(self, each: EquivalenceClass) -> bool:
        """Whether a class's first group has changed since `candidates` gave the class."""
        return each.first.group in self._changed_groups

    def record(self, each: EquivalenceClass, request: SchedulingRequest, verdict: Verdict) -> None:
        """Takes up a verdict that has just been given."""
        each.wait = None if verdict.viable else self._wait(request, verdict)
        self._wait_lists.update_class(each)

    def wake(self, each: EquivalenceClass) -> None:
        if each.wait:
            each.wait, self._skipped = None, None
            self._wait_lists.update_class(each)

    def _may_fit(self, each: EquivalenceClass, rooms: dict[Threshold, list[Amounts]]) -> bool:
        if each.wait is None:
            return True
        limits = self._snapshot.limits
        for condition, (_, amounts) in each.listings.items():
            if isinstance(condition, Threshold):
                if (most := rooms.get(condition)) is None:
                    most = rooms[condition] = condition.most
                for room in most:
                    if is_within(amounts, room):
                        return True
            elif type(condition) is ConcurrencySlot and not limits.full((condition,)):
                return True
        return False

    def _wait(self, request: SchedulingRequest, verdict: Verdict) -> Wait:
        queue = self.queue
        wait = Wait(request, blocks=queue is not None and not is_inadmissible(queue, verdict))
        if verdict.reason is Waiting.FOR_LIMIT:
            wait.general = {slot: () for b in verdict.blockers[:1] if (slot := b.slot)}
            return wait
        if wait.blocks:
            # It would then wait for the limit, and let the others pass.
            wait.general = {SlotFilled(slot): () for slot in request.slots}
        if exceeds := verdict.reason is Waiting.EXCEEDS_MAX_QUOTA:
            wait.general[Change.CAPACITY] = ()
        if any(blocker.reason is Waiting.TOPOLOGY for blocker in verdict.blockers):
            wait.general[Change.NODES] = ()
        # What several pod sets exceed together depends on the flavors that each happens to get.
        may_change = exceeds and len(request.pod_sets) > 1
        if queue is None or (verdict.reason in PERMANENT and not may_change):
            return wait
        if wait.blocks:
            wait.keeps = self._may_keep(queue, verdict)
        wait.lacks_quota = verdict.reason is Waiting.FOR_QUOTA
        if verdict.hinges_on_backfill and not verdict.hinges_on_nodes:
            wait.general[Change.QUOTA] = ()
            return wait
        if verdict.hinges_on_nodes:
            wait.general |= {Change.QUOTA: (), Change.NODES: ()}
            return wait
        # A preemptor goes before all others, which no wait list allows for.
        wait.shortfall = None if request.awaits_victims else verdict.shortfall
        if not (wait.shortfall and self._renew(wait, wait.shortfall.flavors)) or any(
            is_within(amounts, room)
            for conditions in wait.by_flavor.values()
            for condition, amounts in conditions.items()
            if isinstance(condition, Threshold)
            for room in condition.most
        ):
            wait.general[Change.QUOTA], wait.shortfall, wait.by_flavor = (), None, {}
        return wait

    def _may_keep(self, queue: ClusterQueue, verdict: Verdict) -> Sequence[str]:
        """The flavors that a blocked head is entitled to, or may be before it is tried again."""
        pool, shortfall = self._snapshot.quota.queues[queue.name].parent, verdict.shortfall
        if pool is None or queue.policy.reclaim is PreemptionPolicy.ANY:
            return ()
        if shortfall and not shortfall.is_all:
            # The rest of its request moves between flavors as others come and go.
            return queue.policy.flavors
        if verdict.fit is Fit.ENTITLED or pool.parent:
            others = shortfall.flavors if shortfall else ()
            return sorted({fr.flavor for fr in verdict.usage}.union(others))
        return ()

    def _renew(self, wait: Wait, flavors: Collection[str]) -> bool:
        """Works out the conditions for these flavors. False if there is none for one of them."""
        assert self.queue and wait.shortfall
        conditions = QuotaConditions(self._snapshot, self.queue, wait.request, wait.shortfall)
        for flavor in flavors:
            if (of_flavor := conditions.of(flavor)) is None:
                return False
            wait.by_flavor[flavor] = of_flavor
            if self._snapshot.store.settings.fair_sharing:
                wait.share_orders[flavor] = conditions.share_order(flavor)
        return True

    def _review(self) -> Steps[None]:
        """Brings the conditions up to date with the queue's own holders."""
        flavors, self._changed_flavors = self._changed_flavors, set()
        if flavors:
            if self._to_review:
                flavors |= self._to_review[0][1]
            self._to_review = [(each, flavors) for each in self._classes.values()]
        for count in itertools.count(1):
            if not self._to_review:
                return
            each, flavors = self._to_review.pop()
            if (wait := each.wait) and (changed := flavors & wait.by_flavor.keys()):
                before = wait.by_flavor.copy(), wait.share_orders.copy()
                if not self._renew(wait, changed):
                    self.wake(each)
                elif before != (wait.by_flavor, wait.share_orders):
                    self._skipped = None
                    self._wait_lists.update_class(each)
            if count % _PER_STEP == 0:
                yield

    def _regroup(self) -> Steps[None]:
        """Puts each changed group into its class, or takes it out."""
        for count in itertools.count(1):
            if not self._changed_groups:
                return
            group, wakes = self._changed_groups.popitem()
            old, member = self._members.pop(group, (None, None))
            new = None
            if group.ranks and self._is_ours(group.local_queue):
                front = self._snapshot.backlog.front(group)
                new = old if old and not wakes else self._class_of(front)
                self._members[group] = (new, self._member(new, group, front))
            if old and old is not new:
                old.unexplained.pop(group, None)
                self._replace(old, member, None)
            if new:
                self._replace(new, member if old is new else None, self._members[group][1])
                if old is not new:
                    new.unexplained[group] = None
                if wakes or old is not new:
                    self.wake(new)
            if count % _PER_STEP == 0:
                yield

    def _replace(self, each: EquivalenceClass, old: Member | None, new: Member | None) -> None:
        before = each.first if each.members else None
        if old:
            del each.members[bisect.bisect_left(each.members, old[:1])]
        if new:
            bisect.insort(each.members, new)
        if (after := each.first if each.members else None) is before:
            return
        if before:
            del self._order[before.order]
        if after:
            self._order[after.order] = each
            if self._skipped and after.order <= self._skipped:
                self._skipped = None
        else:
            del self._classes[each.key]
        # An older Workload may preempt what a newer one of the same shape may not.
        if after is None or (before and after.seniority < before.seniority):
            self.wake(each)
        self._wait_lists.update_class(each)

    def _is_ours(self, local_queue: Key) -> bool:
        local = self._snapshot.store.local_queues.find(local_queue)
        return self._snapshot.queue_name(local_queue) == self._name and not (
            local and local.stopped
        )

    def _member(self, each: EquivalenceClass, group: Group, front: Workload) -> Member:
        # Until all changes are worked in, one Workload can be listed as the front of two groups.
        seniority = (-front.priority, self._snapshot.ranking.arrival(front), front.uid, id(each))
        return Member((*head_order(self._snapshot, self.queue, front), id(group)), seniority, group)

    def _class_of(self, front: Workload) -> EquivalenceClass:
        snapshot, queue = self._snapshot, self.queue
        request = request_in(snapshot, queue, front) if queue else snapshot.backlog.request(front)
        # The first of a class must be its oldest, which it need not be if usage orders them.
        apart = any(request.arrival) and snapshot.store.admission_fair_sharing(queue)
        key = (replace(request, arrival=(0, 0)), front.local_queue if apart else None)
        if (found := self._classes.get(key)) is None:
            found = self._classes[key] = EquivalenceClass(self._name, key)
        return found
