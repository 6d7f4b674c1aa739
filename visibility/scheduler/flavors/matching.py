"""Whether a pod could run on a flavor's nodes at all."""

from collections.abc import Iterator

from visibility.cache.store import Store
from visibility.model.core.taints import Taint
from visibility.model.kueue.catalog import Flavor
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import PodSet
from visibility.model.names import Mode
from visibility.model.selectors import matches
from visibility.model.vocabulary import Waiting
from visibility.scheduler.verdict import Blocker

NO_TOPOLOGY = "its request for a topology, since no ResourceFlavor has a topologyName"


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


class TopologyMatcher:
    """Whether a flavor's Topology, or its lack of one, suits a pod set. For one Workload."""

    def __init__(self, store: Store, queue: ClusterQueue) -> None:
        self._store = store
        self._queue = queue
        self.chosen: dict[tuple[str, str], str] = {}
        """The flavor with a Topology that each pod set, and each group of them, has been given."""

    def note(self, pod_set: PodSet, flavor: str) -> None:
        if self._store.topology_flavors([flavor]):
            self.chosen |= dict.fromkeys(_sharers(pod_set), flavor)

    def mismatches(self, pod_set: PodSet, flavor: Flavor) -> Iterator[Blocker]:
        if (pod_set.topology or flavor.topology) and (detail := self._problem(pod_set, flavor)):
            yield Blocker(Waiting.NO_MATCHING_FLAVOR, detail, pod_set.name, flavor.name)
        for sharer in _sharers(pod_set) if flavor.topology else ():
            if (other := self.chosen.get(sharer, flavor.name)) != flavor.name:
                detail = f"its pods are placed in the Topology of flavor {other}"
                yield Blocker(Waiting.FOR_QUOTA, detail, pod_set.name, flavor.name)

    def _problem(self, pod_set: PodSet, flavor: Flavor) -> str:
        store, flavors = self._store, self._queue.policy.flavors
        if pod_set.topology is None:
            is_implied = len(store.topology_flavors(flavors)) == len(flavors)
            return (
                ""
                if is_implied
                else f"flavor {flavor.name} takes only pods that ask for a topology"
            )
        if not flavor.topology:
            return "" if ignores_topology(store) else f"flavor {flavor.name} has no Topology"
        topology = store.topologies.named(flavor.topology)
        misfit = pod_set.topology.misfit(topology.levels) if topology else "does not exist"
        return f"Topology {flavor.topology} of flavor {flavor.name} {misfit}" if misfit else ""


def ignores_topology(store: Store) -> bool:
    """Whether requests for a topology have no effect, since no administrator has set one up."""
    return store.mode is Mode.ADMIT and not store.has_topologies


def _sharers(pod_set: PodSet) -> list[tuple[str, str]]:
    group = pod_set.topology.group if pod_set.topology else ""
    return [("pod set", pod_set.name), *([("group", group)] if group else ())]
