"""ClusterQueues, LocalQueues and Cohorts."""

from typing import NamedTuple

import msgspec

from visibility.model.document import Document
from visibility.model.kueue.workload import FlavorResource
from visibility.model.meta import Conditions, Record, parse_conditions, record_fields
from visibility.model.names import BACKFILL_ANNOTATION, REQUIRE_PLACEMENT_ANNOTATION
from visibility.model.quantity import NANO, Quantities, parse_quantities, parse_quantity, to_amount
from visibility.model.selectors import Selector, parse_selector
from visibility.model.times import parse_time
from visibility.model.vocabulary import PreemptionPolicy, StopPolicy

_SWITCHES = (REQUIRE_PLACEMENT_ANNOTATION, BACKFILL_ANNOTATION)
_QUOTA_FIELDS = ("nominalQuota", "borrowingLimit", "lendingLimit")


class Quota(NamedTuple):
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class ResourceGroup(NamedTuple):
    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class CheckRule(NamedTuple):
    name: str
    flavors: frozenset[str]
    """The flavors that the check applies to. Empty means all."""


class QueuePolicy(msgspec.Struct, frozen=True, kw_only=True):
    """A ClusterQueue's spec. It is a record of its own, so a status update leaves it equal."""

    cohort: str = ""
    groups: tuple[ResourceGroup, ...] = ()
    quotas: dict[FlavorResource, Quota] = {}
    strict: bool = False
    namespaces: Selector | None = None
    """None matches no namespace."""
    stop: StopPolicy = StopPolicy.NONE
    next_flavor_before_borrowing: bool = False
    next_flavor_before_preempting: bool = True
    prefers_preemption: bool = False
    within_queue: PreemptionPolicy = PreemptionPolicy.NEVER
    reclaim: PreemptionPolicy = PreemptionPolicy.NEVER
    preempts_while_borrowing: bool = False
    max_victim_priority: int | None = None
    """Caps the victims of preemption while borrowing."""
    weight: float = 1.0
    """Under fair sharing, its share is what it borrows, divided by this."""
    usage_based: bool = False
    checks: tuple[CheckRule, ...] = ()
    requires_placement: bool = False
    backfill: bool = False
    """These two are set by annotations, not by the spec."""

    @property
    def flavors(self) -> list[str]:
        return [flavor for group in self.groups for flavor in group.flavors]

    @property
    def preempts(self) -> bool:
        return not (self.within_queue is self.reclaim is PreemptionPolicy.NEVER)

    def checks_for(self, flavors: set[str]) -> list[str]:
        return [rule.name for rule in self.checks if not rule.flavors or rule.flavors & flavors]


class ClusterQueue(Record, frozen=True, kw_only=True):
    labels: dict[str, str] = {}
    policy: QueuePolicy = QueuePolicy()
    conditions: Conditions = ()
    status: Document = {}
    """The status as stored, to tell whether a write is needed."""


class Cohort(Record, frozen=True, kw_only=True):
    parent: str = ""
    quotas: dict[FlavorResource, Quota] = {}
    weight: float = 1.0
    weighted_share: int | None = None
    """As its status has it."""


class LocalQueue(Record, frozen=True, kw_only=True):
    labels: dict[str, str] = {}
    cluster_queue: str = ""
    stop: StopPolicy = StopPolicy.NONE
    weight: float = 1.0
    consumed: Quantities = ()
    sampled_at: int = 0
    conditions: Conditions = ()
    status: Document = {}

    @property
    def stopped(self) -> bool:
        return self.stop is not StopPolicy.NONE


def parse_cluster_queue(document: Document) -> ClusterQueue:
    spec, status = document.get("spec") or {}, document.get("status") or {}
    annotations = document["metadata"].get("annotations") or {}
    given = {key: annotations.get(key, "false") for key in _SWITCHES}
    switches = {key for key, value in given.items() if value == "true"}
    try:
        policy, problem = _parse_policy(spec, switches), ""
        asked = {
            **{
                f"a value of {key} other than true or false": value not in ("true", "false")
                for key, value in given.items()
            },
            f"{BACKFILL_ANNOTATION} with StrictFIFO": policy.strict
            and BACKFILL_ANNOTATION in switches,
            "concurrent admission": spec.get("concurrentAdmissionPolicy"),
        }
    except ValueError as error:
        # It stays in its cohort, so that what its Workloads have borrowed still counts there.
        policy, problem, asked = QueuePolicy(cohort=spec.get("cohortName", "")), str(error), {}
    return ClusterQueue(
        **record_fields(document),
        problem=problem,
        unsupported=tuple(feature for feature, wanted in asked.items() if wanted),
        labels=document["metadata"].get("labels") or {},
        policy=policy,
        conditions=parse_conditions(status),
        status=status,
    )


