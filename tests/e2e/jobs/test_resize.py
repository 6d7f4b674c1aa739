"""Resizing in the queue.

Where kube-apiserver does not let a Job's resources change, the tests that need it run against a
stand-in. With KUBEBUILDER_ASSETS set to a control plane that does, they run for real.
"""

import pytest
import yaml

from tests.support import objects
from tests.support.cluster import consistently, eventually
from tests.support.mutable_jobs import MutableJobs, shown
from tests.support.product import OUR_API
from tests.support.team import condition
from visibility.install.manifests import deploy_directory
from visibility.model import kinds, names
from visibility.model.core.resizing import GATE
from visibility.sandbox.pods import FOREVER, RUN_SECONDS

GPU = "nvidia.com/gpu"


@pytest.fixture(scope="module")
def has_gate(product):
    job = objects.job("gate-probe", namespace="default", queue=None, suspend=True)
    path = kinds.JOB.path("default", "gate-probe")
    product.create(job)
    eventually(lambda: condition(product.api.get(path), "Suspended"))
    cpu = "/spec/template/spec/containers/0/resources/requests/cpu"
    answer = product.api.request(
        "PATCH",
        path,
        [{"op": "replace", "path": cpu, "value": "2"}],
        headers={"Content-Type": "application/json-patch+json"},
    )
    product.api.delete(path)
    assert answer.status in (200, 422), answer.text
    return answer.status == 200


def resize(team, *arguments, **options):
    return team.product.kubectl("queue", "resize", "-n", team.name, *arguments, **options)


def resources(team, name):
    return shown(team.job(name))["spec"]["template"]["spec"]["containers"][0]["resources"]


def usage(team, name):
    admission = team.workloads().get(name, {}).get("status", {}).get("admission")
    return admission and admission["podSetAssignments"][0]["resourceUsage"]


def position(team, name):
    route = f"{OUR_API}/namespaces/{team.name}/queuepositions"
    (item,) = eventually(lambda: team.api.items(route, fieldSelector=f"owner.name={name}"))
    return item


def set_quota(team, cpu):
    path = "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota"
    patch = [{"op": "replace", "path": path, "value": cpu}]
    team.api.patch(kinds.CLUSTER_QUEUE.path(name=team.cluster_queue), patch)


def example(team):
    job = yaml.safe_load((deploy_directory() / "examples" / "shrinkable-job.yaml").read_text())
    forever = {"template": {"metadata": {"annotations": {RUN_SECONDS: str(FOREVER)}}}}
    return objects.merged(job, {"metadata": {"namespace": team.name}, "spec": forever})


def example_team(product, make_team, **spec):
    team = make_team(**spec)
    quotas = {team.flavor: {"cpu": 4, "memory": "8Gi", GPU: 2}}
    groups = {"spec": {"resourceGroups": objects.resource_groups(quotas)}}
    team.api.patch(kinds.CLUSTER_QUEUE.path(name=team.cluster_queue), groups)
    product.create(objects.local_queue("main", team.cluster_queue, team.name))
    return team


def test_a_shrunk_job_keeps_its_place_and_starts_and_a_grown_one_goes_back(product, make_team):
    team = make_team(2, queueingStrategy="StrictFIFO")
    user = product.user(team.name)
    for name, pods in (("wide", 5), ("second", 1), ("third", 1)):
        team.submit(name, parallelism=pods)
    eventually(team.pending, ["wide", "second", "third"])
    uid, stamp = team.workloads()["wide"]["metadata"]["uid"], team.stamp("wide")

    tried = resize(team, "second", "--parallelism=2", "--dry-run", kubeconfig=user).stdout
    assert "parallelism 1 -> 2" in tried
    assert "would grow, and so take a new place" in tried
    assert team.job("second")["spec"]["parallelism"] == 1

    grown = resize(team, "job/second", "--parallelism=2", kubeconfig=user).stdout
    assert "takes a new place" in grown
    eventually(team.pending, ["wide", "third", "second"])

    fitted = resize(team, "wide", "--to-fit", kubeconfig=user).stdout
    assert "parallelism 5 -> 2" in fitted
    assert "keeps its place" in fitted
    eventually(lambda: len(team.pods("wide")), 2)
    assert (team.workloads()["wide"]["metadata"]["uid"], team.stamp("wide")) == (uid, stamp)

    late = resize(team, "wide", "--parallelism=1", kubeconfig=user, check=False)
    assert (late.returncode, "Only what is waiting" in late.stderr) == (1, True)
    assert team.job("wide")["spec"]["parallelism"] == 2


