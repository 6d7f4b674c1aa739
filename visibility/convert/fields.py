"""What differs between the versions, as edits of one object that keep its comments and order.

Each function yields what the user should be told: all that has no equivalent.
"""

from collections.abc import Callable, Iterator
from typing import Any

from ruamel.yaml.comments import CommentedMap

from visibility.model.names import KUEUE_GROUP

_CONFIG_GROUP = f"config.{KUEUE_GROUP}"
_NOT_SERVED = ("MultiKueueCluster", "MultiKueueConfig", "ProvisioningRequestConfig")
_EARLIER = {
    f"{KUEUE_GROUP}/v1alpha1": ("Cohort", "Topology"),
    f"{KUEUE_GROUP}/v1beta1": (
        *("AdmissionCheck", "ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor", "Topology"),
        *("Workload", "WorkloadPriorityClass"),
        *_NOT_SERVED,
    ),
    f"{_CONFIG_GROUP}/v1beta1": ("Configuration",),
}
_PRIORITY_SOURCES = {
    f"{KUEUE_GROUP}/workloadpriorityclass": (KUEUE_GROUP, "WorkloadPriorityClass"),
    "scheduling.k8s.io/priorityclass": ("scheduling.k8s.io", "PriorityClass"),
}


def is_earlier(document: Any) -> bool:
    version = str(document.get("apiVersion")) if isinstance(document, dict) else ""
    return version.partition("/")[0] in (KUEUE_GROUP, _CONFIG_GROUP) and "/v1beta2" not in version


def upgrade(document: CommentedMap) -> Iterator[str]:
    """Raises ValueError for an object that cannot be converted without a guess."""
    version, kind = str(document["apiVersion"]), str(document.get("kind"))
    if kind not in _EARLIER.get(version, ()):
        yield f"it is left as it is, since no conversion of a {version} {kind} is known"
        return
    document["apiVersion"] = f"{version.partition('/')[0]}/v1beta2"
    if document.pop("status", None):
        yield "its status is left out; the cluster keeps that"
    if kind in _NOT_SERVED:
        yield "only Kueue serves this kind; admit mode does not"
    if edit := _EDITS.get(kind):
        yield from edit(document if kind == "Configuration" else _section(document, "spec"))


def _cluster_queue(spec: CommentedMap) -> Iterator[str]:
    _rename(spec, "cohort", "cohortName")
    if not spec.get("cohortName", True):
        del spec["cohortName"]
    if checks := spec.get("admissionChecks"):
        if not isinstance(checks, list):
            raise ValueError("spec.admissionChecks must be a list")
        _rename(spec, "admissionChecks", "admissionChecksStrategy")
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in checks]}
    spec.pop("admissionChecks", None)
    fungibility = _section(spec, "flavorFungibility")
    for key, earlier in (("whenCanBorrow", "Borrow"), ("whenCanPreempt", "Preempt")):
        if fungibility.get(key) == earlier:
            fungibility[key] = "MayStopSearch"
    yield from ()


def _cohort(spec: CommentedMap) -> Iterator[str]:
    _rename(spec, "parent", "parentName")
    yield from ()


def _admission_check(spec: CommentedMap) -> Iterator[str]:
    if spec.pop("retryDelayMinutes", None) is not None:
        yield "spec.retryDelayMinutes has no equivalent, and is left out"


def _workload(spec: CommentedMap) -> Iterator[str]:
    source = spec.pop("priorityClassSource", None)
    if (name := spec.get("priorityClassName")) and source in _PRIORITY_SOURCES:
        group, kind = _PRIORITY_SOURCES[source]
        _rename(spec, "priorityClassName", "priorityClassRef")
        spec["priorityClassRef"] = {"group": group, "kind": kind, "name": name}
    elif spec.pop("priorityClassName", None):
        yield f"spec.priorityClassName {name} is left out, for want of a priorityClassSource"


def _multi_kueue_cluster(spec: CommentedMap) -> Iterator[str]:
    if sources := {
        key: spec.pop(key) for key in ("kubeConfig", "clusterProfileRef") if key in spec
    }:
        spec["clusterSource"] = sources
    yield from ()


def _configuration(document: CommentedMap) -> Iterator[str]:
    """v1beta1 needs `enable`. In v1beta2, fairSharing is on if present, and waiting by default."""
    fair, waiting = _section(document, "fairSharing"), _section(document, "waitForPodsReady")
    if _take_switch(fair, "fairSharing"):
        strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
        fair["preemptionStrategies"] = fair.get("preemptionStrategies") or strategies
    elif document.pop("fairSharing", None):
        yield "fairSharing is left out, since it is not enabled"
    if _take_switch(waiting, "waitForPodsReady"):
        waiting.setdefault("timeout", "5m")
        waiting.setdefault("blockAdmission", True)
    else:
        if document.pop("waitForPodsReady", None):
            yield "waitForPodsReady is left out, since it is not enabled"
        document["featureGates"] = gates = _section(document, "featureGates")
        gates["DisableWaitForPodsReady"] = True
        yield "the feature gate DisableWaitForPodsReady is added, to keep waitForPodsReady off"
    if _section(document, "integrations").pop("podOptions", None):
        yield (
            "integrations.podOptions has no equivalent, and is left out; "
            "managedJobsNamespaceSelector selects namespaces for all kinds at once"
        )
    if document.pop("queueVisibility", None):
        yield "queueVisibility is left out, since Kueue no longer has it; our own settings take it"


_EDITS: dict[str, Callable[[CommentedMap], Iterator[str]]] = {
    "AdmissionCheck": _admission_check,
    "ClusterQueue": _cluster_queue,
    "Cohort": _cohort,
    "Configuration": _configuration,
    "MultiKueueCluster": _multi_kueue_cluster,
    "Workload": _workload,
}


def _section(parent: CommentedMap, key: str) -> CommentedMap:
    section = parent.get(key)
    if not isinstance(section, CommentedMap | None):
        raise ValueError(f"{key} must be a mapping")
    return CommentedMap() if section is None else section


def _take_switch(section: CommentedMap, name: str) -> bool:
    """Kubernetes reads YAML 1.1, in which yes and on are true as well."""
    written = str(section.pop("enable", None)).lower()
    if written not in ("true", "y", "yes", "on", "false", "n", "no", "off", "none"):
        raise ValueError(f"{name}.enable must be true or false")
    return written in ("true", "y", "yes", "on")


def _rename(mapping: CommentedMap, old: str, new: str) -> None:
    if old not in mapping:
        return
    if new in mapping:
        raise ValueError(f"it has both {old} and {new}; remove one")
    if old not in dict(mapping.non_merged_items()):
        raise ValueError(f"{old} comes from a YAML merge (<<); write it out")
    comments, index = mapping.ca.items.pop(old, None), list(mapping).index(old)
    mapping.insert(index, new, mapping.pop(old))
    if comments:
        mapping.ca.items[new] = comments
