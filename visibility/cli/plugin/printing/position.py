"""Where a Workload stands, as a sentence and as a row."""

import time

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.printing.output import Table
from visibility.cli.plugin.printing.terminal import Line, Span, Style, Styled
from visibility.cli.plugin.printing.words import age, joined, ordinal, pairs, sentence
from visibility.cli.plugin.reading.targets import field_of, name_of
from visibility.cli.plugin.reading.unqueued import DELETED, FINISHED, NOT_QUEUED
from visibility.model.document import Document
from visibility.model.estimate_text import OVERDUE, in_words

REFUSALS = ("PodsRefused", "StartRefused")
_NO_TIME = {
    "NotEnoughHistory": "too little history",
    "Held": "held",
    "NeverFits": "never",
    "Blocked": "blocked",
    "Computing": "computing",
}


def headline(item: Document, *, qualified: bool = False) -> Line:
    name = name_of(item)
    if qualified:
        name += f" in namespace {item['metadata']['namespace']}"
    return [Styled(name, Style.BOLD), *_state(item), *start(item)]


def summary(item: Document, *, qualified: bool = False) -> Line:
    """The headline, and the cause too where a position is missing or would mislead."""
    line = headline(item, qualified=qualified)
    unplaced = item["phase"] in ("Waiting", "Reserved") and "positionInClusterQueue" not in item
    is_starved = any(blocker["reason"] == "Starved" for blocker in item.get("blockers", ()))
    misleads = is_starved or item.get("needsChange")
    if item.get("message") and (unplaced or misleads or _lacks_pods(item)):
        return [*line, " ", Styled(sentence(item["message"]), tone(item))]
    return line


def approximate_reasons(items: list[Document]) -> list[str]:
    return list(
        dict.fromkeys(each for item in items for each in item.get("approximateReasons", ()))
    )


def doubts(items: list[Document]) -> list[Line]:
    return [[Styled(f"Approximate: {each}", Style.FAINT)] for each in approximate_reasons(items)]


def start(item: Document) -> list[Span]:
    """When it should start, as a sentence to follow another, or nothing."""
    estimate = item.get("estimate", {})
    if estimate.get("basis") == "Computing":
        return [" Its start time is being worked out."]
    words = in_words(estimate, time.time())
    if words == OVERDUE:
        return [" It was expected to have started by now."]
    return [" It should start ", Styled(words, Style.BOLD), "."] if words else []


def place(item: Document, namespace: str) -> list[Span]:
    """3rd of 120 in ClusterQueue research (1st of 4 in vision/main)"""
    whole = ordinal(item["positionInClusterQueue"], item.get("pendingInClusterQueue"))
    local = ordinal(item["positionInLocalQueue"], item.get("pendingInLocalQueue"))
    return [
        "about " if item.get("approximate") else "",
        Styled(whole, Style.BOLD),
        f" in {cluster_queue(item)} ({local} in {namespace}/{item['localQueueName']})",
    ]


def limit_waited_for(item: Document) -> Document | None:
    """The first concurrency limit that it waits under."""
    return next((limit for limit in item.get("limits", ()) if "position" in limit), None)


def place_under(limit: Document) -> list[Span]:
    """2nd of 27 under ConcurrencyLimit exports"""
    share = f" for {limit['value']}" if limit.get("value") else ""
    where = f" under {limit['kind']} {limit['name']}{share}"
    return [Styled(ordinal(limit["position"], limit["waiting"]), Style.BOLD), where]


def cluster_queue(item: Document) -> str:
    name = item.get("clusterQueueName")
    return f"ClusterQueue {name}" if name else "its ClusterQueue"


def on_flavors(item: Document) -> str:
    assigned = (a.get("flavors", {}).values() for a in item.get("assignments", ()))
    names = list(dict.fromkeys(name for flavors in assigned for name in flavors))
    return f" on flavor{'s' if len(names) > 1 else ''} {joined(names)}" if names else ""


def status(item: Document) -> str:
    """In one word."""
    if item.get("state") in ("Stopping", "Stopped"):
        return str(item["state"])
    return str(item.get("reason") or ("Running" if item["phase"] == "Admitted" else item["phase"]))


def tone(item: Document) -> Style:
    if item.get("needsChange") or item.get("reason") in ("Failed", "TimedOut", *REFUSALS):
        return Style.BAD
    waits = item["phase"] in ("Waiting", "Reserved") or _lacks_pods(item)
    return Style.WAITING if waits else Style.GOOD


def _lacks_pods(item: Document) -> bool:
    return item["phase"] == "Admitted" and bool(item.get("reason"))


def _is_unknown(item: Document) -> bool:
    return item.get("reason") == "Unknown"


