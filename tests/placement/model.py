"""Placement, one pod at a time and with the choice of node left to the caller."""

from collections import Counter

from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.steps import run_to_end
from visibility.scheduler.placement.pod_requirements import PodSetRequest, pod_requirements
from visibility.scheduler.placement.run import PlacementRun


def trial_for(cache, workload):
    """For the first pod set of a Workload that has no quota yet."""
    ask = pod_requirements(
        cache.snapshot, SchedulingRequest.of(workload), PodSetRequest(workload.pod_sets[0], (), 1)
    )
    return run_to_end(PlacementRun.begin(cache.snapshot.assumed_pods, ask))


def allowed(cache, workload, placed=()):
    """The nodes that may take the next pod, once a pod is on each of `placed`."""
    trial = trial_for(cache, workload)
    for node in map(trial.columns.index.get, placed):
        trial.room[node] -= 1
        for level in trial.constraints:
            level.add(level.domains[node])
    return {
        trial.columns.nodes[n].name for n in trial.with_room() if trial.violated_spread(n) is None
    }


def allowed_order(cache, workload, nodes):
    """An order in which each of these nodes was allowed when its pod came, or None."""
    seen, paths = set(), [()]
    while paths:
        path = paths.pop()
        if not (left := Counter(nodes) - Counter(path)):
            return path
        if (state := tuple(sorted(path))) not in seen:
            seen.add(state)
            paths += ((*path, node) for node in allowed(cache, workload, path) & set(left))
    return None
