"""Objects of the kinds other than Job, and CRDs for them that have no schema."""

from tests.support import objects
from tests.support.objects import merged
from visibility.model import names
from visibility.model.frameworks.shipped import FRAMEWORKS, SHIPPED
from visibility.model.kinds import Kind
from visibility.sandbox.pods import FOREVER, RUN_SECONDS

CREW = Kind("example.com/v1", "Crew", "crews")
CREW_DECLARATION = """
  custom:
    - apiVersion: example.com/v1
      kind: Crew
      suspend: spec.policy.paused
      podSets:
        - {each: spec.roles, nameFrom: name, template: template, count: size}
      ready: status.phase == 'Working'
      stopped: status.phase != 'Working'
      succeeded: status.phase == 'Done'
"""
EVERY_KIND = f"integrations:\n  frameworks: [{', '.join(FRAMEWORKS)}]{CREW_DECLARATION}"
KINDS = {each.kind: each.served_as for each in SHIPPED.values()} | {"Crew": CREW}


def crd(kind):
    group, _, version = kind.api_version.partition("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [served | {"schema": schema}],
        },
    }


def template(cpu=1, labels=None, container="main", **spec):
    made = objects.pod_template(cpu, annotations={RUN_SECONDS: FOREVER}, **spec)
    made["spec"]["containers"][0]["name"] = container
    return merged(made, {"metadata": {"labels": labels}}) if labels else made


def _object(kind, name, spec, namespace="ns", queue="lq"):
    labels = {names.QUEUE_LABEL: queue} if queue else {}
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    version = KINDS[kind].api_version if kind in KINDS else "v1"
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def pod(name, cpu=1, group=None, of=None, annotations=None, **where):
    made = merged(template(cpu), _object("Pod", name, {}, **where))
    if group:
        made["metadata"]["labels"][names.POD_GROUP_LABEL] = group
        made["metadata"]["annotations"][names.POD_GROUP_SIZE_ANNOTATION] = str(of)
    made["metadata"]["annotations"] |= annotations or {}
    return made


def _serving(name, cpu):
    return template(cpu, {"app": name}, restartPolicy="Always")


def deployment(name, replicas=1, cpu=1, **where):
    spec = {"selector": {"matchLabels": {"app": name}}, "template": _serving(name, cpu)}
    return _object("Deployment", name, spec | {"replicas": replicas}, **where)


def stateful_set(name, replicas=1, cpu=1, **where):
    return deployment(name, replicas, cpu, **where) | {"kind": "StatefulSet"}


def leader_worker_set(name, size=3, replicas=1, leader_cpu=2, **where):
    group = {"size": size, "workerTemplate": _serving(name, 1)}
    if leader_cpu:
        group["leaderTemplate"] = _serving(name, leader_cpu)
    spec = {"replicas": replicas, "leaderWorkerTemplate": group}
    return _object("LeaderWorkerSet", name, spec, **where)


def job_set(name, workers=2, **where):
    def replicated(role, replicas, cpu, **counts):
        job = {"spec": {"template": template(cpu), **counts}}
        return {"name": role, "replicas": replicas, "template": job}

    jobs = [
        replicated("driver", 1, 1),
        replicated("workers", 2, 1, parallelism=workers, completions=workers),
    ]
    return _object("JobSet", name, {"replicatedJobs": jobs}, **where)


def _ray_spec(workers, **group):
    group = {"groupName": "Small", "replicas": workers, "template": template(1)} | group
    head = {"rayStartParams": {}, "template": template(2)}
    return {"headGroupSpec": head, "workerGroupSpecs": [group | {"rayStartParams": {}}]}


def ray_cluster(name, workers=2, hosts=1, **where):
    return _object("RayCluster", name, _ray_spec(workers, numOfHosts=hosts), **where)


def ray_job(name, workers=2, mode="K8sJobMode", **where):
    spec = {"entrypoint": "python a.py", "shutdownAfterJobFinishes": True, "submissionMode": mode}
    return _object("RayJob", name, spec | {"rayClusterSpec": _ray_spec(workers)}, **where)


def _kubeflow(kind, field, first, container):
    def make(name, workers=2, **where):
        roles = {"Worker": {"replicas": workers, "template": template(1, container=container)}}
        if first:
            roles[first] = {"template": template(2, container=container)}
        return _object(kind, name, {field: roles}, **where)

    return make


def app_wrapper(name, workers=2, **where):
    job = objects.job(f"{name}-job", template=template(1), parallelism=workers, completions=workers)
    job["metadata"] = {"name": f"{name}-job"}
    bare = {"apiVersion": "v1", "kind": "Pod", **template(2)}
    bare["metadata"]["name"] = f"{name}-pod"
    declared = {"template": bare, "podSets": [{"path": "template", "replicas": 1}]}
    return _object("AppWrapper", name, {"components": [declared, {"template": job}]}, **where)


def crew(name, workers=2, **where):
    roles = [
        {"name": "leader", "template": template(2)},
        {"name": "workers", "size": workers, "template": template(1)},
    ]
    return _object("Crew", name, {"roles": roles}, **where)


SUSPENDING = {
    "AppWrapper": app_wrapper,
    "Crew": crew,
    "JAXJob": _kubeflow("JAXJob", "jaxReplicaSpecs", None, "jax"),
    "JobSet": job_set,
    "MPIJob": _kubeflow("MPIJob", "mpiReplicaSpecs", "Launcher", "mpi"),
    "PaddleJob": _kubeflow("PaddleJob", "paddleReplicaSpecs", "Master", "paddle"),
    "PyTorchJob": _kubeflow("PyTorchJob", "pytorchReplicaSpecs", "Master", "pytorch"),
    "RayCluster": ray_cluster,
    "RayJob": ray_job,
    "TFJob": _kubeflow("TFJob", "tfReplicaSpecs", "PS", "tensorflow"),
    "XGBoostJob": _kubeflow("XGBoostJob", "xgbReplicaSpecs", "Master", "xgboost"),
}
"""Each takes a name and a number of workers."""


def owned_by(owner, document):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return merged(document, {"metadata": {"ownerReferences": [reference]}})
