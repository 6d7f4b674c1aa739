"""One possible future: how long each Workload runs, and so when each waiting one starts."""

import math
from collections import defaultdict

from visibility.cache.snapshot import reserves
from visibility.insight.estimates.inputs import MOST_STARTS, ForecastInput
from visibility.insight.estimates.profiles import Profile, Profiles, QueueOrSlot
from visibility.model.kueue.workload import Workload
from visibility.model.steps import Steps
from visibility.simulation.clock import Clock
from visibility.simulation.simulation import Simulation

MOST_STEPS = 1500
"""A scenario's other horizon, for when each start takes many verdicts."""
# With more, the first verdict for each would take a minute of the budget, and time stand still.
_MOST_GROUPS = 2 * MOST_STEPS


class Scenario:
    """The starts of one simulated future. Times are seconds from the moment of the forecast."""

    def __init__(self, profiles: Profiles, index: int, only: str = "") -> None:
        """It is over as soon as the Workload with UID `only` has started."""
        self._profiles = profiles
        self._index = index
        self._only = only
        self._spans: dict[str, list[tuple[float, float, Profile]]] = defaultdict(list)
        self.clock = Clock()
        self.steps = 0.0
        """The work that playing it has taken, in verdicts."""
        self.starts: dict[str, float] = {}
        """By UID."""
        self.stranded: list[Workload] = []
        """The first of each group that still waited when nothing ran any more."""

    @property
    def over(self) -> bool:
        return len(self.starts) >= MOST_STARTS or self._only in self.starts

    def simulate(self, inputs: ForecastInput, began: float) -> Steps[None]:
        for workload in inputs.holders:
            self.hold(workload)
            yield
        if len(inputs.groups) > _MOST_GROUPS:
            self.steps = math.inf
            return
        simulation = Simulation(inputs.base.copy(inputs.root), self.clock, began)
        for group in inputs.groups:
            simulation.enqueue(w for w in group if w.uid not in self._spans)
            yield
        # The first round looks at every group, and must not use up the horizon by doing so.
        horizon = MOST_STEPS + len(inputs.groups)
        for update in simulation.play():
            if update and reserves(*update):
                self.start(*update)
            elif update and update.old.reservation and not update.new.reservation:
                self._stop(update.new)
            self.steps = simulation.verdicts + simulation.writes
            # Nor must the look that follows each end: a large Workload may need thousands.
            if self.over or self.steps >= horizon + simulation.ends:
                return
            yield
        self.stranded = simulation.waiting

    def hold(self, running: Workload, profile: Profile | None = None) -> None:
        profile = profile or self._profiles.of(running)
        end = self.clock.now + profile.seconds[self._index]
        self._spans[running.uid].append((self.clock.now, end, profile))
        self.clock.end_at(running, end)

    def start(self, waiting: Workload, running: Workload) -> None:
        if waiting.uid in self._spans:
            # A preempted Workload begins its work again.
            self.hold(running, self._profiles.anew(waiting))
        else:
            self.starts[waiting.uid] = self.clock.now
            self.hold(running, self._profiles.of(waiting))

    def throughput(self) -> Steps[dict[QueueOrSlot, float]]:
        """The average load of each queue or slot, which is the work that it does in a second."""
        loads: dict[QueueOrSlot, float] = defaultdict(float)
        now = self.clock.now
        for spans in self._spans.values():
            for start, end, profile in spans:
                for queue, load in profile.loads:
                    loads[queue] += load * ((min(end, now) - start) / now if now else 1)
            yield
        return loads

    def next_ends(self) -> Steps[dict[QueueOrSlot, float]]:
        """When each queue or slot next has a Workload end, of those that still run."""
        ends: dict[QueueOrSlot, float] = {}
        for *_, (_, end, profile) in self._spans.values():
            for queue, _ in profile.loads if end > self.clock.now else ():
                ends[queue] = min(end, ends.get(queue, end))
            yield
        return ends

    def _stop(self, evicted: Workload) -> None:
        if spans := self._spans.get(evicted.uid):
            start, _, profile = spans.pop()
            spans.append((start, self.clock.now, profile))
