"""Whether a pod could run on a flavor's nodes at all."""

from collections.abc import Iterator

from visibility.model.core.taints import Taint
from visibility.model.kueue.catalog import Flavor
from visibility.model.kueue.workload import PodSet
from visibility.model.selectors import matches
from visibility.model.vocabulary import Waiting
from visibility.scheduler.verdict import Blocker


def mismatches(pod_set: PodSet, flavor: Flavor) -> Iterator[Blocker]:
    shape, labels = pod_set.shape, flavor.node_labels

    def blocker(detail: str, taint: Taint | None = None, label: str = "") -> Blocker:
        reason = Waiting.NO_MATCHING_FLAVOR
        return Blocker(reason, detail, pod_set.name, flavor.name, taint=taint, label=label)

    for taint in flavor.taints:
        tolerations = (*shape.tolerations, *flavor.tolerations)
        if taint.repels and not any(toleration.tolerates(taint) for toleration in tolerations):
            detail = f"taint {taint} of flavor {flavor.name} is not tolerated"
            yield blocker(detail, taint=taint)

    # A flavor says nothing about labels that it does not set, so only its own keys are checked.
    for key, value in shape.node_selector:
        if labels.get(key, value) != value:
            detail = f"flavor {flavor.name} has {key}={labels[key]}, not {key}={value}"
            yield blocker(detail, label=key)
    terms = [tuple(r for r in term if r.key in labels) for term in shape.affinity_terms]
    if terms and not any(matches(term, labels) for term in terms):
        key = next(r.key for r in terms[0] if not r.matches(labels))
        detail = f"flavor {flavor.name} has {key}={labels[key]}, which node affinity rules out"
        yield blocker(detail, label=key)
