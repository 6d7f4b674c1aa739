"""All that has been learned, in bounded space.

Adding a run twice, or runs in another order, changes nothing. So every replica learns from its own
watch and from what is stored, and none needs to know what the others have seen.
"""

from visibility.insight.estimates.learning.calibration import Calibration
from visibility.insight.estimates.learning.runs import Run
from visibility.model.meta import Key

RUNS_PER_QUEUE = 32
"""For a pool, and at least for a LocalQueue."""
MOST_RUNS = 256
"""For a LocalQueue. Rare long runs hold much of the quota, and a short memory has none of them."""
_ALL_RUNS = 32_768
MOST_QUEUES = 1024
"""LocalQueues. One that is forgotten goes by its pool."""
MOST_POOLS = 4096
"""Counted apart, since a ClusterQueue without its pool gives no times at all."""
MOST_CALIBRATIONS = 128

Runs = tuple[Run, ...]
"""The latest first."""


def pool(cluster_queue: str) -> Key:
    """The key for all LocalQueues of a ClusterQueue; given none, for Jobs under limits alone."""
    return ("", cluster_queue)


class History:
    def __init__(self) -> None:
        self.runs: dict[Key, Runs] = {}
        """By LocalQueue and by pool."""
        self.calibrations: dict[str, Calibration] = {}
        """By ClusterQueue; the one that was idle longest comes first."""
        self.revision = 0
        self._local_queues: set[Key] = set()
        self._pools: set[Key] = set()

    def copy_from(self, original: "History") -> None:
        self.runs, self.calibrations = original.runs.copy(), original.calibrations.copy()
        self._local_queues, self._pools = original._local_queues.copy(), original._pools.copy()

    def of(self, queue: Key) -> Runs:
        return self.runs.get(queue, ())

    def add(self, queue: Key, runs: Runs) -> bool:
        """Adds runs to a queue's, and returns whether any was new."""
        known = self.of(queue)
        if runs == known[: len(runs)]:
            return False
        distinct = {run[:2]: run for run in (*runs, *known)}
        latest = tuple(sorted(distinct.values(), reverse=True)[: self._depth(queue)])
        if latest == known:
            return False
        self.runs[queue] = latest
        self.revision += 1
        peers, most = (self._local_queues, MOST_QUEUES) if queue[0] else (self._pools, MOST_POOLS)
        peers.add(queue)
        if len(peers) > most:
            # Many at once, so that a long tail of queues does not cost a scan for each.
            for idle in sorted(peers, key=lambda key: (self.runs[key], key))[: most // 16]:
                peers.remove(idle)
                del self.runs[idle]
        return True

    def _depth(self, queue: Key) -> int:
        if not queue[0]:
            return RUNS_PER_QUEUE
        return max(RUNS_PER_QUEUE, min(MOST_RUNS, _ALL_RUNS // (len(self._local_queues) + 1)))

    def calibration(self, cluster_queue: str) -> Calibration:
        return self.calibrations.get(cluster_queue) or Calibration()

    def calibrate(self, cluster_queue: str, calibration: Calibration) -> None:
        """Keeps a calibration if it has seen more than the present one: two cannot be merged."""
        if calibration.count > self.calibration(cluster_queue).count:
            self.calibrations.pop(cluster_queue, None)
            self.calibrations[cluster_queue] = calibration
            self.revision += 1
            if len(self.calibrations) > MOST_CALIBRATIONS:
                del self.calibrations[next(iter(self.calibrations))]
