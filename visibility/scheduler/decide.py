"""The one decision function: may this Workload have quota in this ClusterQueue now?"""

from msgspec.structs import replace

from visibility.cache.quota.tree import QuotaNode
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
from visibility.workload.pod_requests import InvalidResourcesError, pod_requests

_NEVER_BLOCKING = (Waiting.MISCONFIGURED, Waiting.FOR_LIMIT)


def request_in(snapshot: Snapshot, queue: ClusterQueue, workload: Workload) -> SchedulingRequest:
    """A Workload's request with only what this ClusterQueue looks at, so that more are equal."""
    request, policy = snapshot.backlog.request(workload), queue.policy
    spreads = any(p.rules.spreads for p in request.pod_sets)
    spreads = spreads and snapshot.store.requires_placement(queue)
    limit_ranges = snapshot.store.limit_ranges_in
    any_namespace = policy.namespaces == () and not limit_ranges[request.namespace]
    by_arrival = policy.within_queue is PreemptionPolicy.LOWER_OR_NEWER_EQUAL_PRIORITY
    backfills = snapshot.store.backfills(queue)
    # A time limit counts from the end of the admission checks, which may take any time.
    may_pass = snapshot.store.has_backfill and (backfills or policy.cohort) and not policy.checks
    return replace(
        request,
        namespace="" if any_namespace and not spreads else request.namespace,
        queue_name=request.queue_name if spreads else "",
        framework=request.framework if spreads else "",
        priority=request.priority if policy.preempts or backfills else 0,
        holds_quota_for=request.holds_quota_for if may_pass else None,
        arrival=snapshot.ranking.arrival(workload) if by_arrival else request.arrival,
    )


def decide(snapshot: Snapshot, queue: ClusterQueue, request: SchedulingRequest) -> Verdict:
    """The verdict on a Workload alone, as if it were the head.

    It charges no quota and no slot. Placement does memoize in the snapshot's AssumedPods.
    """
    verdict = decide_on_quota(snapshot, queue, request)
    if full := limit_blockers(snapshot, request.slots):
        besides = () if verdict.viable else verdict.blockers
        held = Verdict(Fit.NONE, reason=Waiting.FOR_LIMIT, blockers=(*full, *besides))
        return held._replace(quota_reason=verdict.reason)
    return verdict


def is_inadmissible(queue: ClusterQueue, verdict: Verdict) -> bool:
    """Whether a head with this verdict is inadmissible, so that the next Workload gets a turn."""
    blocks_others = queue.policy.strict and verdict.reason not in _NEVER_BLOCKING
    return not (verdict.viable or blocks_others)


def decide_on_quota(
    snapshot: Snapshot,
    queue: ClusterQueue,
    request: SchedulingRequest,
    later: QuotaNode | None = None,
) -> Verdict:
    """The verdict but for concurrency limits. `later` is the queue's quota at another time."""
    problems = []
    if not _selects_namespace(snapshot, queue, request.namespace):
        selector = f"the namespaceSelector of ClusterQueue {queue.name}"
        problems.append(f"{selector} does not match namespace {request.namespace}")
    try:
        per_pod = [pod_requests(snapshot, request.namespace, p.shape) for p in request.pod_sets]
    except InvalidResourcesError as error:
        problems.append(str(error))
    if problems:
        blockers = tuple(Blocker(Waiting.MISCONFIGURED, problem) for problem in problems)
        return Verdict(Fit.NONE, reason=Waiting.MISCONFIGURED, blockers=blockers)

    placing = later is None and snapshot.store.requires_placement(queue)
    assigner = (PlacingAssigner if placing else FlavorAssigner)(snapshot, queue, request, later)
    counts = [request.remaining(pod_set) for pod_set in request.pod_sets]
    whole = assigner.assign(per_pod, counts)
    if whole.viable and not request.preempts_in_return:
        return whole
    shrinker = Shrinker(snapshot, assigner, request, per_pod, counts)
    if (verdict := whole if whole.viable else shrinker.largest(lambda v: v.viable)) is None:
        # It waits for its smallest size, so that is the one to explain.
        smallest = shrinker.smallest or whole
        return whole._replace(
            reason=smallest.reason, blockers=smallest.blockers, shortfall=smallest.shortfall
        )
    if verdict.fit is Fit.NOW and verdict.borrowing and request.preempts_in_return:
        # It has reclaimed room, perhaps only for a smaller size. Were it to fill all that its
        # victims left, it would borrow, they could reclaim in turn, and so on for ever.
        level = verdict.borrowing
        return shrinker.largest(lambda v: v.fit is Fit.NOW and v.borrowing < level) or verdict
    return verdict


def _selects_namespace(snapshot: Snapshot, queue: ClusterQueue, name: str) -> bool:
    selector, namespace = queue.policy.namespaces, snapshot.store.namespaces.named(name)
    if selector is None:
        return False
    # A namespace that has not been seen yet would pass any NotIn, whatever its labels are.
    return not selector or (namespace is not None and matches(selector, namespace.labels))
