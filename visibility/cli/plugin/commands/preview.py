"""`kubectl queue preview`."""

import json
import re

from visibility.cli.plugin.arguments import files, manifests
from visibility.cli.plugin.arguments.manifests import Submission
from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import Client, path
from visibility.cli.plugin.kube.connect import connect
from visibility.cli.plugin.kube.errors import ApiError, DeniedError
from visibility.cli.plugin.printing import position
from visibility.cli.plugin.printing.explanation import explain
from visibility.cli.plugin.printing.output import as_list, dump
from visibility.cli.plugin.printing.placement import on_the_nodes, placement_problem
from visibility.cli.plugin.printing.position import cluster_queue, on_flavors
from visibility.cli.plugin.printing.terminal import Line, Style, Styled, note, show
from visibility.cli.plugin.printing.timeline import victims
from visibility.cli.plugin.printing.words import amounts, counted, joined, sentence
from visibility.cli.plugin.reading import objects
from visibility.cli.plugin.reading.routes import API_VERSION, OURS, needing
from visibility.cli.reporting import UsageError
from visibility.errors import VisibilityError
from visibility.model import kinds
from visibility.model.document import Document
from visibility.model.names import QUEUE_LABEL
from visibility.model.vocabulary import NOT_A_JOB, WOULD_NOT_BE_QUEUED

_RESOURCE = "queuepreviews"
_REWORDINGS = {
    r'^\S+ ".*?" is invalid: (spec\.job\.)?': "",
    r"^\w+ in version .*? as a \w+: (strict decoding error: )?": "",
    r"json: cannot unmarshal (\w+).*? field \w+\.(\S+) of type (\S+)": r"\2: needs \3, not \1",
}


class _RefusedError(VisibilityError):
    """One object cannot be previewed as it is written."""


def run(options: Options) -> int:
    if not options.filename:
        raise UsageError("give the Job's file with -f FILE, or -f - for standard input")
    submissions, previews = zip(*_previews(options), strict=True)
    if options.structured:
        dump(previews[0] if len(previews) == 1 else as_list(list(previews)), options.output)
        return 0
    for index, (submission, preview) in enumerate(zip(submissions, previews, strict=True)):
        lines = _describe(submission, preview["status"], wide=options.wide)
        show([[], *lines] if index else lines)
    if len(previews) > 1:
        note("Each is previewed alone; submitted together, they would compete.")
    return 0


def _previews(options: Options) -> list[tuple[Submission, Document]]:
    """Every Job is previewed, and of the other objects those that would be queued."""
    jobs, candidates, sources, left_out = [], [], [], set()
    for source, documents in files.read_all(options.filename):
        sources.append(source)
        for document in manifests.objects_in(source, documents):
            if manifests.is_job(document):
                jobs.append(manifests.submission(source, document))
            elif manifests.may_be_queued(document):
                candidates.append((source, document))
            else:
                left_out.add(_kind_of(document))
    others, shown, unqueued = list(manifests.other_submissions(candidates)), [], []
    if jobs or others:
        client = connect(options)
        shown = [(job, _preview(client, job, options)) for job in jobs]
        for other in others:
            preview = _preview_of_other(client, other, options)
            if preview and _is_queued(preview):
                shown.append((other, preview))
            elif preview and QUEUE_LABEL in (other.objects[0]["metadata"].get("labels") or ()):
                unqueued.append((other, preview))
            else:
                left_out.add(_kind_of(other.objects[0]))
        for submission, preview in (*shown, *unqueued):
            _check(client, submission, preview, options)
    if not (shown or unqueued):
        only = f", only {joined(sorted(left_out))}" if left_out else ""
        where = ", ".join(sources or options.filename)
        raise VisibilityError(f"{where}: no batch/v1 Job or CronJob, nor anything queued{only}")
    if left_out:
        note(f"Left out, not being queued: {joined(sorted(left_out))}.")
    return shown or unqueued


def _kind_of(document: Document) -> str:
    return f"{document['apiVersion']} Job" if document["kind"] == "Job" else str(document["kind"])


def _is_queued(preview: Document) -> bool:
    return not any(
        WOULD_NOT_BE_QUEUED in warning for warning in preview["status"].get("warnings", ())
    )


def _preview_of_other(client: Client, submission: Submission, options: Options) -> Document | None:
    """None if it is of no kind that can be queued."""
    labelled = QUEUE_LABEL in (submission.objects[0]["metadata"].get("labels") or ())
    try:
        return _preview(client, submission, options)
    except _RefusedError as error:
        # A file of Jobs may hold other objects that are incomplete, or meant for another namespace.
        if labelled and NOT_A_JOB not in str(error):
            raise
        return None


