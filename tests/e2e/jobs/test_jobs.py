"""The life of Jobs, with the real Job controller and scheduler."""

import json

from tests.support import objects
from tests.support.cluster import consistently, eventually
from tests.support.history import history, start_order
from tests.support.product import KUEUE_API
from tests.support.team import condition
from visibility.model import kinds, names
from visibility.sandbox.pods import EXIT_CODE


def test_positions_move_as_jobs_are_submitted_admitted_finished_and_deleted(team, kubectl):
    def positions():
        raw = kubectl("get", "--raw", f"{KUEUE_API}/{team.cluster_path}/pendingworkloads").stdout
        items = json.loads(raw)["items"]
        return {
            i["metadata"]["ownerReferences"][0]["name"]: i["positionInClusterQueue"] for i in items
        }

    kubectl.apply([team.job_document(name) for name in "abcde"])
    eventually(positions, {"b": 0, "c": 1, "d": 2, "e": 3})
    eventually(team.running, ["a"])

    team.complete("a")
    eventually(positions, {"c": 0, "d": 1, "e": 2})
    assert team.condition("a", "Finished") == ("True", "Succeeded")

    kubectl("delete", "job", "d", "-n", team.name)
    eventually(positions, {"c": 0, "e": 1})

    kubectl("delete", "job", "b", "-n", team.name)
    eventually(positions, {"e": 0})
    eventually(team.running, ["c"])
    eventually(lambda: sorted(team.workloads()), ["a", "c", "e"])
    assert "finalizers" not in team.workloads()["a"]["metadata"]


def test_jobs_of_one_second_start_in_the_order_they_were_submitted(team):
    order = [f"job-{letter}" for letter in "mzatkbqdxc"]
    for name in order:
        team.submit(name)
    stamps = [team.stamp(name) for name in order]
    assert stamps == sorted(set(stamps))
    assert len({stamp[:19] for stamp in stamps}) < len(order), "no two shared a second"

    eventually(team.pending, order[1:])
    for name in order:
        eventually(team.running, [name])
        team.api.delete(team.job_path(name))


def test_jobs_that_are_admitted_together_start_in_that_order_too(make_team):
    team, order = make_team(2, stopPolicy="Hold"), [f"job-{letter}" for letter in "mzatkbqdxcye"]
    with history(team, kinds.JOB) as jobs:
        for name in order:
            team.submit(name, "100m")
        eventually(team.pending, order)
        resume = {"spec": {"stopPolicy": "None"}}
        team.api.patch(kinds.CLUSTER_QUEUE.path(name=team.cluster_queue), resume)
        eventually(team.running, sorted(order))
    assert start_order(jobs) == order


def test_a_started_job_carries_its_flavor_and_tells_of_it(product, make_team):
    toleration = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}
    product.create(objects.flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[toleration]))
    team = make_team(4, flavor="spot")
    team.submit("train", "1500m", parallelism=2, labels={"project": "vision"})
    team.submit("later", 2)

    pods = eventually(lambda: len(pods := team.pods("train")) == 2 and pods)
    workload = team.workloads()["train"]
    assert pods[0]["spec"]["nodeSelector"] == {"pool": "spot"}
    assert toleration in pods[0]["spec"]["tolerations"]
    assert pods[0]["metadata"]["labels"][names.CLUSTER_QUEUE_LABEL] == team.cluster_queue
    assert (
        pods[0]["metadata"]["annotations"][names.WORKLOAD_ANNOTATION]
        == workload["metadata"]["name"]
    )
    assert workload["metadata"]["labels"]["project"] == "vision"
    assert workload["status"]["admission"] == {
        "clusterQueue": team.cluster_queue,
        "podSetAssignments": [
            {"name": "main", "count": 2, "flavors": {"cpu": "spot"}, "resourceUsage": {"cpu": "3"}}
        ],
    }
    eventually(lambda: team.condition("train", "PodsReady"), ("True", "Started"))
    eventually(lambda: team.condition("later", "QuotaReserved"), ("False", "WaitingForQuota"))
    eventually(lambda: {"CreatedWorkload", "Started"} <= team.events("train").keys())
    eventually(lambda: "Admitted" in team.events(workload["metadata"]["name"]))
    eventually(lambda: "needs 2 cpu of flavor spot" in team.events("later").get("Pending", ""))

    def totals(path):
        queue = team.api.get(path)
        status = queue["status"]
        used = status["flavorsUsage"][0]["resources"][0]["total"]
        return (
            status["pendingWorkloads"],
            status["admittedWorkloads"],
            used,
            condition(queue, "Active"),
        )

    expected = (1, 1, "3", ("True", "Ready"))
    eventually(lambda: totals(kinds.CLUSTER_QUEUE.path(name=team.cluster_queue)), expected)
    eventually(lambda: totals(kinds.LOCAL_QUEUE.path(team.name, "lq")), expected)


def test_a_failed_job_frees_its_quota(team):
    team.submit("fails", seconds=0, pod_annotations={EXIT_CODE: "1"}, backoffLimit=0)
    team.submit("next")
    eventually(team.running, ["next"])
    assert team.condition("fails", "Finished") == ("True", "Failed")


