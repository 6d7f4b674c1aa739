"""The choice of flavors in a ClusterQueue that admits only what can be placed."""

from collections.abc import Sequence

from visibility.cache.snapshot import Snapshot
from visibility.model.core.sizes import Size
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.vocabulary import Waiting
from visibility.scheduler.flavors.assigner import FlavorAssigner
from visibility.scheduler.placement.attempts import Attempt, room_after, room_without
from visibility.scheduler.placement.pod_requirements import assigned_requests, pod_requirements
from visibility.scheduler.placement.results import failure_of
from visibility.scheduler.verdict import Blocker, Fit, Verdict
from visibility.workload.pod_requests import Requests

_MOST_ROUNDS = 64
_UNKNOWN = Blocker(Waiting.FOR_NODES, "the server has not caught up with the nodes and pods")

_Exclusions = dict[tuple[str, str], Blocker]


class PlacingAssigner(FlavorAssigner):
    """Lets quota choose flavors, and while the pods do not fit, choose again without those."""

    def assign(
        self, per_pod: Sequence[Requests], counts: Sequence[int], sizes: tuple[Size, ...] = ()
    ) -> Verdict:
        untried: list[_Exclusions] = [{}]
        tried, refusal = set[frozenset[tuple[str, str]]](), None
        while untried and len(tried) < _MOST_ROUNDS:
            self.excluded = untried.pop()
            if (key := frozenset(self.excluded)) in tried:
                continue
            tried.add(key)
            verdict = super().assign(per_pod, counts, sizes)
            if not verdict.viable:
                refusal = refusal or verdict
                continue
            if not self._snapshot.knows_nodes:
                return _waiting(_UNKNOWN)
            if (failure := unplaced(self._snapshot, self._request, verdict)) is None:
                return verdict
            last, wanted = _blocker(failure), failure.wanted
            # Its nodes are those that all its flavors have in common, so any one may be to blame.
            untried += (self.excluded | {(wanted.pod_set.name, f): last} for f in wanted.flavors)
        return refusal or _waiting(last)


def unplaced(snapshot: Snapshot, request: SchedulingRequest, verdict: Verdict) -> Attempt | None:
    """The first pod set that would not fit on its flavors' nodes, once the victims have left."""
    assumed = room_without(snapshot, [victim.holder.workload for victim in verdict.victims])
    previous = None
    for wanted in assigned_requests(request, verdict.assignments):
        if wanted.pods:
            if previous:
                assumed = room_after(snapshot, assumed, request, previous)
            pod = pod_requirements(snapshot, request, wanted)
            if failure := failure_of(assumed, pod, wanted.pods):
                return Attempt(wanted, pod, failure, assumed)
            previous = wanted
    return None


def _blocker(failure: Attempt) -> Blocker:
    pod_set, flavors, *_ = failure.wanted
    where = f" of flavor {' and '.join(flavors)}" if flavors else ""
    detail, flavor = f"its pods do not all fit on the nodes{where}", flavors[-1] if flavors else ""
    return Blocker(Waiting.FOR_NODES, detail, pod_set.name, flavor, attempt=failure)


def _waiting(blocker: Blocker) -> Verdict:
    return Verdict(Fit.NONE, reason=Waiting.FOR_NODES, blockers=(blocker,))
