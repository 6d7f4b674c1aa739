"""Reads queues from files that no kube-apiserver has checked, for what-ifs and replays.

It checks what would change a result: the spelling of fields and values, and how they fit together.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.kueue import v1beta1
from visibility.model.kueue.catalog import Flavor, parse_flavor
from visibility.model.kueue.queues import (
    ClusterQueue,
    Cohort,
    LocalQueue,
    parse_cluster_queue,
    parse_cohort,
    parse_local_queue,
)
from visibility.model.names import KUEUE_GROUP
from visibility.model.selectors import is_subdomain
from visibility.model.settings.strict_yaml import conform

QueueObject = ClusterQueue | Cohort | LocalQueue | Flavor

_Quantity = str | Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0)]
_StopPolicy = Literal["None", "Hold", "HoldAndDrain"]
# Borrow and Preempt are v1beta1's words for MayStopSearch.
_Fungibility = Literal["MayStopSearch", "TryNextFlavor", "Borrow", "Preempt"]


class _Part(Struct, rename="camel", omit_defaults=True):
    pass


class _Quota(_Part):
    name: str
    nominal_quota: _Quantity = 0
    borrowing_limit: _Quantity | None = None
    lending_limit: _Quantity | None = None


class _FlavorQuotas(_Part):
    name: str
    resources: tuple[_Quota, ...]


class _Group(_Part):
    covered_resources: tuple[str, ...]
    flavors: tuple[_FlavorQuotas, ...]

    def __post_init__(self) -> None:
        if not (self.flavors and self.covered_resources):
            raise ValueError("flavors and coveredResources must not be empty")
        for flavor in self.flavors:
            if tuple(each.name for each in flavor.resources) != self.covered_resources:
                raise ValueError(f"flavor {flavor.name} must list the coveredResources, in order")


class _FairSharing(_Part):
    weight: _Quantity | None = None


class _FlavorFungibility(_Part):
    when_can_borrow: _Fungibility | None = None
    when_can_preempt: _Fungibility | None = None
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = None


class _BorrowWithinCohort(_Part):
    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: int | None = None


class _Preemption(_Part):
    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow_within_cohort: _BorrowWithinCohort | None = None

    def __post_init__(self) -> None:
        borrows = self.borrow_within_cohort and self.borrow_within_cohort.policy != "Never"
        if borrows and self.reclaim_within_cohort == "Never":
            raise ValueError("borrowWithinCohort needs a reclaimWithinCohort other than Never")


class _Check(_Part):
    name: str
    on_flavors: tuple[str, ...] = ()


class _Checks(_Part):
    admission_checks: tuple[_Check, ...]


class _Scope(_Part):
    admission_mode: Literal["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"]


class _Requirement(_Part):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class _Selector(_Part):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[_Requirement, ...] = ()


class _ClusterQueue(_Part):
    resource_groups: tuple[_Group, ...] = ()
    cohort_name: str = ""
    queueing_strategy: Literal["StrictFIFO", "BestEffortFIFO"] | None = None
    namespace_selector: _Selector | None = None
    stop_policy: _StopPolicy | None = None
    flavor_fungibility: _FlavorFungibility | None = None
    preemption: _Preemption | None = None
    admission_checks_strategy: _Checks | None = None
    admission_scope: _Scope | None = None
    fair_sharing: _FairSharing | None = None
    concurrent_admission_policy: Any = None


class _Cohort(_Part):
    resource_groups: tuple[_Group, ...] = ()
    parent_name: str = ""
    fair_sharing: _FairSharing | None = None


class _LocalQueue(_Part):
    cluster_queue: str
    stop_policy: _StopPolicy | None = None
    fair_sharing: _FairSharing | None = None


class _Flavor(_Part):
    node_labels: dict[str, str] = {}
    node_taints: tuple[Document, ...] = ()
    tolerations: tuple[Document, ...] = ()
    topology_name: str = ""


class _Metadata(_Part):
    name: str
    namespace: str | None = None
    annotations: dict[str, str] | None = None


class _Object(_Part):
    metadata: _Metadata
    spec: Document | None = None


_FIELDS = frozenset({"apiVersion", "kind", "metadata", "spec", "status"})
_KINDS: dict[str, tuple[kinds.Kind, type, Callable[[Document], QueueObject]]] = {
    "ClusterQueue": (kinds.CLUSTER_QUEUE, _ClusterQueue, parse_cluster_queue),
    "Cohort": (kinds.COHORT, _Cohort, parse_cohort),
    "LocalQueue": (kinds.LOCAL_QUEUE, _LocalQueue, parse_local_queue),
    "ResourceFlavor": (kinds.RESOURCE_FLAVOR, _Flavor, parse_flavor),
}
KINDS = tuple(_KINDS)


def kind_of(record: QueueObject) -> kinds.Kind:
    return _KINDS["ResourceFlavor" if isinstance(record, Flavor) else type(record).__name__][0]


def is_queue_object(document: Document) -> bool:
    """Whether it is meant to be one of `KINDS`, however it is spelled."""
    return str(document.get("kind")).strip().lower() in map(str.lower, KINDS)


def read_queue_object(document: Document, namespace: str) -> QueueObject:
    """`namespace` is for a LocalQueue that names none. Raises ValueError, naming the object."""
    metadata = document.get("metadata")
    name = metadata.get("name") if isinstance(metadata, dict) else None
    try:
        return _read(document, namespace)
    except (ValueError, msgspec.ValidationError) as error:
        what = f"{document.get('kind')} {name or 'without a name'}"[:300]
        raise ValueError(f"{what}: {str(error).replace('`$.', '`')[:500]}") from None


def _read(document: Document, namespace: str) -> QueueObject:
    if (kind_name := str(document.get("kind"))) not in _KINDS:
        raise ValueError(f"its kind must be one of {', '.join(KINDS)}")
    kind, spec_type, parse = _KINDS[kind_name]
    versions = [f"{KUEUE_GROUP}/{version}" for version in ("v1beta2", "v1beta1", "v1alpha1")]
    if document.get("apiVersion") not in versions:
        raise ValueError(f"its apiVersion must be {kind.api_version}")
    if stray := sorted(map(str, document.keys() - _FIELDS)):
        raise ValueError(f"unknown key `{stray[0]}`; is it indented too little?")
    given = msgspec.convert(document, _Object)
    if not is_subdomain(given.metadata.name):
        raise ValueError("its name is not a lower-case DNS name")
    metadata = {
        "name": given.metadata.name,
        "namespace": (given.metadata.namespace or namespace) if kind is kinds.LOCAL_QUEUE else "",
        "annotations": given.metadata.annotations,
    }

    def checked(upgraded: Document) -> QueueObject:
        spec: object = msgspec.convert(conform(upgraded["spec"], spec_type), spec_type)
        return parse({"metadata": metadata, "spec": msgspec.to_builtins(spec)})

    if not isinstance((given.spec or {}).get("admissionChecks") or [], list):
        raise ValueError("admissionChecks must be a list")
    own = {"apiVersion": document["apiVersion"], "spec": copy.copy(given.spec or {})}
    record = v1beta1.reading_either(kind, checked)(own)
    if problem := record.problem or next(_quota_problems(record), ""):
        raise ValueError(problem)
    return record


def _quota_problems(record: QueueObject) -> Iterator[str]:
    if isinstance(record, ClusterQueue):
        quotas, parent, field = record.policy.quotas, record.policy.cohort, "cohortName"
    elif isinstance(record, Cohort):
        quotas, parent, field = record.quotas, record.parent, "parentName"
    else:
        return
    for fr, quota in quotas.items():
        where = f"{fr.resource} in flavor {fr.flavor}"
        if min(amount or 0 for amount in quota) < 0:
            yield f"the quota of {where} is negative"
        if not parent and quota[1:] != (None, None):
            yield f"a borrowingLimit or lendingLimit, as for {where}, needs a {field}"
        if isinstance(record, ClusterQueue) and (quota.lending_limit or 0) > quota.nominal:
            yield f"the lendingLimit of {where} is more than its nominalQuota"
