"""Finds other nodes for the pods that were assigned to one that has failed."""

from collections import Counter

from msgspec.structs import replace

from visibility.cache.snapshot import Snapshot
from visibility.model.core.nodes import CORDON, HOSTNAME, Node
from visibility.model.core.placement import PodRequirements, TopologyRequirements
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.topology import Mode, TopologyAssignment
from visibility.model.kueue.workload import Admission, PodSetAssignment, Workload
from visibility.model.selectors import Requirement
from visibility.scheduler.placement.attempts import room_after, room_without
from visibility.scheduler.placement.filters import untolerated
from visibility.scheduler.placement.pod_requirements import assigned_requests, pod_requirements
from visibility.scheduler.placement.results import placement_of
from visibility.scheduler.topology.domains import Values, leaves_of


def hosts_of(given: PodSetAssignment) -> dict[str, int]:
    """Its pods by host name. Empty unless it was assigned to single nodes."""
    if given.topology is None or given.topology.levels[-1] != HOSTNAME:
        return {}
    return {values[-1]: count for values, count in given.topology.domains}


def requirements_of(snapshot: Snapshot, workload: Workload, pod_set: str) -> PodRequirements:
    """What the pods of an admitted pod set ask of a node."""
    assert workload.admission is not None
    all_wanted = assigned_requests(workload, workload.admission.assignments)
    wanted = next(each for each in all_wanted if each.pod_set.name == pod_set)
    request = SchedulingRequest.of(workload)
    return pod_requirements(snapshot, request, wanted, workload.owner, workload.checks)


def refuses(node: Node, pod: PodRequirements) -> bool:
    """Whether a cordon or a taint keeps the pod off the node."""
    return untolerated(pod, (*node.taints, *[CORDON] * node.cordoned)) is not None


def without_host(snapshot: Snapshot, workload: Workload, host: str) -> Admission | None:
    """Its admission with that host's pods elsewhere. None if their constraints leave no room."""
    assert workload.admission is not None
    assumed, request = room_without(snapshot, ()), SchedulingRequest.of(workload)
    assignments = {given.pod_set: given for given in workload.admission.assignments}
    all_wanted = assigned_requests(workload, assignments.values())
    for wanted in all_wanted:
        given = assignments[wanted.pod_set.name]
        if not (count := hosts_of(given).get(host)):
            continue
        pod = pod_requirements(snapshot, request, wanted, workload.owner, workload.checks)
        if pod.topology is None:
            return None
        levels, asked, _ = pod.topology
        paths = {values[-1]: values for values in leaves_of(assumed.columns, pod.flavor, levels)}
        paths.pop(host, None)
        fellows = [w for w in all_wanted if asked.group and w.group == asked.group] or [wanted]
        anchors = [name for w in fellows for name in hosts_of(assignments[w.pod_set.name])]
        own = {paths[name]: n for name, n in hosts_of(given).items() if name in paths}
        scope = _scope(pod.topology, own, [paths[name] for name in anchors if name in paths], count)
        within = [Requirement(k, "In", (v,)) for k, v in zip(levels, scope, strict=False)]
        slices = tuple(each for each in asked.slices if count % each.size == 0)
        pod = pod._replace(
            selector=(*pod.selector, *within, Requirement(HOSTNAME, "NotIn", (host,))),
            topology=TopologyRequirements(levels, replace(asked, slices=slices)),
            spreads=(),
        )
        if (found := placement_of(assumed, pod, count).domains) is None:
            return None
        assumed = room_after(snapshot, assumed, request, wanted._replace(pods=count), found)
        assert given.topology is not None
        assignments[given.pod_set] = replace(given, topology=_swapped(given.topology, host, found))
    return replace(workload.admission, assignments=tuple(assignments.values()))


def _scope(
    topology: TopologyRequirements, own: dict[Values, int], anchors: list[Values], missing: int
) -> Values:
    """The domain to stay in: that of the slice that lacks these pods, or else the required one."""
    levels, request, _ = topology
    for each in reversed(request.slices):
        totals = Counter[Values]()
        for values, count in own.items():
            totals[values[: levels.index(each.topology) + 1]] += count
        for values, count in totals.items():
            if missing % each.size and (count + missing) % each.size == 0:
                return values
    is_bound = request.mode is Mode.REQUIRED and anchors
    return anchors[0][: levels.index(request.level) + 1] if is_bound else ()


def _swapped(old: TopologyAssignment, host: str, new: TopologyAssignment) -> TopologyAssignment:
    """The new domains take the host's place in the list, so the other ranks stay where they are."""
    pods = Counter[Values]()
    for values, count in old.domains:
        pods.update(dict(new.domains) if values[-1] == host else {values[-1:]: count})
    return TopologyAssignment(new.levels, tuple(pods.items()))
