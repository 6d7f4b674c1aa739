"""What insight finds, in the shape of the published schemas."""

import functools
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from visibility.api.models import common, why
from visibility.api.models.positions import Backfill, LimitStanding, QueuePosition
from visibility.api.models.timeline import Preemption
from visibility.api.render import timeline
from visibility.api.render.placement import placement
from visibility.insight.estimates.estimator import Estimate
from visibility.insight.explain.causes import Cause, headline
from visibility.insight.explain.fair_share import FairShare
from visibility.insight.explain.suggestions import Suggestion
from visibility.insight.insight import LimitPlace, Position
from visibility.insight.positions.index import identity
from visibility.insight.positions.journal import digest
from visibility.model import kinds
from visibility.model.kueue.limits import limit_kind
from visibility.model.kueue.timeline import Stage
from visibility.model.kueue.workload import PodSetAssignment, Workload
from visibility.model.names import GROUP
from visibility.model.quantity import format_amount
from visibility.model.selectors import selector_text
from visibility.model.times import format_time
from visibility.model.vocabulary import PODS_READY

API_VERSION = f"{GROUP}/v1"

_MOST_VICTIMS = 50
encode = msgspec.json.Encoder().encode
quantity = functools.lru_cache(maxsize=4096)(format_amount)
_POSITION = b'{"kind":"QueuePosition","apiVersion":"%b","metadata":{"resourceVersion":"%%b",%%b' % (
    API_VERSION.encode()
)


def whole_object(kind: str, metadata: Mapping[str, object], body: msgspec.Struct) -> bytes:
    """Encodes `body` behind its kind, its apiVersion and the metadata that is not empty."""
    given = {key: value for key, value in metadata.items() if value}
    opening = {"kind": kind, "apiVersion": API_VERSION, "metadata": given}
    return b"%b,%b" % (encode(opening)[:-1], encode(body)[1:])


class Rendered:
    """A QueuePosition but for its resourceVersion, which depends on who receives it."""

    __slots__ = ("_rest", "fingerprint")

    def __init__(
        self,
        position: Position,
        when: Estimate | None = None,
        *,
        names_others: bool = False,
        expected_end: float | None = None,
    ) -> None:
        workload = position.workload
        metadata = {
            "name": workload.name,
            "namespace": workload.namespace,
            "uid": _own_uid(identity(workload)),
            "ownerReferences": [_owner_reference(workload)],
            "creationTimestamp": format_time(workload.created),
            "labels": dict(sorted(workload.labels.items())),
        }
        end = format_time(expected_end) if expected_end else ""
        fields = position_fields(position, names_others)
        body = encode(QueuePosition(**fields, estimate=estimate(when), expected_end_time=end))
        self._rest = b"%b,%b" % (encode(metadata)[1:], body[1:])
        self.fingerprint = digest(self._rest)

    def at(self, resource_version: str) -> bytes:
        return _POSITION % (resource_version.encode(), self._rest)


