"""A pod is charged what kube-apiserver itself counts for it, for random templates and LimitRanges.

A dry run gives the pod with all its defaults. A second one, in a namespace whose ResourceQuota is
0, is refused with the pod's total requests, which are added up by the scheduler's own function.
"""

import random
import re
from collections import Counter

import pytest

from tests.support import objects
from tests.support.cluster import Api, eventually
from tests.support.depth import THOROUGH
from tests.support.world import World
from visibility.model import kinds
from visibility.model.core.shape import parse_shape
from visibility.model.quantity import parse_quantity, to_amount
from visibility.sandbox import Sandbox
from visibility.workload.pod_requests import InvalidResourcesError, pod_requests

SEEDS = range(200 if THOROUGH else 40)
TEMPLATES_PER_SEED = 25
# Each list ascends.
AMOUNTS = {
    "cpu": ["0", "400u", "100m", "250500u", "1", "1.5", "4", "9", "20"],
    "memory": ["0", "1500m", "1e6", "64Mi", "0.3Gi", "1G", "4Gi", "9Gi", "20Gi"],
    "ephemeral-storage": ["0", "1k", "1Mi", "10M", "1Gi", "2G", "4Gi", "9Gi", "20Gi"],
    "hugepages-2Mi": [f"{2 * n}Mi" for n in (0, 1, 2, 3, 5, 8, 20, 50, 100)],
    "example.com/gpu": [str(n) for n in (0, 1, 2, 3, 4, 5, 8, 20, 50)],
}
OVERCOMMITTED = ("cpu", "memory", "ephemeral-storage")
POD_LEVEL = ("cpu", "memory", "hugepages-2Mi")
RUNTIME_CLASSES = {"plain": {}, "vm": {"cpu": "250m", "memory": "120Mi"}, "thin": {"cpu": "100u"}}


def random_resources(rng, resources, chance, amounts):
    given = {"requests": {}, "limits": {}}
    for resource in resources:
        if rng.random() < chance:
            low, high = (AMOUNTS[resource][i] for i in sorted(rng.choices(amounts, k=2)))
            if resource in OVERCOMMITTED:
                sides = rng.choice([(low, None), (None, high), (low, high)])
            else:
                sides = rng.choice([(None, high), (high, high)])
            for side, amount in zip(given.values(), sides, strict=True):
                side.update({resource: amount} if amount else {})
    return given


def random_template(rng):
    chance = rng.choice([0, 0.2, 0.6])

    def container(name):
        resources = random_resources(rng, AMOUNTS, chance, range(6))
        return {"name": name, "image": "example.com/work:1", "resources": resources}

    spec = {
        "containers": [container(f"main{i}") for i in range(rng.randint(1, 3))],
        "initContainers": [
            container(f"init{i}") | rng.choice([{}, {"restartPolicy": "Always"}])
            for i in range(rng.choice([0, 0, 1, 3]))
        ],
    }
    if rng.random() < 0.5:
        spec["resources"] = random_resources(rng, POD_LEVEL, 0.7, range(4, 9))
    if rng.random() < 0.3:
        spec["runtimeClassName"] = name = rng.choice(list(RUNTIME_CLASSES))
        spec |= rng.choice([{}, {"overhead": RUNTIME_CLASSES[name]}])
    return spec


def random_limits(rng):
    container, pod = {"type": "Container"}, {"type": "Pod"}
    for resource, amounts in AMOUNTS.items():
        if rng.random() < (0.7 if resource in ("cpu", "memory") else 0.15):
            request, limit = rng.randint(1, 4), rng.randint(4, 6)
            fields = {"min": 1, "defaultRequest": request, "default": limit, "max": 6}
            if resource not in OVERCOMMITTED:
                fields = {"default": request}
            for field, index in fields.items():
                if rng.random() < (0.2 if field in ("min", "max") else 0.6):
                    container.setdefault(field, {})[resource] = amounts[index]
        if resource in POD_LEVEL and rng.random() < 0.1:
            field, index = rng.choice([("min", 2), ("max", 7)])
            pod.setdefault(field, {})[resource] = amounts[index]
    return [container, pod]


