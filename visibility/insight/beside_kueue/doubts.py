"""Why an answer beside Kueue may be wrong, in words. Tenants read these."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from visibility.cache.cache import Cache
from visibility.insight.beside_kueue.agreement import Agreement
from visibility.insight.beside_kueue.refusals import Refusals
from visibility.insight.explain.evaluation import CohortEvaluation
from visibility.model.core.nodes import HOSTNAME
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload
from visibility.model.names import Mode
from visibility.scheduler.verdict import Verdict

TOO_MANY = "Too many Workloads wait to look at all, so it is not certain who goes first."
UNKNOWN_SCOPE = "Kueue's configuration is not known, so it may queue such a Job after all."
_OUTCOME = "so the reason and the start time may be wrong"


@dataclass
class Doubts:
    _cache: Cache
    _agreement: Agreement
    _refusals: Refusals

    def of(self, queue: ClusterQueue, workload: Workload | None = None) -> tuple[str, ...]:
        """Those of a ClusterQueue, or of a Workload that waits in it."""
        if self._cache.store.mode is Mode.ADMIT:
            return ()
        found = [*self._cache.order_doubts(queue.name), *self._of_kueue(queue)]
        found += _not_modelled(self._features(queue))
        found += _not_modelled(workload.unsupported if workload else ())
        if surprises := self._agreement.surprises(queue):
            where = "cohort" if queue.policy.cohort else "ClusterQueue"
            counted = f"{surprises[0]} of Kueue's last {surprises[1]} decisions in this {where}"
            found.append(f"{counted} were not as expected, {_OUTCOME}.")
        elif self._refusals.any_beside(queue) and not (workload and workload.refusal):
            found.append(f"Kueue refuses others here for a cause that is not modelled, {_OUTCOME}.")
        return tuple(dict.fromkeys(found))

    def of_preview(
        self, evaluation: CohortEvaluation, queue: ClusterQueue, verdict: Verdict, starts: bool
    ) -> Iterator[str]:
        """Where the outcome of a dry run depends on Kueue's timing."""
        store = self._cache.store
        if store.mode is Mode.ADMIT:
            return
        if starts:
            has_choice = len(queue.policy.flavors) > 1 and store.settings.fair_sharing
            if has_choice and len(verdict.victims) > 1:
                yield "Kueue chooses again as each victim stops, so the flavor may be another."
        elif (viable := evaluation.viable_heads()) and any(
            h.workload.refusal for h in viable.heads
        ):
            yield "Kueue has refused a Workload that we expect to go first, so this may start."

    def _of_kueue(self, queue: ClusterQueue) -> Iterator[str]:
        store = self._cache.store
        kueue, has_topology = store.kueue, store.topology_flavors(queue.policy.flavors)
        has_share = queue.policy.cohort and queue.status.get("fairSharing")
        if kueue and kueue.problem and not store.has_own_settings:
            yield f"Kueue's configuration cannot be read, {_OUTCOME}."
        elif has_share and not (store.settings.fair_sharing or (kueue and kueue.settings)):
            yield f"Kueue shares this cohort fairly, and the settings do not, {_OUTCOME}."
        for gate in kueue.gates if kueue else ():
            if has_topology or not gate.startswith(("TAS", "Topology", "SchedulerLibrary")):
                yield from _not_modelled([f"Kueue's feature gate {gate}"])

    def _features(self, queue: ClusterQueue) -> Iterator[str]:
        store = self._cache.store
        yield from queue.unsupported
        for rule in queue.policy.checks:
            if check := store.admission_checks.named(rule.name):
                yield from check.unsupported
        for flavor in store.topology_flavors(queue.policy.flavors):
            topology = store.topologies.named(flavor.topology)
            if topology and topology.levels[-1:] != (HOSTNAME,):
                yield "that Kueue adds up the nodes of a domain, where a Topology has no host level"


def _not_modelled(features: Iterable[str]) -> list[str]:
    return [
        f"Not modelled: {feature}. The reason and the start time may be wrong."
        for feature in features
    ]