def _own_uid(of_owner: str) -> str:
    """Tools that draw trees of objects, such as Argo CD, take two with one UID for the same."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{API_VERSION}/{of_owner}"))


def _owner_reference(workload: Workload) -> dict[str, str]:
    if (of := workload.owner) and of.uid:
        return {"apiVersion": of.api_version, "kind": of.kind, "name": of.name, "uid": of.uid}
    type_ = {"apiVersion": kinds.WORKLOAD.api_version, "kind": kinds.WORKLOAD.name}
    return type_ | {"name": workload.name, "uid": workload.uid}


def position_fields(position: Position, names_others: bool = False) -> dict[str, Any]:
    workload, causes = position.workload, position.why.causes
    seen_from = None if names_others else workload.namespace
    victims = (each.reference for each in position.victims[:_MOST_VICTIMS])
    fields: dict[str, Any] = {
        "phase": position.phase,
        "state": str(position.state),
        "owner": owner(workload),
        "submitter": workload.submitter,
        "local_queue_name": workload.queue_name,
        "cluster_queue_name": position.cluster_queue,
        "priority": workload.priority,
        "since": format_time(position.since),
        "requests": amounts(position.requests),
        "reason": position.why.reason,
        "message": headline(causes),
        "needs_change": position.why.needs_change,
        "blockers": [blocker(cause) for cause in causes],
        "suggestions": [_suggestion(suggestion) for suggestion in position.suggestions],
        "limits": [_limit(place) for place in position.limits],
        "assignments": assignments(position.assignments),
        "placement": placement(position.placement_status),
        "victims": len(position.victims),
        "victim_workloads": [timeline.other_workload(each, seen_from) for each in victims],
        "passed_by": position.passed_by,
        "fair_sharing": fair_share(position.fair_share),
        **approximate(position.doubts),
    }
    if past := position.timeline:
        fields["timeline"] = timeline.events(past, workload.priority, seen_from)
        if past.evictions or past.held_seconds or past.stage is Stage.HELD:
            fields["time_spent"] = timeline.time_spent(past)
    if position.preemption:
        fields["preemption"] = Preemption(**position.preemption._asdict())
    if position.phase == "Admitted" and past and (ready := workload.condition(PODS_READY)):
        fields["pods_ready"] = ready.true
    if status := position.backfill:
        fields["backfill"] = Backfill(
            reserved_from=format_time(status.start) if status.start else "",
            promise_moved_by=status.moved_by,
            message=status.message,
        )
    if place := position.queue_place:
        fields |= {
            "position_in_cluster_queue": place.in_cluster_queue,
            "position_in_local_queue": place.in_local_queue,
            "pending_in_cluster_queue": place.pending_in_cluster_queue,
            "pending_in_local_queue": place.pending_in_local_queue,
            "ahead": common.Work(count=place.in_cluster_queue, requests=amounts(place.ahead)),
        }
    return fields


@functools.lru_cache(maxsize=1024)
def estimate(when: Estimate | None) -> common.Estimate | None:
    if when is None:
        return None
    p50, p90, latest = (format_time(t) if t else "" for t in (when.p50, when.p90, when.latest))
    return common.Estimate(
        p50_start_time=p50, p90_start_time=p90, latest_start_time=latest, basis=str(when.basis)
    )


def approximate(doubts: Sequence[str]) -> dict[str, Any]:
    return {"approximate": bool(doubts), "approximate_reasons": list(doubts)}


def fair_share(share: FairShare | None) -> common.FairShare | None:
    if share is None:
        return None
    resource, borrowed, _ = share.dominant
    return common.FairShare(
        weight=f"{share.weight:g}",
        weighted_share=share.weighted_share,
        dominant_resource=resource,
        borrowed=quantity(resource, borrowed) if borrowed else "",
        message=share.message,
    )


def _limit(place: LimitPlace) -> LimitStanding:
    figures = place._asdict()
    key, value = figures.pop("slot")
    figures["selector"] = selector_text(place.selector)
    if not place.max_running:
        figures["remedy"] = f"Raise spec.maxRunning of {limit_kind(key)} {key[1]}, or delete it."
    return LimitStanding(kind=limit_kind(key), name=key[1], value=value, **figures)


def amounts(requests: Mapping[str, int]) -> common.Amounts:
    return {resource: quantity(resource, requests[resource]) for resource in sorted(requests)}


def owner(workload: Workload) -> common.Owner | None:
    given = workload.owner
    return common.Owner(kind=given.kind, name=given.name) if given else None


def assignments(assignments: Iterable[PodSetAssignment]) -> list[common.Assignment]:
    return [
        common.Assignment(
            pod_set=assignment.pod_set,
            count=assignment.count,
            flavors={fr.resource: fr.flavor for fr, _ in assignment.usage},
            usage=amounts({fr.resource: amount for fr, amount in assignment.usage}),
        )
        for assignment in assignments
    ]


@functools.lru_cache(maxsize=1024)
def blocker(cause: Cause) -> why.Blocker:
    served = why.Blocker(
        reason=str(cause.reason),
        message=cause.message,
        permanent=cause.permanent,
        pod_set=cause.pod_set,
        flavor=cause.flavor,
        resource=cause.resource,
        taint=cause.taint,
        node_label=cause.node_label,
        admission_check=cause.admission_check,
        concurrency_limit=cause.concurrency_limit,
        did_you_mean=cause.did_you_mean,
        until=format_time(cause.until) if cause.until else "",
    )
    spell = functools.partial(quantity, cause.resource)
    if cause.resource:
        served.requested = spell(cause.requested)
    if short := cause.shortage:
        served.free, served.limit = spell(short.free), spell(short.limit)
        served.nominal = spell(short.nominal)
        served.lent = spell(short.lent) if short.lent else ""
        served.borrowed = spell(short.borrowed) if short.borrowed else ""
    if head := cause.head:
        requests = amounts(dict(head.requests))
        served.head = why.Rival(priority=head.priority, requests=requests, reason=head.reason)
    return served


@functools.lru_cache(maxsize=1024)
def _suggestion(suggestion: Suggestion) -> why.Suggestion:
    change = suggestion.change
    return why.Suggestion(
        type=change.type,
        message=suggestion.message,
        pod_set=change.pod_set,
        count=change.pods,
        container_index=change.container_index,
        requests=amounts(dict(change.requests)),
        tolerations=[
            why.Toleration(key=t.key, operator=t.operator, value=t.value, effect=t.effect)
            for t in change.tolerations
        ],
        node_selector_keys=list(change.node_selector_keys),
        local_queue_name=change.local_queue,
        priority_class_name=change.priority_class,
        maximum_execution_time_seconds=change.time_limit,
        flavors=list(suggestion.flavors),
        resizable=suggestion.resizable,
    )
