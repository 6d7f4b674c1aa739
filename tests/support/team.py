"""One namespace with a LocalQueue `lq` on a ClusterQueue of its own, in a real cluster."""

from tests.support import objects
from tests.support.cluster import eventually, unique
from tests.support.product import KUEUE_API
from visibility.model import kinds, names
from visibility.sandbox.pods import FOREVER, RUN_SECONDS


class Team:
    def __init__(self, product, cpu=1, *, flavor=None, cluster_queue=None, **spec):
        """Its namespace, flavor and ClusterQueue all have its name, unless they are shared."""
        self.product, self.api = product, product.api
        self.name = unique("team")
        self.cluster_queue = cluster_queue or self.name
        self.flavor = flavor or self.name
        product.create(objects.namespace(self.name))
        if flavor is None and cluster_queue is None:
            product.create(objects.flavor(self.flavor))
        if cluster_queue is None:
            product.create(objects.cluster_queue(self.name, cpu, flavor=self.flavor, **spec))
        product.create(objects.local_queue("lq", self.cluster_queue, self.name))
        self.local_path = f"namespaces/{self.name}/localqueues/lq"
        self.cluster_path = f"clusterqueues/{self.cluster_queue}"
        eventually(lambda: self.api.status(f"{KUEUE_API}/{self.local_path}/pendingworkloads"), 200)

    def job_document(self, name, cpu=1, *, seconds=FOREVER, pod_annotations=None, **fields):
        annotations = {RUN_SECONDS: str(seconds)} | (pod_annotations or {})
        template = objects.pod_template(cpu, annotations=annotations)
        return objects.job(name, namespace=self.name, **({"template": template} | fields))

    def submit(self, name, cpu=1, **fields):
        return self.product.create(self.job_document(name, cpu, **fields))

    def add_workload(self, name, cpu=1, **fields):
        return self.product.create(objects.workload(name, cpu, namespace=self.name, **fields))

    def job_path(self, name, subresource=""):
        return kinds.JOB.path(self.name, name, subresource)

    def job(self, name):
        return self.api.get(self.job_path(name))

    def workloads(self):
        """By their Job's name, or their own."""
        return {_name(item): item for item in self.api.items(kinds.WORKLOAD.path(self.name))}

    def workload_path(self, name, subresource=""):
        stored = eventually(lambda: self.workloads().get(name))
        return kinds.WORKLOAD.path(self.name, stored["metadata"]["name"], subresource)

    def condition(self, name, type_):
        """(status, reason) of a Workload's condition, or None."""
        return condition(self.workloads().get(name, {}), type_)

    def pending(self):
        items = self.api.items(f"{KUEUE_API}/{self.local_path}/pendingworkloads")
        return [_name(item) for item in items]

    def running(self):
        jobs = self.api.items(kinds.JOB.path(self.name))
        return sorted(job["metadata"]["name"] for job in jobs if is_running(job))

    def admitted(self):
        return sorted(name for name, item in self.workloads().items() if holds_quota(item))

    def pods(self, job):
        selector = f"batch.kubernetes.io/job-name={job}"
        return self.api.items(kinds.POD.path(self.name), labelSelector=selector)

    def complete(self, job):
        """Ends its pods as a kubelet would, so that the Job controller completes it."""
        for pod in eventually(lambda: [p for p in self.pods(job) if _phase(p) == "Running"]):
            path = kinds.POD.path(self.name, pod["metadata"]["name"], "status")
            self.api.patch(path, {"status": {"phase": "Succeeded"}})

    def events(self, name, namespace=None):
        """Messages by reason, of the objects with this name."""
        path = kinds.EVENT.path(namespace or self.name)
        found = self.api.items(path, fieldSelector=f"involvedObject.name={name}")
        return {event["reason"]: event["message"] for event in found}

    def stamp(self, job):
        return self.job(job)["metadata"]["annotations"][names.SUBMITTED_AT_ANNOTATION]

    def close(self):
        self.api.delete(kinds.NAMESPACE.path(name=self.name), missing_ok=True)


def condition(document, type_):
    for found in (document.get("status") or {}).get("conditions") or ():
        if found["type"] == type_:
            return found["status"], found.get("reason")
    return None


def is_true(document, type_):
    return (condition(document, type_) or ("False",))[0] == "True"


def is_running(job):
    return not (job["spec"].get("suspend") or is_true(job, "Complete") or is_true(job, "Failed"))


def holds_quota(workload):
    return is_true(workload, "QuotaReserved") and not is_true(workload, "Finished")


def _name(item):
    owners = item["metadata"].get("ownerReferences")
    return owners[0]["name"] if owners else item["metadata"]["name"]


def _phase(pod):
    return pod.get("status", {}).get("phase")
