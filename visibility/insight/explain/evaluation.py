"""What the admission loop would do next in one cohort tree, worked out from stored objects."""

import itertools
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import NamedTuple, TypeVar

from cachetools import FIFOCache
from msgspec.structs import replace

from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.insight.explain.causes import Cause, verdict_causes
from visibility.insight.explain.head_search import (
    MOST_WORK,
    Head,
    HeadSearch,
    OutOfWorkError,
    Rivals,
    verdict_work,
)
from visibility.insight.explain.lending import Lending
from visibility.insight.explain.pod_changes import PodChange, pod_changes
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.steps import Steps
from visibility.scheduler.backfill.passing import outlasted
from visibility.scheduler.decide import decide, request_in
from visibility.scheduler.heads.cohort import CohortHeads
from visibility.scheduler.heads.heads import Heads
from visibility.scheduler.heads.queue import head_order
from visibility.scheduler.placement import assume
from visibility.scheduler.placement.results import in_slices
from visibility.scheduler.verdict import PERMANENT, Verdict
from visibility.simulation.dry_run import DryRun, DryRunResult

T = TypeVar("T")

_MOST_KEPT = 2048
# A tree of no more ClusterQueues is copied whole for a dry run.
_FEW_QUEUES = 16
# One question gets so many searches, about half a second in all, before it makes do without.
_MOST_SEARCHES = 64
_UNKNOWN = DryRunResult(certain=False)


class SharedVerdict:
    """A verdict, and what follows from it for every Workload that shares it."""

    def __init__(self, snapshot: Snapshot, queue: ClusterQueue, request: SchedulingRequest) -> None:
        self._arguments = (snapshot, queue, request)
        self.verdict: Verdict = decide(*self._arguments)

    @property
    def needs_change(self) -> bool:
        return not PERMANENT.isdisjoint((self.verdict.reason, self.verdict.quota_reason))

    @cached_property
    def causes(self) -> tuple[Cause, ...]:
        snapshot, queue, _ = self._arguments
        if self.verdict.viable:
            return ()
        return verdict_causes(snapshot, snapshot.quota.queues[queue.name], self.verdict)

    @cached_property
    def pod_changes(self) -> tuple[PodChange, ...]:
        return () if self.verdict.viable else pod_changes(*self._arguments, self.verdict)


class Ahead(NamedTuple):
    head: Workload | None = None
    certain: bool = True


