"""Preemption, checks, stops and time-outs, with real pods."""

import time

from tests.support import objects
from tests.support.cluster import consistently, eventually, unique
from tests.support.product import KUEUE_API
from tests.support.team import condition
from visibility.model import kinds, names
from visibility.model.times import format_time
from visibility.sandbox.pods import READY, TERMINATE_SECONDS

PREEMPTING = {"withinClusterQueue": "LowerPriority"}


def priority(product, value):
    return product.create(objects.priority_class(unique("class"), value))["metadata"]["name"]


def test_a_victim_keeps_its_quota_until_its_pods_are_gone_and_is_restored(product, make_team):
    flavor = unique("spot")
    toleration = {"key": "spot", "operator": "Exists"}
    product.create(objects.flavor(flavor, nodeLabels={"pool": "spot"}, tolerations=[toleration]))
    team = make_team(2, flavor=flavor, preemption=PREEMPTING)
    submitted = team.submit(
        "victim",
        parallelism=3,
        annotations={names.MIN_PARALLELISM_ANNOTATION: "1"},
        pod_annotations={TERMINATE_SECONDS: "600"},
    )
    eventually(lambda: [pod["status"]["phase"] for pod in team.pods("victim")], ["Running"] * 2)
    assert team.job("victim")["spec"]["parallelism"] == 2

    team.submit("urgent", 2, priority=priority(product, 10))
    eventually(lambda: team.condition("victim", "Preempted"), ("True", "InClusterQueue"))
    eventually(lambda: team.job("victim")["spec"], submitted["spec"])
    assert (
        team.stamp("victim") == submitted["metadata"]["annotations"][names.SUBMITTED_AT_ANNOTATION]
    )
    assert team.condition("urgent", "QuotaReserved") == ("False", "WaitingForPreemptedWorkloads")
    # It holds the head even against a higher priority.
    team.submit("higher", 3, priority=priority(product, 20))
    eventually(team.pending, ["urgent", "higher"])
    consistently(lambda: (team.admitted(), team.running()), (["victim"], []))

    for pod in team.pods("victim"):
        team.api.delete(kinds.POD.path(team.name, pod["metadata"]["name"]), gracePeriodSeconds=0)
    eventually(team.running, ["urgent"])
    assert team.pending() == ["higher", "victim"]
    team.complete("urgent")
    eventually(team.running, ["victim"])
    assert team.condition("victim", "Evicted") == ("False", "QuotaReserved")
    team.api.patch(team.workload_path("victim"), {"spec": {"active": False}})
    for pod in team.pods("victim"):
        path = kinds.POD.path(team.name, pod["metadata"]["name"])
        team.api.delete(path, gracePeriodSeconds=0, missing_ok=True)


def test_pages_stay_consistent_while_a_lender_reclaims(make_team):
    cohort = unique("cohort")
    owner = make_team(10, cohortName=cohort, preemption={"reclaimWithinCohort": "Any"})
    guest = make_team(0, flavor=owner.flavor, cohortName=cohort)
    for index in range(12):
        guest.add_workload(f"guest{index}")
    eventually(lambda: len(guest.admitted()), 10)

    def reserved():
        status = guest.api.get(kinds.CLUSTER_QUEUE.path(name=guest.cluster_queue))["status"]
        return status["flavorsReservation"][0]["resources"]

    eventually(reserved, [{"name": "cpu", "total": "10", "borrowed": "10"}])
    for index in range(8):
        owner.add_workload(f"own{index}")
        items = guest.api.items(f"{KUEUE_API}/{guest.cluster_path}/pendingworkloads")
        assert [item["positionInClusterQueue"] for item in items] == list(range(len(items)))
        assert len({item["metadata"]["name"] for item in items}) == len(items)
    eventually(
        lambda: (len(owner.admitted()), len(guest.admitted()), len(guest.pending())), (8, 2, 10)
    )
    victims = [guest.condition(name, "Preempted") for name in guest.workloads()]
    assert victims.count(("True", "InCohortReclamation")) == 8


def test_completed_pods_give_their_quota_back(make_team):
    team = make_team(3)
    team.submit("wide", parallelism=3, completions=3)
    team.submit("next")
    pods = eventually(lambda: [p for p in team.pods("wide") if p["status"]["phase"] == "Running"])
    path = kinds.POD.path(team.name, pods[0]["metadata"]["name"], "status")
    team.api.patch(path, {"status": {"phase": "Succeeded"}})
    eventually(team.running, ["next", "wide"])
    assert team.workloads()["wide"]["status"]["reclaimablePods"] == [{"name": "main", "count": 1}]


