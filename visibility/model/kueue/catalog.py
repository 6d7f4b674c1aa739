"""The small objects that queues and Workloads refer to."""

import msgspec

from visibility.model import vocabulary
from visibility.model.core.taints import Taint, Toleration
from visibility.model.document import Document
from visibility.model.meta import Record, find_condition, parse_conditions, record_fields
from visibility.model.quantity import Quantities, parse_quantities
from visibility.model.times import parse_time

MULTIKUEUE = "kueue.x-k8s.io/multikueue"
# These run inside Kueue, so nobody can bring them along.
_KUEUE_CONTROLLERS = {
    MULTIKUEUE: ("MultiKueue",),
    "kueue.x-k8s.io/provisioning-request": ("Kueue's ProvisioningRequest controller",),
}


class Flavor(Record, frozen=True, kw_only=True):
    node_labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology: str = ""


def parse_flavor(document: Document) -> Flavor:
    spec = document.get("spec") or {}
    return Flavor(
        **record_fields(document),
        topology=spec.get("topologyName") or "",
        node_labels=spec.get("nodeLabels") or {},
        taints=msgspec.convert(spec.get("nodeTaints") or (), tuple[Taint, ...]),
        tolerations=msgspec.convert(spec.get("tolerations") or (), tuple[Toleration, ...]),
    )


class AdmissionCheck(Record, frozen=True, kw_only=True):
    active: bool = False


def parse_admission_check(document: Document) -> AdmissionCheck:
    active = find_condition(parse_conditions(document.get("status") or {}), vocabulary.ACTIVE)
    controller = (document.get("spec") or {}).get("controllerName", "")
    return AdmissionCheck(
        **record_fields(document),
        unsupported=_KUEUE_CONTROLLERS.get(controller, ()),
        active=active is not None and active.true,
    )


class PriorityClass(Record, frozen=True, kw_only=True):
    """A pod PriorityClass or a WorkloadPriorityClass."""

    value: int = 0
    global_default: bool = False


def parse_priority_class(document: Document) -> PriorityClass:
    return PriorityClass(
        **record_fields(document),
        value=document.get("value", 0),
        global_default=document.get("globalDefault", False),
    )


class Namespace(Record, frozen=True, kw_only=True):
    labels: dict[str, str] = {}
    created: int = 0


def parse_namespace(document: Document) -> Namespace:
    metadata = document["metadata"]
    created = parse_time(metadata.get("creationTimestamp"))
    return Namespace(
        **record_fields(document), labels=metadata.get("labels") or {}, created=created
    )


class RuntimeClass(Record, frozen=True, kw_only=True):
    overhead: Quantities = ()
    node_selector: tuple[tuple[str, str], ...] = ()
    tolerations: tuple[Toleration, ...] = ()


def parse_runtime_class(document: Document) -> RuntimeClass:
    overhead = parse_quantities((document.get("overhead") or {}).get("podFixed"))
    scheduling = document.get("scheduling") or {}
    return RuntimeClass(
        **record_fields(document),
        overhead=overhead,
        node_selector=tuple(sorted((scheduling.get("nodeSelector") or {}).items())),
        tolerations=msgspec.convert(scheduling.get("tolerations") or (), tuple[Toleration, ...]),
    )


class Bounds(msgspec.Struct, frozen=True):
    type: str
    minimum: Quantities = ()
    maximum: Quantities = ()
    default_limits: Quantities = ()
    default_requests: Quantities = ()


class LimitRange(Record, frozen=True, kw_only=True):
    bounds: tuple[Bounds, ...] = ()


def parse_limit_range(document: Document) -> LimitRange:
    fields = ("min", "max", "default", "defaultRequest")
    return LimitRange(
        **record_fields(document),
        bounds=tuple(
            Bounds(item["type"], *(parse_quantities(item.get(field)) for field in fields))
            for item in (document.get("spec") or {}).get("limits") or ()
            if item["type"] in ("Container", "Pod")
        ),
    )


class ConfigMap(Record, frozen=True, kw_only=True):
    data: dict[str, str] = {}
    binary_keys: tuple[str, ...] = ()


def parse_config_map(document: Document) -> ConfigMap:
    return ConfigMap(
        **record_fields(document),
        data=document.get("data") or {},
        binary_keys=tuple(document.get("binaryData") or ()),
    )
