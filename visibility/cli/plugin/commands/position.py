"""`kubectl queue position`."""

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.printing.position import doubts, summary
from visibility.cli.plugin.printing.report import report
from visibility.cli.plugin.reading.subjects import Subjects


def run(options: Options) -> int:
    subjects = Subjects(options, or_kueue=True)
    if options.wide or options.selects:
        return report(options, subjects, None)
    qualified = options.all_namespaces
    return report(
        options, subjects, lambda item: [summary(item, qualified=qualified), *doubts([item])]
    )
