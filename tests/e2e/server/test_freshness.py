"""One feed against two real kube-apiservers, of which one can be cut off from etcd."""

import asyncio
import contextlib
import time

import pytest

from tests.support.cluster import Api, eventually, unique
from tests.support.partition import second_apiserver
from tests.support.proxy import FaultyProxy
from visibility.cache.table import Table
from visibility.kube.client import connect
from visibility.kube.informers import freshness
from visibility.kube.informers.informer import Informer
from visibility.model import kinds
from visibility.model.kueue.catalog import parse_config_map
from visibility.sandbox import Sandbox

CHANGES = {
    "created": lambda api, path: api.create(path, {"metadata": {"name": "new"}}),
    "changed": lambda api, path: api.patch(f"{path}/first", {"data": {"key": "value"}}),
    "deleted": lambda api, path: api.delete(f"{path}/first"),
}


class Cluster:
    def __init__(self, sandbox, api, second):
        self.sandbox, self.api, self.second = sandbox, api, second
        api.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "feed"}})
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole"}
        binding = {
            "metadata": {"name": "feed"},
            "roleRef": role | {"name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "feed", "namespace": "default"}],
        }
        api.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
        self.kubeconfig = sandbox.kubeconfig_for_service_account("default", "feed")


@pytest.fixture(scope="module")
def cluster():
    with (
        Sandbox(controller_manager=False, scheduler=False, kubelet=False, nodes=()) as sandbox,
        Api.from_kubeconfig(sandbox.kubeconfig) as api,
        second_apiserver(sandbox) as second,
    ):
        yield Cluster(sandbox, api, second)


class Subject:
    """A feed of the ConfigMaps of a new namespace, checked over and over."""

    def __init__(self, cluster, proxy):
        self.api, self.proxy, self._namespace = cluster.api, proxy, unique("feed")
        self.path = kinds.CONFIG_MAP.path(self._namespace)
        self.api.create(kinds.NAMESPACE.path(), {"metadata": {"name": self._namespace}})
        for name in ("first", "second"):
            self.api.create(self.path, {"metadata": {"name": name}})

    @contextlib.asynccontextmanager
    async def running(self):
        async with connect(str(self.proxy.kubeconfig)) as client, asyncio.TaskGroup() as tasks:
            kind = kinds.CONFIG_MAP
            feed = Informer(client, kind, Table(), parse_config_map, namespace=self._namespace)
            self.reflector, task = feed.reflector, tasks.create_task(feed.run(lambda: 0.3))
            await asyncio.to_thread(eventually, lambda: self.proxy.watching)
            yield
            task.cancel()

    async def becomes_fresh(self):
        now = time.monotonic()
        await asyncio.to_thread(eventually, lambda: self.reflector.as_of > now)
        stored = {
            i["metadata"]["name"]: i["metadata"]["resourceVersion"]
            for i in self.api.items(self.path)
        }
        assert {
            each.name: each.resource_version for each in self.reflector.table.values()
        } == stored


@pytest.fixture
def subject(cluster, request, monkeypatch):
    monkeypatch.setattr(freshness, "LAG_SECONDS", 0.4)
    monkeypatch.setattr(freshness, "_TIMEOUTS", (1, 2, 4))
    if request.param == "large":
        monkeypatch.setattr(freshness, "MOST_COMPARED", 0)
    with FaultyProxy(cluster.sandbox, cluster.kubeconfig) as proxy:
        yield Subject(cluster, proxy)
    cluster.second.reaches_etcd.set()


def is_long_watch(call):
    return int(call.query.get("timeoutSeconds", 0)) > 60


@pytest.mark.parametrize("subject", ["small", "large"], indirect=True)
async def test_a_quiet_kind_stays_fresh_on_one_list_and_one_watch(subject):
    calls = []
    subject.proxy.fault = calls.append
    async with subject.running():
        # etcd's revision moves on, and this kind's does not.
        subject.api.create(kinds.NAMESPACE.path(), {"metadata": {"name": unique("other")}})
        await subject.becomes_fresh()
    assert sum(map(is_long_watch, calls)) == 1
    assert sum(call.query.get("limit") == "500" for call in calls) == 1


@pytest.mark.parametrize(
    ("subject", "change"),
    [*(("small", change) for change in CHANGES), ("large", "changed")],
    indirect=["subject"],
)
async def test_a_healthy_apiserver_does_not_vouch_for_a_watch_on_one_without_etcd(
    cluster, subject, change, caplog
):
    caplog.set_level("INFO", freshness.log.name)
    subject.proxy.detour = lambda call: is_long_watch(call) and cluster.second.url
    async with subject.running():
        cluster.second.reaches_etcd.clear()
        CHANGES[change](subject.api, subject.path)
        changed_at = time.monotonic()
        await asyncio.to_thread(eventually, lambda: caplog.text.count("has not delivered") >= 2)
        assert subject.reflector.as_of < changed_at

        subject.proxy.detour = lambda call: None
        await subject.becomes_fresh()


@pytest.mark.parametrize("subject", ["large"], indirect=True)
async def test_a_missing_object_is_noticed_even_if_every_watch_goes_astray(
    cluster, subject, caplog
):
    """As behind a proxy that routes each request by itself."""
    caplog.set_level("INFO", freshness.log.name)
    subject.proxy.detour = lambda call: "watch" in call.query and cluster.second.url
    async with subject.running():
        cluster.second.reaches_etcd.clear()
        CHANGES["created"](subject.api, subject.path)
        changed_at = time.monotonic()
        await asyncio.to_thread(eventually, lambda: "has not delivered" in caplog.text)
        assert subject.reflector.as_of < changed_at


@pytest.mark.parametrize("subject", ["small", "large"], indirect=True)
async def test_it_leaves_an_apiserver_that_has_lost_etcd(cluster, subject):
    subject.proxy.upstream = cluster.second.url
    async with subject.running():
        cluster.second.reaches_etcd.clear()
        subject.proxy.upstream = cluster.sandbox.url
        CHANGES["created"](subject.api, subject.path)
        await subject.becomes_fresh()
