"""What one pod costs in quota, as the scheduler will see it once defaults are filled in."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce

from visibility.cache.snapshot import Snapshot
from visibility.model.core.requests import (
    PODS,
    Requests,
    added,
    combined,
    container_requests,
    is_huge_pages,
    is_pod_level,
    largest,
    pod_level_requests,
)
from visibility.model.core.shape import Demand, PodShape, Resources
from visibility.model.kueue.catalog import Bounds
from visibility.model.quantity import NANO, Quantities, format_nanos, to_amount
from visibility.model.settings import ResourceRules

__all__ = ["PODS", "InvalidResourcesError", "Requests", "pod_nanos", "pod_requests"]


class InvalidResourcesError(ValueError):
    """No such pod could be created."""


def pod_requests(snapshot: Snapshot, namespace: str, shape: PodShape) -> Requests:
    """What one pod is charged in quota, by resource. Raises InvalidResourcesError."""
    charged = _apply_rules(pod_nanos(snapshot, namespace, shape), snapshot.store.settings.resources)
    return {resource: to_amount(resource, value) for resource, value in charged.items()}


def pod_nanos(snapshot: Snapshot, namespace: str, shape: PodShape) -> Requests:
    """What one pod asks of a node, before quota's own rules. Raises InvalidResourcesError."""
    if shape.problem:
        raise InvalidResourcesError(shape.problem)
    demand, overhead = shape.demand, shape.demand.overhead
    if demand.runtime_class and not overhead:
        runtime_class = snapshot.store.runtime_classes.named(demand.runtime_class)
        overhead = runtime_class.overhead if runtime_class else ()
    bounds = tuple(
        item
        for key in sorted(snapshot.store.limit_ranges_in[namespace])
        for item in snapshot.store.limit_ranges[key].bounds
    )
    return added(dict(_total(shape, bounds)), dict(overhead))


@lru_cache(maxsize=4096)
def _total(shape: PodShape, bounds: tuple[Bounds, ...]) -> Quantities:
    """The most that the pod may get of each resource, without overhead."""
    demand = shape.demand
    parts = (*demand.containers, *demand.init_containers, demand.pod)
    named = [side for part in parts for side in (part.requests, part.limits)]
    named += (side for item in bounds for side in (item.default_requests, item.default_limits))
    resources = dict.fromkeys(resource for side in named for resource, _ in side)
    return tuple(
        pair
        for resource in resources
        for pair in _most(resource, _only(resource, demand), bounds).items()
    )


def _only(resource: str, demand: Demand) -> Demand:
    """The demand for one resource. Each is defaulted and checked apart from the others."""

    def narrowed(part: Resources) -> Resources:
        return Resources(_pick(resource, part.requests), _pick(resource, part.limits), part.sidecar)

    containers = tuple(map(narrowed, demand.containers))
    return Demand(containers, tuple(map(narrowed, demand.init_containers)), narrowed(demand.pod))


def _pick(resource: str, quantities: Quantities) -> Quantities:
    return tuple(pair for pair in quantities if pair[0] == resource)


def _most(resource: str, demand: Demand, bounds: Sequence[Bounds]) -> Requests:
    """The most of a resource under any valid defaults, since a job retries a refused pod."""
    outcomes, refusals = [], []
    for defaults in _possible_defaults(resource, bounds):
        try:
            outcomes.append(_with_defaults(demand, defaults, bounds))
        except InvalidResourcesError as error:
            refusals.append(str(error))
    if not outcomes:
        raise InvalidResourcesError(refusals[0])
    # This rules out no outcome, since a cluster may ignore pod-level resources.
    _check_containers_fit(min(outcomes, key=lambda x: x.get(resource, 0)), demand.pod)
    return reduce(largest, outcomes)


def _possible_defaults(resource: str, bounds: Sequence[Bounds]) -> Iterable[Resources]:
    """The defaults that may apply: LimitRanges come in no fixed order, and the first one stays."""
    offers = []
    for item in bounds:
        limit = _pick(resource, item.default_limits)
        request = _pick(resource, item.default_requests) or limit
        if item.type == "Container" and request:
            offers.append((request, limit))
    any_limit = [limit for _, limit in offers if limit] or [()]
    pairs = ((request, x) for request, limit in offers for x in ([limit] if limit else any_limit))
    return dict.fromkeys(Resources(*pair) for pair in pairs) or [Resources()]


def _with_defaults(demand: Demand, defaults: Resources, bounds: Sequence[Bounds]) -> Requests:
    for container in (*demand.containers, *demand.init_containers):
        requests = container_requests(container, dict(defaults.requests))
        limits = dict(defaults.limits) | dict(container.limits)
        if PODS in requests:
            raise InvalidResourcesError(f"a container may not request the resource {PODS!r}")
        _check_limits(requests, limits, "a container")
        for item in bounds:
            if item.type == "Container":
                _check_bounds(requests, limits, item, "a container")
    containers = combined(demand, dict(defaults.requests))
    _check_limits(dict(demand.pod.requests), dict(demand.pod.limits), "the pod")
    total = largest(containers, pod_level_requests(demand))
    # A LimitRange overlooks huge pages at the pod's level.
    bounded = {r: n for r, n in total.items() if not is_huge_pages(r)}
    for item in bounds:
        if item.type == "Pod":
            _check_bounds(containers | bounded, {}, item, "the pod")
    return total


def _check_containers_fit(containers: Requests, pod: Resources) -> None:
    for resource, most in (dict(pod.limits) | dict(pod.requests)).items():
        if is_pod_level(resource) and containers.get(resource, 0) > most:
            raise InvalidResourcesError(
                f"the containers request {format_nanos(containers[resource])} {resource}, "
                f"more than the {format_nanos(most)} of the whole pod"
            )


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
