"""The room that is free on each node, less what the unbound pods of admitted Workloads will take.

As in kube-scheduler, such pods are "assumed" onto nodes. A change only notes that a Workload's plan
is `due`, and scheduler/placement/assume.py makes it when somebody next asks about nodes.
"""

import copy
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from cachetools import FIFOCache

from visibility.cache.nodes.node_cache import NodeCache, NodeChanges
from visibility.cache.table import either
from visibility.model import vocabulary
from visibility.model.core.placement import Labels, Placement, PodRequirements
from visibility.model.core.pods import Amounts, Pod, pod_set_claim
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.names import POD_FRAMEWORK

MOST_ANSWERS = 512


class AssumedPlacement(NamedTuple):
    """Where the unbound pods of one admitted pod set are expected to go."""

    pod_set: str
    labels: Labels
    requirements: PodRequirements
    placement: Placement


def no_answers() -> FIFOCache[Hashable, Any]:
    return FIFOCache(MOST_ANSWERS)


class AssumedPods:
    def __init__(self, node_cache: NodeCache) -> None:
        self.node_cache = node_cache
        self.columns = node_cache.columns
        self.plans: dict[Key, tuple[AssumedPlacement, ...]] = {}
        self.due: dict[Key, Workload] = {}
        self.removed: frozenset[str] = frozenset()
        """In a copy, the claims whose pods are taken to have left."""
        self.pool_usage: dict[str, Counter[str]] = {}
        """What plans take of each NodePool's headroom."""
        self.epoch = 0
        """Rises with every change from outside, but not when a plan that was due is made."""
        self.answers = no_answers()
        """Memoized placements. A change replaces it and never empties it, as copies share it."""
        self.live = True
        """False in a simulation, where no pod event comes."""
        self._free: dict[str, list[int]] | None = None
        self._planned: dict[Key, Workload] = {}
        self._unfinished: dict[Key, None] = {}
        self._claimants: dict[str, Workload] = {}

    @property
    def free(self) -> dict[str, list[int]]:
        """Each node's room by resource, in the order of `columns`; negative if overcommitted."""
        if self._free is None:
            nodes, nothing = self.columns.nodes, dict[str, int]()
            rows = [(n.allocatable, self.node_cache.used.get(n.name, nothing)) for n in nodes]
            self._free = {
                resource: [has.get(resource, 0) - used.get(resource, 0) for has, used in rows]
                for resource in set[str]().union(*(node.allocatable for node in nodes))
            }
            for plans in self.plans.values():
                self._charge_nodes(plans, 1)
        return self._free

    def copy(self) -> "AssumedPods":
        """A copy for what-ifs, which follows neither the NodeCache nor the original."""
        clone = copy.copy(self)
        clone._free = {resource: list(column) for resource, column in self.free.items()}
        clone.plans, clone.due = dict(self.plans), dict(self.due)
        clone._planned, clone._claimants = dict(self._planned), {}
        clone._unfinished = dict(self._unfinished)
        clone.pool_usage = {pool: Counter(used) for pool, used in self.pool_usage.items()}
        return clone

    def pods_of(self, workload: Workload, pod_set: str, counter: Counter[str]) -> int:
        """How many pods of this pod set one of the NodeCache's counters holds."""
        claims = _claims(workload, pod_set)
        return sum(counter[claim] for claim in claims if claim not in self.removed)

    def topology_pods(self, workload: Workload, pod_set: str) -> list[Pod]:
        """A pod set's pods that are released to domains, with those that are being deleted."""
        claims = (claim for claim in _claims(workload, pod_set) if claim not in self.removed)
        by_claim = self.node_cache.topology_pods
        return [pod for claim in claims for pod in by_claim.get(claim, {}).values()]

    def claimant(self, claim: str) -> Workload | None:
        return self._claimants.get(claim)

    def charges_of(self, workload: Workload) -> Iterator[tuple[str, Amounts, int]]:
        """What it takes under topology-aware scheduling: a node, one pod's share, and how many."""
        for plan in self.plans.get(workload.key, ()):
            for node, pods in plan.placement.nodes.items():
                yield node, plan.requirements.amounts, pods
        for pod_set in workload.pod_sets:
            for pod in self.topology_pods(workload, pod_set.name):
                yield pod.node, pod.pod_class.amounts, 1

    def refused(self) -> set[Key]:
        """The Workloads with a pod that the scheduler has left unbound."""
        claims = self.node_cache.refused.keys() & self._claimants.keys()
        return {self._claimants[claim].key for claim in claims}

    def update_workload(self, old: Workload | None, new: Workload | None) -> bool:
        """Takes note of a Workload's change. Returns whether nodes may have more room for it."""
        before, after = (w if w and w.reservation else None for w in (old, new))
        if _needs(before) == _needs(after):
            return False
        key = either(before, after).key
        freed = self.forget(key)
        self.due.pop(key, None)
        for claim in _all_claims(before):
            self._claimants.pop(claim, None)
        if after:
            self.due[key] = after
            self._claimants |= dict.fromkeys(_all_claims(after), after)
        if freed:
            self._retry_unfinished()
        self._changed()
        if before and not (after or self.live):
            # Its pods leave with its quota.
            self.remove_pods_of([before])
            return True
        return freed

    def apply_changes(self, batch: NodeChanges) -> None:
        affected = set(batch.nodes)
        if batch.nodes:
            self.columns, self._free = self.node_cache.columns, None
        for node, amounts, sign in batch.charges:
            self._charge(node, amounts, sign)
        affected.update(node for node, _, sign in batch.charges if sign > 0 and self._is_over(node))
        for claim in batch.claims & self._claimants.keys():
            self._plan_again(self._claimants[claim])
        for key, plans in list(self.plans.items()) if affected else ():
            placements = (plan.placement for plan in plans)
            if any(p.new_nodes or not affected.isdisjoint(p.nodes) for p in placements):
                self._plan_again(self._planned[key])
        self._retry_unfinished()
        self._changed()

    def assume(self, workload: Workload, plan: AssumedPlacement) -> None:
        self.plans[workload.key] = (*self.plans.get(workload.key, ()), plan)
        self._planned[workload.key] = workload
        if plan.placement.fit_error:
            self._unfinished[workload.key] = None
        if plan.placement.fitting:
            self._charge_plans((plan,), 1)

    def forget(self, key: Key) -> bool:
        self._planned.pop(key, None)
        self._unfinished.pop(key, None)
        if plans := [plan for plan in self.plans.pop(key, ()) if plan.placement.fitting]:
            self._charge_plans(plans, -1)
        return bool(plans)

    def remove_pods_of(self, workloads: Iterable[Workload]) -> None:
        """Frees the room of these Workloads' pods, bound or not. Only for a copy."""
        leaving: dict[str, set[str]] = {}
        for workload in workloads:
            self.forget(workload.key)
            self.due.pop(workload.key, None)
            for claim in _all_claims(workload):
                if claim not in self.removed:
                    leaving.setdefault(workload.namespace, set()).add(claim)
        for namespace, claims in leaving.items():
            for pod in [p for p in self.node_cache.pods.applied_in(namespace) if p.claim in claims]:
                self._charge(pod.node, pod.pod_class.amounts, -1)
                self.removed |= {pod.claim}
        self._retry_unfinished()
        self._changed()

    def _changed(self) -> None:
        self.epoch += 1
        self.answers = no_answers()

    def _plan_again(self, workload: Workload) -> None:
        self.forget(workload.key)
        self.due[workload.key] = workload

    def _retry_unfinished(self) -> None:
        """Plans again for pods that found no node: they come first for any room that appears."""
        for key in list(self._unfinished):
            self._plan_again(self._planned[key])

    def _is_over(self, node: str) -> bool:
        index = self.columns.index.get(node)
        if index is None or not self.plans:
            return False
        return any(column[index] < 0 for column in self.free.values())

    def _charge_plans(self, plans: Iterable[AssumedPlacement], sign: int) -> None:
        self.answers = no_answers()
        self._charge_nodes(plans, sign)
        for plan in plans:
            for node, pods in plan.placement.new_nodes.items():
                amounts = {resource: sign * pods * n for resource, n in plan.requirements.amounts}
                self.pool_usage.setdefault(node.pool, Counter()).update(amounts)

    def _charge_nodes(self, plans: Iterable[AssumedPlacement], sign: int) -> None:
        for plan in plans:
            for node, pods in plan.placement.nodes.items():
                self._charge(node, plan.requirements.amounts, sign * pods)

    def _charge(self, node: str, amounts: Amounts, pods: int) -> None:
        if self._free is not None and (index := self.columns.index.get(node)) is not None:
            for resource, amount in amounts:
                if column := self._free.get(resource):
                    column[index] -= pods * amount


def _needs(workload: Workload | None) -> object:
    """All of a Workload with quota that the number and kind of its unbound pods depends on."""
    return workload and (
        workload.uid,
        workload.admission and workload.admission.assignments,
        workload.pod_sets,
        workload.reclaimable,
        workload.admitted,
        workload.evicted,
        workload.when(vocabulary.PODS_READY) is not None,
        workload.when(vocabulary.ORPHANED) is not None,
    )


def _claims(workload: Workload, pod_set: str) -> Iterator[str]:
    yield pod_set_claim(workload.namespace, workload.name, pod_set)
    owner = workload.job_uid or (workload.owner.uid if workload.owner else "")
    # Not every pod of a StatefulSet is a member of its group.
    if owner and len(workload.pod_sets) == 1 and workload.framework != POD_FRAMEWORK:
        yield owner


def _all_claims(workload: Workload | None) -> list[str]:
    return [c for p in workload.pod_sets for c in _claims(workload, p.name)] if workload else []
