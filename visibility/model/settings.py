"""The settings. Where Kueue's Configuration has a key for a thing, the name is the same."""

from typing import Annotated, Any, Literal

import msgspec
import yaml

from visibility.model.document import Document
from visibility.model.quantity import parse_quantity
from visibility.model.selectors import Requirement, parse_selector
from visibility.model.times import parse_duration

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]

# Kueue's other top-level keys. Its whole file may be pasted in, and each of these is reported.
_KUEUE_ONLY = frozenset(
    {
        "clientConnection",
        "controller",
        "fairSharing",
        "featureGates",
        "health",
        "integrations",
        "internalCertManagement",
        "leaderElection",
        "metrics",
        "multiKueue",
        "namespace",
        "objectRetentionPolicies",
        "pprofBindAddress",
        "tls",
        "visibilityServer",
        "webhook",
    }
)


class Duration(float):
    """Seconds, written as 90s or 1h30m."""


class Nanos(int):
    """A quantity."""


class LabelSelector(tuple[Requirement, ...]):
    """Written with matchLabels and matchExpressions."""


class _Section(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class _WrittenSelector(_Section, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Document, ...] = ()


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
        if self.timeout < 1:
            raise ValueError("timeout must be at least 1s")


class AdmissionFairSharing(_Section, frozen=True):
    usage_half_life_time: Duration
    usage_sampling_interval: Duration = Duration(300)
    resource_weights: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e18)]] = {}

    def __post_init__(self) -> None:
        if self.usage_sampling_interval < 1:
            raise ValueError("usageSamplingInterval must be at least 1s")


class Transformation(_Section, frozen=True):
    input: str
    strategy: Literal["Retain", "Replace"] = "Retain"
    multiply_by: str = ""
    outputs: dict[str, Nanos] = {}


class ResourceRules(_Section, frozen=True):
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()


class ClusterQueueVisibility(_Section, frozen=True):
    max_count: Annotated[int, msgspec.Meta(ge=0, le=4000)] = 10


class QueueVisibility(_Section, frozen=True):
    cluster_queues: ClusterQueueVisibility = ClusterQueueVisibility()
    update_interval_seconds: Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)] = 5


class Placement(_Section, frozen=True):
    enabled: bool = False


class Settings(_Section, frozen=True):
    manage_jobs_without_queue_name: bool = False
    managed_jobs_namespace_selector: LabelSelector | None = None
    wait_for_pods_ready: WaitForPodsReady = WaitForPodsReady()
    queue_visibility: QueueVisibility | None = None
    admission_fair_sharing: AdmissionFairSharing | None = None
    resources: ResourceRules = ResourceRules()
    placement: Placement = Placement()


def parse_settings(text: str) -> tuple[Settings, list[str]]:
    """The settings, and the keys that have no effect here. Raises ValueError naming the field."""
    try:
        document = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"not valid YAML: {' '.join(str(error).split())}") from None
    if document is None:
        return Settings(), []
    if not isinstance(document, dict):
        raise ValueError("expected a mapping of settings")
    ignored = sorted(_KUEUE_ONLY.intersection(document))
    dropped = {"apiVersion", "kind", *ignored}
    known = {key: v for key, v in document.items() if key not in dropped and v is not None}
    try:
        return msgspec.convert(known, Settings, dec_hook=_decode), ignored
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _decode(type_: type, value: object) -> Any:
    if type_ is Duration:
        return Duration(parse_duration(str(value)))
    if type_ is LabelSelector:
        try:
            written = msgspec.convert(value, _WrittenSelector)
        except msgspec.ValidationError as error:
            # Only an error of another type gets the outer field's name added.
            raise ValueError(str(error)) from None
        return LabelSelector(parse_selector(msgspec.to_builtins(written)))
    return Nanos(parse_quantity(value))