def test_a_bare_workload_is_resized_by_the_same_rules(make_team):
    team = make_team(2, queueingStrategy="StrictFIFO")
    for name in "abc":
        stamp = {names.SUBMITTED_AT_ANNOTATION: f"2020-01-01T00:00:0{'abc'.index(name)}.000000Z"}
        team.add_workload(name, 3, annotations=stamp)
    eventually(team.pending, ["a", "b", "c"])

    assert "takes a new place" in resize(team, "workload/b", "--requests=cpu=4").stdout
    eventually(team.pending, ["a", "c", "b"])
    fitted = resize(team, "workload/a", "--to-fit").stdout
    assert ("cpu request 3 -> 2" in fitted, "keeps its place" in fitted) == (True, True)
    eventually(lambda: usage(team, "a"), {"cpu": "2"})


def test_without_the_gate_nothing_changes_and_the_gate_is_named(product, make_team, has_gate):
    if has_gate:
        pytest.skip("this control plane lets a Job's resources change")
    team = example_team(product, make_team)
    product.kubectl.apply(example(team))
    eventually(lambda: GATE in team.events("render").get("CannotShrink", ""))
    waiting = position(team, "render")
    assert waiting["reason"] == "ExceedsMaxQuota"
    assert GATE in waiting["blockers"][-1]["message"]

    refused = resize(team, "render", "--requests=cpu=2", "--parallelism=3", check=False)
    assert (refused.returncode, GATE in refused.stderr) == (1, True), refused.stderr
    assert team.job("render")["spec"]["parallelism"] == 1

    set_quota(team, 6)
    (pod,) = eventually(lambda: team.pods("render"))
    assert pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "6"


def test_an_invalid_minimum_is_refused_with_its_name(team):
    job = team.job_document("job", annotations={names.MIN_REQUESTS_ANNOTATION: "cpu=2"})
    answer = team.api.request("POST", kinds.JOB.path(team.name), job)
    assert answer.status == 403
    assert f"{names.MIN_REQUESTS_ANNOTATION}: cpu=2 is more than" in answer.json()["message"]


@pytest.fixture(scope="class")
def proxy(product, has_gate):
    """The server runs behind it, unless the control plane needs no stand-in."""
    with MutableJobs(product.sandbox, product.kubeconfig) as stand_in:
        if has_gate:
            yield None
            return
        restart(product, stand_in.kubeconfig)
        yield stand_in
        restart(product)


def restart(product, kubeconfig=None):
    product.server.stop()
    product.serve(kubeconfig=kubeconfig, until="leading as")
    product.wait_until_available()


