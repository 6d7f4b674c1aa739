"""The kinds of object we read and write, and their URLs."""

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from visibility.model.names import KUEUE_GROUP, POLICY_GROUP


@lru_cache(maxsize=1024)
def framework_of(api_version: str, kind: str) -> str:
    """Kueue's name for a kind in `integrations.frameworks`, such as batch/job or pod."""
    group = api_version.rpartition("/")[0]
    return kind.lower() if group in ("", "apps") else f"{group}/{kind.lower()}"


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def framework(self) -> str:
        return framework_of(self.api_version, self.name)

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """The URL of an object or collection. No namespace means cluster scope or all of them."""
        parts = ["/apis" if "/" in self.api_version else "/api", self.api_version]
        if namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts += [self.plural, quote(name, safe=":"), subresource]
        return "/".join(part for part in parts if part)


_KUEUE = f"{KUEUE_GROUP}/v1beta2"

ADMISSION_CHECK = Kind(_KUEUE, "AdmissionCheck", "admissionchecks")
CLUSTER_QUEUE = Kind(_KUEUE, "ClusterQueue", "clusterqueues")
COHORT = Kind(_KUEUE, "Cohort", "cohorts")
LOCAL_QUEUE = Kind(_KUEUE, "LocalQueue", "localqueues")
RESOURCE_FLAVOR = Kind(_KUEUE, "ResourceFlavor", "resourceflavors")
TOPOLOGY = Kind(_KUEUE, "Topology", "topologies")
WORKLOAD = Kind(_KUEUE, "Workload", "workloads")
WORKLOAD_PRIORITY_CLASS = Kind(_KUEUE, "WorkloadPriorityClass", "workloadpriorityclasses")

_POLICY = f"{POLICY_GROUP}/v1"

CLUSTER_CONCURRENCY_LIMIT = Kind(_POLICY, "ClusterConcurrencyLimit", "clusterconcurrencylimits")
CONCURRENCY_LIMIT = Kind(_POLICY, "ConcurrencyLimit", "concurrencylimits")

API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs")
EVENT = Kind("v1", "Event", "events")
JOB = Kind("batch/v1", "Job", "jobs")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")
NAMESPACE = Kind("v1", "Namespace", "namespaces")
NODE = Kind("v1", "Node", "nodes")
NODE_POOL = Kind("karpenter.sh/v1", "NodePool", "nodepools")
POD = Kind("v1", "Pod", "pods")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")
SECRET = Kind("v1", "Secret", "secrets")
MUTATING_WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
)
VALIDATING_WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
)

# Deleting a CRD deletes its objects, so these are truly empty without one. A queue that names a
# missing flavor or check is inactive, and a cohort without its object has no quota of its own.
# Workloads and queues are not here: without them there is no order to tell, and no usage to count.
OPTIONAL = frozenset(
    {
        ADMISSION_CHECK,
        CLUSTER_CONCURRENCY_LIMIT,
        COHORT,
        CONCURRENCY_LIMIT,
        NODE_POOL,
        RESOURCE_FLAVOR,
        TOPOLOGY,
        WORKLOAD_PRIORITY_CLASS,
    }
)
