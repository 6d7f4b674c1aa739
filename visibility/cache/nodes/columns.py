"""The nodes at one moment, as columns, so that a pass over 5,000 of them runs in C."""

import copy
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

from cachetools import LRUCache

from visibility.model.core.nodes import Node, NodePool


class NodeColumns:
    """An immutable view of the nodes, so what is worked out from it can be kept with it."""

    def __init__(self, nodes: Iterable[Node] = (), pools: Iterable[NodePool] = ()) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.pools = sorted(pools, key=lambda pool: pool.name)
        self.index = {node.name: index for index, node in enumerate(self.nodes)}
        self.derived = LRUCache[Hashable, Any](256)
        self.largest = LRUCache[Hashable, int](16384)
        """By kind of pod, how many its Topology could ever hold together."""
        self.oversized = LRUCache[Hashable, Any](16384)
        self._labels: dict[str, Sequence[str | None]] = {}
        self._absent = [None] * len(self.nodes)

    @cached_property
    def without_pools(self) -> "NodeColumns":
        clone = copy.copy(self)
        clone.pools = []
        return clone

    @cached_property
    def allocatable(self) -> dict[str, list[int]]:
        resources = set[str]().union(*(node.allocatable for node in self.nodes))
        return {r: [node.allocatable.get(r, 0) for node in self.nodes] for r in resources}

    def label(self, key: str) -> Sequence[str | None]:
        """Each node's value of a label."""
        if (column := self._labels.get(key)) is None:
            column = [node.labels.get(key) for node in self.nodes]
            # Only keys that some node has are kept: users can make up any number of others.
            if column != self._absent:
                self._labels[key] = column
        return column
