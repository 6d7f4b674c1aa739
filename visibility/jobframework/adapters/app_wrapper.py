"""The adapter for AppWrappers, whose pod sets are those of the objects that they wrap.

Those objects cannot be edited. What admission adds goes in `podSetInfos`, beside each of them.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from visibility.jobframework.adapters.declared import DeclaredJob, Found, pod_count, value_at
from visibility.jobframework.paths import Path, at, dotted, with_value
from visibility.model.document import Document
from visibility.model.frameworks.expressions import evaluate
from visibility.model.frameworks.shipped import SHIPPED
from visibility.model.kinds import framework_of
from visibility.model.kueue.workload import MOST_POD_SETS
from visibility.model.names import BATCH_FRAMEWORK, POD_FRAMEWORK

_COMPONENTS: Path = ("spec", "components")
_MAPS = (("metadata", "labels"), ("metadata", "annotations"), ("spec", "nodeSelector"))
_LISTS = (("spec", "tolerations"), ("spec", "schedulingGates"))
# The kinds in which the operator finds the pod sets by itself, in the same order as we do.
_INFERRED = {
    name: DeclaredJob.of(SHIPPED[name])
    for name in (
        "jobset.x-k8s.io/jobset",
        "kubeflow.org/pytorchjob",
        "ray.io/raycluster",
        "ray.io/rayjob",
    )
}
_COUNTS = {
    BATCH_FRAMEWORK: "spec | min([product(parallelism), not_null(completions, parallelism, `1`)])",
    "deployment": "spec.replicas",
    "statefulset": "spec.replicas",
}


class AppWrapper(DeclaredJob, frozen=True, gc=False, kw_only=True):
    @classmethod
    def find_pod_sets(cls, document: Document) -> list[Found]:
        found: list[Found] = []
        # A pod set's name holds at most 63 characters, and a new object may have no name yet.
        name = (document["metadata"].get("name") or "unnamed").replace(".", "-")[:60]
        for start, index, path, pods in islice(_pod_sets(document), MOST_POD_SETS + 1):
            info = value_at(document, (*start, "podSetInfos", index))
            template = _with_info(value_at(document, path), info)
            found.append(Found(f"{name}-{len(found)}", path, template, pods))
        return found

    @classmethod
    def with_templates(cls, document: Document, templates: Iterable[Document]) -> Document:
        infos: dict[Path, list[Document]] = {}
        for (start, _, path, _), template in zip(_pod_sets(document), templates, strict=False):
            infos.setdefault(start, []).append(_info(at(document, path), template))
        for start, listed in infos.items():
            component = {k: v for k, v in at(document, start).items() if k != "podSetInfos"}
            added = {"podSetInfos": listed} if any(listed) else {}
            document = with_value(document, start, component | added)
        return document


def _pod_sets(document: Document) -> Iterator[tuple[Path, int, Path, int]]:
    """For each pod set: its component, its index there, its template and its size."""
    components = value_at(document, _COMPONENTS)
    for number in range(len(components) if isinstance(components, list) else 0):
        start = (*_COMPONENTS, number)
        inferred = dict(_inferred(document, (*start, "template")))
        given, counts = value_at(document, (*start, "podSets")), {}
        for entry in given if isinstance(given, list) else ():
            steps = re.findall(r"\[([0-9]{1,9})\]|([^.[\]]+)", str(value_at(entry, ("path",))))
            path = (*start, *(int(index) if index else key for index, key in steps))
            # It is charged for what it wraps, whatever it declares.
            counts[path] = max(
                pod_count(value_at(entry, ("replicas",)), path), inferred.get(path, 0)
            )
        if counts and (left_out := inferred.keys() - counts.keys()):
            raise ValueError(f"{dotted(start)}.podSets leaves out {dotted(min(left_out))}")
        for index, (path, pods) in enumerate((counts or inferred).items()):
            yield start, index, path, pods


def _inferred(document: Document, start: Path) -> Iterator[tuple[Path, int]]:
    wrapped = value_at(document, start)
    if not isinstance(wrapped, dict):
        raise ValueError(f"{dotted(start)} must be an object")
    framework = framework_of(str(wrapped.get("apiVersion")), str(wrapped.get("kind")))
    if framework == POD_FRAMEWORK:
        yield start, 1
    elif framework in _COUNTS:
        yield (*start, "spec", "template"), pod_count(evaluate(_COUNTS[framework], wrapped), start)
    elif framework in _INFERRED:
        for each in _INFERRED[framework].find_pod_sets(wrapped):
            if each.path != ("spec", "submitterPodTemplate"):
                yield (*start, *each.path), each.pods


def _with_info(template: Any, info: Any) -> Any:
    """The template of the pods that the operator would make."""
    try:
        template = {key: template[key] for key in ("metadata", "spec") if key in template}
        for path in (*_MAPS, *_LISTS):
            if added := value_at(info, path[1:]):
                own = at(template, path)
                template = with_value(
                    template, path, own | added if path in _MAPS else [*own, *added]
                )
    except (AttributeError, TypeError):
        return None
    return template


def _info(own: Document, template: Document) -> Document:
    """What `template` has and the wrapped object's own does not."""
    info: Document = {}
    for path in _MAPS:
        info[path[1]] = {k: v for k, v in at(template, path).items() if at(own, path).get(k) != v}
    for path in _LISTS:
        info[path[1]] = [item for item in at(template, path) if item not in (at(own, path) or ())]
    return {key: value for key, value in info.items() if value}
