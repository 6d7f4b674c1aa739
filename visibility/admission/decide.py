"""The one decision function: may this Workload have quota in this ClusterQueue now?"""

import bisect
import functools

from visibility.admission.flavors import FlavorSearch
from visibility.admission.totals import InvalidResourcesError, Requests, pod_requests
from visibility.admission.verdict import Blocker, Fit, Verdict
from visibility.model.queues import ClusterQueue
from visibility.model.selectors import matches
from visibility.model.vocabulary import Waiting
from visibility.model.workload import Workload
from visibility.snapshot.snapshot import Snapshot


def decide(snapshot: Snapshot, queue: ClusterQueue, workload: Workload) -> Verdict:
    """Looks at the Workload alone, as if it were the head. Leaves the snapshot as it was."""
    problems = []
    if not _welcome(snapshot, queue, workload.namespace):
        problems.append(
            f"the namespaceSelector of ClusterQueue {queue.name} "
            f"does not match namespace {workload.namespace}"
        )
    try:
        per_pod = [pod_requests(snapshot, workload.namespace, p.shape) for p in workload.pod_sets]
    except InvalidResourcesError as error:
        problems.append(str(error))
    if problems:
        blockers = tuple(Blocker(Waiting.MISCONFIGURED, problem) for problem in problems)
        return Verdict(Fit.NONE, reason=Waiting.MISCONFIGURED, blockers=blockers)

    search = FlavorSearch(snapshot, queue, workload)
    counts = [workload.remaining(pod_set) for pod_set in workload.pod_sets]
    verdict = search.assign(per_pod, counts)
    if verdict.viable:
        return verdict
    return _in_part(search, workload, per_pod, counts, verdict)


def _welcome(snapshot: Snapshot, queue: ClusterQueue, name: str) -> bool:
    selector, namespace = queue.policy.namespaces, snapshot.namespaces.named(name)
    if selector is None:
        return False
    # A namespace that has not been seen yet would pass any NotIn, whatever its labels are.
    return not selector or (namespace is not None and matches(selector, namespace.labels))


def _in_part(
    search: FlavorSearch,
    workload: Workload,
    per_pod: list[Requests],
    counts: list[int],
    whole: Verdict,
) -> Verdict:
    """The largest count that works, for the one pod set that may shrink."""
    shrinkable = [
        (index, counts[index] - pod_set.min_count)
        for index, pod_set in enumerate(workload.pod_sets)
        if pod_set.min_count is not None and pod_set.min_count < counts[index]
    ]
    if not shrinkable:
        return whole
    index, spare = shrinkable[0]

    @functools.cache
    def less(pods: int) -> Verdict:
        return search.assign(per_pod, [n - pods * (i == index) for i, n in enumerate(counts)])

    pods = bisect.bisect_left(range(spare + 1), True, key=lambda pods: less(pods).viable)
    if pods <= spare:
        return less(pods)
    # It waits for its smallest size, so that is the one to explain.
    return whole._replace(reason=less(spare).reason, blockers=less(spare).blockers)
