"""The one decision function: may this Workload have quota in this ClusterQueue now?"""

import bisect
import functools
from collections.abc import Callable

from msgspec.structs import replace

from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Workload
from visibility.model.selectors import matches
from visibility.model.vocabulary import PreemptionPolicy, Waiting
from visibility.scheduler.concurrency_limits import limit_blockers
from visibility.scheduler.flavors.assigner import FlavorAssigner
from visibility.scheduler.flavors.shrinking import Shrinker
from visibility.scheduler.placement.assigner import PlacingAssigner
from visibility.scheduler.verdict import Blocker, Fit, Verdict
from visibility.workload.pod_requests import InvalidResourcesError, Requests, pod_requests


def request_in(snapshot: Snapshot, queue: ClusterQueue, workload: Workload) -> SchedulingRequest:
    """A Workload's request with only what this ClusterQueue looks at, so that more are equal."""
    request, policy = snapshot.backlog.request(workload), queue.policy
    spreads = policy.requires_placement and any(p.rules.spreads for p in request.pod_sets)
    any_namespace = (
        policy.namespaces == () and not snapshot.store.limit_ranges_in[request.namespace]
    )
    by_arrival = policy.within_queue is PreemptionPolicy.LOWER_OR_NEWER_EQUAL_PRIORITY
    return replace(
        request,
        namespace="" if any_namespace and not spreads else request.namespace,
        queue_name=request.queue_name if spreads else "",
        owner_kind=request.owner_kind if spreads else "",
        priority=request.priority if policy.preempts else 0,
        arrival=snapshot.ranking.arrival(workload) if by_arrival else request.arrival,
    )


def decide(snapshot: Snapshot, queue: ClusterQueue, request: SchedulingRequest) -> Verdict:
    """The verdict on a Workload alone, as if it were the head. It charges nothing."""
    verdict = _on_quota(snapshot, queue, request)
    if full := limit_blockers(snapshot, request.slots):
        besides = () if verdict.viable else verdict.blockers
        held = Verdict(Fit.NONE, reason=Waiting.FOR_LIMIT, blockers=(*full, *besides))
        return held._replace(quota_reason=verdict.reason)
    return verdict


def _on_quota(snapshot: Snapshot, queue: ClusterQueue, request: SchedulingRequest) -> Verdict:
    problems = []
    if not _selects_namespace(snapshot, queue, request.namespace):
        problems.append(
            f"the namespaceSelector of ClusterQueue {queue.name} "
            f"does not match namespace {request.namespace}"
        )
    try:
        per_pod = [pod_requests(snapshot, request.namespace, p.shape) for p in request.pod_sets]
    except InvalidResourcesError as error:
        problems.append(str(error))
    if problems:
        blockers = tuple(Blocker(Waiting.MISCONFIGURED, problem) for problem in problems)
        return Verdict(Fit.NONE, reason=Waiting.MISCONFIGURED, blockers=blockers)

    placing = snapshot.store.requires_placement(queue)
    search = (PlacingAssigner if placing else FlavorAssigner)(snapshot, queue, request)
    counts = [request.remaining(pod_set) for pod_set in request.pod_sets]
    whole = search.assign(per_pod, counts)
    if whole.viable and not request.preempts_in_return:
        return whole
    sizes = _Sizes(snapshot, search, request, per_pod, counts)
    if (verdict := whole if whole.viable else sizes.largest(lambda v: v.viable)) is None:
        # It waits for its smallest size, so that is the one to explain.
        smallest = sizes.smallest() or whole
        return whole._replace(reason=smallest.reason, blockers=smallest.blockers)
    if verdict.fit is Fit.NOW and verdict.borrowing and request.preempts_in_return:
        # It has reclaimed room, perhaps only for a smaller size. Were it to fill all that its
        # victims left, it would borrow, they could reclaim in turn, and so on for ever.
        level = verdict.borrowing
        return sizes.largest(lambda v: v.fit is Fit.NOW and v.borrowing < level) or verdict
    return verdict


def _selects_namespace(snapshot: Snapshot, queue: ClusterQueue, name: str) -> bool:
    selector, namespace = queue.policy.namespaces, snapshot.store.namespaces.named(name)
    if selector is None:
        return False
    # A namespace that has not been seen yet would pass any NotIn, whatever its labels are.
    return not selector or (namespace is not None and matches(selector, namespace.labels))


class _Sizes:
    """Verdicts for fewer pods of the one pod set that may shrink, and then for smaller pods."""

    def __init__(
        self,
        snapshot: Snapshot,
        search: FlavorAssigner,
        request: SchedulingRequest,
        per_pod: list[Requests],
        counts: list[int],
    ) -> None:
        spares = [n - (p.min_count or n) for p, n in zip(request.pod_sets, counts, strict=True)]
        index = next((i for i, spare in enumerate(spares) if spare > 0), None)
        self.spare = 0 if index is None else spares[index]

        @functools.cache
        def less(pods: int) -> Verdict:
            return search.assign(per_pod, [n - pods * (i == index) for i, n in enumerate(counts)])

        self.less = less
        self._shrinker = None
        if any(pod_set.minimums for pod_set in request.pod_sets):
            self._shrinker = Shrinker(snapshot, search, request, counts[0] - self.spare)

    def smallest(self) -> Verdict | None:
        if self._shrinker:
            return self._shrinker.smallest
        return self.less(self.spare) if self.spare else None

    def largest(self, works: Callable[[Verdict], bool]) -> Verdict | None:
        return self._most_pods(works) or (self._shrinker.largest(works) if self._shrinker else None)

    def _most_pods(self, works: Callable[[Verdict], bool]) -> Verdict | None:
        if not self.spare:
            return None
        pods = bisect.bisect_left(range(self.spare + 1), True, key=lambda n: works(self.less(n)))
        return self.less(pods) if pods <= self.spare else None
