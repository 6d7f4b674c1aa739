"""The reads that are measured. Each checks its answer."""

from tests.bench.feed import LOCAL_QUEUES, namespace_of, priority_of
from tests.support.product import KUEUE_API, OUR_API

LIMIT = 10
NAMES = 20


def cluster_queue_page(offset_of):
    def read(api, size, rng):
        path = f"{KUEUE_API}/clusterqueues/bench/pendingworkloads"
        offset = offset_of(size - LIMIT, rng)
        _check_page(api.items(path, limit=LIMIT, offset=offset), "positionInClusterQueue", offset)

    return read


def local_queue_page(api, size, rng):
    namespace = namespace_of(rng.randrange(LOCAL_QUEUES))
    # Half its share, since deletions do not fall evenly on the LocalQueues.
    offset = rng.randrange(size // LOCAL_QUEUES // 2)
    path = f"{KUEUE_API}/namespaces/{namespace}/localqueues/lq/pendingworkloads"
    items = api.items(path, limit=LIMIT, offset=offset)
    _check_page(items, "positionInLocalQueue", offset)
    assert {item["metadata"]["namespace"] for item in items} == {namespace}


def queue_position(api, size, rng):
    # As many names at every size, since each new name costs a SubjectAccessReview.
    index = rng.randrange(NAMES) * size // NAMES // 7 * 7
    answer = api.get(f"{OUR_API}/namespaces/{namespace_of(index)}/queuepositions/w{index}")
    assert answer["pendingInClusterQueue"] in (size, size + 1)
    assert (answer["phase"], answer["priority"]) == ("Waiting", priority_of(index))
    assert answer["positionInLocalQueue"] <= answer["positionInClusterQueue"] <= size


def _check_page(items, field, offset):
    assert [item[field] for item in items] == list(range(offset, offset + LIMIT))
    order = [(-item["priority"], int(item["metadata"]["name"][1:])) for item in items]
    assert order == sorted(set(order))


READS = {
    "ClusterQueue, limit=10, first page": cluster_queue_page(lambda last, rng: 0),
    "ClusterQueue, limit=10, any offset": cluster_queue_page(lambda last, rng: rng.randrange(last)),
    "ClusterQueue, limit=10, last page": cluster_queue_page(lambda last, rng: last),
    "LocalQueue, limit=10, any offset": local_queue_page,
    "one QueuePosition": queue_position,
}
