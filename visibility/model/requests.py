"""A pod's requests from its containers', added up as kube-scheduler does."""

from collections.abc import Iterable, Iterator, Mapping

from visibility.model.quantity import Quantities
from visibility.model.shape import Demand

PODS = "pods"

Requests = dict[str, int]


def declared_requests(demand: Demand) -> Requests:
    """Nanos by resource, from the spec alone: without what a LimitRange would fill in."""
    containers = [dict(c.limits) | dict(c.requests) for c in demand.containers]
    init = [dict(c.limits) | dict(c.requests) for c in demand.init_containers]
    return added(combined(demand, containers, init), dict(demand.overhead))


def combined(demand: Demand, containers: list[Requests], init: list[Requests]) -> Requests:
    sidecars: Requests = {}
    peak: Requests = {}
    for container, requests in zip(demand.init_containers, init, strict=True):
        # Init containers run one at a time, beside the sidecars that were declared before them.
        running = added(sidecars, requests)
        peak = largest(peak, running)
        if container.sidecar:
            sidecars = running
    total = largest(peak, added(sidecars, *containers))
    # A pod-level limit stands in for a request that neither the pod nor a container makes.
    return dict(_pod_level(demand.pod.limits)) | total | dict(_pod_level(demand.pod.requests))


def _pod_level(quantities: Quantities) -> Iterator[tuple[str, int]]:
    for resource, nanos in quantities:
        if resource in ("cpu", "memory") or resource.startswith("hugepages-"):
            yield resource, nanos


def added(*parts: Mapping[str, int]) -> Requests:
    total: Requests = {}
    for part in parts:
        for resource, value in part.items():
            total[resource] = total.get(resource, 0) + value
    return total


def largest(first: Requests, second: Requests) -> Requests:
    resources: Iterable[str] = first | second
    return {r: max(first.get(r, 0), second.get(r, 0)) for r in resources}
