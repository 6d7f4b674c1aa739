"""The Jobs that a command was asked about, now and as they change."""

from collections.abc import Iterator
from typing import NamedTuple

from visibility.cli.plugin import outsiders
from visibility.cli.plugin.options import Options
from visibility.cli.plugin.positions import Positions
from visibility.cli.plugin.targets import Scope, Target, key_of, target_for, targets_of
from visibility.model.document import Document


class Change(NamedTuple):
    items: list[Document]
    """All of them, each keeping its index."""
    trouble: str


class Subjects:
    def __init__(self, options: Options, *, or_kueue: bool = False) -> None:
        targets = targets_of(options)
        self._positions = Positions(options, or_kueue=or_kueue)
        self.scope = Scope(self._positions.namespace, options.selector)
        if targets:
            self.items = [item for target in targets for item in self._positions.find(target)]
        else:
            self.items, _ = self._positions.select(self.scope)
        self.is_single = len(targets) == len(self.items) == 1

    def changes(self) -> Iterator[Change]:
        """Follows the owners, not the QueuePositions: a Job can be given another Workload."""
        from visibility.cli.plugin.follow import follow

        current = {_identity(item): item for item in self.items}
        missing = set(current)
        listed = False
        for update in follow(self._positions, self._narrowest()):
            missing |= {_identity(item) for item in update.gone} & current.keys()
            for item in update.changed:
                if (identity := _identity(item)) in current:
                    current[identity] = item
                    missing.discard(identity)
            if update.gone or not listed:
                missing -= {_identity(item) for item in update.items.values()} if missing else set()
            listed = True
            if not update.trouble:
                for identity in list(missing):
                    current[identity] = self._outside(current[identity])
                    if current[identity]["phase"] in (outsiders.FINISHED, outsiders.DELETED):
                        missing.remove(identity)
            yield Change(list(current.values()), update.trouble)

    def _narrowest(self) -> Scope:
        if len(self.items) != 1:
            return self.scope
        namespace, target = _identity(self.items[0])
        return Scope(namespace, fields={target.fields[0]: target.name})

    def _outside(self, last: Document) -> Document:
        namespace, target = _identity(last)
        if target.kind not in ("job", "workload"):
            target = Target("workload", key_of(last)[1])
        found = outsiders.look_up(self._positions.client, namespace, target)
        if found is None:
            found = {"phase": outsiders.DELETED, "started": outsiders.has_started(last)}
        kept = {
            key: last[key] for key in ("apiVersion", "kind", "metadata", "owner") if key in last
        }
        return found | kept


def _identity(item: Document) -> tuple[str, Target]:
    return item["metadata"]["namespace"], target_for(item)
