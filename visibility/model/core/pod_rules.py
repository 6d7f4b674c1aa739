"""What a pod template says about nodes beyond its shape: spread, and what is not modelled.

Nothing here can make a Workload invalid. A rule that cannot be read is left out, and named.
"""

from typing import Annotated, Any, Literal

import msgspec

from visibility.model import names
from visibility.model.document import Document
from visibility.model.interning import interner
from visibility.model.selectors import Requirement, Selector, parse_requirement, parse_selector

NODE_NAME = "@name"
"""Stands for a Node's metadata.name among its labels. No label can have this key."""

MOST_SPREADS = 8
_RELEVANT = frozenset(
    {
        "affinity",
        "nodeName",
        "resourceClaims",
        "schedulingGates",
        "topologySpreadConstraints",
        "volumes",
    }
)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# These are the same on every node. Any other volume may be tied to a zone, or to a node's limit.
_ANYWHERE = frozenset(
    {"name", "configMap", "downwardAPI", "emptyDir", "hostPath", "image", "projected", "secret"}
)
_Positive = Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]
_Policy = Literal["Honor", "Ignore"]
_interned = interner(4096)


class Spread(msgspec.Struct, frozen=True, gc=False):
    """A topology spread constraint with DoNotSchedule. ScheduleAnyway keeps no pod off a node."""

    key: str
    max_skew: int = 1
    min_domains: int = 1
    selector: Selector | None = None
    """None selects no pod."""
    match_label_keys: tuple[str, ...] = ()
    honors_affinity: bool = True
    honors_taints: bool = False


