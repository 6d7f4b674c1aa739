"""The systems that race. Each starts on an empty control plane, and returns its process."""

from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support.cluster import Api, eventually
from tests.support.product import Product
from visibility.model import kinds

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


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
        with Api.from_kubeconfig(sandbox.kubeconfig) as api:
            for path in sorted(self.crds.glob("*.yaml")):
                for document in yaml.load_all(path.read_bytes(), yaml.CSafeLoader):
                    if document and document.get("kind") == "CustomResourceDefinition":
                        api.create(_CRDS, document)
            for kind in (kinds.WORKLOAD, kinds.CLUSTER_QUEUE, kinds.LOCAL_QUEUE):
                eventually(lambda path=kind.path(): api.status(path), 200)
        return sandbox.start_process("peer", self.command)
