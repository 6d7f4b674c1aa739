"""`kubectl queue why`."""

import time

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.printing import timeline
from visibility.cli.plugin.printing.explanation import explain
from visibility.cli.plugin.printing.position import headline
from visibility.cli.plugin.printing.report import report
from visibility.cli.plugin.printing.terminal import Line, show
from visibility.cli.plugin.reading.pods import with_cause
from visibility.cli.plugin.reading.positions import in_order
from visibility.cli.plugin.reading.subjects import Subjects
from visibility.model.document import Document

_LOOKED_INTO = 10
_SECONDS_BETWEEN_SUMMARIES = 2.0


def run(options: Options) -> int:
    def describe(item: Document) -> list[Line]:
        lines = [*timeline.last_eviction(item), headline(item, qualified=options.all_namespaces)]
        if item["phase"] in ("Waiting", "Reserved") or (
            item["phase"] == "Admitted" and item.get("reason")
        ):
            lines += explain(item, wide=options.wide)
        elif exposure := item.get("preemption"):
            lines.append([exposure["message"]])
        return lines + (timeline.table(item) if options.wide else [])

    subjects = Subjects(options)
    if options.selects and not options.output:
        subjects.add_finished()
        if len(subjects.items) > 1:
            _summarise(subjects, options.watch)
            return 0
    if len(subjects.items) <= _LOOKED_INTO and not options.watch:
        subjects.items = [with_cause(subjects.client, item) for item in subjects.items]
    return report(options, subjects, describe)


def _summarise(subjects: Subjects, watch: bool) -> None:
    from visibility.cli.plugin.printing.sweep import summary

    def gist(items: list[Document]) -> list[object]:
        return [(item["phase"], item.get("state"), item.get("reason")) for item in items]

    show(summary(subjects.items))
    shown, shown_at = gist(subjects.items), time.monotonic()
    for items, _ in subjects.changes(newcomers=True) if watch else ():
        if gist(items) != shown and time.monotonic() - shown_at > _SECONDS_BETWEEN_SUMMARIES:
            show([[], *summary(sorted(items, key=in_order))])
            shown, shown_at = gist(items), time.monotonic()
