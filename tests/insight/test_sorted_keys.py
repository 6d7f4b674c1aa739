import gc
import random

from visibility.insight.positions.sorted_keys import SortedKeys


def test_agrees_with_a_sorted_list_while_it_grows_and_empties():
    chance, keys, model = random.Random(0), SortedKeys(), []
    for step in range(4000):
        if chance.random() < (0.8 if step < 1000 else 0.1):
            model.append(f"{chance.random()}")
            keys.add(model[-1])
        elif model:
            keys.remove(model.pop(chance.randrange(len(model))))
        assert bool(keys) == bool(model)
        if step % 50 == 0:
            for probe in ("", f"{chance.random()}", *model[:2]):
                assert list(keys.after(probe)) == sorted(key for key in model if key > probe)


def test_the_collector_has_few_references_to_follow():
    keys = SortedKeys()
    for number in range(1000):
        keys.add(("ns", f"{number}", "name"))
    gc.collect()
    gc.collect()
    (chunks,) = (part for part in gc.get_referents(keys) if isinstance(part, list))
    assert len(chunks) < 40
    assert not any(map(gc.is_tracked, chunks))
