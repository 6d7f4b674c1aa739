"""What has happened to a Workload, for `why`."""

import time

from visibility.cli.plugin.printing.output import Table
from visibility.cli.plugin.printing.terminal import Line, Style, Styled
from visibility.cli.plugin.printing.words import age, duration, joined
from visibility.cli.plugin.reading.targets import name_of
from visibility.model.document import Document
from visibility.model.times import parse_time

_MOST_VICTIMS = 10


def last_eviction(item: Document) -> list[Line]:
    """train-7 was preempted 4m ago after running 2h, for a Job of higher priority; ..."""
    evictions = [each for each in item.get("timeline", ()) if each["type"] == "Evicted"]
    if not evictions or item.get("state") == "Stopped":
        return []
    last, spent = evictions[-1], item.get("timeSpent", {})
    is_preemption = last.get("reason") == "Preempted"
    text = f" {ago} ago" if (ago := age(last.get("time"))) else ""
    text += f" after running {duration(last['ranSeconds'])}" if "ranSeconds" in last else ""
    if is_preemption:
        text += f", {last['message']}" + (f" ({who})" if (who := _preemptor(last, item)) else "")
    else:
        text += f" ({last.get('reason')}: {last.get('message', '').rstrip('.')})"
    if spent:
        waits = item.get("state") in ("Waiting", "Stuck", "AwaitingChecks")
        waited = spent["waitedSeconds"] + waits * max(0, time.time() - parse_time(spent["asOf"]))
        times = f"was evicted {n} times and " if (n := spent["evictions"]) > 1 else ""
        has = "has " if "state" in item else ""
        text += f"; it {times}{has}waited {'about ' * spent.get('incomplete', 0)}"
        text += f"{duration(waited)} in all"
    what = Styled("preempted" if is_preemption else "evicted", Style.WAITING)
    return [[Styled(name_of(item), Style.BOLD), " was ", what, f"{text}."]]


def table(item: Document) -> list[Line]:
    rows = []
    for each in item.get("timeline", ()):
        ran = f"after running {duration(each['ranSeconds'])}" if "ranSeconds" in each else ""
        details = (each.get("reason"), ran, each.get("message"), _preemptor(each, item))
        rows.append([each.get("time", ""), each["type"], ", ".join(filter(None, details))])
    if omitted := item.get("timeSpent", {}).get("omittedEvents"):
        rows.insert(1, ["...", f"{omitted:,} more"])
    by = f", submitted by {item['submitter']}" if item.get("submitter") else ""
    return [[f"Timeline{by}:"], *Table(indent="  ").lines(rows)] if rows else []


def victims(item: Document, namespace: str, verb: str) -> list[Line]:
    """Those that may be named. The rest are another tenant's."""
    named = [each for each in item.get("victimWorkloads", ()) if "name" in each][:_MOST_VICTIMS]
    if not named:
        return []
    others = item["victims"] - len(named)
    parts = [_called(each, namespace) for each in named] + [f"{others:,} more"] * (others > 0)
    return [[f"It {verb} {joined(parts)}."]]


def _preemptor(event: Document, item: Document) -> str:
    other = event.get("preemptor", {})
    return _called(other, item["metadata"]["namespace"]) if "name" in other else ""


def _called(other: Document, namespace: str) -> str:
    text = name_of({"metadata": other, "owner": other.get("owner")})
    text += f" in namespace {other['namespace']}" if other["namespace"] != namespace else ""
    return text + (f" by {other['submitter']}" if "submitter" in other else "")
