"""Pods and their parents, under the real controllers and kube-scheduler."""

import json

import pytest

from tests.support import frameworks, objects
from tests.support.cluster import HttpError, consistently, eventually
from tests.support.frameworks import deployment, owned_by, pod, stateful_set
from tests.support.objects import merged
from visibility.model import kinds, names


def group(name, *cpus):
    return [pod(f"{name}-{i}", cpu, name, len(cpus)) for i, cpu in enumerate(cpus)]


def test_a_pod_waits_for_quota_runs_on_its_flavor_and_gives_the_quota_back(own, make_team):
    team = make_team(1)
    spec = {"nodeLabels": {"kubernetes.io/os": "linux"}}
    own.api.patch(kinds.RESOURCE_FLAVOR.path(name=team.flavor), {"spec": spec})
    team.create(pod("first"), pod("second"), pod("greedy", 20))
    eventually(team.running_pods, ["first"])
    eventually(team.pending, ["second", "greedy"])
    assert team.all_pods()["first"]["spec"]["nodeSelector"] == spec["nodeLabels"]
    assert "pod/second is 1st" in team.queue("position", "second").stdout
    assert team.queue("wait", "pod/greedy").returncode == 4

    team.end_pod("first", "Succeeded")
    assert team.queue("wait", "po/second").returncode == 0
    assert team.condition("first", "Finished") == ("True", "Succeeded")
    team.user.delete(team.path(pod("second")))
    eventually(team.used_cpu, 0)
    assert team.gated_pods() == ["greedy"]


def test_a_group_is_all_or_nothing_and_takes_replacements_but_no_more_members(make_team):
    team, members = make_team(4), group("mpi", 2, 1, 1)
    team.create(*members[:2])
    eventually(
        lambda: "1 of the 3 Pods of its group is missing" in team.queue("why", "mpi-0").stdout
    )
    assert team.queue("list").stdout.count("mpi") == 1
    team.create(members[2])
    eventually(team.running_pods, ["mpi-0", "mpi-1", "mpi-2"])

    team.create(pod("stowaway", 1, "mpi", 3))
    eventually(lambda: "stowaway" not in team.all_pods())
    team.end_pod("mpi-1", "Failed")
    team.create(pod("again", 1, "mpi", 3))
    eventually(team.running_pods, ["again", "mpi-0", "mpi-2"])
    assert team.used_cpu() == 4

    for name in team.running_pods():
        team.end_pod(name, "Succeeded")
    eventually(team.used_cpu, 0)
    eventually(lambda: not any("finalizers" in p["metadata"] for p in team.all_pods().values()))


def test_a_preempted_group_is_deleted_and_starts_again_once_it_is_replaced(own, make_team):
    team = make_team(2, preemption={"withinClusterQueue": "LowerPriority"})
    own.create(objects.priority_class(team.name, 100))
    team.create(*group("low", 1, 1))
    eventually(team.running_pods, ["low-0", "low-1"])
    team.create(
        merged(pod("high", 2), {"metadata": {"labels": {names.PRIORITY_CLASS_LABEL: team.name}}})
    )
    eventually(team.running_pods, ["high"])

    team.end_pod("high", "Succeeded")
    team.create(pod("new-0", 1, "low", 2))
    eventually(
        lambda: "1 of the 2 Pods of its group must be replaced" in team.queue("why", "new-0").stdout
    )
    team.create(pod("new-1", 1, "low", 2))
    eventually(lambda: sorted(team.all_pods()), ["high", "new-0", "new-1"])
    eventually(team.running_pods, ["new-0", "new-1"])


def label(key, value):
    return {"metadata": {"labels": {key: value}}}


def annotation(key, value):
    return {"metadata": {"annotations": {key: value}}}


