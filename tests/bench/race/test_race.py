"""The race's own bookkeeping, which its verdicts rest on."""

from collections import Counter
from fractions import Fraction

import pytest

from tests.bench.race.ledger import Ledger
from tests.bench.race.scenarios import SCENARIOS

HOLDING = ("QuotaReserved", "Admitted")


def record(ledger, queue, name, *true, now=0):
    conditions = [{"type": type_, "status": "True"} for type_ in true]
    metadata = {"namespace": queue, "name": name}
    ledger.record({"metadata": metadata, "status": {"conditions": conditions}}, now)


def full(name):
    return SCENARIOS[name]._replace(scale=Fraction(1))


@pytest.mark.parametrize(
    ("name", "queues", "workloads"), [("baseline", 30, 15_000), ("large", 1000, 50_000)]
)
def test_scaling_keeps_the_queues_the_mix_and_the_rate(name, queues, workloads):
    whole, tenth = full(name).submissions(), full(name)._replace(scale=Fraction(1, 10))
    part = tenth.submissions()

    assert (len({s.key for s in whole}), len({s.queue for s in part})) == (workloads, queues)
    assert Counter(s.class_ for s in part * 10) == Counter(s.class_ for s in whole)
    assert part[-1].due == pytest.approx(whole[-1].due / 10)


def test_a_cohort_beyond_its_quota_is_noticed_and_an_evicted_workload_still_counts():
    ledger = Ledger(full("baseline"))
    for number in range(6):
        record(ledger, f"queue-0-{number}", "large-0", *HOLDING)
    record(ledger, "queue-1-0", "small-0", *HOLDING)
    record(ledger, "queue-0-0", "large-0", *HOLDING, "Finished")
    record(ledger, "queue-0-0", "large-1", *HOLDING)
    record(ledger, "queue-0-1", "large-0", *HOLDING, "Evicted")
    assert ledger.excesses == []

    record(ledger, "queue-0-0", "small-0", "QuotaReserved")
    assert ledger.excesses == ["cohort-0 holds 121 CPUs of 120"]


def test_a_queue_beyond_its_borrowing_limit_is_noticed():
    ledger = Ledger(full("large"))
    for name in [*(f"large-{n}" for n in range(4)), *(f"medium-{n}" for n in range(9))]:
        record(ledger, "queue-0-0", name, *HOLDING)
    assert ledger.excesses == ["queue-0-0 holds 125 CPUs of 120"]


def test_a_preempted_workload_waits_until_its_last_admission():
    ledger = Ledger(full("baseline"))
    evicted = (*HOLDING, "Evicted")
    life = [(), HOLDING, evicted, evicted, ("Evicted",), HOLDING, (*HOLDING, "Finished")]
    for now, true in enumerate(life, 100):
        record(ledger, "queue-0-0", "small-0", *true, now=now)
    assert (ledger.waits(), ledger.preemptions, ledger.finished) == ({"small": [5]}, 1, 1)
