"""Holds on to estimates until their Workloads start, and learns from how they did."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from visibility.insight.estimates.learning.calibration import Correction, Guess
from visibility.insight.estimates.learning.history import History
from visibility.model import vocabulary
from visibility.model.kueue.workload import Workload

MOST_ISSUED = 4096
SLACK = 60
"""Seconds added to both sides of a ratio when an estimate is scored."""


class IssuedEstimate(NamedTuple):
    cluster_queue: str
    guess: Guess
    correction: Correction
    made: float
    p50: float
    p90: float


@dataclass
class Score:
    """How the estimates have fared since this process started."""

    scored: int = 0
    within_2x: int = 0
    within_bound: int = 0

    def add(self, waited: float, p50: float, p90: float) -> None:
        """Scores one estimate. All three arguments are waits, in seconds."""
        self.scored += 1
        self.within_2x += 0.5 <= (p50 + SLACK) / (waited + SLACK) <= 2
        self.within_bound += waited <= p90


class IssuedEstimates:
    """The first estimate for each of some waiting Workloads, until they start."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._by_uid: dict[str, tuple[IssuedEstimate, int]] = {}
        self._open = Counter[str]()
        self.score = Score()

    def __contains__(self, uid: str) -> bool:
        return uid in self._by_uid

    def __len__(self) -> int:
        return len(self._by_uid)

    def add(self, uid: str, issued: IssuedEstimate) -> None:
        self._open[issued.cluster_queue] += 1
        self._by_uid[uid] = issued, self._open[issued.cluster_queue]

    def settle(self, workload: Workload) -> None:
        """Drops a Workload's estimate, and learns from it if the Workload has got its quota."""
        (queue, guess, correction, made, p50, p90), together = self._by_uid.pop(workload.uid)
        self._open[queue] -= 1
        if not self._open[queue]:
            del self._open[queue]
        if reserved := workload.when(vocabulary.QUOTA_RESERVED):
            waited = max(0, reserved.since - made)
            self.score.add(waited, p50 - made, p90 - made)
            before = self._history.calibration(queue)
            self._history.calibrate(queue, before.after(guess, correction, waited, together))
