"""Tells a running Workload when it can be preempted, and a waiting one why it does not preempt."""

from collections import Counter
from typing import NamedTuple

from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.insight.explain.causes import Why
from visibility.model import vocabulary
from visibility.model.kueue.queues import ClusterQueue, QueuePolicy
from visibility.model.kueue.workload import FlavorResource, Workload
from visibility.model.vocabulary import PreemptionPolicy, Waiting
from visibility.scheduler.verdict import Fit, Verdict


class PreemptionStatus(NamedTuple):
    message: str
    preemptible: bool = False
    borrowing: bool = False


class PreemptionStatuses:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._reclaimers: dict[str, Counter[PreemptionPolicy]] = {}
        self._as_of = -1

    def of_holder(self, queue: ClusterQueue, workload: Workload) -> PreemptionStatus | None:
        """None if nothing can preempt it, as things are configured."""
        if workload.evicted or workload.when(vocabulary.ORPHANED):
            return None
        node, policy = self._snapshot.quota.queues[queue.name], queue.policy
        sentences, higher = [], f"a Workload of priority above {workload.priority}"
        if own := policy.within_queue is not PreemptionPolicy.NEVER:
            if policy.within_queue is PreemptionPolicy.LOWER_OR_NEWER_EQUAL_PRIORITY:
                older = ", or an older one of the same priority"
            else:
                older = ""
            sentences.append(f"It can be preempted for {higher} in its ClusterQueue{older}.")
        borrowing = any(node.borrowed(fr) for fr, amount in workload.usage.items() if amount)
        if reclaim := self._strongest_reclaim(node, policy):
            who = "another ClusterQueue" if reclaim is PreemptionPolicy.ANY else higher
            sentences.append(
                f"Its ClusterQueue runs on borrowed quota, so it can be preempted when {who} needs "
                "that back."
                if borrowing
                else "The cohort can preempt it only while its ClusterQueue borrows, which it does "
                "not now."
            )
        is_exposed = own or (borrowing and reclaim is not None)
        return PreemptionStatus(" ".join(sentences), is_exposed, borrowing) if sentences else None

    def of_waiting(
        self, queue: ClusterQueue, workload: Workload, why: Why, verdict: Verdict
    ) -> PreemptionStatus | None:
        short = [cause for cause in why.causes if cause.shortage]
        if why.reason != Waiting.FOR_QUOTA or verdict.viable or not short:
            return None
        policy, name = queue.policy, f"ClusterQueue {queue.name}"
        reclaims = bool(policy.cohort) and policy.reclaim is not PreemptionPolicy.NEVER
        if policy.within_queue is PreemptionPolicy.NEVER and not reclaims:
            return _does_not(f"{name} has no preemption policy that allows it")
        if verdict.fit is Fit.NONE:
            if any(c.shortage and c.requested > c.shortage.nominal for c in short):
                return _does_not(f"it asks for more than {name} has of its own")
            return None
        holders = self._snapshot.reservations.preemptible(queue.name)
        wanted = (FlavorResource(cause.flavor, cause.resource) for cause in short)
        if policy.within_queue is PreemptionPolicy.NEVER:
            causes = [f"{name} does not preempt its own Workloads"]
        elif any(holders.used_below(fr, workload.priority) for fr in wanted):
            causes = ["stopping those of lower priority would not make room for it"]
        else:
            causes = [f"nothing of a priority below {workload.priority} holds what it needs"]
        if any(cause.shortage and cause.shortage.lent for cause in short):
            causes.append(
                "what it may take back from borrowers is not enough"
                if reclaims
                else "it does not take back what it has lent"
            )
        return _does_not(", and ".join(causes))

    def _strongest_reclaim(self, node: QuotaNode, own: QueuePolicy) -> PreemptionPolicy | None:
        """Of the other ClusterQueues in its cohort tree."""
        store = self._snapshot.store
        if node.parent is None or node.cyclic:
            return None
        if self._as_of != (revision := max(store.cluster_queues.revision, store.cohorts.revision)):
            self._as_of, self._reclaimers = revision, {}
        if (counts := self._reclaimers.get((root := node.root).name)) is None:
            queues = filter(None, (store.cluster_queues.named(q.name) for q in root.queues()))
            counts = self._reclaimers[root.name] = Counter(q.policy.reclaim for q in queues)
        policies = (PreemptionPolicy.ANY, PreemptionPolicy.LOWER_PRIORITY)
        return next((p for p in policies if counts[p] > (own.reclaim is p)), None)


def _does_not(cause: str) -> PreemptionStatus:
    return PreemptionStatus(f"It does not preempt: {cause}.")
