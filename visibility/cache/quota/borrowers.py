"""Who borrows in each cohort, so that a search for victims visits no queue that has none."""

import bisect
from collections.abc import Iterable, Iterator

from visibility.cache.quota.holders import EvictionOrder, HolderKey
from visibility.cache.quota.reservations import Reservations
from visibility.cache.quota.tree import QuotaNode, QuotaTree
from visibility.model.kueue.workload import FlavorResource

# By name and not by node, so that a copy of the tree can use the same entries.
_Entry = tuple[EvictionOrder, bool, str]


class Borrowers:
    """The children of each cohort that borrow, ordered by the first holder that could be evicted.

    A holder counts only if every node on the way down to it borrows.
    """

    def __init__(self, tree: QuotaTree, reservations: Reservations) -> None:
        self._tree = tree
        self._reservations = reservations
        self._children: dict[tuple[str, HolderKey], list[_Entry]] = {}
        self._listed: dict[tuple[bool, str, HolderKey], tuple[str, _Entry]] = {}

    def copy_from(self, original: "Borrowers") -> None:
        self._children = {key: entries.copy() for key, entries in original._children.items()}
        self._listed = original._listed.copy()

    def children(
        self, cohort: QuotaNode, key: HolderKey
    ) -> Iterator[tuple[EvictionOrder, QuotaNode]]:
        """Valid only until the next change."""
        for first, is_queue, name in self._children.get((cohort.name, key), ()):
            yield first, (self._tree.queues if is_queue else self._tree.cohorts)[name]

    def any_below(self, cohort: QuotaNode, frs: Iterable[FlavorResource], priority: float) -> bool:
        """Whether a borrower in this cohort or one above it has a holder of a lower priority."""
        return any(
            entries[0][0][0] < priority
            for fr in frs
            for each in (cohort, *cohort.ancestors())
            for evicted in (False, True)
            if (entries := self._children.get((each.name, (fr, evicted))))
        )

    def update(self, node: QuotaNode, frs: Iterable[FlavorResource] | None = None) -> None:
        """Follows a change of a node's holders, or without `frs`, of its quota or its parent."""
        for each in (node, *node.ancestors()):
            for fr in each.usage if frs is None else frs:
                borrows = each.parent is not None and each.borrowed(fr) > 0
                for key in ((fr, False), (fr, True)):
                    self._list(each, key, self._first(each, key) if borrows else None)

    def _first(self, node: QuotaNode, key: HolderKey) -> EvictionOrder | None:
        if node.is_queue:
            holders = self._reservations.preemptible(node.name).using.get(key)
            return holders[0].eviction_order if holders else None
        entries = self._children.get((node.name, key))
        return entries[0][0] if entries else None

    def _list(self, node: QuotaNode, key: HolderKey, first: EvictionOrder | None) -> None:
        if old := self._listed.pop((node.is_queue, node.name, key), None):
            entries = self._children[old[0], key]
            del entries[bisect.bisect_left(entries, old[1])]
            if not entries:
                del self._children[old[0], key]
        if first and node.parent:
            entry = (first, node.is_queue, node.name)
            self._listed[node.is_queue, node.name, key] = (node.parent.name, entry)
            bisect.insort(self._children.setdefault((node.parent.name, key), []), entry)