class CohortEvaluation:
    """The verdicts and heads of one cohort tree, for as long as `is_current`."""

    def __init__(
        self, snapshot: Snapshot, tree: CohortHeads, on_cut_short: Callable[[], None]
    ) -> None:
        self._snapshot = snapshot
        self._tree = tree
        self._on_cut_short = on_cut_short
        self._as_of = self._revisions()
        self._verdicts = FIFOCache[tuple[str, SchedulingRequest, int], SharedVerdict](_MOST_KEPT)
        self.lending = Lending()
        # These last until a head may be another.
        self._heads_as_of = -1
        self._heads: dict[str, Head | None] = {}
        self._viable: Rivals | None = None
        self._dry_runs = FIFOCache[Hashable, DryRunResult](_MOST_KEPT)

    @property
    def is_current(self) -> bool:
        return self._as_of == self._revisions()

    def shared_verdict(self, queue: ClusterQueue, workload: Workload) -> SharedVerdict:
        key = self._key(queue, workload)
        try:
            return self._verdicts[key]
        except KeyError:
            shared = self._verdicts[key] = SharedVerdict(self._snapshot, queue, key[1])
            return shared

    def head(self, queue: ClusterQueue) -> Ahead:
        """The queue's first Workload that is not inadmissible."""
        self._forget_old_heads()
        if queue.name not in self._heads:
            try:
                self._heads[queue.name] = self._search().head(queue.name)
            except OutOfWorkError:
                self._on_cut_short()
                return Ahead(certain=False)
        return Ahead(head.workload) if (head := self._heads[queue.name]) else Ahead()

    def head_before(self, queue: ClusterQueue, workload: Workload) -> Ahead:
        """The head of its queue, if that is another Workload, and keeps this one from a turn."""
        head, _ = ahead = self.head(queue)
        if head is None:
            return ahead
        theirs, ours = (head_order(self._snapshot, queue, each) for each in (head, workload))
        return ahead if head.key != workload.key and theirs < ours else Ahead()

    @property
    def contested(self) -> bool:
        """Whether any queue may have a head, which may keep quota from the others."""
        viable = self.viable_heads()
        return viable is None or bool(viable.heads or self._tree.wait_lists.blocking)

    def dry_run_one_cycle(self, queue: ClusterQueue, workload: Workload) -> DryRunResult:
        """What the next cycle would do with it, as the head of its queue."""
        verdict = self.shared_verdict(queue, workload).verdict
        if (rivals := self._rivals(queue, {fr.flavor for fr in verdict.usage})) is None:
            return _UNKNOWN
        arrival = self._snapshot.ranking.arrival
        ours = (arrival(workload), workload.uid)
        earlier = sum((arrival(h.workload), h.workload.uid) < ours for h in rivals.heads)
        key = (*self._key(queue, workload), workload.priority, earlier)
        if (result := self._dry_runs.get(key)) is None:
            dry_run = self._dry_run([*rivals.heads, Head(queue, workload, verdict)])
            for head in rivals.heads:
                dry_run.enqueue(head.workload)
            result = self._dry_runs[key] = _qualified(dry_run.next_cycle(workload), rivals)
        return result

    def dry_run_to_rest(self, queue: ClusterQueue, workload: Workload, now: float) -> DryRunResult:
        """What would become of a new Workload by the time that the loop is at rest again."""
        verdict, viable = self.shared_verdict(queue, workload).verdict, self.viable_heads()
        if viable is None or not self.head(queue).certain:
            return _UNKNOWN
        if not (verdict.viable or viable.heads):
            return DryRunResult()
        # Where others start first, it may end up in any flavor.
        flavors = queue.policy.flavors if viable.heads else [fr.flavor for fr in verdict.usage]
        rivals = self._rivals(queue, flavors)
        assert rivals is not None
        heads = [*rivals.heads, Head(queue, workload, verdict)]
        dry_run, effort = self._dry_run(heads), MOST_WORK // verdict_work(queue)
        for head in heads:
            untried = self._tree.queue(head.queue.name).untried()
            for front in itertools.islice(untried, max(2, effort // len(heads))):
                dry_run.enqueue(front)
            if head.verdict and any(untried) and viable.heads:
                rivals = rivals._replace(complete=False)
        steps = 4 * effort + 2 * len(verdict.victims)
        return _qualified(dry_run.play_out(workload, now, steps), rivals)

    def _revisions(self) -> tuple[int, ...]:
        """The revisions of all but configuration that a verdict in this tree depends on."""
        snapshot = self._snapshot
        blocks = snapshot.store.settings.wait_for_pods_ready.block_admission
        return (
            self._tree.root.holders_revision,
            snapshot.limits.revision,
            snapshot.reservations.revision if blocks else 0,
            snapshot.assumed_pods.epoch if self._tree.requires_placement else 0,
        )

    def _key(self, queue: ClusterQueue, workload: Workload) -> tuple[str, SchedulingRequest, int]:
        """The last part is all that the passing of time changes."""
        request, node = self._request(queue, workload), self._snapshot.quota.queues[queue.name]
        return queue.name, request, len(outlasted(self._snapshot, node, request))

    def _request(self, queue: ClusterQueue, workload: Workload) -> SchedulingRequest:
        request = request_in(self._snapshot, queue, workload)
        if not any(request.arrival):
            return request
        # An arrival is compared only with those of holders, so more verdicts can be shared.
        holders = self._snapshot.reservations.preemptible(queue.name)
        return replace(request, arrival=holders.round_down(request.priority, request.arrival))

    def _search(self) -> HeadSearch:
        return HeadSearch(self._snapshot, self._tree, lambda *a: self.shared_verdict(*a).verdict)

    def _forget_old_heads(self) -> None:
        if self._heads_as_of != self._tree.revision:
            self._heads_as_of, self._heads, self._viable = self._tree.revision, {}, None
            self._dry_runs.clear()

    def next_victims(self) -> set[Key] | None:
        """Those that any head would preempt. None if there are too many heads to tell."""
        if (viable := self.viable_heads()) is None or not viable.complete:
            return None
        verdicts = (head.verdict for head in viable.heads if head.verdict)
        return {victim.holder.workload.key for each in verdicts for victim in each.victims}

    def viable_heads(self) -> Rivals | None:
        """The heads that the next cycle would act on. None if the search was cut short."""
        self._forget_old_heads()
        if self._viable is None:
            try:
                self._viable = self._search().viable_heads()
            except OutOfWorkError:
                self._on_cut_short()
        return self._viable

    def _rivals(self, queue: ClusterQueue, flavors: Iterable[str]) -> Rivals | None:
        """The heads of other queues that may get in the way of one that wants these flavors."""
        if (viable := self.viable_heads()) is None:
            return None
        theirs = (fr.flavor for head in viable.heads if head.verdict for fr in head.verdict.usage)
        keepers = self._search().keepers(sorted({*flavors, *theirs}))
        heads = [h for h in (*viable.heads, *keepers.heads) if h.queue.name != queue.name]
        return Rivals(heads, viable.complete and keepers.complete)

    def _dry_run(self, heads: list[Head]) -> DryRun:
        """A dry run of the queues that these heads and their victims are in."""
        # A backfill reservation rests on the holders of all queues.
        most = None if self._snapshot.backfill.in_tree(self._tree.root) else _FEW_QUEUES + 1
        names = [node.name for node in itertools.islice(self._tree.root.queues(), most)]
        if len(names) == most:
            verdicts = (head.verdict for head in heads if head.verdict)
            names = [victim.holder.cluster_queue for each in verdicts for victim in each.victims]
        return DryRun(self._snapshot, self._tree.root, [*names, *(h.queue.name for h in heads)])


def _qualified(result: DryRunResult, rivals: Rivals) -> DryRunResult:
    """More rivals could take away a start, but would give none."""
    starts = result.reserved or result.preempts
    return result._replace(certain=False) if starts and not rivals.complete else result


class CohortEvaluations:
    """Keeps the evaluation of each cohort tree until a revision that it rests on has moved."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._heads = Heads(snapshot)
        self._by_root: dict[QuotaNode, CohortEvaluation] = {}
        self._as_of = -1
        self.searches_cut_short = 0
        self._cut_short_when_asked = 0

    @property
    def is_behind(self) -> bool:
        """Whether a search has been cut short since `ask` last had all that it needed."""
        return self.searches_cut_short != self._cut_short_when_asked

    def of(self, queue: ClusterQueue) -> CohortEvaluation:
        snapshot = self._snapshot
        if self._as_of != snapshot.store.revision:
            self._by_root, self._as_of = {}, snapshot.store.revision
        root = snapshot.quota.queues[queue.name].root
        if (evaluation := self._by_root.get(root)) is None or not evaluation.is_current:
            evaluation = CohortEvaluation(snapshot, self._heads.of(root), self._fall_behind)
            self._by_root[root] = evaluation
        return evaluation

    def ask(self, question: Callable[[], T]) -> Steps[T]:
        """Asks a question that only reads, and again after a pause while a search is cut short."""
        yield from assume.catch_up(self._snapshot)
        for _ in range(_MOST_SEARCHES):
            answer, cut_short = yield from in_slices(self._snapshot, lambda: self._try(question))
            if not cut_short:
                break
            yield
        return answer

    def _try(self, question: Callable[[], T]) -> tuple[T, bool]:
        self._cut_short_when_asked = self.searches_cut_short
        return question(), self.is_behind

    def _fall_behind(self) -> None:
        self.searches_cut_short += 1
