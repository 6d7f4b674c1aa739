"""`kubectl queue hold`, and the part of `release` that is the same."""

import time
from collections.abc import Iterator

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import Client, path
from visibility.cli.plugin.kube.errors import ApiError, DeniedError, ignoring
from visibility.cli.plugin.printing.terminal import note, show
from visibility.cli.plugin.reading import objects
from visibility.cli.plugin.reading.routes import OURS, kueue_api
from visibility.cli.plugin.reading.subjects import Subjects
from visibility.cli.plugin.reading.targets import (
    PARENTS,
    WORKLOAD,
    key_of,
    name_of,
    target_for,
)
from visibility.cli.plugin.reading.unqueued import NOT_QUEUED, has_ended
from visibility.errors import VisibilityError
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.selectors import is_label_value
from visibility.model.times import format_micros

_PATIENCE = 5.0
_TRIES = 5
# Tells a hold beside Kueue from a deactivation that somebody else meant.
_BY_HOLD = f"{names.GROUP}/deactivated-by-hold"


def run(options: Options) -> int:
    return set_hold(options, True)


def set_hold(options: Options, held: bool) -> int:
    subjects = Subjects(options)
    if options.selects:
        subjects.add_latecomers()
    if not subjects.items:
        subjects.require_existing()
        raise VisibilityError(f"nothing that matches is in a queue in {subjects.scope.place}")
    client = subjects.client
    note(client.notice)
    served = client.get(OURS)["resources"]
    admits = any(each["name"].startswith("concurrencylimits/") for each in served)
    code, changed = 0, []
    for item in subjects.items:
        try:
            if has_ended(item) or item["phase"] == NOT_QUEUED:
                raise VisibilityError("it has ended" if has_ended(item) else "it is in no queue")
            if (_annotate if admits else _deactivate)(client, item, held):
                changed.append(item)
            elif not options.selects:
                show([[f"{name_of(item)} is {'held already' if held else 'not held'}."]])
        except DeniedError:
            _report(changed, held)
            raise
        except VisibilityError as error:
            note(f"error: {name_of(item)}: {error}")
            code = 1
    _report(_once_seen(options, changed, held), held)
    if options.selects and not (changed or code):
        show([[f"{'All' if held else 'None'} of the {len(subjects.items):,} that match are held."]])
    if changed and not (held or admits):
        note("Kueue gives a Workload its old place back.")
    return code


def _report(items: list[Document], held: bool) -> None:
    for item in items:
        if held and item["phase"] == "Admitted":
            show([[f"{name_of(item)} runs on, and will be held if it is evicted."]])
        else:
            show([[f"{name_of(item)} is {'held' if held else 'released'}."]])


def _once_seen(options: Options, changed: list[Document], held: bool) -> list[Document]:
    """Their states once the queue knows, since one may have started a moment before its hold."""
    deadline, current = time.monotonic() + _PATIENCE, changed
    while changed and time.monotonic() < deadline:
        latest = {(key_of(i)[0], name_of(i)): i for i in Subjects(options).items}
        current = [latest.get((key_of(item)[0], name_of(item)), item) for item in changed]
        if all(item["phase"] == "Admitted" or _is_held(item) == held for item in current):
            return current
        time.sleep(0.2)
    if changed:
        note("warning: the queue has not taken notice yet")
    return current


def _is_held(item: Document) -> bool:
    return any(b["reason"] in ("Held", "Deactivated") for b in item.get("blockers", ()))


def _annotate(client: Client, item: Document, held: bool) -> bool:
    """Returns whether anything changed."""
    changed = False
    for route, document in _carriers(client, item):
        if (_annotations(document).get(names.HOLD_ANNOTATION) == "true") != held:
            annotations = {names.HOLD_ANNOTATION: "true" if held else None}
            if document["kind"] == kinds.WORKLOAD.name and not held and item["phase"] != "Admitted":
                annotations[names.RELEASED_AT_ANNOTATION] = format_micros(time.time_ns() // 1000)
            # With the UID, it cannot land on a later object of the same name.
            metadata = {"uid": document["metadata"]["uid"], "annotations": annotations}
            client.patch(route, {"metadata": metadata}, {})
            changed = True
    return changed


def _carriers(client: Client, item: Document) -> Iterator[tuple[str, Document]]:
    """What the hold is written on: the job, or the pods of its group, or else the Workload."""
    (namespace, name), target = key_of(item), target_for(item)
    if target.kind not in (WORKLOAD, *PARENTS):
        job = objects.find(client, namespace, target)
        is_ours = job and names.SUBMITTED_AT_ANNOTATION in _annotations(job)
        if job and is_ours and (kind := objects.kind_of(client, job)):
            yield kind.path(namespace, target.name), job
            return
    pods: list[Document] = []
    with ignoring(403):
        if is_label_value(name):
            query = {"labelSelector": f"{names.POD_GROUP_LABEL}={name}"}
            pods, _ = client.collect(kinds.POD.path(namespace), query)
    for pod in pods:
        yield kinds.POD.path(*key_of(pod)), pod | {"kind": kinds.POD.name}
    if not pods:
        route = kinds.WORKLOAD.path(namespace, name)
        workload = client.get(route)
        if names.JOB_UID_LABEL in workload["metadata"].get("labels", ()) and _is_ours(workload):
            raise VisibilityError("its hold goes on its job, which cannot be found or read")
        yield route, workload


def _is_ours(workload: Document) -> bool:
    kinds_ = {owner["kind"] for owner in workload["metadata"].get("ownerReferences", ())}
    return names.FRAMEWORK_ANNOTATION in _annotations(workload) or kinds.JOB.name in kinds_


def _deactivate(client: Client, item: Document, held: bool) -> bool:
    """Kueue has no hold but this, which would stop a Workload that has just got its quota."""
    namespace, name = key_of(item)
    route = path(kueue_api(client, names.KUEUE_GROUP) or "", namespace, "workloads", name)
    for _ in range(_TRIES):
        workload = client.get(route)
        is_inactive = workload["spec"].get("active") is False
        if is_inactive if held else not (is_inactive and _BY_HOLD in _annotations(workload)):
            return False
        if held and (workload.get("status") or {}).get("admission"):
            raise VisibilityError("it has its quota, and beside Kueue a hold would stop it")
        metadata = {
            "resourceVersion": workload["metadata"]["resourceVersion"],
            "annotations": {_BY_HOLD: "true" if held else None},
        }
        with ignoring(409):
            client.patch(route, {"metadata": metadata, "spec": {"active": not held}}, {})
            return True
    raise ApiError(409, "it keeps changing; try again")


def _annotations(document: Document) -> dict[str, str]:
    return document["metadata"].get("annotations") or {}