def test_no_edit_gets_a_pod_past_its_gate(own, make_team):
    team = make_team(1)
    team.create(pod("runs"), pod("waits"), pod("free", queue=None), pod("member", 1, "pair", 2))
    eventually(team.running_pods, ["free", "runs"])
    larger = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]}}
    for name, edit, refusal in [
        ("waits", {"spec": {"schedulingGates": None}}, "is ungated when it is admitted"),
        ("waits", label(names.MANAGED_LABEL, None), "cannot be edited"),
        ("waits", label(names.QUEUE_LABEL, None), "can change only on a gated Pod"),
        (
            "waits",
            annotation(names.SUBMITTED_AT_ANNOTATION, "2020-01-01T00:00:00Z"),
            "cannot be edited",
        ),
        ("member", annotation(names.POD_GROUP_SIZE_ANNOTATION, "1"), "cannot be edited"),
        ("runs", label(names.MANAGED_LABEL, None), "cannot be edited"),
        ("runs", label(names.POD_GROUP_LABEL, "pair"), "cannot be edited"),
        ("free", label(names.QUEUE_LABEL, "lq"), "only as it is created"),
    ]:
        with pytest.raises(HttpError, match=refusal):
            team.user.patch(team.path(pod(name)), edit)
    # A kubelet says by this that it can resize pods.
    status = team.all_pods()["runs"]["status"]["containerStatuses"][0] | {"resources": {}}
    own.api.patch(team.path(pod("runs"), "status"), {"status": {"containerStatuses": [status]}})
    resize = (
        "-n",
        team.name,
        "patch",
        "pod",
        "runs",
        "--subresource=resize",
        "-p",
        json.dumps(larger),
    )
    assert "cannot be raised" in own.kubectl(*resize, check=False).stderr
    with pytest.raises(HttpError, match="nodeName"):
        team.create(merged(pod("bound"), {"spec": {"nodeName": "node-0"}}))
    with pytest.raises(HttpError, match="need each other"):
        team.create(merged(pod("half"), label(names.POD_GROUP_LABEL, "pair")))


@pytest.mark.parametrize(
    "policy", [{}, {names.DEFAULT_QUEUE_LABEL: "lq"}, {names.REQUIRE_QUEUE_LABEL: "true"}]
)
def test_a_jobs_pods_run_on_its_quota_and_naming_it_as_owner_gains_nothing(make_team, policy):
    team = make_team(1, labels=policy)
    labelled = frameworks.template(1, {} if policy else {names.QUEUE_LABEL: "lq"})
    job = team.create(objects.job("job", template=labelled))
    (child,) = eventually(team.running_pods)
    assert list(team.workloads()) == ["job"]
    assert team.queue("position", f"pod/{child}").stdout.startswith("job is running")

    forged = team.create(owned_by(job, pod("forged")), dryRun="All")
    assert {"name": names.ADMISSION_GATE} in forged["spec"]["schedulingGates"]


def test_the_namespace_policies_cover_pods_and_their_parents(make_team):
    sending = make_team(1, labels={names.DEFAULT_QUEUE_LABEL: "lq"})
    strict = make_team(1, labels={names.REQUIRE_QUEUE_LABEL: "true"})

    def refusal(document):
        with pytest.raises(HttpError) as refused:
            for _ in range(20):
                strict.create(document, dryRun="All")
        return str(refused.value)

    for make in (pod, deployment, stateful_set, frameworks.job_set):
        document = make("it", queue=None)
        assert f"{document['kind']}s in this namespace must wait in a queue" in refusal(document)
        created = sending.create(document, dryRun="All")
        assert created["metadata"]["labels"][names.QUEUE_LABEL] == "lq"
    assert "must wait" in refusal(merged(pod("it", queue=None), label(names.MANAGED_LABEL, "true")))


def test_a_concurrency_limit_counts_queued_pods_and_jobs_alike(own, make_team):
    team = make_team(10)
    own.create(objects.limit(max_running=2, namespace=team.name, selector={}))
    team.create(*group("pair", 1, 1), frameworks.crew("crew"), pod("free", queue=None))
    eventually(lambda: len(team.admitted()), 2)
    team.create(pod("last"))
    eventually(
        lambda: team.condition("last", "QuotaReserved"), ("False", "WaitingForConcurrencyLimit")
    )
    eventually(team.running_pods, ["free", "pair-0", "pair-1"])


def scale(team, parent, replicas):
    team.user.patch(team.path(parent, "scale"), {"spec": {"replicas": replicas}})


def test_each_pod_of_a_deployment_waits_for_its_own_quota(make_team):
    team, web = make_team(2), deployment("web", 1)
    team.create(web)
    assert eventually(lambda: team.queue("wait", "deploy/web").returncode == 0)
    scale(team, web, 3)
    eventually(lambda: (len(team.running_pods()), len(team.pending())), (2, 1))
    answer = json.loads(team.queue("position", "deployment/web", "-o", "json").stdout)
    assert sorted(item["phase"] for item in answer["items"]) == ["Admitted", "Admitted", "Waiting"]
    assert len(team.queue("list", "--running", "--mine", "-o", "name").stdout.split()) == 3

    unmarked = {"spec": {"template": label(names.MANAGED_LABEL, None)}}
    before = team.user.get(team.path(web))["spec"]
    assert team.user.patch(team.path(web), unmarked)["spec"] == before
    with pytest.raises(HttpError, match="cannot be removed"):
        team.user.patch(team.path(web), label(names.QUEUE_LABEL, None))
    scale(team, web, 0)
    eventually(team.used_cpu, 0)


