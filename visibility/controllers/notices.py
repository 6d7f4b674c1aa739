"""Tells an object's owner, in an Event, of what is wrong with it or has no effect."""

import functools
from typing import Any

from visibility.cluster import kinds
from visibility.controllers.term import Term
from visibility.model.job import Job
from visibility.model.meta import Record
from visibility.snapshot.table import Table


def report_notices(term: Term) -> None:
    snapshot = term.snapshot
    tables: dict[kinds.Kind, Table[Any]] = {
        kinds.ADMISSION_CHECK: snapshot.admission_checks,
        kinds.CLUSTER_QUEUE: snapshot.cluster_queues,
        kinds.COHORT: snapshot.cohorts,
        kinds.LOCAL_QUEUE: snapshot.local_queues,
        kinds.RESOURCE_FLAVOR: snapshot.flavors,
        kinds.JOB: snapshot.jobs,
        kinds.WORKLOAD: snapshot.workloads,
    }
    for kind, table in tables.items():
        term.follow(table, functools.partial(_report, term, kind))
        for record in table.values():
            if record.problem or record.unsupported:
                _report(term, kind, None, record)


def _report(term: Term, kind: kinds.Kind, old: Record | None, new: Record | None) -> None:
    if new is None or (isinstance(new, Job) and not (new.labelled or new.stamped)):
        return
    if new.problem and (old is None or old.problem != new.problem):
        term.events.record(kind, new, "Invalid", new.problem, warning=True)
    if new.unsupported and (old is None or old.unsupported != new.unsupported):
        message = f"Not implemented, and without effect: {', '.join(new.unsupported)}"
        term.events.record(kind, new, "Unsupported", message, warning=True)
