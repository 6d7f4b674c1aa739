"""The pods that a Workload would get, with all that is added to its template on the way."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from visibility.cache.snapshot import Snapshot
from visibility.jobframework.registry import SHIPPED_ADAPTERS
from visibility.model import names
from visibility.model.core.placement import UNNAMED_OWNER, PodRequirements, TopologyRequirements
from visibility.model.core.pod_rules import Spread
from visibility.model.core.pods import node_amounts
from visibility.model.core.sizes import Size, shrunk
from visibility.model.core.taints import Toleration
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.topology import TopologyRequest
from visibility.model.kueue.workload import AdmissionCheckState, PodSet, PodSetAssignment, Workload
from visibility.model.meta import Owner
from visibility.model.selectors import Requirement, Selector
from visibility.scheduler.placement.run import MOST_SPREAD_PODS
from visibility.workload.pod_requests import pod_nanos

# Each is tried on every node.
_MOST_REQUIREMENTS = 64


class PodSetRequest(NamedTuple):
    pod_set: PodSet
    flavors: tuple[str, ...]
    pods: int
    sizes: tuple[Size, ...] = ()

    @property
    def group(self) -> str:
        return self.pod_set.topology.group if self.pod_set.topology else ""


def assigned_requests(
    workload: Workload | SchedulingRequest, assignments: Iterable[PodSetAssignment]
) -> list[PodSetRequest]:
    pod_sets = {pod_set.name: pod_set for pod_set in workload.pod_sets}
    return [
        PodSetRequest(
            pod_set,
            tuple(dict.fromkeys(fr.flavor for fr, _ in assignment.usage)),
            min(assignment.count, workload.remaining(pod_set)),
            assignment.sizes,
        )
        for assignment in assignments
        if (pod_set := pod_sets.get(assignment.pod_set))
    ]


def pod_requirements(
    snapshot: Snapshot,
    request: SchedulingRequest,
    wanted: PodSetRequest,
    owner: Owner | None = None,
    checks: Iterable[AdmissionCheckState] = (),
) -> PodRequirements:
    """What one pod asks of a node. `owner` is given once it has pods, `checks` once it has quota.

    Raises InvalidResourcesError.
    """
    pod_set = wanted.pod_set
    shape = shrunk(pod_set.shape, wanted.sizes) if wanted.sizes else pod_set.shape
    flavors = list(filter(None, map(snapshot.store.flavors.named, wanted.flavors)))
    selector, tolerations = list(shape.node_selector), list(shape.tolerations)
    tolerations += (toleration for flavor in flavors for toleration in flavor.tolerations)
    if runtime_class := snapshot.store.runtime_classes.named(shape.demand.runtime_class):
        selector += runtime_class.node_selector
        tolerations += runtime_class.tolerations
    for update in _check_updates(checks, pod_set):
        selector += update.node_selector.items()
        tolerations += update.tolerations
    topology = next(
        filter(None, (snapshot.store.topologies.named(f.topology) for f in flavors)), None
    )
    asked = pod_set.topology or TopologyRequest()
    is_served = topology and topology.levels and not asked.misfit(topology.levels)
    requirements = PodRequirements(
        node_amounts(pod_nanos(snapshot, request.namespace, shape)),
        selecting(label for flavor in flavors for label in flavor.node_labels.items()),
        selecting(selector)[:_MOST_REQUIREMENTS],
        None if _is_too_long(pod_set) else _terms(pod_set),
        tuple(tolerations),
        topology=TopologyRequirements(topology.levels, asked) if topology and is_served else None,
    )
    if not pod_set.rules.spreads:
        return requirements
    labels = pod_labels(snapshot, request, pod_set, owner)
    spreads = tuple(_merged(spread, labels) for spread in pod_set.rules.spreads)
    looked_at = {r.key for spread in spreads for r in spread.selector or ()}
    kept = tuple(sorted(label for label in labels.items() if label[0] in looked_at))
    return requirements._replace(spreads=spreads, namespace=request.namespace, labels=kept)


def pod_labels(
    snapshot: Snapshot, request: SchedulingRequest, pod_set: PodSet, owner: Owner | None = None
) -> dict[str, str]:
    """A pod's known labels: what the controllers add, and what its own constraints look at."""
    local_queue = snapshot.store.local_queues.find((request.namespace, request.queue_name))
    labels = {names.POD_SET_LABEL: pod_set.name}
    if local_queue:
        labels[names.LOCAL_QUEUE_LABEL] = local_queue.name
        labels[names.CLUSTER_QUEUE_LABEL] = local_queue.cluster_queue
    if adapter := SHIPPED_ADAPTERS.get(request.framework):
        labels |= dict.fromkeys(adapter.name_labels, owner.name if owner else UNNAMED_OWNER)
        labels |= dict.fromkeys(adapter.uid_labels, owner.uid if owner else UNNAMED_OWNER)
    return labels | dict(pod_set.rules.labels)


def unmodelled(pod_set: PodSet) -> Iterator[str]:
    yield from pod_set.rules.unmodelled
    if _is_too_long(pod_set) or len(pod_set.shape.node_selector) > _MOST_REQUIREMENTS:
        yield f"more than {_MOST_REQUIREMENTS} rules for node labels"
    if pod_set.rules.spreads and pod_set.count > MOST_SPREAD_PODS:
        yield f"the spread of pods after the first {MOST_SPREAD_PODS}"


def selecting(labels: Iterable[tuple[str, str]]) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(set(labels)))


def _is_too_long(pod_set: PodSet) -> bool:
    terms = (*pod_set.shape.affinity_terms, *pod_set.rules.field_terms)
    return sum(map(len, terms)) > _MOST_REQUIREMENTS


def _terms(pod_set: PodSet) -> tuple[Selector, ...] | None:
    terms, fields = pod_set.shape.affinity_terms, pod_set.rules.field_terms
    if len(fields) == len(terms):
        terms = tuple(a + b for a, b in zip(terms, fields, strict=True))
    # Unlike an empty label selector, an empty term matches nothing.
    return tuple(filter(None, terms)) if terms else None


def _merged(spread: Spread, labels: dict[str, str]) -> Spread:
    if spread.selector is None or not spread.match_label_keys:
        return spread
    own = selecting((key, labels[key]) for key in spread.match_label_keys if key in labels)
    return replace(spread, selector=spread.selector + own, match_label_keys=())


class _Update(msgspec.Struct, rename="camel"):
    name: str
    node_selector: dict[str, str] = {}
    tolerations: list[Toleration] = []


def _check_updates(checks: Iterable[AdmissionCheckState], pod_set: PodSet) -> Iterator[_Update]:
    for check in checks:
        for document in check.pod_set_updates:
            try:
                update = msgspec.convert(document, _Update)
            except msgspec.ValidationError:
                continue
            if update.name == pod_set.name:
                yield update
