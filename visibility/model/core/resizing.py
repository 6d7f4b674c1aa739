"""Changing a container's requests, by the same rules for the admission loop and the CLI."""

import re
from collections.abc import Mapping

from visibility.model.document import Document
from visibility.model.quantity import (
    format_amount,
    nanos_per_amount,
    parse_quantities,
    parse_quantity,
    to_amount,
)

GATE = "MutablePodResourcesForSuspendedJobs"
GATE_IS_OFF = (
    "this cluster does not let a suspended Job's resources change: that needs the feature gate "
    f"{GATE} (alpha in Kubernetes 1.35, on by default from 1.36)"
)

_RESOURCE = re.compile(
    r"cpu|memory|ephemeral-storage|hugepages-[1-9][0-9]{0,8}[KMG]i"
    r"|[a-z0-9][-a-z0-9.]{0,252}/[A-Za-z0-9][-A-Za-z0-9_.]{0,62}"
)
_MEBIBYTE = 2**20


def parse_request(text: str) -> tuple[str, int]:
    """The resource and amount in `cpu=500m`. Raises ValueError."""
    resource, equals, quantity = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"{text[:80]!r} is not RESOURCE=QUANTITY, such as cpu=2")
    if not _RESOURCE.fullmatch(resource):
        examples = "cpu, memory or nvidia.com/gpu"
        raise ValueError(f"{resource[:80]!r} is not a resource such as {examples}")
    try:
        nanos = parse_quantity(quantity)
    except ValueError as error:
        raise ValueError(f"{resource}: {error}") from None
    unit = _page_size(resource) or 1
    if nanos % (unit * nanos_per_amount(resource)):
        multiple = format_amount(resource, unit)
        raise ValueError(f"{resource}: {quantity} is not a multiple of {multiple}")
    return resource, to_amount(resource, nanos)


def step(resource: str) -> int:
    """The amount by which a request is worth changing."""
    in_bytes = resource in ("memory", "ephemeral-storage")
    return _page_size(resource) or (_MEBIBYTE if in_bytes else 1)


def limit_follows(resource: str, request: int | None, limit: int | None, new: int) -> bool:
    """Whether the limit must be set to the new request. All three are nanos."""
    extended = "/" in resource and "kubernetes.io/" not in resource
    if extended or _page_size(resource):
        return True
    # One that equals the request stays equal, which keeps the pod's QoS class.
    return limit is not None and (request in (None, limit) or limit < new)


def resized(container: Document, amounts: Mapping[str, int]) -> Document:
    """A copy with these requests, and with limits that are valid for them."""
    resources = container.get("resources") or {}
    requests, limits = (dict(resources.get(side) or {}) for side in ("requests", "limits"))
    for resource, amount in amounts.items():
        request, limit = (_nanos(side, resource) for side in (requests, limits))
        requests[resource] = format_amount(resource, amount)
        if limit_follows(resource, request, limit, amount * nanos_per_amount(resource)):
            limits[resource] = requests[resource]
    changed = {"requests": requests} | ({"limits": limits} if limits else {})
    return container | {"resources": resources | changed}


def requested(container: Document) -> dict[str, int]:
    """A container's requests as amounts. A limit stands in for a request that is not made."""
    resources = container.get("resources") or {}
    given = (resources.get("limits") or {}) | (resources.get("requests") or {})
    return {resource: to_amount(resource, nanos) for resource, nanos in parse_quantities(given)}


def is_immutable(code: int, message: str) -> bool:
    """Whether kube-apiserver refused to let a Job's template change. It names no gate."""
    return code == 422 and "spec.template" in message and "field is immutable" in message


def may_be_resized(job: Document) -> bool:
    """Whether a cluster with the gate is sure to allow it now, so that a refusal means no gate."""
    status, spec = job.get("status") or {}, job["spec"]
    conditions = status.get("conditions") or ()
    noticed = any((c["type"], c["status"]) == ("Suspended", "True") for c in conditions)
    # Another controller may never set the condition.
    foreign = spec.get("managedBy") not in (None, "kubernetes.io/job-controller")
    return bool(spec.get("suspend")) and not status.get("active") and (noticed or foreign)


def _nanos(quantities: Mapping[str, object], resource: str) -> int | None:
    return parse_quantity(quantities[resource]) if resource in quantities else None


def _page_size(resource: str) -> int:
    """The size of a huge page; 0 for any other resource."""
    size = resource.removeprefix("hugepages-")
    return 0 if size == resource or "/" in size else to_amount(resource, parse_quantity(size))
