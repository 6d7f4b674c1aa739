"""The kinds with a suspend field. No operator runs, so the tests write what one would."""

import json

import pytest

from tests.e2e.frameworks.conftest import role
from tests.support import frameworks, objects
from tests.support.cluster import Api, HttpError, consistently, eventually, unique
from tests.support.frameworks import SUSPENDING, owned_by
from tests.support.objects import merged
from visibility.jobframework.registry import Registry
from visibility.model import kinds, names
from visibility.model.settings import parse_settings

REGISTRY = Registry(parse_settings(frameworks.EVERY_KIND)[0].integrations)


def stored(team, document):
    return REGISTRY.adapter_for(document).parse(team.api.get(team.path(document)))


@pytest.mark.parametrize("kind", SUSPENDING)
def test_it_starts_only_when_admitted_and_cannot_grow_then(own, make_team, kind):
    team, document = make_team(6), SUSPENDING[kind]("it")
    team.add_workload("blocker", 6)
    eventually(team.admitted, ["blocker"])
    team.create(document)
    eventually(team.pending, ["it"])
    job = stored(team, document)
    team.user.patch(team.path(document), job.with_suspend({}, False))
    assert stored(team, document).suspended

    own.api.delete(team.workload_path("blocker"))
    eventually(lambda: stored(team, document).started)
    with pytest.raises(HttpError, match="can be raised only while"):
        team.user.patch(team.path(document), {"spec": SUSPENDING[kind]("it", 50)["spec"]})
    running = stored(team, document)
    team.user.patch(team.path(document), {"spec": job.with_suspend(document, True)["spec"]})
    assert (stored(team, document).pod_sets, stored(team, document).suspended) == (
        running.pod_sets,
        False,
    )

    own.api.patch(team.workload_path("it"), {"spec": {"active": False}})
    eventually(team.admitted, [])
    assert (stored(team, document).suspended, stored(team, document).pod_sets) == (
        True,
        job.pod_sets,
    )


def test_quota_is_held_until_it_has_stopped_and_is_freed_when_it_ends(own, make_team):
    team, first, second = make_team(4), frameworks.crew("first"), frameworks.crew("second")
    team.create(first, second)
    eventually(lambda: stored(team, first).started)
    own.api.patch(team.path(first, "status"), {"status": {"phase": "Working"}})
    eventually(lambda: team.condition("first", "PodsReady"), ("True", "Started"))
    assert "crew/second is 1st" in team.queue("why", "crew/second").stdout

    own.api.patch(team.workload_path("first"), {"spec": {"active": False}})
    eventually(lambda: stored(team, first).suspended)
    consistently(team.admitted, ["first"])
    own.api.patch(team.path(first, "status"), {"status": {"phase": "Idle"}})
    assert team.queue("wait", "second").returncode == 0
    own.api.patch(team.path(second, "status"), {"status": {"phase": "Done"}})
    eventually(lambda: team.condition("second", "Finished"), ("True", "Succeeded"))


@pytest.fixture
def operator(own):
    """An account with the rights of the JobSet controller."""
    name = unique("operator")
    rules = [
        {"apiGroups": ["jobset.x-k8s.io"], "resources": ["jobsets/status"], "verbs": ["update"]},
        {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["*"]},
    ]
    own.create(role(name, rules))
    own.kubectl("create", "clusterrolebinding", name, f"--clusterrole={name}", f"--user={name}")
    with Api.from_kubeconfig(own.sandbox.kubeconfig_for(name)) as api:
        eventually(lambda: api.status(kinds.JOB.path()), 200)
        yield api


@pytest.mark.parametrize("policy", [names.DEFAULT_QUEUE_LABEL, names.REQUIRE_QUEUE_LABEL])
def test_children_run_on_their_ancestors_quota_and_only_its_controller_can_make_one(
    make_team, operator, policy
):
    team = make_team(5, labels={policy: "true" if policy == names.REQUIRE_QUEUE_LABEL else "lq"})
    parent = team.create(frameworks.job_set("set"))
    eventually(team.admitted, ["set"])

    def child(name, owner=parent, **fields):
        job = objects.job(name, template=frameworks.template(), **fields)
        return owned_by(owner, merged(job, {"metadata": {"labels": None}}))

    team.create(child("child", suspend=True), api=operator)
    with pytest.raises(HttpError, match="only its owner may resume"):
        team.user.patch(team.job_path("child"), {"spec": {"suspend": False}})
    operator.patch(team.job_path("child"), {"spec": {"suspend": False}})
    (grandchild,) = eventually(team.running_pods)
    assert list(team.workloads()) == ["set"]
    assert team.queue("position", f"pod/{grandchild}").stdout.startswith("jobset/set is running")
    with pytest.raises(HttpError, match="only its owner may resume or enlarge"):
        team.user.patch(team.job_path("child"), {"spec": {"parallelism": 9}})

    claims = {
        "labels": {names.QUEUE_LABEL: "lq"},
        "annotations": {names.COVERED_BY_ANNOTATION: "x"},
    }
    namesake = merged(parent, {"metadata": {"uid": "00000000-0000-0000-0000-000000000000"}})
    for api, owner in ((team.user, parent), (operator, namesake)):
        made = team.create(
            merged(child("forged", owner), {"metadata": claims}), api=api, dryRun="All"
        )
        assert made["spec"]["suspend"]
        assert names.COVERED_BY_ANNOTATION not in made["metadata"]["annotations"]


