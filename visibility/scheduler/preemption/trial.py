"""Tries out evictions on scratch quota, and on the nodes where that is asked for."""

from collections.abc import Callable, Iterable
from typing import Protocol

from visibility.cache.quota.holders import Holder
from visibility.cache.quota.tree import QuotaNode, QuotaTree, ScratchQuota
from visibility.model.kueue.workload import FlavorResource, Usage
from visibility.scheduler.verdict import Victim


class Nodes(Protocol):
    """Whether the preemptor's pods would fit, as holders are taken off the nodes and put back."""

    @property
    def is_spent(self) -> bool:
        """Whether it has done as much work as one search may."""

    def charge(self, holder: Holder, sign: int) -> None: ...

    def fits(self) -> bool: ...


NodesFactory = Callable[[], Nodes] | None
"""Given where evictions must make room on the nodes too. All of the request is then contested."""


def contested(node: QuotaNode, request: Usage, nodes: NodesFactory) -> list[FlavorResource]:
    return [fr for fr, amount in request.items() if nodes or amount > node.free(fr)]


class Trial:
    def __init__(self, tree: QuotaTree, nodes: NodesFactory) -> None:
        self._queues = tree.queues
        self._nodes = nodes() if nodes else None
        self.scratch = ScratchQuota()

    def charge(self, holder: Holder, sign: int) -> None:
        self.scratch[self._queues[holder.cluster_queue]].charge(holder.usage, sign)

    def fewest(self, candidates: Iterable[Victim], fits: Callable[[], bool]) -> tuple[Victim, ...]:
        """The first candidates that make the request fit, less any that can stay.

        Each is discharged before the next is asked for.
        """
        nodes = self._nodes

        def move(victim: Victim, sign: int) -> None:
            self.charge(victim.holder, sign)
            if nodes:
                nodes.charge(victim.holder, sign)

        def has_room() -> bool:
            return fits() and (nodes is None or nodes.fits())

        chosen: list[Victim] = []
        for victim in candidates:
            chosen.append(victim)
            move(victim, -1)
            if has_room():
                break
            if nodes and nodes.is_spent:
                return ()
        else:
            return ()
        needed: list[Victim] = []
        for victim in reversed(chosen):
            move(victim, 1)
            if not has_room():
                move(victim, -1)
                needed.append(victim)
        return tuple(reversed(needed))
