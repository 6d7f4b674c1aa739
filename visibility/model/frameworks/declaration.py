"""A declaration says where a kind keeps its suspend field and pod sets, and what its status means.

Paths are keys with dots between them. All that only reads is a JMESPath expression.
"""

import re
from typing import Annotated

from msgspec import Meta, Struct

from visibility.model.frameworks.expressions import compiled
from visibility.model.kinds import Kind

_KEY = "[A-Za-z0-9_-]+"
_Path = Annotated[str, Meta(pattern=rf"^{_KEY}(\.{_KEY})*\Z")]
_SpecPath = Annotated[str, Meta(pattern=rf"^spec(\.{_KEY})+\Z")]
_ApiVersion = Annotated[str, Meta(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?/v[a-z0-9]+\Z")]


class _Part(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    def _check(self, *expressions: str) -> None:
        for expression in filter(None, expressions):
            compiled(expression)


class PodSetDeclaration(_Part, frozen=True):
    """One pod set, or with `each` one for every item of a list or map.

    Its paths and expressions start at the item, or else at the job. `job` is always the job.
    """

    template: _Path
    name: str = ""
    """With `each`, a map's key is the name, and a list needs `name_from`."""
    each: _SpecPath | None = None
    name_from: str = ""
    order: tuple[str, ...] = ()
    """The keys of a map that come first."""
    when: str = ""
    count: str = ""
    completed: str = ""
    """How many of its pods are done for good, and need no quota."""
    default_template: str = ""
    extra_containers: str = ""
    """Containers that the operator adds to each pod."""

    def __post_init__(self) -> None:
        self._check(self.name_from, self.when, self.count, self.completed)
        self._check(self.default_template, self.extra_containers)
        if not self.each and not self.template.startswith("spec."):
            raise ValueError("without `each`, `template` must begin with `spec.`")
        if self.each and self.name:
            raise ValueError("with `each`, use `nameFrom` in place of `name`")


class Refusal(_Part, frozen=True):
    when: str
    message: str

    def __post_init__(self) -> None:
        self._check(self.when)


class Declaration(_Part, frozen=True):
    api_version: _ApiVersion
    kind: Annotated[str, Meta(pattern=r"^[A-Z][A-Za-z0-9]{0,62}\Z")]
    pod_sets: tuple[PodSetDeclaration, ...] = ()
    resource: Annotated[str, Meta(pattern=r"^[a-z0-9-]{0,63}\Z")] = ""
    suspend: _SpecPath | None = None
    """Only our own parents of gated pods, such as Deployment, have none."""
    ready: str = ""
    stopped: str = ""
    succeeded: str = ""
    failed: str = ""
    message: str = ""
    priority_class_name: str = ""
    pod_index_label: str = ""
    unless: str = ""
    """True of a job that is not to be queued, because it runs on what another has paid for."""
    refuse: tuple[Refusal, ...] = ()

    def __post_init__(self) -> None:
        self._check(self.ready, self.stopped, self.succeeded, self.failed, self.message)
        self._check(self.priority_class_name, self.unless)

    @property
    def served_as(self) -> Kind:
        plural = re.sub("(?<=[^aeiou])y$", "ie", re.sub("(s|x|ch|sh)$", r"\1e", self.kind.lower()))
        return Kind(self.api_version, self.kind, self.resource or f"{plural}s")
