"""Queue summaries as tables."""

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.printing import cohort
from visibility.cli.plugin.printing.output import Table
from visibility.cli.plugin.printing.terminal import Line, Span, Style, Styled
from visibility.cli.plugin.printing.words import age, ordinal, pairs
from visibility.cli.plugin.reading.targets import name_of, owner_of
from visibility.model.document import Document
from visibility.model.quantity import parse_quantity

_BAR = 10
_KINDS_OF_WAIT = {"Stuck": "stuck", "Held": "held", "AwaitingChecks": "awaiting checks"}
_NO_QUEUE: Document = {
    "metadata": {"namespace": "", "name": "<none>"},
    "clusterQueueName": "",
    "active": False,
    "reason": "NoSuchQueue",
    "pending": {},
}


class Overview:
    """The tables of `top`: of LocalQueues if `local`, otherwise of ClusterQueues."""

    def __init__(self, options: Options, *, local: bool) -> None:
        self._options, self._local = options, local

    def queues(self, summaries: list[Document], without_queue: Document) -> list[Line]:
        if without_queue:
            summaries = [*summaries, _NO_QUEUE | without_queue]
        headers = ["LOCALQUEUE", "CLUSTERQUEUE"] if self._local else ["CLUSTERQUEUE", "COHORT"]
        headers += ["RUNNING", "WAITING", "OLDEST", "NEXT", "STATUS"]
        if self._options.all_namespaces:
            headers.insert(0, "NAMESPACE")
        if self._options.wide:
            headers += ["STRATEGY", "WAITING REQUESTS", "REASONS"]
        rows = list(map(self._queue, summaries))
        for header, cells in _states(summaries).items():
            if any(cells):
                headers.append(header)
                rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
        return self._table(headers, rows)

    def quotas(self, summaries: list[Document]) -> list[Line]:
        """The quota table, with each ClusterQueue once, however many LocalQueues feed it."""
        by_queue = {s.get("clusterQueueName", s["metadata"]["name"]): s for s in summaries}
        entries = [(name, q) for name, s in sorted(by_queue.items()) for q in s.get("quotas", ())]
        columns = {"USED": "used", "QUOTA": "nominal", "FREE": "free"}
        for key in ("borrowed", "lent"):
            if self._options.wide or any(quota[key] != "0" for _, quota in entries):
                columns[key.upper()] = key
        if self._local and len(summaries) == 1:
            columns = {"THIS QUEUE": "usedByLocalQueue"} | columns
        rows = [
            [name, q["flavor"], q["resource"], *(q.get(k, "0") for k in columns.values()), _bar(q)]
            for name, q in entries
        ]
        return self._table(["CLUSTERQUEUE", "FLAVOR", "RESOURCE", *columns, "USE"], rows)

    def cohort(self, name: str, summaries: list[Document]) -> list[list[Line]]:
        everyone = cohort.members(name, summaries)
        return [
            self._table(cohort.LOAN_HEADERS, cohort.loans(everyone)),
            self._table(cohort.SHARE_HEADERS, cohort.shares(everyone)),
            cohort.who_goes_first(name, everyone),
        ]

    def limits(self, limits: list[Document]) -> list[Line]:
        rows: list[list[Span]] = [
            [
                *([limit["metadata"]["namespace"]] if self._options.all_namespaces else ()),
                limit["metadata"]["name"],
                *(f"{limit.get('status', {}).get(key, 0):,}" for key in ("running", "waiting")),
                f"{limit['spec']['maxRunning']:,}",
                limit["spec"].get("perLabel", ""),
            ]
            for limit in limits
        ]
        where = ["NAMESPACE"] if self._options.all_namespaces else []
        return self._table([*where, "LIMIT", "RUNNING", "WAITING", "MAX", "PER"], rows)

    def holders(self, page: Document) -> list[Line]:
        rows: list[list[Span]] = [
            [
                self._called(item["metadata"], owner_of(item["metadata"])),
                "Stopping" if item.get("evicted") else item.get("reason", item["phase"]),
                age(item["since"]),
                ",".join(item.get("flavors", ())),
                pairs(item.get("usage", {})),
            ]
            for item in page["items"]
        ]
        return self._table(["HOLDING QUOTA", "STATUS", "FOR", "FLAVORS", "USAGE"], rows, page)

    def waiting(self, page: Document) -> list[Line]:
        rows: list[list[Span]] = [
            [
                self._called(item["metadata"], owner_of(item["metadata"])),
                ordinal(item["positionInClusterQueue"]),
                age(item["metadata"].get("creationTimestamp")),
                item.get("reason", ""),
                pairs(item.get("requests", {})),
            ]
            for item in page["items"]
        ]
        return self._table(["WAITING", "POSITION", "AGE", "STATUS", "REQUESTS"], rows, page)

    def _queue(self, summary: Document) -> list[Span]:
        metadata, head = summary["metadata"], summary.get("head")
        status: Span = Styled(head["reason"], Style.WAITING) if head else "Active"
        if not summary["active"]:
            status = Styled(summary.get("reason", "Inactive"), Style.BAD)
        row: list[Span] = [
            metadata["name"],
            summary["clusterQueueName"] if self._local else "/".join(summary.get("cohortPath", ())),
            *(f"{count:,}" for count in _running_and_waiting(summary)),
            age(summary.get("oldestPendingSince")),
            self._called(head, head.get("owner")) if head else "",
            status,
        ]
        if self._options.all_namespaces:
            row.insert(0, metadata["namespace"])
        if self._options.wide:
            row.append(summary.get("queueingStrategy", ""))
            row.append(pairs(summary["pending"].get("requests", {})))
            row.append(pairs(summary.get("reasons", {})))
        return row

    def _called(self, metadata: Document, owner: Document | None) -> str:
        name = name_of({"metadata": metadata, "owner": owner})
        return name if self._local else f"{name} ({metadata['namespace']})"

    def _table(
        self, headers: list[str], rows: list[list[Span]], page: Document | None = None
    ) -> list[Line]:
        lines = Table(() if self._options.no_headers else headers, blank="-").lines(rows)
        if page and (more := page.get("total", 0) - len(rows)) > 0:
            lines.append([Styled(f"and {more:,} more", Style.FAINT)])
        return lines


