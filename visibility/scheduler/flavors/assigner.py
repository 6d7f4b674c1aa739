"""Choosing one flavor for each resource group that a pod set uses."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.model.core.sizes import Size
from visibility.model.kueue.queues import ClusterQueue, ResourceGroup
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import FlavorResource, PodSet, PodSetAssignment, Usage
from visibility.model.vocabulary import Waiting
from visibility.scheduler.backfill.passing import outlasted, reservation_blocker
from visibility.scheduler.flavors.matching import TopologyMatcher, mismatches
from visibility.scheduler.preemption import fair, quota_without, victim_finder
from visibility.scheduler.verdict import Blocker, Fit, Shortfall, Verdict, Victim
from visibility.workload.pod_requests import PODS, Requests

# From the easiest to overcome to the hardest.
_SEVERITY = (
    Waiting.FOR_QUOTA,
    Waiting.FOR_NODES,
    Waiting.TOPOLOGY,
    Waiting.EXCEEDS_MAX_QUOTA,
    Waiting.NO_MATCHING_FLAVOR,
)
_MOST_RETRIES = 32
_TRIED = Blocker(Waiting.FOR_QUOTA, "the flavor was tried")


class _Option(NamedTuple):
    fit: Fit
    borrowing: int = 0
    blockers: tuple[Blocker, ...] = ()
    flavor: str = ""

    @property
    def reason(self) -> Waiting:
        reasons = (blocker.reason for blocker in self.blockers)
        return max(reasons, key=_SEVERITY.index, default=Waiting.FOR_QUOTA)


class FlavorAssigner:
    """Assigns flavors to one Workload. It is valid for one state of the snapshot."""

    def __init__(
        self,
        snapshot: Snapshot,
        queue: ClusterQueue,
        request: SchedulingRequest,
        later: QuotaNode | None = None,
    ) -> None:
        """`later` is the queue's quota at another time. Nothing is then preempted or reserved."""
        self._snapshot = snapshot
        self._queue = queue
        self._policy = queue.policy
        self._node = later or snapshot.quota.queues[queue.name]
        self._request = request
        self._find_victims = victim_finder(snapshot, queue, request, may_preempt=later is None)
        self._outlasted = () if later else outlasted(snapshot, self._node, request)
        self._covered = {r for group in queue.policy.groups for r in group.resources}
        self._topologies = TopologyMatcher(snapshot.store, queue)
        self.excluded: dict[tuple[str, str], Blocker] = {}
        """Flavors to pass over, by the names of a pod set and the flavor."""

    def assign(
        self, per_pod: Sequence[Requests], counts: Sequence[int], sizes: tuple[Size, ...] = ()
    ) -> Verdict:
        """Gives each pod set its flavors. `sizes` are the lowered requests behind `per_pod`."""
        refusal, given = self._assign_in_order(per_pod, counts, sizes)
        reserved = self._request.backfill if len(counts) > 1 else None
        if refusal.viable or not (self._request.awaits_victims or reserved):
            return refusal
        # Once its victims have left, a pod set may prefer a flavor that leads nowhere. Were it to
        # give up then, they would return and be evicted again, for ever.
        always = self.excluded
        untried = deque(_exclusions(given))
        if reserved:
            # The same goes for the flavors that were promised to it.
            untried.appendleft(_all_but(self._policy.flavors, reserved.admission.assignments))
        for _ in range(_MOST_RETRIES):
            if not untried:
                break
            self.excluded = always | (excluded := untried.popleft())
            verdict, given = self._assign_in_order(per_pod, counts, sizes)
            self.excluded = always
            if verdict.viable:
                return verdict
            untried += (excluded | more for more in _exclusions(given))
        return refusal

    def _assign_in_order(
        self, per_pod: Sequence[Requests], counts: Sequence[int], sizes: tuple[Size, ...]
    ) -> tuple[Verdict, tuple[PodSetAssignment, ...]]:
        """The verdict, and what each pod set got, even if that is not all.

        It goes on past a failure, to name all that is in the way.
        """
        taken: Usage = {}
        self._topologies.chosen.clear()
        assignments, chosen, blockers, reasons = [], [], [], []
        shortfall = preempting = None
        for pod_set, each, count in zip(self._request.pod_sets, per_pod, counts, strict=True):
            requests = {resource: amount * count for resource, amount in each.items()}
            if PODS in self._covered:
                requests[PODS] = count
            if uncovered := self._uncovered(pod_set, requests):
                chosen.append(_Option(Fit.NONE))
                blockers += uncovered
                reasons.append(Waiting.NO_MATCHING_FLAVOR)
            usage: Usage = {}
            for group in self._policy.groups:
                if wanted := {r: requests[r] for r in group.resources if r in requests}:
                    best, tried = self._choose(pod_set, group, wanted, taken)
                    chosen.append(best)
                    if best.fit is not Fit.NOW:
                        blockers += [blocker for option in tried for blocker in option.blockers]
                        reasons.append(min((o.reason for o in tried), key=_SEVERITY.index))
                    if best.fit <= Fit.ENTITLED:
                        shortfall = shortfall or _shortfall(group, wanted, taken, tried)
                    elif best.fit is not Fit.NOW and len(tried) == len(group.flavors):
                        preempting = _shortfall(group, wanted, taken, tried)
                    if best.fit is not Fit.NONE:
                        self._topologies.note(pod_set, best.flavor)
                        usage |= {FlavorResource(best.flavor, r): n for r, n in wanted.items()}
            for fr, amount in usage.items():
                taken[fr] = taken.get(fr, 0) + amount
            by_resource = sorted(usage.items(), key=lambda entry: entry[0].resource)
            assignments.append(PodSetAssignment(pod_set.name, count, tuple(by_resource), sizes))

        given = tuple(assignments)
        fit = min((option.fit for option in chosen), default=Fit.NOW)
        borrowing = max((option.borrowing for option in chosen), default=0)
        if fit is Fit.NOW:
            return Verdict(fit, given, borrowing), given
        if len(chosen) == 1:
            # Each resource may have victims, while all of them together have none.
            shortfall = shortfall or preempting
            shortfall = shortfall and shortfall._replace(is_all=True)
        if fit is Fit.NONE:
            reason = max(reasons, key=_SEVERITY.index)
            return Verdict(fit, reason=reason, blockers=tuple(blockers), shortfall=shortfall), given
        victims = self._find_victims(taken, None)
        if victims and (reserved := self._reserved(taken, victims)):
            return Verdict(Fit.NONE, reason=reserved.reason, blockers=(reserved, *blockers)), given
        fit, reason = self._fit(victims), Waiting.FOR_VICTIMS if victims else Waiting.FOR_QUOTA
        verdict = Verdict(fit, given, borrowing, victims, reason, tuple(blockers), None, shortfall)
        return verdict, given

    def _uncovered(self, pod_set: PodSet, requests: Requests) -> list[Blocker]:
        if self._snapshot.store.settings.resources.ignores_undeclared:
            return []
        reason, lacks = Waiting.NO_MATCHING_FLAVOR, f"ClusterQueue {self._queue.name} has no quota"
        return [
            Blocker(reason, f"{lacks} for {r}", pod_set.name, resource=r, requested=amount)
            for r, amount in requests.items()
            if amount and r not in self._covered
        ]

    def _choose(
        self, pod_set: PodSet, group: ResourceGroup, wanted: Requests, taken: Usage
    ) -> tuple[_Option, list[_Option]]:
        tried = []
        for flavor in group.flavors:
            option = self._try_flavor(pod_set, flavor, wanted, taken)
            tried.append(option)
            if self._good_enough(option):
                return option, tried
        tried = tried or [_Option(Fit.NONE)]
        # max keeps the first of equals, so ties go to the order of the list.
        return max(tried, key=self._preference), tried

    def _good_enough(self, option: _Option) -> bool:
        return (
            option.fit > Fit.ENTITLED
            and (option.fit is Fit.NOW or not self._policy.next_flavor_before_preempting)
            and not (option.borrowing and self._policy.next_flavor_before_borrowing)
        )

    def _preference(self, option: _Option) -> tuple[int, ...]:
        viability = min(option.fit, Fit.PREEMPTS_OWN)
        if self._policy.prefers_preemption:
            return (viability, -option.borrowing, option.fit)
        return (viability, option.fit, -option.borrowing)

    def _try_flavor(self, pod_set: PodSet, name: str, wanted: Requests, taken: Usage) -> _Option:
        if (flavor := self._snapshot.store.flavors.named(name)) is None:
            detail = f"flavor {name} does not exist"
            missing = Blocker(Waiting.NO_MATCHING_FLAVOR, detail, pod_set.name, name)
            return _Option(Fit.NONE, blockers=(missing,))
        if ruled_out := tuple(mismatches(pod_set, flavor)):
            return _Option(Fit.NONE, blockers=ruled_out)
        if ruled_out := tuple(self._topologies.mismatches(pod_set, flavor)):
            return _Option(Fit.NONE, blockers=ruled_out)
        if self.excluded and (exclusion := self.excluded.get((pod_set.name, name))):
            return _Option(Fit.NONE, blockers=(exclusion,))
        node, fit, borrowing, blockers = self._node, Fit.NOW, 0, []
        short: list[tuple[FlavorResource, int]] = []
        for resource, own in wanted.items():
            fr = FlavorResource(name, resource)
            amount, free = own + taken.get(fr, 0), node.free(fr)
            if amount <= free:
                borrowing = max(borrowing, node.lender(fr, amount).height)
                continue
            limit = node.potential_available(fr)
            reason = Waiting.EXCEEDS_MAX_QUOTA if amount > limit else Waiting.FOR_QUOTA
            blockers.append(Blocker(reason, "", pod_set.name, name, resource, amount, free, limit))
            if amount > limit or not self._may_preempt_for(fr, amount):
                fit = Fit.NONE
            short.append((fr, amount))
        if self._outlasted and not short:
            frs = (FlavorResource(name, resource) for resource in wanted)
            if reserved := self._reserved(
                {fr: wanted[fr.resource] + taken.get(fr, 0) for fr in frs}
            ):
                return _Option(Fit.NONE, 0, (reserved._replace(pod_set=pod_set.name),), name)
        for fr, amount in short if fit is not Fit.NONE else ():
            victims = self._find_victims({fr: amount}, None)
            fit = min(fit, self._fit(victims))
            lender = quota_without(self._snapshot.quota, node, victims).lender(fr, amount)
            borrowing = max(borrowing, lender.height)
        return _Option(fit, borrowing, tuple(blockers), name)

    def _reserved(self, usage: Usage, victims: Sequence[Victim] = ()) -> Blocker | None:
        if not self._outlasted:
            return None
        return reservation_blocker(self._snapshot, self._node, self._outlasted, usage, victims)

    def _may_preempt_for(self, fr: FlavorResource, amount: int) -> bool:
        node = self._node
        if amount <= node.capacity.get(fr, 0) or self._policy.preempts_while_borrowing:
            return True
        if fair.applies(self._snapshot.store, self._queue, self._request):
            return True
        is_nested = node.parent is not None and node.parent.parent is not None
        return is_nested and node.lender(fr, amount).parent is not None

    def _fit(self, victims: Sequence[Victim]) -> Fit:
        if not victims:
            return Fit.ENTITLED
        own = any(victim.holder.cluster_queue == self._queue.name for victim in victims)
        return Fit.PREEMPTS_OWN if own else Fit.RECLAIMS


def _shortfall(
    group: ResourceGroup, wanted: Requests, taken: Usage, tried: list[_Option]
) -> Shortfall:
    if len(group.flavors) == 1:
        # Earlier pod sets have no other flavor to go to.
        (only,) = group.flavors
        wanted = {r: n + taken.get(FlavorResource(only, r), 0) for r, n in wanted.items()}
    flavors = tuple(option.flavor for option in tried if option.flavor)
    return Shortfall(flavors, tuple((r, n) for r, n in wanted.items() if n > 0), False)


def _exclusions(given: Sequence[PodSetAssignment]) -> Iterator[dict[tuple[str, str], Blocker]]:
    """Each way to send one pod set to another flavor."""
    for assignment in given:
        for flavor in dict.fromkeys(fr.flavor for fr, _ in assignment.usage):
            yield {(assignment.pod_set, flavor): _TRIED}


def _all_but(
    flavors: Sequence[str], given: Sequence[PodSetAssignment]
) -> dict[tuple[str, str], Blocker]:
    return {
        (assignment.pod_set, flavor): _TRIED
        for assignment in given
        for flavor in set(flavors) - {fr.flavor for fr, _ in assignment.usage}
    }