def test_a_job_is_charged_what_a_limit_range_gives_its_pods(make_team):
    team = make_team(4)
    limits = [{"type": "Container", "defaultRequest": {"cpu": "1500m"}, "max": {"cpu": "2"}}]
    team.api.create(
        kinds.LIMIT_RANGE.path(team.name),
        {"metadata": {"name": "defaults"}, "spec": {"limits": limits}},
    )
    team.submit("too-big", 3)
    eventually(lambda: team.condition("too-big", "QuotaReserved"), ("False", "Misconfigured"))
    team.submit("plain", template=objects.pod_template(requests={}))
    (pod,) = eventually(lambda: team.pods("plain"))
    (assignment,) = team.workloads()["plain"]["status"]["admission"]["podSetAssignments"]
    assert assignment["resourceUsage"] == pod["spec"]["containers"][0]["resources"]["requests"]


def test_draining_a_local_queue_wakes_another_and_undoing_it_restarts_the_job(make_team):
    drained = make_team(1)
    other = make_team(cluster_queue=drained.cluster_queue)
    drained.submit("job")
    other.submit("job")
    eventually(drained.running, ["job"])
    queue = kinds.LOCAL_QUEUE.path(drained.name, "lq")
    drained.api.patch(queue, {"spec": {"stopPolicy": "HoldAndDrain"}})
    eventually(other.running, ["job"])
    assert drained.condition("job", "Evicted") == ("True", "LocalQueueStopped")

    drained.api.patch(queue, {"spec": {"stopPolicy": "None"}})
    eventually(lambda: drained.condition("job", "Requeued"), ("True", "LocalQueueRestarted"))
    other.complete("job")
    eventually(drained.running, ["job"])


def test_a_gate_keeps_a_job_out_of_the_queue_until_it_is_removed(team):
    team.submit("job", annotations={names.GATES_ANNOTATION: "example.com/approval"})
    eventually(lambda: team.condition("job", "QuotaReserved"), ("False", "AdmissionGated"))
    assert team.pending() == []
    team.api.patch(
        team.job_path("job"), {"metadata": {"annotations": {names.GATES_ANNOTATION: None}}}
    )
    eventually(team.running, ["job"])


def test_an_admission_check_retries_updates_the_pods_and_rejects(product, make_team):
    check = objects.admission_check(unique("check"))
    name = product.create(check)["metadata"]["name"]
    team = make_team(admissionChecksStrategy={"admissionChecks": [{"name": name}]})
    queue = kinds.CLUSTER_QUEUE.path(name=team.cluster_queue)
    eventually(
        lambda: condition(team.api.get(queue), "Active"), ("False", "AdmissionCheckInactive")
    )
    team.api.patch(
        kinds.ADMISSION_CHECK.path(name=name, subresource="status"), {"status": check["status"]}
    )
    team.submit("job")

    def answer(state, **fields):
        entry = {"name": name, "state": state, "message": "", **fields}
        entry["lastTransitionTime"] = format_time(time.time())
        team.api.patch(
            team.workload_path("job", "status"), {"status": {"admissionChecks": [entry]}}
        )

    unsatisfied = ("False", "UnsatisfiedAdmissionChecks")
    eventually(lambda: team.condition("job", "Admitted"), unsatisfied)
    assert (team.admitted(), team.running(), team.pending()) == (["job"], [], [])

    answer("Retry", requeueAfterSeconds=2)
    eventually(lambda: team.condition("job", "Requeued"), ("True", "BackoffFinished"))
    eventually(lambda: team.condition("job", "Admitted"), unsatisfied)
    assert team.workloads()["job"]["status"]["admissionChecks"][0]["retryCount"] == 1

    answer("Ready", podSetUpdates=[{"name": "main", "labels": {"provisioned": "yes"}}])
    (pod,) = eventually(lambda: team.pods("job"))
    assert pod["metadata"]["labels"]["provisioned"] == "yes"

    answer("Rejected")
    eventually(lambda: team.condition("job", "QuotaReserved"), ("False", "Deactivated"))
    assert team.condition("job", "Evicted") == ("True", "DeactivatedDueToAdmissionCheck")
    assert "provisioned" not in team.job("job")["spec"]["template"]["metadata"]["labels"]


def test_a_job_that_runs_too_long_is_deactivated_until_someone_reactivates_it(team):
    team.submit("job", labels={names.MAX_EXECUTION_TIME_LABEL: "2"})
    reason = "DeactivatedDueToMaximumExecutionTimeExceeded"
    eventually(lambda: team.condition("job", "QuotaReserved"), ("False", "Deactivated"))
    assert (team.condition("job", "Evicted"), team.running()) == (("True", reason), [])
    team.api.patch(team.workload_path("job"), {"spec": {"active": True}})
    eventually(team.running, ["job"])


