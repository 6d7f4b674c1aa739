"""`kubectl queue why`."""

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.printing.explanation import explain
from visibility.cli.plugin.printing.position import headline
from visibility.cli.plugin.printing.report import report
from visibility.cli.plugin.printing.terminal import Line
from visibility.cli.plugin.reading.subjects import Subjects
from visibility.model.document import Document


def run(options: Options) -> int:
    def describe(item: Document) -> list[Line]:
        first = headline(item, qualified=options.all_namespaces)
        unscheduled = item["phase"] == "Admitted" and item.get("reason")
        if item["phase"] not in ("Waiting", "Reserved") and not unscheduled:
            return [first]
        return [first, *explain(item, wide=options.wide)]

    return report(options, Subjects(options), describe)
