"""The record of a job of any kind, and the methods by which a subclass adapts one kind."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from sys import intern
from typing import Any, ClassVar, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from visibility.jobframework.paths import Path, at, with_value
from visibility.model import names
from visibility.model.core.pod_rules import NO_RULES, PodRules, parse_rules
from visibility.model.core.shape import PodShape, parse_shape
from visibility.model.core.sizes import Size, parse_minimums
from visibility.model.document import Document
from visibility.model.interning import interner
from visibility.model.kinds import Kind
from visibility.model.kueue.catalog import MULTIKUEUE
from visibility.model.kueue.topology import TopologyRequest, annotated_request
from visibility.model.kueue.workload import (
    DEFAULT_GRACE_SECONDS,
    JobRef,
    grace_seconds,
    is_held,
    parse_stamp,
    submitter_name,
)
from visibility.model.meta import Key, Owner, Record, controller_of, positive, record_fields
from visibility.model.selectors import is_subdomain
from visibility.model.times import parse_time

# A stamp older than its job by more seconds than this did not come from the webhook.
_STAMP_SLACK = 60
_pod_sets = interner(4096)


class _AnyManifest(Struct):
    spec: Document


class JobResult(NamedTuple):
    succeeded: bool
    message: str


class JobPodSet(Struct, frozen=True, gc=False):
    """The pods that a job makes from one template, and how far they have got."""

    name: str
    count: int
    """How many run at once."""
    min_count: int | None = None
    completions: int | None = None
    """How many must succeed, if that may differ from `count`."""
    completed: int = 0
    """Completions that need no further pod."""
    ready: int = 0
    """Ready, or completed."""
    live: int = 0
    """Active or terminating."""
    gives_back_last_pod: bool = False
    """Whether even a single pod is needed no more once it is done. Kueue keeps a Job's."""
    shape: PodShape = PodShape()
    rules: PodRules = NO_RULES
    topology: TopologyRequest | None = None

    def min_count_below(self, count: int) -> int | None:
        """The `minCount` of a Workload's pod set with this many pods."""
        return self.min_count if self.min_count and self.min_count < count else None

    def needed(self, count: int) -> int:
        """How many of `count` pods still have work to do."""
        if count <= 1 and not self.gives_back_last_pod:
            return count
        completions = count if self.completions is None else self.completions
        return max(0, min(count, completions - self.completed))