@pytest.mark.parametrize("kind", ["Job", "Pod"])
def test_a_prebuilt_workload_is_awaited_and_pays_for_one_job_of_its_size(own, make_team, kind):
    def make(name, cpu=1):
        document = (
            objects.job(name, template=frameworks.template(cpu))
            if kind == "Job"
            else frameworks.pod(name, cpu)
        )
        return merged(document, {"metadata": {"labels": {names.PREBUILT_LABEL: "built"}}})

    team = make_team(10)
    team.create(make("it"))
    eventually(lambda: "prebuilt Workload built does not exist" in team.queue("why", "it").stdout)
    team.add_workload("built")
    (running,) = eventually(team.running_pods)
    team.create(make("second"))
    eventually(lambda: {"CannotQueue", "ExcessPodDeleted"} & team.events("second").keys())
    assert (team.running_pods(), team.used_cpu()) == ([running], 1)

    team.end_pod(running, "Succeeded")
    eventually(team.used_cpu, 0)


def test_a_job_larger_than_its_prebuilt_workload_does_not_start(make_team):
    team = make_team(10)
    team.add_workload("built", 1)
    team.create(
        merged(objects.job("it", 5), {"metadata": {"labels": {names.PREBUILT_LABEL: "built"}}})
    )
    assert "another queue or pod sets" in eventually(lambda: team.events("it").get("CannotQueue"))
    assert team.running() == []


def test_a_preview_takes_every_kind_and_agrees_with_what_happens(make_team):
    team = make_team(4)
    members = [frameworks.pod(f"mpi-{i}", cpu, "mpi", 3) for i, cpu in enumerate((2, 2, 1))]
    documents = [
        *(make("it") for make in SUSPENDING.values()),
        frameworks.pod("it", 5),
        frameworks.deployment("it", 9),
        frameworks.stateful_set("it", 9),
        frameworks.leader_worker_set("it"),
        frameworks.deployment("unlabelled", queue=None),
        *members,
    ]
    text = "\n".join(json.dumps(merged(d, {"metadata": {"namespace": None}})) for d in documents)
    result = team.queue("preview", "-o", "json", "-f", "-", input=text)
    assert "Left out, not being queued: Deployment." in result.stderr
    previews = json.loads(result.stdout)["items"]
    too_large = {p["metadata"]["name"] for p in previews if not p["status"]["wouldStart"]}
    assert len(previews) == len(SUSPENDING) + 5
    assert too_large == {"jobset/it", "rayjob/it", "pod/it", "statefulset/it", "workload/mpi"}


def test_what_exists_is_never_said_not_to(make_team):
    team = make_team(1)
    template = {"spec": {"template": frameworks.template()}}
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}}
    notes = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "notes"}}
    team.create(cron | {"spec": {"schedule": "0 0 1 1 *", "jobTemplate": template}}, notes)
    team.create(frameworks.pod("bare", queue=None), frameworks.crew("band", queue=None))
    for target, why in {
        "bare": f"it has no label {names.QUEUE_LABEL}",
        "crews/band": f"it has no label {names.QUEUE_LABEL}",
        "nightly": "it has no Job just now",
        "cm/notes": "it is of no kind that can be queued",
    }.items():
        assert f" exists, but is not queued: {why}" in team.queue("why", target).stdout
    assert 'there is no pod "absent"' in team.queue("why", "pod/absent").stderr


def test_a_cron_job_is_answered_for_by_its_jobs(make_team):
    team = make_team(0)
    job = objects.job("x")
    template = {"metadata": {"labels": job["metadata"]["labels"]}, "spec": job["spec"]}
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}}
    cron = team.create(cron | {"spec": {"schedule": "0 0 1 1 *", "jobTemplate": template}})
    team.create(owned_by(cron, objects.job("by-hand")))
    eventually(lambda: team.queue("why", "cj/nightly").stdout.startswith("by-hand "))
