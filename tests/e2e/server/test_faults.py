"""Faults whose timing a chaos run would seldom hit."""

import pytest

from tests.support.cluster import eventually
from tests.support.history import history, start_order
from tests.support.proxy import FaultyProxy, reserves_quota
from visibility.model import kinds, names


@pytest.fixture(scope="module")
def proxy(product):
    with FaultyProxy(product.sandbox, product.kubeconfig) as proxy:
        restart(product, proxy.kubeconfig)
        yield proxy
        proxy.fault = lambda call: None
        restart(product)


def restart(product, kubeconfig=None):
    product.server.stop()
    product.serve(kubeconfig=kubeconfig, until="leading as")
    product.wait_until_available()


def test_a_reservation_that_got_500_cannot_land_once_its_quota_has_gone_to_another(proxy, team):
    """kube-apiserver answers 500 when etcd times out, and etcd may commit the write after that."""
    team.add_workload("holder")
    eventually(team.admitted, ["holder"])
    team.add_workload("first")
    eventually(lambda: team.condition("first", "QuotaReserved"), ("False", "WaitingForQuota"))

    proxy.fault = lambda call: "late" if reserves_quota(call) and "/first/" in call.path else None
    team.api.delete(team.workload_path("holder"))
    team.add_workload("second", priority=-1)
    eventually(team.admitted, ["second"])
    # It was tried in its place, and then made way.
    assert len(proxy.held) >= 4

    proxy.release()
    eventually(lambda: len(proxy.late_answers), len(proxy.held))
    assert set(proxy.late_answers) == {409}
    assert (team.admitted(), team.pending()) == (["second"], ["first"])


def test_a_job_whose_reservation_meets_another_write_still_starts_first(proxy, make_team):
    team, order = make_team(3, stopPolicy="Hold"), ["first", "second", "third"]
    with history(team, kinds.JOB) as jobs:
        for name in order:
            team.submit(name)
        eventually(lambda: all(team.condition(name, "QuotaReserved") for name in order))
        contested = [team.workloads()["first"]["metadata"]["name"]]

        def touch_it_first(call):
            if reserves_quota(call) and contested and contested[0] in call.path:
                path = kinds.WORKLOAD.path(team.name, contested.pop())
                team.api.patch(path, {"metadata": {"annotations": {"touched": "yes"}}})

        proxy.fault = touch_it_first
        resume = {"spec": {"stopPolicy": "None"}}
        team.api.patch(kinds.CLUSTER_QUEUE.path(name=team.cluster_queue), resume)
        eventually(team.running, order)
    assert (contested, start_order(jobs)) == ([], order)


def test_webhook_entries_that_somebody_removes_come_back(product):
    path = kinds.MUTATING_WEBHOOKS.path(name=names.APP)

    def entries():
        return [webhook["name"] for webhook in product.api.get(path)["webhooks"]]

    removed = eventually(lambda: entries()[1:])[0]
    product.api.patch(path, [{"op": "remove", "path": "/webhooks/1"}])
    eventually(lambda: removed in entries())