class Job(Record, frozen=True, gc=False, kw_only=True):
    """A job of any kind; Kueue calls it GenericJob. Each kind's adapter is a subclass."""

    # An adapter must set the first, and may set the rest.
    kind: ClassVar[Kind]
    reviewed_spec: ClassVar[type] = dict
    """The types that `parse` relies on in a spec that is sent to the webhook."""
    manifest: ClassVar[type] = _AnyManifest
    """What a preview accepts. Its metadata and pod templates are checked for it."""
    suspend_path: ClassVar[Path] = ("spec", "suspend")
    """Empty for a kind that is held by gating its pods."""
    resizable: ClassVar[bool] = False
    """Whether admission may lower its requests."""
    count_field: ClassVar[str] = "the number of pods"
    """What messages call the field that sets how many pods run."""
    name_labels: ClassVar[tuple[str, ...]] = ()
    uid_labels: ClassVar[tuple[str, ...]] = ()
    """The labels in which its pods bear its name, and its UID. The first is used to find them."""
    index_label: ClassVar[str] = ""
    """The label in which its pods bear their rank."""
    generated_labels: ClassVar[tuple[str, ...]] = ()
    """The labels that kube-apiserver adds to its templates, and insists on."""

    labels: dict[str, str] = {}
    created: int = 0
    submitted_at: int | None = None
    submitter: str = ""
    """As its annotation says. That is the webhook's word only on a job that the webhook reviews."""
    held: bool = False
    owner: Owner | None = None
    covered_by: str = ""
    """The UID of an ancestor whose own Workload pays for this job. Only the webhook sets it."""
    is_exempt: bool = False
    """Its declaration says that it is not to be queued."""
    prebuilt: str = ""
    """The name of a Workload that somebody else makes for it."""
    awaits: str = ""
    """What it lacks, and may yet get, before it can have a Workload."""
    sent_to: str = ""
    """The queue that its namespace's label gave it. Only the webhook sets it."""
    fence: str = ""
    gates: str = ""
    min_requests: str = ""
    """The annotation as written; `minimums` is what it says. Only one pod set can have them."""
    minimums: tuple[Size, ...] = ()
    max_execution_seconds: int | None = None
    active_deadline_seconds: int | None = None
    enforced_deadline: int | None = None
    """The same, if Kubernetes counts it from the job's start, whether or not any pod runs."""
    grace_seconds: int = DEFAULT_GRACE_SECONDS
    pod_priority_class: str = ""
    pod_sets: tuple[JobPodSet, ...] = ()
    scalable: bool = True
    """Whether its user may lower a pod count and change nothing else."""

    suspended: bool = False
    started: bool = False
    """Its templates carry what admission added, which must be taken out when it stops."""
    replaces_pods: bool = True
    """False once its controller will create no more pods, though some may still run."""
    outcome: JobResult | None = None

    # What an adapter must provide.

    @classmethod
    @abstractmethod
    def template_paths(cls, document: Document) -> list[Path]:
        """Where the template of each pod set is, always in the same order."""

    @classmethod
    @abstractmethod
    def parse(cls, document: Document) -> Self:
        """Reads the kind's own fields, and hands them to `build`."""

    # What an adapter may override.

    @classmethod
    def templates(cls, document: Document) -> list[Document]:
        """The template of each pod set, as admission edits it."""
        return [at(document, path) for path in cls.template_paths(document)]

    @classmethod
    def with_templates(cls, document: Document, templates: Iterable[Document]) -> Document:
        for path, template in zip(cls.template_paths(document), templates, strict=False):
            document = with_value(document, path, template)
        return document

    @classmethod
    def charged_templates(cls, document: Document) -> list[Document]:
        """The templates with all that their pods will get, which the Workload is charged for."""
        return cls.templates(document)

    @classmethod
    def is_suspended(cls, document: Document) -> bool:
        return bool(cls.suspend_path and at(document, cls.suspend_path))

    @classmethod
    def with_defaults(cls, manifest: Document) -> Document:
        """A manifest with the defaults that kube-apiserver would fill in."""
        return manifest

    def refusals(self, old: Self | None) -> Iterator[str]:
        """Why the webhook refuses this version, besides the rules for every kind."""
        return iter(())

    def frozen_changes(self, old: Self) -> dict[str, object]:
        """The kind's own edits that need it suspended, each with whether it was made."""
        return {}

    def status_to_clear(self) -> Document:
        """A patch of its status that must be written before its templates may change."""
        return {}

    def with_count(self, document: Document, pod_set: str, count: int) -> Document:
        """The document with another number of pods. Needed only with `min_count`."""
        raise NotImplementedError

    def with_stored_count(self, document: Document, pod_set: str, stored: Document) -> Document:
        """The document with the pod count of another version. Needed only with `min_count`."""
        raise NotImplementedError

    def resize_refusal(self, document: Document, code: int, message: str) -> str:
        """Why the cluster refused smaller requests. Empty if asking again might help."""
        return f"the cluster refused to resize it: {message}"[:500]

    # What is the same for every kind.

    @classmethod
    def build(
        cls, document: Document, pod_sets: list[JobPodSet], problem: str = "", **own: Any
    ) -> Self:
        """Makes the record, and fills in the shape and rules of each pod set."""
        metadata = document["metadata"]
        annotations = metadata.get("annotations") or {}
        labels = {intern(key): value for key, value in (metadata.get("labels") or {}).items()}
        # A job that is still being created may have only generateName.
        fields = record_fields({"metadata": {"name": "", **metadata}})
        name, shaped, unshaped = fields["name"], [], ""
        priority_class = own.pop("pod_priority_class", "")
        pod_spec: Document = {}
        on_pods: dict[str, str] = {}
        templates = cls.charged_templates(document)
        for pod_set, template in zip(pod_sets, templates, strict=True):
            shape, pod_spec = parse_shape(template.get("spec")), template.get("spec") or {}
            rules = parse_rules(template, (name or "unnamed") if cls.name_labels else "")
            on_pods |= (
                own_annotations := (template.get("metadata") or {}).get("annotations") or {}
            )
            try:
                topology = annotated_request(own_annotations)
            except ValueError as error:
                topology, problem = None, str(error)
            shaped.append(replace(pod_set, shape=shape, rules=rules, topology=topology))
            unshaped = unshaped or shape.problem
            priority_class = priority_class or pod_spec.get("priorityClassName", "")
        shrinks = cls.resizable and not unshaped
        min_requests = annotations.get(names.MIN_REQUESTS_ANNOTATION) if shrinks else None
        minimums = parse_minimums(min_requests, pod_spec)
        created, stamp = parse_time(metadata.get("creationTimestamp")), parse_stamp(annotations)
        workload = on_pods.get(names.WORKLOAD_ANNOTATION)
        # A job that was queued before prebuilt Workloads counted keeps the one that it has.
        prebuilt = (
            annotations.get(names.PREBUILT_ANNOTATION, "") if stamp else prebuilt_of(metadata)
        )
        asked = {
            "elastic Jobs": annotations.get("kueue.x-k8s.io/elastic-job") == "true",
            "MultiKueue": (document.get("spec") or {}).get("managedBy") == MULTIKUEUE,
            f"{names.MIN_REQUESTS_ANNOTATION} on this kind": (
                not cls.resizable and names.MIN_REQUESTS_ANNOTATION in annotations
            ),
        }
        return cls(
            **fields,
            **own,
            problem=unshaped or minimums.problem or _label_problem(labels, prebuilt) or problem,
            unsupported=tuple(feature for feature, wanted in asked.items() if wanted),
            labels=labels,
            created=created,
            submitted_at=stamp if stamp and stamp >= (created - _STAMP_SLACK) * 10**6 else None,
            submitter=submitter_name(annotations.get(names.SUBMITTER_ANNOTATION)),
            held=is_held(annotations),
            owner=controller_of(document),
            prebuilt=prebuilt,
            covered_by=annotations.get(names.COVERED_BY_ANNOTATION, ""),
            sent_to=annotations.get(names.SENT_TO_ANNOTATION, ""),
            fence=annotations.get(names.FENCE_ANNOTATION, ""),
            gates=annotations.get(names.GATES_ANNOTATION, ""),
            min_requests=intern(min_requests or ""),
            minimums=minimums.sizes,
            max_execution_seconds=positive(labels.get(names.MAX_EXECUTION_TIME_LABEL)),
            grace_seconds=grace_seconds(templates),
            pod_priority_class=priority_class,
            pod_sets=_pod_sets(tuple(shaped)),
            suspended=cls.is_suspended(document),
            started=bool(workload)
            and workload == (prebuilt or cls.workload_name(name, fields["uid"])),
        )

    @classmethod
    def with_suspend(cls, document: Document, suspend: bool) -> Document:
        """The document or merge patch, with the job suspended or resumed."""
        changed: Document = with_value(document, cls.suspend_path, suspend)
        return changed

    @classmethod
    def workload_name(cls, name: str, uid: str, index: str = "") -> str:
        """The name that Kueue would give its Workload; `index` tells several of them apart."""
        name = f"{name}-{index}" if index else name
        text = "\n".join((cls.kind.name, cls.kind.group, name, uid))
        digest = hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
        return f"{cls.kind.name.lower()}-{name}"[:247] + f"-{digest[:5]}"

    @property
    def workload_key(self) -> Key:
        return (self.namespace, self.prebuilt or self.workload_name(self.name, self.uid))

    @property
    def workload_owner(self) -> Owner | None:
        """The object that controls its Workload."""
        return Owner(self.kind.name, self.name, self.uid, self.kind.api_version)

    @property
    def objects(self) -> tuple["Job", ...]:
        """The stored objects that it consists of. Events go to the first."""
        return (self,)

    @property
    def frameworks(self) -> tuple[str, ...]:
        """It is queued if any of these is enabled."""
        return (self.kind.framework,)

    @property
    def ref(self) -> JobRef:
        return (self.kind.framework, self.namespace, self.name)

    @property
    def queue_name(self) -> str:
        return self.labels.get(names.QUEUE_LABEL, "")

    @property
    def priority_class(self) -> str:
        return self.labels.get(names.PRIORITY_CLASS_LABEL, "")

    @property
    def labelled(self) -> bool:
        return names.QUEUE_LABEL in self.labels

    @property
    def stamped(self) -> bool:
        """Whether it has a submission time, which it gets when we begin to manage it."""
        return self.submitted_at is not None

    @property
    def known_submitter(self) -> str:
        """Empty for a job that did not pass the webhook, whose author could have written any."""
        return self.submitter if self.stamped else ""

    @property
    def has_live_pods(self) -> bool:
        return any(pod_set.live for pod_set in self.pod_sets)


def not_positive(what: str, values: dict[str, str], key: str) -> str:
    """The complaint about a label or annotation that is set, but not `positive`."""
    if key in values and positive(values[key]) is None:
        return f"{what} {key}: {values[key][:80]!r} is not a positive 32-bit integer"
    return ""


def prebuilt_of(metadata: Document) -> str:
    """The Workload that a job's label, or its annotation of the same name, asks for."""
    given = (metadata.get("labels") or {}) | (metadata.get("annotations") or {})
    return str(given.get(names.PREBUILT_LABEL, ""))


def _label_problem(labels: dict[str, str], prebuilt: str) -> str:
    if prebuilt and not is_subdomain(prebuilt):
        return f"{names.PREBUILT_LABEL}: {prebuilt[:80]!r} is not a lower-case DNS name"
    for label in (names.QUEUE_LABEL, names.PRIORITY_CLASS_LABEL):
        if label in labels and not is_subdomain(labels[label]):
            return f"label {label}: {labels[label]!r} is not a lower-case DNS name"
    return not_positive("label", labels, names.MAX_EXECUTION_TIME_LABEL)
