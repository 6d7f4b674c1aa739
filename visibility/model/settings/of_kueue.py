"""The configuration of the Kueue that we run beside, as far as our answers depend on it."""

from typing import NamedTuple

import yaml
from msgspec.structs import replace

from visibility.model.document import Document
from visibility.model.frameworks.shipped import FRAMEWORKS
from visibility.model.kueue.catalog import ConfigMap
from visibility.model.settings import Settings, parse_settings
from visibility.model.settings.kueue_configuration import UNIMPLEMENTED, lookup
from visibility.model.settings.strict_yaml import load_documents

KEY = "controller_manager_config.yaml"

_FIELDS = dict(zip(Settings.__struct_encode_fields__, Settings.__struct_fields__, strict=True))
_TAKEN = (
    "admissionFairSharing",
    "fairSharing",
    "integrations",
    "manageJobsWithoutQueueName",
    "managedJobsNamespaceSelector",
    "resources",
    "waitForPodsReady",
)
# The feature gates that change what Kueue decides, each with the value that is modelled.
_GATES = {
    "ConcurrentAdmission": False,
    "FairSharingPreemptWithinNominal": True,
    "FairSharingPrioritizeNonBorrowing": True,
    "FlavorFungibility": True,
    "PartialAdmission": True,
    "PriorityBoost": False,
    "PrioritySortingWithinCohort": True,
    "SchedulerLibraryIntegration": False,
    "TASBalancedPlacement": False,
    "TASProfileMixed": True,
    "TASRespectNodeAffinityPreferred": False,
    "TopologyAwareScheduling": True,
}


class KueueSettings(NamedTuple):
    source: str
    """Where it was looked for. Only administrators are told."""
    settings: Settings | None = None
    problem: str = ""
    """Why there are no settings."""
    gates: tuple[str, ...] = ()
    """The feature gates that change decisions in a way that is not modelled."""
    unmodelled: tuple[str, ...] = ()
    """The rest of what it uses and we do not model. Each shows on the objects that it affects."""


def read_kueue_settings(source: ConfigMap) -> KueueSettings:
    where = f"ConfigMap {source.namespace}/{source.name}"
    try:
        if KEY not in source.data:
            raise ValueError(f"it has no key {KEY}")
        document, *_ = load_documents(source.data[KEY]) or [{}]
        if not isinstance(document, dict):
            raise ValueError("expected a mapping of settings")
        # A later Kueue has more keys, which must not cost us the ones that we know.
        known = {
            key: document[key] for key in (*_TAKEN, "apiVersion", "featureGates") if key in document
        }
        settings, _ = parse_settings(yaml.safe_dump(known))
    except ValueError as error:
        return KueueSettings(where, problem=str(error))
    values = ((gate, lookup(document, f"featureGates.{gate}")) for gate in _GATES)
    gates = tuple(f"{g}={str(v).lower()}" for g, v in values if v is (not _GATES[g]))
    return KueueSettings(where, settings, "", gates, _unmodelled(document))


def _unmodelled(document: Document) -> tuple[str, ...]:
    known = {*_FIELDS, *UNIMPLEMENTED, "apiVersion", "kind", "featureGates"}
    found = [f"the unknown key {key}" for key in document if key not in known]
    found += (
        key for key in ("multiKueue", "resources.deviceClassMappings") if lookup(document, key)
    )
    frameworks = lookup(document, "integrations.frameworks")
    if isinstance(frameworks, list) and (
        others := [str(f) for f in frameworks if f not in FRAMEWORKS]
    ):
        found.append(f"previews of {', '.join(others)}")
    return tuple(found)


def overridden(kueue: KueueSettings | None, ours: Settings, text: str) -> Settings:
    """Our settings, with Kueue's in each section that their text leaves out."""
    if kueue is None or kueue.settings is None:
        return ours
    written = next(iter(load_documents(text)), None) or {}
    taken = (_FIELDS[key] for key in _TAKEN if written.get(key) is None)
    return replace(ours, **{field: getattr(kueue.settings, field) for field in taken})
