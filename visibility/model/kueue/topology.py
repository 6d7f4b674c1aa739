"""Topologies, what a pod set asks of one, and the domains that it is given."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Annotated, NamedTuple

import msgspec

from visibility.model.document import Document
from visibility.model.meta import Record, record_fields
from visibility.model.selectors import is_label_key

GATE = "kueue.x-k8s.io/topology"
REQUIRED_ANNOTATION = "kueue.x-k8s.io/podset-required-topology"
PREFERRED_ANNOTATION = "kueue.x-k8s.io/podset-preferred-topology"
UNCONSTRAINED_ANNOTATION = "kueue.x-k8s.io/podset-unconstrained-topology"
SLICE_LEVEL_ANNOTATION = "kueue.x-k8s.io/podset-slice-required-topology"
SLICE_SIZE_ANNOTATION = "kueue.x-k8s.io/podset-slice-size"
SLICES_ANNOTATION = "kueue.x-k8s.io/podset-slice-required-topology-constraints"
GROUP_ANNOTATION = "kueue.x-k8s.io/podset-group-name"
_MODE_ANNOTATIONS = (REQUIRED_ANNOTATION, PREFERRED_ANNOTATION, UNCONSTRAINED_ANNOTATION)
ANNOTATIONS = frozenset(
    {*_MODE_ANNOTATIONS, SLICE_LEVEL_ANNOTATION, SLICE_SIZE_ANNOTATION, SLICES_ANNOTATION}
)
_TRUE, _FALSE = ("1", "t", "true"), ("0", "f", "false")
_MOST_LAYERS = 3


class Topology(Record, frozen=True, kw_only=True):
    levels: tuple[str, ...] = ()
    """Node labels, from the widest domain down."""


def parse_topology(document: Document) -> Topology:
    levels = (document.get("spec") or {}).get("levels") or ()
    return Topology(**record_fields(document), levels=tuple(each["nodeLabel"] for each in levels))


class Mode(StrEnum):
    """The values are the fields of a topologyRequest."""

    REQUIRED = "required"
    PREFERRED = "preferred"
    UNCONSTRAINED = "unconstrained"


class Slice(msgspec.Struct, frozen=True, gc=False):
    """Each `size` pods must share one domain of this level."""

    topology: str
    size: Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]


class TopologyRequest(msgspec.Struct, frozen=True, gc=False):
    mode: Mode = Mode.UNCONSTRAINED
    level: str = ""
    slices: tuple[Slice, ...] = ()
    """From the outermost in."""
    group: str = ""
    """Two pod sets of one group are placed together."""

    @property
    def levels(self) -> list[str]:
        """All that it names, from the widest down."""
        return [*filter(None, [self.level]), *(each.topology for each in self.slices)]

    def misfit(self, levels: Sequence[str]) -> str:
        """Why a Topology with these levels cannot serve it; empty if it can."""
        if unknown := [level for level in self.levels if level not in levels]:
            return f"has no level {unknown[0]}"
        depths = list(map(levels.index, self.levels))
        return "" if depths == sorted(depths) else "has the levels of its slices in another order"


def parse_request(document: Document | None) -> TopologyRequest | None:
    """None if it only says how pods are numbered, as Kueue has it do for every Job."""
    if not document:
        return None
    layers = document.get("podsetSliceRequiredTopologyConstraints") or []
    if not layers and (level := document.get("podSetSliceRequiredTopology")):
        layers = [{"topology": level, "size": document.get("podSetSliceSize") or 1}]
    slices = tuple(Slice(each["topology"], max(1, each["size"])) for each in layers)
    for mode in (Mode.REQUIRED, Mode.PREFERRED):
        if level := document.get(mode):
            return TopologyRequest(mode, level, slices, document.get("podSetGroupName") or "")
    return TopologyRequest(slices=slices) if slices or document.get(Mode.UNCONSTRAINED) else None


def render_request(request: TopologyRequest) -> Document:
    document: Document = {"podSetGroupName": request.group} if request.group else {}
    if request.level or not request.slices:
        document[str(request.mode)] = request.level or True
    if len(request.slices) == 1:
        (only,) = request.slices
        document |= {"podSetSliceRequiredTopology": only.topology, "podSetSliceSize": only.size}
    elif request.slices:
        layers = list(map(msgspec.structs.asdict, request.slices))
        document["podsetSliceRequiredTopologyConstraints"] = layers
    return document


def annotated_request(annotations: Mapping[str, str]) -> TopologyRequest | None:
    """What a pod template asks for. Raises ValueError, which names the annotation."""
    if ANNOTATIONS.isdisjoint(annotations):
        return None
    if len(modes := [key for key in _MODE_ANNOTATIONS if key in annotations]) > 1:
        raise ValueError(f"annotations {' and '.join(modes)} rule each other out")
    for key in (REQUIRED_ANNOTATION, PREFERRED_ANNOTATION, SLICE_LEVEL_ANNOTATION):
        if key in annotations:
            _check_level(key, annotations[key])
    if (anywhere := annotations.get(UNCONSTRAINED_ANNOTATION, "f").lower()) not in _TRUE + _FALSE:
        raise ValueError(f"annotation {UNCONSTRAINED_ANNOTATION} must be true or false")
    document = {
        "required": annotations.get(REQUIRED_ANNOTATION),
        "preferred": annotations.get(PREFERRED_ANNOTATION),
        "unconstrained": anywhere in _TRUE,
        "podSetGroupName": annotations.get(GROUP_ANNOTATION, "")[:256],
        "podsetSliceRequiredTopologyConstraints": msgspec.to_builtins(_slices(annotations)),
    }
    return parse_request(document)


def _slices(annotations: Mapping[str, str]) -> list[Slice]:
    level, size = annotations.get(SLICE_LEVEL_ANNOTATION), annotations.get(SLICE_SIZE_ANNOTATION)
    if (level is None) != (size is None):
        raise ValueError(
            f"annotations {SLICE_LEVEL_ANNOTATION} and {SLICE_SIZE_ANNOTATION} need each other"
        )
    if level and SLICES_ANNOTATION in annotations:
        raise ValueError(
            f"annotations {SLICE_LEVEL_ANNOTATION} and {SLICES_ANNOTATION} rule each other out"
        )
    key = SLICE_SIZE_ANNOTATION if level else SLICES_ANNOTATION
    try:
        if level:
            return [msgspec.convert({"topology": level, "size": size}, Slice, strict=False)]
        slices = msgspec.json.decode(annotations.get(key, "[]"), type=list[Slice])
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"annotation {key}: {error}"[:300]) from None
    sizes = [each.size for each in slices]
    if len(slices) > _MOST_LAYERS or any(a % b for a, b in itertools.pairwise(sizes)):
        raise ValueError(
            f"annotation {key} takes up to {_MOST_LAYERS} sizes, each dividing the one before"
        )
    for each in slices:
        _check_level(key, each.topology)
    return slices


def _check_level(key: str, level: str) -> None:
    if len(level) > 63 or not is_label_key(level):
        raise ValueError(f"annotation {key}: {level[:80]!r} is not the name of a node label")


class TopologyAssignment(NamedTuple):
    levels: tuple[str, ...]
    """Only the last, if that is the host name."""
    domains: tuple[tuple[tuple[str, ...], int], ...]
    """Each one's label values and number of pods, in the order of the pods' ranks."""


def parse_assignment(document: Document | None) -> TopologyAssignment | None:
    """Reads either version. None if it cannot be read: its pods then count like any others."""
    if not document:
        return None
    try:
        domains = [(tuple(d["values"]), d["count"]) for d in document.get("domains") or ()]
        for each in document.get("slices") or ():
            domains += _slice_domains(each)
        fields = (document["levels"], domains)
        assignment = msgspec.convert(fields, TopologyAssignment)
    except (KeyError, TypeError, ValueError, AttributeError, msgspec.ValidationError):
        return None
    is_whole = all(len(values) == len(assignment.levels) and n > 0 for values, n in domains)
    return assignment if is_whole and assignment.levels else None


def _slice_domains(document: Document) -> Iterator[tuple[tuple[str, ...], int]]:
    count, columns = min(document["domainCount"], 100_000), []
    for level in document["valuesPerLevel"]:
        if each := level.get("individual"):
            prefix, suffix = each.get("prefix") or "", each.get("suffix") or ""
            columns.append([prefix + root + suffix for root in each["roots"]])
        else:
            columns.append([level["universal"]] * count)
    pods = document["podCounts"].get("individual") or [document["podCounts"]["universal"]] * count
    return zip(zip(*columns, strict=True), pods, strict=True)


def render_assignment(assignment: TopologyAssignment) -> Document:
    values, pods = zip(*assignment.domains, strict=True)
    only = {
        "domainCount": len(pods),
        "valuesPerLevel": [
            {"universal": column[0]}
            if len(set(column)) == 1
            else {"individual": {"roots": list(column)}}
            for column in zip(*values, strict=True)
        ],
        "podCounts": {"universal": pods[0]} if len(set(pods)) == 1 else {"individual": list(pods)},
    }
    return {"levels": list(assignment.levels), "slices": [only]}
