"""Queue summaries as tables."""

from visibility.cli.plugin.options import Options
from visibility.cli.plugin.output import Table
from visibility.cli.plugin.targets import name_of
from visibility.cli.plugin.terminal import Line, Span, Style, Styled
from visibility.cli.plugin.words import age, pairs
from visibility.model.document import Document
from visibility.model.quantity import parse_quantity

_BAR = 10


def queues(summaries: list[Document], options: Options, *, local: bool) -> list[Line]:
    headers = ["LOCALQUEUE", "CLUSTERQUEUE"] if local else ["CLUSTERQUEUE", "COHORT"]
    headers += ["RUNNING", "WAITING", "OLDEST", "NEXT", "STATUS"]
    if options.all_namespaces:
        headers.insert(0, "NAMESPACE")
    if options.wide:
        headers += ["STRATEGY", "WAITING REQUESTS", "REASONS"]
    return table(headers, [_queue(s, options, local=local) for s in summaries], options)


def quotas(summaries: list[Document], options: Options, *, local: bool) -> list[Line]:
    """Once for each ClusterQueue, however many of the LocalQueues feed it."""
    by_queue = {s["clusterQueueName"] if local else s["metadata"]["name"]: s for s in summaries}
    entries = [(name, q) for name, s in sorted(by_queue.items()) for q in s.get("quotas", ())]
    columns = {"USED": "used", "QUOTA": "nominal", "FREE": "free"}
    for key in ("borrowed", "lent"):
        if options.wide or any(quota[key] != "0" for _, quota in entries):
            columns[key.upper()] = key
    if local and len(summaries) == 1:
        columns = {"THIS QUEUE": "usedByLocalQueue"} | columns
    rows = [
        [name, q["flavor"], q["resource"], *(q.get(key, "0") for key in columns.values()), _bar(q)]
        for name, q in entries
    ]
    return table(["CLUSTERQUEUE", "FLAVOR", "RESOURCE", *columns, "USE"], rows, options)


def table(headers: list[str], rows: list[list[Span]], options: Options) -> list[Line]:
    return Table(() if options.no_headers else headers, blank="-").lines(rows)


def _queue(summary: Document, options: Options, *, local: bool) -> list[Span]:
    metadata, head = summary["metadata"], summary.get("head")
    status: Span = Styled(head["reason"], Style.WAITING) if head else ""
    if not summary["active"]:
        status = Styled(summary.get("reason", "Inactive"), Style.BAD)
    next_ = head and name_of({"metadata": head, "owner": head.get("owner")})
    row: list[Span] = [
        *([metadata["namespace"]] if options.all_namespaces else []),
        metadata["name"],
        summary["clusterQueueName"] if local else "/".join(summary.get("cohortPath", ())),
        f"{summary['admitted']:,}",
        f"{summary['pending']['count']:,}",
        age(summary.get("oldestPendingSince")),
        (next_ if local else f"{next_} ({head['namespace']})") if head and next_ else "",
        status or "Active",
    ]
    if options.wide:
        row.append(summary.get("queueingStrategy", ""))
        row += [pairs(summary["pending"].get("requests", {})), pairs(summary.get("reasons", {}))]
    return row


def _bar(quota: Document) -> Span:
    try:
        share = parse_quantity(quota["used"]) / parse_quantity(quota["nominal"])
    except (ValueError, ZeroDivisionError):
        return ""
    # Only nothing looks empty, and only all looks full.
    filled = min(_BAR, max(int(share * _BAR), 1 if share else 0))
    text = f"[{'#' * filled}{'.' * (_BAR - filled)}] {share:4.0%}"
    return Styled(text, Style.WAITING if quota["free"] == "0" else Style.PLAIN)