def parse_cohort(document: Document) -> Cohort:
    spec = document.get("spec") or {}
    sharing = (document.get("status") or {}).get("fairSharing") or {}
    fields: Document = record_fields(document) | {
        "parent": spec.get("parentName", ""),
        "weighted_share": sharing.get("weightedShare"),
    }
    try:
        return Cohort(**fields, quotas=_parse_quotas(spec), weight=_weight(spec))
    except ValueError as error:
        return Cohort(**fields, problem=str(error))


def parse_local_queue(document: Document) -> LocalQueue:
    spec, status = document.get("spec") or {}, document.get("status") or {}
    sharing = (status.get("fairSharing") or {}).get("admissionFairSharingStatus") or {}
    fields: Document = record_fields(document) | {
        "labels": document["metadata"].get("labels") or {},
        "cluster_queue": spec.get("clusterQueue", ""),
        "stop": StopPolicy(spec.get("stopPolicy") or "None"),
        "conditions": parse_conditions(status),
        "status": status,
    }
    try:
        return LocalQueue(
            **fields,
            weight=_weight(spec),
            consumed=parse_quantities(sharing.get("consumedResources")),
            sampled_at=parse_time(sharing.get("lastUpdate")),
        )
    except ValueError as error:
        return LocalQueue(**fields, problem=f"fairSharing: {error}")


def _weight(spec: Document) -> float:
    return parse_quantity((spec.get("fairSharing") or {}).get("weight", 1)) / NANO


def _parse_policy(spec: Document, switches: set[str]) -> QueuePolicy:
    fungibility, preemption = spec.get("flavorFungibility") or {}, spec.get("preemption") or {}
    borrowing = preemption.get("borrowWithinCohort") or {}
    selector = spec.get("namespaceSelector")
    rules = (spec.get("admissionChecksStrategy") or {}).get("admissionChecks") or ()
    mode = (spec.get("admissionScope") or {}).get("admissionMode")
    when_can_preempt = fungibility.get("whenCanPreempt", "TryNextFlavor")
    strict = spec.get("queueingStrategy") == "StrictFIFO"
    return QueuePolicy(
        cohort=spec.get("cohortName", ""),
        groups=tuple(map(_parse_group, spec.get("resourceGroups") or ())),
        quotas=_parse_quotas(spec),
        strict=strict,
        namespaces=None if selector is None else parse_selector(selector),
        stop=StopPolicy(spec.get("stopPolicy") or "None"),
        next_flavor_before_borrowing=fungibility.get("whenCanBorrow") == "TryNextFlavor",
        next_flavor_before_preempting=when_can_preempt == "TryNextFlavor",
        prefers_preemption=fungibility.get("preference") == "PreemptionOverBorrowing",
        within_queue=PreemptionPolicy(preemption.get("withinClusterQueue") or "Never"),
        reclaim=PreemptionPolicy(preemption.get("reclaimWithinCohort") or "Never"),
        preempts_while_borrowing=borrowing.get("policy") == "LowerPriority",
        max_victim_priority=borrowing.get("maxPriorityThreshold"),
        weight=_weight(spec),
        usage_based=mode == "UsageBasedAdmissionFairSharing",
        checks=tuple(CheckRule(r["name"], frozenset(r.get("onFlavors") or ())) for r in rules),
        requires_placement=REQUIRE_PLACEMENT_ANNOTATION in switches,
        backfill=BACKFILL_ANNOTATION in switches and not strict,
    )


def _parse_group(group: Document) -> ResourceGroup:
    flavors = tuple(flavor["name"] for flavor in group["flavors"])
    return ResourceGroup(tuple(group["coveredResources"]), flavors)


def _parse_quotas(spec: Document) -> dict[FlavorResource, Quota]:
    quotas = {}
    for group in spec.get("resourceGroups") or ():
        for flavor in group["flavors"]:
            for entry in flavor["resources"]:
                fr = FlavorResource(flavor["name"], entry["name"])
                if fr in quotas:
                    raise ValueError(f"{fr.resource} is listed twice for flavor {fr.flavor}")
                nominal, borrowing, lending = (_amount(fr, entry, field) for field in _QUOTA_FIELDS)
                quotas[fr] = Quota(nominal or 0, borrowing, lending)
    return quotas


def _amount(fr: FlavorResource, entry: Document, field: str) -> int | None:
    if entry.get(field) is None:
        return None
    try:
        return to_amount(fr.resource, parse_quantity(entry[field]))
    except ValueError as error:
        raise ValueError(f"{field} of {fr.resource} in flavor {fr.flavor}: {error}") from None
