"""Records and usage as tables and as CSV."""

import csv
import re
import sys
from collections.abc import Iterable, Mapping

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.printing.output import Table
from visibility.cli.plugin.printing.terminal import Line, Span, Style, Styled
from visibility.cli.plugin.printing.words import age, counted, duration, pairs
from visibility.cli.plugin.reading.targets import field_of, name_of
from visibility.cli.reporting import printable
from visibility.model.document import Document

_TONES = {"Succeeded": Style.GOOD, "Failed": Style.BAD, "TimedOut": Style.BAD}
_RECORD_FIELDS = (
    *("submitter", "localQueueName", "clusterQueueName", "priority", "pods", "requests", "flavors"),
    *("outcome", "message", "submitTime", "startTime", "endTime", "waitedSeconds", "heldSeconds"),
    *("ranSeconds", "lastRunSeconds", "timeLimitSeconds", "runs", "evictions"),
)
RECORD_COLUMNS = (
    *("namespace", "workload", "kind", "name", *_RECORD_FIELDS),
    *("gpuHours", "cpuHours", "firstEstimate"),
)
_GROUP_HEADERS = {
    "namespace": "NAMESPACE",
    "localQueueName": "LOCALQUEUE",
    "clusterQueueName": "CLUSTERQUEUE",
    "submitter": "SUBMITTER",
}
_COUNTS = ("ended", "started", "failed", "evictions", "running")
_WAITS = ("meanWaitSeconds", "longestWaitSeconds")
# A spreadsheet runs a cell that begins so, also after a separator of its own locale.
_FORMULA = re.compile(r"(^|;)(?=\s*[=+@-])")


def is_gpu(resource: str) -> bool:
    return resource.rpartition("/")[2] in ("gpu", "i915", "xe")


def record_table(records: list[Document], options: Options) -> list[Line]:
    headers = ["NAME", "SUBMITTER", "LOCALQUEUE", "OUTCOME", "ENDED", "WAITED", "RAN", "EVICTIONS"]
    headers = ["NAMESPACE"] * options.all_namespaces + headers + ["REQUESTS"]
    headers += ["CLUSTERQUEUE", "FLAVORS", "SUBMITTED", "WORKLOAD", "MESSAGE"] * options.wide
    rows = []
    for each in records:
        row: list[Span] = [each["metadata"]["namespace"]] * options.all_namespaces
        row += [name_of(each), each.get("submitter", ""), each.get("localQueueName", "")]
        row += [Styled(each["outcome"], _TONES.get(each["outcome"], Style.PLAIN))]
        row += [f"{age(each['endTime'])} ago", duration(each["waitedSeconds"])]
        row += [duration(each["ranSeconds"]) if each["runs"] else "", str(each["evictions"])]
        row += [pairs(each.get("requests", {}))]
        if options.wide:
            row += [each.get("clusterQueueName", ""), ",".join(each.get("flavors", ()))]
            row += [each["submitTime"], each["metadata"]["name"], each.get("message", "")]
        rows.append(row)
    return Table(() if options.no_headers else headers, blank="-").lines(rows)


def record_row(record: Document) -> list[object]:
    flat = record | {
        "requests": pairs(record.get("requests", {})),
        "flavors": ",".join(record.get("flavors", ())),
    }
    hours = record.get("resourceHours", {})
    return [
        *(field_of(record, f) for f in ("metadata.namespace", "metadata.name", "owner.kind")),
        (record.get("owner") or record["metadata"])["name"],
        *(flat.get(field, "") for field in _RECORD_FIELDS),
        _gpu_hours(hours),
        hours.get("cpu", 0),
        field_of(record, "firstEstimate.p50StartTime"),
    ]


def usage_table(items: list[Document], keys: list[str], options: Options) -> list[Line]:
    resources = _resources(items)
    gpus = list(filter(is_gpu, resources))
    named = {r: "GPU" if len(gpus) == 1 else r for r in gpus} or {"gpu": "GPU"}
    named["cpu"] = "CPU"
    if options.wide:
        named |= {r: r + " GiB" * _is_in_bytes(r) for r in resources if r not in named}
    headers = [_GROUP_HEADERS[key] for key in keys] + [f"{n.upper()}-HOURS" for n in named.values()]
    headers += ["ENDED", "FAILED", "RUNNING", "EVICTIONS", "MEAN WAIT", "LONGEST WAIT"]
    rows = []
    for item in sorted(items, key=_by_use, reverse=True):
        hours = item.get("resourceHours", {})
        row = [item.get(key, "") for key in keys]
        row += [_hours(hours.get(r, 0) / (2**30 if _is_in_bytes(r) else 1)) for r in named]
        row += [f"{item[key]:,}" for key in ("ended", "failed", "running", "evictions")]
        rows.append(row + [duration(item[key]) if key in item else "" for key in _WAITS])
    return Table(() if options.no_headers else headers, blank="-").lines(rows)


def usage_rows(items: list[Document], keys: list[str]) -> list[list[object]]:
    """The first row has the headers."""
    resources = _resources(items)
    rows: list[list[object]] = [
        [*keys, "gpuHours", *_COUNTS, *_WAITS, *(f"hours:{each}" for each in resources)]
    ]
    for item in items:
        hours = item.get("resourceHours", {})
        rows.append([*(item.get(key, "") for key in keys), _gpu_hours(hours)])
        rows[-1] += [item.get(key, "") for key in (*_COUNTS, *_WAITS)]
        rows[-1] += [hours.get(each, 0) for each in resources]
    return rows


def write_csv(rows: Iterable[Iterable[object]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(_cell, row) for row in rows)


def completeness(page: Document, since: str = "") -> str:
    """Since when nothing is missing. `since` is the start of the period that was asked about."""
    complete, recorded = page["completeSince"], page["recordedSince"]
    text = f"Records are complete since {complete} ({age(complete)} ago)."
    if max(recorded, since) < complete:
        text += f" From {recorded} until then, some may be missing."
    if page["dropped"]:
        text += f" Up to {counted(page['dropped'], 'record')} found no room, and may be lost."
    return text


def _cell(value: object) -> object:
    return _FORMULA.sub(r"\1'", printable(value)) if isinstance(value, str) else value


def _resources(items: list[Document]) -> list[str]:
    return sorted({resource for item in items for resource in item.get("resourceHours", ())})


def _gpu_hours(hours: Mapping[str, float]) -> float:
    return round(sum(amount for resource, amount in hours.items() if is_gpu(resource)), 9)


def _by_use(item: Document) -> tuple[float, float]:
    hours = item.get("resourceHours", {})
    return _gpu_hours(hours), hours.get("cpu", 0)


def _is_in_bytes(resource: str) -> bool:
    return resource.endswith(("memory", "storage")) or resource.startswith("hugepages-")


def _hours(hours: float) -> str:
    return "<0.01" if 0 < hours < 0.005 else f"{hours:,.{1 if hours >= 10 else 2}f}"
