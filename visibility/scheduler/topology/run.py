"""Places a pod set in the domains of its flavor's Topology."""

import copy
import itertools
from collections import Counter
from collections.abc import Sequence

from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.cache.nodes.columns import NodeColumns
from visibility.model.core.placement import DomainShortage, FitError, Placement, PodRequirements
from visibility.model.core.taints import Toleration
from visibility.model.selectors import Requirement
from visibility.model.steps import Steps, run_to_end
from visibility.scheduler.placement.filters import feasible_nodes
from visibility.scheduler.placement.run import PlacementRun
from visibility.scheduler.topology.assignment import assign, scopes, stored_form
from visibility.scheduler.topology.domains import Domain, DomainRoom, Free, Values, leaves_of

# With spread constraints, each domain that is tried costs a whole placement.
_TRIED_PER_LEVEL = 8
# Most pod sets are small enough for the first few nodes to show that they could fit.
_FEW_LEAVES = 16
# Kubernetes sets these on a node for as long as it is out of service.
_PASSING_TAINTS = tuple(
    Toleration(key=f"node.kubernetes.io/{name}", operator="Exists")
    for name in (
        "disk-pressure",
        "memory-pressure",
        "network-unavailable",
        "not-ready",
        "pid-pressure",
        "unreachable",
        "unschedulable",
    )
)


def free_room(assumed: AssumedPods, pod: PodRequirements) -> Steps[DomainRoom]:
    return (yield from _room(assumed.columns, pod, assumed.free, in_service=True))


def place(assumed: AssumedPods, pod: PodRequirements, count: int) -> Steps[Placement]:
    room = yield from free_room(assumed, pod)
    yield
    if pod.spreads:
        placement = yield from _place_spread(assumed, pod, room, count)
    else:
        placement = _place(assumed.columns, room, count)
    if placement:
        return placement
    empty = yield from _empty_room(assumed.columns, pod)
    best = room.roomiest()
    same = next((d for d in empty.by_depth[len(best.values)] if d.values == best.values), best)
    figures = (room.room_in(best), empty.room_in(same), empty.room_in(empty.roomiest()))
    fills_nodes = all(empty.room_on(n) <= 1 for leaf in empty.by_depth[-1] for n in leaf.nodes)
    free, capacity, most = (max(0, figure) for figure in figures)
    shortage = DomainShortage(free, capacity, most, fills_nodes)
    return Placement(count, min(free, count - 1), fit_error=FitError((), domains=shortage))


def could_hold(columns: NodeColumns, pod: PodRequirements, count: int) -> bool:
    """Whether so many could ever be placed. No change of any pod makes it out of date."""
    for most_leaves in (_FEW_LEAVES, None):
        if (room := columns.largest.get((pod, most_leaves))) is None:
            empty = run_to_end(_empty_room(columns, pod, most_leaves))
            room = columns.largest[pod, most_leaves] = empty.room_in(empty.roomiest())
        if room >= count:
            return True
    return False


def _room(
    columns: NodeColumns,
    pod: PodRequirements,
    free: Free,
    in_service: bool,
    most_leaves: int | None = None,
) -> Steps[DomainRoom]:
    assert pod.topology is not None
    leaves = leaves_of(columns, pod.flavor, pod.topology.levels)
    if most_leaves:
        leaves = dict(itertools.islice(leaves.items(), most_leaves))
    yield
    key = (pod._replace(amounts=(), topology=None), in_service)
    if (usable := columns.derived.get(key)) is None:
        usable = [False] * len(columns.nodes)
        for index in (yield from feasible_nodes(columns, pod)).usable:
            node = columns.nodes[index]
            usable[index] = not (in_service and (node.cordoned or node.not_ready_since is not None))
        columns.derived[key] = usable
        yield
    return DomainRoom(leaves, pod.amounts, pod.topology, free, usable)


def _empty_room(
    columns: NodeColumns, pod: PodRequirements, most_leaves: int | None = None
) -> Steps[DomainRoom]:
    tolerant = pod._replace(tolerations=pod.tolerations + _PASSING_TAINTS)
    return (yield from _room(columns, tolerant, columns.allocatable, False, most_leaves))


def _place(columns: NodeColumns, room: DomainRoom, count: int) -> Placement | None:
    if (parts := assign(room, count)) is None:
        return None
    levels, nodes = room.topology.levels, {}
    for leaf, pods, _ in parts:
        for node, n in fill(leaf.nodes, list(map(room.room_on, leaf.nodes)), pods).items():
            nodes[columns.nodes[node].name] = n
    leader = {part.domain.values: 1 for part in parts if part.has_leader}
    return Placement(
        count,
        count,
        nodes,
        domains=stored_form(levels, {part.domain.values: part.pods for part in parts}),
        leader_domain=stored_form(levels, leader) if leader else None,
    )


def fill(nodes: Sequence[int], room: Sequence[int], pods: int) -> dict[int, int]:
    """Where one domain's pods are expected to go. The roomiest node is charged any excess."""
    order, placed = sorted(zip(room, nodes, strict=True), reverse=True), Counter[int]()
    for space, node in order:
        placed[node] = min(max(0, space), pods)
        pods -= placed[node]
    for _, node in order[:1]:
        placed[node] += pods
    return +placed


def _place_spread(
    assumed: AssumedPods, pod: PodRequirements, room: DomainRoom, count: int
) -> Steps[Placement | None]:
    """Spreads the pods within the first domain where that works."""
    (levels, _, leader), bare = room.topology, copy.copy(assumed)
    bare.columns = columns = assumed.columns.without_pools
    # In one host, any spread holds, which is not what its user meant.
    wide_enough = (each for each in scopes(room, count) if each[0].children or room.required_depth)
    for scope in itertools.chain.from_iterable(each[:_TRIED_PER_LEVEL] for each in wide_enough):
        within = tuple(
            Requirement(k, "In", (v,)) for k, v in zip(levels, scope.values, strict=False)
        )
        run = yield from PlacementRun.begin(bare, pod._replace(selector=pod.selector + within))
        leaves = {node: leaf for leaf in _leaves(scope) for node in leaf.nodes}
        run.room = [room.room_on(n) if n in leaves else 0 for n in range(len(columns.nodes))]
        host = max(leaves, key=lambda node: room.room_on(node, leader)) if leader else None
        if host is not None:
            run.room[host] = room.room_on(host, leader)
        yield from run.place(count, naming_nodes=True)
        pods = Counter[Values]()
        for node, n in run.nodes.items():
            pods[leaves[node].values] += n
        if run.placed == count and _has_whole_slices(room, pods):
            return Placement(
                count,
                count,
                {columns.nodes[node].name: n for node, n in run.nodes.items()},
                distributions=tuple(constraint.distribution() for constraint in run.constraints),
                domains=stored_form(levels, dict(sorted(pods.items()))),
                leader_domain=None
                if host is None
                else stored_form(levels, {leaves[host].values: 1}),
            )
    return None


def _leaves(domain: Domain) -> list[Domain]:
    return [leaf for child in domain.children for leaf in _leaves(child)] or [domain]


def _has_whole_slices(room: DomainRoom, pods: Counter[Values]) -> bool:
    for depth, size in enumerate(room.slice_sizes):
        totals = Counter[Values]()
        for values, n in pods.items():
            totals[values[:depth]] += n
        if depth and any(n % size for n in totals.values()):
            return False
    return True
