"""The order of Workloads, as byte strings that compare in one step."""

import struct

from visibility.model import vocabulary
from visibility.model.kueue.workload import Workload
from visibility.model.meta import Key
from visibility.model.names import Mode
from visibility.model.vocabulary import Eviction

Rank = bytes

_PREFIX = struct.Struct(">?QQQ")
_MIDPOINT = 2**63
_NO_STAMP = 2**64 - 1


def last_of_priority(rank: Rank) -> Rank:
    """Comes after every rank of the same priority, and before those of lower ones."""
    holds_head, priority, _, _ = _PREFIX.unpack_from(rank)
    return _PREFIX.pack(holds_head, priority, _NO_STAMP, _NO_STAMP)


class Ranking:
    """Ranks Workloads: a preemptor that holds the head, then by priority, timestamp, stamp and UID.

    Fair-sharing usage comes before all of these, but belongs to a LocalQueue, not a Workload.
    """

    def __init__(self, mode: Mode) -> None:
        self._uses_stamps = mode is Mode.ADMIT
        self.strict_queues: frozenset[Key] = frozenset()
        """The LocalQueues of StrictFIFO ClusterQueues, where no preemptor holds the head."""
        self.requeues_at_eviction = True
        self._latest = b""

    def rank(self, workload: Workload) -> Rank:
        holds_head = workload.awaits_victims and workload.local_queue not in self.strict_queues
        seconds, stamp = self.arrival(workload)
        prefix = _PREFIX.pack(
            not holds_head, _MIDPOINT - workload.priority, _MIDPOINT + seconds, stamp
        )
        # Every index asks for the rank of a newcomer, and they can all keep the same bytes.
        if (rank := prefix + workload.uid.encode()) != self._latest:
            self._latest = rank
        return self._latest

    def arrival(self, workload: Workload) -> tuple[int, int]:
        """The queue timestamp in whole seconds, and the stamp that breaks its ties."""
        stamp = workload.submitted_at if self._uses_stamps else None
        if self._uses_stamps and workload.released_at:
            # Or a held Workload would move up the queue without ever being in anybody's way.
            stamp = max(stamp or workload.created * 1_000_000, workload.released_at)
        seconds = workload.created if stamp is None else stamp // 1_000_000
        evicted = workload.when(vocabulary.EVICTED)
        if evicted and (
            evicted.reason == Eviction.ADMISSION_CHECK
            or (evicted.reason == Eviction.PODS_READY_TIMEOUT and self.requeues_at_eviction)
        ):
            # Kueue takes that time even if it precedes creation, as after a restore from backup.
            seconds = max(seconds, evicted.since) if self._uses_stamps else evicted.since
        return seconds, _NO_STAMP if stamp is None else stamp

    @staticmethod
    def depends_on_configuration(workload: Workload) -> bool:
        return workload.awaits_victims or workload.evicted