def _preview(client: Client, submission: Submission, options: Options) -> Document:
    job = submission.job
    namespace = job["metadata"]["namespace"] = job["metadata"].get("namespace") or client.namespace
    if not isinstance(namespace, str):
        raise _refused(submission, "metadata.namespace must be text; put it in quotes")
    if (asked := options.connection.get("namespace")) and asked != namespace:
        raise _refused(submission, f"it is in namespace {namespace}, but --namespace is {asked}")
    question = {"apiVersion": API_VERSION, "kind": "QueuePreview", "spec": {"job": job}}
    try:
        with needing(client, _RESOURCE):
            preview = client.post(
                path(OURS, namespace, _RESOURCE) + "?showOthers=true", _encoded(question)
            )
    except ApiError as error:
        if error.code in (400, 413, 422) or (
            isinstance(error, DeniedError) and job["kind"] != "Job"
        ):
            raise _refused(submission, _in_the_files_terms(error)) from None
        raise
    preview["metadata"] = {"name": submission.name, "namespace": namespace}
    return preview


def _refused(submission: Submission, cause: str) -> VisibilityError:
    return _RefusedError(str(submission.failure(cause)))


def _check(client: Client, submission: Submission, preview: Document, options: Options) -> None:
    if options.local and not options.validate:
        # To an audit log, and to other people's webhooks, a dry run is a write.
        submission.warnings.append("its fields were not checked; --validate=strict dry-runs it")
    elif options.validate not in ("ignore", "false"):
        for document in submission.objects:
            _validate(client, submission, document, strict=options.validate != "warn")
    for warning in dict.fromkeys((*submission.warnings, *preview["status"].get("warnings", ()))):
        note(f"warning: {submission.failure(warning)}")


def _validate(client: Client, submission: Submission, document: Document, *, strict: bool) -> None:
    """Dry-runs an object. Only kube-apiserver knows a mistyped field, which hides a request."""
    is_job = manifests.is_job(document)
    if (kind := kinds.JOB if is_job else objects.kind_of(client, document)) is None:
        submission.warnings.append(f"the cluster serves no {document['kind']} of that apiVersion")
        return
    route = kind.path(submission.job["metadata"]["namespace"])
    try:
        client.post(f"{route}?dryRun=All&fieldValidation=Strict", _encoded(document))
    except DeniedError:
        unchecked = f"its fields were not checked, since you may not create {kind.name}s"
        submission.warnings.append(unchecked)
    except ApiError as error:
        if error.code not in (400, 403, 404, 409, 413, 422):
            raise
        # A name that is taken is found last, once all else has passed.
        if error.code == 409:
            return
        refusal = f"the cluster would refuse it: {_in_the_files_terms(error)}"
        if strict:
            raise submission.failure(refusal) from None
        submission.warnings.append(refusal)


def _in_the_files_terms(error: ApiError) -> str:
    text = str(error)
    for pattern, replacement in _REWORDINGS.items():
        text = re.sub(pattern, replacement, text)
    return text


def _encoded(document: Document) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def _describe(submission: Submission, status: Document, *, wide: bool) -> list[Line]:
    name = Styled(submission.name, Style.BOLD)
    if status["wouldStart"]:
        details = [
            *_terms(status),
            *victims(status, submission.job["metadata"]["namespace"], "would preempt"),
            *on_the_nodes(status, wide=wide),
            *position.doubts([status]),
        ]
        return [[name, *_start(status)], *details]
    if "positionInClusterQueue" in status:
        namespace = submission.job["metadata"]["namespace"]
        where = [" would be ", *position.place(status, namespace), "."]
    elif limit := position.limit_waited_for(status):
        where = [" would be ", *position.place_under(limit), "."]
    elif status["phase"] == "Reserved":
        where = [f" would get quota in {cluster_queue(status)}, but not start at once."]
    else:
        where = [" would have ", Styled("no place in line", Style.BOLD), "."]
    return [[name, *where, *position.start(status)], *explain(status, wide=wide)]


def _start(status: Document) -> Line:
    where = f" in {cluster_queue(status)}" if status.get("clusterQueueName") else ""
    stopped = status.get("victims")
    if but := placement_problem(status):
        admitted = Styled("would be admitted" if where else "would not wait", Style.WAITING)
        after = f" after preempting {counted(stopped, 'workload')}" if stopped else ""
        return [" ", admitted, where, on_flavors(status), f"{after}, but {but}."]
    if stopped:
        after = f", after preempting {counted(stopped, 'workload')}."
        return [" ", Styled("would start", Style.GOOD), where, on_flavors(status), after]
    return [" ", Styled("would start now", Style.GOOD), where, on_flavors(status), "."]


def _terms(status: Document) -> list[Line]:
    lines: list[Line] = []
    if status.get("message") and not status.get("victims"):
        lines.append([sentence(status["message"])])
    for assignment in status.get("assignments", ()):
        if usage := assignment.get("usage"):
            pods = counted(assignment["count"], "pod")
            lines.append([f"It would take {amounts(usage)} for {pods}."])
    return lines
