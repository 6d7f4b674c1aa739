"""Records the Workloads that a running Kueue makes of objects of every kind that we ship.

Kueue's webhooks are not registered, so each object is created as they would leave it.
"""

import argparse
import gzip
import shlex
from pathlib import Path

import orjson

from tests.bench.race.systems import Peer
from tests.support import frameworks, objects
from tests.support.cluster import Api, eventually
from tests.support.objects import merged
from tests.support.product import collection
from visibility.jobframework.pods import parents
from visibility.jobframework.registry import Registry
from visibility.model import kinds, names
from visibility.model.settings import Integrations
from visibility.sandbox import Sandbox

FIXTURE = Path(__file__).parents[1] / "fixtures" / "kinds" / "workloads.json.gz"
_RACK = {"metadata": {"annotations": {"kueue.x-k8s.io/podset-required-topology": "rack"}}}
_FUSSY = {
    "nodeSelector": {"b": "1", "a": "2"},
    "tolerations": [{"key": "gpu", "operator": "Equal", "value": "yes", "effect": "NoSchedule"}],
    "initContainers": [{"name": "init", "image": "a", "ports": [{"containerPort": 80}]}],
}


def cases():
    """By name, the objects that are created together."""
    made = {kind: [make("it", 3)] for kind, make in frameworks.SUSPENDING.items() if kind != "Crew"}
    few = frameworks.job_set("it", 5)
    workers = few["spec"]["replicatedJobs"][1]["template"]["spec"]
    workers |= {"completions": 2, "template": merged(workers["template"], _RACK)}
    submitter = {"spec": {"submitterPodTemplate": frameworks.template(3)}}
    wrapped = (
        frameworks.SUSPENDING["PyTorchJob"]("a"),
        frameworks.ray_cluster("b"),
        frameworks.job_set("c"),
    )
    components = [{"template": merged(each, {"metadata": {"labels": None}})} for each in wrapped]
    return made | {
        "JobSet with few completions and a topology": [few],
        "RayCluster with several hosts": [frameworks.ray_cluster("it", 2, hosts=4)],
        "RayJob with a sidecar": [frameworks.ray_job("it", mode="SidecarMode")],
        "RayJob over HTTP": [frameworks.ray_job("it", mode="HTTPMode")],
        "RayJob with its own submitter": [merged(frameworks.ray_job("it"), submitter)],
        "AppWrapper of three": [
            frameworks.app_wrapper("it") | {"spec": {"components": components}}
        ],
        "Pod": [frameworks.pod("it", 2)],
        "Pod group": [
            *(frameworks.pod(f"worker-{n}", 1, "mpi", 4) for n in range(2)),
            frameworks.pod("driver", 2, "mpi", 4),
            merged(frameworks.pod("fussy", 1, "mpi", 4), {"spec": _FUSSY}),
        ],
        "StatefulSet": [frameworks.stateful_set("it", 3)],
        "LeaderWorkerSet": [frameworks.leader_worker_set("it", 4, replicas=2)],
        "LeaderWorkerSet of equals": [frameworks.leader_worker_set("it", 4, leader_cpu=None)],
    }


def _as_held(document):
    adapter = Registry(Integrations()).adapter_for(document)
    if adapter.suspend_path:
        return adapter.with_suspend(document, True)
    if adapter.kind != kinds.POD:
        return parents.with_marked_templates(adapter.parse(document), document)
    gated = {"spec": {"schedulingGates": [{"name": names.ADMISSION_GATE}]}}
    return merged(document, gated | {"metadata": {"labels": {names.MANAGED_LABEL: "true"}}})


def record(api, namespace, documents):
    api.create(kinds.NAMESPACE.path(), objects.namespace(namespace))
    here = [merged(_as_held(each), {"metadata": {"namespace": namespace}}) for each in documents]
    stored = [api.create(collection(each), each) for each in here]
    count = documents[0]["spec"]["replicas"] if documents[0]["kind"] == "LeaderWorkerSet" else 1
    eventually(lambda: len(api.items(kinds.WORKLOAD.path(namespace))), count)
    workloads = api.items(kinds.WORKLOAD.path(namespace))
    for each in (*stored, *workloads):
        del each["metadata"]["managedFields"]
    return {"objects": stored, "workloads": [merged(each, {"status": None}) for each in workloads]}


def main():
    parser = argparse.ArgumentParser("python -m tests.peer.kinds", description=__doc__)
    help_ = "runs Kueue against $KUBECONFIG, with all these kinds in integrations.frameworks"
    parser.add_argument("--peer-command", type=shlex.split, required=True, help=help_)
    help_ = "holds its CRDs, and those of the operators"
    parser.add_argument("--peer-crds", type=Path, required=True, help=help_)
    options = parser.parse_args()
    with Sandbox(controller_manager=False, scheduler=False, kubelet=False) as sandbox:
        Peer(options.peer_command, options.peer_crds).start(sandbox)
        with Api.from_kubeconfig(sandbox.kubeconfig) as api:
            numbered = enumerate(cases().items())
            recorded = {name: record(api, f"case-{n}", each) for n, (name, each) in numbered}
    FIXTURE.write_bytes(gzip.compress(orjson.dumps(recorded), mtime=0))


if __name__ == "__main__":
    main()
