"""What controllers that were written for Kueue send and expect, on a real control plane."""

import time
from pathlib import Path

import pytest

from tests.install.plane import bare_sandbox
from tests.support import objects
from tests.support.cluster import consistently, eventually, unique
from tests.support.product import Product
from tests.support.proxy import FaultyProxy
from tests.support.team import Team, condition
from visibility.model import kinds, names
from visibility.model.times import format_time

CASE = Path(__file__).parents[2] / "cases" / "provisioning-check.yaml"
UNSATISFIED = ("False", "UnsatisfiedAdmissionChecks")


def apply_as_kueue(team, name, change):
    """The request of PatchAdmissionStatus in Kueue's pkg/workload/patching."""
    stored = team.workloads()[name]
    kept = ("name", "namespace", "uid", "generation", "resourceVersion", "labels", "annotations")
    body = {
        "apiVersion": stored["apiVersion"],
        "kind": "Workload",
        "metadata": {key: value for key, value in stored["metadata"].items() if key in kept},
        "spec": {"podSets": None},
        "status": objects.merged(stored["status"], change(stored["status"])),
    }
    response = team.api.request(
        "PATCH",
        team.workload_path(name, "status"),
        body,
        params={"fieldManager": "kueue-admission", "force": "true"},
        headers={"Content-Type": "application/apply-patch+yaml"},
    )
    assert response.status == 200, response.text
    return response.json()["status"]


def with_conditions(status, **changed):
    now = format_time(time.time())
    new = [
        {"type": type_, "status": value, "reason": reason, "message": "", "lastTransitionTime": now}
        for type_, (value, reason) in changed.items()
    ]
    return {"conditions": [c for c in status["conditions"] if c["type"] not in changed] + new}


def release(status):
    unset = {"QuotaReserved": ("False", "Pending"), "Admitted": ("False", "NoReservation")}
    return with_conditions(status, **unset) | {"admission": None}


def stored_status(team, name):
    return team.workloads()[name]["status"]


def add_foreign_workload(team, name):
    """Its owner runs the pods, and so is the one to give the quota back."""
    owner = {"apiVersion": "a.io/v1", "kind": "Run", "name": name, "uid": "1", "controller": True}
    document = objects.workload(name, namespace=team.name)
    document["metadata"]["ownerReferences"] = [owner]
    team.product.create(document)


def checked_team(product):
    check = objects.admission_check(unique("check"))
    name = product.create(check)["metadata"]["name"]
    path = kinds.ADMISSION_CHECK.path(name=name, subresource="status")
    product.api.patch(path, {"status": check["status"]})
    return Team(product, admissionChecksStrategy={"admissionChecks": [{"name": name}]})


def answer(team, name, state):
    eventually(lambda: team.condition(name, "Admitted"), UNSATISFIED)
    checks = [check | {"state": state} for check in stored_status(team, name)["admissionChecks"]]
    team.api.patch(team.workload_path(name, "status"), {"status": {"admissionChecks": checks}})


def test_kueues_library_releases_an_admission(team):
    add_foreign_workload(team, "first")
    eventually(team.admitted, ["first"])
    add_foreign_workload(team, "second")
    eventually(lambda: team.condition("second", "Admitted"), ("False", "NoReservation"))
    requests = [{"name": "main", "resources": {"cpu": "1"}}]
    assert stored_status(team, "second")["resourceRequests"] == requests

    stats = {"evictions": [{"reason": "Preempted", "underlyingCause": "", "count": 1}]}
    evicted = {"Evicted": ("True", "Preempted")}
    apply_as_kueue(
        team, "first", lambda s: with_conditions(s, **evicted) | {"schedulingStats": stats}
    )
    team.api.patch(team.workload_path("second"), {"spec": {"priority": 1}})
    assert "admission" not in apply_as_kueue(team, "first", release)
    eventually(team.admitted, ["second"])
    assert "resourceRequests" not in stored_status(team, "second")
    eventually(lambda: stored_status(team, "first").get("resourceRequests"), requests)
    assert stored_status(team, "first")["schedulingStats"] == stats

    selector = f"status.admission.clusterQueue={team.cluster_queue}"
    found = team.api.items(kinds.WORKLOAD.path(), fieldSelector=selector)
    assert [item["metadata"]["name"] for item in found] == ["second"]


