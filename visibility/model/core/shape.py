"""What admission needs to know of a pod template. Equal shapes are one object."""

from functools import lru_cache
from typing import Any

import msgspec

from visibility.model.core.taints import Toleration
from visibility.model.document import Document
from visibility.model.quantity import NANO, Quantities, parse_quantities
from visibility.model.selectors import Selector, parse_requirement


class Resources(msgspec.Struct, frozen=True, gc=False):
    requests: Quantities = ()
    limits: Quantities = ()
    sidecar: bool = False


class Demand(msgspec.Struct, frozen=True, gc=False):
    """The part of a shape that costs quota."""

    containers: tuple[Resources, ...] = ()
    init_containers: tuple[Resources, ...] = ()
    pod: Resources = Resources()
    overhead: Quantities = ()
    runtime_class: str = ""


class PodShape(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    demand: Demand = Demand()
    node_selector: tuple[tuple[str, str], ...] = ()
    affinity_terms: tuple[Selector, ...] = ()
    """Required node affinity: one term must match."""
    tolerations: tuple[Toleration, ...] = ()
    claims_devices: bool = False
    problem: str = ""
    """Why the template cannot be read; the other fields are then empty."""


class _Requirements(msgspec.Struct):
    requests: dict[str, Any] | None = None
    limits: dict[str, Any] | None = None


class _Container(msgspec.Struct, rename="camel"):
    resources: _Requirements | None = None
    restart_policy: str | None = None


class _Term(msgspec.Struct, rename="camel"):
    match_expressions: list[Document] | None = None


class _NodeSelector(msgspec.Struct, rename="camel"):
    node_selector_terms: list[_Term] | None = None


class _NodeAffinity(msgspec.Struct, rename="camel"):
    required_during_scheduling_ignored_during_execution: _NodeSelector | None = None


class _Affinity(msgspec.Struct, rename="camel"):
    node_affinity: _NodeAffinity | None = None


class _PodSpec(msgspec.Struct, rename="camel"):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    resources: _Requirements | None = None
    overhead: dict[str, Any] | None = None
    runtime_class_name: str | None = None
    node_selector: dict[str, str] | None = None
    affinity: _Affinity | None = None
    tolerations: list[Toleration] | None = None
    resource_claims: list[Any] | None = None


def parse_shape(pod_spec: object) -> PodShape:
    """Reads a pod spec. It never raises: a Workload's template has no schema."""
    try:
        relevant = msgspec.convert(pod_spec or {}, _PodSpec)
    except msgspec.ValidationError as error:
        return PodShape(problem=f"invalid pod template: {error}"[:300])
    # Names, images and arguments are gone by now, so a whole sweep shares one cache entry.
    return _interned(msgspec.json.encode(relevant))


@lru_cache(maxsize=4096)
def _interned(encoded: bytes) -> PodShape:
    spec = msgspec.json.decode(encoded, type=_PodSpec)
    try:
        return PodShape(
            demand=Demand(
                containers=tuple(_resources(c.resources) for c in spec.containers or ()),
                init_containers=tuple(
                    _resources(c.resources, sidecar=c.restart_policy == "Always")
                    for c in spec.init_containers or ()
                ),
                pod=_resources(spec.resources),
                overhead=_rounded(spec.overhead),
                runtime_class=spec.runtime_class_name or "",
            ),
            node_selector=tuple(sorted((spec.node_selector or {}).items())),
            affinity_terms=_affinity_terms(spec.affinity),
            tolerations=tuple(spec.tolerations or ()),
            claims_devices=bool(spec.resource_claims),
        )
    except ValueError as error:
        return PodShape(problem=f"invalid pod template: {error}"[:300])


def _resources(given: _Requirements | None, sidecar: bool = False) -> Resources:
    given = given or _Requirements()
    return Resources(_rounded(given.requests), _rounded(given.limits), sidecar)


def _rounded(values: dict[str, Any] | None) -> Quantities:
    """kube-apiserver rounds each of a pod's quantities up to thousandths, before any are added."""
    return tuple((r, nanos + -nanos % (NANO // 1000)) for r, nanos in parse_quantities(values))


def _affinity_terms(affinity: _Affinity | None) -> tuple[Selector, ...]:
    if affinity is None or affinity.node_affinity is None:
        return ()
    required = affinity.node_affinity.required_during_scheduling_ignored_during_execution
    terms = required.node_selector_terms if required else None
    return tuple(tuple(map(parse_requirement, t.match_expressions or ())) for t in terms or ())
