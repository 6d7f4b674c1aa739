"""Places all pod sets of a verdict, and tries out whose eviction would make room for them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from visibility.cache.nodes.assumed_pods import AssumedPods
from visibility.cache.quota.holders import Holder
from visibility.cache.snapshot import Snapshot
from visibility.model.core.placement import PodRequirements
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.topology import TopologyAssignment
from visibility.model.kueue.workload import PodSetAssignment, Workload
from visibility.model.meta import Key
from visibility.model.steps import run_to_end
from visibility.scheduler.placement.attempts import Attempt, room_after, room_without
from visibility.scheduler.placement.pod_requirements import (
    PodSetRequest,
    assigned_requests,
    pod_requirements,
)
from visibility.scheduler.placement.results import failure_of, placement_of
from visibility.scheduler.topology.domains import DomainRoom
from visibility.scheduler.topology.run import could_hold, free_room

# One search for victims gets so many whole placements to find enough, and as many to spare some.
_MOST_PLACEMENTS = 16


class _Unit(NamedTuple):
    """A pod set that must be placed, and the leader of its group."""

    wanted: PodSetRequest
    pod: PodRequirements
    leader: PodSetRequest | None = None


class WorkloadPlacement:
    """Valid for one state of the snapshot."""

    def __init__(
        self,
        snapshot: Snapshot,
        queue: ClusterQueue,
        request: SchedulingRequest,
        assignments: tuple[PodSetAssignment, ...],
    ) -> None:
        self._snapshot = snapshot
        self._request = request
        self._assignments = assignments
        every = snapshot.store.places_every_pod(queue)
        self.units = [unit for unit in self._units() if every or unit.pod.topology]

    @property
    def is_too_large(self) -> bool:
        """Whether a pod set would not fit into its Topology even if that were empty."""
        columns = self._snapshot.assumed_pods.columns
        return any(
            u.pod.topology and not could_hold(columns, u.pod, u.wanted.pods) for u in self.units
        )

    def place(self, leaving: Sequence[Workload]) -> tuple[PodSetAssignment, ...] | Attempt:
        """The assignments with their domains, or else the first pod set that does not fit."""
        snapshot, request = self._snapshot, self._request
        assumed, previous = room_without(snapshot, leaving), list[PodSetRequest]()
        domains: dict[str, TopologyAssignment | None] = {}
        for wanted, pod, leader in self.units:
            for each in previous:
                given = domains.get(each.pod_set.name)
                assumed = room_after(snapshot, assumed, request, each, given)
            if failure := failure_of(assumed, pod, wanted.pods):
                return Attempt(wanted, pod, failure, assumed)
            previous = [wanted, leader] if leader else [wanted]
            if pod.topology:
                placement = placement_of(assumed, pod, wanted.pods)
                domains[wanted.pod_set.name] = placement.domains
                if leader and (host := placement.leader_domain):
                    together = tuple((values, leader.pods) for values, _ in host.domains)
                    domains[leader.pod_set.name] = host._replace(domains=together)
        return tuple(replace(a, topology=domains.get(a.pod_set)) for a in self._assignments)

    def _units(self) -> Iterator[_Unit]:
        all_wanted = [w for w in assigned_requests(self._request, self._assignments) if w.pods]
        while all_wanted:
            wanted = all_wanted.pop(0)
            pod = self._pod(wanted)
            fellows = (w for w in all_wanted if w.group and w.group == wanted.group)
            if not (pod.topology and (leader := next(fellows, None))):
                yield _Unit(wanted, pod)
                continue
            all_wanted.remove(leader)
            if leader.pods > wanted.pods:
                wanted, leader = leader, wanted
            taken = tuple((r, n * leader.pods) for r, n in self._pod(leader).amounts)
            pod = self._pod(wanted)
            topology = pod.topology and pod.topology._replace(leader=taken)
            yield _Unit(wanted, pod._replace(topology=topology), leader)

    def _pod(self, wanted: PodSetRequest) -> PodRequirements:
        return pod_requirements(self._snapshot, self._request, wanted)


class NodeTrial:
    """Follows a search for victims on the nodes.

    The room in a Topology is kept up to date as holders come and go, which is cheap. Only where
    that cannot settle it are the pods placed in full, and only so often.
    """

    def __init__(self, snapshot: Snapshot, placement: WorkloadPlacement) -> None:
        self._snapshot = snapshot
        self._placement = placement
        self._leaving: dict[Key, Workload] = {}
        self._placements = 0
        first, *others = placement.units
        self._is_settled_by_room = bool(first.pod.topology and not (others or first.pod.spreads))

    def charge(self, holder: Holder, sign: int) -> None:
        workload, index = holder.workload, self._assumed.columns.index
        if sign < 0:
            self._leaving[workload.key] = workload
        else:
            del self._leaving[workload.key]
        for node, amounts, pods in self._assumed.charges_of(workload):
            for room, _ in self._rooms if node in index else ():
                room.release(index[node], amounts, -sign * pods)

    def fits(self) -> bool:
        if any(room.room_in(room.roomiest()) < pods for room, pods in self._rooms):
            return False
        if self._is_settled_by_room:
            return True
        self._placements += 1
        if self._placements > 2 * _MOST_PLACEMENTS:
            return False
        return not isinstance(self._placement.place(list(self._leaving.values())), Attempt)

    @property
    def is_spent(self) -> bool:
        return self._placements >= _MOST_PLACEMENTS

    @cached_property
    def _assumed(self) -> AssumedPods:
        return room_without(self._snapshot, ())

    @cached_property
    def _rooms(self) -> list[tuple[DomainRoom, int]]:
        units = (unit for unit in self._placement.units if unit.pod.topology)
        return [(run_to_end(free_room(self._assumed, u.pod)), u.wanted.pods) for u in units]
