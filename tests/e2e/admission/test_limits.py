"""At most N Jobs with a label, with the real Job controller."""

import time

import pytest

from tests.support import objects
from tests.support.cluster import Api, consistently, eventually, unique
from tests.support.history import history, peak, start_order
from tests.support.product import OUR_API
from tests.support.team import condition, is_running, is_true
from visibility.install.manifests import deploy_directory
from visibility.model import kinds, names

BATCH = {"app": "batch"}


def add_limit(team, max_running=1, name="few", **spec):
    team.product.create(objects.limit(name, max_running, team.name, **spec))
    path = kinds.CONCURRENCY_LIMIT.path(team.name, name)
    eventually(lambda: is_true(team.api.get(path), "Enforced"))
    return path


def counts(team, path):
    status = team.api.get(path)["status"]
    return status["running"], status["waiting"]


def submit(team, *jobs, labels=BATCH, **fields):
    return [team.submit(name, queue=None, labels=labels, **fields) for name in jobs]


def test_thirty_jobs_run_three_at_a_time_in_order_also_across_a_restart(product, team):
    path, order = add_limit(team, 3), [f"job{index * 7 % 30:02}" for index in range(30)]

    def finished():
        return sum(is_true(job, "Complete") for job in team.api.items(kinds.JOB.path(team.name)))

    with history(team, kinds.JOB) as jobs, history(team, kinds.WORKLOAD) as workloads:
        # The first three keep their slots until all the others wait.
        submit(team, *order[:3])
        submit(team, *order[3:], seconds=0)
        eventually(lambda: counts(team, path), (3, 27))
        for name in order[:3]:
            team.complete(name)
        eventually(lambda: finished() >= 6)
        product.server.stop()
        assert finished() < 30
        product.serve()
        eventually(finished, 30, timeout=120, interval=0.5)
    product.wait_until_available()

    assert peak(jobs, is_running) == 3
    assert start_order(jobs) == order
    assert peak(workloads, lambda w: is_true(w, "Admitted") and not is_true(w, "Finished")) == 3
    eventually(lambda: counts(team, path), (0, 0))


def test_one_apply_of_a_limit_and_its_jobs_settles_at_the_limit(product, team):
    user = product.user(team.name)
    example = deploy_directory() / "examples" / "concurrency-limit.yaml"
    product.kubectl("apply", "-f", example, kubeconfig=user)
    path = kinds.CONCURRENCY_LIMIT.path(team.name, "exports")

    def state():
        running = team.running()
        with_pods = [name for name in (f"export-{n}" for n in range(1, 5)) if team.pods(name)]
        return len(running), counts(team, path), with_pods == running

    # Not always the first two: a Job that the webhook missed has no place until it is adopted.
    eventually(state, (2, (2, 2), True))

    table = product.kubectl("get", "concurrencylimits", kubeconfig=user).stdout.split()
    assert table[:7] == ["NAME", "MAX", "PER", "RUNNING", "WAITING", "ENFORCED", "AGE"]
    eventually(
        lambda: all(is_true(j, "Complete") for j in team.api.items(kinds.JOB.path(team.name)))
    )


def test_a_waiting_job_has_a_position_a_reason_and_a_place_in_the_limits_lists(product, team):
    add_limit(team, perLabel="customer")
    submit(team, "x1", "x2", "x3", labels=BATCH | {"customer": "x"})
    submit(team, "y1", "y2", labels=BATCH | {"customer": "y"})
    eventually(team.running, ["x1", "y1"])
    kubeconfig = product.user(team.name)

    def listed(page, *fields):
        return [
            (i["metadata"]["ownerReferences"][0]["name"], *map(i.get, fields))
            for i in page["items"]
        ]

    with Api.from_kubeconfig(kubeconfig) as user:
        base = f"{OUR_API}/namespaces/{team.name}"
        first = eventually(
            lambda: (
                (p := user.get(f"{base}/concurrencylimits/few/pendingworkloads", limit=2))["total"]
                == 3
                and p
            )
        )
        rest = user.get(f"{base}/concurrencylimits/few/pendingworkloads", **first["metadata"])
        fields = ("value", "positionInLimit")
        assert listed(first, *fields) + listed(rest, *fields) == [
            ("x2", "x", 0),
            ("x3", "x", 1),
            ("y2", "y", 0),
        ]
        assert sorted(listed(user.get(f"{base}/concurrencylimits/few/admittedworkloads"))) == [
            ("x1",),
            ("y1",),
        ]
        assert user.status(f"{base}/concurrencylimits/other/pendingworkloads") == 404
        assert user.status(f"{OUR_API}/clusterconcurrencylimits/any/pendingworkloads") == 403
        (position,) = user.items(f"{base}/queuepositions", fieldSelector="owner.name=x3")
    assert position["reason"] == "WaitingForConcurrencyLimit"
    figures = {"value": "x", "position": 1, "waiting": 2, "running": 1, "maxRunning": 1}
    figures["selector"] = "app=batch"
    assert position["limits"] == [{"kind": "ConcurrencyLimit", "name": "few", **figures}]
    said = product.kubectl("queue", "why", "job/x3", kubeconfig=kubeconfig).stdout
    assert "2nd of 2 under ConcurrencyLimit few" in said
    assert "1 running, at most 1" in said

    def top():
        return (
            product.kubectl("queue", "top", kubeconfig=kubeconfig).stdout.splitlines()[-1].split()
        )

    eventually(top, ["few", "2", "3", "1", "customer"])


