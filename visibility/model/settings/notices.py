"""Finds the settings that are valid and yet cannot do what they seem to say."""

from collections.abc import Iterator

from visibility.model.document import Document
from visibility.model.frameworks.shipped import PARENTS
from visibility.model.names import POD_FRAMEWORK, Mode
from visibility.model.settings.kueue_configuration import lookup
from visibility.model.times import parse_duration

_EVERY_JOB = "manageJobsWithoutQueueName"
_STRATEGY = "waitForPodsReady.requeuingStrategy"
_BASE, _MAX, _LIMIT = (
    f"{_STRATEGY}.backoff{name}" for name in ("BaseSeconds", "MaxSeconds", "LimitCount")
)
_ADMIT_ONLY = (
    "metrics.enableClusterQueueResources",
    "metrics.localQueueMetrics",
    "objectRetentionPolicies",
    "queueVisibility",
    "waitForPodsReady.recoveryTimeout",
    "waitForPodsReady.timeout",
    _BASE,
    _LIMIT,
    _MAX,
)
# While the first is 0, the others are never used.
_VOIDED_BY_ZERO = {
    "queueVisibility.clusterQueues.maxCount": ("queueVisibility.updateIntervalSeconds",),
    _LIMIT: (_BASE, _MAX),
    _BASE: (_MAX,),
    _MAX: (_BASE,),
}


def without_effect(written: Document, mode: Mode) -> Iterator[str]:
    """Names each such setting of a valid document, with the reason in brackets."""
    found: dict[str, str] = {}
    for path, reason in (*_unused(written, mode), *_durations(written), *_resources(written)):
        if lookup(written, path.partition("[")[0]) is not None:
            found.setdefault(path, reason)
    return (f"{path} ({reason})" for path, reason in found.items())


def _unused(written: Document, mode: Mode) -> Iterator[tuple[str, str]]:
    if mode is Mode.OBSERVE:
        yield from ((path, "observe mode does not use it") for path in _ADMIT_ONLY)
    else:
        yield "submitter", "in admit mode the webhook records who submits"
    gated = {POD_FRAMEWORK, *PARENTS}.intersection(lookup(written, "integrations.frameworks") or ())
    everywhere = lookup(written, "managedJobsNamespaceSelector") is None
    if gated and everywhere and mode is Mode.ADMIT and written.get(_EVERY_JOB):
        yield _EVERY_JOB, f"for {', '.join(sorted(gated))}, it needs managedJobsNamespaceSelector"
    for switch, paths in _VOIDED_BY_ZERO.items():
        if lookup(written, switch) == 0:
            yield from ((path, f"{switch.rpartition('.')[2]} is 0") for path in paths)
    if (lookup(written, _BASE) or 0) > (lookup(written, _MAX) or 3600):
        yield _BASE, "it is more than backoffMaxSeconds"


def _durations(written: Document) -> Iterator[tuple[str, str]]:
    sampling = "admissionFairSharing.usageSamplingInterval"
    for path in ("waitForPodsReady.timeout", sampling):
        if (text := lookup(written, path)) is not None:
            if (seconds := parse_duration(str(text))) == 0:
                yield path, "0 stands for the default"
            elif seconds < 1 and path == sampling:
                yield path, "usage is sampled at most once a second"


def _resources(written: Document) -> Iterator[tuple[str, str]]:
    prefixes = tuple(lookup(written, "resources.excludeResourcePrefixes") or ())
    for index, prefix in enumerate(prefixes):
        wider = tuple(other for other in prefixes if other != prefix)
        if prefix in prefixes[:index] or prefix.startswith(wider):
            yield f"resources.excludeResourcePrefixes[{prefix}]", "another prefix covers it"

    inputs, replaced, produced = set[str](), set[str](), set[str]()
    for index, rule in enumerate(lookup(written, "resources.transformations") or ()):
        path, source = f"resources.transformations[{index}]", rule.get("input", "")
        replaces = rule.get("strategy") == "Replace"
        if not source:
            yield path, "it has no input"
        elif source.startswith(prefixes):
            yield path, f"its input {source} is excluded"
        elif not (rule.get("outputs") or replaces):
            yield path, "it retains its input and has no outputs"
        else:
            if source in inputs:
                yield f"{path}.input", f"{source} is repeated: this overrides nothing, both apply"
            if rule.get("multiplyBy") and not rule.get("outputs"):
                yield f"{path}.multiplyBy", "there are no outputs"
            inputs.add(source)
            produced.update(rule.get("outputs", ()))
            replaced.update([source] if replaces else ())

    for resource in lookup(written, "admissionFairSharing.resourceWeights") or ():
        uncharged = resource.startswith(prefixes) or resource in replaced
        if uncharged and resource not in produced and resource != "pods":
            yield f"admissionFairSharing.resourceWeights[{resource}]", "it is never charged"
