"""Tells an object's owner, in an Event, of what is wrong with it or has no effect."""

import functools

from visibility.controllers.context import LeaderContext
from visibility.jobframework.job import Job
from visibility.model import kinds
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Record
from visibility.pacing import Pacer
from visibility.scheduler.flavors.matching import NO_TOPOLOGY, ignores_topology


async def report_notices(leader: LeaderContext) -> None:
    def job_changed(old: Job | None, new: Job | None) -> None:
        if new:
            _report(leader, new.kind, old, new, about=new.objects[0])

    pacer = Pacer()
    leader.follow_jobs(job_changed)
    for job in leader.store.jobs.each():
        if job.problem or job.unsupported:
            job_changed(None, job)
        await pacer.yield_if_due()
    queues = (kinds.CLUSTER_QUEUE, kinds.COHORT, kinds.LOCAL_QUEUE)
    for kind in (kinds.ADMISSION_CHECK, *queues, kinds.RESOURCE_FLAVOR, kinds.WORKLOAD):
        table = leader.store.kinds[kind].table
        leader.follow(table, functools.partial(_report, leader, kind))
        for record in list(table.values()):
            if record.problem or record.unsupported or _malformed(record):
                _report(leader, kind, None, record)
            await pacer.yield_if_due()


def _malformed(record: Record | None) -> list[str]:
    pod_sets = record.pod_sets if isinstance(record, Workload) else ()
    return [problem for pod_set in pod_sets for problem in pod_set.rules.malformed]


def _asks_for_topology(record: Record | None) -> bool:
    return isinstance(record, Job | Workload) and any(each.topology for each in record.pod_sets)


def _report(
    leader: LeaderContext,
    kind: kinds.Kind,
    old: Record | None,
    new: Record | None,
    about: Record | None = None,
) -> None:
    if new is None or (isinstance(new, Job) and not (new.labelled or new.stamped)):
        return
    warn = functools.partial(leader.events.record, kind, about or new, warning=True)
    if new.problem and (old is None or old.problem != new.problem):
        warn("Invalid", new.problem)
    if (malformed := _malformed(new)) and malformed != _malformed(old):
        message = f"Left out of placement: {'; '.join(malformed)}"
        warn("MalformedConstraint", message)
    if _asks_for_topology(new) and not _asks_for_topology(old) and ignores_topology(leader.store):
        warn("Unsupported", f"Without effect: {NO_TOPOLOGY}")
    if new.unsupported and (old is None or old.unsupported != new.unsupported):
        message = f"Not implemented, and without effect: {', '.join(new.unsupported)}"
        warn("Unsupported", message)
