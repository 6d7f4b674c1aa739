"""Finds a node for one pod after another, without a pass over the nodes for each.

The nodes hang in a tree with one tier for each constraint: zones, say, then hosts. Each branch
keeps its domains in a heap by their counts, so if its emptiest domain is too full, all are.
"""

import bisect
import heapq
import itertools

from visibility.scheduler.placement.spread import SpreadCounts

_Entry = tuple[int, int, str]


class _Branch:
    __slots__ = ("aside", "children", "floors", "heap")

    def __init__(self, heap: list[_Entry], children: "dict[str, list[int] | _Branch]") -> None:
        self.heap = heap
        self.children = children
        """A list of nodes until it is first visited, and always in the last tier."""
        self.aside: list[_Entry] = []
        """Domains whose nodes with room are all ruled out by a lower tier, at these `floors`."""
        self.floors = 0


class NodePicker:
    """Prefers the emptiest domain, then the roomiest node, as the scheduler's scores tend to."""

    def __init__(self, constraints: list[SpreadCounts], room: list[int], nodes: list[int]) -> None:
        self._constraints = constraints
        self._room = room
        self._turns = itertools.count()
        self._root = self._branch(sorted(nodes, key=room.__getitem__, reverse=True), 0)

    def pick(self) -> int | None:
        """Picks a node and takes one pod's room. The caller adds the pod to each constraint."""
        return self._pick(self._root, 0)

    def _branch(self, nodes: list[int], depth: int) -> _Branch:
        constraint = self._constraints[depth]
        children: dict[str, list[int]] = {}
        for node in nodes:
            children.setdefault(constraint.domains[node], []).append(node)
        heap = [(constraint.counts[domain], next(self._turns), domain) for domain in children]
        heapq.heapify(heap)
        return _Branch(heap, dict(children))

    def _pick(self, branch: _Branch, depth: int) -> int | None:
        constraint, heap = self._constraints[depth], branch.heap
        if branch.aside and branch.floors != self._floors_below(depth):
            while branch.aside:
                heapq.heappush(heap, branch.aside.pop())
        ceiling = constraint.ceiling
        while heap:
            seen, _, domain = heap[0]
            if (count := constraint.counts[domain]) != seen:
                heapq.heapreplace(heap, (count, next(self._turns), domain))
                continue
            if count > ceiling:
                return None
            child = branch.children[domain]
            if isinstance(child, list) and depth + 1 < len(self._constraints):
                child = branch.children[domain] = self._branch(child, depth + 1)
            node = self._take(child) if isinstance(child, list) else self._pick(child, depth + 1)
            if node is not None:
                return node
            entry = heapq.heappop(heap)
            if isinstance(child, _Branch) and (child.heap or child.aside):
                branch.aside.append(entry)
                branch.floors = self._floors_below(depth)
        return None

    def _take(self, nodes: list[int]) -> int | None:
        """Takes one pod's room on the first of `nodes`, which stay sorted by room, most first."""
        room = self._room
        if room[nodes[0]] <= 0:
            return None
        node = nodes.pop(0)
        room[node] -= 1
        bisect.insort(nodes, node, key=lambda other: -room[other])
        return node

    def _floors_below(self, depth: int) -> int:
        return sum(constraint.floor for constraint in self._constraints[depth + 1 :])
