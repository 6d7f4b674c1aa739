"""What one pod costs in quota, as the scheduler will see it once defaults are filled in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from visibility.model.catalog import Bounds
from visibility.model.quantity import NANO, Quantities, format_nanos, to_amount
from visibility.model.settings import ResourceRules
from visibility.model.shape import Demand, PodShape, Resources
from visibility.snapshot.snapshot import Snapshot

PODS = "pods"

Requests = dict[str, int]


class InvalidResourcesError(ValueError):
    """No such pod could be created."""


def pod_requests(snapshot: Snapshot, namespace: str, shape: PodShape) -> Requests:
    """Amounts by resource. Raises InvalidResourcesError."""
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
    nanos = _sum(_total(demand, bounds), dict(overhead))
    charged = _apply_rules(nanos, snapshot.settings.resources)
    return {resource: to_amount(resource, value) for resource, value in charged.items()}


def declared_requests(demand: Demand) -> Requests:
    """Nanos by resource, from the template alone: enough to tell whether it has grown."""
    containers = [dict(c.limits) | dict(c.requests) for c in demand.containers]
    init = [dict(c.limits) | dict(c.requests) for c in demand.init_containers]
    return _sum(_combine(demand, containers, init), dict(demand.overhead))


def _total(demand: Demand, bounds: Sequence[Bounds]) -> Requests:
    per_container = [item for item in bounds if item.type == "Container"]
    containers = [_container_requests(c, per_container) for c in demand.containers]
    init = [_container_requests(c, per_container) for c in demand.init_containers]
    total = _combine(demand, containers, init)
    _check_limits(dict(demand.pod.requests), dict(demand.pod.limits), "the pod")
    for item in bounds:
        if item.type == "Pod":
            _check_bounds(total, total, item, "the pod")
    return total


def _combine(demand: Demand, containers: list[Requests], init: list[Requests]) -> Requests:
    sidecars: Requests = {}
    peak: Requests = {}
    for container, requests in zip(demand.init_containers, init, strict=True):
        # Init containers run one at a time, beside the sidecars that were declared before them.
        running = _sum(sidecars, requests)
        peak = _largest(peak, running)
        if container.sidecar:
            sidecars = running
    total = _largest(peak, _sum(sidecars, *containers))
    # A pod-level limit stands in for a request that neither the pod nor a container makes.
    return dict(_pod_level(demand.pod.limits)) | total | dict(_pod_level(demand.pod.requests))


def _pod_level(quantities: Quantities) -> Iterator[tuple[str, int]]:
    for resource, nanos in quantities:
        if resource in ("cpu", "memory") or resource.startswith("hugepages-"):
            yield resource, nanos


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
    return _sum(result, *produced)


def _sum(*parts: Mapping[str, int]) -> Requests:
    total: Requests = {}
    for part in parts:
        for resource, value in part.items():
            total[resource] = total.get(resource, 0) + value
    return total


def _largest(first: Requests, second: Requests) -> Requests:
    resources: Iterable[str] = first | second
    return {r: max(first.get(r, 0), second.get(r, 0)) for r in resources}
