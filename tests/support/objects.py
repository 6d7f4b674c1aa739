"""Small builders of API objects."""

from visibility.model import names

KUEUE = "kueue.x-k8s.io/v1beta2"


def _object(kind, name, namespace=None, api_version=KUEUE, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def namespace(name, **labels):
    document = _object("Namespace", name, api_version="v1")
    document["metadata"]["labels"] = labels
    return document


def flavor(name="default", **spec):
    return _object("ResourceFlavor", name, spec=spec)


def topology(name="racks", levels=("block", "rack", "kubernetes.io/hostname")):
    return _object("Topology", name, spec={"levels": [{"nodeLabel": each} for each in levels]})


def resource_groups(quotas):
    """From {flavor: {resource: nominal, or a dict with nominalQuota and limits}}."""
    groups = {}
    for flavor_name, resources in quotas.items():
        entries = [
            {"name": name, **(quota if isinstance(quota, dict) else {"nominalQuota": quota})}
            for name, quota in resources.items()
        ]
        groups.setdefault(tuple(resources), []).append({"name": flavor_name, "resources": entries})
    return [{"coveredResources": list(covered), "flavors": f} for covered, f in groups.items()]


def cluster_queue(name="cq", cpu=1, *, flavor="default", quotas=None, **spec):
    groups = resource_groups(quotas or {flavor: {"cpu": cpu}})
    spec = {"namespaceSelector": {}, "resourceGroups": groups, **spec}
    return _object("ClusterQueue", name, spec=spec)


def cohort(name, quotas=None, **spec):
    return _object("Cohort", name, spec={"resourceGroups": resource_groups(quotas or {}), **spec})


def local_queue(name="lq", cluster_queue="cq", namespace="ns", **spec):
    return _object("LocalQueue", name, namespace, spec={"clusterQueue": cluster_queue, **spec})


def priority_class(name, value):
    return _object("WorkloadPriorityClass", name, value=value)


def limit(name="few", max_running=1, namespace="ns", selector=None, **spec):
    """A ClusterConcurrencyLimit if there is no namespace. By default it counts app=batch."""
    kind = "ConcurrencyLimit" if namespace else "ClusterConcurrencyLimit"
    selector = {"matchLabels": {"app": "batch"}} if selector is None else selector
    spec = {"selector": selector, "maxRunning": max_running, **spec}
    return _object(kind, name, namespace, "policy.queue-visibility.dev/v1", spec=spec)


def admission_check(name, active=True, controller="example.com/check"):
    condition = {
        "type": "Active",
        "status": str(active),
        "reason": "Test",
        "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    spec = {"controllerName": controller}
    return _object("AdmissionCheck", name, spec=spec, status={"conditions": [condition]})


def pod_template(cpu=1, requests=None, annotations=None, **spec):
    resources = {"requests": {"cpu": str(cpu)} if requests is None else requests}
    container = {"name": "main", "image": "example.com/work:1", "resources": resources}
    return {
        "metadata": {"annotations": annotations or {}},
        "spec": {"restartPolicy": "Never", "containers": [container], **spec},
    }


def workload(
    name,
    cpu=1,
    *,
    queue="lq",
    namespace="ns",
    count=1,
    min_count=None,
    template=None,
    labels=None,
    annotations=None,
    **spec,
):
    pod_set = {"name": "main", "count": count, "template": template or pod_template(cpu)}
    if min_count:
        pod_set["minCount"] = min_count
    spec = {"queueName": queue, "podSets": [pod_set], **spec}
    document = _object("Workload", name, namespace, spec=spec)
    document["metadata"] |= {"labels": labels or {}, "annotations": annotations or {}}
    return document


def job(
    name,
    cpu=1,
    *,
    queue="lq",
    namespace="ns",
    priority=None,
    template=None,
    labels=None,
    annotations=None,
    **spec,
):
    spec = {"parallelism": 1, "template": template or pod_template(cpu), **spec}
    document = _object("Job", name, namespace, "batch/v1", spec=spec)
    ours = {names.QUEUE_LABEL: queue, names.PRIORITY_CLASS_LABEL: priority}
    document["metadata"] |= {
        "labels": {key: value for key, value in ours.items() if value} | (labels or {}),
        "annotations": annotations or {},
    }
    return document


def merged(target, patch):
    """The result of a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result
