"""Compares what will happen as things are with what would happen after a change."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from visibility.cache.store import Store
from visibility.insight.estimates.learning.history import History
from visibility.insight.estimates.profiles import queue_of
from visibility.insight.insight import Insight
from visibility.insight.what_if.copies import Original, affected_queues
from visibility.insight.what_if.outcome import Outcome, OutOfTimeError
from visibility.model import names
from visibility.model.kueue.manifests import QueueObject
from visibility.model.kueue.queues import ClusterQueue, LocalQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.steps import Steps
from visibility.workload.obstacles import cluster_queue_inactivity
from visibility.workload.pod_requests import Requests

MOST_LISTED = 1000
_SAMPLE = 31
_RESERVATIONS_MOVE = (
    "Backfill reservations would move, and who gets the quota that this frees depends on timing."
)
_NO_TIME = "There was no time left to forecast every queue, so some have no expected wait."


class Affected(NamedTuple):
    workload: Workload
    cluster_queue: str
    requests: Requests
    reason: str = ""


class QueueState(NamedTuple):
    pending: int
    expected_wait: int | None


class QueueChange(NamedTuple):
    name: str
    starts: int
    preemptions: int
    before: QueueState
    after: QueueState


class Comparison(NamedTuple):
    starting: list[Affected]
    preempted: list[Affected]
    queues: list[QueueChange]
    warnings: list[str]
    doubts: list[str]


def refusals(store: Store, changes: Sequence[QueueObject]) -> Iterator[str]:
    """Why the cluster would not take these changes."""
    for change in changes:
        old = store.local_queues.find(change.key)
        if isinstance(change, LocalQueue) and old and old.cluster_queue != change.cluster_queue:
            yield f"LocalQueue {change.name}: clusterQueue cannot be changed"


def compare(
    insight: Insight,
    history: History,
    changes: Sequence[QueueObject],
    now: float,
    is_late: Callable[[], bool],
) -> Steps[Comparison]:
    """Raises OutOfTimeError if it cannot even tell who would start."""
    original = Original(insight.cache)
    before = Outcome((yield from original.configured(())), history, now, is_late)
    after = Outcome((yield from original.configured(changes)), history, now, is_late)
    limited = yield from original.limited_queues(before.cache)
    queues = affected_queues((before.cache, after.cache), changes, limited)
    for outcome in (before, after):
        yield from original.fill(outcome.cache, queues | limited)
    waiting = yield from _waiting(after)
    yield from before.settle()
    yield from after.settle()

    def affected(workload: Workload, reason: str = "") -> Affected:
        name = queue_of(after.cache.snapshot, workload)
        queue = after.cache.store.cluster_queues.named(name)
        return Affected(workload, name, after.insight.request_totals.of(workload, queue), reason)

    started = [w for key, w in after.started.items() if key not in before.started]
    evicted = [each for key, each in after.evicted.items() if key not in before.evicted]
    starts = Counter(queue_of(after.cache.snapshot, w) for w in started)
    preemptions = Counter(queue_of(after.cache.snapshot, w) for w, _ in evicted)
    rows, doubts = [], list[str]()
    # If time runs out, it is the queues that changed least that go without.
    named = {change.name for change in changes}
    for name in sorted(queues, key=lambda n: (n not in named, -starts[n] - preemptions[n], n)):
        sample = waiting[name][:: 1 + len(waiting[name]) // _SAMPLE]
        try:
            waits = [
                (yield from before.median_wait(sample)),
                (yield from after.median_wait(sample)),
            ]
        except OutOfTimeError:
            waits, waiting = [None, None], defaultdict(list)
            doubts.append(_NO_TIME)
        states = (
            QueueState(len(outcome.cache.order.queues.get(name, ())), wait)
            for outcome, wait in zip((before, after), waits, strict=True)
        )
        rows.append(QueueChange(name, starts[name], preemptions[name], *states))
        if queue := insight.store.cluster_queues.named(name):
            doubts += insight.doubts.of(queue)
        yield
    if after.moved_reservations:
        doubts.append(_RESERVATIONS_MOVE)
    if after.cache.store.needs_nodes and not after.cache.snapshot.knows_nodes:
        doubts.append("The nodes are not known yet, so nothing that needs a placement starts.")
    return Comparison(
        [affected(workload) for workload in started[:MOST_LISTED]],
        [affected(*each) for each in evicted[:MOST_LISTED]],
        sorted(rows),
        list(_warnings(before, after, changes)),
        list(dict.fromkeys(doubts)),
    )


def _waiting(outcome: Outcome) -> Steps[defaultdict[str, list[Key]]]:
    found = defaultdict[str, list[Key]](list)
    for workload in outcome.cache.store.workloads.values():
        if workload.is_queued:
            found[queue_of(outcome.cache.snapshot, workload)].append(workload.key)
        yield
    return found


def _warnings(before: Outcome, after: Outcome, changes: Sequence[QueueObject]) -> Iterator[str]:
    store = after.cache.store
    for change in changes:
        if isinstance(change, LocalQueue) and not store.cluster_queues.named(change.cluster_queue):
            yield f"LocalQueue {change.name}: ClusterQueue {change.cluster_queue} does not exist"
        if not isinstance(change, ClusterQueue):
            continue
        subject, new = f"ClusterQueue {change.name}", change.policy
        if inactive := cluster_queue_inactivity(after.cache.snapshot, change):
            yield f"{subject} would admit nothing: {inactive.message}"
        if new.namespaces is None:
            yield f"{subject} has no namespaceSelector, and so would admit nothing"
        yield from (f"{subject}: without effect: {feature}" for feature in change.unsupported)
        if new.weight != 1 and not store.settings.fair_sharing:
            yield f"{subject}: its weight has no effect without the setting fairSharing"
        if new.backfill and not store.backfills(change):
            yield f"{subject}: backfill has no effect beside Kueue"
        if (old := before.cache.store.cluster_queues.named(change.name)) is None:
            yield f"{subject} does not exist, and would be created"
            continue
        dropped = {
            names.BACKFILL_ANNOTATION: old.policy.backfill and not new.backfill,
            names.REQUIRE_PLACEMENT_ANNOTATION: old.policy.requires_placement
            and not new.requires_placement,
        }
        for key in (key for key, is_dropped in dropped.items() if is_dropped):
            yield f"{subject} is taken to lose {key}, since the file does not turn it on"
