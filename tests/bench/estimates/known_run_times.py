"""An estimator that is told each run time, to show how much of the error has other causes."""

from visibility.insight.estimates.estimator import Estimator
from visibility.insight.estimates.profiles import Profiles
from visibility.model import vocabulary


class KnowingEstimator(Estimator):
    def __init__(self, insight, use_shortcut, seconds):
        """`seconds` has the whole run time of each Workload, by its key."""
        super().__init__(insight, use_shortcut)
        self._seconds = seconds

    def _profiles(self, queues, now):
        profiles = _KnownProfiles(self._insight, self.history, self._durations, queues, now)
        profiles.seconds = self._seconds
        return profiles


class _KnownProfiles(Profiles):
    def anew(self, workload):
        profile = super().anew(workload)
        if (whole := self.seconds.get(workload.key)) is None:
            return profile
        reserved = workload.when(vocabulary.QUOTA_RESERVED)
        left = whole - (self._now - reserved.since if reserved else 0)
        return profile._replace(seconds=[left] * len(profile.seconds), mean=whole)
