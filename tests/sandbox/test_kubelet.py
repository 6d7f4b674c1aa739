import pytest

from tests.support.cluster import consistently, eventually
from visibility.model.kinds import JOB, POD
from visibility.sandbox import pods
from visibility.sandbox.nodes import GPU


def template(annotations, **spec):
    return {
        "metadata": {"annotations": annotations},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "x"}], **spec},
    }


@pytest.fixture
def start_pod(api, namespace):
    def start(annotations, **spec):
        pod = template(annotations, **spec)
        pod["metadata"]["name"] = "pod"
        # The namespace's ServiceAccount comes a moment after the namespace.
        eventually(lambda: api.create(POD.path(namespace), pod))
        return POD.path(namespace, "pod")

    return start


def state(api, path):
    pod = api.get(path)
    return pod["status"]["phase"], pods.is_ready(pod)


@pytest.mark.parametrize(("exit_code", "outcome"), [("0", "Complete"), ("7", "Failed")])
def test_a_job_runs_to_its_end(api, kubectl, namespace, exit_code, outcome):
    pod = template({pods.RUN_SECONDS: "0.1", pods.EXIT_CODE: exit_code})
    spec = {"parallelism": 2, "completions": 2, "backoffLimit": 0, "template": pod}
    api.create(JOB.path(namespace), {"metadata": {"name": "job"}, "spec": spec})

    kubectl("wait", "-n", namespace, "job/job", f"--for=condition={outcome}", "--timeout=60s")
    statuses = [each["status"]["containerStatuses"][0] for each in api.items(POD.path(namespace))]
    assert int(exit_code) in [each["state"]["terminated"]["exitCode"] for each in statuses]


def test_annotations_steer_a_running_pod(api, start_pod):
    path = start_pod({pods.RUN_SECONDS: pods.FOREVER, pods.READY: "false"})
    eventually(lambda: state(api, path), ("Running", False))
    consistently(lambda: state(api, path), ("Running", False), duration=0.3)

    api.patch(path, {"metadata": {"annotations": {pods.READY: None}}})
    eventually(lambda: state(api, path), ("Running", True))

    api.patch(path, {"metadata": {"annotations": {pods.RUN_SECONDS: "0"}}})
    eventually(lambda: state(api, path), ("Succeeded", False))
    assert "PodScheduled" in [each["type"] for each in api.get(path)["status"]["conditions"]]


def test_a_pod_takes_as_long_to_terminate_as_it_asks(api, start_pod):
    slow = {pods.RUN_SECONDS: pods.FOREVER, pods.TERMINATE_SECONDS: pods.FOREVER}
    path = start_pod(slow, terminationGracePeriodSeconds=3600)
    eventually(lambda: state(api, path), ("Running", True))

    api.delete(path)
    consistently(lambda: state(api, path), ("Running", True), duration=0.5)
    api.patch(path, {"metadata": {"annotations": {pods.TERMINATE_SECONDS: "0.1"}}})
    eventually(lambda: api.find(path), None)


def test_the_grace_period_cuts_termination_short(api, start_pod):
    path = start_pod({pods.RUN_SECONDS: pods.FOREVER, pods.TERMINATE_SECONDS: pods.FOREVER})
    eventually(lambda: state(api, path), ("Running", True))

    api.delete(path, gracePeriodSeconds=1)
    eventually(lambda: api.find(path), None)


def test_gpus_lead_to_a_gpu_node(api, start_pod):
    container = {"name": "main", "image": "x", "resources": {"limits": {GPU: "1"}}}
    path = start_pod({}, containers=[container])

    assert eventually(lambda: api.get(path)["spec"].get("nodeName")).startswith("gpu-")


def test_a_bad_annotation_fails_its_pod_and_says_why(api, start_pod):
    path = start_pod({pods.RUN_SECONDS: "soon"})

    eventually(lambda: state(api, path), ("Failed", False))
    assert "run-seconds must be a number" in api.get(path)["status"]["message"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (pods.RUN_SECONDS, "-1"),
        (pods.RUN_SECONDS, "nan"),
        (pods.TERMINATE_SECONDS, ""),
        (pods.EXIT_CODE, "256"),
        (pods.READY, "no"),
    ],
)
def test_values_that_make_no_sense(key, value):
    with pytest.raises(ValueError, match=key):
        pods.Behaviour.of(template({key: value}))


@pytest.mark.parametrize(("policy", "seconds"), [("Never", 10), ("Always", float("inf"))])
def test_by_default_only_a_service_runs_for_ever(policy, seconds):
    assert pods.Behaviour.of(template({}, restartPolicy=policy)).run_seconds == seconds
