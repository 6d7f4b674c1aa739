"""Kueue's gauges for each flavor and resource of each ClusterQueue: most of a scrape.

The start of a line names the gauge and the ClusterQueue, and its end the flavor, the resource and
the amount. Only the ends are kept between scrapes, and ClusterQueues share those that are equal.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from visibility.cache.snapshot import Snapshot
from visibility.metrics.exposition import Family, Scrape, label_text, number
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import FlavorResource, Usage
from visibility.model.steps import Steps

_OF_QUEUE, _OF_QUOTA = ("cluster_queue", "cohort", "replica_role"), ("flavor", "resource")

GAUGES = tuple(
    Family(f"kueue_cluster_queue_{name}", help_, (*_OF_QUEUE, *_OF_QUOTA))
    for name, help_ in (
        ("nominal_quota", "Quota of its own."),
        ("borrowing_limit", "The most that it may borrow."),
        ("lending_limit", "The most that it lends."),
        ("resource_reservation", "Quota that is held."),
        ("resource_usage", "Quota held by admitted Workloads."),
    )
)

_Ends = tuple[bytes, ...]


class _Kept(NamedTuple):
    reserved: Usage
    admitted: Usage
    ends: tuple[_Ends, ...]
    """For each of GAUGES."""


class Quotas:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._kept: dict[str, _Kept] = {}
        snapshot.store.cluster_queues.subscribe(self._cluster_queue_changed)

    def write(self, scrape: Scrape, role: str) -> Steps[None]:
        queues, rows = self._snapshot.store.cluster_queues, []
        for key in list(queues):
            if (queue := queues.find(key)) and queue.policy.quotas:
                labels = label_text(_OF_QUEUE, (queue.name, queue.policy.cohort, role))
                rows.append((labels, self._ends(queue)))
            yield

        def blocks(index: int) -> Iterator[bytes]:
            for labels, ends in rows:
                start = f"{GAUGES[index].name}{{{labels},".encode()
                yield start + start.join(ends[index])

        for index, gauge in enumerate(GAUGES) if rows else ():
            yield from scrape.write(gauge, blocks(index))

    def _ends(self, queue: ClusterQueue) -> tuple[_Ends, ...]:
        usage = self._snapshot.reservations.of_cluster_queue(queue.name)
        kept, quotas = self._kept.get(queue.name), queue.policy.quotas
        if kept and (kept.reserved, kept.admitted) == (usage.reserved, usage.admitted):
            return kept.ends
        if kept:
            nominal, borrowing, lending, *_ = kept.ends
        else:
            nominal = tuple(_end(fr, quota.nominal) for fr, quota in quotas.items())
            borrowing = tuple(_end(fr, quota.borrowing_limit) for fr, quota in quotas.items())
            lending = tuple(_end(fr, quota.lending_limit) for fr, quota in quotas.items())
        reserved = tuple(_end(fr, usage.reserved.get(fr, 0)) for fr in quotas)
        admitted = tuple(_end(fr, usage.admitted.get(fr, 0)) for fr in quotas)
        ends = (nominal, borrowing, lending, reserved, admitted)
        self._kept[queue.name] = _Kept(usage.reserved.copy(), usage.admitted.copy(), ends)
        return ends

    def _cluster_queue_changed(self, old: ClusterQueue | None, new: ClusterQueue | None) -> None:
        # The ends stand in the order of the quotas, which equal dicts need not share.
        if old and not (new and [*old.policy.quotas.items()] == [*new.policy.quotas.items()]):
            self._kept.pop(old.name, None)


@functools.lru_cache(maxsize=4096)
def _end(fr: FlavorResource, amount: int | None) -> bytes:
    value = math.inf if amount is None else amount / (1000 if fr.resource == "cpu" else 1)
    return f"{label_text(_OF_QUOTA, fr)}}} {number(value)}\n".encode()