def test_a_bare_workload_is_admitted_and_a_malformed_one_stops_no_other(make_team):
    team = make_team(queueingStrategy="StrictFIFO")
    team.add_workload("broken", "lots", priority=5)
    team.add_workload("fine")
    eventually(team.admitted, ["fine"])
    eventually(lambda: team.condition("broken", "QuotaReserved"), ("False", "Misconfigured"))
    assert team.pending() == ["broken"]
    eventually(lambda: "'lots' is not a quantity" in team.events("broken").get("Invalid", ""))


def test_a_job_waits_for_its_priority_class_without_holding_up_others(product, team):
    team.submit("early", priority=team.name)
    team.submit("first")
    team.submit("second")
    eventually(team.pending, ["second"])
    eventually(lambda: "does not exist" in team.events("early").get("CannotQueue", ""))

    product.create(objects.priority_class(team.name, -1))
    eventually(team.pending, ["second", "early"])
    team.api.patch(kinds.WORKLOAD_PRIORITY_CLASS.path(name=team.name), {"value": 10})
    eventually(team.pending, ["early", "second"])


def test_a_job_waits_for_a_local_queue_that_does_not_exist_yet(product, team):
    team.submit("early", queue="other")
    eventually(lambda: team.condition("early", "QuotaReserved"), ("False", "Misconfigured"))
    product.create(objects.local_queue("other", team.cluster_queue, team.name))
    eventually(team.running, ["early"])


def test_a_namespace_is_admitted_once_its_labels_match(make_team):
    team = make_team(namespaceSelector={"matchLabels": {"paid": "yes"}})
    team.submit("job")
    eventually(lambda: team.condition("job", "QuotaReserved"), ("False", "Misconfigured"))
    team.api.patch(kinds.NAMESPACE.path(name=team.name), {"metadata": {"labels": {"paid": "yes"}}})
    eventually(team.running, ["job"])


def test_a_cron_job_is_queued_like_any_other(team, kubectl):
    job = team.job_document("unused")
    template = {"metadata": {"labels": job["metadata"]["labels"]}, "spec": job["spec"]}
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": template}
    team.api.create(
        f"/apis/batch/v1/namespaces/{team.name}/cronjobs",
        {"metadata": {"name": "nightly"}, "spec": spec},
    )
    for name in ("one", "two"):
        kubectl("create", "job", name, "--from=cronjob/nightly", "-n", team.name)
    eventually(team.pending, ["two"])
    eventually(team.running, ["one"])


def test_a_labelled_job_in_an_excluded_namespace_is_left_alone(product, api):
    job = product.create(objects.job("system-job", namespace="kube-system"))
    assert not job["spec"]["suspend"]
    path = kinds.JOB.path("kube-system", "system-job")
    consistently(
        lambda: (api.get(path)["spec"]["suspend"], api.items(kinds.WORKLOAD.path("kube-system"))),
        (False, []),
    )
    api.delete(path)


def test_deleting_a_running_jobs_workload_stops_it_and_queues_it_again(team):
    team.submit("job")
    (pod,) = eventually(lambda: team.pods("job"))
    old = team.workloads()["job"]["metadata"]["uid"]
    team.api.delete(team.workload_path("job"))

    eventually(
        lambda: [p for p in team.pods("job") if p["metadata"]["uid"] != pod["metadata"]["uid"]]
    )
    assert team.workloads()["job"]["metadata"]["uid"] != old
    assert team.admitted() == ["job"]


def test_a_deleted_workload_that_another_finalizer_keeps_gives_up_its_quota(team):
    team.submit("job")
    team.submit("next")
    eventually(lambda: team.pods("job"))
    path, finalizers = team.workload_path("job"), [names.IN_USE_FINALIZER, "example.com/check"]
    team.api.patch(path, {"metadata": {"finalizers": finalizers}})
    team.api.delete(path)
    eventually(team.running, ["next"])
    eventually(lambda: team.api.get(path)["metadata"]["finalizers"], finalizers[1:])
    team.api.patch(path, {"metadata": {"finalizers": None}})
    eventually(team.pending, ["job"])


def test_a_flavor_and_a_queue_in_use_outlive_their_deletion(team):
    team.submit("job")
    eventually(team.running, ["job"])
    flavor = kinds.RESOURCE_FLAVOR.path(name=team.flavor)
    queue = kinds.CLUSTER_QUEUE.path(name=team.cluster_queue)
    for path in (flavor, queue):
        eventually(lambda path=path: team.api.get(path)["metadata"].get("finalizers"))
        team.api.delete(path)
    eventually(lambda: condition(team.api.get(queue), "Active"), ("False", "Terminating"))
    assert team.api.find(flavor)

    team.complete("job")
    eventually(lambda: (team.api.find(queue), team.api.find(flavor)), (None, None))


def test_a_namespace_with_running_and_waiting_jobs_can_be_deleted(team, kubectl):
    team.submit("a")
    team.submit("b")
    eventually(team.running, ["a"])
    kubectl("delete", "namespace", team.name, "--timeout=90s")
    assert team.api.items(f"{KUEUE_API}/{team.cluster_path}/pendingworkloads") == []
