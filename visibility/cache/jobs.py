"""The jobs of every kind, seen as one table. Kinds come and go with the settings."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

from visibility.cache.pod_groups import PodGroups
from visibility.cache.table import Table
from visibility.jobframework.job import Job
from visibility.jobframework.registry import DEFAULT_ADAPTER
from visibility.model.kueue.workload import JobRef, Workload
from visibility.model.names import BATCH_FRAMEWORK, POD_FRAMEWORK
from visibility.model.steps import Steps

Listener = Callable[[Job | None, Job | None], None]


class Jobs(Mapping[JobRef, Job]):
    def __init__(self, batch_jobs: Table[Job]) -> None:
        self.tables: dict[str, Table[Any]] = {BATCH_FRAMEWORK: batch_jobs}
        """By framework. Each has a watch of its own."""
        self.adapters = {BATCH_FRAMEWORK: DEFAULT_ADAPTER}
        """Those of the kinds that are watched, which a kind may be after it is turned off."""
        self.fresh: set[str] = set()
        """The frameworks, besides that of Jobs, whose watches are known to have missed nothing."""
        self.pod_groups: PodGroups | None = None
        self._listeners: list[Listener] = []
        batch_jobs.subscribe(self._changed)

    def __getitem__(self, ref: JobRef) -> Job:
        job: Job = self.tables[ref[0]][ref[1:]]
        return job

    def __iter__(self) -> Iterator[JobRef]:
        return ((kind, *key) for kind, table in self.tables.items() for key in table)

    def __len__(self) -> int:
        return sum(map(len, self.tables.values()))

    def each(self) -> list[Job]:
        """All of them as they are now; much quicker than going by key."""
        return list(chain.from_iterable(table.values() for table in self.tables.values()))

    def of(self, workload: Workload) -> Job | None:
        """The job that a Workload stands for. Always None in observe mode, which watches none."""
        job = self.get(ref) if (ref := workload.job_ref) else None
        return job if job and job.uid == workload.job_uid else None

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Calls `listener(old, new)` after each change, until the returned function is called."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def add_kind(self, adapter: type[Job]) -> Table[Any]:
        """Returns the table for the kind's watch to fill."""
        framework, watched = adapter.kind.framework, Table[Any]()
        self.adapters[framework], self.tables[framework] = adapter, watched
        if framework == POD_FRAMEWORK:
            self.pod_groups = PodGroups(watched)
            self.tables[framework] = self.pod_groups.table
        self.tables[framework].subscribe(self._changed)
        return watched

    def remove_kind(self, framework: str) -> Steps[None]:
        """Forgets a kind that is no longer watched, one job at a time."""
        self.fresh.discard(framework)
        for key in list(table := self.tables[framework]):
            table.remove(key)
            yield
        del self.tables[framework], self.adapters[framework]
        if framework == POD_FRAMEWORK:
            self.pod_groups = None

    def _changed(self, old: Job | None, new: Job | None) -> None:
        for listener in self._listeners:
            listener(old, new)
