"""Why a pod set does not fit into the domains of its Topology, in figures."""

from visibility.model.core.nodes import HOSTNAME
from visibility.model.core.placement import DomainShortage, PodRequirements
from visibility.model.kueue.topology import Mode


def describe_shortage(pod: PodRequirements, pods: int, shortage: DomainShortage) -> str:
    assert pod.topology is not None
    _, request, leader = pod.topology
    free, capacity, largest, fills_nodes = shortage
    in_nodes = fills_nodes and largest > 0 and HOSTNAME not in request.levels
    unit = ("node" if in_nodes else "pod") + "s" * (pods != 1)
    text = f"needs {pods} {unit}" if in_nodes else f"needs room for {pods} {unit}"
    text += " and their leader" if leader else ""
    best = biggest = "the flavor"
    if request.mode is Mode.REQUIRED:
        domain = _noun(request.level)
        text += f" in one {domain}"
        best, biggest = f"the best {domain}", f"the largest {domain}"
    text += "".join(f", {each.size} to a {_noun(each.topology)}" for each in request.slices)
    if largest < pods:
        return f"{text}; {biggest} {'has' if in_nodes else 'holds'} {largest}"
    if free >= pods:
        return f"{text}; where there is that room, its spread constraints cannot be met"
    return f"{text}; {best} has {free} of {capacity} free"


def _noun(level: str) -> str:
    return "node" if level == HOSTNAME else level.rpartition("/")[2]
