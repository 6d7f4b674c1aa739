"""A working installation behind a cluster IP, and ways to break it for the length of a test.

No controller or node runs, so pods, their statuses and the Service's endpoints are written here.
"""

import asyncio
import contextlib
import ssl
import sys

from aiohttp import web

from tests.install.certificates import authority
from tests.install.plane import Plane
from tests.support.cluster import eventually, unique
from tests.support.objects import merged
from visibility.errors import VisibilityError
from visibility.install.doctor.doctor import doctor
from visibility.install.kinds import DEPLOYMENT, ENDPOINT_SLICE
from visibility.install.manifests import OWNER_LABEL, load
from visibility.install.provided import SERVICE_NAME
from visibility.install.state import SERVICE_PATH
from visibility.model import kinds
from visibility.model.names import APP, NAMESPACE, Mode

CLUSTER_IP = "127.96.0.10"
ENDPOINTS = ENDPOINT_SLICE.path(NAMESPACE, APP)


class Clinic(Plane):
    def set_up(self):
        asyncio.run(self.install())
        ports = [{"name": "https", "port": self.external.port}]
        spec = {"type": "ClusterIP", "clusterIP": CLUSTER_IP, "externalName": None, "ports": ports}
        self.api.patch(SERVICE_PATH, {"spec": spec})
        (deployment,) = (each for each in load(Mode.ADMIT) if each.kind == DEPLOYMENT)
        self.api.create(DEPLOYMENT.path(NAMESPACE), deployment.body)
        # An endpoint may not be on loopback. kube-apiserver counts it, but calls the cluster IP.
        labels = {"kubernetes.io/service-name": APP, OWNER_LABEL: APP}
        endpoints = {
            "metadata": {"name": APP, "labels": labels},
            "addressType": "IPv4",
            "ports": ports,
            "endpoints": [{"addresses": ["192.0.2.1"], "conditions": {"ready": True}}],
        }
        self.api.create(ENDPOINT_SLICE.path(NAMESPACE), endpoints)
        self.server_kubeconfig = self.sandbox.kubeconfig_for_service_account(NAMESPACE, APP)
        self.serve()

    def serve(self, kubeconfig=None, mode=Mode.ADMIT, address=CLUSTER_IP, until="in sync"):
        command = [sys.executable, "-m", "visibility", "serve", f"--mode={mode}"]
        command += [f"--bind-address={address}", f"--port={self.external.port}"]
        command += [f"--kubeconfig={kubeconfig or self.server_kubeconfig}"]
        self.server = self.sandbox.start_process(unique("visibility"), command)
        self.server.wait_until(lambda: until in self.server.output(), f"say {until!r}")

    async def examine(self, kubeconfig=None):
        """What the doctor prints, its error included."""
        lines = []
        async with self.client(kubeconfig) as client:
            try:
                await doctor(client, lines.append)
            except VisibilityError as error:
                lines.append(f"error: {error}")
        return "\n".join(lines)

    def diagnoses(self, hop, problem, fix, kubeconfig=None):
        """kube-apiserver takes a moment to notice a fault, and the end of the one before."""

        def probe():
            text = asyncio.run(self.examine(kubeconfig))
            assert text.endswith(f"the first hop that fails is {hop}"), text
            *passed, failure, advice, _ = text.splitlines()
            assert all(line.startswith("ok ") for line in passed), text
            assert (problem in failure, fix in advice) == (True, True), text
            return True

        return eventually(probe, interval=0.2)

    def is_healthy(self):
        def probe():
            text = asyncio.run(self.examine())
            assert text.endswith("Every hop works."), text
            return text

        return eventually(probe, interval=0.2)

    @contextlib.contextmanager
    def patched(self, path, patch):
        before = self.api.get(path)
        self.api.patch(path, patch)
        try:
            yield
        finally:
            self.api.patch(path, _undoing(patch, before))

    @contextlib.contextmanager
    def without(self, path):
        before = self.api.get(path)
        self.api.delete(path)
        eventually(lambda: self.api.find(path) is None)
        try:
            yield before
        finally:
            self.api.create(path.rpartition("/")[0], as_new(before))

    @contextlib.contextmanager
    def added(self, kind, body, namespace="", status=None):
        body = {"apiVersion": kind.api_version, "kind": kind.name, **body}
        created = self.api.create(kind.path(namespace), body)
        path = kind.path(namespace, created["metadata"]["name"])
        try:
            if status:
                self.api.patch(f"{path}/status", {"status": status})
            yield path
        finally:
            self.api.delete(path, missing_ok=True)

    def none_allowed(self, resource, namespace):
        hard = {f"count/{resource}": "0"}
        quota = {"metadata": {"name": "none"}, "spec": {"hard": hard}}
        kind = kinds.Kind("v1", "ResourceQuota", "resourcequotas")
        return self.added(kind, quota, namespace, {"hard": hard, "used": hard})

    def pod(self, status):
        template = self.api.get(DEPLOYMENT.path(NAMESPACE, APP))["spec"]["template"]
        body = merged(template, {"metadata": {"name": "replica"}})
        return self.added(kinds.POD, body, NAMESPACE, status)

    @contextlib.asynccontextmanager
    async def impostor(self, status):
        """Another program at the cluster IP, on the port that it yields."""

        async def answer(request):
            return web.json_response({}, status=status)

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority().issue_cert(SERVICE_NAME).configure_cert(tls)
        runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, CLUSTER_IP, 0, ssl_context=tls).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()


def as_new(live):
    return merged(live, {"metadata": {"resourceVersion": None, "uid": None, "managedFields": None}})


def _undoing(patch, before):
    if isinstance(patch, dict) and isinstance(before, dict):
        return {key: _undoing(value, before.get(key)) for key, value in patch.items()}
    return before
