"""The stored objects of every kind that is watched, and the settings."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from visibility.cache.index import Index
from visibility.cache.jobs import Jobs
from visibility.cache.table import R, Table, either
from visibility.jobframework.registry import DEFAULT_ADAPTER, Registry, registry_for
from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.kueue import catalog, v1beta1
from visibility.model.kueue.limits import Limit, parse_limit
from visibility.model.kueue.queues import (
    ClusterQueue,
    parse_cluster_queue,
    parse_cohort,
    parse_local_queue,
)
from visibility.model.kueue.topology import parse_topology
from visibility.model.kueue.workload import Workload
from visibility.model.kueue.workload_codec import OUR_SUBMITTER, SubmitterSource, parse_workload
from visibility.model.meta import Key
from visibility.model.names import Mode
from visibility.model.settings import AdmissionFairSharing, Integrations, Settings, UnknownSettings
from visibility.model.settings.of_kueue import KueueSettings

# The part of a record that answers depend on. A status is written all the time and decides nothing.
_CLUSTER_QUEUE_SPEC = attrgetter("policy", "deleting", "problem")
_LOCAL_QUEUE_SPEC = attrgetter("cluster_queue", "stop", "weight", "consumed")
COHORT_SPEC = attrgetter("parent", "quotas", "weight", "problem")
_LIMIT_SPEC = attrgetter("generation", "max_running", "rule")


class Registered(NamedTuple):
    """How one kind is read, and where its records are kept."""

    parse: Callable[[Document], Any]
    table: Table[Any]
    is_configuration: bool
    admit_only: bool


class Store:
    """A table for each kind. A kind that is added here is watched, revised and copied.

    All but Workloads and jobs is configuration. Whatever is worked out from configuration notes
    `revision`, and is out of date once that has moved.
    """

    def __init__(self, mode: Mode = Mode.ADMIT, original: "Store | None" = None) -> None:
        """Makes an empty store, or in constant time a copy of the original's configuration."""
        self.mode = mode
        self.settings: Settings = original.settings if original else Settings()
        self.ignores_nodes: bool = original.ignores_nodes if original else False
        """Set in a simulation that decides on quota alone."""
        self.kueue: KueueSettings | None = None
        """In observe mode, the configuration of the Kueue beside us, if one was found."""
        self.mutable_job_resources = True
        """Whether the cluster's version lets a suspended Job's requests be changed by default."""
        self.revision = 0
        self.kinds: dict[kinds.Kind, Registered] = {}

        def add(
            kind: kinds.Kind,
            parse: Callable[[Document], R],
            spec: Callable[[R], object] | None = lambda record: record,
            admit_only: bool = False,
        ) -> Table[R]:
            """`spec` is what answers depend on; None for a kind that is not configuration."""

            def changed(old: R | None, new: R | None) -> None:
                if spec and not (old and new and spec(old) == spec(new)):
                    table.revision = self.revision = self.revision + 1

            table: Table[R] = original.kinds[kind].table.copy() if original and spec else Table()
            if spec:
                table.subscribe(changed)
            either_version = v1beta1.reading_either(kind, parse)
            self.kinds[kind] = Registered(either_version, table, spec is not None, admit_only)
            return table

        self.workloads = add(kinds.WORKLOAD, self._parse_workload, None)
        self.cluster_queues = add(kinds.CLUSTER_QUEUE, parse_cluster_queue, _CLUSTER_QUEUE_SPEC)
        self.local_queues = add(kinds.LOCAL_QUEUE, parse_local_queue, _LOCAL_QUEUE_SPEC)
        self.cohorts = add(kinds.COHORT, parse_cohort, COHORT_SPEC)
        self.flavors = add(kinds.RESOURCE_FLAVOR, catalog.parse_flavor)
        self.topologies = add(kinds.TOPOLOGY, parse_topology, attrgetter("levels"))
        self.admission_checks = add(kinds.ADMISSION_CHECK, catalog.parse_admission_check)
        self.namespaces = add(kinds.NAMESPACE, catalog.parse_namespace, attrgetter("labels"))
        self.limit_ranges = add(kinds.LIMIT_RANGE, catalog.parse_limit_range)
        self.runtime_classes = add(kinds.RUNTIME_CLASS, catalog.parse_runtime_class)
        self.priority_classes = add(kinds.PRIORITY_CLASS, catalog.parse_priority_class)
        self.workload_priority_classes = add(
            kinds.WORKLOAD_PRIORITY_CLASS, catalog.parse_priority_class
        )
        self.jobs = Jobs(add(kinds.JOB, DEFAULT_ADAPTER.parse, None, admit_only=True))
        self.namespaced_limits, self.cluster_limits = (
            add(kind, parse_limit, _LIMIT_SPEC, admit_only=True)
            for kind in (kinds.CONCURRENCY_LIMIT, kinds.CLUSTER_CONCURRENCY_LIMIT)
        )

        indexes = original._indexes if original else [Index[Any, Key]()] * 5
        self._indexes: list[Index[Any, Key]] = [index.copy() for index in indexes]
        (
            self.local_queues_of,
            self.limit_ranges_in,
            self.limits_in,
            self.flavors_of,
            self._by_backfill,
        ) = self._indexes
        _keep(self._by_backfill, "policy.backfill", self.cluster_queues)
        _keep(self.flavors_of, "topology", self.flavors)
        _keep(self.local_queues_of, "cluster_queue", self.local_queues)
        _keep(self.limit_ranges_in, "namespace", self.limit_ranges)
        _keep(self.limits_in, "namespace", self.namespaced_limits)
        _keep(self.limits_in, "namespace", self.cluster_limits)

    def _parse_workload(self, document: Document) -> Workload:
        if self.mode is Mode.ADMIT:
            return parse_workload(document)
        # Kueue knows nothing of our holds.
        workload = parse_workload(document, self.submitter_source)
        return replace(workload, held=False) if workload.held else workload

    @property
    def submitter_source(self) -> SubmitterSource:
        if self.mode is Mode.ADMIT:
            return OUR_SUBMITTER
        named = self.settings.submitter
        part = "labels" if named.label else "annotations"
        return SubmitterSource(part, key := named.label or named.annotation, bool(key))

    @property
    def settings_known(self) -> bool:
        """Whether any valid settings are known, be they the stored ones or the last good ones."""
        return not isinstance(self.settings, UnknownSettings)

    @property
    def registry(self) -> Registry:
        return registry_for(self.settings.integrations)

    @property
    def knows_frameworks(self) -> bool:
        """Whether it is known which kinds are queued. Beside Kueue, its configuration tells."""
        if self.mode is Mode.ADMIT:
            return self.settings_known
        return (
            bool(self.kueue and self.kueue.settings) or self.settings.integrations != Integrations()
        )

    @property
    def has_own_settings(self) -> bool:
        """Whether any setting differs from its default."""
        return self.settings != Settings()

    @property
    def admission_paused(self) -> bool:
        """Whether nothing is admitted for want of settings. In observe mode, Kueue has its own."""
        return not self.settings_known and self.mode is Mode.ADMIT

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        self.revision += 1

    def cluster_queue_of(self, local_queue: Key) -> ClusterQueue | None:
        queue = self.local_queues.find(local_queue)
        return self.cluster_queues.named(queue.cluster_queue) if queue else None

    def limit(self, key: Key) -> Limit | None:
        return (self.namespaced_limits if key[0] else self.cluster_limits).find(key)

    def admission_fair_sharing(self, queue: ClusterQueue | None) -> AdmissionFairSharing | None:
        return self.settings.admission_fair_sharing if queue and queue.policy.usage_based else None

    @property
    def has_backfill(self) -> bool:
        """Whether any ClusterQueue backfills. Kueue knows nothing of that."""
        return bool(self._by_backfill[True]) and self.mode is Mode.ADMIT

    def backfills(self, queue: ClusterQueue) -> bool:
        return queue.policy.backfill and self.mode is Mode.ADMIT

    @property
    def has_topologies(self) -> bool:
        """Whether any flavor names a Topology."""
        return any(self.flavors_of)

    @property
    def needs_nodes(self) -> bool:
        return self.settings.placement.enabled or self.has_topologies

    def topology_flavors(self, names: Iterable[str]) -> list[catalog.Flavor]:
        """Those of these flavors that name a Topology."""
        flavors = map(self.flavors.named, names) if self.has_topologies else ()
        return [flavor for flavor in flavors if flavor and flavor.topology]

    def places_every_pod(self, queue: ClusterQueue) -> bool:
        """Whether it admits only what fits on the nodes, in flavors without a Topology too."""
        is_on = self.settings.placement.enabled and self.mode is Mode.ADMIT
        return queue.policy.requires_placement and is_on

    def requires_placement(self, queue: ClusterQueue) -> bool:
        """Whether its verdicts may depend on the nodes."""
        return not self.ignores_nodes and (
            self.places_every_pod(queue)
            or (self.has_topologies and bool(self.topology_flavors(queue.policy.flavors)))
        )


def _keep(index: Index[Any, Key], field: str, table: Table[R]) -> None:
    """Keeps the keys of a table's records indexed by one of their fields."""
    value = attrgetter(field)

    def changed(old: R | None, new: R | None) -> None:
        index.move(either(old, new).key, value(old) if old else None, value(new) if new else None)

    table.subscribe(changed)