def test_jobs_that_run_already_count_and_keep_running_and_paused_ones_stay_paused(team):
    submit(team, "old1", "old2")
    submit(team, "paused", suspend=True)
    pods = eventually(lambda: team.pods("old1") and team.pods("old2"))
    path = add_limit(team, 1)
    submit(team, "new")
    eventually(lambda: counts(team, path), (2, 1))

    escape = {"labels": {"app": None}, "annotations": {names.COVERED_BY_ANNOTATION: "x"}}
    team.api.patch(team.job_path("old2"), {"metadata": escape})
    team.complete("old1")
    eventually(lambda: counts(team, path), (1, 1))
    consistently(team.running, ["old2"])
    assert team.pods("old2")[0]["metadata"]["uid"] == pods[0]["metadata"]["uid"]

    team.complete("old2")
    eventually(team.running, ["new"])
    assert team.api.patch(team.job_path("paused"), {"spec": {"suspend": False}})["spec"]["suspend"]
    eventually(lambda: counts(team, path), (1, 1))


def test_widening_a_limit_stops_nothing(team):
    path = add_limit(team)
    # Past the moments in which a new Job counts as having slipped through.
    time.sleep(3)
    submit(team, "a", "b", labels={"app": "other"})
    pods = eventually(lambda: team.pods("a") and team.pods("b"))
    team.api.patch(path, {"spec": {"maxRunning": 0}})
    team.api.patch(path, {"spec": {"selector": {"matchLabels": None}}})
    eventually(lambda: counts(team, path), (2, 0))
    consistently(
        lambda: (team.running(), team.pods("b")[0]["metadata"]["uid"]),
        (["a", "b"], pods[0]["metadata"]["uid"]),
    )


def test_deleting_a_limit_releases_its_jobs_and_its_place_in_the_webhook(team):
    def scope():
        return str(team.api.get(kinds.MUTATING_WEBHOOKS.path(name=names.APP))["webhooks"])

    path = add_limit(team)
    submit(team, "a", "b", "c")
    eventually(lambda: counts(team, path), (1, 2))
    assert team.name in scope()
    assert team.api.patch(team.job_path("c"), {"spec": {"suspend": False}})["spec"]["suspend"]

    team.api.delete(path)
    eventually(lambda: (team.running(), team.workloads()), (["a", "b", "c"], {}))
    eventually(lambda: team.name not in scope())
    assert names.SUBMITTED_AT_ANNOTATION not in team.job("c")["metadata"].get("annotations", {})


def test_a_cluster_limit_spans_namespaces_and_combines_with_quota(product, make_team):
    first, second, outsider = make_team(9), make_team(1), make_team(9)
    selector = {"matchLabels": {"app": (app := unique("app"))}}
    among = {
        "key": names.NAMESPACE_NAME_LABEL,
        "operator": "In",
        "values": [first.name, second.name],
    }
    product.create(
        objects.limit(app, 2, None, selector, namespaceSelector={"matchExpressions": [among]})
    )
    path = kinds.CLUSTER_CONCURRENCY_LIMIT.path(name=app)
    eventually(lambda: condition(first.api.get(path), "Enforced"), ("True", "WebhookActive"))

    second.submit("a", labels={"app": app})
    second.submit("no-quota", labels={"app": app})
    eventually(lambda: second.condition("no-quota", "QuotaReserved"), ("False", "WaitingForQuota"))
    submit(first, "b", "no-slot", labels={"app": app})
    assert not submit(outsider, "free", labels={"app": app})[0]["spec"]["suspend"]
    eventually(lambda: (first.running(), second.running()), (["b"], ["a"]))
    eventually(
        lambda: first.api.get(f"{OUR_API}/clusterconcurrencylimits/{app}/pendingworkloads")[
            "total"
        ],
        2,
    )

    first.complete("b")
    eventually(first.running, ["no-slot"])
    first.api.delete(path)


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"maxRunning": -1}, "spec.maxRunning"),
        ({"maxRunning": None}, "spec.maxRunning"),
        ({"selector": None}, "spec.selector"),
        ({"perLabel": "not a label"}, "spec.perLabel"),
        ({"selector": {"matchLabels": {"a') || true": "x"}}}, "spec.selector.matchLabels"),
        (
            {"selector": {"matchExpressions": [{"key": "a", "operator": "In"}]}},
            "matchExpressions[0]",
        ),
    ],
)
def test_an_invalid_limit_is_refused_with_the_fields_name(product, spec, field):
    document = objects.merged(objects.limit(namespace="default"), {"spec": spec})
    answer = product.api.request("POST", kinds.CONCURRENCY_LIMIT.path("default"), document)
    assert (answer.status, field in answer.json()["message"]) == (422, True), answer.text
