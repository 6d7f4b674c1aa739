"""`kubectl queue resize`."""

import sys
import time
from typing import NamedTuple

from visibility.cli.plugin.arguments import resizing
from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.arguments.resizing import ResizeRequest
from visibility.cli.plugin.kube.client import Client, path
from visibility.cli.plugin.kube.errors import ApiError, UnreachableError
from visibility.cli.plugin.printing.position import headline, limit_waited_for, summary
from visibility.cli.plugin.printing.terminal import Style, Styled, show, text_of
from visibility.cli.plugin.reading import targets
from visibility.cli.plugin.reading.positions import Positions
from visibility.cli.plugin.reading.routes import BATCH, kueue_api
from visibility.cli.plugin.reading.targets import JOB, WORKLOAD, Target, name_of, target_for
from visibility.cli.reporting import UsageError
from visibility.errors import VisibilityError
from visibility.model import names
from visibility.model.core.resizing import GATE_IS_OFF, is_immutable, may_be_resized
from visibility.model.document import Document
from visibility.model.times import parse_time

_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.5)


class _Resize(NamedTuple):
    position: Document
    """As it was before."""
    changes: list[str]
    new_stamp: str = ""


class _ChangedError(VisibilityError):
    """The object is not as it was read, so all is decided again."""


def run(options: Options) -> int:
    if not options.operands or len(named := targets.targets_of(options)) != 1:
        raise UsageError("name one Job or Workload, as in 'kubectl queue resize job/NAME --to-fit'")
    size, positions = resizing.size_of(options), Positions(options)
    if not options.dry_run:
        print(positions.client.notice, file=sys.stderr)
    before, changes, new_stamp = _resize(positions, named[0], size, options)
    name = Styled(name_of(before), Style.BOLD)
    if not changes:
        show([[name, " has that size already."], summary(before)])
    elif options.dry_run:
        place = "grow, and so take a new place" if new_stamp else "keep its place"
        show([[name, f" would be resized (dry run): {', '.join(changes)}."]])
        show([[f"It would {place}."]])
    else:
        show([[name, f" is resized: {', '.join(changes)}."]])
        after = _position_after(positions, before)
        # Kueue ignores the stamp, and the server then does too.
        ignored = after and parse_time(after.get("since")) < parse_time(new_stamp)
        kept = not new_stamp or (ignored and "owner" not in before)
        if "positionInClusterQueue" in before or limit_waited_for(before):
            show([["It keeps its place." if kept else "It has grown, and so takes a new place."]])
        show([summary(after)] if after else [])
    return 0


def _resize(positions: Positions, target: Target, size: ResizeRequest, options: Options) -> _Resize:
    for pause in _PAUSES:
        try:
            return _attempt(positions, target, size, options)
        except _ChangedError:
            time.sleep(pause)
    return _attempt(positions, target, size, options)


def _attempt(
    positions: Positions, target: Target, size: ResizeRequest, options: Options
) -> _Resize:
    (position,) = positions.find(target, or_relatives=False)[:1]
    if position["phase"] != "Waiting":
        state = "".join(map(text_of, headline(position)))
        raise VisibilityError(f"{state} Only what is waiting can be resized.")
    client, is_job = positions.client, target_for(position).kind == JOB
    route = _route(client, position)
    stored = client.get(route)
    if names.GROUP_WORKLOAD_ANNOTATION in (stored["metadata"].get("annotations") or {}):
        raise VisibilityError(f"{name_of(position)} stands for a group of Pods; make those anew")
    if not (_job_waits(stored, position) if is_job else _workload_waits(stored)):
        raise _ChangedError(f"{name_of(position)} has started, so it was not resized")
    if options.to_fit:
        size = resizing.size_to_fit(position)
    patch, changes = (resizing.job_patch if is_job else resizing.workload_patch)(stored, size)
    if not changes:
        return _Resize(position, changes)
    # Starting changes the version, so the patch cannot land on something that has started.
    version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
    patch["metadata"] = patch.get("metadata", {}) | version
    try:
        result = client.patch(route, patch, {"dryRun": "All" if options.dry_run else ""})
    except UnreachableError as error:
        raise VisibilityError(f"{error}; it may or may not have been resized") from None
    except ApiError as error:
        if error.code == 409:
            raise _ChangedError(f"{name_of(position)} keeps changing; try again") from None
        if not (is_job and is_immutable(error.code, str(error))):
            raise
        if not may_be_resized(stored):
            raise _ChangedError("Kubernetes has not finished suspending it; try again") from None
        raise VisibilityError(f"{GATE_IS_OFF}. Nothing was changed.") from None
    return _Resize(position, changes, "" if _stamp(result) == _stamp(stored) else _stamp(result))


def _route(client: Client, position: Document) -> str:
    namespace, (kind, name) = position["metadata"]["namespace"], target_for(position)
    if kind == JOB:
        return path(BATCH, namespace, "jobs", name)
    if kind == WORKLOAD and (api := kueue_api(client, names.KUEUE_GROUP)):
        return path(api, namespace, "workloads", name)
    raise VisibilityError(f"only Jobs and bare Workloads can be resized; edit {kind}/{name} itself")


def _job_waits(job: Document, position: Document) -> bool:
    annotations = (job["spec"]["template"].get("metadata") or {}).get("annotations") or {}
    started = annotations.get(names.WORKLOAD_ANNOTATION) == position["metadata"]["name"]
    return bool(job["spec"].get("suspend")) and not started


def _workload_waits(workload: Document) -> bool:
    return not (workload.get("status") or {}).get("admission")


def _stamp(document: Document) -> str:
    annotations = document["metadata"].get("annotations") or {}
    return str(annotations.get(names.SUBMITTED_AT_ANNOTATION, ""))


def _position_after(positions: Positions, before: Document) -> Document | None:
    """Its position at the new size, or None if that is slow to show. The resize stands anyway."""
    latest = None
    for pause in _PAUSES:
        time.sleep(pause)
        try:
            (position,) = positions.find(target_for(before))
        except VisibilityError:
            break
        if any(position.get(key) != before.get(key) for key in ("requests", "phase")):
            latest = position
            if position.get("reason") != "PendingEvaluation":
                break
    return latest
