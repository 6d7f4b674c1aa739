"""`kubectl queue list`."""

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.printing.position import REFUSALS
from visibility.cli.plugin.printing.report import Printer
from visibility.cli.plugin.printing.terminal import note
from visibility.cli.plugin.reading import pod_groups
from visibility.cli.plugin.reading.positions import Positions
from visibility.cli.plugin.reading.scopes import require_existing, scope_of
from visibility.cli.plugin.reading.targets import key_of
from visibility.model.document import Document

_GONE = "Gone"
_KEPT = ("apiVersion", "kind", "metadata", "owner", "localQueueName", "clusterQueueName")


def run(options: Options) -> int:
    positions, printer = Positions(options, or_kueue=True), Printer(options)
    scope = scope_of(positions.client, options)

    def is_wanted(item: Document) -> bool:
        runs = item["phase"] == "Admitted" and item.get("reason") not in REFUSALS
        return options.running or not runs or printer.has_shown(item)

    if not options.watch:
        found, _ = positions.select(scope)
        items, known = list(filter(is_wanted, found)), set(map(key_of, found))
        # Such a group is in no ClusterQueue yet.
        is_narrow = options.clusterqueue or scope.fields["submitter"]
        for group in () if is_narrow else pod_groups.incomplete(positions.client, scope):
            if key_of(group) not in known and options.localqueue in ("", group["localQueueName"]):
                items.append(group)
        if not (found or items):
            require_existing(positions.client, scope)
        if not items and not options.structured:
            matching = " that matches" if any(scope.query.values()) else ""
            doing = "waiting or running" if options.running else "waiting"
            note(f"Nothing{matching} is {doing} in {scope.place}.")
        printer.once(items)
        return 0

    from visibility.cli.plugin.reading.follow import follow

    for index, update in enumerate(follow(positions, scope)):
        if not (index or update.items):
            require_existing(positions.client, scope)
        printer.changes(list(filter(is_wanted, update.changed)), update.trouble)
        gone = [_gone(item) for item in update.gone if printer.has_shown(item)]
        printer.changes(gone, update.trouble)
        for item in gone:
            printer.forget(item)
    return 0


def _gone(item: Document) -> Document:
    return {key: item[key] for key in _KEPT if key in item} | {"phase": _GONE}
