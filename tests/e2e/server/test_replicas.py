"""Two replicas, and what happens when the leader or its connection fails."""

import base64
import signal
import ssl
import threading

import pytest

from tests.support import backfill
from tests.support.cluster import Api, consistently, eventually
from tests.support.history import history, peak, start_order
from tests.support.product import OUR_API
from tests.support.proxy import FaultyProxy, reserves_quota
from tests.support.team import holds_quota, is_running, is_true
from visibility.model import kinds, names
from visibility.sandbox import free_port


class Pair:
    """The leader is behind a faulty proxy. The follower has the port that the cluster calls."""

    def __init__(self, product, proxy):
        self.product, self.proxy = product, proxy
        self.leader_port = free_port()
        product.server.stop()
        self.leader = product.serve(self.leader_port, proxy.kubeconfig)
        eventually(lambda: "leading as" in self.leader.output())
        self.follower = product.serve()
        product.wait_until_available()

    def ask(self, port, path):
        service = self.product.api.get(kinds.API_SERVICE.path(name="v1.queue-visibility.dev"))
        authority = base64.b64decode(service["spec"]["caBundle"]).decode()
        tls = ssl.create_default_context(cadata=authority)
        tls.load_cert_chain(*self.product.sandbox.certificate_for("admin", ["system:masters"]))
        with Api(f"https://localhost:{port}", tls) as api:
            return api.request("GET", path)

    def agree_on(self, team):
        path = f"{OUR_API}/{team.cluster_path}/pendingworkloads"
        first, second = (self.ask(port, path) for port in (self.leader_port, self.product.port))
        return first.status == 200 and first.body == second.body and first.json()


@pytest.fixture
def pair(product):
    with FaultyProxy(product.sandbox, product.kubeconfig) as proxy:
        pair = Pair(product, proxy)
        yield pair
        proxy.fault = lambda call: None
        if pair.leader.exit_code is None:
            pair.leader.send_signal(signal.SIGCONT)
            pair.leader.stop()


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "paused"])
def test_admission_goes_on_when_the_leader_fails_under_load(pair, make_team, blow):
    team, total = make_team(4), 30

    def finished():
        return sum(is_true(job, "Complete") for job in team.api.items(kinds.JOB.path(team.name)))

    with history(team, kinds.WORKLOAD) as workloads, history(team, kinds.JOB) as jobs:
        # The blow falls as a reservation is on its way, not at some quiet moment.
        reservations, struck = [], threading.Event()

        def strike(call):
            reservations.extend([call] if reserves_quota(call) else [])
            if len(reservations) == 7 and not struck.is_set():
                pair.leader.send_signal(blow)
                struck.set()

        pair.proxy.fault = strike
        for index in range(total):
            team.submit(f"job{index:02}", seconds=0)
        assert struck.wait(60)
        team.api.delete(team.job_path(f"job{total - 1}"))
        eventually(lambda: "leading as" in pair.follower.output())
        eventually(lambda: finished() > 12)
        if blow == signal.SIGSTOP:
            pair.leader.send_signal(signal.SIGCONT)
            eventually(lambda: "no longer leading" in pair.leader.output())
        eventually(finished, total - 1, timeout=120, interval=0.5)

    assert (peak(workloads, holds_quota), peak(jobs, is_running)) == (4, 4)
    assert sorted(start_order(jobs)) == [f"job{index:02}" for index in range(total - 1)]
    status = kinds.CLUSTER_QUEUE.path(name=team.cluster_queue)
    eventually(lambda: team.api.get(status)["status"]["reservingWorkloads"], 0)
    assert team.pending() == []
    if blow == signal.SIGSTOP:
        eventually(lambda: pair.agree_on(team))


def test_a_reservation_that_arrives_after_its_leader_was_replaced_is_void(pair, team):
    """The new leader gives the quota to another, and has no other reason to touch the first."""
    team.add_workload("holder")
    eventually(team.admitted, ["holder"])
    team.add_workload("first")
    eventually(lambda: team.condition("first", "QuotaReserved"), ("False", "WaitingForQuota"))

    pair.proxy.fault = lambda call: "hold" if reserves_quota(call) else None
    team.api.delete(team.workload_path("holder"))
    eventually(lambda: pair.proxy.held)
    # Cut off, but still running.
    pair.proxy.fault = lambda call: 503
    team.add_workload("urgent", priority=10)
    eventually(team.admitted, ["urgent"])
    assert "no longer leading" in pair.leader.output()

    pair.proxy.release()
    eventually(lambda: pair.proxy.late_answers, [409])
    assert (team.admitted(), team.pending()) == (["urgent"], ["first"])


def test_replicas_agree_and_failed_writes_lose_neither_place_nor_quota(pair, make_team):
    team = make_team(0)
    for index in range(20):
        team.add_workload(f"w{index}")
    eventually(lambda: (pair.agree_on(team) or {}).get("total"), 20)
    order = team.pending()
    consistently(lambda: pair.agree_on(team) and team.pending(), order, duration=0.5)

    def set_quota(cpu):
        queue = team.api.get(kinds.CLUSTER_QUEUE.path(name=team.cluster_queue))
        queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = cpu
        team.api.patch(kinds.CLUSTER_QUEUE.path(name=team.cluster_queue), {"spec": queue["spec"]})

    with history(team, kinds.WORKLOAD) as workloads:
        faults = ["lose", 409, 429, 500]
        pair.proxy.fault = lambda call: faults.pop() if reserves_quota(call) and faults else None
        set_quota(1)
        eventually(team.admitted, order[:1])
        assert (faults, team.pending()) == ([], order[1:])

        # One that can never be written keeps its position, but not the quota.
        cursed = f"/{order[1]}/"
        pair.proxy.fault = lambda call: (
            422 if reserves_quota(call) and cursed in call.path else None
        )
        set_quota(2)
        eventually(team.admitted, sorted([order[0], order[2]]))
        assert team.pending() == [order[1], *order[3:]]
    assert peak(workloads, holds_quota) == 2


def test_a_promise_is_kept_across_a_failover(pair, make_team):
    team = make_team(2)
    team.api.patch(kinds.CLUSTER_QUEUE.path(name=team.cluster_queue), backfill.ON)

    def position(job):
        path = f"{OUR_API}/namespaces/{team.name}/queuepositions"
        return next(iter(team.api.items(path, fieldSelector=f"owner.name={job}")), {})

    def promise():
        return position("large").get("estimate", {}).get("latestStartTime")

    team.submit("holder", activeDeadlineSeconds=3600)
    eventually(team.running, ["holder"])
    team.submit("large", 2)
    promised = eventually(promise)

    pair.leader.send_signal(signal.SIGKILL)
    team.submit("long")
    team.submit("short", seconds=0, labels={names.MAX_EXECUTION_TIME_LABEL: "60"})
    eventually(lambda: "leading as" in pair.follower.output())
    eventually(lambda: is_true(team.job("short"), "Complete"))
    eventually(lambda: position("long").get("reason"), "ReservedForAnother")
    assert [each["type"] for each in position("long")["suggestions"]] == ["ShorterTimeLimit"]
    assert (promise(), position("large")["passedBy"], team.running()) == (promised, 1, ["holder"])

    def set_deadline(seconds):
        change = f'{{"spec": {{"activeDeadlineSeconds": {seconds}}}}}'
        patch = ("patch", "job/holder", "-n", team.name, "--type=merge", "-p", change)
        return team.product.kubectl(*patch, check=False)

    assert "cannot be raised or removed" in set_deadline(7200).stderr
    assert set_deadline(1).returncode == 0
    eventually(team.running, ["large"])
