"""One possible future: its clock, what runs, and when each waiting Workload started."""

import heapq
from collections import defaultdict
from collections.abc import Generator

from visibility.insight.estimates.inputs import MOST_STARTS, PendingGroup
from visibility.insight.estimates.profiles import Profile, Profiles, QueueOrSlot
from visibility.model.kueue.workload import Workload


class Scenario:
    """Times are seconds from the moment of the forecast."""

    def __init__(self, profiles: Profiles, index: int, only: str = "") -> None:
        """It is over as soon as the Workload with UID `only` has started."""
        self._profiles = profiles
        self._index = index
        self._only = only
        self._ends: list[tuple[float, str]] = []
        self._running: dict[str, tuple[float, Profile]] = {}
        self._spans: list[tuple[float, float, Profile]] = []
        self.now = 0.0
        self.steps = 0.0
        """The work that playing it has taken, in verdicts."""
        self.starts: dict[str, float] = {}
        """By UID."""
        self.stranded: list[PendingGroup] = []
        """Those that still waited when nothing ran any more."""

    @property
    def over(self) -> bool:
        return len(self.starts) >= MOST_STARTS or self._only in self.starts

    def hold(self, workload: Workload, again: bool = False) -> None:
        profile = self._profiles.anew(workload) if again else self._profiles.of(workload)
        end = self.now + profile.seconds[self._index]
        self._running[workload.uid] = (end, profile)
        heapq.heappush(self._ends, (end, workload.uid))

    def start(self, workload: Workload) -> None:
        self.starts[workload.uid] = self.now
        self.hold(workload)

    def stop(self, uid: str) -> None:
        if running := self._running.pop(uid, None):
            end, profile = running
            self._spans.append((end - profile.seconds[self._index], self.now, profile))

    def advance(self, least: float = 1) -> list[str]:
        """Moves on until at least so many have ended, and returns their UIDs."""
        ended: list[str] = []
        while self._ends and (len(ended) < least or self._ends[0][0] <= self.now):
            end, uid = heapq.heappop(self._ends)
            # One that was preempted has left its old end behind.
            if uid in self._running and self._running[uid][0] == end:
                self.now = end
                self.stop(uid)
                ended.append(uid)
        return ended

    def throughput(self) -> Generator[None, None, dict[QueueOrSlot, float]]:
        """The average load of each line, which is the work that it gets done in a second."""
        spans = [(end - p.seconds[self._index], self.now, p) for end, p in self._running.values()]
        loads: dict[QueueOrSlot, float] = defaultdict(float)
        for start, end, profile in (*self._spans, *spans):
            for line, load in profile.loads:
                loads[line] += load * ((end - start) / self.now if self.now else 1)
            yield
        return loads
