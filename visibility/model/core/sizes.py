"""Smaller requests for a pod's containers: the least that a Job accepts, or what it was given."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from visibility.model.core.resizing import limit_follows, parse_request
from visibility.model.core.shape import PodShape
from visibility.model.document import Document
from visibility.model.names import MIN_REQUESTS_ANNOTATION
from visibility.model.quantity import nanos_per_amount, to_amount

# Each costs the admission loop a binary search.
_MOST_MINIMUMS = 8


class Size(NamedTuple):
    container: int
    """Its index in the template's `containers`."""
    resource: str
    amount: int


class Minimums(NamedTuple):
    sizes: tuple[Size, ...] = ()
    """In the order written, which is the order of importance."""
    problem: str = ""


def parse_minimums(text: str | None, pod_spec: Document) -> Minimums:
    """Reads `[CONTAINER:]RESOURCE=QUANTITY,...`, for a pod spec that has a valid shape."""
    if text is None:
        return Minimums()
    containers = tuple(str(c.get("name", "")) for c in pod_spec.get("containers") or ())
    try:
        return _parse(text, containers)
    except ValueError as error:
        return Minimums(problem=f"annotation {MIN_REQUESTS_ANNOTATION}: {error}")


@lru_cache(maxsize=1024)
def _parse(text: str, containers: tuple[str, ...]) -> Minimums:
    entries = text.split(",")
    if len(entries) > _MOST_MINIMUMS:
        raise ValueError(f"it may have at most {_MOST_MINIMUMS} entries")
    sizes: dict[tuple[int, str], Size] = {}
    for entry in entries:
        name, colon, request = (part.strip() for part in entry.rpartition(":"))
        resource, amount = parse_request(request)
        if colon and name not in containers:
            raise ValueError(f"the pod has no container {name[:80]!r}")
        if not colon and len(containers) != 1:
            raise ValueError(f"name one of the pod's containers, as in CONTAINER:{request}")
        index = containers.index(name) if colon else 0
        if not amount:
            raise ValueError(f"{resource} must be more than 0")
        if (index, resource) in sizes:
            raise ValueError(f"{resource} is given twice")
        sizes[index, resource] = Size(index, resource, amount)
    return Minimums(tuple(sizes.values()))


def full_amount(shape: PodShape, size: Size) -> int:
    """What the shape requests in that place; 0 if nothing."""
    containers = shape.demand.containers
    if not 0 <= size.container < len(containers):
        return 0
    container = containers[size.container]
    declared = dict(container.limits) | dict(container.requests)
    return to_amount(size.resource, declared.get(size.resource, 0))


def savings(shape: PodShape, sizes: Iterable[Size]) -> tuple[Size, ...]:
    """The sizes that are below the shape's request. No other is ever applied."""
    return tuple(size for size in sizes if size.amount < full_amount(shape, size))


def shrunk(shape: PodShape, sizes: Iterable[Size]) -> PodShape:
    """The shape of the template that `resizing.resized` makes."""
    containers = list(shape.demand.containers)
    for index, resource, amount in savings(shape, sizes):
        requests, limits = dict(containers[index].requests), dict(containers[index].limits)
        nanos = amount * nanos_per_amount(resource)
        if limit_follows(resource, requests.get(resource), limits.get(resource), nanos):
            limits[resource] = nanos
        requests[resource] = nanos
        asked, most = tuple(sorted(requests.items())), tuple(sorted(limits.items()))
        containers[index] = replace(containers[index], requests=asked, limits=most)
    return replace(shape, demand=replace(shape.demand, containers=tuple(containers)))
