"""One bare control plane, apart from the shared one, for the tests that install and uninstall."""

import contextlib

import pytest

from tests.support.cluster import Api, Kubectl, eventually
from visibility.install.install import install
from visibility.install.manifests import load_all
from visibility.install.target import External
from visibility.install.uninstall import uninstall
from visibility.kube.client import connect
from visibility.model import kinds
from visibility.model.names import APP, NAMESPACE, Mode
from visibility.sandbox import Sandbox, free_port

_KEY = pytest.StashKey()


def bare_sandbox(*, controller_manager=False):
    """Cluster IPs are on loopback, so kube-apiserver can call a Service and nothing else."""
    return Sandbox(
        controller_manager=controller_manager,
        scheduler=False,
        kubelet=False,
        nodes=(),
        apiserver_flags=["--service-cluster-ip-range=127.96.0.0/16"],
    )


class Plane:
    """No controllers run, so a test plays the Deployment's and the namespace's."""

    def __init__(self, sandbox, api):
        self.sandbox = sandbox
        self.api = api
        self.kubectl = Kubectl(sandbox)
        self.external = External("localhost", free_port())

    @classmethod
    def shared(cls, config):
        if _KEY not in config.stash:
            stack = contextlib.ExitStack()
            config.add_cleanup(stack.close)
            sandbox = stack.enter_context(bare_sandbox())
            api = stack.enter_context(Api.from_kubeconfig(sandbox.kubeconfig))
            config.stash[_KEY] = cls(sandbox, api)
        return config.stash[_KEY]

    def client(self, kubeconfig=None):
        return connect(str(kubeconfig or self.sandbox.kubeconfig))

    def server_client(self):
        return self.client(self.sandbox.kubeconfig_for_service_account(NAMESPACE, APP))

    async def install(self, mode=Mode.ADMIT, target=None, *, kubeconfig=None, **options):
        lines = []
        async with self.client(kubeconfig) as client:
            await install(client, mode, target or self.external, report=lines.append, **options)
        return lines

    async def uninstall(self, choice=None, **options):
        lines = []
        async with self.client() as client:
            await uninstall(client, choice, report=lines.append, **options)
        return lines

    def versions(self):
        """The resourceVersion of each object of ours that exists, except where status moves it."""
        found = {str(each): (each, self.api.find(each.path)) for each in load_all()}
        return {
            name: live["spec"]
            if each.kind == kinds.API_SERVICE
            else live["metadata"].get("generation") or live["metadata"]["resourceVersion"]
            for name, (each, live) in found.items()
            if live and "deletionTimestamp" not in live["metadata"]
        }

    def wipe(self, *, crds=False):
        for manifest in reversed(load_all()):
            if crds or manifest.kind != kinds.CRD:
                self.api.delete(manifest.path, missing_ok=True)
        for kind in (kinds.SECRET, kinds.LEASE):
            self.api.delete(kind.path(NAMESPACE))
        if namespace := self.api.find(kinds.NAMESPACE.path(name=NAMESPACE)):
            path = kinds.NAMESPACE.path(name=NAMESPACE, subresource="finalize")
            self.api.replace(path, {**namespace, "spec": {"finalizers": []}})
        if crds:
            eventually(lambda: self.api.items(kinds.CRD.path()), [])
            eventually(lambda: self.api.status("/apis/kueue.x-k8s.io/v1beta2"), 404)
