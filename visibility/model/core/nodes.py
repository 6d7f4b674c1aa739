"""Nodes, and the Karpenter NodePools that can add more."""

from functools import lru_cache
from sys import intern

import msgspec

from visibility.model.core.pod_rules import NODE_NAME
from visibility.model.core.taints import Taint
from visibility.model.document import Document
from visibility.model.meta import Record
from visibility.model.quantity import nanos_per_amount, parse_quantities, to_amount
from visibility.model.selectors import Requirement, Selector, parse_requirement
from visibility.model.times import parse_time

HOSTNAME = "kubernetes.io/hostname"
POOL_LABEL = "karpenter.sh/nodepool"
CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class Node(Record, frozen=True, gc=False, kw_only=True):
    """A Node. It has no resourceVersion, so that a heartbeat leaves the record equal."""

    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    """Only the taints that keep pods off."""
    cordoned: bool = False
    not_ready_since: int | None = None
    allocatable: dict[str, int] = {}


class NodePool(Record, frozen=True, kw_only=True):
    requirements: Selector = ()
    """What holds for the labels of any node that it adds."""
    taints: tuple[Taint, ...] = ()
    headroom: dict[str, int] = {}
    """How far it is from each of its limits."""
    grows: bool = True
    """Whether Karpenter would use it for a pending pod, limits aside."""


def parse_node(document: Document) -> Node:
    metadata, spec = document["metadata"], document.get("spec") or {}
    labels = {intern(key): value for key, value in (metadata.get("labels") or {}).items()}
    status = document.get("status") or {}
    allocatable = status.get("allocatable") or {}
    ready: Document = next((c for c in status.get("conditions") or () if c["type"] == "Ready"), {})
    is_ready = ready.get("status") == "True"
    return Node(
        name=metadata["name"],
        labels=labels | {NODE_NAME: metadata["name"]},
        taints=_taints(spec.get("taints")),
        cordoned=bool(spec.get("unschedulable")),
        not_ready_since=None if is_ready else parse_time(ready.get("lastTransitionTime")),
        allocatable=_amounts(tuple(allocatable.items())),
    )


def parse_node_pool(document: Document) -> NodePool:
    metadata, spec = document["metadata"], document.get("spec") or {}
    status, template = document.get("status") or {}, spec.get("template") or {}
    labels = (template.get("metadata") or {}).get("labels") or {}
    node = template.get("spec") or {}
    unready = any(
        (condition.get("type"), condition.get("status")) == ("Ready", "False")
        for condition in status.get("conditions") or ()
    )
    try:
        fixed = labels | {POOL_LABEL: metadata["name"]}
        used = dict(parse_quantities(status.get("resources")))
        return NodePool(
            name=metadata["name"],
            requirements=(
                *(Requirement(key, "In", (value,)) for key, value in sorted(fixed.items())),
                *map(_pool_requirement, node.get("requirements") or ()),
            ),
            # Startup taints are left out: they go away by themselves.
            taints=_taints(node.get("taints")),
            headroom={
                resource: max(0, limit - used.get(resource, 0)) // nanos_per_amount(resource)
                for resource, limit in parse_quantities(spec.get("limits"))
            },
            # A pool with `replicas` keeps that many nodes, whatever is pending.
            grows=not (unready or metadata.get("deletionTimestamp") or "replicas" in spec),
        )
    except (ValueError, msgspec.ValidationError) as error:
        return NodePool(name=metadata["name"], problem=str(error)[:300], grows=False)


def _pool_requirement(document: Document) -> Requirement:
    """Parses a requirement with Karpenter's two further operators, Gte and Lte."""
    if (operator := document.get("operator")) not in ("Gte", "Lte"):
        return parse_requirement(document)
    strict = parse_requirement(document | {"operator": operator[:2]})
    return strict._replace(values=(str(int(strict.values[0]) + (-1 if operator == "Gte" else 1)),))


def _taints(given: object) -> tuple[Taint, ...]:
    return tuple(taint for taint in msgspec.convert(given or (), tuple[Taint, ...]) if taint.repels)


@lru_cache(maxsize=256)
def _amounts(quantities: tuple[tuple[str, object], ...]) -> dict[str, int]:
    return {r: to_amount(r, nanos) for r, nanos in parse_quantities(dict(quantities))}
