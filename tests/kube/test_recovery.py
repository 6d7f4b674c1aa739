"""Credentials that rotate, and a leader that has fallen behind."""

import asyncio
import base64
import ssl

import pytest
import trustme
import yaml
from aiohttp import web

from tests.apiservice.toy import until
from tests.support.memory_cluster import MemoryCluster
from visibility.kube import client as client_module
from visibility.kube import lease
from visibility.kube.client import connect
from visibility.kube.errors import ApiError, UnreachableError


class Kube:
    def __init__(self, kubeconfig):
        self.kubeconfig, self.token = kubeconfig, "first"
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.renew_certificate()

    def renew_certificate(self):
        self.authority = trustme.CA()
        self.authority.issue_cert("127.0.0.1").configure_cert(self.tls)

    def write_kubeconfig(self, current="ours", **cluster):
        authority = base64.b64encode(self.authority.cert_pem.bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority} | cluster
        users = {"ours": self.token, "other": "someone else's"}
        config = {
            "current-context": current,
            "contexts": [{"name": n, "context": {"cluster": "c", "user": n}} for n in users],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}} for name, token in users.items()],
        }
        self.kubeconfig.write_text(yaml.safe_dump(config))

    async def handle(self, request):
        is_known = request.headers["Authorization"] == f"Bearer {self.token}"
        response = web.json_response({"message": ""}, status=200 if is_known else 401)
        response.force_close()
        return response


@pytest.fixture
async def kube(aiohttp_raw_server, tmp_path, monkeypatch):
    monkeypatch.setattr(client_module, "_REFUSED_LIFETIME", -1)
    kube = Kube(tmp_path / "config")
    kube.url = str((await aiohttp_raw_server(kube.handle, ssl=kube.tls)).make_url(""))
    kube.write_kubeconfig()
    async with connect(str(kube.kubeconfig)) as kube.client:
        await kube.client.get("/")
        yield kube


async def test_a_new_token_is_used_at_the_first_401_from_the_context_it_started_with(kube):
    kube.token = "second"
    with pytest.raises(ApiError):
        await kube.client.get("/")
    kube.write_kubeconfig(current="other")
    assert await kube.client.create("/", {}) == {"message": ""}


async def test_a_new_authority_is_read_at_the_first_failed_handshake(kube):
    kube.renew_certificate()
    kube.write_kubeconfig()
    with pytest.raises(UnreachableError, match="certificate verify failed"):
        await kube.client.get("/")
    assert await kube.client.get("/") == {"message": ""}


@pytest.mark.parametrize("damage", ["another server", "not YAML", "deleted"])
async def test_a_kubeconfig_that_is_no_good_any_more_changes_nothing(kube, damage, monkeypatch):
    monkeypatch.setattr(client_module, "_CREDENTIALS_LIFETIME", -1)
    kube.write_kubeconfig(server=f"{kube.url}/elsewhere")
    if damage == "not YAML":
        kube.kubeconfig.write_text("[")
    elif damage == "deleted":
        kube.kubeconfig.unlink()
    assert (await kube.client.get("/"), kube.client.host) == ({"message": ""}, kube.url)


async def test_a_leader_that_falls_behind_hands_over_and_stands_again_once_fit(monkeypatch):
    for period in ("RENEW_PERIOD", "POLL_PERIOD"):
        monkeypatch.setattr(lease, period, 0.01)
    monkeypatch.setattr(lease, "DURATION", 3600)
    cluster, fit = MemoryCluster(), {"first": True, "second": False}
    first, second = (lease.Lease(cluster, lambda name=name: fit[name]) for name in fit)
    running = [asyncio.create_task(each.run(asyncio.Event().wait)) for each in (second, first)]
    for leader, other in ((first, second), (second, first), (first, second)):
        await until(lambda leader=leader, other=other: leader.leading and not other.leading)
        fit.update({name: not was for name, was in fit.items()})
    for task in running:
        task.cancel()
    await asyncio.wait(running)


async def test_connections_are_reused_until_closed_and_an_open_watch_goes_on(
    aiohttp_raw_server, tmp_path
):
    finish = asyncio.Event()

    async def handle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        line = b'{"port": %d}\n' % request.transport.get_extra_info("peername")[1]
        await response.write(line)
        if request.path == "/watch":
            await finish.wait()
            await response.write(line)
        return response

    kube = Kube(tmp_path / "config")
    kube.url = str((await aiohttp_raw_server(handle, ssl=kube.tls)).make_url(""))
    kube.write_kubeconfig()
    async with connect(str(kube.kubeconfig)) as client:
        watch = client.stream("/watch", {}, 10)
        watched = await anext(watch)
        before = await asyncio.gather(client.get("/"), client.get("/"))
        assert await client.get("/") in before

        client.close_idle_connections()
        after = await client.get("/")
        assert after not in [watched, *before]
        assert await client.get("/") == after
        finish.set()
        assert [event async for event in watch] == [watched]