def test_kueues_library_releases_an_admission_that_an_earlier_release_patched_in(make_team):
    team = make_team(0)
    add_foreign_workload(team, "old")
    eventually(lambda: team.condition("old", "QuotaReserved"))
    entry = {"name": "main", "flavors": {"cpu": team.flavor}, "resourceUsage": {"cpu": "1"}}
    status = with_conditions(
        {"conditions": []}, QuotaReserved=("True", "A"), Admitted=("True", "A")
    )
    status["admission"] = {"clusterQueue": team.cluster_queue, "podSetAssignments": [entry]}
    team.api.patch(team.workload_path("old", "status"), {"status": status}, fieldManager=names.APP)
    apply_as_kueue(team, "old", release)
    eventually(lambda: "admission" in stored_status(team, "old"), False)


def test_a_check_gets_its_parameters_and_its_rejection_is_announced(product):
    team = checked_team(product)
    team.submit("job", annotations={"provreq.kueue.x-k8s.io/maxRunDurationSeconds": "9", "a": "b"})
    answer(team, "job", "Rejected")
    metadata = team.workloads()["job"]["metadata"]
    assert metadata["annotations"]["provreq.kueue.x-k8s.io/maxRunDurationSeconds"] == "9"
    assert "a" not in metadata["annotations"]
    assert "Rejected by" in eventually(
        lambda: team.events(metadata["name"]).get("AdmissionCheckRejected")
    )
    team.close()


def test_a_priority_label_added_under_a_reservation_holds_nothing_up(product):
    team, high = checked_team(product), unique("high")
    product.create(objects.priority_class(high, 5))
    team.submit("job")
    eventually(team.admitted, ["job"])
    team.api.patch(
        team.job_path("job"), {"metadata": {"labels": {names.PRIORITY_CLASS_LABEL: high}}}
    )
    answer(team, "job", "Ready")
    eventually(lambda: team.condition("job", "PodsReady"), ("True", "Started"))
    assert team.workloads()["job"]["spec"]["priority"] == 0
    team.api.patch(team.workload_path("job"), {"spec": {"active": False}})
    eventually(lambda: team.workloads()["job"]["spec"]["priority"], 5)
    team.close()


def test_events_of_preemption_and_of_a_missing_priority_class(make_team):
    team = make_team(preemption={"withinClusterQueue": "LowerPriority"})
    team.submit("job", priority="absent")
    team.add_workload("victim")
    eventually(team.admitted, ["victim"])
    team.add_workload("urgent", priority=1)
    assert "victim" not in eventually(lambda: team.events("urgent").get("PreemptedWorkload"))
    assert "absent" in eventually(lambda: team.events("job").get("WorkloadPriorityClassNotFound"))


@pytest.mark.parametrize("controller", ["provisioning-request", "multikueue"])
def test_a_check_whose_controller_is_part_of_kueue_is_unsupported(product, controller):
    name, api = unique("capacity"), product.api
    case = CASE.read_text().replace("f-capacity", name).replace("provisioning-request", controller)
    product.kubectl.apply(case)
    queue, events = kinds.CLUSTER_QUEUE.path(name=name), kinds.EVENT.path("default")
    eventually(lambda: condition(api.get(queue), "FullySupported"), ("False", "Unsupported"))
    selector = f"reason=Unsupported,involvedObject.name={name}"
    eventually(lambda: api.items(events, fieldSelector=selector))
    waited = product.kubectl("queue", "wait", "job/big", "-n", name, "--timeout=30s", check=False)
    assert waited.returncode == 4
    assert "not implemented" in waited.stdout + waited.stderr
    api.delete(kinds.NAMESPACE.path(name=name))


def test_a_deleted_queue_admits_nothing_though_the_check_is_seen_first():
    with bare_sandbox() as sandbox:
        product = Product(sandbox)
        product.install()
        with product.api, FaultyProxy(sandbox, product.kubeconfig) as proxy:
            product.serve(kubeconfig=proxy.kubeconfig)
            team = checked_team(product)
            queue = kinds.CLUSTER_QUEUE.path(name=team.cluster_queue)
            team.add_workload("w")
            eventually(lambda: team.api.get(queue).get("status", {}).get("reservingWorkloads"), 1)
            eventually(lambda: team.api.get(queue)["metadata"].get("finalizers"))
            proxy.muted = lambda call: call.path.endswith("/clusterqueues")
            team.api.delete(queue)
            answer(team, "w", "Ready")
            consistently(lambda: team.condition("w", "Admitted")[0], "False", duration=2)
            proxy.muted = lambda call: False
            proxy.cut_connections()
            eventually(lambda: team.api.status(queue), 404)
            assert team.condition("w", "QuotaReserved") == ("False", "Misconfigured")
