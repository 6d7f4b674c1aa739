"""ConcurrencyLimits and ClusterConcurrencyLimits."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from visibility.model.document import Document
from visibility.model.meta import Conditions, Key, Record, parse_conditions, record_fields
from visibility.model.names import UNCOPIED_LABELS
from visibility.model.selectors import Selector, matches, parse_selector
from visibility.model.times import parse_time

ENFORCED = "Enforced"


class ConcurrencySlot(NamedTuple):
    """What a running Job takes one of: a limit, and its value of the limit's `perLabel`."""

    limit: Key
    value: str = ""


class LimitRule(NamedTuple):
    """The part of a limit that says which Jobs share which slots."""

    limit: Key
    selector: Selector
    per_label: str

    def slot(self, labels: Mapping[str, str]) -> ConcurrencySlot | None:
        if not matches(self.selector, labels):
            return None
        # Jobs without the label share one allowance, so leaving it off is no way round.
        return ConcurrencySlot(self.limit, labels.get(self.per_label, ""))


class Limit(Record, frozen=True, kw_only=True):
    created: int = 0
    selector: Selector = ()
    namespaces: Selector = ()
    max_running: int = 0
    per_label: str = ""
    first_enforced: int = 0
    conditions: Conditions = ()
    status: Document = {}

    @property
    def rule(self) -> LimitRule:
        return LimitRule(self.key, self.selector, self.per_label)

    @property
    def coverage(self) -> Hashable:
        """What the webhook must cover."""
        return self.uid, self.selector, self.namespaces


def limit_kind(limit: Key) -> str:
    return "ConcurrencyLimit" if limit[0] else "ClusterConcurrencyLimit"


def parse_limit(document: Document) -> Limit:
    spec, status = document.get("spec") or {}, document.get("status") or {}
    fields: Document = record_fields(document) | {
        "created": parse_time(document["metadata"].get("creationTimestamp")),
        "max_running": spec.get("maxRunning", 0),
        "per_label": spec.get("perLabel", ""),
        "first_enforced": parse_time(status.get("firstEnforcedTime")),
        "conditions": parse_conditions(status),
        "status": status,
    }
    for field, name in (("selector", "selector"), ("namespaces", "namespaceSelector")):
        try:
            fields[field] = parse_selector(spec.get(name) or {})
        except ValueError as error:
            fields["problem"] = f"spec.{name}: {error}"
    keys = [fields["per_label"], *(r.key for r in fields.get("selector", ()))]
    if hidden := [key for key in keys if key.startswith(UNCOPIED_LABELS)]:
        fields["problem"] = f"spec: a Job's Workload does not carry the label {hidden[0]}"
    return Limit(**fields)
