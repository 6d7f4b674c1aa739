"""Observe mode against what a running Kueue answered for the same objects."""

import gzip
import random
from pathlib import Path
from types import SimpleNamespace

import msgspec
import orjson
import pytest

from apiservice import StatusError
from tests.support.world import table_of
from visibility.api.lists.listing import Listing
from visibility.cache.cache import Cache
from visibility.insight.reader import CacheReader
from visibility.model import names
from visibility.model.names import Mode

FIXTURE = Path(__file__).parents[1] / "fixtures" / "kueue-order"


def load(name):
    return orjson.loads(gzip.decompress((FIXTURE / f"{name}.json.gz").read_bytes()))


def cache_of(version, mode=Mode.OBSERVE):
    cache, documents = Cache(mode), load(f"objects-{version}")
    random.Random(version).shuffle(documents)
    for document in documents:
        parse, table = table_of(cache, document["kind"])
        table.put(parse(document))
    return cache


def answer(cache, queue):
    """The items for a queue's path, or None for a 404."""
    parts = queue.split("/")
    request = SimpleNamespace(namespace=parts[1] if len(parts) > 2 else "", name=parts[-1])
    try:
        listing = Listing(CacheReader(cache), request, names.GROUP)
    except StatusError:
        return None
    return [
        orjson.loads(workload.listing + b"}")
        | {"positionInClusterQueue": whole, "positionInLocalQueue": local}
        for workload, whole, local in listing.page_columns(0, listing.total).placed
    ]


@pytest.fixture(scope="module")
def answers():
    return load("answers")


@pytest.fixture(scope="module")
def snapshots():
    return {version: cache_of(version) for version in ("v1beta2", "v1beta1")}


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
def test_every_queue_is_listed_as_kueue_listed_it(snapshots, answers, version):
    cache = snapshots[version]
    for queue, items in answers.items():
        assert answer(cache, queue) == items, queue
    assert sum(len(order) for order in cache.order.queues.values()) >= 1000
    assert not any(map(cache.order_doubts, cache.order.queues))


def test_the_stamps_in_the_fixture_would_change_the_order(answers):
    queue = "clusterqueues/best"
    assert answer(cache_of("v1beta2", Mode.ADMIT), queue) != answers[queue]


def test_both_versions_give_the_same_records(snapshots):
    def records(cache):
        return (
            {w.key: msgspec.structs.asdict(w) for w in cache.store.workloads.values()},
            {queue.name: queue.policy for queue in cache.store.cluster_queues.values()},
            {cohort.name: cohort.parent for cohort in cache.store.cohorts.values()},
        )

    assert records(snapshots["v1beta1"]) == records(snapshots["v1beta2"])
