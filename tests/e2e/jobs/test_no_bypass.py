"""A user with `edit` rights gets no pod without admission, and no better place."""

import orjson
import pytest

from tests.support import objects
from tests.support.cluster import Api, consistently, eventually
from tests.support.team import Team
from visibility.model import kinds, names
from visibility.sandbox.pods import TERMINATE_SECONDS

STAMP = names.SUBMITTED_AT_ANNOTATION
LONG_AGO = "2001-01-01T00:00:00.000000Z"


@pytest.fixture(scope="module")
def full(product):
    """One Job runs on all the quota; `first` and `second` wait."""
    team = Team(product, 2)
    team.submit("running", 2, completions=5)
    team.submit("first", 2)
    team.submit("second", 2)
    roomy = Team(product, 100)
    product.create(objects.local_queue("roomy", roomy.cluster_queue, team.name))
    eventually(team.pending, ["first", "second"])
    eventually(lambda: team.pods("running"))
    yield team
    team.close()
    roomy.close()


@pytest.fixture(scope="module")
def editor(product, full):
    with Api.from_kubeconfig(product.user(full.name, role="edit")) as api:
        yield api


def labels(**changes):
    keys = {"queue": names.QUEUE_LABEL}
    return {"metadata": {"labels": {keys[key]: value for key, value in changes.items()}}}


def annotations(changes):
    return {"metadata": {"annotations": changes}}


RESUME = {"spec": {"suspend": False}}


@pytest.mark.parametrize(
    ("job", "patch", "refusal"),
    [
        ("second", labels(queue=None), "cannot be removed"),
        ("second", labels(queue=None) | RESUME, "cannot be removed"),
        ("second", {"metadata": {"labels": None}}, "cannot be removed"),
        ("second", labels(queue=""), "not a lower-case DNS name"),
        ("running", {"spec": {"parallelism": 5}}, "raised only while the Job is suspended"),
        ("running", labels(queue="roomy"), "only while the Job is suspended"),
        ("running", labels(queue=None), "cannot be removed"),
    ],
)
def test_an_edit_is_refused(full, editor, job, patch, refusal):
    # Claiming our field manager must not help.
    answer = editor.request("PATCH", full.job_path(job), patch, params={"fieldManager": names.APP})
    assert (answer.status, refusal in answer.text) == (403, True), answer.text
    assert (full.running(), full.pending()) == (["running"], ["first", "second"])


@pytest.mark.parametrize(
    ("job", "patch", "warning"),
    [
        ("second", RESUME, "resumed when it is admitted"),
        ("second", {"spec": {"suspend": None}}, "resumed when it is admitted"),
        ("second", annotations({STAMP: LONG_AGO}), "cannot be edited"),
        ("second", annotations({STAMP: None}), ""),
        ("second", annotations({names.COVERED_BY_ANNOTATION: "x"}), "cannot be edited"),
        ("running", {"spec": {"suspend": True}}, "admitted and runs on"),
    ],
)
def test_an_edit_of_our_values_changes_nothing(full, editor, job, patch, warning):
    before = full.job(job)
    answer = editor.request("PATCH", full.job_path(job), patch, params={"fieldManager": names.APP})
    assert (answer.status, warning in answer.headers.get("Warning", "")) == (200, True), answer.text
    assert answer.json()["spec"] == before["spec"]
    assert answer.json()["metadata"]["annotations"] == before["metadata"]["annotations"]
    assert (full.running(), full.pending()) == (["running"], ["first", "second"])


def test_moving_and_resuming_at_once_only_moves(full, editor):
    path, patch = full.job_path("second"), labels(queue="roomy") | RESUME
    moved = editor.patch(path, patch, dryRun="All")
    assert (moved["spec"]["suspend"], moved["metadata"]["labels"][names.QUEUE_LABEL]) == (
        True,
        "roomy",
    )
    assert moved["metadata"]["annotations"][STAMP] > full.stamp("second")


def forged_owner(full):
    uid = full.job("running")["metadata"]["uid"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "running", "uid": uid}
    metadata = {"ownerReferences": [owner | {"controller": True}]}
    return {"metadata": metadata | {"annotations": {names.COVERED_BY_ANNOTATION: uid}}}


@pytest.mark.parametrize(
    "trick",
    [
        lambda full: RESUME,
        lambda full: annotations({STAMP: LONG_AGO}),
        forged_owner,
        # A Job without labels inherits those of its template.
        lambda full: {"metadata": {"labels": None}, "spec": {"template": labels(queue="lq")}},
    ],
    ids=["not suspended", "old stamp", "owned by an admitted Job", "label in the template"],
)
def test_a_new_job_joins_at_the_back(full, editor, trick):
    document = objects.merged(full.job_document("trick", 2), trick(full))
    created = editor.create(kinds.JOB.path(full.name), document)
    try:
        assert created["spec"]["suspend"]
        eventually(full.pending, ["first", "second", "trick"])
        assert full.pods("trick") == []
    finally:
        editor.delete(full.job_path("trick"))
        eventually(full.pending, ["first", "second"])


@pytest.fixture
def as_editor(product):
    clients = []

    def connect(team):
        clients.append(Api.from_kubeconfig(product.user(team.name, role="edit")))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


