"""One possible future: how long each Workload runs, and so when each waiting one starts."""

from collections import defaultdict

from visibility.cache.snapshot import reserves
from visibility.insight.estimates.inputs import MOST_STARTS, ForecastInput
from visibility.insight.estimates.profiles import Profile, Profiles, QueueOrSlot
from visibility.model.kueue.workload import Workload
from visibility.model.steps import Steps
from visibility.model.vocabulary import PreemptionPolicy
from visibility.simulation.clock import Clock
from visibility.simulation.simulation import Simulation

MOST_STEPS = 1500
"""A scenario's other horizon, for when each start takes many verdicts."""
# Looking for victims among this many costs as much as the rest of a verdict.
_CANDIDATES_PER_STEP = 100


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
        simulation = Simulation(inputs.base.copy(inputs.root), self.clock, began)
        for workload in inputs.holders:
            self.hold(workload)
            yield
        for group in inputs.groups:
            simulation.enqueue(w for w in group if w.uid not in self._spans)
            yield
        verdict = 1 + _candidates(inputs) / _CANDIDATES_PER_STEP
        # The first round looks at every group, and must not use up the horizon by doing so.
        horizon = MOST_STEPS + min(len(inputs.groups) * verdict, 2 * MOST_STEPS)
        for update in simulation.play():
            if update and reserves(*update):
                self.start(*update)
            elif update and update.old.reservation and not update.new.reservation:
                self._stop(update.new)
            self.steps = simulation.verdicts * verdict + simulation.writes
            if self.over or self.steps >= horizon:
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

    def _stop(self, evicted: Workload) -> None:
        if spans := self._spans.get(evicted.uid):
            start, _, profile = spans.pop()
            spans.append((start, self.clock.now, profile))


def _candidates(inputs: ForecastInput) -> int:
    """About how many holders a search for victims has to look at."""
    policies = {p for q in inputs.queues for p in (q.policy.within_queue, q.policy.reclaim)}
    if policies - {PreemptionPolicy.NEVER, PreemptionPolicy.LOWER_PRIORITY}:
        return len(inputs.holders)
    highest = max((group.front.priority for group in inputs.groups), default=0)
    outranks_any = any(holder.priority < highest for holder in inputs.holders)
    searches = outranks_any and PreemptionPolicy.LOWER_PRIORITY in policies
    return len(inputs.holders) if searches else 0
