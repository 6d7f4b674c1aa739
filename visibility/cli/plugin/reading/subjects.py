"""The Jobs that a command was asked about, now and as they change."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from visibility.cli.plugin.arguments.options import Options
from visibility.cli.plugin.kube.errors import is_transient
from visibility.cli.plugin.reading import objects, pod_groups, unqueued
from visibility.cli.plugin.reading.positions import Positions
from visibility.cli.plugin.reading.scopes import require_existing, scope_of
from visibility.cli.plugin.reading.targets import (
    JOB,
    WORKLOAD,
    Scope,
    Target,
    key_of,
    target_for,
    targets_of,
)
from visibility.cli.plugin.reading.unqueued import DELETED
from visibility.errors import VisibilityError
from visibility.model.document import Document


class PositionChange(NamedTuple):
    items: list[Document]
    """All of them, each keeping its index."""
    trouble: str


class Subjects:
    def __init__(self, options: Options, *, or_kueue: bool = False) -> None:
        targets = targets_of(options)
        self._positions = Positions(options, or_kueue=or_kueue)
        self.client = self._positions.client
        self.scope = scope_of(self.client, options)
        self._needs_outcomes = options.for_ == "finished"
        if targets:
            self.items = [item for target in targets for item in self._positions.find(target)]
        else:
            self.items, _ = self._positions.select(self.scope)
        self.is_single = len(targets) == len(self.items) == 1

    def require_existing(self) -> None:
        require_existing(self.client, self.scope)

    def add_latecomers(self) -> None:
        """Adds the Jobs that match, but are too new to have a QueuePosition."""
        self._add(unqueued.held_jobs(self.client, self.scope))

    def add_finished(self) -> None:
        self._add(unqueued.finished_jobs(self.client, self.scope))

    def _add(self, items: list[Document]) -> None:
        known = set(map(_identity, self.items))
        self.items += [item for item in items if _identity(item) not in known]

    def changes(self, *, newcomers: bool = False) -> Iterator[PositionChange]:
        """Yields their states. It follows the owners, since a Job can be given another Workload."""
        from visibility.cli.plugin.reading.follow import POLL_SECONDS, follow

        current = {_identity(item): item for item in self.items}
        # When to ask next after each one that has no QueuePosition.
        missing = {key: 0.0 for key, item in current.items() if not unqueued.has_ended(item)}
        for update in follow(self._positions, self.scope if newcomers else self._narrowest()):
            for item in update.changed:
                if (identity := _identity(item)) in current or newcomers:
                    current[identity] = item
                    missing.pop(identity, None)
            if lost := set(map(_identity, update.gone)) & current.keys():
                missing |= dict.fromkeys(lost - set(map(_identity, update.items.values())), 0.0)
            trouble, now = update.trouble, time.monotonic()
            try:
                for identity in [i for i, due in missing.items() if due <= now and not trouble]:
                    current[identity] = self._outside(current[identity])
                    missing[identity] = now + POLL_SECONDS
                    if unqueued.has_ended(current[identity]):
                        del missing[identity]
            except VisibilityError as error:
                if not is_transient(error):
                    raise
                trouble = str(error)
            yield PositionChange(list(current.values()), trouble)

    def _narrowest(self) -> Scope:
        if len(self.items) != 1:
            return self.scope
        namespace, target = _identity(self.items[0])
        return Scope(namespace, fields={target.fields[0]: target.name})

    def _outside(self, last: Document) -> Document:
        namespace, target = _identity(last)
        client, found = self._positions.client, None
        if target.kind != JOB:
            found = unqueued.of_workload(client, namespace, key_of(last)[1])
        if found is None and target.kind != WORKLOAD:
            document = objects.find(client, namespace, target)
            found = document and unqueued.of_object(client, [document])
        if found is None and last.get("reason") == pod_groups.INCOMPLETE:
            groups = pod_groups.incomplete(client, Scope(namespace))
            # One that the server told of is gone for good, or it would still have its position.
            kept_as_it_was = None if "uid" in last["metadata"] else last
            found = next((g for g in groups if key_of(g) == key_of(last)), kept_as_it_was)
        found = found or self._recorded(last) or {"phase": DELETED}
        if unqueued.has_ended(found) and unqueued.has_started(last):
            found["started"] = True
        kept = ("apiVersion", "kind", "metadata", "owner")
        return found | {key: last[key] for key in kept if key in last}

    def _recorded(self, last: Document) -> Document | None:
        """A Job may be deleted as it finishes. Its record then follows within a moment."""
        from visibility.cli.plugin.reading import records

        for pause in (0.3, 0.7, 2) if self._needs_outcomes else ():
            time.sleep(pause)
            found = records.position_of(self.client, *_identity(last))
            if found and key_of(found) == key_of(last):
                return found
        return None


def _identity(item: Document) -> tuple[str, Target]:
    return item["metadata"]["namespace"], target_for(item)
