from tests.support import objects
from tests.support.world import World
from visibility.cache.queues.admission_fair_sharing import decayed, entry_penalty, weighted_usage
from visibility.model.kueue.workload import FlavorResource
from visibility.model.quantity import NANO

SETTINGS = """
admissionFairSharing:
  {usageHalfLifeTime: 10m, usageSamplingInterval: 20m, resourceWeights: {gpu: 10}}
"""


def queue_with(consumed, **spec):
    world = World(objects.local_queue(**spec), settings=SETTINGS)
    world.set_consumed("lq", consumed)
    return world.store.local_queues["ns", "lq"], world.store.settings.admission_fair_sharing


def test_after_one_half_life_consumption_is_halfway_to_current_usage():
    queue, sharing = queue_with({"cpu": "8", "gpu": "2"})
    usage = {FlavorResource("a", "cpu"): 1000, FlavorResource("b", "cpu"): 1000}
    assert decayed(queue, usage, 600, sharing) == {"cpu": 5 * NANO, "gpu": NANO}


def test_entering_costs_one_sampling_interval():
    _, sharing = queue_with({})
    assert entry_penalty({FlavorResource("a", "gpu"): 4}, sharing) == {"gpu": 3 * NANO}


def test_usage_is_weighted_by_resource_and_divided_by_the_queues_weight():
    queue, sharing = queue_with({"cpu": "8", "gpu": "2"}, fairSharing={"weight": "500m"})
    assert weighted_usage(queue, {"cpu": NANO}, sharing) == 58
