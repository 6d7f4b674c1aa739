"""The reads that are measured. Each gives a path, and a check for the answer."""

from tests.bench import noop
from tests.bench.feed import LOCAL_QUEUES, namespace_of, priority_of, workload_name
from tests.bench.subject import PENDING
from tests.support.product import KUEUE_API, OUR_API

NAMES = 20
FIRST_PAGE = "`limit=10`"
LONG_PAGE = "`limit=1000`"
POSITION = "one QueuePosition"


def cluster_queue_page(limit, offset_of):
    def read(size, rng):
        offset = offset_of(size - limit, rng)
        path = f"{KUEUE_API}/{PENDING}?limit={limit}&offset={offset}"
        return path, lambda page: _check_page(page, "positionInClusterQueue", offset, limit)

    return read


def local_queue_page(size, rng):
    namespace = namespace_of(rng.randrange(LOCAL_QUEUES))
    # Half its share, since deletions do not fall evenly on the LocalQueues.
    offset = rng.randrange(size // LOCAL_QUEUES // 2)

    def check(page):
        _check_page(page, "positionInLocalQueue", offset, 10)
        assert {item["metadata"]["namespace"] for item in page["items"]} == {namespace}

    queue = f"{KUEUE_API}/namespaces/{namespace}/localqueues/lq"
    return f"{queue}/pendingworkloads?limit=10&offset={offset}", check


def queue_position(size, rng):
    # As many names at every size, since each new name costs a SubjectAccessReview.
    index = rng.randrange(NAMES) * size // NAMES // 7 * 7

    def check(answer):
        assert answer["pendingInClusterQueue"] in (size, size + 1)
        assert (answer["phase"], answer["priority"]) == ("Waiting", priority_of(index))
        assert answer["positionInLocalQueue"] <= answer["positionInClusterQueue"] <= size
        estimate = answer["estimate"]
        if estimate["basis"] != "Computing":
            assert estimate["p50StartTime"] <= estimate["p90StartTime"]

    collection = f"{OUR_API}/namespaces/{namespace_of(index)}/queuepositions"
    return f"{collection}/{workload_name(index)}", check


def nothing(size, rng):
    def check(answer):
        assert answer == {"items": []}

    return f"{noop.PATH}?limit=10", check


def _check_page(page, field, offset, limit):
    items = page["items"]
    assert [item[field] for item in items] == list(range(offset, offset + limit))
    order = [(-item["priority"], int(item["metadata"]["name"].split("-")[2])) for item in items]
    assert order == sorted(set(order))


READS = {
    FIRST_PAGE: cluster_queue_page(10, lambda last, rng: 0),
    "`limit=10`, any offset": cluster_queue_page(10, lambda last, rng: rng.randrange(last)),
    "`limit=10` of a LocalQueue, any offset": local_queue_page,
    LONG_PAGE: cluster_queue_page(1000, lambda last, rng: 0),
    # Last, since it sets off a simulation that outlives it.
    POSITION: queue_position,
}
