import itertools
import random

import pytest

from tests.cache.random_events import random_event
from tests.support.world import World
from visibility.cache.queues import columns

SHARING = "admissionFairSharing: {usageHalfLifeTime: 1h, usageSamplingInterval: 1m}"


@pytest.mark.parametrize("longest_walk", [0, 100], ids=["as a long one", "as a short one"])
@pytest.mark.parametrize("seed", range(3))
def test_an_page_columns_equals_a_walk_even_when_it_is_read_after_the_next_change(
    seed, longest_walk, monkeypatch
):
    monkeypatch.setattr(columns, "_LONGEST_WALK", longest_walk)
    monkeypatch.setattr("visibility.cache.queues.order._FOUND_AT_ONCE", longest_walk)
    rng, world, longest = random.Random(seed), World(settings=SHARING * (seed % 3 > 0)), 0
    order = world.cache.order
    for _ in range(500):
        taken = []
        for queue in order.queues.values():
            window = offset, limit = rng.choice([0, 0, 1, 3, 10**18]), rng.randrange(40)
            walked = list(itertools.islice(queue.walk(offset), limit))
            taken.append((columns.of_cluster_queue(order, queue, *window), walked))
            for line in queue.lq_orders:
                walked = list(itertools.islice(queue.walk_local_queue(line, offset), limit))
                taken.append((columns.of_local_queue(order, queue, line, *window), walked))
        random_event(rng, world)
        for page_columns, walked in taken:
            assert list(page_columns.placed) == walked
            longest = max(longest, len(walked))
    assert longest > 10
