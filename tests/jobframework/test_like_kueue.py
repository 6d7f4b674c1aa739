"""Our Workloads against those that Kueue made of the same objects, pod set for pod set."""

import gzip

import orjson
import pytest

from tests.peer.kinds import FIXTURE, cases
from visibility.jobframework import documents
from visibility.jobframework.pods import documents as pod_documents
from visibility.jobframework.pods.group import PodGroup
from visibility.jobframework.pods.queued_pod import QueuedPod
from visibility.jobframework.registry import Registry
from visibility.model.core.requests import declared_requests
from visibility.model.kueue.workload_codec import parse_workload
from visibility.model.settings import Integrations

RECORDED = orjson.loads(gzip.decompress(FIXTURE.read_bytes()))


def ours(stored):
    adapter = Registry(Integrations()).adapter_for(stored[0])
    if adapter is QueuedPod:
        gated = [pod_documents.gated(pod, "lq", "", {}) for pod in stored]
        job, by_role = (
            PodGroup.of(map(adapter.parse, gated)),
            {adapter.parse(p).role: p for p in gated},
        )
        templates = [adapter.templates(by_role.get(p.name, gated[0]))[0] for p in job.pod_sets]
    else:
        job, templates = adapter.parse(stored[0]), adapter.charged_templates(stored[0])
    workload = documents.new_workload(job, templates, {})
    if job.kind.name != "LeaderWorkerSet":
        return [workload]
    replicas = map(str, range(stored[0]["spec"]["replicas"]))
    return [
        workload | {"metadata": {"name": job.workload_name(job.name, job.uid, n)}} for n in replicas
    ]


def essence(workloads):
    return {
        workload.name: [
            (
                p.name,
                p.count,
                declared_requests(p.shape.demand),
                p.shape.node_selector,
                p.shape.tolerations,
                p.topology,
            )
            for p in workload.pod_sets
        ]
        for workload in map(parse_workload, workloads)
    }


@pytest.mark.parametrize("case", cases())
def test_our_workloads_have_kueues_names_and_pod_sets(case):
    assert essence(ours(RECORDED[case]["objects"])) == essence(RECORDED[case]["workloads"])
