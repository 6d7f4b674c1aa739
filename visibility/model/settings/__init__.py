"""The settings. Where Kueue's Configuration has a key for a thing, the name is the same."""

import re
import sys
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import force_setattr

from visibility.model.document import Document
from visibility.model.frameworks.declaration import Declaration
from visibility.model.names import BATCH_FRAMEWORK, KUEUE_GROUP, Mode
from visibility.model.quantity import parse_quantity
from visibility.model.selectors import Requirement, parse_selector
from visibility.model.settings.kueue_configuration import (
    KIND,
    MOST_LISTED,
    KueueConfiguration,
    lookup,
)
from visibility.model.settings.notices import without_effect
from visibility.model.settings.strict_yaml import conform, load_documents
from visibility.model.times import parse_duration, parse_long_duration
from visibility.model.vocabulary import PreemptionStrategy

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
_Weight = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]


class Duration(float):
    """Seconds, written as 90s or 1h30m."""


class LongDuration(float):
    """Seconds, written as a Duration or in days, as 90d."""


class Nanos(int):
    """A quantity, which may be negative."""


class LabelSelector(tuple[Requirement, ...]):
    """A selector, written with matchLabels and matchExpressions."""


class _Section(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class _WrittenRequirement(_Section, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class _WrittenSelector(_Section, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[_WrittenRequirement, ...] = ()


class RequeuingStrategy(_Section, frozen=True):
    timestamp: Literal["Eviction", "Creation"] = "Eviction"
    backoff_limit_count: _Count | None = None
    backoff_base_seconds: _Count = 60
    backoff_max_seconds: _Count = 3600


class WaitForPodsReady(_Section, frozen=True):
    enable: bool = True
    timeout: Duration = Duration(1800)
    recovery_timeout: Duration | None = None
    """Defaults to `timeout`; 0 means no limit."""
    block_admission: bool = False
    requeuing_strategy: RequeuingStrategy = RequeuingStrategy()

    def __post_init__(self) -> None:
        if not self.timeout:
            force_setattr(self, "timeout", WaitForPodsReady().timeout)


class AdmissionFairSharing(_Section, frozen=True):
    usage_half_life_time: Duration = Duration(0)
    usage_sampling_interval: Duration = Duration(300)
    resource_weights: dict[str, _Weight] = {}

    def __post_init__(self) -> None:
        if not self.usage_sampling_interval:
            interval = AdmissionFairSharing().usage_sampling_interval
            force_setattr(self, "usage_sampling_interval", interval)
        elif self.usage_sampling_interval < 1:
            # The time of a sample is stored in whole seconds.
            force_setattr(self, "usage_sampling_interval", Duration(1))


class FairSharing(_Section, frozen=True):
    preemption_strategies: tuple[PreemptionStrategy, ...] = ()

    def __post_init__(self) -> None:
        both, given = tuple(PreemptionStrategy), self.preemption_strategies
        if len(given) > 1 and given != both:
            raise ValueError(f"preemptionStrategies takes {', '.join(both)}, or one of them")
        force_setattr(self, "preemption_strategies", given or both)


class Transformation(_Section, frozen=True):
    input: str = ""
    strategy: Literal["Retain", "Replace", ""] = "Retain"
    """Empty means Retain."""
    multiply_by: str = ""
    outputs: dict[str, Nanos] = {}


class ResourceRules(_Section, frozen=True):
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    quota_check_strategy: Literal["BlockUndeclared", "IgnoreUndeclared"] = "BlockUndeclared"

    def __post_init__(self) -> None:
        if self.ignores_undeclared and self.exclude_resource_prefixes:
            raise ValueError(
                "quotaCheckStrategy IgnoreUndeclared rules out excludeResourcePrefixes"
            )

    @property
    def ignores_undeclared(self) -> bool:
        """Whether a resource is free of charge in a ClusterQueue that has no quota for it."""
        return self.quota_check_strategy == "IgnoreUndeclared"


class WorkloadRetentionPolicy(_Section, frozen=True):
    after_finished: Duration | None = None
    after_deactivated_by_kueue: Duration | None = None


class ObjectRetentionPolicies(_Section, frozen=True):
    workloads: WorkloadRetentionPolicy = WorkloadRetentionPolicy()


class ClusterQueueVisibility(_Section, frozen=True):
    max_count: Annotated[int, msgspec.Meta(ge=0, le=MOST_LISTED)] = 10


class QueueVisibility(_Section, frozen=True):
    cluster_queues: ClusterQueueVisibility = ClusterQueueVisibility()
    update_interval_seconds: Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)] = 5


class Placement(_Section, frozen=True):
    enabled: bool = False


class LocalQueueMetrics(_Section, frozen=True):
    enable: bool = True
    local_queue_selector: LabelSelector | None = None


class Metrics(_Section, frozen=True):
    enable_cluster_queue_resources: bool = True
    local_queue_metrics: LocalQueueMetrics = LocalQueueMetrics()


class Records(_Section, frozen=True):
    retention: LongDuration = LongDuration(90 * 86400)

    def __post_init__(self) -> None:
        if self.retention < 60:
            raise ValueError("retention must be at least 1m")


class Submitter(_Section, frozen=True):
    label: str = ""
    annotation: str = ""

    def __post_init__(self) -> None:
        if self.label and self.annotation:
            raise ValueError("give a label or an annotation, not both")


class Integrations(_Section, frozen=True):
    frameworks: tuple[str, ...] = (BATCH_FRAMEWORK,)
    custom: tuple[Declaration, ...] = ()
    """These need not be named in `frameworks`. One replaces a shipped one for the same kind."""

    def __post_init__(self) -> None:
        kinds = [each.served_as for each in self.custom]
        for each, kind in zip(self.custom, kinds, strict=True):
            if "." not in kind.group or kind.group.endswith(".k8s.io") or kind.group == KUEUE_GROUP:
                raise ValueError(f"{kind.name} of {kind.group} cannot be a custom kind")
            if not (each.suspend and each.pod_sets):
                raise ValueError(f"the custom kind {kind.name} needs `suspend` and `podSets`")
            if [other.framework for other in kinds].count(kind.framework) > 1:
                raise ValueError(f"the custom kind {kind.name} is declared twice")


class Settings(_Section, frozen=True):
    integrations: Integrations = Integrations()
    manage_jobs_without_queue_name: bool = False
    managed_jobs_namespace_selector: LabelSelector | None = None
    wait_for_pods_ready: WaitForPodsReady = WaitForPodsReady()
    queue_visibility: QueueVisibility | None = None
    admission_fair_sharing: AdmissionFairSharing | None = None
    fair_sharing: FairSharing | None = None
    resources: ResourceRules = ResourceRules()
    object_retention_policies: ObjectRetentionPolicies = ObjectRetentionPolicies()
    placement: Placement = Placement()
    metrics: Metrics = Metrics()
    records: Records = Records()
    submitter: Submitter = Submitter()


class UnknownSettings(Settings, frozen=True):
    """What is in force while the stored settings are invalid and no good ones are known."""


def unknown_settings(mode: Mode) -> UnknownSettings:
    """Settings that evict and delete nothing, and hold every job that the webhook is called for."""
    return UnknownSettings(
        manage_jobs_without_queue_name=mode is Mode.ADMIT,
        wait_for_pods_ready=WaitForPodsReady(enable=False),
    )


def parse_settings(
    text: str, mode: Mode = Mode.ADMIT, without: str = ""
) -> tuple[Settings, list[str]]:
    """The settings, and those that have no effect here. Raises ValueError naming the field.

    The section `without` is left out unread.
    """
    document, *others = load_documents(text) or [{}]
    if not isinstance(document, dict):
        raise ValueError("expected a mapping of settings")
    # Kueue reads only the first. In a file of our own, the others are surely meant to count.
    if others and document.get("kind") != KIND:
        raise ValueError("expected one YAML document; remove the `---` between them")
    if without:
        document.pop(without, None)
    kueue = KueueConfiguration(document)
    ignored = [*kueue.unread, *_drop_blanks(document)]
    if others:
        ignored.append("every YAML document after the first")
    written = conform(document, Settings)
    ignored += kueue.remove_disabled(written)
    try:
        settings = msgspec.convert(kueue.with_defaults(written), Settings, dec_hook=_decode)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    return settings, [*ignored, *without_effect(written, mode)]


def _drop_blanks(document: Document) -> Iterator[str]:
    """Removes and names what was left without a value, and must not be taken at its word."""
    known = Settings.__struct_encode_fields__
    for key in [key for key, value in document.items() if value is None and key not in known]:
        del document[key]
        yield f"{key} (unknown, and empty)"
    # Kueue reads a bare dash as a prefix of every resource, and then charges nothing.
    prefixes = lookup(document, "resources.excludeResourcePrefixes")
    if isinstance(prefixes, list) and None in prefixes:
        prefixes[:] = [prefix for prefix in prefixes if prefix is not None]
        yield "an empty item of resources.excludeResourcePrefixes"


def _decode(type_: type, value: object) -> Any:
    if type_ is LabelSelector:
        try:
            written = msgspec.convert(conform(value, _WrittenSelector), _WrittenSelector)
        except msgspec.ValidationError as error:
            # Only an error of another type gets the outer field's name added.
            raise ValueError(str(error)) from None
        return LabelSelector(parse_selector(msgspec.json.decode(msgspec.json.encode(written))))
    if not isinstance(value, str | int | float):
        raise ValueError(f"expected a {'quantity' if type_ is Nanos else 'duration'}")
    if type_ is Duration:
        return Duration(parse_duration(str(value)))
    if type_ is LongDuration:
        return LongDuration(parse_long_duration(str(value)))
    text = str(value).strip()
    negative = re.match(r"-[0-9.]", text)
    return Nanos(-parse_quantity(text[1:]) if negative else parse_quantity(text))
