"""The adapter for every kind that a declaration describes."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
from msgspec import Struct

from visibility.jobframework.job import Job, JobPodSet, JobResult
from visibility.jobframework.paths import Path, at, dotted, with_value
from visibility.model.document import Document
from visibility.model.frameworks.declaration import Declaration, PodSetDeclaration
from visibility.model.frameworks.expressions import evaluate, holds
from visibility.model.kueue.workload import MAIN_POD_SET, MOST_POD_SETS

_POD_SET_NAME = re.compile("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class _Metadata(Struct):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Gate(Struct):
    name: str


class _Pod(Struct, rename="camel"):
    containers: list[Document]
    priority_class_name: str = ""
    scheduling_gates: list[_Gate] | None = None


class _Template(Struct):
    spec: _Pod
    metadata: _Metadata | None = None


class Found(NamedTuple):
    """One pod set, as it is found in a job's document."""

    name: str
    path: Path
    template: Document
    pods: int
    completed: int = 0
    extra_containers: tuple[Document, ...] = ()


class DeclaredJob(Job, frozen=True, gc=False, kw_only=True):
    """The base of one subclass for each declaration. It reads any document, since a CRD may have
    no schema: what cannot be read becomes the job's `problem`.
    """

    declaration: ClassVar[Declaration]

    is_active: bool = False
    refused: tuple[str, ...] = ()

    @classmethod
    def of(cls, declaration: Declaration) -> type[Self]:
        namespace = {
            "declaration": declaration,
            "kind": declaration.served_as,
            "suspend_path": _path(declaration.suspend),
            "index_label": declaration.pod_index_label,
        }
        return msgspec.defstruct(  # type: ignore[return-value]
            declaration.kind, [], bases=(cls,), namespace=namespace, frozen=True, gc=False
        )

    @classmethod
    def find_pod_sets(cls, document: Document) -> list[Found]:
        """Raises ValueError, which names the field."""
        return [found for each in cls.declaration.pod_sets for found in _find(each, document)]

    @classmethod
    def parse(cls, document: Document) -> Self:
        found, problem = cls._checked_pod_sets(document)
        is_ready, fields = False, dict[str, Any]()
        try:
            fields = cls._evaluated(document)
            is_ready = holds(cls.declaration.ready or "@", document)
        except ValueError as error:
            problem = problem or str(error)
        pod_sets = [
            JobPodSet(
                each.name,
                each.pods,
                completed=each.completed,
                ready=each.pods if is_ready else 0,
                gives_back_last_pod=True,
            )
            for each in found
        ]
        return cls.build(document, pod_sets, problem, **fields)

    @classmethod
    def template_paths(cls, document: Document) -> list[Path]:
        return [each.path for each in cls._checked_pod_sets(document)[0]]

    @classmethod
    def templates(cls, document: Document) -> list[Document]:
        return [each.template for each in cls._checked_pod_sets(document)[0]]

    @classmethod
    def charged_templates(cls, document: Document) -> list[Document]:
        where = ("spec", "containers")
        return [
            with_value(each.template, where, [*at(each.template, where), *each.extra_containers])
            for each in cls._checked_pod_sets(document)[0]
        ]

    @classmethod
    def is_suspended(cls, document: Document) -> bool:
        return bool(cls.suspend_path) and value_at(document, cls.suspend_path) is True

    @property
    def has_live_pods(self) -> bool:
        return self.is_active

    def refusals(self, old: Self | None) -> Iterator[str]:
        return (refusal for refusal in self.refused if not (old and refusal in old.refused))

    def frozen_changes(self, old: Self) -> dict[str, object]:
        # Kubernetes itself keeps a running Job's template from changing, but not a CRD's.
        before, after = ([(p.name, p.shape) for p in job.pod_sets] for job in (old, self))
        return {"its pod sets, their resources and their nodes can change": before != after}

    @classmethod
    def _checked_pod_sets(cls, document: Document) -> tuple[list[Found], str]:
        """Its pod sets, or none and the problem."""
        try:
            found = cls.find_pod_sets(document)
            _check(found)
        except ValueError as error:
            return [], str(error)[:500]
        return found, ""

    @classmethod
    def _evaluated(cls, document: Document) -> dict[str, Any]:
        declared, outcome = cls.declaration, None
        succeeded = holds(declared.succeeded, document)
        if succeeded or holds(declared.failed, document):
            outcome = JobResult(succeeded, _text(declared.message, document)[:2000])
        return {
            "outcome": outcome,
            "is_active": not holds(declared.stopped or "@", document),
            "is_exempt": holds(declared.unless, document),
            "refused": tuple(r.message for r in declared.refuse if holds(r.when, document)),
            "pod_priority_class": _text(declared.priority_class_name, document),
        }


