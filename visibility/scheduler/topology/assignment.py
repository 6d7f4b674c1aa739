"""Chooses the domains for a pod set, from the room that each has.

A required or preferred level is met in as few domains as can be, and the tightest of those. An
unconstrained pod set fills the fullest domains first, which keeps the emptier ones whole.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from visibility.model.core.nodes import HOSTNAME
from visibility.model.kueue.topology import Mode, TopologyAssignment
from visibility.scheduler.topology.domains import Domain, DomainRoom, Values


class Part(NamedTuple):
    domain: Domain
    pods: int
    has_leader: bool = False


def scopes(room: DomainRoom, count: int) -> Iterator[list[Domain]]:
    """The domains that could hold all pods, a level at a time. Each list has the tightest first."""
    levels, request, _ = room.topology
    anywhere = 1 if request.slices else len(levels)
    depth = levels.index(request.level) + 1 if request.level else anywhere
    wider = {Mode.REQUIRED: (), Mode.PREFERRED: range(depth - 1, -1, -1), Mode.UNCONSTRAINED: (0,)}
    for each in (depth, *wider[request.mode]):
        if fitting := [domain for domain in room.by_depth[each] if room.room_in(domain) >= count]:
            yield sorted(fitting, key=lambda domain: (room.room_in(domain), domain.unsliced))


def assign(room: DomainRoom, count: int) -> list[Part] | None:
    """The lowest domains with their pods, in the order of their label values."""
    levels, request, leader = room.topology
    whole = -(-count // room.slice_sizes[0]) * room.slice_sizes[0]
    if (fitting := next(scopes(room, whole), None)) is None:
        return None
    packs, all_pods = request.mode is Mode.UNCONSTRAINED, Part(fitting[0], whole, bool(leader))
    parts = [all_pods]
    if packs and not request.slices:
        parts = _divide(room, all_pods, [fitting[0]] if fitting[0].values else room.by_depth[-1])
    while (depth := len(parts[0].domain.values)) < len(levels):
        # Down to the level of its slices, pods may still move between the domains chosen so far.
        if depth < room.slice_depth:
            parts = _divide(room, all_pods, [c for part in parts for c in part.domain.children])
        else:
            parts = [each for part in parts for each in _divide(room, part, part.domain.children)]
    parts.sort(key=lambda part: part.domain.values)
    return list(_first_pods(parts, count))


def _divide(room: DomainRoom, whole: Part, domains: Sequence[Domain]) -> list[Part]:
    packs, left, parts = room.topology.request.mode is Mode.UNCONSTRAINED, whole.pods, []
    # Within a slice Kueue begins with the fullest domain, whatever was asked for.
    sign = 1 if packs or len(domains[0].values) > room.slice_depth else -1
    order = sorted(domains, key=lambda domain: (sign * domain.pods, domain.unsliced, domain.values))
    if whole.has_leader:
        spare = sum(domain.pods for domain in order) - left
        hosts = [d for d in order if d.beside_leader >= max(0, d.pods - spare)]
        tight = [] if packs else [domain for domain in hosts if domain.beside_leader >= left]
        host = min(tight, key=lambda domain: domain.beside_leader, default=hosts[0])
        order.remove(host)
        parts.append(Part(host, min(left, host.beside_leader), has_leader=True))
        left -= parts[0].pods
    for index, domain in enumerate(order):
        if left and domain.pods >= left and not packs:
            enough = (each for each in order[index:] if each.pods >= left)
            return [*parts, Part(min(enough, key=lambda each: each.pods), left)]
        if pods := min(left, domain.pods):
            parts.append(Part(domain, pods))
            left -= pods
    return parts


def _first_pods(parts: list[Part], count: int) -> Iterator[Part]:
    """Leaves out what was only asked for to make the last slice whole."""
    for part in parts:
        yield part._replace(pods=min(part.pods, count))
        count -= min(part.pods, count)


def stored_form(levels: tuple[str, ...], pods: dict[Values, int]) -> TopologyAssignment:
    start = -1 if levels[-1] == HOSTNAME else 0
    return TopologyAssignment(levels[start:], tuple((v[start:], n) for v, n in pods.items() if n))
