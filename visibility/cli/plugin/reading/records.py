"""Reads the records of Workloads that have ended."""

import re
import time
from collections.abc import Iterator
from datetime import datetime

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import Client, path
from visibility.cli.plugin.kube.errors import ignoring
from visibility.cli.plugin.reading.routes import API_VERSION, OURS, needing
from visibility.cli.plugin.reading.targets import Scope, Target, field_of
from visibility.cli.plugin.reading.unqueued import DELETED, FINISHED
from visibility.cli.reporting import UsageError
from visibility.model.document import Document
from visibility.model.times import format_time, parse_long_duration

RESOURCE = "workloadrecords"
_PAGE = 500
_COPIED = ("owner", "submitter", "localQueueName", "clusterQueueName", "priority", "requests")
_PAST = ("timeline", "message")


def period(options: Options) -> dict[str, str]:
    """The ends of the period as fixed times, so that every page has the same."""
    given = {"since": options.since, "until": options.until}
    ends = {name: _moment(name, text.strip()) for name, text in given.items() if text}
    if len(ends) == 2 and ends["since"] > ends["until"]:
        raise UsageError("--since is later than --until")
    return {name: format_time(moment) for name, moment in ends.items()}


def pages(client: Client, scope: Scope, query: dict[str, str], most: int) -> Iterator[Document]:
    """Pages of records, the latest first, until they hold `most`; with 0, all."""
    route, token, left = path(OURS, scope.namespace, RESOURCE), "", most or float("inf")
    while left > 0:
        paging = {"limit": str(min(left, _PAGE)), "continue": token, "showOthers": "true"}
        with needing(client, RESOURCE):
            page = client.get(route, scope.query | query | paging)
        yield page
        left -= len(page["items"])
        if not (token := page["metadata"].get("continue", "")):
            return


def position_of(client: Client, namespace: str, target: Target) -> Document | None:
    """The target's latest record in the form of a QueuePosition; None if none can be had."""
    impatient = client.fork(patient=False)
    for field in target.fields:
        query = Scope(namespace, fields={field: target.name}).query
        with ignoring(403, 404, 503):
            page = impatient.get(
                path(OURS, namespace, RESOURCE), query | {"limit": "20", "showOthers": "true"}
            )
            if found := target.pick(page["items"][::-1], field):
                return _as_position(found[0])
    return None


def with_past(client: Client, item: Document, target: Target) -> Document:
    """A Job that has finished and still exists, with the timeline from its record."""
    recorded = position_of(client, field_of(item, "metadata.namespace"), target) or {}
    # The record may be of an earlier Job of the same name.
    is_its = (
        recorded.get("since", "") >= item.get("since", "") and recorded.get("phase") == FINISHED
    )
    return recorded | item if is_its else item


def _as_position(record: Document) -> Document:
    metadata = {key: record["metadata"][key] for key in ("name", "namespace", "creationTimestamp")}
    outcome = record["outcome"]
    spent = ("asOf", "waitedSeconds", "ranSeconds", "runs", "evictions")
    return {
        "apiVersion": API_VERSION,
        "kind": "QueuePosition",
        "metadata": metadata,
        "phase": DELETED if outcome in ("Deleted", "Unknown") else FINISHED,
        "reason": outcome,
        "since": record["endTime"],
        "started": record["runs"] > 0,
        "timeSpent": {key: record[key] for key in spent},
        **{key: record[key] for key in (*_COPIED, *_PAST) if key in record},
    }


def _moment(flag: str, text: str) -> float:
    """A date or time without a zone is local, as people mean it."""
    try:
        if re.match(r"[0-9]{4}-", text):
            moment = datetime.fromisoformat(text.upper()).timestamp()
            format_time(moment)
            return max(0, moment)
        return max(0, time.time() - parse_long_duration(text))
    except (ValueError, OverflowError):
        raise UsageError(f"--{flag} {text[:80]!r} is not like 7d, 90m or 2026-01-31") from None
