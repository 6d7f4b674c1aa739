"""The quota tree: ClusterQueues are its leaves, and cohorts its branches.

Every figure is kept for each FlavorResource.
"""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Mapping

from visibility.model.kueue.queues import ClusterQueue, Cohort, Quota
from visibility.model.kueue.workload import FlavorResource, Usage


class QuotaNode:
    def __init__(self, name: str, quotas: Mapping[FlavorResource, Quota], is_queue: bool) -> None:
        self.name = name
        self.quotas = quotas
        self.is_queue = is_queue
        self.parent: QuotaNode | None = None
        self.children: dict[QuotaNode, None] = {}
        self.height = 0
        self.weight = 1.0
        self.in_cycle = False
        """Whether this cohort's parents lead in a circle."""
        # Copies share these two, so they are replaced and never changed.
        self.capacity: Mapping[FlavorResource, int] = {}
        """Its own nominal quota, plus what its children lend."""
        self.guaranteed: Mapping[FlavorResource, int] = {}
        """The part of its capacity that it does not lend."""
        self.usage: Usage = {}
        """For a cohort: what its children use beyond their guaranteed part."""
        self.holders_revision = 0
        """In a root: rises with each change of a Workload that holds quota in its tree."""
        self._add_capacity({fr: quota.nominal for fr, quota in quotas.items()})

    def copy(self, parent: "QuotaNode | None") -> "QuotaNode":
        """A copy with the same figures, and no children."""
        clone = object.__new__(QuotaNode)
        clone.__dict__ = self.__dict__.copy()
        clone.usage, clone.parent, clone.children = self.usage.copy(), parent, {}
        return clone

    @property
    def cyclic(self) -> bool:
        """Whether its cohorts are their own ancestors, so that nothing is admitted beneath them."""
        return self.root.in_cycle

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
        return max(0, self.balance(fr))

    def balance(self, fr: FlavorResource) -> int:
        """As `free`, but negative where more is in use than quota allows."""
        capacity, usage = self.capacity.get(fr, 0), self.usage.get(fr, 0)
        if self.parent is None:
            return capacity - usage
        shared = self.parent.balance(fr)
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

    def set_quotas(self, quotas: Mapping[FlavorResource, Quota]) -> None:
        with self._uncounted():
            self._add_capacity({fr: -quota.nominal for fr, quota in self.quotas.items()})
            self.quotas = quotas
            self._add_capacity({fr: quota.nominal for fr, quota in quotas.items()})

    def set_parent(self, new: "QuotaNode | None") -> None:
        for parent, sign in ((self.parent, -1), (new, 1)):
            if parent:
                with parent._uncounted():
                    parent._count(self, sign)
                if sign > 0:
                    parent.children[self] = None
                else:
                    del parent.children[self]
                if not self.is_queue or len(parent.children) <= 1:
                    for node in (parent, *parent.ancestors()):
                        node.height = max((c.height + 1 for c in node.children), default=0)
        self.parent = new

    @contextlib.contextmanager
    def _uncounted(self) -> Iterator[None]:
        """Lets this node's figures change, and brings those of its ancestors up to date."""
        links = list(itertools.pairwise((self, *self.ancestors())))
        for child, parent in reversed(links):
            parent._count(child, -1)
        yield
        for child, parent in links:
            parent._count(child, 1)

    def _count(self, child: "QuotaNode", sign: int) -> None:
        own = child.guaranteed.get
        self._add_capacity({fr: sign * (n - own(fr, 0)) for fr, n in child.capacity.items()})
        for fr, used in child.usage.items():
            self.usage[fr] = self.usage.get(fr, 0) + sign * max(0, used - own(fr, 0))

    def _add_capacity(self, more: Usage) -> None:
        old = self.capacity
        self.capacity = {**old, **{fr: old.get(fr, 0) + n for fr, n in more.items()}}
        self.guaranteed = {
            fr: max(0, self.capacity[fr] - quota.lending_limit)
            for fr, quota in self.quotas.items()
            if quota.lending_limit is not None
        }


class ScratchQuota(dict[QuotaNode, QuotaNode]):
    """Copies of nodes, made as they are looked up, to be charged in place of the real ones."""

    def __missing__(self, node: QuotaNode) -> QuotaNode:
        clone = self[node] = node.copy(node.parent and self[node.parent])
        return clone


class QuotaTree:
    """Every ClusterQueue and cohort. A change costs the way to the root, not the whole tree."""

    def __init__(self) -> None:
        self.queues: dict[str, QuotaNode] = {}
        self.cohorts: dict[str, QuotaNode] = {}
        self._declared: Collection[str] = ()

    def copy(self, queues: Collection[QuotaNode]) -> "QuotaTree":
        """A copy of these ClusterQueues and their cohorts, whose totals still count the others."""
        clone, copies = QuotaTree(), ScratchQuota()
        clone.queues = {queue.name: copies[queue] for queue in queues}
        clone.cohorts = {node.name: node for node in copies.values() if not node.is_queue}
        for node in copies.values():
            if node.parent:
                node.parent.children[node] = None
        return clone

    def find(self, node: QuotaNode) -> QuotaNode | None:
        """This tree's node of the same kind and name."""
        return (self.queues if node.is_queue else self.cohorts).get(node.name)

    def is_root(self, node: QuotaNode) -> bool:
        return node.parent is None and self.find(node) is node

    def put_queue(self, queue: ClusterQueue, usage: Usage) -> QuotaNode:
        """Adds a ClusterQueue that the tree does not have."""
        node = self.queues[queue.name] = QuotaNode(queue.name, queue.policy.quotas, True)
        node.weight = queue.policy.weight
        node.charge(usage)
        node.set_parent(self._cohort(queue.policy.cohort))
        return node

    def remove_queue(self, name: str) -> None:
        node = self.queues.pop(name)
        parent = node.parent
        node.set_parent(None)
        if parent and not parent.children and parent.name not in self._declared:
            del self.cohorts[parent.name]

    def set_cohorts(self, cohorts: Mapping[str, Cohort]) -> list[QuotaNode]:
        """Takes up the Cohort objects, and returns the nodes whose figures or parent changed."""
        self._declared, changed, parents = cohorts.keys(), [], {}
        for name in cohorts:
            self._cohort(name)
        for name, node in self.cohorts.items():
            cohort = cohorts.get(name)
            node.weight = cohort.weight if cohort else 1.0
            node.in_cycle = _reaches_cycle(name, cohorts)
            # A malformed cohort is cut off: without its limits it could borrow too much.
            parent = cohort.parent if cohort and not (node.in_cycle or cohort.problem) else ""
            if node.quotas != (quotas := cohort.quotas if cohort else {}):
                node.set_quotas(quotas)
                changed.append(node)
            if parent != (node.parent.name if node.parent else ""):
                changed += filter(None, (node, node.parent))
                # All leave before any joins, or two that swap places would form a cycle.
                node.set_parent(None)
                parents[node] = parent
        for node, parent in parents.items():
            node.set_parent(self._cohort(parent))
        self.cohorts = {n: c for n, c in self.cohorts.items() if c.children or n in cohorts}
        return changed

    def _cohort(self, name: str) -> QuotaNode | None:
        # A cohort needs no object of its own.
        if name and name not in self.cohorts:
            self.cohorts[name] = QuotaNode(name, {}, False)
        return self.cohorts.get(name)


def _reaches_cycle(name: str, cohorts: Mapping[str, Cohort]) -> bool:
    seen = set()
    while name in cohorts and name not in seen:
        seen.add(name)
        name = cohorts[name].parent
    return name in seen
