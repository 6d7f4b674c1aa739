"""What the scenarios of one cohort tree say about each of its waiting Workloads."""

import math
from collections.abc import Callable, Iterator
from enum import StrEnum

from visibility.cache.cache import Cache
from visibility.insight.estimates import extrapolation, shortcut
from visibility.insight.estimates.extrapolation import Pace, Work, measure
from visibility.insight.estimates.inputs import ForecastInput
from visibility.insight.estimates.learning.calibration import Correction, Guess
from visibility.insight.estimates.learning.durations import SCENARIOS
from visibility.insight.estimates.learning.history import History, Runs, pool
from visibility.insight.estimates.profiles import Profiles, QueueOrSlot
from visibility.insight.estimates.scenario import MOST_STEPS, Scenario
from visibility.model.kueue.scheduling_request import SchedulingRequest
from visibility.model.kueue.workload import Workload

# From here on, a Workload that came after the forecast may be judged by its position alone.
FAR = 32
_SHORTEST_LIFE = 5.0
# Where scenarios are this much work, there are fewer.
_MOST_STEPS = 3 * MOST_STEPS
# One scenario has no spread, which is no reason for a narrow bound.
_UNKNOWN_SPREAD = 0.4

_Paces = dict[QueueOrSlot, Pace]


class Basis(StrEnum):
    SIMULATED = "Simulated"
    EXTRAPOLATED = "Extrapolated"
    NOT_ENOUGH_HISTORY = "NotEnoughHistory"
    HELD = "Held"
    NEVER_FITS = "NeverFits"
    BLOCKED = "Blocked"
    COMPUTING = "Computing"


class Forecast:
    """The scenarios of one tree. It can be read after the first, and improves with each."""

    def __init__(self, cache: Cache, profiles: Profiles, history: History, now: float) -> None:
        self.made = now
        self.issued = 0
        """How many of its estimates will be scored."""
        self._history = history
        self._corrections: dict[str, Correction] = {}
        self._ended: dict[str, Runs] = {}
        self.workloads: dict[str, Workload] = {}
        """By UID, all that the scenarios looked at."""
        self._cache = cache
        self._profiles = profiles
        self._scenarios: list[tuple[dict[str, float], _Paces, set[SchedulingRequest]]] = []
        self._work: dict[QueueOrSlot, Work] = {}
        self._soonest = math.inf
        self._partial = False

    @property
    def expires(self) -> float:
        """When it is out of date even if nothing happens, since that in itself is news."""
        return self.made + max(_SHORTEST_LIFE, self._soonest / 2)

    def correction(self, queue: str) -> Correction:
        """A queue's correction, fixed at first use so that answers change only with forecasts."""
        if queue not in self._corrections:
            self._corrections[queue] = self._history.calibration(queue).correction()
        return self._corrections[queue]

    def play(
        self,
        inputs: ForecastInput,
        verdicts: shortcut.Verdicts | None,
        on_first: Callable[[], None],
        only: Workload | None = None,
    ) -> Iterator[None]:
        """Plays the scenarios. With `only`, each ends once that one starts, and suits no other."""
        quick = shortcut.Shortcut(inputs, verdicts) if verdicts else None
        if quick:
            yield from quick.prepare()
        soonest, steps = [], 0.0
        for index in range(SCENARIOS):
            scenario = Scenario(self._profiles, index, only.uid if only else "")
            yield from (quick.play(scenario) if quick else scenario.simulate(inputs, self.made))
            paces = {}
            if not (only and only.uid in scenario.starts):
                paces = yield from extrapolation.paces(inputs, self._profiles, scenario)
            for queue in paces.keys() - self._work.keys():
                self._work[queue] = yield from measure(self._cache, self._profiles, queue)
            for group in inputs.groups if not only else ():
                self.workloads.update((w.uid, w) for _, w in group.members)
                yield
            stranded = set(map(self._cache.snapshot.backlog.request, scenario.stranded))
            self._scenarios.append((scenario.starts, paces, stranded))
            self._partial |= len(scenario.starts) + len(stranded) < inputs.waiting
            soonest.append(min(scenario.starts.values(), default=scenario.clock.now))
            self._soonest = sorted(soonest)[len(soonest) // 2]
            if index == 0:
                on_first()
            if (steps := steps + scenario.steps) >= _MOST_STEPS:
                return

    def guess(self, workload: Workload, queue: str, current: bool) -> tuple[Basis, Guess | None]:
        """What the scenarios say of it. `current` means nothing has changed since the forecast."""
        waits, extrapolated, places = [], 0, None
        for starts, paces, stranded in self._scenarios:
            if (wait := starts.get(workload.uid)) is not None:
                waits.append(wait)
            elif not (stranded and self._cache.snapshot.backlog.request(workload) in stranded):
                places = places or list(extrapolation.places(self._cache, workload))
                reach = self._extrapolate(workload, places, paces)
                known = current or self._was_waiting(workload)
                if not known and not (reach and any(position >= FAR for _, position in places)):
                    return Basis.COMPUTING, None
                if reach:
                    wait, horizon = reach
                    waits.append(max(wait, horizon if known else 0, 1))
                    extrapolated += 1
        if 2 * len(waits) <= len(self._scenarios):
            return Basis.BLOCKED, None
        basis = Basis.EXTRAPOLATED if 2 * extrapolated > len(waits) else Basis.SIMULATED
        share = self._profiles.share(queue, workload) if queue else 0
        if len(waits) == 1:
            return basis, Guess.of(waits, share)._replace(spread=_UNKNOWN_SPREAD)
        return basis, Guess.of(waits, share, self._by_rate(workload, queue))

    def _by_rate(self, workload: Workload, queue: str) -> float | None:
        """Its wait if Workloads go on ending as often as they have, and each lets one start."""
        if (runs := self._ended.get(queue)) is None:
            runs = self._ended[queue] = self._history.of(pool(queue))
        place, position = next(extrapolation.places(self._cache, workload), ("", 0))
        if not (runs and queue and place == queue):
            return None
        return (position + 1) * (self.made - runs[-1].ended) / len(runs)

    def _extrapolate(
        self, workload: Workload, places: list[tuple[QueueOrSlot, float]], paces: _Paces
    ) -> tuple[float, float] | None:
        """Its wait in the slowest of its queues, and the horizon. None if none has moved."""
        waits = [
            (pace.wait(work, position, workload), pace.end)
            for queue, position in places
            if (pace := paces.get(queue)) and (work := self._work[queue]).positions[-1]
        ]
        return max(waits, default=None)

    def _was_waiting(self, workload: Workload) -> bool:
        arrived = self._cache.snapshot.ranking.arrival(workload)[0]
        return workload.uid in self.workloads or (self._partial and arrived < int(self.made))
