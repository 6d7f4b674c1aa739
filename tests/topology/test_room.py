"""Over random Jobs, preemptions and restarts, no node is assigned beyond its room."""

import random
from collections import Counter

import pytest

from tests.support import objects, on_nodes
from tests.support.depth import share
from tests.support.racks import hosts, job, racks
from tests.support.recordings import FAIR_SHARING
from tests.support.world import name_of, verdict_on
from visibility.model.core.nodes import HOSTNAME

DEPTHS = {"block": 1, "rack": 2, HOSTNAME: 3}


@pytest.mark.parametrize("seed", share(range(60), one_in=5))
def test_no_node_is_assigned_beyond_its_room(seed):
    rng = random.Random(seed)
    sizes = {f"{b}{r}{n}": rng.randint(1, 5) for b in "ab" for r in "12" for n in "xy"}
    others = {name: 1 for name in sizes if rng.random() < 0.3}
    preemption = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    sharing = {"cpu": 12, "cohortName": "all", "preemption": preemption}
    world = racks(
        sizes,
        objects.cluster_queue("other", flavor="racked", **sharing),
        objects.cluster_queue("apart", 99, flavor="racked"),
        *(objects.local_queue(name, name) for name in ("other", "apart")),
        *(objects.priority_class(f"p{n}", n) for n in range(3)),
        *(on_nodes.pod(f"daemon-{name}", name) for name in others),
        settings=FAIR_SHARING if seed % 2 else "",
        **sharing,
    )
    asked, most = {}, 0
    for number in range(40):
        if (running := world.admitted()) and rng.random() < 0.3:
            world.finish(rng.choice(running))
        asked[name := f"job{number}"] = random_request(rng)
        where = {"queue": rng.choice(["lq", "other", "apart"]), "priority": f"p{rng.randrange(3)}"}
        world.submit(job(name, **asked[name], **where))
        taken = Counter(others)
        for name in world.admitted():
            check_constraints(hosts(world, name), **asked[name])
            taken.update({host: n * asked[name]["cpu"] for host, n in hosts(world, name).items()})
        assert taken <= Counter(sizes)
        most = max(most, taken.total())
        if rng.random() < 0.1:
            world.restart()
            world.settle()
    assert most > 0.7 * sum(sizes.values())
    fresh = world.fresh_cache()
    for waiting in (w for w in fresh.store.workloads.values() if w.admissible):
        queue = fresh.store.cluster_queue_of(waiting.local_queue)
        assert not verdict_on(fresh.snapshot, queue, waiting).viable, name_of(waiting)


def random_request(rng):
    request = {"pods": rng.choice([1, 2, 2, 4, 6]), "cpu": rng.choice([1, 1, 2])}
    level = rng.choice(list(DEPTHS))
    request |= rng.choice([{}, {"required": level}, {"preferred": level}])
    if request["pods"] > 1 and rng.random() < 0.3:
        request["slices"] = (
            rng.choice([each for each in DEPTHS if DEPTHS[each] >= DEPTHS[level]]),
            2,
        )
    return request


def check_constraints(given, pods, cpu, required=None, preferred=None, slices=()):
    def by_domain(level):
        totals = Counter()
        for host, count in given.items():
            totals[host[: DEPTHS[level]]] += count
        return totals

    assert sum(given.values()) == pods
    assert not required or len(by_domain(required)) == 1
    assert not slices or all(count % slices[1] == 0 for count in by_domain(slices[0]).values())
