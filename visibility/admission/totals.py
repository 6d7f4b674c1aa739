"""What one pod costs in quota, as the scheduler will see it once defaults are filled in."""

from collections.abc import Sequence

from visibility.model.catalog import Bounds
from visibility.model.quantity import NANO, format_nanos, to_amount
from visibility.model.requests import PODS, Requests, added, combined
from visibility.model.settings import ResourceRules
from visibility.model.shape import Demand, PodShape, Resources
from visibility.snapshot.snapshot import Snapshot

__all__ = ["PODS", "InvalidResourcesError", "Requests", "pod_nanos", "pod_requests"]


class InvalidResourcesError(ValueError):
    """No such pod could be created."""


def pod_requests(snapshot: Snapshot, namespace: str, shape: PodShape) -> Requests:
    """Amounts by resource. Raises InvalidResourcesError."""
    charged = _apply_rules(pod_nanos(snapshot, namespace, shape), snapshot.settings.resources)
    return {resource: to_amount(resource, value) for resource, value in charged.items()}


def pod_nanos(snapshot: Snapshot, namespace: str, shape: PodShape) -> Requests:
    """What it will ask of a node, whatever quota makes of that. Raises InvalidResourcesError."""
    if shape.problem:
        raise InvalidResourcesError(shape.problem)
    demand, overhead = shape.demand, shape.demand.overhead
    if demand.runtime_class and not overhead:
        runtime_class = snapshot.runtime_classes.named(demand.runtime_class)
        overhead = runtime_class.overhead if runtime_class else ()
    bounds = [
        item
        for key in sorted(snapshot.limit_ranges_in[namespace])
        for item in snapshot.limit_ranges[key].bounds
    ]
    return added(_total(demand, bounds), dict(overhead))


def _total(demand: Demand, bounds: Sequence[Bounds]) -> Requests:
    per_container = [item for item in bounds if item.type == "Container"]
    containers = [_container_requests(c, per_container) for c in demand.containers]
    init = [_container_requests(c, per_container) for c in demand.init_containers]
    total = combined(demand, containers, init)
    _check_limits(dict(demand.pod.requests), dict(demand.pod.limits), "the pod")
    for item in bounds:
        if item.type == "Pod":
            _check_bounds(total, total, item, "the pod")
    return total


def _container_requests(container: Resources, bounds: Sequence[Bounds]) -> Requests:
    # kube-apiserver copies a pod's own limits into its requests before any LimitRange is applied.
    limits = dict(container.limits)
    requests = limits | dict(container.requests)
    if PODS in requests:
        raise InvalidResourcesError(f"a container may not request the resource {PODS!r}")
    for item in bounds:
        limits = dict(item.default_limits) | limits
        requests = dict(item.default_requests) | requests
    requests = limits | requests
    _check_limits(requests, limits, "a container")
    for item in bounds:
        _check_bounds(requests, limits, item, "a container")
    return requests


def _check_limits(requests: Requests, limits: Requests, subject: str) -> None:
    for resource, limit in limits.items():
        if requests.get(resource, 0) > limit:
            raise InvalidResourcesError(
                f"{subject} requests {format_nanos(requests[resource])} {resource}, "
                f"more than its limit of {format_nanos(limit)}"
            )


def _check_bounds(requests: Requests, limits: Requests, bounds: Bounds, subject: str) -> None:
    for resource, minimum in bounds.minimum:
        if requests.get(resource, minimum) < minimum:
            raise InvalidResourcesError(
                f"{subject} requests {format_nanos(requests[resource])} {resource}, "
                f"less than the LimitRange minimum of {format_nanos(minimum)}"
            )
    for resource, maximum in bounds.maximum:
        asked = max(requests.get(resource, 0), limits.get(resource, 0))
        if asked > maximum:
            raise InvalidResourcesError(
                f"{subject} asks for {format_nanos(asked)} {resource}, "
                f"more than the LimitRange maximum of {format_nanos(maximum)}"
            )


def _apply_rules(requests: Requests, rules: ResourceRules) -> Requests:
    kept = {r: n for r, n in requests.items() if not r.startswith(rules.exclude_resource_prefixes)}
    result, produced = dict(kept), []
    for rule in rules.transformations:
        if rule.input in kept:
            units = kept[rule.input] * requests.get(rule.multiply_by, NANO) // NANO
            produced.append({r: -(-units * each // NANO) for r, each in rule.outputs.items()})
            if rule.strategy == "Replace":
                result.pop(rule.input, None)
    # A negative output is an allowance: it offsets other outputs, and never the pod's own request.
    return added(result, {r: max(0, nanos) for r, nanos in added({}, *produced).items()})
