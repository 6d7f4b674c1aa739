"""Decides which Workload has a ClusterQueue's backfill reservation, and when that changes."""

import itertools
from collections.abc import Iterable, Iterator

from visibility.cache.quota.backfill import Reserved
from visibility.cache.snapshot import Snapshot
from visibility.model import vocabulary
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import BackfillReservation, Workload
from visibility.model.vocabulary import BackfillBasis, PromiseMove, Waiting
from visibility.scheduler.backfill.planning import Planner
from visibility.scheduler.decide import decide, request_in
from visibility.scheduler.placement.oversized import oversized_pod
from visibility.workload.transitions import with_backfill

_MOST_TRIED = 8
# How long past its start time quota is kept for a Workload whose pods find no room on the nodes.
_NODE_PATIENCE = 3600
_FIRMNESS = list(BackfillBasis).index

Change = tuple[Workload, Workload]


def is_due(snapshot: Snapshot, reserved: Reserved) -> bool:
    """Whether a reservation's time has passed, or its quota will not be free by then."""
    by_limits = reserved.reservation.basis is not BackfillBasis.RUN_TIMES
    return reserved.start < int(snapshot.now) or (by_limits and not reserved.fits)


def changes(
    snapshot: Snapshot, queue: ClusterQueue, lacking_quota: Iterable[Workload], has_freed: bool
) -> list[Change]:
    """The changes that bring a ClusterQueue's reservation up to date.

    `lacking_quota` are its first Workloads that wait for quota. `has_freed` tells whether anything
    has ended since the last call, so that the start might be earlier.
    """
    rank = snapshot.ranking.rank
    holders = sorted(snapshot.backfill.in_queue(queue.name), key=lambda each: rank(each.workload))
    current = holders[0] if holders else None
    waiting = (w for w in lacking_quota if not oversized_pod(snapshot, queue, w))
    found: list[Change] = []
    for workload in itertools.islice(waiting, _MOST_TRIED):
        if current and not _displaces(workload, current):
            waits = workload.key == current.workload.key
            found = list(_renewed(snapshot, queue, current, waits, has_freed))
            break
        if reservation := _planned(Planner(snapshot, queue, workload)):
            cause = _displacement(current) if current else ""
            withdrawn = [(h.workload, with_backfill(h.workload, None, cause)) for h in holders]
            return [(workload, with_backfill(workload, reservation)), *withdrawn]
    else:
        found = list(_renewed(snapshot, queue, current, False, has_freed)) if current else []
    others = (each.workload for each in holders[1:])
    return found + [(w, with_backfill(w, None, PromiseMove.HIGHER_PRIORITY)) for w in others]


def _planned(planner: Planner) -> BackfillReservation | None:
    return planner.by_time_limits() or planner.by_run_times(trusts_them=True)


def _is_edited(reserved: Reserved) -> bool:
    return reserved.workload.generation != reserved.reservation.generation


def _displaces(first: Workload, current: Reserved) -> bool:
    """One of equal priority does not, though it may be ahead, as when it returns from a hold."""
    is_other = first.key != current.workload.key
    return is_other and (first.priority > current.workload.priority or _is_edited(current))


def _displacement(current: Reserved) -> str:
    return PromiseMove.CHANGED if _is_edited(current) else PromiseMove.HIGHER_PRIORITY


def _renewed(
    snapshot: Snapshot, queue: ClusterQueue, current: Reserved, waits: bool, has_freed: bool
) -> Iterator[Change]:
    """`waits` is set if the Workload is known to wait for quota."""
    workload, old = current.workload, current.reservation
    if not waits:
        verdict = decide(snapshot, queue, request_in(snapshot, queue, workload))
        is_patient = snapshot.now < current.start + _NODE_PATIENCE
        if verdict.viable or (verdict.reason is Waiting.FOR_NODES and is_patient):
            return
        if verdict.reason is not Waiting.FOR_QUOTA or oversized_pod(snapshot, queue, workload):
            is_held = verdict.reason in (Waiting.FOR_LIMIT, Waiting.MISCONFIGURED)
            cause = PromiseMove.HOLD if is_held else PromiseMove.LESS_QUOTA
            yield (
                workload,
                with_backfill(
                    workload, None, PromiseMove.CHANGED if _is_edited(current) else cause
                ),
            )
            return
    holds = not (_is_edited(current) or is_due(snapshot, current))
    if holds and not has_freed:
        return
    planner = Planner(snapshot, queue, workload)
    if holds and old.basis is not BackfillBasis.RUN_TIMES:
        # What it is charged may have changed, as with a LimitRange.
        holds = planner.fits_in(current.projected[current.node])
    new = planner.by_time_limits()
    if holds and not (
        new and (_FIRMNESS(new.basis), new.start) < (_FIRMNESS(old.basis), old.start)
    ):
        return
    # Once run times have been wrong, relying on others could go wrong again and again.
    new = new or planner.by_run_times(trusts_them=old.basis is not BackfillBasis.RUN_TIMES)
    if new != old:
        yield workload, with_backfill(workload, new, _cause(snapshot, current))


def _cause(snapshot: Snapshot, current: Reserved) -> PromiseMove:
    """Why a reservation would no longer hold."""
    workload, since = current.workload, current.reservation.since
    if _is_edited(current):
        return PromiseMove.CHANGED
    if current.fits:
        return (
            PromiseMove.LATE_STOP if current.start < int(snapshot.now) else PromiseMove.LESS_QUOTA
        )
    for holder in snapshot.reservations.of_cluster_queue(current.node.name).holders.values():
        reserved = holder.workload.when(vocabulary.QUOTA_RESERVED)
        is_newer = reserved is not None and reserved.since >= since
        if (
            is_newer
            and holder.workload.priority > workload.priority
            and not current.waits_for(holder)
        ):
            return PromiseMove.HIGHER_PRIORITY
    return PromiseMove.LESS_QUOTA
