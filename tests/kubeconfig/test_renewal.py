"""Credentials that expire under a running client, and kubeconfigs that only we accept."""

import asyncio
import base64
import json
import ssl
import time

import pytest
from aiohttp import web

from tests.apiservice.toy import until
from tests.cli.plugin.standin import CA, in_turn, status
from tests.kubeconfig.lab import PROBE, inline
from visibility.kube import client as client_module
from visibility.kube.client import connect
from visibility.kube.errors import ClusterError


@pytest.fixture(autouse=True)
def reload_at_every_request(monkeypatch):
    for lifetime in ("_CREDENTIALS_LIFETIME", "_REFUSED_LIFETIME"):
        monkeypatch.setattr(client_module, lifetime, -1)


async def ask(times=1, kubeconfig=None):
    async with connect(kubeconfig) as client:
        for _ in range(times):
            await client.get(PROBE)


async def test_a_plugin_runs_again_only_when_its_token_is_refused(lab):
    lab.write(user=lab.plugin("{'token': str(runs)}"))
    lab.staging.routes[PROBE] = in_turn({}, {}, status(401), {})
    await ask(4)
    assert lab.tokens() == ["1", "1", "1", "2", "2"]


async def test_requests_share_one_run_of_the_plugin_when_its_token_expires(lab, monkeypatch):
    monkeypatch.setattr(client_module, "_CREDENTIALS_LIFETIME", 3600)
    expiry = "'%d-01-01T00:00:00Z' % (runs * 1999)"
    lab.write(user=lab.plugin(f"{{'token': str(runs), 'expirationTimestamp': {expiry}}}"))
    async with connect() as client:
        await asyncio.gather(*(client.get(PROBE) for _ in range(3)))
    assert lab.tokens() == ["2", "2", "2"]


async def test_a_slow_plugin_holds_up_no_request_whose_token_is_good(lab):
    lab.write()
    async with connect() as client:
        wait = "while not os.path.exists('go'): time.sleep(0.01)"
        lab.write(user=lab.plugin("{'token': 'plugin'}", before=wait))
        first = asyncio.create_task(client.get(PROBE))
        try:
            await until((lab.directory / "runs").exists)
            await client.get(PROBE)
        finally:
            lab.put("go", "")
        await first
    assert lab.tokens() == ["staging", "plugin"]


async def test_a_pod_reads_its_token_again_and_ignores_a_new_kubeconfig(lab, monkeypatch):
    monkeypatch.setattr("visibility.kube.kubeconfig.loader.SERVICE_ACCOUNT", lab.directory)
    lab.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    lab.setenv("KUBERNETES_SERVICE_PORT", str(lab.staging.server_port))
    lab.put("ca.crt", CA.cert_pem.bytes())
    lab.put("token", "first")
    async with connect() as client:
        await client.get(PROBE)
        lab.write(name="prod")
        lab.put("token", "second")
        await client.get(PROBE)
    assert (lab.tokens(), lab.prod.requests) == (["first", "second"], [])


async def test_a_running_client_does_not_take_another_proxy(lab, caplog):
    lab.write()
    async with connect() as client:
        lab.write(proxy_url=f"http://{lab.proxy.address}")
        await client.get(PROBE)
    assert (lab.proxy.log, "that takes a restart" in caplog.text) == ([], True)


def id_token(expiry):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry}).encode()).decode()
    return f"e30.{claims.rstrip('=')}.x"


@pytest.fixture
async def issuer(aiohttp_raw_server):
    """Settings of an OIDC provider that takes each refresh token once; its first token is stale."""
    tokens = {"r0": (id_token(2), "r1"), "r1": (id_token(2**33), "r2")}

    async def handle(request):
        if request.path == "/.well-known/openid-configuration":
            return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})
        given = (await request.post())["refresh_token"]
        if request.headers["Authorization"] != "Basic Yzpz" or given not in tokens:
            return web.Response(status=400)
        token, refresh_token = tokens.pop(given)
        return web.json_response({"id_token": token, "refresh_token": refresh_token})

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    CA.issue_cert("127.0.0.1").configure_cert(tls)
    return {
        "idp-issuer-url": str((await aiohttp_raw_server(handle, ssl=tls)).make_url("/")),
        "idp-certificate-authority-data": inline(CA.cert_pem),
        "client-id": "c",
        "client-secret": "s",
        "id-token": id_token(1),
        "refresh-token": "r0",
    }


async def test_an_oidc_token_is_renewed_and_the_file_is_left_alone(lab, issuer):
    file = lab.write(user={"auth-provider": {"name": "oidc", "config": issuer}})
    before = file.read_bytes()
    await ask(2)
    assert (lab.tokens(), file.read_bytes()) == ([id_token(2**33)] * 2, before)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"refresh-token": "spent"}, "oidc cannot renew its token: HTTP Error 400"),
        ({"idp-certificate-authority-data": ""}, "certificate verify failed"),
    ],
)
async def test_an_oidc_token_that_cannot_be_renewed(lab, issuer, change, complaint):
    lab.write(user={"auth-provider": {"name": "oidc", "config": issuer | change}})
    with pytest.raises(ClusterError, match=complaint):
        await ask()


async def test_a_gcp_token_is_renewed_by_its_command(lab):
    answer = {"credential": {"access_token": "new", "token_expiry": "2999-01-01T00:00:00Z"}}
    settings = {"cmd-path": "echo", "cmd-args": f"'{json.dumps(answer)}'", "access-token": "old"}
    for year in (2998, time.gmtime().tm_year - 1):
        config = settings | {"expiry": f"{year}-01-01T00:00:00Z"}
        lab.write(user={"auth-provider": {"name": "gcp", "config": config}})
        await ask()
    assert lab.tokens() == ["old", "new"]


async def test_what_kubectl_refuses_and_earlier_releases_took(lab):
    lab.write("a", user={"token": "list"})
    await ask(kubeconfig="absent:~/a")
    lab.write(insecure_skip_tls_verify=True, certificate_authority_data=inline(CA.cert_pem))
    await ask()
    lab.write(user={"token": "block\n", "auth-provider": {"name": "azure"}})
    await ask()
    assert lab.tokens() == ["list", "staging", "block"]

    lab.write(user={"client-certificate": "both"})
    lab.put("both", CA.issue_cert("ana.example").private_key_and_cert_chain_pem.bytes())
    await ask()
    assert lab.staging.requests[-1].peer == "ana.example"

    lab.serve("staging", secure=False)
    lab.write()
    await ask()
    assert lab.servers["staging"].requests[0].headers["Authorization"] == "Bearer staging"
