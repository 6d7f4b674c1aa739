"""Settings across restarts, and the settings that charge or delete."""

from pathlib import Path

import yaml

from tests.support import objects
from tests.support.cluster import consistently, eventually
from tests.support.team import condition, is_running, is_true
from visibility.cache.cache import Cache
from visibility.cache.table import Table
from visibility.controllers.settings import SettingsLoader
from visibility.kube.client import connect
from visibility.model import kinds, names
from visibility.model.kueue.catalog import parse_config_map
from visibility.model.meta import key_of

SETTINGS = kinds.CONFIG_MAP.path(names.NAMESPACE, "config")
COPY = kinds.CONFIG_MAP.path(names.NAMESPACE, "last-good-config")
TRIPLED = "resources: {transformations: [{input: cpu, strategy: Replace, outputs: {cpu: 3}}]}"
TYPO = TRIPLED + "\nwaitForPodReady: {}"


def copied(api):
    return (api.find(COPY) or {}).get("data", {}).get("config.yaml")


def start_with_a_typo(product):
    product.api.patch(SETTINGS, {"data": {"config.yaml": TYPO}})
    server = product.serve(until="leading as")
    product.wait_until_available()
    return server


def doctor(product):
    return product.kubectl.visibility("doctor", check=False).stdout


def test_the_last_good_settings_outlive_a_restart(product, make_team, settings):
    team = make_team(6)
    settings(TRIPLED)
    team.add_workload("first")
    eventually(team.admitted, ["first"])
    eventually(lambda: copied(team.api), TRIPLED)
    product.server.stop()
    start_with_a_typo(product)

    for index in range(5):
        team.add_workload(f"w{index}")
    eventually(lambda: team.condition("w4", "QuotaReserved"), ("False", "WaitingForQuota"))
    assert len(team.admitted()) == 2
    assert "The last good settings stay: unknown key `waitForPodReady`" in doctor(product)

    # A copy that is lost is written again from memory, and a later good edit replaces it.
    team.api.delete(COPY)
    eventually(lambda: copied(team.api), TRIPLED)
    later = "waitForPodsReady: {timeout: 3h}"
    settings(later)
    eventually(lambda: copied(team.api), later)
    service = team.api.get(f"/api/v1/namespaces/{names.NAMESPACE}/services/{names.APP}")
    (owner,) = team.api.get(COPY)["metadata"]["ownerReferences"]
    assert owner["uid"] == service["metadata"]["uid"]


async def test_a_replica_that_is_behind_never_stores_older_settings(product, settings):
    api, source = product.api, Table()
    async with connect(str(product.kubeconfig)) as client:
        behind = SettingsLoader(client, Cache(), source, Table())
        source.put(parse_config_map(api.get(SETTINGS)))
        settings(TRIPLED)
        eventually(lambda: copied(api), TRIPLED)
        stored = api.get(COPY)
        await behind._save(key_of(stored))
        api.patch(SETTINGS, {"data": {"config.yaml": TYPO}})
        await behind._save(key_of(stored))
    assert api.get(COPY) == stored


def test_with_no_good_settings_nothing_is_admitted_and_everything_says_why(
    product, make_team, settings
):
    team = make_team(3)
    product.server.stop()
    team.api.delete(COPY, missing_ok=True)
    server = start_with_a_typo(product)
    for name in "ab":
        team.submit(name)
    eventually(lambda: team.condition("b", "QuotaReserved"), ("False", "InvalidSettings"))
    assert team.admitted() == []

    why = product.kubectl("queue", "why", "job/a", "-n", team.name).stdout
    assert "settings in ConfigMap queue-visibility/config are invalid" in " ".join(why.split())
    told = "No good settings are known, so nothing is admitted: unknown key `waitForPodReady`"
    assert told in server.output()
    assert told in doctor(product)
    events = kinds.EVENT.path(names.NAMESPACE)
    eventually(lambda: any(told in event["message"] for event in team.api.items(events)))
    queue = kinds.CLUSTER_QUEUE.path(name=team.cluster_queue)
    eventually(lambda: condition(team.api.get(queue), "Active"), ("False", "InvalidSettings"))
    assert copied(team.api) is None

    settings(TRIPLED)
    eventually(lambda: team.condition("b", "QuotaReserved"), ("False", "WaitingForQuota"))
    eventually(team.running, ["a"])


def test_a_job_is_charged_only_for_what_its_queue_declares(product, settings):
    case = Path(__file__).parents[2] / "cases/quota-check-strategy.yaml"
    config_map, *others = yaml.safe_load_all(case.read_text())
    settings(config_map["data"]["config.yaml"])
    product.create(*others)
    eventually(lambda: is_running(product.api.get(kinds.JOB.path("f-undeclared", "train"))))
    (workload,) = product.api.items(kinds.WORKLOAD.path("f-undeclared"))
    (assignment,) = workload["status"]["admission"]["podSetAssignments"]
    assert assignment["resourceUsage"] == {"example.com/chip": "4"}
    product.api.delete(kinds.NAMESPACE.path(name="f-undeclared"))


def test_retention_deletes_finished_workloads_and_the_jobs_that_we_deactivated(make_team, settings):
    team = make_team(4)
    team.submit("done", seconds=0)
    team.submit("overdue", labels={names.MAX_EXECUTION_TIME_LABEL: "1"})
    team.submit("paused")
    bare = objects.workload("bare", namespace=team.name)
    bare["metadata"]["finalizers"] = [names.IN_USE_FINALIZER]
    team.product.create(bare)
    eventually(lambda: {"bare", "paused"} <= set(team.admitted()))
    team.api.patch(team.workload_path("paused"), {"spec": {"active": False}})
    eventually(lambda: team.condition("done", "Finished"), ("True", "Succeeded"))

    settings(
        "objectRetentionPolicies: {workloads: {afterFinished: 1s, afterDeactivatedByKueue: 1s}}"
    )
    conditions = team.workloads()["bare"]["status"]["conditions"]
    finished = conditions[0] | {"type": "Finished", "status": "True", "reason": "Succeeded"}
    status = {"status": {"conditions": [*conditions, finished]}}
    team.api.patch(team.workload_path("bare", "status"), status)

    eventually(lambda: sorted(team.workloads()), ["paused"])
    assert team.api.find(team.job_path("overdue")) is None
    eventually(lambda: "afterDeactivatedByKueue" in team.events("overdue").get("Deleted", ""))
    consistently(lambda: sorted(team.workloads()), ["paused"])
    assert is_true(team.job("done"), "Complete")
    assert team.job("paused")["spec"]["suspend"]
