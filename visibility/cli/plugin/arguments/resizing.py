"""What `resize` was asked for, and the patch that does it to a Job or a bare Workload."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.printing.words import joined, sentence
from visibility.cli.reporting import UsageError
from visibility.errors import VisibilityError
from visibility.model.core.resizing import parse_request, requested, resized
from visibility.model.document import Document
from visibility.model.names import EQUAL_COMPLETIONS_ANNOTATION, SUBMITTED_AT_ANNOTATION
from visibility.model.times import format_micros

_MAX_INT32 = 2**31 - 1


class ResizeRequest(NamedTuple):
    requests: Mapping[str, int] = {}
    pods: int | None = None
    container: str | int = ""
    """A name or an index; empty for the only one."""
    pod_set: str = ""


class ResizePatch(NamedTuple):
    patch: Document
    changes: list[str]
    """In words; empty if it has that size already."""


def size_of(options: Options) -> ResizeRequest:
    requests: dict[str, int] = {}
    for entry in (entry for given in options.requests for entry in given.split(",")):
        try:
            resource, amount = parse_request(entry)
        except ValueError as error:
            raise UsageError(f"--requests: {error}") from None
        if resource in requests:
            raise UsageError(f"--requests: {resource} is given twice")
        requests[resource] = amount
    pods = None
    if (text := options.parallelism) is not None:
        pods = int(text) if text.isdecimal() and len(text) <= 10 else 0
        if not 1 <= pods <= _MAX_INT32:
            raise UsageError(f"--parallelism: {text[:80]!r} is not a positive 32-bit integer")
    if options.to_fit and (requests or pods or options.container or options.pod_set):
        raise UsageError("--to-fit chooses the change itself, so it takes no other size flag")
    if not (options.to_fit or requests or pods):
        raise UsageError("give --requests, --parallelism or --to-fit")
    if options.container and not requests:
        raise UsageError("--container needs --requests")
    return ResizeRequest(requests, pods, options.container, options.pod_set)


def size_to_fit(position: Document) -> ResizeRequest:
    """The first of the server's suggestions that is a size. It has checked each of them."""
    for suggestion in position.get("suggestions", ()):
        if suggestion["type"] == "FewerPods":
            return ResizeRequest(pods=suggestion["count"], pod_set=suggestion["podSet"])
        if suggestion["type"] == "SmallerRequests":
            requests = dict(parse_request(f"{r}={q}") for r, q in suggestion["requests"].items())
            return ResizeRequest(requests, None, suggestion["containerIndex"], suggestion["podSet"])
    why = f". {sentence(position['message'])}" if position.get("message") else ""
    raise VisibilityError(f"no smaller size would start it now, so nothing was changed{why}")


def job_patch(job: Document, size: ResizeRequest) -> ResizePatch:
    """The patch that resizes a Job. The webhook decides whether it keeps its place."""
    spec = job["spec"]
    _only([{"name": "main"}], size.pod_set, "pod set")
    containers, changes, _ = _containers(spec["template"]["spec"], size)
    patch: Document = {"template": {"spec": {"containers": containers}}} if changes else {}
    if size.pods not in (None, before := spec.get("parallelism", 1)):
        patch["parallelism"] = size.pods
        changes.append(f"parallelism {before} -> {size.pods}")
        if (job["metadata"].get("annotations") or {}).get(EQUAL_COMPLETIONS_ANNOTATION) == "true":
            patch["completions"] = size.pods
            changes.append(f"completions {spec.get('completions')} -> {size.pods}")
    return ResizePatch({"spec": patch}, changes)


def workload_patch(workload: Document, size: ResizeRequest) -> ResizePatch:
    """The patch that resizes a bare Workload. No webhook sees it, so growth is stamped here."""
    pod_sets = list(workload["spec"]["podSets"])
    index = _only(pod_sets, size.pod_set, "pod set")
    pod_set = pod_sets[index] = dict(pod_sets[index])
    pod_spec = pod_set["template"].get("spec") or {}
    containers, changes, grows = _containers(pod_spec, size)
    if changes:
        pod_set["template"] = pod_set["template"] | {"spec": pod_spec | {"containers": containers}}
    if size.pods is not None and size.pods != (before := pod_set.get("count", 1)):
        pod_set["count"] = size.pods
        changes.append(f"count {before} -> {size.pods}")
        grows |= size.pods > before
    patch: Document = {"spec": {"podSets": pod_sets}}
    if grows:
        stamp = format_micros(time.time_ns() // 1000)
        patch["metadata"] = {"annotations": {SUBMITTED_AT_ANNOTATION: stamp}}
    return ResizePatch(patch, changes)


def _containers(pod_spec: Document, size: ResizeRequest) -> tuple[list[Document], list[str], bool]:
    """The new list, what changes in it, and whether any request grows."""
    if not size.requests:
        return [], [], False
    try:
        containers = list(pod_spec.get("containers") or ())
        index = size.container
        if isinstance(index, str):
            index = _only(containers, index, "container")
        old = containers[index]
        before = requested(old)
        amounts = {r: amount for r, amount in size.requests.items() if before.get(r) != amount}
        new = containers[index] = resized(old, amounts)
        pod_level = (pod_spec.get("resources") or {}).get("requests") or {}
    # A Workload's template has no schema, so it may hold anything.
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise VisibilityError(f"its pod template cannot be read: {error}") from None
    if fixed := [resource for resource in amounts if resource in pod_level]:
        raise VisibilityError(
            f"it requests {joined(fixed)} for the whole pod, which a container's request "
            "does not change"
        )
    changes = []
    for resource in amounts:
        for side in ("requests", "limits"):
            was, now = (_quantity(container, side, resource) for container in (old, new))
            if was != now:
                changes.append(f"{resource} {side[:-1]} {was} -> {now}")
    return containers, changes, any(n > before.get(r, 0) for r, n in amounts.items())


def _quantity(container: Document, side: str, resource: str) -> str:
    return str(((container.get("resources") or {}).get(side) or {}).get(resource, "none"))


def _only(items: list[Document], name: str, noun: str) -> int:
    names = [str(item.get("name", "")) for item in items]
    if name and name in names:
        return names.index(name)
    if not name and len(names) == 1:
        return 0
    if not names:
        raise VisibilityError(f"it has no {noun}")
    if name:
        raise VisibilityError(f"it has no {noun} {name!r}, only {joined(names)}")
    flag = noun.replace(" ", "-")
    raise VisibilityError(f"it has the {noun}s {joined(names)}; choose one with --{flag}")