def _running_and_waiting(summary: Document) -> tuple[int, int]:
    if (states := summary.get("states")) is None:
        # The server is of an earlier release, or the queue is empty.
        without_quota = sum(summary.get("reasons", {}).values())
        return summary["admitted"], max(summary["pending"]["count"], without_quota)
    return states.get("Admitted", 0), sum(states.get(s, 0) for s in ("Waiting", *_KINDS_OF_WAIT))


def _states(summaries: list[Document]) -> dict[str, list[str]]:
    """The columns that are shown only where some queue has anything in them."""
    every = [summary.get("states", {}) for summary in summaries]
    parts = [[f"{s[k]:,} {word}" for k, word in _KINDS_OF_WAIT.items() if k in s] for s in every]
    columns = {"OF THE WAITING": [", ".join(each) for each in parts]}
    for state in ("Stopping", "Stopped"):
        columns[state.upper()] = [f"{s[state]:,}" if state in s else "" for s in every]
    return columns


def _bar(quota: Document) -> Span:
    try:
        share = parse_quantity(quota["used"]) / parse_quantity(quota["nominal"])
    except (ValueError, ZeroDivisionError):
        return ""
    # Only nothing looks empty, and only all looks full.
    filled = min(_BAR, max(int(share * _BAR), 1 if share else 0))
    text = f"[{'#' * filled}{'.' * (_BAR - filled)}] {share:4.0%}"
    return Styled(text, Style.WAITING if quota["free"] == "0" else Style.PLAIN)
