"""What a watch of the Workloads shows: waits, preemptions, and whether quota was kept."""

from collections import Counter, defaultdict

from tests.bench.race.scenarios import BORROWING_LIMIT, NOMINAL_CPUS
from visibility.model.meta import key_of


def true_conditions(workload):
    conditions = workload.get("status", {}).get("conditions", ())
    return {condition["type"] for condition in conditions if condition["status"] == "True"}


class Ledger:
    """Takes every stored version of every Workload, in etcd's order."""

    def __init__(self, scenario):
        self.submissions = {submission.key: submission for submission in scenario.submissions()}
        self._cohort_of = scenario.cohort_of
        self._cohort_quota = NOMINAL_CPUS * scenario.queues_per_cohort
        self._usage = Counter()
        self._states = {}
        self._created_at = {}
        self.admitted_at = {}
        """The time of each Workload's latest admission."""
        self.finished = self.preemptions = 0
        self.excesses = []

    @property
    def done(self):
        return self.finished == len(self.submissions)

    def record(self, workload, now):
        key = key_of(workload)
        old, new = self._states.get(key, set()), true_conditions(workload)
        self._states[key] = new
        self._created_at.setdefault(key, now)
        if "Admitted" in new - old:
            self.admitted_at[key] = now
        self.preemptions += "Evicted" in new - old
        self.finished += "Finished" in new - old
        if change := _holds_quota(new) - _holds_quota(old):
            self._charge(self.submissions[key], change)

    def waits(self):
        """By class, the seconds from creation to the admission that ran to its end."""
        waits = defaultdict(list)
        for key, admitted_at in self.admitted_at.items():
            waits[self.submissions[key].class_.name].append(admitted_at - self._created_at[key])
        return waits

    def _charge(self, submission, sign):
        limits = {
            submission.queue: NOMINAL_CPUS + BORROWING_LIMIT,
            self._cohort_of[submission.queue]: self._cohort_quota,
        }
        for name, limit in limits.items():
            self._usage[name] += sign * submission.class_.cpus
            if sign > 0 and self._usage[name] > limit:
                self.excesses.append(f"{name} holds {self._usage[name]} CPUs of {limit}")


def _holds_quota(conditions):
    return "QuotaReserved" in conditions and "Finished" not in conditions