class PodRules(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    spreads: tuple[Spread, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()
    """The labels that `spreads` look at. With no others, the jobs of a sweep share their rules."""
    field_terms: tuple[Selector, ...] = ()
    """The matchFields of each term of its required node affinity; empty if none has any."""
    unmodelled: tuple[str, ...] = ()
    malformed: tuple[str, ...] = ()


NO_RULES = PodRules()


class _LabelSelector(msgspec.Struct, rename="camel", omit_defaults=True):
    match_labels: dict[str, str] | None = None
    match_expressions: list[Document] | None = None


class _Constraint(msgspec.Struct, rename="camel"):
    max_skew: _Positive
    topology_key: Annotated[str, msgspec.Meta(min_length=1, max_length=317)]
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    min_domains: _Positive | None = None
    label_selector: _LabelSelector | None = None
    match_label_keys: list[str] | None = None
    node_affinity_policy: _Policy | None = None
    node_taints_policy: _Policy | None = None


def parse_rules(template: object, job_name: str = "") -> PodRules:
    """Reads a pod template, and never raises. `job_name` is set if the pods will bear it."""
    spec = _mapping(_mapping(template).get("spec"))
    unmodelled = _unmodelled_everywhere(spec)
    if not unmodelled and _RELEVANT.isdisjoint(spec):
        return NO_RULES
    affinity = _mapping(spec.get("affinity"))
    unmodelled += _unmodelled(spec, affinity)
    malformed: list[str] = []
    spreads = _spreads(spec.get("topologySpreadConstraints"), job_name, malformed)
    if len(spreads) > MOST_SPREADS:
        unmodelled.append(f"topology spread constraints after the first {MOST_SPREADS}")
        del spreads[MOST_SPREADS:]
    for index, spread in enumerate(spreads):
        if names.COMPLETION_INDEX_LABEL in _label_keys(spread):
            unmodelled.append("topology spread by completion index")
            spreads[index] = msgspec.structs.replace(spread, selector=None, match_label_keys=())
    labels = _mapping(_mapping(_mapping(template).get("metadata")).get("labels"))
    rules = PodRules(
        tuple(spreads),
        _labels_looked_at(spreads, labels, job_name),
        _field_terms(affinity, malformed),
        tuple(dict.fromkeys(unmodelled)),
        tuple(malformed[:MOST_SPREADS]),
    )
    return _interned(rules)


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _mappings(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _unmodelled_everywhere(spec: Document) -> list[str]:
    """What is not modelled in fields that every template has, so that only their values tell."""
    found = []
    if spec.get("schedulerName") not in (None, "", "default-scheduler"):
        found.append("a scheduler other than the default")
    for container in _mappings(spec.get("containers")):
        ports = _mappings(container["ports"]) if "ports" in container else ()
        if ports and (spec.get("hostNetwork") or any(port.get("hostPort") for port in ports)):
            found.append("host ports")
    return found


def _unmodelled(spec: Document, affinity: Document) -> list[str]:
    volumes = _mappings(spec.get("volumes"))
    asked = {
        "pod affinity": _mapping(affinity.get("podAffinity")).get(_REQUIRED),
        "pod anti-affinity": _mapping(affinity.get("podAntiAffinity")).get(_REQUIRED),
        "volumes": any(not _ANYWHERE.issuperset(volume) for volume in volumes),
        "device claims": spec.get("resourceClaims"),
        "scheduling gates": spec.get("schedulingGates"),
        "nodeName": spec.get("nodeName"),
    }
    return [name for name, wanted in asked.items() if wanted]


def _spreads(given: object, job_name: str, malformed: list[str]) -> list[Spread]:
    if not isinstance(given, list | None):
        malformed.append("topologySpreadConstraints: expected a list")
        return []
    spreads: dict[str, Spread] = {}
    for index, document in enumerate(given or ()):
        try:
            if spread := _spread(msgspec.convert(document, _Constraint), job_name):
                if spread.key in spreads:
                    raise ValueError("an earlier constraint has the same topologyKey")
                spreads[spread.key] = spread
        except (ValueError, msgspec.ValidationError) as error:
            malformed.append(f"topologySpreadConstraints[{index}]: {error}"[:300])
    return list(spreads.values())


def _spread(given: _Constraint, job_name: str) -> Spread | None:
    keys, selector = list(given.match_label_keys or ()), None
    if given.label_selector is not None:
        selector = parse_selector(msgspec.to_builtins(given.label_selector))
    elif keys:
        raise ValueError("matchLabelKeys needs a labelSelector")
    if given.when_unsatisfiable == "ScheduleAnyway":
        if given.min_domains is not None:
            raise ValueError("minDomains needs whenUnsatisfiable: DoNotSchedule")
        return None
    if selector and job_name:
        # Selecting one's own name says the same as matchLabelKeys, which Jobs can share.
        own = [Requirement(key, "In", (job_name,)) for key in names.JOB_NAME_LABELS]
        keys += [requirement.key for requirement in selector if requirement in own]
        selector = tuple(requirement for requirement in selector if requirement not in own)
    return Spread(
        given.topology_key,
        given.max_skew,
        given.min_domains or 1,
        selector,
        tuple(dict.fromkeys(keys)),
        honors_affinity=given.node_affinity_policy != "Ignore",
        honors_taints=given.node_taints_policy == "Honor",
    )


def _label_keys(spread: Spread) -> set[str]:
    return {requirement.key for requirement in spread.selector or ()} | {*spread.match_label_keys}


def _labels_looked_at(
    spreads: list[Spread], labels: Document, job_name: str
) -> tuple[tuple[str, str], ...]:
    keys = {key for spread in spreads for key in _label_keys(spread)}
    kept = {key: labels[key] for key in keys if isinstance(labels.get(key), str)}
    if job_name:
        for key in (*names.JOB_NAME_LABELS, *names.JOB_UID_LABELS):
            kept.pop(key, None)
        # Only a selector that lists names needs to know this Job's.
        compared = (r.key for spread in spreads for r in spread.selector or () if r.values)
        kept |= {key: job_name for key in compared if key in names.JOB_NAME_LABELS}
    return tuple(sorted(kept.items()))


def _field_terms(affinity: Document, malformed: list[str]) -> tuple[Selector, ...]:
    required = _mapping(_mapping(affinity.get("nodeAffinity")).get(_REQUIRED))
    terms = [term.get("matchFields") or [] for term in _mappings(required.get("nodeSelectorTerms"))]
    if not any(terms):
        return ()
    try:
        return tuple(tuple(map(_field, t)) for t in msgspec.convert(terms, list[list[Document]]))
    except (ValueError, msgspec.ValidationError) as error:
        malformed.append(f"nodeAffinity matchFields: {error}"[:300])
        return tuple((Requirement(NODE_NAME, "Exists"),) if term else () for term in terms)


def _field(document: Document) -> Requirement:
    requirement = parse_requirement(document)
    if requirement.key != "metadata.name" or requirement.operator not in ("In", "NotIn"):
        raise ValueError("only metadata.name can be matched, with In or NotIn")
    return requirement._replace(key=NODE_NAME)
