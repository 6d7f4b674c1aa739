"""A rough forecast of one ClusterQueue, for the time until its tree has been simulated.

It divides the work ahead of a Workload by what the queue runs now, from a few samples, so it costs
the same in any cohort. It does not know who fits when, and so speaks only of those far back.
"""

import itertools
from statistics import fmean
from typing import NamedTuple

from visibility.cache.cache import Cache
from visibility.insight.estimates.extrapolation import places, samples
from visibility.insight.estimates.learning.calibration import Guess
from visibility.insight.estimates.profiles import Profiles
from visibility.model.kueue.queues import ClusterQueue
from visibility.model.kueue.workload import Workload

LEAST_AHEAD = 8
"""Nearer the front, too much depends on who ends when."""
# 40 samples for 1,000 Workloads, and 75 for 100,000.
_STRIDE = 0.15
_HOLDERS = 16
# Added to the spread, for all that a simulation would know.
_DOUBT = 0.4
_LIFE = 60.0


class _Stretch(NamedTuple):
    """Neighbours in the queue, who are all taken to be like one of them."""

    first: int
    length: float
    load: float
    seconds: float


class RoughForecast:
    def __init__(self, cache: Cache, profiles: Profiles, queue: ClusterQueue, now: float) -> None:
        self.made, self.expires = now, now + _LIFE
        self._cache, self._profiles, self._queue = cache, profiles, queue
        in_use, nominal = profiles.share_in_use(queue.name), profiles.nominal_share(queue.name)
        self._at_once = fmean([in_use, max(in_use, nominal)]) if in_use else 0
        """The load that it runs. Quota that is idle now may only be waiting for a large head."""
        holders = cache.snapshot.reservations.of_cluster_queue(queue.name).holders.values()
        step = 1 + len(holders) // _HOLDERS
        some = [holder.workload for holder in itertools.islice(holders, 0, None, step)]
        seconds = [fmean(profiles.of(workload).seconds) for workload in some]
        loads = [profiles.share(queue.name, workload) for workload in some]
        self._remaining = fmean(seconds, loads) if some else 0
        self._stretches = [
            _Stretch(first, length, load, profiles.of(sample).mean)
            for first, length, sample in samples(cache, queue.name, _STRIDE)
            # What can never fit takes nobody's time.
            if (load := profiles.share(queue.name, sample)) <= 1
        ]

    def guess(self, workload: Workload) -> Guess | None:
        """None unless what it cannot pass would fill the queue, and no limit holds it as well."""
        positions = [position for _, position in places(self._cache, workload)]
        if len(positions) != 1 or not self._at_once:
            return None
        share = self._profiles.share(self._queue.name, workload)
        ahead = [
            each._replace(length=min(each.length, positions[0] - each.first))
            for each in self._stretches
            if each.first < positions[0]
        ]
        at_best = at_worst = ahead
        if not self._queue.policy.strict:
            # It may pass all that are larger, and all that are smaller may pass it.
            at_best = [each for each in ahead if each.load <= share]
            at_worst = ahead + [each for each in self._stretches[len(ahead) :] if each.load < share]
        if sum(each.length for each in at_best) < LEAST_AHEAD or _load(at_best) < self._at_once:
            return None
        guess = Guess.of([self._wait(before) for before in (at_best, ahead, at_worst)], share)
        return guess._replace(spread=guess.spread + _DOUBT)

    def _wait(self, before: list[_Stretch]) -> float:
        """Those that run must end, and so must those before it, but for the last to start."""
        work = sum(each.length * each.load * each.seconds for each in before)
        return self._remaining + (1 - self._at_once / _load(before)) * work / self._at_once


def _load(stretches: list[_Stretch]) -> float:
    return sum(each.length * each.load for each in stretches)
