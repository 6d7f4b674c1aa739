"""A cluster with Kueue alone, seen by a user with rights in one namespace."""

import json

import pytest

from tests.cli.plugin.standin import JOBS, OURS, POSITIONS, denied, in_turn, job, listing
from visibility.cli.plugin.reading import follow, kueue


def pending(index):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": f"j{index}", "uid": "u"}
    return {
        "metadata": {"namespace": "vision", "name": f"job-j{index}-1", "ownerReferences": [owner]},
        "priority": 0,
        "localQueueName": "main",
        "positionInClusterQueue": 2 * index,
        "positionInLocalQueue": index,
    }


@pytest.fixture(params=["v1beta2", "v1beta1"])
def only_kueue(request, cluster):
    objects, view = (f"/apis/{g}kueue.x-k8s.io/{request.param}" for g in ("", "visibility."))
    queue = {"metadata": {"namespace": "vision", "name": "main"}, "spec": {"clusterQueue": "gpu"}}

    def page(request):
        offset = int(request.query.get("offset", 0))
        return {"items": cluster.pending[offset : offset + int(request.query.get("limit", 1000))]}

    cluster.pending = [pending(index) for index in range(3)]
    cluster.workloads = f"{objects}/namespaces/vision/workloads"
    cluster.endpoint = f"{view}/namespaces/vision/localqueues/main/pendingworkloads"
    del cluster.routes[OURS]
    cluster.routes |= {
        POSITIONS: denied("list", "queuepositions", "queue-visibility.dev"),
        objects: {},
        view: {},
        f"{objects}/namespaces/vision/localqueues": listing(queue),
        f"{objects}/namespaces/vision/localqueues/main": queue,
        cluster.endpoint: page,
    }
    return cluster


def names(result):
    return [row.split()[0] for row in result.out.splitlines()[1:]]


def test_a_job_far_down_the_queue(only_kueue, queue):
    only_kueue.pending = [pending(index) for index in range(12_000)]
    only_kueue.routes[f"{JOBS}/j4999"] = job("j4999")
    assert queue("position job/j4999").out == (
        "j4999 is 9,999th in ClusterQueue gpu (5,000th of 12,000 in vision/main).\n"
    )


def test_an_admission_between_two_pages_hides_nothing(only_kueue, queue, monkeypatch):
    monkeypatch.setattr(kueue, "_PAGE", 300)
    everything = only_kueue.pending = [pending(index) for index in range(450)]
    page = only_kueue.routes[only_kueue.endpoint]

    def moving(request):
        answer, only_kueue.pending = page(request), only_kueue.pending[5:]
        return answer

    only_kueue.routes[only_kueue.endpoint] = moving
    assert len(set(names(queue("list")))) == len(everything)


def test_list_and_documents(only_kueue, queue):
    assert names(queue("list")) == ["j0", "j1", "j2"]
    item = json.loads(queue("position workload/job-j1-1 -o json").out)
    assert (item["positionInClusterQueue"], item["positionInLocalQueue"]) == (2, 1)


def test_a_selector_matches_labels_of_the_job_or_the_workload(only_kueue, queue):
    only_kueue.routes |= {JOBS: listing(job("j0")), only_kueue.workloads: listing(pending(2))}
    assert names(queue("list -l sweep=lr")) == ["j0", "j2"]
    assert only_kueue.asked(JOBS)[0].query["labelSelector"] == "sweep=lr"


def test_a_job_in_no_order_gets_what_kueue_wrote_on_its_workload(only_kueue, queue):
    why = {"type": "QuotaReserved", "status": "False", "reason": "R", "message": "no such queue"}
    workload = {"metadata": {"creationTimestamp": None}, "status": {"conditions": [why]}}
    only_kueue.routes[f"{JOBS}/lost"] = job("lost", queue="mian")
    only_kueue.routes[only_kueue.workloads] = listing(workload)
    assert queue("position lost").out == "lost has no place in line. No such queue.\n"


def test_watching_asks_again(only_kueue, queue, monkeypatch):
    monkeypatch.setattr(follow, "POLL_SECONDS", 0.01)
    second, first = pending(1), pending(1) | {"positionInClusterQueue": 0}
    pages = [{"items": items} for items in ([second], [second], [first], [])]
    only_kueue.routes[only_kueue.endpoint] = in_turn(*pages)
    lines = queue("position j1 -w").out.splitlines()
    assert (lines[0][:9], lines[-1]) == ("j1 is 3rd", "j1 was deleted.")


@pytest.mark.parametrize("command", ["why j1", "wait j1"])
def test_the_other_commands_say_what_they_need(only_kueue, queue, command):
    result = queue(command)
    assert result.code == 1
    assert "this needs Queue Visibility" in result.err


def test_a_cluster_with_neither(cluster, queue):
    cluster.routes.clear()
    result = queue("list")
    assert result.code == 1
    assert "serves neither queue-visibility.dev nor visibility.kueue.x-k8s.io" in result.err
