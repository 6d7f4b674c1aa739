"""A placement, in the shape of the published schemas."""

from visibility.api.models import placement as models
from visibility.insight.explain.placement_status import PlacementStatus, PodSetPlacementStatus
from visibility.model.core.placement import Distribution, FitError

_MOST_OBSTACLES = 12


def placement(placement_status: PlacementStatus | None) -> models.Placement | None:
    if placement_status is None:
        return None
    return models.Placement(
        result=placement_status.result.value,
        message=f"{placement_status.message[0].upper()}{placement_status.message[1:]}.",
        required=placement_status.required,
        pod_sets=[_pod_set(each) for each in placement_status.pod_sets],
        not_modelled=list(placement_status.unmodelled),
        malformed=list(placement_status.malformed),
    )


def _pod_set(placement_status: PodSetPlacementStatus) -> models.PodSetPlacement:
    found = placement_status.placement
    return models.PodSetPlacement(
        name=placement_status.wanted.pod_set.name,
        flavors=list(placement_status.wanted.flavors),
        pods=found.pods + placement_status.scheduled,
        scheduled=placement_status.scheduled,
        fitting=found.fitting,
        on_new_nodes=found.on_new_nodes,
        node_pools=sorted({node.pool for node in found.new_nodes}),
        spread=[_spread(distribution) for distribution in found.distributions],
        obstacles=_obstacles(found.fit_error) if found.fit_error else [],
        remedy=placement_status.spread_change,
    )


def _spread(distribution: Distribution) -> models.SpreadCount:
    return models.SpreadCount(
        topology_key=distribution.spread.key,
        max_skew=distribution.spread.max_skew,
        total_domains=distribution.domains,
        domains=[models.Domain(name=name, pods=pods) for name, pods in distribution.counts],
    )


def _obstacles(fit_error: FitError) -> list[models.NodeObstacle]:
    pools = ((failure, 0) for failure in fit_error.pools[:_MOST_OBSTACLES])
    return [
        models.NodeObstacle(
            reason=failure.reason.value,
            subject=failure.subject,
            nodes=nodes,
            node_pool=failure.pool,
        )
        for failure, nodes in (*fit_error.nodes[:_MOST_OBSTACLES], *pools)
    ]
