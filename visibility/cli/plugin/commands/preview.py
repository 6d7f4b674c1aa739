"""`kubectl queue preview`."""

import json
import re
from collections.abc import Iterable

from visibility.cli.plugin.arguments import files, manifests
from visibility.cli.plugin.arguments.manifests import Submission
from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import Client, path
from visibility.cli.plugin.kube.errors import ApiError, DeniedError
from visibility.cli.plugin.printing import position
from visibility.cli.plugin.printing.explanation import explain
from visibility.cli.plugin.printing.output import as_list, dump
from visibility.cli.plugin.printing.placement import on_the_nodes, placement_problem
from visibility.cli.plugin.printing.position import cluster_queue, on_flavors
from visibility.cli.plugin.printing.terminal import Line, Style, Styled, note, show
from visibility.cli.plugin.printing.words import amounts, counted, joined, sentence
from visibility.cli.plugin.reading.routes import API_VERSION, BATCH, OURS, needing
from visibility.cli.reporting import UsageError
from visibility.errors import VisibilityError
from visibility.model.document import Document

_RESOURCE = "queuepreviews"
_REWORDINGS = {
    r'^\S+ ".*?" is invalid: (spec\.job\.)?': "",
    r"^Job in version .*? as a Job: (strict decoding error: )?": "",
    r"json: cannot unmarshal (\w+).*? field \w+\.(\S+) of type (\S+)": r"\2: needs \3, not \1",
}


def run(options: Options) -> int:
    if not options.filename:
        raise UsageError("give the Job's file with -f FILE, or -f - for standard input")
    submissions = _submissions(options.filename)
    client = Client(options.connection)
    previews = [_preview(client, submission, options) for submission in submissions]
    if options.structured:
        dump(previews[0] if len(previews) == 1 else as_list(previews), options.output)
        return 0
    for index, (submission, preview) in enumerate(zip(submissions, previews, strict=True)):
        lines = _describe(submission, preview["status"], wide=options.wide)
        show([[], *lines] if index else lines)
    if len(previews) > 1:
        note("Each is previewed alone; submitted together, they would compete.")
    return 0


def _submissions(names: Iterable[str]) -> list[Submission]:
    found, sources, others = [], [], set()
    for source, documents in files.read_all(names):
        sources.append(source)
        for document in manifests.objects_in(source, documents):
            if manifests.is_job(document):
                found.append(manifests.submission(source, document))
            elif document["kind"] == "Job":
                others.add(f"{document['apiVersion']} Job")
            else:
                others.add(document["kind"])
    if not found:
        only = f", only {joined(sorted(others))}" if others else ""
        raise VisibilityError(f"{', '.join(sources or names)}: no batch/v1 Job or CronJob{only}")
    if others:
        note(f"Left out, not being batch/v1 Jobs: {joined(sorted(others))}.")
    return found


def _preview(client: Client, submission: Submission, options: Options) -> Document:
    job = submission.job
    namespace = job["metadata"]["namespace"] = job["metadata"].get("namespace") or client.namespace
    if not isinstance(namespace, str):
        raise submission.failure("metadata.namespace must be text; put it in quotes")
    if (asked := options.connection.get("namespace")) and asked != namespace:
        raise submission.failure(f"it is in namespace {namespace}, but --namespace is {asked}")
    question = {"apiVersion": API_VERSION, "kind": "QueuePreview", "spec": {"job": job}}
    try:
        with needing(client, _RESOURCE):
            preview = client.post(path(OURS, namespace, _RESOURCE), _encoded(question))
    except ApiError as error:
        if error.code in (400, 413, 422):
            raise submission.failure(_in_the_files_terms(error)) from None
        raise
    if options.validate not in ("ignore", "false"):
        _validate(client, submission, strict=options.validate != "warn")
    for warning in (*submission.warnings, *preview["status"].get("warnings", ())):
        note(f"warning: {submission.failure(warning)}")
    preview["metadata"] = {"name": submission.name, "namespace": namespace}
    return preview


def _validate(client: Client, submission: Submission, *, strict: bool) -> None:
    """Dry-runs the Job. Only kube-apiserver knows a mistyped field, which hides a request."""
    route = path(BATCH, submission.job["metadata"]["namespace"], "jobs")
    try:
        client.post(f"{route}?dryRun=All&fieldValidation=Strict", _encoded(submission.job))
    except DeniedError:
        submission.warnings.append("its fields were not checked, since you may not create Jobs")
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
        details = [*_terms(status), *on_the_nodes(status, wide=wide), *position.doubts([status])]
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
    victims = status.get("victims")
    if but := placement_problem(status):
        admitted = Styled("would be admitted" if where else "would not wait", Style.WAITING)
        after = f" after preempting {counted(victims, 'workload')}" if victims else ""
        return [" ", admitted, where, on_flavors(status), f"{after}, but {but}."]
    if victims:
        after = f", after preempting {counted(victims, 'workload')}."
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
