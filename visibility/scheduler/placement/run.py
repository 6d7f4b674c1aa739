"""Places pods of one kind, one at a time, until all are placed or one finds no node."""

import heapq
import itertools
import operator
from collections import Counter
from typing import Self

from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.model.core.placement import NewNode, PodRequirements
from visibility.model.steps import Steps
from visibility.scheduler.placement.filters import FeasibleNodes, feasible_nodes
from visibility.scheduler.placement.node_pools import NodePoolCapacity
from visibility.scheduler.placement.picker import NodePicker
from visibility.scheduler.placement.spread import SpreadCounts, spread_counts

MOST_SPREAD_PODS = 10_000
"""For pods beyond these, only room is checked: a Job may ask for two billion."""
_PODS_AT_ONCE = 128


class PlacementRun:
    """A trial placement. It changes only itself, and must not go on after the nodes change."""

    def __init__(self, assumed: AssumedPods, pod: PodRequirements, feasible: FeasibleNodes) -> None:
        self.columns = assumed.columns
        self.feasible = feasible
        self.pool_capacity = NodePoolCapacity(assumed, pod)
        self.constraints: list[SpreadCounts] = []
        free, nothing = assumed.free, [0] * len(self.columns.nodes)
        self.quotients = {
            resource: list(map(operator.floordiv, free.get(resource, nothing), itertools.repeat(n)))
            for resource, n in pod.amounts
        }
        """How many such pods each node has room for, going by each resource alone."""
        first, *others = self.quotients.values()
        for other in others:
            first = [a if a < b else b for a, b in zip(first, other, strict=True)]
        self.first_room = first
        self.room = list(first)
        self.on_nodes = 0
        self.nodes = Counter[int]()
        self.new_nodes = Counter[NewNode]()

    @classmethod
    def begin(cls, assumed: AssumedPods, pod: PodRequirements) -> Steps[Self]:
        feasible = yield from feasible_nodes(assumed.columns, pod)
        yield
        run = cls(assumed, pod, feasible)
        yield
        run.constraints = yield from spread_counts(assumed, pod, feasible, run.pool_capacity)
        run._note_open_ends()
        return run

    @property
    def placed(self) -> int:
        return self.on_nodes + self.new_nodes.total()

    def with_room(self) -> list[int]:
        """The nodes that only spread could keep the next pod off."""
        room = self.room
        return [node for node in self.feasible.usable if room[node] > 0]

    def violated_spread(self, node: int | NewNode) -> SpreadCounts | None:
        for constraint in self.constraints:
            domain = constraint.domains[node] if isinstance(node, int) else constraint.of_new(node)
            if domain is not None and constraint.counts[domain] > constraint.ceiling:
                return constraint
        return None

    def place(self, count: int, naming_nodes: bool) -> Steps[None]:
        if self.constraints:
            first = min(count, MOST_SPREAD_PODS)
            yield from self._spread(first)
            if self.placed < first:
                return
        if count > self.placed:
            self._fill(count - self.placed, naming_nodes)

    def _spread(self, count: int) -> Steps[None]:
        picker = NodePicker(self.constraints, self.room, self.with_room())
        offered = self.pool_capacity.usable()
        for number in range(count):
            if number % _PODS_AT_ONCE == 0:
                yield
            if (node := picker.pick()) is not None:
                self.on_nodes += 1
                self.nodes[node] += 1
                for constraint in self.constraints:
                    constraint.add(constraint.domains[node])
                continue
            allowed = (new for new in offered if self.violated_spread(new) is None)
            if (new := min(allowed, key=self._domain_counts, default=None)) is None:
                return
            self._take_new(new, 1)
            for constraint in self.constraints:
                constraint.add(constraint.of_new(new))
            if not self.pool_capacity.room[new.pool]:
                offered = self.pool_capacity.usable()
                self._note_open_ends()
            if len(offered) > _PODS_AT_ONCE // 8:
                yield

    def _domain_counts(self, node: NewNode) -> list[int]:
        return [each.counts.get(each.of_new(node) or "", 0) for each in self.constraints]

    def _note_open_ends(self) -> None:
        usable = self.pool_capacity.usable()
        for constraint in self.constraints:
            constraint.open_ended = any(constraint.of_new(node) is None for node in usable)

    def _take_new(self, node: NewNode, pods: int) -> None:
        self.new_nodes[node] += pods
        self.pool_capacity.room[node.pool] -= pods

    def _fill(self, count: int, naming_nodes: bool) -> None:
        """Places pods without spread, when how many fit does not depend on where they go."""
        room, with_room = self.room, self.with_room()
        fitting = min(count, sum(map(room.__getitem__, with_room)))
        self.on_nodes += fitting
        if fitting < count:
            for node in with_room:
                self.nodes[node] += room[node]
                room[node] = 0
        elif naming_nodes:
            self._fill_least_allocated(fitting, with_room)
        left = count - fitting
        for new in self.pool_capacity.usable():
            if pods := min(left, self.pool_capacity.room[new.pool]):
                self._take_new(new, pods)
                left -= pods

    def _fill_least_allocated(self, count: int, with_room: list[int]) -> None:
        """Puts each pod on the node with the most room, as kube-scheduler does by default."""
        room, share = self.room, 1 + count // 1000
        heap = [(-room[node], node) for node in heapq.nlargest(count, with_room, room.__getitem__)]
        heapq.heapify(heap)
        while count:
            node = heap[0][1]
            pods = min(share, count, room[node])
            self.nodes[node] += pods
            room[node] -= pods
            count -= pods
            heapq.heapreplace(heap, (-room[node], node))
