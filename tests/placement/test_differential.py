"""Our placement against the real kube-scheduler and Job controller. `-s` prints the figures.

PLACEMENT_SEED chooses other cases.
"""

import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.placement.cases import COMBINATIONS, NAMESPACES, cases
from tests.placement.model import allowed, allowed_order
from tests.support import objects, on_nodes
from tests.support.cluster import Api, eventually
from tests.support.depth import THOROUGH
from tests.support.product import collection
from tests.support.world import verdict_on
from visibility.model import kinds, names
from visibility.sandbox import Sandbox

SEED = int(os.environ.get("PLACEMENT_SEED", "0"))
CASES = cases(SEED, (6 if THOROUGH else 2) * len(COMBINATIONS))
JOBS = CASES if THOROUGH else CASES[: len(COMBINATIONS)]
LIVE = "status.phase!=Succeeded,status.phase!=Failed"
PATIENCE = 240


class Cluster:
    def __init__(self, api, threads):
        self.api, self._threads = api, threads

    def each(self, function, items):
        return list(self._threads.map(function, items))

    def create(self, documents):
        return self.each(lambda one: self.api.create(collection(one), one), documents)

    def by_case(self, kind, **params):
        found = defaultdict(list)
        for item in self.api.items(kind.path(), **params):
            found[item["metadata"]["name"].split("-")[0]].append(item | {"kind": kind.name})
        return found

    def pods(self, suffix):
        """For each case, its Job's pods."""
        found = self.by_case(kinds.POD, labelSelector=f"round={suffix}")
        return {case.name: found[case.name] for case in CASES}

    def submit(self, chosen, suffix, parallelism):
        """Returns our view of each case as it was just before, with the Job waiting in it."""
        nodes, pods = self.by_case(kinds.NODE), self.by_case(kinds.POD, fieldSelector=LIVE)
        marked = {"spec": {"template": {"metadata": {"labels": {"round": suffix}}}}}
        jobs = self.create(objects.merged(c.job(suffix, parallelism(c)), marked) for c in chosen)
        views = {}
        for case, job in zip(chosen, jobs, strict=True):
            world = on_nodes.cluster(*nodes[case.name], *pods[case.name], required=True)
            world.queue_job(job)
            views[case.name] = world.cache, world[job["metadata"]["name"]]
        return views

    def judged(self, suffix, count):
        """Waits until the scheduler has bound or refused each pod."""

        def pods():
            found = self.pods(suffix)
            complete = all(len(found[case.name]) == count(case) for case in CASES)
            return complete and all(is_judged(p) for some in found.values() for p in some) and found

        return eventually(pods, timeout=PATIENCE, interval=1)


def is_judged(pod):
    return any(c["type"] == "PodScheduled" for c in pod["status"].get("conditions", ()))


def nodes_of(pods):
    return [pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]]


def our_count(cache, workload):
    verdict = verdict_on(cache.snapshot, cache.store.cluster_queues.named("cq"), workload)
    return (
        verdict.assignments[0].count
        if verdict.viable
        else verdict.blockers[0].attempt.placement.fitting
    )


@pytest.fixture(scope="module")
def cluster():
    with (
        Sandbox(kubelet=False, nodes=()) as sandbox,
        Api.from_kubeconfig(sandbox.kubeconfig) as api,
        ThreadPoolExecutor(4) as threads,
    ):
        cluster = Cluster(api, threads)
        cluster.create(map(objects.namespace, NAMESPACES))
        cluster.create(node for case in CASES for node in case.nodes)
        for namespace in NAMESPACES:
            eventually(
                lambda n=namespace: api.find(f"/api/v1/namespaces/{n}/serviceaccounts/default")
            )
        for pod in cluster.create(pod for case in CASES for pod in case.pods):
            name, path = pod["metadata"]["name"], collection(pod)
            if name.endswith("-leaving"):
                api.delete(f"{path}/{name}")
            elif name.endswith("-done"):
                api.patch(f"{path}/{name}/status", {"status": {"phase": "Succeeded"}})
        # Once the scheduler has put the last pod on the last node, it knows of all the others.
        last = on_nodes.pod("last") | {"status": {}}
        last["spec"]["nodeSelector"] = {on_nodes.HOSTNAME: "last"}
        cluster.create([on_nodes.node("last")])
        cluster.create([last])
        eventually(lambda: nodes_of([api.get(kinds.POD.path("ns", "last"))]), timeout=PATIENCE)
        yield cluster