class TestWithTheGate:
    def test_a_job_is_shrunk_to_fit_and_restored_by_the_next_leader(
        self, product, make_team, proxy
    ):
        team = example_team(product, make_team)
        job = example(team)
        job["metadata"]["annotations"][names.MIN_REQUESTS_ANNOTATION] = f"{GPU}=1,cpu=1"
        job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {GPU: "4"}
        stamp = product.create(job)["metadata"]["annotations"][names.SUBMITTED_AT_ANNOTATION]
        full = resources(team, "render")

        (pod,) = eventually(lambda: team.pods("render"))
        small = {"requests": {"cpu": "4", "memory": "64Mi", GPU: "2"}, "limits": {GPU: "2"}}
        assert (resources(team, "render"), usage(team, "render")) == (small, small["requests"])
        if proxy:
            assert [patch["spec"]["suspend"] for patch in proxy.resizes] == [False]
        else:
            assert pod["spec"]["containers"][0]["resources"] == small
        eventually(lambda: f"shrunk to {GPU}=2,cpu=4" in team.events("render").get("Started", ""))

        restart(product, proxy and proxy.kubeconfig)
        team.api.patch(team.workload_path("render"), {"spec": {"active": False}})
        eventually(lambda: usage(team, "render"), None)
        assert (resources(team, "render"), team.stamp("render")) == (full, stamp)

        set_quota(team, 8)
        team.api.patch(team.workload_path("render"), {"spec": {"active": True}})
        eventually(team.running, ["render"])
        assert resources(team, "render")["requests"] == small["requests"] | {"cpu": "6"}

    def test_requests_are_resized_in_place(self, product, make_team, proxy):
        team = make_team(2, queueingStrategy="StrictFIFO")
        team.submit("big", 4)
        team.submit("small")
        eventually(team.pending, ["big", "small"])
        options = {}
        if proxy:
            role = ("--clusterrole=queue-visibility-user", f"--serviceaccount={team.name}:default")
            product.kubectl("-n", team.name, "create", "rolebinding", "user", *role)
            proxy.token = product.sandbox.token_for(team.name, "default")
            options = {"kubeconfig": proxy.kubeconfig}

        assert "keeps its place" in resize(team, "big", "--requests=cpu=2", **options).stdout
        eventually(team.running, ["big"])
        assert (usage(team, "big"), team.pending()) == ({"cpu": "2"}, ["small"])

    def test_a_refused_restore_returns_the_quota_and_keeps_the_size(self, make_team, proxy):
        if proxy is None:
            pytest.skip("a real gate cannot be turned off meanwhile")
        team = make_team(2)
        team.submit("job", 4, annotations={names.MIN_REQUESTS_ANNOTATION: "cpu=1"})
        eventually(lambda: usage(team, "job"), {"cpu": "2"})
        eventually(team.running, ["job"])

        proxy.gate = False
        team.api.patch(team.workload_path("job"), {"spec": {"active": False}})
        eventually(lambda: usage(team, "job"), None)
        eventually(lambda: GATE in team.events("job").get("CannotRestore", ""))
        assert (team.running(), resources(team, "job")["requests"]) == ([], {"cpu": "2"})

        set_quota(team, 8)
        team.api.patch(team.workload_path("job"), {"spec": {"active": True}})
        eventually(team.running, ["job"])
        assert usage(team, "job") == resources(team, "job")["requests"] == {"cpu": "2"}
        proxy.gate = True

    def test_a_refused_start_returns_the_quota_and_keeps_the_place(self, product, make_team, proxy):
        if proxy is None:
            pytest.skip("a real gate cannot be turned off meanwhile")
        team = make_team(0)
        team.submit("job", 4, annotations={names.MIN_REQUESTS_ANNOTATION: "cpu=1"})
        team.submit("next", 4)
        eventually(team.pending, ["job", "next"])
        path = team.workload_path("job")
        eventually(
            lambda: team.api.get(path)["metadata"]["annotations"].get(names.SHRINKABLE_ANNOTATION),
            "true",
        )

        proxy.gate = False
        set_quota(team, 2)
        eventually(lambda: team.condition("job", "Evicted"), ("True", "CannotShrink"))
        eventually(team.pending, ["job", "next"])
        consistently(lambda: (team.running(), team.admitted()), ([], []), duration=0.5)
        eventually(lambda: GATE in team.events("job").get("CannotShrink", ""))

    def test_a_job_that_grows_as_it_is_admitted_does_not_start(self, make_team, proxy):
        if proxy is None:
            pytest.skip("it needs a proxy to hold the start back")
        team, proxy.holds_starts = make_team(2), True
        team.submit("job")
        eventually(lambda: proxy.held)
        assert usage(team, "job") == {"cpu": "1"}

        team.api.patch(team.job_path("job"), {"spec": {"parallelism": 3}})
        proxy.holds_starts = False
        proxy.release()
        eventually(lambda: team.condition("job", "QuotaReserved"), ("False", "ExceedsMaxQuota"))
        assert team.condition("job", "Evicted") == ("True", "JobChanged")
        assert (team.running(), team.pods("job")) == ([], [])
        assert "Started" not in team.events("job")
