import pytest

from tests.cli.plugin.standin import JOBS, POSITIONS, in_turn, job, listing, position, status
from tests.support.objects import merged
from visibility.model.names import EQUAL_COMPLETIONS_ANNOTATION

JOB, GPU = f"{JOBS}/train-7", "nvidia.com/gpu"
KUEUE = "/apis/kueue.x-k8s.io/v1beta2"
TRAINER = {
    "name": "trainer",
    "resources": {"requests": {"cpu": "4", "memory": "1Gi"}, "limits": {"cpu": "6", GPU: "8"}},
}
LOGGER = {"name": "logger"}


def stored(*containers, version="1", **options):
    spec = {"parallelism": 4, "template": {"spec": {"containers": list(containers or [TRAINER])}}}
    return merged(job(**options), {"metadata": {"resourceVersion": version}, "spec": spec})


@pytest.fixture
def serve(cluster, pauses):
    """Serves a Job's versions in turn, and returns a function that gives the patches sent."""

    def start(*versions, answers=(None,), route=JOB, **fields):
        read, write = in_turn(*versions), in_turn(*answers)
        cluster.routes[POSITIONS] = listing(position(**fields))
        cluster.routes[route] = lambda r: read(r) if r.method == "GET" else write(r) or versions[-1]
        return lambda: [r.body for r in cluster.asked(route) if r.method == "PATCH"]

    return start


@pytest.mark.parametrize(
    ("requests", "resources"),
    [
        ("cpu=2", {"requests": {"cpu": "2"}}),
        ("cpu=8", {"requests": {"cpu": "8"}, "limits": {"cpu": "8"}}),
        (
            f"{GPU}=4,memory=0.5Gi",
            {"requests": {GPU: "4", "memory": "512Mi"}, "limits": {GPU: "4"}},
        ),
    ],
)
def test_limits_stay_valid_and_other_containers_are_untouched(queue, serve, requests, resources):
    patches = serve(stored(LOGGER, TRAINER))
    assert queue("resize train-7 --container trainer --requests", requests).code == 0
    (patch,) = patches()
    expected = [LOGGER, merged(TRAINER, {"resources": resources})]
    assert patch["spec"] == {"template": {"spec": {"containers": expected}}}


def test_a_job_that_starts_meanwhile_is_left_alone(cluster, queue, serve):
    patches = serve(stored(), stored(version="2", suspend=False), answers=[status(409)])
    result = queue("resize train-7 --parallelism 2")
    assert result.code == 1
    assert result.err.splitlines() == [
        f"Cluster: context 'lab', server {cluster.url}",
        "error: train-7 has started, so it was not resized",
    ]
    assert [patch["metadata"]["resourceVersion"] for patch in patches()] == ["1"]


def test_another_change_meanwhile_is_built_on(queue, serve):
    patches = serve(stored(), stored(version="2"), answers=[status(409), None])
    assert queue("resize train-7 --parallelism 2").code == 0
    assert [patch["metadata"]["resourceVersion"] for patch in patches()] == ["1", "2"]


def test_completions_follow_where_the_job_asks_for_that(queue, serve):
    equal = {"metadata": {"annotations": {EQUAL_COMPLETIONS_ANNOTATION: "true"}}}
    patches = serve(merged(stored(), equal | {"spec": {"completions": 4}}))
    assert "completions 4 -> 2" in queue("resize train-7 --parallelism 2").out
    assert patches()[0]["spec"] == {"parallelism": 2, "completions": 2}


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("", 2, "name one Job"),
        ("a b --to-fit", 2, "name one Job"),
        ("train-7", 2, "give --requests, --parallelism or --to-fit"),
        ("train-7 --to-fit --parallelism 2", 2, "--to-fit chooses"),
        ("train-7 --parallelism 0", 2, "--parallelism: '0'"),
        ("train-7 --parallelism 2 --container trainer", 2, "--container needs --requests"),
        ("train-7 --requests cpu", 2, "not RESOURCE=QUANTITY"),
        ("train-7 --requests gpu=1", 2, "'gpu' is not a resource"),
        ("train-7 --requests cpu=-1", 2, "negative"),
        ("train-7 --requests cpu=1 --requests cpu=2", 2, "cpu is given twice"),
        (f"train-7 --requests {GPU}=0.5", 2, "not a multiple of 1"),
        ("train-7 --requests cpu=1", 1, "logger and trainer; choose one with --container"),
        ("train-7 --requests cpu=1 --container tranier", 1, "no container 'tranier'"),
        ("train-7 --to-fit", 1, "no smaller size would start it now"),
        ("train-7 --requests cpu=4000m --container trainer", 0, "has that size already"),
    ],
)
def test_nothing_is_sent(queue, serve, line, code, said):
    patches = serve(stored(LOGGER, TRAINER))
    result = queue(f"resize {line}")
    assert (result.code, said in result.out + result.err, patches()) == (code, True, []), result


def test_another_controllers_workload_is_left_to_it(queue, serve):
    patches = serve(stored(), owner={"kind": "RayJob", "name": "train-7"})
    result = queue("resize train-7 --parallelism 2")
    assert (result.code, "edit rayjob/train-7 itself" in result.err, patches()) == (1, True, [])


def test_one_pod_set_of_several_is_chosen_by_name(queue, serve, cluster):
    pod_sets = [{"name": name, "count": 4, "template": {}} for name in ("driver", "workers")]
    workload = {"metadata": {"resourceVersion": "1"}, "spec": {"podSets": pod_sets}}
    patches = serve(workload, route=f"{KUEUE}/namespaces/vision/workloads/job-train-7-1")
    del cluster.routes[POSITIONS]["items"][0]["owner"]
    cluster.routes[KUEUE] = {}
    line = "resize workload/job-train-7-1 --parallelism 2"
    assert "choose one with --pod-set" in queue(line).err
    assert "keeps its place" in queue(line, "--pod-set=workers").out
    assert [pod_set["count"] for pod_set in patches()[0]["spec"]["podSets"]] == [4, 2]
