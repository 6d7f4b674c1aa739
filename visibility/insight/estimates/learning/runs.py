"""What is remembered of a Workload that has run."""

import functools
import re
import zlib
from typing import Annotated, NamedTuple

from msgspec import Meta

from visibility.cache.snapshot import Snapshot
from visibility.jobframework.job import Job
from visibility.model import vocabulary
from visibility.model.core.requests import declared_requests
from visibility.model.kueue.workload import PodSet, Workload

LONGEST = 2**31 - 1

_Seconds = Annotated[int, Meta(ge=0, le=LONGEST)]
_Digest = Annotated[int, Meta(ge=0, le=2**32)]
# What generateName appends, and whatever has a digit in it after the first word.
_SERIAL = re.compile(r"[-.][bcdfghjklmnpqrstvwxz]{5}$|[-.][a-z]*[0-9][a-z0-9]*|[0-9]+")


class Traits(NamedTuple):
    """What makes two Workloads of one LocalQueue likely to run equally long."""

    owner: int
    shape: int
    limit: int
    """The most seconds that it may run, or 0."""


class Run(NamedTuple):
    ended: Annotated[int, Meta(ge=0, le=2**40)]
    identity: _Digest
    seconds: _Seconds
    """For how long it held its quota."""
    owner: _Digest
    shape: _Digest
    limit: _Seconds


def run_of(snapshot: Snapshot, workload: Workload) -> Run | None:
    """The record of a Workload's run. None unless it ran to its end, or to its time limit."""
    if workload.admission is None:
        return None
    end = workload.when(vocabulary.FINISHED)
    stopped = workload.when(vocabulary.DEACTIVATION_TARGET)
    if stopped and stopped.reason == vocabulary.OUT_OF_TIME:
        end = stopped
    elif workload.evicted:
        return None
    start = workload.when(vocabulary.QUOTA_RESERVED)
    if not (end and start and workload.when(vocabulary.ADMITTED) and 0 < start.since <= end.since):
        return None
    seconds = min(end.since - start.since, LONGEST)
    return Run(end.since, _digest(workload.uid), seconds, *traits_of(snapshot, workload))


def traits_of(snapshot: Snapshot, workload: Workload) -> Traits:
    owner = workload.owner
    family = _family(owner.kind, owner.name) if owner else _family("", workload.name)
    return Traits(
        family, _shape(workload.pod_sets), limit_of(workload, snapshot.store.jobs.of(workload))
    )


def limit_of(workload: Workload, job: Job | None) -> int:
    limit = workload.max_execution_seconds or 0
    if job and job.active_deadline_seconds:
        limit = min(limit or LONGEST, job.active_deadline_seconds)
    return max(0, min(limit, LONGEST))


@functools.lru_cache(maxsize=4096)
def _family(kind: str, name: str) -> int:
    """A digest of a name without its serial: the same for train-x7k2p and train-bq9zt."""
    return _digest(f"{kind}/{_SERIAL.sub('', name)}")


@functools.lru_cache(maxsize=4096)
def _shape(pod_sets: tuple[PodSet, ...]) -> int:
    sizes = [(p.count, sorted(declared_requests(p.shape.demand).items())) for p in pod_sets]
    return _digest(repr(sizes))


def _digest(text: str) -> int:
    return zlib.crc32(text.encode())