def _state(item: Document) -> list[Span]:
    phase, elapsed = item["phase"], age(item.get("since"))
    ago = f" {elapsed} ago" if elapsed else ""
    waiting = f", waiting {elapsed}" if elapsed else ""
    if phase == FINISHED and item.get("reason") in ("Failed", "TimedOut"):
        cause = f" {sentence(item['message'])}" if item.get("message") else ""
        return [" ", Styled("failed", tone(item)), f"{ago}, and is no longer in a queue.{cause}"]
    if phase == FINISHED:
        return [" ", Styled("finished", tone(item)), f"{ago}, and is no longer in a queue."]
    if phase == DELETED:
        return [f" was deleted{ago}{', perhaps after it had finished' * _is_unknown(item)}."]
    if item.get("state") == "Stopped":
        return [" was ", Styled("stopped", Style.BAD), f"{ago}, and is not waiting."]
    if item.get("state") == "Stopping":
        return [" is ", Styled("stopping", Style.WAITING), f", evicted{ago}."]
    if item.get("reason") == "Held":
        return [" is ", Styled("held", Style.WAITING), ", and has no place in line."]
    if phase == NOT_QUEUED:
        doing = "exists, but is not queued"
        if field_of(item, "owner.kind") == "Job":
            doing = "is running outside any queue" if item.get("started") else "is in no queue"
        return [f" {doing}: {item['message']}."]
    if phase == "Admitted":
        by = f" by {cluster_queue(item)}" if item.get("clusterQueueName") else ""
        if item.get("reason") in REFUSALS:
            lacks = "lacks pods" if item["reason"] == "PodsRefused" else "has not started"
            return [f" was admitted{ago}{by}{on_flavors(item)}, but {lacks}."]
        if _lacks_pods(item):
            return [f" was admitted{ago}{by}{on_flavors(item)}, but not all its pods have a node."]
        return [" is ", Styled("running", Style.GOOD), f", admitted{ago}{by}{on_flavors(item)}."]
    if phase == "Reserved":
        return [f" was given quota{ago} by {cluster_queue(item)}, but is not running."]
    if "positionInClusterQueue" in item:
        return [" is ", *place(item, item["metadata"]["namespace"]), f"{waiting}."]
    if limit := limit_waited_for(item):
        return [" is ", *place_under(limit), f"{waiting}."]
    return [" has ", Styled("no place in line", Style.BOLD), f"{waiting}."]


class Rows:
    """The table of QueuePositions."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._table: Table | None = None
        self._estimates = False

    def lines(self, items: list[Document]) -> list[Line]:
        if not items:
            return []
        if self._table is None:
            # Kueue gives no estimates. On a watch, one may come with a later item.
            self._estimates = self._options.watch or any("estimate" in item for item in items)
            self._table = Table(() if self._options.no_headers else self._headers(), blank="-")
        return self._table.lines([self.cells(item, self._estimates) for item in items])

    def _headers(self) -> list[str]:
        headers = ["NAME", "POSITION", "LOCALQUEUE", "CLUSTERQUEUE", "PRIORITY", "STATUS", "FOR"]
        if self._options.all_namespaces:
            headers.insert(0, "NAMESPACE")
        if self._estimates:
            headers.append("STARTS")
        if self._options.wide:
            headers += ["IN LOCALQUEUE", "REQUESTS", "WORKLOAD", "SUBMITTER", "MESSAGE"]
        else:
            headers += ["REQUESTS", "SUBMITTER"]
        return headers

    def cells(self, item: Document, with_estimate: bool = False) -> list[Span]:
        cells: list[Span] = [
            name_of(item),
            _ordinal(item, "ClusterQueue"),
            item.get("localQueueName", ""),
            item.get("clusterQueueName", ""),
            str(item.get("priority", "")),
            Styled(status(item), tone(item)),
            age(item.get("since")),
        ]
        if self._options.all_namespaces:
            cells.insert(0, item["metadata"]["namespace"])
        if with_estimate:
            estimate = item.get("estimate", {})
            cells.append(in_words(estimate, time.time()) or _NO_TIME.get(estimate.get("basis"), ""))
        requests, submitter = pairs(item.get("requests", {})), item.get("submitter", "")
        if self._options.wide:
            workload, message = item["metadata"]["name"], item.get("message", "")
            cells += [_ordinal(item, "LocalQueue"), requests, workload, submitter, message]
        else:
            cells += [requests, submitter]
        return cells


def _ordinal(item: Document, queue: str) -> str:
    if (position := item.get(f"positionIn{queue}")) is None:
        limit = limit_waited_for(item) if queue == "ClusterQueue" else None
        return ordinal(limit["position"], limit["waiting"]) if limit else ""
    about = "~" if item.get("approximate") else ""
    return about + ordinal(position, item.get(f"pendingIn{queue}"))