class Cluster:
    """Has a namespace for each seed, with up to three LimitRanges."""

    def __init__(self, api):
        self._api = api
        stored = [self._add_runtime_class(*entry) for entry in RUNTIME_CLASSES.items()]
        self._add_quota()
        self._add_namespace("probe")
        self._add_limit_range("probe", "probe", [{"type": "Container", "default": {"cpu": "1"}}])
        self._default_cpu()
        self.limit_ranges = {}
        for seed in SEEDS:
            rng, namespace = random.Random(seed), self._add_namespace(f"seed-{seed}")
            self.limit_ranges[namespace] = [
                self._add_limit_range(namespace, f"range-{i}", random_limits(rng))
                for i in range(rng.choice([0, 1, 1, 1, 2, 3]))
            ]
            stored += self.limit_ranges[namespace]
        # Once kube-apiserver's cache has this change, it has every earlier one.
        changed = {"spec": {"limits": [{"type": "Container", "default": {"cpu": "2"}}]}}
        api.patch(kinds.LIMIT_RANGE.path("probe", "probe"), changed)
        eventually(self._default_cpu, "2")
        self.snapshot = World(*stored).snapshot

    def pod_from(self, namespace, spec):
        """The spec with its defaults, or None if it is refused."""
        response = self._dry_run(namespace, spec)
        assert response.status in (201, 403, 422), response.text
        return response.json()["spec"] if response.status == 201 else None

    def requests_of(self, spec):
        for container in (*spec["containers"], *spec.get("initContainers", ())):
            # A ResourceQuota wants these to be stated.
            resources = container["resources"]
            resources["requests"] = {"cpu": "0", "memory": "0"} | resources.get("requests", {})
        # The RuntimeClass adds it again.
        spec.pop("overhead", None)
        message = self._dry_run("no-quota", spec).json().get("message", "")
        requested = re.search(r"exceeded quota: none, requested: (\S+), used", message)
        assert requested, message
        found = re.findall(r"requests\.([^=]+)=([^,]+)", requested[1])
        return Counter({r: to_amount(r, parse_quantity(amount)) for r, amount in found})

    def _dry_run(self, namespace, spec):
        pod = {"metadata": {"name": "pod"}, "spec": spec}
        return self._api.request("POST", kinds.POD.path(namespace), pod, params={"dryRun": "All"})

    def _default_cpu(self):
        spec = self.pod_from("probe", objects.pod_template(requests={})["spec"])
        return spec["containers"][0]["resources"]["requests"]["cpu"]

    def _add_namespace(self, name):
        self._api.create(kinds.NAMESPACE.path(), objects.namespace(name))
        return name

    def _add_limit_range(self, namespace, name, limits):
        document = {"metadata": {"name": name}, "spec": {"limits": limits}}
        return self._api.create(kinds.LIMIT_RANGE.path(namespace), document)

    def _add_runtime_class(self, name, overhead):
        document = {"metadata": {"name": name}, "handler": name}
        document |= {"overhead": {"podFixed": overhead}} if overhead else {}
        return self._api.create(kinds.RUNTIME_CLASS.path(), document)

    def _add_quota(self):
        path = f"/api/v1/namespaces/{self._add_namespace('no-quota')}/resourcequotas"
        zero = {"pods": "0"} | {f"requests.{resource}": "0" for resource in AMOUNTS}
        self._api.create(path, {"metadata": {"name": "none"}, "spec": {"hard": zero}})
        self._api.patch(f"{path}/none/status", {"status": {"hard": zero, "used": zero}})
        eventually(lambda: self.requests_of(objects.pod_template()["spec"]))


def defaults_differ(limit_ranges):
    """Whether the pod depends on which LimitRange kube-apiserver happens to apply first."""
    items = [item for each in limit_ranges for item in each["spec"]["limits"]]
    defaults = {pair for item in items for pair in item.get("defaultRequest", {}).items()}
    return len(defaults) > len(dict(defaults))


# Without the gate, which is off or absent before Kubernetes 1.34, pod-level resources are dropped.
@pytest.mark.parametrize("pod_level", [True, False] if THOROUGH else [True])
def test_the_charge_is_what_the_real_pod_requests(pod_level):
    flags = [f"--feature-gates=PodLevelResources={str(pod_level).lower()}"]
    sandbox = Sandbox(
        controller_manager=False, scheduler=False, kubelet=False, nodes=(), apiserver_flags=flags
    )
    seen, wrong = Counter(), []
    with sandbox, Api.from_kubeconfig(sandbox.kubeconfig) as api:
        cluster = Cluster(api)
        for namespace, limit_ranges in cluster.limit_ranges.items():
            rng = random.Random(namespace)
            for spec in (random_template(rng) for _ in range(TEMPLATES_PER_SEED)):
                if (pod := cluster.pod_from(namespace, spec)) is None:
                    continue
                real, dropped = cluster.requests_of(pod), "resources" in spec and not pod_level
                exact = not (dropped or defaults_differ(limit_ranges))
                try:
                    ours = Counter(pod_requests(cluster.snapshot, namespace, parse_shape(spec)))
                    right = ours == real if exact else ours >= real
                except InvalidResourcesError as error:
                    ours, right = error, dropped
                seen["equal" if exact else "at least"] += 1
                if not right:
                    wrong.append(f"{namespace}: charged {ours!r}, not {real}, for {spec}")
    print(dict(seen))
    assert not wrong, f"{len(wrong)} of {seen.total()}:\n" + "\n".join(wrong[:5])
    assert seen["equal"] > 4 * len(SEEDS)
    assert seen["at least"] > len(SEEDS)
