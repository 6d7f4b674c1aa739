"""The jobs of every kind, seen as one table."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain

from visibility.cache.table import Table
from visibility.jobframework.job import Job
from visibility.model.kueue.workload import JobRef, Workload


class Jobs(Mapping[JobRef, Job]):
    def __init__(self, tables: dict[str, Table[Job]]) -> None:
        self.tables = tables
        """By the name of the kind. Each has a watch of its own."""

    def __getitem__(self, ref: JobRef) -> Job:
        return self.tables[ref[0]][ref[1:]]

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

    def subscribe(self, listener: Callable[[Job | None, Job | None], None]) -> None:
        for table in self.tables.values():
            table.subscribe(listener)
