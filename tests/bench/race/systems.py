"""The systems that race. Each starts on an empty control plane, and returns its process."""

from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support.cluster import Api, eventually
from tests.support.product import Product

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Ours:
    """As `visibility install` leaves it, with its policies, webhook, RBAC and flow control."""

    name = "ours"

    def start(self, sandbox):
        product = Product(sandbox)
        with product.api:
            product.install()
            server = product.serve(until="leading as")
            product.wait_until_available()
        return server


class Peer(NamedTuple):
    command: list[str]
    """Finds the cluster in $KUBECONFIG, and is its administrator."""
    crds: Path
    name: str = "Kueue"

    def start(self, sandbox):
        files = (path.read_bytes() for path in sorted(self.crds.glob("*.yaml")))
        documents = (each for file in files for each in yaml.load_all(file, yaml.CSafeLoader))
        crds = [d for d in documents if d and d.get("kind") == "CustomResourceDefinition"]
        wanted = {
            (crd["metadata"]["name"], version["name"])
            for crd in crds
            for version in crd["spec"]["versions"]
            if version["served"]
        }
        with Api.from_kubeconfig(sandbox.kubeconfig) as api:
            for crd in crds:
                api.create(_CRDS, crd)
            # Kueue exits at once if discovery lacks one of its kinds.
            eventually(lambda: wanted - _discovered(api), set())
        return sandbox.start_process("peer", self.command)


def _discovered(api):
    groups = api.request("GET", "/apis", headers={"Accept": _DISCOVERY}).json()["items"]
    return {
        (f"{resource['resource']}.{group['metadata']['name']}", version["version"])
        for group in groups
        for version in group["versions"]
        for resource in version.get("resources", ())
    }
