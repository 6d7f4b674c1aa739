import pytest

from tests.support import objects
from visibility.errors import VisibilityError
from visibility.install.handover import is_waiting
from visibility.install.kinds import DEPLOYMENT
from visibility.install.manifests import Manifest
from visibility.install.plan import require_version
from visibility.install.state import SERVICE_PATH, kueue_version, require_installation
from visibility.install.target import External, Image
from visibility.install.waiting import unreadiness
from visibility.jobframework.adapters.batch_job import BatchJob
from visibility.kube.errors import ApiError
from visibility.model.names import SUBMITTED_AT_ANNOTATION as STAMP
from visibility.model.names import Mode


class Reader:
    host = "https://cluster.example"

    def __init__(self, answers):
        self._answers = answers

    async def find(self, path):
        if isinstance(answer := self._answers.get(path), Exception):
            raise answer
        return answer


@pytest.mark.parametrize("version", ["v1.30.0", "v1.34.3-eks-1", "v1.100.0+k3s1", "v2.0.0"])
def test_new_enough(version):
    assert require_version(version) is None


@pytest.mark.parametrize("version", ["v1.29.15", "v1.4.0", ""])
def test_too_old(version):
    with pytest.raises(VisibilityError, match=r"1\.30 or later"):
        require_version(version)


def test_targets():
    assert External.parse("Host.Example:8082") == External("host.example", 8082)
    assert Image.parse("registry.example:5000/a_b@sha256:12").reference.endswith("@sha256:12")


@pytest.mark.parametrize(
    "text", ["host", "host:0", "host:65536", ":80", "[::1]:80", "a b:1", "h:1\n"]
)
def test_bad_external(text):
    with pytest.raises(ValueError, match="HOST:PORT"):
        External.parse(text)


@pytest.mark.parametrize("text", ["", "two words", "https://registry.example/image"])
def test_bad_image(text):
    with pytest.raises(ValueError, match="image reference"):
        Image.parse(text)


@pytest.mark.parametrize(
    ("served", "chosen"),
    [(["v1beta1", "v1beta2"], "v1beta2"), (["v1beta1"], "v1beta1"), (["v1alpha1"], None)],
)
async def test_kueue_version(served, chosen):
    discovery = {"resources": [{"name": "workloads"}]}
    reader = Reader({f"/apis/kueue.x-k8s.io/{version}": discovery for version in served})
    assert await kueue_version(reader) == chosen


@pytest.mark.parametrize("answer", [None, {"metadata": {}}, ApiError(403, "Forbidden", "no")])
async def test_not_installed(answer):
    with pytest.raises(VisibilityError, match="not installed"):
        await require_installation(Reader({SERVICE_PATH: answer}), Mode.ADMIT)


@pytest.mark.parametrize(
    ("generation", "replicas", "updated", "available", "ready"),
    [(2, 2, 2, 2, True), (1, 2, 2, 2, False), (2, 3, 2, 2, False), (2, 2, 2, 1, False)],
)
def test_rollout(generation, replicas, updated, available, ready):
    status = {
        "observedGeneration": generation,
        "replicas": replicas,
        "updatedReplicas": updated,
        "availableReplicas": available,
    }
    live = {"metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": status}
    assert (unreadiness(Manifest(DEPLOYMENT, {}), live) is None) == ready


@pytest.mark.parametrize(
    ("change", "waiting"),
    [
        ({}, True),
        ({"spec": {"suspend": False}}, False),
        ({"metadata": {"namespace": "kube-system"}}, False),
        ({"metadata": {"labels": None}}, False),
        ({"metadata": {"labels": None, "annotations": {STAMP: "2030-01-01T00:00:00Z"}}}, True),
        ({"metadata": {"namespace": "a", "deletionTimestamp": "2030-01-01T00:00:00Z"}}, False),
        ({"status": {"conditions": [{"type": "Failed", "status": "True"}]}}, False),
        ({"status": {"conditions": [{"type": "Suspended", "status": "True"}]}}, True),
    ],
)
def test_which_jobs_are_waiting(change, waiting):
    job = objects.merged(objects.job("j", suspend=True), change)
    assert is_waiting(BatchJob.parse(job)) == waiting
