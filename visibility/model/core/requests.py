"""A pod's requests from its containers', added up as kube-scheduler does."""

from collections.abc import Mapping

from visibility.model.core.shape import Demand, Resources

PODS = "pods"

Requests = dict[str, int]


def declared_requests(demand: Demand) -> Requests:
    """Nanos by resource, from the spec alone: without what a LimitRange would fill in."""
    containers = combined(demand, {})
    return added(largest(containers, pod_level_requests(demand)), dict(demand.overhead))


def container_requests(container: Resources, defaults: Requests) -> Requests:
    # kube-apiserver copies a container's own limits into its requests before it applies defaults.
    return defaults | dict(container.limits) | dict(container.requests)


def combined(demand: Demand, defaults: Requests) -> Requests:
    """What the containers request together, with `defaults` wherever one of them is silent."""
    sidecars: Requests = {}
    peak: Requests = {}
    for container in demand.init_containers:
        # Init containers run one at a time, beside the sidecars that were declared before them.
        running = added(sidecars, container_requests(container, defaults))
        peak = largest(peak, running)
        if container.sidecar:
            sidecars = running
    containers = (container_requests(container, defaults) for container in demand.containers)
    return largest(peak, added(sidecars, *containers))


def pod_level_requests(demand: Demand) -> Requests:
    """The pod's own requests, and those of its limits that stand in for one.

    A limit does so for huge pages, and for a resource that no container asks for. Up to Kubernetes
    1.36, a LimitRange's default does not count as asking. Later it does, which gives less.
    """
    asked = combined(demand, {}) if demand.pod.limits else {}
    limits = {r: n for r, n in demand.pod.limits if is_huge_pages(r) or r not in asked}
    return {r: n for r, n in (limits | dict(demand.pod.requests)).items() if is_pod_level(r)}


def is_huge_pages(resource: str) -> bool:
    return resource.startswith("hugepages-")


def is_pod_level(resource: str) -> bool:
    """Whether a pod can state the resource for all its containers together."""
    return resource in ("cpu", "memory") or is_huge_pages(resource)


def added(*parts: Mapping[str, int]) -> Requests:
    total: Requests = {}
    for part in parts:
        for resource, value in part.items():
            total[resource] = total.get(resource, 0) + value
    return total


def largest(first: Requests, second: Requests) -> Requests:
    return {r: max(first.get(r, 0), second.get(r, 0)) for r in first | second}
