"""The choice of flavors in a ClusterQueue whose verdicts depend on the nodes."""

import functools
from collections.abc import Sequence

from visibility.model.core.sizes import Size
from visibility.model.vocabulary import Waiting
from visibility.scheduler.flavors.assigner import FlavorAssigner
from visibility.scheduler.placement.attempts import Attempt
from visibility.scheduler.placement.workload import NodeTrial, WorkloadPlacement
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
            outcome = self._on_nodes(verdict)
            if isinstance(outcome, Verdict):
                if outcome.viable or outcome is not verdict:
                    return outcome
                refusal = refusal or verdict
                continue
            last, wanted = _blocker(outcome), outcome.wanted
            # Its nodes are those that all its flavors have in common, so any one may be to blame.
            untried += (self.excluded | {(wanted.pod_set.name, f): last} for f in wanted.flavors)
        return refusal or _waiting(last)

    def _on_nodes(self, verdict: Verdict) -> Verdict | Attempt:
        """The verdict with domains, or with the victims that the nodes call for; or the failure."""
        snapshot = self._snapshot
        if not (verdict.viable or (verdict.assignments and snapshot.store.has_topologies)):
            return verdict
        placement = WorkloadPlacement(snapshot, self._queue, self._request, verdict.assignments)
        if not placement.units:
            return verdict
        if not snapshot.knows_nodes:
            return _waiting(_UNKNOWN) if verdict.viable else verdict
        if not (verdict.viable or placement.is_too_large):
            return verdict
        outcome = placement.place([victim.holder.workload for victim in verdict.victims])
        if not isinstance(outcome, Attempt):
            return verdict._replace(assignments=outcome) if verdict.viable else verdict
        if outcome.placement.never_fits:
            return outcome
        if not verdict.viable:
            return verdict
        trial = functools.partial(NodeTrial, snapshot, placement)
        if not (victims := self._find_victims(verdict.usage, trial)):
            return outcome
        blockers = (*verdict.blockers, _blocker(outcome))
        fit, reason = self._fit(victims), Waiting.FOR_VICTIMS
        return verdict._replace(fit=fit, victims=victims, reason=reason, blockers=blockers)


def _blocker(failure: Attempt) -> Blocker:
    pod_set, flavors, *_ = failure.wanted
    where = f" of flavor {' and '.join(flavors)}" if flavors else ""
    detail, flavor = f"its pods do not all fit on the nodes{where}", flavors[-1] if flavors else ""
    if failure.placement.never_fits:
        detail = f"the topology{where} is too small for its pods"
        return Blocker(Waiting.TOPOLOGY, detail, pod_set.name, flavor, attempt=failure)
    return Blocker(Waiting.FOR_NODES, detail, pod_set.name, flavor, attempt=failure)


def _waiting(blocker: Blocker) -> Verdict:
    return Verdict(Fit.NONE, reason=blocker.reason, blockers=(blocker,))
