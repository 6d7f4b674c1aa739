"""A control plane of its own, on which every kind is queued and each user has `edit` rights."""

import pytest

from tests.support import frameworks, objects
from tests.support.cluster import Api, eventually, unique
from tests.support.product import Product, collection
from tests.support.team import Team
from visibility.model import kinds, names
from visibility.model.kueue.workload_codec import parse_workload
from visibility.sandbox import Sandbox

_CUSTOM = [kind for kind in frameworks.KINDS.values() if kind.group != "apps"]


def role(name, rules, **labels):
    type_ = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    return type_ | {"metadata": {"name": name, "labels": labels}, "rules": rules}


@pytest.fixture(scope="package")
def own():
    with Sandbox() as sandbox, Product(sandbox) as product:
        product.create(*map(frameworks.crd, _CUSTOM))
        # As operators ship it: the objects, and not their status.
        rules = [{"apiGroups": [k.group], "resources": [k.plural], "verbs": ["*"]} for k in _CUSTOM]
        product.create(
            role("operators", rules, **{"rbac.authorization.k8s.io/aggregate-to-edit": "true"})
        )
        account = f"--serviceaccount={names.NAMESPACE}:{names.APP}"
        product.create(role("crews", [rules[-1]]))
        product.kubectl("create", "clusterrolebinding", "crews", "--clusterrole=crews", account)
        queue_every_kind(product)
        yield product
        assert "Traceback" not in "".join(server.output() for server in product.servers)


def queue_every_kind(product):
    product.configure(frameworks.EVERY_KIND)
    pod, crew = (
        frameworks.pod("probe", namespace="default"),
        frameworks.crew("probe", namespace="default"),
    )
    for probe in (pod, crew):
        eventually(
            lambda p=probe: (
                names.SUBMITTED_AT_ANNOTATION
                in product.api.create(collection(p), p, dryRun="All")["metadata"].get(
                    "annotations", ()
                )
            )
        )


class Editors(Team):
    """A team whose member has the built-in role `edit`."""

    def __init__(self, product, cpu, labels=None, **spec):
        product.create(objects.flavor(flavor := unique("flavor")))
        quotas = {flavor: {"cpu": cpu, "memory": "1Gi"}}
        super().__init__(product, flavor=flavor, quotas=quotas, **spec)
        self.kubeconfig = product.user(self.name, "edit")
        self.user = Api.from_kubeconfig(self.kubeconfig)
        eventually(lambda: self.api.find(f"/api/v1/namespaces/{self.name}/serviceaccounts/default"))
        if labels:
            self.api.patch(kinds.NAMESPACE.path(name=self.name), {"metadata": {"labels": labels}})

    def create(self, *documents, api=None, **params):
        """Returns the last one, as stored."""
        own = [objects.merged(d, {"metadata": {"namespace": self.name}}) for d in documents]
        return [(api or self.user).create(collection(d), d, **params) for d in own][-1]

    def path(self, document, subresource=""):
        own = objects.merged(document, {"metadata": {"namespace": self.name}})
        return "/".join(filter(None, (collection(own), own["metadata"]["name"], subresource)))

    def all_pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.api.items(kinds.POD.path(self.name))}

    def running_pods(self):
        pods = self.all_pods().items()
        return sorted(name for name, pod in pods if pod["status"].get("phase") == "Running")

    def gated_pods(self):
        return sorted(
            name for name, pod in self.all_pods().items() if pod["spec"].get("schedulingGates")
        )

    def end_pod(self, name, phase):
        self.api.patch(kinds.POD.path(self.name, name, "status"), {"status": {"phase": phase}})

    def used_cpu(self):
        workloads = map(parse_workload, self.api.items(kinds.WORKLOAD.path(self.name)))
        return sum(w.usage.get((self.flavor, "cpu"), 0) for w in workloads) / 1000

    def queue(self, *arguments, **options):
        run = self.product.kubectl.run
        return run(
            "kubectl", "queue", *arguments, kubeconfig=self.kubeconfig, check=False, **options
        )


@pytest.fixture
def make_team(own):
    teams = []

    def make(cpu=1, **options):
        teams.append(Editors(own, cpu, **options))
        return teams[-1]

    yield make
    for team in teams:
        team.user.close()
        team.close()