def test_single_pods_always_agree(cluster):
    views = cluster.submit(CASES, "one", lambda case: 1)
    judged = cluster.judged("one", lambda case: 1)

    fitted = 0
    for case in CASES:
        view, chosen = views[case.name], nodes_of(judged[case.name])
        assert our_count(*view) == len(chosen), case
        assert set(chosen) <= allowed(*view), case
        assert bool(chosen) == bool(allowed(*view)), case
        fitted += len(chosen)
    print(f"\nSingle pods: all {len(CASES)} agree; {fitted} fit and {len(CASES) - fitted} do not.")
    assert len(CASES) / 10 < fitted < len(CASES) * 9 / 10


def test_whole_jobs_differ_only_by_the_choice_among_allowed_nodes(cluster):
    # A pod that was refused would take part again as soon as others are placed.
    refused = [pod for pods in cluster.pods("one").values() for pod in pods if not nodes_of([pod])]
    jobs = [pod["metadata"]["labels"][names.JOB_NAME_LABELS[0]] for pod in refused]
    cluster.each(
        lambda j: cluster.api.patch(kinds.JOB.path("ns", j), {"spec": {"suspend": True}}), jobs
    )
    eventually(
        lambda: all(nodes_of(pods) for pods in cluster.pods("one").values() if pods),
        timeout=PATIENCE,
        interval=0.5,
    )
    views = cluster.submit(JOBS, "all", lambda case: case.parallelism)
    judged = cluster.judged("all", lambda case: case.parallelism * (case in JOBS))

    # A refused pod is tried again when another is bound, so a refusal need not be the last word.
    def unfinished(found):
        short = (c for c in JOBS if len(nodes_of(found[c.name])) < c.parallelism)
        return [c.name for c in short if allowed(*views[c.name], nodes_of(found[c.name]))]

    def rest():
        judged.update(cluster.pods("all"))
        return unfinished(judged)

    eventually(rest, [], timeout=PATIENCE, interval=1)
    assert_nothing_more_fits(cluster, judged)

    same_verdict = same_count = 0
    for case in JOBS:
        view, chosen = views[case.name], nodes_of(judged[case.name])
        ours, order = our_count(*view), allowed_order(*view, chosen)
        assert order is not None, case
        same_count += ours == len(chosen)
        same_verdict += (ours == case.parallelism) == (len(chosen) == case.parallelism)
        if ours != len(chosen):
            # Under one constraint, every order of choices ends at the same count.
            assert len(view[1].pod_sets[0].rules.spreads) > 1, case
            print(
                f"\n{case.name}: of {case.parallelism} pods we place {ours}, and the scheduler "
                f"{len(chosen)}, on {', '.join(order)}: each was allowed in its turn."
            )
    whole = sum(len(nodes_of(judged[case.name])) == case.parallelism for case in JOBS)
    print(
        f"\nWhole Jobs: of {len(JOBS)}, the verdict agrees for {same_verdict} and the number of "
        f"pods for {same_count}; the scheduler placed {whole} in full."
    )
    assert same_verdict >= 0.95 * len(JOBS)


def assert_nothing_more_fits(cluster, judged):
    """Asks the scheduler itself, with a new pod like one that it has left over."""
    probes = []
    # With an owner that is not the Job, the Job controller does not adopt it.
    owner = {"apiVersion": "v1", "kind": "Node", "name": "last", "controller": True}
    owner["uid"] = cluster.api.get(kinds.NODE.path(name="last"))["metadata"]["uid"]
    for name, pods in judged.items():
        if left := [pod for pod in pods if not nodes_of([pod])]:
            labels = left[0]["metadata"]["labels"] | {"round": "probe"}
            probe = on_nodes.pod(f"{name}-probe", labels=labels, ownerReferences=[owner])
            spec = left[0]["spec"] | {"topologySpreadConstraints": unmerged(left[0])}
            probes.append(probe | {"spec": spec, "status": {}})
    cluster.create(probes)
    probed = {probe["metadata"]["name"].split("-")[0] for probe in probes}
    found = cluster.judged("probe", lambda case: case.name in probed)
    assert [name for name, pods in found.items() if nodes_of(pods)] == []


def unmerged(pod):
    """kube-apiserver has merged matchLabelKeys into the selectors, and would do so again."""
    constraints = pod["spec"]["topologySpreadConstraints"]
    return [objects.merged(constraint, {"matchLabelKeys": None}) for constraint in constraints]
