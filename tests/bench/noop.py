"""A backend that does nothing, behind the same aggregator: the floor under every latency."""

import asyncio
import base64
import contextlib
import ssl
import sys
from pathlib import Path

import orjson
import trustme
import uvloop
from aiohttp import web

from tests.support.cluster import eventually
from visibility.model import kinds, names
from visibility.sandbox import free_port

GROUP = "noop.example.com"
PATH = f"/apis/{GROUP}/v1/clusterqueues/bench/pendingworkloads"
_DISCOVERY = {"kind": "APIResourceList", "groupVersion": f"{GROUP}/v1", "resources": []}


def start(sandbox, api, user):
    """It borrows the Service of an installation with --external, which points at this machine."""
    authority, port, chain = trustme.CA(), free_port(), sandbox.directory / "noop.pem"
    certificate = authority.issue_cert(f"{names.APP}.{names.NAMESPACE}.svc")
    certificate.private_key_and_cert_chain_pem.write_to_path(chain)
    command = [sys.executable, "-m", __name__, str(port), str(chain)]
    process = sandbox.start_process("noop", command, {"PYTHONPATH": str(Path(__file__).parents[2])})
    spec = {
        "group": GROUP,
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "caBundle": base64.b64encode(authority.cert_pem.bytes()).decode(),
        "service": {"name": names.APP, "namespace": names.NAMESPACE, "port": port},
    }
    api.create(kinds.API_SERVICE.path(), {"metadata": {"name": f"v1.{GROUP}"}, "spec": spec})
    rbac, named = "/apis/rbac.authorization.k8s.io/v1", {"metadata": {"name": "noop"}}
    rule = {"apiGroups": [GROUP], "resources": ["*"], "verbs": ["*"]}
    api.create(f"{rbac}/clusterroles", named | {"rules": [rule]})
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": "noop"},
        "subjects": [{"kind": "User", "name": user}],
    }
    api.create(f"{rbac}/clusterrolebindings", named | binding)
    eventually(lambda: api.status(PATH), 200)
    return process


async def _handle(request):
    if request.path == f"/apis/{GROUP}/v1":
        return web.Response(body=orjson.dumps(_DISCOVERY), content_type="application/json")
    if not request.path.startswith(f"/apis/{GROUP}/"):
        return web.Response(status=404)
    if "watch" not in request.query:
        return web.Response(body=b'{"items":[]}', content_type="application/json")
    # As many bytes as a real watch carried, so that the aggregator has the same work to do.
    response, burst = web.StreamResponse(), b" " * int(request.query["bytesPerTenth"])
    await response.prepare(request)
    with contextlib.suppress(ConnectionError):
        while True:
            await response.write(burst + b"\n")
            await asyncio.sleep(0.1)
    return response


async def _serve(port, chain):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(chain)
    runner = web.ServerRunner(web.Server(_handle, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(port), ssl_context=tls, backlog=1024).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(_serve(*sys.argv[1:]))