def test_growing_moving_or_labelling_a_job_takes_a_new_place(product, make_team, as_editor):
    team = make_team(0)
    editor = as_editor(team)
    product.create(objects.local_queue("side", "nowhere", team.name))
    team.submit("unlabelled", queue=None, suspend=True, annotations={STAMP: LONG_AGO})
    team.submit("moved", queue="side")
    team.submit("grown")
    team.submit("shrunk", parallelism=2)
    team.submit("plain")
    eventually(team.pending, ["grown", "shrunk", "plain"])

    editor.patch(team.job_path("shrunk"), {"spec": {"parallelism": 1}})
    editor.patch(
        team.job_path("grown"), {"spec": {"parallelism": 3}} | annotations({STAMP: LONG_AGO})
    )
    editor.patch(team.job_path("moved"), labels(queue="lq"))
    editor.patch(team.job_path("unlabelled"), labels(queue="lq"))
    eventually(team.pending, ["shrunk", "plain", "grown", "moved", "unlabelled"])
    counts = {name: w["spec"]["podSets"][0]["count"] for name, w in team.workloads().items()}
    assert (counts["shrunk"], counts["grown"]) == (1, 3)


def test_suspending_and_growing_at_once_gives_up_the_quota(make_team, as_editor):
    team = make_team(2)
    team.submit("job")
    eventually(lambda: team.pods("job"))
    as_editor(team).patch(team.job_path("job"), {"spec": {"suspend": True, "parallelism": 3}})

    eventually(lambda: team.condition("job", "QuotaReserved"), ("False", "ExceedsMaxQuota"))
    consistently(lambda: (team.running(), team.pods("job")), ([], []))


def test_shrinking_a_running_job_frees_quota_for_good(make_team, as_editor):
    team = make_team(3)
    editor = as_editor(team)
    team.submit("wide", parallelism=3)
    team.submit("next", 2)
    eventually(team.running, ["wide"])
    editor.patch(team.job_path("wide"), {"spec": {"parallelism": 1}})

    eventually(team.running, ["next", "wide"])
    assert (
        editor.request("PATCH", team.job_path("wide"), {"spec": {"parallelism": 3}}).status == 403
    )


def test_pods_that_outlive_their_job_keep_its_quota(team, as_editor):
    own = {"matchLabels": {"batch.kubernetes.io/job-name": "job"}}
    manual = {
        "manualSelector": True,
        "selector": own,
        "template": {"metadata": {"labels": own["matchLabels"]}},
    }
    team.product.create(objects.merged(team.job_document("job"), {"spec": manual}))
    team.submit("next")
    (pod,) = eventually(lambda: team.pods("job"))
    as_editor(team).delete(team.job_path("job"), propagationPolicy="Orphan")

    eventually(lambda: team.api.find(team.job_path("job")) is None)
    consistently(team.pending, ["next"])
    team.api.delete(kinds.POD.path(team.name, pod["metadata"]["name"]))
    eventually(team.running, ["next"])


def test_a_preemptor_does_not_wait_for_pods_that_nobody_can_stop(product, make_team):
    team = make_team(2, preemption={"withinClusterQueue": "LowerPriority"})
    team.submit("other")
    team.submit("orphan")
    eventually(lambda: team.pods("orphan"))
    team.api.delete(team.job_path("orphan"), propagationPolicy="Orphan")
    product.create(objects.priority_class(team.name, 9))
    team.submit("urgent", priority=team.name)
    eventually(lambda: (team.running(), team.pending()), (["urgent"], ["other"]))


def test_suspending_by_hand_stacks_no_pods(team, as_editor):
    team.submit("job", pod_annotations={TERMINATE_SECONDS: "600"})
    (pod,) = eventually(lambda: [p for p in team.pods("job") if p["status"]["phase"] == "Running"])
    limit = {"metadata": {"labels": {names.MAX_EXECUTION_TIME_LABEL: "900"}}}
    as_editor(team).patch(team.job_path("job"), limit | {"spec": {"suspend": True}})
    eventually(lambda: team.job("job")["status"].get("terminating"), 1)
    consistently(lambda: (team.running(), len(team.pods("job"))), ([], 1))
    team.api.delete(kinds.POD.path(team.name, pod["metadata"]["name"]), gracePeriodSeconds=0)
    eventually(team.running, ["job"])


def test_a_job_too_deeply_nested_to_decode_stops_no_other(team, as_editor):
    owner = {"manager": "x", "operation": "Update", "apiVersion": "batch/v1"}
    document = team.job_document("deep", queue=None, suspend=True)
    document["metadata"]["managedFields"] = [owner | {"fieldsType": "FieldsV1", "fieldsV1": "HERE"}]
    deep = b'{"f:a":' * 1100 + b"{}" + b"}" * 1100
    body = orjson.dumps(document).replace(b'"HERE"', deep)
    answer = as_editor(team).request("POST", kinds.JOB.path(team.name), body)
    try:
        assert deep in answer.body
        team.submit("next")
        eventually(team.admitted, ["next"])
    finally:
        team.api.request(
            "DELETE", team.job_path("deep"), params={"propagationPolicy": "Background"}
        )


def test_a_controller_that_may_write_workloads_can_run_jobs_on_its_owners_quota(team):
    team.submit("parent")
    eventually(team.running, ["parent"])
    uid = team.job("parent")["metadata"]["uid"]

    def child(name, owner_uid, **options):
        document = team.job_document(name)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "parent", "uid": owner_uid}
        document["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        return team.api.create(kinds.JOB.path(team.name), document, **options)

    assert child("made-up", "0" * 36, dryRun="All")["spec"]["suspend"]
    assert not child("real", uid)["spec"]["suspend"]
    consistently(lambda: (team.running(), list(team.workloads())), (["parent", "real"], ["parent"]))
