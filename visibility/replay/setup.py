"""Builds the cluster that a trace is replayed on, from manifests."""

from collections.abc import Callable, Iterable

import yaml
from msgspec.structs import replace

from visibility.cache.cache import Cache
from visibility.errors import VisibilityError
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.kueue.catalog import Flavor
from visibility.model.kueue.manifests import (
    QueueObject,
    is_queue_object,
    kind_of,
    read_queue_object,
)
from visibility.model.kueue.queues import ClusterQueue, LocalQueue
from visibility.model.settings import Settings, of_kueue, parse_settings
from visibility.workload.obstacles import cluster_queue_inactivity

_DEFAULT_NAMESPACE = "default"

Warn = Callable[[str], None]


def build(name: str, documents: Iterable[tuple[str, Document]], warn: Warn) -> Cache:
    """Takes each object with the name of its file. What a trace cannot exercise is left out."""
    cache, left_out = Cache(), set[str]()
    for source, document in documents:
        try:
            if is_queue_object(document):
                _add(cache, read_queue_object(document, _DEFAULT_NAMESPACE), warn)
            elif (text := _settings_in(document)) is not None:
                cache.configure(_simulated(parse_settings(text)[0]))
            elif document["kind"] != kinds.NAMESPACE.name:
                left_out.add(document["kind"])
        except ValueError as error:
            raise VisibilityError(f"{source}: {error}") from None
    if not cache.store.cluster_queues:
        raise VisibilityError(f"{name}: there is no ClusterQueue in it")
    if left_out:
        warn(f"left out, since they have no effect on a trace: {', '.join(sorted(left_out))}")
    _complete(name, cache, warn)
    return cache


def _add(cache: Cache, record: QueueObject, warn: Warn) -> None:
    kind = kind_of(record)
    table = cache.store.kinds[kind].table
    if record.key in table:
        raise ValueError(f"{kind.name} {record.name} is given twice")
    if isinstance(record, Flavor):
        if record.topology:
            warn(f"the topology of flavor {record.name} is ignored: there are no nodes")
        # The jobs of a trace have no tolerations, and are meant to use every flavor.
        record = replace(record, topology="", taints=())
    if isinstance(record, ClusterQueue):
        if record.policy.checks:
            warn(f"the admission checks of ClusterQueue {record.name} are taken to pass at once")
        for feature in record.unsupported:
            warn(f"without effect in ClusterQueue {record.name}: {feature}")
        record = replace(record, policy=replace(record.policy, checks=(), namespaces=()))
    table.put(record)


def _settings_in(document: Document) -> str | None:
    if document["kind"] == "Configuration":
        return yaml.safe_dump(document)
    data = document.get("data") if document["kind"] == kinds.CONFIG_MAP.name else None
    found = (
        (data.get(key) for key in (names.SETTINGS_KEY, of_kueue.KEY))
        if isinstance(data, dict)
        else ()
    )
    return next(map(str, filter(None, found)), None)


def _simulated(settings: Settings) -> Settings:
    """There are no nodes, and no pod ever becomes ready."""
    default = Settings()
    return replace(
        settings, placement=default.placement, wait_for_pods_ready=default.wait_for_pods_ready
    )


def _complete(name: str, cache: Cache, warn: Warn) -> None:
    """Adds the flavors and LocalQueues that are often kept in other files."""
    store = cache.store
    for local in store.local_queues.values():
        if not store.cluster_queues.named(local.cluster_queue):
            raise VisibilityError(
                f"{name}: LocalQueue {local.name} needs ClusterQueue {local.cluster_queue}, "
                "which is not in it"
            )
    has_local_queues = bool(store.local_queues)
    for queue in store.cluster_queues.values():
        for flavor in queue.policy.flavors:
            if not store.flavors.named(flavor):
                store.flavors.put(Flavor(name=flavor))
        if not has_local_queues:
            store.local_queues.put(
                LocalQueue(namespace=_DEFAULT_NAMESPACE, name=queue.name, cluster_queue=queue.name)
            )
        if inactive := cluster_queue_inactivity(cache.snapshot, queue):
            warn(f"ClusterQueue {queue.name} admits nothing: {inactive.message}")
