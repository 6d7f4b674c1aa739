"""`kubectl queue history`."""

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.client import Client
from visibility.cli.plugin.printing import records as printing
from visibility.cli.plugin.printing.output import as_list, dump
from visibility.cli.plugin.printing.terminal import note, show
from visibility.cli.plugin.reading import records
from visibility.cli.plugin.reading.scopes import require_existing, scope_of
from visibility.cli.plugin.reading.targets import WORKLOAD, resource_name, target_for, targets_of
from visibility.cli.reporting import UsageError
from visibility.model.document import Document

_ROWS = 50


def run(options: Options) -> int:
    most, period = _limit(options), records.period(options)
    if len(targets := targets_of(options) if options.operands else []) > 1:
        raise UsageError("name at most one Job")
    client = Client(options.connection)
    scope, kind = scope_of(client, options), targets[0].kind if targets else ""
    if targets:
        scope = scope._replace(fields={**scope.fields, targets[0].fields[0]: targets[0].name})
    items, count = list[Document](), 0
    for index, page in enumerate(records.pages(client, scope, period, most)):
        found = [i for i in page["items"] if kind in ("", WORKLOAD, target_for(i).kind)]
        count += len(found)
        if options.output != "csv":
            items += found
        else:
            # A year's records need not fit in memory.
            headers = [printing.RECORD_COLUMNS] * (not index and not options.no_headers)
            printing.write_csv([*headers, *map(printing.record_row, found)])
    if not count:
        require_existing(client, scope)
        note(f"No record matches in {scope.place}.")
    if options.structured:
        coverage = {key: page[key] for key in ("completeSince", "recordedSince", "dropped")}
        dump(as_list(items) | coverage, options.output)
    elif options.output == "name":
        show([resource_name(item)] for item in items)
    elif items:
        show(printing.record_table(items, options))
    if options.limit is None and page["metadata"].get("continue"):
        note(f"These are the latest {most}; --limit 0 gives all.")
    note(printing.completeness(page, period.get("since", "")))
    return 0


def _limit(options: Options) -> int:
    if (text := options.limit) is None:
        return _ROWS if options.output in ("", "wide") else 0
    if not (text.isascii() and text.isdecimal() and len(text) < 12):
        raise UsageError(f"--limit {text[:80]!r} is not a whole number")
    return int(text)
