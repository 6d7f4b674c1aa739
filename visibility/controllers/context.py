"""What the controllers share during one term as leader."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from visibility.cache.cache import Cache
from visibility.cache.nodes.node_cache import NodeChanges
from visibility.cache.snapshot import Snapshot
from visibility.cache.store import COHORT_SPEC, Store
from visibility.cache.table import R, Table, either
from visibility.jobframework.job import Job
from visibility.kube.client import Client
from visibility.kube.events import Events
from visibility.model.kinds import Kind
from visibility.model.kueue.catalog import Namespace
from visibility.model.kueue.limits import Limit
from visibility.model.kueue.queues import ClusterQueue, Cohort
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Record

_FEW_DECISIONS = 8


@dataclass(frozen=True)
class LeaderContext:
    client: Client
    cache: Cache
    events: Events
    cleanup: contextlib.ExitStack

    @property
    def store(self) -> Store:
        return self.cache.store

    @property
    def snapshot(self) -> Snapshot:
        return self.cache.snapshot

    @property
    def is_admitting(self) -> bool:
        """Whether so many decisions await their writes that other writes should give way."""
        return len(self.snapshot.assumed) > _FEW_DECISIONS

    def report(self, job: Job, reason: str, message: str, warning: bool = False) -> None:
        """Records an Event about a job."""
        self.events.record(job.kind, job.objects[0], reason, message, warning=warning)

    def follow(self, table: Table[R], listener: Callable[[R | None, R | None], None]) -> None:
        """Tells `listener` of each change until the term ends."""
        self.cleanup.callback(table.subscribe(listener))

    def follow_jobs(self, listener: Callable[[Job | None, Job | None], None]) -> None:
        self.cleanup.callback(self.store.jobs.subscribe(listener))

    def report_to_owner(
        self, workload: Workload, reason: str, message: str, warning: bool, minor: bool = False
    ) -> None:
        """Records an Event about the job of a Workload that we keep."""
        if workload.job_uid and (owner := workload.owner):
            about = Record(namespace=workload.namespace, name=owner.name, uid=owner.uid)
            kind = Kind(owner.api_version, owner.kind, "")
            self.events.record(kind, about, reason, message, warning=warning, minor=minor)

    def follow_decisions(
        self, listener: Callable[[Workload | None, Workload | None], None]
    ) -> None:
        """Tells `listener` of each change of a Workload as it is decided, before it is stored."""
        self.snapshot.on_accounted.append(listener)
        self.cleanup.callback(self.snapshot.on_accounted.remove, listener)

    def follow_catalog(self, listener: Callable[[], None]) -> None:
        """Calls `listener` when an object that queues refer to changes, which may activate one."""

        def cohort_changed(old: Cohort | None, new: Cohort | None) -> None:
            if not (old and new and COHORT_SPEC(old) == COHORT_SPEC(new)):
                listener()

        self.follow(self.store.flavors, lambda old, new: listener())
        self.follow(self.store.topologies, lambda old, new: listener())
        self.follow(self.store.admission_checks, lambda old, new: listener())
        self.follow(self.store.cohorts, cohort_changed)

    def follow_quota(self, listener: Callable[[], None]) -> None:
        """Calls `listener` when an edit of quota may have changed any share under fair sharing."""

        def queue_changed(old: ClusterQueue | None, new: ClusterQueue | None) -> None:
            if self.store.settings.fair_sharing and not (old and new and old.policy == new.policy):
                listener()

        self.follow(self.store.cluster_queues, queue_changed)
        self.follow_catalog(listener)

    def follow_limits(self, listener: Callable[[Limit | None, Limit | None], None]) -> None:
        self.follow(self.store.namespaced_limits, listener)
        self.follow(self.store.cluster_limits, listener)

    def follow_scope(self, listener: Callable[[str], None]) -> None:
        """Tells `listener` of each namespace where other jobs may be ours now; empty means all."""

        def namespace_changed(old: Namespace | None, new: Namespace | None) -> None:
            if new and not (old and old.labels == new.labels):
                listener(new.name)

        def limit_changed(old: Limit | None, new: Limit | None) -> None:
            if not (old and new and old.generation == new.generation):
                listener(either(old, new).namespace)

        self.follow(self.store.namespaces, namespace_changed)
        self.follow_limits(limit_changed)
        self.follow_settings(lambda: listener(""))

    def follow_nodes(self, listener: Callable[[NodeChanges | None], None]) -> None:
        self.cache.on_nodes.append(listener)
        self.cleanup.callback(self.cache.on_nodes.remove, listener)

    def follow_settings(self, listener: Callable[[], None]) -> None:
        self.cache.on_settings.append(listener)
        self.cleanup.callback(self.cache.on_settings.remove, listener)
