"""The one decision function: may this Workload have quota in this ClusterQueue now?"""

import bisect
import functools
from collections.abc import Callable

from visibility.cache.cache import Cache
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.selectors import matches
from visibility.model.vocabulary import PREEMPTED, Waiting
from visibility.scheduler.concurrency_limits import limit_blockers
from visibility.scheduler.flavors.assigner import FlavorAssigner
from visibility.scheduler.flavors.shrinking import Shrinker
from visibility.scheduler.placement.assigner import PlacingAssigner
from visibility.scheduler.verdict import Blocker, Fit, Verdict
from visibility.workload.pod_requests import InvalidResourcesError, Requests, pod_requests


def decide(cache: Cache, queue: ClusterQueue, workload: Workload) -> Verdict:
    """Looks at the Workload alone, as if it were the head. Leaves the cache as it was."""
    verdict = _on_quota(cache, queue, workload)
    if full := limit_blockers(cache, workload):
        besides = () if verdict.viable else verdict.blockers
        held = Verdict(Fit.NONE, reason=Waiting.FOR_LIMIT, blockers=(*full, *besides))
        return held._replace(quota_reason=verdict.reason)
    return verdict


def _on_quota(cache: Cache, queue: ClusterQueue, workload: Workload) -> Verdict:
    problems = []
    if not _selects_namespace(cache, queue, workload.namespace):
        problems.append(
            f"the namespaceSelector of ClusterQueue {queue.name} "
            f"does not match namespace {workload.namespace}"
        )
    try:
        per_pod = [pod_requests(cache, workload.namespace, p.shape) for p in workload.pod_sets]
    except InvalidResourcesError as error:
        problems.append(str(error))
    if problems:
        blockers = tuple(Blocker(Waiting.MISCONFIGURED, problem) for problem in problems)
        return Verdict(Fit.NONE, reason=Waiting.MISCONFIGURED, blockers=blockers)

    placing = cache.requires_placement(queue)
    search = (PlacingAssigner if placing else FlavorAssigner)(cache, queue, workload)
    counts = [workload.remaining(pod_set) for pod_set in workload.pod_sets]
    whole = search.assign(per_pod, counts)
    if whole.viable and not _strikes_back(workload):
        return whole
    sizes = _Sizes(cache, search, workload, per_pod, counts)
    if (verdict := whole if whole.viable else sizes.largest(lambda v: v.viable)) is None:
        # It waits for its smallest size, so that is the one to explain.
        smallest = sizes.smallest() or whole
        return whole._replace(reason=smallest.reason, blockers=smallest.blockers)
    if verdict.fit is Fit.NOW and verdict.borrowing and _strikes_back(workload):
        level = verdict.borrowing
        return sizes.largest(lambda v: v.fit is Fit.NOW and v.borrowing < level) or verdict
    return verdict


def _strikes_back(workload: Workload) -> bool:
    """It was preempted, and has since reclaimed room, perhaps only for a smaller size.

    Were it to fill all the room that its victims left, it would borrow, they could reclaim in
    turn, and so on for ever.
    """
    return workload.awaits_victims and workload.when(PREEMPTED) is not None


def _selects_namespace(cache: Cache, queue: ClusterQueue, name: str) -> bool:
    selector, namespace = queue.policy.namespaces, cache.namespaces.named(name)
    if selector is None:
        return False
    # A namespace that has not been seen yet would pass any NotIn, whatever its labels are.
    return not selector or (namespace is not None and matches(selector, namespace.labels))


class _Sizes:
    """Verdicts for fewer pods of the one pod set that may shrink, and then for smaller pods."""

    def __init__(
        self,
        cache: Cache,
        search: FlavorAssigner,
        workload: Workload,
        per_pod: list[Requests],
        counts: list[int],
    ) -> None:
        spares = [n - (p.min_count or n) for p, n in zip(workload.pod_sets, counts, strict=True)]
        index = next((i for i, spare in enumerate(spares) if spare > 0), None)
        self.spare = 0 if index is None else spares[index]

        @functools.cache
        def less(pods: int) -> Verdict:
            return search.assign(per_pod, [n - pods * (i == index) for i, n in enumerate(counts)])

        self.less = less
        self._shrinker = None
        if any(pod_set.minimums for pod_set in workload.pod_sets):
            self._shrinker = Shrinker(cache, search, workload, counts[0] - self.spare)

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