def value_at(document: Any, path: Path) -> Any:
    """The value at a path, or None, whatever types are on the way."""
    for step in path:
        if isinstance(step, int):
            document = document[step] if isinstance(document, list) and document[step:] else None
        else:
            document = document.get(step) if isinstance(document, dict) else None
    return document


def pod_count(value: object, where: Path, default: int = 1) -> int:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 2**31:
        raise ValueError(f"{dotted(where)}: {str(value)[:80]} is not a number of pods")
    return value


def _path(written: str | None) -> Path:
    return tuple(written.split(".")) if written else ()


def _text(expression: str, document: Document) -> str:
    text = evaluate(expression, document) if expression else None
    return text if isinstance(text, str) else ""


def _items(declared: PodSetDeclaration, document: Document) -> list[tuple[str, Path]]:
    """Where each pod set's paths start, with the name that it has unless `nameFrom` gives one."""
    if not declared.each:
        return [(declared.name or MAIN_POD_SET, ())]
    path = _path(declared.each)
    match items := value_at(document, path):
        case None:
            return []
        case list() | dict() if len(items) > MOST_POD_SETS:
            raise ValueError(f"{declared.each} may have at most {MOST_POD_SETS} items")
        case list():
            return [(f"{path[-1]}-{index}", (*path, index)) for index in range(len(items))]
        case dict():
            keys = dict.fromkeys([*declared.order, *sorted(items)])
            return [(key, (*path, key)) for key in keys if items.get(key) is not None]
    raise ValueError(f"{declared.each} must be a list or a map")


def _find(declared: PodSetDeclaration, document: Document) -> Iterator[Found]:
    for name, start in _items(declared, document):
        if not isinstance(item := value_at(document, start), dict):
            raise ValueError(f"{dotted(start)} must be an object")
        context, path = item | {"job": document}, (*start, *_path(declared.template))
        if declared.when and not holds(declared.when, context):
            continue
        count, completed, default, extra = (
            evaluate(expression, context) if expression else None
            for expression in (
                declared.count,
                declared.completed,
                declared.default_template,
                declared.extra_containers,
            )
        )
        yield Found(
            (_text(declared.name_from, context) or name).lower(),
            path,
            value_at(document, path) or default or {},
            pod_count(count, path),
            pod_count(completed, path, 0),
            tuple(extra) if isinstance(extra, list) else (),
        )


def _check(found: list[Found]) -> None:
    if not 0 < len(found) <= MOST_POD_SETS:
        raise ValueError(f"it must have 1 to {MOST_POD_SETS} pod templates")
    names = [each.name for each in found]
    for each in found:
        if not _POD_SET_NAME.fullmatch(each.name) or names.count(each.name) > 1:
            raise ValueError(
                f"{each.name[:80]!r} cannot name a pod set: it must be a unique DNS label"
            )
        try:
            msgspec.convert(each.template, _Template)
        except msgspec.ValidationError as error:
            raise ValueError(f"{dotted(each.path)} is not a pod template: {error}") from None
