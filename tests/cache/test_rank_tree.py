import bisect
import random

import pytest

from visibility.cache.queues.rank_tree import RankTree


def check(tree, model, chance):
    ranks = sorted(model)
    assert list(tree.entries()) == [(rank, model[rank]) for rank in ranks]
    assert (len(tree), tree.weight) == (len(ranks), sum(model.values()))
    for probe in [chance.randbytes(3), *chance.sample(ranks, min(5, len(ranks)))]:
        below = bisect.bisect_left(ranks, probe)
        assert tree.before(probe) == (below, sum(model[rank] for rank in ranks[:below]))
        assert tree.bisect_left(probe) == below
        assert tree.bisect_right(probe) == bisect.bisect_right(ranks, probe)
        assert list(tree.islice(below)) == ranks[below:]


@pytest.mark.parametrize("initial", [0, 33, 1025])
@pytest.mark.parametrize("leaving", ["first", "last", "any"])
def test_agrees_with_a_sorted_list_while_it_grows_and_empties(initial, leaving):
    chance = random.Random(initial)
    model = {chance.randbytes(4): chance.randrange(100) for _ in range(initial)}
    tree, ranks = RankTree(sorted(model.items())), sorted(model)
    for step in range(8000):
        if chance.random() < (0.8 if step < 2000 else 0.1):
            rank = chance.randbytes(5)
            model[rank] = chance.randrange(100)
            bisect.insort(ranks, rank)
            tree.add(rank, model[rank])
        elif ranks:
            rank = ranks.pop({"first": 0, "last": -1, "any": chance.randrange(len(ranks))}[leaving])
            del model[rank]
            tree.remove(rank)
        if ranks and step % 7 == 0:
            rank = chance.choice(ranks)
            model[rank] += 1
            assert tree.reweigh(rank, model[rank])
        if step % 400 == 0:
            check(tree, model, chance)
    assert len(tree) < 10


def test_a_missing_rank_is_not_removed_in_place_of_its_neighbour():
    tree = RankTree([(b"a", 1), (b"c", 2)])
    with pytest.raises(KeyError):
        tree.remove(b"b")
    assert list(tree.islice(0)) == [b"a", b"c"]