def test_a_stateful_set_is_admitted_whole_and_pays_for_each_pod_that_is_added(make_team):
    team, db = make_team(4), stateful_set("db", 3)
    team.create(pod("other", 2))
    eventually(team.running_pods, ["other"])
    team.create(db)
    eventually(team.pending, ["db"])
    assert team.gated_pods() == ["db-0"]
    assert team.queue("hold", "--mine").stdout.startswith("statefulset/db is held.\n")
    team.end_pod("other", "Succeeded")
    eventually(team.used_cpu, 0)
    assert team.queue("release", "sts/db").stdout == "statefulset/db is released.\n"
    eventually(team.running_pods, ["db-0", "db-1", "db-2"])
    assert (team.used_cpu(), team.admitted()) == (3, ["db"])

    uid = team.all_pods()["db-1"]["metadata"]["uid"]
    team.user.delete(team.path(pod("db-1")))
    eventually(lambda: team.all_pods().get("db-1", db)["metadata"].get("uid", uid) != uid)
    scale(team, db, 5)
    eventually(team.pending, ["db-4"])
    assert (team.admitted(), team.gated_pods()) == (["db", "db-3"], ["db-4"])
    assert team.queue("wait", "sts/db", "--timeout", "1s").returncode == 3

    scale(team, db, 1)
    eventually(team.used_cpu, 1)
    scale(team, db, 0)
    eventually(team.used_cpu, 0)
    scale(team, db, 2)
    eventually(team.running_pods, ["db-0", "db-1"])
    assert team.admitted() == ["db"]


def test_an_evicted_stateful_set_waits_with_its_workload(own, make_team):
    team = make_team(2)
    team.create(stateful_set("db", 2))
    eventually(team.running_pods, ["db-0", "db-1"])
    path = team.workload_path("db")
    uid = own.api.patch(path, {"spec": {"active": False}})["metadata"]["uid"]
    eventually(lambda: (team.used_cpu(), team.gated_pods()), (0, ["db-0"]))
    consistently(team.running_pods, [])
    own.api.patch(path, {"spec": {"active": True}})
    eventually(team.running_pods, ["db-0", "db-1"])
    assert own.api.get(path)["metadata"]["uid"] == uid


def test_each_group_of_a_leader_worker_set_is_admitted_whole(make_team):
    """The test makes the StatefulSets that the operator would; the real controller makes pods."""
    team = make_team(5)
    stored = team.create(frameworks.leader_worker_set("serve", size=3, replicas=2))

    def make(name, role, replicas, index, **annotations):
        labels = {"app": name, "leaderworkerset.sigs.k8s.io/group-index": str(index)}
        marks = {"metadata": {"labels": labels, "annotations": annotations}}
        pods = merged(stored["spec"]["leaderWorkerTemplate"][f"{role}Template"], marks)
        made = merged(stateful_set(name, replicas, queue=None), {"spec": {"template": pods}})
        team.create(merged(made, label("leaderworkerset.sigs.k8s.io/name", "serve")))

    make("first", "leader", 1, 0)
    eventually(team.running_pods, ["first-0"])
    make("second", "leader", 1, 1)
    make("workers", "worker", 2, 0, **{"leaderworkerset.sigs.k8s.io/leader-name": "first-0"})
    eventually(team.running_pods, ["first-0", "workers-0", "workers-1"])
    eventually(team.pending, ["serve"])
    assert (team.used_cpu(), team.gated_pods()) == (4, ["second-0"])


def test_a_group_is_released_to_the_domains_of_a_topology(own, make_team):
    team = make_team(2)
    own.create(objects.topology(team.name, ["kubernetes.io/hostname"]))
    spec = {"topologyName": team.name, "nodeLabels": {"kubernetes.io/os": "linux"}}
    own.api.patch(kinds.RESOURCE_FLAVOR.path(name=team.flavor), {"spec": spec})
    together = annotation("kueue.x-k8s.io/podset-required-topology", "kubernetes.io/hostname")
    team.create(*(merged(each, together) for each in group("pair", 1, 1)))
    eventually(team.running_pods, ["pair-0", "pair-1"])
    hosts = {p["spec"]["nodeSelector"]["kubernetes.io/hostname"] for p in team.all_pods().values()}
    assert len(hosts) == 1
