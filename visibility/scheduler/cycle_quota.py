"""The quota that is left for the heads that come later in a cycle."""

from visibility.cache.quota.tree import QuotaNode, QuotaTree, ScratchQuota
from visibility.model.kueue.workload import Usage
from visibility.model.meta import Key
from visibility.model.vocabulary import Preemption
from visibility.scheduler.verdict import Verdict


class CycleQuota:
    """The quota as the cycle found it, less what it has promised, plus what victims will leave.

    What others free meanwhile is left for the next cycle, which hands it out in proper order.
    """

    def __init__(self, tree: QuotaTree, root: QuotaNode) -> None:
        self._queues = tree.queues
        self.scratch = ScratchQuota({root: root.copy(None)})
        self._victims: set[Key] = set()
        self.reclaimed_flavors: set[str] = set()
        """Those in which a head has taken victims from another ClusterQueue."""

    def shares_victims(self, verdict: Verdict) -> bool:
        """Whether an earlier head has taken one of its victims, or changes who should be one."""
        # The shares that chose them still count the earlier head's victims.
        if any(victim.reason is Preemption.FAIR_SHARING for victim in verdict.victims) and any(
            fr.flavor in self.reclaimed_flavors for fr in verdict.usage
        ):
            return True
        return any(victim.holder.workload.key in self._victims for victim in verdict.victims)

    def fits(self, queue: str, verdict: Verdict) -> bool:
        if self.shares_victims(verdict):
            return False
        node, usage = self._queues[queue], verdict.usage
        self._charge_victims(verdict, -1)
        fits = self.scratch[node].fits(usage)
        self._charge_victims(verdict, 1)
        # Without victims it would start at once, while those of others are still running.
        return fits and bool(verdict.victims or node.fits(usage))

    def take(self, queue: str, verdict: Verdict) -> None:
        """Counts a verdict that is about to be acted on."""
        self.set_aside(queue, verdict.usage)
        self._charge_victims(verdict, -1)
        self._victims.update(victim.holder.workload.key for victim in verdict.victims)
        if any(victim.holder.cluster_queue != queue for victim in verdict.victims):
            self.reclaimed_flavors.update(fr.flavor for fr in verdict.usage)

    def set_aside(self, queue: str, usage: Usage) -> None:
        self.scratch[self._queues[queue]].charge(usage)

    def keep_entitlement(self, queue: str, verdict: Verdict) -> None:
        """Sets aside the part of a request that its ClusterQueue's limits would still allow."""
        node, allowed = self.scratch[self._queues[queue]], {}
        for fr, amount in verdict.usage.items():
            quota = node.quotas.get(fr)
            extra = (quota.borrowing_limit if quota else None) if verdict.borrowing else 0
            if extra is not None:
                amount = min(amount, node.capacity.get(fr, 0) + extra - node.usage.get(fr, 0))
            allowed[fr] = max(0, amount)
        node.charge(allowed)

    def _charge_victims(self, verdict: Verdict, sign: int) -> None:
        for holder, _ in verdict.victims:
            self.scratch[self._queues[holder.cluster_queue]].charge(holder.usage, sign)
