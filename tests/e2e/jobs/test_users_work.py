"""Nothing that users do every day costs them a pod or a place."""

import pytest
import yaml

from tests.support import objects
from tests.support.cluster import consistently, eventually, unique
from visibility.model import kinds, names
from visibility.sandbox.pods import EXIT_CODE, RUN_SECONDS

POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"


def pod_uids(team):
    pods = team.api.items(kinds.POD.path(team.name))
    return sorted(p["metadata"]["uid"] for p in pods if "deletionTimestamp" not in p["metadata"])


def manifests(team):
    """Each has its own selector, without which Kubernetes lets no Job's manifest replace it."""
    own = {"tolerations": [{"key": "mine", "operator": "Exists"}]}
    partial = {names.MIN_PARALLELISM_ANNOTATION: "1"}
    documents = [
        team.job_document("says-true", suspend=True),
        objects.merged(team.job_document("tolerant"), {"spec": {"template": {"spec": own}}}),
        team.job_document("partial", parallelism=3, annotations=partial),
        team.job_document("says-false", 2, suspend=False),
        team.job_document("says-nothing", 2),
    ]
    for document in documents:
        labels = {"app": document["metadata"]["name"]}
        document["spec"] |= {"manualSelector": True, "selector": {"matchLabels": labels}}
        document["spec"]["template"]["metadata"]["labels"] = labels
    return documents


@pytest.mark.parametrize("first", [["apply"], ["apply", "--server-side"]], ids=" ".join)
def test_sending_a_jobs_manifest_again_changes_nothing(product, make_team, kubectl, first):
    flavor, tolerations = unique("flavor"), [{"key": "batch", "operator": "Exists"}]
    product.create(objects.flavor(flavor, tolerations=tolerations))
    team = make_team(3, flavor=flavor)
    documents = manifests(team)
    kubectl(*first, "-f", "-", input=documents)
    eventually(lambda: (len(pod_uids(team)), team.pending()), (3, ["says-false", "says-nothing"]))

    def state():
        jobs = team.api.items(kinds.JOB.path(team.name))
        stamps = [j["metadata"]["annotations"][names.SUBMITTED_AT_ANNOTATION] for j in jobs]
        return pod_uids(team), team.pending(), stamps, [job["spec"] for job in jobs]

    before = state()
    for way in (first, ["apply", "--server-side", "--force-conflicts"], ["apply"], ["replace"]):
        # A replace is refused if the Job controller writes a status meanwhile.
        warnings = eventually(lambda way=way: kubectl(*way, "-f", "-", input=documents)).stderr
        assert "spec.suspend stays false" in warnings
        assert "spec.suspend stays true" in warnings
    for document in documents[:2]:
        name, patch = document["metadata"]["name"], yaml.safe_dump(document)
        kubectl("-n", team.name, "patch", "job", name, "--type=merge", "-p", patch)
    consistently(state, before)


def test_a_work_queue_that_gets_no_more_pods_keeps_its_last(make_team, settings):
    settings("waitForPodsReady: {recoveryTimeout: 1s}")
    team = make_team(3)
    team.submit("workers", parallelism=3)
    eventually(lambda: team.condition("workers", "PodsReady"), ("True", "Started"))
    good, bad, last = team.pods("workers")
    for pod, code, count in ((good, "0", "succeeded"), (bad, "1", "failed")):
        end = {"metadata": {"annotations": {RUN_SECONDS: "0", EXIT_CODE: code}}}
        team.api.patch(kinds.POD.path(team.name, pod["metadata"]["name"]), end)
        eventually(lambda count=count: team.job("workers")["status"].get(count), 1)
    consistently(
        lambda: (team.condition("workers", "Evicted"), last["metadata"]["uid"] in pod_uids(team)),
        (None, True),
        duration=3,
    )


def test_a_refused_start_is_explained_and_tried_again(team):
    rule = {
        "apiGroups": ["batch"],
        "apiVersions": ["v1"],
        "resources": ["jobs"],
        "operations": ["CREATE", "UPDATE"],
    }
    where = {"matchLabels": {names.NAMESPACE_NAME_LABEL: team.name}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": where},
        "validations": [{"expression": "object.spec.suspend == true", "message": "not on Fridays"}],
    }
    binding = {"policyName": team.name, "validationActions": ["Deny"]}
    for ending, spec in (("ies", policy), ("ybindings", binding)):
        team.api.create(POLICIES + ending, {"metadata": {"name": team.name}, "spec": spec})
    probe, dry = team.job_document("probe", queue=None), {"dryRun": "All"}
    path = kinds.JOB.path(team.name)
    eventually(lambda: team.api.request("POST", path, probe, params=dry).status, 422)

    team.submit("job")
    why = ("queue", "why", "job/job", "-n", team.name)
    eventually(lambda: "not on Fridays" in team.product.kubectl(*why, check=False).stdout)
    assert (team.running(), team.condition("job", "Finished")) == ([], None)

    for ending in ("ybindings", "ies"):
        team.api.delete(f"{POLICIES}{ending}/{team.name}")
    eventually(lambda: (team.running(), team.condition("job", "StartRefused")), (["job"], None))


def test_a_drained_job_starts_again_before_the_one_listed_behind_it(make_team):
    team = make_team(queueingStrategy="StrictFIFO")
    queue = kinds.CLUSTER_QUEUE.path(name=team.cluster_queue)
    team.submit("a")
    team.submit("b")
    eventually(team.running, ["a"])
    team.api.patch(queue, {"spec": {"stopPolicy": "HoldAndDrain"}})
    eventually(team.pending, ["a", "b"])
    team.api.patch(queue, {"spec": {"stopPolicy": "None"}})
    assert eventually(team.running) == ["a"]


def test_a_job_that_is_stopped_to_be_changed_keeps_the_place_that_it_is_listed_in(team):
    team.submit("a")
    team.submit("b")
    eventually(lambda: team.pods("a"))
    limit = {"metadata": {"labels": {names.MAX_EXECUTION_TIME_LABEL: "900"}}}
    team.api.patch(team.job_path("a"), limit | {"spec": {"suspend": True}})
    assert eventually(team.running) == ["a"]
    assert team.workloads()["a"]["spec"]["maximumExecutionTimeSeconds"] == 900
