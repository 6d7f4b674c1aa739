"""Parses and renders the quota that a Workload holds, or that backfill keeps for it."""

from sys import intern

from visibility.model.core.sizes import Size
from visibility.model.document import Document
from visibility.model.kueue import topology
from visibility.model.kueue.limits import ConcurrencySlot, limit_kind
from visibility.model.kueue.workload import (
    MAIN_POD_SET,
    Admission,
    BackfillReservation,
    FlavorResource,
    PodSet,
    PodSetAssignment,
    Workload,
)
from visibility.model.quantity import format_amount, parse_quantity, to_amount
from visibility.model.times import format_time, parse_time
from visibility.model.vocabulary import BackfillBasis

# A Workload whose usage cannot be read might hold any amount, so it is charged all there is.
_UNREADABLE_AMOUNT = 2**63


def parse_admission(
    document: Document | None, pod_sets: tuple[PodSet, ...], namespace: str
) -> Admission | None:
    if not document:
        return None
    counts = {pod_set.name: pod_set.count for pod_set in pod_sets}
    assignments = []
    for given in document.get("podSetAssignments") or ():
        name, amounts = given.get("name", MAIN_POD_SET), given.get("resourceUsage") or {}
        usage = tuple(
            (FlavorResource(intern(flavor), intern(r)), _amount(r, amounts.get(r, 0)))
            for r, flavor in sorted((given.get("flavors") or {}).items())
        )
        sizes = tuple(
            Size(s["containerIndex"], s["resource"], _amount(s["resource"], s["quantity"]))
            for s in given.get("shrunkRequests") or ()
        )
        count = given.get("count", counts.get(name, 1))
        domains = topology.parse_assignment(given.get("topologyAssignment"))
        assignments.append(PodSetAssignment(name, count, usage, sizes, domains))
    slots = tuple(
        ConcurrencySlot(
            (namespace if s["kind"] == "ConcurrencyLimit" else "", s["name"]), s.get("value", "")
        )
        for s in document.get("concurrencySlots") or ()
    )
    return Admission(intern(document.get("clusterQueue", "")), tuple(assignments), slots)


def _amount(resource: str, value: object) -> int:
    try:
        return to_amount(resource, parse_quantity(value))
    except ValueError:
        return _UNREADABLE_AMOUNT


def render_admission(admission: Admission) -> Document:
    slots = [{"kind": limit_kind(key), "name": key[1], "value": v} for key, v in admission.slots]
    return {
        "clusterQueue": admission.cluster_queue or None,
        "concurrencySlots": slots or None,
        "podSetAssignments": list(map(_render_assignment, admission.assignments)),
    }


def _render_assignment(given: PodSetAssignment) -> Document:
    document: Document = {
        "name": given.pod_set,
        "count": given.count,
        "flavors": {fr.resource: fr.flavor for fr, _ in given.usage},
        "resourceUsage": {fr.resource: format_amount(fr.resource, n) for fr, n in given.usage},
    }
    if given.sizes:
        document["shrunkRequests"] = list(map(_render_size, given.sizes))
    if given.topology:
        document["topologyAssignment"] = topology.render_assignment(given.topology)
    return document


def _render_size(size: Size) -> Document:
    quantity = format_amount(size.resource, size.amount)
    return {"containerIndex": size.container, "resource": size.resource, "quantity": quantity}


def parse_backfill(document: Document | None) -> BackfillReservation | None:
    if not (document and (admission := parse_admission(document, (), ""))):
        return None
    return BackfillReservation(
        admission,
        start=parse_time(document["startTime"]),
        basis=BackfillBasis(document["basis"]),
        since=parse_time(document["since"]),
        generation=document["observedGeneration"],
        borrows=document.get("borrows", False),
        awaited=frozenset(document.get("awaitedWorkloads") or ()),
    )


def backfill_patch(old: Workload, new: Workload) -> Document:
    patch: Document = {}
    if new.backfill != old.backfill:
        patch["backfillReservation"] = new.backfill and _render_backfill(new.backfill)
    if new.promise_moved_by != old.promise_moved_by:
        patch["promiseMovedBy"] = str(new.promise_moved_by) or None
    return patch


def _render_backfill(reservation: BackfillReservation) -> Document:
    return {
        "clusterQueue": reservation.admission.cluster_queue,
        "podSetAssignments": list(map(_render_assignment, reservation.admission.assignments)),
        "startTime": format_time(reservation.start),
        "basis": str(reservation.basis),
        "since": format_time(reservation.since),
        "observedGeneration": reservation.generation,
        "borrows": reservation.borrows,
        "awaitedWorkloads": sorted(reservation.awaited),
    }
