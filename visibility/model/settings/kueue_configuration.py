"""Turns a Configuration of Kueue, in either version, into a document of our settings."""

import difflib
from collections.abc import Iterator
from typing import Any

from visibility.model.document import Document
from visibility.model.frameworks.shipped import FRAMEWORKS

_V1BETA1, _V1BETA2 = "config.kueue.x-k8s.io/v1beta1", "config.kueue.x-k8s.io/v1beta2"
KIND = "Configuration"
MOST_LISTED = 4000

# Nothing inside these is read, so nothing inside them is checked.
UNIMPLEMENTED = (
    "clientConnection",
    "controller",
    "health",
    "internalCertManagement",
    "leaderElection",
    "metrics",
    "multiKueue",
    "namespace",
    "pprofBindAddress",
    "resources.deviceClassMappings",
    "tls",
    "visibilityServer",
    "webhook",
)
# The keys of `metrics` that are read, and their types.
_METRICS = {"enableClusterQueueResources": bool, "localQueueMetrics": dict}
# For each feature gate that is honoured: the value that turns a setting off, and that setting.
_GATES = {
    "AdmissionFairSharing": (False, "admissionFairSharing"),
    "DisableWaitForPodsReady": (True, "waitForPodsReady"),
    "ObjectRetentionPolicies": (False, "objectRetentionPolicies"),
    "QuotaCheckStrategy": (False, "resources.quotaCheckStrategy"),
}
# Kueue no longer reads queueVisibility, and so accepts any number there.
_UNCHECKED_IN_V1BETA1 = {
    "queueVisibility.clusterQueues.maxCount": range(MOST_LISTED + 1),
    "queueVisibility.updateIntervalSeconds": range(1, 2**31),
}


def lookup(document: Document, path: str) -> Any:
    """The value at a dotted path, or None."""
    value: Any = document
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def remove(document: Document, path: str) -> bool:
    """Removes the key at a dotted path, and returns whether it was there."""
    parent, _, key = path.rpartition(".")
    section = lookup(document, parent) if parent else document
    if found := isinstance(section, dict) and key in section:
        del section[key]
    return found


def _unimplemented(document: Document) -> Iterator[str]:
    for path in UNIMPLEMENTED:
        read = [k for k, t in _METRICS.items() if isinstance(lookup(document, f"metrics.{k}"), t)]
        if path == "metrics" and read:
            yield from [f"{path}.{key}" for key in document[path] if key not in read]
        else:
            yield path


def _unread_integrations(document: Document) -> Iterator[str]:
    """Leaves `custom` and the known frameworks. The rest is Kueue's, and so is never an error."""
    section = document.pop("integrations", None)
    if not isinstance(section, dict):
        yield from ["integrations"] if section else []
        return
    yield from (f"integrations.{key}" for key in section if key not in ("frameworks", "custom"))
    document["integrations"] = kept = {"custom": section.get("custom")}
    given = section.get("frameworks")
    if not isinstance(given, list):
        yield from ["integrations.frameworks (it is not a list)"] if given else []
        return
    for name in (str(name)[:80] for name in given if name not in FRAMEWORKS):
        near = difflib.get_close_matches(name.lower(), FRAMEWORKS, n=1, cutoff=0.9)
        near += [each for each in FRAMEWORKS if each.endswith(f"/{name.lower()}")]
        hint = f"did you mean {near[0]}?" if near else "no such kind is shipped"
        yield f"integrations.frameworks[{name}] ({hint})"
    # With no name left, a slip of the pen would let go of every Job.
    kept["frameworks"] = [name for name in given if name in FRAMEWORKS] or None


class KueueConfiguration:
    """Takes from a document what only Kueue knows, and applies it to the rest later."""

    def __init__(self, document: Document) -> None:
        version, kind = document.pop("apiVersion", None), document.pop("kind", None)
        gates = document.pop("featureGates", None) or {}
        self._v1beta1 = version == _V1BETA1
        self._gates = gates if isinstance(gates, dict) else {}
        self.unread = [path for path in _unimplemented(document) if remove(document, path)]
        """The keys that were taken out and decide nothing."""
        self.unread += [
            f"featureGates.{gate}"
            for gate, value in self._gates.items()
            if gate not in _GATES or not isinstance(value, bool)
        ]
        self._take_fair_sharing_switch(document)
        self.unread += _unread_integrations(document)
        if gates and not self._gates:
            self.unread.append("featureGates")
        if version not in (None, _V1BETA1, _V1BETA2):
            self.unread.append("apiVersion (unknown, so the file is read as v1beta2)")
        if kind not in (None, KIND):
            self.unread.append(f"kind (it is not {KIND})")

    def _take_fair_sharing_switch(self, document: Document) -> None:
        """In v1beta1 the section needs `enable`. Since then, its presence turns it on."""
        section = document.get("fairSharing")
        if not isinstance(section, dict) or not isinstance(section.get("enable", True), bool):
            return
        if not section.pop("enable", not self._v1beta1):
            self.unread += [
                f"fairSharing.{key} (fairSharing.enable is not true)" for key in section
            ]
            del document["fairSharing"]

    def remove_disabled(self, document: Document) -> list[str]:
        """Removes the settings that are turned off, or that Kueue ignores, and returns them."""
        voided = []
        for gate, (off, path) in _GATES.items():
            if self._gates.get(gate) is off:
                if remove(document, path):
                    voided.append(f"{path} (the feature gate {gate} turns it off)")
                if path == "waitForPodsReady":
                    document[path] = {"enable": False}
        if self._v1beta1:
            for path, valid in _UNCHECKED_IN_V1BETA1.items():
                if isinstance(value := lookup(document, path), int) and value not in valid:
                    remove(document, path)
                    voided.append(f"{path} (out of range, so the default applies)")
        if isinstance(section := document.setdefault("waitForPodsReady", {}), dict):
            voided += self._disable_wait_for_pods_ready(section)
        return voided

    def with_defaults(self, document: Document) -> Document:
        """A copy with the defaults of its version, where they differ from ours."""
        section = document["waitForPodsReady"]
        if self._v1beta1 and isinstance(section, dict) and section["enable"]:
            defaults = {"timeout": "5m", "blockAdmission": True}
            return document | {"waitForPodsReady": defaults | section}
        return document

    def _disable_wait_for_pods_ready(self, section: Document) -> Iterator[str]:
        if section.setdefault("enable", not self._v1beta1) is False:
            for key in sorted(section.keys() - {"enable"}):
                del section[key]
                yield f"waitForPodsReady.{key} (waitForPodsReady.enable is not true)"
