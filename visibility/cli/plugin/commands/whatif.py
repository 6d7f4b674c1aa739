"""`kubectl queue whatif`."""

import json
from collections.abc import Iterator

from visibility.cli.plugin.arguments import files, manifests
from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import path
from visibility.cli.plugin.kube.connect import connect
from visibility.cli.plugin.printing.output import Table, dump
from visibility.cli.plugin.printing.position import doubts
from visibility.cli.plugin.printing.terminal import Line, Style, Styled, note, show
from visibility.cli.plugin.printing.words import counted, duration, joined, pairs
from visibility.cli.plugin.reading.routes import API_VERSION, OURS, needing
from visibility.cli.reporting import UsageError
from visibility.errors import VisibilityError
from visibility.model.document import Document
from visibility.model.kueue.manifests import KINDS, is_queue_object, read_queue_object

_RESOURCE = "queuewhatifs"
_SHOWN = 20


def run(options: Options) -> int:
    if not options.filename:
        raise UsageError("give the queues' file with -f FILE, or -f - for standard input")
    objects = _objects(options)
    client = connect(options)
    for document in objects:
        metadata = document["metadata"]
        if document["kind"] == "LocalQueue":
            metadata["namespace"] = metadata.get("namespace") or client.namespace
    question = {"apiVersion": API_VERSION, "kind": "QueueWhatIf", "spec": {"objects": objects}}
    try:
        body = manifests.bounded_json(question).encode()
    except ValueError as error:
        raise VisibilityError(f"{', '.join(options.filename)}: {error}") from None
    with needing(client, _RESOURCE):
        answer = client.post(path(OURS, "", _RESOURCE), body)
    for warning in answer["status"].get("warnings", ()):
        note(f"warning: {warning}")
    if options.structured:
        dump(answer, options.output)
    else:
        show(_describe(answer["status"], wide=options.wide))
    return 0


def _objects(options: Options) -> list[Document]:
    """They are checked here too, so that an error can name its file."""
    found, left_out = [], set()
    for source, documents in files.read_all(options.filename):
        for document in manifests.objects_in(source, documents):
            if not is_queue_object(document):
                left_out.add(document["kind"])
                continue
            try:
                given = json.loads(manifests.bounded_json(document))
                read_queue_object(given, "default")
            except (ValueError, TypeError) as error:
                raise VisibilityError(f"{source}: {error}") from None
            # The output of `kubectl get` has much that does not matter.
            given.pop("status", None)
            given["metadata"].pop("managedFields", None)
            found.append(given)
    if not found:
        only = f", only {joined(sorted(left_out))}" if left_out else ""
        kinds = f"{', '.join(KINDS[:-1])} or {KINDS[-1]}"
        raise VisibilityError(f"{', '.join(options.filename)}: no {kinds}{only}")
    if left_out:
        note(f"Left out, and taken to stay as they are: {joined(sorted(left_out))}.")
    return found


def _describe(status: Document, *, wide: bool) -> Iterator[Line]:
    queues = status["clusterQueues"]
    sections = (
        ("would start", Style.GOOD, status["wouldStart"], sum(q["starts"] for q in queues)),
        (
            "would be preempted",
            Style.BAD,
            status["wouldBePreempted"],
            sum(q["preemptions"] for q in queues),
        ),
    )
    for what, style, listed, total in sections:
        if not total:
            yield [f"Nothing {what}."]
            continue
        shown = listed if wide else listed[:_SHOWN]
        yield [Styled(f"{counted(total, 'workload')} {what}:", style)]
        yield from Table(indent="  ").lines(list(map(_workload, shown)))
        if total > len(shown):
            yield [f"  and {total - len(shown):,} more" + ("" if wide else "; see -o wide")]
    busy = [q for q in queues if wide or q["before"]["pending"] or q["after"]["pending"]]
    if busy:
        yield []
        headers = ("CLUSTERQUEUE", "START", "PREEMPTED", "WAITING", "EXPECTED WAIT")
        yield from Table(headers).lines(list(map(_queue, busy)))
    yield from doubts([status])


def _workload(each: Document) -> list[str]:
    owner = each.get("owner") or {"kind": "Workload", "name": each["name"]}
    return [
        each["namespace"],
        f"{owner['kind'].lower()}/{owner['name']}",
        each.get("clusterQueueName", ""),
        pairs(each.get("requests", {})),
        each.get("reason", ""),
    ]


def _queue(each: Document) -> list[str]:
    states = (each["before"], each["after"])
    waits = (state.get("expectedWaitSeconds") for state in states)
    return [
        each["name"],
        f"{each['starts']:,}",
        f"{each['preemptions']:,}",
        " -> ".join(f"{state['pending']:,}" for state in states),
        " -> ".join("?" if wait is None else duration(wait) for wait in waits),
    ]
