"""Tries out evictions on scratch quota."""

from collections.abc import Callable, Iterable

from visibility.cache.quota.holders import Holder
from visibility.cache.quota.tree import QuotaTree, ScratchQuota
from visibility.scheduler.verdict import Victim


class Trial:
    def __init__(self, tree: QuotaTree) -> None:
        self._queues = tree.queues
        self.scratch = ScratchQuota()

    def charge(self, holder: Holder, sign: int) -> None:
        self.scratch[self._queues[holder.cluster_queue]].charge(holder.usage, sign)

    def fewest(self, candidates: Iterable[Victim], fits: Callable[[], bool]) -> tuple[Victim, ...]:
        """The first candidates that make the request fit, less any that can stay.

        Each is discharged before the next is asked for.
        """
        chosen: list[Victim] = []
        for victim in candidates:
            chosen.append(victim)
            self.charge(victim.holder, -1)
            if fits():
                break
        else:
            return ()
        needed: list[Victim] = []
        for victim in reversed(chosen):
            self.charge(victim.holder, 1)
            if not fits():
                self.charge(victim.holder, -1)
                needed.append(victim)
        return tuple(reversed(needed))
