"""What a Workload is told of its own backfill reservation."""

from typing import NamedTuple

from visibility.cache.snapshot import Snapshot
from visibility.model.kueue.workload import BackfillReservation, Workload
from visibility.model.times import format_time
from visibility.model.vocabulary import BackfillBasis, PromiseMove

_MOVES: dict[str, str] = {
    PromiseMove.HIGHER_PRIORITY: "a Workload of higher priority came first",
    PromiseMove.LESS_QUOTA: "there is less quota for its ClusterQueue than there was",
    PromiseMove.HOLD: "it was held",
    PromiseMove.CHANGED: "it was edited",
    PromiseMove.LATE_STOP: "a Workload kept its quota past its time limit, or admission was down",
}


class BackfillStatus(NamedTuple):
    start: int
    """0 if nothing is reserved for it now."""
    moved_by: str
    message: str


def promised_start(snapshot: Snapshot, workload: Workload) -> int | None:
    reservation = snapshot.backfill.of(workload)
    return reservation.start if reservation and reservation.is_promise else None


def backfill_status(snapshot: Snapshot, workload: Workload) -> BackfillStatus | None:
    reservation, moved_by = snapshot.backfill.of(workload), workload.promise_moved_by
    if workload.backfill and workload.backfill.is_promise and not reservation:
        # The leader is about to store this.
        moved_by = PromiseMove.HOLD
    sentences = [_reserved(reservation)] if reservation else []
    if moved_by:
        sentences.append(f"An earlier promise no longer holds: {_MOVES.get(moved_by, moved_by)}.")
    start = reservation.start if reservation else 0
    return BackfillStatus(start, str(moved_by), " ".join(sentences)) if sentences else None


def _reserved(reservation: BackfillReservation) -> str:
    reserved = f"Quota is reserved for it from {format_time(reservation.start)}"
    if reservation.is_promise:
        return f"{reserved}, and it is promised to start by then."
    if reservation.basis is BackfillBasis.RUN_TIMES:
        doubt = "not all that runs has a time limit"
    elif reservation.borrows:
        doubt = "it has to borrow"
    else:
        doubt = "its start depends on more than quota"
    return f"{reserved}. That is no promise, since {doubt}."
