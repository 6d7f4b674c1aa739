"""ClusterQueue status.pendingWorkloadsStatus."""

import contextlib
import itertools

from tests.support.cluster import consistently, eventually
from visibility.install.manifests import deploy_directory
from visibility.model import kinds, names

FIELD = "pendingWorkloadsStatus"
EVERY_SECOND = "queueVisibility: {updateIntervalSeconds: 1}"


def status(team):
    return team.api.get(kinds.CLUSTER_QUEUE.path(name=team.cluster_queue)).get("status", {})


def head(team):
    stored = status(team).get(FIELD)
    return stored and [entry["name"] for entry in stored["clusterQueuePendingWorkload"]]


def test_the_example_lists_the_head_on_change_until_it_is_turned_off(make_team, kubectl, settings):
    team = make_team(0)
    for priority, name in enumerate("dcba"):
        team.add_workload(name, priority=priority)
    eventually(lambda: status(team).get("pendingWorkloads"), 4)
    assert FIELD not in status(team)

    kubectl("apply", "-f", deploy_directory() / "examples" / "queue-head.yaml")
    eventually(lambda: head(team), ["a", "b", "c"])
    first = status(team)[FIELD]
    assert first["clusterQueuePendingWorkload"][0] == {"name": "a", "namespace": team.name}

    team.add_workload("last", priority=-1)
    consistently(lambda: status(team)[FIELD], first, duration=2)

    team.api.delete(team.workload_path("b"))
    eventually(lambda: head(team), ["a", "c", "d"])
    assert status(team)[FIELD]["lastChangeTime"] > first["lastChangeTime"]

    settings("queueVisibility: {clusterQueues: {maxCount: 0}}")
    eventually(lambda: FIELD not in status(team))


def test_both_writers_get_through_while_the_head_keeps_changing(make_team, settings):
    team, priorities, seen = make_team(0), itertools.count(), set()
    settings(EVERY_SECOND)
    eventually(lambda: head(team), [])

    def each_has_written_thrice():
        priority = next(priorities)
        team.add_workload(f"w{priority}", priority=priority)
        seen.add((status(team).get("pendingWorkloads"), tuple(head(team))))
        return all(len(set(values)) > 2 for values in zip(*seen, strict=True))

    eventually(each_has_written_thrice, interval=0.1)
    settings("waitForPodsReady: {timeout: 1h}")
    eventually(lambda: FIELD not in status(team))


@contextlib.contextmanager
def crd_without_the_field(api):
    path = kinds.CRD.path(name="clusterqueues.kueue.x-k8s.io")
    fields = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties"
    schema = api.get(path)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    value = schema["properties"]["status"]["properties"][FIELD]
    api.patch(path, [{"op": "remove", "path": f"{fields}/{FIELD}"}])
    try:
        yield
    finally:
        api.patch(path, [{"op": "add", "path": f"{fields}/{FIELD}", "value": value}])


def test_a_crd_without_the_field_is_reported_once_and_not_written_to(product, team, settings):
    def complaints():
        events = team.api.items(kinds.EVENT.path(names.NAMESPACE))
        return sum(FIELD in event["message"] for event in events)

    def status_writes():
        lines = team.api.request("GET", "/metrics").text.splitlines()
        marks = ("apiserver_request_total{", '"clusterqueues"', '"status"', '"PATCH"')
        return sum(float(line.split()[-1]) for line in lines if all(m in line for m in marks))

    eventually(lambda: status(team))
    with crd_without_the_field(team.api):
        settings(EVERY_SECOND)
        eventually(complaints)
        assert status_writes()
        # Other writes may still be trickling in; ours would come every second for ever.
        eventually(lambda: consistently(status_writes, status_writes(), duration=1.5, interval=1.6))
        assert (complaints(), product.server.output().count(FIELD)) == (1, 1)

    settings("queueVisibility: {updateIntervalSeconds: 1, clusterQueues: {maxCount: 5}}")
    eventually(lambda: head(team), [])