def test_pods_that_never_get_ready_are_requeued_with_back_off_and_then_given_up(team, settings):
    strategy = "{backoffBaseSeconds: 1, backoffLimitCount: 1}"
    settings(f"waitForPodsReady: {{timeout: 1s, requeuingStrategy: {strategy}}}")
    team.submit("job", pod_annotations={READY: "false"})
    eventually(lambda: team.condition("job", "QuotaReserved"), ("False", "Deactivated"))
    assert team.condition("job", "Evicted") == ("True", "DeactivatedDueToRequeuingLimitExceeded")
    workload = team.workloads()["job"]["metadata"]["name"]
    eventually(lambda: "EvictedDueToPodsReadyTimeout" in team.events(workload))


def test_fair_sharing_takes_turns_and_stores_the_usage_that_orders_the_queue(make_team, settings):
    settings("admissionFairSharing: {usageHalfLifeTime: 1h}")
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    greedy = make_team(5, admissionScope=scope, stopPolicy="Hold")
    modest = make_team(cluster_queue=greedy.cluster_queue)
    for team, count in ((greedy, 6), (modest, 3)):
        for index in range(count):
            team.add_workload(f"w{index}", priority=10 if team is greedy else 0)
    eventually(lambda: len(modest.pending()), 3)
    greedy.api.patch(
        kinds.CLUSTER_QUEUE.path(name=greedy.cluster_queue), {"spec": {"stopPolicy": "None"}}
    )
    eventually(lambda: (len(greedy.admitted()), len(modest.admitted())), (3, 2))

    def order():
        items = greedy.api.items(f"{KUEUE_API}/{greedy.cluster_path}/pendingworkloads")
        return [item["metadata"]["namespace"] for item in items]

    eventually(order, [modest.name] + [greedy.name] * 3)
    status = greedy.api.get(kinds.LOCAL_QUEUE.path(greedy.name, "lq"))["status"]
    # Three entries, each 1 - 0.5 ** (5 / 60) of a CPU.
    consumed = status["fairSharing"]["admissionFairSharingStatus"]["consumedResources"]
    assert consumed["cpu"].startswith("168377")


def test_fair_sharing_usage_follows_what_runs(make_team, settings):
    settings("admissionFairSharing: {usageHalfLifeTime: 0s, usageSamplingInterval: 1s}")
    team = make_team(5, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})

    def consumed():
        status = team.api.get(kinds.LOCAL_QUEUE.path(team.name, "lq")).get("status", {})
        return status.get("fairSharing", {}).get("admissionFairSharingStatus", {})

    team.add_workload("w", 2)
    eventually(lambda: consumed().get("consumedResources"), {"cpu": "2"})
    team.api.delete(team.workload_path("w"))
    eventually(lambda: consumed().get("consumedResources"), {"cpu": "0"})


def test_a_bad_edit_of_the_settings_is_reported_and_the_last_good_ones_stay(team, settings):
    settings("resources: {excludeResourcePrefixes: [example.com/]}")
    path = kinds.CONFIG_MAP.path(names.NAMESPACE, names.SETTINGS_CONFIG_MAP)
    team.api.patch(path, {"data": {names.SETTINGS_KEY: "waitForPodsReady: {timeout: soon}"}})
    eventually(
        lambda: (
            "waitForPodsReady.timeout"
            in team.events("config", names.NAMESPACE).get("InvalidSettings", "")
        )
    )
    team.add_workload("w", template=objects.pod_template(requests={"example.com/dongle": "1"}))
    eventually(team.admitted, ["w"])


def test_what_is_not_implemented_is_said_on_the_object(make_team, kubectl):
    team = make_team(concurrentAdmissionPolicy={"migration": {"mode": "TryPreferredFlavors"}})
    queue = kinds.CLUSTER_QUEUE.path(name=team.cluster_queue)
    eventually(lambda: condition(team.api.get(queue), "FullySupported"), ("False", "Unsupported"))
    eventually(lambda: "concurrent" in team.events(team.name, "default").get("Unsupported", ""))
    job = team.job_document("elastic", annotations={"kueue.x-k8s.io/elastic-job": "true"})
    assert "elastic Jobs" in kubectl.apply(job).stderr
    eventually(lambda: "elastic Jobs" in team.events("elastic").get("Unsupported", ""))


def test_a_waiting_workload_is_rewritten_only_when_its_reason_changes(make_team):
    team = make_team(2)
    team.add_workload("holder")
    eventually(team.admitted, ["holder"])
    team.add_workload("waits", 2)
    eventually(lambda: team.condition("waits", "QuotaReserved"), ("False", "WaitingForQuota"))
    version = team.workloads()["waits"]["metadata"]["resourceVersion"]
    for index in range(3):
        team.add_workload(f"passing{index}")
        eventually(lambda: len(team.admitted()), 2)
        team.api.delete(team.workload_path(f"passing{index}"))
    consistently(lambda: team.workloads()["waits"]["metadata"]["resourceVersion"], version)
