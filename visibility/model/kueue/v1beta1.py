"""Reads the objects of a Kueue that serves only v1beta1, by renaming their fields in place."""

from collections.abc import Callable
from typing import TypeVar

from visibility.model import kinds
from visibility.model.document import Document

R = TypeVar("R")


def upgrade_cluster_queue(document: Document) -> Document:
    spec = document.get("spec") or {}
    if "cohort" in spec:
        spec["cohortName"] = spec.pop("cohort")
    if names := spec.pop("admissionChecks", None):
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in names]}
    return document


def upgrade_cohort(document: Document) -> Document:
    """Renames `parent`, the spelling of v1alpha1, where such a Kueue may still keep its Cohorts."""
    spec = document.get("spec") or {}
    if "parent" in spec:
        spec["parentName"] = spec.pop("parent")
    return document


def upgrade_workload(document: Document) -> Document:
    spec, status = document.get("spec") or {}, document.get("status") or {}
    if name := spec.pop("priorityClassName", None):
        own = spec.pop("priorityClassSource", "") == "kueue.x-k8s.io/workloadpriorityclass"
        kind = "WorkloadPriorityClass" if own else "PriorityClass"
        spec["priorityClassRef"] = {"kind": kind, "name": name}
    if seconds := status.pop("accumulatedPastExexcutionTimeSeconds", None):
        status["accumulatedPastExecutionTimeSeconds"] = seconds
    return document


_UPGRADES = {
    kinds.CLUSTER_QUEUE: upgrade_cluster_queue,
    kinds.COHORT: upgrade_cohort,
    kinds.WORKLOAD: upgrade_workload,
}


def reading_either(kind: kinds.Kind, parse: Callable[[Document], R]) -> Callable[[Document], R]:
    """A parser of the present version that takes the earlier ones too."""
    if (upgrade := _UPGRADES.get(kind)) is None:
        return parse
    return lambda d: parse(d if d.get("apiVersion") == kind.api_version else upgrade(d))
