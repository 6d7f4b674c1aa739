"""A flavor's nodes as a tree of domains, and how many pods of one kind each has room for."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from visibility.cache.nodes.columns import NodeColumns
from visibility.model.core.placement import TopologyRequirements
from visibility.model.core.pods import Amounts
from visibility.model.kueue.topology import Mode
from visibility.model.selectors import Selector

Values = tuple[str, ...]
Leaves = dict[Values, list[int]]
"""The indexes of the nodes in each lowest domain, in the order of its label values."""
Free = Mapping[str, Sequence[int]]


def leaves_of(columns: NodeColumns, flavor: Selector, levels: tuple[str, ...]) -> Leaves:
    """A node that lacks the label of any level is in no domain."""
    if (known := columns.derived.get(key := (flavor, levels))) is None:
        nodes: Iterable[int] = range(len(columns.nodes))
        for label in flavor:
            column = columns.label(label.key)
            nodes = [node for node in nodes if column[node] in label.values]
        rows = [columns.label(level) for level in levels]
        leaves: Leaves = {}
        for node in nodes:
            values = tuple([row[node] for row in rows])
            if None not in values:
                leaves.setdefault(values, []).append(node)  # type: ignore[arg-type]
        known = columns.derived[key] = dict(sorted(leaves.items()))
    return known


@dataclass(slots=True, eq=False)
class Domain:
    values: Values
    parent: "Domain | None"
    children: list["Domain"] = field(default_factory=list)
    nodes: Sequence[int] = ()
    pods: int = 0
    """How many it has room for, in whole slices of the levels beneath it."""
    unsliced: int = 0
    """The same with what is too little for one more slice, which breaks ties."""
    beside_leader: int = -1
    """The same if it takes the group's leader too; negative if it cannot."""


class DomainRoom:
    """The root is the whole flavor, at depth 0."""

    def __init__(
        self,
        leaves: Leaves,
        amounts: Amounts,
        topology: TopologyRequirements,
        free: Free,
        usable: Sequence[bool],
    ) -> None:
        self.topology = topology
        self._amounts, self._free, self._usable = amounts, free, usable
        self._freed: dict[int, dict[str, int]] = {}
        levels = topology.levels
        self.slice_sizes = [1] * (len(levels) + 1)
        """By depth: pods come to a domain in multiples of this."""
        self.slice_depth = len(levels)
        """That of the outermost slices."""
        for each in reversed(topology.request.slices):
            self.slice_depth = depth = levels.index(each.topology) + 1
            self.slice_sizes[: depth + 1] = [each.size] * (depth + 1)
        self.root = Domain((), None)
        self.by_depth = [[self.root]]
        self._leaf_of: dict[int, Domain] = {}
        for depth in range(1, len(levels)):
            self._add_level(dict.fromkeys((values[:depth] for values in leaves), ()))
        self._add_level(leaves)
        for domain in itertools.chain(*reversed(self.by_depth)):
            self._count(domain)

    @property
    def required_depth(self) -> int:
        """That of the domains of which one must hold all pods."""
        levels, request, _ = self.topology
        return levels.index(request.level) + 1 if request.mode is Mode.REQUIRED else 0

    def room_in(self, domain: Domain) -> int:
        return domain.beside_leader if self.topology.leader else domain.pods

    def roomiest(self) -> Domain:
        return max(self.by_depth[self.required_depth], key=self.room_in, default=self.root)

    def room_on(self, node: int, taken: Amounts = ()) -> int:
        """How many pods fit on a node once this is taken; negative if that does not fit."""
        if not self._usable[node]:
            return -1 if taken else 0
        free, freed = self._free, self._freed.get(node)
        if not (taken or freed):
            return max(0, min([free[r][node] // n if r in free else 0 for r, n in self._amounts]))
        left = {r: column[node] + (freed or {}).get(r, 0) for r, column in free.items()}
        for resource, amount in taken:
            left[resource] = left.get(resource, 0) - amount
            if left[resource] < 0:
                return -1
        return max(0, min(left.get(r, 0) // n for r, n in self._amounts))

    def release(self, node: int, amounts: Amounts, pods: int) -> None:
        """Gives back the room of so many pods, in this tree alone."""
        if not self._leaf_of:
            self._leaf_of = {n: leaf for leaf in self.by_depth[-1] for n in leaf.nodes}
        freed, domain = self._freed.setdefault(node, {}), self._leaf_of.get(node)
        for resource, amount in amounts:
            freed[resource] = freed.get(resource, 0) + pods * amount
        while domain:
            self._count(domain)
            domain = domain.parent

    def _add_level(self, nodes_by_values: Mapping[Values, Sequence[int]]) -> None:
        parents, domains = {each.values: each for each in self.by_depth[-1]}, []
        for values, nodes in nodes_by_values.items():
            domains.append(domain := Domain(values, parent := parents[values[:-1]], nodes=nodes))
            parent.children.append(domain)
        self.by_depth.append(domains)

    def _count(self, domain: Domain) -> None:
        size, leader = self.slice_sizes[len(domain.values)], self.topology.leader
        parts = [c.pods for c in domain.children] or list(map(self.room_on, domain.nodes))
        total = sum(parts)
        domain.pods = total - total % size
        is_above = len(domain.values) < self.slice_depth
        domain.unsliced = sum([c.unsliced for c in domain.children]) if is_above else total
        if leader:
            beside = [c.beside_leader for c in domain.children]
            beside = beside or [self.room_on(node, leader) for node in domain.nodes]
            totals = (total - a + b for a, b in zip(parts, beside, strict=True) if b >= 0)
            domain.beside_leader = max((n - n % size for n in totals), default=-1)
