"""A sorted set of weighted ranks that counts and weighs any prefix in O(log n).

It is a B-tree with totals in its branches, which sortedcontainers has no way to keep. Its entries
are in tuples, which a full garbage collection skips. In lists, it would visit every one.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

from visibility.cache.queues.ranking import Rank

_WIDEST = 32


@dataclass(slots=True, eq=False)
class _Node:
    """A leaf or a branch. A branch's entry i sums up child i, and ranks[i] is its lower bound."""

    ranks: tuple[Rank, ...]
    weights: tuple[int, ...]
    counts: tuple[int, ...] = ()
    children: tuple["_Node", ...] = ()

    @staticmethod
    def above(children: list["_Node"]) -> "_Node":
        ranks = tuple(child.ranks[0] for child in children)
        weights = tuple(sum(child.weights) for child in children)
        counts = tuple(sum(child.counts) or len(child.ranks) for child in children)
        return _Node(ranks, weights, counts, tuple(children))

    def part(self, start: int, stop: int) -> "_Node":
        cut = slice(start, stop)
        return _Node(self.ranks[cut], self.weights[cut], self.counts[cut], self.children[cut])

    def parts(self, width: int) -> list["_Node"]:
        return [self.part(start, start + width) for start in range(0, len(self.ranks), width)]

    def splice(self, start: int, stop: int, other: "_Node") -> None:
        self.ranks = self.ranks[:start] + other.ranks + self.ranks[stop:]
        self.weights = self.weights[:start] + other.weights + self.weights[stop:]
        self.counts = self.counts[:start] + other.counts + self.counts[stop:]
        self.children = self.children[:start] + other.children + self.children[stop:]

    def rebalance(self, index: int) -> None:
        """Splits a child that is too wide, or joins a narrow one to its neighbour."""
        start = stop = index
        if len(self.children[index].ranks) < _WIDEST // 4 and len(self.children) > 1:
            start = max(0, index - 1)
            stop = start + 1
            left, right = self.children[start : stop + 1]
            if right.children:
                right.ranks = (self.ranks[stop], *right.ranks[1:])
            left.splice(len(left.ranks), len(left.ranks), right)
        elif len(self.children[index].ranks) <= _WIDEST:
            return
        whole, bound = self.children[start], self.ranks[start]
        width = len(whole.ranks)
        pieces = whole.parts((width + 1) // 2) if width > _WIDEST else [whole]
        self.splice(start, stop + 1, _Node.above(pieces))
        self.ranks = (*self.ranks[:start], bound, *self.ranks[start + 1 :])

    def leaves(self, offset: int) -> Iterator[tuple[Rank, ...]]:
        if not self.children:
            yield self.ranks[offset:]
            return
        ends = list(accumulate(self.counts))
        first = bisect_right(ends, offset)
        offset -= ends[first - 1] if first else 0
        for index in range(first, len(ends)):
            yield from self.children[index].leaves(offset)
            offset = 0

    def entries(self) -> Iterable[tuple[Rank, int]]:
        if self.children:
            return chain.from_iterable(child.entries() for child in self.children)
        return zip(self.ranks, self.weights, strict=True)


class RankTree:
    __slots__ = ("_root", "_size", "weight")

    def __init__(self, entries: Sequence[tuple[Rank, int]] = ()) -> None:
        """Builds the tree from ranks with their weights, which must be in order."""
        node = _Node(tuple(rank for rank, _ in entries), tuple(weight for _, weight in entries))
        self._size, self.weight = len(entries), sum(node.weights)
        while (width := len(node.ranks)) > _WIDEST:
            # Pieces of one size, so that none starts out narrow.
            pieces = -(-width // _WIDEST)
            cuts = [width * piece // pieces for piece in range(pieces + 1)]
            node = _Node.above(list(map(node.part, cuts, cuts[1:])))
        self._root = node

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, offset: int) -> Rank:
        return next(self.islice(offset))

    def entries(self) -> Iterable[tuple[Rank, int]]:
        return self._root.entries()

    def islice(self, offset: int) -> Iterator[Rank]:
        return chain.from_iterable(self._root.leaves(offset))

    def bisect_left(self, rank: Rank) -> int:
        node, count = self._root, 0
        while node.children:
            index = bisect_right(node.ranks, rank, 1) - 1
            count += sum(node.counts[:index])
            node = node.children[index]
        return count + bisect_left(node.ranks, rank)

    def bisect_right(self, rank: Rank) -> int:
        return self.bisect_left(rank + b"\0")

    def before(self, rank: Rank) -> tuple[int, int]:
        """How many ranks are lower, and their weight."""
        node, count, weight = self._root, 0, 0
        while node.children:
            index = bisect_right(node.ranks, rank, 1) - 1
            count += sum(node.counts[:index])
            weight = sum(node.weights[:index], weight)
            node = node.children[index]
        index = bisect_left(node.ranks, rank)
        return count + index, sum(node.weights[:index], weight)

    def add(self, rank: Rank, weight: int) -> None:
        path, leaf, index = self._find(rank)
        leaf.splice(index, index, _Node((rank,), (weight,)))
        self._account(path, 1, weight)

    def remove(self, rank: Rank) -> None:
        path, leaf, index = self._find(rank)
        if leaf.ranks[index : index + 1] != (rank,):
            raise KeyError(rank)
        weight = leaf.weights[index]
        leaf.splice(index, index + 1, _Node((), ()))
        self._account(path, -1, -weight)

    def reweigh(self, rank: Rank, weight: int) -> bool:
        """Sets a rank's weight, and returns whether that was a change."""
        path, leaf, index = self._find(rank)
        if change := weight - leaf.weights[index]:
            leaf.weights = _plus(leaf.weights, index, change)
            self._account(path, 0, change)
        return bool(change)

    def _find(self, rank: Rank) -> tuple[list[tuple[_Node, int]], _Node, int]:
        node, path = self._root, []
        while node.children:
            index = bisect_right(node.ranks, rank, 1) - 1
            path.append((node, index))
            node = node.children[index]
        return path, node, bisect_left(node.ranks, rank)

    def _account(self, path: list[tuple[_Node, int]], count: int, weight: int) -> None:
        self._size += count
        self.weight += weight
        for node, index in reversed(path):
            node.counts = _plus(node.counts, index, count)
            node.weights = _plus(node.weights, index, weight)
            if not _WIDEST // 4 <= len(node.children[index].ranks) <= _WIDEST:
                node.rebalance(index)
        if len(self._root.ranks) > _WIDEST:
            self._root = _Node.above(self._root.parts(_WIDEST // 2 + 1))
        elif len(self._root.children) == 1:
            self._root = self._root.children[0]


def _plus(totals: tuple[int, ...], index: int, change: int) -> tuple[int, ...]:
    changed = list(totals)
    changed[index] += change
    return tuple(changed)
