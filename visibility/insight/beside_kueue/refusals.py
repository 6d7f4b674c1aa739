"""Sets aside the Workloads that Kueue has refused although we see nothing in their way.

Left in the backlog, each would be the head of its queue, and be given quota in every dry run and
forecast. It keeps its position, and returns once it changes or we see a reason ourselves.
"""

import functools
import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from visibility.cache import events
from visibility.cache.index import Index
from visibility.cache.snapshot import Snapshot
from visibility.insight.beside_kueue.agreement import Agreement, Decision
from visibility.insight.explain.evaluation import CohortEvaluations
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.names import Mode
from visibility.model.steps import Steps

# When quota is freed, Kueue's last refusal is out of date until it has looked again.
_PATIENCE = 1.0


class Refusals:
    def __init__(
        self, snapshot: Snapshot, evaluations: CohortEvaluations, agreement: Agreement
    ) -> None:
        self._snapshot = snapshot
        self._evaluations = evaluations
        self._agreement = agreement
        self._aside = Index[str, Key]()
        self._suspects: dict[str, tuple[object, float]] = {}
        """By ClusterQueue: the state in which its head was seen to be refused, and since when."""
        self._changed: dict[str, None] = {}
        self._all_changed = True
        if snapshot.store.mode is Mode.OBSERVE:
            snapshot.on_event.append(self._note)

    def any_beside(self, queue: ClusterQueue) -> bool:
        """Whether any is set aside in its cohort tree. Kueue may start it at the next change."""
        nodes, root = self._snapshot.quota.queues, self._snapshot.quota.queues[queue.name].root
        names = (name for name in self._aside if name in nodes and nodes[name].root is root)
        return any(key in self._snapshot.assumed for name in names for key in self._aside[name])

    @property
    def undecided(self) -> bool:
        """Whether a later review may set a Workload aside though nothing changes."""
        return bool(self._suspects)

    def review(self, now: float) -> Steps[None]:
        """Looks at the cohort trees that have changed. `now` is on any steady clock."""
        quota = self._snapshot.quota
        names = [*(quota.queues if self._all_changed else self._changed), *self._suspects]
        self._changed, self._all_changed = {}, False
        roots = {node.root: name for name in names if (node := quota.queues.get(name))}
        for name in list(self._aside):
            if name not in quota.queues or quota.queues[name].root in roots:
                yield from self._bring_back(name)
        suspects, self._suspects = self._suspects, {}
        for name in roots.values():
            heads = yield from self._evaluations.ask(functools.partial(self._refused_heads, name))
            for queue, head, state in heads:
                seen, since = suspects.get(queue.name, (None, now))
                self._suspects[queue.name] = (state, since := since if seen == state else now)
                if now - since >= _PATIENCE:
                    yield from self._set_aside(queue, head)
            yield

    def _note(self, event: events.Event) -> None:
        if isinstance(event, events.GroupsChanged | events.UsageChanged | events.QueueChanged):
            self._changed[event[0]] = None
        else:
            self._all_changed = True

    def _refused_heads(self, name: str) -> list[tuple[ClusterQueue, Workload, object]]:
        if (member := self._snapshot.store.cluster_queues.named(name)) is None:
            return []
        evaluation = self._evaluations.of(member)
        if (viable := evaluation.viable_heads()) is None:
            self._changed[name] = None
            return []
        # In a StrictFIFO queue it does hold up the rest.
        heads = (h for h in viable.heads if h.workload.refusal and not h.queue.policy.strict)
        usage = self._snapshot.reservations.of_cluster_queue
        return [(h.queue, h.workload, frozenset(usage(h.queue.name).holders)) for h in heads]

    def _set_aside(self, queue: ClusterQueue, head: Workload) -> Steps[None]:
        snapshot = self._snapshot
        if snapshot.current(head.key) is not head or queue.name not in snapshot.quota.queues:
            return
        self._agreement.count(queue, Decision.REFUSAL, expected=False)
        for workload in list(itertools.takewhile(lambda w: w.refusal, self._like(head))):
            if snapshot.current(workload.key) is workload:
                snapshot.assume(replace(workload, requeue_at=0))
                self._aside.move(workload.key, None, queue.name)
            yield

    def _like(self, head: Workload) -> Iterator[Workload]:
        waiting = self._snapshot.backlog.lq_backlogs[head.local_queue]
        group = waiting.group(head)
        return iter(waiting.members(group) if group else ())

    def _bring_back(self, name: str) -> Steps[None]:
        snapshot = self._snapshot
        for key in list(self._aside[name]):
            queue = snapshot.store.cluster_queues.named(name)
            if queue and key in snapshot.assumed:
                stored = snapshot.store.workloads[key]
                if self._evaluations.of(queue).shared_verdict(queue, stored).verdict.viable:
                    yield
                    continue
            self._aside.move(key, name, None)
            snapshot.retract(key)
            yield
