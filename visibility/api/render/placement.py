"""A siting, in the shape of the published schemas."""

from visibility.api.models import placement as models
from visibility.insight.explain.placement_status import PlacementStatus, PodSetPlacementStatus
from visibility.model.core.placement import Distribution, FitError

_MOST_OBSTACLES = 12


def placement(siting: PlacementStatus | None) -> models.Placement | None:
    if siting is None:
        return None
    return models.Placement(
        result=siting.result.value,
        message=f"{siting.message[0].upper()}{siting.message[1:]}.",
        required=siting.required,
        pod_sets=[_pod_set(each) for each in siting.pod_sets],
        not_modelled=list(siting.unmodelled),
        malformed=list(siting.malformed),
    )


def _pod_set(siting: PodSetPlacementStatus) -> models.PodSetPlacement:
    found = siting.placement
    return models.PodSetPlacement(
        name=siting.wish.pod_set.name,
        flavors=list(siting.wish.flavors),
        pods=found.pods + siting.scheduled,
        scheduled=siting.scheduled,
        fitting=found.fitting,
        on_new_nodes=found.on_new_nodes,
        node_pools=sorted({node.pool for node in found.new_nodes}),
        spread=[_spread(distribution) for distribution in found.distributions],
        obstacles=_obstacles(found.obstruction) if found.obstruction else [],
        remedy=siting.remedy,
    )


def _spread(distribution: Distribution) -> models.SpreadCount:
    return models.SpreadCount(
        topology_key=distribution.spread.key,
        max_skew=distribution.spread.max_skew,
        total_domains=distribution.domains,
        domains=[models.Domain(name=name, pods=pods) for name, pods in distribution.counts],
    )


def _obstacles(obstruction: FitError) -> list[models.NodeObstacle]:
    pools = ((bar, 0) for bar in obstruction.pools[:_MOST_OBSTACLES])
    return [
        models.NodeObstacle(
            reason=bar.reason.value, subject=bar.subject, nodes=nodes, node_pool=bar.pool
        )
        for bar, nodes in (*obstruction.nodes[:_MOST_OBSTACLES], *pools)
    ]
