"""The quota tree: ClusterQueues are its leaves, and cohorts its branches.

Every figure is kept for each FlavorResource.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping

from visibility.model.kueue.queues import ClusterQueue, Cohort, Quota
from visibility.model.kueue.workload import FlavorResource, Usage


class QuotaNode:
    def __init__(self, name: str, quotas: Mapping[FlavorResource, Quota], is_queue: bool) -> None:
        self.name = name
        self.quotas = quotas
        self.is_queue = is_queue
        self.parent: QuotaNode | None = None
        self.children: list[QuotaNode] = []
        self.height = 0
        self.cyclic = False
        """Its cohorts are their own ancestors, so nothing is admitted beneath them."""
        self.capacity: Usage = {}
        """Its own nominal quota, plus what its children lend."""
        self.guaranteed: Usage = {}
        """The part of its capacity that it does not lend."""
        self.usage: Usage = {}
        """For a cohort: what its children use beyond their guaranteed part."""
        self.holders_revision = 0
        """In a root: rises with each change of a Workload that holds quota in its tree."""
        self.heads_revision = 0
        """In a root or a ClusterQueue: changes whenever a head beneath it may be another."""

    @property
    def root(self) -> "QuotaNode":
        node = self
        while node.parent:
            node = node.parent
        return node

    def ancestors(self) -> Iterator["QuotaNode"]:
        node = self
        while node.parent:
            node = node.parent
            yield node

    def queues(self) -> Iterator["QuotaNode"]:
        """The ClusterQueues at or beneath this node."""
        if self.is_queue:
            yield self
        for child in self.children:
            yield from child.queues()

    def local_available(self, fr: FlavorResource) -> int:
        return max(0, self.guaranteed.get(fr, 0) - self.usage.get(fr, 0))

    def borrowed(self, fr: FlavorResource) -> int:
        return max(0, self.usage.get(fr, 0) - self.capacity.get(fr, 0))

    def would_borrow(self, fr: FlavorResource, amount: int) -> bool:
        return self.usage.get(fr, 0) + amount > self.capacity.get(fr, 0)

    def free(self, fr: FlavorResource) -> int:
        """What could be reserved now, borrowing included."""
        return max(0, self._free(fr))

    def _free(self, fr: FlavorResource) -> int:
        capacity, usage = self.capacity.get(fr, 0), self.usage.get(fr, 0)
        if self.parent is None:
            return capacity - usage
        shared = self.parent._free(fr)
        if (quota := self.quotas.get(fr)) and (limit := quota.borrowing_limit) is not None:
            shared = min(shared, capacity + limit - max(usage, self.guaranteed.get(fr, 0)))
        return self.local_available(fr) + shared

    def potential_available(self, fr: FlavorResource) -> int:
        """What could be reserved if nothing else were running."""
        capacity = self.capacity.get(fr, 0)
        if self.parent is None:
            return capacity
        reachable = self.guaranteed.get(fr, 0) + self.parent.potential_available(fr)
        limit = quota.borrowing_limit if (quota := self.quotas.get(fr)) else None
        return reachable if limit is None else min(reachable, capacity + limit)

    def fits(self, usage: Usage) -> bool:
        return all(amount <= self.free(fr) for fr, amount in usage.items())

    def lender(self, fr: FlavorResource, amount: int) -> "QuotaNode":
        """The lowest node whose own capacity has room for `amount`, or else the root."""
        node = self
        while node.parent and node.would_borrow(fr, amount):
            amount -= node.local_available(fr)
            node = node.parent
        return node

    def charge(self, usage: Usage, sign: int = 1) -> None:
        for fr, amount in usage.items():
            node: QuotaNode | None = self
            change = sign * amount
            while node and change:
                before, own = node.usage.get(fr, 0), node.guaranteed.get(fr, 0)
                node.usage[fr] = before + change
                change = max(0, before + change - own) - max(0, before - own)
                node = node.parent

    def sum_capacity(self) -> None:
        self.capacity = {fr: quota.nominal for fr, quota in self.quotas.items()}
        for child in self.children:
            child.sum_capacity()
            self.height = max(self.height, child.height + 1)
            for fr, capacity in child.capacity.items():
                lent = capacity - child.guaranteed.get(fr, 0)
                self.capacity[fr] = self.capacity.get(fr, 0) + lent
        self.guaranteed = {
            fr: max(0, self.capacity[fr] - quota.lending_limit)
            for fr, quota in self.quotas.items()
            if quota.lending_limit is not None
        }


class ScratchQuota(dict[QuotaNode, QuotaNode]):
    """Copies of nodes, made as they are looked up, to be charged in place of the real ones."""

    def __missing__(self, node: QuotaNode) -> QuotaNode:
        clone = self[node] = copy.copy(node)
        clone.usage, clone.parent = node.usage.copy(), node.parent and self[node.parent]
        return clone


class QuotaTree:
    """Every ClusterQueue and cohort. It is charged as usage changes, and rebuilt if quota does."""

    def __init__(self, queues: Iterable[ClusterQueue], cohorts: Iterable[Cohort]) -> None:
        declared = {cohort.name: cohort for cohort in cohorts}
        self.cohorts = {name: QuotaNode(name, c.quotas, False) for name, c in declared.items()}
        self.queues: dict[str, QuotaNode] = {}
        for name, cohort in declared.items():
            self.cohorts[name].cyclic = _reaches_cycle(name, declared)
            # A malformed cohort is cut off: without its limits it could borrow too much.
            if not self.cohorts[name].cyclic and not cohort.problem:
                self._link(self.cohorts[name], cohort.parent)
        for queue in queues:
            node = self.queues[queue.name] = QuotaNode(queue.name, queue.policy.quotas, True)
            self._link(node, queue.policy.cohort)
            node.cyclic = node.root.cyclic
        for node in (*self.cohorts.values(), *self.queues.values()):
            if node.parent is None:
                node.sum_capacity()

    def _link(self, node: QuotaNode, cohort: str) -> None:
        if cohort:
            # A cohort needs no object of its own.
            node.parent = self.cohorts.setdefault(cohort, QuotaNode(cohort, {}, False))
            node.parent.children.append(node)


def _reaches_cycle(name: str, cohorts: Mapping[str, Cohort]) -> bool:
    seen = set()
    while name in cohorts and name not in seen:
        seen.add(name)
        name = cohorts[name].parent
    return name in seen
