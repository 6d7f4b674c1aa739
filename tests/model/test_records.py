import pytest

from tests.support import objects
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.model import names
from visibility.model.kueue.queues import parse_cluster_queue
from visibility.model.kueue.workload_codec import parse_workload
from visibility.model.times import format_micros


def test_a_sweep_shares_one_shape_whatever_its_arguments():
    first, second = (objects.workload(name) for name in "ab")
    second["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["args"] = ["--seed=2"]
    assert parse_workload(first).pod_sets is parse_workload(second).pod_sets


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"containers": "main"}, "containers"),
        ({"containers": [{"resources": {"requests": {"cpu": "-1"}}}]}, "cpu: '-1' is negative"),
        ({"containers": [{"resources": {"limits": {"cpu": {}}}}]}, "cpu: a quantity is a number"),
        ({"nodeSelector": {"pool": 3}}, "nodeSelector"),
        ({"tolerations": [7]}, "tolerations"),
    ],
)
def test_a_malformed_template_is_a_problem_of_its_workload(spec, problem):
    workload = parse_workload(objects.workload("w", template={"spec": spec}))
    assert problem in workload.problem
    assert (workload.priority, workload.is_queued) == (0, True)


def test_a_malformed_quota_is_a_problem_of_its_queue_which_stays_in_its_cohort():
    queue = parse_cluster_queue(objects.cluster_queue(cpu="1e99", cohortName="all"))
    assert queue.problem == "nominalQuota of cpu in flavor default: '1e99' is out of range"
    assert (queue.policy.cohort, queue.policy.quotas) == ("all", {})


def test_a_stamp_always_has_six_fractional_digits():
    assert format_micros(1_800_000_000 * 10**6) == "2027-01-15T08:00:00.000000Z"


@pytest.mark.parametrize(
    ("stamp", "expected"),
    [
        ("2027-01-15T07:59:59.500000Z", 1_799_999_999_500_000),
        ("2001-01-01T00:00:00.000000Z", None),
        ("2027-01-15T08:00:00", None),
        ("first, please", None),
    ],
)
def test_only_a_stamp_that_the_webhook_could_have_set_counts(stamp, expected):
    document = objects.job("j", annotations={names.SUBMITTED_AT_ANNOTATION: stamp})
    document["metadata"]["creationTimestamp"] = "2027-01-15T08:00:00Z"
    assert BatchJob.parse(document).submitted_at == expected


def test_a_workloads_name_follows_its_jobs_uid_and_always_fits():
    assert BatchJob.workload_name("train", "1") != BatchJob.workload_name("train", "2")
    assert BatchJob.workload_name("train", "1").startswith("job-train-")
    assert len(BatchJob.workload_name("x" * 253, "1")) == 253


def test_failed_indexes_need_no_further_pod():
    document = objects.job("j") | {"status": {"succeeded": 2, "failedIndexes": "1,4-6"}}
    assert BatchJob.parse(document).pod_sets[0].completed == 6
