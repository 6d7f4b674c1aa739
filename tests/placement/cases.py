"""Seeded cases for the comparison with kube-scheduler.

Each has topology keys of its own. A node without a constraint's key neither counts nor takes the
pod, so hundreds of cases can share one cluster whatever their policies.
"""

import itertools
import random
from typing import NamedTuple

from tests.support import objects, on_nodes
from visibility.model import names

POLICIES = (None, "Honor", "Ignore")
# Every combination of the two policies, matchLabelKeys and minDomains.
COMBINATIONS = list(itertools.product(POLICIES, POLICIES, (False, True), (False, True)))
NAMESPACES = ("ns", "other")
SOFT = {"key": "soft", "effect": "PreferNoSchedule"}
GONE = {"key": "gone", "effect": "NoExecute"}


class Case(NamedTuple):
    name: str
    nodes: list
    pods: list
    """Those whose name ends in -leaving are to be deleted, and in -done, to succeed."""
    template: dict
    parallelism: int

    def job(self, suffix, parallelism):
        name = f"{self.name}-{suffix}"
        return objects.job(name, template=self.template, parallelism=parallelism)


def cases(seed, count):
    combinations = itertools.cycle(COMBINATIONS)
    return [
        _case(f"c{number}", random.Random(f"{seed}/{number}"), *next(combinations))
        for number in range(count)
    ]


def _case(name, rng, affinity_policy, taints_policy, with_keys, with_min_domains):
    # Racks cut across zones, so that it matters which of the allowed nodes a pod gets.
    zone, rack, host = keys = tuple(f"{name}.test/{key}" for key in ("zone", "rack", "host"))
    nodes = [_node(f"{name}-n{n}", rng, keys) for n in range(rng.randint(3, 6))]
    # The policies matter most where ordinary nodes are busy and the odd ones are empty.
    ordinary = [n for n in nodes if _is_ordinary(n) or rng.random() < 0.15]
    hosts = [*ordinary, *rng.choices(nodes, k=rng.randint(0, 2))] if rng.random() < 0.85 else []
    pods = [_pod(f"{name}-p{n}", rng, node) for n, node in enumerate(hosts)]

    def constraint(key):
        fields = {
            "nodeAffinityPolicy": affinity_policy,
            "nodeTaintsPolicy": taints_policy,
            "minDomains": rng.randint(2, 4) if with_min_domains else None,
            "labelSelector": rng.choices(_SELECTORS, (12, 3, 1, 1))[0],
        }
        if with_keys:
            labels = ("track", "absent", names.CONTROLLER_UID_LABEL, *names.JOB_NAME_LABELS)
            fields["matchLabelKeys"] = rng.choices(labels, (5, 1, 1, 1, 1))
        return on_nodes.spread(key, rng.choice((1, 1, 1, 2))) | {
            field: value for field, value in fields.items() if value is not None
        }

    spreads = [constraint(key) for key in rng.choice(([zone], [host], [zone, host], [zone, rack]))]
    if len(spreads) == 1 and rng.random() < 0.3:
        other = host if spreads[0]["topologyKey"] == zone else zone
        spreads.append(on_nodes.spread(other, whenUnsatisfiable="ScheduleAnyway"))
    spec = _node_rules(rng, nodes)
    if rng.random() < 0.2:
        resources = {"requests": {"cpu": "2"}}
        spec["initContainers"] = [{"name": "init", "image": "init:1", "resources": resources}]
    labels = on_nodes.APP | {"track": "new"}
    template = on_nodes.template(*spreads, cpu=rng.choice(("500m", 1, 2)), labels=labels, **spec)
    return Case(name, nodes, pods, template, rng.randint(2, 7))


_SELECTORS = (
    {"matchLabels": on_nodes.APP},
    {"matchExpressions": [{"key": "app", "operator": "In", "values": ["train", "serve"]}]},
    {"matchLabels": {"app": "serve"}},
    {},
)


def _is_ordinary(node):
    return node["metadata"]["labels"]["disk"] == "ssd" and not node["spec"]["taints"]


def _node(name, rng, keys):
    labels = dict(zip(keys, (rng.choice("abc"), rng.choice("xyz"), name), strict=True))
    labels |= {"disk": rng.choice(("ssd", "ssd", "ssd", "hdd")), "generation": rng.choice("1234")}
    if rng.random() < 0.07:
        del labels[rng.choice(keys)]
    return on_nodes.node(
        name,
        rng.choice((2, 4, 4, 8)),
        pods=rng.choice((2, 110, 110, 110)),
        labels=labels,
        taints=rng.choices(([], [on_nodes.DEDICATED], [GONE], [SOFT]), (12, 4, 1, 1))[0],
        unschedulable=rng.random() < 0.07,
    )


def _pod(name, rng, node):
    labels = {"app": rng.choice(("train",) * 7 + ("serve",)), "track": rng.choice(("new", "old"))}
    name += rng.choices(("", "-leaving", "-done"), (20, 1, 1))[0]
    namespace = rng.choices(NAMESPACES, (12, 1))[0]
    cpu = rng.choice(("100m", "500m", 1))
    return on_nodes.pod(name, node["metadata"]["name"], cpu, namespace=namespace, labels=labels)


def _node_rules(rng, nodes):
    def requiring(*terms):
        required = {"nodeSelectorTerms": list(terms)}
        node_affinity = {"requiredDuringSchedulingIgnoredDuringExecution": required}
        return {"affinity": {"nodeAffinity": node_affinity}}

    def term(key, operator, *values, field="matchExpressions"):
        return {field: [{"key": key, "operator": operator, "values": list(values)}]}

    first = nodes[0]["metadata"]["name"]
    selections = (
        {},
        {"nodeSelector": {"disk": "ssd"}},
        requiring(term("generation", "Gt", "1")),
        requiring(term("disk", "NotIn", "ssd"), term("generation", "Lt", "3"), {}),
        requiring(term("metadata.name", "NotIn", first, field="matchFields")),
    )
    tolerations = ([], [{"key": "dedicated", "value": "db"}], [{"operator": "Exists"}])
    chosen = rng.choices(selections, (2, 5, 1, 1, 1))[0]
    return chosen | {"tolerations": rng.choices(tolerations, (10, 2, 1))[0]}
