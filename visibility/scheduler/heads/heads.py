"""Routes a snapshot's events to the cohort trees that they concern."""

from collections.abc import Callable

from visibility.cache import events
from visibility.cache.quota.tree import QuotaNode
from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.limits import ConcurrencySlot
from visibility.scheduler.heads.cohort import CohortHeads
from visibility.scheduler.heads.conditions import Change, Condition

NO_QUEUE = QuotaNode("", {}, is_queue=True)
"""The root for the Workloads that name no queue."""


class Heads:
    """Nothing is kept for a tree until it is asked for."""

    def __init__(
        self,
        snapshot: Snapshot,
        on_changed: Callable[[QuotaNode | None], None] = lambda root: None,
    ) -> None:
        """`on_changed` gets the root of a tree whose heads may be others, or None for all."""
        self._snapshot = snapshot
        self._on_changed = on_changed
        self._trees: dict[QuotaNode, CohortHeads] = {}
        snapshot.on_event.append(self._handle)

    def close(self) -> None:
        self._snapshot.on_event.remove(self._handle)

    def of(self, root: QuotaNode) -> CohortHeads:
        if (tree := self._trees.get(root)) is None:
            tree = self._trees[root] = CohortHeads(self._snapshot, root)
        return tree

    def is_current(self, tree: CohortHeads) -> bool:
        return self._trees.get(tree.root) is tree

    def _handle(self, event: events.Event) -> None:
        match event:
            case events.GroupsChanged(name, groups, wakes):
                if (tree := self._activate(name)) and (queue := tree.loaded(name)):
                    queue.note_groups(groups, wakes)
            case events.UsageChanged(name, usage, freed):
                if tree := self._activate(name):
                    tree.note_usage(name, usage, freed)
            case events.BackfillChanged(name):
                if tree := self._activate(name):
                    tree.note(Change.QUOTA)
            case events.SlotFreed(slot):
                self._slot_freed(slot)
            case events.SlotFilled():
                self._happened(event)
                self._retry_heads()
            case events.NodesChanged():
                self._happened(Change.NODES)
            case events.AdmissionResumed():
                self._retry_heads()
            case events.QueueChanged(name, root):
                # Under fair sharing, one queue's quota goes into the share of all.
                is_fair = self._snapshot.store.settings.fair_sharing is not None
                if is_fair or not self._snapshot.quota.is_root(root):
                    self._trees.pop(root, None)
                elif tree := self._trees.get(root):
                    tree.note_spec(name)
                    tree.revision += 1
                self._on_changed(root)
            case events.VerdictsVoided():
                self._trees.clear()
                self._on_changed(None)

    def _activate(self, name: str) -> CohortHeads | None:
        # A copy of one tree hears of queues in others, through the limits that span them.
        if (node := self._snapshot.quota.queues.get(name) if name else NO_QUEUE) is None:
            return None
        if tree := self._trees.get(root := node.root):
            tree.active[name] = None
            tree.revision += 1
        self._on_changed(root)
        return tree

    def _slot_freed(self, slot: ConcurrencySlot) -> None:
        waiting = [tree for tree in self._trees.values() if slot in tree.wait_lists]
        # The tree of the Workload that is first in order for the slot gets the first cycle.
        for tree in sorted(waiting, key=lambda tree: next(iter(tree.wait_lists[slot]))[0]):
            tree.note_slot(slot)
            self._changed(tree)

    def _happened(self, condition: Condition) -> None:
        for tree in self._trees.values():
            if condition in tree.wait_lists:
                tree.note(condition)
                self._changed(tree)

    def _retry_heads(self) -> None:
        for tree in self._trees.values():
            if tree.active:
                self._changed(tree)

    def _changed(self, tree: CohortHeads) -> None:
        tree.revision += 1
        self._on_changed(tree.root)
